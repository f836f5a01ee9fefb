//! A run's state, and the questions that can be asked of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blackboard::Blackboard;
use super::exchanges::Exchanges;
use super::gate_state::GateState;
use super::keepsakes::Keepsakes;
use super::owner_input::OwnerInputs;
use super::phase::{Lifecycle, RunPhase};
use super::proof_state::ProofState;
use super::providers::Availability;
use super::refinement::Refinement;
use super::reviews::Reviews;
use super::spending::Spending;
use super::stage_graph::StageGraph;
use crate::events::{
    AgentName, Assignment, CommitId, Ending, Idea, ItemId, Job, ProviderName, Purpose, RefName,
    RepoBaseline, RequestId, Role, RulesVersion, RunEnd, RunId, Seq, Settings, StageId, Status,
    TaskId, Text, Time, TreeId,
};
use crate::kernel::task::{OpenRequest, Task};
use crate::text::headline;

/// All that a log says of its run, up to event `seq`.
///
/// It is made only by [`State::apply`], from the events in order, so whoever folds the same log has
/// the same state. It holds facts and no policy: what should happen next is for `decide` to say.
#[derive(Clone, Debug, Default)]
pub struct State {
    // What the run was given.
    pub run: RunId,
    pub idea: Arc<Idea>,
    pub job: Job,
    pub dry_run: bool,
    pub settings: Arc<Settings>,
    /// The providers that the chief may give to a role.
    pub providers: Vec<ProviderName>,
    /// What it was told of the project's earlier runs.
    pub memory: Vec<Text>,
    /// The rules of the clk that began or last resumed it.
    pub rules: RulesVersion,
    pub is_fork: bool,
    /// How often it has gone on after a failed or unverified end.
    pub reopenings: usize,

    // Where it stands.
    /// The latest event, and its time.
    pub seq: Seq,
    pub now: Time,
    pub started: Time,
    pub phase: RunPhase,
    pub lifecycle: Lifecycle,
    /// The latest start, resume or end of a task: the cause of the work that begins next.
    pub milestone: Seq,

    // Its repository.
    pub repo_baseline: Option<Arc<RepoBaseline>>,
    pub branch: RefName,
    pub head: CommitId,
    pub tree: TreeId,
    /// The latest head with no attempt under way on it. Worktrees are cut from here.
    pub settled_head: CommitId,

    // Its team and its plan.
    pub roster: BTreeMap<AgentName, Arc<Role>>,
    /// When each role was last changed in this run.
    pub recast_at: BTreeMap<AgentName, Seq>,
    pub brief: Option<Text>,
    pub decisions: Vec<Text>,
    pub stages: StageGraph,
    pub blackboard: Blackboard,

    // Its work, and what that has shown and cost.
    /// The tasks that have begun and not ended.
    pub tasks: BTreeMap<TaskId, Task>,
    pub gate: GateState,
    pub proof: ProofState,
    pub reviews: Reviews,
    pub refinement: Refinement,
    pub spending: Spending,
    pub availability: Availability,
    pub exchanges: Exchanges,
    pub keepsakes: Keepsakes,
    pub(in crate::kernel) attempts: BTreeMap<StageId, u32>,
    /// By the name of the kind of work.
    pub(in crate::kernel) last_endings: BTreeMap<&'static str, Ending>,

    // What its owner has done.
    pub owner_input: OwnerInputs,
    /// The finished work that the owner last sent back.
    pub sent_back: Option<CommitId>,
    /// Under `--approve`, a check is asked about once after each start or resume.
    pub approved_checks: BTreeSet<Text>,
    /// An undo that was ordered and has not been completed. The run cannot go on until it is.
    pub pending_undo: Option<TaskId>,
    /// What was undone under the first rules. It counts once the run goes on under later ones.
    pub(in crate::kernel) unheeded_undos: Vec<TaskId>,
    /// The latest event at which an undo came to count.
    pub last_undo: Seq,
}

impl State {
    /// How the run stands, unless it is simply under way or has crashed.
    pub fn status(&self) -> Option<Status> {
        self.lifecycle.status()
    }

    /// Set once the run has ended or paused.
    pub fn ended(&self) -> Option<&RunEnd> {
        match &self.lifecycle {
            Lifecycle::Ended(end) => Some(end),
            _ => None,
        }
    }

    /// Whether the run has ended in a way that it cannot go on from.
    pub fn is_finished(&self) -> bool {
        self.ended().is_some_and(|end| end.status.is_final())
    }

    /// Whether the owner has taken back work that the run had ended with.
    pub fn is_undone_since_its_end(&self) -> bool {
        self.is_finished() && self.last_undo > self.milestone
    }

    /// Whether the owner has ordered a stop that has not taken effect yet.
    pub fn is_stopping(&self) -> bool {
        matches!(
            self.lifecycle,
            Lifecycle::FinishingTasks | Lifecycle::Stopping
        )
    }

    pub fn agent_of(&self, task: &TaskId) -> Option<&AgentName> {
        self.tasks.get(task)?.assignment.agent.as_ref()
    }

    pub fn open_requests(&self) -> impl Iterator<Item = &OpenRequest> {
        self.tasks.values().filter_map(|task| task.open.as_ref())
    }

    /// The request, if it is open.
    pub fn request(&self, id: &RequestId) -> Option<&OpenRequest> {
        let open = self.tasks.get(&id.task)?.open.as_ref()?;
        (open.id == *id).then_some(open)
    }

    /// The items that can be deleted from the shelf now.
    pub fn needless_items(&self) -> impl Iterator<Item = ItemId> {
        self.keepsakes.needless(self.tasks.values())
    }

    /// The live tasks, the oldest first.
    pub fn tasks_in_order(&self) -> Vec<&Task> {
        let mut tasks: Vec<_> = self.tasks.values().collect();
        tasks.sort_by_key(|task| task.start.seq);
        tasks
    }

    /// How the latest task of this kind ended, if one has.
    pub fn last_ending(&self, kind: &Purpose) -> Option<&Ending> {
        self.last_endings.get(<&str>::from(kind))
    }

    /// The tree that the task's agent and its commands see.
    pub fn tree_of<'a>(&'a self, task: &'a Task) -> &'a TreeId {
        match &task.worktree {
            Some(worktree) => &worktree.tree,
            None => &self.tree,
        }
    }

    /// The commit that has that tree.
    pub fn head_of<'a>(&'a self, task: &'a Task) -> &'a CommitId {
        match &task.worktree {
            Some(worktree) => &worktree.head,
            None => &self.head,
        }
    }

    /// Whether the run's tree is still as the survey found it.
    pub fn is_untouched(&self) -> bool {
        let baseline = self.repo_baseline.as_ref();
        baseline.is_some_and(|baseline| baseline.start.tree == self.tree)
    }

    /// The same, in a project that had files to begin with.
    pub fn is_untouched_project(&self) -> bool {
        let baseline = self.repo_baseline.as_ref();
        self.is_untouched() && baseline.is_some_and(|baseline| baseline.has_files)
    }

    /// Whether it has said often enough that nothing is worth doing. In a build, once is enough.
    pub fn has_ralph_given_up(&self) -> bool {
        let enough = if matches!(self.job, Job::Loop(_)) {
            2
        } else {
            1
        };
        self.refinement.declined_in_a_row() >= enough
    }

    /// Joins `cause` with what the run's loop achieved. A build's headline is about its work, so
    /// there the loop comes last, and only if it kept something.
    pub fn after_refinement(&self, cause: &str) -> String {
        let refinement = &self.refinement;
        let cause = Some(cause.to_owned());
        let parts = if matches!(self.job, Job::Loop(_)) {
            let answer = refinement.answer();
            let answer = answer.map(|answer| format!("the answer: {}", headline(&answer, 400)));
            [answer, refinement.summary(&self.settings), cause]
        } else {
            let gains = refinement.first_kept().and(refinement.gains());
            [cause, gains, None]
        };
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }

    /// The id of the next attempt at the stage, or the harness's own work, that has this name.
    pub fn next_task(&self, name: &str) -> TaskId {
        let stage = StageId::new(name);
        let attempt = self.attempts.get(&stage).map_or(1, |last| last + 1);
        TaskId { stage, attempt }
    }

    /// The agent's own provider and model or, while that is at its usage limit, the first fallback
    /// that is not.
    pub fn provider_for(&self, agent: &AgentName) -> (&ProviderName, Option<&str>) {
        self.choose_provider(agent, None)
    }

    /// The same, but that an iteration's candidates take `loops.providers` in turn.
    pub fn provider_of(&self, assignment: &Assignment) -> (&ProviderName, Option<&str>) {
        let mut given = None;
        if matches!(assignment.purpose, Purpose::Iteration { .. }) && !self.dry_run {
            let place = assignment.candidate.map_or(0, |candidate| candidate.0);
            given = self
                .settings
                .loops
                .providers
                .iter()
                .cycle()
                .nth(place.into());
        }
        self.choose_provider(&assignment.agent.clone().unwrap_or_default(), given)
    }

    fn choose_provider<'a>(
        &'a self,
        agent: &AgentName,
        given: Option<&'a ProviderName>,
    ) -> (&'a ProviderName, Option<&'a str>) {
        let settings = &self.settings;
        // A dry run calls no model, whatever a role names.
        let role = self.roster.get(agent).filter(|_| !self.dry_run);
        let roles_provider = role.and_then(|role| role.provider.as_ref());
        let usual = roles_provider.unwrap_or(&settings.default_provider);
        let wanted = given.unwrap_or(usual);
        let provider = self
            .availability
            .free_soonest(wanted, &settings.fallback, self.now);

        // A model's name means something only to the provider that it was given for.
        let mut model = None;
        if provider == wanted && wanted == usual {
            model = role.and_then(|role| role.model.as_deref());
        }
        if provider == wanted && *wanted == settings.default_provider {
            model = model.or(settings.model.as_deref());
        }
        (provider, model)
    }
}
