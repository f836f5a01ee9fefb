//! Making a logged step's changes in the project, or taking them back. It is safe to redo.

use std::fs;
use std::io;
use std::path::Path;

use super::files;
use super::items::{self, Unlocked};
use super::shelf::Shelf;
use crate::events::{Change, Modified, Permissions, RawPath, Swap, Transition};
use crate::faults;

/// Returns the paths that it has left as they are, because they are no longer what the step
/// expects to find: the owner has changed them since.
pub fn make(root: &Path, shelf: &Shelf, transition: &Transition) -> io::Result<Vec<RawPath>> {
    let Transition { changes, side } = transition;
    let mut making = Making {
        root,
        unlocked: Unlocked::default(),
        left: Vec::new(),
    };
    let (deletions, mut writes): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.after.is_none());
    let mut folders: Vec<_> = side
        .permissions
        .iter()
        .filter(|entry| entry.is_folder)
        .collect();
    folders.sort_by_key(|entry| entry.path.as_path());

    // What goes comes first, since a file may give way to a folder of its name, or the reverse.
    for change in deletions {
        making.change(change)?;
    }
    for swap in &side.swaps {
        // A logged change on top of the swap's item goes with that item.
        if let Some(at) = writes
            .iter()
            .position(|change| is_on_top_of(root, change, swap))
        {
            files::remove(&root.join(&*writes.remove(at).path))?;
        }
        making.attempt(swap.path.as_path(), || shelf.swap(root, swap))?;
    }
    for folder in folders.iter().rev().filter(|entry| entry.after.is_none()) {
        making.remove_if_empty(folder.path.as_path());
    }
    let mut new_folders = Vec::new();
    for folder in folders.iter().filter(|entry| entry.after.is_some()) {
        let path = folder.path.as_path();
        if items::look_at(root, path).is_none() && !items::is_behind_link(root, path) {
            making.attempt(path, || fs::create_dir_all(root.join(path)).map(|()| true))?;
            new_folders.push(&folder.path);
        }
    }
    for change in writes {
        making.change(change)?;
    }

    let Making { unlocked, left, .. } = making;
    for Modified { path, at } in &side.times {
        if !left.contains(&RawPath::new(&**path)) {
            let _ = items::set_modified(&root.join(&**path), at.0, at.1);
        }
    }
    drop(unlocked);
    let mut permissions: Vec<_> = side.permissions.iter().collect();
    // A folder may be about to lock out what is in it.
    permissions.sort_by_key(|entry| std::cmp::Reverse(entry.path.as_path()));
    for entry in permissions {
        let is_due = entry.before != entry.after || new_folders.contains(&&entry.path);
        if is_due && !left.contains(&entry.path) {
            set_permissions(root, entry);
        }
    }
    Ok(left)
}

fn is_on_top_of(root: &Path, change: &Change, swap: &Swap) -> bool {
    let path = swap.path.as_path();
    let found = || items::look_at(root, path).map(|item| items::id_of(path, &item));
    path == Path::new(&*change.path)
        && found() != swap.before
        && files::read(root, &change.path).is_ok_and(|file| file == change.before)
}

struct Making<'a> {
    root: &'a Path,
    unlocked: Unlocked,
    left: Vec<RawPath>,
}

impl Making<'_> {
    fn change(&mut self, change: &Change) -> io::Result<()> {
        let root = self.root;
        self.attempt(Path::new(&*change.path), || {
            let found = files::read(root, &change.path)?;
            if found == change.before {
                files::put(root, &change.path, change.after.as_ref())?;
            }
            Ok(found == change.before || found == change.after)
        })
    }

    /// `work` returns whether the path is now as wanted. Only a fault of the machine is an error.
    fn attempt(&mut self, path: &Path, work: impl FnOnce() -> io::Result<bool>) -> io::Result<()> {
        self.unlocked.add_folders_of(self.root, path);
        match work() {
            Ok(true) => {}
            Err(error) if files::is_out_of_space(&error) => return Err(error),
            Ok(false) | Err(_) => self.left.push(RawPath::new(path)),
        }
        faults::point("item changed")
    }

    fn remove_if_empty(&mut self, folder: &Path) {
        self.unlocked.add_folders_of(self.root, folder);
        if !items::is_behind_link(self.root, folder) {
            let _ = fs::remove_dir(self.root.join(folder));
        }
    }
}

/// A mode that is neither the old one nor the one that clk gives is the owner's own, and stays.
fn set_permissions(root: &Path, entry: &Permissions) {
    let path = entry.path.as_path();
    let (Some(mode), Some(item)) = (entry.after, items::look_at(root, path)) else {
        return;
    };
    let is_same_kind = if entry.is_folder {
        item.is_dir()
    } else {
        item.is_file()
    };
    // Writing a file may have changed whether it can be executed.
    let is_as_before = entry
        .before
        .is_none_or(|before| (before ^ items::mode_of(&item)) & 0o666 == 0);
    if is_same_kind && (is_as_before || items::has_usual_mode(&item)) {
        let _ = items::set_mode(&root.join(path), mode);
    }
}
