//! All that a verdict on some work depends on, apart from how its commands go.

use std::collections::{BTreeMap, BTreeSet};

use super::releases::Released;

use crate::events::{
    Change, Check, CommitId, Diff, DiffFile, File, FileRole, Gate, RelPath, Requirement,
    RequirementId, Text,
};

/// qa's test files, as they were pinned.
pub type PinnedFiles = BTreeMap<RelPath, File>;

/// A commit, and what it is to be held against. A run's state gives one, and so does a receipt.
pub struct Case<'a> {
    pub base: CommitId,
    pub commit: CommitId,
    pub diff: &'a Diff,
    pub requirements: Vec<CaseRequirement>,
    /// No longer asked for, though the builder may have written tests of them.
    pub withdrawn: &'a [Requirement],
    /// The project's suite, or the owner's command.
    pub gate: Option<Gate>,
    /// Set if it is not the check of a requirement.
    pub chiefs_gate: Option<Text>,
    pub pinned: PinnedFiles,
    /// Those of the pinned files that builders have not been shown.
    pub hidden: BTreeSet<RelPath>,
    pub released: Released,
}

/// A requirement, and how it is to be proved.
pub struct CaseRequirement {
    pub id: RequirementId,
    pub text: Text,
    pub checks: Vec<Check>,
    /// Why no command can show it, if that was said before the work.
    pub judged: Option<Text>,
}

impl Case<'_> {
    pub fn is_released(&self, path: &RelPath) -> bool {
        self.released.has_file(path)
    }

    /// Whether the changed file was there on the base.
    pub fn had_file(&self, path: &RelPath) -> bool {
        let change = self.diff.change_to(path);
        change.is_some_and(|change| change.before.is_some())
    }

    pub fn is_hidden(&self, check: &Check) -> bool {
        let mut needed = check.held_back_files.iter();
        needed.any(|path| self.hidden.contains(path))
    }

    /// The changed files, less those that are as qa wrote them.
    pub fn builders_files(&self) -> impl Iterator<Item = &DiffFile> {
        self.diff.files.iter().filter(|file| {
            let pinned = self.pinned.get(&file.change.path);
            pinned.is_none() || pinned != file.change.after.as_ref()
        })
    }

    pub fn product_changes(&self) -> impl Iterator<Item = &Change> {
        self.builders_files()
            .filter(|file| file.role == FileRole::Product)
            .map(|file| &file.change)
            .filter(|change| !self.pinned.contains_key(&change.path))
    }
}
