//! The routes that act. Each hands a command to a process of its own, which outlives the server.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::outcome::{Outcome, carry_out};
use super::queries::{ItemPath, RunPath};
use super::table::{Nothing, Table};
use crate::app::backlog::{
    AcceptRequest, AddRequest, BacklogCommand, NewItems, NightRequest, Place,
};
use crate::app::feedback::{Feedback, LineComment};
use crate::app::lookup::locate_latest;
use crate::app::monitor::Monitor;
use crate::app::runs::stop::StopRequest;
use crate::app::runs::{ForkRequest, ResumeRequest, RunAction, RunCommand, RunRequest};
use crate::app::{Command, idea};
use crate::config::Override;
use crate::events::backlog::Limits;
use crate::events::{ItemNumber, Money, OwnerOutcome, RequestId, RunId, Seq, StopWhen};

/// Keys and values as `--set` takes them, such as `{"budget.max_cost": "5"}`.
#[derive(Default, Deserialize, JsonSchema)]
struct Overrides(BTreeMap<String, String>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AddItem {
    text: String,
    /// The items on whose work it is to be built.
    #[serde(default)]
    after: Vec<ItemNumber>,
    #[serde(default)]
    settings: Overrides,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MoveItem {
    to: Place,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Accept {
    /// Make one commit of it.
    squash: bool,
    /// Make one commit, with this message.
    message: Option<String>,
    /// Accepted items whose checks it may break.
    despite: Vec<ItemNumber>,
    /// Items to land before it, such as those that it is built on.
    with: Vec<ItemNumber>,
}

/// What it leaves out stays as the unfinished night had it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StartNight {
    /// Only these. A night that is at work takes them next.
    items: Vec<ItemNumber>,
    jobs: Option<u32>,
    /// The most that one item may cost, in dollars.
    item_cost: Option<f64>,
    item_tokens: Option<u64>,
    /// Begin with nothing spent, even if the last night is unfinished.
    new: bool,
    /// Those of the budget are for the whole night.
    settings: Overrides,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartRun {
    /// The idea.
    text: String,
    /// Work in a worktree, and leave the owner's checkout alone.
    #[serde(default)]
    worktree: bool,
    #[serde(default)]
    settings: Overrides,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Say {
    text: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Stop {
    /// Let the running stages finish first.
    after_step: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Resume {
    /// Even soon after a hard stop by the watchdog.
    force: bool,
    settings: Overrides,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// That of the run's `approval`, so that no other command can be approved by mistake.
    request: RequestId,
    approve: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fork {
    /// The last event to keep.
    at: Seq,
    /// Leads the fork's first prompt.
    text: Option<String>,
    #[serde(default)]
    settings: Overrides,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Redo {
    text: String,
    comments: Vec<LineComment>,
    settings: Overrides,
}

impl From<Overrides> for Vec<Override> {
    fn from(Overrides(settings): Overrides) -> Self {
        settings
            .into_iter()
            .map(|(key, value)| Override { key, value })
            .collect()
    }
}

pub fn add_to(table: &mut Table) {
    table.post(
        "/api/items",
        "Add an item. The text that comes back is its id",
        add,
    );
    table.post(
        "/api/items/{item}/move",
        "Change when it takes its turn",
        move_item,
    );
    table.post(
        "/api/items/{item}/accept",
        "Land it, if the merged tree passes",
        accept,
    );
    table.post("/api/items/{item}/reject", "Set it aside", reject);
    table.post(
        "/api/items/{item}/publish",
        "Push it, and open a pull request",
        publish,
    );
    table.post("/api/night/start", "Work on the backlog", start_night);
    table.post("/api/night/stop", "Stop the night and its runs", stop_night);
    table.post("/api/runs", "Begin a run", start_run);
    table.post(
        "/api/runs/{run}/say",
        "Tell its agents something, or answer their question",
        say,
    );
    table.post(
        "/api/runs/{run}/answer",
        "Approve or decline the command that it waits with",
        answer,
    );
    table.post("/api/runs/{run}/stop", "Stop it", stop);
    table.post("/api/runs/{run}/resume", "Go on with it", resume);
    table.post(
        "/api/runs/{run}/redo",
        "Send it back, with each remark as a new requirement",
        redo,
    );
    table.post(
        "/api/runs/{run}/fork",
        "Go on from one of its events, as a new run",
        fork,
    );
    table.post(
        "/api/runs/{run}/verify",
        "Run its receipt's checks again",
        verify,
    );
}

fn add(monitor: &Monitor, _: Nothing, body: AddItem) -> Result<Outcome> {
    let request = AddRequest {
        items: NewItems::Text(body.text),
        after: body.after,
        overrides: body.settings.into(),
    };
    on_backlog(monitor, BacklogCommand::Add(request))
}

fn move_item(monitor: &Monitor, path: ItemPath, body: MoveItem) -> Result<Outcome> {
    let item = existing(monitor, path)?;
    on_backlog(monitor, BacklogCommand::Move { item, to: body.to })
}

fn accept(monitor: &Monitor, path: ItemPath, body: Accept) -> Result<Outcome> {
    let request = AcceptRequest {
        items: [body.with, vec![existing(monitor, path)?]].concat(),
        squash: body.squash,
        message: body.message,
        despite: body.despite,
    };
    on_backlog(monitor, BacklogCommand::Accept(request))
}

fn reject(monitor: &Monitor, path: ItemPath, _: Nothing) -> Result<Outcome> {
    on_backlog(
        monitor,
        BacklogCommand::Reject(vec![existing(monitor, path)?]),
    )
}

fn publish(monitor: &Monitor, path: ItemPath, _: Nothing) -> Result<Outcome> {
    on_backlog(
        monitor,
        BacklogCommand::Publish(vec![existing(monitor, path)?]),
    )
}

fn start_night(monitor: &Monitor, _: Nothing, body: StartNight) -> Result<Outcome> {
    let request = NightRequest {
        items: body.items,
        jobs: body.jobs,
        item_cap: Limits {
            tokens: body.item_tokens,
            money: body.item_cost.map(|dollars| Money::from_dollars(dollars).0),
        },
        new: body.new,
        overrides: body.settings.into(),
        ..NightRequest::default()
    };
    on_backlog(monitor, BacklogCommand::Run(request))
}

fn stop_night(monitor: &Monitor, _: Nothing, _: Nothing) -> Result<Outcome> {
    on_backlog(monitor, BacklogCommand::Stop)
}

fn start_run(monitor: &Monitor, _: Nothing, body: StartRun) -> Result<Outcome> {
    let request = RunRequest {
        idea: Some(idea::capture(&body.text)?),
        work: None,
        new: true,
    };
    let start = if body.worktree {
        RunAction::StartInWorktree
    } else {
        RunAction::Start
    };
    work(monitor, start(request), body.settings)
}

fn say(monitor: &Monitor, path: RunPath, Say { text }: Say) -> Result<Outcome> {
    match monitor.subject(&path.run)?.item_number() {
        Some(item) => on_backlog(monitor, BacklogCommand::Say { item, text }),
        None => on_run(monitor, path, Command::Say(text)),
    }
}

fn answer(monitor: &Monitor, path: RunPath, body: Answer) -> Result<Outcome> {
    let outcome = if body.approve {
        OwnerOutcome::Approved
    } else {
        OwnerOutcome::Declined
    };
    on_run(
        monitor,
        path,
        Command::Answer {
            request: body.request,
            outcome,
        },
    )
}

fn stop(monitor: &Monitor, path: RunPath, body: Stop) -> Result<Outcome> {
    let request = StopRequest {
        when: if body.after_step {
            StopWhen::AfterStep
        } else {
            StopWhen::Now
        },
        ray_address: None,
    };
    on_run(monitor, path, Command::Stop(request))
}

fn resume(monitor: &Monitor, path: RunPath, body: Resume) -> Result<Outcome> {
    let request = ResumeRequest {
        run: id_of(monitor, path)?.to_string(),
        force: body.force,
    };
    work(monitor, RunAction::Resume(request), body.settings)
}

fn redo(monitor: &Monitor, path: RunPath, body: Redo) -> Result<Outcome> {
    let feedback = Feedback {
        text: body.text,
        comments: body.comments,
    };
    let overrides = body.settings.into();
    if let Some(item) = monitor.subject(&path.run)?.item_number() {
        return on_backlog(
            monitor,
            BacklogCommand::Redo {
                item,
                feedback,
                overrides,
            },
        );
    }
    let run = id_of(monitor, path)?;
    carry_out(
        &monitor.project,
        &Command::Redo {
            run,
            feedback,
            overrides,
        },
    )
}

fn fork(monitor: &Monitor, path: RunPath, body: Fork) -> Result<Outcome> {
    let request = ForkRequest {
        run: id_of(monitor, path)?.to_string(),
        at: body.at,
        say: body.text,
    };
    work(monitor, RunAction::Fork(request), body.settings)
}

fn verify(monitor: &Monitor, path: RunPath, _: Nothing) -> Result<Outcome> {
    carry_out(
        &monitor.project,
        &Command::Verify(id_of(monitor, path)?.to_string()),
    )
}

fn existing(monitor: &Monitor, path: ItemPath) -> Result<ItemNumber> {
    monitor.subject(&path.item.to_string()).map(|_| path.item)
}

/// The commands would also take a file's name for a run's, so they get only ids that are known.
fn id_of(monitor: &Monitor, path: RunPath) -> Result<RunId> {
    Ok(monitor.subject(&path.run)?.require_run()?.id().clone())
}

fn on_backlog(monitor: &Monitor, command: BacklogCommand) -> Result<Outcome> {
    carry_out(&monitor.project, &Command::Backlog(command))
}

/// For the commands that go to a project's last run.
fn on_run(monitor: &Monitor, path: RunPath, command: Command) -> Result<Outcome> {
    carry_out(
        &locate_latest(&monitor.project, &id_of(monitor, path)?)?,
        &command,
    )
}

fn work(monitor: &Monitor, action: RunAction, settings: Overrides) -> Result<Outcome> {
    let overrides = settings.into();
    carry_out(
        &monitor.project,
        &Command::Run(RunCommand { action, overrides }),
    )
}
