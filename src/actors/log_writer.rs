//! The one way to append to a run's log.

use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::events::{Draft, Envelope, Event, Party, Time};
use crate::kernel::State;
use crate::log::Redact;
use crate::log::store::{ReadError, Record, Store};

/// A run's log, open for writing, with the state that it folds to.
///
/// The journal has one while the run is live, and a command that holds the run's lock has one
/// while it is down. Each event must pass [`State::admits`], and gets its number, time and
/// recipient here. After an error the state may be ahead of the log, so the writer must be dropped.
pub struct LogWriter {
    store: Arc<Store>,
    /// Includes the staged events.
    state: Arc<State>,
    staged: Vec<Record>,
}

/// Whether the run's state allowed an event.
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    Refused,
}

impl LogWriter {
    /// `state` must be the fold of all that `store` holds.
    pub fn new(store: Arc<Store>, state: State) -> Self {
        Self {
            store,
            state: Arc::new(state),
            staged: Vec::new(),
        }
    }

    /// Folds the log, and shows `visit` each event with the state after it.
    pub fn read(
        store: Arc<Store>,
        mut visit: impl FnMut(&Envelope, &State),
    ) -> Result<Self, ReadError> {
        let mut state = State::default();
        store.read(|envelope| {
            state.apply(envelope);
            visit(envelope, &state);
        })?;
        Ok(Self::new(store, state))
    }

    /// Makes a log that appears whole or not at all: `past`, which a fork copies as it is, and
    /// then the owner's `first` events. `visit` sees them all as they were stored.
    pub fn create(
        path: &Path,
        redact: Redact,
        mut past: Vec<Envelope>,
        first: Vec<Event>,
        visit: impl FnMut(&Envelope, &State),
    ) -> Result<Self> {
        let mut state = State::default();
        for envelope in &past {
            state.apply(envelope);
        }
        for event in first {
            let envelope = admit(&state, Draft::new(Party::Owner, event), clock(&state));
            let envelope = envelope.context("the run cannot begin from that state")?;
            state.apply(&envelope);
            past.push(envelope);
        }
        let store = Store::create(path, &past, redact).context("cannot begin the run's log")?;
        Ok(Self::read(Arc::new(store), visit)?)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// To lend to another actor. Staging copies the state if it is still lent.
    pub(super) fn shared_state(&self) -> Arc<State> {
        self.state.clone()
    }

    /// For reading the log back.
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Applies the drafts that the state admits, all with one time, and says which those were.
    /// They are durable only after [`Self::commit`].
    pub fn stage(&mut self, drafts: impl IntoIterator<Item = Draft>) -> Result<Vec<Admission>> {
        let at = clock(&self.state);
        let mut admissions = Vec::new();
        for draft in drafts {
            let Some(envelope) = admit(&self.state, draft, at) else {
                admissions.push(Admission::Refused);
                continue;
            };
            let record = self.store.prepare(&envelope)?;
            Arc::make_mut(&mut self.state).apply(&record.envelope);
            self.staged.push(record);
            admissions.push(Admission::Admitted);
        }
        Ok(admissions)
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Writes what is staged with one sync, and returns it as every later reader will see it.
    pub fn commit(&mut self) -> Result<Vec<Envelope>> {
        self.store
            .commit(mem::take(&mut self.staged))
            .context("cannot append to the run's log")
    }

    /// Stages and commits one event of the owner's.
    pub fn append(&mut self, event: Event) -> Result<Admission> {
        if self.stage([Draft::new(Party::Owner, event)])? == [Admission::Refused] {
            return Ok(Admission::Refused);
        }
        self.commit()?;
        Ok(Admission::Admitted)
    }
}

fn admit(state: &State, draft: Draft, at: Time) -> Option<Envelope> {
    if !state.admits(&draft.event) {
        return None;
    }
    let to = state.recipient(&draft.event);
    Some(draft.seal(state.seq.next(), at, to))
}

/// A log's time never goes back, even if the machine's does.
fn clock(state: &State) -> Time {
    Time::from(SystemTime::now()).max(state.now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{Seq, StopWhen};

    fn said(text: &str) -> Event {
        Event::OwnerSaid { text: text.into() }
    }

    fn writer_after(folder: &Path, past: Vec<Envelope>) -> LogWriter {
        let redact: Redact = Arc::new(|text| text.into());
        LogWriter::create(
            &folder.join("log"),
            redact,
            past,
            vec![said("one")],
            |_, _| {},
        )
        .unwrap()
    }

    #[test]
    fn a_refused_event_is_reported_and_takes_no_number() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = writer_after(folder.path(), Vec::new());
        let stop = || Event::StopOrdered(StopWhen::Now);
        assert_eq!(writer.append(stop()).unwrap(), Admission::Admitted);
        assert_eq!(writer.append(stop()).unwrap(), Admission::Refused);
        assert_eq!(writer.append(said("two")).unwrap(), Admission::Admitted);
        let reread = LogWriter::read(writer.store().clone(), |_, _| {}).unwrap();
        assert_eq!(reread.state().seq, Seq(3));
    }

    #[test]
    fn time_does_not_go_back_with_the_clock() {
        let folder = tempfile::tempdir().unwrap();
        let tomorrow = Time::from(SystemTime::now()).plus_ms(86_400_000);
        let past = Draft::new(Party::Owner, said("zero")).seal(Seq(1), tomorrow, Party::Conductor);
        let writer = writer_after(folder.path(), vec![past]);
        assert_eq!(writer.state().now, tomorrow);
    }
}
