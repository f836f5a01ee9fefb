//! Which commands run on a Ray cluster.

use anyhow::Result;

use super::mail::{Delivery, Request};
use crate::events::settings::ExecutorKind;
use crate::events::{Command, CommandKind, Job};
use crate::exec::ray::Cluster;
use crate::kernel::{RunPhase, State};

/// Whether the command is a loop's gate or metric, in a run that has a cluster for those.
pub fn runs_on_cluster(state: &State, command: &Command) -> bool {
    let is_in_loop = matches!(state.job, Job::Loop(_)) || state.phase == RunPhase::Refining;
    let is_check = matches!(command.kind, CommandKind::Gate | CommandKind::Metric);
    // A trial's tests are compared by name with those of a run on this machine.
    state.settings.executor.kind == ExecutorKind::Ray
        && is_in_loop
        && is_check
        && (command.trial.is_none() || command.is_repeat())
}

/// Whether the run has left jobs on a cluster. They outlast its process.
pub fn has_jobs(state: &State) -> bool {
    let mut commands = state
        .open_requests()
        .filter_map(|open| open.effect.command());
    commands.any(|command| runs_on_cluster(state, command))
}

/// For a run that is not live.
pub async fn stop_jobs(state: &State, cluster: &Cluster) -> Result<()> {
    for open in state.open_requests() {
        if let Some(command) = open.effect.command()
            && runs_on_cluster(state, command)
        {
            let stamp = Request::new((), open, Delivery::Again).stamp(state);
            cluster.stop(stamp.key(), command).await?;
        }
    }
    Ok(())
}
