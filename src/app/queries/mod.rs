//! Views of runs and of the project. Reading never waits for a live run, nor holds one up.

pub mod changes;
pub mod follow;
pub mod providers;
pub mod replay;
pub mod status;
