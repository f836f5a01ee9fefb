//! Moving branches, and the refs under `refs/clk/` that hold what was set aside.

use std::ffi::OsStr;
use std::fs;

use anyhow::{Context, Result};
use git2::Oid;
use git2::build::CheckoutBuilder;

use super::repo::{Repo, oid};
use super::stamp::Stamp;
use crate::events::{CommitId, RefName, RelPath, RunId, Time};
use crate::faults;
use crate::workspace::files;

const RUN_BRANCHES: &str = "refs/heads/clk/";

/// Where a run's branch is, if it has one of its own.
pub fn run_branch(run: &RunId) -> RefName {
    RefName::new(format!("{RUN_BRANCHES}{run}"))
}

pub fn is_run_branch(name: &RefName) -> bool {
    name.starts_with(RUN_BRANCHES)
}

impl Repo {
    /// Makes `to` the head. The index goes first: with the branch ahead of it, a commit of the
    /// owner's would take the change back.
    pub(super) fn publish(&self, from: Oid, to: Oid, paths: &[&RelPath], why: &str) -> Result<()> {
        faults::point("commit made")?;
        self.write_index(&self.git.find_commit(to)?.tree()?, paths)?;
        faults::point("index written")?;
        self.move_branch(from, to, why)
    }

    /// Moves the branch that is checked out. Fails if someone else has moved it since `from`.
    pub(super) fn move_branch(&self, from: Oid, to: Oid, why: &str) -> Result<()> {
        if from != to {
            let branch = self.branch()?.context("HEAD is detached")?;
            let why = format!("clk: {why}");
            self.git.reference_matching(&branch, to, true, from, &why)?;
        }
        faults::point("branch moved")?;
        Ok(())
    }

    /// Points a ref at `target`, wherever it was and even if it is damaged.
    pub(super) fn force_ref(&self, name: &RefName, target: Oid) -> Result<()> {
        if self.git.refname_to_id(name).ok() != Some(target) {
            // A ref file that a power cut left empty cannot be updated.
            files::remove(&self.git.commondir().join(&**name))?;
            self.git
                .reference(name, target, true, "clk: from the log")?;
        }
        Ok(())
    }

    /// Points a new branch at `commit` and checks it out. It refuses to overwrite uncommitted work.
    pub fn switch_to_new(&self, branch: &str, commit: &CommitId) -> Result<()> {
        let commit = self.find_commit(commit)?;
        self.git
            .checkout_tree(commit.as_object(), Some(CheckoutBuilder::new().safe()))?;
        self.git.reference(branch, commit.id(), true, "clk: fork")?;
        self.git.set_head(branch)?;
        Ok(())
    }

    /// Keeps the commit reachable, under the request's ref.
    pub fn keep_commit(&self, commit: &CommitId, stamp: &Stamp) -> Result<RefName> {
        let name = stamp.reference();
        self.git
            .reference(&name, oid(commit)?, true, "clk: set aside")?;
        Ok(name)
    }

    pub fn delete_ref(&self, name: &RefName) -> Result<()> {
        if let Ok(mut reference) = self.git.find_reference(name) {
            reference.delete()?;
        }
        Ok(())
    }

    /// Deletes the refs that hold a run's reverted work.
    pub fn forget(&self, run: &RunId) -> Result<()> {
        for reference in self.git.references_glob(&format!("refs/clk/{run}/*"))? {
            reference?.delete()?;
        }
        Ok(())
    }

    /// Removes git's lock files that were made between `since` and a dead run's end. Any other is
    /// someone else's.
    pub fn clear_stale_locks(&self, since: Time, last_alive: Time) -> Result<()> {
        /// File times are coarser than the clock.
        const TICK_MS: u64 = 50;
        let names = ["index.lock", "HEAD.lock", "config.lock"];
        let mut locks = names.map(|name| self.git.path().join(name)).to_vec();
        // Beside a run in a worktree, other runs and the owner are moving their own refs.
        let branch = self
            .branch()
            .unwrap_or(None)
            .filter(|_| self.git.is_worktree());
        let own_run = branch
            .as_deref()
            .and_then(|branch| branch.strip_prefix(RUN_BRANCHES));
        for entry in files::walk_all(&self.git.commondir().join("refs")) {
            let is_own = own_run.is_none_or(|run| entry.path().to_string_lossy().contains(run));
            if is_own && entry.path().extension() == Some(OsStr::new("lock")) {
                locks.push(entry.into_path());
            }
        }
        for lock in locks {
            let made = fs::metadata(&lock).and_then(|lock| lock.modified());
            let is_recent = made.is_ok_and(|made| Time::from(made).plus_ms(TICK_MS) >= since);
            if is_recent && files::changed_by_run(&lock, last_alive) {
                files::remove(&lock)?;
            }
        }
        Ok(())
    }
}
