//! A task's or a run's worktree. Its HEAD is a ref, so what is committed there outlives the folder.

use std::os::unix::ffi::OsStrExt;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use git2::ResetType;
use git2::build::CheckoutBuilder;

use super::precious::precious_files;
use super::repo::{Repo, oid};
use crate::events::{CommitId, RefName, TaskId};
use crate::faults;
use crate::workspace::paths::{Checkout, ProjectDir, RunDir, names_in};
use crate::workspace::{files, items};

/// Where a worktree is, whether or not it exists.
pub struct Worktree {
    pub checkout: Checkout,
    /// What its HEAD points to, in place of a branch.
    pub reference: RefName,
    /// Where the files go that it holds at its end and no commit does.
    leftovers: PathBuf,
    /// The checkout whose ignored files it was given.
    lender: Option<PathBuf>,
    /// As `git worktree` knows it.
    name: String,
}

impl Worktree {
    pub fn of(run: &RunDir, task: &TaskId) -> Self {
        Self::named(run, &format!("{}.{}", task.stage, task.attempt))
    }

    /// Those that an unfinished run has on disk.
    pub fn left_by(run: &RunDir) -> Result<Vec<Self>> {
        let tasks = names_in(&run.worktrees())?;
        Ok(tasks.iter().map(|task| Self::named(run, task)).collect())
    }

    fn named(run: &RunDir, task: &str) -> Self {
        Self {
            checkout: Checkout::new(run.worktrees().join(task)),
            reference: RefName::new(format!("refs/clk/{}/{task}", run.id())),
            leftovers: run.leftovers().join(task),
            lender: None,
            name: format!("clk-{}-{task}", run.id()),
        }
    }

    /// That of the whole run, whose own `project` it is.
    pub fn of_run(project: &ProjectDir, run: &RunDir, reference: RefName) -> Self {
        Self {
            checkout: project.checkout(),
            reference,
            leftovers: run.leftovers(),
            lender: Some(project.owners_root().to_owned()),
            name: format!("clk-{}", run.id()),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn is_lent(&self, path: &Path, file: &fs::Metadata) -> bool {
        let original = self
            .lender
            .as_ref()
            .and_then(|lender| items::look_at(lender, path));
        original.is_some_and(|original| items::id_of(path, &original) == items::id_of(path, file))
    }

    pub fn open(&self) -> Result<Repo> {
        Repo::open(self.checkout.root())
    }

    pub fn save_leftovers(&self) -> Result<()> {
        // One that cannot be opened is half removed, and they were saved before that.
        let Ok(repo) = self.open() else { return Ok(()) };
        for top in repo.paths_outside_head()? {
            for (path, _) in precious_files(&repo, &top)
                .filter(|(path, file)| file.is_file() && !self.is_lent(path, file))
            {
                let file = repo.root.join(&path);
                items::move_to(&file, &self.leftovers.join(path))
                    .with_context(|| format!("cannot save {}", file.display()))?;
            }
        }
        Ok(())
    }
}

impl Repo {
    /// The folder in `.git` that holds the worktree's HEAD and index.
    fn admin_folder(&self, worktree: &Worktree) -> PathBuf {
        self.git.commondir().join("worktrees").join(&worktree.name)
    }

    /// Writes the files of gitrepository-layout(5). libgit2 would insist on a branch, and on
    /// starting from nothing.
    pub fn register(&self, worktree: &Worktree) -> io::Result<()> {
        let admin = self.admin_folder(worktree);
        let dot_git = worktree.checkout.root().join(".git");
        let line = |prefix: &str, path: &Path| {
            [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
        };
        let head = format!("ref: {}\n", worktree.reference);
        files::replace(&admin.join("commondir"), b"../..\n")?;
        files::replace(&admin.join("HEAD"), head.as_bytes())?;
        files::replace(&admin.join("gitdir"), &line("", &dot_git))?;
        files::remove(&admin.join("index.lock"))?;
        files::replace(&dot_git, &line("gitdir: ", &admin))
    }

    /// Node.js looks for packages in every folder above a program.
    fn share_packages(&self, worktree: &Worktree) -> io::Result<()> {
        let Some(above_runs) = worktree.checkout.root().ancestors().nth(2) else {
            return Ok(());
        };
        let link = above_runs.join("node_modules");
        let packages = self.root.join("node_modules");
        if packages.is_dir() && !link.is_symlink() {
            symlink(packages, link)?;
        }
        Ok(())
    }

    /// Makes the worktree, or what there is of it, a checkout of `commit`.
    pub fn cut(&self, worktree: &Worktree, commit: &CommitId) -> Result<Repo> {
        let repo = self.check_out(worktree, commit)?;
        self.share_packages(worktree)?;
        Ok(repo)
    }

    /// The same, with no way to the project's packages.
    pub fn check_out(&self, worktree: &Worktree, commit: &CommitId) -> Result<Repo> {
        self.force_ref(&worktree.reference, oid(commit)?)?;
        self.register(worktree)?;
        faults::point("worktree registered")?;
        files::remove(&self.admin_folder(worktree).join("index"))?;
        let repo = worktree.open()?;
        let mut checkout = CheckoutBuilder::new();
        // Looking up each file's attributes takes longer than writing it.
        checkout.disable_filters(!repo.may_convert_files(commit)?);
        repo.git
            .checkout_head(Some(checkout.force().recreate_missing(true)))?;
        Ok(repo)
    }

    /// Whether any attribute or setting could make a file on disk differ from its blob.
    fn may_convert_files(&self, commit: &CommitId) -> Result<bool> {
        let config = self.git.config()?;
        let has_setting = ["core.autocrlf", "core.attributesFile"]
            .iter()
            .any(|key| config.get_entry(key).is_ok());
        let global = git2::Config::find_xdg()
            .unwrap_or_default()
            .with_file_name("attributes");
        let has_file = global.exists() || self.git.commondir().join("info/attributes").exists();
        let paths = self.paths_at(commit)?;
        Ok(has_setting
            || has_file
            || paths
                .iter()
                .any(|path| path.file_name() == ".gitattributes"))
    }

    /// Whether the worktree can be worked in as it is. It first mends what a killed run or a
    /// command has done to the worktree's registration.
    pub fn is_intact(&self, worktree: &Worktree, head: &CommitId) -> Result<bool> {
        let is_at_head = self.git.refname_to_id(&worktree.reference).ok() == Some(oid(head)?);
        if !is_at_head || !worktree.checkout.root().is_dir() {
            return Ok(false);
        }
        self.register(worktree)?;
        let has_index = self.admin_folder(worktree).join("index").exists();
        Ok(has_index && worktree.open()?.git.index().is_ok())
    }

    /// `git reset --hard`. For a worktree only: the project's tree holds the owner's files.
    pub fn reset_to(&self, commit: &CommitId) -> Result<()> {
        let commit = self.find_commit(commit)?;
        self.git.reset(commit.as_object(), ResetType::Hard, None)?;
        Ok(())
    }

    /// Removes its folder and its registration. Its ref stays.
    pub fn remove_worktree(&self, worktree: &Worktree) -> Result<()> {
        let root = worktree.checkout.root();
        items::unlock_all(root)?;
        worktree.save_leftovers()?;
        self.discard_worktree(worktree)
    }

    /// The same, and it saves no file.
    pub fn discard_worktree(&self, worktree: &Worktree) -> Result<()> {
        let root = worktree.checkout.root();
        for folder in [
            &worktree.checkout.gate_copy(),
            root,
            &self.admin_folder(worktree),
        ] {
            items::remove(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
            faults::point("worktree removed")?;
        }
        // This fails while the run has others.
        let _ = root.parent().map(fs::remove_dir);
        Ok(())
    }
}
