//! The patches of OpenAI's `apply_patch`, as file actions.

use crate::events::{Action, FileAction, FileEdit, Text};
use crate::pattern::regex;
use crate::text::headline;

const MOVE: &str = "*** Move to: ";

pub fn actions(patch: &str) -> Result<Vec<Action>, String> {
    let body = patch.trim().strip_prefix("*** Begin Patch");
    let body = body.and_then(|rest| rest.strip_suffix("*** End Patch"));
    let body = body.ok_or("a patch lies between `*** Begin Patch` and `*** End Patch`")?;

    let header = regex!(r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)\n");
    let mut sections = header.split(body);
    if !sections.next().unwrap_or_default().trim().is_empty() {
        return Err(
            "each part of a patch begins with a line such as `*** Update File: PATH`".into(),
        );
    }
    let mut actions = Vec::new();
    for (found, section) in header.captures_iter(body).zip(sections) {
        let (_, [verb, path]) = found.extract();
        let edits = match verb {
            "Add" => vec![FileEdit::Write(Hunk::read(section)?.new.into())],
            "Update" => updates(section)?,
            _ => vec![FileEdit::Delete],
        };
        let path = Text::from(path.trim());
        for edit in edits {
            actions.push(Action::File(FileAction {
                path: path.clone(),
                edit,
            }));
        }
    }
    if actions.is_empty() {
        return Err("the patch changes nothing".into());
    }
    Ok(actions)
}

fn updates(section: &str) -> Result<Vec<FileEdit>, String> {
    let moved = section
        .strip_prefix(MOVE)
        .and_then(|rest| rest.split_once('\n'));
    let hunks = moved.map_or(section, |(_, hunks)| hunks);
    let mut edits = Vec::new();
    for text in regex!(r"(?m)^@@.*\n")
        .split(hunks)
        .filter(|text| !text.trim().is_empty())
    {
        let Hunk { old, new } = Hunk::read(text)?;
        edits.push(if old.is_empty() {
            FileEdit::Append(new.into())
        } else {
            FileEdit::Replace {
                old: old.into(),
                new: new.into(),
            }
        });
    }
    edits.extend(moved.map(|(to, _)| FileEdit::Move {
        to: to.trim().into(),
    }));
    Ok(edits)
}

#[derive(Default)]
struct Hunk {
    old: String,
    new: String,
}

impl Hunk {
    fn read(text: &str) -> Result<Self, String> {
        let mut hunk = Self::default();
        for line in text
            .trim_end_matches('\n')
            .lines()
            .filter(|line| *line != "*** End of File")
        {
            let (sign, rest) = line.split_at(line.ceil_char_boundary(1));
            if !["", " ", "-", "+"].contains(&sign) {
                return Err(format!(
                    "the line `{}` must begin with a space, - or +",
                    headline(line, 60)
                ));
            }
            if sign != "+" {
                hunk.old.extend([rest, "\n"]);
            }
            if sign != "-" {
                hunk.new.extend([rest, "\n"]);
            }
        }
        Ok(hunk)
    }
}
