//! Making git what the log says: in a new folder, or in the project after a power cut. No command
//! runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use git2::build::CheckoutBuilder;
use git2::{ObjectType, Oid, Repository};

use super::commit::signature;
use super::objects::{TreeFile, file_in};
use super::repair::{LoggedState, PendingRequest};
use super::repo::{Repo, commit_id, oid};
use crate::error::usage;
use crate::events::{
    ApplierOutcome, ApplierRequest, BranchUpdate, Change, Commit, CommitId, CommitterOutcome,
    CommitterRequest, Effect, Envelope, Event, Outcome, RefName, RequestId, TaskId, Time,
};

/// A fold over a log that makes each of its commits exist. [`Self::check_out`] or [`Self::repair`]
/// finishes it.
pub struct Rebuild<'a> {
    repo: &'a Repo,
    /// Where the owner's own commits can be had. The log does not hold those.
    source: Option<&'a Repo>,
    /// The commits that have another id here, because a secret was redacted from a message.
    new_ids: BTreeMap<CommitId, Oid>,
    /// The heads of the worktrees that exist.
    worktree_heads: BTreeMap<TaskId, Oid>,
    /// The commits that need no look.
    known_whole: BTreeSet<CommitId>,
    has_removed_empty_objects: bool,
    logged: LoggedState,
}

impl<'a> Rebuild<'a> {
    pub fn new(repo: &'a Repo, source: Option<&'a Repo>) -> Self {
        Self {
            repo,
            source,
            new_ids: BTreeMap::new(),
            worktree_heads: BTreeMap::new(),
            known_whole: BTreeSet::new(),
            has_removed_empty_objects: false,
            logged: LoggedState::default(),
        }
    }

    /// Whether [`Self::apply`] may act on the event. Most events are about prompts and replies, so a
    /// resume reads only these a second time.
    pub fn needs(event: &Event) -> bool {
        match event {
            Event::Requested { effect, .. } => matches!(
                effect,
                Effect::Committer(_)
                    | Effect::Applier(ApplierRequest::Write { .. } | ApplierRequest::Apply(_))
            ),
            Event::Completed { outcome, .. } => !matches!(
                outcome,
                Outcome::Composed(_)
                    | Outcome::Agent(_)
                    | Outcome::Applier(ApplierOutcome::Saw { .. } | ApplierOutcome::Planned(_))
            ),
            _ => event.branch_update().is_some(),
        }
    }

    /// `commits` are what [`whole_commits`] has found.
    pub fn take_as_whole(&mut self, commits: BTreeSet<CommitId>) {
        self.known_whole = commits;
    }

    pub fn apply(&mut self, envelope: &Envelope) -> Result<()> {
        let event = &envelope.event;
        if let Some(update) = event.branch_update() {
            let head = self.recreate_all(update)?;
            self.logged.head = Some(head);
            self.logged.heads.insert(head);
        }
        if let (Some(update), Some(task)) = (event.worktree_update(), event.task()) {
            let head = self.recreate_all(update)?;
            self.worktree_heads.insert(task.clone(), head);
        }
        match event {
            Event::Requested { id, effect } => self.note_request(id, effect),
            Event::Completed { id, outcome } => self.note_outcome(id, outcome, envelope.at)?,
            Event::Undone { update, .. } => {
                for commit in &update.commits {
                    self.logged
                        .note_written(commit.changes.clone(), envelope.at);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn works_in_project(&self, request: &RequestId) -> bool {
        !self.worktree_heads.contains_key(&request.task)
    }

    fn note_request(&mut self, id: &RequestId, effect: &Effect) {
        let request = match effect {
            Effect::Applier(ApplierRequest::Write { changes, .. }) if self.works_in_project(id) => {
                PendingRequest::Write(changes.clone())
            }
            Effect::Committer(CommitterRequest::Land { changes, .. }) => {
                PendingRequest::Write(changes.clone())
            }
            Effect::Applier(ApplierRequest::Apply(transition)) => {
                PendingRequest::Write(transition.changes.clone())
            }
            Effect::Committer(CommitterRequest::Revert {
                commits, changes, ..
            }) => PendingRequest::Revert {
                changes: changes.clone(),
                last_commit: commits.last().cloned(),
            },
            _ => return,
        };
        self.logged.pending.insert(id.clone(), request);
    }

    fn note_outcome(&mut self, id: &RequestId, outcome: &Outcome, at: Time) -> Result<()> {
        match (self.logged.pending.remove(id), outcome) {
            (
                Some(PendingRequest::Write(changes)),
                Outcome::Applier(ApplierOutcome::Written | ApplierOutcome::Applied { .. })
                | Outcome::Committer(CommitterOutcome::Committed(_)),
            ) => self.logged.note_written(changes, at),
            (
                Some(PendingRequest::Revert {
                    changes,
                    last_commit,
                }),
                Outcome::Committer(CommitterOutcome::Reverted { kept_as, .. }),
            ) => {
                self.logged
                    .note_written(changes.iter().map(Change::reversed), at);
                if let (Some(name), Some(last)) = (kept_as, last_commit) {
                    self.repo.force_ref(name, self.obtain(&last)?)?;
                }
            }
            (_, Outcome::Applier(ApplierOutcome::Ran(report)))
                if self.works_in_project(id) && !report.is_in_view =>
            {
                self.logged.note_written(report.changes.clone(), at);
            }
            (_, Outcome::Committer(CommitterOutcome::WorktreeRemoved { kept_as })) => {
                if let (Some(head), Some(name)) = (self.worktree_heads.remove(&id.task), kept_as) {
                    self.repo.force_ref(name, head)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the update's commits exist, and returns its head.
    fn recreate_all(&mut self, update: &BranchUpdate) -> Result<Oid> {
        for commit in &update.commits {
            self.logged.note_commit(commit)?;
            if !self.known_whole.contains(&commit.id) && !is_whole(self.repo, commit) {
                self.recreate(commit)?;
            }
        }
        self.obtain(&update.head)
    }

    fn recreate(&mut self, commit: &Commit) -> Result<()> {
        let git = &self.repo.git;
        if !self.has_removed_empty_objects {
            remove_empty_objects(git)?;
            self.has_removed_empty_objects = true;
        }
        let parent = match &commit.parent {
            Some(parent) => Some(git.find_commit(self.obtain(parent)?)?),
            None => None,
        };
        let mut edits = Vec::new();
        for change in &commit.changes {
            let file = match &change.after {
                Some(file) => Some(TreeFile {
                    blob: git.odb()?.write(ObjectType::Blob, &file.content)?,
                    mode: file.mode,
                }),
                None => None,
            };
            edits.push((&change.path, file));
        }
        let tree = self.repo.tree_with(parent.as_ref(), &edits)?;
        let author = signature(&commit.author, &commit.email, commit.at)?;
        let parents = Vec::from_iter(&parent);
        let made = git.commit(None, &author, &author, &commit.message, &tree, &parents)?;
        if commit_id(made) != commit.id {
            self.new_ids.insert(commit.id.clone(), made);
        }
        Ok(())
    }

    /// The id that the commit has here. One of the owner's is copied from the source if need be.
    fn obtain(&self, id: &CommitId) -> Result<Oid> {
        let wanted = match self.new_ids.get(id) {
            Some(new_id) => *new_id,
            None => oid(id)?,
        };
        if self.known_whole.contains(id) || self.repo.git.find_commit(wanted).is_ok() {
            return Ok(wanted);
        }
        let source = self.source.filter(|source| source.find_commit(id).is_ok());
        let source = source.with_context(|| {
            format!(
                "commit {} is the owner's and not in the log; run this in the project that has it",
                id.short()
            )
        })?;
        let mut walk = source.git.revwalk()?;
        walk.push(wanted)?;
        for known in &self.logged.heads {
            // The source need not have it, and then it only saves no copying.
            walk.hide(*known).ok();
        }
        let mut pack = source.git.packbuilder()?;
        pack.insert_walk(&mut walk)?;
        pack.write(&self.repo.git.commondir().join("objects/pack"), 0)?;
        self.repo.git.odb()?.refresh()?;
        Ok(wanted)
    }

    /// Finishes a rebuild in a new repository.
    pub fn check_out(self, branch: &RefName) -> Result<CommitId> {
        let head = self
            .logged
            .head
            .context("the run ended before its first commit")?;
        self.repo.force_ref(branch, head)?;
        self.repo.git.set_head(branch)?;
        self.repo
            .git
            .checkout_head(Some(CheckoutBuilder::new().force()))?;
        Ok(commit_id(head))
    }

    /// Finishes a rebuild in the project. Returns whether the branch or a file was behind the log.
    ///
    /// `crashed_at` is when the run was last alive, if it did not end in order.
    pub fn repair(self, branch: &RefName, crashed_at: Option<Time>) -> Result<bool> {
        self.logged.repair(self.repo, branch, crashed_at)
    }
}

/// Those of the event's commits that need no rebuilding. It changes nothing.
pub fn whole_commits(repo: &Repo, event: &Event) -> Vec<CommitId> {
    let updates = [event.branch_update(), event.worktree_update()];
    let commits = updates
        .into_iter()
        .flatten()
        .flat_map(|update| &update.commits);
    let whole = commits.filter(|commit| is_whole(repo, commit));
    whole.map(|commit| commit.id.clone()).collect()
}

/// Whether the repository has the commit, its tree and the files that it changed.
fn is_whole(repo: &Repo, commit: &Commit) -> bool {
    let Ok(tree) = repo.tree_of(&commit.id) else {
        return false;
    };
    let has_file =
        |path| file_in(&tree, path).is_some_and(|file| repo.git.find_blob(file.blob).is_ok());
    commit
        .changes
        .iter()
        .all(|change| change.after.is_none() || has_file(&change.path))
}

/// A power cut leaves loose objects of no length, which git would take for the real ones.
fn remove_empty_objects(git: &Repository) -> Result<()> {
    let objects = ignore::WalkBuilder::new(git.commondir().join("objects"))
        .standard_filters(false)
        .max_depth(Some(2))
        .build();
    for object in objects.flatten() {
        if object
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() == 0)
        {
            fs::remove_file(object.path())?;
        }
    }
    Ok(())
}

/// Makes an empty repository in a folder that is empty or absent.
pub fn fresh(folder: &Path) -> Result<Repo> {
    let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.exists() && !is_empty {
        let message = format!("{} is not an empty folder", folder.display());
        return Err(usage(message, "give --into a new folder"));
    }
    Repository::init(folder)?;
    Repo::open(folder)
}
