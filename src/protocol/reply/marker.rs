//! What a single line may mean: `NAME: value`, under whatever Markdown a model put round it.

use crate::pattern::regex;
use crate::protocol::lines::indent;

/// A line that has the form `NAME: value` or `NAME`. It may be a block's header, a field, a
/// terminator or mere text: that depends on where it stands.
#[derive(Clone, Debug)]
pub struct Marker<'a> {
    /// In upper case, with `_` between its words.
    pub name: String,
    /// `None` if there is no colon.
    pub value: Option<&'a str>,
    pub indent: usize,
    /// The width of its list bullet or heading mark.
    pub bullet: usize,
    /// The name was written in capitals, as the protocol has it.
    pub in_capitals: bool,
}

impl<'a> Marker<'a> {
    pub fn read(line: &'a str) -> Option<Self> {
        let pattern = regex!(concat!(
            r"^[ \t]*",
            r"((?:[-*+•] +|[0-9]+[.)] +|#{1,6} +)*)", // bullets
            r"([*_`]*)",                              // opening emphasis
            r"((?i-u:answer\\?[_ -]so\\?[_ -]far)|",  // the only name of three words
            r"[A-Za-z]+(?:(?:\\?_|[ -])[A-Za-z]+)?)", // one word or two
            r"([*_`]*)",                              // closing emphasis
            r"[ \t]*",
        ));
        let (head, [bullet, opening, name, closing]) = pattern.captures(line)?.extract();
        let rest = &line[head.len()..];
        let value = match rest.strip_prefix(':') {
            None if rest.is_empty() || rest == "." => None,
            None => return None,
            Some(value) if opening.is_empty() || !closing.is_empty() => Some(value),
            Some(value) => Some(without_emphasis(value, opening)),
        };
        Some(Self {
            name: name
                .replace('\\', "")
                .replace([' ', '-'], "_")
                .to_ascii_uppercase(),
            value: value.map(str::trim_start),
            indent: indent(line).len(),
            bullet: bullet.chars().count(),
            in_capitals: !name.contains(char::is_lowercase),
        })
    }

    /// The value, trimmed. It is empty if there is none.
    pub fn text(&self) -> &'a str {
        self.value.unwrap_or_default().trim()
    }

    /// Whether this is written like `other`. A block's own markers are, and the lines of a body
    /// that only look like markers usually are not.
    pub fn is_styled_like(&self, other: &Self) -> bool {
        (self.in_capitals || !other.in_capitals)
            && self.indent <= other.indent
            && (self.bullet == 0 || other.bullet > 0)
    }
}

/// Emphasis that is still open at the colon closes after it, or at the end of the line:
/// `**PATH:** a` or `**PATH: a**`.
fn without_emphasis<'a>(value: &'a str, emphasis: &str) -> &'a str {
    value
        .strip_prefix(emphasis)
        .or(value.trim_end().strip_suffix(emphasis))
        .unwrap_or(value)
}

/// `text` without the quotes, backticks or bold marks that enclose it.
pub fn unquoted(text: &str) -> &str {
    let pairs = [
        ("**", "**"),
        ("`", "`"),
        ("\"", "\""),
        ("'", "'"),
        ("“", "”"),
    ];
    let mut text = text.trim();
    for (open, close) in pairs {
        if let Some(rest) = text.strip_prefix(open)
            && let Some(inner) = rest.strip_suffix(close)
            && !inner.contains(close)
        {
            text = inner.trim();
        }
    }
    text
}

/// A command without the backticks that enclose it. Its quotes belong to the shell.
pub fn without_backticks(command: &str) -> &str {
    let command = command.trim();
    let inner = command.trim_matches('`');
    if command.starts_with('`') && command.ends_with('`') && !inner.contains('`') {
        inner.trim()
    } else {
        command
    }
}

/// The first word of `text` in lower case, and what follows it and its punctuation.
pub fn first_word(text: &str) -> (String, &str) {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let rest = rest.trim_start_matches(|c| " \t*`\"'.,:;!-–—".contains(c));
    (word.to_lowercase(), rest)
}
