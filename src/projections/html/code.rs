//! Lines of source code.

use std::borrow::Cow;

use maud::{Markup, html};
use regex::Captures;

use super::highlight::{Highlighter, Spans};
use crate::events::RelPath;
use crate::pattern::regex;
use crate::text::count;

const MAX_LINE_BYTES: usize = 5000;
/// The lines of a whole file that get colours, and that are shown at all.
const MAX_COLOURED_LINES: u32 = 2000;
const MAX_LINES: usize = 20_000;

/// A whole file, with its lines numbered.
pub fn file(path: &RelPath, text: &str) -> Markup {
    let mut highlighter = Highlighter::new(path, text);
    let left_out = text.lines().count().saturating_sub(MAX_LINES);
    html! {
        div.source {
            @for (number, text) in (1..).zip(text.lines()).take(MAX_LINES) {
                @let highlighter = highlighter.as_mut().filter(|_| number <= MAX_COLOURED_LINES);
                @let spans = highlighter.and_then(|highlighter| highlighter.spans(number));
                div.code-line data-new=(number) { code { (line(text, spans)) } }
            }
            @if left_out > 0 { p.gap { (count(left_out, "more line")) " not shown." } }
        }
    }
}

pub(super) fn line(text: &str, spans: Option<Spans>) -> Markup {
    // A reviewer must see all of a line, so colours that do not cover exactly it are dropped.
    let covers = |spans: &Spans| {
        let parts = spans
            .iter()
            .filter_map(|(range, _)| text.get(range.clone()));
        parts.map(str::len).sum::<usize>() == text.len()
    };
    let Some(spans) = spans.filter(covers) else {
        let (shown, rest) = text.split_at(text.floor_char_boundary(MAX_LINE_BYTES));
        return html! {
            (visible(shown))
            @if !rest.is_empty() { mark { "… " (count(rest.len(), "more byte")) } }
        };
    };
    html! {
        @for (range, class) in spans {
            @let part = visible(text.get(range).unwrap_or_default());
            @if class.is_empty() { (part) } @else { span class=(class) { (part) } }
        }
    }
}

/// Code can hide behind a character that reorders or takes no room, so those are spelt out.
pub(super) fn visible(text: &str) -> Cow<'_, str> {
    let unseen = regex!(r"[\p{Cc}\p{Bidi_Control}\u{200b}\u{2060}\u{feff}--\t]");
    unseen.replace_all(text, |found: &Captures| {
        found[0].escape_unicode().to_string()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coloured(path: &str, text: &str, number: u32) -> String {
        let spans = Highlighter::new(&RelPath::new(path), text).and_then(|mut it| it.spans(number));
        line(text.lines().nth(number as usize - 1).unwrap(), spans).0
    }

    #[test]
    fn a_line_is_coloured_by_what_came_before_it() {
        let text = "x = \"\"\"\r\nreturn é\r\n\"\"\"\r\nreturn é\r\n";
        assert_eq!(
            coloured("a.py", text, 2),
            r#"<span class="string">return é</span>"#
        );
        assert_eq!(
            coloured("a.py", text, 4),
            r#"<span class="keyword">return</span> é"#
        );
        assert!(coloured("a.ts", "interface A {}", 1).contains("keyword"));
    }

    #[test]
    fn no_part_of_a_line_is_markup_or_hidden() {
        assert_eq!(
            coloured("a.unknown", "<b>\u{202e}\x1b[8m", 1),
            r"&lt;b&gt;\u{202e}\u{1b}[8m"
        );
        assert!(!coloured("a.html", "<script>alert(1)</script>", 1).contains("<script"));
        assert_eq!(
            line("shown; hidden", Some(vec![(0..5, "keyword")])).0,
            "shown; hidden"
        );
        assert!(
            line(&"x".repeat(MAX_LINE_BYTES + 7), None)
                .0
                .contains("7 more bytes")
        );
    }
}
