//! Starts the actors, restarts those that panic, and knows when the run is over.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;

use super::agent::Agent;
use super::applier::Applier;
use super::chief::Chief;
use super::committer::Committer;
use super::conductor::Conductor;
use super::journal::{Journal, JournalState};
use super::journal_handle::JournalMessage;
use super::log_writer::LogWriter;
use super::mail::{Mail, Notice};
use super::notifier::Notifier;
use super::projector::Projector;
use super::prompter::Prompter;
use super::resources::Resources;
use super::routes::Mailbox;
use super::watchdog::Watchdog;
use super::worker::{Performer, PerformerActor, Worker, WorkerActor, WorkerState};
use super::workload::{CurrentRequest, Workload};
use crate::events::{AgentName, Draft, Event, Outcome, Party, RequestId, TaskId};
use crate::trace;

/// Panics in one turn of one task, after which its request fails.
const PANICS_PER_TURN: u32 = 3;
/// Panics of one actor outside any request, after which the run halts.
const PANICS_PER_ACTOR: u32 = 8;

/// The actors that every run has beside its agents, in the order in which they start.
const SERVICES: [Party; 7] = [
    Party::Applier,
    Party::Committer,
    Party::Prompter,
    Party::Projector,
    Party::Notifier,
    Party::Watchdog,
    Party::Conductor,
];
/// The actors that still have work to do when the run has ended.
const LAST_TO_FINISH: [Party; 2] = [Party::Projector, Party::Notifier];

/// Runs until the log says that the run has ended, or something fails that no restart can mend.
pub async fn run(resources: Arc<Resources>, writer: LogWriter) -> Result<()> {
    let (finished, outcome) = oneshot::channel();
    let args = SupervisorArgs {
        resources: resources.clone(),
        writer,
        finished,
    };
    let (supervisor, stopped) = Actor::spawn(None, Supervisor, args).await?;
    let outcome = outcome.await.context("the supervisor died");
    resources.journal.disconnect();
    supervisor.stop(None);
    stopped.await?;
    outcome?
}

struct Supervisor;

struct SupervisorArgs {
    resources: Arc<Resources>,
    writer: LogWriter,
    finished: oneshot::Sender<Result<()>>,
}

struct SupervisorState {
    resources: Arc<Resources>,
    myself: ActorRef<Notice>,
    children: BTreeMap<ActorId, Child>,
    panics: BTreeMap<PanicSite, u32>,
    drained: BTreeSet<Party>,
    finished: Option<oneshot::Sender<Result<()>>>,
}

struct Child {
    party: Party,
    cell: ActorCell,
    current: CurrentRequest,
}

/// What panics are counted by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PanicSite {
    party: Party,
    turn: Option<(TaskId, u32)>,
}

impl SupervisorState {
    /// `first` is logged before any actor has joined.
    async fn start_all(&mut self, writer: LogWriter, first: Option<Draft>) -> Result<()> {
        let agents: Vec<_> = writer
            .state()
            .roster
            .keys()
            .cloned()
            .map(Party::Agent)
            .collect();
        let state = JournalState::new(self.resources.clone(), self.myself.clone(), writer);
        let journal = self
            .spawn(Party::Journal, CurrentRequest::default(), Journal, state)
            .await?;
        self.resources.journal.connect(journal);
        if let Some(first) = first {
            self.resources.journal.submit(first);
        }
        for party in agents.into_iter().chain(SERVICES) {
            self.start(party).await?;
        }
        Ok(())
    }

    async fn start(&mut self, party: Party) -> Result<()> {
        let mailbox = match party.clone() {
            Party::Agent(name) if name.is_chief() => {
                Mailbox::Chief(self.start_performer(party, Chief).await?)
            }
            Party::Agent(name) => self.start_agent(name).await?,
            Party::Applier => {
                Mailbox::Applier(self.start_performer(party, Applier::default()).await?)
            }
            Party::Committer => {
                Mailbox::Committer(self.start_performer(party, Committer::default()).await?)
            }
            Party::Prompter => {
                let prompter = Prompter::new(&self.resources);
                Mailbox::Prompter(self.start_performer(party, prompter).await?)
            }
            Party::Projector => self.start_worker(party, Projector::default()).await?,
            Party::Notifier => self.start_worker(party, Notifier::default()).await?,
            Party::Watchdog => self.start_worker(party, Watchdog::default()).await?,
            Party::Conductor => self.start_conductor().await?,
            Party::Owner | Party::Supervisor | Party::Journal => bail!("the {party} is no worker"),
        };
        self.resources.journal.send(JournalMessage::Join(mailbox));
        Ok(())
    }

    async fn start_worker<W: Worker>(&mut self, party: Party, worker: W) -> Result<Mailbox> {
        let state = WorkerState::new(worker, self.resources.clone(), self.myself.clone());
        let actor = WorkerActor(PhantomData);
        let mailbox = self
            .spawn(party.clone(), CurrentRequest::default(), actor, state)
            .await?;
        Ok(Mailbox::Observer(party, mailbox))
    }

    async fn start_performer<P: Performer>(
        &mut self,
        party: Party,
        performer: P,
    ) -> Result<ActorRef<Mail<P::Request>>> {
        let state = WorkerState::new(performer, self.resources.clone(), self.myself.clone());
        let current = CurrentRequest::default();
        let workload = Workload::new(
            party.clone(),
            self.resources.journal.clone(),
            current.clone(),
        );
        self.spawn(
            party,
            current,
            PerformerActor(PhantomData),
            (state, workload),
        )
        .await
    }

    async fn start_conductor(&mut self) -> Result<Mailbox> {
        let conductor = Conductor {
            supervisor: self.myself.clone(),
        };
        let mailbox = self
            .spawn(Party::Conductor, CurrentRequest::default(), conductor, ())
            .await?;
        Ok(Mailbox::Conductor(mailbox))
    }

    async fn start_agent(&mut self, name: AgentName) -> Result<Mailbox> {
        let party = Party::Agent(name.clone());
        let agent = Agent {
            resources: self.resources.clone(),
            supervisor: self.myself.clone(),
        };
        let current = CurrentRequest::default();
        let workload = Workload::new(
            party.clone(),
            self.resources.journal.clone(),
            current.clone(),
        );
        let mailbox = self.spawn(party, current, agent, workload).await?;
        Ok(Mailbox::Agent(name, mailbox))
    }

    async fn spawn<A: Actor>(
        &mut self,
        party: Party,
        current: CurrentRequest,
        actor: A,
        args: A::Arguments,
    ) -> Result<ActorRef<A::Msg>> {
        let (mailbox, _) = Actor::spawn_linked(None, actor, args, self.myself.get_cell()).await?;
        let cell = mailbox.get_cell();
        self.children.insert(
            cell.get_id(),
            Child {
                party,
                cell,
                current,
            },
        );
        Ok(mailbox)
    }

    async fn restart(&mut self, child: Child, panic: &str) -> Result<()> {
        let request = child.current.take();
        self.count_panic(&child.party, request.as_ref(), panic)?;
        let restarted = Event::ActorRestarted {
            actor: child.party.clone(),
            request,
            reason: panic.into(),
        };
        // It is logged before the actor joins, so that a run which has ended does not close first.
        let restarted = Draft::new(Party::Supervisor, restarted);
        if child.party != Party::Journal {
            self.resources.journal.submit(restarted);
            return self.start(child.party).await;
        }
        // Every mailbox depends on the journal's, so this is a resume within the process.
        self.resources.journal.disconnect();
        self.kill_children().await;
        let writer = LogWriter::read(self.resources.store.clone(), |_, _| {})?;
        self.start_all(writer, Some(restarted)).await?;
        // The panic's own trace went to the journal that died of it.
        trace::report(&anyhow!("the journal panicked: {panic}"));
        Ok(())
    }

    /// Too many panics fail their request. Outside any request they halt the run.
    fn count_panic(
        &mut self,
        party: &Party,
        request: Option<&RequestId>,
        panic: &str,
    ) -> Result<()> {
        let site = PanicSite {
            party: party.clone(),
            turn: request.map(|id| (id.task.clone(), id.turn)),
        };
        let panics = self.panics.entry(site).or_default();
        *panics += 1;
        let reason = format!("the {party} panicked {panics} times: {panic}");
        match request {
            None if *panics >= PANICS_PER_ACTOR => bail!(reason),
            Some(id) if *panics >= PANICS_PER_TURN => {
                let broke = Event::Completed {
                    id: id.clone(),
                    outcome: Outcome::Broke {
                        reason: reason.into(),
                    },
                };
                self.resources
                    .journal
                    .submit(Draft::new(Party::Supervisor, broke));
            }
            _ => {}
        }
        Ok(())
    }

    async fn kill_children(&mut self) {
        for child in mem::take(&mut self.children).into_values() {
            // It fails only for an actor that is dead already.
            let _ = child.cell.kill_and_wait(None).await;
        }
    }

    fn finish(&mut self, outcome: Result<()>) {
        if let Some(finished) = self.finished.take() {
            let _ = finished.send(outcome);
        }
    }
}

impl Actor for Supervisor {
    type Msg = Notice;
    type State = SupervisorState;
    type Arguments = SupervisorArgs;

    async fn pre_start(
        &self,
        myself: ActorRef<Notice>,
        args: SupervisorArgs,
    ) -> Result<SupervisorState, ActorProcessingErr> {
        let mut state = SupervisorState {
            resources: args.resources,
            myself,
            children: BTreeMap::new(),
            panics: BTreeMap::new(),
            drained: BTreeSet::new(),
            finished: Some(args.finished),
        };
        state.start_all(args.writer, None).await?;
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<Notice>,
        notice: Notice,
        state: &mut SupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        match notice {
            Notice::RoleCast(name) => {
                let party = Party::Agent(name);
                if !state.children.values().any(|child| child.party == party) {
                    state.start(party).await?;
                }
            }
            Notice::Drained(party) => {
                state.drained.insert(party);
                if LAST_TO_FINISH
                    .iter()
                    .all(|party| state.drained.contains(party))
                {
                    state.finish(Ok(()));
                }
            }
            Notice::Fatal(error) => state.finish(Err(error)),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Notice>,
        event: SupervisionEvent,
        state: &mut SupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(cell, panic) = event
            && let Some(child) = state.children.remove(&cell.get_id())
            && let Err(error) = state.restart(child, &panic.to_string()).await
        {
            state.finish(Err(error));
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Notice>,
        state: &mut SupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        state.kill_children().await;
        Ok(())
    }
}
