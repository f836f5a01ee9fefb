//! The receipt: what a run claims, with all that it takes to check the claim.
//!
//! docs/proof.md has the schema. Keys may be added to it, and never changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events::settings::ProofMode;
use crate::events::{
    Bytes, CheckAuthor, CheckResult, CommitId, File, FileMode, GateSource, Hunk, ProofStatus,
    Regression, RelPath, Requirement, RequirementId, RequirementSource, RunId, RunResult, StageId,
    Status, TestCounts, Text,
};
use crate::kernel::{Opinion, Standing, State, Visibility};

/// Raised only if a key changes its meaning.
pub const SCHEMA: u32 = 1;

/// `.clk/state/receipt.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Receipt {
    pub schema: u32,
    pub run: RunId,
    pub idea: Text,
    /// How the run ended. `None` while it has not, or once the owner has undone some of its work.
    pub status: Option<Status>,
    pub mode: Option<ProofMode>,
    pub require_proof: bool,
    pub base: CommitId,
    /// The commit that all the results are of, and the latest one of the run's branch.
    pub commit: CommitId,
    pub head: CommitId,
    pub requirements: Vec<ReceiptRequirement>,
    pub withdrawn: Vec<Requirement>,
    pub gate: Option<ReceiptGate>,
    /// Set if it is not among the checks of a requirement.
    pub chiefs_gate: Option<ReceiptCheck>,
    pub regressions: Vec<Regression>,
    pub old_failures: Vec<Text>,
    pub flaky: Vec<Text>,
    pub releases: Vec<ReceiptRelease>,
    pub disputes: Vec<ReceiptDispute>,
    /// The held-back files that builders were shown once their checks had failed.
    pub shown_after_failing: Vec<RelPath>,
    /// Why some checks were not pinned.
    pub refused_checks: Vec<Text>,
    pub review: Option<ReceiptReview>,
    pub how_to_run: Option<Text>,
    pub untested_changes: Vec<Hunk>,
    /// How many hunks the product's diff has, and how many were tried. `None` if none was looked at.
    pub hunks: Option<HunkCounts>,
    /// What could not be ensured.
    pub limits: Vec<Text>,
    /// qa's tests, as they were pinned.
    pub pinned_files: Vec<ReceiptFile>,
    /// The owner's uncommitted tests, which every tree had as well.
    pub uncommitted_files: Vec<ReceiptFile>,
    pub protect: Vec<Text>,
    pub junit: Vec<Text>,
}

/// One requirement, and its evidence.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptRequirement {
    pub id: RequirementId,
    pub text: Text,
    pub source: RequirementSource,
    pub status: ProofStatus,
    pub reason: Text,
    pub checks: Vec<ReceiptCheck>,
    /// The builder's tests that it rests on.
    pub tests: Vec<Text>,
    /// Why no command can show it, if that was said before the work.
    pub judged: Option<Text>,
}

/// One check. A result is `None` if it has not run on that tree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptCheck {
    pub command: Text,
    pub author: CheckAuthor,
    pub held_back_files: Vec<RelPath>,
    pub on_base: Option<RunResult>,
    pub on_commit: Option<RunResult>,
    pub failure: Option<Text>,
}

/// The project's suite, or the owner's command.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptGate {
    pub command: Text,
    pub source: GateSource,
    /// Whether nothing in it stands against the commit. `None` if it has not run there.
    pub holds: Option<bool>,
    pub summary: Option<Text>,
    pub tests: Option<TestCounts>,
}

/// Files whose old tests no longer hold, and who said so.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptRelease {
    pub path: Text,
    pub by: CheckAuthor,
    pub reason: Option<Text>,
}

/// An objection to a requirement's checks, and qa's answer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptDispute {
    pub requirement: RequirementId,
    pub stage: StageId,
    pub reason: Text,
    pub checks: Vec<Text>,
    pub amended: bool,
    pub ruling: Option<Text>,
}

/// What qa made of the commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptReview {
    pub verdict: ReviewVerdict,
    /// Its caveats, or its objections.
    pub words: Option<Text>,
}

/// How a review ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    Accept,
    Revise,
    None,
}

/// How far the search for untested changes came.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HunkCounts {
    pub total: u32,
    pub tried: u32,
}

/// A file that checks run with, whatever the commit holds at its path.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptFile {
    pub path: RelPath,
    /// Whether builders have still not seen it. It is then in no commit.
    pub hidden: bool,
    pub mode: FileMode,
    pub content: Bytes,
}

impl ReceiptFile {
    fn new(path: &RelPath, file: &File, hidden: bool) -> Self {
        Self {
            path: path.clone(),
            hidden,
            mode: file.mode,
            content: file.content.clone(),
        }
    }

    pub fn to_entry(&self) -> (RelPath, File) {
        let (mode, content) = (self.mode, self.content.clone());
        (self.path.clone(), File { mode, content })
    }
}

impl From<&CheckResult> for ReceiptCheck {
    fn from(result: &CheckResult) -> Self {
        Self {
            command: result.check.command.clone(),
            author: result.check.author,
            held_back_files: result.check.held_back_files.clone(),
            on_base: Some(result.on_base.clone()),
            on_commit: result.on_commit.clone(),
            failure: result.failure.clone(),
        }
    }
}

impl Receipt {
    /// As it is written to a file, which pictures would swell.
    pub fn of(state: &State) -> Self {
        let mut receipt = Self::with_screenshots(state);
        let requirements = receipt.requirements.iter_mut();
        let checks = requirements.flat_map(|required| &mut required.checks);
        for check in checks.chain(&mut receipt.chiefs_gate) {
            for result in check.on_base.iter_mut().chain(&mut check.on_commit) {
                result.screenshots.clear();
            }
        }
        receipt
    }

    pub fn with_screenshots(state: &State) -> Self {
        let proof = &state.proof;
        let assessment = proof.assessment.as_deref();
        let commit = assessment
            .filter(|assessed| assessed.tree != state.tree)
            .map_or(&state.head, |assessed| &assessed.commit);
        let suite = assessment
            .and_then(|assessed| assessed.suite.clone())
            .unwrap_or_default();
        let probe = state.current_probe();
        let pinned = proof.files.iter().filter_map(|(path, pinned)| {
            let hidden = pinned.visibility == Visibility::HeldBack;
            Some(ReceiptFile::new(
                path,
                pinned.change.after.as_ref()?,
                hidden,
            ))
        });
        let uncommitted = state
            .repo_baseline
            .iter()
            .flat_map(|baseline| &baseline.uncommitted_originals);
        Self {
            schema: SCHEMA,
            run: state.run.clone(),
            idea: state.idea.statement.clone(),
            status: state
                .ended()
                .filter(|_| !state.is_undone_since_its_end())
                .map(|end| end.status),
            mode: Some(if state.proves() {
                ProofMode::Requirements
            } else {
                ProofMode::Gate
            }),
            require_proof: state.settings.proof.require,
            base: state.base(),
            commit: commit.clone(),
            head: state.head.clone(),
            requirements: state
                .standings()
                .iter()
                .map(|standing| requirement(state, standing))
                .collect(),
            withdrawn: proof.withdrawn.clone(),
            shown_after_failing: proof.shown_after_failing.clone(),
            gate: gate(state),
            chiefs_gate: assessment
                .and_then(|assessed| assessed.chiefs_gate.as_ref())
                .map(Into::into),
            regressions: suite.regressions,
            old_failures: suite.old_failures,
            flaky: suite.flaky,
            releases: releases(state),
            disputes: disputes(state),
            refused_checks: proof.refusals.clone(),
            review: review(state),
            how_to_run: proof.run_command.clone(),
            untested_changes: probe
                .map(|probe| probe.untested.clone())
                .unwrap_or_default(),
            hunks: probe.map(|probe| HunkCounts {
                total: probe.hunks,
                tried: probe.tried,
            }),
            limits: limits(state),
            pinned_files: pinned.collect(),
            uncommitted_files: uncommitted
                .map(|(path, file)| ReceiptFile::new(path, file, false))
                .collect(),
            protect: state.settings.gate.protect.clone(),
            junit: state.settings.proof.junit.clone(),
        }
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }
}

fn requirement(state: &State, standing: &Standing) -> ReceiptRequirement {
    let known = state.proof.requirement(&standing.requirement.id);
    let untried = known
        .into_iter()
        .flat_map(|known| state.checks_of(known))
        .map(|check| ReceiptCheck {
            command: check.command,
            author: check.author,
            held_back_files: check.held_back_files,
            on_base: None,
            on_commit: None,
            failure: None,
        });
    let checks = match standing.result {
        Some(result) => result.checks.iter().map(Into::into).collect(),
        None => untried.collect(),
    };
    ReceiptRequirement {
        id: standing.requirement.id.clone(),
        text: standing.requirement.text.clone(),
        source: standing.requirement.source,
        status: standing.status,
        reason: standing.reason.clone(),
        checks,
        tests: standing
            .result
            .map(|result| result.tests.clone())
            .unwrap_or_default(),
        judged: known
            .filter(|known| known.has_had_builder)
            .and_then(|known| known.judged.clone()),
    }
}

fn gate(state: &State) -> Option<ReceiptGate> {
    let gate = state.gate.pinned.as_ref()?;
    let assessed_tree = state
        .proof
        .assessment
        .as_ref()
        .map(|assessed| &assessed.tree);
    let result = state.gate.result_on(assessed_tree.unwrap_or(&state.tree));
    Some(ReceiptGate {
        command: gate.command.clone(),
        source: gate.source,
        holds: result.map(|result| result.passed),
        summary: result.map(|result| result.summary.clone()),
        tests: result.and_then(|result| result.tests),
    })
}

fn releases(state: &State) -> Vec<ReceiptRelease> {
    let release = |path: &Text, by, reason| ReceiptRelease {
        path: path.clone(),
        by,
        reason,
    };
    let mut all = Vec::new();
    all.extend(
        state
            .settings
            .gate
            .allow
            .iter()
            .map(|path| release(path, CheckAuthor::Owner, None)),
    );
    all.extend(
        state
            .gate
            .released
            .iter()
            .map(|path| release(path, CheckAuthor::Chief, None)),
    );
    for by_qa in &state.proof.releases {
        all.push(release(
            &by_qa.path,
            CheckAuthor::Qa,
            Some(by_qa.reason.clone()),
        ));
    }
    all
}

fn disputes(state: &State) -> Vec<ReceiptDispute> {
    let disputes = state.proof.disputes.iter().map(|dispute| ReceiptDispute {
        requirement: dispute.requirement.clone(),
        stage: dispute.by.stage.clone(),
        reason: dispute.reason.clone(),
        checks: dispute.checks.clone(),
        amended: dispute.is_amended,
        ruling: dispute.ruling.clone(),
    });
    disputes.collect()
}

fn review(state: &State) -> Option<ReceiptReview> {
    let (verdict, words) = match state.reviews.opinion.as_ref()? {
        Opinion::Accepted => (ReviewVerdict::Accept, state.reviews.caveats.clone()),
        Opinion::Vetoed(reasons) => (ReviewVerdict::Revise, Some(reasons.clone())),
        Opinion::Abstained => (ReviewVerdict::None, None),
    };
    Some(ReceiptReview { verdict, words })
}

fn limits(state: &State) -> Vec<Text> {
    let proof = &state.proof;
    let mut checks = proof.requirements.iter().flat_map(|known| &known.checks);
    let has_held_back = checks.any(|check| !check.held_back_files.is_empty());
    let mut limits = Vec::new();
    if proof.was_unshielded {
        limits.push("Without bubblewrap, a link or an editable install may have led checks to files outside the commit.");
    }
    if has_held_back && proof.was_unshielded {
        limits.push("Without bubblewrap, builders' commands could have read the held-back checks under .clk.");
    } else if has_held_back && proof.had_native_tools {
        limits.push(
            "A program with tools of its own could have read the held-back checks under .clk.",
        );
    }
    if proof.has_altered_dependencies {
        limits.push("An agent's command changed an installed package, which checks use and no commit holds. Run `clk verify` after a fresh install.");
    }
    limits.into_iter().map(Text::from).collect()
}
