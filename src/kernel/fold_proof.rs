//! The part of the fold that concerns requirements and their evidence.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::run::{Dispute, GateResult, State};
use crate::events::{
    Assessment, CheckAuthor, Command, CommandKind, CommandReport, Diff, Requirement, RequirementId,
    ReworkCause, Specification, Status, TaskId, Text,
};

impl State {
    pub(super) fn add_requirement(&mut self, requirement: &Requirement) {
        self.proof.add(requirement);
        self.reviews.opinion = None;
    }

    /// qa's objections may have been about it.
    pub(super) fn withdraw_requirement(&mut self, id: &RequirementId) {
        self.proof.withdraw(id);
        self.reviews.forget_opinion();
        self.reviews.objections.clear();
    }

    pub(super) fn record_chiefs_gate(&mut self, command: &Text, refusal: Option<&Text>) {
        match refusal {
            Some(refusal) => self.proof.refusals.push(refusal.clone()),
            None => self.proof.chiefs_gate = Some(command.clone()),
        }
    }

    pub(super) fn pin_checks(&mut self, specification: &Specification) {
        self.proof.pin(specification);
        // Which scripts are protected depends on the checks.
        self.proof.diffs.clear();
        let amends = |id: &RequirementId| {
            let mut checks = specification.checks.iter();
            checks.any(|(of, check)| of == id && check.author == CheckAuthor::Qa)
        };
        let mut disputes = self.proof.disputes.iter_mut();
        let Some(dispute) =
            disputes.find(|open| open.ruling.is_none() && amends(&open.requirement))
        else {
            return;
        };
        dispute.is_amended = true;
        self.proof
            .chiefs_gate
            .take_if(|gate| dispute.checks.contains(gate));
    }

    pub(super) fn open_dispute(&mut self, by: &TaskId, requirement: &RequirementId, reason: &Text) {
        let known = self.proof.requirement(requirement);
        let disputable = known
            .into_iter()
            .flat_map(|known| self.disputable_checks(known));
        let mut checks: Vec<_> = disputable.map(|check| check.command).collect();
        // The chief's gate belongs to no requirement, and may be wrong too.
        let latest = self.proof.assessment.as_deref();
        let failing = latest.and_then(Assessment::failed_chiefs_gate);
        checks.extend(failing.map(|gate| gate.check.command.clone()));
        self.proof.disputes.push(Dispute {
            by: by.clone(),
            requirement: requirement.clone(),
            reason: reason.clone(),
            checks,
            is_amended: false,
            ruling: None,
        });
        if let Some(task) = self.tasks.get_mut(by) {
            task.deliveries.any = true;
        }
    }

    pub(super) fn record_rework(&mut self, cause: ReworkCause) {
        let is_mending = cause == ReworkCause::Gate;
        self.proof.cycles.has_tried_mending = is_mending;
        // Under proof, what qa has said holds until a builder has changed the work, or answered.
        if !self.proves() || cause == ReworkCause::Owner {
            self.reviews.opinion = None;
        }
    }

    pub(super) fn record_assessment(&mut self, assessment: &Arc<Assessment>) {
        let earlier_work = self.proof.assessment.as_ref().map(|earlier| earlier.work);
        if earlier_work != Some(assessment.work) {
            self.reviews.forget_opinion();
        }
        if self.proof.record_assessment(assessment) {
            self.reviews.vetoes = 0;
        }
        self.gate.latest = assessment.suite.as_ref().map(|suite| GateResult {
            commit: assessment.commit.clone(),
            tree: assessment.tree.clone(),
            passed: suite.failure.is_none(),
            tests: suite.tests,
            summary: suite.summary.clone(),
            output: suite.failure.clone().unwrap_or_default(),
        });
    }

    pub(super) fn record_command(&mut self, command: &Command, report: &CommandReport) {
        self.proof.has_own_packages |= report.measured.changes_packages;
        self.proof.has_altered_dependencies |= report.measured.changes_dependencies;
        match &command.trial {
            Some(tree) if command.kind != CommandKind::Work => {
                self.proof.trials.record(&command.line, tree, report);
                self.proof.was_unshielded |= report.measured.is_unshielded;
            }
            _ if report.measured.installs => {
                self.proof.trials.forget_failures_except_on(&self.base());
                self.proof.is_outdated = true;
            }
            _ => {}
        }
    }

    /// A diff holds whole files, so only those of the trees in use are kept.
    pub(super) fn record_diff(&mut self, diff: &Arc<Diff>) {
        let trees = self.tasks.values().map(|task| self.tree_of(task).clone());
        let in_use: BTreeSet<_> = trees.chain([self.tree.clone()]).collect();
        self.proof.diffs.retain(|tree, _| in_use.contains(tree));
        self.proof.diffs.insert(diff.tree.clone(), diff.clone());
    }

    /// Each file's role in a diff depends on what is protected.
    pub(super) fn record_new_protection(&mut self) {
        self.proof.diffs.clear();
        self.proof.is_outdated = true;
    }

    pub(super) fn resume_proof(&mut self, paused_for: Option<Status>) {
        self.record_new_protection();
        self.proof.failure_to_add = None;
        self.proof.trials.forget_declined();
        // The owner may have mended the machine.
        if paused_for.is_some_and(Status::retries_failures) {
            self.proof.trials.forget_failures_except_on(&self.base());
        }
    }
}
