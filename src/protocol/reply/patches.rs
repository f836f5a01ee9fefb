//! Edits in the formats of other tools, which a model may put where a file's text belongs.
//!
//! One whose meaning is plain becomes clk's own edits. No other is ever taken for the file's text.

use crate::events::{FileAction, FileEdit};
use crate::pattern::regex;
use crate::protocol::lines::is_blank;

const SEARCH: &str = "<<<<<<< SEARCH";
const DIVIDER: &str = "=======";
const REPLACE: &str = ">>>>>>> REPLACE";

/// The actions that `text` means for `path`, or `None` if it is ordinary text. The error says what
/// it is.
pub fn read(path: &str, text: &str) -> Option<Result<Vec<FileAction>, &'static str>> {
    let is_patch_file = [".diff", ".patch", ".rej"]
        .iter()
        .any(|end| path.ends_with(end));
    // A manual may well show one, after words of its own.
    let is_prose = [".md", ".rst", ".txt"]
        .iter()
        .any(|end| path.ends_with(end));
    let lines: Vec<_> = text.lines().skip_while(|line| is_blank(line)).collect();
    let first = *lines.first()?;
    let is_search = |line: &str| line.trim_end() == SEARCH;
    if is_patch_file {
        None
    } else if is_search(first) || (!is_prose && lines.iter().any(|line| is_search(line))) {
        Some(search_and_replace(path, &lines).ok_or("SEARCH/REPLACE blocks that are not whole"))
    } else if regex!(r"\A(?:diff --git |--- \S.*\n\+\+\+ \S|@@ -\d|@@(?: .*)?\n[ +-])")
        .is_match(text.trim_start())
    {
        Some(unified_diff(path, &lines).ok_or("a diff that cannot be applied"))
    } else {
        first
            .starts_with("*** Begin Patch")
            .then_some(Err("a patch"))
    }
}

/// Whether a reply's prose shows a change, which nothing would apply.
pub fn is_shown_in(prose: &str) -> bool {
    regex!(r"(?m)^(?:<{7} SEARCH|\*{3} Begin Patch|--- \S.*\n\+\+\+ \S|```diff\s*$)")
        .is_match(prose)
}

fn replacement(path: &str, old: &[&str], new: &[&str]) -> FileAction {
    // With its line end, `x = 1` does not match `x = 10`.
    let text =
        |lines: &[&str]| String::from_iter(lines.iter().map(|line| format!("{line}\n"))).into();
    let edit = if old.is_empty() {
        FileEdit::Write(text(new))
    } else {
        FileEdit::Replace {
            old: text(old),
            new: text(new),
        }
    };
    FileAction {
        path: path.into(),
        edit,
    }
}

fn search_and_replace(path: &str, mut lines: &[&str]) -> Option<Vec<FileAction>> {
    let mut actions = Vec::new();
    while let Some(start) = lines.iter().position(|line| !is_blank(line)) {
        let place_of = |mark: &str| lines.iter().position(|line| line.trim_end() == mark);
        let (divider, end) = (place_of(DIVIDER)?, place_of(REPLACE)?);
        let old = lines
            .get(start + 1..divider)
            .filter(|old| !old.is_empty())?;
        let new = lines.get(divider + 1..end)?;
        let has_mark = |line: &&str| [SEARCH, DIVIDER].contains(&line.trim_end());
        if lines[start].trim_end() != SEARCH || old.iter().chain(new).any(has_mark) {
            return None;
        }
        actions.push(replacement(path, old, new));
        lines = &lines[end + 1..];
    }
    Some(actions)
}

/// Line numbers are passed over, since models get them wrong: each hunk must match by its text.
fn unified_diff(path: &str, lines: &[&str]) -> Option<Vec<FileAction>> {
    let is_hunk_header = |line: &&str| line.starts_with("@@");
    let mut hunks = lines.split(is_hunk_header);
    let header = hunks.next()?;
    let is_new_file = header.contains(&"--- /dev/null");
    let target = header.iter().find_map(|line| line.strip_prefix("+++ "));
    let name = path.rsplit('/').next()?;
    if target.is_some_and(|target| !target.contains(name)) {
        return None;
    }
    let mut actions = Vec::new();
    for hunk in hunks {
        let begins_another_file =
            |pair: &[&str]| pair[0].starts_with("--- ") && pair[1].starts_with("+++ ");
        if hunk.windows(2).any(begins_another_file) {
            return None;
        }
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for line in hunk {
            match line
                .split_at_checked(1)
                .unwrap_or((if line.is_empty() { " " } else { "?" }, ""))
            {
                (" ", text) => {
                    old.push(text);
                    new.push(text);
                }
                ("-", text) => old.push(text),
                ("+", text) => new.push(text),
                ("\\", _) => {}
                _ => return None,
            }
        }
        if old.is_empty() != is_new_file {
            return None;
        }
        actions.push(replacement(path, &old, &new));
    }
    (!actions.is_empty()).then_some(actions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::edit;

    const FILE: &str = "x = 10\nx = 1\ny = 2\n";

    fn applied(path: &str, text: &str) -> Option<Result<String, &'static str>> {
        let apply = |file: Vec<u8>, action: &FileAction| {
            edit::apply(Some(&file), &action.edit).unwrap().unwrap()
        };
        let result = |actions: Vec<FileAction>| {
            String::from_utf8(actions.iter().fold(FILE.into(), apply)).unwrap()
        };
        Some(read(path, text)?.map(result))
    }

    #[test]
    fn a_plain_patch_is_applied() {
        for text in [
            "--- a/a.py\n+++ b/a.py\n@@ -7 +7 @@\n-x = 1\n+x = 3\n@@\n y = 2\n+z = 4\n",
            "diff --git a/a.py b/a.py\nindex 1..2\n--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,3 @@\n-x = 1\n+x = 3\n y = 2\n+z = 4\n",
            "<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n>>>>>>> REPLACE\n\n<<<<<<< SEARCH\ny = 2\n=======\ny = 2\nz = 4\n>>>>>>> REPLACE\n",
        ] {
            let expected = "x = 10\nx = 3\ny = 2\nz = 4\n".to_owned();
            assert_eq!(applied("a.py", text), Some(Ok(expected)), "{text}");
        }
    }

    #[test]
    fn a_doubtful_one_goes_back() {
        for text in [
            "<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n",
            "import os\n<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n>>>>>>> REPLACE\n",
            "@@ -0,0 +1 @@\n+z = 4\n",
            "--- a/b.py\n+++ b/b.py\n@@\n-x = 1\n+x = 3\n",
            "--- a/a.py\n+++ b/a.py\n@@\n-x = 1\n+x = 3\n--- a/b.py\n+++ b/b.py\n@@\n-y = 2\n",
            "*** Begin Patch\n*** Update File: a.py\n",
        ] {
            assert!(matches!(applied("a.py", text), Some(Err(_))), "{text}");
        }
    }

    #[test]
    fn a_file_that_only_looks_like_one_is_text() {
        assert_eq!(
            applied("fix.patch", "--- a/a.py\n+++ b/a.py\n@@\n-x\n+y\n"),
            None
        );
        assert_eq!(applied("a.yaml", "---\nname: x\n"), None);
        assert_eq!(applied("a.md", "It reads:\n\n<<<<<<< SEARCH\n"), None);
    }
}
