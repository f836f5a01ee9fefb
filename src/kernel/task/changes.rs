//! What a series of changes adds up to.

use std::collections::BTreeMap;

use crate::events::{Change, CommitId, Digest, File, RelPath, TrialTree};

/// At most one change for each path: from the file's first version to its latest.
#[derive(Clone, Debug, Default)]
pub struct ChangeSet(BTreeMap<RelPath, Change>);

impl ChangeSet {
    pub fn add(&mut self, changes: &[Change]) {
        for change in changes {
            let before = match self.0.remove(&change.path) {
                Some(earlier) if earlier.after == change.before => earlier.before,
                // If the owner changed the file in between, theirs is the version to go back to.
                _ => change.before.clone(),
            };
            if before != change.after {
                let combined = Change {
                    before,
                    ..change.clone()
                };
                self.0.insert(change.path.clone(), combined);
            }
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, path: &RelPath) -> Option<&Change> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Change> {
        self.0.values()
    }

    pub fn paths(&self) -> impl ExactSizeIterator<Item = &RelPath> {
        self.0.keys()
    }

    /// Stands for the files of `commit` with these changes made.
    pub fn digest_after(&self, commit: &CommitId) -> Digest {
        let mut files = commit.to_string();
        for change in self.iter() {
            let version = change.after.as_ref().map(File::digest);
            files += &format!(" {} {version:?}", change.path);
        }
        Digest::of(files)
    }

    /// The files of `commit` with these changes made.
    pub fn tree_after(&self, commit: &CommitId) -> TrialTree {
        let changes = self.iter();
        let replaced = changes.map(|change| (change.path.clone(), change.after.clone()));
        TrialTree {
            commit: commit.clone(),
            replaced: replaced.collect(),
            identity: self.digest_after(commit),
        }
    }

    /// What takes these changes back.
    pub fn reversed(&self) -> Self {
        let reversed = |change: &Change| (change.path.clone(), change.reversed());
        Self(self.iter().map(reversed).collect())
    }

    pub fn to_vec(&self) -> Vec<Change> {
        self.iter().cloned().collect()
    }
}
