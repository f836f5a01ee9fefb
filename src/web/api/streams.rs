//! The routes that send events as they happen.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::queries::RunPath;
use super::table::{Nothing, Table};
use crate::app::monitor::Pulse;
use crate::app::queries::follow::Follower;
use crate::events::Seq;
use crate::projections::json;
use crate::web::failure::Failure;
use crate::web::shared::Shared;

/// How often the project is looked at: while a run is live, and while none is.
const BUSY_PACE: Duration = Duration::from_millis(150);
const IDLE_PACE: Duration = Duration::from_millis(500);
/// How far a stream's thread may get ahead of its reader.
const WAITING_EVENTS: usize = 16;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StreamQuery {
    /// Only events after the one with this number. The header `Last-Event-ID` wins over it.
    after: u64,
}

pub fn add_to(table: &mut Table) {
    let summary = "A `pulse` at once, and another whenever anything in the project has changed";
    table.stream::<Nothing, Nothing, Pulse>("/api/changes", summary, get(changes));
    let summary = "A `log` for each event of the run, as `clk replay --json` has it, and an `end` once the run is down";
    table.stream::<RunPath, StreamQuery, Value>("/api/runs/{run}/stream", summary, get(log));
}

async fn changes(State(shared): State<Arc<Shared>>) -> Response {
    on_a_thread(move |client| {
        let mut sent = None;
        while !client.is_closed() {
            // What cannot be read counts as a change, and whoever then asks is told the cause.
            let pulse = shared.monitor.pulse().unwrap_or_default();
            if sent.as_ref() != Some(&pulse) {
                let _ = client.blocking_send(named("pulse", &json!(pulse)));
            }
            thread::sleep(if pulse.live.is_empty() {
                IDLE_PACE
            } else {
                BUSY_PACE
            });
            sent = Some(pulse);
        }
    })
}

async fn log(
    State(shared): State<Arc<Shared>>,
    path: Result<Path<RunPath>, PathRejection>,
    query: Result<Query<StreamQuery>, QueryRejection>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (Path(path), Query(query)) = (path?, query?);
    let last_seen = headers
        .get("last-event-id")
        .and_then(|id| id.to_str().ok()?.parse().ok());
    let run = shared
        .ask(move |monitor| monitor.subject(&path.run)?.require_run().cloned())
        .await?;
    let project = shared.monitor.project.with_dir(run.project().clone());
    let mut follower = Follower::after(run, Seq(last_seen.unwrap_or(query.after)));
    Ok(on_a_thread(move |client| {
        while !client.is_closed() {
            let read = follower.read(&project, |envelope| {
                let event = named("log", &json::line(envelope)).id(envelope.seq.to_string());
                let _ = client.blocking_send(event);
            });
            if read.is_err() || !follower.is_live() {
                let error = read.err().map(|error| format!("{error:#}"));
                let _ = client.blocking_send(named("end", &json!({ "error": error })));
                return;
            }
            follower.wait(BUSY_PACE);
        }
    }))
}

fn named(name: &str, data: &Value) -> Event {
    Event::default().event(name).data(data.to_string())
}

fn on_a_thread(send: impl FnOnce(mpsc::Sender<Event>) + Send + 'static) -> Response {
    let (sender, mut receiver) = mpsc::channel(WAITING_EVENTS);
    thread::spawn(move || send(sender));
    let events = stream::poll_fn(move |context| {
        receiver
            .poll_recv(context)
            .map(|event| event.map(Ok::<_, Infallible>))
    });
    Sse::new(events)
        .keep_alive(KeepAlive::default())
        .into_response()
}
