//! The start of a run, as far as it depends on what is protected.

use std::path::Path;

use anyhow::{Context, Result};

use super::protection::{Protection, measuring_scripts};
use super::test_command;
use crate::events::{CommitterOutcome, Settings, USUAL_SHELF};
use crate::workspace::Vault;
use crate::workspace::git;
use crate::workspace::git::{Repo, Stamp};
use crate::workspace::secrets::Secrets;

/// Refuses, before anything is changed, what a run could not handle. Returns what the owner should
/// know.
pub fn preflight(root: &Path, settings: &Settings) -> Result<Vec<String>> {
    // This fails on a malformed glob.
    let protection = Protection::new(None, &settings.gate.protect, &settings.gate.allow, &[])?;
    let mut notes = git::preflight(root, settings.git.branch)?;
    // clk cannot tell a benchmark from a program that prints its own score, so the owner must.
    for script in measuring_scripts(&settings.metric) {
        let is_decided =
            protection.is_protected_by_owner(&script) || protection.is_allowed_by_owner(&script);
        if !is_decided && root.join(&script).is_file() {
            notes.push(format!(
                "{script} is run to measure the work, and agents may change it; \
                 if it is not the work itself, pass --protect {script}"
            ));
        }
    }
    Ok(notes)
}

/// Gets the repository ready, and records the protected files that are not committed.
///
/// `path_var` is the `PATH` that commands get.
pub fn survey(
    repo: &Repo,
    settings: &Settings,
    path_var: &str,
    secrets: &Secrets,
    stamp: &Stamp,
) -> Result<CommitterOutcome> {
    // No gate is pinned yet, but the scripts of the likely one must be recorded now. Of the usual
    // test commands, only make's executes a file that is not protected anyway.
    let likely_gate = match &settings.gate.command {
        Some(command) => Some(command.to_string()),
        None if repo.root().join("Makefile").exists() => test_command::find(repo.root(), path_var),
        None => None,
    };
    let protection = Protection::new(likely_gate.as_deref(), &settings.gate.protect, &[], &[])?;
    let mut baseline = git::survey::survey(
        repo,
        settings.git.branch,
        |path| protection.protects(path),
        secrets,
        stamp,
    )
    .context("cannot get the repository ready")?;
    let shelf = Vault::of(repo).shelf();
    if shelf.folder() != repo.root().join(USUAL_SHELF) {
        baseline.shelf = Some(shelf.folder().to_string_lossy().into_owned().into());
    }
    Ok(CommitterOutcome::Surveyed(Box::new(baseline)))
}
