//! One try of a loop.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{
    Candidate, CommitId, Digest, FailureReason, LoopMode, RefName, Seq, TaskId, Text, Time,
};
use crate::kernel::task::ChangeSet;
use crate::pattern::regex;

/// An iteration that has ended, or one of its candidates.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub task: TaskId,
    pub mode: LoopMode,
    pub index: u32,
    pub candidate: Option<Candidate>,
    pub started: Time,
    pub finished: Time,
    pub ended_at: Seq,

    // What its agent said.
    pub question: Option<Text>,
    pub hypothesis: Text,
    pub finding: Option<Text>,
    /// The questions that it opens.
    pub next_questions: Vec<Text>,
    /// The best answer to the loop's goal that it knew.
    pub answer: Option<Text>,

    // What the harness saw.
    pub metric: Option<f64>,
    /// Whether a command or a measurement stands behind what its agent said.
    pub is_sourced: bool,
    /// Whether it has a new and sourced finding, or has beaten the attempt that it started from.
    pub is_progress: bool,
    /// Whether the owner has committed while it was under way.
    pub is_overtaken: bool,
    pub fate: Fate,
    /// `None` if it was accepted.
    pub failure: Option<FailureReason>,
    pub result: Text,
    /// The commit that its work lay on, and the branch's head when it ended.
    pub before: CommitId,
    pub after: CommitId,
    /// The ref that holds its work, if that was set aside.
    pub kept_as: Option<RefName>,

    // Its place in a tree search.
    /// The label of the attempt that it started from, if it was given one.
    pub parent: Option<String>,
    /// The metric of whatever it started from.
    pub parent_metric: Option<f64>,
    /// How its tree differs from the one that the search began on.
    pub files: Arc<ChangeSet>,
    pub likeness: Digest,
}

/// What became of an experiment's work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Kept,
    Reverted,
    /// It was kept, until the owner took it back.
    Undone,
    #[strum(serialize = "no change")]
    NoChange,
}

impl Experiment {
    /// Whether its work is on the run's branch.
    pub fn is_kept(&self) -> bool {
        self.fate == Fate::Kept
    }

    /// `3`, or `3b` for a candidate.
    pub fn label(&self) -> String {
        match self.candidate {
            Some(candidate) => format!("{}{candidate}", self.index),
            None => self.index.to_string(),
        }
    }

    /// Whether it came to a sourced finding or a measurement on `question`.
    pub fn answers(&self, question: &str) -> bool {
        let has_result = (self.finding.is_some() && self.is_sourced) || self.metric.is_some();
        let asked = self.question.as_ref();
        has_result && asked.is_some_and(|asked| is_same_question(asked, question))
    }

    /// Its finding, marked if nothing stands behind that.
    pub fn marked_finding(&self) -> Option<String> {
        Some(self.marked(self.finding.as_ref()?))
    }

    pub(super) fn marked(&self, words: &str) -> String {
        let mark = if self.is_sourced { "" } else { "(unsourced) " };
        format!("{mark}{words}")
    }
}

/// Models restate a question rather than copy it. With another number in it, it is another question.
pub fn is_same_question(one: &str, other: &str) -> bool {
    let numbers = |text| regex!(r"\d+").find_iter(text).map(|number| number.as_str());
    numbers(one).eq(numbers(other))
        && strsim::sorensen_dice(&one.to_lowercase(), &other.to_lowercase()) > 0.85
}
