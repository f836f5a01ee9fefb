//! The watchdog's counters: what the turns of each exchange have brought about.
//!
//! docs/watchdog.md defines progress, evidence and an idle turn. The limits are in
//! `kernel::watchdog`.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::stage_graph::StageState;
use super::test_progress::TestProgress;
use crate::events::{
    AgentName, ApplierOutcome, ApplierRequest, CallOutcome, Change, CommandKind, CommandReport,
    CommitterOutcome, CommitterRequest, Digest, Effect, Ending, ExchangeId, Exit, FailureKind,
    Outcome, OwnerOutcome, RelPath, Seq, TaskId, Text, Time, TreeId, WatchdogVerdict,
};
use crate::kernel::task::{CommandRun, OpenRequest, Powers, Task};
use crate::text::headline;

/// The exchanges that some task may yet go on with.
#[derive(Clone, Debug, Default)]
pub struct Exchanges {
    open: BTreeMap<ExchangeId, Exchange>,
    /// When the watchdog last looked for overdue work.
    pub last_scan: Time,
}

/// A chain of turns that the watchdog judges as one. It spans the agents that talk to each other,
/// and outlives recasting, renamed stages and crashes.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub streak: Streak,
    pub trips: u32,
    /// What each of its recoveries was a reply to, since the owner last spoke.
    pub recoveries: Vec<RecoveryTrigger>,
    /// Whether its latest turn was one in which the chief changed the team or the workflow.
    pub was_just_replanned: bool,
    pub last_failure: Option<String>,
    /// Whether an agent of it calls tools, and so takes a turn for each small step.
    pub has_tool_calls: bool,
    /// Stands for its changes to the product. Notes files and other exchanges' work are not in it.
    product: Digest,
    notes_files: BTreeSet<RelPath>,
    /// The values that `product` has had.
    trees: BTreeSet<Digest>,
    evidence: BTreeSet<Digest>,
    tests: TestProgress,
    turns_under_way: BTreeMap<TaskId, TurnResults>,
}

/// What has happened in an exchange since its last progress, owner input or trip.
#[derive(Clone, Debug, Default)]
pub struct Streak {
    pub turns: Vec<TurnMark>,
    /// How many of the latest turns were idle.
    pub idle: usize,
    pub nudged: bool,
    pub answering_ms: u64,
    pub tokens: u64,
    /// By the fingerprint of their output.
    pub failures: BTreeMap<Option<Digest>, RepeatedFailure>,
    /// How often the work has come back to each tree.
    pub returns: BTreeMap<Digest, u32>,
    /// Who has asked whom a question.
    asked: BTreeSet<(AgentName, AgentName)>,
}

/// Whose turn it was, and the event that ended it.
#[derive(Clone, Debug)]
pub struct TurnMark {
    pub agent: AgentName,
    pub seq: Seq,
}

/// One way in which a command fails, and the trees on which it has.
#[derive(Clone, Debug, Default)]
pub struct RepeatedFailure {
    pub summary: String,
    pub trees: BTreeSet<Digest>,
}

/// The failure of a stage, as its recovery meets it.
#[derive(Clone, Debug)]
pub struct RecoveryTrigger {
    pub tree: TreeId,
    /// Empty if the watchdog ended the stage, since its reasons name events and so never repeat.
    pub reason: Text,
    pub last_failure: Text,
}

impl RecoveryTrigger {
    pub fn new(stage: &StageState, tree: &TreeId) -> Self {
        let ending = stage.ending.as_ref().filter(|_| stage.flag.is_none());
        Self {
            tree: tree.clone(),
            reason: ending.map(Ending::reason).cloned().unwrap_or_default(),
            last_failure: stage.last_failure.clone().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct TurnResults {
    product_before: Digest,
    has_evidence: bool,
    has_progress: bool,
}

impl Exchanges {
    pub fn get(&self, id: &ExchangeId) -> Option<&Exchange> {
        self.open.get(id)
    }

    pub fn is_nudged(&self, id: &ExchangeId) -> bool {
        self.get(id).is_some_and(|exchange| exchange.streak.nudged)
    }

    pub fn idle_turns(&self, id: &ExchangeId) -> usize {
        self.get(id).map_or(0, |exchange| exchange.streak.idle)
    }

    /// Whether the task's turn has changed files, and run commands that told its agent nothing new.
    pub fn is_editing_blind(&self, task: &Task) -> bool {
        let exchange = self.get(&task.assignment.exchange);
        let turn = exchange.and_then(|exchange| exchange.turns_under_way.get(task.id()));
        let has_learnt = turn.is_some_and(|turn| turn.has_evidence || turn.has_progress);
        let mut commands = task.turn.commands(CommandKind::Work);
        let has_run = commands.any(|run| run.exit != Exit::Refused);
        has_run && task.turn.has_changed_files() && !has_learnt
    }

    pub fn has_asked(&self, id: &ExchangeId, from: &AgentName, to: &AgentName) -> bool {
        let pair = (from.clone(), to.clone());
        self.get(id)
            .is_some_and(|exchange| exchange.streak.asked.contains(&pair))
    }

    fn entry(&mut self, id: &ExchangeId) -> &mut Exchange {
        self.open.entry(id.clone()).or_default()
    }

    pub fn record_question(&mut self, id: &ExchangeId, from: AgentName, to: AgentName) {
        self.entry(id).streak.asked.insert((from, to));
    }

    pub fn record_recovery(&mut self, id: &ExchangeId, trigger: RecoveryTrigger) {
        self.entry(id).recoveries.push(trigger);
    }

    /// `validation` is that of the task's stage, if it has one.
    pub fn record_outcome(
        &mut self,
        task: &Task,
        request: &OpenRequest,
        outcome: &Outcome,
        now: Time,
        validation: Option<&Text>,
    ) {
        let exchange = self.entry(&task.assignment.exchange);
        let under_way = exchange.turns_under_way.remove(task.id());
        let mut turn = under_way.unwrap_or(TurnResults {
            product_before: exchange.product,
            ..TurnResults::default()
        });
        match (&request.effect, outcome) {
            // An outage is nobody's spin.
            (Effect::Call(_), Outcome::Agent(CallOutcome::CallFailed(failure)))
                if failure.bill.is_none() && failure.kind != FailureKind::Lost => {}
            (Effect::Call(call), Outcome::Agent(CallOutcome::Replied(reply))) => {
                // A program with its own tools reports all that its session has read again.
                let tokens = reply.usage.total().min(call.prompt.model.context_tokens);
                exchange.streak.tokens += tokens;
                exchange.has_tool_calls |= reply.has_calls();
                exchange.streak.answering_ms += request.worked_ms(now);
            }
            (Effect::Call(_), _) => exchange.streak.answering_ms += request.worked_ms(now),
            // Most trials are of a tree that the agent has no say in, and some are meant to fail.
            (Effect::Applier(ApplierRequest::Run(command)), _) if !task.is_judged_by(command) => {}
            (Effect::Applier(request), Outcome::Applier(outcome)) => {
                exchange.record_applier_outcome(request, outcome, validation, &mut turn);
            }
            (Effect::Committer(request), Outcome::Committer(outcome)) => {
                exchange.record_committer_outcome(task, request, outcome, &mut turn);
            }
            (Effect::Approve(request), Outcome::Owner(OwnerOutcome::Declined)) => {
                let run = CommandRun::new(request.kind, &request.line, &CommandReport::declined());
                exchange.record_command(&run, validation, &mut turn);
            }
            _ => {}
        }
        if task.ending().is_none() {
            exchange.turns_under_way.insert(task.id().clone(), turn);
        }
    }

    /// Returns whether the turn was idle.
    pub fn end_turn(&mut self, task: &Task, ending: Option<&Ending>, seq: Seq) -> bool {
        let exchange = self.entry(&task.assignment.exchange);
        let turn = exchange
            .turns_under_way
            .remove(task.id())
            .unwrap_or_default();
        let is_accepted = ending.is_some_and(Ending::is_accepted);
        let has_moved = task.builds() && exchange.product != turn.product_before;
        exchange.trees.insert(turn.product_before);
        let is_unseen_tree = has_moved && exchange.trees.insert(exchange.product);
        // A plan that began its exchange replaces none.
        let is_replan = task.powers == Powers::Plan && task.assignment.exchange.0 != *task.id();
        exchange.was_just_replanned = is_accepted && is_replan;

        let changed_product = task
            .work
            .paths()
            .any(|path| !exchange.notes_files.contains(path));
        let streak = &mut exchange.streak;
        if turn.has_progress || (is_accepted && task.builds() && changed_product) {
            *streak = Streak::default();
            return false;
        }
        if has_moved && !is_unseen_tree {
            *streak.returns.entry(exchange.product).or_default() += 1;
        }
        let agent = task.agent();
        streak.turns.push(TurnMark { agent, seq });
        let is_idle = !turn.has_evidence && !is_unseen_tree;
        if is_idle {
            streak.idle += 1;
        } else {
            streak.idle = 0;
            streak.nudged = false;
        }
        is_idle
    }

    pub fn record_verdict(&mut self, verdict: &WatchdogVerdict, now: Time) {
        match verdict {
            WatchdogVerdict::Nudge(id) => self.entry(id).streak.nudged = true,
            WatchdogVerdict::Trip(trip) => {
                let exchange = self.entry(&trip.exchange);
                exchange.trips += 1;
                exchange.turns_under_way.clear();
                exchange.streak = Streak {
                    asked: mem::take(&mut exchange.streak.asked),
                    ..Streak::default()
                };
            }
            WatchdogVerdict::Overdue { .. } => self.last_scan = now,
        }
    }

    /// The owner has spoken or mended something, so the same failure is news again.
    pub fn record_owner_input(&mut self) {
        for exchange in self.open.values_mut() {
            exchange.streak = Streak::default();
            exchange.recoveries.clear();
        }
    }

    /// The owner has signed off on what held the run, so every exchange begins afresh.
    pub fn record_sign_off(&mut self) {
        self.record_owner_input();
        for exchange in self.open.values_mut() {
            exchange.trips = 0;
            exchange.trees.clear();
            exchange.evidence.clear();
        }
    }

    pub fn close(&mut self, id: &ExchangeId) {
        self.open.remove(id);
    }
}

impl Exchange {
    fn record_applier_outcome(
        &mut self,
        request: &ApplierRequest,
        outcome: &ApplierOutcome,
        validation: Option<&Text>,
        turn: &mut TurnResults,
    ) {
        match (request, outcome) {
            // A whole file's digest is known, which saves hashing it in every fold.
            (
                ApplierRequest::Read { lines: None, .. },
                ApplierOutcome::Saw {
                    file: Some(file), ..
                },
            ) => {
                let version = [file.path.as_bytes(), &file.digest.0].concat();
                turn.has_evidence |= self.evidence.insert(Digest::of(version));
            }
            (_, ApplierOutcome::SawImage { image, .. }) => {
                turn.has_evidence |= self.evidence.insert(Digest::of(&*image.data));
            }
            (_, ApplierOutcome::Saw { text, .. }) => {
                turn.has_evidence |= self.evidence.insert(Digest::of(&**text));
            }
            (
                ApplierRequest::Write {
                    changes,
                    notes_files,
                },
                ApplierOutcome::Written,
            ) => {
                self.record_changes(changes, notes_files);
            }
            (ApplierRequest::Collect(_), ApplierOutcome::Ran(report)) => {
                self.record_changes(&report.changes, &report.measured.notes_files);
            }
            (ApplierRequest::Run(command), ApplierOutcome::Ran(report)) => {
                if command.kind == CommandKind::Work {
                    self.record_changes(&report.changes, &report.measured.notes_files);
                }
                let run = CommandRun::new(command.kind, &command.line, report);
                self.record_command(&run, validation, turn);
            }
            _ => {}
        }
    }

    fn record_committer_outcome(
        &mut self,
        task: &Task,
        request: &CommitterRequest,
        outcome: &CommitterOutcome,
        turn: &mut TurnResults,
    ) {
        match (request, outcome) {
            (CommitterRequest::Revert { changes, .. }, CommitterOutcome::Reverted { .. }) => {
                self.toggle(changes);
            }
            (_, CommitterOutcome::WorktreeRemoved { kept_as: Some(_) }) => {
                self.toggle(&task.work.to_vec());
            }
            (_, CommitterOutcome::CaughtUp(merge)) if !merge.conflicts.is_empty() => {
                turn.has_evidence |= self.evidence.insert(Digest::of(&*merge.project.tree));
            }
            _ => {}
        }
    }

    fn record_command(
        &mut self,
        run: &CommandRun,
        validation: Option<&Text>,
        turn: &mut TurnResults,
    ) {
        let fingerprint = run.measured.fingerprint;
        if run.kind == CommandKind::Work
            && let Some(fingerprint) = fingerprint
        {
            turn.has_evidence |= self.evidence.insert(fingerprint);
        }
        turn.has_progress |= self.tests.record(run, self.product);

        // An agent's own command that fails in silence may be a question, such as `grep`.
        let is_check = run.kind != CommandKind::Work || validation == Some(&run.line);
        if run.exit.is_success() || !(is_check || fingerprint.is_some()) {
            return;
        }
        let line = headline(&run.line, 80);
        let summary = format!("`{line}` fails ({}) {}", run.exit, run.last_words(100));
        let failure = self.streak.failures.entry(fingerprint).or_default();
        failure.trees.insert(self.product);
        failure.summary = summary.trim_end().to_owned();
        self.last_failure = Some(failure.summary.clone());
    }

    fn record_changes(&mut self, changes: &[Change], notes_files: &[RelPath]) {
        self.notes_files.extend(notes_files.iter().cloned());
        self.toggle(changes);
    }

    /// XOR is its own inverse, so a change and its undoing cancel out.
    fn toggle(&mut self, changes: &[Change]) {
        for change in changes {
            if self.notes_files.contains(&change.path) {
                continue;
            }
            for file in change.before.iter().chain(&change.after) {
                let version =
                    Digest::of(format!("{} {:?} {}", change.path, file.mode, file.digest()));
                self.product ^= version;
            }
        }
    }
}
