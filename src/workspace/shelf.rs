//! Where clk keeps the items that a swap has taken out of the project, or has yet to put in.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{files, items};
use crate::events::{ItemId, RawPath, Swap, SwapKind};

/// A folder on the project's own disk, so that an item of any size moves there at once.
pub struct Shelf {
    folder: PathBuf,
}

impl Shelf {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the item that belongs at `path` lies, while it is here.
    pub fn place_of(&self, id: ItemId, path: &Path) -> PathBuf {
        let name = path.file_name().unwrap_or_default();
        self.folder.join(id.to_string()).join(name)
    }

    fn has(&self, id: ItemId, path: &Path) -> bool {
        self.place_of(id, path).symlink_metadata().is_ok()
    }

    /// Takes the item that is at `from` now.
    fn put(&self, id: ItemId, path: &Path, from: &Path) -> io::Result<()> {
        let place = self.place_of(id, path);
        // What has the same id is the same.
        items::remove(&place)?;
        items::move_to(from, &place)
    }

    /// The same for an item that the log does not know of yet. `list` gets its id first.
    pub fn put_listed(&self, id: ItemId, path: &Path, from: &Path, list: &Path) -> io::Result<()> {
        if !self.has(id, path) {
            let mut list = fs::File::options().append(true).create(true).open(list)?;
            list.write_all(format!("{id}\n").as_bytes())?;
        }
        self.put(id, path, from)
    }

    /// For items that a crash has kept from the log. Their command makes them again.
    pub fn discard_listed(&self, list: &Path) -> io::Result<()> {
        let ids = fs::read_to_string(list).unwrap_or_default();
        let is_id =
            |line: &&str| !line.is_empty() && line.bytes().all(|byte| byte.is_ascii_hexdigit());
        for id in ids.lines().filter(is_id) {
            items::remove(&self.folder.join(id))?;
        }
        files::remove(list)
    }

    /// Keeps a copy of a file that is about to be changed. The swap says no more than that.
    pub fn put_copy(&self, root: &Path, path: &Path) -> io::Result<Swap> {
        let file = root.join(path);
        let id = items::id_of(path, &file.symlink_metadata()?);
        let place = self.place_of(id, path);
        files::create_parent(&place)?;
        files::remove(&place)?;
        items::copy_to(&file, &place)?;
        Ok(Swap {
            path: RawPath::new(path),
            before: Some(id),
            after: None,
            kind: SwapKind::ByProduct,
        })
    }

    /// Makes the swap, and returns whether it is made. It is not if somebody else has put another
    /// item at its path. It is safe to redo.
    pub fn swap(&self, root: &Path, swap: &Swap) -> io::Result<bool> {
        let path = swap.path.as_path();
        let target = root.join(path);
        if items::is_behind_link(root, path) {
            return Ok(false);
        }
        if !matches!(swap.before, Some(ItemId::Folder(_))) && swap.after.is_some() {
            self.clear_way(&target, swap);
        }
        let found = items::look_at(root, path).map(|item| items::id_of(path, &item));
        if found == swap.after {
            return Ok(true);
        }
        let is_missing = swap.after.is_some_and(|id| !self.has(id, path));
        if is_missing || (found.is_some() && found != swap.before) {
            return Ok(false);
        }
        if let Some(id) = found {
            self.put(id, path, &target)?;
            crate::faults::point("item shelved")?;
        }
        if let Some(id) = swap.after {
            let place = self.place_of(id, path);
            items::move_to(&place, &target)?;
            fs::remove_dir(place.with_file_name(""))?;
        }
        Ok(true)
    }

    /// Folders that hold no file give way to an item that is still on the shelf.
    fn clear_way(&self, target: &Path, swap: &Swap) {
        let is_due = swap
            .after
            .is_some_and(|id| self.has(id, swap.path.as_path()));
        let is_folder =
            |entry: ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
        if is_due
            && !target.is_symlink()
            && target.is_dir()
            && files::walk_all(target).all(is_folder)
        {
            let _ = items::remove(target);
        }
    }

    pub fn discard(&self, mut ids: impl Iterator<Item = ItemId>) -> io::Result<()> {
        ids.try_for_each(|id| items::remove(&self.folder.join(id.to_string())))
    }
}
