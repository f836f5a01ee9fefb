//! A run as it happens: its agents, its stages, its log, the watchdog and the spend.

use anyhow::Result;
use maud::{Markup, html};

use super::forms;
use super::parts::{self, Nothing, gauge};
use super::subject::{self, Address, Named, Tab};
use crate::app::monitor::{EventFilter, LiveView, Monitor, RunReader, Subject};
use crate::kernel::State;
use crate::projections::html::{Colour, Links, graph, metric, panel, pill, prose, summary};
use crate::projections::views::dashboard::{
    AgentActivity, AgentCard, LogEntry, Tone, Topic, Total,
};
use crate::projections::views::timeline::Level;
use crate::projections::words::{short_number, stopwatch};
use crate::text::{abridged, duration};

/// The graph of a larger workflow comes after the rest of the screen.
const MAX_STAGES_AT_ONCE: usize = 200;
const LOG_LINES: usize = 80;
const MAX_LINE_BYTES: usize = 600;

pub fn render(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    let content = match &subject.dir {
        Some(run) => monitor.with_run(run, |reader| of_run(&subject, reader)),
        None => html! { p.empty { "It has not begun. Its agents will be here once it has." } },
    };
    subject::frame(monitor, &subject, Tab::Live, content)
}

fn of_run(subject: &Subject, reader: &RunReader) -> Markup {
    let address = Address::of(subject);
    let (state, view) = (reader.state(), reader.live_view());
    // The heading says how it has ended, and has the questions.
    let banners = view
        .banners
        .iter()
        .filter(|banner| !matches!(banner.topic, Topic::End | Topic::Question));
    html! {
        div #banners {
            @for banner in banners {
                p.callout.bad[banner.tone == Tone::Trouble].warn[banner.tone != Tone::Trouble] {
                    b { (parts::sentence(&banner.title.to_lowercase())) ". " } (prose(&banner.text))
                }
            }
        }
        section.panel.totals #totals aria-label="Totals" { (totals(&view.totals)) }
        section #agents aria-label="Agents" {
            @if view.agents.is_empty() { p.empty { "No agent has been cast yet." } }
            ul.agents { @for card in &view.agents { (agent(card)) } }
        }
        @if subject.can.say { (say(subject)) }
        div.halves #progress {
            div {
                (panel("Workflow", Some(workflow_or_its_place(state, &address))))
                (panel("Metric", metric::render(state, &address)))
                (panel("Watchdog", Some(watchdog(reader, &view))))
            }
            (panel("Log", Some(log(reader, &address))))
        }
        div #spend { (panel("Spend", summary::spend(&reader.activity, &reader.postmortem, state))) }
    }
}

fn workflow_or_its_place(state: &State, address: &Address) -> Markup {
    if state.stages.all().len() > MAX_STAGES_AT_ONCE {
        return html! { div data-load={ "/views" (address.0) "/graph?at=" (state.milestone) } {} };
    }
    graph::render(state, address)
        .unwrap_or_else(|| html! { p.muted { "It has no stages so far." } })
}

pub fn workflow(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    let draw = |reader: &mut RunReader| graph::render(reader.state(), &Address::of(&subject));
    Ok(monitor
        .with_run(subject.require_run()?, draw)
        .unwrap_or_default())
}

fn totals(totals: &[Total; 5]) -> Markup {
    let names = ["Time", "Tokens", "Cost", "Files", "Commits"];
    html! {
        @for (name, total) in names.into_iter().zip(totals) {
            (gauge(name, &total.amount, total.limit.as_deref(), total.share))
        }
    }
}

fn agent(card: &AgentCard) -> Markup {
    let is_working = card.activity == AgentActivity::Working;
    html! {
        li.agent.working[is_working] id={ "agent-" (card.place) } {
            header {
                h2 { (card.name) }
                @match card.activity {
                    AgentActivity::Working => span.pill.plain.at-work { "working" },
                    AgentActivity::Done => (pill(Colour::Good, "done")),
                    AgentActivity::Failed => (pill(Colour::Bad, "failed")),
                    AgentActivity::Idle => (pill(Colour::Idle, "idle")),
                }
            }
            p.muted.role { (card.role) }
            @if let Some(text) = &card.arriving { div.arriving { pre { (text) } } }
            @else { p.doing { (prose(&card.line)) } }
            footer.muted {
                span { (card.model) }
                span { (stopwatch(card.elapsed_ms)) " · " (short_number(card.tokens)) " tokens" }
            }
        }
    }
}

fn say(subject: &Subject) -> Markup {
    html! {
        form.panel.composer #say data-post={ "/api/runs/" (subject.name()) "/say" } data-done=(forms::TOLD) {
            div.inline {
                textarea name="text" rows="1" required data-key="i" aria-keyshortcuts="i" aria-label="Tell the agents something"
                    placeholder="Tell the agents something. It leads their next prompts" {}
                button { "Say" }
            }
        }
    }
}

fn watchdog(reader: &RunReader, view: &LiveView) -> Markup {
    html! {
        @if let Some(watch) = &view.watchdog {
            @let share = watch.idle_turns as f64 / f64::from(watch.allowed.max(1));
            div.totals {
                (gauge("Turns without progress", &watch.idle_turns.to_string(), Some(&watch.allowed.to_string()), Some(share)))
                (gauge("Turns left", &watch.turns_left.to_string(), None, None))
                (gauge("Time left", &duration(watch.ms_left), None, None))
            }
        } @else if !reader.state().settings.watchdog.enabled {
            p.muted { "It is turned off." }
        } @else if view.trips.is_empty() {
            p.muted { "It has found no loop." }
        }
        ul.notes { @for trip in &view.trips { li { (pill(Colour::Bad, "loop")) span { (prose(trip)) } } } }
    }
}

fn log(reader: &RunReader, address: &Address) -> Markup {
    let page = reader.events(
        &EventFilter::default(),
        reader.state().seq.next(),
        LOG_LINES,
        0,
    );
    html! {
        @if page.events.is_empty() { p.muted { "Nothing has happened yet." } }
        div.log { ol.events { @for entry in &page.events { (line(entry, address.row(entry.line.seq), false)) } } }
    }
}

/// A line of the log, which leads to its event.
pub fn line(entry: &LogEntry, link: Option<String>, is_shown: bool) -> Markup {
    let line = &entry.line;
    let mark: &str = entry.mark.into();
    html! {
        li id={ "event-" (line.seq) } {
            a.event.(mark).notice[line.level == Level::Notice].alert[line.level == Level::Alert]
                href=[link] aria-current=[is_shown.then_some("true")] {
                (parts::clock(line.at))
                span { b { (line.speaker()) } " " (prose(&abridged(&line.text, MAX_LINE_BYTES))) }
            }
        }
    }
}
