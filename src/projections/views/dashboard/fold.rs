//! What the dashboard remembers of a log, beside the kernel's state.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{
    AgentName, Assignment, Authorship, CallOutcome, CommitterOutcome, Effect, Ending, Envelope,
    Event, FailureReason, Job, Outcome, Purpose, RelPath, Remedy, RequestId, RunSpec, TaskId, Time,
    Trip, WatchdogVerdict,
};
use crate::kernel::State;
use crate::projections::views::timeline::{Line, Narrator};
use crate::projections::words;

/// A fold over one run's log. Its methods give the parts of the screen.
#[derive(Default)]
pub struct Dashboard {
    pub state: State,
    /// The progress lines, and each call, so that its prompt can be opened.
    pub entries: Vec<LogEntry>,
    narrator: Narrator,
    /// In the order of casting, so that no card moves.
    pub(super) agents: Vec<AgentRecord>,
    /// When each live task began, on the run's own clock.
    pub(super) began_ms: BTreeMap<TaskId, u64>,
    /// The run's commits that have not been reverted or undone, and the files that they changed.
    pub(super) commits: Vec<StandingCommit>,
    pub(super) files: BTreeSet<RelPath>,
    /// The watchdog's latest trip, until the owner has spoken or the work has got past it.
    pub(super) trip: Option<Trip>,
}

/// A line of the dashboard's log.
#[derive(Clone, Serialize, JsonSchema)]
pub struct LogEntry {
    pub line: Line,
    pub mark: Mark,
}

/// The sign before a line of the log, which makes the main events easy to find.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    Routine,
    Plain,
    Began,
    Committed,
    Accepted,
    Failed,
}

/// All that the dashboard knows beside the log. The front end supplies it.
#[derive(Clone, Default)]
pub struct Moment {
    pub now: Time,
    /// Whether a process is working on the run.
    pub live: bool,
    /// The latest lines of each reply that is arriving.
    pub streaming: Vec<(RequestId, String)>,
}

/// Whether an agent is at work, or else how its last task went.
#[derive(Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentActivity {
    #[default]
    Idle,
    Working,
    Done,
    Failed,
}

/// What an agent has done so far.
#[derive(Default)]
pub struct AgentRecord {
    pub name: AgentName,
    /// That of its latest call.
    pub model: Option<String>,
    /// The time of its tasks that have ended.
    pub worked_ms: u64,
    pub last_task: Option<TaskId>,
    /// How that task ended, and the same in words.
    pub last_activity: AgentActivity,
    pub last_result: String,
}

/// A commit of the run's that is still in effect.
pub struct StandingCommit {
    task: Option<TaskId>,
    paths: Vec<RelPath>,
}

impl Dashboard {
    pub fn apply(&mut self, envelope: &Envelope) {
        let event = &envelope.event;
        // The state forgets a task when it ends.
        let ended = match event {
            Event::TaskEnded { task, .. } => self.state.tasks.get(task),
            _ => None,
        };
        let ended = ended.map(|task| task.assignment.clone());
        self.state.apply(envelope);
        match event {
            Event::RunStarted(spec) => self.add_roster(spec),
            Event::RoleCast { role, .. } => {
                self.agent_mut(&role.name);
            }
            Event::TaskStarted(assignment) => {
                let now_ms = self.state.spending.active_ms;
                self.began_ms.insert(assignment.task.clone(), now_ms);
            }
            Event::Requested { effect, .. } if let Some(call) = effect.call() => {
                self.agent_mut(&call.agent).model = Some(words::model(&call.prompt));
            }
            Event::TaskEnded { ending, .. } if let Some(assignment) = &ended => {
                self.end_task(assignment, ending)
            }
            Event::Completed {
                id,
                outcome: Outcome::Committer(CommitterOutcome::Reverted { .. }),
            } => self.forget_commits(&id.task),
            Event::Undone { task, .. } => self.undo(task),
            Event::Judged(WatchdogVerdict::Trip(trip)) => self.trip = Some(trip.clone()),
            Event::OwnerSaid { .. } | Event::Resumed { .. } => self.trip = None,
            _ => {}
        }
        self.add_commits(event);
        self.add_entry(envelope);
    }

    fn add_roster(&mut self, spec: &RunSpec) {
        // A loop leaves the rest of the roster idle.
        if matches!(spec.job, Job::Loop(_)) {
            self.agent_mut(&AgentName::ralph());
            return;
        }
        for role in &spec.roster {
            self.agent_mut(&role.name);
        }
    }

    fn end_task(&mut self, assignment: &Assignment, ending: &Ending) {
        let now_ms = self.state.spending.active_ms;
        let began_ms = self.began_ms.remove(&assignment.task).unwrap_or(now_ms);
        let Some(name) = &assignment.agent else {
            return;
        };
        if ending.is_accepted() && !name.is_chief() {
            self.trip.take_if(|trip| trip.remedy == Remedy::Park);
        }
        let (activity, result) = task_result(assignment, ending);
        let agent = self.agent_mut(name);
        agent.worked_ms += now_ms - began_ms;
        agent.last_task = Some(assignment.task.clone());
        agent.last_activity = activity;
        agent.last_result = result;
    }

    fn undo(&mut self, task: &TaskId) {
        self.forget_commits(task);
        for agent in &mut self.agents {
            if agent.last_task.as_ref() == Some(task) {
                agent.last_activity = AgentActivity::Idle;
                agent.last_result = format!("the owner undid {task}");
            }
        }
    }

    fn add_commits(&mut self, event: &Event) {
        // An undo's own commit is no work of the run.
        if matches!(event, Event::Undone { .. }) {
            return;
        }
        let Some(update) = event.branch_update() else {
            return;
        };
        for commit in &update.commits {
            if commit.work_of == Authorship::Run {
                let paths = commit.changes.iter().map(|change| change.path.clone());
                self.files.extend(paths.clone());
                self.commits.push(StandingCommit {
                    task: event.task().cloned(),
                    paths: paths.collect(),
                });
            }
        }
    }

    fn forget_commits(&mut self, task: &TaskId) {
        self.commits
            .retain(|commit| commit.task.as_ref() != Some(task));
        let paths = self.commits.iter().flat_map(|commit| &commit.paths);
        self.files = paths.cloned().collect();
    }

    fn add_entry(&mut self, envelope: &Envelope) {
        let event = &envelope.event;
        let is_call = matches!(
            event,
            Event::Requested {
                effect: Effect::Call(_),
                ..
            }
        );
        let line = if is_call {
            Some(self.narrator.line(envelope, &self.state))
        } else {
            self.narrator.progress_line(envelope, &self.state)
        };
        if let Some(line) = line {
            let mark = mark(event);
            self.entries.push(LogEntry { line, mark });
        }
    }

    /// Adds the agent if it is new.
    fn agent_mut(&mut self, name: &AgentName) -> &mut AgentRecord {
        let place = self.place_of(name).unwrap_or(self.agents.len());
        if place == self.agents.len() {
            self.agents.push(AgentRecord {
                name: name.clone(),
                ..AgentRecord::default()
            });
        }
        &mut self.agents[place]
    }

    /// Where the agent's card is among the others.
    pub fn place_of(&self, name: &AgentName) -> Option<usize> {
        self.agents.iter().position(|agent| agent.name == *name)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn title(&self) -> String {
        words::title(&self.state)
    }

    pub fn is_running(&self, moment: &Moment) -> bool {
        moment.live && !self.is_empty() && self.state.ended().is_none()
    }

    /// The run's own clock, which goes on between events while the run does.
    pub(super) fn active_ms(&self, moment: &Moment) -> u64 {
        let logged_ms = self.state.spending.active_ms;
        if self.is_running(moment) {
            logged_ms + moment.now.ms_since(self.state.now)
        } else {
            logged_ms
        }
    }
}

fn mark(event: &Event) -> Mark {
    match event {
        Event::Requested { .. } => Mark::Routine,
        Event::Completed { outcome, .. } => match outcome {
            Outcome::Agent(CallOutcome::Replied(_)) => Mark::Routine,
            Outcome::Committer(CommitterOutcome::Committed(_)) => Mark::Committed,
            _ => Mark::Plain,
        },
        Event::TaskStarted(_) => Mark::Began,
        Event::TaskEnded { ending, .. } if ending.is_accepted() => Mark::Accepted,
        Event::TaskEnded { .. } => Mark::Failed,
        _ => Mark::Plain,
    }
}

/// A veto, or an experiment that measured no gain, is work well done.
fn task_result(assignment: &Assignment, ending: &Ending) -> (AgentActivity, String) {
    use AgentActivity::{Done, Failed, Idle};

    let is_iteration = matches!(assignment.purpose, Purpose::Iteration { .. });
    let is_stage = assignment.purpose == Purpose::Stage;
    let reason = ending.reason();
    match ending {
        Ending::Accepted(_) if is_iteration => (Done, format!("kept: {reason}")),
        Ending::Accepted(_) if is_stage => (Done, format!("delivered {}", assignment.task.stage)),
        Ending::Accepted(_) => (Done, reason.to_string()),
        Ending::Failed(FailureReason::Short, _) if is_iteration => {
            (Done, format!("not kept: {reason}"))
        }
        Ending::Failed(FailureReason::Blocked | FailureReason::OutOfBudget, _) if is_iteration => {
            (Done, reason.to_string())
        }
        Ending::Failed(FailureReason::Veto, _) => (Done, format!("sent back: {reason}")),
        Ending::Failed(FailureReason::Dropped, _) => (Idle, reason.to_string()),
        Ending::Failed(..) => (Failed, reason.to_string()),
    }
}
