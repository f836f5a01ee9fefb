//! The sections of an opening that tell ralph of its loop.

use std::fs;

use super::sections::{Sections, last};
use super::texts::fenced;
use crate::kernel::{Fate, open_questions};
use crate::text::{abridged, count, headline};
use crate::workspace::git::Repo;

/// From each end of the list, so that the oldest questions get their turn too.
const QUESTIONS_SHOWN: usize = 8;
const DIFFS_SHOWN: usize = 3;

impl Sections<'_> {
    /// The file is read for each iteration, so the owner can steer a loop that is under way.
    pub fn standing_instructions(&self) -> String {
        let bytes = fs::read(self.instructions).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        abridged(text.trim_start_matches('\u{feff}').trim(), self.room / 4)
    }

    /// The latest experiments, and a few earlier ones that were kept or found something.
    pub fn experiments(&self) -> String {
        let refinement = &self.state.refinement;
        let all = &refinement.experiments;
        let latest = last(all, if self.is_full() { 15 } else { 5 });
        let earlier = &all[..all.len() - latest.len()];
        let notable: Vec<_> = earlier
            .iter()
            .filter(|experiment| experiment.is_kept() || experiment.finding.is_some())
            .collect();

        let mut text = String::new();
        if !earlier.is_empty() {
            let iterations = count(refinement.iterations(), "iteration");
            text += &format!("{iterations} so far, among them:\n");
        }
        let notable = last(&notable, latest.len() / 3).iter().copied();
        for experiment in notable.chain(latest) {
            text += &format!(
                "- {}, {}: {} Result: {}\n",
                experiment.label(),
                if experiment.is_kept() {
                    "kept"
                } else {
                    "not kept"
                },
                experiment.hypothesis,
                headline(&experiment.result, 200)
            );
            if let Some(finding) = experiment.marked_finding() {
                text += &format!("  Finding: {}\n", abridged(&finding, 400));
            }
        }
        text
    }

    /// What the metric printed for the work that stands, and for the latest attempt that lost.
    pub fn metric_output(&self) -> String {
        let refinement = &self.state.refinement;
        let standing = refinement.standing_output();
        let standing = standing.map(|output| ("the best so far".to_owned(), output));
        let losing = refinement.losing_output.as_ref().filter(|_| self.is_full());
        let losing = losing.map(|(label, output)| (format!("attempt {label}"), output));
        let mut text = String::new();
        for (what, output) in standing.into_iter().chain(losing) {
            // A bare number has been told already.
            if output.trim().parse::<f64>().is_err() {
                let output = fenced(&abridged(output.trim_end(), self.room / 8));
                text += &format!("For {what}:\n{output}\n\n");
            }
        }
        text
    }

    /// The latest ones. Git may have lost an attempt's ref, which is then passed over.
    pub fn reverted_diffs(&self) -> String {
        let Ok(repo) = Repo::open(self.root) else {
            return String::new();
        };
        let latest_first = self.state.refinement.experiments.iter().rev();
        let reverted = latest_first.filter(|tried| tried.fate == Fate::Reverted);
        let diffs = reverted.take(DIFFS_SHOWN).filter_map(|tried| {
            let tip = repo.tip_of(tried.kept_as.as_ref()?)?;
            let patch = repo.patch_between(&tried.before, &tip).ok()?;
            let patch = fenced(&abridged(&patch, self.room / 16));
            Some(format!("Attempt {}:\n{patch}\n\n", tried.label()))
        });
        diffs.collect()
    }

    pub fn open_questions(&self) -> String {
        let questions = open_questions(self.state);
        let latest_first = questions.iter().rev();
        let mut lines = Vec::from_iter(latest_first.map(|question| headline(question, 300)));
        let left_out = lines.len().saturating_sub(2 * QUESTIONS_SHOWN);
        if left_out > 0 {
            let more = format!("(and {left_out} more)");
            lines.splice(QUESTIONS_SHOWN..QUESTIONS_SHOWN + left_out, [more]);
        }
        lines.iter().map(|line| format!("- {line}\n")).collect()
    }
}
