//! Every decision of a run, as pure functions of its log.
//!
//! [`State::apply`] folds recorded facts. [`decide`] yields the conductor's next messages,
//! [`decide_for_chief`] the chief's, and [`watchdog::verdict`] the watchdog's. Nothing here reads a
//! clock, a file or a random number.

mod admission;
pub mod backlog;
mod decide;
mod fold;
mod fold_proof;
pub mod proof;
mod round;
mod run;
mod statistics;
mod task;
#[cfg(test)]
pub(crate) mod tests;
mod undo;
pub mod watchdog;
mod work;

pub use decide::{decide, decide_for_chief};
pub use run::{
    Estimate, Experiment, Fate, KeptFrom, Number, Opinion, Posting, Progress, RequirementState,
    RunPhase, Spend, StageState, Standing, State, Visibility,
};
pub use task::reply_plan::steps_of_blocks;
pub use task::{Note, OpenRequest, Powers, Task, Turn};
pub use undo::UndoHistory;
pub use work::{METRIC_BASELINE, RULES, open_questions, shortfall, start_of};
