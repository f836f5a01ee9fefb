//! The files that neither git nor a tool could give back.

use std::fs;
use std::path::{Path, PathBuf};

use super::generated;
use super::repo::Repo;

/// The files at or under `top` that no tool can make again, by their paths in the project.
pub fn precious_files<'a>(
    repo: &'a Repo,
    top: &Path,
) -> impl Iterator<Item = (PathBuf, fs::Metadata)> + use<'a> {
    let root = repo.root().to_owned();
    let is_ignored = repo.is_ignored(top, root.join(top).is_dir());
    let is_precious = move |file: &Path| {
        let path = file.strip_prefix(&root).unwrap_or(file);
        !generated::can_be_made_again(path, is_ignored, |mark| file.join(mark).exists())
    };
    let start = repo.root().join(top);
    let is_link = start.is_symlink();
    let is_start_precious = is_precious(&start);
    let walk = ignore::WalkBuilder::new(start)
        .standard_filters(false)
        .max_depth(is_link.then_some(0))
        .filter_entry(move |entry| is_precious(entry.path()))
        .build();
    let entries = walk.flatten().take_while(move |_| is_start_precious);
    entries.filter_map(|entry| {
        let item = entry.path().symlink_metadata().ok()?;
        let path = entry.path().strip_prefix(repo.root()).ok()?;
        (item.is_file() || item.is_symlink()).then(|| (path.to_owned(), item))
    })
}
