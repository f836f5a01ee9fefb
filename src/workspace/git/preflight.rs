//! What is checked of a repository before a run changes anything.

use std::fs;
use std::path::Path;

use anyhow::Result;
use git2::RepositoryState;

use super::generated::list_files;
use super::repo::{Repo, unreadable};
use crate::error::usage;
use crate::events::settings::Branching;
use crate::workspace::files;
use crate::workspace::paths::enclosing_repository;

/// A folder that has no commits and more than this is probably not the project that its owner
/// meant.
const MAX_FIRST_COMMIT_FILES: usize = 20_000;
const MAX_FIRST_COMMIT_BYTES: u64 = 256 << 20;

/// Refuses a repository that a run could not handle. Returns what the owner should know of it.
pub fn preflight(root: &Path, branching: Branching) -> Result<Vec<String>> {
    let Some(repo) = Repo::existing(root)?.filter(|repo| repo.head().is_ok()) else {
        require_small_first_commit(root)?;
        return Ok(Vec::from_iter(second_repository(root)));
    };
    repo.git.index().map_err(|error| unreadable(root, &error))?;
    require_nothing_in_progress(&repo)?;
    if branching == Branching::Current {
        require_usable_branch(&repo)?;
    }
    notices(&repo)
}

/// What to say before a repository is made in `root`, if another one holds that folder.
pub fn second_repository(root: &Path) -> Option<String> {
    let top = enclosing_repository(root).filter(|top| *top != root)?;
    let is_ignored = Repo::open(top).is_ok_and(|repo| {
        root.strip_prefix(top)
            .is_ok_and(|folder| repo.is_ignored(folder, true))
    });
    (!is_ignored).then(|| {
        format!(
            "this folder is inside the repository at {}, and gets a second one of its own; to work \
             in the first, remove .git and .clk here and pass --in-repo",
            top.display()
        )
    })
}

fn require_small_first_commit(root: &Path) -> Result<()> {
    let paths = list_files(root, "");
    let sizes = paths
        .iter()
        .filter_map(|path| Some(fs::symlink_metadata(root.join(&**path)).ok()?.len()));
    // A larger file would not be committed.
    let sizes = sizes.filter(|size| *size <= files::MAX_FILE_BYTES);
    if paths.len() <= MAX_FIRST_COMMIT_FILES && sizes.sum::<u64>() <= MAX_FIRST_COMMIT_BYTES {
        return Ok(());
    }
    Err(usage(
        format!(
            "{} has no commits, and holds more than clk puts in a first one \
             ({MAX_FIRST_COMMIT_FILES} files or {} MiB)",
            root.display(),
            MAX_FIRST_COMMIT_BYTES >> 20
        ),
        "run clk in the project's own folder, or run `git init` and commit what belongs to it",
    ))
}

fn require_nothing_in_progress(repo: &Repo) -> Result<()> {
    let operation = match repo.git.state() {
        RepositoryState::Clean if repo.git.index()?.has_conflicts() => {
            return Err(usage(
                "the index has unresolved conflicts",
                "resolve those that `git status` lists",
            ));
        }
        RepositoryState::Clean => return Ok(()),
        RepositoryState::Bisect => {
            return Err(usage("a bisect is in progress", "run `git bisect reset`"));
        }
        RepositoryState::Merge => "merge",
        RepositoryState::Revert | RepositoryState::RevertSequence => "revert",
        RepositoryState::CherryPick | RepositoryState::CherryPickSequence => "cherry-pick",
        _ => "rebase",
    };
    Err(usage(
        format!("a {operation} is in progress"),
        format!("finish it, or run `git {operation} --abort`"),
    ))
}

/// For a run that is to commit on the owner's own branch.
fn require_usable_branch(repo: &Repo) -> Result<()> {
    let hint = "let the run have its own branch, with --set git.branch=auto";
    if signs_commits(repo)? {
        return Err(usage("commit signing is on, and clk cannot sign", hint));
    }
    if repo.branch()?.is_none() {
        return Err(usage("HEAD is detached", hint));
    }
    Ok(())
}

fn notices(repo: &Repo) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    if signs_commits(repo)? {
        notices.push(
            "commit signing is on, but clk's commits are unsigned; \
             merge them with `git merge --squash` to sign the result",
        );
    }
    if has_commit_hooks(repo)? {
        notices.push("clk runs no git hooks; put their checks in --validate");
    }
    let attributes = fs::read_to_string(repo.root.join(".gitattributes"));
    if attributes.is_ok_and(|rules| rules.contains("filter=lfs")) {
        notices.push("agents cannot change files that are in Git LFS");
    }
    if repo.root.join(".gitmodules").exists() {
        notices.push("agents cannot change submodules");
    }
    Ok(notices.into_iter().map(str::to_owned).collect())
}

fn signs_commits(repo: &Repo) -> Result<bool> {
    Ok(repo
        .git
        .config()?
        .get_bool("commit.gpgsign")
        .unwrap_or(false))
}

fn has_commit_hooks(repo: &Repo) -> Result<bool> {
    let folder = match repo.git.config()?.get_path("core.hooksPath") {
        Ok(configured) => repo.root.join(configured),
        Err(_) => repo.git.commondir().join("hooks"),
    };
    Ok(folder.join("pre-commit").exists() || folder.join("commit-msg").exists())
}
