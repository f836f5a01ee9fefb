//! What anyone on this machine may fetch: the page's empty shell, its script and its styles.

use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use rust_embed::Embed;

use super::failure::Failure;
use super::screens::{self, shell};
use super::shared::Routes;
use crate::projections::html;

#[derive(Embed)]
#[folder = "src/web/assets"]
struct Assets;

pub fn routes() -> Routes {
    let mut routes = Routes::new()
        .route(
            "/assets/views.css",
            get(async || ([(CONTENT_TYPE, "text/css")], html::STYLE)),
        )
        .route("/assets/{name}", get(asset))
        .fallback(async || Failure::no_route());
    for path in screens::PAGES {
        routes = routes.route(path, get(page));
    }
    routes
}

async fn page() -> Html<String> {
    let scripts = Assets::iter().filter(|name| name.ends_with(".js"));
    Html(shell::render(scripts).into_string())
}

async fn asset(Path(name): Path<String>) -> Result<Response, Failure> {
    let file = Assets::get(&name).ok_or_else(Failure::no_route)?;
    Ok((
        [(CONTENT_TYPE, file.metadata.mimetype().to_owned())],
        file.data,
    )
        .into_response())
}
