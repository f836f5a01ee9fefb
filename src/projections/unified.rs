//! Changes in the unified format.

use similar::TextDiff;

use crate::events::{Change, File, FileMode};
use crate::text::printable;

/// Comparing two unrelated texts takes time quadratic in their length.
const MAX_COMPARED_BYTES: usize = 256 * 1024;

/// Safe to print, and so for reading rather than for `git apply`.
pub fn diff(changes: &[Change]) -> String {
    printable(&changes.iter().map(of_file).collect::<String>()).into_owned()
}

fn of_file(change: &Change) -> String {
    let name = |side: &str, file: &Option<File>| match file {
        Some(_) => format!("{side}/{}", change.path),
        None => "/dev/null".to_owned(),
    };
    let old_name = name("a", &change.before);
    let new_name = name("b", &change.after);
    let mut diff = format!("--- {old_name}\n+++ {new_name}\n");
    let old_mode = change
        .before
        .as_ref()
        .map_or(FileMode::Regular, |file| file.mode);
    if let Some(new) = &change.after
        && new.mode != old_mode
    {
        diff += &format!("mode: {old_mode:?} to {:?}\n", new.mode).to_lowercase();
    }
    diff + &hunks(content(&change.before), content(&change.after))
}

fn hunks(old: &[u8], new: &[u8]) -> String {
    if old.len().min(new.len()) <= MAX_COMPARED_BYTES
        && let Some(old) = text(old)
        && let Some(new) = text(new)
    {
        return TextDiff::from_lines(old, new).unified_diff().to_string();
    }
    format!(
        "binary or too large to compare: {} bytes before, {} after\n",
        old.len(),
        new.len()
    )
}

fn content(file: &Option<File>) -> &[u8] {
    file.as_ref().map_or(&[], |file| &file.content)
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}
