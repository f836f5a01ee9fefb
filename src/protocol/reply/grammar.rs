//! The kinds of block, their fields, and what counts as a header.

use strum::VariantArray;

use super::marker::{Marker, first_word, unquoted};
use crate::pattern::regex;

const END_ACTION: &str = "END_ACTION";

/// What a header opens. An action's name in a reply is that of its variant.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum BlockKind {
    Write,
    Append,
    Edit,
    Delete,
    Move,
    Run,
    Start,
    Read,
    Search,
    Done,
    Blocked,
    /// It is read to its end like any action, and is then a fault.
    UnknownAction,
    Role,
    Workflow,
    Brief,
    Post,
}

/// A named part of a block. Its name in a reply is that of its variant, in capitals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Field {
    #[strum(to_string = "PATH", serialize = "FILE", serialize = "FROM")]
    Path,
    #[strum(to_string = "CONTENT", serialize = "CONTENTS")]
    Content,
    Old,
    New,
    #[strum(to_string = "CMD", serialize = "COMMAND")]
    Cmd,
    Reason,
    Pattern,
    Lines,
    Role,
    Provider,
    Model,
    Capabilities,
    Sources,
    Prompt,
    Yaml,
    Description,
    Body,
    Title,
    Slug,
    To,
    Produces,
    Consumes,
    Urgency,
}

impl Field {
    /// Whether its value goes on for more than a line.
    pub fn is_body(self) -> bool {
        use Field::*;
        matches!(
            self,
            Content | Old | New | Cmd | Reason | Prompt | Body | Yaml
        )
    }
}

impl BlockKind {
    /// The kinds that may follow `ACTION:`.
    pub fn actions() -> impl Iterator<Item = Self> {
        let kinds = Self::VARIANTS.iter().copied();
        kinds.filter(|kind| kind.terminator() == END_ACTION && *kind != Self::UnknownAction)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn required_fields(self) -> &'static [Field] {
        use Field::*;
        match self {
            Self::Write | Self::Append => &[Path, Content],
            Self::Edit => &[Path, Old, New],
            Self::Delete | Self::Read => &[Path],
            Self::Move => &[Path, To],
            Self::Run | Self::Start => &[Cmd],
            Self::Search => &[Pattern],
            Self::Workflow => &[Yaml],
            Self::Brief | Self::Post => &[Body],
            Self::Done | Self::Blocked | Self::Role | Self::UnknownAction => &[],
        }
    }

    fn optional_fields(self) -> &'static [Field] {
        use Field::*;
        match self {
            Self::Write | Self::Append | Self::Edit | Self::Delete | Self::Move | Self::Brief => {
                &[]
            }
            Self::Run | Self::Start | Self::Done | Self::Blocked => &[Reason],
            Self::Read => &[Lines],
            Self::Search => &[Path],
            Self::UnknownAction => &[Path, Content, Old, New, Cmd, Reason, Pattern, Lines],
            Self::Role => &[Role, Provider, Model, Capabilities, Sources, Prompt],
            Self::Workflow => &[Description],
            Self::Post => &[Title, Slug, To, Produces, Consumes, Urgency],
        }
    }

    /// The field of this kind of block that `marker` would open.
    pub fn field(self, marker: &Marker) -> Option<Field> {
        let field = marker.name.parse().ok()?;
        let belongs =
            self.required_fields().contains(&field) || self.optional_fields().contains(&field);
        (belongs && marker.value.is_some()).then_some(field)
    }

    /// The field that takes text for which no field was opened.
    pub fn implied_field(self) -> Option<Field> {
        match self {
            Self::Done | Self::Blocked => Some(Field::Reason),
            Self::Workflow => Some(Field::Yaml),
            Self::Brief | Self::Post => Some(Field::Body),
            _ => None,
        }
    }

    /// Whether it holds free text, in which another block's header may be only an example.
    pub fn holds_text(self) -> bool {
        !matches!(
            self,
            Self::Delete
                | Self::Move
                | Self::Run
                | Self::Start
                | Self::Read
                | Self::Search
                | Self::Done
                | Self::Blocked
        )
    }

    pub fn terminator(self) -> &'static str {
        match self {
            Self::Role => "END_ROLE",
            Self::Workflow => "END_WORKFLOW",
            Self::Brief => "END_BRIEF",
            Self::Post => "END_POST",
            _ => END_ACTION,
        }
    }

    pub fn is_ended_by(self, marker: &Marker) -> bool {
        marker.name == self.terminator() && marker.text().is_empty()
    }

    /// Whether `marker` is a field or the terminator of this kind of block.
    pub fn is_continued_by(self, marker: &Marker) -> bool {
        self.field(marker).is_some() || self.is_ended_by(marker)
    }

    /// The kind of block that `marker` opens. Prose can begin with "Action:" or "Post:" too, so
    /// doubtful cases are settled by `next`, the next line that has any text.
    pub fn opened_by<'a>(marker: &Marker, next: impl Fn() -> Option<Marker<'a>>) -> Option<Self> {
        let continues = |kind: Self| next().is_some_and(|next| kind.is_continued_by(&next));
        match (marker.name.as_str(), marker.value) {
            ("ACTION", Some(_)) => {
                Self::action_opened_by(marker, || continues(Self::UnknownAction))
            }
            ("PROPOSE_ROLE", Some(_)) => Some(Self::Role),
            ("PROPOSE_WORKFLOW", Some(_)) => Some(Self::Workflow),
            ("PROPOSE_BRIEF", _) => Some(Self::Brief),
            ("POST", Some(value)) => {
                let one_name = regex!(r"^[A-Za-z][A-Za-z0-9_-]*$");
                let is_clear = marker.in_capitals && one_name.is_match(unquoted(value));
                (is_clear || continues(Self::Post)).then_some(Self::Post)
            }
            _ => None,
        }
    }

    /// `continues` tells whether the next line is a field or the terminator of any action.
    fn action_opened_by(marker: &Marker, continues: impl Fn() -> bool) -> Option<Self> {
        let (word, rest) = first_word(marker.value?);
        let is_one_word = rest.is_empty();
        if let Some(kind) = Self::actions().find(|kind| kind.name() == word) {
            let is_clear = is_one_word && (marker.in_capitals || kind.required_fields().is_empty());
            return (is_clear || continues()).then_some(kind);
        }
        let opens = if word == "none" {
            false
        } else if is_one_word {
            (marker.in_capitals && !word.is_empty()) || continues()
        } else {
            marker.in_capitals && continues()
        };
        opens.then_some(Self::UnknownAction)
    }
}
