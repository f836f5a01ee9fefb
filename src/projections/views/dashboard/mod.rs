//! What the dashboard shows: a fold over the log, and its parts as they look at a given moment.

mod agents;
mod banners;
mod fold;
mod progress;
mod totals;

pub use agents::AgentCard;
pub use banners::{Banner, Tone, Topic};
pub use fold::{AgentActivity, Dashboard, LogEntry, Mark, Moment};
pub use progress::{LoopChart, Step, Watch};
pub use totals::Total;

pub use crate::projections::words::{short_number, stopwatch};
