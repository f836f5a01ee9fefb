//! The journal's address book. Each performer's mailbox takes only that performer's requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use ractor::ActorRef;
use ractor::rpc::CallResult;

use super::conductor::WhatNext;
use super::mail::{Batch, Delivery, Mail, News, Order, Request};
use crate::events::{
    AgentName, ApplierRequest, Call, CommitterRequest, Draft, Effect, Party, RequestId,
};
use crate::kernel::{OpenRequest, State};

/// The request for a prompt. The state says all the rest.
pub(super) struct Compose;

/// The mailbox of an actor that has just started or restarted.
pub(super) enum Mailbox {
    Observer(Party, ActorRef<News>),
    Conductor(ActorRef<WhatNext>),
    Prompter(ActorRef<Mail<Compose>>),
    Chief(ActorRef<Mail<Call>>),
    Agent(AgentName, ActorRef<Order<Call>>),
    Applier(ActorRef<Mail<ApplierRequest>>),
    Committer(ActorRef<Mail<CommitterRequest>>),
}

/// The mailboxes of the actors that have joined.
///
/// Nothing here reports a dead actor: its successor gets the state and the open requests anew.
#[derive(Default)]
pub(super) struct Routes {
    observers: BTreeMap<Party, ActorRef<News>>,
    conductor: Option<ActorRef<WhatNext>>,
    prompter: Option<ActorRef<Mail<Compose>>>,
    chief: Option<ActorRef<Mail<Call>>>,
    agents: BTreeMap<AgentName, ActorRef<Order<Call>>>,
    applier: Option<ActorRef<Mail<ApplierRequest>>>,
    committer: Option<ActorRef<Mail<CommitterRequest>>>,
}

impl Routes {
    /// Gives the actor the state, if it keeps one, and returns who it is.
    pub fn add(&mut self, mailbox: Mailbox, state: &State) -> Party {
        let news = || News::State(Box::new(state.clone()));
        match mailbox {
            Mailbox::Observer(party, observer) => {
                let _ = observer.cast(news());
                self.observers.insert(party.clone(), observer);
                party
            }
            Mailbox::Conductor(conductor) => {
                self.conductor = Some(conductor);
                Party::Conductor
            }
            Mailbox::Prompter(prompter) => {
                tell(Some(self.prompter.insert(prompter)), news());
                Party::Prompter
            }
            Mailbox::Chief(chief) => {
                tell(Some(self.chief.insert(chief)), news());
                Party::Agent(AgentName::chief())
            }
            Mailbox::Agent(name, agent) => {
                self.agents.insert(name.clone(), agent);
                Party::Agent(name)
            }
            Mailbox::Applier(applier) => {
                tell(Some(self.applier.insert(applier)), news());
                Party::Applier
            }
            Mailbox::Committer(committer) => {
                tell(Some(self.committer.insert(committer)), news());
                Party::Committer
            }
        }
    }

    /// What the conductor decides on `state`. One that dies decides nothing, and its successor is
    /// asked when it joins.
    pub async fn ask_conductor(&mut self, state: Arc<State>) -> Vec<Draft> {
        let Some(conductor) = &self.conductor else {
            return Vec::new();
        };
        let question = |answer| WhatNext { state, answer };
        if let Ok(CallResult::Success(drafts)) = conductor.call(question, None).await {
            return drafts;
        }
        self.conductor = None;
        Vec::new()
    }

    /// To every actor that keeps a state.
    pub fn publish(&self, batch: &Batch) {
        let news = || News::Batch(batch.clone());
        for observer in self.observers.values() {
            let _ = observer.cast(news());
        }
        tell(self.prompter.as_ref(), news());
        tell(self.chief.as_ref(), news());
        tell(self.applier.as_ref(), news());
        tell(self.committer.as_ref(), news());
    }

    /// Returns whether the request's performer has joined.
    pub fn deliver(&self, open: &OpenRequest, delivery: Delivery) -> bool {
        fn perform<R>(what: R, open: &OpenRequest, delivery: Delivery) -> Order<R> {
            Order::Perform(Request::new(what, open, delivery))
        }
        match open.effect.clone() {
            Effect::Compose => order(self.prompter.as_ref(), perform(Compose, open, delivery)),
            Effect::Call(call) => {
                let agent = call.agent.clone();
                self.order_agent(&agent, perform(*call, open, delivery))
            }
            Effect::Applier(what) => order(self.applier.as_ref(), perform(what, open, delivery)),
            Effect::Committer(what) => {
                order(self.committer.as_ref(), perform(what, open, delivery))
            }
            // The owner's front end finds it in the state.
            Effect::Approve(_) => false,
        }
    }

    /// Only calls and commands go on long enough to be called off.
    pub fn cancel(&self, performer: &Party, id: &RequestId) {
        if let Party::Agent(name) = performer {
            self.order_agent(name, Order::Cancel(id.clone()));
        } else if *performer == Party::Applier {
            order(self.applier.as_ref(), Order::Cancel(id.clone()));
        }
    }

    fn order_agent(&self, name: &AgentName, what: Order<Call>) -> bool {
        if name.is_chief() {
            order(self.chief.as_ref(), what)
        } else {
            order(self.agents.get(name), what)
        }
    }
}

fn tell<R: Send + 'static>(mailbox: Option<&ActorRef<Mail<R>>>, news: News) {
    if let Some(mailbox) = mailbox {
        let _ = mailbox.cast(Mail::News(news));
    }
}

fn order<R, M>(mailbox: Option<&ActorRef<M>>, order: Order<R>) -> bool
where
    M: From<Order<R>> + Send + 'static,
{
    if let Some(mailbox) = mailbox {
        let _ = mailbox.cast(order.into());
    }
    mailbox.is_some()
}
