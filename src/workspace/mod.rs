//! The project folder and the processes that work in it.

pub mod lock;
pub mod process;
pub mod protected;
pub mod sandbox;
pub mod secrets;
pub mod test_command;
