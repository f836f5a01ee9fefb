//! What a receipt claims, against what was found on running its commands again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events::settings::ProofMode;
use crate::events::{Assessment, ProofStatus, RelPath, Status, SuiteResult, Text};
use crate::projections::views::receipt::{Receipt, ReviewVerdict};
use crate::text::{count, list};

/// One thing that a receipt says.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub claim: String,
    pub holds: bool,
    /// What was found.
    pub found: String,
}

impl Claim {
    fn new(claim: impl Into<String>, holds: bool, found: impl Into<String>) -> Self {
        Self {
            claim: claim.into(),
            holds,
            found: found.into(),
        }
    }
}

pub fn broken_history(found: &str) -> Claim {
    Claim::new("the commit is work on the base", false, found)
}

/// `strays` are the pinned files that the commit lacks. They could stand in for the work itself.
pub fn files_are_committed(strays: &[&RelPath]) -> Claim {
    let found = match strays {
        [] => "it has them all".to_owned(),
        _ => format!("it lacks what the receipt gives for {}", list(strays)),
    };
    Claim::new("qa's tests are in the commit", strays.is_empty(), found)
}

pub fn compare(receipt: &Receipt, found: &Assessment) -> Vec<Claim> {
    let verdict = receipt.review.as_ref().map(|review| review.verdict);
    let mut claims = Vec::new();
    for (said, result) in receipt.requirements.iter().zip(&found.requirements) {
        let holds = match said.status {
            // That claims nothing.
            ProofStatus::Unproven => true,
            ProofStatus::Judged => {
                result.status == said.status && verdict == Some(ReviewVerdict::Accept)
            }
            // qa may have found it unmet, which no command can.
            ProofStatus::Unmet => result.status != ProofStatus::Proven,
            _ => result.status == said.status,
        };
        let claim = format!("{} is {}", said.id, said.status.name());
        claims.push(Claim::new(claim, holds, &*result.reason));
    }
    if let Some((said, suite)) = receipt
        .gate
        .as_ref()
        .and_then(|gate| gate.holds)
        .zip(found.suite.as_ref())
    {
        let claim = if said {
            "nothing has regressed"
        } else {
            "the gate stands against the work"
        };
        claims.push(Claim::new(
            claim,
            said == suite.failure.is_none(),
            &*suite.summary,
        ));
    }
    if let Some(suite) = &found.suite {
        claims.extend(tests_can_run(receipt, suite));
        claims.extend(old_failures_are_named(receipt, suite));
    }
    if let Some((said, gate)) = receipt.chiefs_gate.as_ref().zip(found.chiefs_gate.as_ref()) {
        let claim = if said.failure.is_none() {
            "the chief's gate passes"
        } else {
            "the chief's gate fails"
        };
        let found = gate.failure.as_deref().unwrap_or("it passes");
        claims.push(Claim::new(
            claim,
            said.failure.is_none() == gate.failure.is_none(),
            found,
        ));
    }
    if receipt.status == Some(Status::Done) {
        let obstacle = why_not_done(receipt, found);
        claims.push(Claim::new(
            "the run is done",
            obstacle.is_none(),
            obstacle.unwrap_or("nothing stands against that"),
        ));
    }
    claims
}

/// A suite that cannot start fails alike before and after, and so would show no regression.
fn tests_can_run(receipt: &Receipt, suite: &SuiteResult) -> Option<Claim> {
    let said = receipt.gate.as_ref()?.tests?.passed;
    let passed = suite.tests.map_or(0, |tests| tests.passed);
    let claim = format!("the gate passes {}", count(said, "test"));
    (said > 0 && passed == 0).then(|| Claim::new(claim, false, "none passes here"))
}

/// A receipt that leaves out an old failure passes off a red suite as a green one.
fn old_failures_are_named(receipt: &Receipt, suite: &SuiteResult) -> Option<Claim> {
    let has_run = receipt.gate.as_ref()?.holds.is_some();
    let is_named =
        |test: &&Text| receipt.old_failures.contains(test) || receipt.flaky.contains(test);
    let unnamed = list(suite.old_failures.iter().filter(|test| !is_named(test)));
    (has_run && !unnamed.is_empty()).then(|| {
        let found = format!("these also fail before and after: {unnamed}");
        Claim::new("it names every test that still fails", false, found)
    })
}

fn why_not_done(receipt: &Receipt, found: &Assessment) -> Option<&'static str> {
    let is_enough = |status: ProofStatus| status.is_enough(receipt.require_proof);
    let mut statuses = found.requirements.iter().map(|result| result.status);
    let has_requirements = receipt.mode != Some(ProofMode::Gate);
    if has_requirements && receipt.requirements.is_empty() {
        Some("it lists no requirement")
    } else if !statuses.all(is_enough)
        || receipt
            .requirements
            .iter()
            .any(|said| !is_enough(said.status))
    {
        Some("a requirement is not met")
    } else if found.failed_suite().is_some() {
        Some("the gate stands against the work")
    } else if found.failed_chiefs_gate().is_some() {
        Some("the chief's gate fails")
    } else if receipt
        .review
        .as_ref()
        .is_some_and(|review| review.verdict == ReviewVerdict::Revise)
    {
        Some("qa objects")
    } else if receipt.requirements.is_empty() && found.suite.is_none() {
        Some("it has no gate and no requirement, so nothing can show that")
    } else {
        None
    }
}
