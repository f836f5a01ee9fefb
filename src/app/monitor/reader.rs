//! The folds of one run's log that its views need, kept up to date.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::actors::now;
use crate::app::project::Project;
use crate::app::queries::changes;
use crate::app::queries::follow::Follower;
use crate::app::runs::approval::PendingApproval;
use crate::events::{CommitId, Seq};
use crate::kernel::State;
use crate::projections::html::Activity;
use crate::projections::reports::postmortem::Postmortem;
use crate::projections::views::dashboard::{
    AgentCard, Banner, Dashboard, Moment, Step, Total, Watch,
};
use crate::projections::views::diff::DiffView;
use crate::projections::views::file_trail::FileTrail;
use crate::workspace::paths::RunDir;

/// One run, as of its last [`RunReader::refresh`].
pub struct RunReader {
    pub dashboard: Dashboard,
    pub postmortem: Postmortem,
    pub activity: Activity,
    /// Why its log cannot be read any further.
    pub damage: Option<String>,
    pub(super) trail: FileTrail,
    pub(super) project: Project,
    follower: Follower,
    /// The latest diff, with the commit and the event that it was made for.
    diff: Option<((CommitId, Seq), Arc<DiffView>)>,
}

/// What a run's agents are doing at this moment.
#[derive(Serialize, JsonSchema)]
pub struct LiveView {
    pub banners: Vec<Banner>,
    pub agents: Vec<AgentCard>,
    pub steps: Vec<Step>,
    /// `None` while no agent is at work.
    pub watchdog: Option<Watch>,
    pub trips: Vec<String>,
    /// Time, tokens, cost, files and commits.
    pub totals: [Total; 5],
}

impl RunReader {
    pub(super) fn new(owner: &Project, run: RunDir) -> Self {
        Self {
            dashboard: Dashboard::default(),
            postmortem: Postmortem::default(),
            activity: Activity::default(),
            damage: None,
            trail: FileTrail::default(),
            project: owner.with_dir(run.project().clone()),
            follower: Follower::new(run),
            diff: None,
        }
    }

    pub(super) fn refresh(&mut self) {
        let read = self.follower.read(&self.project, |envelope| {
            self.dashboard.apply(envelope);
            let state = &self.dashboard.state;
            self.postmortem.apply(envelope, state);
            self.activity.apply(envelope, state);
            self.trail.apply(envelope, state);
            self.damage = None;
        });
        if let Err(error) = read {
            self.damage = Some(format!("{error:#}"));
        }
    }

    pub fn run(&self) -> &RunDir {
        self.follower.run()
    }

    pub fn state(&self) -> &State {
        &self.dashboard.state
    }

    /// Whether a process is working on it.
    pub fn is_live(&self) -> bool {
        self.follower.is_live()
    }

    pub fn moment(&self) -> Moment {
        Moment {
            now: now(),
            live: self.is_live(),
            streaming: self.follower.streaming().to_vec(),
        }
    }

    pub fn approval(&self) -> Option<PendingApproval> {
        PendingApproval::of(self.state()).filter(|_| self.is_live())
    }

    pub fn live_view(&self) -> LiveView {
        let (dashboard, moment) = (&self.dashboard, &self.moment());
        LiveView {
            banners: dashboard.banners(moment),
            agents: dashboard.cards(moment),
            steps: dashboard.steps(),
            watchdog: dashboard.watch(moment),
            trips: self.postmortem.trips().to_vec(),
            totals: dashboard.totals(moment),
        }
    }

    /// The commit that its diff leads to.
    pub fn tip(&self) -> CommitId {
        changes::tip(&self.project, self.state(), self.is_live())
    }

    pub fn diff(&mut self) -> Result<Arc<DiffView>> {
        let wanted = (self.tip(), self.state().seq);
        if let Some((_, diff)) = self
            .diff
            .as_ref()
            .filter(|(made_for, _)| *made_for == wanted)
        {
            return Ok(diff.clone());
        }
        let diff = Arc::new(changes::up_to(&self.project, self.state(), &wanted.0)?);
        self.diff = Some((wanted, diff.clone()));
        Ok(diff)
    }
}
