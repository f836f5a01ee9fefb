//! What the checks and the suite say of one commit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::commands::{Exit, Screenshot, TestCounts};
use super::digest::Digest;
use super::ids::{CommitId, RelPath, RequirementId, TreeId};
use super::requirements::Check;
use super::text::Text;

/// Every requirement held against its evidence, on one commit. It says nothing of any other tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub commit: CommitId,
    pub tree: TreeId,
    /// Stands for all that has changed but qa's own tests. `None` if nothing has.
    pub work: Option<Digest>,
    pub requirements: Vec<RequirementResult>,
    /// `None` if the run has no gate.
    pub suite: Option<SuiteResult>,
    /// The chief's gate, where it is not the check of the only requirement.
    pub chiefs_gate: Option<CheckResult>,
    /// Changed files whose old tests stand against the work, unless somebody releases them.
    pub awaiting_release: Vec<RelPath>,
}

impl Assessment {
    /// The suite's result, if it stands against the work.
    pub fn failed_suite(&self) -> Option<&SuiteResult> {
        self.suite.as_ref().filter(|suite| suite.failure.is_some())
    }

    pub fn failed_chiefs_gate(&self) -> Option<&CheckResult> {
        let gate = self.chiefs_gate.as_ref();
        gate.filter(|gate| gate.failure.is_some())
    }
}

/// How strong the evidence for a requirement is. docs/proof.md defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProofStatus {
    Proven,
    SelfTested,
    /// In an [`Assessment`], this still needs qa to accept the work.
    Judged,
    Unmet,
    Unproven,
}

impl ProofStatus {
    pub const ALL: [Self; 5] = [
        Self::Proven,
        Self::SelfTested,
        Self::Judged,
        Self::Unmet,
        Self::Unproven,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_met(self) -> bool {
        matches!(self, Self::Proven | Self::SelfTested | Self::Judged)
    }

    /// Whether a run can be done with it. `require_proof` is the setting `proof.require`.
    pub fn is_enough(self, require_proof: bool) -> bool {
        self == Self::Proven || (self.is_met() && !require_proof)
    }
}

/// The evidence for one requirement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequirementResult {
    pub id: RequirementId,
    pub status: ProofStatus,
    /// One line on why it has that status.
    pub reason: Text,
    pub checks: Vec<CheckResult>,
    /// The builder's tests that it rests on, if it has no check.
    pub tests: Vec<Text>,
}

/// How one check fared before the work and after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub check: Check,
    pub on_base: RunResult,
    /// `None` if it is held back, and not due before the visible checks pass.
    pub on_commit: Option<RunResult>,
    /// Why it does not count as passing. An exit code of 0 is not enough.
    pub failure: Option<Text>,
}

/// How a command ended, with the ends of what it printed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    pub exit: Exit,
    pub output: Text,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screenshots: Vec<Screenshot>,
}

/// The gate's results on the commit, against those on the base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SuiteResult {
    pub command: Text,
    /// One line on how it went.
    pub summary: Text,
    pub tests: Option<TestCounts>,
    /// Set if it stands against the work: what it printed then.
    pub failure: Option<Text>,

    pub regressions: Vec<Regression>,
    /// Tests that fail before the work and after it.
    pub old_failures: Vec<Text>,
    /// Tests that both passed and failed on the same files.
    pub flaky: Vec<Text>,
}

/// A test that stands against the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Regression {
    pub test: Text,
    pub kind: RegressionKind,
}

/// What has become of the test in a [`Regression`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RegressionKind {
    Fails,
    Skipped,
    Missing,
    /// It passes as it has been rewritten, and not as it was.
    FailsAsItWas,
}

/// What came of taking one hunk of the product's diff back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HunkResult {
    pub tree: TreeId,
    /// How many hunks the diff has. With none, there is nothing more to this.
    pub hunks: u32,
    pub fate: HunkFate,
    pub took_ms: u64,
}

/// Whether any check or test noticed that a hunk was gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HunkFate {
    Noticed,
    Unnoticed(Hunk),
    /// A command ran out of the time that was left for it.
    Unknown,
}

/// A stretch of changed lines, by its place in the new file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hunk {
    pub path: RelPath,
    /// Counted from 1.
    pub line: u32,
    /// The removed and the added lines, as in a patch.
    pub patch: Text,
}
