//! Keeps the files under `.clk/` what [`Files`] says they are.

use std::mem;
use std::time::Duration;

use anyhow::Result;
use tokio::task::block_in_place;

use super::checkpoint::Checkpoint;
use super::edits::Versions;
use super::mail::Notice;
use super::restoration::{Editable, Records, Restoration, perform};
use super::worker::{Context, Worker};
use crate::events::{Draft, Envelope, Event, Party};
use crate::faults;
use crate::kernel::State;
use crate::log::store;
use crate::projections::files::Files;
use crate::workspace::paths::ProjectDir;

/// How often the roster and the prompts are read for the owner's edits.
const EDIT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The actor that writes the projections, and proposes the owner's edits to them as events.
#[derive(Default)]
pub(super) struct Projector {
    files: Files,
    versions: Versions,
}

impl Worker for Projector {
    const TICK_INTERVAL: Option<Duration> = Some(EDIT_POLL_INTERVAL);

    fn begin(&mut self, cx: &Context) -> Result<()> {
        block_in_place(|| self.catch_up(cx))
    }

    fn observe(&mut self, cx: &Context, envelope: &Envelope) -> Result<()> {
        self.versions.apply(envelope);
        let project = &cx.resources.project;
        let updates = self.files.apply(envelope, &cx.state);
        if !updates.is_empty() && are_projections_gone(project) {
            // Until the command that deleted them has ended, the logs are away too.
            if cx.resources.run.log().exists() {
                block_in_place(|| self.catch_up(cx))?;
            }
            return Ok(());
        }
        if matches!(envelope.event, Event::RunEnded(_)) {
            faults::point("projector")?;
        }
        for update in &updates {
            match perform(project, &update.path, &update.action) {
                // A command is deleting the folder at this moment. The next event finds that out.
                Err(_) if are_projections_gone(project) => break,
                written => written?,
            }
        }
        Ok(())
    }

    fn settle(&mut self, cx: &Context) -> Result<()> {
        if cx.state.ended().is_some() {
            cx.supervisor.cast(Notice::Drained(Party::Projector)).ok();
        }
        Ok(())
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        // A file that is half saved now is read again at the next tick.
        let Ok(edits) = self.versions.edited_roles(&cx.resources.project, &cx.state) else {
            return Ok(());
        };
        let drafts = edits.into_iter().map(|edit| Draft::new(Party::Owner, edit));
        cx.resources.journal.propose(cx.state.seq, drafts.collect());
        Ok(())
    }
}

impl Projector {
    /// Folds every log of the project, the live one as far as `cx.state`, and mends the files.
    fn catch_up(&mut self, cx: &Context) -> Result<()> {
        let project = &cx.resources.project;
        let mut earlier = project.runs()?;
        earlier.retain(|run| *run.id() != cx.state.run);
        // Earlier runs' records are many, and are checked only if something has happened to them.
        let mut restoration = if are_projections_gone(project) {
            Restoration::of_all(project, &earlier)
        } else {
            Checkpoint::fold(project, &earlier)
        };
        self.versions = Versions::default();
        let mut state = State::default();
        cx.resources.store.read(|envelope| {
            if envelope.seq <= cx.state.seq {
                state.apply(envelope);
                self.versions.apply(envelope);
                restoration.add(envelope, &state, Records::Restore);
            }
        })?;
        self.files = restoration.finish(Editable::IfMissingOrOutdated)?;
        Ok(())
    }
}

/// Brings back every projection of every run. Returns the logs that could not be read to their end.
pub fn restore(project: &ProjectDir) -> Result<Vec<store::ReadError>> {
    project.create()?;
    let mut restoration = Restoration::of_all(project, &project.runs()?);
    let damage = mem::take(&mut restoration.damage);
    restoration.finish(Editable::IfMissing)?;
    Ok(damage)
}

/// Every run writes this file, so if it is gone, a command has deleted the projections.
pub fn are_projections_gone(project: &ProjectDir) -> bool {
    !project.path("logs/session.log").exists()
}
