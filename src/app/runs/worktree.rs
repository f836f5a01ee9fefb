//! Getting a run's own worktree ready, and giving its space back.

use std::path::PathBuf;
use std::{fs, thread, time};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::actors::now;
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::checks::{close_after_setup, open_view};
use crate::config::{Config, Env, Tools};
use crate::error::usage;
use crate::events::{Command, CommandKind, CommitId, RefName, RunId, Settings, Snapshot};
use crate::exec::process::Runner;
use crate::exec::sandbox::Sandbox;
use crate::exec::{CommandEnd, Matcher, RequestKey};
use crate::kernel::State;
use crate::text::{abridged, list};
use crate::workspace::git::{Repo, run_branch};
use crate::workspace::paths::{ProjectDir, names_in};
use crate::workspace::run_worktree::{RunWorktree, WorktreeRuns};
use crate::workspace::{Vault, files, items};

/// The project of a new run, whose branch is cut from the owner's present commit.
pub fn reserve(owner: &Project) -> Result<Project> {
    let no_commit = || {
        usage(
            "a worktree needs a git repository with a commit",
            "make one, or leave out --worktree",
        )
    };
    let repo = Repo::existing(owner.dir.owners_root())?.ok_or_else(no_commit)?;
    let (base, start) = owners_place(owner, &repo)?.ok_or_else(no_commit)?;
    reserve_at(owner, &repo, &start, base)
}

/// The project of a fork, whose branch is cut from where another run's was.
pub fn reserve_from(project: &Project, past: &State) -> Result<Project> {
    let repo = Repo::open(project.dir.owners_root())?;
    let base = past
        .repo_baseline
        .as_ref()
        .and_then(|baseline| baseline.base_branch.clone());
    reserve_at(project, &repo, &past.head, base)
}

fn reserve_at(
    owner: &Project,
    repo: &Repo,
    start: &CommitId,
    base: Option<RefName>,
) -> Result<Project> {
    let runs = WorktreeRuns::of(&owner.dir).context("the repository is gone")?;
    let run = loop {
        let run = RunId::beginning(now(), None);
        if runs.reserve(&run)? {
            break run;
        }
        thread::sleep(time::Duration::from_millis(1));
    };
    let base = base.unwrap_or_else(|| RefName::new(start.short()));
    repo.cut_branch(&run_branch(&run), start, &base)
        .context("cannot make the run's branch")?;
    Ok(owner.with_dir(runs.project(&run)))
}

/// The owner's branch, unless HEAD is detached, and their commit. While a run works in their
/// checkout, those are the ones that it began on. `None` if there is no commit.
pub fn owners_place(owner: &Project, repo: &Repo) -> Result<Option<(Option<RefName>, CommitId)>> {
    let branch = repo.branch()?;
    if let Some(branch) = branch.as_ref().filter(|_| owner.is_busy())
        && let Some(base) = repo.base_of(branch)?
        && let Some(tip) = repo.tip_of(&base)
    {
        return Ok(Some((Some(base), tip)));
    }
    Ok(repo.head().ok().map(|head| (branch, head)))
}

/// For a run that did not get as far as its log. It leaves nothing.
pub fn abandon(project: &Project) -> Result<()> {
    let has_log = project
        .dir
        .worktree_run()
        .is_some_and(|run| run.log().exists());
    if let Some(worktree) = RunWorktree::of(&project.dir)?.filter(|_| !has_log) {
        worktree.remove()?;
        worktree.owner().delete_ref(worktree.branch())?;
        items::remove(&project.dir.path(""))?;
    }
    Ok(())
}

/// Gives a new run the roles, prompts and saved workflows of the owner's, or of another run.
pub fn copy_roles(from: &ProjectDir, to: &ProjectDir) -> Result<()> {
    let mut paths = vec!["config/agents.json".to_owned()];
    for folder in ["prompts", "config/workflows"] {
        paths.extend(
            names_in(&from.path(folder))?
                .iter()
                .map(|name| format!("{folder}/{name}")),
        );
    }
    for path in paths {
        let file = from.path(&path);
        if file.is_file() && !file.is_symlink() {
            files::replace(&to.path(&path), &fs::read(file)?)?;
        }
    }
    Ok(())
}

/// The sandbox for the project's commands.
pub fn sandbox(project: &Project, settings: &Settings) -> Result<Sandbox> {
    let Some(worktree) = RunWorktree::of(&project.dir)? else {
        return Sandbox::choose(&settings.sandbox, project.root(), &project.env);
    };
    // A relative path among them is the owner's, which the worktree may not have yet.
    let mut wanted = settings.sandbox.clone();
    wanted
        .writable
        .retain(|path| path.starts_with(['/', '~']) || project.root().join(&**path).exists());
    Ok(Sandbox::choose(&wanted, project.root(), &project.env)?.with_alias(worktree.alias()?))
}

/// The environment of the project's commands.
pub fn commands_env(project: &Project, config: &Config, sandbox: &Sandbox) -> Env {
    let mut env = project.commands_env(config);
    if project.dir.worktree_run().is_some() && !sandbox.has_views() {
        // An editable install names the owner's checkout. This comes before it.
        let mut folders = Vec::from(
            [project.root().join("src"), project.root().to_owned()]
                .map(|folder| folder.display().to_string()),
        );
        folders.extend(env.remove("PYTHONPATH"));
        env.insert("PYTHONPATH".to_owned(), folders.join(":"));
    }
    env
}

pub fn what_is_unprotected(cause: &str) -> String {
    format!(
        "commands get no view of their own ({cause}), so whatever names your checkout by its path, \
         such as a virtual environment's scripts, leads there and not to the worktree"
    )
}

/// What a worktree is to be made of.
pub struct Filling<'a> {
    pub config: &'a Config,
    pub settings: &'a Settings,
    /// Where its branch belongs, should that be gone.
    pub head: Option<&'a CommitId>,
    /// Worktrees whose packages come before the owner's.
    pub lenders: Vec<PathBuf>,
}

/// Makes the worktree whole, as far as it is not.
pub fn prepare(
    project: &Project,
    worktree: &RunWorktree,
    filling: Filling,
    observer: &mut dyn Observer,
) -> Result<()> {
    let Filling {
        config,
        settings,
        head,
        mut lenders,
    } = filling;
    let (owner, branch) = (worktree.owner(), worktree.branch());
    if owner.branch()?.as_ref() == Some(branch) {
        let name = branch.trim_start_matches("refs/heads/");
        return Err(usage(
            format!("you have {name} checked out, so the run cannot work on it"),
            "switch to another branch",
        ));
    }
    worktree.make_folder()?;
    let sandbox = sandbox(project, settings)?;
    let has_own_tools = config
        .providers
        .values()
        .any(|provider| provider.kind.is_program() && provider.tools == Some(Tools::Native));
    let can_link = sandbox.has_views() && !has_own_tools;
    if worktree.is_ready() {
        return worktree.take_up(can_link);
    }

    let commit = owner
        .tip_of(branch)
        .or(head.cloned())
        .with_context(|| format!("{branch} is gone"))?;
    lenders.push(owner.root().to_owned());
    let left_out = worktree.fill(&commit, &lenders, can_link)?;
    if !left_out.is_empty() {
        let paths = list(left_out.iter().take(5).map(|path| path.display()));
        observer.notice(Notice::Warning(format!(
            "too large to copy to the worktree: {paths}; workflow.setup can link them"
        )));
    }
    set_up(project, config, settings, sandbox)?;
    Ok(worktree.mark_ready(can_link)?)
}

/// Runs `workflow.setup`.
fn set_up(project: &Project, config: &Config, settings: &Settings, sandbox: Sandbox) -> Result<()> {
    let (Some(line), Some(run)) = (&settings.workflow.setup, project.dir.worktree_run()) else {
        return Ok(());
    };
    let mut env = commands_env(project, config, &sandbox);
    env.insert(
        "PROJECT_ROOT".to_owned(),
        project.dir.owners_root().display().to_string(),
    );
    let view = sandbox
        .has_views()
        .then_some(Vault::of(&Repo::open(project.root())?).view("setup"));
    let mut runner = Runner::new(
        project.root(),
        &project.dir.checkout().children_lock(),
        sandbox,
        env,
    );
    if let Some(view) = &view {
        runner = open_view(view, &runner, Vec::new())?;
    }
    let command = Command {
        kind: CommandKind::Setup,
        line: line.clone(),
        timeout_s: settings.commands.timeout_s,
        before: Snapshot::default(),
        trial: None,
        is_background: false,
    };
    let key = RequestKey {
        run: run.id(),
        request: "setup",
    };
    let never = CancellationToken::new();
    let running = runner.run(key, &command, Matcher::new(&[]), &never);
    if let CommandEnd::Finished(output) = tokio::runtime::Runtime::new()?.block_on(running)?
        && !output.exit.is_success()
    {
        let message = format!(
            "the worktree's set-up failed ({}):\n{}",
            output.exit,
            abridged(&output.text, 2000)
        );
        return Err(usage(message, "mend workflow.setup"));
    }
    view.iter().try_for_each(close_after_setup)
}

/// One that holds packages which its item needs stays until the item is closed.
pub fn remove_if_finished(project: &Project, state: &State) -> Result<()> {
    let is_needed = state.run.item().is_some() && state.proof.has_own_packages;
    match RunWorktree::of(&project.dir)? {
        Some(worktree) if state.is_finished() && state.tasks.is_empty() && !is_needed => {
            worktree.remove()
        }
        _ => Ok(()),
    }
}
