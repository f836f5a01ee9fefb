//! How far the work has come: its steps, the watchdog's counters and the loop's chart.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::fold::{Dashboard, Moment};
use crate::events::{ProofStatus, Purpose};
use crate::kernel::{Experiment, Number, Progress, Standing, Task, watchdog};
use crate::projections::words;
use crate::projections::words::first_line;

/// A requirement, a stage, an iteration, or any other task that an agent is working on.
#[derive(Serialize, JsonSchema)]
pub struct Step {
    #[serde(serialize_with = "by_name")]
    #[schemars(with = "String")]
    pub progress: Progress,
    pub name: String,
    /// Its agent, or its measurement.
    pub note: String,
}

/// The watchdog's counters for the task that is nearest to tripping it.
#[derive(Serialize, JsonSchema)]
pub struct Watch {
    pub idle_turns: usize,
    pub allowed: u32,
    pub turns_left: u64,
    pub ms_left: u64,
}

/// A loop's experiments, for a small chart.
#[derive(Serialize)]
pub struct LoopChart {
    pub title: String,
    /// Each measurement, from the baseline on, and whether it was kept.
    pub points: Vec<(Option<f64>, bool)>,
    pub caption: String,
}

impl Step {
    fn new(progress: Progress, name: &str, note: &str) -> Self {
        Self {
            progress,
            name: first_line(name),
            note: first_line(note),
        }
    }

    fn of_requirement(standing: &Standing) -> Self {
        let progress = match standing.status {
            status if status.is_met() => Progress::Accepted,
            ProofStatus::Unmet => Progress::Failed,
            _ => Progress::Pending,
        };
        let name = format!("{} {}", standing.requirement.id, standing.requirement.text);
        Self::new(progress, &name, standing.status.name())
    }

    fn of_experiment(experiment: &Experiment) -> Self {
        let progress = if experiment.is_kept() {
            Progress::Accepted
        } else {
            Progress::Abandoned
        };
        let name = format!("{} {}", experiment.label(), experiment.hypothesis);
        let metric = experiment.metric.map(|value| Number(value).to_string());
        Self::new(progress, &name, &metric.unwrap_or_default())
    }
}

impl Dashboard {
    pub fn steps(&self) -> Vec<Step> {
        let state = &self.state;
        let mut steps = Vec::from_iter(state.standings().iter().map(Step::of_requirement));
        for stage in state.stages.all() {
            steps.push(Step::new(stage.progress, &stage.spec.id, &stage.spec.agent));
        }
        steps.extend(state.refinement.experiments.iter().map(Step::of_experiment));
        for task in state.tasks.values() {
            if *task.purpose() != Purpose::Stage
                && let Some(agent) = &task.assignment.agent
            {
                steps.push(Step::new(Progress::Running, &task.id().stage, agent));
            }
        }
        steps
    }

    pub fn watch(&self, moment: &Moment) -> Option<Watch> {
        if !self.state.settings.watchdog.enabled || !self.is_running(moment) {
            return None;
        }
        self.state
            .tasks
            .values()
            .filter(|task| task.assignment.agent.is_some())
            .map(|task| self.watch_of(task, moment))
            .max_by_key(|watch| (watch.idle_turns, Reverse(watch.ms_left)))
    }

    fn watch_of(&self, task: &Task, moment: &Moment) -> Watch {
        let state = &self.state;
        let leeway = watchdog::leeway(state, task);
        let call = task
            .open
            .as_ref()
            .filter(|open| open.effect.call().is_some());
        let answering_ms = call.map_or(0, |call| moment.now.ms_since(call.working_since()));
        Watch {
            idle_turns: state.exchanges.idle_turns(&task.assignment.exchange),
            allowed: state.settings.watchdog.catch_budget,
            turns_left: leeway.turns,
            ms_left: leeway.answering_ms.saturating_sub(answering_ms),
        }
    }

    pub fn chart(&self) -> Option<LoopChart> {
        let refinement = &self.state.refinement;
        let experiments = &refinement.experiments;
        let baseline = refinement.baseline.map(|baseline| baseline.value);
        let mut points = Vec::new();
        if baseline.is_some() {
            points.push((baseline, true));
        }
        points.extend(
            experiments
                .iter()
                .map(|tried| (tried.metric, tried.is_kept())),
        );
        if points.is_empty() {
            return None;
        }
        let mode = experiments.last().map_or("loop", |last| last.mode.name());
        let most = words::most_iterations(&self.state.settings);
        let of_most = most.map(|most| format!("/{most}")).unwrap_or_default();
        let kept = experiments.iter().filter(|tried| tried.is_kept()).count();
        let caption = match baseline.zip(refinement.best()) {
            Some((first, best)) => format!("{} → {}, {kept} kept", Number(first), Number(best)),
            None => format!("{kept} kept"),
        };
        Some(LoopChart {
            title: format!("{mode} {}{of_most}", refinement.iterations()),
            points,
            caption,
        })
    }
}

fn by_name<S: Serializer>(progress: &Progress, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(progress.name())
}
