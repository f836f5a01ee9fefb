//! Budgets, retries and usage limits.

use super::script::*;
use super::sim::{MAX_OUTPUT_TOKENS, Sim};
use crate::events::{
    AgentName, Effect, Event, FailureKind, Money, ProviderName, Resumption, Role, Status,
};

#[test]
fn parallel_calls_cannot_overshoot() {
    let wide = || {
        let stages: Vec<_> = (0..8).map(|at| stage(&format!("s{at}"))).collect();
        let mut sim = Sim::new(flow(&stages), deliver);
        sim.output_tokens = MAX_OUTPUT_TOKENS;
        sim
    };
    for sim in [
        wide().set(|s| s.budget.max_tokens = Some(2500)),
        wide().set(|s| s.budget.max_cost = Some(0.025)),
    ] {
        let sim = sim.ends(Status::BudgetSpent);
        let spent = sim.state.spending.total;
        assert_eq!(spent.tokens, 2500);
        assert_eq!(spent.cost, Money::from_dollars(0.025));
        assert!(
            sim.calls[2].max_output_tokens < MAX_OUTPUT_TOKENS,
            "the last call gets a lower cap"
        );
        assert_eq!(
            sim.world.disk.files.len(),
            3,
            "what was paid for is carried out"
        );
    }
}

#[test]
fn a_spent_budget_holds_until_it_is_raised() {
    let sim = Sim::new(flow(&chain(20)), deliver)
        .set(|s| s.budget.max_tokens = Some(1000))
        .ends(Status::BudgetSpent);
    let calls = sim.calls.len();
    let sim = sim
        .restart(Resumption::SignedOff, 0)
        .ends(Status::BudgetSpent);
    assert_eq!(sim.calls.len(), calls);
    let sim = sim
        .set(|s| s.budget.max_tokens = Some(9000))
        .restart(Resumption::SignedOff, 0)
        .ends(Status::Done);
    assert_eq!(sim.calls.len(), 20);
}

#[test]
fn a_call_lost_in_a_crash_stays_charged() {
    let sim = Sim::new(flow(&chain(1)), deliver).until(|sim| {
        sim.state
            .open_requests()
            .any(|open| matches!(open.effect, Effect::Call(_)))
    });
    let spent = sim
        .restart(Resumption::Continued, HOUR)
        .ends(Status::Done)
        .state
        .spending
        .total;
    assert!(
        spent.calls == 2 && spent.tokens > MAX_OUTPUT_TOKENS + 100,
        "{spent:?}"
    );
}

#[test]
fn the_time_limit_counts_only_time_alive() {
    let sim = Sim::new(flow(&chain(9)), |ask| after(MINUTE, deliver(ask)))
        .set(|s| s.budget.max_time_s = Some(210));
    let sim = sim
        .until(|sim| sim.paths() == "s0")
        .restart(Resumption::Continued, HOUR)
        .ends(Status::BudgetSpent);
    assert_eq!(sim.paths(), "s0 s1 s2");
    assert_eq!(sim.state.spending.active_ms, 210_000);
}

fn waits(sim: &Sim) -> Vec<u64> {
    sim.calls
        .windows(2)
        .map(|pair| pair[1].at.ms_since(pair[0].at))
        .collect()
}

#[test]
fn retries_back_off_to_a_ceiling_and_honour_the_provider() {
    let model = |ask: &Ask| match ask.number {
        0..4 => failure(FailureKind::RateLimit, None),
        4 => failure(FailureKind::RateLimit, Some(ask.at.plus_ms(30_000))),
        _ => deliver(ask).into(),
    };
    let sim = Sim::new(flow(&chain(1)), model)
        .set(|s| s.provider_retry.max_backoff_s = 2.0)
        .ends(Status::Done);
    assert_eq!(waits(&sim), [500, 1000, 2000, 2000, 30_000]);
}

#[test]
fn a_bad_key_is_never_retried_and_the_run_can_go_on_later() {
    let model = |ask: &Ask| {
        if ask.number == 0 {
            failure(FailureKind::Setup, None)
        } else {
            deliver(ask).into()
        }
    };
    let sim = Sim::new(flow(&chain(1)), model).ends(Status::Interrupted);
    assert_eq!(sim.calls.len(), 1);
    sim.restart(Resumption::Continued, 0).ends(Status::Done);
}

#[test]
fn an_outage_that_outlasts_a_restart_is_no_loop() {
    let sim = Sim::new(flow(&chain(1)), |_| failure(FailureKind::Overload, None))
        .ends(Status::Interrupted);
    assert_eq!(
        sim.restart(Resumption::Continued, HOUR)
            .ends(Status::Interrupted)
            .rules(),
        []
    );
}

#[test]
fn a_usage_limit_is_waited_out_unless_there_is_a_fallback() {
    let sim = || {
        Sim::new(flow(&chain(1)), |ask| match ask.number {
            0 => failure(FailureKind::UsageWindow, Some(ask.at.plus_ms(5 * HOUR))),
            _ => deliver(ask).into(),
        })
    };
    assert_eq!(waits(&sim().ends(Status::Done)), [5 * HOUR]);
    let sim = sim()
        .set(|s| s.fallback = vec![ProviderName::new("spare")])
        .ends(Status::Done);
    assert_eq!(waits(&sim), vec![0]);
    assert_eq!(&*sim.calls[1].provider, "spare");
}

/// The first reply reports 400,000 input tokens for a tiny prompt. The second stage is qa's.
fn after_a_huge_report(qas_model: Option<&str>) -> Sim {
    let model = |ask: &Ask| Answer {
        input_tokens: (ask.number == 0).then_some(400_000),
        ..deliver(ask).into()
    };
    let stages = [stage("first"), stage("second").by("qa").needs("first")];
    let role = Role {
        name: AgentName::qa(),
        model: qas_model.map(Into::into),
        ..Role::default()
    };
    let sim = Sim::new(flow(&stages), model).set(|s| s.budget.max_tokens = Some(750_000));
    let role = role.into();
    sim.until(|_| true)
        .owner(Event::RoleCast { by: None, role })
}

#[test]
fn a_model_that_counts_more_than_the_estimate_is_reserved_more() {
    let sim = after_a_huge_report(None).ends(Status::BudgetSpent);
    assert_eq!(sim.called(), "first");
}

#[test]
fn one_models_count_says_nothing_of_another() {
    after_a_huge_report(Some("other")).ends(Status::Done);
}

#[test]
fn the_input_of_a_whole_session_says_nothing_of_the_next_prompt() {
    let model = |ask: &Ask| Answer {
        input_tokens: (ask.number == 0).then_some(400_000),
        ..deliver(ask).into()
    };
    let mut sim = Sim::new(flow(&chain(2)), model).set(|s| s.budget.max_tokens = Some(750_000));
    sim.native_tools = true;
    sim.ends(Status::Done);
}

#[test]
fn an_outage_of_hours_is_waited_out() {
    for (kind, takes_ms) in [
        (FailureKind::Overload, 0),
        (FailureKind::Silence, 10 * MINUTE),
    ] {
        let mut began = None;
        let model = move |ask: &Ask| match ask.at.ms_since(*began.get_or_insert(ask.at)) {
            0 => (write("first", 1) + &run("true")).into(),
            elapsed if elapsed < 4 * HOUR => Answer {
                takes_ms,
                ..failure(kind, None)
            },
            _ => deliver(ask).into(),
        };
        let sim = Sim::new(flow(&chain(1)), model).ends(Status::Done);
        assert_eq!((&*sim.paths(), sim.rules()), ("first s0", vec![]));
    }
}

#[test]
fn giving_up_on_a_provider_keeps_the_stages_turns() {
    let model = |ask: &Ask| match ask.number {
        0 => (write("first", 1) + &run("true")).into(),
        1..4 => failure(FailureKind::Overload, None),
        _ => deliver(ask).into(),
    };
    let sim = Sim::new(flow(&chain(1)), model).set(|s| s.provider_retry.max_retries = 2);
    let sim = sim
        .ends(Status::Interrupted)
        .restart(Resumption::SignedOff, HOUR);
    assert_eq!(sim.ends(Status::Done).paths(), "first s0");
}

#[test]
fn a_call_that_gave_no_reply_is_charged_its_bill() {
    for kind in [
        FailureKind::EmptyReply,
        FailureKind::Refused,
        FailureKind::Overload,
    ] {
        let model = move |_: &Ask| {
            let mut answer = failure(kind, None);
            answer.result = answer
                .result
                .map_err(|failure| failure.billed(crate::events::Bill::Unknown));
            answer
        };
        let stages: Vec<_> = (0..8).map(|at| stage(&format!("s{at}"))).collect();
        let sim = Sim::new(flow(&stages), model).set(|s| s.budget.max_tokens = Some(2500));
        let sim = sim.ends(Status::BudgetSpent);
        let billed: u64 = sim.calls.iter().map(|ask| ask.max_output_tokens).sum();
        assert!(billed <= 2500, "{kind:?}: {billed}");
    }
}
