//! An item's finished work, as commits for the owner's history.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::app::ledger::Ledger;
use crate::app::logs::fold;
use crate::events::{CommitId, Time};
use crate::kernel::backlog::Item;
use crate::projections::views::changelog::Changelog;
use crate::projections::views::receipt::Receipt;
use crate::protocol::commit_message::CommitMessage;
use crate::workspace::git::{Conflict, Pick, Repo, run_branch};
use crate::workspace::paths::RunDir;
use crate::workspace::run_worktree::RunWorktree;

/// What an item's log and its branch say of its work.
pub struct Work {
    pub receipt: Receipt,
    /// The last of its commits, which may be one of the owner's on its branch.
    pub tip: CommitId,
    /// One for each piece of it.
    pub picks: Vec<Pick>,
    pub summary: CommitMessage,
    finished: Time,
}

impl Work {
    pub fn of(ledger: &Ledger, repo: &Repo, item: &Item) -> Result<Self> {
        let run =
            run_of(ledger, item).with_context(|| format!("item {} has no run", item.number))?;
        let mut changelog = Changelog::new(&item.spec.text);
        let state = fold(&run.log(), |envelope, state| {
            changelog.apply(envelope, state)
        })
        .whole()?;
        let receipt = Receipt::of(&state);
        let recent = repo.recent_subjects(&receipt.base)?;

        let mut picks = Vec::new();
        let mut from = receipt.base.clone();
        for piece in &changelog.pieces {
            let message = piece.message.clone().in_style_of(&recent).to_string();
            picks.push(Pick {
                from,
                to: piece.end.clone(),
                message,
                at: piece.at,
            });
            from = piece.end.clone();
        }
        let tip = repo
            .tip_of(&run_branch(run.id()))
            .unwrap_or(receipt.head.clone());
        let summary = changelog.summary().in_style_of(&recent);
        let mut work = Self {
            receipt,
            tip,
            picks,
            summary,
            finished: state.now,
        };
        match repo.picks_between(&from, &work.tip)? {
            Some(owners) => work.picks.extend(owners),
            // The owner has rewritten the branch.
            None => work.picks = vec![work.as_one(&work.summary)],
        }
        Ok(work)
    }

    /// All of it in one commit.
    pub fn as_one(&self, message: &impl ToString) -> Pick {
        Pick {
            from: self.receipt.base.clone(),
            to: self.tip.clone(),
            message: message.to_string(),
            at: self.finished,
        }
    }

    /// A commit for each piece. If those conflict on the way and the whole does not, it is one.
    pub fn onto(&self, repo: &Repo, onto: &CommitId) -> Result<Result<CommitId, Conflict>> {
        match repo.pick_onto(onto, &self.picks)? {
            Ok(tip) => Ok(Ok(tip)),
            Err(_) => repo.pick_onto(onto, &[self.as_one(&self.summary)]),
        }
    }
}

/// The item's present run, if that has a log.
pub fn run_of(ledger: &Ledger, item: &Item) -> Option<RunDir> {
    let run = ledger.runs.project(item.run()?).worktree_run()?;
    run.log().exists().then_some(run)
}

/// The worktrees of those items that have installed packages, the latest item's first.
pub fn lenders<'a>(
    ledger: &Ledger,
    items: impl DoubleEndedIterator<Item = &'a Item>,
) -> Vec<PathBuf> {
    let with_packages = items.rev().filter(|item| {
        item.report
            .as_ref()
            .is_some_and(|report| report.has_own_packages)
    });
    let roots =
        with_packages.filter_map(|item| Some(ledger.runs.project(item.run()?).root().to_owned()));
    roots.filter(|root| root.join(".git").exists()).collect()
}

/// Removes the worktrees of the item's runs. Its present run keeps its own while the item is open.
pub fn free_space(ledger: &Ledger, item: &Item) -> Result<()> {
    for run in item
        .runs
        .iter()
        .filter(|run| item.fate.is_some() || item.run() != Some(run))
    {
        let project = ledger.runs.project(run);
        if let Some(worktree) = RunWorktree::of(&project)?.filter(RunWorktree::has_remains) {
            worktree.remove()?;
        }
    }
    Ok(())
}
