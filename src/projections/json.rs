//! An event as one JSON object. Scripts depend on this shape: keys may be added, never changed.

use serde::Serialize;
use serde_json::{Value, json};

use crate::events::{AgentName, Envelope, Event, Party};

/// `{seq, at, from, to, cause, kind, agent?, stage?, data}`
pub fn line(envelope: &Envelope) -> Value {
    let (kind, mut data) = variant(&envelope.event);
    if let Event::ActorRestarted { actor, .. } = &envelope.event {
        data["actor"] = actor.to_string().into();
    }
    let mut line = json!({
        "seq": envelope.seq,
        "at": format!("{:.3}", envelope.at.timestamp()),
        "from": envelope.from.to_string(),
        "to": envelope.to.to_string(),
        "cause": envelope.cause,
        "kind": kind,
    });
    if let Some(agent) = agent(envelope) {
        line["agent"] = json!(agent);
    }
    if let Some(task) = envelope.event.task() {
        line["stage"] = json!(task.stage);
    }
    line["data"] = data;
    line
}

/// An enum's variant name and its payload.
pub(super) fn variant(value: &impl Serialize) -> (String, Value) {
    match json!(value) {
        Value::String(name) => (name, Value::Null),
        Value::Object(tagged) => tagged.into_iter().next().unwrap_or_default(),
        _ => Default::default(),
    }
}

fn agent(envelope: &Envelope) -> Option<&AgentName> {
    match (&envelope.event, &envelope.from, &envelope.to) {
        (Event::TaskStarted(assignment), ..) => assignment.agent.as_ref(),
        (Event::Posted(post), ..) => Some(&post.author),
        (_, Party::Agent(agent), _) | (_, _, Party::Agent(agent)) => Some(agent),
        _ => None,
    }
}
