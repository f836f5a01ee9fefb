//! What a prompt shows of the project: its guidance, the files that the task needs, and a map of
//! the others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::index::{Index, is_source};
use super::ranking::words;
use super::texts::{Style, fenced};
use crate::events::{Digest, FileMode, FileVersion, RelPath};
use crate::protocol::source;
use crate::workspace::files;
use crate::workspace::files::as_text;
use crate::workspace::git::generated;
use crate::workspace::guides;

/// A project of up to this many files is shown whole, if it fits.
const SMALL_PROJECT: usize = 40;
/// How many files are shown, whole or in outline, only because they share words with the task.
const RANKED_SHOWN: usize = 10;
/// All of those, or a whole small project, get this much. Every turn pays for it again.
const GUESSED_BYTES: usize = 12_000;
/// A larger file is shown in outline: one that the task is known to need, and one that it may need.
const MAX_NEEDED_FILE_BYTES: usize = 20_000;
const MAX_GUESSED_FILE_BYTES: usize = 4000;
const OUTLINE_BYTES: usize = 1100;
const MAP_BYTES: usize = 1500;
const MAPPED_FILES: usize = 120;
const MAPPED_DEFINITIONS: usize = 6;
/// The fence and the line breaks round a file's text.
const BYTES_ROUND_A_FILE: usize = 12;

/// Three sections of an opening, each of which may be empty.
#[derive(Default)]
pub struct ProjectFiles {
    pub guidance: String,
    /// Files, whole or in outline.
    pub contents: String,
    /// The versions of the whole ones.
    pub shown: Vec<FileVersion>,
    /// The paths of other files, with what they define.
    pub map: String,
    outlined: Vec<RelPath>,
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
        let map_room = (room / 5).min(MAP_BYTES);
        let contents_room = (room - map_room).saturating_sub(selected.guidance.len());
        selected.show_files(root, &relevant, about, contents_room);
        let max_mapped = match style {
            Style::Full => MAPPED_FILES,
            Style::Compact => MAPPED_FILES / 4,
        };
        selected.map_other_files(&relevant, max_mapped, map_room);
        selected
    }

    fn show_files(&mut self, root: &Path, relevant: &RelevantFiles, about: &str, room: usize) {
        let wanted = BTreeSet::from_iter(words(about));
        let touched = relevant
            .touched
            .iter()
            .filter(|path| is_worth_showing(path));
        for path in relevant.named.iter().chain(touched) {
            if !self.show_whole(root, path, MAX_NEEDED_FILE_BYTES, room) {
                self.show_outline(root, path, &wanted, 3 * OUTLINE_BYTES, room);
            }
        }

        let room = room.min(self.contents.len() + GUESSED_BYTES);
        let ranked = relevant.ranked.iter().filter(|path| is_worth_showing(path));
        let ranked: Vec<_> = ranked.take(RANKED_SHOWN).collect();
        let all = relevant.index.paths();
        let is_small_project = all.len() <= SMALL_PROJECT;
        let mut others: Vec<_> = all
            .take_while(|_| is_small_project)
            .filter(|path| is_worth_showing(path))
            .collect();
        let bytes: usize = others
            .iter()
            .filter(|path| !self.has(path))
            .map(|path| size_of(root, path))
            .sum();
        let is_all_shown = is_small_project && self.contents.len() + bytes <= room;
        for (place, path) in ranked.iter().enumerate() {
            // Whole files must leave room for the outlines that are still to come.
            let room_now = room.saturating_sub((ranked.len() - place - 1) * OUTLINE_BYTES * 3 / 4);
            let is_whole = if is_all_shown {
                self.show_whole(root, path, GUESSED_BYTES, room)
            } else {
                self.show_whole(root, path, MAX_GUESSED_FILE_BYTES, room_now.max(room / 3))
            };
            if !is_whole {
                self.show_outline(root, path, &wanted, OUTLINE_BYTES, room);
            }
        }
        others.sort_by_key(|path| !is_source(path));
        for path in others {
            if !self.show_whole(root, path, GUESSED_BYTES, room) {
                self.show_outline(root, path, &wanted, OUTLINE_BYTES, room);
            }
        }
    }

    fn has(&self, path: &RelPath) -> bool {
        self.outlined.contains(path) || self.shown.iter().any(|shown| shown.path == *path)
    }

    /// Returns whether the file is shown now, in either way. `room` is that of all files.
    fn show_whole(&mut self, root: &Path, path: &RelPath, max_bytes: usize, room: usize) -> bool {
        let size = size_of(root, path);
        let fits = size <= max_bytes && self.contents.len() + size <= room;
        if fits
            && !self.has(path)
            && let Some((text, digest)) = read_text(root, path)
        {
            self.contents += &format!("{path}:\n{}\n\n", fenced(&text));
            let path = path.clone();
            self.shown.push(FileVersion {
                path,
                digest,
                is_partial: false,
            });
        }
        self.has(path)
    }

    /// The definitions that have one of the `wanted` words come first.
    fn show_outline(
        &mut self,
        root: &Path,
        path: &RelPath,
        wanted: &BTreeSet<String>,
        max_bytes: usize,
        room: usize,
    ) {
        let bytes = room.saturating_sub(self.contents.len()).min(max_bytes);
        if !is_source(path) || bytes < OUTLINE_BYTES / 3 {
            return;
        }
        let Some((text, _)) = read_text(root, path) else {
            return;
        };
        let mut mentions = BTreeMap::<String, usize>::new();
        for word in words(&text)
            .into_iter()
            .filter(|word| word.len() > 3 && wanted.contains(word))
        {
            *mentions.entry(word).or_default() += 1;
        }
        // A word that is rare in the file says more of a line that has it.
        let interest = |line: &str| {
            let counts = words(line)
                .into_iter()
                .filter_map(|word| mentions.get(&word));
            counts.map(|count| text.len() / count).sum()
        };
        let outline = source::outline(&text, bytes, interest);
        if !outline.is_empty() {
            let lines = text.lines().count();
            self.contents += &format!(
                "{path}, in outline ({lines} lines):\n{}\n\n",
                fenced(&outline)
            );
            self.outlined.push(path.clone());
        }
    }

    fn map_other_files(&mut self, relevant: &RelevantFiles<'_>, max_files: usize, room: usize) {
        let index = relevant.index;
        let mut mentioned: BTreeSet<_> = self
            .shown
            .iter()
            .map(|shown| &shown.path)
            .chain(&self.outlined)
            .collect();
        let already = mentioned.len();
        for path in relevant.to_map(max_files) {
            if mentioned.len() == already + max_files || self.map.len() > room {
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
    /// All files, in the order in which they deserve a line in a map of `max_files` lines.
    fn to_map(&self, max_files: usize) -> impl Iterator<Item = &RelPath> {
        let at_top = self.index.paths().filter(|path| !path.contains('/'));
        self.named
            .iter()
            .chain(at_top.take(max_files / 6))
            .chain(self.ranked.iter().take(max_files / 2))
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

/// With its heading and its fence.
fn size_of(root: &Path, path: &RelPath) -> usize {
    let file = root.join(&**path).symlink_metadata();
    file.map_or(0, |file| {
        file.len() as usize + path.len() + BYTES_ROUND_A_FILE
    })
}

fn is_worth_showing(path: &RelPath) -> bool {
    let name = path.file_name();
    let is_licence = name.starts_with("LICEN") || name.starts_with("COPYING");
    !is_licence && !generated::is_written_by_tool(path) && !guides::NAMES.contains(&&**path)
}
