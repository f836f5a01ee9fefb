//! The paths in which two trees differ.
//!
//! libgit2's own diff visits every file of both. This opens only the folders that have changed, so
//! that a step costs no more in a large project.

use std::collections::BTreeSet;

use anyhow::Result;
use git2::{FileMode, Oid, Tree};

use super::repo::Repo;
use crate::events::RelPath;

/// A file, a link, a submodule or a folder, as its own folder lists it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    name: String,
    mode: i32,
    id: Oid,
}

impl Entry {
    fn is_folder(&self) -> bool {
        self.mode == i32::from(FileMode::Tree)
    }
}

impl Repo {
    /// Sorted. A path that is not UTF-8 is left out.
    pub(super) fn paths_between(&self, old: Option<&Tree>, new: &Tree) -> Result<Vec<RelPath>> {
        let mut paths = BTreeSet::new();
        self.add_changed_paths("", old, Some(new), &mut paths)?;
        Ok(Vec::from_iter(paths))
    }

    /// `prefix` is the path of both folders, with its last `/`.
    fn add_changed_paths(
        &self,
        prefix: &str,
        old: Option<&Tree>,
        new: Option<&Tree>,
        paths: &mut BTreeSet<RelPath>,
    ) -> Result<()> {
        let (old_entries, new_entries) = (entries(old), entries(new));
        let mut changed_folders = BTreeSet::new();
        for entry in old_entries.symmetric_difference(&new_entries) {
            if entry.is_folder() {
                changed_folders.insert(&entry.name);
            } else {
                paths.insert(RelPath::new(format!("{prefix}{}", entry.name)));
            }
        }
        for name in changed_folders {
            let (old, new) = (self.subfolder(old, name)?, self.subfolder(new, name)?);
            let prefix = format!("{prefix}{name}/");
            self.add_changed_paths(&prefix, old.as_ref(), new.as_ref(), paths)?;
        }
        Ok(())
    }

    fn subfolder(&self, folder: Option<&Tree>, name: &str) -> Result<Option<Tree<'_>>> {
        match folder.and_then(|folder| folder.get_name(name)) {
            Some(entry) if entry.filemode() == i32::from(FileMode::Tree) => {
                Ok(Some(self.git.find_tree(entry.id())?))
            }
            _ => Ok(None),
        }
    }
}

fn entries(folder: Option<&Tree>) -> BTreeSet<Entry> {
    let listed = folder.into_iter().flatten().filter_map(|entry| {
        Some(Entry {
            name: entry.name().ok()?.to_owned(),
            mode: entry.filemode(),
            id: entry.id(),
        })
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use git2::{DiffOptions, Repository};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// A path, a mode and a content.
    type Planned = (String, FileMode, u8);

    /// The names are few, so that the same one is often a file in one tree and a folder in another.
    fn files() -> impl Strategy<Value = Vec<Planned>> {
        use FileMode::{Blob, BlobExecutable, Commit, Link};
        let path = "((a|a-b|b)/){0,2}(a|a-b|b)";
        let mode = prop::sample::select(vec![Blob, BlobExecutable, Link, Commit]);
        prop::collection::vec((path, mode, 0..2u8), 0..6)
    }

    fn tree_of<'a>(git: &'a Repository, files: &[Planned]) -> Tree<'a> {
        let mut builder = git.treebuilder(None).unwrap();
        for (path, mode, content) in files {
            let Some((folder, _)) = path.split_once('/') else {
                let id = git.blob(&[*content]).unwrap();
                builder.insert(path, id, (*mode).into()).unwrap();
                continue;
            };
            let inside = files.iter().filter_map(|(path, mode, content)| {
                let rest = path.strip_prefix(&format!("{folder}/"))?;
                Some((rest.to_owned(), *mode, *content))
            });
            let id = tree_of(git, &Vec::from_iter(inside)).id();
            builder.insert(folder, id, FileMode::Tree.into()).unwrap();
        }
        git.find_tree(builder.write().unwrap()).unwrap()
    }

    #[test]
    fn the_paths_are_those_of_gits_own_diff() {
        let folder = tempfile::tempdir().unwrap();
        Repository::init(folder.path()).unwrap();
        let repo = Repo::open(folder.path()).unwrap();
        proptest!(seeded(256), |(shared in files(), old in files(), new in files())| {
            let old = tree_of(&repo.git, &[&shared[..], &old].concat());
            let new = tree_of(&repo.git, &[&shared[..], &new].concat());
            let mut options = DiffOptions::new();
            options.include_typechange(true);
            let diff = repo.git.diff_tree_to_tree(Some(&old), Some(&new), Some(&mut options)).unwrap();
            let expected = diff.deltas().map(|delta| RelPath::new(delta.new_file().path().unwrap().to_str().unwrap()));
            prop_assert_eq!(repo.paths_between(Some(&old), &new).unwrap(), Vec::from_iter(expected));
        });
    }
}
