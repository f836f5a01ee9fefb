//! One round of decisions for the live tasks, which share one tree, one budget and one owner.

use super::proof::Trial;
use super::run::State;
use super::run::budget::{Allowance, RemainingBudget};
use super::task::reply_plan::EditedBy;
use super::task::{Chore, Task, TaskPhase, commit_message, reply_plan};
use super::work::{self, Judgment, Move};
use crate::events::{
    ApplierRequest, ApprovalRequest, Assignment, Call, Change, Command, CommandKind,
    CommitterRequest, Draft, Effect, Ending, Event, FailureReason, Party, Prompt, RunEnd, Seq,
    Snapshot, Status, Step, TaskId, Text,
};
use crate::protocol::notes::notes_files;

/// The messages that the conductor makes on one state, and what they have used up so far.
///
/// The journal appends them in one piece, directly after that state, or not at all.
pub struct Round<'a> {
    state: &'a State,
    drafts: Vec<Draft>,
    budget: RemainingBudget<'a>,
    /// Why a call could not be afforded.
    unaffordable: Option<String>,
    /// The one task that may touch the project's tree.
    tree_holder: Option<TaskId>,
    running_commands: Vec<CommandKind>,
    /// The owner is asked about one command at a time.
    is_asking_owner: bool,
}

impl<'a> Round<'a> {
    pub fn new(state: &'a State) -> Self {
        let tree_holder = state.tasks.values().find(|task| holds_tree(task));
        let commands = state
            .open_requests()
            .filter_map(|open| open.effect.command());
        let mut requests = state.open_requests();
        Self {
            state,
            drafts: Vec::new(),
            budget: RemainingBudget::new(state),
            unaffordable: None,
            tree_holder: tree_holder.map(|task| task.id().clone()),
            running_commands: commands.map(|command| command.kind).collect(),
            is_asking_owner: requests.any(|open| matches!(open.effect, Effect::Approve(_))),
        }
    }

    pub fn into_drafts(self) -> Vec<Draft> {
        self.drafts
    }

    pub fn log(&mut self, cause: Seq, event: Event) {
        self.drafts
            .push(Draft::new(Party::Conductor, event).caused_by(cause));
    }

    /// The number that the latest draft will get.
    fn last_seq(&self) -> Seq {
        Seq(self.state.seq.0 + self.drafts.len() as u64)
    }

    /// Calls off what is in flight, and ends the run once nothing is.
    pub fn wind_down(&mut self, end: RunEnd) {
        for task in self.state.tasks.values() {
            self.cancel(task);
        }
        if self.state.open_requests().next().is_none() {
            self.log(self.state.seq, Event::RunEnded(end));
        }
    }

    /// Replies that are paid for are carried out first, so the run halts only when all else is still.
    pub fn end_if_out_of_budget(&mut self) {
        let is_still = self.drafts.is_empty() && self.state.open_requests().next().is_none();
        if is_still && let Some(why) = self.unaffordable.take() {
            let end = RunEnd::new(Status::BudgetSpent, why);
            self.log(self.state.seq, Event::RunEnded(end));
        }
    }

    pub fn make_moves(&mut self, moves: Vec<Move>) {
        for next in moves {
            match next {
                Move::Start { cause, assignment } => self.start(cause, assignment),
                Move::Log { cause, event } => self.log(cause, event),
            }
        }
    }

    /// Starts a task and makes its first request in the same round, which saves a sync.
    fn start(&mut self, cause: Seq, assignment: Assignment) {
        self.log(cause, Event::TaskStarted(Box::new(assignment.clone())));
        self.advance(&work::new_task(self.state, assignment, self.last_seq()));
    }

    /// Makes the task's next request, unless it has to wait for something.
    pub fn advance(&mut self, task: &Task) {
        if let Some(open) = &task.open {
            let is_approval = matches!(open.effect, Effect::Approve(_));
            let is_needless = is_approval && !self.state.settings.commands.approve;
            if task.ending().is_some() || is_needless {
                self.cancel(task);
            }
            return;
        }
        if matches!(task.phase, TaskPhase::Replied) {
            self.plan_steps(task);
            return;
        }
        match (task.chore(), &self.state.settings.workflow.setup) {
            (Some(Chore::CollectEdits(edits)), _) => {
                self.request(task, ApplierRequest::Collect(Box::new(edits)));
            }
            (Some(Chore::Apply(transition)), _) => {
                self.request(task, ApplierRequest::Apply(Box::new(transition)));
            }
            (Some(Chore::Commit), _) => self.commit(task),
            (Some(Chore::CutWorktree), _) => {
                let from = self.state.settled_head.clone();
                self.request(task, CommitterRequest::CutWorktree { from });
            }
            (Some(Chore::SetUpWorktree), Some(line)) => self.run(task, CommandKind::Setup, line),
            (Some(Chore::SetUpWorktree), None) | (None, _) => self.advance_phase(task),
        }
    }

    fn advance_phase(&mut self, task: &Task) {
        match &task.phase {
            TaskPhase::Composing if !task.head_start.is_empty() => {
                self.write(task, &task.head_start);
            }
            TaskPhase::Composing => self.request(task, Effect::Compose),
            TaskPhase::Calling(prompt) => self.call(task, prompt),
            TaskPhase::Replied => self.plan_steps(task),
            TaskPhase::Acting(steps) => {
                if let Some(step) = steps.front() {
                    self.take_step(task, step);
                }
            }
            TaskPhase::Writing { changes, .. } => self.write(task, changes),
            TaskPhase::AwaitingAnswers => {}
            TaskPhase::Judging => self.judge(task),
            TaskPhase::Ending(ending) => self.wind_up(task, ending),
        }
    }

    fn cancel(&mut self, task: &Task) {
        let Some(open) = &task.open else {
            return;
        };
        // Any other request is over in a moment.
        let can_take_long = open.is_long_running() || matches!(open.effect, Effect::Approve(_));
        if can_take_long && !open.cancelled {
            self.log(
                self.state.seq,
                Event::Cancelled {
                    id: open.id.clone(),
                },
            );
        }
    }

    /// Does nothing if the request needs the project's tree, and another task holds that.
    fn request(&mut self, task: &Task, effect: impl Into<Effect>) {
        let effect = effect.into();
        if needs_tree(task, &effect) {
            let holder = self.tree_holder.get_or_insert_with(|| task.id().clone());
            if holder != task.id() {
                return;
            }
        }
        let id = task.next_request();
        self.log(task.last, Event::Requested { id, effect });
    }

    fn call(&mut self, task: &Task, prompt: &Prompt) {
        let snapshot = task.tree_use.snapshot.as_ref();
        if prompt.model.native_tools && snapshot.is_none_or(|taken| taken.has_view) {
            self.request(task, ApplierRequest::Snapshot);
            return;
        }
        match self.budget.allow(prompt) {
            Allowance::Granted {
                input_tokens,
                output_tokens,
            } => {
                let reset = self.state.availability.limited.get(&prompt.model.provider);
                let earliest = task.prompting.not_before.max(reset.copied());
                let call = Call {
                    agent: task.agent(),
                    purpose: task.purpose().clone(),
                    prompt: prompt.clone(),
                    isolation: task.assignment.isolation,
                    reserved_input_tokens: input_tokens,
                    max_output_tokens: output_tokens,
                    not_before: earliest.filter(|earliest| *earliest > self.state.now),
                };
                self.budget.reserve(&call);
                self.request(task, Effect::Call(Box::new(call)));
            }
            Allowance::Wait => {}
            Allowance::Spent(_, why) if work::ends_with_the_budget(self.state, task) => {
                let aborted = Event::TaskAborted {
                    task: task.id().clone(),
                    reason: FailureReason::OutOfBudget,
                    details: why.into(),
                };
                self.log(task.last, aborted);
            }
            Allowance::Spent(_, why) => self.unaffordable = Some(why),
        }
    }

    /// Logs the plan and takes its first step in the same round, which saves a sync.
    fn plan_steps(&mut self, task: &Task) {
        let Some(reply) = &task.turn.reply else {
            return;
        };
        let max_files = self.state.settings.validation.max_files_per_batch;
        let has_edited_by_calls = reply.tool_use.is_some() && !task.work.is_empty();
        let edits = if has_edited_by_calls || task.tree_use.uncollected.is_some() {
            EditedBy::OwnTools
        } else {
            EditedBy::Actions
        };
        let plan = Box::new(reply_plan::plan(reply, task.powers, edits, max_files));
        let mut planned = task.clone();
        planned.record_plan(&plan);
        let id = task.id().clone();
        self.log(task.last, Event::StepsPlanned { task: id, plan });
        planned.last = self.last_seq();
        self.advance(&planned);
    }

    fn take_step(&mut self, task: &Task, step: &Step) {
        match step.clone() {
            // A ruling gets a round of its own.
            Step::Rule => {}
            Step::Files(actions) => self.request(task, ApplierRequest::Plan { actions }),
            Step::Read { path, lines } => self.request(task, ApplierRequest::Read { path, lines }),
            Step::Search { pattern, path } => {
                self.request(task, ApplierRequest::Search { pattern, path });
            }
            Step::Run(line) if task.drafts_only() => {
                let tree = work::tree_with_drafts(self.state, task);
                self.try_out(task, Trial::new(CommandKind::Work, &line, tree));
            }
            Step::Run(line) => self.run(task, CommandKind::Work, &line),
            Step::Start(line) => self.start_in_background(task, line),
        }
    }

    fn write(&mut self, task: &Task, changes: &[Change]) {
        let request = ApplierRequest::Write {
            changes: changes.to_vec(),
            notes_files: notes_files(changes),
        };
        self.request(task, request);
    }

    /// A command takes up to three requests: the owner's approval, a snapshot, and the run itself.
    fn run(&mut self, task: &Task, kind: CommandKind, line: &Text) {
        if !self.clear_to_run(task, kind, line) {
            return;
        }
        let Some(before) = task.tree_use.snapshot.clone() else {
            self.request(task, ApplierRequest::Snapshot);
            return;
        };
        let command = Command {
            kind,
            line: line.clone(),
            timeout_s: self.timeout_s(task, kind),
            before,
            trial: None,
            is_background: false,
        };
        self.start_command(task, command);
    }

    fn start_in_background(&mut self, task: &Task, line: Text) {
        let kind = CommandKind::Work;
        if !self.clear_to_run(task, kind, &line) {
            return;
        }
        let command = Command {
            kind,
            line,
            timeout_s: self.timeout_s(task, kind),
            before: Snapshot::default(),
            trial: None,
            is_background: true,
        };
        self.start_command(task, command);
    }

    fn try_out(&mut self, task: &Task, trial: Trial) {
        if !self.clear_to_run(task, trial.kind, &trial.line) {
            return;
        }
        let usual_s = self.timeout_s(task, trial.kind);
        let command = Command {
            kind: trial.kind,
            line: trial.line,
            timeout_s: trial.timeout_s.map_or(usual_s, |own_s| own_s.min(usual_s)),
            before: Snapshot::default(),
            trial: Some(trial.tree),
            is_background: false,
        };
        self.start_command(task, command);
    }

    /// Asks the owner if that is needed, and returns whether the command can begin now.
    fn clear_to_run(&mut self, task: &Task, kind: CommandKind, line: &Text) -> bool {
        let line = line.clone();
        let approval = ApprovalRequest { kind, line };
        if self.needs_approval(task, &approval) {
            if !self.is_asking_owner {
                self.is_asking_owner = true;
                self.request(task, Effect::Approve(approval));
            }
            return false;
        }
        !self.would_disturb_a_measurement(kind)
    }

    fn timeout_s(&self, task: &Task, kind: CommandKind) -> u64 {
        work::kind_of(task.purpose()).timeout_s(&self.state.settings, task, kind)
    }

    fn start_command(&mut self, task: &Task, command: Command) {
        self.running_commands.push(command.kind);
        self.request(task, ApplierRequest::Run(Box::new(command)));
    }

    fn needs_approval(&self, task: &Task, command: &ApprovalRequest) -> bool {
        let is_check = command.kind != CommandKind::Work;
        let is_approved = task.approved.as_ref() == Some(command)
            || (is_check && self.state.approved_checks.contains(&command.line));
        self.state.settings.commands.approve && !is_approved
    }

    /// A metric is measured with no other command running, unless the owner says that it can be.
    fn would_disturb_a_measurement(&self, kind: CommandKind) -> bool {
        if self.state.settings.metric.concurrent {
            return false;
        }
        match kind {
            CommandKind::Metric => !self.running_commands.is_empty(),
            _ => self.running_commands.contains(&CommandKind::Metric),
        }
    }

    fn commit(&mut self, task: &Task) {
        let subject = work::kind_of(task.purpose()).commit_subject(task);
        let request = CommitterRequest::Commit {
            message: commit_message::for_reply(task, &subject),
            changes: task.tree_use.uncommitted.to_vec(),
        };
        self.request(task, request);
    }

    fn judge(&mut self, task: &Task) {
        let id = task.id().clone();
        match work::judge(self.state, task) {
            Judgment::Check(kind, line) => self.run(task, kind, &line),
            Judgment::Try(trial) => self.try_out(task, *trial),
            Judgment::Request(effect) => self.request(task, effect),
            Judgment::Wait => {}
            Judgment::Again(objections) => {
                if !objections.is_empty() {
                    let refusals = objections.into_iter().map(Text::from).collect();
                    self.log(
                        task.last,
                        Event::Ruled {
                            task: id.clone(),
                            refusals,
                        },
                    );
                }
                self.log(
                    task.last,
                    Event::TurnEnded {
                        task: id,
                        ending: None,
                    },
                );
            }
            Judgment::End(Ending::Accepted(_), _) if task.must_catch_up() => {
                let request = CommitterRequest::CatchUp {
                    message: message_for_all_work(task),
                    changes: task.work.to_vec(),
                };
                self.request(task, request);
            }
            Judgment::End(ending, events) => {
                for event in events {
                    self.log(task.last, event);
                }
                if task.assignment.agent.is_some() {
                    let ending = Some(ending.clone());
                    self.log(task.last, Event::TurnEnded { task: id, ending });
                } else if must_revert(task, &ending)
                    && let Ending::Failed(reason, details) = ending.clone()
                {
                    // It has no turn to end, and its ending must outlast the revert.
                    let aborted = Event::TaskAborted {
                        task: id,
                        reason,
                        details,
                    };
                    self.log(task.last, aborted);
                }
                if !must_revert(task, &ending) {
                    self.wind_up(task, &ending);
                }
            }
        }
    }

    /// Lands the task's work or sets it aside, and then ends the task.
    fn wind_up(&mut self, task: &Task, ending: &Ending) {
        let changes = task.work.to_vec();
        if must_revert(task, ending) {
            let commits = task.tree_use.commits.clone();
            let side = task.tree_use.side.changes().clone();
            self.request(
                task,
                CommitterRequest::Revert {
                    commits,
                    changes,
                    side,
                },
            );
        } else if ending.is_accepted() && task.heads_merge_queue() && !changes.is_empty() {
            let message = message_for_all_work(task);
            self.request(task, CommitterRequest::Land { message, changes });
        } else if task
            .worktree
            .as_ref()
            .is_some_and(|worktree| worktree.exists())
        {
            self.request(task, CommitterRequest::RemoveWorktree);
        } else {
            let ended = Event::TaskEnded {
                task: task.id().clone(),
                ending: ending.clone(),
            };
            self.log(task.last, ended);
            // The next in line need not wait for another sync.
            self.tree_holder.take_if(|holder| holder == task.id());
        }
    }
}

fn message_for_all_work(task: &Task) -> Text {
    let subject = work::kind_of(task.purpose()).commit_subject(task);
    commit_message::for_all_work(task, &subject)
}

/// Whether the task has left something in the project's tree that is not to stay.
fn must_revert(task: &Task, ending: &Ending) -> bool {
    let is_kept = ending.is_accepted() && task.builds();
    // What the harness's own checks leave beside the files is nobody's failed attempt.
    let has_side_work = task.assignment.agent.is_some() && !task.tree_use.side.is_empty();
    let has_changed = !task.work.is_empty() || !task.tree_use.commits.is_empty() || has_side_work;
    task.worktree.is_none() && has_changed && !is_kept
}

/// Whether the request needs the project's tree, as opposed to a worktree or none.
fn needs_tree(task: &Task, effect: &Effect) -> bool {
    match effect {
        Effect::Compose | Effect::Call(_) | Effect::Approve(_) => false,
        Effect::Applier(ApplierRequest::Read { .. } | ApplierRequest::Search { .. }) => false,
        Effect::Committer(CommitterRequest::CatchUp { .. } | CommitterRequest::Land { .. }) => true,
        Effect::Applier(_) | Effect::Committer(_) => task.worktree.is_none(),
    }
}

fn holds_tree(task: &Task) -> bool {
    if task
        .open
        .as_ref()
        .is_some_and(|open| needs_tree(task, &open.effect))
    {
        return true;
    }
    match task.worktree {
        Some(_) => task.heads_merge_queue(),
        None => task.tree_use.has_begun || matches!(task.phase, TaskPhase::Writing { .. }),
    }
}
