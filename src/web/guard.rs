//! Who may ask. The server can start commands, so it trusts neither other sites nor other processes.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

use super::failure::Failure;
use super::shared::Shared;
use crate::exec::process::callers::{self, Caller};

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_ADDRESS_BYTES: usize = 8192;

/// Any other name could be a stranger's that resolves to this machine. The port may differ from the
/// server's own, behind `ssh -L`.
const OWN_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// A client's connection, whose process is looked up at most once.
#[derive(Clone)]
pub struct Connection {
    client: SocketAddr,
    caller: Arc<OnceCell<Caller>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Connection {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // A screen is written in several parts, none of which should wait for the one before.
        let _ = stream.io().set_nodelay(true);
        Self {
            client: *stream.remote_addr(),
            caller: Arc::default(),
        }
    }
}

impl Connection {
    pub async fn caller(&self, shared: &Arc<Shared>) -> Result<Caller, Failure> {
        let (client, server) = (self.client, shared.address);
        let look_up = || shared.ask(move |_| Ok(callers::of_connection(client, server)));
        self.caller.get_or_try_init(look_up).await.copied()
    }
}

/// For every request, before any of its body is read.
pub async fn check_request(request: Request, next: Next) -> Response {
    let mut response = match check_sender(&request).and_then(|()| check_size(&request)) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
    }
    response
}

/// A cookie would also go to every other port of this machine, such as that of an agent's server.
/// So the token comes in a header.
pub async fn require_token(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(connection): ConnectInfo<Connection>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let given = header(&request, AUTHORIZATION).and_then(|value| value.split_once(' '));
    let is_right = |(scheme, token): (&str, &str)| {
        scheme.eq_ignore_ascii_case("bearer") && shared.keys.is_token(token)
    };
    if !given.is_some_and(is_right) {
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong",
            "open the link that `clk web` printed, or send its token as `Authorization: Bearer TOKEN`",
        ));
    }
    // The owner may have sent the link to a file that an agent can read.
    if connection.caller(&shared).await? == Caller::Agent {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a process that a run started cannot speak as its owner",
            "send it from a shell of your own",
        ));
    }
    Ok(next.run(request).await)
}

fn check_sender(request: &Request) -> Result<(), Failure> {
    let refuse = |error| {
        Err(Failure::new(
            StatusCode::FORBIDDEN,
            error,
            "open the link that `clk web` printed",
        ))
    };
    let host = header(request, HOST).unwrap_or_default();
    let is_own = |named: Authority| OWN_NAMES.contains(&named.host()) && !host.contains('@');
    if !host.parse().is_ok_and(is_own) {
        return refuse("the request is for another host");
    }
    let origin = request.headers().get(ORIGIN);
    if origin.is_some_and(|origin| *origin != format!("http://{host}")) {
        return refuse("the request comes from another site");
    }
    Ok(())
}

fn check_size(request: &Request) -> Result<(), Failure> {
    let address = request.uri().path_and_query();
    if address.is_some_and(|address| address.as_str().len() > MAX_ADDRESS_BYTES) {
        let error = format!("the address is over the limit of {MAX_ADDRESS_BYTES} bytes");
        return Err(Failure::new(StatusCode::URI_TOO_LONG, error, "shorten it"));
    }
    let length = header(request, CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok());
    if length.is_some_and(|length| length > MAX_BODY_BYTES) {
        let error = format!("the request is over the limit of {MAX_BODY_BYTES} bytes");
        let hint = "put a long text in a file in the project, and name the file";
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error, hint));
    }
    Ok(())
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}
