//! The blocks that are a single line, such as `VERDICT: accept` and `DECISION: text`.

use super::marker::{Marker, first_word, unquoted, without_backticks};
use crate::events::{Block, QaVerdict, RequirementId, Signal};
use crate::pattern::regex;

/// The block that `marker` makes, and what is left of its line as prose.
pub fn block<'a>(marker: &Marker<'a>) -> Option<(Block, &'a str)> {
    let text = marker.text();
    let (signal, text) = match marker.name.as_str() {
        "VERDICT" => return verdict(text),
        "PROPOSE_GATE" => (Signal::Gate, without_backticks(text)),
        // A glob's stars are not bold marks.
        "ALLOW" if text.starts_with('*') => (Signal::Allow, text),
        "ALLOW" => (Signal::Allow, unquoted(text)),
        "DECISION" => (Signal::Decision, text),
        "QUESTION" => (Signal::Question, text),
        "HYPOTHESIS" => (Signal::Hypothesis, text),
        "FINDING" => (Signal::Finding, text),
        "ANSWER_SO_FAR" => (Signal::AnswerSoFar, text),
        "NEXT_QUESTION" => (Signal::NextQuestion, text),
        // The rest are also words with which a sentence begins, as in "Check: it is empty".
        _ if !marker.in_capitals && split_id(text).0.is_none() => return None,
        "REQUIREMENT" => (Signal::Requirement, text),
        "CHECK" => (Signal::Check, text),
        "HOLD_BACK" => (Signal::HoldBack, split_path(text).0),
        "JUDGED" => (Signal::Judged, text),
        "DISPUTE" => (Signal::Dispute, text),
        "RELEASE" => (Signal::Release, text),
        "UNMET" => (Signal::Unmet, text),
        "RUN_IT" => (Signal::RunIt, without_backticks(text)),
        _ => return None,
    };
    if text.is_empty() {
        return None;
    }
    Some((Block::Signal(signal, text.into()), ""))
}

fn verdict(text: &str) -> Option<(Block, &str)> {
    let (word, rest) = first_word(text);
    let verdict = match word.as_str() {
        "accept" | "accepted" | "approve" | "approved" | "pass" | "passed" => QaVerdict::Accept,
        "revise" | "reject" | "rejected" | "fail" | "failed" => QaVerdict::Revise,
        _ => return None,
    };
    Some((Block::Verdict(verdict), rest))
}

/// The requirement that a line's text begins with, as in `R2 text` or `**R2:** text`, and the rest.
pub fn split_id(text: &str) -> (Option<RequirementId>, &str) {
    let id = regex!(r"^[*`\[(]*[Rr]-?([0-9]{1,6})[*`\])]*[:.,]?\**(?:\s+[-–—]\s|\s|$)");
    let Some(found) = id.captures(text) else {
        return (None, text.trim());
    };
    let id = found[1].parse().ok().map(RequirementId::numbered);
    (id, text[found[0].len()..].trim())
}

/// The requirement and the command of a `CHECK:` line.
pub fn split_check(text: &str) -> (Option<RequirementId>, &str) {
    let (id, command) = split_id(text);
    (id, without_backticks(command))
}

/// The path that a line's text begins with, and the rest. One with spaces is in quotes or backticks.
pub fn split_path(text: &str) -> (&str, &str) {
    let path = regex!(r#"^(?:`[^`]+`|"[^"]+"|'[^']+'|\S+)"#).find(text);
    let (path, reason) = text.split_at(path.map_or(0, |path| path.end()));
    let path = unquoted(path.trim_end_matches([':', ',']));
    (
        path,
        reason.trim_start_matches([' ', ':', ',', '-', '–', '—']),
    )
}
