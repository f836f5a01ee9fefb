//! Each requirement, with what its checks printed before the work and after it.

use maud::{Markup, html};

use super::attachments::{output, pictures};
use super::markup::{Colour, clean, panel, pill, prose};
use super::summary;
use crate::events::{ProofStatus, RunResult};
use crate::kernel::State;
use crate::projections::reports::postmortem;
use crate::projections::views::receipt::{Receipt, ReceiptCheck, ReceiptGate, ReceiptRequirement};
use crate::projections::words;
use crate::text::list;

/// With more requirements, only those that fall short begin open.
const MAX_OPEN: usize = 5;

pub fn colour(status: ProofStatus) -> Colour {
    match status {
        ProofStatus::Proven => Colour::Good,
        ProofStatus::SelfTested | ProofStatus::Judged => Colour::Plain,
        ProofStatus::Unmet => Colour::Bad,
        ProofStatus::Unproven => Colour::Idle,
    }
}

/// Nothing, unless the run is autoresearch.
pub fn research(state: &State) -> Markup {
    html! { @for section in postmortem::research(state) { (summary::section(&section)) } }
}

/// Nothing, for a run with neither a requirement nor a gate.
pub fn render(receipt: &Receipt) -> Markup {
    let are_few = receipt.requirements.len() <= MAX_OPEN;
    let body = html! {
        @for required in &receipt.requirements {
            (requirement(required, are_few || !required.status.is_met()))
        }
        @if let Some(gate) = &receipt.gate { (suite(gate)) }
        @if let Some(gate) = &receipt.chiefs_gate {
            details.claim open[gate.failure.is_some()] {
                summary data-stop {
                    (verdict(gate.on_commit.as_ref().map(|_| gate.failure.is_none())))
                    span { "The chief's gate" }
                }
                (check(gate))
            }
        }
        @if let Some(command) = &receipt.how_to_run {
            p.claim.brief { span.muted { "Try it" } span { code { (clean(command)) } } }
        }
    };
    let title = if receipt.requirements.is_empty() {
        "Evidence"
    } else {
        "Requirements"
    };
    panel(title, (!body.0.is_empty()).then_some(body))
}

fn requirement(required: &ReceiptRequirement, is_open: bool) -> Markup {
    let mut failures = required
        .checks
        .iter()
        .filter_map(|tried| tried.failure.as_deref());
    let checks_say_why = required.status == ProofStatus::Proven
        || failures.any(|failure| required.reason.contains(failure));
    html! {
        details.claim id={ "requirement-" (required.id) } open[is_open] {
            summary data-stop {
                (pill(colour(required.status), required.status.name()))
                span { b { (required.id) } " " (prose(&required.text)) }
            }
            @if !checks_say_why { p.muted { (prose(&required.reason)) } }
            @if let Some(why) = required.judged.as_ref().filter(|_| required.status != ProofStatus::Judged) {
                p.muted { "No command can show it: " (prose(why)) }
            }
            @if !required.tests.is_empty() {
                p.muted { "It rests on the builder's tests: " code { (clean(list(&required.tests))) } }
            }
            @for tried in &required.checks { (check(tried)) }
        }
    }
}

fn suite(gate: &ReceiptGate) -> Markup {
    let not_run = format!("`{}` has not run on this tree", gate.command);
    html! {
        p.claim.brief {
            (verdict(gate.holds))
            span {
                (prose(gate.summary.as_deref().unwrap_or(&not_run)))
                small { "The gate, " (words::gate_source(gate.source)) }
            }
        }
    }
}

fn verdict(holds: Option<bool>) -> Markup {
    match holds {
        Some(true) => pill(Colour::Good, "holds"),
        Some(false) => pill(Colour::Bad, "fails"),
        None => pill(Colour::Idle, "not run"),
    }
}

fn check(check: &ReceiptCheck) -> Markup {
    let author: &str = check.author.into();
    html! {
        div.check {
            p.command {
                code { (clean(&check.command)) }
                span.muted {
                    "pinned by " (author)
                    @if !check.held_back_files.is_empty() { ", held back from builders" }
                }
            }
            (side("Before", check.on_base.as_ref()))
            (side("After", check.on_commit.as_ref()))
            @if let Some(failure) = &check.failure { p.failure.bad { (prose(failure)) } }
        }
    }
}

fn side(when: &str, result: Option<&RunResult>) -> Markup {
    html! {
        div.side {
            @if let Some(result) = result {
                @let passed = result.exit.is_success();
                p.result.good[passed].bad[!passed] {
                    b { (when) } span { (if passed { "passes" } else { "fails" }) ", " (result.exit) }
                }
                @if result.output.trim().is_empty() { p.muted { "It printed nothing." } }
                @else { (output(result.output.trim_end())) }
                (pictures(&result.screenshots))
            } @else {
                p.result.idle { b { (when) } span { "not run yet" } }
            }
        }
    }
}
