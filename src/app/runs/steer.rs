//! Telling a run something, whether it is live or not.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::app::control::client::{Connection, Receipt};
use crate::app::control::{ControlMessage, inbox};
use crate::app::idea;
use crate::app::ledger::{self, Ledger};
use crate::app::logs::state_of;
use crate::app::observer::{Notice, Observer};
use crate::app::project::{LAST_RUN, Project};
use crate::error::usage;
use crate::events::backlog::{BacklogEvent, ItemEvent};
use crate::events::{ItemNumber, RequestId, Status};
use crate::kernel::backlog::ItemStatus;
use crate::protocol::orders::{self, Order};
use crate::text::headline;
use crate::workspace::files;
use crate::workspace::paths::RunDir;
use crate::workspace::secrets::Secrets;

/// How long a live run has to answer, or a starting one to begin listening.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(10);

/// Where the owner's words are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Logged,
    /// In the inbox, for the next resume.
    Waiting,
    /// In the backlog, for the item's run.
    InBacklog,
}

impl fmt::Display for Said {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Logged => "The run has it, and it leads the next prompt.",
            Self::InBacklog => "The item has it. It goes on with that under `clk backlog run`.",
            Self::Waiting => {
                "The run is not live. It will hear this first when you `clk resume` it."
            }
        })
    }
}

/// Puts the owner's words at the head of the last run's next prompts.
pub fn say(project: &Project, text: &str, observer: &mut dyn Observer) -> Result<Said> {
    let run = project.run(LAST_RUN)?;
    if let Some(item) = run.id().item() {
        return say_to_item(project, item, text, observer);
    }
    let text = cleaned(project, text, observer)?;
    explain_orders(&run, &text, observer)?;
    let Delivery::InInbox(file) = deliver(project, &run, &ControlMessage::Say(text))? else {
        return Ok(Said::Logged);
    };
    if state_of(&run.log())?
        .status()
        .is_some_and(Status::is_closed)
    {
        files::remove(&file)?;
        return Err(usage(
            format!("run {} has finished", run.id()),
            "make it a run of its own, with `clk run \"TEXT\"`",
        ));
    }
    Ok(Said::Waiting)
}

/// The same for an item, whether or not it has a run. It sets one going that had come to rest.
pub fn say_to_item(
    project: &Project,
    number: ItemNumber,
    text: &str,
    observer: &mut dyn Observer,
) -> Result<Said> {
    let text = cleaned(project, text, observer)?;
    let mut ledger = Ledger::open(&project.dir)?;
    let own = ledger
        .item(number)?
        .run()
        .map(|run| project.with_dir(ledger.runs.project(run)));
    if let Some(own) = own
        && let Some(run) = own.last_run()?
    {
        explain_orders(&run, &text, observer)?;
        if own.is_live(&run) && tell_if_live(&own, &run, &ControlMessage::Say(text.clone()))? {
            return Ok(Said::Logged);
        }
    }
    ledger.change(|backlog| {
        let status = backlog.stand_of(ledger::item(backlog, number)?).status();
        let hint = match status {
            ItemStatus::Accepted => "add another with `clk backlog add \"TEXT\"`".to_owned(),
            ItemStatus::Ready | ItemStatus::Rejected => {
                format!("send it back with `clk backlog redo {number} \"TEXT\"`")
            }
            _ => {
                return Ok(vec![BacklogEvent::Item(
                    number,
                    ItemEvent::Told(text.into()),
                )]);
            }
        };
        Err(usage(format!("item {number} is {}", status.name()), hint))
    })?;
    Ok(Said::InBacklog)
}

fn cleaned(project: &Project, text: &str, observer: &mut dyn Observer) -> Result<String> {
    let secrets = Secrets::new(project.config(&[], observer)?.secret_values());
    Ok(secrets.redact(&idea::clean(text)?).into_owned())
}

/// Says how the lines about requirements will be taken, so that a mistyped id is seen at once.
fn explain_orders(run: &RunDir, text: &str, observer: &mut dyn Observer) -> Result<()> {
    let orders: Vec<_> = text.lines().filter_map(orders::parse).collect();
    if orders.is_empty() {
        return Ok(());
    }
    let state = state_of(&run.log())?;
    for order in orders.into_iter().filter(|_| state.proves()) {
        let (ids, fate) = match order {
            Order::Add(_, text) => {
                let note = format!("a new requirement: {}", headline(text, 100));
                observer.notice(Notice::Note(note));
                continue;
            }
            Order::Withdraw(ids) => (ids, "is withdrawn"),
            Order::Check(id, _) => (vec![id], "gets your check"),
            Order::Judged(id, _) => (vec![id], "is for qa to judge"),
        };
        for id in ids {
            observer.notice(match state.proof.requirement(&id) {
                Some(known) => {
                    Notice::Note(format!("{id} {fate}: {}", headline(&known.spec.text, 100)))
                }
                None => Notice::Warning(format!(
                    "the run has no requirement {id} so far; `clk status` lists them"
                )),
            });
        }
    }
    Ok(())
}

/// Cancels those of the last run's calls that are still in flight.
pub fn abort(project: &Project, calls: Vec<RequestId>) -> Result<()> {
    let run = project.run(LAST_RUN)?;
    for call in calls {
        tell_if_live(project, &run, &ControlMessage::Abort(call))?;
    }
    Ok(())
}

/// For a message that is not meant for a later resume. Returns whether it is in the log.
pub(super) fn tell_if_live(
    project: &Project,
    run: &RunDir,
    message: &ControlMessage,
) -> Result<bool> {
    match deliver(project, run, message)? {
        Delivery::Logged => Ok(true),
        Delivery::InInbox(file) => {
            files::remove(&file)?;
            Ok(false)
        }
    }
}

enum Delivery {
    Logged,
    /// The run is down, or has refused the message.
    InInbox(PathBuf),
}

fn deliver(project: &Project, run: &RunDir, message: &ControlMessage) -> Result<Delivery> {
    let began = Instant::now();
    if let Some(connection) = Connection::open(&run.socket()) {
        match connection.send(message.clone(), PATIENCE)? {
            Receipt::Logged => return Ok(Delivery::Logged),
            Receipt::Refused => return Ok(Delivery::InInbox(inbox::post(&run.inbox(), message)?)),
            Receipt::Unanswered if began.elapsed() >= PATIENCE => return Err(silent(run)),
            Receipt::Unanswered => {}
        }
    }
    // The first release has no socket, and polls the shared inbox.
    let folder = if project.is_live_in_first_release(run) {
        project.dir.shared_inbox()
    } else {
        run.inbox()
    };
    let file = inbox::post(&folder, message)?;
    // A run that is starting may have emptied its inbox already. It listens only after that, so a
    // file that is still there by then has not been heard.
    while file.exists() {
        if !project.is_live(run) {
            return Ok(Delivery::InInbox(file));
        }
        if began.elapsed() > PATIENCE {
            files::remove(&file)?;
            return Err(silent(run));
        }
        if let Some(connection) = Connection::open(&run.socket())
            && file.exists()
        {
            files::remove(&file)?;
            match connection.send(message.clone(), PATIENCE)? {
                Receipt::Logged => break,
                _ => return Ok(Delivery::InInbox(inbox::post(&run.inbox(), message)?)),
            }
        }
        thread::sleep(RETRY);
    }
    Ok(Delivery::Logged)
}

pub(super) fn silent(run: &RunDir) -> anyhow::Error {
    anyhow!(
        "run {} is live, and does not answer at {}\nhint: `clk stop` ends it even so",
        run.id(),
        run.socket().display()
    )
}
