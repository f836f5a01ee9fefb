fn main() -> std::process::ExitCode {
    clk::workspace::process::keep_if_asked().unwrap_or_default()
}
