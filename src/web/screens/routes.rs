//! Which address shows which screen.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::Html;
use axum::routing::{MethodRouter, get};
use maud::Markup;
use serde::de::DeserializeOwned;

use super::{history, live, morning, review, runs};
use crate::app::monitor::Monitor;
use crate::web::shared::{Routes, Shared};

/// The addresses that a browser can open.
pub const PAGES: [&str; 8] = [
    "/",
    "/runs",
    "/runs/{name}",
    "/runs/{name}/live",
    "/runs/{name}/history",
    "/items/{name}",
    "/items/{name}/live",
    "/items/{name}/history",
];

pub fn routes() -> Routes {
    let of_subject = Routes::new()
        .route("/", screen(review::render))
        .route("/live", screen(live::render))
        .route("/history", screen(history::render))
        .route("/graph", screen(live::workflow))
        .route("/changes", screen(review::changes))
        .route("/activity", screen(history::activity))
        .route("/commits", screen(review::commits))
        .route(
            "/diff/{tip}/{untested}/{file}/{piece}",
            screen(review::piece),
        );
    Routes::new()
        .route("/", screen(morning::render))
        .route("/runs", screen(runs::render))
        .nest("/runs/{name}", of_subject.clone())
        .nest("/items/{name}", of_subject)
}

fn screen<P, Q>(render: fn(&Monitor, P, Q) -> Result<Markup>) -> MethodRouter<Arc<Shared>>
where
    P: DeserializeOwned + Send + 'static,
    Q: DeserializeOwned + Send + 'static,
{
    get(
        async move |State(shared): State<Arc<Shared>>,
                    path: Result<Path<P>, PathRejection>,
                    query: Result<Query<Q>, QueryRejection>| {
            let (Path(path), Query(query)) = (path?, query?);
            let markup = shared
                .ask(move |monitor| render(monitor, path, query))
                .await;
            markup.map(|markup| Html(markup.into_string()))
        },
    )
}
