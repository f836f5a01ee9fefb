//! The conversation of a model that calls tools. It only grows: a service refuses reasoning whose
//! context has changed, and caches only what stays the same.

use super::feedback;
use crate::events::{Acting, Message, Model, Prompt, RelPath, Speaker};
use crate::kernel::{Note, Task, Turn};
use crate::text::{abridged, headline, list};

/// The services refuse a request with more than this in pictures.
const MAX_IMAGE_BYTES: usize = 16 << 20;
const MAX_IMAGES: usize = 20;
/// The system message and the opening.
const FIXED_MESSAGES: usize = 2;
const COMMANDS_RECALLED: usize = 20;
const REMARKS_RECALLED: usize = 8;

/// The task's last prompt with its reply and the results added, or `None` if a new conversation
/// must begin. `room` is in bytes, for all of it.
pub fn continued(task: &Task, model: &Model, closing: &str, room: usize) -> Option<Prompt> {
    let before = task.prompting.answered.as_ref()?;
    let is_same_model = before.model.provider == model.provider && before.model.name == model.name;
    if !is_same_model || before.model.acting != model.acting {
        return None;
    }
    let turn = task.history.last()?;
    let reply = turn.reply.as_ref()?;
    let verbatim = reply.tool_use.as_ref()?.verbatim.clone();
    if model.acting == Acting::ApiCalls && (verbatim.is_none() || reply.text.trim().is_empty()) {
        return None;
    }

    let mut prompt = Prompt {
        model: model.clone(),
        shown: Vec::new(),
        ..Prompt::clone(before)
    };
    prompt.cut = cut_in_last_turn(task, room_for_results(room));
    prompt.messages.push(Message {
        verbatim,
        ..Message::new(Speaker::Assistant, reply.text.clone())
    });
    prompt
        .messages
        .push(answer(task, turn, closing, room_for_results(room)));
    if model.acting == Acting::ProgramCalls {
        forget_oldest(&mut prompt, task, room);
        return Some(prompt);
    }
    fits(&prompt, room).then_some(prompt)
}

fn room_for_results(room: usize) -> usize {
    room / 3
}

fn fits(prompt: &Prompt, room: usize) -> bool {
    let images = || prompt.messages.iter().flat_map(|message| &message.images);
    let image_bytes: usize = images().map(|image| image.data.len()).sum();
    let bytes = prompt.estimated_tokens() * Prompt::BYTES_PER_TOKEN;
    bytes as usize <= room && images().count() <= MAX_IMAGES && image_bytes <= MAX_IMAGE_BYTES
}

/// A program compacts its conversation by itself. clk's copy serves the budget, and a restart.
fn forget_oldest(prompt: &mut Prompt, task: &Task, room: usize) {
    while !fits(prompt, room) && prompt.messages.len() > FIXED_MESSAGES + 2 {
        prompt.messages.drain(FIXED_MESSAGES..FIXED_MESSAGES + 2);
    }
    let turns_kept = (prompt.messages.len() - FIXED_MESSAGES) / 2;
    let is_forgotten = |turn: usize| turn + turns_kept < task.history.len();
    let forgotten = task
        .quoted
        .iter()
        .filter(|(_, quote)| is_forgotten(quote.turn));
    prompt.cut.extend(forgotten.map(|(path, _)| path.clone()));
}

fn cut_in_last_turn(task: &Task, room: usize) -> Vec<RelPath> {
    let share = task
        .history
        .last()
        .map_or(0, |turn| feedback::share_of_each(&turn.notes, room));
    let quotes = task.quoted.iter();
    let cut =
        quotes.filter(|(_, quote)| quote.turn + 1 == task.history.len() && quote.bytes > share);
    cut.map(|(path, _)| path.clone()).collect()
}

fn answer(task: &Task, turn: &Turn, closing: &str, room: usize) -> Message {
    let results = feedback::of_each_call(turn, task.powers, room);
    let content = if results.is_empty() {
        feedback::render(&turn.notes, room) + closing
    } else {
        closing.trim_start().to_owned()
    };
    Message {
        results,
        images: turn.images.clone(),
        ..Message::new(Speaker::User, content)
    }
}

/// What a new conversation is told of the task's earlier turns. Empty if there are none.
pub fn facts(task: &Task, room: usize) -> String {
    let Some(last) = task.history.last() else {
        return String::new();
    };
    let mut parts = vec![
        "\n\n# Where you had got to\n\nYou began this task in an earlier conversation. All that \
         you did there has been carried out."
            .to_owned(),
    ];
    let mut add = |title: &str, body: String| {
        if !body.is_empty() {
            parts.push(format!("{title}\n{}", abridged(&body, room / 8)));
        }
    };
    add(
        "You have changed:",
        list(task.work.paths().chain(task.drafts.paths())),
    );
    add("You have read:", list(task.quoted.keys()));
    let notes = task.history.iter().flat_map(|turn| &turn.notes);
    let commands = notes.filter_map(|note| match note {
        Note::Ran(run) => Some(run.summary()),
        _ => None,
    });
    add(
        "Your commands:",
        latest(commands.collect(), COMMANDS_RECALLED),
    );
    add(
        "In the background:",
        task.background.as_deref().unwrap_or_default().to_owned(),
    );
    let replies = task.history.iter().filter_map(|turn| turn.reply.as_ref());
    let remarks = replies
        .map(|reply| reply.prose.to_string())
        .filter(|prose| !prose.is_empty());
    add("You said:", latest(remarks.collect(), REMARKS_RECALLED));
    add(
        "Your last turn:",
        last.reply
            .as_ref()
            .map(|reply| reply.text.trim().to_owned())
            .unwrap_or_default(),
    );
    parts.push(format!(
        "Its results:\n{}",
        feedback::render(&last.notes, room / 2)
    ));
    parts.join("\n\n")
}

/// The files of which a conversation that begins with [`facts`] has no whole copy.
pub fn lost_from_view(task: &Task, room: usize) -> Vec<RelPath> {
    let is_in_last_turn = |path: &RelPath| {
        let quote = task.quoted.get(path);
        quote.is_some_and(|quote| quote.turn + 1 == task.history.len())
    };
    let mut lost = cut_in_last_turn(task, room / 2);
    lost.extend(
        task.seen
            .keys()
            .filter(|path| !is_in_last_turn(path))
            .cloned(),
    );
    lost
}

fn latest(items: Vec<String>, count: usize) -> String {
    let kept = items.iter().skip(items.len().saturating_sub(count));
    let lines = kept.map(|item| format!("- {}", headline(&item.replace('\n', " "), 300)));
    Vec::from_iter(lines).join("\n")
}
