//! What the owner has required of an item, for a new run of it. Left to that run's chief, some of
//! it might be dropped.

use crate::app::feedback;
use crate::app::ledger::Ledger;
use crate::app::logs::state_of;
use crate::events::{CheckAuthor, Requirement, RequirementId, RequirementSource, Text};
use crate::kernel::backlog::Item;
use crate::kernel::{RequirementState, State};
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
    let mut wishes = wishes_in(earlier);
    for (line, order) in new_orders {
        match order {
            Order::Add(wanted, text) => {
                let free = wanted.filter(|id| id.number() > highest);
                let id = free.unwrap_or(RequirementId::numbered(highest + 1));
                highest = id.number();
                wishes.push(Wish {
                    id,
                    text: text.into(),
                    is_owners: true,
                    lines: Vec::new(),
                });
            }
            Order::Withdraw(ids) => wishes.retain(|wish| !ids.contains(&wish.id)),
            Order::Check(id, _) | Order::Judged(id, _) => {
                if let Some(wish) = wishes.iter_mut().find(|wish| wish.id == id) {
                    wish.lines.push(line.to_owned());
                }
            }
        }
    }
    wishes.into_iter().flat_map(Wish::orders).collect()
}

/// A requirement, and the owner's lines about it.
struct Wish {
    id: RequirementId,
    text: Text,
    is_owners: bool,
    lines: Vec<String>,
}

impl Wish {
    /// A check comes with its requirement's text, since the new chief may number the list otherwise.
    fn orders(mut self) -> Vec<String> {
        if self.is_owners || !self.lines.is_empty() {
            self.lines.insert(0, order_to_add(&self.id, &self.text));
        }
        self.lines
    }
}

fn wishes_in(state: &State) -> Vec<Wish> {
    let wish = |known: &RequirementState| {
        let Requirement { id, text, source } = &known.spec;
        let checks = known.checks.iter();
        let owners_checks = checks.filter(|check| check.author == CheckAuthor::Owner);
        let lines = owners_checks.map(|check| format!("CHECK: {id} {}", check.command));
        Wish {
            id: id.clone(),
            text: text.clone(),
            is_owners: *source == RequirementSource::Owner || has_ordered(state, &known.spec),
            lines: lines.collect(),
        }
    };
    state.proof.requirements.iter().map(wish).collect()
}

/// It is then the owner's, even if the chief was the first to list it.
fn has_ordered(state: &State, requirement: &Requirement) -> bool {
    let order = order_to_add(&requirement.id, &requirement.text);
    let mut said = state.owner_input.iter();
    said.any(|input| input.text.lines().any(|line| line == order))
}

fn order_to_add(id: &RequirementId, text: &str) -> String {
    feedback::requirement(&format!("{id} {text}"))
}
