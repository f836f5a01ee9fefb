//! What a run may still spend, in tokens, money and time.

use super::phase::Lifecycle;
use super::spending::Spend;
use super::state::State;
use crate::events::{Call, Model, Money, Prompt, Resource, RunEnd, Status, Usage};
use crate::kernel::task::TaskPhase;
use crate::text::duration;

/// A reply shorter than this is not worth a call.
const MIN_OUTPUT_TOKENS: u64 = 256;

/// What is left of the budget once every call in flight has cost its most.
pub struct RemainingBudget<'a> {
    state: &'a State,
    /// What is spent, and what is reserved.
    committed: Spend,
    has_call_in_flight: bool,
}

/// Whether the budget can bear a call.
pub enum Allowance {
    Granted {
        input_tokens: u64,
        output_tokens: u64,
    },
    /// A call in flight will probably return part of its reservation.
    Wait,
    /// What has run out, and that in words.
    Spent(Resource, String),
}

/// How long a reply one limit leaves room for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Room {
    output_tokens: u64,
    /// What to say if that is too little.
    if_spent: String,
    resource: Resource,
}

impl<'a> RemainingBudget<'a> {
    pub fn new(state: &'a State) -> Self {
        let mut budget = Self {
            state,
            committed: state.spending.total,
            has_call_in_flight: false,
        };
        for call in state.open_requests().filter_map(|open| open.effect.call()) {
            budget.reserve(call);
        }
        budget
    }

    pub fn reserve(&mut self, call: &Call) {
        self.committed.add(Spend::reserved_for(call));
        self.has_call_in_flight = true;
    }

    pub fn allow(&self, prompt: &Prompt) -> Allowance {
        let model = &prompt.model;
        let percent = self.state.spending.expected_percent(model);
        let input_tokens = prompt
            .estimated_tokens()
            .saturating_mul(percent)
            .div_ceil(100);
        let grant = |output_tokens| Allowance::Granted {
            input_tokens,
            output_tokens,
        };
        let rooms = [
            self.room_in_tokens(input_tokens),
            self.room_in_money(input_tokens, model),
        ];
        let Some(room) = rooms.into_iter().flatten().min() else {
            return grant(model.max_output_tokens);
        };
        if room.output_tokens >= model.max_output_tokens {
            grant(model.max_output_tokens)
        } else if self.has_call_in_flight {
            Allowance::Wait
        } else if room.output_tokens >= MIN_OUTPUT_TOKENS {
            grant(room.output_tokens)
        } else {
            Allowance::Spent(room.resource, room.if_spent)
        }
    }

    fn room_in_tokens(&self, input_tokens: u64) -> Option<Room> {
        let limit = self.state.settings.budget.max_tokens?;
        let spent = self.state.spending.total.tokens;
        let left = limit.saturating_sub(self.committed.tokens);
        Some(Room {
            output_tokens: left.saturating_sub(input_tokens),
            resource: Resource::Tokens,
            if_spent: format!(
                "{spent} of {limit} tokens are spent, and the next call needs more than is left"
            ),
        })
    }

    fn room_in_money(&self, input_tokens: u64, model: &Model) -> Option<Room> {
        let limit = Money::from_dollars(self.state.settings.budget.max_cost?);
        let Some(price) = model.price else {
            let name = &model.name;
            return Some(Room {
                output_tokens: 0,
                resource: Resource::Money,
                if_spent: format!(
                    "model {name} has no known price, so the cost limit cannot be kept"
                ),
            });
        };
        let mut needed = price.of(&Usage {
            input_tokens,
            ..Usage::default()
        });
        needed += self.committed.cost;
        let output_tokens = match limit.0.checked_sub(needed.0) {
            None => 0,
            Some(_) if price.output == Money(0) => u64::MAX,
            Some(left) => left.saturating_mul(1_000_000) / price.output.0,
        };
        let spent = self.state.spending.total.cost;
        Some(Room {
            output_tokens,
            resource: Resource::Money,
            if_spent: format!(
                "{spent} of {limit} is spent, and the next call needs more than is left"
            ),
        })
    }
}

impl State {
    /// What is spent, with the most that the calls in flight may cost.
    pub fn committed_spend(&self) -> Spend {
        RemainingBudget::new(self).committed
    }

    /// What the next call lacks, if the budget in tokens or money cannot bear it.
    pub fn lacking_resource(&self) -> Option<Resource> {
        let budget = RemainingBudget::new(self);
        self.tasks.values().find_map(|task| match &task.phase {
            TaskPhase::Calling(prompt)
                if let Allowance::Spent(resource, _) = budget.allow(prompt) =>
            {
                Some(resource)
            }
            _ => None,
        })
    }
}

/// How long the run may still go on.
pub fn time_left_ms(state: &State) -> Option<u64> {
    let limit_ms = state.settings.budget.max_time_s?.saturating_mul(1000);
    Some(limit_ms.saturating_sub(state.spending.active_ms))
}

/// The end that is due at once, whatever is under way: a stop, a halt, or the time limit.
pub fn due_end(state: &State) -> Option<RunEnd> {
    match &state.lifecycle {
        Lifecycle::Stopping => Some(RunEnd::stopped()),
        Lifecycle::Halting(end) => Some(end.clone()),
        Lifecycle::Running | Lifecycle::FinishingTasks if time_left_ms(state) == Some(0) => {
            let limit = duration(state.settings.budget.max_time_s?.saturating_mul(1000));
            let cause = format!("the time limit of {limit} is reached");
            Some(RunEnd::new(Status::BudgetSpent, cause))
        }
        Lifecycle::Running | Lifecycle::FinishingTasks | Lifecycle::Ended(_) => None,
    }
}
