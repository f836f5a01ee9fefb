//! The bundled texts that every kind of work shares, and the forms in which texts are kept.

use crate::events::{AgentName, Message, Role, Speaker};

/// How much a prompt explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Full,
    /// For a small model, which follows examples and is confused by rules.
    Compact,
}

/// A text in both styles.
#[derive(Clone, Copy)]
pub struct StyledText {
    pub full: &'static str,
    pub compact: &'static str,
}

impl StyledText {
    pub const fn same(text: &'static str) -> Self {
        Self {
            full: text,
            compact: text,
        }
    }

    pub fn get(self, style: Style) -> &'static str {
        match style {
            Style::Full => self.full,
            Style::Compact => self.compact,
        }
    }
}

/// The [`StyledText`] of a file that is both in `texts/full/` and in `texts/compact/`.
macro_rules! styled {
    ($file:literal) => {
        $crate::prompts::texts::StyledText {
            full: include_str!(concat!("texts/full/", $file)),
            compact: include_str!(concat!("texts/compact/", $file)),
        }
    };
}

pub(super) use styled;

pub const PROTOCOL: StyledText = styled!("protocol.md");
/// It takes the place of the protocol for a model that calls tools.
pub const TOOLS: StyledText = styled!("tools.md");
pub const BLACKBOARD: &str = include_str!("texts/full/blackboard.md");
pub const DEFAULT_ROLE: &str = include_str!("texts/roles/default.md");
/// It asks for a docstring, the only place where a small model will think before it writes.
pub const AFRESH: &str = include_str!("texts/compact/afresh.md");

/// The parts of the instructions that depend on whether the run is held to requirements, each
/// with its placeholder.
pub fn rules(proves: bool) -> [(&'static str, &'static str); 3] {
    if proves {
        [
            (
                "test_rules",
                include_str!("texts/full/tests.requirements.md"),
            ),
            (
                "proof_rules",
                include_str!("texts/full/cast.requirements.md"),
            ),
            (
                "review_rules",
                include_str!("texts/full/review.requirements.md"),
            ),
        ]
    } else {
        [
            ("test_rules", include_str!("texts/full/tests.gate.md")),
            ("proof_rules", include_str!("texts/full/cast.gate.md")),
            ("review_rules", ""),
        ]
    }
}

/// An examples file less the lines that are for the other kind of run.
pub fn examples_for(file: &str, proves: bool) -> String {
    let foreign: &[&str] = if proves {
        &["PROPOSE_GATE:", "There is no gate yet"]
    } else {
        &["REQUIREMENT:", "RUN_IT:"]
    };
    let is_foreign = |line: &&str| foreign.iter().any(|start| line.starts_with(start));
    file.split_inclusive('\n')
        .filter(|line| !is_foreign(line))
        .collect()
}

/// chief, qa and ralph, as a new project has them.
pub fn baseline_roles() -> [Role; 3] {
    let role = |name, role: &str, prompt: &str| Role {
        name,
        role: role.into(),
        prompt: prompt.into(),
        ..Role::default()
    };
    [
        role(
            AgentName::chief(),
            "Plans, casts the team and recovers failed stages",
            include_str!("texts/roles/chief.md"),
        ),
        role(
            AgentName::qa(),
            "Reviews the diff and the check results",
            include_str!("texts/roles/qa.md"),
        ),
        role(
            AgentName::ralph(),
            "Refines and experiments, one measured change at a time",
            include_str!("texts/roles/ralph.md"),
        ),
    ]
}

/// The messages of an examples file, in which each begins with `=== user` or `=== assistant`.
pub fn example_messages(file: &str) -> Vec<Message> {
    let mut messages = Vec::new();
    for (speaker, text) in file.split("=== ").filter_map(|part| part.split_once('\n')) {
        let role = match speaker {
            "user" => Speaker::User,
            _ => Speaker::Assistant,
        };
        messages.push(Message::new(role, text.trim_end()));
    }
    messages
}

/// Examples as a section of the system message. A conversation with tools can hold no made-up turn.
pub fn quoted_examples(examples: &[Message]) -> String {
    if examples.is_empty() {
        return String::new();
    }
    let mut text = "\n\n# Examples\n\nThese are from other projects. Where they have an ACTION \
        block, call a tool."
        .to_owned();
    for example in examples {
        let who = match example.role {
            Speaker::Assistant => "The reply",
            Speaker::System | Speaker::User => "The harness",
        };
        text += &format!("\n\n{who}:\n{}", fenced(&example.content));
    }
    text
}

/// `text` in a fence that nothing inside it can close.
pub fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches(['\n', '\r']))
}
