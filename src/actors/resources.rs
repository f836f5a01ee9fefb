//! What all of a run's actors share.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{broadcast, mpsc};

use super::journal_handle::JournalHandle;
use super::mail::{Batch, Request};
use crate::agents::Providers;
use crate::checks::{Background, Guard};
use crate::events::settings::WebhookFormat;
use crate::events::{Receiver, RefName, RequestId, TaskId, Text};
use crate::exec::process::Runner;
use crate::exec::ray::Cluster;
use crate::kernel::{State, Task};
use crate::log::store::Store;
use crate::workspace::git::{Stamp, Worktree};
use crate::workspace::paths::{Checkout, ProjectDir, RunDir};
use crate::workspace::secrets::Secrets;

/// What a run's actors are given. All that changes is in the log.
pub struct Resources {
    pub project: ProjectDir,
    pub run: RunDir,
    /// The tree that the run works in.
    pub checkout: Checkout,
    /// For reading. Only the journal's [`LogWriter`] appends.
    pub store: Arc<Store>,
    pub providers: Providers,
    pub secrets: Secrets,
    pub runner: Runner,
    pub background: Background,
    pub cluster: Option<Arc<Cluster>>,
    /// The commands' `PATH`.
    pub path_var: String,
    /// Where notifications go.
    pub receivers: BTreeMap<Receiver, Text>,
    pub webhook_format: WebhookFormat,
    pub journal: JournalHandle,
    /// Every committed batch, for the screen.
    pub audience: mpsc::UnboundedSender<Batch>,
    /// Replies as they arrive. These are not messages: the channel is lossy, and nothing is logged.
    pub stream: broadcast::Sender<(RequestId, String)>,
}

impl Resources {
    /// `None` if the task works in the run's own checkout.
    pub(super) fn worktree(&self, task: &Task) -> Option<Worktree> {
        task.worktree
            .is_some()
            .then(|| Worktree::of(&self.run, task.id()))
    }

    /// Ends the processes that have lived from one of the task's requests to the next.
    pub(super) fn release(&self, task: &TaskId) {
        self.providers.release(task);
        self.background.release(task);
    }

    /// What may not be changed or committed on `branch`.
    pub(super) fn guard(&self, state: &State, branch: &RefName) -> Result<Guard> {
        Guard::of_run(state, branch.clone(), self.secrets.clone())
    }
}

impl<R> Request<R> {
    /// What marks the request's commits, refs and processes as its own.
    pub fn stamp(&self, state: &State) -> Stamp {
        Stamp {
            run: state.run.clone(),
            request: self.id.to_string(),
            at: self.at,
        }
    }

    /// A task cannot end while it has a request open, so only a bug makes this fail.
    pub fn task<'a>(&self, state: &'a State) -> Result<&'a Task> {
        let task = state.tasks.get(&self.id.task);
        task.with_context(|| format!("request {} has outlived its task", self.id))
    }
}
