//! No model: stock replies that take a dry run through the whole pipeline.

use futures_util::future::BoxFuture;

use crate::agents::provider::{Completion, Defaults, Provider, Request};
use crate::events::{Failure, Finish, Purpose, Usage};
use crate::text::headline;

const PLAN: &str = include_str!("dry_run_plan.md");
const GIVE_UP: &str =
    "ACTION: blocked\nREASON: A dry run has no model, so it can only write stubs.\nEND_ACTION\n";
/// A check that stubs have not passed by this turn needs real work.
const LAST_TURN: u32 = 2;
const QUOTED_LINES: usize = 3;

/// The provider `shell`, which is the default. It runs nothing, despite the original's name for it.
pub struct Shell;

impl Provider for Shell {
    fn defaults(&self) -> Defaults {
        Defaults {
            model: Some("dry-run"),
            free: true,
            ..Defaults::HOSTED
        }
    }

    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            let text = format!(
                "This is a dry-run stub; no model was called. The task began:\n{}\n{}",
                quote_beginning(&request.call.prompt.opening),
                blocks(request)
            );
            (request.on_text)(&text);
            Ok(Completion::new(text, Finish::Complete, Usage::default()))
        })
    }
}

/// A kind of work that is not named here gets a reply of prose alone.
fn blocks(Request { id, call, .. }: Request<'_>) -> String {
    let stage = &id.task.stage;
    let agent = &call.agent;
    let stub = format!(
        "ACTION: append\nPATH: clk-stubs/{stage}.md\nCONTENT:\n\
         A dry-run stub by {agent} for the stage {stage}. No model was called.\nEND_ACTION\n"
    );
    match call.purpose {
        Purpose::Cast => PLAN.to_owned(),
        Purpose::Stage if id.turn <= LAST_TURN => stub,
        Purpose::Iteration { index: 1, .. } if id.turn <= LAST_TURN => {
            format!("HYPOTHESIS: A dry-run stub takes the loop through one iteration.\n\n{stub}")
        }
        Purpose::Stage | Purpose::Iteration { .. } => GIVE_UP.to_owned(),
        Purpose::Review => "VERDICT: accept\n".to_owned(),
        _ => String::new(),
    }
}

/// The parser must take the quotation for prose. Behind a quotation mark no line is a marker, and
/// without `<` none opens or closes reasoning.
fn quote_beginning(opening: &str) -> String {
    opening
        .lines()
        .filter(|line| !line.trim().is_empty())
        .take(QUOTED_LINES)
        .map(|line| format!("> “{}”\n", headline(line, 160).replace('<', "‹")))
        .collect()
}
