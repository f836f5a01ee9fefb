//! Spare copies of the files that git does not hold, for commands that get no view of their own.
//!
//! Such a command works on the owner's files. Whichever it replaces or deletes is found afterwards,
//! and its spare goes to the shelf.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::{Repo, precious_files};
use super::shelf::Shelf;
use super::{files, items};
use crate::events::{RawPath, Swap, SwapKind};

/// How many files get a spare.
pub const MAX_FILES: usize = 20_000;
/// How much is copied. The rest gets a hard link, which a write in place changes too.
pub const MAX_COPIED_BYTES: u64 = 64 << 20;

/// A folder that mirrors those files, as they were before the latest command.
pub struct Spares {
    folder: PathBuf,
}

impl Spares {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Only what has changed since the last time is copied.
    pub fn update(&self, repo: &Repo) -> Result<()> {
        let root = repo.root();
        let mut wanted = Vec::new();
        for top in repo.paths_outside_head()? {
            let room = MAX_FILES - wanted.len();
            wanted.extend(precious_files(repo, &top).take(room));
        }
        // The small ones first, so that one large file does not use up the room for copies.
        wanted.sort_by_key(|(_, item)| item.len());
        let mut outdated: BTreeSet<_> = self.paths().collect();
        let mut due = Vec::new();
        let mut bytes = 0;
        for (path, item) in &wanted {
            bytes += item.len();
            let spare = items::look_at(&self.folder, path);
            if spare.is_some_and(|spare| items::id_of(path, &spare) == items::id_of(path, item)) {
                outdated.remove(path);
            } else {
                due.push((path, bytes <= MAX_COPIED_BYTES));
            }
        }
        for path in outdated {
            files::remove(&self.folder.join(path))?;
        }
        for (path, is_copied) in due {
            match make_spare(&root.join(path), &self.folder.join(path), is_copied) {
                Err(error) if files::is_out_of_space(&error) => return Err(error.into()),
                // It has just gone, or is not the owner's to read.
                _ => {}
            }
        }
        Ok(())
    }

    pub fn has(&self, path: &Path) -> bool {
        items::look_at(&self.folder, path).is_some_and(|spare| !spare.is_dir())
    }

    /// Shelves the spare of each file that is no longer as it was, unless `is_logged` says that the
    /// log holds it. Returns the swaps that have in effect been made. It is safe to redo.
    pub fn shelve_changed(
        &self,
        root: &Path,
        shelf: &Shelf,
        is_logged: impl Fn(&Path) -> bool,
    ) -> io::Result<Vec<Swap>> {
        let mut swaps = Vec::new();
        for path in self.paths() {
            let spare = self.folder.join(&path);
            let before = items::id_of(&path, &spare.symlink_metadata()?);
            let after = items::look_at(root, &path).map(|item| items::id_of(&path, &item));
            if after == Some(before)
                || is_logged(&path)
                || has_same_bytes(&spare, &root.join(&path))
            {
                continue;
            }
            let place = shelf.place_of(before, &path);

            make_spare(
                &spare,
                &place,
                spare.symlink_metadata()?.len() <= MAX_COPIED_BYTES,
            )?;
            swaps.push(Swap {
                path: RawPath::new(path),
                before: Some(before),
                after,
                kind: SwapKind::ByProduct,
            });
        }
        Ok(swaps)
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let entries = files::walk_all(&self.folder);
        entries
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.folder).ok()?.to_owned()))
    }
}

fn make_spare(file: &Path, spare: &Path, is_copied: bool) -> io::Result<()> {
    files::create_parent(spare)?;
    items::remove(spare)?;
    if is_copied {
        items::copy_to(file, spare)
    } else {
        fs::hard_link(file, spare)
    }
}

fn has_same_bytes(spare: &Path, file: &Path) -> bool {
    let size = |path: &Path| {
        Some(
            path.symlink_metadata()
                .ok()
                .filter(fs::Metadata::is_file)?
                .len(),
        )
    };
    let is_worth_reading =
        size(spare).is_some_and(|bytes| bytes <= MAX_COPIED_BYTES) && size(spare) == size(file);
    is_worth_reading && fs::read(spare).is_ok_and(|old| fs::read(file).is_ok_and(|new| old == new))
}
