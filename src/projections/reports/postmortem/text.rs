//! The postmortem for a terminal, in full and as the summary at the end of a live run.

use super::fold::Postmortem;
use super::sections::{Section, cause, questions, unheard_words};
use crate::kernel::State;
use crate::projections::reports::requirements;
use crate::projections::views::receipt::Receipt;
use crate::projections::views::status;
use crate::projections::words::{self, hanging_indent};
use crate::text::printable;

const MAX_CLOSING_QUESTIONS: usize = 3;

impl Postmortem {
    /// The summary at the end of a live run.
    pub fn closing(&self, state: &State) -> String {
        let mut text = format!("{}\n", headline(state, false));
        let receipt = Receipt::of(state);
        for entry in requirements::entries(&receipt) {
            text += &format!("  {}\n", hanging_indent(&entry, 10));
        }
        let mut row = |name: &str, value: &str| {
            text += &format!("  {name:7} {}\n", hanging_indent(value, 10));
        };
        if let Some(command) = &receipt.how_to_run {
            row("Try it", &words::first_line(command));
        }
        row("Work", &self.work_summary(state));
        row("Proof", &words::proof(state));
        row("Spent", &words::spent(state));
        for note in requirements::notes(&receipt)
            .into_iter()
            .chain(words::concessions(state))
        {
            row("Note", &note);
        }
        for words in unheard_words(state) {
            row("Note", &words);
        }
        for question in questions(state).take(MAX_CLOSING_QUESTIONS) {
            row("Open", &question);
        }
        if let Some(commands) = self.merge_commands(state) {
            row("Review", &commands.review);
            if let Some(merge) = &commands.merge {
                row("Merge", merge);
            }
        }
        row("Next", &status::next_step(state, false));
        text
    }

    /// `live` says whether a process is working on the run.
    pub fn report(&self, state: &State, live: bool) -> String {
        let mut spent = vec![words::spent(state)];
        if !state.spending.by_agent.is_empty() {
            spent.extend(words::columns(&self.agents_table(state)));
        }
        let mut sections = self.sections(state);
        sections.push(Section::new("Spent", spent));
        sections.push(self.waiting(state, live));

        let headline = headline(state, live);
        let title = words::title(state);
        let mut text = format!("{headline}\n\n{title}\n{}\n", self.subtitle(state));
        for section in sections {
            text += &format!("\n{}\n", section.title);
            for entry in &section.entries {
                text += &format!("  {}\n", hanging_indent(entry, 6));
            }
        }
        printable(&text).into_owned()
    }
}

fn headline(state: &State, live: bool) -> String {
    let mut label = status::label(state, live);
    label[..1].make_ascii_uppercase();
    format!("{label}: {}", hanging_indent(&cause(state, live), 4))
}
