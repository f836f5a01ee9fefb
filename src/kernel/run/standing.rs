//! How each requirement stands, and the case that the run's work must answer.

use super::reviews::Opinion;
use super::state::State;
use crate::events::settings::ProofMode;
use crate::events::{
    Assessment, Check, CheckAuthor, CommandKind, CommitId, Diff, GateSource, Job, ProofStatus,
    Requirement, RequirementResult, RequirementSource, Text,
};
use crate::kernel::proof::{self, Case, CaseRequirement, PinnedFiles, Trial, TrialRun};
use crate::kernel::run::proof_state::{Probe, RequirementState, Visibility};
use crate::kernel::task::Task;

/// A requirement by the latest assessment, and by what qa made of that work.
pub struct Standing<'a> {
    pub requirement: &'a Requirement,
    pub status: ProofStatus,
    pub reason: Text,
    /// `None` if it has not been assessed.
    pub result: Option<&'a RequirementResult>,
}

impl State {
    /// Whether the run is held to requirements, and not only to its gate.
    pub fn proves(&self) -> bool {
        self.settings.proof.mode == ProofMode::Requirements
            && matches!(self.job, Job::Build | Job::Plan)
            && !self.dry_run
    }

    /// The commit that the run began on.
    pub fn base(&self) -> CommitId {
        let baseline = self.repo_baseline.as_ref();
        baseline
            .map(|baseline| baseline.start.head.clone())
            .unwrap_or_default()
    }

    /// The assessment of the work as it is now, if there is one.
    pub fn current_assessment(&self) -> Option<&Assessment> {
        let latest = self.proof.assessment.as_deref()?;
        (latest.tree == self.tree && !self.proof.is_outdated).then_some(latest)
    }

    pub fn standings(&self) -> Vec<Standing<'_>> {
        let requirements = self.proof.requirements.iter();
        requirements
            .map(|known| self.standing_of(&known.spec))
            .collect()
    }

    fn standing_of<'a>(&'a self, requirement: &'a Requirement) -> Standing<'a> {
        let mut results = self
            .proof
            .assessment
            .iter()
            .flat_map(|latest| &latest.requirements);
        let result = results.find(|result| result.id == requirement.id);
        let is_accepted = self.reviews.opinion == Some(Opinion::Accepted);
        let (status, reason) = match result {
            None => (ProofStatus::Unproven, "it has not been checked yet".into()),
            Some(result) if let Some(why) = self.why_qa_finds_unmet(result) => (
                ProofStatus::Unmet,
                format!("qa finds it unmet: {why}").into(),
            ),
            Some(result) if result.status == ProofStatus::Judged && !is_accepted => {
                let reason = "only qa can judge it, and qa has not accepted the work";
                (ProofStatus::Unproven, reason.into())
            }
            Some(result) => (result.status, result.reason.clone()),
        };
        Standing {
            requirement,
            status,
            reason,
            result,
        }
    }

    /// qa's word outweighs a builder's tests, and never a check.
    pub fn why_qa_finds_unmet(&self, result: &RequirementResult) -> Option<&Text> {
        let is_open = matches!(result.status, ProofStatus::Judged | ProofStatus::SelfTested);
        self.reviews.unmet.get(&result.id).filter(|_| is_open)
    }

    /// What qa's latest review holds against requirements that their checks prove.
    pub fn objections_to_proven(&self) -> Vec<String> {
        let assessment = self.proof.assessment.iter();
        let results = assessment.flat_map(|latest| &latest.requirements);
        let proven = results.filter(|result| result.status == ProofStatus::Proven);
        proven
            .filter_map(|result| self.reviews.unmet.get_key_value(&result.id))
            .map(|(id, why)| format!("{id} is not met, though its checks pass: {why}"))
            .collect()
    }

    /// A judged requirement is progress too, once qa accepts it.
    pub fn record_judged_as_met(&mut self) {
        let standings = self.standings().into_iter();
        let judged = standings.filter(|standing| standing.status == ProofStatus::Judged);
        let ids: Vec<_> = judged
            .map(|standing| standing.requirement.id.clone())
            .collect();
        for id in ids {
            self.proof.cycles.record_met(&id);
        }
    }

    /// The globs of the files whose old tests no longer hold, by the word of qa, the chief or the owner.
    pub fn released_globs(&self) -> impl Iterator<Item = &Text> {
        let by_qa = self.proof.releases.iter().map(|release| &release.path);
        by_qa
            .chain(&self.gate.released)
            .chain(&self.settings.gate.allow)
    }

    /// The search for untested changes in the work as it is now, if it has begun.
    pub fn current_probe(&self) -> Option<&Probe> {
        let probe = self.proof.probe.as_ref();
        probe.filter(|probe| probe.tree == self.tree)
    }

    /// The checks that a builder can see, and that qa could amend.
    pub fn disputable_checks(&self, requirement: &RequirementState) -> Vec<Check> {
        let mut checks = self.checks_of(requirement);
        checks.retain(|check| check.author != CheckAuthor::Owner && !self.proof.is_hidden(check));
        checks
    }

    /// `line` on the base, with no file added.
    pub fn baseline_trial(&self, line: &Text) -> Trial {
        let tree = proof::on_base(&self.base(), &PinnedFiles::new());
        Trial::new(CommandKind::Gate, line, tree)
    }

    /// How the gate fared before the work, if it has been tried.
    pub fn baseline_run(&self) -> Option<std::sync::Arc<TrialRun>> {
        let trial = self.baseline_trial(&self.gate.pinned.as_ref()?.command);
        self.proof.trials.first_run(&trial).continue_value()
    }

    /// The owner's gate, if it fails before the work and so can prove something.
    pub fn owners_check(&self) -> Option<Check> {
        let gate = self
            .gate
            .pinned
            .as_ref()
            .filter(|gate| gate.source == GateSource::Owner)?;
        let fails = self.baseline_run()?.failed();
        fails.then(|| Check::new(gate.command.clone(), CheckAuthor::Owner))
    }

    /// Whether the requirement is all that was asked for at the start. A command that stands for
    /// the whole idea proves that one, and none of a longer list.
    pub fn is_whole_idea(&self, requirement: &Requirement) -> bool {
        let is_original = |listed: &&Requirement| {
            !matches!(
                listed.source,
                RequirementSource::Qa | RequirementSource::Owner
            )
        };
        is_original(&requirement) && self.proof.ever_listed().filter(is_original).count() == 1
    }

    /// Its own checks, and those that stand for the whole idea.
    pub fn checks_of(&self, requirement: &RequirementState) -> Vec<Check> {
        let mut checks = requirement.checks.clone();
        if self.is_whole_idea(&requirement.spec) {
            checks.extend(self.owners_check());
            let chiefs = self.proof.chiefs_gate.clone();
            checks.extend(chiefs.map(|command| Check::new(command, CheckAuthor::Chief)));
        }
        checks
    }

    /// What the task's commit, which differs from the base by `diff`, is to be held against.
    pub fn case<'a>(&'a self, task: &Task, diff: &'a Diff) -> Case<'a> {
        let proof = &self.proof;
        let requirements = proof.requirements.iter().map(|known| CaseRequirement {
            id: known.spec.id.clone(),
            text: known.spec.text.clone(),
            checks: self.checks_of(known),
            judged: known
                .judged
                .clone()
                .filter(|_| known.has_had_builder || task.has_built()),
        });
        let has_whole_idea = proof
            .requirements
            .iter()
            .any(|known| self.is_whole_idea(&known.spec));
        let hidden = proof.files_that_are(Visibility::HeldBack);
        Case {
            base: self.base(),
            commit: self.head_of(task).clone(),
            diff,
            requirements: requirements.collect(),
            withdrawn: &proof.withdrawn,
            gate: self.gate.pinned.clone(),
            chiefs_gate: proof.chiefs_gate.clone().filter(|_| !has_whole_idea),
            pinned: proof.pinned_files(),
            hidden: hidden.map(|change| change.path.clone()).collect(),
            released: proof::Released::new(self.released_globs()),
        }
    }
}
