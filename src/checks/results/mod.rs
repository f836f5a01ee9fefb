//! The result of each test in a trial: from the runner's own report where it can be asked for one,
//! and otherwise from the whole output. `scripts/test-runners` tries the real runners.

mod junit;
mod lacking;
mod output;
mod reports;
mod tally;

pub use lacking::what_is_lacking;
pub use reports::Reports;
pub use tally::counts;

pub use output::in_output;
