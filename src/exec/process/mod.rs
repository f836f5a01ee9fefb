//! Child processes. Each runs under a reaper, so none outlives its command or clk.

pub mod callers;
mod child;
mod marker;
mod reaper;
mod runner;
mod survivors;
mod table;

pub use self::child::{ChildProcess, command};
pub use self::reaper::reap_if_asked;
pub use self::runner::{Runner, run_with_input, shell_program};
pub use self::survivors::end_survivors;
