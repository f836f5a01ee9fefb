//! What a prompt shows of the project: its guidance, the files that the task needs, and a map of
//! the others.

use std::collections::BTreeSet;
use std::path::Path;

use super::index::Index;
use super::texts::{Style, fenced};
use crate::events::{Digest, FileMode, FileVersion, RelPath};
use crate::workspace::files;
use crate::workspace::files::as_text;
use crate::workspace::guides;

/// A project of up to this many files is shown whole, if it fits.
const SMALL_PROJECT: usize = 40;
/// How many files are shown only because they share words with the task.
const RANKED_SHOWN: usize = 5;
const MAPPED_FILES: usize = 120;
const MAPPED_DEFINITIONS: usize = 12;
/// The fence and the line breaks round a file's text.
const BYTES_ROUND_A_FILE: usize = 12;

/// Three sections of an opening, each of which may be empty.
#[derive(Default)]
pub struct ProjectFiles {
    pub guidance: String,
    /// Whole files.
    pub contents: String,
    /// The versions of those files.
    pub shown: Vec<FileVersion>,
    /// The paths of other files, with what they define.
    pub map: String,
}

impl ProjectFiles {
    /// `about` is the task in words, `touched` the files of the work that it builds on, and `room`
    /// the bytes for all three sections.
    pub fn select(
        index: &mut Index,
        root: &Path,
        about: &str,
        touched: &[RelPath],
        room: usize,
        style: Style,
    ) -> Self {
        index.refresh();
        let relevant = RelevantFiles {
            index,
            named: index.named_in(about),
            touched,
            ranked: index.rank(about),
        };
        let mut selected = Self {
            guidance: guidance(root, relevant.named.iter().chain(touched), room / 4),
            ..Self::default()
        };
        let map_room = room / 5;
        let contents_room = (room - map_room).saturating_sub(selected.guidance.len());
        selected.show_files(root, relevant.to_show(), contents_room);
        let max_mapped = match style {
            Style::Full => MAPPED_FILES,
            Style::Compact => MAPPED_FILES / 4,
        };
        selected.map_other_files(&relevant, max_mapped, map_room);
        selected
    }

    /// A file is shown whole or not at all.
    fn show_files(&mut self, root: &Path, paths: Vec<&RelPath>, mut bytes_left: usize) {
        for path in paths {
            let Ok(metadata) = root.join(&**path).symlink_metadata() else {
                continue;
            };
            let size = metadata.len() as usize + path.len();
            if size > bytes_left || self.shown.iter().any(|shown| shown.path == *path) {
                continue;
            }
            if let Some((text, digest)) = read_text(root, path) {
                self.contents += &format!("{path}:\n{}\n\n", fenced(&text));
                bytes_left = bytes_left.saturating_sub(size + BYTES_ROUND_A_FILE);
                let path = path.clone();
                self.shown.push(FileVersion {
                    path,
                    digest,
                    is_partial: false,
                });
            }
        }
    }

    fn map_other_files(&mut self, relevant: &RelevantFiles<'_>, max_files: usize, room: usize) {
        let index = relevant.index;
        let mut mentioned: BTreeSet<_> = self.shown.iter().map(|shown| &shown.path).collect();
        for path in relevant.to_map(max_files) {
            if mentioned.len() == self.shown.len() + max_files || self.map.len() > room {
                break;
            }
            if !mentioned.insert(path) {
                continue;
            }
            let defined = index.definitions(path).unwrap_or_default();
            let names = defined[..defined.len().min(MAPPED_DEFINITIONS)].join(", ");
            let colon = if names.is_empty() { "" } else { ": " };
            self.map += &format!("{path}{colon}{names}\n");
        }
        let more = index.paths().len().saturating_sub(mentioned.len());
        if more > 0 {
            self.map += &format!("… and {more} more, which read and search can find\n");
        }
    }
}

/// The project's files by how they bear on one task.
struct RelevantFiles<'a> {
    index: &'a Index,
    /// Those that the task names.
    named: Vec<RelPath>,
    touched: &'a [RelPath],
    /// Those that share words with the task, best first.
    ranked: Vec<RelPath>,
}

impl RelevantFiles<'_> {
    /// The files worth showing whole, best first. A file may be listed twice.
    fn to_show(&self) -> Vec<&RelPath> {
        let mut likely: Vec<_> = self.touched.iter().collect();
        likely.extend(self.ranked.iter().take(RANKED_SHOWN));
        if self.index.paths().len() <= SMALL_PROJECT {
            likely.extend(self.index.paths());
        }
        likely.retain(|path| !is_lock_file(path) && !guides::NAMES.contains(&&***path));
        self.named.iter().chain(likely).collect()
    }

    /// All files, in the order in which they deserve a line in a map of `max_files` lines.
    fn to_map(&self, max_files: usize) -> impl Iterator<Item = &RelPath> {
        let at_top = self.index.paths().filter(|path| !path.contains('/'));
        self.named
            .iter()
            .chain(self.ranked.iter().take(max_files / 2))
            .chain(at_top.take(max_files / 4))
            .chain(self.index.paths())
    }
}

/// The project's own, and then that of the folders which the task's files are in.
fn guidance<'a>(root: &Path, paths: impl Iterator<Item = &'a RelPath>, room: usize) -> String {
    let mut all = Vec::from_iter(guides::of_project(root));
    all.extend(guides::of_folders(root, paths));
    let shown: Vec<_> = all
        .iter()
        .map(|guide| guide.render(room / all.len()))
        .collect();
    shown.join("\n\n")
}

/// `None` for a link, a binary file, or one that cannot be read.
fn read_text(root: &Path, path: &RelPath) -> Option<(String, Digest)> {
    let file = files::read(root, path).ok()??;
    if file.mode == FileMode::Symlink {
        return None;
    }
    Some((as_text(&file)?.into_owned(), file.digest()))
}

fn is_lock_file(path: &str) -> bool {
    path.ends_with(".lock") || path.ends_with("-lock.json") || path.ends_with(".sum")
}
