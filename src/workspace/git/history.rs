//! Carrying work from a run's branch to another, as new commits.

use anyhow::Result;
use git2::{DiffFormat, DiffStatsFormat};

use super::repo::{Repo, commit_id, first_parents, oid};
use super::stamp::TRAILER;
use crate::events::{CommitId, RefName, Time};

/// How many commits are looked at for the project's style.
const RECENT_COMMITS: usize = 30;

/// The change from one commit to another, and how to describe it.
pub struct Pick {
    pub from: CommitId,
    pub to: CommitId,
    pub message: String,
    pub at: Time,
}

/// The files that two changes have both touched in the same place.
#[derive(Debug)]
pub struct Conflict(pub Vec<String>);

impl Repo {
    /// `None` if there is no such branch.
    pub fn tip_of(&self, branch: &RefName) -> Option<CommitId> {
        self.git.refname_to_id(branch).ok().map(commit_id)
    }

    /// Moves a branch that is not checked out. Fails if someone has moved it since `from`.
    pub fn advance(&self, branch: &RefName, from: &CommitId, to: &CommitId) -> Result<()> {
        self.git
            .reference_matching(branch, oid(to)?, true, oid(from)?, "clk: accept")?;
        Ok(())
    }

    /// Those of people's own commits, from `commit` back.
    pub fn recent_subjects(&self, commit: &CommitId) -> Result<Vec<String>> {
        let commits = first_parents(self.find_commit(commit)?).take(RECENT_COMMITS);
        let subjects = commits
            .filter(|commit| commit.parent_count() == 1)
            .filter_map(|commit| {
                let message = commit
                    .message()
                    .ok()
                    .filter(|message| !message.contains(TRAILER))?;
                Some(message.lines().next()?.to_owned())
            });
        Ok(subjects.collect())
    }

    /// A pick for each commit after `base`, up to `tip`. `None` if `base` does not lead there.
    pub fn picks_between(&self, base: &CommitId, tip: &CommitId) -> Result<Option<Vec<Pick>>> {
        let mut picks = Vec::new();
        for commit in first_parents(self.find_commit(tip)?) {
            if commit.id() == oid(base)? {
                picks.reverse();
                return Ok(Some(picks));
            }
            let Ok(parent) = commit.parent_id(0) else {
                break;
            };
            picks.push(Pick {
                from: commit_id(parent),
                to: commit_id(commit.id()),
                message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
                at: Time(commit.time().seconds().unsigned_abs() * 1000),
            });
        }
        Ok(None)
    }

    /// Makes a commit of each pick that changes anything, on top of `onto`, and moves no ref. The
    /// same picks always give the same commits.
    pub fn pick_onto(&self, onto: &CommitId, picks: &[Pick]) -> Result<Result<CommitId, Conflict>> {
        let mut tip = self.find_commit(onto)?;
        for pick in picks {
            let (from, to) = (self.tree_of(&pick.from)?, self.tree_of(&pick.to)?);
            let mut merged = self.git.merge_trees(&from, &tip.tree()?, &to, None)?;
            if merged.has_conflicts() {
                let entries = merged
                    .conflicts()?
                    .flatten()
                    .filter_map(|sides| sides.our.or(sides.their));
                let paths = entries.map(|entry| String::from_utf8_lossy(&entry.path).into_owned());
                return Ok(Err(Conflict(paths.collect())));
            }
            let tree = self.git.find_tree(merged.write_tree_to(&self.git)?)?;
            if tree.id() != tip.tree_id() {
                let author = self.author(pick.at)?;
                let made =
                    self.git
                        .commit(None, &author, &author, &pick.message, &tree, &[&tip])?;
                tip = self.git.find_commit(made)?;
            }
        }
        Ok(Ok(commit_id(tip.id())))
    }

    /// The files that differ, and then the patch.
    pub fn patch_between(&self, from: &CommitId, to: &CommitId) -> Result<String> {
        let diff = self.git.diff_tree_to_tree(
            Some(&self.tree_of(from)?),
            Some(&self.tree_of(to)?),
            None,
        )?;
        let mut patch = diff.stats()?.to_buf(DiffStatsFormat::FULL, 100)?.to_vec();
        patch.push(b'\n');
        diff.print(DiffFormat::Patch, |_, _, line| {
            if matches!(line.origin(), '+' | '-' | ' ') {
                patch.push(line.origin() as u8);
            }
            patch.extend(line.content());
            true
        })?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    /// Whether git knows who the owner is.
    pub fn knows_owner(&self) -> bool {
        self.git.signature().is_ok()
    }

    /// As the settings give it, before any `insteadOf`.
    pub fn remote_url(&self, remote: &str) -> Option<String> {
        self.git
            .config()
            .ok()?
            .get_string(&format!("remote.{remote}.url"))
            .ok()
    }
}
