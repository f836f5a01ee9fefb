//! What is known of a task that has begun and not ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use super::changes::ChangeSet;
use super::phase::{Chore, Mishap, TaskPhase};
use super::request::OpenRequest;
use super::side_work::SideWork;
use super::turn::{CommandRun, Note, Turn, with_output};
use super::worktree::Worktree;
use crate::events::{
    AgentName, ApprovalRequest, Assignment, Change, Command, CommandKind, CommitId, Digest, Edits,
    Ending, FailureReason, Isolation, Model, Permissions, Prompt, Purpose, QaVerdict, RefName,
    RelPath, RequestId, Seq, Signal, Snapshot, Step, TaskId, Text, Time, Transition, TreeId,
};
use crate::text::{headline, list};

/// A bounded conversation with one agent, or a measurement by the harness.
///
/// The fold makes one at `TaskStarted` and drops it at `TaskEnded`. A task has at most one open
/// request. What it asks for next follows from its `mishap`, its [`Self::chore`] and its `phase`,
/// in that order.
#[derive(Clone, Debug)]
pub struct Task {
    pub assignment: Assignment,
    pub powers: Powers,
    pub start: Start,
    /// Its latest event, which causes its next one.
    pub last: Seq,
    pub phase: TaskPhase,
    pub open: Option<OpenRequest>,
    pub mishap: Option<Mishap>,
    /// The turns that have ended, and the one under way.
    pub history: Vec<Turn>,
    pub turn: Turn,
    pub prompting: Prompting,
    /// The version of each file that its agent has seen.
    pub seen: BTreeMap<RelPath, Digest>,
    /// Those of them that it has only from a turn's results, which a later prompt may cut short.
    pub quoted: BTreeMap<RelPath, Quote>,
    /// All that it has changed, committed or not.
    pub work: ChangeSet,
    /// What its work was, once that has been reverted.
    pub set_aside: Vec<Change>,
    /// What is yet to be written before its first prompt, as part of its work.
    pub head_start: Vec<Change>,
    /// The files that a task with [`Powers::Draft`] has written. They are in no tree.
    pub drafts: ChangeSet,
    pub tree_use: TreeUse,
    /// `None` if it works in the project's own tree.
    pub worktree: Option<Worktree>,
    /// The ref that holds its work, once that has been set aside.
    pub kept_as: Option<RefName>,
    pub deliveries: Deliveries,
    /// The number of its questions that other agents are still answering.
    pub awaited_answers: u32,
    /// A command that the owner has approved, and that has not begun yet.
    pub approved: Option<ApprovalRequest>,
    /// The command that is to be running in the background whenever its agent runs another.
    pub background: Option<Text>,
    /// The number of requests that it has made.
    pub(super) requests: u32,
}

/// Where a file was quoted to an agent.
#[derive(Clone, Copy, Debug)]
pub struct Quote {
    /// The place in the task's history.
    pub turn: usize,
    /// The length of the note that holds it.
    pub bytes: usize,
}

/// What a task may do. Each level includes the ones before it, except that only `Draft` drafts and
/// only `Plan` proposes workflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Powers {
    /// It has no agent, and runs only the harness's own commands.
    Measure,
    /// Its agent reads, searches and posts.
    Read,
    /// Its agent also runs commands. Whatever those change is reverted.
    Inspect,
    /// Its agent also writes files, which stay in the log. Its commands run on a scratch copy.
    Draft,
    /// Its agent also proposes workflows.
    Plan,
    /// Its agent changes the product.
    Build,
}

/// The moment at which a task began, and where the run's branch stood then.
#[derive(Clone, Debug)]
pub struct Start {
    pub seq: Seq,
    pub at: Time,
    pub head: CommitId,
    pub tree: TreeId,
}

/// What a task's next prompt and call depend on.
#[derive(Clone, Debug, Default)]
pub struct Prompting {
    /// The first message. It is kept until the context has to be built again.
    pub opening: Option<Text>,
    /// The latest prompt that a model with tools has answered. The next one only adds to it.
    pub answered: Option<Arc<Prompt>>,
    /// When the latest prompt was asked for. What happened later is not in it.
    pub asked_at: Seq,
    /// The model that the latest prompt was for.
    pub model: Option<Model>,
    /// How often a prompt has overflowed the model's context.
    pub shrinks: u32,
    /// How often the model has thought until its output cap, and so given no answer.
    pub outgrown_caps: u32,
    /// The calls that have failed since the last reply.
    pub failed_calls: u32,
    /// The end of the present back-off.
    pub not_before: Option<Time>,
}

/// What a task has done to its tree and not yet settled.
#[derive(Clone, Debug, Default)]
pub struct TreeUse {
    /// Set from its first write or command on.
    pub has_begun: bool,
    /// Taken for the command or the call that comes next.
    pub snapshot: Option<Snapshot>,
    /// What a provider with tools of its own may have changed.
    pub uncollected: Option<Edits>,
    /// What its last command changed in its view, and is yet to reach the project.
    pub unapplied: Option<Transition>,
    /// Those of the files that it is about to write.
    pub(super) planned_permissions: Vec<Permissions>,
    /// What a revert must take back beside its files.
    pub side: SideWork,
    pub uncommitted: ChangeSet,
    /// Its commits on the run's branch.
    pub commits: Vec<CommitId>,
    /// The commit that the first of those lies on.
    pub(super) base: Option<CommitId>,
    /// Whether someone else has committed before, between or after them.
    pub(super) is_overtaken: bool,
}

/// What a task's agent has produced beside changes to files.
#[derive(Clone, Debug, Default)]
pub struct Deliveries {
    /// Whether there is a post that says something new, a proposal, a decision or a verdict.
    pub any: bool,
    /// Whether it has changed a role or the workflow.
    pub has_replanned: bool,
    pub verdict: Option<QaVerdict>,
    pub signals: BTreeMap<Signal, Text>,
    /// The reads and commands that it has seen, which its posts cite.
    pub sources: Vec<Seq>,
}

impl Task {
    pub fn new(assignment: Assignment, powers: Powers, start: Start) -> Self {
        let phase = match assignment.agent {
            Some(_) => TaskPhase::Composing,
            None => TaskPhase::Judging,
        };
        let worktree = match assignment.isolation {
            Isolation::Worktree => Some(Worktree::default()),
            Isolation::Shared => None,
        };
        Self {
            assignment,
            powers,
            last: start.seq,
            phase,
            open: None,
            mishap: None,
            history: Vec::new(),
            turn: Turn::default(),
            prompting: Prompting {
                asked_at: start.seq,
                ..Prompting::default()
            },
            start,
            seen: BTreeMap::new(),
            quoted: BTreeMap::new(),
            work: ChangeSet::default(),
            set_aside: Vec::new(),
            head_start: Vec::new(),
            drafts: ChangeSet::default(),
            tree_use: TreeUse::default(),
            worktree,
            kept_as: None,
            deliveries: Deliveries::default(),
            awaited_answers: 0,
            approved: None,
            background: None,
            requests: 0,
        }
    }

    pub fn id(&self) -> &TaskId {
        &self.assignment.task
    }

    pub fn purpose(&self) -> &Purpose {
        &self.assignment.purpose
    }

    /// A measurement has the empty name.
    pub fn agent(&self) -> AgentName {
        self.assignment.agent.clone().unwrap_or_default()
    }

    /// Whether it changes the product. Other tasks advise or measure.
    pub fn builds(&self) -> bool {
        self.powers == Powers::Build
    }

    /// Whether what it writes is kept out of every tree.
    pub fn drafts_only(&self) -> bool {
        self.powers == Powers::Draft
    }

    /// The commit that its work lies on.
    pub fn base(&self) -> &CommitId {
        match self.worktree.as_ref().filter(|worktree| worktree.is_cut()) {
            Some(worktree) => &worktree.base,
            None => self.tree_use.base.as_ref().unwrap_or(&self.start.head),
        }
    }

    /// Whether its tree holds what someone else has committed since it began.
    pub fn is_overtaken(&self) -> bool {
        match self.worktree.as_ref().filter(|worktree| worktree.is_cut()) {
            Some(worktree) => worktree.base_tree != self.start.tree,
            None => self.tree_use.is_overtaken,
        }
    }

    /// Whether the command's result is that of the task's own work.
    pub fn is_judged_by(&self, command: &Command) -> bool {
        let Some(tree) = command
            .trial
            .as_ref()
            .filter(|_| command.kind != CommandKind::Work)
        else {
            return true;
        };
        let own_commit = match &self.worktree {
            Some(worktree) => Some(&worktree.head),
            None => self.tree_use.commits.last(),
        };
        !command.is_repeat() && tree.replaced.is_empty() && own_commit == Some(&tree.commit)
    }

    /// Whether the owner's words are in good hands with it: it builds, or plans what is built.
    pub fn acts_on_owners_words(&self) -> bool {
        self.powers >= Powers::Plan && self.agent() != AgentName::qa()
    }

    /// Set once the task is over.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            TaskPhase::Ending(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn next_request(&self) -> RequestId {
        RequestId {
            task: self.id().clone(),
            turn: self.history.len() as u32,
            step: self.requests,
        }
    }

    /// The upkeep that is due before the task's phase can go on.
    pub fn chore(&self) -> Option<Chore> {
        if let Some(transition) = &self.tree_use.unapplied {
            return Some(Chore::Apply(transition.clone()));
        }
        if let Some(edits) = &self.tree_use.uncollected {
            return Some(Chore::CollectEdits(edits.clone()));
        }
        let commit = (!self.tree_use.uncommitted.is_empty()).then_some(Chore::Commit);
        match self.phase {
            // A reply makes one commit, after its last step.
            TaskPhase::Composing
            | TaskPhase::Calling(_)
            | TaskPhase::Replied
            | TaskPhase::Acting(_)
            | TaskPhase::Writing { .. } => self.worktree_chore(),
            TaskPhase::AwaitingAnswers | TaskPhase::Judging => commit.or(self.worktree_chore()),
            TaskPhase::Ending(_) => commit,
        }
    }

    fn worktree_chore(&self) -> Option<Chore> {
        let worktree = self.worktree.as_ref()?;
        if !worktree.is_cut() {
            return Some(Chore::CutWorktree);
        }
        (worktree.exists() && !worktree.is_set_up).then_some(Chore::SetUpWorktree)
    }

    /// The step of its reply that is next, or under way.
    pub fn step(&self) -> Option<&Step> {
        match &self.phase {
            TaskPhase::Acting(steps) => steps.front(),
            _ => None,
        }
    }

    /// Whether its reply's posts and proposals are to be ruled on now.
    pub fn awaits_ruling(&self) -> bool {
        self.step() == Some(&Step::Rule) && self.tree_use.uncollected.is_none()
    }

    /// Whether it is between two turns, with a model call as its next cost.
    pub fn is_about_to_call(&self) -> bool {
        self.open.is_none() && matches!(self.phase, TaskPhase::Composing | TaskPhase::Calling(_))
    }

    /// Whether it has a prompt that is not answered yet.
    pub fn is_about_to_ask_model(&self) -> bool {
        matches!(self.phase, TaskPhase::Calling(_))
    }

    /// Whether it is a stage that has changed files. qa cannot build what it is to judge.
    pub fn has_built(&self) -> bool {
        *self.purpose() == Purpose::Stage
            && !self.work.is_empty()
            && self.agent() != AgentName::qa()
    }

    pub fn has_small_model(&self) -> bool {
        self.prompting.model.as_ref().is_some_and(Model::is_small)
    }

    /// Whether it has answered a failed check with nothing new, and its latest reply did no better.
    pub fn is_in_a_rut(&self) -> bool {
        let mut since_failure = self
            .history
            .iter()
            .skip_while(|turn| !turn.failed_a_check());
        let did_no_better = |turn: &Turn| turn.failed_a_check() || turn.was_refused();
        since_failure.any(|turn| turn.idle) && self.history.last().is_some_and(did_no_better)
    }

    /// Every turn, the one under way last.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.history.iter().chain([&self.turn])
    }

    fn notes(&self) -> impl DoubleEndedIterator<Item = &Note> {
        self.turns().flat_map(|turn| &turn.notes)
    }

    /// Whether its opening, or a read since, has had this text.
    pub fn has_been_shown(&self, text: &str) -> bool {
        let read = self.notes().filter_map(|note| match note {
            Note::Saw(seen) => Some(seen),
            _ => None,
        });
        self.prompting
            .opening
            .iter()
            .chain(read)
            .any(|shown| shown.contains(text))
    }

    pub fn last_failed_command(&self) -> Option<&CommandRun> {
        self.notes().rev().find_map(|note| match note {
            Note::Ran(run) if !run.exit.is_success() => Some(&**run),
            _ => None,
        })
    }

    /// Its latest failed command with the output or, failing that, its latest rejection.
    pub fn last_failure(&self) -> Option<Text> {
        if let Some(run) = self.last_failed_command() {
            return Some(with_output(&run.summary(), &run.output).into());
        }
        self.notes().rev().find_map(|note| match note {
            Note::Rejected(why) | Note::Malformed(why) => {
                Some(with_output("An action was rejected:", why).into())
            }
            _ => None,
        })
    }

    /// What it set out to do, in its agent's words or else by the files that it touched.
    pub fn hypothesis(&self) -> String {
        const WIDTH: usize = 240;
        let replies = self.turns().filter_map(|turn| turn.reply.as_ref());
        let first_prose = replies
            .map(|reply| &reply.prose)
            .find(|prose| !prose.is_empty());
        let stated = self.deliveries.signals.get(&Signal::Hypothesis);
        if let Some(words) = stated.or(first_prose) {
            return headline(words, WIDTH);
        }
        let mut touched = BTreeSet::new();
        for note in self.notes() {
            if let Note::Changed(paths) = note {
                touched.extend(paths);
            }
        }
        if touched.is_empty() {
            return "No hypothesis given".to_owned();
        }
        headline(&format!("Change {}", list(touched)), WIDTH)
    }

    /// Moves on, unless the task is over: a late outcome does not bring it back.
    pub(super) fn enter(&mut self, phase: TaskPhase) {
        if self.ending().is_none() {
            self.phase = phase;
        }
    }

    /// Moves on to `steps` or, if none are left, to what follows a reply.
    pub(super) fn go_on_with(&mut self, steps: VecDeque<Step>) {
        if !matches!(self.phase, TaskPhase::AwaitingAnswers) {
            self.turn.step_bounds.push(self.turn.notes.len());
        }
        if !steps.is_empty() {
            self.enter(TaskPhase::Acting(steps));
        } else if self.awaited_answers > 0 {
            self.enter(TaskPhase::AwaitingAnswers);
        } else {
            self.enter(TaskPhase::Judging);
        }
    }

    /// Replaces a prompt that has not been answered yet.
    pub fn compose_again(&mut self) {
        if matches!(self.phase, TaskPhase::Calling(_)) {
            self.phase = TaskPhase::Composing;
        }
    }

    /// The same, and builds the context anew as well.
    pub fn rebuild_context(&mut self) {
        self.prompting.opening = None;
        self.prompting.answered = None;
        self.compose_again();
    }

    /// A task that is over already keeps its ending.
    pub fn abort(&mut self, reason: FailureReason, details: impl Into<Text>) {
        self.enter(TaskPhase::Ending(Ending::Failed(reason, details.into())));
    }

    /// With no `ending`, the next turn begins.
    pub fn end_turn(&mut self, ending: Option<&Ending>, idle: bool) {
        self.turn.idle = idle;
        if let Some(ending) = ending {
            self.phase = TaskPhase::Ending(ending.clone());
            return;
        }
        self.history.push(mem::take(&mut self.turn));
        self.phase = TaskPhase::Composing;
        if let Some(worktree) = &mut self.worktree {
            worktree.leave_queue();
        }
    }

    /// Takes an answer to one of its questions, or word that there will be none.
    pub fn take_answer(&mut self, note: Note) {
        self.turn.notes.push(note);
        self.awaited_answers = self.awaited_answers.saturating_sub(1);
        if matches!(self.phase, TaskPhase::AwaitingAnswers) {
            self.go_on_with(VecDeque::new());
        }
    }

    /// The project's files have changed under it, so what it has checked or merged is out of date.
    pub fn forget_what_it_checked(&mut self) {
        self.turn.forget_checks();
        self.rebuild_context();
        if let Some(worktree) = &mut self.worktree {
            worktree.leave_queue();
        }
    }

    /// Marks what the process that died at `last_alive` had left under way.
    pub fn orphan(&mut self, last_alive: Time) {
        if let Some(open) = &mut self.open {
            open.orphaned.get_or_insert(last_alive);
        }
        if let Some(edits) = &mut self.tree_use.uncollected {
            edits.until.get_or_insert(last_alive);
        }
    }

    /// Forgets what held only while the last process lived, since the owner may have been at work.
    pub fn restart(&mut self) {
        self.mishap = None;
        self.approved = None;
        self.tree_use.snapshot = None;
        self.prompting.failed_calls = 0;
        self.rebuild_context();
        if let Some(worktree) = &mut self.worktree {
            // It may have been made anew from the log.
            worktree.is_set_up = false;
        }
        // Work first: talk that led nowhere stays out of the context.
        for turn in self.history.iter_mut().filter(|turn| turn.idle) {
            turn.reply = None;
            turn.notes
                .retain(|note| !matches!(note, Note::Answer { .. }));
        }
    }
}
