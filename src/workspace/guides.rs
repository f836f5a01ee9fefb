//! The files in which a project tells agents how it is worked on.

use std::collections::BTreeSet;
use std::path::Path;

use super::resolve::{Links, resolve};
use super::{files, items};
use crate::events::RelPath;
use crate::pattern::regex;
use crate::text::abridged;

/// The first of these that a folder has is its guide.
pub const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// The most that is shown of a folder's own guide.
pub const MAX_NESTED_BYTES: usize = 6000;

/// One folder's guidance, with the files that it includes.
pub struct Guide {
    path: String,
    text: String,
}

impl Guide {
    pub fn heading(&self) -> String {
        format!("From {}:\n", self.path)
    }

    pub fn render(&self, room: usize) -> String {
        self.heading() + &abridged(self.text.trim(), room)
    }
}

pub fn of_project(root: &Path) -> Option<Guide> {
    of_folder(root, Path::new(""))
}

/// Those of the folders that the files are in, the outer ones first.
pub fn of_folders<'a>(root: &Path, paths: impl IntoIterator<Item = &'a RelPath>) -> Vec<Guide> {
    let paths = paths.into_iter().map(|path| Path::new(&**path));
    let folders: BTreeSet<_> = paths.flat_map(items::folders_of).collect();
    let guides = folders
        .into_iter()
        .filter_map(|folder| of_folder(root, folder));
    guides.collect()
}

fn of_folder(root: &Path, folder: &Path) -> Option<Guide> {
    NAMES.iter().find_map(|name| {
        let path = folder.join(name);
        let own = read_markdown(root, &path)?;
        let mut text = own.clone();
        for line in regex!(r"(?m)(?:^|\s)@([\w./-]+\.md)\b").captures_iter(&own) {
            if let Some(included) = read_markdown(root, &folder.join(&line[1])) {
                text += &format!("\n\n{included}");
            }
        }
        let path = path.display().to_string();
        Some(Guide { path, text })
    })
}

/// A link is followed, but only to Markdown in the project: a clone could link to anything.
fn read_markdown(root: &Path, path: &Path) -> Option<String> {
    let path = resolve(root, path.to_str()?, Links::Follow).ok()?;
    let file = files::read(root, &path)
        .ok()?
        .filter(|_| path.to_lowercase().ends_with(".md"))?;
    Some(files::as_text(&file)?.into_owned())
}
