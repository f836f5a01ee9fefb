//! Small pieces that several screens use.

use maud::{Markup, html};
use serde::Deserialize;

use crate::app::monitor::{MorningItem, RunOverview};
use crate::events::backlog::RequirementStatus;
use crate::events::{ItemNumber, Money, ProofStatus, RunId, Time};
use crate::kernel::backlog::ItemStatus;
use crate::projections::html::{Colour, evidence, pill};
use crate::projections::words::{self, short_number};
use crate::text::list;

/// More requirements than this are only counted.
const MAX_DOTS: usize = 12;

/// A path or a query that holds nothing of use.
#[derive(Deserialize)]
pub struct Nothing {}

/// Which changes in the project make a screen load again.
pub enum Follows<'a> {
    Everything,
    /// The backlog's, and this run's events.
    Events(Option<&'a RunId>),
    /// Also its clocks and its streaming text.
    EveryMoment(Option<&'a RunId>),
}

/// The root of a screen. Between two of the same `name`, the page keeps its scrolling and its focus.
pub fn screen(name: &str, title: &str, follows: Follows, content: Markup) -> Markup {
    let (follows, run) = match follows {
        Follows::Everything => ("everything", None),
        Follows::Events(run) => ("events", run),
        Follows::EveryMoment(run) => ("moments", run),
    };
    html! {
        div class={ "screen " (name) } data-title=(title) data-follows=(follows) data-run=[run] { (content) }
    }
}

pub fn item_status(entry: &MorningItem) -> Markup {
    let status = entry.item.status;
    match status {
        _ if entry.needs_owner() => pill(Colour::Warn, ItemStatus::NeedsYou.name()),
        ItemStatus::Running if entry.live.is_some() => running(),
        ItemStatus::Running => pill(Colour::Idle, "paused"),
        ItemStatus::Ready => pill(Colour::Good, status.name()),
        ItemStatus::Accepted => pill(Colour::Plain, status.name()),
        ItemStatus::Failed => pill(Colour::Bad, status.name()),
        _ => pill(Colour::Idle, status.name()),
    }
}

pub fn run_status(run: &RunOverview) -> Markup {
    if run.is_live && run.waits_for_owner() {
        pill(Colour::Warn, ItemStatus::NeedsYou.name())
    } else if run.status == "running" {
        running()
    } else {
        pill(run.colour, &run.status)
    }
}

fn running() -> Markup {
    html! { span.pill.plain.at-work { "running" } }
}

/// A mark for each requirement, and then `2 proven, 1 judged`.
pub fn evidence(requirements: &[RequirementStatus]) -> Markup {
    let counts = ProofStatus::ALL.into_iter().filter_map(|status| {
        let those = requirements
            .iter()
            .filter(|required| required.status == status);
        let number = those.count();
        (number > 0).then(|| format!("{number} {}", status.name().replace('_', "-")))
    });
    html! {
        span.evidence {
            @if (1..=MAX_DOTS).contains(&requirements.len()) {
                span.dots aria-hidden="true" {
                    @for required in requirements { i class=(evidence::colour(required.status)) {} }
                }
            }
            (list(counts))
        }
    }
}

/// `item 2` or `items 2, 4`.
pub fn items(numbers: &[ItemNumber]) -> String {
    let word = if numbers.len() == 1 { "item" } else { "items" };
    format!("{word} {}", list(numbers))
}

/// In money where that is known, and else in tokens. Empty if nothing is spent.
pub fn cost(tokens: u64, dollars: Option<f64>) -> String {
    match dollars {
        _ if tokens == 0 => String::new(),
        Some(dollars) if dollars > 0.0 => Money::from_dollars(dollars).to_string(),
        _ => format!("{} tokens", short_number(tokens)),
    }
}

/// A figure, with a bar for the share of its limit that is gone.
pub fn gauge(name: &str, value: &str, limit: Option<&str>, share: Option<f64>) -> Markup {
    html! {
        div.gauge {
            span.muted { (name) }
            p { b { (value) } @if let Some(limit) = limit { " " span.muted { "of " (limit) } } }
            @if let Some(share) = share {
                progress.warn[share >= 0.9] value=(format!("{:.3}", share.min(1.0))) aria-label=(name) {}
            }
        }
    }
}

/// The script puts these into the owner's time zone.
pub fn date(at: Time) -> Markup {
    html! { time data-show="date" datetime=(at) { (words::date(at)) } }
}

pub fn clock(at: Time) -> Markup {
    html! { time data-show="clock" datetime=(at) { (words::clock(at)) } }
}

/// The key that presses a button, shown in it.
pub fn key(key: &str) -> Markup {
    html! { " " kbd aria-hidden="true" { (key) } }
}

/// With a capital letter, unless it begins with a path, an address or the like.
pub fn sentence(text: &str) -> String {
    let mut sentence = text.to_owned();
    let first_word = text
        .split(' ')
        .next()
        .unwrap_or_default()
        .trim_end_matches([',', ':']);
    let is_plain = first_word.bytes().all(|byte| byte.is_ascii_lowercase());
    if let Some(first) = sentence.get_mut(..1).filter(|_| is_plain) {
        first.make_ascii_uppercase();
    }
    sentence
}
