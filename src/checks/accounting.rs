//! Finding out what was done to the tree itself, and what of it may stay: by a provider's own
//! tools, or by a command that had no view.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::guard::Guard;
use super::test_counts;
use crate::events::{
    ApplierOutcome, Change, CommandReport, Edits, Exit, RelPath, Snapshot, Swap, Text, Time,
};
use crate::exec::CommandOutput;
use crate::workspace::git::{Repo, Stamp};
use crate::workspace::{Rejection, Vault, files};

/// Accounts for the changes that one request made to a tree.
pub struct Accounting<'a> {
    pub repo: &'a Repo,
    pub guard: &'a Guard,
    pub stamp: &'a Stamp,
    /// Set for the owner's checkout, whose uncommitted files have spares there.
    pub vault: Option<Vault>,
}

impl Accounting<'_> {
    /// Sets aside what was half made since `before`.
    ///
    /// After a crash, `until` is when the run was last alive. What changed later is the owner's.
    pub fn cut_off(&self, before: &Snapshot, until: Option<Time>) -> Result<ApplierOutcome> {
        let mut changes = self.find_changes(before, until, &mut Vec::new())?;
        changes.retain(|change| self.why_uncommittable(change).is_none());
        let kept_as = self.repo.set_aside(&changes, self.stamp)?;
        let mut swaps = Vec::new();
        for swap in self.shelve_spares(&changes)? {
            if !self.bring_back(&swap, until)? {
                swaps.push(swap);
            }
        }
        Ok(ApplierOutcome::CutOff { kept_as, swaps })
    }

    /// Returns whether it has: only a file that the command deleted comes back.
    fn bring_back(&self, swap: &Swap, until: Option<Time>) -> Result<bool> {
        let root = self.repo.root();
        let file = root.join(swap.path.as_path());
        let is_commands = until.is_none_or(|until| files::changed_by_run(&file, until));
        match &self.vault {
            Some(vault) if swap.after.is_none() && is_commands => {
                Ok(vault.shelf().swap(root, &swap.reversed())?)
            }
            _ => Ok(false),
        }
    }

    /// What has become of the owner's uncommitted files, beside what `logged` says.
    pub(super) fn shelve_spares(&self, logged: &[Change]) -> Result<Vec<Swap>> {
        let Some(vault) = &self.vault else {
            return Ok(Vec::new());
        };
        let logged: BTreeSet<_> = logged
            .iter()
            .map(|change| Path::new(&*change.path))
            .collect();
        let is_logged = |path: &Path| logged.contains(path);
        Ok(vault
            .spares()
            .shelve_changed(self.repo.root(), &vault.shelf(), is_logged)?)
    }

    /// Holds a provider's own edits to the rules of any batch, which has at most `max_files`.
    pub fn collect(&self, edits: &Edits, max_files: u32) -> Result<ApplierOutcome> {
        if !edits.complete {
            return self.cut_off(&edits.before, edits.until);
        }
        let mut remarks = Vec::new();
        let found = self.find_changes(&edits.before, edits.until, &mut remarks)?;
        if found.len() > max_files as usize {
            self.cut_off(&edits.before, edits.until)?;
            let reason = format!(
                "You changed {} files, and the limit is {max_files}, so all were put back. \
                 Split the work over several replies.",
                found.len()
            );
            return Ok(Rejection::new(reason).into());
        }
        let output = CommandOutput {
            exit: Exit::Code(0),
            text: String::new(),
            matches: Vec::new(),
        };
        let mut report = self.report(found, output, remarks)?;
        report.side.swaps = self.shelve_spares(&report.changes)?;
        Ok(ApplierOutcome::Ran(Box::new(report)))
    }

    /// What has changed since `before`, whether or not the command has committed it.
    pub(super) fn find_changes(
        &self,
        before: &Snapshot,
        until: Option<Time>,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<Change>> {
        if self
            .repo
            .restore_head(&self.guard.branch, &before.head, self.stamp)?
        {
            let remark =
                "The command moved HEAD, and clk moved it back: the harness does the committing";
            remarks.push(remark.to_owned());
        }
        let mut changes = self.repo.changes_since(before, remarks)?;
        // A file can seem new only because git no longer ignores it.
        let spares = self.vault.as_ref().map(Vault::spares);
        let is_old = |path: &RelPath| {
            spares
                .as_ref()
                .is_some_and(|spares| spares.has(Path::new(&**path)))
        };
        changes.retain(|change| change.before.is_some() || !is_old(&change.path));
        if let Some(until) = until {
            let root = self.repo.root();
            changes.retain(|change| files::changed_by_run(&root.join(&*change.path), until));
        }
        Ok(changes)
    }

    /// Puts protected files back, and reports those of the `found` changes that may be committed.
    pub(super) fn report(
        &self,
        found: Vec<Change>,
        output: CommandOutput,
        mut remarks: Vec<String>,
    ) -> Result<CommandReport> {
        let mut violated = Vec::new();
        for change in &found {
            if let Some(why) = self.guard.violation(self.repo, change)? {
                remarks.push(format!("Restored: {why}"));
                violated.push(change.path.clone());
            }
        }
        let mut changes = Vec::new();
        let mut forbidden = Vec::new();
        for change in found {
            // With a protected file goes whatever has taken its place or its folder's.
            if violated.iter().any(|path| overlap(path, &change.path)) {
                forbidden.push(change);
            } else if let Some(why) = self.why_uncommittable(&change) {
                remarks.push(format!("Not committed: {why}"));
            } else {
                changes.push(change);
            }
        }
        self.undo(forbidden)?;
        let mut report = test_counts::report(output);
        if !violated.is_empty() {
            report.exit = Exit::Refused;
        }
        report.changes = changes;
        report.remarks = remarks.into_iter().map(Text::from).collect();
        Ok(report)
    }

    /// What git can hold is kept under a ref.
    fn undo(&self, changes: Vec<Change>) -> Result<()> {
        let mut committable = Vec::new();
        for change in changes {
            if self.why_uncommittable(&change).is_some() {
                files::put(self.repo.root(), &change.path, change.before.as_ref())?;
            } else {
                committable.push(change);
            }
        }
        self.repo.set_aside(&committable, self.stamp)?;
        Ok(())
    }

    fn why_uncommittable(&self, change: &Change) -> Option<String> {
        self.repo.why_uncommittable(change, &self.guard.secrets)
    }
}

/// Whether the paths are the same, or one lies under the other.
fn overlap(one: &RelPath, other: &RelPath) -> bool {
    Path::new(&**one).starts_with(&**other) || Path::new(&**other).starts_with(&**one)
}
