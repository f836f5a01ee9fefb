//! Takes notifications to the owner's command and webhook.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::mail::Notice;
use super::resources::Resources;
use super::webhook::{self, Undeliverable};
use super::worker::{Context, Worker};
use crate::events::settings::WebhookFormat;
use crate::events::{Draft, Envelope, Event, Party, Receiver, Seq, Text};
use crate::exec::process;
use crate::kernel::State;
use crate::projections::views::notifications::{Notification, Notifications};
use crate::{faults, trace};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How long an ended run waits for its last notifications.
const FINAL_WAIT: Duration = Duration::from_secs(2);

/// Delivers each notification at least once. A receiver that is slow or dead holds up nothing.
#[derive(Default)]
pub(super) struct Notifier {
    notifications: Notifications,
    queues: BTreeMap<Receiver, Queue>,
    undelivered: BTreeSet<(Seq, Receiver)>,
}

/// The notifications on their way to one receiver.
struct Queue {
    sender: mpsc::UnboundedSender<Notification>,
    _task: AbortOnDropHandle<()>,
}

impl Queue {
    fn start(resources: Arc<Resources>, receiver: Receiver, address: Text) -> Self {
        let (sender, waiting) = mpsc::unbounded_channel();
        let task = tokio::spawn(deliver_in_order(resources, receiver, address, waiting));
        Self {
            sender,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Notifier {
    fn enqueue(&mut self, notification: &Notification, receiver: Receiver) {
        if let Some(queue) = self.queues.get(&receiver) {
            self.undelivered.insert((notification.seq, receiver));
            let _ = queue.sender.send(notification.clone());
        }
    }

    /// Reads the log for what an earlier notifier had not delivered when it died.
    fn find_overdue(&mut self, cx: &Context) -> Result<BTreeMap<(Seq, Receiver), Notification>> {
        let mut state = State::default();
        let mut overdue = BTreeMap::new();
        cx.resources.store.read(|envelope| {
            // Later events are in the mailbox already.
            if envelope.seq <= cx.state.seq {
                state.apply(envelope);
                if let Some(notification) = self.notifications.apply(envelope, &state) {
                    for receiver in self.queues.keys() {
                        overdue.insert((notification.seq, *receiver), notification.clone());
                    }
                }
            }
            match envelope.event {
                Event::NotificationSent { of, receiver } => {
                    overdue.remove(&(of, receiver));
                }
                // Those were the parent run's to deliver.
                Event::Forked { .. } => overdue.clear(),
                _ => {}
            }
        })?;
        Ok(overdue)
    }
}

impl Worker for Notifier {
    fn begin(&mut self, cx: &Context) -> Result<()> {
        if cx.resources.receivers.is_empty() {
            return Ok(());
        }
        for (&receiver, address) in &cx.resources.receivers {
            let queue = Queue::start(cx.resources.clone(), receiver, address.clone());
            self.queues.insert(receiver, queue);
        }
        for ((_, receiver), notification) in self.find_overdue(cx)? {
            self.enqueue(&notification, receiver);
        }
        Ok(())
    }

    fn observe(&mut self, cx: &Context, envelope: &Envelope) -> Result<()> {
        if let Event::NotificationSent { of, receiver } = envelope.event {
            self.undelivered.remove(&(of, receiver));
        }
        if let Some(notification) = self.notifications.apply(envelope, &cx.state) {
            faults::point("courier")?;
            for receiver in cx.resources.receivers.keys() {
                self.enqueue(&notification, *receiver);
            }
        }
        Ok(())
    }

    fn settle(&mut self, cx: &Context) -> Result<()> {
        if cx.state.ended().is_some() {
            let wait = if self.undelivered.is_empty() {
                Duration::ZERO
            } else {
                FINAL_WAIT
            };
            cx.supervisor
                .send_after(wait, || Notice::Drained(Party::Notifier));
        }
        Ok(())
    }
}

/// Tries each notification until it is taken or refused for good, and only then the next.
async fn deliver_in_order(
    resources: Arc<Resources>,
    receiver: Receiver,
    address: Text,
    mut waiting: mpsc::UnboundedReceiver<Notification>,
) {
    const NOT_DELIVERED: &str = "a notification was not delivered; \
                                 it is in .clk/state/briefing.md";
    let folder = resources.project.owners_root();
    let mut has_reported = false;
    'queue: while let Some(notification) = waiting.recv().await {
        let mut wait = FIRST_RETRY;
        while let Err(error) = notify(
            folder,
            resources.webhook_format,
            receiver,
            &address,
            &notification,
        )
        .await
        {
            let is_final = error.is::<Undeliverable>();
            if !has_reported {
                let outlook = if is_final {
                    ""
                } else {
                    ", and clk keeps trying"
                };
                trace::report(&error.context(format!("{NOT_DELIVERED}{outlook}")));
                has_reported = true;
            }
            if is_final {
                continue 'queue;
            }
            tokio::time::sleep(wait).await;
            wait = LONGEST_RETRY.min(wait * 2);
        }
        let of = notification.seq;
        let sent = Draft::new(Party::Notifier, Event::NotificationSent { of, receiver });
        resources.journal.submit(sent.caused_by(of));
    }
}

/// Makes one attempt. A command runs in `folder`.
pub async fn notify(
    folder: &Path,
    format: WebhookFormat,
    receiver: Receiver,
    address: &str,
    notification: &Notification,
) -> Result<()> {
    match receiver {
        Receiver::Command => {
            let input = format!("{}\n", notification.json());
            let exit = process::run_with_input(address, folder, input.as_bytes(), TIMEOUT).await?;
            ensure!(exit.is_success(), "briefing.command failed ({exit})");
        }
        Receiver::Webhook => webhook::post(address, format, notification, TIMEOUT).await?,
    }
    Ok(())
}
