//! clk, the Cognitive Loop Kernel. Its interface is the `clk` command; docs/architecture.md is the map of this crate.

mod actors;
mod agents;
mod app;
mod checks;
mod cli;
mod config;
mod error;
mod events;
mod exec;
mod faults;
mod forge;
mod kernel;
mod log;
mod pattern;
mod projections;
mod prompts;
mod protocol;
#[cfg(test)]
mod testing;
mod text;
mod trace;
mod tui;
mod web;
mod workspace;

/// Runs the `clk` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    exec::process::reap_if_asked()
        .or_else(exec::sandbox::try_view_if_asked)
        .or_else(agents::relay_if_asked)
        .or_else(app::background::serve_if_asked)
        .unwrap_or_else(cli::main)
}
