//! A receipt as the text of a pull request.
//!
//! Whatever a model, a command or an issue has written goes in a code span. There it mentions
//! nobody, closes no issue and is no command to the forge.

use super::requirements;
use crate::projections::views::receipt::Receipt;
use crate::projections::words;
use crate::text::{abridged, headline, printable};

/// GitHub takes 65,536 characters.
const MAX_BYTES: usize = 60_000;

/// `why` is the body of the change's commit, and `closes` the issue that asked for it.
pub fn body(receipt: &Receipt, why: &str, closes: Option<u64>) -> String {
    let mut text = String::from_iter(closes.map(|issue| format!("Closes #{issue}.\n\n")));
    if !why.is_empty() {
        let indented = printable(why)
            .lines()
            .map(|line| format!("    {line}\n"))
            .collect::<String>();
        text += &format!("{indented}\n");
    }
    let statuses = Vec::from_iter(receipt.requirements.iter().map(|required| required.status));
    text += &format!(
        "### {}\n\n",
        words::tally_of(&statuses).unwrap_or("Evidence".to_owned())
    );
    for required in &receipt.requirements {
        text += &format!(
            "- **{} {}:** {}\n  - {}\n",
            required.id,
            required.status.name(),
            span(&required.text),
            span(&required.reason)
        );
    }
    if let Some(summary) = receipt.gate.as_ref().and_then(|gate| gate.summary.as_ref()) {
        text += &format!("- **Suite:** {}\n", span(summary));
    }
    if let Some(command) = &receipt.how_to_run {
        text += &format!("- **Try it:** {}\n", span(command));
    }
    let notes = requirements::notes(receipt);
    if !notes.is_empty() {
        text += "\n### Notes\n\n";
    }
    for note in notes {
        text += &format!("- {}\n", span(&note));
    }
    text += &format!("\nBuilt by clk's agents, in run {}.\n", span(&receipt.run));
    abridged(&text, MAX_BYTES)
}

fn span(text: &str) -> String {
    let line = headline(&printable(text).replace('\n', " "), 600);
    format!("`{}`", line.replace('`', "'"))
}
