//! Coding agents' programs, with clk's tools or as bare models: Claude Code, Codex, Gemini CLI and pi.
//!
//! Each prints events as lines of JSON. Success is read from those, because exit codes mislead.

mod claude;
mod codex;
mod gemini;
mod pi;
mod process;
mod runner;
mod session;
#[cfg(test)]
mod tests;
mod tool_server;
mod transcript;
mod vendor;

pub use self::claude::Claude;
pub use self::codex::Codex;
pub use self::gemini::Gemini;
pub use self::pi::Pi;
pub use self::runner::ProgramProvider;
pub use self::tool_server::relay_if_asked;

/// For a temporary folder that only its user can enter.
fn private_folder() -> tempfile::Builder<'static, 'static> {
    use std::os::unix::fs::PermissionsExt;

    let mut builder = tempfile::Builder::new();
    builder
        .prefix("clk-")
        .permissions(std::fs::Permissions::from_mode(0o700));
    builder
}
