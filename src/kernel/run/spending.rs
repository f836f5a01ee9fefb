//! What a run has spent.

use std::collections::BTreeMap;

use crate::events::{
    Acting, AgentName, Bill, Call, CallOutcome, Envelope, Event, FailureKind, Model, Money,
    Outcome, ProviderName, Text, Time, Usage,
};
use crate::kernel::task::OpenRequest;

/// The run's accounts, across all agents, retries and resumes.
#[derive(Clone, Debug, Default)]
pub struct Spending {
    pub total: Spend,
    pub by_agent: BTreeMap<AgentName, Spend>,
    /// Time alive. Downtime and pauses between runs are not in it.
    pub active_ms: u64,
    /// For each model, the most input tokens that it has counted per hundred that clk estimated.
    worst_estimates: BTreeMap<(ProviderName, Text), u64>,
}

/// What some calls have cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub calls: u32,
    pub tokens: u64,
    pub cost: Money,
    /// Calls whose cost is unknown, and so missing from `cost`.
    pub unpriced: u32,
    pub answering_ms: u64,
}

impl Spend {
    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.cost += other.cost;
        self.unpriced += other.unpriced;
        self.answering_ms += other.answering_ms;
    }

    fn of(call: &Call, usage: &Usage) -> Self {
        let listed_cost = call.prompt.model.price.map(|price| price.of(usage));
        let cost = usage.cost.or(listed_cost);
        Self {
            calls: 1,
            tokens: usage.total(),
            cost: cost.unwrap_or_default(),
            unpriced: u32::from(cost.is_none() && usage.total() > 0),
            answering_ms: 0,
        }
    }

    /// The most that a call can cost.
    pub(super) fn reserved_for(call: &Call) -> Self {
        Self::of(call, &reservation(call))
    }

    /// The cost in words. Unknown is not zero.
    pub fn cost_text(&self) -> String {
        if self.unpriced == 0 {
            self.cost.to_string()
        } else if self.cost == Money(0) {
            "cost unknown".to_owned()
        } else {
            format!("at least {}", self.cost)
        }
    }
}

fn reservation(call: &Call) -> Usage {
    Usage {
        input_tokens: call.reserved_input_tokens,
        output_tokens: call.max_output_tokens,
        ..Usage::default()
    }
}

fn key(model: &Model) -> (ProviderName, Text) {
    (model.provider.clone(), model.name.clone())
}

impl Spending {
    /// Counts the time from the event before, at `since`, to this one.
    pub fn pass_time(&mut self, since: Time, envelope: &Envelope) {
        let alive_until = match &envelope.event {
            Event::RunStarted(_) => return,
            event if event.needs_no_live_run() => return,
            Event::Resumed { last_alive, .. } => envelope.at.min(*last_alive),
            _ => envelope.at,
        };
        self.active_ms += alive_until.ms_since(since);
    }

    /// With no `outcome`, the call was cancelled. What the provider may have billed stays charged.
    pub fn charge(&mut self, request: &OpenRequest, outcome: Option<&Outcome>, now: Time) {
        let Some(call) = request.effect.call() else {
            return;
        };
        let usage = match outcome {
            Some(Outcome::Agent(CallOutcome::Replied(reply))) => {
                self.learn_from(call, &reply.usage);
                reply.usage
            }
            _ if was_never_sent(request, now) => return,
            Some(Outcome::Agent(CallOutcome::CallFailed(failure))) => match failure.bill {
                Some(Bill::Reported(usage)) => usage,
                Some(Bill::Unknown) => reservation(call),
                // A log of the first release has no bills, and charged only the prompt for this.
                None if failure.kind == FailureKind::EmptyReply => Usage {
                    output_tokens: 0,
                    ..reservation(call)
                },
                None if failure.kind.may_be_billed() => reservation(call),
                None => Usage::default(),
            },
            _ => reservation(call),
        };
        let spend = Spend {
            answering_ms: request.worked_ms(now),
            ..Spend::of(call, &usage)
        };
        self.total.add(spend);
        self.by_agent
            .entry(call.agent.clone())
            .or_default()
            .add(spend);
    }

    /// The input tokens to expect of `model`, per hundred that clk estimates.
    pub(super) fn expected_percent(&self, model: &Model) -> u64 {
        let worst = self.worst_estimates.get(&key(model));
        worst.map_or(100, |worst| 100.max(*worst))
    }

    fn learn_from(&mut self, call: &Call, usage: &Usage) {
        let model = &call.prompt.model;
        // A program with tools reports the input of several requests, not of the prompt.
        if model.native_tools || model.acting == Acting::ProgramCalls {
            return;
        }
        let estimate = call.prompt.estimated_tokens().max(1);
        let percent = usage.input_tokens.saturating_mul(100).div_ceil(estimate);
        let worst = self.worst_estimates.entry(key(model)).or_default();
        *worst = percent.max(*worst);
    }
}

/// Whether the call was still waiting out its back-off.
fn was_never_sent(request: &OpenRequest, now: Time) -> bool {
    /// The lock is touched once a second, so a process may have lived this much longer.
    const UNSEEN_MS: u64 = 1000;
    let alive_until = match request.orphaned {
        Some(last_alive) => last_alive.plus_ms(UNSEEN_MS),
        None => now,
    };
    let not_before = request.effect.call().and_then(|call| call.not_before);
    not_before.is_some_and(|earliest| earliest > alive_until)
}
