//! Running a receipt's commands again, in the sandbox and in a scratch copy of its own.

use std::sync::Arc;

use anyhow::Result;

use super::bench::Bench;
use super::claims::{self, Claim};
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::checks::{Guard, Protection};
use crate::error::usage;
use crate::events::settings::ProofMode;
use crate::events::{
    BranchUpdate, Check, CheckAuthor, Diff, Gate, GateSource, RepoBaseline, Status, SuiteResult,
    Text,
};
use crate::kernel::proof::{self, Case, CaseRequirement};
use crate::projections::views::receipt::{Receipt, ReceiptFile};
use crate::text::{list, printable};
use crate::workspace::git::{Repo, run_branch};

/// Each claim of the receipt, and whether it holds.
pub fn check(
    project: &Project,
    receipt: &Receipt,
    observer: &mut dyn Observer,
) -> Result<Vec<Claim>> {
    let no_repository = || {
        usage(
            "this folder has no git repository",
            "run it in the project that the receipt is of",
        )
    };
    let repo = Repo::existing(project.root())?.ok_or_else(no_repository)?;
    match repo.descends_from(&receipt.commit, &receipt.base) {
        Ok(true) => {}
        Ok(false) => {
            return Ok(vec![claims::broken_history(
                "the commit does not descend from the base",
            )]);
        }
        Err(error) => {
            let found = format!("{error}; in a shallow clone, fetch the whole history first");
            return Ok(vec![claims::broken_history(&found)]);
        }
    }
    let config = project.config(&[], observer)?;
    let bench = Bench::new(project, &config, observer)?;
    // A receipt must not be able to say that the base held something else.
    let on_base = repo.paths_at(&receipt.base)?;
    let uncommitted = receipt.uncommitted_files.iter();
    let uncommitted: Vec<_> = uncommitted
        .filter(|file| !on_base.contains(&file.path))
        .collect();
    for warning in warnings(&repo, receipt, &uncommitted)? {
        observer.notice(Notice::Warning(warning));
    }
    let baseline = Arc::new(RepoBaseline {
        start: BranchUpdate {
            head: receipt.base.clone(),
            ..BranchUpdate::default()
        },
        uncommitted_originals: uncommitted.into_iter().map(ReceiptFile::to_entry).collect(),
        ignored: repo.ignored_paths()?,
        ..RepoBaseline::default()
    });
    let guard = Guard::of_receipt(protection(receipt)?, baseline.clone(), bench.secrets());
    let diff = guard.compare(&repo, &receipt.commit)?;
    let case = case(receipt, &diff);
    let assessment = bench.assess(&case, &baseline, &receipt.junit, observer)?;
    let mut claims = claims::compare(receipt, &assessment);
    if receipt.status == Some(Status::Done) && !case.pinned.is_empty() {
        claims.push(check_pinned_files(&repo, &guard, &case)?);
    }
    Ok(claims)
}

fn check_pinned_files(repo: &Repo, guard: &Guard, case: &Case) -> Result<Claim> {
    let mut strays = Vec::new();
    for (path, pinned) in &case.pinned {
        let committed = repo.file_at(&case.commit, path)?;
        let is_kept = guard.keeps_pinned_lines(repo, path, pinned, committed.as_ref())?;
        if !is_kept || case.hidden.contains(path) {
            strays.push(path);
        }
    }
    Ok(claims::files_are_committed(&strays))
}

/// How the receipt's gate goes on its commit, against its base. `None` if it has no gate.
pub fn suite_on(
    bench: &Bench,
    repo: &Repo,
    receipt: &Receipt,
    baseline: &Arc<RepoBaseline>,
    observer: &mut dyn Observer,
) -> Result<Option<SuiteResult>> {
    let guard = Guard::of_receipt(protection(receipt)?, baseline.clone(), bench.secrets());
    let diff = guard.compare(repo, &receipt.commit)?;
    let only_gate = Case {
        requirements: Vec::new(),
        chiefs_gate: None,
        pinned: proof::PinnedFiles::new(),
        ..case(receipt, &diff)
    };
    Ok(bench
        .assess(&only_gate, baseline, &receipt.junit, observer)?
        .suite)
}

/// What a true receipt may still leave its reader wrong about.
fn warnings(repo: &Repo, receipt: &Receipt, uncommitted: &[&ReceiptFile]) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if !uncommitted.is_empty() {
        let paths = list(uncommitted.iter().map(|file| printable(&file.path)));
        warnings.push(format!(
            "the receipt brings files that no commit has: {paths}"
        ));
    }
    if receipt.gate.is_none() {
        warnings
            .push("the receipt names no test suite, so regressions are not looked for".to_owned());
    }
    let commit = receipt.commit.short();
    // An item waits for its review on a branch of its own, which is what accepting it lands.
    let items_branch = receipt.run.item().map(|_| run_branch(&receipt.run));
    match items_branch.and_then(|branch| repo.tip_of(&branch)) {
        Some(tip) if tip != receipt.commit => warnings.push(format!(
            "the receipt is of {commit}, and says nothing of {}, where the item's branch is now",
            tip.short()
        )),
        None if !repo.descends_from(&repo.head()?, &receipt.commit)? => warnings.push(format!(
            "the receipt is of {commit}, which HEAD does not include"
        )),
        _ => {}
    }
    Ok(warnings)
}

fn protection(receipt: &Receipt) -> Result<Protection> {
    let released_by = |author| -> Vec<Text> {
        let releases = receipt
            .releases
            .iter()
            .filter(|release| release.by == author);
        releases.map(|release| release.path.clone()).collect()
    };
    let gate = receipt.gate.as_ref().map(|gate| &*gate.command);
    let protection = Protection::new(
        gate,
        &receipt.protect,
        &released_by(CheckAuthor::Owner),
        &released_by(CheckAuthor::Chief),
    )?;
    if receipt.mode == Some(ProofMode::Gate) {
        return Ok(protection);
    }
    let checks = receipt
        .requirements
        .iter()
        .flat_map(|required| &required.checks);
    Ok(protection.with_checks(
        checks
            .chain(&receipt.chiefs_gate)
            .map(|check| &check.command),
    ))
}

fn case<'a>(receipt: &'a Receipt, diff: &'a Diff) -> Case<'a> {
    let requirements = receipt.requirements.iter().map(|required| {
        let checks = required.checks.iter().map(|check| Check {
            command: check.command.clone(),
            author: check.author,
            held_back_files: check.held_back_files.clone(),
        });
        CaseRequirement {
            id: required.id.clone(),
            text: required.text.clone(),
            checks: checks.collect(),
            judged: required.judged.clone(),
        }
    });
    let hidden = receipt.pinned_files.iter().filter(|file| file.hidden);
    Case {
        base: receipt.base.clone(),
        commit: receipt.commit.clone(),
        diff,
        requirements: requirements.collect(),
        withdrawn: &receipt.withdrawn,
        gate: receipt.gate.as_ref().map(|gate| Gate {
            command: gate.command.clone(),
            // Where the gate alone decides, it must pass outright, as an owner's command must.
            source: match receipt.mode {
                Some(ProofMode::Gate) => GateSource::Owner,
                _ => gate.source,
            },
        }),
        chiefs_gate: receipt
            .chiefs_gate
            .as_ref()
            .map(|gate| gate.command.clone()),
        pinned: receipt
            .pinned_files
            .iter()
            .map(ReceiptFile::to_entry)
            .collect(),
        hidden: hidden.map(|file| file.path.clone()).collect(),
        released: proof::Released::new(receipt.releases.iter().map(|release| &release.path)),
    }
}
