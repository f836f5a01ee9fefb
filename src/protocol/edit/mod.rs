//! What a file holds after an action. Its line endings and its byte order mark survive.

mod nearest;
mod replace;

use self::replace::replace;
use super::lines::{line_ending, split_bom};
use crate::events::FileEdit;
use crate::pattern::regex;
use crate::text::headline;

/// The file's new content, or `None` if it is deleted. `current` is `None` if it does not exist.
/// The error is the rejection, in words for the agent.
pub fn apply(current: Option<&[u8]>, edit: &FileEdit) -> Result<Option<Vec<u8>>, String> {
    let content = match (edit, current) {
        (FileEdit::Write(text), current) => overwrite(as_utf8(current)?, text)?.into_bytes(),
        (FileEdit::Append(text), current) => append(as_utf8(current)?, text)?.into_bytes(),
        (FileEdit::Replace { old, new }, Some(_)) => {
            if let Some(line) = new_placeholder(old, new) {
                return Err(format!(
                    "`{line}` stands in for code, but NEW replaces all of OLD: write that code out, \
                     or make OLD smaller."
                ));
            }
            replace(as_utf8(current)?, old, new)?.into_bytes()
        }
        (FileEdit::Move { .. }, _) => return Err("A move changes no content.".into()),
        (FileEdit::Replace { .. }, None) => {
            return Err("The file does not exist: check the path, or use write.".into());
        }
        (FileEdit::Delete, Some(_)) => return Ok(None),
        (FileEdit::Delete, None) => {
            return Err("The file does not exist, so there is nothing to delete.".into());
        }
    };
    Ok(Some(content))
}

/// No encoding is guessed: text of another kind, beside or in place of its bytes, would damage it.
fn as_utf8(current: Option<&[u8]>) -> Result<&str, String> {
    let text = str::from_utf8(current.unwrap_or_default()).ok();
    text.filter(|text| !text.contains('\0')).ok_or_else(|| {
        "The file is not UTF-8 text, so write, edit and append would damage it. Change it with a \
         command that keeps its encoding, or give up and say so."
            .into()
    })
}

/// The first line of `new` that only stands for code, unless `old` has that line too.
fn new_placeholder(old: &str, new: &str) -> Option<String> {
    let mut placeholders = new
        .lines()
        .map(str::trim)
        .filter(|line| is_placeholder(line));
    let line = placeholders.find(|line| !old.lines().any(|old| old.trim() == *line))?;
    Some(headline(line, 120))
}

fn overwrite(current: &str, text: &str) -> Result<String, String> {
    let (bom, current) = split_bom(current);
    if let Some(line) = new_placeholder(current, text) {
        return Err(format!(
            "`{line}` stands in for code, but write replaces the whole file: send all of it, or \
             use edit."
        ));
    }
    // The file must not end up with two marks.
    let text = text.strip_prefix(bom).unwrap_or(text);
    Ok(bom.to_owned() + &text.replace('\n', line_ending(current)))
}

/// Whether `line` is a comment that says nothing but "the old code goes here".
fn is_placeholder(line: &str) -> bool {
    let comment = regex!(r"^(?://|#|/\*|\{/\*|<!--|--|;|\.\.\.|…|[\[(] *(?:\.\.\.|…|[Rr]est of))");
    // The second pattern is slow to compile, and most lines do not need it.
    if !comment.is_match(line) {
        return false;
    }
    let omission = regex!(
        r"(?ix)
          (?:\.\.\.|…) \W* (?:the\ |keep\ )?
          (?:rest\ of|existing|unchanged|same\ as\ (?:before|above)
            | (?:previous|remaining|other|original)
              \ (?:code|content|methods|functions|tests|imports))
        | ^\W* (?:the\ |keep\ )?
          (?:rest|remainder|existing|previous|remaining|other|original|everything\ else)\b
          (?:\ \w+){0,5} \W+ (?:unchanged|the\ same|as\ before|omitted|(?:goes\ )?here|\.\.\.|…)
          \W*$
        | ^\W* (?:the\ )? rest\ of\ (?:the\ |your\ )? (?:code|file|implementation) \W*$
        | ^\W* (?:existing|previous)\ code\ *(?:\.\.\.|…)"
    );
    omission.is_match(line)
}

/// The text begins on a line of its own.
fn append(current: &str, text: &str) -> Result<String, String> {
    if let Some(line) = new_placeholder(current, text) {
        return Err(format!(
            "`{line}` stands in for code: send only what is to be added."
        ));
    }
    let (_, lines) = split_bom(current);
    let ending = line_ending(lines);
    let last_line_is_open = !lines.is_empty() && !lines.ends_with('\n');
    let gap = if last_line_is_open && !text.is_empty() {
        ending
    } else {
        ""
    };
    Ok(format!("{current}{gap}{}", text.replace('\n', ending)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::lines::BOM;

    fn after(file: &str, edit: FileEdit) -> Result<String, String> {
        apply(Some(file.as_bytes()), &edit).map(|bytes| String::from_utf8(bytes.unwrap()).unwrap())
    }

    fn swap(old: &str, new: &str) -> FileEdit {
        FileEdit::Replace {
            old: old.into(),
            new: new.into(),
        }
    }

    #[test]
    fn a_file_keeps_its_style() {
        let write = |text: &str| FileEdit::Write(text.into());
        for (file, edit, expected) in [
            (
                "\u{feff}a\r\nb\r\nc\r\n",
                swap("a\nb", "a\nB\nX"),
                "\u{feff}a\r\nB\r\nX\r\nc\r\n",
            ),
            ("a\r\nb\nc\r\n", swap("a\nb\nc", "A\nB\nC"), "A\r\nB\nC\r\n"),
            ("a\r\nb", FileEdit::Append("c\n".into()), "a\r\nb\r\nc\r\n"),
            ("\u{feff}a\r\n", write("x\ny\n"), "\u{feff}x\r\ny\r\n"),
            (
                "\tif a: \n\t\tb\nz\n",
                swap("if a:\n  b", "if a:\n  c\nd"),
                "\tif a:\n\t\tc\n\td\nz\n",
            ),
            (
                "# ... existing code ...\n",
                write("# ... existing code ...\nx\n"),
                "# ... existing code ...\nx\n",
            ),
            (
                "a\n",
                write("// The rest of the line is a comment.\n"),
                "// The rest of the line is a comment.\n",
            ),
        ] {
            assert_eq!(after(file, edit).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_rejection_says_where_to_look() {
        let file = "x = 1\nx = 1\nx = 1\ndef area(r):\n    return 3.14 * r\n";
        for (edit, expected) in [
            (swap("x = 1\nx = 1", ""), "lines 1, 2:"),
            (swap("  x = 1", ""), "lines 1, 2, 3:"),
            (swap("return 3.1415*r", ""), "   5 |     return 3.14 * r"),
            (swap("", "y"), "OLD is empty"),
            (
                FileEdit::Write("// ... rest of the code unchanged\n".into()),
                "whole file",
            ),
            (
                FileEdit::Write("  # ... existing code ...\n".into()),
                "whole file",
            ),
            (
                FileEdit::Write("<!-- Rest of the page remains the same -->\n".into()),
                "whole file",
            ),
        ] {
            let rejection = after(file, edit).unwrap_err();
            assert!(rejection.contains(expected), "{rejection}");
        }
        assert!(
            apply(Some(b"\xff"), &swap("a", "b"))
                .unwrap_err()
                .contains("UTF-8")
        );
        assert!(
            apply(None, &FileEdit::Delete)
                .unwrap_err()
                .contains("does not exist")
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn line_endings_do_not_change_an_edit(
            file in "[aé \t\n]{0,24}\n",
            old in "[aé \n]{0,4}",
            new in "[x \n]{0,6}",
        ) {
            let windows = |text: String| format!("{BOM}{}", text.replace('\n', "\r\n"));
            let expected = after(&file, swap(&old, &new)).map(windows);
            prop_assert_eq!(after(&windows(file), swap(&old, &new)), expected);
        }
    }
}
