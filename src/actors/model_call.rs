//! One call to a model, as the chief and the other agents make it.

use std::sync::Arc;

use anyhow::anyhow;

use super::clock::sleep_until;
use super::mail::{Delivery, Request};
use super::resources::Resources;
use super::workload::Performance;
use crate::agents::{self, Completion};
use crate::events::{
    Block, Call, CallOutcome, Failure, FailureKind, Finish, Isolation, Reply, RequestId, Text,
    ToolUse,
};
use crate::protocol::reply::{self, Parsed};
use crate::protocol::tools;
use crate::trace;
use crate::workspace::git::Worktree;
use crate::workspace::secrets::Secrets;

/// Makes one attempt. All retrying is the kernel's.
pub(super) fn perform(
    resources: &Arc<Resources>,
    request: &Request<Call>,
) -> Performance<CallOutcome> {
    if request.delivery == Delivery::Again {
        // It may have been billed, so the next try needs a reservation of its own.
        let failure = Failure::new(
            FailureKind::Lost,
            "the call was in flight when its caller died",
        );
        return Performance::Done(CallOutcome::CallFailed(failure));
    }
    let resources = resources.clone();
    let id = request.id.clone();
    let call = request.what.clone();
    Performance::in_background(|cancel| async move {
        Ok(cancel
            .run_until_cancelled(ask(&resources, &id, &call))
            .await)
    })
}

async fn ask(resources: &Resources, id: &RequestId, call: &Call) -> CallOutcome {
    sleep_until(call.not_before.unwrap_or_default()).await;
    let on_text = |text: &str| {
        // It fails only if nobody is watching.
        let _ = resources.stream.send((id.clone(), text.to_owned()));
    };
    let worktree = match call.isolation {
        Isolation::Worktree => Some(Worktree::of(&resources.run, &id.task)),
        Isolation::Shared => None,
    };
    let checkout = worktree
        .as_ref()
        .map_or(&resources.checkout, |worktree| &worktree.checkout);
    let request = agents::Request {
        id,
        call,
        worktree: Some(checkout.root()),
        run: Some(&resources.run),
        on_text: &on_text,
    };
    match resources.providers.complete(request).await {
        Ok(completion) => {
            CallOutcome::Replied(Box::new(parse(completion, call, &resources.secrets)))
        }
        Err(failure) => {
            trace_failure(call, &failure);
            CallOutcome::CallFailed(failure)
        }
    }
}

fn parse(completion: Completion, call: &Call, secrets: &Secrets) -> Reply {
    let Completion {
        text: said,
        finish,
        usage,
        mut calls,
        verbatim,
        ..
    } = completion;
    let mut parsed: Parsed = reply::parse(&said, finish);
    let mut text = said.clone();
    for call in &mut calls {
        match tools::actions_of(call) {
            Ok(actions) => {
                text += &tools::as_blocks(&actions);
                call.blocks = actions.len();
                parsed.blocks.extend(actions.into_iter().map(Block::Action));
            }
            Err(fault) => {
                text += &format!("\n{} {}\n", call.name, call.arguments);
                parsed.faults.push(fault);
            }
        }
    }
    // Redaction would alter it, and a service refuses reasoning that has been altered or cut.
    let is_intact =
        |turn: &String| finish != Finish::Truncated && !secrets.found_in(turn.as_bytes());
    // A recording's model had tools, though its provider has none.
    let has_tools = !call.prompt.model.acting.is_text() || verbatim.is_some();
    let verbatim = verbatim.map(|turn| turn.to_string()).filter(is_intact);
    Reply {
        text: text.into(),
        finish,
        usage,
        blocks: parsed.blocks,
        prose: parsed.prose.into(),
        faults: parsed.faults.into_iter().map(Text::from).collect(),
        tool_use: has_tools.then(|| ToolUse {
            said: said.into(),
            calls,
            verbatim: verbatim.map(Text::from),
        }),
    }
}

/// Limits and cut streams are routine. The others may need the owner, and go to errors.log.
fn trace_failure(call: &Call, failure: &Failure) {
    if matches!(
        failure.kind,
        FailureKind::Setup | FailureKind::Refused | FailureKind::Overload
    ) {
        let what = format!(
            "{}'s call to {} failed",
            call.agent, call.prompt.model.provider
        );
        trace::report(&anyhow!("{}", failure.message).context(what));
    }
}
