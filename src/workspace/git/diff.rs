//! The difference between two commits, line by line, for a person to read.

use std::path::Path;

use anyhow::Result;
use git2::{AttrValue, Delta, Diff, DiffDelta, DiffLineType, DiffOptions, Patch};
use schemars::JsonSchema;
use serde::Serialize;

use super::generated;
use super::objects::file_in;
use super::repo::Repo;
use crate::events::backlog::DiffSize;
use crate::events::{CommitId, File, RelPath};

/// A larger file counts as binary.
const MAX_FILE_BYTES: i64 = 8 << 20;

/// One file that differs.
#[derive(Serialize, JsonSchema)]
pub struct FileDiff {
    pub path: RelPath,
    pub renamed_from: Option<RelPath>,
    pub kind: FileChange,
    /// Whether a tool wrote it, to go by its name or by `linguist-generated`.
    pub is_generated: bool,
    /// It then has no lines.
    pub is_binary: bool,
    pub added: usize,
    pub removed: usize,
    pub lines: Vec<DiffLine>,
    #[serde(skip)]
    pub before: Option<File>,
    #[serde(skip)]
    pub after: Option<File>,
}

/// What has become of a file.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Added,
    Changed,
    Deleted,
}

/// A line of a [`FileDiff`], with its numbers in the old file and in the new.
#[derive(Serialize, JsonSchema)]
pub struct DiffLine {
    pub kind: LineKind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    /// Without its line ending.
    pub text: String,
}

/// The part that a [`DiffLine`] plays.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    /// It begins a hunk, as `@@ -1,2 +1,3 @@` does.
    Heading,
    Context,
    Added,
    Removed,
}

impl Repo {
    pub fn size_between(&self, from: &CommitId, to: &CommitId) -> Result<DiffSize> {
        let stats = self.diff_with_renames(from, to)?.stats()?;
        Ok(DiffSize {
            files: stats.files_changed(),
            added: stats.insertions(),
            removed: stats.deletions(),
        })
    }

    /// By path.
    pub fn diff_between(&self, from: &CommitId, to: &CommitId) -> Result<Vec<FileDiff>> {
        let diff = self.diff_with_renames(from, to)?;
        let (old_tree, new_tree) = (self.tree_of(from)?, self.tree_of(to)?);
        let mut files = Vec::new();
        for (place, delta) in diff.deltas().enumerate() {
            let patch = Patch::from_diff(&diff, place)?;
            let lines = patch
                .as_ref()
                .map(lines_of)
                .transpose()?
                .unwrap_or_default();
            let count = |kind| lines.iter().filter(|line| line.kind == kind).count();
            let old_path = lossy(delta.old_file().path());
            let path = lossy(delta.new_file().path());
            files.push(FileDiff {
                kind: change_of(&delta),
                is_generated: self.is_generated(&path),
                is_binary: patch.is_none_or(|patch| patch.delta().flags().is_binary()),
                added: count(LineKind::Added),
                removed: count(LineKind::Removed),
                before: self.load(file_in(&old_tree, &old_path))?,
                after: self.load(file_in(&new_tree, &path))?,
                renamed_from: (old_path != path).then_some(old_path),
                path,
                lines,
            });
        }
        Ok(files)
    }

    fn diff_with_renames(&self, from: &CommitId, to: &CommitId) -> Result<Diff<'_>> {
        let mut options = DiffOptions::new();
        // The search for untested changes cuts its hunks by patience too.
        options.patience(true).max_size(MAX_FILE_BYTES);
        let (old, new) = (self.tree_of(from)?, self.tree_of(to)?);
        let mut diff = self
            .git
            .diff_tree_to_tree(Some(&old), Some(&new), Some(&mut options))?;
        diff.find_similar(None)?;
        Ok(diff)
    }

    fn is_generated(&self, path: &RelPath) -> bool {
        let said = self.attribute(path, "linguist-generated");
        matches!(said, AttrValue::True | AttrValue::String("true"))
            || generated::is_written_by_tool(path)
    }
}

fn lossy(path: Option<&Path>) -> RelPath {
    RelPath::new(&*path.map(Path::to_string_lossy).unwrap_or_default())
}

fn change_of(delta: &DiffDelta) -> FileChange {
    match delta.status() {
        Delta::Added => FileChange::Added,
        Delta::Deleted => FileChange::Deleted,
        _ => FileChange::Changed,
    }
}

fn lines_of(patch: &Patch) -> Result<Vec<DiffLine>> {
    let text = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        text.lines().next().unwrap_or_default().to_owned()
    };
    let mut lines = Vec::new();
    for place in 0..patch.num_hunks() {
        let (hunk, length) = patch.hunk(place)?;
        lines.push(DiffLine {
            kind: LineKind::Heading,
            old: None,
            new: None,
            text: text(hunk.header()),
        });
        for number in 0..length {
            let line = patch.line_in_hunk(place, number)?;
            let kind = match line.origin_value() {
                DiffLineType::Context => LineKind::Context,
                DiffLineType::Addition => LineKind::Added,
                DiffLineType::Deletion => LineKind::Removed,
                _ => continue,
            };
            lines.push(DiffLine {
                kind,
                old: line.old_lineno(),
                new: line.new_lineno(),
                text: text(line.content()),
            });
        }
    }
    Ok(lines)
}
