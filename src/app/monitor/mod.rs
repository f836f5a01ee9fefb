//! Reading a project for as long as a front end shows it.
//!
//! A query folds a log and forgets it. The [`Monitor`] keeps its folds, and reads only what is new.

mod cache;
mod history;
mod morning;
mod overview;
mod pulse;
mod reader;
mod subject;

pub use cache::Monitor;
pub use history::{EventFilter, EventPage, FileContent, FilesThen};
pub use morning::{Morning, MorningItem, NightView, RunKinds, Setup};
pub use overview::{RunList, RunOverview};
pub use pulse::Pulse;
pub use reader::{LiveView, RunReader};
pub use subject::{NotFound, Subject};
