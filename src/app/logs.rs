//! Folding a log, with advice for one that cannot be read.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::events::Envelope;
use crate::kernel::State;
use crate::log::store;
use crate::log::store::ReadError;

/// The fold of as much of a log as is readable.
pub struct Folded {
    pub state: State,
    /// Why the log could not be read to its end.
    pub damage: Option<anyhow::Error>,
}

impl Folded {
    /// The state, if it is that of the whole log.
    pub fn whole(self) -> Result<State> {
        self.damage.map_or(Ok(self.state), Err)
    }
}

/// Shows `visit` each event, with the state after it.
pub fn fold(log: &Path, mut visit: impl FnMut(&Envelope, &State)) -> Folded {
    let mut state = State::default();
    let read = store::read(log, |envelope| {
        state.apply(envelope);
        visit(envelope, &state);
    });
    let damage = read.err().map(advise);
    Folded { state, damage }
}

pub fn state_of(log: &Path) -> Result<State> {
    fold(log, |_, _| {}).whole()
}

pub fn advise(error: ReadError) -> anyhow::Error {
    let hint = match &error {
        ReadError::Newer { .. } => "install a newer clk",
        ReadError::Damaged { .. } => {
            "the commits are still in git; `clk run --new \"IDEA\"` goes on from them"
        }
    };
    anyhow!("{error}\nhint: {hint}")
}
