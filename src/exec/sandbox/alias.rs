//! Showing a run's worktree at the path of the owner's checkout too.
//!
//! Editable installs, a virtual environment's scripts and build caches all name that path. For a
//! command with a view, they then lead to the run's own files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The paths that it takes to put a worktree in the place of the owner's checkout.
#[derive(Clone, Serialize, Deserialize)]
pub struct Alias {
    pub owners_root: PathBuf,
    /// The repository, which may be covered with the rest of the owner's checkout.
    pub git_folder: PathBuf,
    /// An empty folder at which the repository shows instead.
    pub git_mount: PathBuf,
    /// Takes the place of the worktree's `.git`, and names `git_mount`.
    pub git_link: PathBuf,
    /// The folder in the repository that holds the run's log, and so its held-back checks.
    pub logs: PathBuf,
}

impl Alias {
    /// Where a command finds what is at `path` for everyone else.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        let in_repository = path.strip_prefix(&self.git_folder);
        in_repository.map_or(path.to_owned(), |inner| self.git_mount.join(inner))
    }

    /// For a process that has just entered its view of `worktree`.
    #[cfg(target_os = "linux")]
    pub fn enter(&self, worktree: &Path) -> Result<()> {
        use anyhow::Context;
        use nix::mount::{MsFlags, mount};

        const NONE: Option<&str> = None;
        let bind = |from: &Path, to: &Path| {
            mount(
                Some(from),
                to,
                NONE,
                MsFlags::MS_BIND | MsFlags::MS_REC,
                NONE,
            )
            .with_context(|| format!("cannot show {} at {}", from.display(), to.display()))
        };
        let empty = Some("tmpfs");
        mount(empty, &self.logs, empty, MsFlags::MS_RDONLY, NONE)
            .context("cannot hide the logs")?;
        bind(&self.git_folder, &self.git_mount)?;
        bind(&self.git_link, &worktree.join(".git"))?;
        bind(worktree, &self.owners_root)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn enter(&self, _worktree: &Path) -> Result<()> {
        anyhow::bail!("it needs Linux")
    }
}
