//! A run's work as the commits that the owner's history should have: one for each piece of work,
//! with no trace of the turns, the failed tries and the mending that it took.

use std::collections::BTreeMap;
use std::mem;

use crate::events::{
    CallOutcome, CommitId, Envelope, Event, Outcome, Purpose, RequirementSource, ReworkCause,
    Status, TaskId, Text, Time,
};
use crate::kernel::State;
use crate::projections::tracker::{TaskRecord, TaskTracker};
use crate::protocol::commit_message::CommitMessage;
use crate::text::list;

/// The work between the piece before it and `end`.
#[derive(Clone)]
pub struct Piece {
    pub end: CommitId,
    pub message: CommitMessage,
    pub at: Time,
}

/// The fold that finds a run's pieces.
pub struct Changelog {
    /// What was asked for, in the owner's words.
    asked: String,
    tracker: TaskTracker,
    /// The latest message that each live task's agent has given.
    given: BTreeMap<TaskId, CommitMessage>,
    /// The requirements that the owner has added since the latest piece.
    wishes: Vec<Text>,
    /// qa's, for the whole change.
    summary: Option<CommitMessage>,
    /// How many pieces there were when that was written.
    summarised: usize,
    pub pieces: Vec<Piece>,
    /// Whether an agent has worded the latest piece.
    has_agents_words: bool,
    /// How many pieces the run had when it was last done. They may be published, so they stay.
    sealed: usize,
}

impl Changelog {
    pub fn new(asked: &str) -> Self {
        Self {
            asked: asked.to_owned(),
            tracker: TaskTracker::default(),
            given: BTreeMap::new(),
            wishes: Vec::new(),
            summary: None,
            summarised: 0,
            pieces: Vec::new(),
            has_agents_words: false,
            sealed: 0,
        }
    }

    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let record = self.tracker.follow(envelope, state);
        match &envelope.event {
            Event::Completed {
                id,
                outcome: Outcome::Agent(CallOutcome::Replied(reply)),
            } => {
                self.given.extend(
                    CommitMessage::given_in(&reply.prose).map(|message| (id.task.clone(), message)),
                );
            }
            Event::RequirementAdded(added) if added.source == RequirementSource::Owner => {
                self.wishes.push(added.text.clone());
            }
            Event::TaskEnded { task, ending } => {
                let given = self.given.remove(task);
                let Some(record) = record.filter(|_| ending.is_accepted()) else {
                    return;
                };
                if *record.purpose() == Purpose::Review {
                    self.summarise(given);
                } else if record.commits > 0 && record.agent().is_some() {
                    let is_mending = is_mending(record, state);
                    if !is_mending || self.pieces.is_empty() {
                        self.has_agents_words = given.is_some();
                    }
                    let words = words_of(record, &mem::take(&mut self.wishes), state);
                    let message = given.unwrap_or_else(|| CommitMessage::from_task(&words));
                    self.add(message, is_mending, state);
                }
            }
            Event::RunEnded(end) if end.status == Status::Done => self.seal(state),
            _ => {}
        }
    }

    /// For all of the work in one commit.
    pub fn summary(&self) -> CommitMessage {
        let mut message = self
            .summary
            .clone()
            .unwrap_or_else(|| CommitMessage::from_task(&self.asked));
        if self.pieces.len() > self.summarised.max(1) {
            let parts = self.pieces[self.summarised..]
                .iter()
                .map(|piece| format!("\n- {}", piece.message.subject));
            message.body = format!("{}\n{}", message.body, String::from_iter(parts))
                .trim()
                .to_owned();
        }
        message
    }

    fn summarise(&mut self, message: Option<CommitMessage>) {
        if message.is_some() {
            self.summary = message;
            self.summarised = self.pieces.len();
        }
    }

    fn add(&mut self, message: CommitMessage, is_mending: bool, state: &State) {
        let is_open = self.pieces.len() > self.sealed;
        match self.pieces.last_mut() {
            Some(last) if is_mending && is_open => last.end = state.head.clone(),
            _ => self.pieces.push(Piece {
                end: state.head.clone(),
                message,
                at: state.now,
            }),
        }
    }

    /// qa's tests that were held back come last, and belong to the work before them.
    fn seal(&mut self, state: &State) {
        self.add(CommitMessage::from_task("Add tests"), true, state);
        let is_all = self.pieces.len() == 1 && self.sealed == 0;
        if is_all && self.summary.is_none() && self.has_agents_words {
            self.summarise(Some(self.pieces[0].message.clone()));
        }
        if is_all {
            self.pieces[0].message = self.summary();
        }
        self.sealed = self.pieces.len();
    }
}

fn is_mending(record: &TaskRecord, state: &State) -> bool {
    let stage = state.stages.get(&record.id().stage);
    matches!(
        stage.and_then(|stage| stage.rework),
        Some(ReworkCause::Gate | ReworkCause::Veto)
    )
}

/// What the task was for, if its agent gave no message.
fn words_of(record: &TaskRecord, wishes: &[Text], state: &State) -> String {
    let mut experiments = state.refinement.experiments.iter();
    if let Some(experiment) = experiments.rfind(|experiment| experiment.task == *record.id()) {
        return experiment.hypothesis.to_string();
    }
    let is_rework = state
        .stages
        .get(&record.id().stage)
        .is_some_and(|stage| stage.rework.is_some());
    match wishes {
        [only] if is_rework => only.to_string(),
        _ if is_rework => format!(
            "Revise {}",
            list(record.files.iter().map(|path| path.file_name()))
        ),
        _ => record.assignment.objective.to_string(),
    }
}
