//! Append, then deliver. The journal commits messages, several to a sync, and only then routes them.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result};
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::journal_handle::{JournalMessage, Submission};
use super::log_writer::{Admission, LogWriter};
use super::mail::{Batch, Delivery, Notice, halt_on_error};
use super::resources::Resources;
use super::routes::{Mailbox, Routes};
use crate::events::{Event, Party, RequestId};
use crate::faults;

/// So that a long chain of decisions cannot keep the facts before it out of the log.
const DECISIONS_PER_COMMIT: usize = 16;

/// The one actor that appends to a live run's log.
pub(super) struct Journal;

/// What the journal holds between messages.
pub(super) struct JournalState {
    resources: Arc<Resources>,
    supervisor: ActorRef<Notice>,
    writer: LogWriter,
    routes: Routes,
    waiting: Vec<Submission>,
    /// The open requests that somebody may have begun.
    delivered: BTreeSet<RequestId>,
}

impl JournalState {
    pub fn new(resources: Arc<Resources>, supervisor: ActorRef<Notice>, writer: LogWriter) -> Self {
        let open_requests = writer.state().open_requests();
        let delivered = open_requests.map(|open| open.id.clone()).collect();
        Self {
            resources,
            supervisor,
            writer,
            routes: Routes::default(),
            waiting: Vec::new(),
            delivered,
        }
    }

    async fn flush(&mut self) -> Result<()> {
        let mut waiting = mem::take(&mut self.waiting);
        // Decisions go first, since any fact would put them out of date.
        waiting.sort_by_key(|submission| submission.basis.is_none());
        let mut receipts = Vec::new();
        for Submission {
            drafts,
            basis,
            receipt,
        } in waiting
        {
            let is_current = basis.is_none_or(|basis| basis == self.writer.state().seq);
            let is_logged = is_current && self.writer.stage(drafts)?.contains(&Admission::Admitted);
            if let Some(receipt) = receipt {
                receipts.push((receipt, is_logged));
            }
        }
        self.stage_decisions().await?;
        if self.writer.has_staged() {
            let batch = self.commit()?;
            self.route(&batch);
        }
        for (receipt, is_logged) in receipts {
            let _ = receipt.send(is_logged);
        }
        Ok(())
    }

    /// An outcome shares its sync with the request that follows from it.
    async fn stage_decisions(&mut self) -> Result<()> {
        for _ in 0..DECISIONS_PER_COMMIT {
            let drafts = self.routes.ask_conductor(self.writer.shared_state()).await;
            if !self.writer.stage(drafts)?.contains(&Admission::Admitted) {
                return Ok(());
            }
        }
        self.resources.journal.send(JournalMessage::Flush);
        Ok(())
    }

    fn commit(&mut self) -> Result<Batch> {
        const FAILED: &str = "cannot append to the run's log";
        faults::point("journal").context(FAILED)?;
        let batch = Batch::from(self.writer.commit()?);
        // At once: unlike the actors, the front end is not told again after a panic.
        let _ = self.resources.audience.send(batch.clone());
        faults::point("appended").context(FAILED)?;
        Ok(batch)
    }

    /// The batch goes first, so that a performer's state includes the request that it is given.
    fn route(&mut self, batch: &Batch) {
        self.routes.publish(batch);
        for envelope in batch.iter() {
            match &envelope.event {
                Event::RoleCast { role, .. } => {
                    let _ = self.supervisor.cast(Notice::RoleCast(role.name.clone()));
                }
                Event::Requested { id, .. } => self.deliver(id),
                Event::Cancelled { id } => self.routes.cancel(&envelope.to, id),
                Event::TaskEnded { task, .. } => self.resources.release(task),
                _ => {}
            }
        }
        let state = self.writer.state();
        self.delivered.retain(|id| state.request(id).is_some());
    }

    fn deliver(&mut self, id: &RequestId) {
        let Some(open) = self.writer.state().request(id) else {
            return;
        };
        let delivery = if self.delivered.contains(id) {
            Delivery::Again
        } else {
            Delivery::First
        };
        if self.routes.deliver(open, delivery) {
            self.delivered.insert(id.clone());
        }
    }

    async fn join(&mut self, mailbox: Mailbox) -> Result<()> {
        self.flush().await?;
        let state = self.writer.state();
        let party = self.routes.add(mailbox, state);
        let own = state
            .open_requests()
            .filter(|open| open.effect.performer() == party);
        let ids: Vec<_> = own.map(|open| open.id.clone()).collect();
        for id in &ids {
            self.deliver(id);
        }
        if party == Party::Conductor {
            self.flush().await?;
        }
        Ok(())
    }
}

impl Actor for Journal {
    type Msg = JournalMessage;
    type State = JournalState;
    type Arguments = JournalState;

    async fn pre_start(
        &self,
        _: ActorRef<JournalMessage>,
        journal: JournalState,
    ) -> Result<JournalState, ActorProcessingErr> {
        Ok(journal)
    }

    async fn handle(
        &self,
        myself: ActorRef<JournalMessage>,
        message: JournalMessage,
        journal: &mut JournalState,
    ) -> Result<(), ActorProcessingErr> {
        let handled = match message {
            JournalMessage::Submit(submission) => {
                // Whatever else is in the mailbox by now shares the sync.
                if journal.waiting.is_empty() {
                    myself.cast(JournalMessage::Flush)?;
                }
                journal.waiting.push(submission);
                Ok(())
            }
            JournalMessage::Flush => journal.flush().await,
            JournalMessage::Join(mailbox) => journal.join(mailbox).await,
        };
        // After an error its state is ahead of the log, so it must not route another message.
        halt_on_error(handled, &myself, &journal.supervisor)
    }
}
