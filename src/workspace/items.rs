//! Files and folders as whole items: naming, moving and removing them, whatever their permissions.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::files;
use crate::events::{Digest, ItemId};

/// What the owner of a folder needs in order to change what is in it.
const OWNERS_RIGHTS: u32 = 0o700;

/// What is at `path` under `root`. As for git, nothing is behind a link.
pub fn look_at(root: &Path, path: &Path) -> Option<Metadata> {
    let found = root.join(path).symlink_metadata().ok()?;
    (!is_behind_link(root, path)).then_some(found)
}

pub fn is_behind_link(root: &Path, path: &Path) -> bool {
    folders_of(path).any(|folder| root.join(folder).is_symlink())
}

/// The folders that a relative path is in, innermost first.
pub fn folders_of(path: &Path) -> impl Iterator<Item = &Path> {
    let ancestors = path.ancestors().skip(1);
    ancestors.filter(|folder| !folder.as_os_str().is_empty())
}

/// The id of the item that belongs at `path`. Moving it does not change that.
pub fn id_of(path: &Path, item: &Metadata) -> ItemId {
    let name = |facts: String| Digest::of([path.as_os_str().as_bytes(), facts.as_bytes()].concat());
    if item.is_dir() {
        ItemId::Folder(name(format!(" {} {:?}", item.ino(), item.created().ok())))
    } else {
        ItemId::File(name(format!(
            " {} {} {}",
            item.len(),
            item.mtime(),
            item.mtime_nsec()
        )))
    }
}

pub fn mode_of(item: &Metadata) -> u32 {
    item.mode() & 0o7777
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Whether an item that clk made in its place would get the same permissions.
pub fn has_usual_mode(item: &Metadata) -> bool {
    /// What the umask leaves. Asking for it would mean changing it, for all threads.
    static ALLOWED: LazyLock<u32> = LazyLock::new(|| {
        let all = fs::Permissions::from_mode(0o777);
        let probe = tempfile::Builder::new().permissions(all).tempdir();
        let made = probe.and_then(|folder| folder.path().metadata());
        made.map_or(0o755, |made| made.mode() & 0o777)
    });
    let mode = mode_of(item);
    item.is_symlink() || mode == *ALLOWED || (item.is_file() && mode == *ALLOWED & 0o666)
}

/// Moves a file or a folder to a place where nothing is, making that place's folders.
pub fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    files::create_parent(to)?;
    let item = from.symlink_metadata()?;
    // A folder that moves is changed itself, since it names its parent.
    let was_locked = unlock(from, &item)?;
    let moved = match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy_to(from, to).and_then(|()| remove(from))
        }
        moved => moved,
    };
    if was_locked {
        set_mode(if moved.is_ok() { to } else { from }, mode_of(&item))?;
    }
    moved
}

/// Copies a file or a folder. Files keep their times, and so their ids.
pub fn copy_to(from: &Path, to: &Path) -> io::Result<()> {
    let item = from.symlink_metadata()?;
    if item.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_to(&from.join(&name), &to.join(&name))?;
        }
        return fs::set_permissions(to, item.permissions());
    }
    if item.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if item.is_file() {
        fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    set_modified(to, item.mtime(), item.mtime_nsec())
}

/// Marks a file as changed now, so that no build takes its output for fresh.
pub fn touch(path: &Path) -> io::Result<()> {
    set_modified(path, 0, rustix::fs::UTIME_NOW)
}

pub fn set_modified(path: &Path, tv_sec: i64, tv_nsec: i64) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
    let time = Timespec { tv_sec, tv_nsec };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Removes a file, or a folder with all in it, even read-only ones. What is absent is removed.
pub fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata().is_ok_and(|item| item.is_dir()) {
        return files::remove(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    unlock_all(path)?;
    fs::remove_dir_all(path)
}

/// Lets the owner change every folder under `folder`.
pub fn unlock_all(folder: &Path) -> io::Result<()> {
    let Some(item) = folder.symlink_metadata().ok().filter(Metadata::is_dir) else {
        return Ok(());
    };
    unlock(folder, &item)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock_all(&entry.path())?;
        }
    }
    Ok(())
}

/// Lets the owner change the folder, and returns whether they could not before.
pub fn unlock(path: &Path, item: &Metadata) -> io::Result<bool> {
    let is_locked = item.is_dir() && item.mode() & OWNERS_RIGHTS != OWNERS_RIGHTS;
    if is_locked {
        set_mode(path, mode_of(item) | OWNERS_RIGHTS)?;
    }
    Ok(is_locked)
}

/// Read-only folders that are writable until this is dropped.
#[derive(Default)]
pub struct Unlocked(Vec<(PathBuf, u32)>);

impl Unlocked {
    /// Adds those that `path` is in. One that cannot be unlocked refuses the change itself.
    pub fn add_folders_of(&mut self, root: &Path, path: &Path) {
        let mut folder = root.to_owned();
        for name in path.parent().into_iter().flatten() {
            folder.push(name);
            let Some(item) = folder.symlink_metadata().ok().filter(Metadata::is_dir) else {
                return;
            };
            if unlock(&folder, &item).unwrap_or(false) {
                self.0.push((folder.clone(), mode_of(&item)));
            }
        }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (folder, mode) in self.0.iter().rev() {
            if folder.symlink_metadata().is_ok_and(|item| item.is_dir()) {
                let _ = set_mode(folder, *mode);
            }
        }
    }
}
