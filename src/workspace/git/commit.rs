//! Committing logged changes. The content comes from the log, never from a scan of the disk.

use anyhow::Result;
use git2::{Oid, Signature};

use super::index::staged_blob;
use super::objects::{TreeEdit, TreeFile, file_in};
use super::repo::{Repo, commit_id, first_parents, oid};
use super::stamp::Stamp;
use crate::events::{Authorship, BranchUpdate, Change, Commit, CommitId, Time, TreeId};
use crate::text::printable;

/// The name and the address on commits, if git does not know the owner's.
pub const STAND_IN_AUTHOR: (&str, &str) = ("clk", "clk@local.invalid");
/// The last line but one of a commit that holds the owner's work.
const OWNER_TRAILER: &str = "Clk-Work-Of: owner";

/// The three commits that one request can need, in order. Any of them may change nothing.
#[derive(Default)]
struct CommitPlan<'a> {
    /// The owner's versions that only the index has.
    staged: Vec<TreeEdit<'a>>,
    /// The owner's versions that were on disk.
    uncommitted: Vec<TreeEdit<'a>>,
    work: Vec<TreeEdit<'a>>,
}

impl Repo {
    /// Commits `changes`, after the owner's unsaved versions of the same files.
    ///
    /// `known` is where the log last saw HEAD. A commit made since for the same request is found,
    /// not made again.
    pub fn commit(
        &self,
        message: &str,
        changes: &[Change],
        stamp: &Stamp,
        known: &CommitId,
    ) -> Result<BranchUpdate> {
        self.beside_owner(|| self.try_to_commit(message, changes, stamp, known))?;
        self.update_since(Some(known), stamp)
    }

    fn try_to_commit(
        &self,
        message: &str,
        changes: &[Change],
        stamp: &Stamp,
        known: &CommitId,
    ) -> Result<()> {
        let head = self.head_commit()?;
        let tree = head.tree()?;
        let is_ignored = |change: &Change| {
            file_in(&tree, &change.path).is_none()
                && self.git.is_path_ignored(&*change.path).unwrap_or(false)
        };
        let changes: Vec<_> = changes
            .iter()
            .filter(|change| !is_ignored(change))
            .collect();

        let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
        let made = self.update_since(Some(known), stamp)?.commits;
        if made.iter().any(|commit| commit.work_of == Authorship::Run) {
            return self.write_index(&tree, &paths);
        }

        let plan = self.plan_commits(&tree, &changes, known)?;
        let mut published = head.id();
        let mut tip = published;
        if made.is_empty() {
            for (edits, state) in [(&plan.staged, "staged"), (&plan.uncommitted, "uncommitted")] {
                let message = format!("[owner] Save {state} work before an agent changes it");
                tip = self.create_commit(Some(tip), edits, &message, stamp, Authorship::Owner)?;
            }
        }
        // The index is about to forget these versions.
        if !plan.staged.is_empty() {
            self.move_branch(published, tip, "commit")?;
            published = tip;
        }
        tip = self.create_commit(Some(tip), &plan.work, message, stamp, Authorship::Run)?;
        self.publish(published, tip, &paths, "commit")
    }

    fn plan_commits<'a>(
        &self,
        head_tree: &git2::Tree,
        changes: &[&'a Change],
        known: &CommitId,
    ) -> Result<CommitPlan<'a>> {
        let index = self.fresh_index()?;
        let known_tree = self.tree_of(known).ok();
        let mut plan = CommitPlan::default();
        for change in changes {
            let path = &change.path;
            let committed = file_in(head_tree, path);
            let before = self.store(path, change.before.as_ref())?;
            let after = self.store(path, change.after.as_ref())?;
            if let Some(blob) = staged_blob(&index, path)
                && [committed, before, after]
                    .iter()
                    .flatten()
                    .all(|file| file.blob != blob)
                && let Some(TreeFile { mode, .. }) = before.or(committed)
            {
                plan.staged.push((path, Some(TreeFile { blob, mode })));
            }
            // If the owner has committed the agent's version meanwhile, `before` is not theirs.
            let is_as_known = known_tree
                .as_ref()
                .is_some_and(|tree| file_in(tree, path) == committed);
            if after != committed || is_as_known {
                plan.uncommitted.push((path, before));
            }
            plan.work.push((path, after));
        }
        Ok(plan)
    }

    /// Makes a commit that no ref points to yet. With nothing to change, it returns `parent`.
    pub(super) fn create_commit(
        &self,
        parent: Option<Oid>,
        edits: &[TreeEdit],
        message: &str,
        stamp: &Stamp,
        work_of: Authorship,
    ) -> Result<Oid> {
        let parent = parent.map(|id| self.git.find_commit(id)).transpose()?;
        let tree = self.tree_with(parent.as_ref(), edits)?;
        if let Some(parent) = &parent
            && parent.tree_id() == tree.id()
        {
            return Ok(parent.id());
        }
        let mut message = format!("{}\n\n", printable(message).trim_end());
        if work_of == Authorship::Owner {
            message += &format!("{OWNER_TRAILER}\n");
        }
        message += &stamp.trailer();
        let author = self.author(stamp.at)?;
        let parents = Vec::from_iter(&parent);
        Ok(self
            .git
            .commit(None, &author, &author, &message, &tree, &parents)?)
    }

    /// The owner if git knows who that is, and otherwise clk.
    pub(super) fn author(&self, at: Time) -> Result<Signature<'static>> {
        if let Ok(owner) = self.git.signature()
            && let (Ok(name), Ok(email)) = (owner.name(), owner.email())
        {
            return signature(name, email, at);
        }
        signature(STAND_IN_AUTHOR.0, STAND_IN_AUTHOR.1, at)
    }

    /// HEAD, with the commits that were made for `stamp` on top of `known`.
    pub(super) fn update_since(
        &self,
        known: Option<&CommitId>,
        stamp: &Stamp,
    ) -> Result<BranchUpdate> {
        /// More commits than an owner adds between a crash and its resume.
        const MAX_SEARCHED: usize = 1000;
        let head = self.head_commit()?;
        let known = known.map(|known| oid(known)).transpose()?;
        let trailer = stamp.trailer();
        let mut update = update_without_commits(&head);
        for commit in first_parents(head).take(MAX_SEARCHED) {
            if Some(commit.id()) == known {
                break;
            }
            if commit.message_bytes().ends_with(trailer.as_bytes()) {
                update.commits.push(self.record(&commit)?);
            }
        }
        update.commits.reverse();
        Ok(update)
    }

    /// The record of a branch that is at `head`, and needed no commit to get there.
    pub fn standing_at(&self, head: &CommitId) -> Result<BranchUpdate> {
        Ok(update_without_commits(&self.find_commit(head)?))
    }

    /// The commit as the log holds it.
    fn record(&self, commit: &git2::Commit) -> Result<Commit> {
        let parent = commit.parent(0).ok();
        let parent_tree = parent.as_ref().map(git2::Commit::tree).transpose()?;
        let author = commit.author();
        let message = commit.message()?;
        let is_owners = message.lines().rev().nth(1) == Some(OWNER_TRAILER);
        Ok(Commit {
            id: commit_id(commit.id()),
            parent: parent.map(|parent| commit_id(parent.id())),
            work_of: if is_owners {
                Authorship::Owner
            } else {
                Authorship::Run
            },
            message: message.into(),
            author: author.name()?.into(),
            email: author.email()?.into(),
            at: Time(commit.time().seconds() as u64 * 1000),
            changes: self.changes_between(parent_tree.as_ref(), &commit.tree()?)?,
        })
    }
}

fn update_without_commits(head: &git2::Commit) -> BranchUpdate {
    BranchUpdate {
        commits: Vec::new(),
        head: commit_id(head.id()),
        tree: TreeId::new(head.tree_id().to_string()),
    }
}

/// In UTC, so that the commit's id does not depend on where it is made.
pub fn signature(name: &str, email: &str, at: Time) -> Result<Signature<'static>> {
    let time = git2::Time::new((at.0 / 1000) as i64, 0);
    Ok(Signature::new(name, email, &time)?)
}
