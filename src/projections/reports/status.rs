//! The text of `clk status`.

use crate::events::TaskId;
use crate::projections::views::status::{RunStatus, TaskStatus};
use crate::projections::words::{self, first_line, short_list};
use crate::text::printable;

const MAX_QUESTIONS: usize = 5;

pub fn render(status: &RunStatus) -> String {
    let facts = &status.facts;
    let tally = status.tally.as_ref().map(|tally| format!("; {tally}"));
    let mut text = format!(
        "Run {}: {}{}\n",
        facts.run,
        status.label,
        tally.unwrap_or_default()
    );
    let mut row = |name: &str, value: Option<&str>| {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            text += &format!("  {name:8} {value}\n");
        }
    };
    row("Idea", Some(&status.title));
    for required in &facts.requirements {
        row(
            &required.id,
            Some(&format!(
                "{}: {}",
                required.status.name(),
                first_line(&required.text)
            )),
        );
    }
    row("Cause", facts.cause.as_deref().map(first_line).as_deref());
    row("Note", facts.dry_run.then_some(words::DRY_RUN));
    row("Phase", facts.phase);
    row("Stages", status.stage_counts.as_deref());
    for task in &facts.tasks {
        row("Task", Some(&describe(task)));
    }
    row("Pending", Some(&short_list(&status.pending)));
    row("Paused", status.pause.as_deref());
    row("Loop", status.loop_summary.as_deref());
    row("Metric", status.metric.as_deref());
    row("Proof", status.proof.as_deref());
    row("Caveats", status.caveats.as_deref());
    row("Try it", status.how_to_run.as_deref());
    row("Spent", Some(&status.spent));
    row("Head", status.head.as_deref());
    row("As of", Some(&status.as_of));
    for question in facts.questions.iter().take(MAX_QUESTIONS) {
        let asked = format!("{}: {}", question.from, first_line(&question.text));
        row("Asks", Some(&asked));
    }
    row("Next", Some(&status.next_step));
    printable(&text).into_owned()
}

fn describe(task: &TaskStatus) -> String {
    let id = TaskId {
        stage: task.stage.clone(),
        attempt: task.attempt,
    };
    match &task.agent {
        Some(agent) => format!("{id} ({agent}): {}", task.waits_on),
        None => format!("{id}: {}", task.waits_on),
    }
}
