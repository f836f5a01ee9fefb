//! The folder in which clk keeps what must outlast `git clean`, and stay out of test runners' sight.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git::Repo;
use super::shelf::Shelf;
use super::spare::Spares;
use super::{items, paths};
use crate::events::ItemId;
use crate::exec::sandbox::View;

const SPARES: &str = "spare";

/// `.git/clk`. It must be on the project's own disk, and is `.clk/vault` where `.git` is not.
pub struct Vault {
    root: PathBuf,
    folder: PathBuf,
}

impl Vault {
    pub fn of(repo: &Repo) -> Self {
        let root = repo.root();
        let disk = |folder: &Path| folder.metadata().ok().map(|found| found.dev());
        let folder = if disk(repo.git_folder()) == disk(root) {
            repo.git_folder().join("clk")
        } else {
            root.join(paths::FOLDER).join("vault")
        };
        Self {
            root: root.to_owned(),
            folder,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn shelf(&self) -> Shelf {
        Shelf::new(self.folder.join("kept"))
    }

    pub fn spares(&self) -> Spares {
        Spares::new(self.folder.join(SPARES))
    }

    /// Removes the spares, which no command under way may need, and those of `needless`.
    pub fn tidy(&self, needless: impl Iterator<Item = ItemId>) -> io::Result<()> {
        items::remove(&self.folder.join(SPARES))?;
        self.shelf().discard(needless)
    }

    /// Where the views of commands under way keep their changes.
    pub fn views(&self) -> PathBuf {
        self.folder.join("views")
    }

    /// `name` is that of whoever runs one command at a time in it.
    pub fn view(&self, name: &str) -> View {
        View::new(&self.root, &self.views().join(name))
    }
}
