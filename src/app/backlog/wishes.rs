//! What the owner has required of an item, for a new run of it. Left to that run's chief, some of
//! it might be dropped.

use crate::app::feedback;
use crate::app::ledger::Ledger;
use crate::app::logs::state_of;
use crate::events::{CheckAuthor, RequirementId, RequirementSource, Text};
use crate::kernel::State;
use crate::kernel::backlog::Item;
use crate::protocol::orders::{self, Order};

/// What a new run inherits from the item's earlier runs, and from words that none has acted on.
#[derive(Default)]
pub struct Wishes {
    /// Lines for the run to hear at its start.
    pub orders: Vec<String>,
    /// The requirements that the owner has withdrawn.
    pub withdrawn: Vec<Text>,
}

impl Wishes {
    pub fn of(ledger: &Ledger, item: &Item) -> Self {
        let mut wishes = Self::default();
        let mut latest = State::default();
        for run in item.runs.iter().filter(|run| Some(*run) != item.run()) {
            let dir = ledger.runs.project(run).worktree_run();
            // One that has no log has heard nothing.
            let Some(state) = dir.and_then(|dir| state_of(&dir.log()).ok()) else {
                continue;
            };
            let withdrawn = state.proof.withdrawn.iter();
            wishes
                .withdrawn
                .extend(withdrawn.map(|gone| gone.text.clone()));
            latest = state;
        }
        let unheeded = latest.owner_input.iter().filter(|input| !input.is_heeded);
        let given = item.words.iter().take(item.words_given);
        let unheard = given.skip(item.words_heard_earlier);
        let words = unheeded.map(|input| &input.text).chain(unheard);
        wishes.orders = orders_after(&latest, words.flat_map(|words| words.lines()));
        wishes
    }
}

/// The owner's requirements and checks in `earlier`, as `new_lines` change them. They keep their
/// numbers, which the owner's words refer to.
fn orders_after<'a>(earlier: &State, new_lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let new_orders = new_lines.filter_map(|line| Some((line, orders::parse(line)?)));
    let numbers = earlier.proof.ever_listed().map(|listed| listed.id.number());
    let Some(mut highest) = numbers.max() else {
        return new_orders.map(|(line, _)| line.to_owned()).collect();
    };
    let mut lines = orders_in(earlier);
    for (line, order) in new_orders {
        match order {
            Order::Add(wanted, text) => {
                let free = wanted.filter(|id| id.number() > highest);
                let id = free.unwrap_or(RequirementId::numbered(highest + 1));
                highest = id.number();
                lines.push(requirement(id, text));
            }
            Order::Withdraw(ids) => lines.retain(|(id, _)| !ids.contains(id)),
            Order::Check(id, _) | Order::Judged(id, _) => lines.push((id, line.to_owned())),
        }
    }
    lines.into_iter().map(|(_, line)| line).collect()
}

/// Each line, with the requirement that it is about.
fn orders_in(state: &State) -> Vec<(RequirementId, String)> {
    let mut lines = Vec::new();
    for known in &state.proof.requirements {
        let id = &known.spec.id;
        if known.spec.source == RequirementSource::Owner {
            lines.push(requirement(id.clone(), &known.spec.text));
        }
        for check in &known.checks {
            if check.author == CheckAuthor::Owner {
                lines.push((id.clone(), format!("CHECK: {id} {}", check.command)));
            }
        }
    }
    lines
}

fn requirement(id: RequirementId, text: &str) -> (RequirementId, String) {
    let line = feedback::requirement(&format!("{id} {text}"));
    (id, line)
}
