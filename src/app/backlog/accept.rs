//! Landing items on the owner's branch, one at a time, each only if the merged tree holds.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::merged_tree::{self, Merge, Obstacle};
use super::work::{self, Work};
use crate::app::ledger::Ledger;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::config::Config;
use crate::error::usage;
use crate::events::backlog::{Acceptance, BacklogEvent, ItemEvent};
use crate::events::{CommitId, ItemNumber, RefName, RunId, Status};
use crate::faults;
use crate::kernel::backlog::{Backlog, Item};
use crate::text::{count, list};
use crate::workspace::git::{Conflict, GitProgram, Repo};
use crate::workspace::lock::{self, FileLock};
use crate::workspace::secrets::Secrets;

/// How many of the latest accepted items have their checks run again.
const GUARDED_ITEMS: usize = 50;

/// One `clk backlog accept`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AcceptRequest {
    pub items: Vec<ItemNumber>,
    /// Each item lands as one commit.
    pub squash: bool,
    /// That commit's message, in place of the agents'.
    pub message: Option<String>,
    /// Accepted items whose checks need no longer pass.
    pub despite: Vec<ItemNumber>,
}

/// Returns what became of each item, and the exit code.
pub fn accept(
    project: &Project,
    request: &AcceptRequest,
    observer: &mut dyn Observer,
) -> Result<(String, u8)> {
    let config = project.config(&[], observer)?;
    let mut ledger = Ledger::open(&project.dir)?.hiding(Secrets::new(config.secret_values()));
    let busy = || {
        usage(
            "another `clk backlog accept` is at work",
            "wait for it, and run this again",
        )
    };
    let _lock = FileLock::acquire(&ledger.runs.accept_lock())?.ok_or_else(busy)?;
    let repo = Repo::open(project.root())?;
    settle(&repo, &mut ledger)?;
    let numbers = in_order(&ledger, request)?;

    let mut lander = Lander {
        project,
        config: &config,
        request,
        repo,
        ledger,
        observer,
    };
    let mut text = String::new();
    for number in &numbers {
        text += &format!("Item {number} {}\n", lander.land(*number)?);
    }
    // Until now, one item's packages may have been needed for the next one's checks.
    for number in &numbers {
        work::free_space(&lander.ledger, lander.ledger.item(*number)?)?;
    }
    let has_landed = |number: &ItemNumber| lander.ledger.item(*number).is_ok_and(Item::is_accepted);
    Ok((text, u8::from(!numbers.iter().all(has_landed))))
}

/// As they were given, but each after those that it comes after. All must be fit to land.
fn in_order(ledger: &Ledger, request: &AcceptRequest) -> Result<Vec<ItemNumber>> {
    if request.message.is_some() && request.items.len() > 1 {
        return Err(usage(
            "--message is for one item",
            "accept them one at a time",
        ));
    }
    request
        .despite
        .iter()
        .try_for_each(|number| ledger.item(*number).map(drop))?;
    let mut ordered = Vec::new();
    for number in &request.items {
        let item = ledger.item(*number)?;
        if !item.is_accepted() && !is_fit_to_land(item) {
            let status = ledger.backlog.stand_of(item).status().name();
            return Err(usage(
                format!("item {number} is {status}, not ready"),
                format!("`clk backlog show {number}` says why"),
            ));
        }
        let open = ledger
            .backlog
            .before(item)
            .into_iter()
            .filter(|earlier| earlier.fate.is_none() && !item.is_accepted());
        for earlier in open.map(|earlier| earlier.number).chain([*number]) {
            if !request.items.contains(&earlier) {
                let hint = format!(
                    "accept both, with `clk backlog accept {earlier} {number}`, or reject item {earlier}"
                );
                return Err(usage(
                    format!("item {number} is built on item {earlier}, which is not accepted"),
                    hint,
                ));
            }
            if !ordered.contains(&earlier) {
                ordered.push(earlier);
            }
        }
    }
    Ok(ordered)
}

/// Also true of one that is in doubt, or was kept out before. The checks decide about those.
fn is_fit_to_land(item: &Item) -> bool {
    let is_done = item
        .report
        .as_ref()
        .is_some_and(|report| report.status == Some(Status::Done));
    is_done && item.fate.is_none() && item.grant.is_none() && item.words_heard == item.words.len()
}

/// Logs the landings that a killed command had finished, unless one is at work now.
pub fn settle_landings(project: &Project, ledger: &mut Ledger) -> Result<()> {
    if lock::holder(&ledger.runs.accept_lock()).is_some() {
        return Ok(());
    }
    settle(&Repo::open(project.root())?, ledger)
}

fn settle(repo: &Repo, ledger: &mut Ledger) -> Result<()> {
    let landed = |item: &Item| {
        let commit = item.landing.clone()?;
        let has_moved = repo
            .descends_from(&repo.tip_of(&item.spec.target)?, &commit)
            .ok()?;
        has_moved.then_some(BacklogEvent::Item(
            item.number,
            ItemEvent::Accepted(Acceptance::Landed(commit)),
        ))
    };
    ledger.change(|backlog| Ok(backlog.items().iter().filter_map(landed).collect()))
}

struct Lander<'a> {
    project: &'a Project,
    config: &'a Config,
    request: &'a AcceptRequest,
    repo: Repo,
    ledger: Ledger,
    observer: &'a mut dyn Observer,
}

impl Lander<'_> {
    /// Returns what became of the item, as the rest of a sentence.
    fn land(&mut self, number: ItemNumber) -> Result<String> {
        let item = self.ledger.item(number)?.clone();
        if item.is_accepted() {
            return Ok("is accepted already.".to_owned());
        }
        if let Some(earlier) = self
            .ledger
            .backlog
            .before(&item)
            .iter()
            .find(|earlier| earlier.fate.is_none())
        {
            return Ok(format!("stays out, since item {} does.", earlier.number));
        }
        let target = &item.spec.target;
        let name = target.trim_start_matches("refs/heads/");
        let gone = || {
            usage(
                format!("item {number}'s branch {name} is gone"),
                format!("make it again, as with `git branch {name}`"),
            )
        };
        let old = self.repo.tip_of(target).ok_or_else(gone)?;

        let new = match self.merge_and_check(&item, &old)? {
            Ok(new) => new,
            Err(Obstacle::InWork(why)) => {
                self.ledger
                    .log_of(number, ItemEvent::KeptOut(why.as_str().into()))?;
                return Ok(format!(
                    "stays out, and the next `clk backlog run` builds it again: {why}"
                ));
            }
            Err(Obstacle::Refused(why)) => return Ok(format!("stays out, and ready: {why}")),
        };
        self.ledger
            .change(|backlog| begin_landing(backlog, &item, &new))?;
        if let Err(error) = self.move_branch(target, &old, &new) {
            return Ok(format!(
                "stays out, and ready. Commit or stash what is in its way, and accept it again: {error:#}"
            ));
        }
        faults::point("item landed")?;
        self.ledger
            .log_of(number, ItemEvent::Accepted(Acceptance::Landed(new.clone())))?;

        let commits = self.repo.picks_between(&old, &new)?.unwrap_or_default();
        let mut text = format!("is on {name}, as {}.", count(commits.len(), "commit"));
        if item
            .report
            .as_ref()
            .is_some_and(|report| report.has_own_packages)
        {
            text += " It installed packages, so install the project's dependencies again.";
        }
        for commit in commits {
            text += &format!(
                "\n  {} {}",
                commit.to.short(),
                commit.message.lines().next().unwrap_or_default()
            );
        }
        Ok(text)
    }

    /// Returns the commit that the branch can move to.
    fn merge_and_check(
        &mut self,
        item: &Item,
        old: &CommitId,
    ) -> Result<Result<CommitId, Obstacle>> {
        let work = Work::of(&self.ledger, &self.repo, item)?;
        let merged = match &self.request.message {
            Some(message) => self.repo.pick_onto(old, &[work.as_one(message)])?,
            None if self.request.squash => {
                self.repo.pick_onto(old, &[work.as_one(&work.summary)])?
            }
            None => work.onto(&self.repo, old)?,
        };
        let merged = match merged {
            Ok(merged) => merged,
            Err(Conflict(paths)) => {
                return Ok(Err(Obstacle::InWork(format!(
                    "it conflicts with the branch in {}",
                    list(paths)
                ))));
            }
        };

        let backlog = &self.ledger.backlog;
        let accepted = backlog
            .accepted
            .iter()
            .rev()
            .filter_map(|number| backlog.item(*number));
        let is_guarded = |other: &&Item| {
            other.spec.target == item.spec.target && !self.request.despite.contains(&other.number)
        };
        let guarded = Vec::from_iter(accepted.filter(is_guarded).take(GUARDED_ITEMS));
        let lenders = work::lenders(&self.ledger, guarded.iter().rev().copied().chain([item]));
        let merge = Merge {
            old,
            merged: &merged,
            item,
            work: &work,
            guarded,
            lenders,
        };
        let scratch = self
            .project
            .with_dir(self.ledger.runs.project(&RunId::new("accept")));
        merged_tree::commit_and_check(&scratch, self.config, &merge, self.observer)
    }

    /// Where the branch is checked out, git itself moves it, and spares what is not committed.
    fn move_branch(&self, branch: &RefName, old: &CommitId, new: &CommitId) -> Result<()> {
        let env = self.project.commands_env(self.config);
        let Some(folder) = (GitProgram {
            folder: self.project.root(),
            env: env.clone(),
        })
        .checkout_of(branch)?
        else {
            return self
                .repo
                .advance(branch, old, new)
                .context("the branch has moved meanwhile");
        };
        ensure!(
            self.repo.tip_of(branch).as_ref() == Some(old),
            "the branch has moved meanwhile"
        );
        let merge = [
            "merge",
            "--ff-only",
            "--no-autostash",
            "--no-overwrite-ignore",
            "--no-verify-signatures",
            "--quiet",
            new,
        ];
        GitProgram {
            folder: &folder,
            env,
        }
        .run(&merge)
        .map(drop)
    }
}

/// A night or another command may have taken the item up while it was being checked.
fn begin_landing(
    backlog: &Backlog,
    checked: &Item,
    commit: &CommitId,
) -> Result<Vec<BacklogEvent>> {
    let number = checked.number;
    if !backlog
        .item(number)
        .is_some_and(|now| is_fit_to_land(now) && now.report == checked.report)
    {
        return Err(usage(
            format!("item {number} has changed while it was being checked"),
            "run this again once it is ready",
        ));
    }
    Ok(vec![BacklogEvent::Item(
        number,
        ItemEvent::LandingBegan(commit.clone()),
    )])
}
