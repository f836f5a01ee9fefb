//! Getting the repository ready for a run, and recording how the run found it.

use std::fs;

use anyhow::{Context, Result};
use git2::{Repository, RepositoryInitOptions};

use super::refs::{is_run_branch, run_branch};
use super::repo::{Repo, commit_id, first_parents, oid};
use super::stamp::Stamp;
use super::{generated, stamp};
use crate::events::settings::Branching;
use crate::events::{Authorship, CommitId, File, RefName, RelPath, RepoBaseline};
use crate::faults;
use crate::workspace::files;
use crate::workspace::paths::ProjectDir;
use crate::workspace::secrets::Secrets;

/// The reflog of a run's branch names its base after this, for a redo to read.
const CUT_FROM: &str = "clk: cut from ";

/// Opens the project's repository, making one if there is none.
pub fn init(project: &ProjectDir) -> Result<Repo> {
    let git_folder = project.root().join(".git");
    if !git_folder.exists() {
        // It is made elsewhere and then moved, so that a kill leaves none or a whole one.
        let staging = project.path("new-repository");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        let mut options = RepositoryInitOptions::new();
        options.initial_head("main").external_template(false);
        let git = Repository::init_opts(&staging, &options)?;
        let exclude = git.path().join("info/exclude");
        files::replace(&exclude, generated::ignore_file().as_bytes())?;
        faults::point("repository made")?;
        fs::rename(staging.join(".git"), git_folder)?;
        fs::remove_dir(staging)?;
    }
    Repo::open(project.root())
}

/// Gives the repository a first commit and the run its branch, as far as they need one.
///
/// The baseline holds a copy of each uncommitted file for which `needs_original` is true.
pub fn survey(
    repo: &Repo,
    branching: Branching,
    needs_original: impl Fn(&RelPath) -> bool,
    secrets: &Secrets,
    stamp: &Stamp,
) -> Result<RepoBaseline> {
    if repo.head().is_err() {
        make_first_commit(repo, secrets, stamp)?;
    }
    let head = repo.head_commit()?;
    let parent = head.parent_id(0).ok().map(commit_id);
    let start = repo.update_since(parent.as_ref(), stamp)?;
    if let Some(first) = start.commits.first() {
        repo.sync_index(first.changes.iter().map(|change| &change.path))?;
    }
    let base_branch = choose_branch(repo, branching, stamp)?;

    let mut dirty = repo.dirty_paths()?;
    let has_files = !dirty.is_empty() || !head.tree()?.is_empty();
    dirty.retain(needs_original);
    Ok(RepoBaseline {
        has_files,
        uncommitted_originals: read_loggable(repo, dirty, secrets),
        ignored: repo.ignored_paths()?,
        branch: repo.branch()?.context("HEAD is detached")?,
        base_branch,
        start,
        shelf: None,
    })
}

fn make_first_commit(repo: &Repo, secrets: &Secrets, stamp: &Stamp) -> Result<()> {
    let found = read_loggable(repo, repo.dirty_paths()?, secrets);
    let mut edits = Vec::new();
    for (path, file) in &found {
        edits.push((path, repo.store(path, Some(file))?));
    }
    let message = "[owner] Start the project";
    let first = repo.create_commit(None, &edits, message, stamp, Authorship::Owner)?;
    let branch = repo.branch()?.context("HEAD is detached")?;
    repo.git.reference(&branch, first, false, "clk: start")?;
    faults::point("first commit")?;
    Ok(())
}

/// Those of the files that can be read and hold no secret.
fn read_loggable(repo: &Repo, paths: Vec<RelPath>, secrets: &Secrets) -> Vec<(RelPath, File)> {
    let mut found = Vec::new();
    for path in paths {
        if let Ok(Some(file)) = files::read(&repo.root, &path)
            && !secrets.found_in(&file.content)
        {
            found.push((path, file));
        }
    }
    found
}

/// Returns what the run's own branch was cut from, if it gets one.
fn choose_branch(repo: &Repo, branching: Branching, stamp: &Stamp) -> Result<Option<RefName>> {
    let own = run_branch(&stamp.run);
    let head = repo.head_commit()?;
    let base = match repo.branch()? {
        Some(current) if current == own => return repo.base_of(&own),
        Some(_) if branching == Branching::Current => return Ok(None),
        // An earlier run's branch. That run has asked about the history, which may be long.
        Some(current) if is_run_branch(&current) && repo.base_of(&current)?.is_some() => current,
        Some(_) if is_all_by_clk(&head) => return Ok(None),
        Some(current) => current,
        None => RefName::new(commit_id(head.id()).short()),
    };
    repo.cut_branch(&own, &commit_id(head.id()), &base)
        .context(
            "cannot make the run's branch; pass --set git.branch=current to work on this one",
        )?;
    faults::point("branch made")?;
    repo.git.set_head(&own)?;
    Ok(Some(base))
}

impl Repo {
    /// Points a run's branch at `start`, and records what that was cut from.
    pub fn cut_branch(&self, own: &RefName, start: &CommitId, base: &RefName) -> Result<()> {
        self.git
            .reference(own, oid(start)?, true, &format!("{CUT_FROM}{base}"))?;
        Ok(())
    }

    /// What a run's branch was cut from.
    pub fn base_of(&self, branch: &RefName) -> Result<Option<RefName>> {
        for entry in self.git.reflog(branch)?.iter() {
            if let Ok(Some(message)) = entry.message()
                && let Some(base) = message.strip_prefix(CUT_FROM)
            {
                return Ok(Some(RefName::new(base)));
            }
        }
        Ok(None)
    }
}

/// Whether the owner has no history here that a run should keep off.
fn is_all_by_clk(head: &git2::Commit) -> bool {
    first_parents(head.clone()).all(|commit| {
        commit
            .message()
            .is_ok_and(|message| message.contains(stamp::TRAILER))
    })
}
