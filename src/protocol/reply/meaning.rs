//! Turns a block's fields into a typed block, or into a sentence that tells the model what to fix.

use super::body::{Body, Syntax};
use super::grammar::{BlockKind, Field};
use super::marker::{unquoted, without_backticks};
use super::patches;
use super::raw::RawBlock;
use crate::events::{
    Action, Block, FileAction, FileEdit, PostDraft, ProviderName, RoleProposal, Text,
};
use crate::pattern::regex;
use crate::protocol::lines::is_blank;
use crate::protocol::names::agent_name;
use crate::text::{headline, list};

/// What models put in an optional field in place of leaving it out.
const WORDS_FOR_NOTHING: [&str; 6] = ["", "-", "none", "null", "n/a", "default"];

impl RawBlock<'_> {
    /// How a fault names this block.
    pub fn label(&self) -> String {
        let header = format!("`{}: {}`", self.header.name, headline(self.title(), 40));
        match self.value(Field::Path) {
            Some(path) => format!("{header} for {}", headline(&path, 80)),
            None => header,
        }
    }

    /// The error is the fault, in words for the model.
    pub fn interpret(&self) -> Result<Vec<Block>, String> {
        for field in self.kind.required_fields() {
            if !self.fields.contains_key(field) {
                return Err(self.lacks(*field));
            }
        }
        let reason = || self.text(Field::Reason, Syntax::Plain).unwrap_or_default();
        let block = match self.kind {
            BlockKind::Write | BlockKind::Append => return self.content_actions(),
            BlockKind::Edit => return self.replacements(),
            BlockKind::Delete => self.file_action(FileEdit::Delete)?,
            BlockKind::Move => {
                let to = self.required_value(Field::To)?;
                self.file_action(FileEdit::Move { to })?
            }
            BlockKind::Run => Block::Action(Action::Run {
                command: self.command()?,
            }),
            BlockKind::Start => Block::Action(Action::Start {
                command: self.command()?,
            }),
            BlockKind::Read => Block::Action(Action::Read {
                path: self.required_value(Field::Path)?,
                lines: self.line_range()?,
            }),
            BlockKind::Search => Block::Action(Action::Search {
                pattern: self.required_value(Field::Pattern)?,
                path: self.value(Field::Path),
            }),
            BlockKind::Done => Block::Action(Action::Done { reason: reason() }),
            BlockKind::Blocked => Block::Action(Action::Blocked { reason: reason() }),
            BlockKind::UnknownAction => {
                let label = self.label();
                let known = list(BlockKind::actions().map(BlockKind::name));
                return Err(format!("{label} is not an action: use one of {known}."));
            }
            BlockKind::Role => Block::Role(self.role()?),
            BlockKind::Workflow => {
                let yaml = self.required_text(Field::Yaml, Syntax::Code)?;
                Block::Workflow {
                    name: self.title().into(),
                    yaml: format!("{yaml}\n").into(),
                }
            }
            BlockKind::Brief => Block::Brief(self.required_text(Field::Body, Syntax::Plain)?),
            BlockKind::Post => Block::Post(self.post()?),
        };
        Ok(vec![block])
    }

    fn content_actions(&self) -> Result<Vec<Block>, String> {
        let body = &self.fields[&Field::Content];
        let content = self.content();
        let path = self.required_value(Field::Path)?;
        let edit = match patches::read(&path, &content).filter(|_| !body.verbatim) {
            Some(Ok(actions)) => {
                return Ok(actions
                    .into_iter()
                    .map(Action::File)
                    .map(Block::Action)
                    .collect());
            }
            Some(Err(what)) => return Err(self.holds(what)),
            None if self.kind == BlockKind::Write => FileEdit::Write(content),
            None if content.is_empty() => FileEdit::Append(content),
            None => FileEdit::Append(
                format!("{}{content}", body.leading_blank_lines(self.file_syntax())).into(),
            ),
        };
        Ok(vec![self.file_action(edit)?])
    }

    fn replacements(&self) -> Result<Vec<Block>, String> {
        let earlier = self.earlier_pairs.iter().map(|(old, new)| (old, new));
        let last = (&self.fields[&Field::Old], &self.fields[&Field::New]);
        let path = self.required_value(Field::Path)?;
        let mut blocks = Vec::new();
        for (old, new) in earlier.chain([last]) {
            let is_patch =
                |body: &Body| patches::read(&path, &body.text(self.file_syntax())).is_some();
            let names_a_file = |line: &&str| line.trim_start().starts_with("PATH:");
            if !new.verbatim && is_patch(new) && !is_patch(old) {
                return Err(self.holds("a patch in NEW"));
            }
            if !self.earlier_pairs.is_empty() && !new.verbatim && new.lines.iter().any(names_a_file)
            {
                return Err(self.holds("edits of several files"));
            }
            blocks.push(self.file_action(self.replacement(old, new))?);
        }
        Ok(blocks)
    }

    fn holds(&self, what: &str) -> String {
        format!(
            "{} holds {what}: send each change as an `ACTION: edit` with PATH, OLD and NEW. If that \
             is really the file's text, open it with `<<EOF` and close it with a line `EOF`.",
            self.label()
        )
    }

    fn file_action(&self, edit: FileEdit) -> Result<Block, String> {
        let path = self.required_value(Field::Path)?;
        Ok(Block::Action(Action::File(FileAction { path, edit })))
    }

    /// A file's content, which ends in a newline unless it is empty.
    fn content(&self) -> Text {
        let body = &self.fields[&Field::Content];
        let mut text = body.text(self.file_syntax());
        let is_empty = if body.verbatim {
            body.lines.is_empty()
        } else {
            text.is_empty()
        };
        if !is_empty {
            text.push('\n');
        }
        text.into()
    }

    fn replacement(&self, old: &Body, new: &Body) -> FileEdit {
        let syntax = self.file_syntax();
        // A model that fences its fields fences both, so a fence round `NEW` alone is meant.
        let keeps_fence = syntax == Syntax::Markdown && !old.is_fenced(syntax);
        let new = if keeps_fence {
            new.dedented().join("\n")
        } else {
            new.text(syntax)
        };
        FileEdit::Replace {
            old: old.text(syntax).into(),
            new: new.into(),
        }
    }

    fn file_syntax(&self) -> Syntax {
        Syntax::of_file(&self.value(Field::Path).unwrap_or_default())
    }

    fn command(&self) -> Result<Text, String> {
        let text = self.required_text(Field::Cmd, Syntax::Code)?;
        if self.fields[&Field::Cmd].verbatim {
            return Ok(text);
        }
        match without_backticks(&text) {
            "" => Err(self.lacks(Field::Cmd)),
            command => Ok(command.into()),
        }
    }

    fn line_range(&self) -> Result<Option<(u32, u32)>, String> {
        let text = match self.optional_value(Field::Lines) {
            Some(text) if !text.eq_ignore_ascii_case("all") => text,
            _ => return Ok(None),
        };
        match parse_line_range(&text) {
            Some(range) => Ok(Some(range)),
            None => Err(format!(
                "{} has unusable LINES: give the first and the last, as in `LINES: 10-40`.",
                self.label()
            )),
        }
    }

    fn role(&self) -> Result<RoleProposal, String> {
        let name = agent_name(self.title());
        if name.is_empty() {
            let fault =
                "`PROPOSE_ROLE:` has no usable name: put one in ASCII letters after the colon.";
            return Err(fault.into());
        }
        Ok(RoleProposal {
            name,
            role: self.value(Field::Role),
            prompt: self.text(Field::Prompt, Syntax::Plain),
            provider: self.optional_value(Field::Provider).map(ProviderName::new),
            model: self.optional_value(Field::Model),
            capabilities: self.items(Field::Capabilities, &[',', ' ']),
            sources: self.items(Field::Sources, &[',']),
        })
    }

    fn post(&self) -> Result<PostDraft, String> {
        let kind = match self.title() {
            "" => "note",
            kind => kind,
        };
        let to = self.optional_value(Field::To).map(|to| agent_name(&to));
        Ok(PostDraft {
            kind: kind.to_lowercase().into(),
            title: self.value(Field::Title),
            slug: self.value(Field::Slug),
            to: to.filter(|name| !name.is_empty()),
            produces: self.items(Field::Produces, &[',', ' ']),
            consumes: self.items(Field::Consumes, &[',', ' ']),
            body: self.required_text(Field::Body, Syntax::Plain)?,
        })
    }

    /// What follows the header's colon.
    fn title(&self) -> &str {
        unquoted(self.header.text())
    }

    /// A one-line field without its quotes, unless it is empty.
    fn value(&self, field: Field) -> Option<Text> {
        let text = self.fields.get(&field)?.text(Syntax::Code);
        let value = unquoted(text.lines().next()?);
        (!value.is_empty()).then(|| value.into())
    }

    fn required_value(&self, field: Field) -> Result<Text, String> {
        self.value(field).ok_or_else(|| self.lacks(field))
    }

    fn optional_value(&self, field: Field) -> Option<Text> {
        self.value(field).filter(|value| !means_nothing(value))
    }

    /// A list on one line, with or without brackets, or with a bullet on each line.
    fn items(&self, field: Field, separators: &[char]) -> Vec<Text> {
        let text = self.text(field, Syntax::Code).unwrap_or_default();
        text.trim()
            .trim_matches(['[', ']'])
            .lines()
            .flat_map(|line| line.trim().trim_start_matches("- ").split(separators))
            .map(unquoted)
            .filter(|item| !means_nothing(item))
            .map(Text::from)
            .collect()
    }

    /// A field of any number of lines, unless it is blank.
    fn text(&self, field: Field, syntax: Syntax) -> Option<Text> {
        let text = self.fields.get(&field)?.text(syntax);
        (!is_blank(&text)).then(|| text.into())
    }

    fn required_text(&self, field: Field, syntax: Syntax) -> Result<Text, String> {
        self.text(field, syntax).ok_or_else(|| self.lacks(field))
    }

    fn lacks(&self, field: Field) -> String {
        format!(
            "{} has no {field}: send it again with a `{field}:` line and its value before {}.",
            self.label(),
            self.kind.terminator()
        )
    }
}

/// `10-40`, `L10 to L40`, `10-end`, `10-` or `10`.
fn parse_line_range(text: &str) -> Option<(u32, u32)> {
    let pattern = regex!(r"(?i)^L?([0-9]+) *((?:[-–—:,]|\.\.=?|to)?) *L?([0-9]*|end)$");
    let (_, [first, dash, last]) = pattern.captures(text)?.extract();
    let number = |digits: &str| digits.parse().unwrap_or(u32::MAX).max(1);
    let is_one_line = dash.is_empty() && last.is_empty();
    let first = number(first);
    let last = if is_one_line { first } else { number(last) };
    (first <= last).then_some((first, last))
}

fn means_nothing(value: &str) -> bool {
    WORDS_FOR_NOTHING
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word))
}
