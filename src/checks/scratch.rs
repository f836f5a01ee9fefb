//! Running a command in a scratch copy of exactly one tree.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::results::{self, Reports};
use super::screenshots::Album;
use super::test_counts;
use crate::events::{
    Command, CommandKind, CommandReport, Measurements, RepoBaseline, Text, TrialTree,
};
use crate::exec::process::Runner;
use crate::exec::sandbox::StandIn;
use crate::exec::{CommandEnd, Matcher, RequestKey};
use crate::workspace::git::{Export, Repo, clear_copy};

const NOT_KEPT: &str = "It ran on a scratch copy, so files that it made or changed are not kept";

/// A checkout, and the folder in which copies of its commits are made.
pub struct Scratch<'a> {
    /// The copy takes this folder's place, and shares its dependencies.
    pub checkout: &'a Path,
    pub copy: PathBuf,
    /// The checkout's own.
    pub runner: &'a Runner,
    pub baseline: &'a RepoBaseline,
}

impl Scratch<'_> {
    /// Fills the copy, and returns a runner whose commands see it.
    pub fn prepare(&self, export: &Export) -> Result<Runner> {
        let repo = Repo::open(self.checkout)?;
        let shared = repo.export(&self.copy, export)?;
        let shields_state = self.runner.shields_state();
        if !shields_state {
            repo.link_into(&self.copy, &shared)?;
        }
        let copy = self.copy.canonicalize()?;
        let mut runner = self.runner.for_copy(StandIn {
            copy: copy.clone(),
            shared,
        })?;
        let env = runner.env_mut();
        // Cargo goes by the dates of files, and would take one tree's build for another's.
        env.remove("CARGO_TARGET_DIR");
        if !shields_state {
            // An editable install names the checkout. This comes before it.
            let mut folders = vec![
                copy.join("src").display().to_string(),
                copy.display().to_string(),
            ];
            folders.extend(env.remove("PYTHONPATH"));
            env.insert("PYTHONPATH".to_owned(), folders.join(":"));
        }
        Ok(runner)
    }

    /// `None` if it was cancelled. `junit` are the globs of the reports that the command writes.
    pub async fn try_out(
        &self,
        key: RequestKey<'_>,
        command: &Command,
        tree: &TrialTree,
        junit: &[Text],
        cancel: &CancellationToken,
    ) -> Result<Option<CommandReport>> {
        let export = Export {
            commit: &tree.commit,
            replaced: &tree.replaced,
            baseline: self.baseline,
            has_untracked: command.is_repeat(),
        };
        let mut runner = block_in_place(|| self.prepare(&export))?;
        let mut reports = Reports::ask_for(&mut runner, &command.line, &self.copy, junit)?;
        let album = Album::open(&self.copy);
        let mut read_line = |line: &str| reports.read_line(line);
        let matcher = Matcher::new(test_counts::patterns()).with_reader(&mut read_line);
        let end = runner.run(key, command, matcher, cancel).await;
        let results = block_in_place(|| reports.finish());
        let screenshots = block_in_place(|| album.new_pictures());
        self.remove_replaced(tree)?;
        let CommandEnd::Finished(output) = end? else {
            return Ok(None);
        };
        let counted = test_counts::count(&output.matches);
        let tests = results::counts(results.as_ref(), counted);
        let has_passed_none =
            !output.exit.is_success() && tests.is_none_or(|tests| tests.passed == 0);
        let measured = Measurements {
            tests,
            lacks: results::what_is_lacking(&output.text).filter(|_| has_passed_none),
            results,
            is_unshielded: !runner.shields_state(),
            ..Measurements::default()
        };
        Ok(Some(CommandReport {
            remarks: Vec::from_iter((command.kind == CommandKind::Work).then(|| NOT_KEPT.into())),
            measured,
            screenshots,
            ..CommandReport::new(output.exit, output.text)
        }))
    }

    /// They may be held-back tests, and not every sandbox can hide the copy.
    fn remove_replaced(&self, tree: &TrialTree) -> Result<()> {
        if !self.runner.shields_state() && !tree.replaced.is_empty() {
            clear_copy(&self.copy)?;
        }

        Ok(())
    }
}
