//! Which of the project's files other programs are writing to, such as a database's server.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// By their paths in the project. Only the user's own processes can be seen, and only on Linux.
pub fn open_for_writing(root: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors =
        entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    let open = descriptors.filter_map(|descriptor| {
        let file = fs::read_link(descriptor.path()).ok()?;
        let path = file.strip_prefix(root).ok()?;
        let is_writing = descriptor.metadata().ok()?.mode() & 0o200 != 0;
        is_writing.then(|| path.to_owned())
    });
    open.collect()
}
