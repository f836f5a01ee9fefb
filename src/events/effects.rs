//! What the conductor can ask for, and what can come of it.
//!
//! Each performer has a request type and an outcome type of its own. Its actor takes only the one
//! and returns only the other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::blocks::FileAction;
use super::commands::{Command, CommandKind, CommandReport};
use super::files::{BranchUpdate, Change, FileVersion, Merge, RepoBaseline, Snapshot};
use super::ids::{AgentName, CommitId, Party, RefName, RelPath, Time};
use super::model::{Failure, Prompt, Reply};
use super::plan::Purpose;
use super::settings::Isolation;
use super::side::{RawPath, SideChanges, Swap, Transition};
use super::text::Text;
use super::tools::Image;
use super::trials::Diff;

/// A request for something that the kernel cannot do itself, grouped by who performs it.
///
/// Nothing outside the process changes until the request for it is in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// For the prompter: build the task's next prompt.
    Compose,
    /// For the agent that it names: ask its model.
    Call(Box<Call>),
    Applier(ApplierRequest),
    Committer(CommitterRequest),
    /// For the owner, under `--approve`.
    Approve(ApprovalRequest),
}

/// What came of an [`Effect`], grouped in the same way. A request has at most one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Composed(Box<Prompt>),
    Agent(CallOutcome),
    Applier(ApplierOutcome),
    Committer(CommitterOutcome),
    Owner(OwnerOutcome),
    /// From the supervisor: the performer kept panicking on this request.
    Broke {
        reason: Text,
    },
}

/// One attempt to get a reply from a model. The budget has reserved the most that it can cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub agent: AgentName,
    pub purpose: Purpose,
    pub prompt: Prompt,
    /// Where a provider's own tools work.
    pub isolation: Isolation,
    /// With `max_output_tokens`, what the budget holds back for this call.
    pub reserved_input_tokens: u64,
    pub max_output_tokens: u64,
    /// Set when the call waits out a back-off or a usage limit.
    pub not_before: Option<Time>,
}

/// How a [`Call`] ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Replied(Box<Reply>),
    CallFailed(Failure),
}

/// Work for the applier, which reads and writes a task's files and runs its commands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApplierRequest {
    FindTestCommand,
    Read {
        path: Text,
        lines: Option<(u32, u32)>,
    },
    Search {
        pattern: Text,
        path: Option<Text>,
    },
    /// Work out in memory what these actions would change.
    Plan {
        actions: Vec<FileAction>,
    },
    Write {
        changes: Vec<Change>,
        /// Those of the changed files that hold notes about the work, and are no progress.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes_files: Vec<RelPath>,
    },
    /// Record what differs from HEAD, before a command or a provider's own tools change more.
    Snapshot,
    Run(Box<Command>),
    /// Account for what a provider's own tools did to the tree.
    Collect(Box<Edits>),
    /// Work out how this commit differs from the run's base.
    Compare {
        commit: CommitId,
    },
    /// Make in the project what a command changed in its view.
    Apply(Box<Transition>),
}

/// What came of an [`ApplierRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplierOutcome {
    TestCommand(Option<Text>),
    /// The result of a read or a search.
    Saw {
        text: Text,
        file: Option<FileVersion>,
    },
    /// The result of reading a picture.
    SawImage {
        text: Text,
        image: Image,
    },
    Planned(Vec<Change>),
    Written,
    /// The reason goes back to the agent. It may quote a file, which then counts as seen.
    Rejected {
        reason: Text,
        file: Option<FileVersion>,
    },
    Snapshotted(Snapshot),
    Ran(Box<CommandReport>),
    Compared(Arc<Diff>),
    /// The command was stopped half-way, and what it had changed was set aside.
    CutOff {
        kept_as: Option<RefName>,
        /// What it had done to the owner's files, if it had no view.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        swaps: Vec<Swap>,
    },
    /// As `Planned`, with the permissions that a move or a revert needs in order to be exact, and a
    /// swap for each ignored file whose old version has been copied to the shelf.
    PlannedWithSide {
        changes: Vec<Change>,
        side: SideChanges,
    },
    /// `left` are the paths that the owner had changed meanwhile, and that stay as they are.
    Applied {
        left: Vec<RawPath>,
    },
}

impl ApplierOutcome {
    /// Of a command that has not touched the owner's files.
    pub fn cut_off(kept_as: Option<RefName>) -> Self {
        let swaps = Vec::new();
        Self::CutOff { kept_as, swaps }
    }
}

/// The changes that a provider with tools of its own may have made during a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edits {
    pub before: Snapshot,
    /// Whether the call ended in a usable reply. If not, its edits are set aside.
    pub complete: bool,
    /// Set if the run has been down since. Later changes are the owner's.
    pub until: Option<Time>,
}

/// Work for the committer, which alone moves the run's branch and its worktrees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommitterRequest {
    /// Get the repository and the run's branch ready.
    Survey,
    Commit {
        message: Text,
        changes: Vec<Change>,
    },
    /// Take back an attempt's `commits` and the `changes` that they add up to.
    Revert {
        commits: Vec<CommitId>,
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "SideChanges::is_empty")]
        side: SideChanges,
    },
    CutWorktree {
        from: CommitId,
    },
    /// Merge a worktree's `changes` with what has landed since it was cut.
    CatchUp {
        message: Text,
        changes: Vec<Change>,
    },
    /// Write a worktree's merged and validated `changes` to the project, and commit them.
    Land {
        message: Text,
        changes: Vec<Change>,
    },
    RemoveWorktree,
}

/// What came of a [`CommitterRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommitterOutcome {
    Surveyed(Box<RepoBaseline>),
    /// On the run's branch.
    Committed(BranchUpdate),
    Reverted {
        kept_as: Option<RefName>,
        #[serde(rename = "landing")]
        update: BranchUpdate,
        /// The paths that the owner had changed since, and that stay as they are.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left: Vec<RawPath>,
    },
    WorktreeCut(BranchUpdate),
    /// The run's branch has not moved.
    #[serde(rename = "committed_apart")]
    CommittedInWorktree(BranchUpdate),
    CaughtUp(Box<Merge>),
    /// The work could not land, since a file in the project has changed after the catch-up.
    Rejected {
        reason: Text,
        file: Option<FileVersion>,
    },
    /// `kept_as` holds its work, if that did not land.
    WorktreeRemoved {
        kept_as: Option<RefName>,
    },
}

/// A command that may not run until the owner has said yes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub kind: CommandKind,
    pub line: Text,
}

/// The owner's answer to an [`ApprovalRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnerOutcome {
    Approved,
    Declined,
}

impl Effect {
    pub fn performer(&self) -> Party {
        match self {
            Self::Compose => Party::Prompter,
            Self::Call(call) => Party::Agent(call.agent.clone()),
            Self::Applier(_) => Party::Applier,
            Self::Committer(_) => Party::Committer,
            Self::Approve(_) => Party::Owner,
        }
    }

    /// What is asked for, in one word, such as `commit`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Applier(request) => request.into(),
            Self::Committer(request) => request.into(),
            Self::Compose | Self::Call(_) | Self::Approve(_) => self.into(),
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Applier(ApplierRequest::Run(command)) => Some(command),
            _ => None,
        }
    }

    /// Whether `outcome` is one that this request's performer can give.
    pub fn is_answered_by(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Composed(_) => matches!(self, Self::Compose),
            Outcome::Agent(_) => matches!(self, Self::Call(_)),
            Outcome::Applier(_) => matches!(self, Self::Applier(_)),
            Outcome::Committer(_) => matches!(self, Self::Committer(_)),
            Outcome::Owner(_) => matches!(self, Self::Approve(_)),
            Outcome::Broke { .. } => true,
        }
    }
}

impl From<ApplierRequest> for Effect {
    fn from(request: ApplierRequest) -> Self {
        Self::Applier(request)
    }
}

impl From<CommitterRequest> for Effect {
    fn from(request: CommitterRequest) -> Self {
        Self::Committer(request)
    }
}

impl From<Prompt> for Outcome {
    fn from(prompt: Prompt) -> Self {
        Self::Composed(Box::new(prompt))
    }
}

impl From<CallOutcome> for Outcome {
    fn from(outcome: CallOutcome) -> Self {
        Self::Agent(outcome)
    }
}

impl From<ApplierOutcome> for Outcome {
    fn from(outcome: ApplierOutcome) -> Self {
        Self::Applier(outcome)
    }
}

impl From<CommitterOutcome> for Outcome {
    fn from(outcome: CommitterOutcome) -> Self {
        Self::Committer(outcome)
    }
}
