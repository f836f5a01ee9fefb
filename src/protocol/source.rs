//! What source code defines, as far as its keywords tell.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lines::indent;
use crate::pattern::regex;
use crate::text::headline;

const MODIFIERS: [&str; 12] = [
    "pub",
    "pub(crate)",
    "pub(super)",
    "export",
    "default",
    "async",
    "public",
    "private",
    "static",
    "final",
    "abstract",
    "unsafe",
];
const KEYWORDS: [&str; 12] = [
    "fn",
    "def",
    "func",
    "function",
    "class",
    "struct",
    "enum",
    "trait",
    "interface",
    "type",
    "module",
    "const",
];

/// The name that a line defines, by the keywords that the common languages share.
pub fn definition(line: &str) -> Option<&str> {
    let mut tokens = line
        .split_whitespace()
        .skip_while(|token| MODIFIERS.contains(token));
    let keyword = tokens.next()?;
    // What is indented further is local to a function.
    let deepest = if keyword == "const" { 0 } else { 4 };
    let indent = line.len() - line.trim_start().len();
    if !KEYWORDS.contains(&keyword) || indent > deepest {
        return None;
    }
    let mut rest = tokens.next()?;
    // In Go, a method's receiver comes before its name.
    if keyword == "func" && rest.starts_with('(') {
        rest = line.split_once(") ")?.1;
    }
    words(rest).next().filter(|name| !name.is_empty())
}

/// The lines of `text` that begin a definition, with their numbers, within `room` bytes. Those with
/// the highest `interest` get the room first. Empty if there are none.
pub fn outline(text: &str, room: usize, interest: impl Fn(&str) -> usize) -> String {
    const WIDTH: usize = 80;
    let mut heads: Vec<_> = (1..)
        .zip(text.lines())
        .filter(|(_, line)| is_head(line))
        .collect();
    let total = heads.len();
    heads.sort_by_cached_key(|(_, line)| (Reverse(interest(line)), indent(line).len()));
    let mut shown = BTreeMap::<usize, String>::new();
    let mut bytes = 0;
    for (number, line) in heads {
        let nested = if indent(line).is_empty() { "" } else { "  " };
        let head = headline(line.trim_end_matches([' ', '{', ':']), WIDTH);
        let row = format!("{number}: {nested}{head}\n");
        bytes += row.len();
        if bytes > room {
            break;
        }
        shown.insert(number, row);
    }
    let more = match total - shown.len() {
        0 => String::new(),
        more => format!("… and {more} more\n"),
    };
    shown.into_values().collect::<String>() + &more
}

/// Beside what has a keyword: an `impl`, a function that is assigned, and one in the manner of C.
fn is_head(line: &str) -> bool {
    let without_keyword = regex!(
        r"(?x)^(?:
            impl\b
          | [\w.$]+\ =\ (?:async\ )?function\b
          | \ {0,4} (?:[\w:<>\[\],*&]+\ +)+ [*&]*[\w:]+ \([^;=]*[),{]$
        )"
    );
    let is_statement = regex!(
        r"^\s*(?:return|else|if|for|while|switch|case|throw|raise|new|await|yield|assert|defer|go|with|not|and|or|match|in|[*/#])\W"
    );
    definition(line).is_some() || (without_keyword.is_match(line) && !is_statement.is_match(line))
}

/// The names that `before` defines and `after` no longer mentions.
pub fn dropped<'a>(before: &'a str, after: &str) -> Vec<&'a str> {
    before
        .lines()
        .filter_map(definition)
        .filter(|name| !mentions(after, name))
        .collect()
}

/// Whether `text` has `name` as a whole word.
pub fn mentions(text: &str, name: &str) -> bool {
    words(text).any(|word| word == name)
}

/// Whether `text` has the path as a word of its own.
pub fn mentions_path(text: &str, path: &str) -> bool {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_-./".contains(letter);
    let mut words = text.split(|letter| !is_in_path(letter));
    words.any(|word| word.trim_start_matches("./").trim_end_matches('.') == path)
}

/// Whether the command has the file's name as a word, with or without its extension.
pub fn names_file(command: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_part_of_word = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    command.match_indices(stem).any(|(at, _)| {
        !command[..at].ends_with(is_part_of_word)
            && !command[at + stem.len()..].starts_with(is_part_of_word)
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}
