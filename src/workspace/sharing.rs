//! Giving a worktree what the owner has and no commit holds: dependencies, builds, data and settings.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::{Repo, generated};
use super::{files, items};
use crate::events::CommitId;

/// The most that is copied of what is neither a dependency nor a build.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// How a worktree gets the owner's files.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Only safe while every command has a view, in which a file is copied before it is written.
    HardLinks,
    Copies,
}

/// Gives `worktree` the ignored files and the submodules of `lender`, except where `commit` has
/// something or an earlier lender has given something. Returns those that were too large to copy.
pub fn lend(
    lender: &Path,
    worktree: &Path,
    commit: &CommitId,
    how: Sharing,
) -> Result<Vec<PathBuf>> {
    let repo = Repo::open(lender)?;
    let ignored = repo.ignored_paths()?;
    let mut paths = Vec::from_iter(
        ignored
            .iter()
            .map(|path| PathBuf::from(path.trim_end_matches('/'))),
    );
    paths.retain(|path| {
        !repo.is_in_the_way(commit, path) && items::look_at(worktree, path).is_none()
    });
    paths.extend(repo.submodule_paths()?);

    let can_link =
        how == Sharing::HardLinks && lender.metadata()?.dev() == worktree.metadata()?.dev();
    let how = if can_link {
        Sharing::HardLinks
    } else {
        Sharing::Copies
    };
    let mut room = MAX_COPIED_BYTES;
    let mut left_out = Vec::new();
    for path in paths {
        let (from, to) = (lender.join(&path), worktree.join(&path));
        let is_needed = path.ends_with("vendor")
            || generated::can_be_made_again(&path, true, |mark| from.join(mark).exists());
        if !can_link && !is_needed {
            let Some(left) = room_after(&from, room) else {
                left_out.push(path);
                continue;
            };
            room = left;
        }
        let shared = files::create_parent(&to).and_then(|()| share(&from, &to, how));
        shared.with_context(|| format!("cannot give the worktree {}", from.display()))?;
    }
    Ok(left_out)
}

/// `None` if the item does not fit.
fn room_after(item: &Path, room: u64) -> Option<u64> {
    let mut sizes = files::walk_all(item).filter_map(|entry| Some(entry.metadata().ok()?.len()));
    sizes.try_fold(room, u64::checked_sub)
}

fn share(from: &Path, to: &Path, how: Sharing) -> io::Result<()> {
    unless_out_of_reach(
        from.symlink_metadata()
            .and_then(|item| share_item(from, to, item.file_type(), how)),
    )
}

fn share_item(from: &Path, to: &Path, kind: fs::FileType, how: Sharing) -> io::Result<()> {
    if kind.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    if kind.is_file() {
        // Linux may refuse a link to another user's file.
        let is_linked = how == Sharing::HardLinks && fs::hard_link(from, to).is_ok();
        return if is_linked || to.exists() {
            Ok(())
        } else {
            items::copy_to(from, to)
        };
    }
    if !kind.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        // A submodule's file of that name would lead git to the owner's repository.
        if entry.file_name() != ".git" || kind.is_dir() {
            unless_out_of_reach(share_item(
                &entry.path(),
                &to.join(entry.file_name()),
                kind,
                how,
            ))?;
        }
    }
    Ok(())
}

/// The owner goes on working, and may have files that only a container can read.
fn unless_out_of_reach(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{AlreadyExists, NotFound, PermissionDenied};
    match result {
        Err(error) if matches!(error.kind(), AlreadyExists | NotFound | PermissionDenied) => Ok(()),
        other => other,
    }
}

/// Replaces every hard link in the worktree with a copy.
pub fn unlink(worktree: &Path) -> io::Result<()> {
    for entry in files::walk_all(worktree) {
        let file = entry.path();
        if file
            .symlink_metadata()
            .is_ok_and(|item| item.is_file() && item.nlink() > 1)
        {
            let copy = file.with_file_name(files::TEMPORARY);
            items::copy_to(file, &copy)?;
            fs::rename(copy, file)?;
        }
    }
    Ok(())
}
