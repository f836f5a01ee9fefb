//! What the owner can ask for that sets agents to work.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::config::Override;
use crate::events::{Idea, LoopMode, Seq};

/// An action, and the settings that the owner gave with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCommand {
    pub action: RunAction,
    pub overrides: Vec<Override>,
}

/// The ways to a live run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunAction {
    Start(RunRequest),
    Resume(ResumeRequest),
    Fork(ForkRequest),
    /// A new run, in a worktree of its own.
    StartInWorktree(RunRequest),
}

/// Begin a run, or go on with the last one if that is the same. What the owner left out may be
/// whatever the last run had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRequest {
    pub idea: Option<Idea>,
    pub work: Option<Work>,
    /// Leave the last run as it is, even if it is unfinished.
    pub new: bool,
}

/// What a run is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Build,
    /// Cast and plan, and then pause.
    Plan,
    /// A YAML file, or the name of one in `.clk/config/workflows`.
    Workflow(OsString),
    Loop(LoopMode),
}

/// Go on with a run, and sign off on whatever held it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResumeRequest {
    pub run: String,
    /// Even soon after a hard stop by the watchdog.
    pub force: bool,
}

/// Go on from an earlier point of a run, as a new run on a new branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForkRequest {
    pub run: String,
    /// The last event to keep.
    pub at: Seq,
    /// Leads the fork's first prompt.
    pub say: Option<String>,
}
