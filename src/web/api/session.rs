//! Trading a ticket for the token. Only the page does that, so it is no part of the API's promise.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use axum::routing::post;

use crate::exec::process::callers::Caller;
use crate::web::failure::Failure;
use crate::web::guard::Connection;
use crate::web::shared::{Routes, Shared};

pub fn routes() -> Routes {
    Routes::new().route("/session", post(redeem))
}

/// An agent may have seen the ticket on the browser's command line, so no doubt is allowed.
async fn redeem(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(connection): ConnectInfo<Connection>,
    ticket: Result<Json<String>, JsonRejection>,
) -> Result<Json<String>, Failure> {
    let Json(ticket) = ticket?;
    let is_owner = connection.caller(&shared).await? == Caller::Owner;
    let token = is_owner
        .then(|| shared.keys.redeem(&ticket, Instant::now()))
        .flatten();
    let refusal = || {
        let hint = "open the link that `clk web` printed";
        Failure::new(StatusCode::UNAUTHORIZED, "the ticket is not good", hint)
    };
    Ok(Json(token.ok_or_else(refusal)?.to_owned()))
}
