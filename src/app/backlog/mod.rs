//! The backlog's commands: filling it, working through it, and reviewing what came of that.

mod accept;
mod add;
mod crew;
mod flags;
mod merged_tree;
mod night;
mod publish;
mod queue;
mod review;
mod stint;
mod watch;
mod wishes;
mod work;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::accept::AcceptRequest;
pub use self::add::{AddRequest, NewItems};
pub use self::night::NightRequest;
pub use self::queue::Place;
pub use self::review::{commit_messages, show};
pub(super) use self::stint::work_on_item;
pub use self::watch::Forwarding;
use super::feedback::Feedback;
use super::observer::Observer;
use super::project::Project;
use super::runs::{steer, stop};
use crate::config::Override;
use crate::events::{ItemNumber, StopWhen};

/// What can be done to a backlog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogCommand {
    Add(AddRequest),
    Run(NightRequest),
    Accept(AcceptRequest),
    Reject(Vec<ItemNumber>),
    Move {
        item: ItemNumber,
        to: Place,
    },
    Redo {
        item: ItemNumber,
        feedback: Feedback,
        overrides: Vec<Override>,
    },
    /// Words for an item, as `clk say` has them.
    Say {
        item: ItemNumber,
        text: String,
    },
    Publish(Vec<ItemNumber>),
    Stop,
}

/// What a [`BacklogCommand`] has to say, and its exit code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BacklogReply {
    pub text: String,
    pub exit_code: u8,
}

pub fn execute(
    project: &Project,
    command: BacklogCommand,
    observer: &mut dyn Observer,
) -> Result<BacklogReply> {
    let project = &project.owners();
    let (text, exit_code) = match command {
        BacklogCommand::Add(request) => (add::add(project, request, observer)?, 0),
        BacklogCommand::Run(request) => night::run(project, request, observer)?,
        BacklogCommand::Accept(request) => accept::accept(project, &request, observer)?,
        BacklogCommand::Reject(items) => (review::reject(project, &items)?, 0),
        BacklogCommand::Move { item, to } => (queue::move_item(project, item, to)?, 0),
        BacklogCommand::Redo {
            item,
            feedback,
            overrides,
        } => (
            review::redo(project, item, &feedback, &overrides, observer)?,
            0,
        ),
        BacklogCommand::Say { item, text } => (
            steer::say_to_item(project, item, &text, observer)?.to_string(),
            0,
        ),
        BacklogCommand::Publish(items) => (publish::publish_all(project, &items, observer)?, 0),
        BacklogCommand::Stop => {
            let stopped = stop::stop_night(project, StopWhen::Now)?;
            (
                stopped.map_or("Nothing is running.".to_owned(), |stopped| {
                    stopped.to_string()
                }),
                0,
            )
        }
    };
    Ok(BacklogReply { text, exit_code })
}
