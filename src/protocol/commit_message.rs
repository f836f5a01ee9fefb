//! Commit messages that are fit for the owner's history: an agent's, or one made from a task's words.

use std::fmt;

use crate::pattern::regex;
use crate::text::{headline, printable};

const SUBJECT_WIDTH: usize = 68;
const BODY_WIDTH: usize = 72;

/// A subject of one line, and a body that may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct CommitMessage {
    pub subject: String,
    pub body: String,
}

/// `COMMIT: subject`, and the lines below it up to a blank one.
fn commit_lines() -> &'static regex::Regex {
    regex!(r"(?m)^[ \t]*\**COMMIT:\**[ \t]*(\S.*)((?:\n[ \t]*\S.*)*)")
}

/// An agent's words, less the message in them.
pub fn without_message(prose: &str) -> String {
    commit_lines().replace_all(prose, "").into_owned()
}

impl CommitMessage {
    /// The last one that an agent has given in its words.
    pub fn given_in(prose: &str) -> Option<Self> {
        let found = commit_lines().captures_iter(prose).last()?;
        let subject = printable(found[1].trim().trim_matches('`'));
        Some(Self {
            subject: headline(&subject, 100),
            body: printable(found[2].trim()).into_owned(),
        })
    }

    /// From words that were written for another purpose. If the subject cannot hold them all, the
    /// body has them whole.
    pub fn from_task(words: &str) -> Self {
        let words = printable(words.trim());
        let first_line = words
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches(['#', ' ']);
        let sentence = first_line.split(". ").next().unwrap_or_default();
        let subject = shortened(sentence.trim_end_matches(['.', ':', ' ']));
        let is_all = subject == words.trim_end_matches('.');
        Self {
            subject: subject.to_owned(),
            body: if is_all {
                String::new()
            } else {
                words.to_string()
            },
        }
    }

    /// With its subject in the style that most of the project's `recent` subjects have.
    pub fn in_style_of(mut self, recent: &[String]) -> Self {
        let prefix = regex!(r"^[a-z]+(\([^)]*\))?!?: ");
        let is_usual = |has: &dyn Fn(&str) -> bool| {
            recent.iter().filter(|subject| has(subject)).count() * 2 > recent.len()
        };
        if prefix.is_match(&self.subject) {
            return self;
        }
        let begins_small =
            |subject: &str| prefix.replace(subject, "").starts_with(char::is_lowercase);
        let begins_with_plain_word = regex!(r"^[A-Z][a-z]+ ").is_match(&self.subject);
        if begins_with_plain_word && is_usual(&begins_small) {
            self.subject[..1].make_ascii_lowercase();
        }
        if is_usual(&|subject| {
            regex!(r"^(feat|fix|docs|test|refactor|perf|chore|build|ci|style)[(!:]")
                .is_match(subject)
        }) {
            self.subject = format!("{}: {}", conventional_type(&self.subject), self.subject);
        }
        self
    }
}

fn conventional_type(subject: &str) -> &'static str {
    let verb = subject.split(' ').next().unwrap_or_default();
    match &*verb.to_lowercase() {
        "fix" | "mend" | "correct" | "repair" | "stop" => "fix",
        "document" | "describe" => "docs",
        "test" => "test",
        "refactor" | "rename" | "move" | "extract" | "simplify" => "refactor",
        _ => "feat",
    }
}

/// As many whole clauses as fit, or else whole words.
fn shortened(sentence: &str) -> &str {
    let Some((limit, _)) = sentence.char_indices().nth(SUBJECT_WIDTH) else {
        return sentence;
    };
    let clauses =
        regex!(r"([,;:]| (so|that|which|when|if|because|with|and))+ | \(").find_iter(sentence);
    let ends = clauses.map(|clause| clause.start());
    let clause_end = ends
        .filter(|end| (SUBJECT_WIDTH / 4..=limit).contains(end))
        .last();
    &sentence[..clause_end.or(sentence[..limit].rfind(' ')).unwrap_or(limit)]
}

impl fmt::Display for CommitMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.subject)?;
        if self.body.is_empty() {
            return Ok(());
        }
        let whole_words = textwrap::Options::new(BODY_WIDTH)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        writeln!(f, "\n{}", textwrap::fill(&self.body, whole_words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_message_ends_at_a_blank_line() {
        let prose = "Looks right.\n**COMMIT:** Accept ISO weeks\nReports use them.\n\nThe cache is untested.";
        let message = CommitMessage::given_in(prose).unwrap();
        assert_eq!(
            message.to_string(),
            "Accept ISO weeks\n\nReports use them.\n"
        );
        assert_eq!(
            without_message(prose),
            "Looks right.\n\n\nThe cache is untested."
        );
        assert_eq!(CommitMessage::given_in("I will not COMMIT: yet"), None);
    }

    #[test]
    fn a_long_task_gives_a_whole_clause_and_keeps_the_rest_in_the_body() {
        let task = "Make parse_date accept ISO weeks, so that the weekly reports of the finance team load again. Keep the rest.";
        let message = CommitMessage::from_task(task);
        assert_eq!(
            (&*message.subject, &*message.body),
            ("Make parse_date accept ISO weeks", task)
        );
        assert_eq!(
            CommitMessage::from_task("Add a flag.").to_string(),
            "Add a flag\n"
        );
        assert_eq!(
            CommitMessage::from_task(&"é".repeat(200))
                .subject
                .chars()
                .count(),
            SUBJECT_WIDTH
        );
    }

    #[test]
    fn the_subject_follows_most_of_the_projects_own() {
        let styled = |task, recent: &[&str]| {
            let recent = Vec::from_iter(recent.iter().map(ToString::to_string));
            CommitMessage::from_task(task).in_style_of(&recent).subject
        };
        let conventional = [
            "feat(cli): add a flag",
            "fix: close files",
            "Merge branch 'x'",
        ];
        assert_eq!(styled("Fix the leak", &conventional), "fix: fix the leak");
        assert_eq!(
            styled("docs: explain it", &conventional),
            "docs: explain it"
        );
        assert_eq!(
            styled("README gets a title", &["add x"]),
            "README gets a title"
        );
        assert_eq!(styled("Add y", &["Add x", "net: close it"]), "Add y");
        assert_eq!(styled("Add y", &[]), "Add y");
    }
}
