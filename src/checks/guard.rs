//! What agents may not change: protected files, secrets, and what libgit2 cannot commit faithfully.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::protection::{
    Frozen, Protection, added_lines, first_lost_line, is_runner_setting, is_test, measuring_scripts,
};
use crate::events::{
    ApplierOutcome, Change, CommitId, Diff, DiffFile, File, FileAction, FileRole, ItemId, RefName,
    RelPath, RepoBaseline,
};
use crate::kernel::proof::PinnedFiles;
use crate::kernel::{RunPhase, State, Task, Visibility};
use crate::protocol::source::mentions_path;
use crate::workspace::files::MAX_FILE_BYTES;
use crate::workspace::git::{Repo, generated};
use crate::workspace::secrets::Secrets;
use crate::workspace::{Rejection, batch};

/// Judges changes against the project as the run found it. The applier makes one for each request.
pub struct Guard {
    protection: Protection,
    frozen: Frozen,
    /// qa's tests in the project, which builders may only add to.
    pinned: PinnedFiles,
    /// The idea and the plan, whose files are for builders to write.
    plan: String,
    pub(super) baseline: Arc<RepoBaseline>,
    /// The uncommitted files that the run's own commands have made.
    pub(super) made: BTreeSet<ItemId>,
    pub(super) secrets: Secrets,
    /// What HEAD must point to: the run's branch, or a worktree's ref.
    pub(super) branch: RefName,
}

impl Guard {
    pub fn of_run(state: &State, branch: RefName, secrets: Secrets) -> Result<Self> {
        let gate = state.gate.pinned.as_ref().map(|gate| &*gate.command);
        let settings = &state.settings.gate;
        let mut protection = Protection::new(
            gate,
            &settings.protect,
            &settings.allow,
            &state.gate.released,
        )?;
        let mut plan = String::new();
        if state.proves() {
            let checks = state
                .proof
                .requirements
                .iter()
                .flat_map(|known| &known.checks);
            let commands = checks
                .map(|check| &check.command)
                .chain(&state.proof.chiefs_gate);
            protection = protection.with_checks(commands);
            plan += &state.idea.statement;
            for stage in state.stages.all() {
                plan += &format!("\n{}", stage.spec.objective);
            }
        }
        let committed = state.proof.files_that_are(Visibility::Committed);
        Ok(Self {
            protection,
            frozen: Frozen::nothing(),
            pinned: committed
                .filter_map(|file| Some((file.path.clone(), file.after.clone()?)))
                .collect(),
            plan,
            baseline: state.repo_baseline.clone().unwrap_or_default(),
            made: state.keepsakes.made.clone(),
            secrets,
            branch,
        })
    }

    /// For an agent's own changes. The owner's metric may write its results where it likes.
    pub fn against_agents(self, state: &State) -> Self {
        let metric = &state.settings.metric;
        // Builders and qa must still be able to add tests beside protected ones.
        let frozen = if metric.command.is_some() && state.phase == RunPhase::Refining {
            Frozen::All
        } else {
            Frozen::Only(measuring_scripts(metric))
        };
        Self { frozen, ..self }
    }

    /// For checking a receipt, where nothing is changed.
    pub fn of_receipt(
        protection: Protection,
        baseline: Arc<RepoBaseline>,
        secrets: Secrets,
    ) -> Self {
        Self {
            protection,
            frozen: Frozen::nothing(),
            pinned: PinnedFiles::new(),
            plan: String::new(),
            made: BTreeSet::new(),
            baseline,
            secrets,
            branch: RefName::default(),
        }
    }

    /// Plans a step of the task's file actions, and rejects it if any of its changes is not allowed.
    pub fn plan(&self, repo: &Repo, actions: &[FileAction], task: &Task) -> Result<ApplierOutcome> {
        let changes = match batch::plan(repo, actions, &task.seen, &task.drafts.to_vec()) {
            Ok(changes) => changes,
            Err(rejection) => return Ok(rejection.into()),
        };
        for change in &changes {
            if let Some(reason) = repo.why_uncommittable(change, &self.secrets) {
                return Ok(Rejection::new(reason).into());
            }
            if generated::is_installed(Path::new(&*change.path))
                && repo.is_ignored(Path::new(&*change.path), false)
            {
                let path = &change.path;
                let reason = format!(
                    "{path} is in an installed package, which no commit holds. Change the project's own files."
                );
                return Ok(Rejection::new(reason).into());
            }
            let violation = if task.drafts_only() {
                self.why_not_qas(change, task)
                    .or(self.weakens_gate(repo, change)?)
            } else {
                self.violation(repo, change)?
            };
            if let Some(reason) = violation {
                return Ok(Rejection::new(reason).into());
            }
        }
        Ok(ApplierOutcome::Planned(changes))
    }

    /// What qa writes is pinned, so a part of the product would be out of every builder's reach.
    fn why_not_qas(&self, change: &Change, task: &Task) -> Option<String> {
        let path = &change.path;
        let is_own = self.pinned.contains_key(path) || task.drafts.get(path).is_some();
        let is_product = change.before.is_some() || mentions_path(&self.plan, path);
        (is_product && !is_own && !is_test(path) && !is_runner_setting(path)).then(|| {
            format!("{path} is part of the product, which the builders write. Write only tests, in files of their own.")
        })
    }

    /// How `commit` differs from the base, and what each file has to do with the verdict.
    pub fn compare(&self, repo: &Repo, commit: &CommitId) -> Result<Diff> {
        let base = &self.baseline.start.head;
        let had_tests = repo.paths_at(base)?.iter().any(|path| is_test(path));
        let (tree, paths) = repo.compare(base, commit)?;
        let is_unloggable = |file: &File| {
            file.content.len() as u64 > MAX_FILE_BYTES || self.secrets.found_in(&file.content)
        };
        let mut files = Vec::new();
        let mut is_partial = false;
        let mut unread_tests = Vec::new();
        for path in paths {
            let change = Change {
                before: self.original(repo, &path)?,
                after: repo.file_at(commit, &path)?,
                path,
            };
            let role = self.role_of(&change, had_tests);
            if change.before == change.after {
                is_partial = true;
            } else if change.before.iter().chain(&change.after).any(is_unloggable) {
                is_partial = true;
                if role != FileRole::Product && change.before.is_some() {
                    unread_tests.push(change.path);
                }
            } else {
                files.push(DiffFile { change, role });
            }
        }
        Ok(Diff {
            unread_tests,
            ..Diff::new(tree, files, is_partial)
        })
    }

    fn role_of(&self, change: &Change, had_tests: bool) -> FileRole {
        let path = &change.path;
        // The settings that a project's first tests need are part of those tests.
        let could_weaken = change.before.is_some() || (had_tests && is_runner_setting(path));
        if could_weaken && self.protection.protects_whole(path) {
            FileRole::Protected
        } else if is_test(path) || is_runner_setting(path) {
            FileRole::Test
        } else {
            FileRole::Product
        }
    }

    pub(super) fn protects(&self, path: &RelPath) -> bool {
        self.protection.protects(path)
    }

    /// Unlike other protection, this also holds for a file that git ignores.
    pub(super) fn freezes(&self, path: &RelPath) -> bool {
        self.frozen.includes(path) && self.protection.is_protected_by_owner(path)
    }

    /// Whether a change to the file could be a violation.
    pub(super) fn watches(&self, path: &RelPath) -> bool {
        self.protects(path) || self.pinned.contains_key(path)
    }

    /// Why the change would weaken a check or the gate, in words for the agent.
    pub(super) fn violation(&self, repo: &Repo, change: &Change) -> Result<Option<String>> {
        Ok(self
            .weakens_check(repo, change)?
            .or(self.weakens_gate(repo, change)?))
    }

    fn weakens_check(&self, repo: &Repo, change: &Change) -> Result<Option<String>> {
        let path = &change.path;
        let Some(pinned) = self.pinned.get(path) else {
            return Ok(None);
        };
        if self.keeps_pinned_lines(repo, path, pinned, change.after.as_ref())? {
            return Ok(None);
        }
        Ok(Some(format!(
            "{path} holds qa's checks, whose lines must stay. If a check is wrong, say so \
             with a line `DISPUTE:`, the requirement's id, and your reason."
        )))
    }

    /// Whether `now` has the lines that qa gave the file. The rest of it is old tests like any other.
    pub fn keeps_pinned_lines(
        &self,
        repo: &Repo,
        path: &RelPath,
        pinned: &File,
        now: Option<&File>,
    ) -> Result<bool> {
        if self.protection.is_allowed_by_owner(path) {
            return Ok(true);
        }
        let original = self.original(repo, path)?;
        let original = original.as_ref().map_or(&[][..], |file| &file.content);
        let added = added_lines(original, &pinned.content);
        Ok(now.is_some_and(|file| first_lost_line(&added, &file.content).is_none()))
    }

    fn weakens_gate(&self, repo: &Repo, change: &Change) -> Result<Option<String>> {
        if !self.protects(&change.path) {
            return Ok(None);
        }
        let path = &change.path;
        let original = self.original(repo, path)?;
        let is_put_back = original.is_some() && change.after == original;
        if self.freezes(path) && !is_put_back {
            return Ok(Some(format!(
                "{path} is protected, and the metric may rest on it, so it cannot be changed or \
                 added at all. Improve what is measured, and leave the measuring as it is."
            )));
        }
        let Some(original) = original else {
            return Ok(None);
        };
        let after = change.after.as_ref().map(|file| &*file.content);
        let against = |earlier: &File| self.protection.violation(path, &earlier.content, after);
        // What the owner has changed since the start is not held against the agent.
        if let Some(before) = &change.before
            && against(before).is_none()
        {
            return Ok(None);
        }
        Ok(against(&original))
    }

    /// The changes that put HEAD's protected files back as they were at the start, and take away
    /// runner settings that were added since.
    pub(super) fn changes_back_to_originals(&self, repo: &Repo) -> Result<Vec<Change>> {
        let start = &self.baseline.start.head;
        let head = repo.head()?;
        let had_tests = repo.paths_at(start)?.iter().any(|path| is_test(path));
        let mut changes = Vec::new();
        for path in repo.paths_changed_since(start)? {
            if !self.protection.protects_whole(&path) {
                continue;
            }
            let committed = repo.file_at(&head, &path)?;
            let original = self.original(repo, &path)?;
            // A new test stays, and so do the settings that a project's first tests need.
            let goes_back = original.is_some() || (had_tests && is_runner_setting(&path));
            if goes_back && committed != original {
                changes.push(Change {
                    path,
                    before: committed,
                    after: original,
                });
            }
        }
        Ok(changes)
    }

    /// The protected file as it was when the run began, committed or not.
    fn original(&self, repo: &Repo, path: &RelPath) -> Result<Option<File>> {
        match self.uncommitted_original(path) {
            Some(file) => Ok(Some(file.clone())),
            None => repo.file_at(&self.baseline.start.head, path),
        }
    }

    pub(super) fn uncommitted_original(&self, path: &RelPath) -> Option<&File> {
        let originals = &self.baseline.uncommitted_originals;
        let (_, file) = originals.iter().find(|(original, _)| original == path)?;
        Some(file)
    }
}
