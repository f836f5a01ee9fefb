//! Running a requested command, on this machine or on a cluster. A gate may take two runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::accounting::Accounting;
use super::guard::Guard;
use super::intake::{Intake, close_after_trial, open_view};
use super::remote::PackedTree;
use super::scratch::Scratch;
use super::{hints, remote, test_counts};
use crate::events::{ApplierOutcome, Change, Command, CommandKind, Exit, Text, TrialTree};
use crate::exec::process::Runner;
use crate::exec::ray::{Cluster, JobRole, Package};
use crate::exec::sandbox::View;
use crate::exec::{CommandEnd, Matcher};
use crate::faults;
use crate::text::list;
use crate::workspace::git::{Export, Repo, Stamp, generated};
use crate::workspace::paths::{Checkout, ProjectDir};
use crate::workspace::{Vault, state_backup};

const FAILED_ON_CLUSTER: &str = "It ran on a Ray cluster, which has only the committed files";
const FAILED_IN_COPY: &str =
    "The gate sees only committed files, not uncommitted or newly ignored ones";

/// One request to run a command, with all that it needs to go on outside the applier.
pub struct Execution {
    pub checkout: Checkout,
    /// The checkout's own or, for a trial, the project's.
    pub runner: Runner,
    /// A trial's copy takes the project's place even if it is of a worktree's commit, so that one
    /// tree gives one result wherever it was made.
    pub project: Checkout,
    /// The globs of the JUnit reports that a trial may write.
    pub junit: Vec<Text>,
    /// Set if the command is to run there instead.
    pub cluster: Option<Arc<Cluster>>,
    /// Set if the command could delete this project's `.clk`, which is then backed up meanwhile.
    pub exposed: Option<ProjectDir>,
    /// Set if the command is to work in a view of the project.
    pub view: Option<View>,
    /// What it is not to see.
    pub hidden: Vec<PathBuf>,
    pub guard: Guard,
    pub command: Command,
    pub stamp: Stamp,
    pub cancel: CancellationToken,
}

impl Execution {
    /// Runs the command to its end, or until it is cancelled. On a cluster, an error leaves its job
    /// to be found again.
    pub async fn perform(mut self) -> Result<ApplierOutcome> {
        let hidden = self.hidden.clone();
        self.runner = match &self.view {
            Some(view) => block_in_place(|| open_view(view, &self.runner, hidden))?,
            None => self.runner.seeing(None, hidden),
        };
        let mut outcome = self.run().await?;
        if let ApplierOutcome::Ran(report) = &mut outcome
            && self.runner.is_confined()
            && self.cluster.is_none()
        {
            report.remarks.extend(hints::hint(report));
        }
        Ok(outcome)
    }

    async fn run(&self) -> Result<ApplierOutcome> {
        if let Some(tree) = self
            .command
            .trial
            .as_ref()
            .filter(|_| self.cluster.is_none())
        {
            return self.try_out(tree).await;
        }
        let mut remarks = Vec::new();
        let mut end = self.run_first(&mut remarks).await?;
        if self.command.kind == CommandKind::Gate && end.is_success() {
            end = self.confirm_with_originals(end, &mut remarks).await?;
        }
        faults::point("command ran")?;
        match (&self.cluster, &self.view) {
            (Some(cluster), _) => self.conclude_remote(cluster, end, remarks).await,
            (None, Some(view)) => {
                self.with_repo(|repo| self.conclude_in_view(repo, view, end, remarks))
            }
            (None, None) => self.with_repo(|repo| self.conclude_local(repo, end, remarks)),
        }
    }

    async fn try_out(&self, tree: &TrialTree) -> Result<ApplierOutcome> {
        let scratch = self.scratch(&self.project);
        let trial = scratch.try_out(
            self.stamp.key(),
            &self.command,
            tree,
            &self.junit,
            &self.cancel,
        );
        let report = self.with_state_backed_up(trial).await?;
        faults::point("command ran")?;
        if let Some(view) = &self.view {
            block_in_place(|| close_after_trial(view))?;
        }
        Ok(match report {
            Some(report) => ApplierOutcome::Ran(Box::new(report)),
            None => ApplierOutcome::cut_off(None),
        })
    }

    fn scratch<'a>(&'a self, in_place_of: &'a Checkout) -> Scratch<'a> {
        Scratch {
            checkout: in_place_of.root(),
            copy: self.checkout.gate_copy(),
            runner: &self.runner,
            baseline: &self.guard.baseline,
        }
    }

    /// A gate, and anything on a cluster, runs on exactly the committed tree.
    async fn run_first(&self, remarks: &mut Vec<String>) -> Result<CommandEnd> {
        if let Some(cluster) = &self.cluster {
            let packed = self.pack(&[])?;
            remarks.extend(packed.remark());
            let end = self
                .run_on(cluster, JobRole::First, &packed.package)
                .await?;
            if end.is_failure() {
                remarks.push(FAILED_ON_CLUSTER.to_owned());
            }
            Ok(end)
        } else if self.command.kind == CommandKind::Gate && !self.is_tree_as_committed()? {
            let end = self.run_in_copy(&[]).await?;
            if end.is_failure() {
                remarks.push(FAILED_IN_COPY.to_owned());
            }
            Ok(end)
        } else {
            self.run_with(&self.runner).await
        }
    }

    fn pack(&self, changes: &[Change]) -> Result<PackedTree> {
        self.with_repo(|repo| {
            let commit = match &self.command.trial {
                Some(tree) => tree.commit.clone(),
                None => repo.head()?,
            };
            remote::pack(repo, &commit, &self.guard, changes)
        })
    }

    /// A gate that has passed must also pass with the protected files as they were at the start.
    /// Returns the run that counts.
    async fn confirm_with_originals(
        &self,
        first: CommandEnd,
        remarks: &mut Vec<String>,
    ) -> Result<CommandEnd> {
        let restoring = self.with_repo(|repo| self.guard.changes_back_to_originals(repo))?;
        if restoring.is_empty() {
            return Ok(first);
        }
        let second = match &self.cluster {
            Some(cluster) => {
                let packed = self.pack(&restoring)?;
                self.run_on(cluster, JobRole::WithOriginals, &packed.package)
                    .await?
            }
            None => self.run_in_copy(&restoring).await?,
        };
        if second.is_success() {
            return Ok(first);
        }
        remarks.push(format!(
            "It passes now, but not with these protected files as they were at the start: {}",
            list(restoring.iter().map(|change| &change.path))
        ));
        Ok(second)
    }

    /// Whether the working tree holds what a copy of the committed one would.
    fn is_tree_as_committed(&self) -> Result<bool> {
        let baseline = &self.guard.baseline;
        let mut originals = baseline.uncommitted_originals.iter();
        let has_originals = originals.all(|(path, _)| self.checkout.root().join(&**path).exists());
        self.with_repo(|repo| {
            Ok(has_originals && repo.is_clean()? && repo.ignores_only_the_usual(baseline)?)
        })
    }

    /// Runs in a copy of the committed tree, with `changes` made.
    async fn run_in_copy(&self, changes: &[Change]) -> Result<CommandEnd> {
        let replaced = changes
            .iter()
            .map(|change| (change.path.clone(), change.after.clone()));
        let export = Export {
            commit: &self.with_repo(Repo::head)?,
            replaced: &replaced.collect::<Vec<_>>(),
            baseline: &self.guard.baseline,
            has_untracked: false,
        };
        let runner = block_in_place(|| self.scratch(&self.checkout).prepare(&export))?;
        self.run_with(&runner).await
    }

    async fn run_with(&self, runner: &Runner) -> Result<CommandEnd> {
        let matcher = Matcher::new(test_counts::patterns());
        let run = runner.run(self.stamp.key(), &self.command, matcher, &self.cancel);
        self.with_state_backed_up(run).await
    }

    async fn with_state_backed_up<T>(&self, run: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(project) = &self.exposed {
            self.with_repo(|repo| state_backup::create(project, repo))?;
        }
        let end = run.await;
        if let Some(project) = &self.exposed {
            self.with_repo(|repo| state_backup::restore(project, repo))?;
        }
        end
    }

    async fn run_on(
        &self,
        cluster: &Cluster,
        role: JobRole,
        package: &Package,
    ) -> Result<CommandEnd> {
        cluster
            .run(self.stamp.key(), &self.command, role, package, &self.cancel)
            .await
    }

    fn conclude_in_view(
        &self,
        repo: &Repo,
        view: &View,
        end: CommandEnd,
        remarks: Vec<String>,
    ) -> Result<ApplierOutcome> {
        let kind = self.command.kind;
        let intake = Intake {
            repo,
            view,
            guard: &self.guard,
            stamp: &self.stamp,
            command: &self.command,
        };
        let CommandEnd::Finished(output) = end else {
            return intake.cut_off().map(ApplierOutcome::cut_off);
        };
        let taken = intake.take()?;
        let mut report = test_counts::report(output);
        if taken.is_refused {
            report.exit = Exit::Refused;
        }
        report.is_in_view = true;
        report.changes = taken.transition.changes;
        report.side = taken.transition.side;
        report.remarks = remarks
            .into_iter()
            .chain(taken.remarks)
            .map(Text::from)
            .collect();
        report.measured.changes_packages = taken.has_changed_dependencies;
        report.measured.changes_dependencies =
            taken.has_changed_dependencies && kind == CommandKind::Work;
        Ok(ApplierOutcome::Ran(Box::new(report)))
    }

    fn conclude_local(
        &self,
        repo: &Repo,
        end: CommandEnd,
        mut remarks: Vec<String>,
    ) -> Result<ApplierOutcome> {
        let accounting = Accounting {
            repo,
            guard: &self.guard,
            stamp: &self.stamp,
            vault: (self.checkout.root() == self.project.root()).then(|| Vault::of(repo)),
        };
        let before = &self.command.before;
        let CommandEnd::Finished(output) = end else {
            return accounting.cut_off(before, None);
        };
        let found = accounting.find_changes(before, None, &mut remarks)?;
        let mut report = accounting.report(found, output, remarks)?;
        report.changes.retain(|change| match self.command.kind {
            CommandKind::Work => true,
            CommandKind::Validation => generated::is_lock_file(&change.path),
            CommandKind::Gate | CommandKind::Metric | CommandKind::Setup => false,
        });
        report.side.swaps = accounting.shelve_spares(&report.changes)?;
        Ok(ApplierOutcome::Ran(Box::new(report)))
    }

    /// A job changes nothing on this machine, so there is nothing to account for.
    async fn conclude_remote(
        &self,
        cluster: &Cluster,
        end: CommandEnd,
        remarks: Vec<String>,
    ) -> Result<ApplierOutcome> {
        let CommandEnd::Finished(output) = end else {
            cluster.stop(self.stamp.key(), &self.command).await?;
            return Ok(ApplierOutcome::cut_off(None));
        };
        let mut report = test_counts::report(output);
        report.remarks = remarks.into_iter().map(Text::from).collect();
        Ok(ApplierOutcome::Ran(Box::new(report)))
    }

    /// A `Repo` cannot be held across an `await`, so each step opens its own.
    fn with_repo<T>(&self, work: impl FnOnce(&Repo) -> Result<T>) -> Result<T> {
        block_in_place(|| work(&Repo::open(self.checkout.root())?))
    }
}
