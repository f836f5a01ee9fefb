//! The one actor that requests effects. All its thinking is the kernel's.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::mail::{Notice, halt_on_error};
use crate::events::Draft;
use crate::kernel::State;
use crate::{faults, kernel};

/// Answers the journal with what [`kernel::decide`] yields.
///
/// It is an actor of its own so that a panic in a decision loses none of the staged facts.
pub(super) struct Conductor {
    pub supervisor: ActorRef<Notice>,
}

/// The journal's question before each commit: what follows from this state?
pub(super) struct WhatNext {
    pub state: Arc<State>,
    pub answer: RpcReplyPort<Vec<Draft>>,
}

impl Actor for Conductor {
    type Msg = WhatNext;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<WhatNext>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<WhatNext>,
        question: WhatNext,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        halt_on_error(answer(question), &myself, &self.supervisor)
    }
}

fn answer(WhatNext { state, answer }: WhatNext) -> anyhow::Result<()> {
    let drafts = kernel::decide(&state);
    // The journal would have to copy a state that is still shared.
    drop(state);
    if !drafts.is_empty() {
        faults::point("conductor")?;
    }
    let _ = answer.send(drafts);
    Ok(())
}
