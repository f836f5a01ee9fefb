//! The system message: the agent's role, the protocol, and the instructions for its kind of work.

use std::collections::BTreeMap;
use std::path::Path;

use super::kinds::Recipe;
use super::texts::{self, Style};
use crate::events::Acting;
use crate::events::settings::Channel;
use crate::exec::process::shell_program;
use crate::kernel::{State, Task};
use crate::text::{duration, list};

/// Prompts written for the Python original name these. Here the opening holds what they stood for.
const EMPTY_PLACEHOLDERS: [&str; 7] = [
    "cycle_context",
    "stop_when",
    "blackboard_digest",
    "casting_feedback",
    "notes",
    "todos",
    "outputs_contract",
];

pub fn system_message(
    state: &State,
    task: &Task,
    recipe: &Recipe,
    style: Style,
    acting: Acting,
    root: &Path,
) -> String {
    let mut parts = vec![role_prompt(state, task)];
    if !acting.is_text() {
        parts.push(texts::TOOLS.get(style));
    } else if style == Style::Full || recipe.compact_has_protocol {
        parts.push(texts::PROTOCOL.get(style));
    }
    if let Some(instructions) = recipe.instructions {
        parts.push(instructions.get(style));
    }
    if explains_blackboard(state, task, style) {
        parts.push(texts::BLACKBOARD);
    }
    let values = placeholders(state, task, root);
    let parts = parts.iter().map(|part| expand(part.trim(), &values));
    parts.collect::<Vec<_>>().join("\n\n")
}

fn role_prompt<'a>(state: &'a State, task: &Task) -> &'a str {
    let agent = task.agent();
    match state.roster.get(&agent) {
        Some(role) if !role.prompt.trim().is_empty() => &role.prompt,
        _ => texts::DEFAULT_ROLE,
    }
}

/// A small model hears of the blackboard only if its stage must post there.
fn explains_blackboard(state: &State, task: &Task, style: Style) -> bool {
    let is_open = state.settings.watchdog.blackboard == Channel::Deliverables;
    let stage = state.stages.get(&task.id().stage);
    let must_post = stage.is_some_and(|stage| !stage.spec.outputs.is_empty());
    is_open && task.builds() && (style == Style::Full || must_post)
}

/// What each `$name` in a role's prompt or in the instructions stands for.
fn placeholders(state: &State, task: &Task, root: &Path) -> BTreeMap<&'static str, String> {
    let settings = &state.settings;
    let agent = task.agent();
    let workflow = state.stages.workflow.as_ref();
    let workflow = workflow.map(|workflow| workflow.name.to_string());
    let max_files = settings.validation.max_files_per_batch;
    let experiment_ms = settings.loops.experiment_timeout_s.saturating_mul(1000);
    let mut values = BTreeMap::from([
        ("agent", agent.to_string()),
        ("objective", task.assignment.objective.to_string()),
        ("stage_id", task.id().stage.to_string()),
        ("workflow", workflow.unwrap_or_default()),
        ("project_name", settings.project_name.to_string()),
        ("project_root", root.display().to_string()),
        ("workspace_root", root.display().to_string()),
        ("idea_title", state.idea.title.to_string()),
        ("idea_statement", state.idea.statement.to_string()),
        ("state_summary", state.idea.statement.to_string()),
        ("iteration", (state.refinement.iterations() + 1).to_string()),
        ("current_roster", list(state.roster.keys())),
        ("max_files", max_files.to_string()),
        ("shell", shell_program().to_owned()),
        ("max_roles", settings.casting.max_dynamic_roles.to_string()),
        ("experiment_limit", duration(experiment_ms)),
    ]);
    values.extend(texts::rules(state.proves()).map(|(name, text)| (name, text.trim().to_owned())));
    values.extend(EMPTY_PLACEHOLDERS.map(|name| (name, String::new())));
    values
}

/// Replaces `$name` and `${name}` in one pass. `$$` is a dollar sign, and an unknown name stays as
/// it was typed.
fn expand(text: &str, values: &BTreeMap<&str, String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let (name, after_name) = split_name(after);
        if let Some(value) = values.get(name) {
            expanded += value;
            rest = after_name;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

/// The name that `text` begins with, with or without braces, and what follows it.
fn split_name(text: &str) -> (&str, &str) {
    if let Some(braced) = text.strip_prefix('{')
        && let Some(split) = braced.split_once('}')
    {
        return split;
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_once() {
        let values = BTreeMap::from([("agent", "$idea".to_owned()), ("idea", "x".to_owned())]);
        assert_eq!(
            expand("$agent ${idea}s $$idea $HOME ${open $", &values),
            "$idea xs $idea $HOME ${open $"
        );
    }
}
