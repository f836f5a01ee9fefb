//! What clk can be asked to do, apart from any front end.
//!
//! The command line and the dashboard call these functions, or hand a [`Command`] to a
//! [`background`] process. Nothing here prints or parses arguments: a result is a typed value, and
//! warnings and a run's events go to the caller's [`Observer`].

pub mod background;
pub mod backlog;
mod command;
pub mod control;
pub mod doctor;
mod error;
pub mod feedback;
pub mod gc;
pub mod idea;
pub mod init;
mod ledger;
mod logs;
pub mod lookup;
mod memory;
pub mod monitor;
mod observer;
mod project;
pub mod queries;
pub mod roles;
pub mod runs;
pub mod settings;
mod signals;
mod subprocess;
#[cfg(test)]
mod tests;
pub mod verify;

pub use command::{Command, Reply};
pub use error::{CommandError, catching_panics};
pub use observer::{Notice, Observer};
pub use project::{LAST_RUN, Project};
