//! What agents are told of the requirements, their checks and the base. Builders learn nothing here
//! of a check that is held back.

use super::sections::Sections;
use super::texts::fenced;
use crate::events::{ProofStatus, RelPath, RequirementId};
use crate::kernel::{Opinion, RequirementState, Visibility, shortfall};
use crate::text::{abridged, headline, list};

const OLD_FAILURES_SHOWN: usize = 20;
const OBJECTIONS_SHOWN: usize = 3;

impl Sections<'_> {
    /// Each with its status and its checks. Those that are not met come first.
    pub fn requirements(&self) -> String {
        let state = self.state;
        let mut listed: Vec<_> = state
            .proof
            .requirements
            .iter()
            .zip(state.standings())
            .collect();
        listed.sort_by_key(|(_, standing)| standing.status.is_met());
        let mut text = String::new();
        for (shown, (known, standing)) in listed.iter().enumerate() {
            if text.len() > self.room / 3 {
                text += &format!("- and {} more\n", listed.len() - shown);
                break;
            }
            let status = match standing.result {
                Some(result)
                    if result.status == ProofStatus::Judged
                        && standing.status != ProofStatus::Unmet =>
                {
                    " (for qa to judge)".to_owned()
                }
                Some(_) => format!(" ({})", standing.status.name()),
                None => String::new(),
            };
            text += &format!(
                "- {}{status}: {}\n",
                known.spec.id,
                abridged(&known.spec.text, 1200)
            );
            text += &self.evidence_wanted(known);
        }
        for gone in &state.proof.withdrawn {
            text += &format!(
                "- {} is withdrawn by the owner, whatever the idea says: {}\n",
                gone.id,
                headline(&gone.text, 200)
            );
        }
        text
    }

    fn evidence_wanted(&self, known: &RequirementState) -> String {
        let state = self.state;
        let checks = state.checks_of(known);
        let mut text = String::new();
        for check in checks.iter().filter(|check| !state.proof.is_hidden(check)) {
            text += &format!("  Check: `{}`\n", abridged(&check.command, 600));
        }
        if checks.iter().any(|check| state.proof.is_hidden(check)) {
            text += "  It also has a held-back check.\n";
        }
        if checks.is_empty() && known.is_specified {
            text += &match known.judged {
                Some(_) => "  qa will judge it.\n".to_owned(),
                None => format!(
                    "  It has no check, so it needs tests in the project's suite that fail without \
                     it, with {} in their names.\n",
                    known.spec.id
                ),
            };
        }
        text
    }

    /// What failed before the work, and which old tests no longer hold.
    pub fn old_tests(&self) -> String {
        let state = self.state;
        let mut text = String::new();
        if let Some(gate) = &state.gate.pinned
            && let Some(run) = state.baseline_run()
            && run.failed()
            && !run.found_no_tests()
        {
            text += &format!("Before any work, {}.\n", run.summary(&gate.command));
            let results = run.measured.results.iter();
            let failed: Vec<_> = results.flat_map(|results| results.failed.iter()).collect();
            for test in failed.iter().take(OLD_FAILURES_SHOWN) {
                text += &format!("- {test}\n");
            }
            if failed.is_empty() && self.is_full() {
                text += &format!("{}\n", fenced(&abridged(&run.output, self.room / 20)));
            }
            if state.owners_check().is_none() {
                text += "These failures are held against nobody, unless a check claims them.\n";
            }
        }
        let released = list(state.released_globs());
        if !released.is_empty() {
            text += &format!("Released, so that their old tests may change or go: {released}\n");
        }
        text
    }

    /// qa's files in the project, those of unmet requirements first.
    pub fn pinned_paths(&self) -> Vec<RelPath> {
        let committed = self.state.proof.files_that_are(Visibility::Committed);
        let mut paths: Vec<_> = committed.map(|change| change.path.clone()).collect();
        let objective = &self.task.assignment.objective;
        let stem = |path: &RelPath| {
            path.file_name()
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        paths.sort_by_key(|path| !objective.contains(&stem(path)));
        paths
    }

    pub fn specify_task(&self, wanted: &[RequirementId]) -> Vec<String> {
        let state = self.state;
        let mut listing = String::new();
        for known in wanted.iter().filter_map(|id| state.proof.requirement(id)) {
            let text = abridged(&known.spec.text, self.room / 2 / wanted.len());
            listing += &format!("- {}: {text}\n", known.spec.id);
        }
        let mut paragraphs = vec![
            "Write the checks of these requirements:".to_owned(),
            listing.trim_end().to_owned(),
        ];
        if !self.is_full() {
            return paragraphs;
        }
        let idea = state.idea.statement.trim();
        if !listing.contains(idea) {
            let idea = abridged(idea, self.room / 4);
            paragraphs.push(format!(
                "They come from this idea, with its examples: {idea}"
            ));
        }
        paragraphs.extend(self.plan());
        if let Some(gate) = &state.gate.pinned {
            paragraphs.push(format!("The project's tests run with `{}`.", gate.command));
        }
        if state.settings.proof.require {
            paragraphs.push("The owner admits only checks as proof, and no JUDGED.".to_owned());
        }
        if state.stages.last_author.is_some() {
            let since = "Some work has been done since, but a check must fail on the project as it was before any.";
            paragraphs.push(since.to_owned());
        }
        paragraphs
    }

    /// The objectives in full, since they fix the interfaces.
    fn plan(&self) -> Option<String> {
        let stages: Vec<_> = self
            .state
            .stages
            .all()
            .iter()
            .filter(|stage| stage.rework.is_none())
            .collect();
        let share = (self.room / 3 / stages.len().max(1)).max(200);
        let objectives = stages.iter().map(|stage| {
            format!(
                "- {}: {}\n",
                stage.spec.id,
                abridged(stage.spec.objective.trim(), share)
            )
        });
        let listing: String = objectives.collect();
        (!listing.is_empty()).then(|| {
            format!(
                "The plan:\n\n{}",
                abridged(listing.trim_end(), self.room / 2)
            )
        })
    }

    pub fn dispute_task(&self, id: &RequirementId) -> Vec<String> {
        let proof = &self.state.proof;
        let mut paragraphs = Vec::from_iter(self.plan().filter(|_| self.is_full()));
        if let Some(known) = proof.requirement(id) {
            paragraphs.push(format!(
                "{id} is: {}",
                abridged(&known.spec.text, self.room / 6)
            ));
        }
        if let Some(dispute) = proof.open_dispute() {
            let checks = list(dispute.checks.iter().map(|command| format!("`{command}`")));
            let reason = abridged(&dispute.reason, self.room / 6);
            paragraphs.push(format!(
                "It is checked with {checks}. Stage {} disputes that: {reason}",
                dispute.by.stage
            ));
        }
        paragraphs.push("Amend the check, or uphold it.".to_owned());
        paragraphs
    }

    pub fn cycle_task(&self, idea: &str) -> Vec<String> {
        let state = self.state;
        let mut paragraphs = vec![format!("Plan the next cycle of this idea: {idea}")];
        if let Some(assessment) = state.proof.assessment.as_deref() {
            paragraphs.push(abridged(
                &shortfall::describe(state, assessment),
                self.room / 3,
            ));
        }
        let mut stages = String::new();
        for stage in state.stages.all() {
            let ending = stage
                .ending
                .as_ref()
                .map_or("it did not begin", |ending| ending.reason());
            stages += &format!(
                "- {} ({}, {}): {} Result: {}\n",
                stage.spec.id,
                stage.spec.agent,
                stage.progress.name(),
                headline(&stage.spec.objective, 160),
                headline(ending, 300)
            );
        }
        paragraphs.push(format!(
            "The stages so far:\n\n{}",
            abridged(stages.trim_end(), self.room / 5)
        ));
        let words = match &state.reviews.opinion {
            Some(Opinion::Vetoed(reasons)) => Some(reasons),
            _ => state.reviews.caveats.as_ref(),
        };
        paragraphs
            .extend(words.map(|words| format!("qa says: {}", abridged(words, self.room / 8))));
        for dispute in &state.proof.disputes {
            let ruling = headline(dispute.ruling.as_deref().unwrap_or_default(), 200);
            paragraphs.push(format!(
                "{}'s check was disputed, and qa {ruling}",
                dispute.requirement
            ));
        }
        let cycles = &state.proof.cycles;
        if cycles.current() > cycles.last_gain {
            paragraphs.push(
                "The last cycle met nothing new. If this one does not either, the run ends."
                    .to_owned(),
            );
        }
        paragraphs
    }

    /// What was wrong with the work when the owner spoke, for the builder who is to answer them.
    pub fn present_shortfall(&self) -> Vec<String> {
        let state = self.state;
        let mut paragraphs = Vec::new();
        if let Some(latest) = state.proof.assessment.as_deref()
            && shortfall::can_be_mended(state, latest)
        {
            let short = abridged(&shortfall::describe(state, latest), self.room / 6);
            paragraphs.push(format!("At the last check, this fell short:\n{short}"));
        }
        if let Some(objection) = state.reviews.objections.last()
            && state.reopenings > 0
        {
            let objection = abridged(objection, self.room / 12);
            paragraphs.push(format!("qa's latest objection was: {objection}"));
        }
        paragraphs
    }

    /// What a review must answer, beside the usual question.
    pub fn review_questions(&self) -> Vec<String> {
        let state = self.state;
        let mut paragraphs = Vec::new();
        let latest_first = state.reviews.objections.iter().rev();
        for objection in latest_first.take(OBJECTIONS_SHOWN) {
            let objection = abridged(objection, self.room / 12);
            paragraphs.push(format!(
                "You objected earlier, so see whether this is mended: {objection}"
            ));
        }
        let Some(assessment) = state.current_assessment() else {
            return paragraphs;
        };
        for result in &assessment.requirements {
            if result.status == ProofStatus::Unmet {
                let why = headline(&result.reason, 200);
                paragraphs.push(format!("{} goes back to the team anyway: {why}", result.id));
            }
        }
        let results = assessment.requirements.iter();
        let judged = results.filter(|result| result.status == ProofStatus::Judged);
        let judged = list(judged.map(|result| &result.id));
        if !judged.is_empty() {
            paragraphs.push(format!(
                "Only you can judge {judged}. For each that is not built, or not good enough, write \
                 a line `UNMET:` with its id and why. Your accept says that the others are met."
            ));
        }
        if !assessment.awaiting_release.is_empty() {
            paragraphs.push(format!(
                "Old tests no longer pass as they were, or are gone. They may be in: {}. For each \
                 test whose change the idea calls for, write a line `RELEASE: path::test why`. \
                 With a path alone, the line releases every test in that file.",
                list(&assessment.awaiting_release)
            ));
        }
        paragraphs
    }
}
