//! A line of the timeline, and how much it matters.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{AgentName, Seq, StageId, Time};
use crate::projections::words::{self, first_line};

/// How much a line matters to the owner, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A routine step, which is shown only on request.
    Detail,
    Info,
    /// A setback that the run deals with by itself, or something that the owner should know.
    Notice,
    /// The owner may have to act.
    Alert,
}

/// One event in words.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Line {
    pub seq: Seq,
    pub at: Time,
    pub level: Level,
    pub agent: Option<AgentName>,
    pub stage: Option<StageId>,
    /// Safe to print. A few events take several lines.
    pub text: String,
}

impl Line {
    /// `engineer/greet`, `gate`, or `clk` for the run as a whole.
    pub fn speaker(&self) -> String {
        match (&self.agent, &self.stage) {
            (Some(agent), Some(stage)) => first_line(&format!("{agent}/{stage}")),
            (None, Some(stage)) => first_line(stage),
            (_, None) => "clk".to_owned(),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = words::hanging_indent(&self.text, 14);
        write!(f, "{} {}  {text}", words::clock(self.at), self.speaker())
    }
}

/// The part of a [`Line`] that depends on the kind of event. Its text is not yet safe to print.
pub struct Message {
    pub level: Level,
    pub text: String,
}

impl Level {
    pub(super) fn says(self, text: impl Into<String>) -> Message {
        Message {
            level: self,
            text: text.into(),
        }
    }
}
