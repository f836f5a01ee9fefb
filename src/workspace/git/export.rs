//! A scratch copy of a committed tree, so that nothing uncommitted can make a check pass.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};

use super::generated::is_generated;
use super::objects::file_in;
use super::repo::Repo;
use crate::events::{CommitId, File, RelPath, RepoBaseline};
use crate::workspace::{files, items};

const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];
/// What was built from one tree must not stand in for another's, so a copy never shares these.
const BUILD_FOLDERS: [&str; 7] = [
    "target",
    "build",
    "dist",
    "out",
    "obj",
    ".next",
    "__pycache__",
];
/// Tools that leave one of these in a folder know when its content is stale. A copy keeps such a
/// folder of its own from one export to the next.
const CACHE_MARKS: [&str; 2] = ["CACHEDIR.TAG", "CMakeCache.txt"];
/// A larger ignored file is shared like a folder, and not copied.
const MAX_COPIED_BYTES: u64 = 4 << 20;

/// What a scratch copy is to hold.
pub struct Export<'a> {
    pub commit: &'a CommitId,
    /// `None` takes a file away.
    pub replaced: &'a [(RelPath, Option<File>)],
    pub baseline: &'a RepoBaseline,
    /// Whether the owner's untracked files come along, as a metric's data may be.
    pub has_untracked: bool,
}

impl Repo {
    /// Whether the run has made no ignored file that could stand in for a committed one.
    pub fn ignores_only_the_usual(&self, baseline: &RepoBaseline) -> Result<bool> {
        let is_usual = |path| is_environment(path, baseline) || is_generated(last_name(path), 1);
        let ignored = self.ignored_paths()?;
        Ok(ignored.iter().all(is_usual))
    }

    /// Makes `copy` hold those files and the owner's uncommitted tests. A file that is right already
    /// keeps its date, so that builds stay incremental.
    ///
    /// Returns the dependencies, data and submodules that the copy still lacks.
    pub fn export(&self, copy: &Path, export: &Export) -> Result<Vec<PathBuf>> {
        let tree = self.tree_of(export.commit)?;
        let committed = self.paths_at(export.commit)?;
        // `None` stands for the commit's own version, which is loaded only when its turn comes.
        let mut wanted = BTreeMap::new();
        for (path, file) in &export.baseline.uncommitted_originals {
            wanted.insert(path, Some(file));
        }
        for path in committed
            .iter()
            .filter(|path| file_in(&tree, path).is_some())
        {
            wanted.insert(path, None);
        }
        for (path, file) in export.replaced {
            match file {
                Some(file) => {
                    // The commit may have a file where the base had a folder, or the reverse.
                    if !wanted.contains_key(path) {
                        wanted
                            .retain(|other, _| !is_inside(path, other) && !is_inside(other, path));
                    }
                    wanted.insert(path, Some(file))
                }
                None => wanted.remove(path),
            };
        }
        fs::create_dir_all(copy)?;
        remove_strays(copy, "", &wanted)
            .with_context(|| format!("cannot clear {}", copy.display()))?;
        for (path, given) in wanted {
            let file = match given {
                Some(file) => Some(file.clone()),
                None => self
                    .load(file_in(&tree, path))?
                    .map(|file| self.as_checked_out(path, file)),
            };
            if files::read(copy, path).ok().flatten() != file {
                files::put(copy, path, file.as_ref())?;
            }
        }
        self.add_environment(copy, export)
    }

    fn add_environment(&self, copy: &Path, export: &Export) -> Result<Vec<PathBuf>> {
        let baseline = export.baseline;
        let mut ignored = self.ignored_paths()?;
        ignored.retain(|path| !is_hand_made(&self.root.join(&**path)));
        // In a worktree these can be links, which a rule for folders does not ignore.
        ignored.extend(baseline.ignored.iter().cloned());
        ignored.retain(|path| is_environment(path, baseline) && !self.is_build_output(path));
        if export.has_untracked {
            let untracked = self.untracked_paths()?.into_iter();
            ignored.extend(untracked.filter(|path| !self.is_build_output(path)));
        }
        let mut paths: Vec<_> = ignored
            .iter()
            .map(|path| PathBuf::from(path.trim_end_matches('/')))
            .collect();
        paths.extend(self.submodule_paths()?);
        paths.sort();
        paths.dedup();

        let mut shared = Vec::new();
        for path in paths {
            let (original, place) = (self.root.join(&path), copy.join(&path));
            let Ok(metadata) = original.metadata() else {
                continue;
            };
            let is_in_shared = shared.iter().any(|folder| path.starts_with(folder));
            if is_in_shared || place.symlink_metadata().is_ok() {
                continue;
            }
            files::create_parent(&place)?;
            let holds_keys = place
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(".env"));
            if metadata.is_file() && metadata.len() <= MAX_COPIED_BYTES && !holds_keys {
                fs::copy(&original, &place)?;
                // If it was built from a source file, the tool must see it as stale.
                fs::File::open(&place)?.set_modified(UNIX_EPOCH)?;
            } else {
                shared.push(path);
            }
        }
        Ok(shared)
    }

    fn is_build_output(&self, ignored: &RelPath) -> bool {
        let name = last_name(ignored);
        let folder = self.root.join(&**ignored);
        let is_environment =
            DEPENDENCY_FOLDERS.contains(&name) || folder.join("pyvenv.cfg").exists();
        !is_environment && (BUILD_FOLDERS.contains(&name) || is_cache(&folder))
    }

    /// For a sandbox that cannot show `shared` inside the copy.
    pub fn link_into(&self, copy: &Path, shared: &[PathBuf]) -> Result<()> {
        for path in shared
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(".git")])
        {
            symlink(self.root.join(path), copy.join(path))?;
        }
        Ok(())
    }
}

/// Leaves nothing in a scratch copy but its caches. Test runners would collect what else it holds.
pub fn clear_copy(copy: &Path) -> Result<()> {
    if copy.is_dir() {
        remove_strays(copy, "", &BTreeMap::new())
            .with_context(|| format!("cannot clear {}", copy.display()))?;
    }
    Ok(())
}

/// `prefix` is the folder's path in the copy, with a `/` at its end unless it is empty.
fn remove_strays(
    copy: &Path,
    prefix: &str,
    wanted: &BTreeMap<&RelPath, Option<&File>>,
) -> std::io::Result<()> {
    for entry in fs::read_dir(copy.join(prefix))? {
        let entry = entry?;
        let path = RelPath::new(format!("{prefix}{}", entry.file_name().to_string_lossy()));
        if !entry.file_type()?.is_dir() {
            if !wanted.contains_key(&path) {
                fs::remove_file(entry.path())?;
            }
            continue;
        }
        let inner = RelPath::new(format!("{path}/"));
        let next = wanted.range::<&RelPath, _>(&inner..).next();
        if next.is_some_and(|(next, _)| next.starts_with(&*inner)) {
            remove_strays(copy, &inner, wanted)?;
        } else if !is_cache(&entry.path()) || wanted.contains_key(&path) {
            items::remove(&entry.path())?;
        }
    }
    Ok(())
}

fn is_inside(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| rest.starts_with('/'))
}

/// People write into a `vendor` folder too, so one that the run has made counts only with a mark
/// of Go, Composer or Bundler.
fn is_hand_made(folder: &Path) -> bool {
    let marks = ["modules.txt", "autoload.php", "bundle"];
    folder.ends_with("vendor") && !marks.iter().any(|mark| folder.join(mark).exists())
}

fn is_cache(folder: &Path) -> bool {
    CACHE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// The name of an ignored file, or of an ignored folder, whose path ends in `/`.
fn last_name(ignored: &RelPath) -> &str {
    let path = ignored.trim_end_matches('/');
    path.rsplit('/').next().unwrap_or(path)
}

/// Installed dependencies, and what the owner had there before the run.
fn is_environment(ignored: &RelPath, baseline: &RepoBaseline) -> bool {
    DEPENDENCY_FOLDERS.contains(&last_name(ignored)) || baseline.ignored.contains(ignored)
}
