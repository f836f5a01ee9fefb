//! What else bears on how far a run's results can be trusted, at full length.

use maud::{Markup, html};

use super::markup::{Colour, panel, pill, prose};
use crate::events::{RegressionKind, Text};
use crate::kernel::State;
use crate::projections::views::receipt::{Receipt, ReceiptDispute, ReviewVerdict};
use crate::projections::words;
use crate::text::{abridged, list};

const MAX_NOTE_BYTES: usize = 6000;

struct Note {
    colour: Colour,
    label: &'static str,
    text: String,
}

pub fn render(receipt: &Receipt, state: &State) -> Markup {
    let notes = notes(receipt, state);
    let body = html! {
        ul.notes {
            @for note in &notes {
                li { (pill(note.colour, note.label)) span { (prose(&abridged(&note.text, MAX_NOTE_BYTES))) } }
            }
        }
    };
    panel("Worth knowing", (!notes.is_empty()).then_some(body))
}

fn notes(receipt: &Receipt, state: &State) -> Vec<Note> {
    use Colour::{Bad, Idle, Plain, Warn};

    let mut notes = Vec::new();
    let mut note = |colour, label, text: &str| {
        if !text.trim().is_empty() {
            let text = text.trim().to_owned();
            notes.push(Note {
                colour,
                label,
                text,
            });
        }
    };
    if receipt.commit != receipt.head {
        let text = format!("Commits after {} are not checked.", receipt.commit.short());
        note(Bad, "unchecked", &text);
    }
    for regression in &receipt.regressions {
        let text = format!("`{}` {}", regression.test, what_became(regression.kind));
        note(Bad, "regression", &text);
    }
    if let Some(review) = &receipt.review {
        let words = review.words.as_deref().unwrap_or_default();
        match review.verdict {
            ReviewVerdict::Accept => note(Warn, "qa's caveats", words),
            ReviewVerdict::Revise => note(Bad, "qa objects", words),
            ReviewVerdict::None => note(Idle, "review", "qa gave no verdict."),
        }
    }
    for release in &receipt.releases {
        if let Some(reason) = &release.reason {
            let text = format!("qa released the old tests in `{}`: {reason}", release.path);
            note(Warn, "release", &text);
        }
    }
    for dispute in &receipt.disputes {
        note(Warn, "dispute", &dispute_in_words(dispute));
    }
    note(Warn, "flaky", &as_code(&receipt.flaky));
    note(Idle, "failed before", &as_code(&receipt.old_failures));
    for gone in &receipt.withdrawn {
        note(Idle, "withdrawn", &format!("{} {}", gone.id, gone.text));
    }
    for refusal in &receipt.refused_checks {
        note(Idle, "not pinned", refusal);
    }
    if !receipt.shown_after_failing.is_empty() {
        let files = list(&receipt.shown_after_failing);
        let text = format!("Builders were shown these once they had failed: {files}");
        note(Idle, "held back", &text);
    }
    if let Some(hunks) = receipt.hunks.filter(|hunks| hunks.tried < hunks.total) {
        let (tried, total) = (hunks.tried, hunks.total);
        let text =
            format!("The search for untested changes had time for {tried} of {total} hunks.");
        note(Idle, "limit", &text);
    }
    for limit in &receipt.limits {
        note(Idle, "limit", limit);
    }
    for concession in words::concessions(state) {
        note(Idle, "note", &concession);
    }
    if state.proof.has_own_packages && state.run.item().is_some() {
        note(
            Idle,
            "note",
            "It has installed packages, which your checkout may lack.",
        );
    }
    if let Some(summary) = state.refinement.summary(&state.settings) {
        note(Plain, "loop", &summary);
    }
    notes
}

fn as_code(tests: &[Text]) -> String {
    list(tests.iter().map(|test| format!("`{test}`")))
}

fn what_became(kind: RegressionKind) -> &'static str {
    match kind {
        RegressionKind::Fails => "fails",
        RegressionKind::Skipped => "is skipped",
        RegressionKind::Missing => "is gone",
        RegressionKind::FailsAsItWas => "passes only as it has been rewritten",
    }
}

fn dispute_in_words(dispute: &ReceiptDispute) -> String {
    let ruling = dispute.ruling.as_deref().unwrap_or("has not ruled");
    format!(
        "Stage {} disputed the check of {}: {}\nqa {ruling}",
        dispute.stage, dispute.requirement, dispute.reason
    )
}
