//! The message of a task's commit.

use super::changes::ChangeSet;
use super::state::Task;
use super::turn::Turn;
use crate::events::{CommandKind, Text, Usage};
use crate::protocol::commit_message::CommitMessage;
use crate::text::{headline, list};
const ITEM_WIDTH: usize = 200;

/// For what the task's latest reply changed. Only its first commit can have the task's `subject`.
pub fn for_reply(task: &Task, subject: &str) -> Text {
    let changes = &task.tree_use.uncommitted;
    let mut subject = subject.to_owned();
    if !task.tree_use.commits.is_empty() && task.assignment.agent.is_some() {
        subject = format!(
            "Revise {}",
            list(changes.paths().map(|path| path.file_name()))
        );
    }
    message(task, &subject, changes, &[&task.turn])
}

/// For all that a task did in its worktree, which lands as one commit.
pub fn for_all_work(task: &Task, subject: &str) -> Text {
    message(task, subject, &task.work, &task.turns().collect::<Vec<_>>())
}

fn message(task: &Task, subject: &str, changes: &ChangeSet, turns: &[&Turn]) -> Text {
    let agent = task.assignment.agent.as_deref().unwrap_or("clk");
    let replies = turns.iter().filter_map(|turn| turn.reply.as_ref());
    let given = replies
        .filter_map(|reply| CommitMessage::given_in(&reply.prose))
        .next_back();
    let words = given.unwrap_or_else(|| CommitMessage {
        body: String::new(),
        ..CommitMessage::from_task(subject)
    });
    let sections = [
        format!("[{agent}] {words}"),
        format!("\nAgent: {agent}\nStage: {}\n", task.id().stage),
        files_section(changes),
        commands_section(turns),
        tokens_section(turns),
    ];
    sections.concat().into()
}

fn files_section(changes: &ChangeSet) -> String {
    let mut section = "\nFiles changed:\n".to_owned();
    for change in changes.iter() {
        let mark = if change.after.is_none() {
            "deleted:"
        } else {
            ""
        };
        section += &format!("  - {mark}{}\n", headline(&change.path, ITEM_WIDTH));
    }
    section
}

fn commands_section(turns: &[&Turn]) -> String {
    let mut items = String::new();
    for run in turns
        .iter()
        .flat_map(|turn| turn.commands(CommandKind::Work))
    {
        items += &format!("  - {} ({})\n", headline(&run.line, ITEM_WIDTH), run.exit);
    }
    if items.is_empty() {
        return items;
    }
    format!("\nCommands run:\n{items}")
}

fn tokens_section(turns: &[&Turn]) -> String {
    let replies: Vec<_> = turns
        .iter()
        .filter_map(|turn| turn.reply.as_ref())
        .collect();
    if replies.is_empty() {
        return String::new();
    }
    let mut sum = Usage::default();
    for usage in replies.iter().map(|reply| reply.usage) {
        sum.input_tokens = sum.input_tokens.saturating_add(usage.input_tokens);
        sum.output_tokens = sum.output_tokens.saturating_add(usage.output_tokens);
        sum.estimated |= usage.estimated;
    }
    let mark = if sum.estimated { " (estimated)" } else { "" };
    format!(
        "\nTokens: total={} in={} out={}{mark}\n",
        sum.total(),
        sum.input_tokens,
        sum.output_tokens
    )
}
