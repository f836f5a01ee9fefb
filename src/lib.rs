//! clk, the Cognitive Loop Kernel. Its interface is the `clk` command; docs/architecture.md is the map of this crate.

mod actors;
mod cli;
mod config;
mod error;
mod events;
mod faults;
mod kernel;
mod projections;
mod prompts;
mod protocol;
mod providers;
mod trace;
mod tui;
mod workspace;

/// Runs the `clk` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    workspace::process::keep_if_asked().unwrap_or_else(cli::main)
}
