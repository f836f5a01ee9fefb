//! The project that a command works in, its locks, and the way to its runs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::observer::{Notice, Observer};
use crate::config::{Config, Env, Override};
use crate::error::usage;
use crate::events::RunId;
use crate::trace;
use crate::workspace::git::Repo;
use crate::workspace::lock::FileLock;
use crate::workspace::paths::{LOG_FILE, ProjectDir, RunDir, enclosing_repository};
use crate::workspace::secrets::Secrets;
use crate::workspace::{lock, state_backup};

/// The name of the run that began or was resumed last.
pub const LAST_RUN: &str = "last";

/// A project's folder, and the environment that its settings and commands start from.
#[derive(Clone)]
pub struct Project {
    pub dir: ProjectDir,
    pub env: Env,
}

impl Project {
    /// The project that the current folder is in.
    pub fn find() -> Result<Self> {
        let env = process_env();
        let here = env::current_dir().context("the current folder is gone")?;
        let dir = ProjectDir::find(&here, env.get("HOME").map(Path::new))?;
        Ok(Self { dir, env })
    }

    /// The repository that the current folder is in, with that folder as the one to work on.
    pub fn enclosing() -> Result<Self> {
        let here = env::current_dir().and_then(fs::canonicalize);
        let here = here.context("the current folder is gone")?;
        let top = enclosing_repository(&here).ok_or_else(|| {
            usage(
                "this folder is not inside a repository",
                "leave out --in-repo",
            )
        })?;
        let mut project = Self::at(top.to_owned());
        let folder = here.strip_prefix(top)?.display().to_string();
        project.env.insert("CLK_GIT_FOLDER".to_owned(), folder);
        Ok(project)
    }

    /// The project in exactly this folder.
    pub(super) fn at(root: PathBuf) -> Self {
        Self {
            dir: ProjectDir::new(root),
            env: process_env(),
        }
    }

    /// The same, for a run in a worktree.
    pub fn with_dir(&self, dir: ProjectDir) -> Self {
        Self {
            dir,
            env: self.env.clone(),
        }
    }

    /// The project of the owner's own checkout, which this is unless it is a run's in a worktree.
    pub fn owners(&self) -> Self {
        self.with_dir(ProjectDir::new(self.dir.owners_root()))
    }

    pub fn root(&self) -> &Path {
        self.dir.root()
    }

    /// Loads the settings, tells of their warnings, and keeps their secrets out of `errors.log`.
    pub fn config(&self, overrides: &[Override], observer: &mut dyn Observer) -> Result<Config> {
        let config = Config::load(self.dir.owners_root(), &self.env, overrides)?;
        for warning in &config.warnings {
            observer.notice(Notice::Warning(warning.clone()));
        }
        self.trace_to_file(Secrets::new(config.secret_values()));
        Ok(config)
    }

    /// The environment, less every variable that holds a key.
    pub(super) fn commands_env(&self, config: &Config) -> Env {
        let secrets = Secrets::new(config.withheld_values());
        let hidden = config.secret_variables();
        let mut env = self.env.clone();
        env.retain(|name, value| !hidden.contains(name) && !secrets.has_key(value.as_bytes()));
        env
    }

    /// Sends this process's errors and panics to `errors.log`.
    pub fn trace_to_file(&self, secrets: Secrets) {
        let redact = move |text: &str| secrets.redact(text).into_owned();
        trace::send_to_file(self.dir.path("logs/errors.log"), redact);
    }

    /// Makes this process the one that may change the owner's tree and the files under `.clk`, and
    /// clears up after a holder that was killed.
    pub(super) fn lock_checkout(&self) -> Result<FileLock> {
        self.try_lock_checkout()?.ok_or_else(busy)
    }

    /// As [`Self::lock_checkout`], but `None` if another process has the lock.
    pub(super) fn try_lock_checkout(&self) -> Result<Option<FileLock>> {
        self.dir.create()?;
        let Some(lock) = FileLock::acquire(&self.dir.checkout().lock())? else {
            return Ok(None);
        };
        if let Some(repo) = Repo::existing(self.root())? {
            if let Some(killed) = lock.abandoned() {
                repo.clear_stale_locks(killed, killed)?;
            }
            state_backup::restore_and_remove(&self.dir, &repo)?;
        }
        Ok(Some(lock))
    }

    /// Makes this process the one that may write to the run's log.
    pub(super) fn lock_run(&self, run: &RunDir) -> Result<FileLock> {
        FileLock::acquire(&run.lock())?.ok_or_else(busy)
    }

    /// Whether some clk is at work in the owner's tree, so that no other can be.
    pub fn is_busy(&self) -> bool {
        lock::holder(&self.dir.checkout().lock()).is_some()
    }

    /// Whether a process is working on the run.
    pub fn is_live(&self, run: &RunDir) -> bool {
        lock::holder(&run.lock()).is_some() || self.is_live_in_first_release(run)
    }

    /// The first release locks only the checkout, and works on the last run.
    pub(super) fn is_live_in_first_release(&self, run: &RunDir) -> bool {
        let is_last = || matches!(self.last_run(), Ok(Some(last)) if last.id() == run.id());
        !run.lock().exists() && self.is_busy() && is_last()
    }

    /// The run that began or was resumed last.
    pub fn last_run(&self) -> Result<Option<RunDir>> {
        let mut newest = self.dir.each_run()?.next_back();
        if newest.is_none() && self.restore_logs()? {
            newest = self.dir.each_run()?.next_back();
        }
        let resumed = fs::read_to_string(self.dir.current()).ok();
        let resumed = resumed
            .filter(|id| !id.contains('/'))
            .map(|id| self.dir.run(&RunId::new(id)));
        Ok(resumed.filter(|run| run.log().is_file()).or(newest))
    }

    /// A run that died while its command had deleted `.clk` has left the logs in their backup.
    fn restore_logs(&self) -> Result<bool> {
        match Repo::existing(self.root()) {
            Ok(Some(repo)) => state_backup::restore(&self.dir, &repo),
            _ => Ok(false),
        }
    }

    /// `name` is an id, the start of one, or [`LAST_RUN`].
    pub fn run(&self, name: &str) -> Result<RunDir> {
        if name == LAST_RUN {
            let none = || {
                usage(
                    "this project has no runs",
                    "start one with `clk run \"IDEA\"`",
                )
            };
            return self.last_run()?.ok_or_else(none);
        }
        let mut matching = self.dir.runs()?;
        matching.retain(|run| run.id().starts_with(name));
        let problem = match &matching[..] {
            [only] => return Ok(only.clone()),
            [first, ..] if **first.id() == *name => return Ok(first.clone()),
            [] => format!("there is no run {name}"),
            _ => format!("several runs begin with {name}"),
        };
        Err(usage(problem, "`clk runs` lists them"))
    }

    /// `name` is a run's, as for [`Self::run`], or else a log file or a folder that holds one.
    pub fn log(&self, name: &str) -> Result<PathBuf> {
        let files = [PathBuf::from(name), Path::new(name).join(LOG_FILE)];
        match files.into_iter().find(|file| file.is_file()) {
            Some(file) if name != LAST_RUN => Ok(file),
            _ => Ok(self.run(name)?.log()),
        }
    }

    /// Whether the log is that of a live run of this project.
    pub fn is_live_log(&self, log: &Path) -> bool {
        let runs = self.dir.runs().unwrap_or_default();
        runs.iter().any(|run| run.log() == log && self.is_live(run))
    }
}

fn busy() -> anyhow::Error {
    usage(
        "a run is live in this project",
        "see it with `clk status`, or end it with `clk stop`",
    )
}

/// Less the variables that are not text.
fn process_env() -> Env {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}
