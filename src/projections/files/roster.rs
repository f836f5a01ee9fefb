//! Writes and reads agents.json, which the owner may edit.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::events::{Effort, ProviderName, Role, Text};
use crate::protocol::agent_name;

#[derive(Deserialize)]
struct Roster {
    agents: BTreeMap<String, RosterEntry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RosterEntry {
    prompt: Option<String>,
    provider: Option<ProviderName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    role: Text,
    capabilities: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<Text>,
    dynamic: bool,
}

pub fn roster_json<'a>(roster: impl Iterator<Item = &'a Role>) -> String {
    let agents: BTreeMap<_, _> = roster
        .map(|role| (&role.name, RosterEntry::of(role)))
        .collect();
    format!("{:#}\n", json!({ "agents": agents }))
}

/// Each role, still without its prompt, and the name of the file under `prompts/` that holds it.
pub fn parse_roster(json: &str) -> Result<Vec<(Role, String)>, serde_json::Error> {
    let roster: Roster = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
    let mut roles = Vec::new();
    for (key, entry) in roster.agents {
        let name = agent_name(&key);
        if name.is_empty() {
            let message = format!("the role name {key:?} has no letter or digit");
            return Err(Error::custom(message));
        }
        let file = entry.prompt.filter(|file| !file.is_empty());
        let file = file.unwrap_or_else(|| format!("{name}.md"));
        let role = Role {
            name,
            role: entry.role,
            prompt: Text::default(),
            provider: entry.provider.filter(|name| !name.is_empty()),
            model: entry.model.filter(|name| !name.is_empty()),
            effort: entry.effort,
            capabilities: entry.capabilities,
            sources: entry.sources,
        };
        roles.push((role, file));
    }
    Ok(roles)
}

impl RosterEntry {
    fn of(role: &Role) -> Self {
        Self {
            prompt: Some(format!("{}.md", role.name)),
            provider: role.provider.clone(),
            model: role.model.clone(),
            effort: role.effort,
            role: role.role.clone(),
            capabilities: role.capabilities.clone(),
            sources: role.sources.clone(),
            dynamic: !role.name.is_baseline(),
        }
    }
}
