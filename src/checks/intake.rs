//! Deciding what may reach the project, of all that a command did in its view.
//!
//! Only generated files move in at once. The rest is reported, and a logged step applies it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::guard::Guard;
use super::meanwhile::Meanwhile;
use crate::events::{
    Change, Command, CommandKind, ItemId, Modified, Permissions, RawPath, RefName, RelPath,
    RepoBaseline, Swap, SwapKind, Transition,
};
use crate::exec::process::Runner;
use crate::exec::sandbox::View;
use crate::text::list;
use crate::workspace::differences::{Difference, Differences, Standing, merge_generated};
use crate::workspace::git::{MAX_SCAN_BYTES, Repo, Stamp, generated};
use crate::workspace::items::{self, Unlocked};
use crate::workspace::{Vault, files, paths};

/// How many paths a remark names.
const MOST_NAMED: usize = 5;

/// One command's view, and what is needed to judge the changes in it.
pub struct Intake<'a> {
    pub repo: &'a Repo,
    pub view: &'a View,
    pub guard: &'a Guard,
    pub stamp: &'a Stamp,
    pub command: &'a Command,
}

/// What may be applied of a command's changes, and what is to be said of the rest.
#[derive(Default)]
pub struct Taken {
    pub transition: Transition,
    pub remarks: Vec<String>,
    /// Whether it changed something that it must not.
    pub is_refused: bool,
    pub has_changed_dependencies: bool,
}

/// What becomes of one difference.
enum Fate {
    /// The file is as it was, though perhaps with other permissions.
    Same,
    Logged(Change),
    Swapped(SwapKind),
    /// It is work, and this is why no commit can hold it.
    Uncommitted(String),
    /// A check has done it to a file of the owner's.
    Dropped,
    /// Another program has the file open for writing.
    InUse,
    /// It counts against the command, for this reason.
    Refused(String),
}

impl Intake<'_> {
    /// For a command that has run to its end. It removes the view.
    pub fn take(&self) -> Result<Taken> {
        let found = self.read()?;
        let fates = self.decide(&found.items)?;
        let mut taken = Taken::default();
        let mut refused = Vec::new();
        let mut dropped = Vec::new();
        for (item, fate) in found.items.iter().zip(fates) {
            match fate {
                Fate::Same => self.take_same(item, &mut taken),
                Fate::Logged(change) => {
                    let side = &mut taken.transition.side;
                    side.times.extend(item.after.as_ref().map(|file| Modified {
                        path: change.path.clone(),
                        at: (file.mtime(), file.mtime_nsec()),
                    }));
                    taken.transition.changes.push(change);
                    taken
                        .transition
                        .side
                        .permissions
                        .extend(unusual_permissions(item));
                }
                Fate::Swapped(kind) => taken.transition.side.swaps.push(self.shelve(item, kind)?),
                Fate::Uncommitted(why) => {
                    taken.remarks.push(format!("Not committed: {why}"));
                    taken
                        .transition
                        .side
                        .swaps
                        .push(self.shelve(item, SwapKind::Work)?);
                }
                Fate::Dropped => dropped.push(item),
                Fate::InUse => taken.remarks.push(format!(
                    "Another program of the owner's has {} open, so no change to it was kept",
                    item.path.display()
                )),
                Fate::Refused(why) => {
                    taken.remarks.push(why);
                    refused.push(item);
                }
            }
        }
        taken.remarks.dedup();
        taken.is_refused = !refused.is_empty();
        self.set_aside(refused.iter().copied())?;
        self.outdate_builds(refused.iter().chain(&dropped).copied());
        if !dropped.is_empty() {
            let paths = list(
                dropped
                    .iter()
                    .take(MOST_NAMED)
                    .map(|item| item.path.display()),
            );
            taken
                .remarks
                .push(format!("Its changes to {paths} were not kept"));
        }
        if self.has_moved_head() {
            taken.remarks.push(
                "What it did to git's branches was not kept: the harness does the committing"
                    .to_owned(),
            );
        }
        let is_wanted = |folder: &Permissions| {
            self.command.kind == CommandKind::Work || folder.before.is_none()
        };
        taken
            .transition
            .side
            .permissions
            .extend(found.folders.into_iter().filter(is_wanted));
        taken.has_changed_dependencies = close(self.view, &found.generated)?;
        Ok(taken)
    }

    /// For a command that was stopped half-way. What it had made of the project's files goes to the
    /// ref that this returns, and only its new ignored files, such as a download, reach the project.
    pub fn cut_off(&self) -> Result<Option<RefName>> {
        Vault::of(self.repo)
            .shelf()
            .discard_listed(&self.view.packing_list())?;
        if !self.view.birthmark().exists() {
            items::remove(self.view.folder())?;
            return self.repo.keep_changes(&[], self.stamp);
        }
        let found = self.read()?;
        let of_project = || {
            found
                .items
                .iter()
                .filter(|item| item.standing == Standing::Project)
        };
        let kept_as = self.set_aside(of_project())?;
        self.outdate_builds(of_project());
        let mut moving = found.generated;
        let new = found.items.iter().filter(|item| item.before.is_none());
        moving.extend(
            new.filter(|item| item.standing == Standing::Ignored)
                .map(|item| item.path.clone()),
        );
        close(self.view, &moving)?;
        Ok(kept_as)
    }

    fn read(&self) -> Result<Differences> {
        Differences::read(self.view, self.repo, &self.guard.baseline)
            .context("cannot read what the command changed")
    }

    fn decide(&self, items: &[Difference]) -> Result<Vec<Fate>> {
        let meanwhile = Meanwhile::new(self.repo, self.view, &self.command.before.head, items)?;
        let mut fates = Vec::new();
        let mut bytes_left = MAX_SCAN_BYTES as u64;
        for item in items {
            fates.push(self.fate_of(item, &meanwhile, &mut bytes_left)?);
        }
        // With a refused file goes whatever has taken its place or its folder's.
        let refused: Vec<_> = items
            .iter()
            .zip(&fates)
            .filter(|(_, fate)| matches!(fate, Fate::Refused(_)))
            .map(|(item, _)| &item.path)
            .collect();
        for (item, fate) in items.iter().zip(&mut fates) {
            let overlaps =
                |path: &&PathBuf| path.starts_with(&item.path) || item.path.starts_with(path);
            if !matches!(fate, Fate::Refused(_)) && refused.iter().any(overlaps) {
                *fate = Fate::Dropped;
            }
        }
        Ok(fates)
    }

    fn fate_of(
        &self,
        item: &Difference,
        meanwhile: &Meanwhile,
        bytes_left: &mut u64,
    ) -> Result<Fate> {
        let (before, after) = ids_of(item);
        let change = match item.standing {
            Standing::Project => self.as_change(item, bytes_left),
            _ => Err(format!(
                "{} is in a repository of its own",
                item.path.display()
            )),
        };
        match &change {
            Ok(change) if change.before == change.after => return Ok(Fate::Same),
            Err(_) if before == after => return Ok(Fate::Same),
            _ => {}
        }
        let is_work = self.command.kind == CommandKind::Work;
        // Asking takes a look at every process, and no program keeps a source file open.
        let is_text = |change: &Change| change.before.as_ref().and_then(files::as_text).is_some();
        let may_be_data =
            !change.as_ref().is_ok_and(is_text) && item.standing != Standing::Generated;
        if may_be_data && meanwhile.is_in_use(item) {
            return Ok(Fate::InUse);
        }
        if meanwhile.has_owner_changed(item) {
            if !is_work || item.standing != Standing::Project {
                return Ok(Fate::Dropped);
            }
            return Ok(Fate::Refused(format!(
                "The owner changed {} while it ran, so its change to that file was not kept. \
                 Read the file again",
                item.path.display()
            )));
        }
        if let Some(why) = self.violation(item)? {
            return Ok(Fate::Refused(format!("Restored: {why}")));
        }
        let is_runs_own = before
            .is_none_or(|id| self.guard.made.contains(&id) && !self.repo.is_committed(&item.path));
        Ok(match (item.standing, change) {
            (Standing::Generated, _) => Fate::Swapped(SwapKind::Generated),
            (Standing::Ignored, _) if is_work || after.is_some() => {
                Fate::Swapped(SwapKind::ByProduct)
            }
            (_, Ok(change)) if is_work || self.is_wanted_lock_file(&change) => Fate::Logged(change),
            (_, Err(why)) if is_work => Fate::Uncommitted(why),
            _ if is_runs_own => Fate::Swapped(SwapKind::ByProduct),
            _ => Fate::Dropped,
        })
    }

    fn is_wanted_lock_file(&self, change: &Change) -> bool {
        self.command.kind == CommandKind::Validation && generated::is_lock_file(&change.path)
    }

    /// The change as the log can hold it, or why it cannot.
    fn as_change(&self, item: &Difference, bytes_left: &mut u64) -> Result<Change, String> {
        let name = item.path.display();
        let path = RelPath::new(
            item.path
                .to_str()
                .ok_or(format!("the name of {name} is not UTF-8"))?,
        );
        let sizes = item.before.iter().chain(&item.after).map(Metadata::len);
        let bytes = sizes.max().unwrap_or(0);
        if bytes <= files::MAX_FILE_BYTES {
            let limit = MAX_SCAN_BYTES >> 20;
            let past_limit = format!("the files past the limit of {limit} MiB a command");
            *bytes_left = bytes_left.checked_sub(bytes).ok_or(past_limit)?;
        }
        let read = |top: &Path, found: &Option<Metadata>| match found {
            Some(_) => files::read(top, &path).map_err(|error| format!("{name}, because {error}")),
            None => Ok(None),
        };
        let change = Change {
            before: read(self.repo.root(), &item.before)?,
            after: read(&self.view.written(), &item.after)?,
            path,
        };
        match self.repo.why_uncommittable(&change, &self.guard.secrets) {
            Some(why) if change.before != change.after => Err(why),
            _ => Ok(change),
        }
    }

    /// A protected file that has become unreadable has lost its lines like one that is gone.
    fn violation(&self, item: &Difference) -> Result<Option<String>> {
        let path = item.path.to_str().map(RelPath::new);
        let is_guarded = |path: &RelPath| match item.standing {
            Standing::Project => self.guard.watches(path),
            Standing::Ignored => self.guard.freezes(path),
            Standing::Generated | Standing::OtherRepository => false,
        };
        let Some(path) = path.filter(is_guarded) else {
            return Ok(None);
        };
        let read = |top: &Path| files::read(top, &path).ok().flatten();
        let change = Change {
            before: read(self.repo.root()),
            after: read(&self.view.written()),
            path: path.clone(),
        };
        self.guard.violation(self.repo, &change)
    }

    fn take_same(&self, item: &Difference, taken: &mut Taken) {
        if self.command.kind != CommandKind::Work {
            return;
        }
        let (before, after) = ids_of(item);
        if before != after {
            self.outdate_builds([item]);
        }
        let changed = unusual_permissions(item).filter(|entry| entry.before != entry.after);
        taken.transition.side.permissions.extend(changed);
    }

    fn shelve(&self, item: &Difference, kind: SwapKind) -> Result<Swap> {
        let (before, after) = ids_of(item);
        if let Some(id) = after {
            let written = self.view.written().join(&item.path);
            let shelf = Vault::of(self.repo).shelf();
            let shelved = shelf.put_listed(id, &item.path, &written, &self.view.packing_list());
            shelved.with_context(|| format!("cannot keep {}", item.path.display()))?;
        }
        Ok(Swap {
            path: RawPath::new(&item.path),
            before,
            after,
            kind,
        })
    }

    fn set_aside<'a>(
        &self,
        items: impl Iterator<Item = &'a Difference>,
    ) -> Result<Option<RefName>> {
        let mut bytes_left = MAX_SCAN_BYTES as u64;
        let changes = items.filter_map(|item| self.as_change(item, &mut bytes_left).ok());
        let changes: Vec<_> = changes
            .filter(|change| change.before != change.after)
            .collect();
        self.repo.keep_changes(&changes, self.stamp)
    }

    /// The command may have built something from its own version of these files.
    fn outdate_builds<'a>(&self, items: impl IntoIterator<Item = &'a Difference>) {
        for item in items {
            let were_files = item
                .before
                .iter()
                .chain(&item.after)
                .filter(|found| found.is_file());
            if were_files.count() == 2 && item.standing == Standing::Project {
                let _ = items::touch(&self.repo.root().join(&item.path));
            }
        }
    }

    /// Under Landlock a command can write to `.git`, in its view.
    fn has_moved_head(&self) -> bool {
        let git = self.view.written().join(".git");
        ["HEAD", "refs"].iter().any(|name| git.join(name).exists())
    }
}

/// Makes a view in which `hidden` do not exist, and returns a runner whose commands work in it.
pub fn open_view(view: &View, runner: &Runner, hidden: Vec<PathBuf>) -> Result<Runner> {
    items::remove(view.folder())
        .and_then(|()| files::remove(&view.packing_list()))
        .and_then(|()| view.create(&hidden))
        .with_context(|| format!("cannot make a view in {}", view.folder().display()))?;
    Ok(runner.seeing(Some(view.clone()), hidden))
}

/// Removes a trial's view. Only what it has added to the shared dependencies stays.
pub fn close_after_trial(view: &View) -> Result<()> {
    let mut generated = Vec::new();
    if view.birthmark().exists() {
        let repo = Repo::open(view.root())?;
        generated = Differences::read(view, &repo, &RepoBaseline::default())?.generated;
    }
    close(view, &generated)?;
    Ok(())
}

/// Removes the view of a worktree's set-up. All that it did stays.
pub fn close_after_setup(view: &View) -> Result<()> {
    let mut names = paths::names_in(&view.written())?;
    names.retain(|name| name != ".git" && name != paths::FOLDER);
    close(view, &Vec::from_iter(names.into_iter().map(PathBuf::from)))?;
    Ok(())
}

/// Moves these items into the project and removes the view. Returns whether any is part of an
/// installed package.
fn close(view: &View, moving: &[PathBuf]) -> Result<bool> {
    let mut unlocked = Unlocked::default();
    let mut has_changed_dependencies = false;
    let mut note = |path: &Path| has_changed_dependencies |= generated::is_installed(path);
    for path in moving {
        let is_in_place_of_file = items::folders_of(path)
            .any(|folder| items::look_at(view.root(), folder).is_some_and(|item| !item.is_dir()));
        if is_in_place_of_file {
            continue;
        }
        unlocked.add_folders_of(view.root(), path);
        merge_generated(view, path, &mut note)
            .with_context(|| format!("cannot keep {}", path.display()))?;
    }
    // From here on, a redo finds no view to read.
    files::remove(&view.birthmark())?;
    items::remove(view.folder()).context("cannot remove a command's view")?;
    Ok(has_changed_dependencies)
}

fn ids_of(item: &Difference) -> (Option<ItemId>, Option<ItemId>) {
    let id = |found: &Option<Metadata>| found.as_ref().map(|found| items::id_of(&item.path, found));
    (id(&item.before), id(&item.after))
}

/// The permissions of a file, unless writing it anew would give the same.
fn unusual_permissions(item: &Difference) -> Option<Permissions> {
    let mode = |found: &Option<Metadata>| {
        found
            .as_ref()
            .filter(|found| found.is_file())
            .map(items::mode_of)
    };
    let is_usual = item
        .before
        .iter()
        .chain(&item.after)
        .all(items::has_usual_mode);
    (!is_usual).then(|| Permissions {
        path: RawPath::new(&item.path),
        is_folder: false,
        before: mode(&item.before),
        after: mode(&item.after),
    })
}
