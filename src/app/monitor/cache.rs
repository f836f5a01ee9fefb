//! What the monitor keeps between questions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::Result;

use super::overview::RunOverview;
use super::reader::RunReader;
use crate::app::ledger::Ledger;
use crate::app::project::Project;
use crate::events::RunId;
use crate::workspace::lock;
use crate::workspace::paths::RunDir;

/// How many readers are kept, beside those of live runs.
const KEPT_READERS: usize = 6;

/// A view of one project that stays up to date. It changes nothing, and many threads can share it.
pub struct Monitor {
    pub project: Project,
    ledger: Mutex<Option<Ledger>>,
    /// The one that was used last is last.
    readers: Mutex<Vec<(RunDir, Arc<Mutex<RunReader>>)>>,
    /// Of runs that are down, each with the time at which its lock was last held.
    overviews: Mutex<BTreeMap<RunId, (Option<SystemTime>, RunOverview)>>,
}

impl Monitor {
    pub fn new(project: &Project) -> Self {
        Self {
            project: project.owners(),
            ledger: Mutex::default(),
            readers: Mutex::default(),
            overviews: Mutex::default(),
        }
    }

    /// `look` gets no ledger if the project has no repository.
    pub(super) fn with_ledger<T>(&self, look: impl FnOnce(Option<&Ledger>) -> T) -> Result<T> {
        let mut kept = locked(&self.ledger);
        // After an error it is read again from its start.
        *kept = match kept.take() {
            Some(mut ledger) => ledger.refresh().map(|()| Some(ledger))?,
            None => Ledger::find(&self.project.dir)?,
        };
        Ok(look(kept.as_ref()))
    }

    /// A long log holds up only those who ask about the same run.
    pub fn with_run<T>(&self, run: &RunDir, look: impl FnOnce(&mut RunReader) -> T) -> T {
        let reader = self.reader(run);
        let mut reader = locked(&reader);
        reader.refresh();
        look(&mut reader)
    }

    fn reader(&self, run: &RunDir) -> Arc<Mutex<RunReader>> {
        let mut readers = locked(&self.readers);
        if let Some(place) = readers.iter().position(|(kept, _)| kept.id() == run.id()) {
            let (run, reader) = readers.remove(place);
            readers.push((run, reader.clone()));
            return reader;
        }
        let mut spare = readers.len().saturating_sub(KEPT_READERS);
        readers.retain(|(kept, _)| {
            let is_recent = spare == 0;
            spare = spare.saturating_sub(1);
            is_recent || self.project.is_live(kept)
        });
        let reader = Arc::new(Mutex::new(RunReader::new(&self.project, run.clone())));
        readers.push((run.clone(), reader.clone()));
        reader
    }

    pub fn overview(&self, run: &RunDir) -> RunOverview {
        let last_held = lock::last_held(&run.lock());
        let is_live = self.project.is_live(run);
        if let Some((made_for, overview)) = locked(&self.overviews).get(run.id())
            && *made_for == last_held
            && !is_live
        {
            return overview.clone();
        }
        let overview = self.with_run(run, |reader| RunOverview::of(reader));
        if !overview.is_live {
            locked(&self.overviews).insert(run.id().clone(), (last_held, overview.clone()));
        }
        overview
    }
}

/// A panic while it was held has spoilt one answer, and need not spoil all later ones.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
