//! How agents' work is checked: finding the project's tests, protecting them, running the gate, and
//! accounting for what a command did.

mod accounting;
mod background;
mod execution;
mod guard;
mod hints;
mod intake;
mod meanwhile;
mod measure;
mod metric;
mod protection;
mod remote;
pub mod results;
mod scratch;
mod screenshots;
mod startup;
pub mod test_command;
pub mod test_counts;

pub use self::accounting::Accounting;
pub use self::background::{Background, Service};
pub use self::execution::Execution;
pub use self::guard::Guard;
pub use self::intake::{Intake, close_after_setup, close_after_trial, open_view};
pub use self::measure::Meter;
pub use self::protection::Protection;
pub use self::scratch::Scratch;
pub use self::startup::{preflight, survey};
