//! Reading the log of a run as another process adds to it.

use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::app::control::client::{Connection, Subscription};
use crate::app::ledger::Ledger;
use crate::app::logs::advise;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::app::runs::{Conclusion, FinishedRun};
use crate::events::{Envelope, RequestId, Seq};
use crate::kernel::State;
use crate::log::store;
use crate::projections::reports::postmortem::Postmortem;
use crate::projections::views::backlog::{BacklogView, ItemView};
use crate::workspace::lock;
use crate::workspace::paths::RunDir;

/// Shows the observer all of a run's events, past and to come, and returns once the run is down.
pub fn to_the_end(
    project: &Project,
    run: RunDir,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    const PATIENCE: Duration = Duration::from_millis(100);
    let mut follower = Follower::new(run);
    let mut state = State::default();
    let mut postmortem = Postmortem::default();
    loop {
        follower.read(project, |envelope| {
            state.apply(envelope);
            postmortem.apply(envelope, &state);
            observer.event(envelope, &state);
        })?;
        if !follower.is_live() {
            let summary = postmortem.closing(&state);
            return Ok(FinishedRun::new(&state, Conclusion::Worked { summary }));
        }
        follower.wait(PATIENCE);
    }
}

/// Shows each item of the backlog whenever it changes, and returns once the night's process is gone.
pub fn night_to_the_end(project: &Project, mut show: impl FnMut(&ItemView)) -> Result<BacklogView> {
    let mut ledger = Ledger::open(&project.dir)?;
    let mut shown = BacklogView::default();
    loop {
        let is_at_work = ledger.is_at_work();
        ledger.refresh()?;
        let view = BacklogView::of(&ledger.backlog, is_at_work);
        let changed = view
            .items
            .iter()
            .enumerate()
            .filter(|(place, item)| shown.items.get(*place) != Some(item));
        changed.for_each(|(_, item)| show(item));
        if !is_at_work {
            return Ok(view);
        }
        shown = view;
        thread::sleep(Duration::from_millis(300));
    }
}

/// A reader that goes on where it left off. It opens the log only when a live run has told it of
/// new events, or when somebody has held the run's lock since it last looked.
pub struct Follower {
    run: RunDir,
    seen: Seq,
    subscription: Option<Subscription>,
    /// How the run stood when the log was last read.
    last_read: Option<Standing>,
    streaming: Vec<(RequestId, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// It has announced the events up to this one.
    Listening(Seq),
    /// It is starting or ending, or is of the first release, so that any moment may bring events.
    LiveWithoutSocket,
    Down {
        lock_last_held: Option<SystemTime>,
    },
}

impl Follower {
    pub fn new(run: RunDir) -> Self {
        Self::after(run, Seq(0))
    }

    /// One that passes over the events up to `seen`.
    pub fn after(run: RunDir, seen: Seq) -> Self {
        Self {
            run,
            seen,
            subscription: None,
            last_read: None,
            streaming: Vec::new(),
        }
    }

    pub fn run(&self) -> &RunDir {
        &self.run
    }

    /// As of just before the last read, so that a run is never seen dead without its last events.
    pub fn is_live(&self) -> bool {
        !matches!(self.last_read, None | Some(Standing::Down { .. }))
    }

    /// The latest lines of each reply that is arriving.
    pub fn streaming(&self) -> &[(RequestId, String)] {
        &self.streaming
    }

    /// Visits the events that are new since the last call.
    pub fn read(&mut self, project: &Project, mut visit: impl FnMut(&Envelope)) -> Result<()> {
        let standing = self.standing(project);
        let is_unchanged =
            self.last_read == Some(standing) && standing != Standing::LiveWithoutSocket;
        self.last_read = Some(standing);
        // A command may have deleted `.clk`. The run puts it back, and logs that it has ended.
        if is_unchanged || !self.run.log().exists() {
            return Ok(());
        }
        let read = store::read_after(&self.run.log(), self.seen, |envelope| {
            visit(envelope);
            self.seen = envelope.seq;
        });
        read.map_err(advise)
    }

    /// Returns when there may be news, and after `patience` at the latest.
    pub fn wait(&mut self, patience: Duration) {
        match &mut self.subscription {
            Some(subscription) => {
                subscription.latest(patience);
            }
            None => thread::sleep(patience),
        }
    }

    fn standing(&mut self, project: &Project) -> Standing {
        if self.subscription.is_none() {
            let connection = Connection::open(&self.run.socket());
            self.subscription = connection.and_then(|connection| connection.subscribe().ok());
        }
        if let Some(subscription) = &mut self.subscription
            && let Some(progress) = subscription.latest(Duration::ZERO)
        {
            self.streaming.clone_from(&progress.streaming);
            return Standing::Listening(progress.seq);
        }
        self.subscription = None;
        self.streaming.clear();
        if project.is_live(&self.run) {
            return Standing::LiveWithoutSocket;
        }
        Standing::Down {
            lock_last_held: lock::last_held(&self.run.lock()),
        }
    }
}
