//! What the screens of one item or run share: its heading, its buttons and its tabs.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::parts::{self, Follows, key, sentence};
use super::{dialogs, forms, night};
use crate::app::monitor::{Monitor, MorningItem, Subject};
use crate::events::{Seq, StageId, TaskId};
use crate::kernel::METRIC_BASELINE;
use crate::kernel::backlog::ItemStatus;
use crate::projections::html::{Links, clean, prose};

/// The path of such a screen.
#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

/// One of those screens.
#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Review,
    Live,
    History,
}

/// The address of a subject's review. Its other screens are below that.
pub struct Address(pub String);

impl Address {
    pub fn of(subject: &Subject) -> Self {
        let kind = if subject.item.is_some() {
            "items"
        } else {
            "runs"
        };
        Self(format!("/{kind}/{}", subject.name()))
    }
}

impl Links for Address {
    fn row(&self, seq: Seq) -> Option<String> {
        Some(format!("{}/history?at={seq}", self.0))
    }

    fn task(&self, task: &TaskId) -> Option<String> {
        self.stage(&task.stage)
    }

    fn stage(&self, stage: &StageId) -> Option<String> {
        Some(format!("{}/history?stage={stage}", self.0))
    }

    fn metric_baseline(&self) -> Option<String> {
        self.stage(&StageId::new(METRIC_BASELINE))
    }
}

pub fn frame(monitor: &Monitor, subject: &Subject, tab: Tab, content: Markup) -> Result<Markup> {
    let morning = monitor.morning()?;
    let night = morning.night.as_ref();
    let title = match (&subject.item, &subject.run) {
        (Some(entry), _) => clean(&entry.item.title),
        (None, run) => run
            .as_ref()
            .map(|run| run.title.clone())
            .unwrap_or_default(),
    };
    let content = html! {
        header.heading #heading {
            (crumbs(subject, &morning.items))
            div.title-row {
                h1 { (title) }
                div.actions #commands {
                    @if let Some(item) = subject.item_number().filter(|_| subject.can.start) {
                        (night::start_button(item, night))
                    }
                    (buttons(subject))
                }
            }
            (standing(subject))
        }
        div #requests { (requests(subject)) }
        @if subject.run.is_some() { (tabs(subject, tab)) }
        div #content { (content) }
        div #dialogs {
            (dialogs::all(subject))
            @if subject.can.start { (night::dialogs(night)) }
        }
    };
    let run = subject.run.as_ref().map(|run| &run.run);
    let (name, follows) = match tab {
        _ if run.is_none() => ("review", Follows::Everything),
        Tab::Review => ("review", Follows::Events(run)),
        Tab::Live => ("live", Follows::EveryMoment(run)),
        Tab::History => ("history", Follows::Events(run)),
    };
    Ok(parts::screen(name, &title, follows, content))
}

fn crumbs(subject: &Subject, items: &[MorningItem]) -> Markup {
    let own = items
        .iter()
        .position(|entry| Some(entry.item.id) == subject.item_number());
    let (earlier, later) = items.split_at(own.unwrap_or(0));
    let waits =
        |entry: &&MorningItem| entry.needs_owner() || entry.item.status == ItemStatus::Ready;
    let next = later
        .iter()
        .skip(usize::from(own.is_some()))
        .chain(earlier)
        .find(waits);
    html! {
        p.crumbs {
            span {
                a href="/" { "Morning" } " / "
                (if subject.item.is_some() { "Item " } else { "Run " }) (subject.name())
            }
            @if let Some(next) = next {
                a href={ "/items/" (next.item.id) } data-key="]" aria-keyshortcuts="]" { "Next: item " (next.item.id) (key("]")) }
            }
        }
    }
}

fn buttons(subject: &Subject) -> Markup {
    let can = &subject.can;
    let route = |command: &str| format!("/api/runs/{}/{command}", subject.name());
    html! {
        @if can.stop { (forms::stop_button(&subject.name(), html! { "Stop" (key("t")) })) }
        @if can.resume { (forms::opener("resume", "primary", html! { "Resume" }, "g")) }
        @if can.verify { (forms::action(&route("verify"), &json!({}), html! { "Verify again" (key("v")) }, Some("v"))) }
        @if can.publish { (forms::opener("publish", "", html! { "Publish" }, "P")) }
        @if can.reject { (forms::opener("reject", "", html! { "Reject" }, "x")) }
        @if can.redo && subject.run.is_some() {
            (forms::opener("redo", "", html! { "Send back" span.number #comment-count data-keep {} }, "s"))
        }
        @if can.accept { (forms::opener("accept", "primary", html! { "Accept" }, "a")) }
    }
}

fn standing(subject: &Subject) -> Markup {
    let item = subject.item.as_ref().map(|entry| &entry.item);
    let run = subject.run.as_ref();
    let of_item =
        item.filter(|item| !item.reason.is_empty() && item.status != ItemStatus::NeedsYou);
    let in_doubt =
        item.filter(|item| item.status == ItemStatus::NeedsYou && item.questions.is_empty());
    let reason = of_item
        .or(in_doubt)
        .map(|item| &item.reason)
        .or(run.map(|run| &run.reason));
    let spent = item
        .map(|item| (item.tokens, item.cost))
        .or(run.map(|run| (run.tokens, run.cost)));
    let request = item.and_then(|item| item.pull_request.as_ref());
    // The forge names the address, and only one of the web's can be followed safely.
    let request = request.filter(|request| {
        request.url.starts_with("https://") || request.url.starts_with("http://")
    });
    html! {
        p.standing {
            @if let Some(entry) = &subject.item { (parts::item_status(entry)) }
            @else if let Some(run) = run { (parts::run_status(run)) }
            @if let Some(run) = run.filter(|run| !run.requirements.is_empty()) { (parts::evidence(&run.requirements)) }
            @if let Some((tokens, cost)) = spent.filter(|(tokens, _)| *tokens > 0) { span { (parts::cost(tokens, cost)) } }
            @if let Some(run) = run { span { "Began " (parts::date(run.started)) } }
            @if let Some(request) = request {
                a href=(request.url) target="_blank" rel="noreferrer" { "Pull request " (request.number) }
            }
        }
        @if let Some(reason) = reason.filter(|reason| request.is_none_or(|request| *request.url != ***reason)) {
            p.reason { (prose(&sentence(reason))) }
        }
    }
}

fn requests(subject: &Subject) -> Markup {
    let name = subject.name();
    match (&subject.item, &subject.run) {
        (Some(entry), _) if entry.live.is_none() => {
            let asked = Vec::from_iter(
                entry
                    .item
                    .questions
                    .iter()
                    .map(|question| sentence(question)),
            );
            html! { @if entry.needs_owner() && !asked.is_empty() { (forms::questions(&name, &asked)) } }
        }
        (_, Some(run)) if subject.can.say => forms::requests_of(&name, run),
        _ => html! {},
    }
}

fn tabs(subject: &Subject, shown: Tab) -> Markup {
    let Address(address) = Address::of(subject);
    let tabs = [
        (Tab::Review, "Review", "", "1"),
        (Tab::Live, "Live", "/live", "2"),
        (Tab::History, "History", "/history", "3"),
    ];
    html! {
        nav.tabs #tabs aria-label="Views of it" {
            @for (tab, name, path, shortcut) in tabs {
                a href={ (address) (path) } aria-current=[(tab == shown).then_some("page")]
                    data-key=(shortcut) aria-keyshortcuts=(shortcut) { (name) }
            }
        }
    }
}
