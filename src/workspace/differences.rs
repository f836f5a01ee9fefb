//! What a command has done in its view, read from the folder that took its writes.
//!
//! Only what the command touched is visited, so the cost does not grow with the project.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::git::{Repo, generated};
use super::{files, items, paths};
use crate::events::{Permissions, RawPath, RepoBaseline};
use crate::exec::sandbox::View;

/// How a view differs from the project.
#[derive(Default)]
pub struct Differences {
    /// What is in a folder comes before an item that takes the folder's place.
    pub items: Vec<Difference>,
    /// The folders that were made, removed or locked, or that hold one of `items`.
    pub folders: Vec<Permissions>,
    /// Generated files and folders that were made or added to.
    pub generated: Vec<PathBuf>,
}

/// A file that differs, or a folder that has come or gone as a whole.
pub struct Difference {
    pub path: PathBuf,
    pub standing: Standing,
    /// What the project has there now.
    pub before: Option<Metadata>,
    /// What the command left there.
    pub after: Option<Metadata>,
}

/// What git makes of a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// A commit could hold it.
    Project,
    Ignored,
    /// Dependencies, a cache or a build's output.
    Generated,
    /// In a submodule, or in a repository that lies in the project.
    OtherRepository,
}

impl Differences {
    /// No process may still be in the view.
    pub fn read(view: &View, repo: &Repo, baseline: &RepoBaseline) -> io::Result<Self> {
        let mut reader = Reader {
            written: view.written(),
            repo,
            baseline,
            new_rules: Vec::new(),
            found: Self::default(),
        };
        reader.read_folder(Path::new(""), Standing::Project, Lower::ShowsThrough)?;
        Ok(reader.found)
    }
}

/// What the view has of the project's own folder at some path.
#[derive(Clone, Copy, PartialEq)]
enum Lower {
    ShowsThrough,
    /// The command removed it, and may have made another.
    Removed,
    /// The project has no folder there.
    Absent,
}

struct Reader<'a> {
    written: PathBuf,
    repo: &'a Repo,
    baseline: &'a RepoBaseline,
    /// The `.gitignore` files that the command wrote in the folders being read, outermost first.
    new_rules: Vec<Gitignore>,
    found: Differences,
}

impl Reader<'_> {
    fn read_folder(&mut self, folder: &Path, standing: Standing, lower: Lower) -> io::Result<()> {
        let written = self.written.join(folder);
        let mut names = BTreeSet::new();
        if written.symlink_metadata().is_ok_and(|item| item.is_dir()) {
            names.extend(names_in(&written)?);
        }
        let rules_before = self.new_rules.len();
        let rules = written.join(".gitignore");
        if !names.is_empty() && rules.symlink_metadata().is_ok_and(|item| item.is_file()) {
            self.new_rules.push(Gitignore::new(rules).0);
        }
        let mut gone = BTreeSet::new();
        if lower == Lower::Removed {
            gone.extend(names_in(&self.repo.root().join(folder))?);
        }
        for name in names.union(&gone) {
            let is_clks = folder == Path::new("") && (name == ".git" || name == paths::FOLDER);
            if is_clks {
                continue;
            }
            let path = folder.join(name);
            let present = |top: &Path| top.join(&path).symlink_metadata().ok().filter(is_storable);
            let before = present(self.repo.root()).filter(|_| lower != Lower::Absent);
            let after = present(&self.written).filter(|_| names.contains(name));
            let standing = self.standing_of(&path, standing, before.as_ref(), after.as_ref());
            let difference = Difference {
                path,
                standing,
                before,
                after,
            };
            self.read_item(difference, lower)?;
        }
        self.new_rules.truncate(rules_before);
        Ok(())
    }

    fn read_item(&mut self, item: Difference, parent: Lower) -> io::Result<()> {
        let (was_folder, is_folder) = (is_folder(&item.before), is_folder(&item.after));
        let written = self.written.join(&item.path);
        let lower = if !was_folder {
            Lower::Absent
        } else if parent == Lower::ShowsThrough && is_folder && !View::is_replacement(&written) {
            Lower::ShowsThrough
        } else {
            Lower::Removed
        };
        let only_adds = lower != Lower::Removed && item.after.is_some();
        if item.standing == Standing::Generated && only_adds {
            self.found.generated.push(item.path);
            return Ok(());
        }
        let goes_as_a_whole = item.standing != Standing::Project && lower != Lower::ShowsThrough;
        if goes_as_a_whole || !(was_folder || is_folder) {
            self.push(item);
            return Ok(());
        }

        let not_folder = |found: &Option<Metadata>| found.clone().filter(|found| !found.is_dir());
        let in_its_place = Difference {
            path: item.path.clone(),
            standing: item.standing,
            before: not_folder(&item.before),
            after: not_folder(&item.after),
        };
        if is_folder {
            self.push(in_its_place);
            return self.descend(&item, lower);
        }
        self.descend(&item, lower)?;
        self.push(in_its_place);
        Ok(())
    }

    fn descend(&mut self, folder: &Difference, lower: Lower) -> io::Result<()> {
        if let Some(after) = &folder.after {
            items::unlock(&self.written.join(&folder.path), after)?;
        }
        let items_before = self.found.items.len();
        self.read_folder(&folder.path, folder.standing, lower)?;
        let mode = |item: &Option<Metadata>| {
            item.as_ref()
                .filter(|item| item.is_dir())
                .map(items::mode_of)
        };
        let entry = Permissions {
            path: RawPath::new(&folder.path),
            is_folder: true,
            before: mode(&folder.before),
            after: mode(&folder.after),
        };
        if entry.before != entry.after || self.found.items.len() > items_before {
            self.found.folders.push(entry);
        }
        Ok(())
    }

    fn push(&mut self, mut item: Difference) {
        // An archive can bring other bytes with the same size and time, and so the same id.
        if let (Some(before), Some(after)) = (&item.before, &item.after)
            && items::id_of(&item.path, before) == items::id_of(&item.path, after)
            && before.len() <= files::MAX_FILE_BYTES
        {
            let written = self.written.join(&item.path);
            let is_same =
                || fs::read(&written).ok() == fs::read(self.repo.root().join(&item.path)).ok();
            if after.is_file() && !is_same() && items::touch(&written).is_ok() {
                item.after = written.symlink_metadata().ok();
            }
        }
        if item.before.is_some() || item.after.is_some() {
            self.found.items.push(item);
        }
    }

    fn standing_of(
        &self,
        path: &Path,
        of_folder: Standing,
        before: Option<&Metadata>,
        after: Option<&Metadata>,
    ) -> Standing {
        let is_folder = after.or(before).is_some_and(Metadata::is_dir);
        let tops = [(self.repo.root(), before), (&*self.written, after)];
        let has = |name: &str| {
            let mut folders = tops
                .iter()
                .filter(|(_, item)| item.is_some_and(Metadata::is_dir));
            folders.any(|(top, _)| top.join(path).join(name).symlink_metadata().is_ok())
        };
        if of_folder == Standing::Project && self.repo.is_committed(path) {
            let is_submodule = self.repo.is_submodule(path);
            return if is_submodule {
                Standing::OtherRepository
            } else {
                Standing::Project
            };
        }
        let is_ignored = match of_folder {
            Standing::Project => self.is_ignored(path, is_folder, before.is_some()),
            inherited => inherited == Standing::Ignored,
        };
        if generated::can_be_made_again(path, is_ignored, has) {
            Standing::Generated
        } else if is_ignored {
            Standing::Ignored
        } else if has(".git") {
            Standing::OtherRepository
        } else {
            of_folder
        }
    }

    /// What was the owner's ignored file stays that, whatever becomes of the rules.
    fn is_ignored(&self, path: &Path, is_folder: bool, existed: bool) -> bool {
        let by_old_rules = self.repo.is_ignored(path, is_folder);
        if existed && (by_old_rules || (!is_folder && self.baseline.was_ignored(path))) {
            return true;
        }
        let written = self.written.join(path);
        let mut verdicts = self
            .new_rules
            .iter()
            .rev()
            .map(|rules| rules.matched(&written, is_folder));
        match verdicts.find(|verdict| !verdict.is_none()) {
            Some(verdict) => verdict.is_ignore(),
            None => by_old_rules,
        }
    }
}

fn is_folder(item: &Option<Metadata>) -> bool {
    item.as_ref().is_some_and(Metadata::is_dir)
}

/// A whiteout is not, and neither is a socket or a pipe.
fn is_storable(item: &Metadata) -> bool {
    item.is_file() || item.is_dir() || item.is_symlink()
}

fn is_whiteout(item: &Metadata) -> bool {
    item.file_type().is_char_device() && item.rdev() == 0
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let entries = match fs::read_dir(folder) {
        // The owner has just removed it, or the command could not have seen into it either.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
            ) =>
        {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

/// Makes the project's generated item at `path` what the view has there, by moving. It calls
/// `moved` with the path of each item that it replaces or removes.
pub fn merge_generated(view: &View, path: &Path, moved: &mut impl FnMut(&Path)) -> io::Result<()> {
    let (from, to) = (view.written().join(path), view.root().join(path));
    let item = from.symlink_metadata()?;
    let target = to.symlink_metadata().ok().filter(Metadata::is_dir);
    if let Some(target) = target
        && item.is_dir()
        && !View::is_replacement(&from)
    {
        items::unlock(&from, &item)?;
        items::unlock(&to, &target)?;
        for name in names_in(&from)? {
            merge_generated(view, &path.join(name), moved)?;
        }
        return items::set_mode(&to, items::mode_of(&item));
    }
    if is_storable(&item) {
        items::remove(&to)?;
        items::move_to(&from, &to)?;
    } else if is_whiteout(&item) {
        items::remove(&to)?;
    }
    moved(path);
    Ok(())
}
