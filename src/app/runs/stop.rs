//! Stopping a run from another process.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::offline::OfflineLog;
use super::{cluster, steer};
use crate::app::control::ControlMessage;
use crate::app::control::client::{Connection, Receipt};
use crate::app::ledger::Ledger;
use crate::app::logs::state_of;
use crate::app::lookup::{all_runs, locate};
use crate::app::observer::Observer;
use crate::app::project::{LAST_RUN, Project};
use crate::events::backlog::BacklogEvent;
use crate::events::{Event, RunId, Status, StopWhen};
use crate::exec::process;
use crate::workspace::lock::{self, FileLock};
use crate::workspace::run_worktree::WorktreeRuns;

/// A run that has not logged the order by then gets SIGTERM.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);
/// Children get KILL after 3 s. A run that is still there after this is stuck, and is killed too.
const END_WITHIN: Duration = Duration::from_secs(7);
const POLL: Duration = Duration::from_millis(10);

/// How to stop the last run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopRequest {
    pub when: StopWhen,
    /// Where to stop the Ray jobs of a run that was killed, if not at its own address.
    pub ray_address: Option<String>,
}

/// What came of a stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stopped {
    NoRun,
    /// The order is logged, and the run is still at work.
    AfterStep,
    /// The run and all that it started are gone.
    Now(RunId),
    WasNotRunning(RunId, Status),
    /// So are the backlog's night and its runs.
    Night,
    NightAfterItems,
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRun => write!(f, "There is no run to stop."),
            Self::Night => write!(
                f,
                "The backlog is stopped. `clk backlog run` goes on with it."
            ),
            Self::NightAfterItems => write!(
                f,
                "The backlog will stop when its running items have finished."
            ),
            Self::Now(run) if let Some(item) = run.item() => write!(
                f,
                "Item {item} is stopped. The next `clk backlog run` goes on with it."
            ),
            Self::AfterStep => write!(f, "The run will stop when its current step has finished."),
            Self::Now(run) => write!(f, "Run {run} is stopped. `clk resume` goes on with it."),
            Self::WasNotRunning(run, status) => {
                write!(f, "Run {run} is not running: it is {status}.")
            }
        }
    }
}

/// Stops all that is at work in the project, or else its last run.
pub fn stop_all(
    project: &Project,
    request: &StopRequest,
    observer: &mut dyn Observer,
) -> Result<Vec<Stopped>> {
    let mut stopped = Vec::from_iter(stop_night(project, request.when)?);
    let mut live = all_runs(project)?;
    live.retain(|run| {
        run.project()
            .worktree_run()
            .is_some_and(|run| run.id().item().is_none())
            && project.is_live(run)
    });
    for run in live {
        stopped.push(stop(
            &project.with_dir(run.project().clone()),
            request.clone(),
            observer,
        )?);
    }
    if project.is_busy() {
        stopped.push(stop(project, request.clone(), observer)?);
    } else if stopped.is_empty() {
        stopped.push(stop(
            &locate(project, LAST_RUN)?.0,
            request.clone(),
            observer,
        )?);
    }
    Ok(stopped)
}

/// `None` if no night is at work.
pub fn stop_night(project: &Project, when: StopWhen) -> Result<Option<Stopped>> {
    let Some(runs) = WorktreeRuns::of(&project.dir) else {
        return Ok(None);
    };
    let Some(pid) = lock::holder(&runs.night_lock()) else {
        return Ok(None);
    };
    if when == StopWhen::AfterStep {
        Ledger::open(&project.dir)?.log(BacklogEvent::WindDownOrdered)?;
        return Ok(Some(Stopped::NightAfterItems));
    }
    let _ = kill_process(pid, Signal::TERM);
    // Its runs get their own time first, and die with it.
    await_end(&runs.night_lock(), pid, END_WITHIN * 2)?;
    Ok(Some(Stopped::Night))
}

/// Stops the project's last run.
pub fn stop(
    project: &Project,
    request: StopRequest,
    observer: &mut dyn Observer,
) -> Result<Stopped> {
    if request.when == StopWhen::AfterStep
        && let Some(run) = project.last_run()?.filter(|run| project.is_live(run))
        && steer::tell_if_live(project, &run, &ControlMessage::StopAfterStep)?
    {
        return Ok(Stopped::AfterStep);
    }
    let checkout = project.dir.checkout();
    let holder = lock::holder(&checkout.lock());
    if let Some(pid) = holder {
        end_process(project, pid)?;
    }
    let Some(run) = project.last_run()? else {
        return Ok(Stopped::NoRun);
    };
    let _lock = wait_for_checkout(project)?;
    process::end_survivors(checkout.root(), &checkout.children_lock())?;
    // A run that was killed has left it behind.
    let _ = fs::remove_file(run.socket());
    let state = state_of(&run.log())?;
    if state.status().is_none() {
        // It crashed. Without the order, a script that retries `clk run` would start it again.
        let mut log = OfflineLog::open(project, &run, state.clone())?;
        log.append(Event::StopOrdered(StopWhen::Now))?;
        log.close()?;
    }
    cluster::stop_jobs(project, &state, request.ray_address, observer)?;
    let run = run.id().clone();
    Ok(match state.status() {
        Some(status) if status.is_final() || holder.is_none() => {
            Stopped::WasNotRunning(run, status)
        }
        _ => Stopped::Now(run),
    })
}

/// Returns once the process has let go of the checkout. One that is starting, stuck or of the first
/// release does not answer on the socket, and gets signals instead.
fn end_process(project: &Project, pid: Pid) -> Result<()> {
    let checkout_lock = project.dir.checkout().lock();
    if !order_stop(project) && lock::holder(&checkout_lock) == Some(pid) {
        let _ = kill_process(pid, Signal::TERM);
    }
    await_end(&checkout_lock, pid, END_WITHIN)
}

/// Returns once the process has let go of the lock. After `patience`, it is killed.
fn await_end(lock: &Path, pid: Pid, patience: Duration) -> Result<()> {
    let asked = Instant::now();
    while lock::holder(lock) == Some(pid) {
        let waited = asked.elapsed();
        ensure!(
            waited <= patience * 2,
            "process {} does not end, even when killed",
            pid.as_raw_nonzero()
        );
        if waited > patience {
            let _ = kill_process(pid, Signal::KILL);
        }
        thread::sleep(POLL);
    }
    Ok(())
}

/// Another stop may have waited for the same run, and be clearing up after it.
fn wait_for_checkout(project: &Project) -> Result<FileLock> {
    let began = Instant::now();
    while began.elapsed() < END_WITHIN {
        if let Some(lock) = project.try_lock_checkout()? {
            return Ok(lock);
        }
        thread::sleep(POLL);
    }
    project.lock_checkout()
}

/// Returns whether the last run has logged the order.
fn order_stop(project: &Project) -> bool {
    let Ok(Some(run)) = project.last_run() else {
        return false;
    };
    Connection::open(&run.socket()).is_some_and(|connection| {
        let receipt = connection.send(ControlMessage::Stop, ANSWER_WITHIN);
        matches!(receipt, Ok(Receipt::Logged))
    })
}
