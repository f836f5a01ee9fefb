//! What goes over a run's socket, as a line of JSON each.

use serde::{Deserialize, Serialize};

use crate::events::{Event, Outcome, OwnerOutcome, RequestId, Seq, StopWhen};

/// Something that the owner tells a run. It becomes one event, if the run's state admits that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlMessage {
    Say(String),
    Stop,
    StopAfterStep,
    /// Cancels this call, if it is still in flight. The kernel then asks again.
    Abort(RequestId),
    /// To a request for approval. It never waits in an inbox.
    Answer {
        request: RequestId,
        outcome: OwnerOutcome,
    },
}

impl From<ControlMessage> for Event {
    fn from(message: ControlMessage) -> Self {
        match message {
            ControlMessage::Say(text) => Self::OwnerSaid { text: text.into() },
            ControlMessage::Stop => Self::StopOrdered(StopWhen::Now),
            ControlMessage::StopAfterStep => Self::StopOrdered(StopWhen::AfterStep),
            ControlMessage::Abort(id) => Self::Cancelled { id },
            ControlMessage::Answer { request, outcome } => Self::Completed {
                id: request,
                outcome: Outcome::Owner(outcome),
            },
        }
    }
}

/// The one line that a client sends on a connection.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Asks for a [`Progress`] at once, and for another whenever that changes.
    Subscribe,
    #[serde(untagged)]
    Message(ControlMessage),
}

/// A line that the run sends back.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// The message is in the log.
    Logged,
    /// The run's state does not admit the message: it has ended, say.
    Refused,
    /// The request is not valid, or its sender is not the owner.
    Rejected(String),
    Progress(Progress),
}

/// Where a live run is. Each replaces the one before, so a slow subscriber just skips some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The last event that can be read from the log.
    pub seq: Seq,
    /// The latest lines of each reply that is arriving, without secrets. These are never logged.
    pub streaming: Vec<(RequestId, String)>,
}
