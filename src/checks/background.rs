//! The command that a task keeps running in the background, such as a dev server.
//!
//! It has a view that is thrown away, so it can cost the project nothing. A view does not follow
//! the files beneath it, so the command is started again whenever they have changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::task::block_in_place;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::intake::open_view;
use crate::events::{CommandReport, Digest, Exit, RunId, TaskId, Text};
use crate::exec::RequestKey;
use crate::exec::process::{ChildProcess, Runner};
use crate::exec::sandbox::View;
use crate::text::abridged;
use crate::workspace::items;

/// How long a command may take to open a port. One that opens none is waited for only once.
const READY_WITHIN: Duration = Duration::from_secs(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const SHOWN_BYTES: u64 = 8000;
const NO_VIEW: &str = "Nothing can run in the background here, since commands have no view of \
    their own. Start it in the command that needs it";

/// A task's background command, with all that starting it takes.
pub struct Service {
    pub task: TaskId,
    pub run: RunId,
    pub line: Text,
    pub runner: Runner,
    pub view: View,
    pub hidden: Vec<PathBuf>,
    /// Stands for the files as they are now.
    pub files: Digest,
}

/// The background commands of a run's tasks. They end when it is dropped.
pub struct Background {
    running: Mutex<BTreeMap<TaskId, Running>>,
    /// Those of tasks that have ended, until they are gone.
    leaving: TaskTracker,
}

impl Default for Background {
    fn default() -> Self {
        let leaving = TaskTracker::new();
        // Only a closed tracker can be waited for, and it still takes tasks.
        leaving.close();
        Self {
            running: Mutex::default(),
            leaving,
        }
    }
}

struct Running {
    process: ChildProcess,
    service: Service,
    has_listened: bool,
}

impl Background {
    /// Reports what it has printed once it listens on a port, has ended, or has had its time.
    pub async fn start(&self, service: Service) -> Result<CommandReport> {
        if !service.runner.has_views() {
            return Ok(CommandReport {
                remarks: vec![NO_VIEW.into()],
                ..CommandReport::new(Exit::Refused, "")
            });
        }
        self.stop(&service.task).await?;
        self.launch(service, READY_WITHIN).await
    }

    /// Makes `service` the one that runs for the task, on the present files. Returns a remark for
    /// the agent if it would not start.
    pub async fn ensure(&self, task: &TaskId, service: Option<Service>) -> Result<Option<Text>> {
        let Some(service) = service.filter(|service| service.runner.has_views()) else {
            self.stop(task).await?;
            return Ok(None);
        };
        let mut patience = READY_WITHIN;
        if let Some(running) = self.all().get(task) {
            if running.service.files == service.files {
                return Ok(None);
            }
            if !running.has_listened {
                patience = LOOK_INTERVAL;
            }
        }
        self.stop(task).await?;
        let report = self.launch(service, patience).await?;
        let output = abridged(&report.output, 2000);
        let remark = format!("The background command was started again, and failed:\n{output}");
        Ok((!report.exit.is_success()).then(|| remark.into()))
    }

    /// For a task that has ended.
    pub fn release(&self, task: &TaskId) {
        if let Some(running) = self.all().remove(task) {
            self.leaving.spawn(running.stop());
        }
    }

    /// It also waits for those that are leaving, which could still answer a check or hold a port.
    async fn stop(&self, task: &TaskId) -> Result<()> {
        self.leaving.wait().await;
        let running = self.all().remove(task);
        match running {
            Some(running) => running.stop().await,
            None => Ok(()),
        }
    }

    async fn launch(&self, service: Service, patience: Duration) -> Result<CommandReport> {
        let name = format!("background-{}.log", service.task.stage);
        let (log, output) = service.runner.scratch_file(&name)?;
        let runner =
            block_in_place(|| open_view(&service.view, &service.runner, service.hidden.clone()))?;
        let request = format!("{}/background", service.task);
        let key = RequestKey {
            run: &service.run,
            request: &request,
        };
        let process = match runner.start(key, &service.line, log).await? {
            Ok(process) => process,
            Err(unusable) => return Ok(CommandReport::new(unusable.exit, unusable.text)),
        };
        let mut running = Running {
            process,
            service,
            has_listened: false,
        };
        let exit = running.settle(patience).await?;

        let mut report = CommandReport::new(exit.unwrap_or(Exit::Code(0)), beginning(output)?);
        report.remarks.push(match exit {
            Some(_) => {
                "It has ended, and so has all that it started. To last, it must not end in `&`"
                    .into()
            }
            None => format!("It runs in the background. Its output goes to $TMPDIR/{name}").into(),
        });
        self.all().insert(running.service.task.clone(), running);
        Ok(report)
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<TaskId, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    /// Returns its exit if it has ended.
    async fn settle(&mut self, patience: Duration) -> Result<Option<Exit>> {
        let deadline = Instant::now() + patience;
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let exit = self.process.exit()?;
            self.has_listened = exit.is_some() || self.process.is_listening();
            if self.has_listened || Instant::now() >= deadline {
                return Ok(exit);
            }
        }
    }

    async fn stop(mut self) -> Result<()> {
        self.process.stop().await?;
        Ok(items::remove(self.service.view.folder())?)
    }
}

fn beginning(output: File) -> Result<String> {
    let mut bytes = Vec::new();
    output.take(SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
