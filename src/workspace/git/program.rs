//! The `git` program, for what must go as the owner's own commands do: with their hooks, their
//! signing and their way to a remote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::events::RefName;
use crate::text::abridged;

/// `git`, in one folder and with exactly one environment.
pub struct GitProgram<'a> {
    pub folder: &'a Path,
    pub env: BTreeMap<String, String>,
}

impl GitProgram<'_> {
    /// Returns what it printed. If it fails, the error has that.
    pub fn run(&self, words: &[&str]) -> Result<String> {
        let output = Command::new("git")
            .args(words)
            .current_dir(self.folder)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null())
            .output()
            .context("cannot run git; install it")?;
        let said = String::from_utf8_lossy(&output.stdout).into_owned();
        let complaint = format!("{said}{}", String::from_utf8_lossy(&output.stderr));
        let name = words.first().copied().unwrap_or_default();
        ensure!(
            output.status.success(),
            "`git {name}` failed:\n{}",
            abridged(complaint.trim(), 3000)
        );
        Ok(said)
    }

    /// The folder in which the branch is checked out, if it is anywhere.
    pub fn checkout_of(&self, branch: &RefName) -> Result<Option<PathBuf>> {
        let listing = self.run(&["worktree", "list", "--porcelain"])?;
        let has_branch = |entry: &&str| {
            entry
                .lines()
                .any(|line| line.strip_prefix("branch ") == Some(branch))
        };
        let entry = listing.split("\n\n").find(has_branch);
        Ok(entry
            .and_then(|entry| entry.lines().next()?.strip_prefix("worktree "))
            .map(PathBuf::from))
    }
}
