//! Taking work back. What is taken back goes to a ref first.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::Oid;

use super::objects::{TreeFile, file_in};
use super::repo::{Repo, commit_id, oid};
use super::stamp::Stamp;
use crate::events::{Authorship, Change, CommitId, CommitterOutcome, RefName, RelPath, Transition};
use crate::exec::AGENT_COMMITTER;
use crate::faults;
use crate::workspace::shelf::Shelf;
use crate::workspace::{files, transition};

/// What one or more commits in a row did to a path.
struct NetChange {
    before: Option<TreeFile>,
    after: Option<TreeFile>,
}

impl Repo {
    /// Puts HEAD back before an attempt's `commits`, and the files back before its `work`.
    ///
    /// Commits that lie under one of the owner's stay, and a new commit undoes them.
    pub fn revert(
        &self,
        commits: &[CommitId],
        work: &Transition,
        shelf: &Shelf,
        stamp: &Stamp,
        known: &CommitId,
    ) -> Result<CommitterOutcome> {
        let attempt = commits
            .iter()
            .map(|id| self.find_commit(id))
            .collect::<Result<Vec<_>>>()?;
        let kept_as = match commits.last() {
            Some(last) => Some(self.keep_commit(last, stamp)?),
            None => None,
        };
        let left = transition::make(&self.root, shelf, &work.reversed())?;

        let mut touched = Vec::new();
        for commit in &attempt {
            touched.extend(self.paths_between(Some(&commit.parent(0)?.tree()?), &commit.tree()?)?);
        }
        self.beside_owner(|| {
            let head = self.head_commit()?;
            let mut base = head.clone();
            while attempt.iter().any(|commit| commit.id() == base.id()) {
                base = base.parent(0)?;
            }
            let tip = self.undo_commits_under(&base, &attempt, stamp)?;
            self.publish(head.id(), tip, &Vec::from_iter(&touched), "revert")
        })?;
        let began_on = match attempt.first() {
            Some(first) => commit_id(first.parent_id(0)?),
            None => known.clone(),
        };
        let update = self.update_since(Some(&began_on), stamp)?;
        Ok(CommitterOutcome::Reverted {
            kept_as,
            update,
            left,
        })
    }

    /// Returns a commit on `base` that undoes those of `attempt` which are its ancestors, or `base`
    /// itself if there is nothing to undo.
    fn undo_commits_under(
        &self,
        base: &git2::Commit,
        attempt: &[git2::Commit],
        stamp: &Stamp,
    ) -> Result<Oid> {
        let mut net_changes = BTreeMap::<RelPath, NetChange>::new();
        for commit in attempt {
            if !self.git.graph_descendant_of(base.id(), commit.id())? {
                continue;
            }
            let old = commit.parent(0)?.tree()?;
            let new = commit.tree()?;
            for path in self.paths_between(Some(&old), &new)? {
                let mut before = file_in(&old, &path);
                // The undo reaches back only as far as the owner's last change to the path.
                if let Some(earlier) = net_changes.get(&path)
                    && earlier.after == before
                {
                    before = earlier.before;
                }
                let after = file_in(&new, &path);
                net_changes.insert(path, NetChange { before, after });
            }
        }
        let tree = base.tree()?;
        let mut edits = Vec::new();
        for (path, change) in &net_changes {
            if file_in(&tree, path) == change.after {
                edits.push((path, change.before));
            }
        }
        let message = format!(
            "[clk] Revert a failed attempt\n\nIt is kept as {}.",
            stamp.reference()
        );
        self.create_commit(Some(base.id()), &edits, &message, stamp, Authorship::Run)
    }

    /// Puts back files that a command changed and that were never committed. Returns the ref that
    /// holds what the request has set aside, if it has.
    pub fn set_aside(&self, changes: &[Change], stamp: &Stamp) -> Result<Option<RefName>> {
        let kept_as = self.keep_changes(changes, stamp)?;
        for undo in files::in_order(changes.iter().map(Change::reversed)) {
            files::put(&self.root, &undo.path, undo.after.as_ref())?;
            faults::point("file set aside")?;
        }
        Ok(kept_as)
    }

    /// Adds the changes to what the request has set aside, and returns its ref if there is any.
    pub fn keep_changes(&self, changes: &[Change], stamp: &Stamp) -> Result<Option<RefName>> {
        let earlier = self.git.refname_to_id(&stamp.reference()).ok();
        if changes.is_empty() {
            return Ok(earlier.map(|_| stamp.reference()));
        }
        let mut edits = Vec::new();
        for change in changes {
            edits.push((
                &change.path,
                self.store(&change.path, change.after.as_ref())?,
            ));
        }
        let parent = match earlier {
            Some(earlier) => earlier,
            None => oid(&self.head()?)?,
        };
        let message = "[clk] What a command had changed";
        let commit = self.create_commit(Some(parent), &edits, message, stamp, Authorship::Run)?;
        Ok(Some(self.keep_commit(&commit_id(commit), stamp)?))
    }

    /// Puts HEAD back on `branch` at `commit` if a command has moved it, and returns whether one
    /// had.
    ///
    /// Where `.git` is writable, a command can switch branches, commit or reset. The files stay as
    /// it left them, and so count as its changes.
    pub fn restore_head(&self, branch: &RefName, commit: &CommitId, stamp: &Stamp) -> Result<bool> {
        const WHY: &str = "clk: the harness commits";
        let head = self.head()?;
        let is_in_place = head == *commit && self.branch()?.as_ref() == Some(branch);
        if is_in_place || !self.was_head_moved_by_command()? {
            return Ok(false);
        }
        let paths = self.paths_changed_since(commit)?;
        self.keep_commit(&head, stamp)?;
        self.git.reference(branch, oid(commit)?, true, WHY)?;
        self.git.reference_symbolic("HEAD", branch, true, WHY)?;
        self.sync_index(&paths)?;
        Ok(true)
    }

    fn was_head_moved_by_command(&self) -> Result<bool> {
        let reflog = self.git.reflog("HEAD")?;
        let latest = reflog.get(0);
        Ok(
            latest
                .is_some_and(|entry| entry.committer().name_bytes() == AGENT_COMMITTER.as_bytes()),
        )
    }
}
