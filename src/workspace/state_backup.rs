//! A backup of the logs and settings, as hard links in `.git`, for the time that a run is live.
//!
//! The owner's `git clean` deletes `.clk`, and so may a command that no sandbox keeps out of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::git::Repo;
use super::paths::{ProjectDir, RunDir};
use super::{files, items};

/// Stored projects may hold a backup under this name, so it cannot change.
pub fn backup_folder(repo: &Repo) -> PathBuf {
    repo.git_folder().join("clk-shelter")
}

/// Brings a live run's log back if it is gone, and backs it up if it is not yet. Returns whether
/// there is a repository to hold a backup.
pub fn mend(project: &ProjectDir, run: &RunDir) -> Result<bool> {
    let Some(repo) = Repo::existing(project.root())? else {
        return Ok(false);
    };
    if run.log().exists() {
        create(project, &repo)?;
    } else {
        restore(project, &repo)?;
    }
    Ok(true)
}

/// For the end of a run. A setting that the owner has deleted meanwhile stays deleted.
pub fn finish(project: &ProjectDir, run: &RunDir) -> Result<()> {
    let Some(repo) = Repo::existing(project.root())? else {
        return Ok(());
    };
    if !run.log().exists() {
        restore(project, &repo)?;
    }
    Ok(items::remove(&backup_folder(&repo))?)
}

/// Links the logs and the owner's settings. Everything else is a projection.
pub fn create(project: &ProjectDir, repo: &Repo) -> Result<()> {
    let state = project.path("");
    let backup = backup_folder(repo);
    let runs = project.runs()?;
    let logs = runs.iter().map(RunDir::log);
    for file in logs.chain(files_under(&project.path("config"))) {
        match link_if_missing(&file, &state, &backup) {
            Err(error) if cannot_hold_links(&error) => break,
            // The projector and the owner go on working, and a file may be gone since it was
            // listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            linked => linked.context("cannot back up the log")?,
        }
    }
    Ok(())
}

/// A linked worktree, for one, can be on another disk than its `.git`.
fn cannot_hold_links(error: &io::Error) -> bool {
    use io::ErrorKind::{CrossesDevices, PermissionDenied, Unsupported};
    matches!(
        error.kind(),
        CrossesDevices | Unsupported | PermissionDenied
    )
}

/// Puts back what is missing, and returns whether there is a backup. It is safe beside a live run.
pub fn restore(project: &ProjectDir, repo: &Repo) -> Result<bool> {
    let backup = backup_folder(repo);
    if !backup.exists() {
        return Ok(false);
    }
    project.create()?;
    for file in files_under(&backup) {
        link_if_missing(&file, &backup, &project.path("")).context("cannot bring back the log")?;
    }
    Ok(true)
}

/// Puts back what is missing, and removes the backup. Only the holder of the checkout's lock may.
pub fn restore_and_remove(project: &ProjectDir, repo: &Repo) -> Result<()> {
    if restore(project, repo)? {
        fs::remove_dir_all(backup_folder(repo))?;
    }
    Ok(())
}

/// Leaves out a write that is under way. Its temporary file is about to be renamed, and would then
/// seem to be missing and be put back.
fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file() && !path.ends_with(files::TEMPORARY))
}

/// Gives a file under `from` a second name, at the same place under `to`.
fn link_if_missing(file: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let link = to.join(file.strip_prefix(from).map_err(io::Error::other)?);
    if link.exists() {
        return Ok(());
    }
    if let Some(folder) = link.parent() {
        fs::create_dir_all(folder)?;
    }
    match fs::hard_link(file, link) {
        // Another thread was at the same work.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
