//! A shell command, how it ended, and what was measured in its output.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::files::{Change, Snapshot};
use super::ids::RelPath;
use super::side::SideChanges;
use super::text::Text;
use super::tools::Image;
use super::trials::{TestResults, TrialTree};

/// A line for the shell. It runs at least once: one that a crash cuts off runs again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub kind: CommandKind,
    pub line: Text,
    pub timeout_s: u64,
    pub before: Snapshot,
    /// Set if it is a trial, which changes nothing in the project and so has no snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<TrialTree>,
    /// It goes on after its report, and nothing that it writes reaches the project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_background: bool,
}

impl Command {
    /// Whether it is one of the runs of a metric by which two commits are compared.
    pub fn is_repeat(&self) -> bool {
        self.kind == CommandKind::Metric && self.trial.is_some()
    }
}

/// Why a command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    /// An agent's `ACTION: run`. Only this kind's changes are committed.
    Work,
    /// A stage's own check, or a requirement's.
    Validation,
    /// Runs on exactly the committed tree, and again with the protected files as they were.
    Gate,
    Metric,
    /// Prepares a worktree.
    Setup,
}

/// All that came of a command that ran to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandReport {
    pub exit: Exit,
    /// Both streams as they interleaved; head and tail if there was too much.
    pub output: Text,
    pub changes: Vec<Change>,
    /// What clk did about the command, such as restoring a protected file.
    pub remarks: Vec<Text>,
    #[serde(default)]
    pub measured: Measurements,
    #[serde(default, skip_serializing_if = "SideChanges::is_empty")]
    pub side: SideChanges,
    /// Whether its changes were made in a view of its own, and so are yet to be applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_view: bool,
    /// Only a trial's are collected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screenshots: Vec<Screenshot>,
}

/// A picture that a command wrote, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Screenshot {
    pub path: RelPath,
    pub image: Image,
}

impl CommandReport {
    /// Of a command that changed nothing.
    pub fn new(exit: Exit, output: impl Into<Text>) -> Self {
        Self {
            exit,
            output: output.into(),
            changes: Vec::new(),
            remarks: Vec::new(),
            measured: Measurements::default(),
            side: SideChanges::default(),
            is_in_view: false,
            screenshots: Vec::new(),
        }
    }

    /// What stands for a command that the owner would not have run.
    pub fn declined() -> Self {
        Self {
            remarks: vec!["The owner declined to run it".into()],
            ..Self::new(Exit::Refused, "")
        }
    }
}

/// What clk read out of a command's results when it ran.
///
/// The kernel goes by these and never parses output, so a better parser cannot change an old run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurements {
    /// `None` if the output holds no summary of a test run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// Stands for what the output says, whenever and wherever it ran. `None` if it says nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// Only a metric's command has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<MetricReading>,
    /// Those of the changed files that hold notes about the work, and are no progress.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes_files: Vec<RelPath>,
    /// Set if its runner names its tests. Only a trial's are sure to be all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<TestResults>,
    /// What a trial that passed no test lacks in order to start, such as a program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lacks: Option<Text>,
    /// Whether a trial ran with no sandbox that could put its tree in the project's place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unshielded: bool,
    /// Whether it installs packages, after which the same tree may fare otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub installs: bool,
    /// Whether an agent's command, with no package manager, was seen to change a file of an installed package.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changes_dependencies: bool,
    /// Whether it was seen to change the installed packages in any way.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changes_packages: bool,
    /// Whether a metric may have measured a commit of the owner's that the log does not know of.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_head_moved: bool,
}

/// The totals of a test run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u32,
    /// Tests that ended in an error count as failed.
    pub failed: u32,
    /// The failed tests that will count as passed once they are mended. Only a known runner's
    /// summary tells: a project's own script may print a number when it fails and none otherwise.
    pub mendable: u32,
}

/// What a metric's output said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricReading {
    /// Always a finite number.
    Value(f64),
    /// Why there is none.
    Missing(Text),
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// 128 plus the signal, if one ended it.
    Code(i32),
    TimedOut,
    /// It changed something that it must not, or the owner declined it.
    Refused,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }

    /// A shell exits with these codes if it cannot execute a program, or cannot find it.
    pub fn has_run(self) -> bool {
        !matches!(self, Self::Refused | Self::Code(126 | 127))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Refused => f.write_str("refused"),
        }
    }
}
