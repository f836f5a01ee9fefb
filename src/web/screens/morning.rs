//! The first screen: every item, those that need the owner first.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;

use super::forms;
use super::parts::{self, Follows, Nothing, sentence};
use super::{night, runs};
use crate::app::backlog::Place;
use crate::app::monitor::{Monitor, Morning, MorningItem, NightView, RunKinds, Setup};
use crate::kernel::backlog::ItemStatus;
use crate::projections::html::{Colour, clean, diff, pill, prose};
use crate::text::list;

const LATEST_RUNS: usize = 8;

/// The lists of the screen, in their order.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    NeedsYou,
    Ready,
    Failed,
    Running,
    Paused,
    Waiting,
    Closed,
}

impl Group {
    fn of(entry: &MorningItem) -> Self {
        match entry.item.status {
            _ if entry.needs_owner() => Self::NeedsYou,
            ItemStatus::NeedsYou => Self::NeedsYou,
            ItemStatus::Ready => Self::Ready,
            ItemStatus::Failed => Self::Failed,
            ItemStatus::Running if entry.is_paused() => Self::Paused,
            ItemStatus::Running => Self::Running,
            ItemStatus::Waiting => Self::Waiting,
            ItemStatus::Accepted | ItemStatus::Rejected => Self::Closed,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::NeedsYou => "Waiting for you",
            Self::Ready => "Ready for review",
            Self::Failed => "Failed",
            Self::Running => "Under way",
            Self::Paused => "Paused",
            Self::Waiting => "Queued",
            Self::Closed => "Accepted or rejected",
        }
    }
}

pub fn render(monitor: &Monitor, _: Nothing, _: Nothing) -> Result<Markup> {
    let morning = monitor.morning()?;
    let others = monitor.runs(None, LATEST_RUNS, RunKinds::OutsideBacklog)?;
    let setup = monitor.setup();
    let night = morning.night.as_ref();
    let is_new = morning.items.is_empty() && others.runs.is_empty();
    let folder = monitor.project.root().file_name().unwrap_or_default();
    let title = if is_new {
        "What should be built?".to_owned()
    } else {
        headline(&morning)
    };
    let can_start = morning.items.iter().any(|entry| entry.item.can_start);

    let content = html! {
        header.heading { p.muted { (clean(folder.display())) } h1 { (title) } }
        @if is_new { (welcome()) }
        (warnings(&setup))
        @if !morning.items.is_empty() { (night::panel(night, can_start)) }
        (composer(&setup, is_new, !morning.items.is_empty()))
        @for entries in morning.items.chunk_by(|one, other| Group::of(one) == Group::of(other)) {
            (group(entries, night))
        }
        @if morning.items.is_empty() && !is_new && setup.can_have_backlog {
            section.group #no-items { h2 { "Backlog" } p.empty { "The backlog is empty. What you add waits here until you start the night." } }
        }
        @if !others.runs.is_empty() {
            section.group #other-runs {
                h2 { "Runs outside the backlog" }
                (runs::rows(&others.runs))
                @if others.older > 0 { p.more { a href="/runs" { "All runs" } } }
            }
        }
        @if is_new { (steps()) }
        div #dialogs { (night::dialogs(night)) }
    };
    Ok(parts::screen(
        "morning",
        &title,
        Follows::Everything,
        content,
    ))
}

fn headline(morning: &Morning) -> String {
    let words = [
        (Group::NeedsYou, "waiting for you"),
        (Group::Ready, "ready for review"),
        (Group::Failed, "failed"),
        (Group::Running, "under way"),
        (Group::Paused, "paused"),
        (Group::Waiting, "queued"),
    ];
    let counts = words.into_iter().filter_map(|(group, words)| {
        let number = morning
            .items
            .iter()
            .filter(|entry| Group::of(entry) == group)
            .count();
        (number > 0).then(|| format!("{number} {words}"))
    });
    Some(list(counts.take(3)))
        .filter(|counts| !counts.is_empty())
        .unwrap_or("No open items".to_owned())
}

fn welcome() -> Markup {
    html! {
        p.lead { "Describe a feature or a fix. A team of agents pins checks for it, builds it on a branch, and shows you the proof here." }
    }
}

fn steps() -> Markup {
    html! {
        ol.steps #steps {
            li { b { "In the evening" } "Add a list of items, give the night a budget, and start it. You can close this page." }
            li { b { "Overnight" } "Each item gets a branch of its own, and checks that must fail before the work and pass after it." }
            li { b { "In the morning" } "Read the evidence and the diff. Accept an item, or comment on its lines and send it back." }
        }
    }
}

fn warnings(setup: &Setup) -> Markup {
    html! {
        @if let Some(error) = &setup.error {
            p.callout.bad #setup { b { "No run can begin. " } (prose(&sentence(&error.to_string()))) }
        } @else if setup.model.is_none() {
            p.callout.warn #setup {
                b { "No model is set up yet, " } "so a run would be a dry run that only commits stubs. Run "
                code { "clk setup" } " in a terminal, and then load this page again."
            }
        }
    }
}

fn composer(setup: &Setup, is_new: bool, has_items: bool) -> Markup {
    let has_backlog = setup.can_have_backlog;
    let build_now = json!({ "worktree": has_backlog });
    html! {
        form.composer.panel #composer data-post="/api/items" {
            div.inline {
                textarea name="text" rows=(if is_new { 4 } else { 1 }) required data-key="i" aria-keyshortcuts="i"
                    aria-label="What to build or change" placeholder="What to build or change, in your own words" {}
                div.actions {
                    @if has_backlog { button.primary[is_new] data-done="It is item {text}." { "Add to the backlog" } }
                    button.primary[!has_backlog] data-post="/api/runs" data-body=(build_now.to_string()) data-then=[forms::TO_NEW_RUN] { "Build it now" }
                }
            }
            details.options {
                summary { "Options" @if let Some(model) = &setup.model { span.muted { " · " (clean(model)) } } }
                div.fields {
                    (forms::setting("A command that must pass", "gate.command", "the project's tests"))
                    @if has_items {
                        label.field { "After these backlog items" input name="after" data-numbers pattern="[0-9, ]*" placeholder="none" autocomplete="off"; }
                    }
                    (forms::budget())
                }
                label.choice { input type="checkbox" name="settings.commands.approve"; "Ask me before each command" }
            }
            @if !has_backlog { p.muted { "A backlog needs a git branch with a commit. Until then, a run works in this folder." } }
        }
    }
}

fn group(entries: &[MorningItem], night: Option<&NightView>) -> Markup {
    let Some(group) = entries.first().map(Group::of) else {
        return html! {};
    };
    let heading = html! { h2 { (group.title()) " " span.number { (entries.len()) } } };
    let rows = html! {
        ul.rows {
            @for (place, entry) in entries.iter().enumerate() {
                @let moves = if group == Group::Waiting { moves(entries, place) } else { html! {} };
                (row(entry, night, moves))
            }
        }
    };
    let id = format!("group-{}", group as u8);
    html! {
        @if group == Group::Closed { details.group id=(id) { summary { (heading) } (rows) } }
        @else { section.group id=(id) { (heading) (rows) } }
    }
}

fn row(entry: &MorningItem, night: Option<&NightView>, moves: Markup) -> Markup {
    let item = &entry.item;
    let name = item.id.to_string();
    let tab = if entry.live.is_some() { "/live" } else { "" };
    let is_asking = item.status == ItemStatus::NeedsYou && !item.questions.is_empty();
    let reason = entry.live.as_ref().map_or(&item.reason, |run| &run.reason);
    html! {
        li.item id={ "item-" (name) } data-scope {
            span.id { (name) }
            div.what {
                a.title href={ "/items/" (name) (tab) } data-stop { (clean(&item.title)) }
                @if !is_asking && !reason.is_empty() { p.muted { (prose(&sentence(reason))) } }
                @if item.status == ItemStatus::Ready && !item.after.is_empty() { p.muted { "Built on " (parts::items(&item.after)) } }
                @if item.status == ItemStatus::NeedsYou && !is_asking { p.muted { "Send it back to have it built anew, or reject it." } }
            }
            div.facts {
                (parts::item_status(entry))
                span {
                    (parts::evidence(&item.requirements))
                    @if item.untested_changes > 0 { (pill(Colour::Warn, &format!("{} untested", item.untested_changes))) }
                }
                span { @if let Some(size) = item.size.filter(|size| size.files > 0) { (diff::size(size)) } }
                span.cost { (parts::cost(item.tokens, item.cost)) }
            }
            div.actions {
                (moves)
                @if entry.live.is_some() {
                    (forms::stop_button(&name, html! { "Stop" span.unseen { " item " (name) } }))
                } @else if item.can_start { (night::start_button(item.id, night)) }
            }
            @if let Some(run) = &entry.live { (forms::requests_of(&name, run)) }
            @if is_asking { (forms::questions(&name, &Vec::from_iter(item.questions.iter().map(|question| sentence(question))))) }
        }
    }
}

/// The buttons that swap a queued item with its neighbours.
fn moves(queue: &[MorningItem], place: usize) -> Markup {
    let id = queue[place].item.id;
    let before = |place: usize| queue.get(place).map(|other| Place::Before(other.item.id));
    let up = place.checked_sub(1).and_then(before);
    let down = (place + 1 < queue.len()).then(|| before(place + 2).unwrap_or(Place::Last));
    html! {
        @for (to, way, arrow, key) in [(up, "up", "↑", "K"), (down, "down", "↓", "J")] {
            form data-post={ "/api/items/" (id) "/move" } data-body=(json!({ "to": to }).to_string()) data-quiet {
                button.quiet id={ "move-" (id) "-" (way) } disabled[to.is_none()] data-key=(key)
                    aria-label={ "Move item " (id) " " (way) } { (arrow) }
            }
        }
    }
}
