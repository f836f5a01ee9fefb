//! A file as an agent is shown it.

use std::borrow::Cow;

use super::files;
use crate::events::{File, FileVersion, RelPath};
use crate::protocol::source;

/// The most that one read returns. An agent gets the rest with `LINES:`.
const MAX_READ_BYTES: usize = 48_000;
/// A file that does not fit comes with an outline, to choose those lines by.
const OUTLINE_BYTES: usize = 6000;

/// A file, or the asked part of it, as an agent is shown it.
pub(super) fn show(
    path: &RelPath,
    file: &File,
    lines: Option<(u32, u32)>,
) -> (String, FileVersion) {
    let (mut shown, is_partial) = match files::as_text(file) {
        Some(text) => show_lines(path, &text, lines),
        None => (
            format!("{path} is a binary file of {} bytes.", file.content.len()),
            false,
        ),
    };
    if let Some(text) = files::as_text(file).filter(|_| is_partial && lines.is_none()) {
        let outline = source::outline(&text, OUTLINE_BYTES, |_| 0);
        if !outline.is_empty() {
            shown = format!("Outline of {path}:\n{outline}\n{shown}");
        }
    }
    if matches!(files::as_text(file), Some(Cow::Owned(_))) {
        shown += "It is not UTF-8: each \u{fffd} stands for other bytes, and only a command can change it.\n";
    }
    let version = FileVersion {
        path: path.clone(),
        digest: file.digest(),
        is_partial,
    };
    (shown, version)
}

/// Also returns whether something is left out.
fn show_lines(path: &RelPath, text: &str, lines: Option<(u32, u32)>) -> (String, bool) {
    let total = text.lines().count();
    if total == 0 {
        return (format!("{path} is empty."), false);
    }
    let (first, last) = lines.unwrap_or((1, u32::MAX));
    let first = first.max(1) as usize;
    let mut body = String::new();
    let mut last_shown = first - 1;
    for line in text.lines().take(last as usize).skip(first - 1) {
        if !body.is_empty() && body.len() + line.len() > MAX_READ_BYTES {
            break;
        }
        body += &line[..line.floor_char_boundary(MAX_READ_BYTES)];
        body.push('\n');
        last_shown += 1;
    }
    let has_cut_line = text.lines().any(|line| line.len() > MAX_READ_BYTES);
    if body.is_empty() {
        (format!("{path} has only {total} lines."), true)
    } else if first == 1 && last_shown == total && !has_cut_line {
        (format!("File {path}:\n{body}"), false)
    } else {
        (
            format!("File {path}, lines {first}-{last_shown} of {total}:\n{body}"),
            true,
        )
    }
}
