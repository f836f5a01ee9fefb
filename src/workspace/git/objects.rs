//! Between git's blobs and trees and the log's records of files.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use git2::build::TreeUpdateBuilder;
use git2::{AttrValue, ObjectType, Oid, Patch, Tree};

use super::generated;
use super::repo::Repo;
use crate::events::{Change, CommitId, File, FileMode, RelPath, TreeId};
use crate::workspace::files;

/// A file as a tree holds it.
#[derive(Clone, Copy, PartialEq)]
pub struct TreeFile {
    pub blob: Oid,
    pub mode: FileMode,
}

/// What a path is to hold in a new tree. `None` removes it.
pub type TreeEdit<'a> = (&'a RelPath, Option<TreeFile>);

pub fn git_mode(mode: FileMode) -> git2::FileMode {
    match mode {
        FileMode::Regular => git2::FileMode::Blob,
        FileMode::Executable => git2::FileMode::BlobExecutable,
        FileMode::Symlink => git2::FileMode::Link,
    }
}

/// The id that exactly these bytes have as a blob. Nothing is stored.
pub fn blob_id(file: &File) -> Result<Oid> {
    Ok(Oid::hash_object(ObjectType::Blob, &file.content)?)
}

/// `None` if nothing is there, or a folder or a submodule.
pub fn file_in(tree: &Tree, path: &RelPath) -> Option<TreeFile> {
    let entry = tree.get_path(Path::new(&**path)).ok()?;
    let mode = [FileMode::Regular, FileMode::Executable, FileMode::Symlink]
        .into_iter()
        .find(|mode| i32::from(git_mode(*mode)) == entry.filemode())?;
    Some(TreeFile {
        blob: entry.id(),
        mode,
    })
}

impl Repo {
    pub(super) fn load(&self, file: Option<TreeFile>) -> Result<Option<File>> {
        let Some(TreeFile { blob, mode }) = file else {
            return Ok(None);
        };
        let content = self.git.find_blob(blob)?.content().into();
        Ok(Some(File { mode, content }))
    }

    pub fn file_at(&self, commit: &CommitId, path: &RelPath) -> Result<Option<File>> {
        self.load(file_in(&self.tree_of(commit)?, path))
    }

    pub fn paths_at(&self, commit: &CommitId) -> Result<Vec<RelPath>> {
        self.paths_between(None, &self.tree_of(commit)?)
    }

    /// The paths that differ between `commit` and HEAD.
    pub fn paths_changed_since(&self, commit: &CommitId) -> Result<Vec<RelPath>> {
        self.paths_between(Some(&self.tree_of(commit)?), &self.head_tree()?)
    }

    /// The id of the commit's tree, and the paths in which it differs from `base`.
    pub fn compare(&self, base: &CommitId, commit: &CommitId) -> Result<(TreeId, Vec<RelPath>)> {
        let tree = self.tree_of(commit)?;
        let paths = self.paths_between(Some(&self.tree_of(base)?), &tree)?;
        Ok((TreeId::new(tree.id().to_string()), paths))
    }

    /// Whether `commit` is `base`, or comes after it.
    pub fn descends_from(&self, commit: &CommitId, base: &CommitId) -> Result<bool> {
        let (commit, base) = (self.find_commit(commit)?.id(), self.find_commit(base)?.id());
        Ok(commit == base || self.git.graph_descendant_of(commit, base)?)
    }

    /// A patch for each file that differs between `commit` and HEAD. A tool's file gets one line.
    pub fn patches_since(&self, commit: &CommitId) -> Result<Vec<String>> {
        let old = self.tree_of(commit)?;
        let diff = self
            .git
            .diff_tree_to_tree(Some(&old), Some(&self.head_tree()?), None)?;
        let mut patches = Vec::new();
        for at in 0..diff.deltas().len() {
            let Some(mut patch) = Patch::from_diff(&diff, at)? else {
                continue;
            };
            let path = patch.delta().new_file().path().map(Path::to_string_lossy);
            let path = RelPath::new(&*path.unwrap_or_default());
            if generated::is_written_by_tool(&path) {
                let (_, added, removed) = patch.line_stats()?;
                patches.push(format!(
                    "{path} is generated: {added} lines added, {removed} removed\n"
                ));
            } else {
                patches.push(String::from_utf8_lossy(&patch.to_buf()?).into_owned());
            }
        }
        Ok(patches)
    }

    pub(super) fn changes_between(&self, old: Option<&Tree>, new: &Tree) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for path in self.paths_between(old, new)? {
            let before = self.load(old.and_then(|old| file_in(old, &path)))?;
            let after = self.load(file_in(new, &path))?;
            changes.push(Change {
                path,
                before,
                after,
            });
        }
        Ok(changes)
    }

    /// Stores a working file as `git add` would, with its line endings converted where the
    /// repository asks for that.
    pub(super) fn store(&self, path: &RelPath, file: Option<&File>) -> Result<Option<TreeFile>> {
        let Some(file) = file else { return Ok(None) };
        let blob = if file.mode == FileMode::Symlink || !file.content.contains(&b'\r') {
            self.git.blob(&file.content)?
        } else {
            let mut writer = self.git.blob_writer(Some(Path::new(&**path)))?;
            writer.write_all(&file.content)?;
            writer.commit()?
        };
        let mode = self.mode_to_store(path, file);
        Ok(Some(TreeFile { blob, mode }))
    }

    /// Under `core.fileMode=false` every file may look executable, and HEAD knows better.
    fn mode_to_store(&self, path: &RelPath, file: &File) -> FileMode {
        let setting = self
            .git
            .config()
            .and_then(|config| config.get_bool("core.fileMode"));
        if setting.unwrap_or(true) || file.mode == FileMode::Symlink {
            return file.mode;
        }
        let committed = self.head_tree().ok().and_then(|tree| file_in(&tree, path));
        match committed.map(|committed| committed.mode) {
            Some(mode @ (FileMode::Regular | FileMode::Executable)) => mode,
            _ if file.content.starts_with(b"#!/") => file.mode,
            _ => FileMode::Regular,
        }
    }

    /// The reverse of [`Self::store`]: a committed file as a checkout writes it.
    pub(super) fn as_checked_out(&self, path: &RelPath, file: File) -> File {
        let wants_crlf = match self.attribute(path, "eol") {
            AttrValue::Unspecified => {
                let setting = self
                    .git
                    .config()
                    .and_then(|config| config.get_bool("core.autocrlf"));
                setting.unwrap_or(false)
            }
            eol => eol == AttrValue::String("crlf"),
        };
        if wants_crlf && self.attribute(path, "text") != AttrValue::False {
            files::with_crlf(file)
        } else {
            file
        }
    }

    /// The tree of `base`, or an empty one, with `edits` made.
    pub(super) fn tree_with<'a>(
        &'a self,
        base: Option<&git2::Commit<'a>>,
        edits: &[TreeEdit],
    ) -> Result<Tree<'a>> {
        let tree = match base {
            Some(commit) => commit.tree()?,
            None => self.git.find_tree(self.git.treebuilder(None)?.write()?)?,
        };
        // Removals go first and on their own, because a file may give way to a folder of its name.
        let tree = self.edit_tree(tree, edits.iter().filter(|(_, file)| file.is_none()))?;
        self.edit_tree(tree, edits.iter().filter(|(_, file)| file.is_some()))
    }

    fn edit_tree<'a, 'e>(
        &'a self,
        tree: Tree<'a>,
        edits: impl Iterator<Item = &'e TreeEdit<'e>>,
    ) -> Result<Tree<'a>> {
        let due: Vec<_> = edits
            .filter(|(path, file)| file_in(&tree, path) != *file)
            .collect();
        if due.is_empty() {
            return Ok(tree);
        }
        let mut update = TreeUpdateBuilder::new();
        for &(path, file) in due {
            match file {
                Some(file) => update.upsert(&**path, file.blob, git_mode(file.mode)),
                None => update.remove(&**path),
            };
        }
        let updated = update.create_updated(&self.git, &tree)?;
        Ok(self.git.find_tree(updated)?)
    }
}
