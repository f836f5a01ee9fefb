//! What all requests share.

use std::net::SocketAddr;
use std::sync::Arc;

use super::failure::Failure;
use super::keys::Keys;
use crate::app::monitor::Monitor;

/// The server's whole state.
pub struct Shared {
    pub monitor: Monitor,
    pub keys: Keys,
    pub address: SocketAddr,
}

/// The routes of one part of the server.
pub type Routes = axum::Router<Arc<Shared>>;

impl Shared {
    /// Logs, git and child processes all block, so they get a thread of their own.
    pub async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        question: impl FnOnce(&Monitor) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let shared = self.clone();
        let answer = tokio::task::spawn_blocking(move || question(&shared.monitor)).await;
        Ok(answer.map_err(anyhow::Error::from)??)
    }
}
