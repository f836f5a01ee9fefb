//! Where things are: in the project's `.clk/`, in a run's folder, and in a checkout.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::events::{Digest, RunId};

/// The name of the folder in which clk keeps its own files.
pub const FOLDER: &str = ".clk";

/// The name of a run's log, in the run's folder.
pub const LOG_FILE: &str = "events.redb";

/// The project's folder, whose `.clk/` holds what all runs share: the settings, the prompts, the
/// files that span runs, and the runs' own folders. It need not have a `.clk/` yet.
///
/// A run in a worktree has one to itself, so that runs which are live together share no file.
#[derive(Clone, Debug)]
pub struct ProjectDir {
    root: PathBuf,
    /// `.clk/`, or the folder that a worktree's run has in its place.
    state: PathBuf,
    /// The owner's checkout, if `root` is a run's worktree.
    owners_root: Option<PathBuf>,
}

impl ProjectDir {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self {
            state: root.join(FOLDER),
            root,
            owners_root: None,
        }
    }

    /// That of a run in a worktree of this project. `state` is named after the run.
    pub fn for_worktree(&self, state: PathBuf) -> Self {
        let owners_root = self.owners_root();
        let last_name = |path: &Path| PathBuf::from(path.file_name().unwrap_or("project".as_ref()));
        // Some tools name things after the project's folder.
        let root = outside(owners_root, "runs")
            .join(last_name(&state))
            .join(last_name(owners_root));
        Self {
            root,
            state,
            owners_root: Some(owners_root.to_owned()),
        }
    }

    /// The checkout in which the owner works, and has their settings.
    pub fn owners_root(&self) -> &Path {
        self.owners_root.as_ref().unwrap_or(&self.root)
    }

    /// The owner's standing instructions for loops.
    pub fn instructions(&self) -> PathBuf {
        self.owners_root().join(FOLDER).join("instructions.md")
    }

    /// The one run that it belongs to, if it is a worktree's.
    pub fn worktree_run(&self) -> Option<RunDir> {
        self.owners_root.as_ref()?;
        Some(self.run(&RunId::new(self.state.file_name()?.to_str()?)))
    }

    /// The project is the nearest folder that has a `.clk`, looking no further than a repository's
    /// top and never settling on `home`. Otherwise it is `start` itself.
    pub fn find(start: &Path, home: Option<&Path>) -> Result<Self> {
        let start = start
            .canonicalize()
            .with_context(|| format!("cannot open {}", start.display()))?;
        for folder in start.ancestors().take_while(|folder| Some(*folder) != home) {
            if folder.join(FOLDER).is_dir() {
                return Ok(Self::new(folder));
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        Ok(Self::new(start))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path under `.clk/`.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.state.join(relative)
    }

    /// Makes `.clk/`, hidden from git without a change to any of the owner's files.
    pub fn create(&self) -> Result<()> {
        create_ignored(&self.path(""))
    }

    /// The working tree of its runs.
    pub fn checkout(&self) -> Checkout {
        Checkout {
            root: self.root.clone(),
            state: self.state.clone(),
        }
    }

    /// The file that names the run which was resumed last, until another begins.
    pub fn current(&self) -> PathBuf {
        self.path("current")
    }

    /// The one inbox that the first release kept for all runs. It may still hold messages.
    pub fn shared_inbox(&self) -> PathBuf {
        self.path("inbox")
    }

    pub fn run(&self, id: &RunId) -> RunDir {
        RunDir {
            project: self.clone(),
            id: id.clone(),
        }
    }

    /// The runs that have a log, oldest first.
    pub fn runs(&self) -> Result<Vec<RunDir>> {
        Ok(self.each_run()?.collect())
    }

    /// The same, looking at each only when it is asked for.
    pub fn each_run(&self) -> Result<impl DoubleEndedIterator<Item = RunDir>> {
        let names = names_in(&self.path("runs"))?;
        let runs = names.into_iter().map(|name| self.run(&RunId::new(name)));
        Ok(runs.filter(|run| run.log().is_file()))
    }
}

/// What belongs to one run, wherever it works. [`ProjectDir::run`] makes it, also for a run that
/// does not exist yet.
#[derive(Clone, Debug)]
pub struct RunDir {
    project: ProjectDir,
    id: RunId,
}

impl RunDir {
    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn project(&self) -> &ProjectDir {
        &self.project
    }

    /// `.clk/runs/RUN`.
    pub fn folder(&self) -> PathBuf {
        self.project.path("runs").join(&*self.id)
    }

    pub fn log(&self) -> PathBuf {
        self.folder().join(LOG_FILE)
    }

    /// What later runs are told of it.
    pub fn memo(&self) -> PathBuf {
        self.folder().join("memo.txt")
    }

    /// The lock of whoever may write to its log. The run is live while that is held.
    pub fn lock(&self) -> PathBuf {
        self.project.path("locks").join(&*self.id)
    }

    /// Where the owner's messages wait while the run is down.
    pub fn inbox(&self) -> PathBuf {
        self.project.path("inbox").join(&*self.id)
    }

    /// Its control socket. That is not under `.clk/`, which may lie deeper than the 108 bytes of a
    /// socket's address allow, and which a command may delete. Nor is it under `TMPDIR`, which
    /// differs from shell to shell.
    pub fn socket(&self) -> PathBuf {
        let user = rustix::process::geteuid().as_raw();
        let name = Digest::of(self.folder().as_os_str().as_encoded_bytes());
        let name = u128::from_be_bytes(name.0);
        PathBuf::from(format!("/tmp/clk-{user}/{name:032x}.sock"))
    }

    /// The folder of its tasks' worktrees.
    pub fn worktrees(&self) -> PathBuf {
        // An unfinished run of the first release has them in the project.
        let inside = self.project.path("worktrees").join(&*self.id);
        if inside.is_dir() {
            return inside;
        }
        outside(&self.project.root, "worktrees").join(&*self.id)
    }

    /// Where the files go that its worktrees held at their end and no commit does.
    pub fn leftovers(&self) -> PathBuf {
        self.project.path("leftovers").join(&*self.id)
    }
}

/// A working tree that agents and commands change: the owner's own, or a worktree.
#[derive(Clone, Debug)]
pub struct Checkout {
    root: PathBuf,
    /// Where its locks are.
    state: PathBuf,
}

impl Checkout {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        ProjectDir::new(root).checkout()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The lock that admits one clk at a time to this tree.
    pub fn lock(&self) -> PathBuf {
        self.state.join("lock")
    }

    /// The lock that is held until the last process which a run started here is gone. It belongs
    /// to the tree, because the next run must wait for it too.
    pub fn children_lock(&self) -> PathBuf {
        self.state.join("children")
    }

    /// The scratch copy for trials, and for a gate when the working tree is not the committed one.
    pub fn gate_copy(&self) -> PathBuf {
        outside(&self.root, "scratch")
    }
}

/// A folder for copies of the tree at `root`. In the tree, test runners would collect their files.
fn outside(root: &Path, kind: &str) -> PathBuf {
    let named_by = |variable| {
        env::var_os(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let in_home = || Some(named_by("HOME")?.canonicalize().ok()?.join(".local/state"));
    let Some(state) = named_by("XDG_STATE_HOME").or_else(in_home) else {
        return root.join(FOLDER).join(kind);
    };
    let name = Digest::of(root.as_os_str().as_encoded_bytes());
    state.join("clk").join(kind).join(format!("{name:.16}"))
}

fn create_ignored(folder: &Path) -> Result<()> {
    const IGNORE_ALL: &[u8] = b"*\n";
    let ignore = folder.join(".gitignore");
    if fs::read(&ignore).is_ok_and(|rules| rules == IGNORE_ALL) {
        return Ok(());
    }
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&ignore, IGNORE_ALL))
        .with_context(|| format!("cannot write {}", ignore.display()))
}

/// The top of the nearest repository that `folder` is in, or is the top of.
pub fn enclosing_repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The names in a folder, sorted. A folder that does not exist is empty.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    names.sort();
    Ok(names)
}
