//! Where the parts of a chart lead.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{Assignment, Purpose, Seq, StageId, TaskId};

/// The addresses of a run's events. Each is `None` if there is no such place to go to.
pub trait Links {
    fn row(&self, seq: Seq) -> Option<String>;

    fn task(&self, task: &TaskId) -> Option<String>;

    /// The start of the stage's latest attempt.
    fn stage(&self, stage: &StageId) -> Option<String>;

    fn metric_baseline(&self) -> Option<String>;
}

/// The rows that the timeline has drawn. Charts get their links here, so each has its target.
#[derive(Default)]
pub struct Targets {
    rows: BTreeSet<Seq>,
    /// The tasks whose start has a row.
    tasks: BTreeSet<TaskId>,
    latest_attempts: BTreeMap<StageId, TaskId>,
    metric_baseline: Option<TaskId>,
}

impl Targets {
    /// Returns the id that the row must have.
    pub fn add_row(&mut self, seq: Seq) -> String {
        self.rows.insert(seq);
        row_id(seq)
    }

    /// Returns the id that the task's first row must hold.
    pub fn add_task(&mut self, assignment: &Assignment) -> String {
        let task = &assignment.task;
        self.tasks.insert(task.clone());
        self.latest_attempts
            .insert(task.stage.clone(), task.clone());
        if assignment.purpose == Purpose::MetricBaseline {
            self.metric_baseline = Some(task.clone());
        }
        task_id(task)
    }
}

impl Links for Targets {
    fn row(&self, seq: Seq) -> Option<String> {
        self.rows
            .contains(&seq)
            .then(|| format!("#{}", row_id(seq)))
    }

    fn task(&self, task: &TaskId) -> Option<String> {
        self.tasks
            .contains(task)
            .then(|| format!("#{}", task_id(task)))
    }

    fn stage(&self, stage: &StageId) -> Option<String> {
        self.task(self.latest_attempts.get(stage)?)
    }

    fn metric_baseline(&self) -> Option<String> {
        self.task(self.metric_baseline.as_ref()?)
    }
}

fn row_id(seq: Seq) -> String {
    format!("e{seq}")
}

fn task_id(task: &TaskId) -> String {
    match task.attempt {
        1 => format!("stage-{}", task.stage),
        attempt => format!("attempt-{attempt}-{}", task.stage),
    }
}
