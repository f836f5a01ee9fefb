//! The worktree of a whole run, which leaves the owner's files, index and HEAD alone.
//!
//! The run's log is in `.git`, where the owner's `git clean` does not reach. The worktree can be
//! removed once the run has ended, and is made again if the run goes on.

use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow};

use super::git::{Repo, Worktree, run_branch};
use super::paths::{FOLDER, ProjectDir, names_in};
use super::sharing::{self, Sharing};
use super::{files, items};
use crate::events::{CommitId, RefName, RunId};
use crate::exec::sandbox::{Alias, create_private};
use crate::faults;

/// Says how the worktree got the owner's files, and by being there, that it is whole.
const READY: &str = "worktree-ready";
const LINKED: &str = "hard links";

/// The folder in `.git` that holds the backlog, and the logs of runs in worktrees.
pub struct WorktreeRuns {
    owner: ProjectDir,
    folder: PathBuf,
}

impl WorktreeRuns {
    /// `None` if the project has no repository that can be read.
    pub fn of(project: &ProjectDir) -> Option<Self> {
        let root = project.owners_root();
        let repo = Repo::existing(root).ok()??;
        Some(Self {
            owner: ProjectDir::new(root),
            folder: repo.git_folder().join("clk/worktree-runs"),
        })
    }

    pub fn backlog(&self) -> PathBuf {
        self.folder.join("backlog")
    }

    /// The lock of the process that works on the backlog's night.
    pub fn night_lock(&self) -> PathBuf {
        self.backlog().join("night")
    }

    /// The lock of the process that lands items.
    pub fn accept_lock(&self) -> PathBuf {
        self.backlog().join("accept")
    }

    /// That of a run which may not exist yet.
    pub fn project(&self, run: &RunId) -> ProjectDir {
        self.owner.for_worktree(self.folder.join(&**run))
    }

    /// Whether no other run had taken the id.
    pub fn reserve(&self, run: &RunId) -> io::Result<bool> {
        fs::create_dir_all(&self.folder)?;
        match fs::create_dir(self.folder.join(&**run)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            made => made.map(|()| true),
        }
    }

    /// The ids that have been taken, oldest first.
    pub fn ids(&self) -> Result<Vec<RunId>> {
        Ok(names_in(&self.folder)?
            .into_iter()
            .map(RunId::new)
            .collect())
    }

    /// Those that have a log, oldest first.
    pub fn all(&self) -> Result<impl DoubleEndedIterator<Item = ProjectDir>> {
        let projects = self.ids()?.into_iter().map(|run| self.project(&run));
        Ok(projects.filter(|project| {
            project
                .worktree_run()
                .is_some_and(|run| run.log().is_file())
        }))
    }
}

/// Where a run's worktree is, whether or not it exists.
pub struct RunWorktree<'a> {
    project: &'a ProjectDir,
    owner: Repo,
    worktree: Worktree,
}

impl<'a> RunWorktree<'a> {
    /// `None` for the owner's own checkout.
    pub fn of(project: &'a ProjectDir) -> Result<Option<Self>> {
        let Some(run) = project.worktree_run() else {
            return Ok(None);
        };
        Ok(Some(Self {
            project,
            owner: Repo::open(project.owners_root())?,
            worktree: Worktree::of_run(project, &run, run_branch(run.id())),
        }))
    }

    /// The same with its HEAD on a ref that is no branch.
    pub fn on(mut self, reference: RefName) -> Self {
        self.worktree.reference = reference;
        self
    }

    pub fn owner(&self) -> &Repo {
        &self.owner
    }

    pub fn branch(&self) -> &RefName {
        &self.worktree.reference
    }

    /// The worktree, with the two items that an [`Alias`] needs.
    fn surroundings(&self) -> &Path {
        let root = self.project.root();
        root.parent().unwrap_or(root)
    }

    /// Makes its folder, in which a sandbox can then be tried.
    pub fn make_folder(&self) -> Result<()> {
        if !self.is_ready() {
            files::remove(&self.project.path(READY))?;
            items::remove(self.project.root())?;
        }
        let alias = self.alias()?;
        create_private(&alias.git_mount)?;
        let inner = alias.git_mount.join("worktrees").join(self.worktree.name());
        let link = [b"gitdir: ", inner.as_os_str().as_encoded_bytes(), b"\n"].concat();
        files::replace(&alias.git_link, &link)?;
        // Where `.git` is on another disk, the commands' views are kept here.
        Ok(files::replace(
            &self.project.root().join(FOLDER).join(".gitignore"),
            b"*\n",
        )?)
    }

    /// What lets commands find the worktree at the owner's path.
    pub fn alias(&self) -> Result<Alias> {
        let logs = WorktreeRuns::of(self.project).context("the repository is gone")?;
        Ok(Alias {
            owners_root: self.project.owners_root().to_owned(),
            git_folder: self.owner.common_folder().components().collect(),
            git_mount: self.surroundings().join(".git-mount"),
            git_link: self.surroundings().join(".git-link"),
            logs: logs.folder,
        })
    }

    /// Whether any part of it is on disk.
    pub fn has_remains(&self) -> bool {
        self.surroundings().exists()
    }

    pub fn is_ready(&self) -> bool {
        self.project.path(READY).exists() && self.project.root().join(".git").exists()
    }

    /// Checks out `commit`, and adds what `lenders` have beside their commits. Returns what was too
    /// large for that.
    pub fn fill(
        &self,
        commit: &CommitId,
        lenders: &[PathBuf],
        can_link: bool,
    ) -> Result<Vec<PathBuf>> {
        let root = self.project.root();
        let how = if can_link {
            Sharing::HardLinks
        } else {
            Sharing::Copies
        };
        let lend = || {
            let lent = lenders
                .iter()
                .map(|lender| sharing::lend(lender, root, commit, how));
            lent.collect::<Result<Vec<_>>>()
        };
        // The two never write the same path, and each takes about as long as the other.
        let (checked_out, lent) = thread::scope(|scope| {
            let lending = scope.spawn(lend);
            (self.owner.check_out(&self.worktree, commit), lending.join())
        });
        checked_out.context("cannot make the run's worktree")?;
        faults::point("run's worktree filled")?;
        Ok(lent
            .map_err(|_| anyhow!("cannot give the worktree your ignored files"))??
            .concat())
    }

    pub fn mark_ready(&self, is_linked: bool) -> io::Result<()> {
        let how = if is_linked { LINKED } else { "copies" };
        files::replace(&self.project.path(READY), how.as_bytes())
    }

    /// For one that is ready: it mends the registration, and gives up links that are no longer safe.
    pub fn take_up(&self, can_link: bool) -> Result<()> {
        self.owner.register(&self.worktree)?;
        if !can_link && fs::read(self.project.path(READY))? == LINKED.as_bytes() {
            sharing::unlink(self.project.root())?;
            self.mark_ready(false)?;
        }
        Ok(())
    }

    /// Gives its disk space back. The branch and the log stay, and so do files that only it held.
    pub fn remove(&self) -> Result<()> {
        if self.is_ready() {
            items::unlock_all(self.project.root())?;
            self.worktree.save_leftovers()?;
        }
        self.discard()
    }

    /// The same, and it saves no file.
    pub fn discard(&self) -> Result<()> {
        files::remove(&self.project.path(READY))?;
        self.owner.discard_worktree(&self.worktree)?;
        items::remove(self.surroundings())?;
        let stages = self.project.worktree_run().map(|run| run.worktrees());
        Ok(stages
            .iter()
            .filter_map(|folder| folder.parent())
            .try_for_each(items::remove)?)
    }
}
