//! Putting a worktree's work on top of the project as it is now, the owner's uncommitted edits
//! included.

use anyhow::Result;
use git2::MergeFileInput;

use super::batch::{Attempt, Written};
use super::git::{Repo, Stamp};
use super::rejection::Rejection;
use super::secrets::Secrets;
use super::{batch, files};
use crate::events::{Change, CommitId, Conflict, File, FileMode, Merge, RelPath};
use crate::faults;

/// One request to merge. The heads are those that the log last saw, so that a redo starts from the
/// same place.
pub struct CatchUp<'a> {
    pub project: &'a Repo,
    pub project_head: &'a CommitId,
    pub worktree: &'a Repo,
    pub worktree_head: &'a CommitId,
    /// The project's commit that the work was made on.
    pub base: &'a CommitId,
    pub secrets: &'a Secrets,
    pub stamp: &'a Stamp,
}

/// The work merged with the project, in memory.
#[derive(Default)]
struct MergePlan {
    /// For each file, from the project's version to the merged one. After a conflict they are
    /// equal.
    files: Vec<Change>,
    conflicts: Vec<Conflict>,
}

enum MergedFile {
    /// `None` if the file is deleted.
    Clean(Option<File>),
    Conflicting,
}

impl CatchUp<'_> {
    /// Leaves the merged tree committed in the worktree. The project's files do not change.
    pub fn perform(&self, message: &str, work: &[Change]) -> Result<Merge> {
        let MergePlan {
            files,
            mut conflicts,
        } = self.plan(work)?;
        let mut changes = files.clone();
        changes.retain(|change| change.before != change.after);

        // This commits nothing but the owner's versions, where they are not committed yet.
        let as_they_are: Vec<_> = files
            .iter()
            .map(|change| Change {
                after: change.before.clone(),
                ..change.clone()
            })
            .collect();
        let project = self
            .project
            .commit(message, &as_they_are, self.stamp, self.project_head)?;
        if project.head == *self.base && changes == work {
            let worktree = self.worktree.standing_at(self.worktree_head)?;
            return Ok(Merge {
                project,
                worktree,
                changes,
                conflicts,
            });
        }

        self.worktree.keep_commit(self.worktree_head, self.stamp)?;
        self.worktree.reset_to(&project.head)?;
        faults::point("worktree reset")?;
        if let Written::Nothing(mut rejection) = self.write_to_worktree(files)? {
            rejection.reason = format!(
                "None of your work could be merged with what has landed. Make it again. {}",
                rejection.reason
            );
            changes.clear();
            conflicts = vec![rejection.into()];
        }
        let worktree = self
            .worktree
            .commit(message, &changes, self.stamp, &project.head)?;
        Ok(Merge {
            project,
            worktree,
            changes,
            conflicts,
        })
    }

    fn plan(&self, work: &[Change]) -> Result<MergePlan> {
        let mut plan = MergePlan::default();
        for change in work {
            let mut file = match self.in_project(&change.path) {
                Ok(file) => file,
                Err(rejection) => {
                    plan.conflicts.push(rejection.into());
                    continue;
                }
            };
            // Not simply `change.before`, which can be what a check had made of the file.
            let mut ancestor = self.worktree.file_at(self.base, &change.path)?;
            if ancestor.is_none() && change.before == file.before {
                ancestor = change.before.clone();
            }
            match merge_file(ancestor, change.after.clone(), file.before.as_ref()) {
                MergedFile::Clean(merged) => file.after = merged,
                MergedFile::Conflicting => {
                    plan.conflicts
                        .push(conflict(&file.path, file.before.as_ref()).into());
                }
            }
            plan.files.push(file);
        }
        Ok(plan)
    }

    /// The file as the project has it, as a change that changes nothing.
    fn in_project(&self, path: &RelPath) -> Result<Change, Rejection> {
        let found = batch::unchanged(self.project.root(), path)?;
        match self.project.why_uncommittable(&found, self.secrets) {
            Some(reason) => Err(Rejection::new(reason)),
            None => Ok(found),
        }
    }

    fn write_to_worktree(&self, mut writes: Vec<Change>) -> Result<Written> {
        for write in &mut writes {
            write.before = files::read(self.worktree.root(), &write.path).unwrap_or(None);
        }
        writes.retain(|write| write.before != write.after);
        batch::write(self.worktree, &writes, Attempt::Redo)
    }
}

/// `ours` is the worktree's version and `theirs` the project's.
fn merge_file(
    mut ancestor: Option<File>,
    mut ours: Option<File>,
    theirs: Option<&File>,
) -> MergedFile {
    // git can leave the project with CRLF where its commits, and so a new worktree, have LF.
    if has_crlf(theirs) == Some(true) && has_crlf(ancestor.as_ref()) == Some(false) {
        ancestor = ancestor.map(files::with_crlf);
        ours = ours.map(files::with_crlf);
    }
    if theirs == ancestor.as_ref() || theirs == ours.as_ref() {
        return MergedFile::Clean(ours);
    }
    if let (Some(ancestor), Some(ours), Some(theirs)) = (&ancestor, &ours, theirs)
        && let Some(merged) = merge_lines(ancestor, ours, theirs)
    {
        return MergedFile::Clean(Some(merged));
    }
    MergedFile::Conflicting
}

/// `None` if there is no file, or it is binary.
fn has_crlf(file: Option<&File>) -> Option<bool> {
    Some(files::as_text(file?)?.contains("\r\n"))
}

/// `None` if the changes overlap, or a version is not text.
fn merge_lines(ancestor: &File, ours: &File, theirs: &File) -> Option<File> {
    fn input(file: &File) -> Option<MergeFileInput<'_>> {
        if file.mode == FileMode::Symlink || files::as_text(file).is_none() {
            return None;
        }
        let mut input = MergeFileInput::new();
        input.content(&file.content);
        Some(input)
    }
    let merged = git2::merge_file(&input(ancestor)?, &input(ours)?, &input(theirs)?, None).ok()?;
    let mode = if ours.mode == ancestor.mode {
        theirs.mode
    } else {
        ours.mode
    };
    merged.is_automergeable().then(|| File {
        mode,
        content: merged.content().into(),
    })
}

fn conflict(path: &RelPath, theirs: Option<&File>) -> Rejection {
    let problem = format!(
        "Your change to {path} conflicts with one that landed first, and was left out. \
         Make it again, on what the file holds now."
    );
    match theirs {
        Some(file) => Rejection::quoting(&problem, path, file),
        None => Rejection::new(format!("{problem}\nIt has been deleted.")),
    }
}
