//! Whole runs of the kernel, played in memory on the log's clock.

mod budgets;
mod building;
mod facts;
mod interference;
mod loops;
mod noise;
mod owner;
mod proof;
mod properties;
pub(crate) mod script;
pub(crate) mod sim;
mod undo;
mod watchdog;
pub(crate) mod world;
