//! Scans of the working tree. Only commands need them: a file step knows what it changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{IndexEntryExtendedFlag, IndexEntryFlag, Status, StatusOptions, Tree};

use super::objects::{TreeFile, file_in};
use super::repo::{Repo, folders_of, oid};
use crate::events::{BlobId, Change, Dirty, RelPath, Snapshot, Time};
use crate::workspace::secrets::Secrets;
use crate::workspace::{files, paths};

/// The most that one snapshot copies, and that one command may add to the log.
pub const MAX_SCAN_BYTES: usize = 128 << 20;
/// The most that it copies of untracked files that are older than the run. They are likely data.
const MAX_OLD_UNTRACKED_BYTES: u64 = 4 << 20;

/// The files by which build tools mark their output folders, whatever these are called.
const OUTPUT_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

impl Repo {
    fn scan(
        &self,
        options: &mut StatusOptions,
        is_wanted: impl Fn(Status) -> bool,
    ) -> Result<Vec<RelPath>> {
        let statuses = self.git.statuses(Some(options.exclude_submodules(true)))?;
        let wanted = statuses.iter().filter(|entry| is_wanted(entry.status()));
        Ok(wanted
            .filter_map(|entry| entry.path().ok().map(RelPath::new))
            .collect())
    }

    /// Files that are untracked, staged or changed, sorted.
    pub(super) fn dirty_paths(&self) -> Result<Vec<RelPath>> {
        let tree = self.head_tree().ok();
        let is_output = |folder| self.is_output_folder(folder, tree.as_ref());
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);
        let found = self.scan(&mut options, |_| true)?;
        let mut paths = self.changed_but_not_scanned()?;
        for path in &found {
            // A folder is listed only if it is another repository.
            if !path.ends_with('/') && !folders_of(path).any(is_output) {
                paths.push(path.clone());
            }
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    pub fn is_clean(&self) -> Result<bool> {
        Ok(self.dirty_paths()?.is_empty())
    }

    /// All that HEAD could not give back: changed files, and untracked or ignored files and folders.
    pub fn paths_outside_head(&self) -> Result<Vec<PathBuf>> {
        let mut options = StatusOptions::new();
        options
            .include_untracked(true)
            .include_ignored(true)
            .exclude_submodules(true);
        let statuses = self.git.statuses(Some(&mut options))?;
        let paths = statuses.iter().map(|entry| {
            let path = Path::new(OsStr::from_bytes(entry.path_bytes()));
            path.components().collect::<PathBuf>()
        });
        Ok(paths
            .filter(|path| !path.starts_with(paths::FOLDER))
            .collect())
    }

    /// A mark hides no folder that is committed.
    fn is_output_folder(&self, folder: &Path, head: Option<&Tree>) -> bool {
        OUTPUT_MARKS
            .iter()
            .any(|mark| self.root.join(folder).join(mark).exists())
            && head.is_none_or(|tree| tree.get_path(folder).is_err())
    }

    /// Changed files that the index tells git to skip, with `assume-unchanged` or `skip-worktree`.
    fn changed_but_not_scanned(&self) -> Result<Vec<RelPath>> {
        let mut changed = Vec::new();
        for entry in self.git.index()?.iter() {
            let is_skipped = IndexEntryFlag::from_bits_truncate(entry.flags).is_valid()
                || IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended)
                    .is_skip_worktree();
            if is_skipped && let Ok(path) = String::from_utf8(entry.path) {
                let path = RelPath::new(path);
                // In a sparse checkout they are absent, which is no change.
                if self
                    .blob_on_disk(&path)
                    .is_some_and(|blob| blob != entry.id)
                {
                    changed.push(path);
                }
            }
        }
        Ok(changed)
    }

    /// Untracked files and whole untracked folders, the latter ending in `/`.
    pub(super) fn untracked_paths(&self) -> Result<Vec<RelPath>> {
        let mut options = StatusOptions::new();
        self.scan(options.include_untracked(true), |status| status.is_wt_new())
    }

    /// Ignored files and whole ignored folders, the latter ending in `/`.
    pub fn ignored_paths(&self) -> Result<Vec<RelPath>> {
        let mut options = StatusOptions::new();
        let mut ignored = self.scan(options.include_ignored(true), |status| status.is_ignored())?;
        ignored.retain(|path| path.trim_end_matches('/') != paths::FOLDER);
        Ok(ignored)
    }

    /// Records what differs from HEAD, and copies it into git's objects.
    pub fn snapshot(&self, secrets: &Secrets, run_began: Time) -> Result<Snapshot> {
        let mut copied_bytes = 0;
        let mut room_for_old = MAX_OLD_UNTRACKED_BYTES;
        let mut dirty = Vec::new();
        for path in self.dirty_paths()? {
            let old_bytes = self.size_if_untracked_before(&path, run_began).unwrap_or(0);
            if copied_bytes >= MAX_SCAN_BYTES || old_bytes > room_for_old {
                dirty.push((path, Dirty::Unsaved));
                continue;
            }
            room_for_old -= old_bytes;
            let state = match files::read(&self.root, &path) {
                Ok(None) => Dirty::Missing,
                Ok(Some(file)) if !secrets.found_in(&file.content) => {
                    copied_bytes += file.content.len();
                    let blob = self.git.blob(&file.content)?;
                    Dirty::Saved(file.mode, BlobId::new(blob.to_string()))
                }
                Ok(Some(_)) | Err(_) => Dirty::Unsaved,
            };
            dirty.push((path, state));
        }
        Ok(Snapshot {
            head: self.head()?,
            dirty,
            has_view: false,
        })
    }

    fn size_if_untracked_before(&self, path: &RelPath, time: Time) -> Option<u64> {
        let file = self.root.join(&**path).symlink_metadata().ok()?;
        let is_old = Time::from(file.modified().ok()?) < time;
        (is_old && !self.is_committed(Path::new(&**path))).then_some(file.len())
    }

    /// What differs now from `snapshot`. What cannot be recorded stays on disk, and `remarks` says
    /// so.
    pub fn changes_since(
        &self,
        snapshot: &Snapshot,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<Change>> {
        let tree = self.head_tree()?;
        // For each path that may differ, its state in the snapshot, or `None` if it was as in HEAD.
        let mut candidates = BTreeMap::new();
        for path in self.dirty_paths()? {
            candidates.insert(path, None);
        }
        for (path, state) in &snapshot.dirty {
            candidates.insert(path.clone(), Some(state));
        }
        let mut changes = Vec::new();
        let mut total_bytes = 0;
        for (path, state) in candidates {
            let before = match state {
                None => self
                    .load(file_in(&tree, &path))
                    .map(|file| file.map(|file| self.as_checked_out(&path, file))),
                Some(Dirty::Missing) => Ok(None),
                Some(Dirty::Saved(mode, blob)) => self.load(Some(TreeFile {
                    blob: oid(blob)?,
                    mode: *mode,
                })),
                Some(Dirty::Unsaved) => continue,
            };
            // A power cut can have taken the snapshot's copy. The file is the owner's then.
            let Ok(before) = before else { continue };
            let after = match files::read(&self.root, &path) {
                Ok(after) if after == before => continue,
                Ok(after) => after,
                Err(error) => {
                    remarks.push(format!("Not committed: {path}, because {error}"));
                    continue;
                }
            };
            total_bytes += after.as_ref().map_or(0, |file| file.content.len());
            if total_bytes > MAX_SCAN_BYTES {
                remarks.push(format!(
                    "Not committed: {path} and the files after it are past the limit of {} MiB \
                     a command",
                    MAX_SCAN_BYTES >> 20
                ));
                break;
            }
            changes.push(Change {
                path,
                before,
                after,
            });
        }
        Ok(changes)
    }
}
