//! The fold: how each event changes the state.
//!
//! It records what the log says happened, and never asks what should have. So it parses no output
//! and applies no limit: a measurement or a decision that it needs is in an event.

use std::mem;
use std::sync::Arc;

use super::run::{Lifecycle, RunPhase, State, TestCommandSearch};
use super::task::{CommandRun, OpenRequest, Repeat, Task};
use super::work;
use crate::events::{
    ApplierOutcome, Assignment, CallOutcome, CommandKind, CommitterOutcome, Effect, Ending,
    Envelope, Event, FailureReason, GateSource, Job, Origin, Outcome, OwnerOutcome, Post, Purpose,
    Remedy, RequestId, Resumption, Retry, RulesVersion, RunEnd, RunSpec, Settings, Status, TaskId,
    Text, Time, Trip, WatchdogVerdict, Workflow,
};

impl State {
    pub fn apply(&mut self, envelope: &Envelope) {
        if self.ended().is_none() {
            self.spending.pass_time(self.now, envelope);
        }
        self.seq = envelope.seq;
        self.now = envelope.at;
        if let Some(task) = envelope.event.task().and_then(|id| self.tasks.get_mut(id)) {
            task.last = envelope.seq;
        }
        if let Some(update) = envelope.event.branch_update() {
            self.head = update.head.clone();
            self.tree = update.tree.clone();
            // The reports of the first release's runs stay as they were.
            if self.rules > RulesVersion::FIRST {
                self.keepsakes.record_commits(&update.commits);
            }
        }
        for event in envelope.events() {
            self.apply_event(event);
        }
        let has_unaccepted_commits = |task: &Task| !task.tree_use.commits.is_empty();
        if self.settled_head != self.head && !self.tasks.values().any(has_unaccepted_commits) {
            self.settled_head = self.head.clone();
        }
    }

    fn apply_event(&mut self, event: &Event) {
        match event {
            Event::RunStarted(spec) => self.start_run(spec),
            Event::Resumed {
                how,
                settings,
                last_alive,
                rules,
            } => {
                self.rules = *rules;
                self.heed_earlier_undos();
                self.resume(*how, settings, *last_alive);
            }
            Event::Forked { run, branch } => {
                self.run = run.clone();
                self.branch = branch.clone();
                self.is_fork = true;
                // The fork's files are as they were before that undo.
                self.pending_undo = None;
            }
            Event::Halted(end) => self.lifecycle.halt(end.clone()),
            Event::RunEnded(end) => self.lifecycle = Lifecycle::Ended(end.clone()),

            Event::OwnerSaid { text } => self.record_owners_words(text),
            Event::StopOrdered(when) => self.lifecycle.order_stop(*when),
            Event::UndoOrdered { task } => self.pending_undo = Some(task.clone()),
            Event::Undone { task, .. } => self.record_undo(task),

            Event::Requested { id, effect } => self.open_request(id, effect),
            Event::Completed { id, outcome } => self.complete_request(id, outcome),
            Event::Cancelled { id } => self.cancel_request(id),

            Event::TaskStarted(assignment) => self.start_task(assignment),
            Event::StepsPlanned { task, plan } => {
                self.with_task(task, |task| task.record_plan(plan))
            }
            Event::RetryOrdered { task, retry } => self.record_retry(task, retry),
            Event::Ruled { task, refusals } => {
                self.with_task(task, |task| task.record_ruling(refusals));
            }
            Event::TurnEnded { task, ending } => self.end_turn(task, ending.as_ref()),
            Event::TaskAborted {
                task,
                reason,
                details,
            } => self.with_task(task, |task| {
                task.mishap = None;
                task.abort(*reason, details.clone());
            }),
            Event::TaskEnded { task, ending } => self.end_task(task, ending),

            Event::RoleCast { by, role } => {
                self.roster.insert(role.name.clone(), role.clone());
                self.recast_at.insert(role.name.clone(), self.seq);
                self.record_replan(by.as_ref());
            }
            Event::WorkflowAdopted {
                by,
                origin,
                workflow,
            } => {
                self.adopt_workflow(by.as_ref(), *origin, workflow);
            }
            Event::BriefWritten { brief } => self.brief = Some(brief.clone()),
            Event::Decided { by, decision } => {
                self.decisions.push(decision.clone());
                self.with_task(by, |task| task.deliveries.any = true);
            }
            Event::GatePinned(gate) => {
                self.gate.pin(gate);
                if gate.source == GateSource::Owner {
                    self.proof.replace_chiefs_gate();
                }
                self.record_new_protection();
            }
            Event::Released { globs } => {
                self.gate.released.extend(globs.iter().cloned());
                self.record_new_protection();
            }
            Event::Posted(post) => self.record_post(post),
            Event::ReworkOrdered { cause, stage } => {
                self.stages.add_rework(stage, *cause, self.seq);
                self.record_rework(*cause);
            }
            Event::RequirementAdded(requirement) => self.add_requirement(requirement),
            Event::RequirementWithdrawn { id } => self.withdraw_requirement(id),
            Event::FoundUnmet {
                requirement,
                reason,
            } => {
                self.reviews
                    .unmet
                    .insert(requirement.clone(), reason.clone());
            }
            Event::OwnerHeeded { said, has_more } => {
                self.owner_input.record_heeded(*said, *has_more);
                self.proof.cycles.record_gain();
            }
            Event::Specified(specification) => self.pin_checks(specification),
            Event::GateProposed { command, refusal } => {
                self.record_chiefs_gate(command, refusal.as_ref())
            }
            Event::Disputed {
                by,
                requirement,
                reason,
            } => self.open_dispute(by, requirement, reason),
            Event::TestsReleased(release) => {
                self.proof.releases.push(release.clone());
                self.proof.is_outdated = true;
            }
            Event::HeldBackShown { paths } => self.proof.show(paths),
            Event::Assessed(assessment) => self.record_assessment(assessment),
            Event::Probed(result) => self.proof.record_hunk(result),
            Event::RunCommandGiven { command } => self.proof.run_command = Some(command.clone()),

            Event::Judged(verdict) => self.record_verdict(verdict),
            Event::DeadlineReached
            | Event::ActorRestarted { .. }
            | Event::ErrorTraced { .. }
            | Event::NotificationSent { .. } => {}
        }
    }

    fn with_task(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) {
        if let Some(task) = self.tasks.get_mut(id) {
            change(task);
        }
    }
}

// The run and its owner.
impl State {
    fn start_run(&mut self, spec: &RunSpec) {
        self.run = spec.run.clone();
        self.idea = spec.idea.clone();
        self.job = spec.job.clone();
        self.dry_run = spec.dry_run;
        self.settings = spec.settings.clone();
        self.providers = spec.providers.clone();
        self.memory = spec.memory.clone();
        self.availability
            .limited
            .extend(spec.limited.iter().cloned());
        self.rules = spec.rules;
        for role in &spec.roster {
            self.roster.insert(role.name.clone(), role.clone());
        }
        self.started = self.now;
        self.milestone = self.seq;
        self.exchanges.last_scan = self.now;
    }

    fn resume(&mut self, how: Resumption, settings: &Arc<Settings>, last_alive: Time) {
        for task in self.tasks.values_mut() {
            task.orphan(last_alive);
        }
        let paused_for = self.status();
        if how != Resumption::SignedOff && paused_for.is_some_and(Status::needs_sign_off) {
            return;
        }
        self.lifecycle = Lifecycle::Running;
        self.settings = settings.clone();
        self.milestone = self.seq;
        self.exchanges.last_scan = self.now;
        // A log may have come from elsewhere, so its approvals do not outlast their process.
        self.approved_checks.clear();
        self.resume_proof(paused_for);
        if how == Resumption::SignedOff {
            self.availability.answered.clear();
        }
        match (paused_for, how) {
            (None, _) => {}
            (Some(Status::Planned), _) => self.job = Job::Build,
            (Some(_), Resumption::SignedOff) => self.exchanges.record_sign_off(),
            (Some(_), Resumption::Continued) => self.exchanges.record_owner_input(),
        }
        let is_sent_back = paused_for == Some(Status::Done) && self.run.item().is_some();
        if is_sent_back {
            self.sent_back = Some(self.head.clone());
        }
        if is_sent_back || paused_for.is_some_and(Status::can_be_reopened) {
            self.reopen();
        }
        if paused_for.is_some_and(Status::retries_failures) {
            self.stages.retry_failures(how, self.seq);
        }
        for task in self.tasks.values_mut() {
            task.restart();
            let kind = work::kind_of(task.purpose());
            if let Some(why) = paused_for.and_then(|status| kind.dropped_after_pause(status)) {
                task.abort(FailureReason::Dropped, why);
            }
        }
    }

    /// The owner has mended or said something, so what fell short is worth another try.
    fn reopen(&mut self) {
        self.reopenings += 1;
        self.gate.latest = None;
        self.reviews.vetoes = 0;
        self.reviews.forget_opinion();
        self.proof.cycles.record_gain();
        if self.proves() {
            self.stages.drop_failed_mendings();
        }
        self.last_endings
            .remove(<&str>::from(Purpose::MetricBaseline));
    }

    fn record_owners_words(&mut self, text: &Text) {
        self.owner_input.add(self.seq, text);
        self.exchanges.record_owner_input();
        for task in self.tasks.values_mut() {
            task.rebuild_context();
        }
    }

    fn record_undo(&mut self, undone: &TaskId) {
        let was_ordered = self.pending_undo.take().is_some();
        // A worktree cut from any earlier commit would still hold the undone work.
        self.settled_head = self.head.clone();
        // The first release logged no order, and went on as if there had been no undo. What it
        // logged next only makes sense in that state.
        if was_ordered || self.is_finished() {
            self.heed_undo(undone);
        } else {
            self.unheeded_undos.push(undone.clone());
        }
    }

    fn heed_earlier_undos(&mut self) {
        if self.rules > RulesVersion::FIRST {
            for undone in mem::take(&mut self.unheeded_undos) {
                self.heed_undo(&undone);
            }
        }
    }

    fn heed_undo(&mut self, undone: &TaskId) {
        self.last_undo = self.seq;
        self.proof.assessment = None;
        self.proof.cycles.record_gain();
        work::record_undo(self, undone);
        for task in self.tasks.values_mut() {
            task.forget_what_it_checked();
        }
    }
}

// Requests.
impl State {
    fn open_request(&mut self, id: &RequestId, effect: &Effect) {
        let request = OpenRequest {
            id: id.clone(),
            effect: effect.clone(),
            seq: self.seq,
            at: self.now,
            cancelled: false,
            orphaned: None,
        };
        self.with_task(&id.task, |task| task.record_request(request));
    }

    fn cancel_request(&mut self, id: &RequestId) {
        let Some(task) = self.tasks.get_mut(&id.task) else {
            return;
        };
        if let Some(open) = task
            .open
            .as_mut()
            .filter(|open| open.effect.command().is_some())
        {
            open.cancelled = true;
        } else if let Some(closed) = task.open.take() {
            self.spending.charge(&closed, None, self.now);
        }
    }

    fn complete_request(&mut self, id: &RequestId, outcome: &Outcome) {
        let Some(task) = self.tasks.get_mut(&id.task) else {
            return;
        };
        let Some(request) = task.open.take() else {
            return;
        };
        let stage = self.stages.get(&id.task.stage);
        let validation = stage.and_then(|stage| stage.spec.validation.as_ref());
        self.spending.charge(&request, Some(outcome), self.now);
        self.exchanges
            .record_outcome(task, &request, outcome, self.now, validation);
        task.record_outcome(&request.effect, outcome, self.seq);
        self.keepsakes.record(task, &request.effect, outcome);

        match (&request.effect, outcome) {
            (_, Outcome::Composed(_)) => {
                let owner_spoke_at = self.owner_input.last().map(|input| input.seq);
                if owner_spoke_at > Some(task.prompting.asked_at) {
                    task.rebuild_context();
                }
            }
            (Effect::Call(call), Outcome::Agent(CallOutcome::Replied(_))) => {
                self.availability.record_answer(&call.prompt.model.provider);
                self.proof.had_native_tools |= call.prompt.model.native_tools;
                if task.acts_on_owners_words() {
                    self.owner_input
                        .record_reply(task.id(), task.prompting.asked_at);
                }
            }
            (Effect::Approve(command), Outcome::Owner(OwnerOutcome::Approved))
                if command.kind != CommandKind::Work =>
            {
                self.approved_checks.insert(command.line.clone());
            }
            (Effect::Approve(command), Outcome::Owner(OwnerOutcome::Declined))
                if command.kind != CommandKind::Work =>
            {
                self.proof.trials.record_declined(&command.line);
            }
            (effect, Outcome::Applier(ApplierOutcome::Ran(report)))
                if let Some(command) = effect.command().filter(|command| command.is_repeat()) =>
            {
                task.turn.repeats.push(Repeat {
                    run: CommandRun::new(command.kind, &command.line, report),
                    took_ms: request.worked_ms(self.now),
                });
            }
            (effect, Outcome::Applier(ApplierOutcome::Ran(report)))
                if let Some(command) = effect.command() =>
            {
                self.record_command(command, report);
            }
            (_, Outcome::Applier(ApplierOutcome::Compared(diff))) => self.record_diff(diff),
            (_, Outcome::Applier(ApplierOutcome::TestCommand(found))) => {
                self.gate.last_search = Some(TestCommandSearch {
                    tree: self.tree.clone(),
                    found: found.clone(),
                });
            }
            (_, Outcome::Committer(CommitterOutcome::Surveyed(baseline))) => {
                self.branch = baseline.branch.clone();
                self.repo_baseline = Some(Arc::new((**baseline).clone()));
            }
            // A loop in worktrees may commit nothing for long, and must still learn of the owner's commits.
            (_, Outcome::Committer(CommitterOutcome::WorktreeCut(base)))
                if self.phase == RunPhase::Refining && self.rules > RulesVersion::FIRST =>
            {
                self.head = base.head.clone();
                self.tree = base.tree.clone();
            }
            _ => {}
        }
    }

    fn record_retry(&mut self, task: &TaskId, retry: &Retry) {
        if let Retry::AfterReset { provider, until } = retry {
            self.availability.limited.insert(provider.clone(), *until);
        }
        self.with_task(task, |task| task.record_retry(retry));
    }
}

// Tasks, and what they deliver.
impl State {
    fn start_task(&mut self, assignment: &Assignment) {
        let id = &assignment.task;
        self.attempts.insert(id.stage.clone(), id.attempt);
        work::kind_of(&assignment.purpose).record_start(self, assignment);
        let task = work::new_task(self, assignment.clone(), self.seq);
        self.tasks.insert(id.clone(), task);
        self.update_phase();
    }

    fn end_turn(&mut self, id: &TaskId, ending: Option<&Ending>) {
        if let Some(task) = self.tasks.get_mut(id) {
            let was_idle = self.exchanges.end_turn(task, ending, self.seq);
            task.end_turn(ending, was_idle);
        }
    }

    fn end_task(&mut self, id: &TaskId, ending: &Ending) {
        let Some(task) = self.tasks.remove(id) else {
            return;
        };
        self.milestone = self.seq;
        self.update_phase();
        self.last_endings
            .insert(task.purpose().into(), ending.clone());
        if ending.is_accepted() && (task.builds() || *task.purpose() == Purpose::MetricBaseline) {
            self.keepsakes.record_accepted_work();
        }
        // A loop has nobody else to tell, and each of its iterations is shown the words again.
        if ending.is_accepted() || matches!(self.job, Job::Loop(_)) {
            self.owner_input.settle(id);
        } else {
            self.owner_input.forget(id);
        }
        work::kind_of(task.purpose()).record_end(self, &task, ending);

        let exchange = &task.assignment.exchange;
        let is_shared = self
            .tasks
            .values()
            .any(|other| other.assignment.exchange == *exchange);
        if !is_shared && !self.stages.continues_exchange_of(&task, ending) {
            self.exchanges.close(exchange);
        }
    }

    fn update_phase(&mut self) {
        if let Some(oldest) = self.tasks.values().min_by_key(|task| task.start.seq) {
            self.phase = work::kind_of(oldest.purpose()).profile().phase;
        }
    }

    fn adopt_workflow(&mut self, by: Option<&TaskId>, origin: Origin, workflow: &Arc<Workflow>) {
        // The stages that a recovery adds go on with the failed stage's exchange.
        let author = by.and_then(|by| self.tasks.get(by));
        let recovery = author.filter(|task| matches!(task.purpose(), Purpose::Recovery { .. }));
        let exchange = recovery.map(|task| &task.assignment.exchange);
        self.stages.adopt(workflow, origin, exchange, self.seq);
        self.record_replan(by);
    }

    fn record_replan(&mut self, by: Option<&TaskId>) {
        if let Some(task) = by.and_then(|by| self.tasks.get_mut(by)) {
            task.deliveries.any = true;
            task.deliveries.has_replanned = true;
        }
    }

    fn record_post(&mut self, post: &Post) {
        if !post.draft.is_question() && !self.blackboard.repeats(post) {
            self.with_task(&post.task, |task| task.deliveries.any = true);
        }
        self.blackboard.add(self.seq, post);
    }
}

// The watchdog.
impl State {
    fn record_verdict(&mut self, verdict: &WatchdogVerdict) {
        self.exchanges.record_verdict(verdict, self.now);
        match verdict {
            WatchdogVerdict::Nudge(exchange) => {
                for task in self.tasks.values_mut() {
                    if task.assignment.exchange == *exchange {
                        task.compose_again();
                    }
                }
            }
            WatchdogVerdict::Trip(trip) => self.record_trip(trip),
            WatchdogVerdict::Overdue { .. } => {}
        }
    }

    fn record_trip(&mut self, trip: &Trip) {
        let cause = Text::from(format!("loop detected ({}): {}", trip.rule, trip.evidence));
        if trip.remedy == Remedy::Halt {
            self.lifecycle
                .halt(RunEnd::new(Status::LoopDetected, cause));
            return;
        }
        for task in self.tasks.values_mut() {
            if task.assignment.exchange == trip.exchange {
                task.abort(FailureReason::Parked, cause.clone());
            }
        }
        self.stages.flag(&trip.exchange, &cause, trip.remedy);
    }
}
