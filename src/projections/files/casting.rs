//! The files that define the team and the plan: the roster, prompts, workflows and the brief.
//! casting.log records how they changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::roster::roster_json;
use super::update::Update;
use crate::events::{AgentName, Event, Job, Origin, Role, Workflow};
use crate::kernel::State;
use crate::projections::tracker::TaskRecord;
use crate::protocol::workflow;

const BRIEF: &str = "state/prd.json";
const HARNESS: &str = "harness";

/// The fold that writes those files, across all of a project's runs.
#[derive(Default, Serialize, Deserialize)]
pub struct Casting {
    /// As casting.log has it, across runs.
    roster: BTreeMap<AgentName, Arc<Role>>,
    /// The paths of the files that the run was started with.
    inherited: BTreeSet<String>,
}

impl Casting {
    pub fn apply(
        &mut self,
        event: &Event,
        state: &State,
        record: Option<&TaskRecord>,
    ) -> Vec<Update> {
        let by = record
            .and_then(TaskRecord::agent)
            .map_or(HARNESS, |agent| agent);
        match event {
            Event::RunStarted(spec) => {
                self.inherited.clear();
                let mut updates = Vec::new();
                for (path, text) in &spec.inherited {
                    self.inherited.insert(path.to_string());
                    updates.push(Update::editable(&**path, text));
                }
                updates.extend(self.begin_run(state));
                updates
            }
            Event::Forked { .. } => {
                let mut updates = self.begin_run(state);
                if let Some(brief) = &state.brief {
                    updates.push(Update::editable(BRIEF, brief));
                }
                updates
            }
            Event::RoleCast { role, .. } => {
                let mut updates = Vec::from_iter(self.cast(role, by, state));
                updates.extend(prompt(role));
                updates.push(agents(state));
                updates
            }
            Event::WorkflowAdopted {
                origin, workflow, ..
            } => self.adopt(workflow, *origin, by, state),
            Event::BriefWritten { brief } => vec![Update::editable(BRIEF, brief)],
            _ => Vec::new(),
        }
    }

    /// A run begins with a roster that the owner may have edited since the last one.
    fn begin_run(&mut self, state: &State) -> Vec<Update> {
        let by = if self.roster.is_empty() {
            HARNESS
        } else {
            "owner"
        };
        let gone = self
            .roster
            .extract_if(.., |name, _| !state.roster.contains_key(name));
        let mut updates: Vec<_> = gone
            .map(|(name, _)| row("role_removed", &name, json!({}), state))
            .collect();
        for role in state.roster.values() {
            updates.extend(self.cast(role, by, state));
            updates.extend(prompt(role));
        }
        updates.extend([
            agents(state),
            Update::editable("state/idea.json", &format!("{:#}\n", json!(state.idea))),
        ]);
        updates
    }

    fn cast(&mut self, role: &Arc<Role>, by: &str, state: &State) -> Option<Update> {
        let event = match self.roster.insert(role.name.clone(), role.clone()) {
            None => "role_added",
            Some(old) if old == *role => return None,
            Some(_) if role.name.is_baseline() => "baseline_prompt_refreshed",
            Some(_) => "role_updated",
        };
        let details = json!({
            "agent": by,
            "role": role.role,
            "provider": role.provider,
            "capabilities": role.capabilities,
            "prompt_length": role.prompt.chars().count(),
            "prompt": role.prompt,
        });
        Some(row(event, &role.name, details, state))
    }

    fn adopt(&self, adopted: &Workflow, origin: Origin, by: &str, state: &State) -> Vec<Update> {
        let yaml = workflow::render(adopted);
        let name = file_stem(&adopted.name);
        // The owner's own file, with its comments, is never replaced by a rendering or a revision.
        let is_revision = origin != Origin::Owner && matches!(state.job, Job::Workflow(_));
        let suffix = if is_revision { "-revised" } else { "" };
        let path = format!("config/workflows/{name:.64}{suffix}.yaml");
        let is_the_owners = origin == Origin::Owner && self.inherited.contains(&path);
        let details = json!({
            "agent": if origin == Origin::Owner { "owner" } else { by },
            "description": adopted.description,
            "yaml_length": yaml.chars().count(),
            "yaml": yaml,
        });
        let mut updates = Vec::new();
        if !is_the_owners {
            updates.push(Update::editable(path, &yaml));
        }
        updates.push(row("workflow_written", &adopted.name, details, state));
        updates
    }
}

fn file_stem(workflow_name: &str) -> String {
    let stem = workflow_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    match stem.trim_matches('-') {
        "" => "workflow".to_owned(),
        stem => stem.to_owned(),
    }
}

/// A line of casting.log.
fn row(event: &str, name: &str, details: Value, state: &State) -> Update {
    let mut row = json!({
        "timestamp": state.now.to_string(),
        "event": event,
        "name": name,
        "run": state.run,
    });
    for (key, value) in details.as_object().into_iter().flatten() {
        row[key] = value.clone();
    }
    Update::append("state/casting.log", format!("{row}\n"))
}

fn prompt(role: &Role) -> Option<Update> {
    (!role.prompt.is_empty())
        .then(|| Update::editable(format!("prompts/{}.md", role.name), &role.prompt))
}

fn agents(state: &State) -> Update {
    Update::editable(
        "config/agents.json",
        &roster_json(state.roster.values().map(|role| &**role)),
    )
}
