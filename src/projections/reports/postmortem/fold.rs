//! What a postmortem gathers from the log, beside the kernel's state.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{
    AgentName, ApplierOutcome, Command, CommandKind, CommitId, Effect, Ending, Envelope, Event,
    Outcome, RelPath, ReworkCause, TaskId, Trip, WatchdogVerdict,
};
use crate::kernel::{Progress, State};
use crate::projections::tracker::{TaskRecord, TaskTracker};
use crate::projections::words::{self, first_line, short_list};

/// A fold over one run's log, from which its report and its closing summary are made.
#[derive(Default)]
pub struct Postmortem {
    tracker: TaskTracker,
    pub(super) findings: Findings,
}

/// What happened in the run so far.
#[derive(Default)]
pub struct Findings {
    /// The accepted work that still stands.
    pub landed: Vec<LandedWork>,
    pub reverted: Vec<String>,
    pub trips: Vec<String>,
    pub catches: BTreeMap<AgentName, Catches>,
    pub resumes: u32,
    /// The failed commands of each live task. They are self-catches if the task is accepted.
    failed_commands: BTreeMap<TaskId, u32>,
}

/// An accepted task that builds.
pub struct LandedWork {
    task: TaskId,
    pub description: String,
    pub commits: usize,
    pub files: BTreeSet<RelPath>,
}

/// The faults that were found in one agent's work.
#[derive(Clone, Copy, Default)]
pub struct Catches {
    /// Failed checks and commands that the agent mended.
    pub own: u32,
    /// Faults that qa, the final gate or the watchdog had to find.
    pub outside: u32,
}

impl Postmortem {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let record = self.tracker.follow(envelope, state);
        let findings = &mut self.findings;
        match &envelope.event {
            Event::Completed {
                outcome: Outcome::Applier(outcome),
                ..
            } if let Some(record) = record => findings.note_command(record, outcome, state),
            Event::TaskEnded { ending, .. } if let Some(record) = record => {
                findings.note_ending(record, ending, state)
            }
            Event::Undone { task, update } => findings.note_undo(task, &update.head, state),
            Event::ReworkOrdered {
                cause: ReworkCause::Gate | ReworkCause::Veto,
                stage,
            } => findings.catches_of(&stage.agent).outside += 1,
            Event::Judged(WatchdogVerdict::Trip(trip)) => findings.note_trip(trip, record, state),
            Event::Resumed { .. } => findings.resumes += 1,
            _ => {}
        }
    }
}

impl Findings {
    fn note_command(&mut self, record: &TaskRecord, outcome: &ApplierOutcome, state: &State) {
        let task = record.id();
        match outcome {
            ApplierOutcome::Ran(report) if record.builds && !report.exit.is_success() => {
                let command = record.effect().and_then(Effect::command);
                // A metric is no check, and some trials are meant to fail.
                let is_agents_own = |command: &Command| {
                    let task = state.tasks.get(task);
                    command.kind != CommandKind::Metric
                        && task.is_some_and(|task| task.is_judged_by(command))
                };
                if command.is_none_or(is_agents_own) {
                    *self.failed_commands.entry(task.clone()).or_default() += 1;
                }
            }
            ApplierOutcome::CutOff {
                kept_as: Some(name),
                ..
            } => {
                let entry = format!("{task}: a command was cut off\nkept as {name}");
                self.reverted.push(entry);
            }
            _ => {}
        }
    }

    fn note_ending(&mut self, record: &TaskRecord, ending: &Ending, state: &State) {
        let task = record.id();
        let failed_commands = self.failed_commands.remove(task).unwrap_or_default();
        if ending.is_accepted() && record.builds {
            if let Some(agent) = record.agent() {
                self.catches_of(agent).own += failed_commands;
            }
            self.landed.push(LandedWork::of(record, ending, state));
        } else if let Some(name) = &record.kept_as {
            let reason = first_line(ending.reason());
            let entry = format!("{task}: {reason}\nkept as {name}");
            self.reverted.push(entry);
        }
    }

    fn note_undo(&mut self, task: &TaskId, commit: &CommitId, state: &State) {
        // A stage that only checked the undone work is pending again too.
        let was_only_a_check = |work: &LandedWork| {
            let stage = state.stages.get(&work.task.stage);
            work.commits == 0 && stage.is_some_and(|stage| stage.progress == Progress::Pending)
        };
        self.landed
            .retain(|work| work.task != *task && !was_only_a_check(work));
        let entry = format!("{task}: undone by the owner in {}", commit.short());
        self.reverted.push(entry);
    }

    fn note_trip(&mut self, trip: &Trip, record: Option<&TaskRecord>, state: &State) {
        let entry = format!("event {}: {}", state.seq, words::trip(trip));
        self.trips.push(entry);
        // The task that began the exchange may have ended.
        let stage = state.stages.get(&trip.exchange.0.stage);
        let stages_agent = stage.map(|stage| &stage.spec.agent);
        if let Some(agent) = record.and_then(TaskRecord::agent).or(stages_agent) {
            self.catches_of(agent).outside += 1;
        }
    }

    fn catches_of(&mut self, agent: &AgentName) -> &mut Catches {
        self.catches.entry(agent.clone()).or_default()
    }
}

impl LandedWork {
    fn of(record: &TaskRecord, ending: &Ending, state: &State) -> Self {
        let task = record.id();
        let mut experiments = state.refinement.experiments.iter();
        let what = match experiments.rfind(|experiment| experiment.task == *task) {
            Some(experiment) => first_line(&experiment.hypothesis),
            None if record.files.is_empty() => "no files".to_owned(),
            None => short_list(&record.files),
        };
        let mut origin = record.agent().map_or("clk", |agent| agent).to_owned();
        if record.commits > 0 {
            origin += &format!(", {}", state.head.short());
        }
        let proof = first_line(ending.reason());
        Self {
            task: task.clone(),
            description: format!("{task} ({origin}): {what}\n{proof}"),
            commits: record.commits,
            files: record.files.clone(),
        }
    }
}
