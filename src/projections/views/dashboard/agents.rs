//! A card for each agent.

use schemars::JsonSchema;
use serde::Serialize;

use super::fold::{AgentActivity, AgentRecord, Dashboard, Moment};
use crate::kernel::Task;
use crate::projections::words::{self, first_line, stopwatch};
use crate::text::printable;

/// What one agent is doing, and what it has used. Its texts are safe to print.
#[derive(Serialize, JsonSchema)]
pub struct AgentCard {
    /// Its place among the cards, which never changes.
    pub place: usize,
    pub name: String,
    pub role: String,
    pub model: String,
    pub activity: AgentActivity,
    pub elapsed_ms: u64,
    pub tokens: u64,
    /// What it is saying or doing, or how its last task ended.
    pub line: String,
    /// The latest lines of its reply, while that is arriving.
    pub arriving: Option<String>,
}

impl Dashboard {
    pub fn cards(&self, moment: &Moment) -> Vec<AgentCard> {
        let agents = self.agents.iter().enumerate();
        agents
            .map(|(place, agent)| self.card(place, agent, moment))
            .collect()
    }

    fn card(&self, place: usize, agent: &AgentRecord, moment: &Moment) -> AgentCard {
        let state = &self.state;
        let is_its_own = |task: &&Task| task.assignment.agent.as_ref() == Some(&agent.name);
        let tasks = state.tasks.values().filter(is_its_own);
        let began_ms = tasks
            .clone()
            .filter_map(|task| self.began_ms.get(task.id()))
            .min();
        let working_ms = began_ms.map_or(0, |began_ms| self.active_ms(moment) - began_ms);
        let busiest = tasks.max_by_key(|task| (task.open.is_some(), task.start.seq));
        let (activity, line) = match busiest {
            Some(task) if self.is_running(moment) => (AgentActivity::Working, doing(task, moment)),
            Some(task) => (AgentActivity::Idle, format!("{} is unfinished", task.id())),
            None => (agent.last_activity, agent.last_result.clone()),
        };
        let role = state.roster.get(&agent.name);
        let spend = state.spending.by_agent.get(&agent.name);
        AgentCard {
            place,
            name: first_line(&agent.name),
            role: role.map(|role| first_line(&role.role)).unwrap_or_default(),
            model: first_line(&self.model_of(agent)),
            activity,
            elapsed_ms: agent.worked_ms + working_ms,
            tokens: spend.map_or(0, |spend| spend.tokens),
            line: first_line(&line),
            arriving: busiest
                .and_then(|task| arriving(task, moment))
                .map(|text| printable(text).into_owned()),
        }
    }

    /// The model of the agent's latest call, or else the one that it will call.
    fn model_of(&self, agent: &AgentRecord) -> String {
        if let Some(model) = &agent.model {
            return model.clone();
        }
        let route = self.state.provider_for(&agent.name);
        let (provider, model) = route;
        if let Some(model) = model {
            return format!("{provider}/{model}");
        }
        // A provider's default model is known only from a call that was made to it.
        let prefix = format!("{provider}/");
        let called = self
            .agents
            .iter()
            .filter(|other| self.state.provider_for(&other.name) == route)
            .filter_map(|other| other.model.as_deref())
            .find(|model| model.starts_with(&prefix));
        called.unwrap_or(provider).to_owned()
    }
}

fn arriving<'a>(task: &Task, moment: &'a Moment) -> Option<&'a str> {
    let open = task.open.as_ref()?;
    let mut replies = moment.streaming.iter();
    let (_, text) = replies.find(|(request, _)| *request == open.id)?;
    Some(text)
}

fn doing(task: &Task, moment: &Moment) -> String {
    let id = task.id();
    let Some(open) = &task.open else {
        return format!("{id} waits for its turn");
    };
    if let Some(line) = arriving(task, moment).and_then(|text| text.lines().last()) {
        return line.to_owned();
    }
    match open.working_since().ms_since(moment.now) {
        0 => format!("{id}: {}", words::activity(&open.effect)),
        wait_ms => format!("{id}: asking again in {}", stopwatch(wait_ms)),
    }
}
