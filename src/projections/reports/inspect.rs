//! All that one event holds, for a terminal.

use crate::events::{Effect, Envelope};
use crate::kernel::State;
use crate::projections::json;
use crate::projections::tracker::{TaskRecord, TaskTracker};
use crate::projections::views::attachments::{Attachment, attachments};
use crate::text::printable;

/// A fold that can show the latest event in full.
#[derive(Default)]
pub struct Inspector {
    tracker: TaskTracker,
    /// The latest request of that event's task.
    request: Option<Effect>,
}

impl Inspector {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let record = self.tracker.follow(envelope, state);
        self.request = record.and_then(TaskRecord::effect).cloned();
    }

    /// `envelope` is the one that was applied last.
    pub fn show(&self, envelope: &Envelope) -> String {
        let Envelope {
            seq, at, from, to, ..
        } = envelope;
        let json = json::line(envelope);
        let kind = json["kind"].as_str().unwrap_or_default();
        let mut shown = format!("Event {seq}, {kind}, at {at}, from {from} to {to}");
        if let Some(cause) = envelope.cause {
            shown += &format!(", caused by event {cause}");
        }
        shown += "\n";
        let attachments = attachments(&envelope.event, self.request.as_ref());
        if attachments.is_empty() {
            shown += &format!("\n{:#}\n", json["data"]);
        }
        for Attachment::Text { text, .. } | Attachment::Diff(text) in attachments {
            shown += &format!("\n{}\n", text.trim_end());
        }
        printable(&shown).into_owned()
    }
}
