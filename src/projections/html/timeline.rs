//! The page's timeline. A row opens to show its prompt, reply, output or diff.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::attachments::{named_text, patch};
use super::markup::{clean, prose};
use super::targets::{Links, Targets};
use crate::events::{AgentName, Call, CallOutcome, Envelope, Event, Outcome, Seq};
use crate::kernel::State;
use crate::projections::tracker::TaskRecord;
use crate::projections::views::attachments::{Attachment, attachments};
use crate::projections::views::timeline::{Level, Line, line_of};
use crate::projections::words;
use crate::text::abridged;

const ATTACHMENT_BYTES: usize = 24_000;
/// Once a page holds this much, later attachments are cut to [`SHORT_ATTACHMENT_BYTES`].
const FULL_PAGE_BYTES: usize = 12_000_000;
const SHORT_ATTACHMENT_BYTES: usize = 1000;
/// A prompt that shares less than this with the one before is shown whole.
const MIN_SHARED_BYTES: usize = 200;
/// A longer timeline is folded into parts, which a browser lays out only when they are opened.
const ROWS_PER_PART: usize = 400;

/// A fold that draws a row for each line of level Info or above.
#[derive(Default)]
pub struct Timeline {
    rows: Vec<Row>,
    bytes: usize,
    targets: Targets,
    /// Each agent's latest prompt, and the row that shows it.
    prompts: BTreeMap<AgentName, (Seq, String)>,
}

struct Row {
    seq: Seq,
    level: Level,
    markup: Markup,
}

impl Timeline {
    pub fn apply(&mut self, envelope: &Envelope, state: &State, record: Option<&TaskRecord>) {
        let line = line_of(envelope, state, record);
        let class = match line.level {
            Level::Detail => return,
            Level::Info => "row info",
            Level::Notice => "row notice",
            Level::Alert => "row alert",
        };
        let row_id = self.targets.add_row(line.seq);
        let task_id = match &envelope.event {
            Event::TaskStarted(assignment) => Some(clean(self.targets.add_task(assignment))),
            _ => None,
        };
        let cells = html! {
            time { (words::clock(line.at)) }
            b id=[task_id] { (line.speaker()) }
            span { (prose(&line.text)) }
            i { (line.seq) }
        };
        let body = self.body(&envelope.event, &line, record);
        let markup = html! {
            @if body.is_empty() {
                p id=(row_id) class=(class) { (cells) }
            } @else {
                details {
                    summary id=(row_id) class=(class) { (cells) }
                    @for part in body { (part) }
                }
            }
            "\n"
        };
        self.bytes += markup.0.len();
        self.rows.push(Row {
            seq: line.seq,
            level: line.level,
            markup,
        });
    }

    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    pub fn render(&self) -> Markup {
        html! {
            p.muted { "Times are UTC." }
            input type="checkbox" id="marked";
            label for="marked" { "Only setbacks and alerts" }
            div.timeline {
                @if self.rows.len() <= ROWS_PER_PART {
                    @for row in &self.rows { (row.markup) }
                } @else {
                    @for part in self.rows.chunks(ROWS_PER_PART) { (folded(part)) }
                }
            }
        }
    }

    /// What the row shows when it is opened.
    fn body(&mut self, event: &Event, line: &Line, record: Option<&TaskRecord>) -> Vec<Markup> {
        let mut body = Vec::new();
        // A call's prompt is shown once, with its outcome.
        match event {
            Event::Requested { .. } => return body,
            Event::Completed { .. } | Event::Cancelled { .. } => {
                if let Some(call) = record.and_then(TaskRecord::call) {
                    body.push(self.prompt(call, line.seq));
                }
            }
            _ => {}
        }
        let is_reply = matches!(
            event,
            Event::Completed {
                outcome: Outcome::Agent(CallOutcome::Replied(_)),
                ..
            }
        );
        for attachment in attachments(event, record.and_then(TaskRecord::effect)) {
            match attachment {
                // The line says it all.
                Attachment::Text { text, .. } if !is_reply && line.text.contains(text.trim()) => {}
                Attachment::Text { name, text } => {
                    body.push(named_text(name, &self.shortened(&text, line.seq)));
                }
                Attachment::Diff(diff) => body.push(patch(&self.shortened(&diff, line.seq))),
            }
        }
        body
    }

    /// The prompt, less the lines at its start that the agent's previous one had too.
    fn prompt(&mut self, call: &Call, seq: Seq) -> Markup {
        let text = words::transcript(&call.prompt);
        let previous = self.prompts.insert(call.agent.clone(), (seq, text.clone()));
        let (previous_seq, previous_text) = previous.unwrap_or_default();
        let (shared, rest) = text.split_at(shared_bytes(&text, &previous_text));
        html! {
            details {
                summary { "Prompt to " (clean(words::model(&call.prompt))) }
                @if !shared.is_empty() {
                    p.muted {
                        "Its first " (shared.lines().count()) " lines are those of "
                        a href=[self.targets.row(previous_seq)] { "event " (previous_seq) } "."
                    }
                }
                pre { (self.shortened(rest, seq)) }
            }
        }
    }

    /// Recorded text, cut to fit the page and without its control characters.
    fn shortened(&self, text: &str, seq: Seq) -> String {
        let limit = if self.bytes < FULL_PAGE_BYTES {
            ATTACHMENT_BYTES
        } else {
            SHORT_ATTACHMENT_BYTES
        };
        let mut shown = abridged(text.trim_end(), limit);
        if text.len() > limit {
            shown += &format!(
                "\n[Abridged. `clk replay RUN --show SEQ` prints an event in full; this is {seq}.]"
            );
        }
        clean(shown)
    }
}

/// The length of the lines with which both texts begin, or 0 if that is too little to leave out.
fn shared_bytes(text: &str, previous: &str) -> usize {
    let shared = text
        .split_inclusive('\n')
        .zip(previous.split_inclusive('\n'))
        .take_while(|(line, previous)| line == previous)
        .map(|(line, _)| line.len())
        .sum();
    if shared < MIN_SHARED_BYTES { 0 } else { shared }
}

fn folded(rows: &[Row]) -> Markup {
    let first = rows.first().map(|row| row.seq).unwrap_or_default();
    let last = rows.last().map(|row| row.seq).unwrap_or_default();
    let marked = rows.iter().filter(|row| row.level >= Level::Notice).count();
    html! {
        details.part.calm[marked == 0] {
            summary {
                "Events " (first) " to " (last)
                @if marked > 0 { ", " (marked) " marked" }
            }
            @for row in rows { (row.markup) }
        }
    }
}
