//! Putting a worktree's work on top of the project as it is now, the owner's uncommitted edits included.

use anyhow::Result;
use git2::MergeFileInput;

use super::{
    batch, files,
    git::{Repo, Stamp},
    guard::Guard,
    look,
};
use crate::{
    events::{Change, CommitId, Conflict, File, FileMode, Merge, Outcome, Sighting},
    faults,
};

/// The heads are those that the log last saw, so that a redo starts from the same place.
pub struct CatchUp<'a> {
    pub project: &'a Repo,
    pub project_head: &'a CommitId,
    pub worktree: &'a Repo,
    pub worktree_head: &'a CommitId,
    /// The project's commit that the work was made on.
    pub base: &'a CommitId,
    pub guard: &'a Guard,
    pub stamp: &'a Stamp,
}

impl CatchUp<'_> {
    pub fn perform(&self, message: &str, work: &[Change]) -> Result<Merge> {
        let (mut present, mut changes, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
        for change in work {
            match self.in_project(change) {
                Ok(found) => {
                    match merged(change, &found.before) {
                        Some(after) if after == found.before => {}
                        Some(after) => changes.push(Change { after, ..found.clone() }),
                        None => conflicts.push(conflict(&found)),
                    }
                    present.push(found);
                }
                Err(reason) => conflicts.push(Conflict { reason: reason.into(), file: None }),
            }
        }
        // This commits nothing but the owner's versions, where they are not committed yet.
        let project = self.project.commit(message, &present, self.stamp, self.project_head)?;
        if project.head == *self.base && changes == work {
            return Ok(Merge { project, worktree: self.worktree.standing_at(self.worktree_head)?, changes, conflicts });
        }

        self.worktree.keep_commit(self.worktree_head, self.stamp)?;
        self.worktree.reset_to(&project.head)?;
        faults::point("worktree reset")?;
        if let Outcome::Rejected { reason, file } = batch::write(self.worktree, &changes, true)? {
            let reason = format!("None of your work could be merged with what has landed. Make it again. {reason}");
            (changes, conflicts) = (Vec::new(), vec![Conflict { reason: reason.into(), file }]);
        }
        let worktree = self.worktree.commit(message, &changes, self.stamp, &project.head)?;
        Ok(Merge { project, worktree, changes, conflicts })
    }

    /// The file as the project has it, as a change that changes nothing.
    fn in_project(&self, Change { path, .. }: &Change) -> Result<Change, String> {
        let file =
            files::read(self.project.root(), path).map_err(|error| format!("{path} cannot be changed: {error}."))?;
        let found = Change { path: path.clone(), before: file.clone(), after: file };
        self.guard.taboo(self.project, &found).map_or(Ok(found), Err)
    }
}

/// `None` if the change conflicts with what has become of its file.
fn merged(change: &Change, theirs: &Option<File>) -> Option<Option<File>> {
    if [&change.before, &change.after].contains(&theirs) {
        return Some(change.after.clone());
    }
    let [base, ours, theirs] = [change.before.as_ref()?, change.after.as_ref()?, theirs.as_ref()?];
    if [base, ours, theirs].iter().any(|file| file.mode == FileMode::Symlink || look::as_text(file).is_none()) {
        return None;
    }
    let [ancestor, one, other] = [base, ours, theirs].map(|file| {
        let mut input = MergeFileInput::new();
        input.content(&file.content);
        input
    });
    let result = git2::merge_file(&ancestor, &one, &other, None).ok().filter(|result| result.is_automergeable())?;
    let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
    Some(Some(File { mode, content: result.content().into() }))
}

fn conflict(Change { path, before: theirs, .. }: &Change) -> Conflict {
    let now = theirs.as_ref().map_or("It has been deleted.".to_owned(), |file| look::show(path, file, None));
    let reason = format!(
        "Your change to {path} conflicts with one that landed first, and was left out. Make it again, on what the file holds now.\n{now}"
    );
    let file = theirs.as_ref().map(|file| Sighting { path: path.clone(), digest: file.digest() });
    Conflict { reason: reason.into(), file }
}
