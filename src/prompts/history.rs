//! A task's earlier turns, cut down to the room that there is for them.

use std::mem;

use super::feedback;
use super::texts::Style;
use crate::events::{Image, Message, Prompt, RelPath, Speaker};
use crate::kernel::Task;
use crate::text::abridged;

/// What is left of a reply, and of its results, once a turn has been shortened.
const SHORTENED_BYTES: usize = 500;

/// What follows the opening in a prompt.
#[derive(Default)]
pub struct History {
    /// Each reply, and then its results.
    pub messages: Vec<Message>,
    /// The results of the last turn if its reply is not shown, as after a resume. The next prompt
    /// will not repeat them.
    pub without_reply: Option<String>,
    /// The files that a turn quoted, and that are not here in full.
    pub cut: Vec<RelPath>,
}

struct ShownTurn {
    /// Its place in the task's history.
    index: usize,
    /// The length of the longest note that is shown whole.
    longest_note: usize,
    reply: Option<String>,
    results: String,
    images: Vec<Image>,
    is_shortened: bool,
}

impl ShownTurn {
    fn size(&self) -> usize {
        let of_images = self.images.len() * (Image::TOKENS * Prompt::BYTES_PER_TOKEN) as usize;
        self.reply.as_ref().map_or(0, String::len) + self.results.len() + of_images
    }

    fn shorten(&mut self) {
        if mem::replace(&mut self.is_shortened, true) {
            return;
        }
        self.images.clear();
        if let Some(reply) = &mut self.reply {
            *reply = abridged(reply, SHORTENED_BYTES);
        }
        if self.results.len() > SHORTENED_BYTES {
            self.longest_note = 0;
        }
        self.results = abridged(&self.results, SHORTENED_BYTES);
    }
}

/// `room` is in bytes.
pub fn history(task: &Task, room: usize, style: Style) -> History {
    // Each cut spoils the provider's cache, so one makes room for many turns. A small model has
    // none to spare.
    let room_after_cut = match style {
        Style::Full => room / 2,
        Style::Compact => room,
    };
    let mut turns = Vec::new();
    for (index, turn) in task.history.iter().enumerate() {
        let is_last = index + 1 == task.history.len();
        if turn.reply.is_some() || is_last {
            let reply = turn.reply.as_ref();
            turns.push(ShownTurn {
                index,
                longest_note: feedback::share_of_each(&turn.notes, room / 2),
                reply: reply.map(|reply| abridged(&reply.text, room / 3)),
                results: feedback::render(&turn.notes, room / 2),
                images: turn.images.clone(),
                is_shortened: false,
            });
        }
        if size(&turns) > room {
            fit(&mut turns, room_after_cut);
        }
    }

    let mut history = History::default();
    for (path, quote) in &task.quoted {
        let is_whole =
            |turn: &ShownTurn| turn.index == quote.turn && quote.bytes <= turn.longest_note;
        if !turns.iter().any(is_whole) {
            history.cut.push(path.clone());
        }
    }
    for ShownTurn {
        reply,
        results,
        images,
        ..
    } in turns
    {
        let Some(reply) = reply else {
            history.without_reply = Some(results);
            continue;
        };
        history
            .messages
            .push(Message::new(Speaker::Assistant, reply));
        history.messages.push(Message {
            images,
            ..Message::new(Speaker::User, results)
        });
    }
    history
}

fn size(turns: &[ShownTurn]) -> usize {
    turns.iter().map(ShownTurn::size).sum()
}

/// The oldest turns are shortened first, and then left out. The last stays as it is.
fn fit(turns: &mut Vec<ShownTurn>, room: usize) {
    let is_too_long = |turns: &[ShownTurn]| size(turns) > room;
    for oldest in 0..turns.len().saturating_sub(1) {
        if is_too_long(turns) {
            turns[oldest].shorten();
        }
    }
    while turns.len() > 1 && is_too_long(turns) {
        turns.remove(0);
    }
}
