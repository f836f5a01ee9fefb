//! A step of file actions: planned in memory, then written all or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::panic::{catch_unwind, resume_unwind};
use std::path::Path;

use anyhow::{Context, Result};

use super::git::Repo;
use super::items;
use super::rejection::Rejection;
use super::resolve::{Links, resolve};
use super::{browse, files};
use crate::events::{
    Change, Digest, File, FileAction, FileEdit, FileMode, Permissions, RawPath, RelPath,
};
use crate::faults;
use crate::protocol::edit;

/// Whether some of the changes may be on disk already.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    First,
    /// An earlier attempt may have been cut short.
    Redo,
}

/// What came of [`write`].
pub enum Written {
    All,
    /// The files are as they were.
    Nothing(Rejection),
}

/// Works out what the actions would change, with one change for each file. `seen` holds the
/// versions that the agent was shown, and `drafts` what it has written that is in no tree.
pub fn plan(
    repo: &Repo,
    actions: &[FileAction],
    seen: &BTreeMap<RelPath, Digest>,
    drafts: &[Change],
) -> Result<Vec<Change>, Rejection> {
    let mut batch = Batch {
        repo,
        seen,
        drafts,
        changes: Vec::new(),
    };
    for action in actions {
        let change = batch.change_for(action)?;
        let FileEdit::Move { to } = &action.edit else {
            apply_edit(repo.root(), change, &action.edit)?;
            continue;
        };
        let path = change.path.clone();
        let missing = || {
            Rejection::new(format!(
                "{path} does not exist.{}",
                browse::suggest_name(repo.root(), &path)
            ))
        };
        let file = change.after.take().ok_or_else(missing)?;
        let target = batch.change_for(&FileAction {
            path: to.clone(),
            edit: action.edit.clone(),
        })?;
        if target.after.replace(file).is_some() {
            return Err(Rejection::new(format!(
                "{to} already exists. Delete it first, if it is to go."
            )));
        }
    }
    let mut changes = batch.changes;
    changes.retain(|change| change.before != change.after);
    require_no_file_as_folder(&changes)?;
    Ok(changes)
}

/// The changes of the actions so far.
struct Batch<'a> {
    repo: &'a Repo,
    seen: &'a BTreeMap<RelPath, Digest>,
    drafts: &'a [Change],
    changes: Vec<Change>,
}

impl Batch<'_> {
    /// The change to the action's file, which the action may now add to.
    fn change_for(&mut self, action: &FileAction) -> Result<&mut Change, Rejection> {
        let path = target_of(self.repo, action)?;
        let at = match self.changes.iter().position(|change| change.path == path) {
            Some(at) => at,
            None => {
                let mut found = unchanged(self.repo.root(), &path)?;
                if let Some(draft) = self.drafts.iter().find(|draft| draft.path == path) {
                    found.before.clone_from(&draft.after);
                    found.after.clone_from(&draft.after);
                }
                self.changes.push(found);
                self.changes.len() - 1
            }
        };
        let change = &mut self.changes[at];
        // What an earlier action has deleted is gone by the agent's own word.
        if let (Some(file), Some(_)) = (&change.before, &change.after) {
            require_seen(&path, file, &action.edit, self.seen.get(&path))?;
        }
        Ok(change)
    }
}

/// The file as it is on disk, as a change that changes nothing.
pub(super) fn unchanged(root: &Path, path: &RelPath) -> Result<Change, Rejection> {
    let file = files::read(root, path)
        .map_err(|error| Rejection::new(format!("{path} cannot be changed: {error}.")))?;
    Ok(Change {
        path: path.clone(),
        before: file.clone(),
        after: file,
    })
}

fn target_of(repo: &Repo, action: &FileAction) -> Result<RelPath, Rejection> {
    let links = if matches!(action.edit, FileEdit::Delete | FileEdit::Move { .. }) {
        Links::Keep
    } else {
        Links::Follow
    };
    let path = resolve(repo.root(), &action.path, links)?;
    let target = repo.root().join(&*path);
    if action.path.ends_with('/') || (target.is_dir() && !target.is_symlink()) {
        return Err(Rejection::new(format!(
            "`{}` is a folder. Name a file.",
            action.path
        )));
    }
    if repo.is_in_other_repository(&path) {
        return Err(Rejection::new(format!(
            "{path} is inside a submodule or another repository, which clk leaves alone."
        )));
    }
    Ok(path)
}

fn apply_edit(root: &Path, change: &mut Change, edit: &FileEdit) -> Result<(), Rejection> {
    let current = change.after.as_ref();
    let content = edit::apply(current.map(|file| &*file.content), edit).map_err(|why| {
        let mut reason = format!("{}: {why}", change.path);
        if current.is_none() {
            reason += &browse::suggest_name(root, &change.path);
        }
        Rejection::new(reason)
    })?;
    change.after = content.map(|content| {
        let mode = match current {
            Some(file) => file.mode,
            None if content.starts_with(b"#!/") => FileMode::Executable,
            None => FileMode::Regular,
        };
        File {
            mode,
            content: content.into(),
        }
    });
    Ok(())
}

/// An edit or an append keeps what the agent does not know of. An overwrite or a delete would not.
fn require_seen(
    path: &RelPath,
    file: &File,
    edit: &FileEdit,
    seen: Option<&Digest>,
) -> Result<(), Rejection> {
    let why = match (edit, seen) {
        (FileEdit::Write(text), _)
            if text.as_bytes() == &*file.content || file.content.is_empty() =>
        {
            return Ok(());
        }
        (FileEdit::Write(_) | FileEdit::Delete, Some(seen)) if *seen != file.digest() => {
            "has changed since you saw it"
        }
        (FileEdit::Write(_), None) => "already exists, and you have not seen all of it",
        _ => return Ok(()),
    };
    let reason = format!(
        "{path} {why}. Send your change again, made for what it holds now. If only a part of it \
         is shown here, use edit."
    );
    Err(Rejection::quoting(&reason, path, file))
}

fn require_no_file_as_folder(changes: &[Change]) -> Result<(), Rejection> {
    for file in changes.iter().filter(|change| change.after.is_some()) {
        let as_folder = format!("{}/", file.path);
        if changes
            .iter()
            .any(|other| other.path.starts_with(&as_folder))
        {
            let reason = format!("{} cannot be both a file and a folder.", file.path);
            return Err(Rejection::new(reason));
        }
    }
    Ok(())
}

/// The permissions and empty folders that making the changes, or taking them back, would lose.
pub fn permissions_at_stake(root: &Path, changes: &[Change]) -> Vec<Permissions> {
    let entry = |path: &Path, is_folder, before, after| Permissions {
        path: RawPath::new(path),
        is_folder,
        before,
        after,
    };
    let mut entries = Vec::new();
    let mut folders = BTreeSet::new();
    for change in changes
        .iter()
        .filter(|change| change.before.is_none() || change.after.is_none())
    {
        let path = Path::new(&*change.path);
        folders.extend(items::folders_of(path));
        let Some(file) = items::look_at(root, path).filter(|file| !items::has_usual_mode(file))
        else {
            continue;
        };
        let mode = Some(items::mode_of(&file));
        entries.push(entry(path, false, mode, None));
        let is_its_move = |other: &&Change| other.before.is_none() && other.after == change.before;
        for moved in changes.iter().filter(is_its_move) {
            entries.push(entry(Path::new(&*moved.path), false, None, mode));
        }
    }
    for folder in folders {
        let Some(found) = items::look_at(root, folder) else {
            continue;
        };
        let is_empty =
            fs::read_dir(root.join(folder)).is_ok_and(|mut names| names.next().is_none());
        if is_empty || !items::has_usual_mode(&found) {
            let mode = Some(items::mode_of(&found));
            entries.push(entry(folder, true, mode, mode));
        }
    }
    entries
}

/// Safe to redo: each file ends as logged, whether or not it was written before.
pub fn write(repo: &Repo, changes: &[Change], attempt: Attempt) -> Result<Written> {
    let mut due = Vec::new();
    for change in files::in_order(changes.to_vec()) {
        match files::read(repo.root(), &change.path) {
            Ok(found) if found == change.before => due.push(change),
            Ok(found) if found == change.after => {}
            // After a crash, a file that is neither version holds the owner's later edit.
            _ if attempt == Attempt::Redo => {}
            _ => {
                return Ok(Written::Nothing(Rejection::new(format!(
                    "{} changed while your reply was being applied. \
                     Read it, and send your change again.",
                    change.path
                ))));
            }
        }
    }
    write_all_or_nothing(repo.root(), &due)
}

fn write_all_or_nothing(root: &Path, changes: &[Change]) -> Result<Written> {
    for (at, change) in changes.iter().enumerate() {
        let put = || {
            files::put(root, &change.path, change.after.as_ref())?;
            faults::point("file written")
        };
        match catch_unwind(put) {
            Ok(Ok(())) => {}
            Ok(Err(error)) if files::is_out_of_space(&error) => {
                return Err(error).with_context(|| format!("cannot write {}", change.path));
            }
            Ok(Err(error)) => {
                take_back(root, &changes[..at])?;
                let reason = format!("{} cannot be written: {error}.", change.path);
                return Ok(Written::Nothing(Rejection::new(reason)));
            }
            // If the request is given up, the log will know nothing of these files.
            Err(panic) => {
                take_back(root, &changes[..=at])?;
                resume_unwind(panic)
            }
        }
    }
    Ok(Written::All)
}

fn take_back(root: &Path, written: &[Change]) -> io::Result<()> {
    for change in written.iter().rev() {
        files::put(root, &change.path, change.before.as_ref())?;
    }
    Ok(())
}
