//! A run in a few figures and lists.

use maud::{Markup, html};

use super::activity::Activity;
use super::markup::{Colour, clean, panel, prose};
use crate::events::Status;
use crate::kernel::State;
use crate::projections::reports::postmortem::{Postmortem, Section};

pub fn colour(state: &State, live: bool) -> Colour {
    match state.status() {
        Some(Status::Failed | Status::Misconfigured | Status::LoopDetected) => Colour::Bad,
        _ if state.is_undone_since_its_end() => Colour::Warn,
        Some(Status::Done) => Colour::Good,
        Some(Status::DryRun | Status::Planned) => Colour::Plain,
        Some(Status::Unverified | Status::Interrupted | Status::BudgetSpent | Status::Stopped) => {
            Colour::Warn
        }
        None if live => Colour::Plain,
        None => Colour::Bad,
    }
}

/// Each is a name and a value.
pub fn figures(figures: &[(&str, Markup)]) -> Markup {
    html! {
        dl.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } }
    }
}

/// The spend over time, and a row for each agent.
pub fn spend(activity: &Activity, postmortem: &Postmortem, state: &State) -> Option<Markup> {
    let chart = activity.spend(state)?;
    let table = postmortem.agents_table(state);
    let (headings, rows) = table.split_first()?;
    Some(html! {
        (chart)
        div.wide tabindex="0" {
            table {
                tr { @for heading in headings { th { (heading) } } }
                @for row in rows { tr { @for cell in row { td { (clean(cell)) } } } }
            }
        }
    })
}

pub fn section(section: &Section) -> Markup {
    let entries = html! {
        ul.entries {
            @for entry in &section.entries {
                @if let Some((first, details)) = entry.split_once('\n') {
                    li { (prose(first)) small { (prose(details)) } }
                } @else {
                    li { (prose(entry)) }
                }
            }
        }
    };
    panel(section.title, Some(entries))
}
