//! What a command holds from before it looks at the last run until its own has ended.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Runtime;

use super::worktree::{self, Filling};
use crate::actors::now;
use crate::agents::Providers;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::app::signals::StopSignals;
use crate::config::{Config, Override};
use crate::error::usage;
use crate::events::{CommitId, RunId, Settings};
use crate::exec::process;
use crate::log::Redact;
use crate::workspace::lock::FileLock;
use crate::workspace::paths::{Checkout, RunDir};
use crate::workspace::run_worktree::RunWorktree;
use crate::workspace::secrets::Secrets;

/// The right to run agents in the owner's tree, with the settings and the runtime to do so. While
/// it exists, no other clk changes that tree or the log of a run that works there.
pub struct Session<'a> {
    pub project: &'a Project,
    pub overrides: Vec<Override>,
    /// With the overrides.
    pub config: Config,
    pub providers: Providers,
    pub secrets: Secrets,
    pub signals: StopSignals,
    pub runtime: Runtime,
    pub checkout_lock: FileLock,
}

impl<'a> Session<'a> {
    pub fn open(
        project: &'a Project,
        overrides: Vec<Override>,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let config = project.config(&overrides, observer)?;
        let providers = Providers::new(&config)?;
        // Git and the log block their threads, so there must be some to spare on a small machine.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(4)
            .enable_all()
            .build()?;
        // Before the lock is taken, since `clk stop` signals a holder that has no socket yet.
        let signals = runtime.block_on(async { StopSignals::listen() })?;
        Ok(Self {
            project,
            overrides,
            secrets: Secrets::new(config.secret_values()),
            config,
            providers,
            signals,
            runtime,
            checkout_lock: project.lock_checkout()?,
        })
    }

    /// Makes the run's worktree whole, if it has one.
    pub fn prepare_worktree(
        &self,
        settings: &Settings,
        head: Option<&CommitId>,
        lenders: Vec<PathBuf>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let Some(own) = RunWorktree::of(&self.project.dir)? else {
            return Ok(());
        };
        end_survivors(&self.project.dir.checkout())?;
        let filling = Filling {
            config: &self.config,
            settings,
            head,
            lenders,
        };
        worktree::prepare(self.project, &own, filling, observer)
    }

    pub fn redactor(&self) -> Redact {
        let secrets = self.secrets.clone();
        Arc::new(move |text| secrets.redact(text))
    }

    /// Whether a run that began now would call no model.
    pub fn is_dry_run(&self) -> bool {
        self.providers
            .is_dry_run(&self.config.settings.default_provider)
    }

    /// Its id sorts after every other run's, even if the clock has gone back.
    pub fn next_run(&self) -> Result<RunDir> {
        let dir = &self.project.dir;
        if let Some(only) = dir.worktree_run() {
            if only.log().exists() {
                return Err(usage(
                    format!("this worktree belongs to run {}", only.id()),
                    "begin another with `clk run --worktree \"IDEA\"`",
                ));
            }
            return Ok(only);
        }
        let by_clock = RunId::beginning(now(), None);
        let id = match dir.each_run()?.next_back() {
            Some(last) if *last.id() >= by_clock => RunId::new(format!("{}0", last.id())),
            _ => by_clock,
        };
        Ok(dir.run(&id))
    }
}

/// Returns once nothing that a run started in the checkout is left. The caller holds its lock.
pub fn end_survivors(checkout: &Checkout) -> Result<()> {
    let children_lock = checkout.children_lock();
    if !children_lock.exists() {
        return Ok(());
    }
    process::end_survivors(checkout.root(), &children_lock)
}
