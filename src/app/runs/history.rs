//! All that a command needs of a run's past, from one pass over its log.

use anyhow::Result;

use super::outcome::{Conclusion, FinishedRun};
use super::undo;
use crate::actors::edits::Versions;
use crate::app::logs::fold;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::events::{Envelope, Seq, Time};
use crate::kernel::State;
use crate::projections::reports::postmortem::Postmortem;
use crate::workspace::git::rebuild::Rebuild;
use crate::workspace::paths::RunDir;

/// A run as its log left it. It stays true for as long as the checkout's lock is held.
pub struct History {
    pub run: RunDir,
    pub state: State,
    pub postmortem: Postmortem,
    pub versions: Versions,
    /// The time of the last event that shows the run at work.
    pub last_worked: Time,
    /// The events that say what git should hold.
    pub git_events: Vec<Seq>,
}

impl History {
    /// Only reads, so that a log which is not resumed after all stays as it is.
    pub fn read(run: RunDir, observer: &mut dyn Observer) -> Result<Self> {
        let mut postmortem = Postmortem::default();
        let mut versions = Versions::default();
        let mut last_worked = Time::default();
        let mut git_events = Vec::new();
        let folded = fold(&run.log(), |envelope, state| {
            if is_sign_of_life(envelope) {
                last_worked = envelope.at;
            }
            if Rebuild::needs(&envelope.event) {
                git_events.push(envelope.seq);
            }
            postmortem.apply(envelope, state);
            versions.apply(envelope);
            observer.recall(envelope, state);
        });
        Ok(Self {
            run,
            state: folded.whole()?,
            postmortem,
            versions,
            last_worked,
            git_events,
        })
    }

    /// The same, after finishing an undo that was cut short. The caller holds the checkout's lock.
    pub fn read_settled(
        project: &Project,
        run: RunDir,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let history = Self::read(run, observer)?;
        if history.state.pending_undo.is_none() {
            return Ok(history);
        }
        undo::finish_pending(project, &history.run, observer)?;
        Self::read(history.run, observer)
    }

    pub fn summary(&self) -> String {
        self.postmortem.closing(&self.state)
    }
}

/// Some of the owner's events can be logged long after a crash.
fn is_sign_of_life(envelope: &Envelope) -> bool {
    !envelope.event.needs_no_live_run()
}

/// How a run that another process worked on has ended.
pub fn summarize(run: &RunDir) -> Result<FinishedRun> {
    let history = History::read(run.clone(), &mut Vec::new())?;
    let summary = history.summary();
    Ok(FinishedRun::new(
        &history.state,
        Conclusion::Worked { summary },
    ))
}
