//! Running a receipt's commands again, in the sandbox and in a scratch copy of its own.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::claims::{self, Claim};
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::checks::{Guard, Meter, Protection, Scratch, close_after_trial, open_view};
use crate::config::Config;
use crate::error::usage;
use crate::events::settings::ProofMode;
use crate::events::{
    Assessment, BranchUpdate, Check, CheckAuthor, Command, Diff, Gate, GateSource, RepoBaseline,
    Snapshot, Status, Text,
};
use crate::exec::RequestKey;
use crate::exec::process::Runner;
use crate::exec::sandbox::Sandbox;
use crate::kernel::proof::{self, Case, CaseRequirement, HeldBack, Trial, Trials};
use crate::projections::views::receipt::{Receipt, ReceiptFile};
use crate::text::{headline, list, printable};
use crate::workspace::Vault;
use crate::workspace::git::Repo;
use crate::workspace::secrets::Secrets;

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
    let secrets = Secrets::new(config.secret_values());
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
    let guard = Guard::of_receipt(protection(receipt)?, baseline.clone(), secrets);
    let diff = guard.compare(&repo, &receipt.commit)?;
    let case = case(receipt, &diff);
    let assessment = assess(project, &config, receipt, &case, &baseline, observer)?;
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

/// Runs each trial that the case needs.
fn assess(
    project: &Project,
    config: &Config,
    receipt: &Receipt,
    case: &Case,
    baseline: &RepoBaseline,
    observer: &mut dyn Observer,
) -> Result<Assessment> {
    let secrets = Secrets::new(config.secret_values());
    let env = project.commands_env(config);
    let sandbox = Sandbox::choose(&config.settings.sandbox, project.root(), &env)?;
    if !sandbox.is_confining() {
        observer.notice(Notice::Unconfined(sandbox.describe()));
    }
    let folder = tempfile::tempdir().context("cannot create a scratch folder; check TMPDIR")?;
    let runner = Runner::new(
        project.root(),
        &folder.path().join("children"),
        sandbox,
        env,
    );
    let vault = Vault::of(&Repo::open(project.root())?);
    let view = runner
        .has_views()
        .then(|| vault.view(&format!("verify-{}", std::process::id())));
    let meter = Meter::new(&config.settings.metric, &secrets);
    let runtime = tokio::runtime::Runtime::new()?;
    let mut trials = Trials::default();
    loop {
        let Trial {
            kind, line, tree, ..
        } = match proof::assess(case, &trials, HeldBack::Run) {
            ControlFlow::Continue(assessment) => return Ok(assessment),
            ControlFlow::Break(trial) => *trial,
        };
        observer.notice(Notice::Note(format!(
            "running `{}` on {}",
            headline(&line, 100),
            tree.commit.short()
        )));
        let command = Command {
            kind,
            line,
            timeout_s: config.settings.commands.timeout_s,
            before: Snapshot::default(),
            trial: Some(tree.clone()),
            is_background: false,
        };
        let key = RequestKey {
            run: &receipt.run,
            request: "verify",
        };
        let never = CancellationToken::new();
        let runner = match &view {
            Some(view) => open_view(view, &runner, vec![vault.folder().to_owned()])?,
            None => runner.clone(),
        };
        let scratch = Scratch {
            checkout: project.root(),
            copy: folder.path().join("copy"),
            runner: &runner,
            baseline,
        };
        let tried =
            runtime.block_on(scratch.try_out(key, &command, &tree, &receipt.junit, &never))?;
        view.iter().try_for_each(close_after_trial)?;
        let mut report = tried.context("the command was cancelled")?;
        meter.measure(&command, &mut report);
        if let Some(lacking) = &report.measured.lacks
            && tree.commit == receipt.commit
        {
            observer.notice(Notice::Warning(format!(
                "that found no {}; install the project's dependencies, and run `clk verify` again",
                headline(lacking, 100)
            )));
        }
        trials.record(&command.line, &tree, &report);
    }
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
    if !repo.descends_from(&repo.head()?, &receipt.commit)? {
        let commit = receipt.commit.short();
        warnings.push(format!(
            "the receipt is of {commit}, which HEAD does not include"
        ));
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
