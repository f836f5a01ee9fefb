//! The signals by which the owner stops a run or a night.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C and SIGTERM, even if they came before anyone waited for them.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    /// Heard and ignored, so that a closed terminal ends nothing.
    _hangup: Signal,
}

impl StopSignals {
    /// It must be called in a runtime.
    pub fn listen() -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            _hangup: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
