//! What the evidence says: from the results of commands to the status of each requirement.
//!
//! Nothing here knows of a run. Each function goes as far as the [`Trials`] that it is given allow,
//! and otherwise names the next command to try. So a live run and `clk verify` judge alike.

mod case;
mod checks;
mod comparison;
mod homes;
mod hunks;
mod releases;
mod requirements;
mod self_tests;
mod suite;
mod trees;
mod trials;

pub use case::{Case, CaseRequirement, PinnedFiles};
pub use hunks::{reversions, try_without};
pub use releases::Released;
pub use requirements::{HeldBack, assess};
pub use trees::on_base;
pub use trials::{Pending, Trial, TrialRun, Trials};
