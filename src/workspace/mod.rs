//! The project folder, its repository and the processes that work in it.

pub mod batch;
pub mod commands;
pub mod files;
pub mod git;
pub mod guard;
pub mod layout;
pub mod lock;
pub mod look;
pub mod merge;
mod paths;
pub mod process;
mod protected;
pub mod ray;
pub mod rescue;
pub mod sandbox;
pub mod secrets;
pub mod test_command;
