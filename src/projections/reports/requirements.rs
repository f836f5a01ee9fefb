//! The requirements and their evidence, in the words that every report leads with.

use crate::projections::views::receipt::{Receipt, ReviewVerdict};
use crate::projections::words::{first_line, short_list};
use crate::text::{headline, printable};

/// An entry for each requirement: its id, status and text, and on a second line its evidence.
pub fn entries(receipt: &Receipt) -> Vec<String> {
    let entries = receipt.requirements.iter().map(|required| {
        let text = headline(&printable(&required.text), 300);
        format!(
            "{} {}: {text}\n{}",
            required.id,
            required.status.name(),
            first_line(&required.reason)
        )
    });
    entries.collect()
}

/// What else bears on how far the statuses can be trusted.
pub fn notes(receipt: &Receipt) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |label: &str, items: String| {
        if !items.is_empty() {
            notes.push(format!("{label}: {}", printable(&items)));
        }
    };
    if receipt.commit != receipt.head {
        note(
            "Commits after this one are not checked",
            receipt.commit.short().to_owned(),
        );
    }
    for gone in &receipt.withdrawn {
        note(&format!("You withdrew {}", gone.id), first_line(&gone.text));
    }
    note(
        "Regressions",
        short_list(
            receipt
                .regressions
                .iter()
                .map(|regression| &regression.test),
        ),
    );
    note(
        "Failed before the work, and still does",
        short_list(&receipt.old_failures),
    );
    note("Flaky", short_list(&receipt.flaky));
    let untested = receipt
        .untested_changes
        .iter()
        .map(|hunk| format!("{}:{}", hunk.path, hunk.line));
    note("Untested changes, to read first", short_list(untested));
    if let Some(hunks) = receipt.hunks.filter(|hunks| hunks.tried < hunks.total) {
        note(
            "Hunks that there was time to try",
            format!("{} of {}", hunks.tried, hunks.total),
        );
    }
    for release in &receipt.releases {
        if let Some(reason) = &release.reason {
            let extent = if release.path.contains("::") {
                ""
            } else {
                "all of "
            };
            note(
                &format!("qa released {extent}{}", first_line(&release.path)),
                format!("{} ", first_line(reason)),
            );
        }
    }
    for dispute in &receipt.disputes {
        let ruling = first_line(dispute.ruling.as_deref().unwrap_or("has not ruled"));
        note(
            &format!("{} was disputed", dispute.requirement),
            format!("{} qa {ruling}", first_line(&dispute.reason)),
        );
    }
    for refusal in &receipt.refused_checks {
        note("Not pinned", first_line(refusal));
    }
    note(
        "Held back until they failed",
        short_list(&receipt.shown_after_failing),
    );
    if let Some(review) = receipt
        .review
        .as_ref()
        .filter(|_| !receipt.requirements.is_empty())
    {
        match (review.verdict, &review.words) {
            (ReviewVerdict::Accept, Some(words)) => {
                note("qa's caveats", headline(&words.replace('\n', " "), 600))
            }
            (ReviewVerdict::None, _) => note("Review", "qa gave no verdict".to_owned()),
            _ => {}
        }
    }
    notes.extend(receipt.limits.iter().map(ToString::to_string));
    notes
}
