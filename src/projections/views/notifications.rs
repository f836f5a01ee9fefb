//! What the owner is told without asking: deliverables, flags, questions and the run's end.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::backlog::BacklogView;
use super::status;
use crate::events::{
    AgentName, Ending, Envelope, Event, Post, ProviderName, Purpose, Retry, RunEnd, RunId, Seq,
    Time, WatchdogVerdict,
};
use crate::kernel::State;
use crate::projections::tracker::{TaskRecord, TaskTracker};
use crate::projections::words::{self, first_line};
use crate::text::{abridged, printable};

/// Chat services cut or refuse longer messages.
const MAX_TEXT_BYTES: usize = 3000;

/// What a notification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Deliverable,
    Flag,
    Question,
    End,
}

/// A message for the owner, about event `seq`. Its texts are safe to print.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notification {
    pub seq: Seq,
    pub at: Time,
    pub run: RunId,
    pub kind: Kind,
    pub title: String,
    pub text: String,
}

impl Notification {
    fn new(kind: Kind, title: &str, text: &str, state: &State) -> Self {
        Self {
            seq: state.seq,
            at: state.now,
            run: state.run.clone(),
            kind,
            title: first_line(title),
            text: abridged(&printable(text), MAX_TEXT_BYTES),
        }
    }

    /// The one that sums up a backlog's night. It belongs to no run.
    pub fn of_night(view: &BacklogView, at: Time) -> Self {
        let mut open = Vec::from_iter(view.items.iter().filter(|item| item.status.is_open()));
        open.sort_by_key(|item| item.status);
        let lines = String::from_iter(open.iter().map(|item| format!("\n{}", item.in_a_line())));
        Self {
            seq: Seq(0),
            at,
            run: RunId::default(),
            kind: Kind::End,
            title: format!("Backlog: {}", view.tally()),
            text: abridged(&format!("{}{lines}", view.night), MAX_TEXT_BYTES),
        }
    }

    /// What a receiver is sent. Slack-style receivers read `text`, where `<…>` would be a mention
    /// or a link. ntfy reads `title` and `message`.
    pub fn json(&self) -> Value {
        let text = format!("{}\n{}", self.title, self.text);
        json!({
            "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "title": self.title,
            "message": self.text,
            "kind": self.kind,
            "run": self.run,
            "seq": self.seq,
            "at": self.at.to_string(),
        })
    }
}

/// The fold that finds the events of which the owner is notified.
#[derive(Default)]
pub struct Notifications {
    tracker: TaskTracker,
    /// A usage limit is flagged once, however many calls run into it.
    flagged: BTreeSet<ProviderName>,
}

impl Notifications {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) -> Option<Notification> {
        self.flagged
            .retain(|provider| state.availability.limited.contains_key(provider));
        let record = self.tracker.follow(envelope, state);
        match &envelope.event {
            Event::TaskEnded {
                ending: Ending::Accepted(proof),
                ..
            } => deliverable(record?, proof, state),
            Event::Judged(verdict) => watchdog_flag(verdict, state),
            Event::Posted(post) => question(post, state),
            Event::RunEnded(end) => Some(run_ended(end, state)),
            _ if envelope.events().any(is_usage_pause) => {
                let call = record?.call()?;
                let is_new = self.flagged.insert(call.prompt.model.provider.clone());
                let text = words::usage_pause(call, state);
                is_new.then(|| Notification::new(Kind::Flag, "Usage limit reached", &text, state))
            }
            _ => None,
        }
    }
}

fn deliverable(record: &TaskRecord, proof: &str, state: &State) -> Option<Notification> {
    if !record.builds || record.files.is_empty() || record.agent().is_none() {
        return None;
    }
    let title = match record.purpose() {
        Purpose::Iteration { .. } => format!("{} kept", record.id()),
        _ => format!("{} accepted", record.id()),
    };
    let files = words::short_list(&record.files);
    let commit = state.head.short();
    let text = format!("{}\nFiles: {files}\nCommit: {commit}", first_line(proof));
    Some(Notification::new(Kind::Deliverable, &title, &text, state))
}

fn watchdog_flag(verdict: &WatchdogVerdict, state: &State) -> Option<Notification> {
    match verdict {
        WatchdogVerdict::Nudge(_) => None,
        WatchdogVerdict::Trip(trip) => {
            let title = format!("Loop detected in {}", trip.exchange.0);
            let text = words::trip_with_remedy(trip);
            Some(Notification::new(Kind::Flag, &title, &text, state))
        }
        WatchdogVerdict::Overdue {
            stages,
            owner_input,
        } => {
            let text = words::overdue(stages, owner_input)?;
            Some(Notification::new(
                Kind::Flag,
                "Work is overdue",
                &text,
                state,
            ))
        }
    }
}

fn question(post: &Post, state: &State) -> Option<Notification> {
    if !post.draft.is_question() || post.draft.to != Some(AgentName::owner()) {
        return None;
    }
    let title = format!("{} has a question", post.author);
    let text = format!("{}\n{}", post.draft.body.trim(), words::HOW_TO_ANSWER);
    Some(Notification::new(Kind::Question, &title, &text, state))
}

fn run_ended(end: &RunEnd, state: &State) -> Notification {
    let title = format!("Run ended, {}: {}", end.status, words::title(state));
    let spent = words::spent(state);
    let next = status::next_step(state, false);
    let cause = words::lead_with_tally(state, &first_line(&end.cause));
    let text = format!("{cause}\nSpent: {spent}\nNext: {next}");
    Notification::new(Kind::End, &title, &text, state)
}

fn is_usage_pause(event: &Event) -> bool {
    matches!(
        event,
        Event::RetryOrdered {
            retry: Retry::AfterReset { .. },
            ..
        }
    )
}
