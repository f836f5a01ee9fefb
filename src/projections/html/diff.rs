//! A run's diff. A long file is cut into pieces, which a browser lays out only when they are in view.

use std::ops::Range;

use maud::{Markup, html};

use super::code::{self, visible};
use super::highlight::Highlighter;
use super::markup::{Colour, pill};
use crate::events::backlog::DiffSize;
use crate::events::{File, FileMode};
use crate::projections::views::diff::{DiffView, MarkedFile};
use crate::projections::words::with_commas;
use crate::text::count;
use crate::workspace::git::diff::{FileChange, FileDiff, LineKind};

/// The style sheet knows how high that many lines are.
const PIECE_LINES: usize = 400;
/// How many lines a page holds from the start.
const MAX_LINES: usize = 30_000;
/// How many of them a browser lays out before the first frame. That is most of a large diff's time.
const NEAR_LINES: usize = PIECE_LINES;
const MAX_LINES_COLOURED_NOW: usize = 6000;

/// When a diff gets its syntax colours, which take far longer than its text.
#[derive(Clone, Copy)]
pub enum Colouring<'a> {
    Now,
    /// When a piece comes into view, the page's script loads it from `address/FILE/PIECE`. So it
    /// does with those that the page leaves out.
    Later {
        address: &'a str,
    },
}

pub fn render(diff: &DiffView, colouring: Colouring) -> Markup {
    let mut lines_so_far = 0;
    html! {
        section.diff {
            header {
                h2 { "Changes" }
                @if !diff.files.is_empty() { p.muted { (size(diff.size())) } }
            }
            @if diff.files.is_empty() { p.empty { "No file has changed." } }
            (untested_list(diff))
            @for (place, file) in diff.files.iter().enumerate() {
                details.file id={ "file-" (place) } data-path=(file.diff.path) open[!file.diff.is_generated] {
                    (heading(file))
                    (body(file, place, colouring, &mut lines_so_far))
                }
            }
        }
    }
}

/// `3 files +20 −4`.
pub fn size(size: DiffSize) -> Markup {
    html! { span.size { (count(size.files, "file")) " " (line_counts(size.added, size.removed)) } }
}

pub fn line_counts(added: usize, removed: usize) -> Markup {
    html! {
        span.counts {
            span.good { "+" (with_commas(added as u64)) } " "
            span.bad { "−" (with_commas(removed as u64)) }
        }
    }
}

/// One piece, in its colours. `None` if there is no such piece.
pub fn piece(diff: &DiffView, place: usize, piece: usize) -> Option<Markup> {
    let file = diff.files.get(place)?;
    let range = pieces(&file.diff).nth(piece)?;
    Some(coloured_lines(file, place, range))
}

fn untested_list(diff: &DiffView) -> Markup {
    let mut links = Vec::new();
    for (place, file) in diff.files.iter().enumerate() {
        for stretch in &file.untested {
            let line = &file.diff.lines[stretch.start];
            let number = line.new.or(line.old).unwrap_or_default();
            links.push(html! {
                a href={ "#" (line_id(place, stretch.start)) } { (visible(&file.diff.path)) ":" (number) }
            });
        }
        if file.untested_unmarked > 0 {
            links.push(html! { a href={ "#file-" (place) } { (visible(&file.diff.path)) } });
        }
    }
    let marked: usize = diff.files.iter().map(|file| file.untested.len()).sum();
    let all = marked + diff.untested_elsewhere;
    html! {
        @if all > 0 {
            div.callout.warn {
                p {
                    b { (count(all, "untested change")) ", to read first. " }
                    "Each can be taken back with no check or test noticing."
                    @if diff.untested_elsewhere > 0 {
                        " That counts " (diff.untested_elsewhere) " with no line to mark, as in a binary file or in code that only moved."
                    }
                }
                p.places { @for link in links { (link) } }
            }
        }
    }
}

fn heading(file: &MarkedFile) -> Markup {
    let diff = &file.diff;
    let mode = |file: &Option<File>| file.as_ref().map_or(FileMode::Regular, |file| file.mode);
    let new_mode =
        Some(mode(&diff.after)).filter(|new| diff.after.is_some() && *new != mode(&diff.before));
    html! {
        summary data-stop {
            span.path {
                @if let Some(old) = &diff.renamed_from { (visible(old)) " → " }
                (visible(&diff.path))
            }
            @match diff.kind {
                FileChange::Added => (pill(Colour::Idle, "new")),
                FileChange::Deleted => (pill(Colour::Idle, "deleted")),
                FileChange::Changed => {}
            }
            @match new_mode {
                Some(FileMode::Executable) => (pill(Colour::Idle, "executable")),
                Some(FileMode::Symlink) => (pill(Colour::Warn, "link")),
                Some(FileMode::Regular) => (pill(Colour::Idle, "plain file")),
                None => {}
            }
            @if let Some(change) = change_of_line_endings(diff) { (pill(Colour::Warn, change)) }
            @if diff.is_generated { (pill(Colour::Idle, "generated")) }
            @if file.untested_count() > 0 {
                (pill(Colour::Warn, &format!("{} untested", file.untested_count())))
            }
            (line_counts(diff.added, diff.removed))
        }
    }
}

/// The lines themselves do not show it.
fn change_of_line_endings(diff: &FileDiff) -> Option<&'static str> {
    let has_crlf = |file: &File| memchr::memmem::find(&file.content, b"\r\n").is_some();
    match (
        has_crlf(diff.before.as_ref()?),
        has_crlf(diff.after.as_ref()?),
    ) {
        _ if diff.is_binary => None,
        (true, false) => Some("CRLF → LF"),
        (false, true) => Some("LF → CRLF"),
        _ => None,
    }
}

fn body(file: &MarkedFile, place: usize, colouring: Colouring, lines_so_far: &mut usize) -> Markup {
    let diff = &file.diff;
    if diff.is_binary {
        let bytes = |file: &Option<File>| file.as_ref().map_or(0, |file| file.content.len() as u64);
        let (before, after) = (
            with_commas(bytes(&diff.before)),
            with_commas(bytes(&diff.after)),
        );
        return html! { p.gap { "Binary, or too large to compare: " (before) " bytes before, " (after) " after." } };
    }
    let mut parts = Vec::new();
    let mut left_out = 0;
    for (number, range) in pieces(diff).enumerate() {
        let is_linked = file
            .untested
            .iter()
            .any(|stretch| range.contains(&stretch.start));
        let is_held = is_linked || (!diff.is_generated && *lines_so_far < MAX_LINES);
        let lines = match colouring {
            Colouring::Now if !is_held => {
                left_out += range.len();
                continue;
            }
            Colouring::Later { .. } if !is_held => html! { p.gap { "Loading…" } },
            Colouring::Now if *lines_so_far < MAX_LINES_COLOURED_NOW => {
                coloured_lines(file, place, range.clone())
            }
            _ => lines(file, place, range.clone(), None, None),
        };
        let is_far = *lines_so_far >= NEAR_LINES;
        *lines_so_far += if is_held { range.len() } else { 0 };
        let address = match colouring {
            Colouring::Now => None,
            Colouring::Later { address } => Some(format!("{address}/{place}/{number}")),
        };
        parts.push(
            html! { div.piece.far[is_far].full[range.len() == PIECE_LINES] data-load=[address] { (lines) } },
        );
    }
    html! {
        @for part in parts { (part) }
        @if left_out > 0 { p.gap { (count(left_out, "line")) " not shown. " code { "clk web" } " has them all." } }
        @if diff.lines.is_empty() { p.gap { "No line has changed." } }
    }
}

fn pieces(diff: &FileDiff) -> impl Iterator<Item = Range<usize>> {
    let length = diff.lines.len();
    let starts = (0..length).step_by(PIECE_LINES);
    starts.map(move |start| start..length.min(start + PIECE_LINES))
}

fn coloured_lines(file: &MarkedFile, place: usize, range: Range<usize>) -> Markup {
    let diff = &file.diff;
    let [before, after] = [&diff.before, &diff.after]
        .map(|file| String::from_utf8_lossy(file.as_ref().map_or(&[], |file| &file.content)));
    let old = Highlighter::new(diff.renamed_from.as_ref().unwrap_or(&diff.path), &before);
    lines(
        file,
        place,
        range,
        old,
        Highlighter::new(&diff.path, &after),
    )
}

fn lines(
    file: &MarkedFile,
    place: usize,
    range: Range<usize>,
    mut old: Option<Highlighter>,
    mut new: Option<Highlighter>,
) -> Markup {
    let mut rows = Vec::new();
    for at in range {
        let line = &file.diff.lines[at];
        if line.kind == LineKind::Heading {
            rows.push(html! { p.gap { (visible(&line.text)) } });
            continue;
        }
        let spans = match (line.new, line.old) {
            (Some(number), _) => new.as_mut().and_then(|new| new.spans(number)),
            (None, Some(number)) => old.as_mut().and_then(|old| old.spans(number)),
            (None, None) => None,
        };
        let text = code::line(&line.text, spans);
        let is_linked = file.untested.iter().any(|stretch| stretch.start == at);
        rows.push(html! {
            div.code-line.untested[file.is_untested(at)]
                id=[is_linked.then(|| line_id(place, at))] data-old=[line.old] data-new=[line.new] {
                @match line.kind {
                    LineKind::Added => { ins { (text) } }
                    LineKind::Removed => { del { (text) } }
                    _ => { code { (text) } }
                }
                @if is_linked { (pill(Colour::Warn, "untested")) }
            }
        });
    }
    html! { @for row in rows { (row) } }
}

fn line_id(file: usize, line: usize) -> String {
    format!("line-{file}-{line}")
}
