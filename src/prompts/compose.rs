//! Puts the parts of a prompt together, and shares out the model's context among them.

use std::mem;
use std::path::Path;

use anyhow::Result;

use super::closing::closing;
use super::history::history;
use super::index::Index;
use super::kinds::Recipe;
use super::opening::opening;
use super::sections::Sections;
use super::system::system_message;
use super::texts::{self, Style};
use crate::events::{Message, Model, Prompt, Speaker, Text};
use crate::kernel::{State, Task};

/// However large the context, a prompt stops here: every turn pays for it again.
const MAX_PROMPT_BYTES: usize = 360_000;
const MAX_OPENING_BYTES: usize = 90_000;
/// However small the context, the task and its turns get this much.
const MIN_ROOM_BYTES: usize = 1500;

/// The prompt for `task`'s next turn. `root` is where the task's files are.
pub fn compose(
    state: &State,
    task: &Task,
    model: Model,
    root: &Path,
    index: &mut Index,
) -> Result<Prompt> {
    let overflows = task.prompting.shrinks;
    let style = if model.is_small() || overflows > 0 {
        Style::Compact
    } else {
        Style::Full
    };
    let recipe = Recipe::of(task.purpose());
    let mut messages = vec![Message {
        role: Speaker::System,
        content: system_message(state, task, &recipe, style, root).into(),
    }];
    let examples_file = texts::examples_for(recipe.examples.get(style), state.proves());
    messages.extend(examples(&examples_file, overflows));
    let room = room_after(&messages, &model, overflows);

    let mut closing = closing(state, task, style);
    let earlier_opening = &task.prompting.opening;
    let (opening, shown) = match earlier_opening {
        Some(opening) => (opening.clone(), Vec::new()),
        None => {
            let sections = Sections {
                state,
                task,
                root,
                style,
                room: (room / 2).min(MAX_OPENING_BYTES),
            };
            let (mut text, shown) = opening(&sections, &recipe, index)?;
            // Such a closing is only the time at which the task began, which stays true.
            if task.history.is_empty() && !state.exchanges.is_nudged(&task.assignment.exchange) {
                text += &mem::take(&mut closing);
            }
            (Text::from(text), shown)
        }
    };
    messages.push(Message {
        role: Speaker::User,
        content: opening.clone(),
    });

    // A small model copies its own failed replies, so it gets only the earlier opening, which shows
    // the files as they were before the mistake.
    let afresh = model.is_small() && earlier_opening.is_some() && task.is_in_a_rut();
    let mut cut = Vec::from_iter(task.quoted.keys().cloned());
    if afresh {
        closing = format!("\n\n{}", texts::AFRESH.trim());
    } else {
        let history = history(task, room.saturating_sub(opening.len()).max(room / 4));
        messages.extend(history.messages);
        cut = history.cut;
        if let Some(results) = history.without_reply {
            closing = format!("\n\n# Where you had got to\n\n{results}{closing}");
        }
    }
    Ok(Prompt {
        messages,
        opening,
        shown,
        cut,
        model,
        afresh,
        closing: closing.into(),
    })
}

/// From the second overflow of the context on, each one costs an example and its reply.
fn examples(file: &str, overflows: u32) -> Vec<Message> {
    let mut examples = texts::example_messages(file);
    let dropped = 2 * overflows.saturating_sub(1) as usize;
    examples.truncate(examples.len().saturating_sub(dropped));
    examples
}

/// The bytes that are left for the opening and the turns. Each overflow leaves a quarter of them.
fn room_after(fixed: &[Message], model: &Model, overflows: u32) -> usize {
    let input_tokens = model.context_tokens.saturating_sub(model.max_output_tokens);
    let window = (input_tokens * Prompt::BYTES_PER_TOKEN) as usize;
    let usable = window.min(MAX_PROMPT_BYTES) * 9 / 10;
    let taken: usize = fixed.iter().map(|message| message.content.len()).sum();
    let room = usable.saturating_sub(taken) >> (2 * overflows);
    room.max(MIN_ROOM_BYTES)
}
