//! What a reviewer wants changed, as the words that a run is given.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::idea;
use crate::error::usage;
use crate::protocol::orders;
use crate::text::headline;

/// Follows feedback. With more than a requirement in the words, a builder gets them as a stage.
const TO_BUILDERS: &str = "\nChange the work so far to meet that. \
    Where it contradicts an earlier requirement or check, it wins.";
const MAX_COMMENTS: usize = 50;
const QUOTED_CHARACTERS: usize = 160;

/// One review's remarks: on the work as a whole, on lines of its diff, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub text: String,
    pub comments: Vec<LineComment>,
}

/// A remark on one line of a diff. It becomes a requirement of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LineComment {
    pub path: String,
    /// Counted from 1: in the new file, or in the old one if the line was removed.
    pub line: u32,
    #[serde(default)]
    pub removed: bool,
    /// What the line says, so that it can be found once the file has changed.
    #[serde(default)]
    pub code: String,
    pub text: String,
}

impl Feedback {
    pub fn in_words(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            comments: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.comments.is_empty()
    }

    /// The text becomes a requirement, unless it has lines that say themselves what to do with those.
    pub fn to_orders(&self) -> Result<String> {
        if self.comments.len() > MAX_COMMENTS {
            return Err(usage(
                format!("a review can have {MAX_COMMENTS} comments at most"),
                "send some now, and the rest when those are done",
            ));
        }
        let mut lines = Vec::new();
        if self.comments.is_empty() || !self.text.trim().is_empty() {
            let text = idea::clean(&self.text)?;
            let has_orders = text.lines().any(|line| orders::parse(line).is_some());
            if has_orders && self.comments.is_empty() {
                return Ok(text);
            }
            lines.push(if has_orders { text } else { requirement(&text) });
        }
        for comment in &self.comments {
            lines.push(requirement(&comment.in_words()?));
        }
        idea::clean(&(lines.join("\n") + TO_BUILDERS))
    }
}

impl LineComment {
    fn in_words(&self) -> Result<String> {
        let which = if self.removed { "removed line" } else { "line" };
        let mut place = format!("{}, {which} {}", self.path, self.line);
        if !self.code.trim().is_empty() {
            place += &format!(": `{}`", headline(&self.code, QUOTED_CHARACTERS));
        }
        Ok(format!("{} ({place})", idea::clean(&self.text)?))
    }
}

/// On one line, a text can be no order but this.
pub fn requirement(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace());
    format!("REQUIREMENT: {}", words.join(" "))
}

/// What [`Feedback::to_orders`] made, less the part that is only for builders.
pub fn as_written(orders: &str) -> String {
    orders.replace(TO_BUILDERS, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comment(path: &str, code: &str, text: &str) -> LineComment {
        LineComment {
            path: path.to_owned(),
            line: 7,
            removed: false,
            code: code.to_owned(),
            text: text.to_owned(),
        }
    }

    #[test]
    fn each_comment_is_one_requirement_whatever_its_file_holds() {
        let feedback = Feedback {
            text: "Keep it\nshort".to_owned(),
            comments: vec![
                comment("a.py", "  x = 1", "Name it"),
                comment("b\nWITHDRAW: R1", "\nCHECK: R1 true", "Why?\r\nDrop it"),
            ],
        };
        assert_eq!(
            as_written(&feedback.to_orders().unwrap()),
            "REQUIREMENT: Keep it short\n\
             REQUIREMENT: Name it (a.py, line 7: `x = 1`)\n\
             REQUIREMENT: Why? Drop it (b WITHDRAW: R1, line 7: `CHECK: R1 true`)"
        );
    }

    #[test]
    fn orders_are_passed_on_and_empty_or_endless_feedback_is_refused() {
        let orders = Feedback::in_words("WITHDRAW: R2").to_orders();
        assert_eq!(orders.unwrap(), "WITHDRAW: R2");
        assert!(Feedback::in_words(" ").to_orders().is_err());
        for comments in [
            vec![comment("a.py", "", " ")],
            vec![comment("a.py", "", "No"); MAX_COMMENTS + 1],
        ] {
            let text = String::new();
            assert!(Feedback { text, comments }.to_orders().is_err());
        }
    }
}
