fn main() -> std::process::ExitCode {
    clk::main()
}
