//! The night's spend against its budget, and starting or stopping it.

use maud::{Markup, html};
use serde_json::json;

use super::forms::{self, Dialog};
use super::parts::{gauge, key};
use crate::app::monitor::NightView;
use crate::events::backlog::{MAX_JOBS, NightEnd};
use crate::events::{ItemNumber, Money};
use crate::projections::words::short_number;
use crate::text::{count, duration};

pub fn panel(night: Option<&NightView>, can_start: bool) -> Markup {
    html! {
        section.panel.night aria-label="The night" {
            div.night-state {
                h2 { "The night" }
                p { (night.map_or("Has not begun".to_owned(), state)) }
            }
            @if let Some(night) = night { (gauges(night)) }
            div.actions {
                @if night.is_some_and(|night| night.is_at_work) {
                    (forms::opener("stop-night", "", html! { "Stop the night" }, "t"))
                } @else if can_start {
                    button.primary type="button" data-open="night" data-fill=(json!({ "items": "" }).to_string())
                        data-key="g" aria-keyshortcuts="g" aria-haspopup="dialog" { "Start the night" (key("g")) }
                }
            }
        }
    }
}

fn state(night: &NightView) -> String {
    let state = match night.end {
        _ if night.is_at_work => return format!("At work, with {}", count(night.jobs, "job")),
        None => "Has crashed",
        Some(NightEnd::Finished) => "Has finished",
        Some(NightEnd::PartFinished) => "Has worked on the items that you named",
        Some(NightEnd::Interrupted) => "Was interrupted",
        Some(NightEnd::BudgetSpent) => "Has reached its budget",
        Some(NightEnd::Stopped) => "Was stopped",
    };
    state.to_owned()
}

fn gauges(night: &NightView) -> Markup {
    let dollars = |amount| Money::from_dollars(amount).to_string();
    let seconds = |seconds: u64| duration(seconds.saturating_mul(1000));
    let cost = match night.cost {
        0.0 if night.has_unpriced_calls => "unknown".to_owned(),
        cost if night.has_unpriced_calls => format!("{}+", dollars(cost)),
        cost => dollars(cost),
    };
    let share = |spent: u64, limit: Option<u64>| limit.map(|limit| spent as f64 / limit as f64);
    html! {
        (gauge("Cost", &cost, night.max_cost.map(dollars).as_deref(), night.max_cost.map(|limit| night.cost / limit)))
        (gauge("Tokens", &short_number(night.tokens), night.max_tokens.map(short_number).as_deref(), share(night.tokens, night.max_tokens)))
        (gauge("Time", &seconds(night.time_s), night.max_time_s.map(seconds).as_deref(), share(night.time_s, night.max_time_s)))
    }
}

/// A night that is at work takes the item next. Otherwise one begins, for that item alone.
pub fn start_button(item: ItemNumber, night: Option<&NightView>) -> Markup {
    let label = html! { "Start" span.unseen { " item " (item) } };
    if night.is_some_and(|night| night.is_at_work) {
        return forms::action(
            "/api/night/start",
            &json!({ "items": [item] }),
            label,
            Some("g"),
        );
    }
    html! {
        button type="button" data-open="night" data-fill=(json!({ "items": item.to_string() }).to_string())
            data-key="g" aria-keyshortcuts="g" aria-haspopup="dialog" { (label) }
    }
}

pub fn dialogs(night: Option<&NightView>) -> Markup {
    let is_unfinished = night.is_some_and(|night| night.end != Some(NightEnd::Finished));
    let start = Dialog {
        id: "night",
        title: "Start the night",
        route: "/api/night/start",
        body: json!({}),
        submit: "Start",
        if_halted: Some(
            "The night's budget is spent. Give it a higher limit, or begin a new night.",
        ),
        ..Dialog::default()
    };
    let stop = Dialog {
        id: "stop-night",
        title: "Stop the night?",
        route: "/api/night/stop",
        submit: "Stop",
        body: json!({}),
        done: Some(forms::STOPPED),
        ..Dialog::default()
    };
    html! {
        (start.with(html! {
            p.muted {
                "The limits are for the whole night. "
                @if is_unfinished { "What you leave empty stays as the unfinished night had it." }
                @else { "What you leave empty is as your settings have it, and by default there is no limit." }
            }
            div.fields {
                (forms::budget())
                label.field { "Most for one item, in dollars" input name="item_cost" type="number" min="0.01" step="any"; }
                label.field { "Items at once" input name="jobs" type="number" min="1" max=(MAX_JOBS); }
                label.field { "Only these items" input name="items" data-numbers pattern="[0-9, ]*" placeholder="all" autocomplete="off"; }
            }
            label.choice { input type="checkbox" name="settings.commands.approve"; "Ask me before each command" }
            @if is_unfinished {
                label.choice { input type="checkbox" name="new"; "Begin a new night, with nothing spent" }
            }
        }))
        (stop.with(html! { p { "Its runs stop at once, and keep their work. They go on when you start it again." } }))
    }
}
