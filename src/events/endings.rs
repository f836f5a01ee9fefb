//! How turns, tasks and runs end.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::ids::{ExchangeId, StageId};
use super::text::Text;

/// How a task ended, with what proves it or why it failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Accepted(Text),
    Failed(FailureReason, Text),
}

impl Ending {
    pub fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted(_))
    }

    /// `None` if it was accepted.
    pub fn failure_reason(&self) -> Option<FailureReason> {
        match self {
            Self::Accepted(_) => None,
            Self::Failed(reason, _) => Some(*reason),
        }
    }

    /// What proves the task, or why it failed.
    pub fn reason(&self) -> &Text {
        match self {
            Self::Accepted(reason) | Self::Failed(_, reason) => reason,
        }
    }
}

/// Why a task was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureReason {
    /// The agent gave up.
    Blocked,
    /// The provider gave out.
    Provider,
    /// The watchdog parked it.
    Parked,
    /// An actor kept panicking on one of its requests.
    Broke,
    /// It was measured and fell short.
    Short,
    /// qa sent the work back.
    Veto,
    /// It is no longer wanted as it was begun, through no fault of its own.
    Dropped,
    /// The budget could not bear its next call, in a loop that was to run until then.
    OutOfBudget,
}

/// What the watchdog has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WatchdogVerdict {
    /// The exchange's next idle turn will trip.
    Nudge(ExchangeId),
    Trip(Trip),
    /// The hourly scan found work that has been waiting.
    Overdue {
        stages: Vec<StageId>,
        owner_input: Vec<Text>,
    },
}

/// A loop that the watchdog has detected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trip {
    pub exchange: ExchangeId,
    pub rule: Rule,
    pub evidence: Text,
    pub remedy: Remedy,
}

/// The watchdog's rule that a [`Trip`] broke. docs/watchdog.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rule {
    IdleTurns,
    SameFailure,
    SameTree,
    ExchangeTime,
    ExchangeTurns,
    Solo,
    NoTrigger,
    Inflation,
    ExchangeTokens,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IdleTurns => "rule 3, three catch-ups",
            Self::SameFailure => "rule 3, the same failure on different trees",
            Self::SameTree => "rule 3, returning to one tree",
            Self::ExchangeTime => "rule 4, the exchange's time limit",
            Self::ExchangeTurns => "rule 4, the exchange's turn limit",
            Self::ExchangeTokens => "rule 4, the exchange's token limit",
            Self::Solo => "rule 4, one call or command ran too long",
            Self::NoTrigger => "rule 5, no trigger, no reply",
            Self::Inflation => "rule 5, protocol inflation",
        })
    }
}

/// What becomes of the work after a [`Trip`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Remedy {
    /// Park the work. A stage gets one recovery.
    Park,
    /// Park it for the owner. Stages that do not depend on it go on.
    Abandon,
    /// End the run at once.
    Halt,
}

/// How a run ended or paused, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub status: Status,
    pub cause: Text,
}

impl RunEnd {
    pub fn new(status: Status, cause: impl Into<Text>) -> Self {
        let cause = cause.into();
        Self { status, cause }
    }

    pub fn stopped() -> Self {
        Self::new(Status::Stopped, "the owner stopped the run")
    }
}

/// The word for how a run ended or paused. It decides the command's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Done,
    DryRun,
    Failed,
    /// Nothing fails, and nothing proves the work either.
    Unverified,
    /// The run could not begin with these settings.
    Misconfigured,
    /// Planned and paused, by `clk cast` or `clk plan`.
    Planned,
    /// Something outside the run must be mended first, such as a key.
    Interrupted,
    LoopDetected,
    BudgetSpent,
    Stopped,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::DryRun | Self::Planned => 0,
            Self::Failed | Self::Unverified | Self::Interrupted => 1,
            Self::Misconfigured => 2,
            Self::LoopDetected | Self::BudgetSpent => 3,
            Self::Stopped => 130,
        }
    }

    /// A run with any other status goes on at a plain `clk resume`.
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Done | Self::DryRun | Self::Failed | Self::Unverified | Self::Misconfigured
        )
    }

    /// Whether it is final only until the owner says something or changes a setting.
    pub fn can_be_reopened(self) -> bool {
        matches!(self, Self::Failed | Self::Unverified)
    }

    /// Whether nothing makes it go on.
    pub fn is_closed(self) -> bool {
        self.is_final() && !self.can_be_reopened()
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::DryRun)
    }

    /// Whether a resume from this pause tries the failed stages again.
    pub fn retries_failures(self) -> bool {
        matches!(self, Self::LoopDetected | Self::Interrupted) || self.can_be_reopened()
    }

    /// Whether only `clk resume` lifts it.
    pub fn needs_sign_off(self) -> bool {
        matches!(self, Self::LoopDetected | Self::BudgetSpent | Self::Stopped)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Done => "done",
            Self::DryRun => "dry run",
            Self::Failed => "failed",
            Self::Unverified => "unverified",
            Self::Misconfigured => "misconfigured",
            Self::Planned => "planned",
            Self::Interrupted => "interrupted",
            Self::LoopDetected => "loop detected",
            Self::BudgetSpent => "budget spent",
            Self::Stopped => "stopped",
        })
    }
}
