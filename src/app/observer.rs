//! How a command tells its front end what is going on before it has a result.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::control::Controls;
use crate::events::Envelope;
use crate::kernel::State;

/// A front end's ear. Each `state` is the run's, just after the event. A live run's events come on
/// a thread of their own, so a slow observer holds up nothing but the command's return.
pub trait Observer: Send {
    fn notice(&mut self, notice: Notice);

    /// An event from before this command. A log is always recalled from its first event.
    fn recall(&mut self, _envelope: &Envelope, _state: &State) {}

    /// An event that has just been logged.
    fn event(&mut self, _envelope: &Envelope, _state: &State) {}

    /// The run has passed every check, and its agents are about to work.
    fn under_way(&mut self, _state: &State, _controls: Controls) {}

    /// So has a backlog's night.
    fn night_under_way(&mut self) {}
}

/// Keeps the notices, and nothing else.
impl Observer for Vec<Notice> {
    fn notice(&mut self, notice: Notice) {
        self.push(notice);
    }
}

/// Something that the owner should know, and that stops nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Warning(String),
    /// Something about the repository that clk does not honour, such as its hooks.
    Note(String),
    /// A command that the owner is waiting for.
    Running(String),
    /// The sandbox that confines the run's commands.
    Confined(String),
    /// Why the run's commands are not confined.
    Unconfined(String),
    /// The Ray cluster that the run measures on.
    Cluster(String),
    /// A backlog's item has come a step further.
    Progress(String),
}

impl Notice {
    /// Whether it only says that all is as it should be.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Confined(_) | Self::Progress(_))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warning(text) => write!(f, "warning: {text}"),
            Self::Note(text) | Self::Running(text) => write!(f, "note: {text}"),
            Self::Confined(text)
            | Self::Unconfined(text)
            | Self::Cluster(text)
            | Self::Progress(text) => f.write_str(text),
        }
    }
}
