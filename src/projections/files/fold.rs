//! The fold that gathers the updates of every file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::casting::Casting;
use super::update::{FileOp, Update};
use super::{notes, records};
use crate::events::{Envelope, Event, Purpose, RulesVersion, RunId, Text};
use crate::kernel::State;
use crate::projections::tracker::{TaskRecord, TaskTracker};
use crate::projections::views::memo;
use crate::projections::views::notifications::Notifications;
use crate::projections::views::receipt::Receipt;
use crate::projections::views::timeline::progress_line_of;
use crate::projections::words::hanging_indent;

const DONE: &str = "state/done.md";
pub const RECEIPT: &str = "state/receipt.json";

/// Says how each event changes the files. One `Files` is fed all of a project's runs, in order.
///
/// It can be saved between two runs, without the parts that each run begins afresh.
#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    #[serde(skip)]
    tracker: TaskTracker,
    #[serde(skip)]
    notifications: Notifications,
    casting: Casting,
    runs: BTreeSet<RunId>,
    /// Whether the events are a fork's copy of a run that has been projected.
    in_copy: bool,
    /// How qa's latest review ended.
    review: Option<Text>,
}

impl Files {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) -> Vec<Update> {
        let event = &envelope.event;
        let record = self.tracker.follow(envelope, state);
        let notification = self.notifications.apply(envelope, state);
        let mut updates = Vec::new();
        match event {
            Event::RunStarted(_) | Event::Forked { .. } => {
                if self.runs.is_empty() {
                    updates.extend(notes::headings());
                }
                self.in_copy = !self.runs.insert(state.run.clone());
            }
            Event::TaskEnded { ending, .. }
                if record.map(TaskRecord::purpose) == Some(&Purpose::Review) =>
            {
                self.review = Some(ending.reason().clone());
            }
            _ => {}
        }
        if self.in_copy {
            return updates;
        }
        let may_be_sent_back = matches!(event, Event::Resumed { .. }) && state.run.item().is_some();
        if may_be_sent_back
            || matches!(
                event,
                Event::RunStarted(_) | Event::Forked { .. } | Event::Undone { .. }
            )
        {
            updates.extend([DONE, RECEIPT].map(|path| Update {
                path: path.to_owned(),
                action: FileOp::Remove,
            }));
        }
        if matches!(event, Event::RunEnded(_)) && state.repo_baseline.is_some() {
            updates.push(Update::put(RECEIPT, &Receipt::of(state).to_json()));
        }
        if matches!(event, Event::RunEnded(_)) && state.rules > RulesVersion::FIRST {
            updates.push(Update::put(
                format!("runs/{}/memo.txt", state.run),
                &memo::of(state),
            ));
        }
        updates.extend(self.casting.apply(event, state, record));
        updates.extend(records::of(event, state, record));
        updates.extend(notes::decision(event, state, record));
        updates.extend(notification.as_ref().map(notes::briefing));
        updates.extend(session_log(envelope, state, record));
        if let Event::RunEnded(end) = event
            && end.status.is_success()
        {
            let review = self
                .review
                .as_ref()
                .filter(|_| state.reviews.opinion.is_some());
            updates.push(Update::put(DONE, &notes::done(end, state, review)));
        }
        updates
    }
}

fn session_log(envelope: &Envelope, state: &State, record: Option<&TaskRecord>) -> Option<Update> {
    let line = progress_line_of(envelope, state, record)?;
    let text = match &envelope.event {
        Event::ErrorTraced { details, .. } => format!("{}\n{details}", line.text),
        _ => format!("{}  {}", line.speaker(), line.text),
    };
    Some(Update::append(
        "logs/session.log",
        format!("{} {}\n", line.at, hanging_indent(&text, 4)),
    ))
}
