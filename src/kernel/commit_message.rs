//! The message of a batch's commit.

use std::fmt::Write;

use super::task::Task;
use crate::events::{CommandKind, Purpose, headline};

pub(super) fn for_batch(task: &Task) -> String {
    let agent = task.assignment.agent.clone().unwrap_or_default();
    let subject = match task.purpose() {
        Purpose::Iteration { .. } => task.intent(),
        _ if task.assignment.objective.trim().is_empty() => format!("Stage {}", task.id().stage),
        _ => task.assignment.objective.to_string(),
    };
    let mut message = format!(
        "[{agent}] {}\n\nAgent: {agent}\nStage: {}\n\nFiles changed:\n",
        headline(&subject, 68),
        task.id().stage
    );
    for change in task.uncommitted.iter() {
        let _ = writeln!(
            message,
            "  - {}{}",
            if change.after.is_none() { "deleted:" } else { "" },
            headline(&change.path, 200)
        );
    }
    for (index, ran) in task.turn.commands(CommandKind::Work).enumerate() {
        let heading = if index == 0 { "\nCommands run:\n" } else { "" };
        let _ = writeln!(message, "{heading}  - {} ({})", headline(&ran.line, 200), ran.exit);
    }
    if let Some(usage) = task.turn.reply.as_ref().map(|reply| reply.usage) {
        let source = if usage.estimated { " (estimated)" } else { "" };
        let _ = writeln!(
            message,
            "\nTokens: total={} in={} out={}{source}",
            usage.total(),
            usage.input_tokens,
            usage.output_tokens
        );
    }
    message
}
