//! An item on top of the owner's branch, in a scratch checkout: committed as the owner would, and checked.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::work::Work;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::app::runs::worktree::{self, Filling};
use crate::app::verify::{Bench, suite_on};
use crate::config::Config;
use crate::events::{BranchUpdate, CommandKind, CommitId, RefName, RepoBaseline, Text, TrialTree};
use crate::faults;
use crate::kernel::backlog::Item;
use crate::kernel::proof::Trial;
use crate::projections::views::receipt::Receipt;
use crate::text::{abridged, headline};
use crate::workspace::files;
use crate::workspace::git::{GitProgram, Repo, STAND_IN_AUTHOR};
use crate::workspace::run_worktree::RunWorktree;

const SCRATCH_HEAD: &str = "refs/clk/accept";
const QUOTED_BYTES: usize = 2000;

/// An item's commits on top of the branch, and what they must not break.
pub struct Merge<'a> {
    pub old: &'a CommitId,
    pub merged: &'a CommitId,
    pub item: &'a Item,
    pub work: &'a Work,
    /// The accepted items whose checks count.
    pub guarded: Vec<&'a Item>,
    /// Worktrees with packages that the owner may lack.
    pub lenders: Vec<PathBuf>,
}

/// Why an item stays out.
pub enum Obstacle {
    /// Agents can mend it.
    InWork(String),
    /// A hook or the signing has failed, which is for the owner to see to.
    Refused(String),
}

/// Returns the commit that may land. The caller holds the lock on accepting, and so on `scratch`.
pub fn commit_and_check(
    scratch: &Project,
    config: &Config,
    merge: &Merge,
    observer: &mut dyn Observer,
) -> Result<Result<CommitId, Obstacle>> {
    let checkout = RunWorktree::of(&scratch.dir)?
        .context("it is no worktree")?
        .on(RefName::new(SCRATCH_HEAD));
    let clear = || {
        checkout.discard()?;
        // A killed command may have left the ref's lock.
        files::remove(
            &checkout
                .owner()
                .common_folder()
                .join(format!("{SCRATCH_HEAD}.lock")),
        )?;
        checkout.owner().delete_ref(checkout.branch())
    };
    clear()?;
    let filling = Filling {
        config,
        settings: &config.settings,
        head: Some(merge.merged),
        lenders: merge.lenders.clone(),
    };
    let judged = worktree::prepare(scratch, &checkout, filling, observer).and_then(|()| {
        let commit = match commit_as_owner(scratch, config, merge)? {
            Ok(commit) => commit,
            Err(refusal) => return Ok(Err(refusal)),
        };
        faults::point("item committed")?;
        let objection = objection_to(scratch, config, merge, &commit, observer)?;
        Ok(objection.map_or(Ok(commit), |why| Err(Obstacle::InWork(why))))
    });
    clear()?;
    judged
}

/// Makes each commit again through `git commit`, which runs the owner's hooks and signs.
fn commit_as_owner(
    scratch: &Project,
    config: &Config,
    merge: &Merge,
) -> Result<Result<CommitId, Obstacle>> {
    let repo = Repo::open(scratch.root())?;
    let mut git = GitProgram {
        folder: scratch.root(),
        env: scratch.commands_env(config),
    };
    if !repo.knows_owner() {
        for party in ["AUTHOR", "COMMITTER"] {
            git.env
                .entry(format!("GIT_{party}_NAME"))
                .or_insert(STAND_IN_AUTHOR.0.to_owned());
            git.env
                .entry(format!("GIT_{party}_EMAIL"))
                .or_insert(STAND_IN_AUTHOR.1.to_owned());
        }
    }
    git.run(&["reset", "--quiet", "--hard", merge.old])?;
    for pick in repo
        .picks_between(merge.old, merge.merged)?
        .unwrap_or_default()
    {
        // A hook may have changed files, and that is to stay.
        let Ok(next) = repo.pick_onto(&repo.head()?, std::slice::from_ref(&pick))? else {
            return Ok(Err(Obstacle::Refused(
                "a hook has changed lines that its next commit changes too; try --squash"
                    .to_owned(),
            )));
        };
        if next == repo.head()? {
            continue;
        }
        git.run(&["read-tree", "--reset", "-u", &next])?;
        if let Err(error) = git.run(&[
            "commit",
            "--quiet",
            "--cleanup=whitespace",
            "--message",
            &pick.message,
        ]) {
            return Ok(Err(Obstacle::Refused(format!("{error:#}"))));
        }
    }
    Ok(Ok(repo.head()?))
}

/// `None` if the suite, the item's checks and the accepted items' all hold on `commit`.
fn objection_to(
    scratch: &Project,
    config: &Config,
    merge: &Merge,
    commit: &CommitId,
    observer: &mut dyn Observer,
) -> Result<Option<String>> {
    let repo = Repo::open(scratch.root())?;
    let bench = Bench::new(scratch, config, observer)?;
    let baseline = Arc::new(RepoBaseline {
        start: BranchUpdate {
            head: merge.old.clone(),
            ..BranchUpdate::default()
        },
        ignored: repo.ignored_paths()?,
        ..RepoBaseline::default()
    });
    let receipt = Receipt {
        base: merge.old.clone(),
        commit: commit.clone(),
        ..merge.work.receipt.clone()
    };
    if let Some(suite) = suite_on(&bench, &repo, &receipt, &baseline, observer)?
        && let Some(output) = &suite.failure
    {
        return Ok(Some(format!(
            "on the merged tree, {}\n{}",
            suite.summary,
            abridged(output, QUOTED_BYTES)
        )));
    }

    let mut failure_of = |check: &Text, commit: &CommitId| -> Result<Option<String>> {
        let tree = TrialTree::of(commit);
        let report = bench.try_out(
            &Trial::new(CommandKind::Validation, check, tree),
            &baseline,
            &[],
            observer,
        )?;
        Ok((!report.exit.is_success()).then(|| abridged(&report.output, QUOTED_BYTES)))
    };
    let mut tried = Vec::from_iter(receipt.gate.iter().map(|gate| &gate.command));
    for item in [merge.item].iter().chain(&merge.guarded) {
        for check in item.report.iter().flat_map(|report| &report.checks) {
            if tried.contains(&check) {
                continue;
            }
            tried.push(check);
            if failure_of(check, commit)?.is_none() {
                continue;
            }
            // A check that fails only once is flaky, and one that failed before is not this item's doing.
            let Some(output) = failure_of(check, commit)? else {
                continue;
            };
            let check_line = headline(check, 200);
            if item.number == merge.item.number {
                return Ok(Some(format!(
                    "its check `{check_line}` fails on the merged tree\n{output}"
                )));
            }
            if failure_of(check, merge.old)?.is_none() {
                return Ok(Some(format!(
                    "it breaks item {}, whose check `{check_line}` fails on the merged tree\n{output}",
                    item.number
                )));
            }
        }
    }
    Ok(None)
}
