//! What the owner and their programs have done to the project while a command was in its view.

use std::cell::OnceCell;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::events::{CommitId, RelPath};
use crate::exec::sandbox::View;
use crate::workspace::differences::Difference;
use crate::workspace::git::Repo;
use crate::workspace::{in_use, items};

/// Answers for the differences of one view.
pub struct Meanwhile<'a> {
    repo: &'a Repo,
    view: &'a View,
    /// HEAD when the command began.
    head: &'a CommitId,
    began: Metadata,
    /// If the command has removed nothing, it has renamed nothing.
    has_removals: bool,
    open: OnceCell<Vec<PathBuf>>,
}

impl<'a> Meanwhile<'a> {
    pub fn new(
        repo: &'a Repo,
        view: &'a View,
        head: &'a CommitId,
        items: &[Difference],
    ) -> io::Result<Self> {
        Ok(Self {
            repo,
            view,
            head,
            began: view.birthmark().metadata()?,
            has_removals: items.iter().any(|item| item.after.is_none()),
            open: OnceCell::new(),
        })
    }

    pub fn has_owner_changed(&self, item: &Difference) -> bool {
        match &item.before {
            Some(found) => self.is_newer(found),
            None => self.has_owner_removed(&item.path),
        }
    }

    /// Nothing is left of such a file but a change to its folder, and signs that it was there.
    fn has_owner_removed(&self, path: &Path) -> bool {
        let root = self.repo.root();
        let folder = path
            .ancestors()
            .skip(1)
            .find_map(|folder| items::look_at(root, folder));
        if !folder.is_some_and(|folder| self.is_newer(&folder)) {
            return false;
        }
        let committed = path
            .to_str()
            .map(|path| self.repo.file_at(self.head, &RelPath::new(path)));
        let was_copied = !self.has_removals && View::is_copy(&self.view.written().join(path));
        was_copied || matches!(committed, Some(Ok(Some(_))))
    }

    fn is_newer(&self, item: &Metadata) -> bool {
        (item.ctime(), item.ctime_nsec()) > (self.began.ctime(), self.began.ctime_nsec())
    }

    /// A program would go on writing to the old file, wherever that was moved. A journal such as
    /// `app.db-wal` goes with its database.
    pub fn is_in_use(&self, item: &Difference) -> bool {
        let path = item.path.as_os_str().as_bytes();
        let endings: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];
        let database = endings.iter().find_map(|ending| path.strip_suffix(*ending));
        if item.before.is_none() && database.is_none() {
            return false;
        }
        let open = self
            .open
            .get_or_init(|| in_use::open_for_writing(self.repo.root()));
        let is_its_database = |file: &Path| Some(file.as_os_str().as_bytes()) == database;
        open.iter()
            .any(|file| file.starts_with(&item.path) || is_its_database(file))
    }
}
