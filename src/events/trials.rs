//! Trials: commands that run in a scratch copy of exactly one tree, and what they show of its tests.

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::files::{Change, File};
use super::ids::{CommitId, RelPath, TreeId};
use super::text::Text;

/// The files that a trial runs on: a commit's, with some of them replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialTree {
    pub commit: CommitId,
    /// `None` takes the file away.
    pub replaced: Vec<(RelPath, Option<File>)>,
    /// The same for any two trials on the same files, whichever commits they start from.
    pub identity: Digest,
}

impl TrialTree {
    /// The files of `commit`, as they are.
    pub fn of(commit: &CommitId) -> Self {
        Self {
            commit: commit.clone(),
            replaced: Vec::new(),
            identity: Digest::of(&**commit),
        }
    }
}

/// How a tree differs from the run's base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub tree: TreeId,
    pub files: Vec<DiffFile>,
    /// Whether changes are left out that the log cannot hold, such as a file with a secret.
    pub is_partial: bool,
    /// Those of them that were tests on the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_tests: Vec<RelPath>,
    /// The tree's [`TrialTree::identity`].
    pub identity: Digest,
}

impl Diff {
    pub fn new(tree: TreeId, files: Vec<DiffFile>, is_partial: bool) -> Self {
        let mut identity = Digest::default();
        for DiffFile { change, .. } in &files {
            identity ^= version_mark(&change.path, &change.after);
        }
        if is_partial {
            identity ^= Digest::of(&*tree);
        }
        Self {
            tree,
            files,
            is_partial,
            unread_tests: Vec::new(),
            identity,
        }
    }

    pub fn change_to(&self, path: &RelPath) -> Option<&Change> {
        let mut changes = self.files.iter().map(|file| &file.change);
        changes.find(|change| change.path == *path)
    }
}

/// What a file adds to the identity of a tree, if it is not as on the base.
pub fn version_mark(path: &RelPath, file: &Option<File>) -> Digest {
    match file {
        Some(file) => Digest::of(format!("{path} {:?} {}", file.mode, file.digest())),
        None => Digest::of(&**path),
    }
}

/// One file of a [`Diff`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffFile {
    pub change: Change,
    pub role: FileRole,
}

/// What a changed file has to do with the verdict on the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileRole {
    /// It is what the tests judge.
    Product,
    Test,
    /// A runner's settings, a gate's script, or a file that the owner protects.
    Protected,
}

/// The result of each test in one run of a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestResults {
    pub passed: TestIds,
    /// Tests that ended in an error, and files of tests that could not be loaded, count as failed.
    pub failed: TestIds,
    pub skipped: TestIds,
}

/// Some tests' ids, one to a line. As one text, the log holds the same list only once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TestIds(Text);

impl TestIds {
    /// No id may hold a line break.
    pub fn new<'a>(ids: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Vec::from_iter(ids).join("\n").into())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
