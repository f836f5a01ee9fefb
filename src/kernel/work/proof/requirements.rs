//! Where requirements come from, beside the agents' replies: the spec, the idea and the owner.

use std::collections::BTreeMap;

use super::lines::Numbering;
use crate::events::{
    Change, Check, CheckAuthor, Event, Requirement, RequirementId, RequirementSource, Seq,
    Specification, Text,
};
use crate::kernel::run::State;
use crate::kernel::work::kind::Move;
use crate::protocol::orders::{self, Order};
use crate::protocol::source::names_file;

/// Each item of the spec is one, as written.
pub fn list_spec(state: &State) -> Vec<Move> {
    if state.proof.ever_listed().next().is_some() {
        return Vec::new();
    }
    let items = (1..).zip(&state.idea.checklist);
    let added = items.map(|(number, text)| {
        added(
            RequirementId::numbered(number),
            text,
            RequirementSource::Spec,
        )
    });
    added.map(|event| Move::log(state, event)).collect()
}

/// With no list, the idea as a whole is the requirement.
pub fn fall_back_on_idea(state: &State) -> Vec<Move> {
    if state.proof.ever_listed().next().is_some() {
        return Vec::new();
    }
    let idea = added(
        RequirementId::numbered(1),
        &state.idea.statement,
        RequirementSource::Idea,
    );
    vec![Move::log(state, idea)]
}

fn added(id: RequirementId, text: &str, source: RequirementSource) -> Event {
    let text = text.into();
    Event::RequirementAdded(Requirement { id, text, source })
}

/// Acts on the earliest of the owner's messages that adds, withdraws or specifies a requirement.
pub fn heed_owner(state: &State) -> Vec<Move> {
    let mut unheeded = state.owner_input.iter().filter(|input| !input.is_heeded);
    let has_orders = |text: &Text| text.lines().any(|line| orders::parse(line).is_some());
    let Some(input) = unheeded.find(|input| has_orders(&input.text)) else {
        return Vec::new();
    };
    let events = carry_out(state, input.seq, &input.text);
    events
        .into_iter()
        .map(|event| Move::log(state, event))
        .collect()
}

fn carry_out(state: &State, said: Seq, text: &str) -> Vec<Event> {
    let mut events = Vec::new();
    let mut numbering = Numbering::new(state);
    let mut specification = Specification::default();
    let mut withdrawn = Vec::new();
    let mut has_more = false;
    // A new requirement whose number is taken gets another, and the lines about it must follow.
    let mut renumbered = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let meant = |id| renumbered.get(&id).cloned().unwrap_or(id);
        match orders::parse(line) {
            Some(Order::Add(Some(id), text)) if is_listed_as(state, &id, text) => {}
            Some(Order::Add(wanted, text)) => {
                let id = numbering.take(wanted.clone());
                renumbered.extend(wanted.map(|wanted| (wanted, id.clone())));
                events.push(added(id, text, RequirementSource::Owner));
            }
            Some(Order::Withdraw(ids)) if ids.iter().all(|id| numbering.has(id)) => {
                withdrawn.extend(ids)
            }
            Some(Order::Check(id, command)) if numbering.has(&id) => {
                let check = Check::new(command.into(), CheckAuthor::Owner);
                specification.checks.push((meant(id), check));
            }
            Some(Order::Judged(id, why)) if numbering.has(&id) => {
                specification.judged.push((meant(id), why.into()));
            }
            _ => has_more = true,
        }
    }
    specification.files = removal_of_tests(state, &withdrawn);
    events.extend(
        withdrawn
            .into_iter()
            .map(|id| Event::RequirementWithdrawn { id }),
    );
    if specification != Specification::default() {
        events.push(Event::Specified(specification.into()));
    }
    events.push(Event::OwnerHeeded { said, has_more });
    events
}

fn is_listed_as(state: &State, id: &RequirementId, text: &str) -> bool {
    let listed = state.proof.requirement(id);
    listed.is_some_and(|listed| {
        listed
            .spec
            .text
            .split_whitespace()
            .eq(text.split_whitespace())
    })
}

/// qa's tests of what is no longer wanted would fail the suite for ever.
fn removal_of_tests(state: &State, withdrawn: &[RequirementId]) -> Vec<Change> {
    let mut removals = Vec::new();
    for (path, file) in state.proof.files.iter().filter(|(_, file)| file.is_new) {
        let needs_it = |check: &Check| {
            names_file(&check.command, path) || check.held_back_files.contains(path)
        };
        let requirements = state.proof.requirements.iter();
        let users: Vec<_> = requirements
            .filter(|known| known.checks.iter().any(needs_it))
            .collect();
        if !users.is_empty() && users.iter().all(|known| withdrawn.contains(&known.spec.id)) {
            removals.push(Change {
                path: path.clone(),
                before: file.change.after.clone(),
                after: None,
            });
        }
    }
    removals
}
