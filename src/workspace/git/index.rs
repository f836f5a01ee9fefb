//! Keeping git's index true, although clk commits without it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use git2::{Index, IndexEntry, IndexTime, Oid, Tree};

use super::objects::{TreeFile, blob_id, file_in, git_mode};
use super::repo::Repo;
use crate::events::RelPath;
use crate::workspace::files;

impl Repo {
    /// The index as it is on disk now.
    pub(super) fn fresh_index(&self) -> Result<Index> {
        let mut index = self.git.index()?;
        index.read(false)?;
        Ok(index)
    }

    /// Makes the index say of these paths what HEAD says. The owner's other staged changes stay.
    pub(super) fn sync_index<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a RelPath>,
    ) -> Result<()> {
        let paths = Vec::from_iter(paths);
        self.beside_owner(|| self.write_index(&self.head_tree()?, &paths))
    }

    /// Makes the index say of these paths what `tree` says.
    pub(super) fn write_index(&self, tree: &Tree, paths: &[&RelPath]) -> Result<()> {
        let mut index = self.fresh_index()?;
        for &path in paths {
            match file_in(tree, path) {
                Some(file) => index.add(&self.index_entry(path, file))?,
                None => index.remove_path(Path::new(&**path))?,
            }
        }
        index.write().context("cannot update git's index")
    }

    fn index_entry(&self, path: &RelPath, file: TreeFile) -> IndexEntry {
        let mut entry = IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: git_mode(file.mode).into(),
            uid: 0,
            gid: 0,
            file_size: 0,
            id: file.blob,
            flags: 0,
            flags_extended: 0,
            path: path.as_bytes().to_vec(),
        };
        // With the file's times, no scan has to read it again.
        if let Ok(stat) = fs::symlink_metadata(self.root.join(&**path))
            && self.blob_on_disk(path) == Some(file.blob)
        {
            entry.ctime = IndexTime::new(stat.ctime() as i32, stat.ctime_nsec() as u32);
            entry.mtime = IndexTime::new(stat.mtime() as i32, stat.mtime_nsec() as u32);
            entry.dev = stat.dev() as u32;
            entry.ino = stat.ino() as u32;
            entry.uid = stat.uid();
            entry.gid = stat.gid();
            entry.file_size = stat.size() as u32;
        }
        entry
    }

    /// The id that the working file has as a blob. `None` if it is absent or unreadable.
    pub(super) fn blob_on_disk(&self, path: &RelPath) -> Option<Oid> {
        let file = files::read(&self.root, path).ok()??;
        blob_id(&file).ok()
    }
}

/// The blob that the index has for the path.
pub fn staged_blob(index: &Index, path: &RelPath) -> Option<Oid> {
    Some(index.get_path(Path::new(&**path), 0)?.id)
}
