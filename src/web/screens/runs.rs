//! The list of runs.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;

use super::forms;
use super::parts::{self, Follows, Nothing, sentence};
use crate::app::monitor::{Monitor, RunKinds, RunOverview};
use crate::events::RunId;
use crate::projections::html::{clean, prose};
use crate::projections::words::first_line;
use crate::text::count;

const RUNS_PER_PAGE: usize = 30;

/// Which page of the list is wanted.
#[derive(Deserialize)]
pub struct RunsQuery {
    before: Option<RunId>,
}

pub fn render(monitor: &Monitor, _: Nothing, query: RunsQuery) -> Result<Markup> {
    let list = monitor.runs(query.before.as_ref(), RUNS_PER_PAGE, RunKinds::All)?;
    let content = html! {
        header.heading { h1 { "Runs" } }
        @if let Some(oldest) = list.runs.last() {
            (rows(&list.runs))
            @if list.older > 0 {
                p.more { a href={ "/runs?before=" (oldest.run) } { (count(list.older, "older run")) } }
            }
        } @else {
            p.empty { "There is no run here yet. " a href="/" { "Say what should be built" } "." }
        }
    };
    Ok(parts::screen("runs", "Runs", Follows::Everything, content))
}

pub fn rows(runs: &[RunOverview]) -> Markup {
    html! { ul.rows { @for run in runs { (row(run)) } } }
}

fn row(run: &RunOverview) -> Markup {
    let tab = if run.is_live { "/live" } else { "" };
    html! {
        li.item id={ "run-" (run.run) } {
            span.id { @if let Some(item) = run.run.item() { (item) } }
            div.what {
                a.title href={ "/runs/" (run.run) (tab) } data-stop { (clean(&run.title)) }
                p.muted { (prose(&sentence(&first_line(&run.reason)))) }
                @if run.is_fork { p.muted { "A fork: " code { (run.run) } } }
            }
            div.facts {
                (parts::run_status(run))
                span { (parts::evidence(&run.requirements)) }
                span { (parts::date(run.started)) }
                span.cost { (parts::cost(run.tokens, run.cost)) }
            }
            (forms::requests_of(&run.run, run))
        }
    }
}
