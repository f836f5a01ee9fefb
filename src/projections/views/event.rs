//! One event, with all that it holds.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::attachments::{Attachment, attachments};
use crate::events::{ApplierOutcome, Effect, Envelope, Event, Outcome, RelPath, Screenshot};
use crate::projections::{json, words};

/// What opens when the owner picks an event.
#[derive(Serialize, JsonSchema)]
pub struct EventDetail {
    /// As `clk replay --json` prints it.
    pub event: Value,
    /// Its prompt, reply, output or diff.
    pub attachments: Vec<Attachment>,
    /// For an event that answers a call, that call's prompt.
    pub prompt: Option<String>,
    pub pictures: Vec<Screenshot>,
}

impl EventDetail {
    /// `request` is what the event answers.
    pub fn of(envelope: &Envelope, request: Option<&Effect>) -> Self {
        let call = request.and_then(Effect::call);
        Self {
            event: json::line(envelope),
            attachments: attachments(&envelope.event, request),
            prompt: call.map(|call| words::transcript(&call.prompt)),
            pictures: pictures(&envelope.event),
        }
    }
}

fn pictures(event: &Event) -> Vec<Screenshot> {
    let Event::Completed {
        outcome: Outcome::Applier(outcome),
        ..
    } = event
    else {
        return Vec::new();
    };
    match outcome {
        ApplierOutcome::Ran(report) => report.screenshots.clone(),
        ApplierOutcome::SawImage { image, .. } => vec![Screenshot {
            path: RelPath::new("what the agent was shown"),
            image: image.clone(),
        }],
        _ => Vec::new(),
    }
}
