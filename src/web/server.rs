//! Listening on loopback, and putting the routes together.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::DefaultBodyLimit;
use axum::{Router, middleware};

use super::guard::{self, Connection, MAX_BODY_BYTES};
use super::keys::Keys;
use super::shared::Shared;
use super::{api, assets, screens};
use crate::app::Project;
use crate::app::monitor::Monitor;
use crate::error::usage;

/// A server that has its port, and is yet to answer.
pub struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
}

impl Server {
    pub fn bind(project: &Project, port: Option<u16>) -> Result<Self> {
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, port.unwrap_or(0)));
        let listener = TcpListener::bind(wanted).map_err(|error| {
            usage(
                format!("cannot listen on {wanted}: {error}"),
                "leave out --port, and `clk web` takes a free one",
            )
        })?;
        let shared = Arc::new(Shared {
            monitor: Monitor::new(project),
            keys: Keys::new()?,
            address: listener.local_addr()?,
        });
        Ok(Self { listener, shared })
    }

    pub fn address(&self) -> String {
        format!("http://{}", self.shared.address)
    }

    pub fn token(&self) -> &str {
        self.shared.keys.token()
    }

    /// A browser sends no fragment to any server, and the page takes it out of the address at once.
    pub fn link(&self) -> String {
        format!("{}/#token={}", self.address(), self.token())
    }

    /// For a browser's command line, which other processes can read.
    pub fn link_for_one_use(&self) -> Result<String> {
        Ok(format!(
            "{}/#ticket={}",
            self.address(),
            self.shared.keys.issue_ticket()?
        ))
    }

    /// Answers until the process is ended.
    #[tokio::main(flavor = "current_thread")]
    pub async fn serve(self) -> Result<()> {
        let shared = self.shared;
        // A browser takes about as long to open as a long log does to read.
        let early = shared.clone();
        tokio::task::spawn_blocking(move || early.monitor.read_ahead());

        let private = Router::new()
            .merge(api::routes())
            .nest("/views", screens::routes())
            .layer(middleware::from_fn_with_state(
                shared.clone(),
                guard::require_token,
            ));
        let routes = private
            .merge(api::session::routes())
            .merge(assets::routes())
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn(guard::check_request))
            .with_state(shared);

        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let service = routes.into_make_service_with_connect_info::<Connection>();
        Ok(axum::serve(listener, service).await?)
    }
}
