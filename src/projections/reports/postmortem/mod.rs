//! How a run went, for someone who was not there. It reads in a minute, however long the run.

mod fold;
mod sections;
mod text;

pub use fold::Postmortem;
pub use sections::{Section, bare_cause, cause, research};
