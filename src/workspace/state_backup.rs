//! A backup of the logs and settings, as hard links in `.git`, for the time that a run is live.
//!
//! The owner's `git clean` deletes `.clk`, and so may a command that no sandbox keeps out of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::git::Repo;
use super::paths::{ProjectDir, RunDir};
use super::{files, items};
use crate::events::RunId;

/// The backup's folder of logs, each named after its run. A folder for each would cost several
/// times as much, at every start and end. All else lies as it does under `.clk`.
const LOGS: &str = "run-logs";

/// Stored projects may hold a backup under this name, so it cannot change.
pub fn backup_folder(repo: &Repo) -> PathBuf {
    repo.git_folder().join("clk-shelter")
}

/// Backs up only this run's log, and the settings. Earlier logs may be thousands, so they wait for
/// [`mend`].
pub fn begin(project: &ProjectDir, run: &RunDir) -> Result<()> {
    match Repo::existing(project.root())? {
        Some(repo) => back_up(project, &repo, vec![run.clone()]),
        None => Ok(()),
    }
}

/// Brings a live run's log back if it is gone, and backs it up if it is not yet. Returns whether
/// there is a repository to hold a backup.
pub fn mend(project: &ProjectDir, run: &RunDir) -> Result<bool> {
    let Some(repo) = Repo::existing(project.root())? else {
        return Ok(false);
    };
    if !run.log().exists() {
        restore(project, &repo)?;
    }
    create(project, &repo)?;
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
    back_up(project, repo, project.runs()?)
}

fn back_up(project: &ProjectDir, repo: &Repo, runs: Vec<RunDir>) -> Result<()> {
    let backup = backup_folder(repo);
    let mut links = Vec::new();
    for run in runs {
        links.push((run.log(), backup.join(LOGS).join(&**run.id())));
    }
    for file in files_under(&project.path("config")) {
        let link = backup.join(file.strip_prefix(project.path(""))?);
        links.push((file, link));
    }
    for (file, link) in links {
        match link_if_missing(&file, &link) {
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
        let relative = file.strip_prefix(&backup)?;
        let original = match relative.strip_prefix(LOGS) {
            Ok(run) => project.run(&RunId::new(run.display().to_string())).log(),
            Err(_) => project.path(relative),
        };
        link_if_missing(&file, &original).context("cannot bring back the log")?;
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

/// Gives a file a second name. Usually the folder is there, so the link is tried first.
fn link_if_missing(file: &Path, link: &Path) -> io::Result<()> {
    let mut linked = fs::hard_link(file, link);
    if matches!(&linked, Err(error) if error.kind() == io::ErrorKind::NotFound) {
        files::create_parent(link)?;
        linked = fs::hard_link(file, link);
    }
    match linked {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
