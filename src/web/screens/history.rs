//! A run's past: its events in a list, and beside that the one that is picked.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;

use super::event::{self, HistoryQuery};
use super::forms::{self, Dialog};
use super::live;
use super::parts::{Nothing, key};
use super::subject::{self, Address, Named, Tab};
use crate::app::monitor::{EventPage, Monitor, RunReader, Subject};
use crate::events::Seq;
use crate::kernel::{Fate, Number};
use crate::projections::html::{Colour, clean, metric, panel, pill, prose};
use crate::projections::views::dashboard::Mark;
use crate::projections::views::experiments::Experiments;
use crate::projections::words::with_commas;

/// How many events are listed on each side of the one that is picked.
const NEIGHBOURS: usize = 60;

pub fn render(monitor: &Monitor, Named { name }: Named, query: HistoryQuery) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    let content = match &subject.dir {
        Some(run) => monitor.with_run(run, |reader| of_run(&subject, reader, query)),
        None => html! { p.empty { "It has not begun, so it has no history." } },
    };
    subject::frame(monitor, &subject, Tab::History, content)
}

/// The chart of who worked when, which is large and so is loaded only when it is opened.
pub fn activity(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    let address = Address::of(&subject);
    let lanes = monitor.with_run(subject.require_run()?, |reader| {
        reader.activity.lanes(reader.state(), &address)
    });
    Ok(lanes.unwrap_or_else(|| html! { p.muted { "No call or command has ended yet." } }))
}

fn of_run(subject: &Subject, reader: &RunReader, mut query: HistoryQuery) -> Markup {
    let address = Address::of(subject);
    let state = reader.state();
    let at = picked(reader, &query);
    query.at = Some(at);
    let page = reader.events(&query.filter(), at, NEIGHBOURS, NEIGHBOURS + 1);
    html! {
        div #charts {
            (panel("Metric", metric::render(state, &address)))
            (experiment(reader, &query.stage))
            details.panel.activity {
                summary { h2 { "Who worked when" } }
                div data-load={ "/views" (address.0) "/activity" } { p.muted { "Loading…" } }
            }
        }
        (controls(reader, &page, at, &query))
        div.halves.browser #browser {
            section.panel aria-label="Events" { (list(&page, at, &query)) }
            section.panel.picked aria-label="The event that is picked" { (event::render(reader, at, &query)) }
        }
        (fork(subject, reader, at))
    }
}

/// The event that the address names, or else the latest that its filter admits.
fn picked(reader: &RunReader, query: &HistoryQuery) -> Seq {
    let last = reader.state().seq;
    let filter = query.filter();
    let latest = || reader.events(&filter, last.next(), 1, 0).events.pop();
    let first = || reader.events(&filter, Seq(0), 0, 1).events.pop();
    match query.at {
        Some(at) => at.min(last).max(Seq(1)),
        None if query.stage.is_empty() => latest().map_or(last, |entry| entry.line.seq),
        // What a stage has committed says the most about it.
        None => {
            let all = reader.events(&filter, Seq(0), 0, usize::MAX).events;
            let commit = all.into_iter().rfind(|entry| entry.mark == Mark::Committed);
            commit.or_else(first).map_or(last, |entry| entry.line.seq)
        }
    }
}

fn experiment(reader: &RunReader, stage: &str) -> Markup {
    let all = Experiments::of(reader.state()).experiments;
    let Some(tried) = all.iter().rfind(|tried| *tried.task.stage == *stage) else {
        return html! {};
    };
    let colour = if tried.fate == Fate::Kept {
        Colour::Good
    } else {
        Colour::Idle
    };
    let body = html! {
        p.standing {
            (pill(colour, &tried.fate.to_string()))
            @if let Some(value) = tried.metric { b { (Number(value)) } }
            span { (prose(&tried.result)) }
        }
        @for text in [tried.question.as_ref(), Some(&tried.hypothesis), tried.finding.as_ref()].into_iter().flatten() {
            p.words { (prose(text)) }
        }
    };
    panel(&format!("Experiment {}", tried.label), Some(body))
}

fn controls(reader: &RunReader, page: &EventPage, at: Seq, query: &HistoryQuery) -> Markup {
    let state = reader.state();
    let seqs = || page.events.iter().map(|entry| entry.line.seq);
    let steps = [
        (seqs().rfind(|seq| *seq < at), "Previous", "k"),
        (seqs().find(|seq| *seq > at), "Next", "j"),
    ];
    html! {
        div.panel.controls #controls {
            form.scrubber data-get {
                @for (seq, label, shortcut) in steps {
                    a.button id={ "step-" (shortcut) } href=[seq.map(|seq| query.at(seq))] aria-disabled=[seq.is_none().then_some("true")]
                        data-key=(shortcut) aria-keyshortcuts=(shortcut) { (label) (key(shortcut)) }
                }
                input #scrubber type="range" name="at" min="1" max=(state.seq) value=(at) aria-label="Event";
                span.muted { (with_commas(at.0)) " of " (with_commas(state.seq.0)) }
                (forms::opener("fork", "", html! { "Fork from here" }, "f"))
            }
            form.filters data-get data-without="at" role="search" {
                input type="search" name="search" value=(query.search) placeholder="Search the events" aria-label="Search the events"
                    data-key="/" autocomplete="off";
                select name="agent" aria-label="Agent" {
                    option value="" { "All agents" }
                    @for agent in state.spending.by_agent.keys() {
                        option selected[**agent == query.agent] { (agent) }
                    }
                }
                label.choice { input type="checkbox" name="setbacks" value="true" checked[query.setbacks]; "Only setbacks" }
                @if !query.stage.is_empty() {
                    a.button href=(query.without_stage()) { "Stage " (clean(&query.stage)) " ×" span.unseen { ": show all stages" } }
                }
            }
        }
    }
}

fn list(page: &EventPage, at: Seq, query: &HistoryQuery) -> Markup {
    let more = |number: usize, which: &str, from: Option<Seq>| {
        html! {
            @if let Some(seq) = from.filter(|_| number > 0) {
                p.more { a href=(query.at(seq)) { (with_commas(number as u64)) " " (which) } }
            }
        }
    };
    // A step of the harness's own has no line, so the line after it stands for it.
    let shown = page
        .events
        .iter()
        .map(|entry| entry.line.seq)
        .find(|seq| *seq >= at);
    html! {
        div.event-list {
            @if page.events.is_empty() { p.empty { "No event matches." } }
            (more(page.earlier, "earlier", page.events.first().map(|entry| entry.line.seq)))
            ol.events #events {
                @for entry in &page.events {
                    @let seq = entry.line.seq;
                    (live::line(entry, Some(query.at(seq)), Some(seq) == shown))
                }
            }
            (more(page.later, "later", page.events.last().map(|entry| entry.line.seq)))
        }
    }
}

fn fork(subject: &Subject, reader: &RunReader, at: Seq) -> Markup {
    let dialog = Dialog {
        id: "fork",
        title: &format!("Fork from event {at}"),
        route: &format!("/api/runs/{}/fork", subject.name()),
        body: json!({ "at": at }),
        submit: "Fork",
        then: forms::TO_NEW_RUN,
        ..Dialog::default()
    };
    dialog.with(html! {
        p.muted {
            "A new run goes on from there, with the files and the conversation as they were. This one stays as it is. "
            @if reader.run().project().worktree_run().is_some() { "The fork gets a worktree of its own, outside the backlog." }
            @else { "Your checkout is switched to the fork's branch." }
            " Its budget counts what had been spent by then."
        }
        (forms::text_area("What should go otherwise?", "It leads the fork's first prompt"))
        div.fields { (forms::budget()) }
    })
}
