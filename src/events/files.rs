//! Files and commits, recorded fully enough to rebuild the repository from the log.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::ids::{BlobId, CommitId, RefName, RelPath, Time, TreeId};
use super::text::{Bytes, Text};

/// The kinds of file that git knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    Regular,
    Executable,
    /// The content is the link's target.
    Symlink,
}

/// A file as it was at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub mode: FileMode,
    pub content: Bytes,
}

impl File {
    pub fn digest(&self) -> Digest {
        Digest::of(&*self.content)
    }
}

/// The version of a file that an agent has seen. It may not overwrite any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileVersion {
    pub path: RelPath,
    pub digest: Digest,
    /// Set if the agent was shown only a part of it, and so may not overwrite this one either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

/// One file, before and after. `None` is "no such file".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: Option<File>,
    pub after: Option<File>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self {
            path: self.path.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
        }
    }
}

/// All that is needed to make a commit again, with the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: CommitId,
    pub parent: Option<CommitId>,
    pub message: Text,
    pub author: Text,
    pub email: Text,
    pub at: Time,
    pub changes: Vec<Change>,
    pub work_of: Authorship,
}

/// Whose work a commit holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authorship {
    Run,
    /// The owner's uncommitted files, saved before an agent's change. No revert drops it.
    Owner,
}

/// Where the branch stands, and the commits that were made to get it there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchUpdate {
    pub commits: Vec<Commit>,
    pub head: CommitId,
    pub tree: TreeId,
}

/// A worktree's work, put on top of the project as it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// Its commits save the owner's versions of the files that the work changes.
    pub project: BranchUpdate,
    pub worktree: BranchUpdate,
    /// What the work now changes in the project.
    pub changes: Vec<Change>,
    pub conflicts: Vec<Conflict>,
}

/// A change that was left out of a merge. The reason goes back to its author, and may quote the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub reason: Text,
    pub file: Option<FileVersion>,
}

/// The project as the run found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepoBaseline {
    #[serde(rename = "landing")]
    pub start: BranchUpdate,
    pub branch: RefName,
    /// The branch that the run's own branch was cut from.
    pub base_branch: Option<RefName>,
    pub has_files: bool,
    /// Tests, runner settings and gate scripts that differed from HEAD, as they were on disk.
    pub uncommitted_originals: Vec<(RelPath, File)>,
    /// What git ignored: the owner's data and dependencies, which the gate may use.
    pub ignored: Vec<RelPath>,
    /// Where the items are that swaps take out of the project, if not in [`USUAL_SHELF`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shelf: Option<Text>,
}

/// From the project's folder.
pub const USUAL_SHELF: &str = ".git/clk/kept";

impl RepoBaseline {
    /// Whether git ignored the path when the run began, whatever has become of the rules since.
    pub fn was_ignored(&self, path: &Path) -> bool {
        self.ignored
            .iter()
            .any(|ignored| path.starts_with(&**ignored))
    }
}

/// What differed from HEAD before a command ran, to tell its changes from the owner's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub head: CommitId,
    pub dirty: Vec<(RelPath, Dirty)>,
    /// Set if the command is to get a view of its own. Nothing then needs noting.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_view: bool,
}

/// A file that differed from HEAD when a [`Snapshot`] was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dirty {
    Missing,
    Saved(FileMode, BlobId),
    /// Too large to copy, or it holds a secret. clk leaves it alone.
    Unsaved,
}
