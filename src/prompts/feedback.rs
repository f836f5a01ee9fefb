//! A turn's results, in words for its agent.

use std::collections::BTreeSet;

use super::texts::fenced;
use crate::events::{CommandKind, Exit, ToolResult};
use crate::kernel::{Note, Powers, Turn, steps_of_blocks};
use crate::text::{abridged, list};

const REMARKS_SHOWN: usize = 10;

/// The notes that can be long share `room`, which is in bytes. The others have limits of their own.
pub fn render(notes: &[Note], room: usize) -> String {
    if notes.is_empty() {
        return "Nothing came of that reply.".to_owned();
    }
    let share = share_of_each(notes, room);
    let parts: Vec<_> = notes.iter().map(|note| render_note(note, share)).collect();
    parts.join("\n\n")
}

/// An answer to each call of the turn's reply. The last also has the notes that belong to none.
pub fn of_each_call(turn: &Turn, powers: Powers, room: usize) -> Vec<ToolResult> {
    let Some(reply) = &turn.reply else {
        return Vec::new();
    };
    let calls = Vec::from_iter(reply.tool_use.iter().flat_map(|used| &used.calls));
    let of_calls: usize = calls.iter().map(|call| call.blocks).sum();
    let mut steps = steps_of_blocks(reply, powers)
        .into_iter()
        .skip(reply.blocks.len() - of_calls);
    let share = share_of_each(&turn.notes, room);

    let mut told = BTreeSet::new();
    let mut results = Vec::new();
    for (place, call) in calls.iter().enumerate() {
        let own_steps = BTreeSet::from_iter(steps.by_ref().take(call.blocks).flatten());
        let ranges = Vec::from_iter(
            own_steps
                .into_iter()
                .filter_map(|step| turn.notes_of_step(step)),
        );
        let was_skipped = ranges.is_empty();
        let mut own = BTreeSet::from_iter(ranges.into_iter().flatten());
        told.extend(own.clone());
        if place + 1 == calls.len() {
            own.extend((0..turn.notes.len()).filter(|at| !told.contains(at)));
        }
        let notes = || own.iter().filter_map(|at| turn.notes.get(*at));

        let mut parts =
            Vec::from_iter(was_skipped.then(|| "This call was not carried out.".to_owned()));
        parts.extend(notes().map(|note| render_note(note, share)));
        if parts.is_empty() {
            parts.push("That changed nothing.".to_owned());
        }
        results.push(ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: parts.join("\n\n").into(),
            is_error: was_skipped || notes().any(|note| matches!(note, Note::Rejected(_))),
        });
    }
    results
}

/// A note that is longer than this is cut.
pub fn share_of_each(notes: &[Note], room: usize) -> usize {
    let long_notes = notes.iter().filter(|note| can_be_long(note)).count();
    room / long_notes.max(1)
}

fn can_be_long(note: &Note) -> bool {
    matches!(
        note,
        Note::Saw(_) | Note::Ran(_) | Note::Rejected(_) | Note::Conflict(_) | Note::Refused(_)
    )
}

fn render_note(note: &Note, room: usize) -> String {
    match note {
        Note::Changed(paths) => abridged(&format!("Changed {}.", list(paths)), 600),
        Note::Saw(text) if text.len() > room => {
            format!("{}\nRead it in parts, with LINES.", abridged(text, room))
        }
        Note::Saw(text) => text.trim_end().to_owned(),
        Note::Ran(run) => {
            let what = kind_of_command(run.kind);
            let line = abridged(&run.line, 400);
            let mut text = format!("{what}`{line}` {}", how_it_ended(run.exit));
            text += &render_output(&run.output, room);
            for remark in run.remarks.iter().take(REMARKS_SHOWN) {
                text += &format!("\n{remark}");
            }
            text
        }
        Note::Rejected(reason) => {
            let reason = abridged(reason, room);
            format!("Rejected, together with the file actions next to it: {reason}")
        }
        Note::Merged => {
            "Other work has landed meanwhile, and your files now hold it too.".to_owned()
        }
        Note::Conflict(reason) => abridged(reason, room),
        Note::Skipped => "The rest of your reply was skipped.".to_owned(),
        Note::Malformed(fault) => format!("Nothing in your reply was applied. {fault}"),
        Note::Refused(reason) => abridged(reason, room.max(2000)),
        Note::Answer { from, text } => format!("{from} answers:\n{}", abridged(text, 4000)),
    }
}

fn kind_of_command(kind: CommandKind) -> &'static str {
    match kind {
        CommandKind::Work => "",
        CommandKind::Validation => "The check ",
        CommandKind::Gate => "The gate ",
        CommandKind::Metric => "The metric ",
        CommandKind::Setup => "The set-up ",
    }
}

fn how_it_ended(exit: Exit) -> String {
    match exit {
        Exit::Code(0) => "succeeded".to_owned(),
        Exit::Code(code) => format!("failed with exit code {code}"),
        Exit::TimedOut => "ran past its time limit and was ended".to_owned(),
        Exit::Refused => "was refused".to_owned(),
    }
}

fn render_output(output: &str, room: usize) -> String {
    if output.trim().is_empty() {
        return ", with no output.".to_owned();
    }
    format!(":\n{}", fenced(&abridged(output, room)))
}
