//! Reading and replacing single files.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::events::{Change, File, FileMode, RelPath, Time};

/// The largest file that agents can read or change, and that the log holds.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// The name under which a file is written before it is renamed into place.
///
/// It is always the same, so that a redo replaces what a crash left behind. A folder must therefore
/// have one writer at a time, and whoever lists a folder must leave this name out.
pub const TEMPORARY: &str = ".clk-tmp";

/// Deletions first, because a file may have to give way to a folder of its name, or a folder to a
/// file.
pub fn in_order(changes: impl IntoIterator<Item = Change>) -> Vec<Change> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|change| change.after.is_some());
    changes
}

/// `None` if nothing is there, or a folder.
pub fn read(root: &Path, path: &RelPath) -> io::Result<Option<File>> {
    if is_behind_link(root, path) {
        return Ok(None);
    }
    let path = root.join(&**path);
    let metadata = match path.symlink_metadata() {
        Err(error) if is_absent(&error) => return Ok(None),
        metadata => metadata?,
    };
    if metadata.is_dir() {
        return Ok(None);
    }
    if metadata.is_symlink() {
        let target = fs::read_link(path)?.into_os_string().into_vec();
        return Ok(Some(File {
            mode: FileMode::Symlink,
            content: target.into(),
        }));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        let message = format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(io::Error::other(message));
    }
    let is_executable = metadata.mode() & 0o100 != 0;
    let mode = if is_executable {
        FileMode::Executable
    } else {
        FileMode::Regular
    };
    Ok(Some(File {
        mode,
        content: fs::read(path)?.into(),
    }))
}

/// `None` for a binary file.
pub fn as_text(file: &File) -> Option<Cow<'_, str>> {
    (!file.content.contains(&0)).then(|| String::from_utf8_lossy(&file.content))
}

/// A file that is binary, a link, or has carriage returns already stays as it is.
pub fn with_crlf(file: File) -> File {
    if file.mode == FileMode::Symlink || memchr::memchr2(0, b'\r', &file.content).is_some() {
        return file;
    }
    let lines: Vec<_> = file.content.split(|byte| *byte == b'\n').collect();
    File {
        mode: file.mode,
        content: lines.join(&b"\r\n"[..]).into(),
    }
}

/// Replaces the file in one step, or for `None` deletes it.
pub fn put(root: &Path, path: &RelPath, file: Option<&File>) -> io::Result<()> {
    let target = root.join(&**path);
    match (file, is_behind_link(root, path)) {
        (Some(file), false) => write(&target, file),
        (Some(_), true) => Err(io::Error::other(format!(
            "a folder of {path} has become a link"
        ))),
        (None, false) => delete(root, &target),
        (None, true) => Ok(()),
    }
}

fn write(target: &Path, file: &File) -> io::Result<()> {
    let temporary = prepare_temporary(target)?;
    if file.mode == FileMode::Symlink {
        symlink(OsStr::from_bytes(&file.content), &temporary)?;
        return fs::rename(temporary, target);
    }
    fs::write(&temporary, &*file.content)?;
    // Who may read and write it stays as it was. A new file gets what the umask allows.
    let model = match target.symlink_metadata() {
        Ok(replaced) if replaced.is_file() => replaced,
        _ => temporary.metadata()?,
    };
    let mut mode = model.mode() & 0o7777;
    match (mode & 0o100 != 0, file.mode) {
        // Whoever may read it may run it.
        (false, FileMode::Executable) => mode |= (mode & 0o444) >> 2,
        (true, FileMode::Regular) => mode &= 0o666,
        _ => {}
    }
    fs::set_permissions(&temporary, fs::Permissions::from_mode(mode))?;
    fs::rename(temporary, target)
}

fn delete(root: &Path, target: &Path) -> io::Result<()> {
    if target.is_dir() && !target.is_symlink() {
        return Ok(());
    }
    remove(target)?;
    // As git does, take away the folders that this leaves empty.
    for folder in target.ancestors().skip(1) {
        if folder == root || fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}

/// Writes a plain file in one step, making its folders.
pub fn replace(target: &Path, content: &[u8]) -> io::Result<()> {
    let temporary = prepare_temporary(target)?;
    fs::write(&temporary, content)?;
    fs::rename(temporary, target)
}

fn prepare_temporary(target: &Path) -> io::Result<PathBuf> {
    create_parent(target)?;
    let temporary = target.with_file_name(TEMPORARY);
    remove(&temporary)?;
    Ok(temporary)
}

/// Makes the folders that `file` is to be in.
pub fn create_parent(file: &Path) -> io::Result<()> {
    match file.parent() {
        Some(folder) => fs::create_dir_all(folder),
        None => Ok(()),
    }
}

/// A file that is not there is already removed.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if is_absent(&error) => Ok(()),
        result => result,
    }
}

/// Everything under `folder` and the folder itself, whatever git ignores. Links are not followed.
pub fn walk_all(folder: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .flatten()
}

/// Whether the path last changed while a run that was last alive at `last_alive` could have changed
/// it. For a missing file, its folder tells.
pub fn changed_by_run(path: &Path, last_alive: Time) -> bool {
    /// The lock is touched every second.
    const GRACE_MS: u64 = 2000;
    let Some(metadata) = path
        .ancestors()
        .find_map(|path| path.symlink_metadata().ok())
    else {
        return false;
    };
    let changed_ms = metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000;
    Time(changed_ms as u64) <= last_alive.plus_ms(GRACE_MS)
}

/// Whether the error is the machine's, so that no other action would fare better.
pub fn is_out_of_space(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(
        error.kind(),
        StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem
    )
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// As for git, nothing is behind a link: what lies there has another path, perhaps outside the
/// project.
fn is_behind_link(root: &Path, path: &RelPath) -> bool {
    path.match_indices('/')
        .any(|(end, _)| root.join(&path[..end]).is_symlink())
}
