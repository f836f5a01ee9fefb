//! Trials outside any run: in the sandbox, and in a scratch copy that lasts as long as the bench.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::app::runs::worktree;
use crate::checks::{Meter, Scratch, close_after_trial, open_view};
use crate::config::Config;
use crate::events::{Assessment, Command, CommandReport, RepoBaseline, RunId, Snapshot, Text};
use crate::exec::RequestKey;
use crate::exec::process::Runner;
use crate::kernel::proof::{self, Case, HeldBack, Trial, Trials};
use crate::text::headline;
use crate::workspace::Vault;
use crate::workspace::git::Repo;
use crate::workspace::secrets::Secrets;

/// What it takes to try commands on commits of one project, with its dependencies.
pub struct Bench<'a> {
    project: &'a Project,
    config: &'a Config,
    runner: Runner,
    runtime: Runtime,
    folder: TempDir,
}

impl<'a> Bench<'a> {
    pub fn new(
        project: &'a Project,
        config: &'a Config,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let sandbox = worktree::sandbox(project, &config.settings)?;
        if !sandbox.is_confining() {
            observer.notice(Notice::Unconfined(sandbox.describe()));
        }
        let folder = tempfile::tempdir().context("cannot create a scratch folder; check TMPDIR")?;
        let env = project.commands_env(config);
        let runner = Runner::new(
            project.root(),
            &folder.path().join("children"),
            sandbox,
            env,
        );
        Ok(Self {
            project,
            config,
            runner,
            runtime: Runtime::new()?,
            folder,
        })
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.config.secret_values())
    }

    /// Runs each trial that the case needs. `junit` are the globs of the gate's reports.
    pub fn assess(
        &self,
        case: &Case,
        baseline: &RepoBaseline,
        junit: &[Text],
        observer: &mut dyn Observer,
    ) -> Result<Assessment> {
        let mut trials = Trials::default();
        loop {
            let trial = match proof::assess(case, &trials, HeldBack::Run) {
                ControlFlow::Continue(assessment) => return Ok(assessment),
                ControlFlow::Break(trial) => trial,
            };
            let report = self.try_out(&trial, baseline, junit, observer)?;
            if let Some(lacking) = &report.measured.lacks
                && trial.tree.commit == case.commit
            {
                let lacking = headline(lacking, 100);
                observer.notice(Notice::Warning(format!(
                    "that found no {lacking}; install the project's dependencies, and run this command again"
                )));
            }
            trials.record(&trial.line, &trial.tree, &report);
        }
    }

    pub fn try_out(
        &self,
        trial: &Trial,
        baseline: &RepoBaseline,
        junit: &[Text],
        observer: &mut dyn Observer,
    ) -> Result<CommandReport> {
        let Trial {
            kind, line, tree, ..
        } = trial;
        observer.notice(Notice::Running(format!(
            "running `{}` on {}",
            headline(line, 100),
            tree.commit.short()
        )));
        let command = Command {
            kind: *kind,
            line: line.clone(),
            timeout_s: self.config.settings.commands.timeout_s,
            before: Snapshot::default(),
            trial: Some(tree.clone()),
            is_background: false,
        };
        let name = format!("verify-{}", std::process::id());
        let vault = Vault::of(&Repo::open(self.project.root())?);
        let view = self.runner.has_views().then(|| vault.view(&name));
        let runner = match &view {
            Some(view) => open_view(view, &self.runner, vec![vault.folder().to_owned()])?,
            None => self.runner.clone(),
        };
        let scratch = Scratch {
            checkout: self.project.root(),
            copy: self.folder.path().join("copy"),
            runner: &runner,
            baseline,
        };
        let key = RequestKey {
            run: &RunId::new(name),
            request: "verify",
        };
        let never = CancellationToken::new();
        let tried = self
            .runtime
            .block_on(scratch.try_out(key, &command, tree, junit, &never))?;
        view.iter().try_for_each(close_after_trial)?;
        let mut report = tried.context("the command was cancelled")?;
        Meter::new(&self.config.settings.metric, &self.secrets()).measure(&command, &mut report);
        Ok(report)
    }
}
