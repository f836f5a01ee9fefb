//! Opening a repository, and the basic questions about it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::{AttrCheckFlags, AttrValue, ObjectType, Oid, Repository, RepositoryOpenFlags, Tree};

use super::generated;
use crate::error::usage;
use crate::events::{Change, CommitId, File, REDACTION_MARK, RefName, RelPath};
use crate::workspace::items;
use crate::workspace::secrets::Secrets;

/// A working tree with its repository: the project's, or a worktree.
pub struct Repo {
    pub(super) git: Repository,
    pub(super) root: PathBuf,
}

impl Repo {
    /// A repository that merely encloses `root` is not found.
    pub fn open(root: &Path) -> Result<Self> {
        let git = Repository::open_ext(root, RepositoryOpenFlags::NO_SEARCH, [""; 0])
            .map_err(|error| unreadable(root, &error))?;
        git.add_ignore_rule(&generated::ignore_file())?;
        Ok(Self {
            git,
            root: root.to_owned(),
        })
    }

    /// `None` if the project has no repository yet.
    pub fn existing(root: &Path) -> Result<Option<Self>> {
        if !root.join(".git").exists() {
            return Ok(None);
        }
        Ok(Some(Self::open(root)?))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn git_folder(&self) -> &Path {
        self.git.path()
    }

    /// What all the repository's worktrees share: its objects and its branches.
    pub fn common_folder(&self) -> &Path {
        self.git.commondir()
    }

    pub fn submodule_paths(&self) -> Result<Vec<PathBuf>> {
        let submodules = self.git.submodules()?;
        Ok(submodules
            .iter()
            .map(|submodule| submodule.path().to_owned())
            .collect())
    }

    /// Whether the commit has something at the path, or a file where one of its folders would be.
    pub fn is_in_the_way(&self, commit: &CommitId, path: &Path) -> bool {
        let Ok(tree) = self.tree_of(commit) else {
            return false;
        };
        let is_no_folder = |folder| {
            tree.get_path(folder)
                .is_ok_and(|entry| entry.kind() != Some(ObjectType::Tree))
        };
        tree.get_path(path).is_ok() || items::folders_of(path).any(is_no_folder)
    }

    pub fn head(&self) -> Result<CommitId> {
        let head = self
            .git
            .refname_to_id("HEAD")
            .context("HEAD names no commit")?;
        Ok(commit_id(head))
    }

    pub(super) fn find_commit(&self, id: &CommitId) -> Result<git2::Commit<'_>> {
        self.git
            .find_commit(oid(id)?)
            .with_context(|| format!("commit {} is not in the repository", id.short()))
    }

    pub(super) fn head_commit(&self) -> Result<git2::Commit<'_>> {
        self.find_commit(&self.head()?)
    }

    pub(super) fn tree_of(&self, commit: &CommitId) -> Result<Tree<'_>> {
        Ok(self.find_commit(commit)?.tree()?)
    }

    pub(super) fn head_tree(&self) -> Result<Tree<'_>> {
        self.tree_of(&self.head()?)
    }

    /// `None` if HEAD is detached.
    pub fn branch(&self) -> Result<Option<RefName>> {
        let head = self.git.find_reference("HEAD")?;
        Ok(head.symbolic_target()?.map(RefName::new))
    }

    /// Commits must not land on a branch that the owner has switched to.
    pub fn require_branch(&self, expected: &RefName) -> Result<()> {
        let name = expected.trim_start_matches("refs/heads/");
        ensure!(
            self.branch()?.as_ref() == Some(expected),
            "the run works on branch {name}, which is no longer checked out; \
             run `git switch {name}`"
        );
        Ok(())
    }

    /// What `.gitattributes` says of the path.
    pub(super) fn attribute(&self, path: &RelPath, name: &str) -> AttrValue<'_> {
        let value = self
            .git
            .get_attr(Path::new(&**path), name, AttrCheckFlags::default());
        AttrValue::from_string(value.unwrap_or(None))
    }

    fn kind_in_head(&self, path: &Path) -> Option<ObjectType> {
        self.head_tree().ok()?.get_path(path).ok()?.kind()
    }

    /// Whether HEAD has a file, a folder or a submodule there.
    pub fn is_committed(&self, path: &Path) -> bool {
        self.kind_in_head(path).is_some()
    }

    pub fn is_submodule(&self, path: &Path) -> bool {
        self.kind_in_head(path) == Some(ObjectType::Commit)
    }

    /// By the rules that are on disk, whether or not the path is committed.
    pub fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let path = if is_folder {
            path.join("")
        } else {
            path.to_owned()
        };
        self.git.is_path_ignored(path).unwrap_or(false)
    }

    /// Whether the path is in a submodule, or in a repository that lies in this one's tree.
    pub fn is_in_other_repository(&self, path: &RelPath) -> bool {
        folders_of(path)
            .any(|folder| self.root.join(folder).join(".git").exists() || self.is_submodule(folder))
    }

    /// Why the change can be neither logged nor committed, in words for the agent.
    pub fn why_uncommittable(&self, change: &Change, secrets: &Secrets) -> Option<String> {
        let Change {
            path,
            before,
            after,
        } = change;
        let has_secret = |file: &File| secrets.found_in(&file.content);
        let has_mark =
            |file: &File| memchr::memmem::find(&file.content, REDACTION_MARK.as_bytes()).is_some();
        if before.as_ref().is_some_and(has_secret) {
            return Some(format!(
                "{path} holds a secret, so only the owner can change it."
            ));
        }
        let gains_mark =
            after.as_ref().is_some_and(has_mark) && !before.as_ref().is_some_and(has_mark);
        if gains_mark || after.as_ref().is_some_and(has_secret) {
            return Some(format!(
                "{path} would hold a key or a redaction mark. \
                 Read secrets from the environment instead."
            ));
        }
        if let AttrValue::String(filter) = self.attribute(path, "filter") {
            return Some(format!(
                "{path} goes through git's `{filter}` filter, which clk does not run, \
                 so only the owner can change it."
            ));
        }
        None
    }
}

/// libgit2's error, with the way round it if that is a feature of git's which it lacks.
pub fn unreadable(root: &Path, error: &git2::Error) -> anyhow::Error {
    const WAYS_ROUND: [(&str, &str); 6] = [
        (
            "refstorage",
            "clk cannot read reftable; run `git refs migrate --ref-format=files`",
        ),
        (
            "sha256",
            "clk reads only SHA-1 repositories; copy the files to one that `git init --object-format=sha1` has made",
        ),
        (
            "'link'",
            "clk cannot read a split index; run `git config core.splitIndex false && git update-index --no-split-index`",
        ),
        (
            "'sdir'",
            "clk cannot read a sparse index; run `git sparse-checkout reapply --no-sparse-index`",
        ),
        (
            "not owned",
            "clk needs the exact path in safe.directory; run `git config --global --add safe.directory \"$PWD\"`",
        ),
        (
            "unsupported extension",
            "clk cannot read that extension of git's; work in a `git clone` that lacks it",
        ),
    ];
    let cause = error.message();
    let message = format!("cannot open the repository in {}: {cause}", root.display());
    match WAYS_ROUND.iter().find(|(sign, _)| cause.contains(sign)) {
        Some((_, hint)) => usage(message, *hint),
        None => anyhow::anyhow!("{message}\nhint: `git status` may say more"),
    }
}

pub fn commit_id(oid: Oid) -> CommitId {
    CommitId::new(oid.to_string())
}

pub fn oid(id: &str) -> Result<Oid> {
    Ok(id.parse()?)
}

/// The folders that the path is in, innermost first and without the project's own.
pub fn folders_of(path: &RelPath) -> impl Iterator<Item = &Path> {
    items::folders_of(Path::new(&**path))
}

/// The commit, its first parent, that one's first parent and so on.
pub fn first_parents(commit: git2::Commit<'_>) -> impl Iterator<Item = git2::Commit<'_>> {
    std::iter::successors(Some(commit), |commit| commit.parent(0).ok())
}
