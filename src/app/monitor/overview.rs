//! A run in one row of a list.

use schemars::JsonSchema;
use serde::Serialize;

use super::reader::RunReader;
use crate::app::runs::approval::PendingApproval;
use crate::events::backlog::{Amount, RequirementStatus};
use crate::events::{RunId, Status, Time};
use crate::projections::html::{Colour, summary};
use crate::projections::reports::postmortem::bare_cause;
use crate::projections::views::dashboard::AgentActivity;
use crate::projections::views::status::{self, Question};
use crate::projections::words;

/// How a run stands, and what it wants of the owner.
#[derive(Clone, Serialize, JsonSchema)]
pub struct RunOverview {
    pub run: RunId,
    pub title: String,
    /// `running`, `crashed`, `unreadable`, or how it ended.
    pub status: String,
    pub is_live: bool,
    pub is_fork: bool,
    /// What it is doing, or why it ended.
    pub reason: String,
    pub started: Time,
    pub requirements: Vec<RequirementStatus>,
    pub tokens: u64,
    /// In dollars. `None` if a model with no known price has worked on it.
    pub cost: Option<f64>,
    pub questions: Vec<Question>,
    pub approval: Option<PendingApproval>,
    #[serde(skip)]
    pub colour: Colour,
    #[serde(skip)]
    pub spent: Amount,
}

/// Some of a project's runs, the newest first.
#[derive(Serialize, JsonSchema)]
pub struct RunList {
    pub runs: Vec<RunOverview>,
    /// How many are older still.
    pub older: usize,
}

impl RunOverview {
    pub fn of(reader: &RunReader) -> Self {
        let (state, is_live) = (reader.state(), reader.is_live());
        let total = &state.spending.total;
        let can_hear = !state.status().is_some_and(Status::is_closed);
        let mut overview = Self {
            run: reader.run().id().clone(),
            title: words::title(state),
            status: status::label(state, is_live),
            is_live,
            is_fork: state.is_fork,
            reason: doing(reader).unwrap_or_else(|| bare_cause(state, is_live)),
            started: state.started,
            requirements: status::requirements(state),
            tokens: total.tokens,
            cost: (total.unpriced == 0).then(|| total.cost.dollars()),
            questions: if can_hear {
                status::questions(state)
            } else {
                Vec::new()
            },
            approval: reader.approval(),
            colour: summary::colour(state, is_live),
            spent: Amount {
                tokens: total.tokens,
                money: total.cost.0,
            },
        };
        if overview.title.is_empty() {
            overview.title = format!("Run {}", overview.run);
        }
        if let Some(damage) = &reader.damage {
            overview.status = "unreadable".to_owned();
            overview.reason.clone_from(damage);
            overview.colour = Colour::Bad;
        }
        overview
    }

    pub fn waits_for_owner(&self) -> bool {
        self.approval.is_some() || !self.questions.is_empty()
    }
}

fn doing(reader: &RunReader) -> Option<String> {
    let mut moment = reader.moment();
    // A list would flicker with it.
    moment.streaming.clear();
    if !reader.dashboard.is_running(&moment) {
        return None;
    }
    let cards = reader.dashboard.cards(&moment);
    let at_work = cards
        .iter()
        .find(|card| card.activity == AgentActivity::Working);
    Some(match at_work {
        Some(card) => format!("{}, at {}", card.name, card.line),
        None => reader.state().phase.name().to_owned(),
    })
}
