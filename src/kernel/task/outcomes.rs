//! How a task's requests, their outcomes and the kernel's decisions on them move the task on.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::phase::{Mishap, TaskPhase};
use super::request::OpenRequest;
use super::side_work::SideWork;
use super::state::{Quote, Task};
use super::turn::{CommandRun, Note};
use crate::events::{
    ApplierOutcome, ApplierRequest, ApprovalRequest, Authorship, BranchUpdate, CallOutcome, Change,
    Claim, CommandKind, CommandReport, CommitterOutcome, Edits, Effect, FileVersion, Outcome,
    OwnerOutcome, Prompt, ReplyPlan, Retry, Seq, SideChanges, Step, Text, Transition,
};

impl Task {
    pub fn record_request(&mut self, request: OpenRequest) {
        self.requests = request.id.step + 1;
        match &request.effect {
            Effect::Compose => self.prompting.asked_at = request.seq,
            Effect::Call(_) => {
                // Only a provider with tools of its own gets a snapshot before its call.
                let snapshot = self
                    .tree_use
                    .snapshot
                    .take()
                    .filter(|taken| !taken.has_view);
                self.tree_use.uncollected = snapshot.map(|before| Edits {
                    before,
                    complete: false,
                    until: None,
                });
            }
            Effect::Applier(ApplierRequest::Run(_)) => {
                self.tree_use.snapshot = None;
                self.approved = None;
            }
            Effect::Applier(ApplierRequest::Write { .. }) => self.head_start.clear(),
            Effect::Applier(_) | Effect::Committer(_) | Effect::Approve(_) => {}
        }
        self.open = Some(request);
    }

    /// The journal admits only an outcome of the request's own performer.
    pub fn record_outcome(&mut self, effect: &Effect, outcome: &Outcome, seq: Seq) {
        if matches!(effect, Effect::Applier(ApplierRequest::Collect(_))) {
            self.tree_use.uncollected = None;
        }
        match (effect, outcome) {
            (_, Outcome::Composed(prompt)) => self.take_prompt(prompt),
            (_, Outcome::Agent(CallOutcome::Replied(reply))) => {
                let prompt = effect.call().map(|call| &call.prompt);
                let with_tools = prompt.filter(|prompt| !prompt.model.acting.is_text());
                self.prompting.answered = with_tools.cloned().map(Arc::new);
                self.turn.reply = Some(Arc::new((**reply).clone()));
                self.prompting.failed_calls = 0;
                self.prompting.not_before = None;
                self.enter(TaskPhase::Replied);
            }
            (Effect::Call(call), Outcome::Agent(CallOutcome::CallFailed(failure))) => {
                if failure.has_filled(call.prompt.model.max_output_tokens) {
                    self.prompting.outgrown_caps += 1;
                    self.compose_again();
                }
                self.mishap = Some(Mishap::CallFailed {
                    provider: call.prompt.model.provider.clone(),
                    failure: failure.clone(),
                });
            }
            (Effect::Applier(request), Outcome::Applier(outcome)) => {
                self.take_applier_outcome(request, outcome, seq);
            }
            (_, Outcome::Committer(outcome)) => self.take_committer_outcome(outcome),
            (Effect::Approve(request), Outcome::Owner(answer)) => {
                self.take_owners_answer(request, *answer, seq);
            }
            (_, Outcome::Broke { reason }) => {
                self.mishap = Some(Mishap::Broke {
                    performer: effect.performer(),
                    reason: reason.clone(),
                });
            }
            (_, Outcome::Agent(_) | Outcome::Applier(_) | Outcome::Owner(_)) => {}
        }
    }

    pub fn record_plan(&mut self, plan: &ReplyPlan) {
        let notes = &mut self.turn.notes;
        notes.extend(plan.faults.iter().cloned().map(Note::Malformed));
        notes.extend(plan.refusals.iter().cloned().map(Note::Refused));
        self.turn.claim.clone_from(&plan.claim);
        self.deliveries.signals.extend(plan.signals.iter().cloned());
        self.turn.signals.clone_from(&plan.signals);
        if plan.verdict.is_some() {
            self.deliveries.verdict = plan.verdict;
            self.deliveries.any = true;
        }
        if let Some(edits) = &mut self.tree_use.uncollected {
            edits.complete = plan.faults.is_empty();
        }
        self.go_on_with(plan.steps.iter().cloned().collect());
    }

    pub fn record_retry(&mut self, retry: &Retry) {
        self.mishap = None;
        match retry {
            Retry::AtOnce => {}
            Retry::NotBefore(time) => {
                self.prompting.failed_calls += 1;
                self.prompting.not_before = Some(*time);
            }
            Retry::WithSmallerPrompt => {
                self.prompting.shrinks += 1;
                self.rebuild_context();
            }
            // The next prompt may be for a fallback's model.
            Retry::AfterReset { .. } => self.compose_again(),
        }
    }

    /// Objections to finished work are logged as a ruling too, and then end no step.
    pub fn record_ruling(&mut self, refusals: &[Text]) {
        let notes = refusals.iter().cloned().map(Note::Refused);
        self.turn.notes.extend(notes);
        if let Some(later) = self.steps_after(|step| *step == Step::Rule) {
            self.go_on_with(later);
        }
    }

    /// Takes the steps after the present one, if that is the one that `is_done`. So an outcome never
    /// ends a step that it does not answer.
    fn steps_after(&mut self, is_done: impl Fn(&Step) -> bool) -> Option<VecDeque<Step>> {
        let TaskPhase::Acting(steps) = &mut self.phase else {
            return None;
        };
        steps.pop_front_if(|step| is_done(step))?;
        Some(mem::take(steps))
    }

    fn skip_later_steps(&mut self) {
        let skipped = match &self.phase {
            TaskPhase::Acting(steps) => steps.len() - 1,
            TaskPhase::Writing { later, .. } => later.len(),
            _ => 0,
        };
        let said_done = self.turn.claim.take_if(|claim| *claim == Claim::Done);
        if skipped > 0 || said_done.is_some() {
            self.turn.notes.push(Note::Skipped);
        }
        self.go_on_with(VecDeque::new());
    }

    fn take_prompt(&mut self, prompt: &Prompt) {
        self.prompting.opening = Some(prompt.opening.clone());
        self.prompting.model = Some(prompt.model.clone());
        for path in &prompt.cut {
            self.seen.remove(path);
            self.quoted.remove(path);
        }
        for file in &prompt.shown {
            self.seen.insert(file.path.clone(), file.digest);
            self.quoted.remove(&file.path);
        }
        self.enter(TaskPhase::Calling(Box::new(prompt.clone())));
    }

    fn take_applier_outcome(
        &mut self,
        request: &ApplierRequest,
        outcome: &ApplierOutcome,
        seq: Seq,
    ) {
        match outcome {
            ApplierOutcome::Saw { text, file } => {
                self.see(file, text);
                self.take_sight(text, seq);
            }
            ApplierOutcome::SawImage { text, image } => {
                self.turn.images.push(image.clone());
                self.take_sight(text, seq);
            }
            ApplierOutcome::Planned(changes) => self.take_planned_changes(changes),
            ApplierOutcome::PlannedWithSide { changes, side } => {
                self.take_planned_changes(changes);
                self.tree_use
                    .planned_permissions
                    .clone_from(&side.permissions);
            }
            ApplierOutcome::Written => self.take_written(request),
            ApplierOutcome::Applied { .. } => self.tree_use.unapplied = None,
            ApplierOutcome::Rejected { reason, file } => {
                self.see(file, reason);
                self.turn.notes.push(Note::Rejected(reason.clone()));
                self.skip_later_steps();
            }
            ApplierOutcome::Snapshotted(snapshot) => {
                self.tree_use.has_begun = true;
                self.tree_use.snapshot = Some(snapshot.clone());
            }
            ApplierOutcome::Ran(report) => match request {
                // The run keeps the results of trials, since other tasks need them too.
                ApplierRequest::Run(command)
                    if command.trial.is_some() && command.kind != CommandKind::Work =>
                {
                    let has_failed = self.is_judged_by(command) && !report.exit.is_success();
                    self.turn.failed_a_trial |= has_failed;
                }
                ApplierRequest::Run(command) => {
                    if command.is_background {
                        self.background = report.exit.is_success().then(|| command.line.clone());
                    }
                    self.take_report(command.kind, &command.line, report, seq);
                }
                _ => self.take_collected_edits(report),
            },
            // A command that was cut off is still the present step, and so runs again.
            ApplierOutcome::CutOff { .. } => {}
            ApplierOutcome::TestCommand(_) | ApplierOutcome::Compared(_) => {}
        }
    }

    fn take_sight(&mut self, text: &Text, seq: Seq) {
        self.deliveries.sources.push(seq);
        self.turn.notes.push(Note::Saw(text.clone()));
        let is_look = |step: &Step| matches!(step, Step::Read { .. } | Step::Search { .. });
        if let Some(later) = self.steps_after(is_look) {
            self.go_on_with(later);
        }
    }

    fn take_planned_changes(&mut self, changes: &[Change]) {
        self.tree_use.planned_permissions.clear();
        let Some(later) = self.steps_after(|step| matches!(step, Step::Files(_))) else {
            return;
        };
        if changes.is_empty() {
            self.go_on_with(later);
        } else if self.drafts_only() {
            self.drafts.add(changes);
            self.see_results_of(changes);
            let paths = changes.iter().map(|change| change.path.clone());
            self.turn.notes.push(Note::Changed(paths.collect()));
            self.go_on_with(later);
        } else {
            let changes = changes.to_vec();
            self.enter(TaskPhase::Writing { changes, later });
        }
    }

    fn take_written(&mut self, request: &ApplierRequest) {
        if let ApplierRequest::Write { changes, .. } = request {
            self.tree_use.has_begun = true;
            self.add_work(changes);
            self.see_results_of(changes);
            let side = SideChanges {
                permissions: mem::take(&mut self.tree_use.planned_permissions),
                ..SideChanges::default()
            };
            self.tree_use.side.add(&side);
            self.await_applying(&[], side);
        }
        if let TaskPhase::Writing { later, .. } = &mut self.phase {
            let later = mem::take(later);
            self.go_on_with(later);
        }
    }

    fn await_applying(&mut self, changes: &[Change], side: SideChanges) {
        let changes = changes.to_vec();
        let transition = Transition { changes, side };
        self.tree_use.unapplied = Some(transition).filter(|due| !due.is_empty());
    }

    fn take_collected_edits(&mut self, report: &CommandReport) {
        self.tree_use.side.add(&report.side);
        self.add_work(&report.changes);
        // Its own tools have read them.
        for change in &report.changes {
            self.see_result_of(change);
        }
        if !report.exit.is_success() {
            let reasons = report.remarks.iter().cloned().map(Note::Rejected);
            self.turn.notes.extend(reasons);
            self.skip_later_steps();
        }
    }

    fn take_owners_answer(&mut self, request: &ApprovalRequest, answer: OwnerOutcome, seq: Seq) {
        match answer {
            OwnerOutcome::Approved => self.approved = Some(request.clone()),
            OwnerOutcome::Declined => {
                self.take_report(request.kind, &request.line, &CommandReport::declined(), seq);
            }
        }
    }

    fn take_report(&mut self, kind: CommandKind, line: &Text, report: &CommandReport, seq: Seq) {
        let run = Box::new(CommandRun::new(kind, line, report));
        if kind == CommandKind::Setup {
            self.take_setup(run);
            return;
        }
        self.deliveries.sources.push(seq);
        self.turn.notes.push(Note::Ran(run));
        self.tree_use.is_overtaken |= report.measured.has_head_moved;
        // All that a check can add to the work is lock files.
        self.add_work(&report.changes);
        if report.is_in_view {
            self.await_applying(&report.changes, report.side.clone());
        }
        // What a metric leaves is its record. With no view, a check's doing may be the owner's.
        if kind == CommandKind::Work || (report.is_in_view && kind != CommandKind::Metric) {
            self.tree_use.side.add(&report.side);
        }
        if kind != CommandKind::Work {
            return;
        }
        // What its own command did to a file that it knew is no surprise to the agent.
        self.see_results_of(&report.changes);
        if !report.exit.is_success() {
            self.skip_later_steps();
        } else if let Some(later) =
            self.steps_after(|step| matches!(step, Step::Run(_) | Step::Start(_)))
        {
            self.go_on_with(later);
        }
    }

    fn take_setup(&mut self, run: Box<CommandRun>) {
        if let Some(worktree) = &mut self.worktree {
            worktree.is_set_up = true;
        }
        if !run.exit.is_success() {
            let summary = run.summary().into();
            self.mishap = Some(Mishap::SetupFailed { summary });
            self.turn.notes.push(Note::Ran(run));
        }
    }

    fn take_committer_outcome(&mut self, outcome: &CommitterOutcome) {
        if self.worktree.is_some() {
            self.take_worktree_outcome(outcome);
            return;
        }
        match outcome {
            CommitterOutcome::Committed(update) => self.take_commits(update),
            CommitterOutcome::Reverted { kept_as, .. } => {
                self.kept_as.clone_from(kept_as);
                self.set_aside = self.work.to_vec();
                self.work.clear();
                self.tree_use.commits.clear();
                self.tree_use.side = SideWork::default();
            }
            // The survey concerns the run, and the others a worktree.
            _ => {}
        }
    }

    fn take_commits(&mut self, update: &BranchUpdate) {
        let tree_use = &mut self.tree_use;
        tree_use.uncommitted.clear();
        let mut tip = tree_use.commits.last().unwrap_or(&self.start.head).clone();
        let commits = update.commits.iter();
        for own in commits.filter(|commit| commit.work_of == Authorship::Run) {
            if tree_use.commits.is_empty() {
                tree_use.base.clone_from(&own.parent);
            }
            tree_use.is_overtaken |= own.parent.as_ref() != Some(&tip);
            tree_use.commits.push(own.id.clone());
            tip.clone_from(&own.id);
        }
        tree_use.is_overtaken |= update.head != tip;
    }

    fn add_work(&mut self, changes: &[Change]) {
        if changes.is_empty() {
            return;
        }
        self.work.add(changes);
        self.tree_use.uncommitted.add(changes);
        let paths = changes.iter().map(|change| change.path.clone());
        self.turn.notes.push(Note::Changed(paths.collect()));
    }

    /// `note` is the text that quotes the file.
    pub(super) fn see(&mut self, file: &Option<FileVersion>, note: &str) {
        let Some(FileVersion {
            path,
            digest,
            is_partial,
        }) = file
        else {
            return;
        };
        let is_known = self.seen.get(path) == Some(digest);
        if *is_partial && !is_known {
            self.seen.remove(path);
        } else if !is_partial && (!is_known || self.quoted.contains_key(path)) {
            self.seen.insert(path.clone(), *digest);
            let quote = Quote {
                turn: self.history.len(),
                bytes: note.len(),
            };
            self.quoted.insert(path.clone(), quote);
        }
    }

    /// To edit or to move a file is not to have seen the rest of it.
    fn see_results_of(&mut self, changes: &[Change]) {
        let is_unseen = |change: &&Change| {
            let before = change
                .before
                .as_ref()
                .filter(|file| !file.content.is_empty());
            before.is_some_and(|file| self.seen.get(&change.path) != Some(&file.digest()))
        };
        let (unseen, known): (Vec<_>, Vec<_>) = changes.iter().partition(is_unseen);
        for change in known {
            if !unseen
                .iter()
                .any(|moved| moved.after.is_none() && moved.before == change.after)
            {
                self.see_result_of(change);
            }
        }
    }

    fn see_result_of(&mut self, change: &Change) {
        if let Some(after) = &change.after {
            self.seen.insert(change.path.clone(), after.digest());
        }
    }
}
