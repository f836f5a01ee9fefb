//! The routes that read.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::table::{Nothing, Table};
use crate::app::backlog;
use crate::app::monitor::{
    EventFilter, EventPage, FilesThen, LiveView, Monitor, Morning, RunKinds, RunList, RunReader,
    Setup, Subject,
};
use crate::events::{ItemNumber, RunId, Seq};
use crate::projections::views::diff::DiffView;
use crate::projections::views::event::EventDetail;
use crate::projections::views::experiments::Experiments;
use crate::projections::views::receipt::Receipt;
use crate::projections::views::status::Facts;

const USUAL_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// The path of a run.
#[derive(Deserialize, JsonSchema)]
pub struct RunPath {
    /// A run's id, an item's, or `last`.
    pub run: String,
}

/// The path of an item.
#[derive(Deserialize, JsonSchema)]
pub struct ItemPath {
    #[schemars(with = "u32")]
    pub item: ItemNumber,
}

#[derive(Deserialize, JsonSchema)]
struct EventPath {
    /// A run's id, an item's, or `last`.
    run: String,
    /// The event's number, counted from 1.
    seq: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunsQuery {
    /// Only runs that are older than the one with this id.
    before: Option<RunId>,
    /// 100 unless it is given, and 1,000 at most.
    limit: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct EventsQuery {
    /// Only events after the one with this number.
    after: u64,
    /// 100 unless it is given, and 1,000 at most.
    limit: Option<usize>,
    agent: String,
    stage: String,
    /// Words in the event's line, in any letter case.
    search: String,
    /// Only setbacks and alerts.
    setbacks: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct FilesQuery {
    /// A folder or a file, from the project's top.
    path: String,
}

pub fn add_to(table: &mut Table) {
    table.get(
        "/api/project",
        "Whether the project is ready for a run",
        project,
    );
    table.get("/api/backlog", "Every item, and the night's spend", morning);
    table.get(
        "/api/items/{item}",
        "An item, its run and what can be done to it",
        item,
    );
    table.get(
        "/api/items/{item}/commits",
        "The messages of the commits that accepting would make",
        commits,
    );
    table.get("/api/runs", "The runs, newest first", runs);
    table.get(
        "/api/runs/{run}",
        "A run, its item and what can be done to it",
        run,
    );
    table.get(
        "/api/runs/{run}/status",
        "The facts that `clk status --json` prints",
        status,
    );
    table.get(
        "/api/runs/{run}/receipt",
        "Its requirements and their evidence, with screenshots",
        receipt,
    );
    table.get(
        "/api/runs/{run}/diff",
        "What it has changed, the untested first",
        diff,
    );
    table.get(
        "/api/runs/{run}/live",
        "Its agents, steps, watchdog and totals",
        live,
    );
    table.get(
        "/api/runs/{run}/experiments",
        "What its loop has tried",
        experiments,
    );
    table.get(
        "/api/runs/{run}/events",
        "Its events, each as a line of words",
        events,
    );
    table.get(
        "/api/runs/{run}/events/{seq}",
        "One event, with its prompt, reply, output or diff",
        event,
    );
    table.get(
        "/api/runs/{run}/events/{seq}/files",
        "A folder or a file as it was after that event",
        files,
    );
}

fn project(monitor: &Monitor, _: Nothing, _: Nothing) -> Result<Setup> {
    Ok(monitor.setup())
}

fn morning(monitor: &Monitor, _: Nothing, _: Nothing) -> Result<Morning> {
    monitor.morning()
}

fn item(monitor: &Monitor, path: ItemPath, _: Nothing) -> Result<Subject> {
    monitor.subject(&path.item.to_string())
}

fn commits(monitor: &Monitor, path: ItemPath, _: Nothing) -> Result<Vec<String>> {
    monitor.subject(&path.item.to_string())?.require_run()?;
    backlog::commit_messages(&monitor.project, path.item)
}

fn runs(monitor: &Monitor, _: Nothing, query: RunsQuery) -> Result<RunList> {
    monitor.runs(query.before.as_ref(), limit(query.limit), RunKinds::All)
}

fn run(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Subject> {
    monitor.subject(&path.run)
}

fn status(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Facts> {
    read(monitor, &path.run, |reader| {
        Ok(Facts::of(reader.state(), reader.is_live()))
    })
}

fn receipt(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Receipt> {
    read(monitor, &path.run, |reader| {
        Ok(Receipt::with_screenshots(reader.state()))
    })
}

fn diff(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Arc<DiffView>> {
    read(monitor, &path.run, RunReader::diff)
}

fn live(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<LiveView> {
    read(monitor, &path.run, |reader| Ok(reader.live_view()))
}

fn experiments(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Experiments> {
    read(monitor, &path.run, |reader| {
        Ok(Experiments::of(reader.state()))
    })
}

fn events(monitor: &Monitor, path: RunPath, query: EventsQuery) -> Result<EventPage> {
    let filter = EventFilter {
        agent: &query.agent,
        stage: &query.stage,
        search: &query.search,
        only_setbacks: query.setbacks,
    };
    let first = Seq(query.after.saturating_add(1));
    read(monitor, &path.run, |reader| {
        Ok(reader.events(&filter, first, 0, limit(query.limit)))
    })
}

fn event(monitor: &Monitor, path: EventPath, _: Nothing) -> Result<EventDetail> {
    read(monitor, &path.run, |reader| reader.event(Seq(path.seq)))
}

fn files(monitor: &Monitor, path: EventPath, query: FilesQuery) -> Result<FilesThen> {
    read(monitor, &path.run, |reader| {
        reader.files_at(Seq(path.seq), &query.path)
    })
}

fn read<T>(
    monitor: &Monitor,
    name: &str,
    look: impl FnOnce(&mut RunReader) -> Result<T>,
) -> Result<T> {
    monitor.with_run(monitor.subject(name)?.require_run()?, look)
}

fn limit(given: Option<usize>) -> usize {
    given.unwrap_or(USUAL_LIMIT).min(MAX_LIMIT)
}
