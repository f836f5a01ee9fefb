//! `clk backlog`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::app::backlog::{
    self, AcceptRequest, AddRequest, BacklogCommand, Forwarding, NewItems, NightRequest, Place,
};
use crate::app::feedback::Feedback;
use crate::app::queries::status;
use crate::app::{Notice, Observer, Project};
use crate::cli::flags::RunFlags;
use crate::cli::launch;
use crate::cli::output::{Format, print, print_json, warn};
use crate::events::backlog::{Limits, MAX_JOBS};
use crate::events::{ItemNumber, Money};
use crate::projections::reports;

/// Hand over a list in the evening, and review a branch for each item in the morning
///
/// Each item is a run in a worktree of its own, so you can go on working in your checkout.
#[derive(clap::Args)]
#[command(after_help = "Example:
  clk backlog add --file TODO.md
  clk backlog run --jobs 4 --max-cost 20
  clk backlog show 1
  clk backlog accept 1 2")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add an item, also while the backlog runs, and print its id. Run flags hold for that item
    #[command(group(clap::ArgGroup::new("items").args(["text", "file", "issues"]).required(true)))]
    Add {
        /// What to build or change, in your own words
        text: Option<String>,
        /// An item for each open entry of this Markdown checklist that the backlog lacks
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// An item for each open issue to which a maintainer has given this label
        #[arg(long, value_name = "LABEL")]
        issues: Option<String>,
        /// Build it on that item's work, once that is ready
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        after: Vec<ItemNumber>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Work until nothing can go on. Budget flags are for the whole night
    ///
    /// It exits 0 if every open item is ready, 1 if not, 3 at its budget and 130 on a stop. After a
    /// crash, a stop or a spent budget, it goes on with the same night.
    Run(NightArgs),
    /// Change when an item takes its turn. With no flag, it goes first
    Move {
        id: ItemNumber,
        /// Put it just before this item
        #[arg(long, value_name = "ID")]
        before: Option<ItemNumber>,
        /// Put it last
        #[arg(long, conflicts_with = "before")]
        last: bool,
    },
    /// List all items
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show an item's questions, its evidence, its cost and its diff
    Show {
        id: ItemNumber,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Land items on the branch that they were cut from, each only if the merged tree passes
    Accept {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ItemNumber>,
        /// Make one commit of each item, and not one of each of its stages
        #[arg(long)]
        squash: bool,
        /// Make one commit, with this message
        #[arg(long, short, value_name = "TEXT")]
        message: Option<String>,
        /// Land it even if it breaks the checks of this accepted item
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        despite: Vec<ItemNumber>,
    },
    /// Set items aside. Their branches stay
    Reject {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ItemNumber>,
    },
    /// Have an item go on from its work, with your feedback as a new requirement
    Redo {
        id: ItemNumber,
        /// Not needed to reopen a rejected item, or to build one anew after another has changed
        feedback: Option<String>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Push items' commits, and open a pull request for each
    Publish {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ItemNumber>,
    },
}

/// The flags of `clk backlog run`.
#[derive(clap::Args)]
pub struct NightArgs {
    /// Only these items, and those that they come after. A night that is at work takes them next
    #[arg(value_name = "ID")]
    ids: Vec<ItemNumber>,
    /// How many items run at once; 2 unless the night had another number
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_JOBS)))]
    jobs: Option<u32>,
    /// The most that one item may cost, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    item_cost: Option<Money>,
    /// The most tokens that one item may take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    item_tokens: Option<u64>,
    /// Begin a night with nothing spent, even if the last is unfinished
    #[arg(long)]
    new: bool,
    /// Open a pull request for each item that is ready
    #[arg(long)]
    publish: bool,
    /// Follow the pull requests until they are closed, and bring reviews and failed checks back as work
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    flags: RunFlags,
}

fn dollars(text: &str) -> Result<Money, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    let amount = amount.filter(|amount| amount.is_finite() && *amount > 0.0);
    amount
        .map(Money::from_dollars)
        .ok_or("expected an amount above 0")
}

impl NightArgs {
    pub fn to_command(&self) -> BacklogCommand {
        BacklogCommand::Run(NightRequest {
            items: self.ids.clone(),
            jobs: self.jobs,
            item_cap: Limits {
                tokens: self.item_tokens,
                money: self.item_cost.map(|cost| cost.0),
            },
            new: self.new,
            forwarding: Forwarding {
                publish: self.publish,
                watch: self.watch,
            },
            overrides: self.flags.overrides(),
        })
    }
}

pub fn run(project: &Project, args: Args) -> Result<ExitCode> {
    let command = match args.action.unwrap_or(Action::List { json: false }) {
        Action::List { json } => return list(project, json),
        Action::Show { id, json } => {
            let view = backlog::show(project, id)?;
            Format::from_flag(json).print(&view.text, &view.json);
            return Ok(ExitCode::SUCCESS);
        }
        Action::Run(night) if night.flags.detach => {
            return launch::detach_night(project, night.to_command());
        }
        Action::Run(night) if night.flags.json => {
            let reply = backlog::execute(project, night.to_command(), &mut Progress(Format::Json))?;
            warn(reply.text);
            list(project, true)?;
            return Ok(reply.exit_code.into());
        }
        Action::Run(night) => night.to_command(),
        Action::Add {
            text,
            file,
            issues,
            after,
            flags,
        } => {
            let items = file
                .map(NewItems::Checklist)
                .or(issues.map(NewItems::Issues));
            let items = items.unwrap_or(NewItems::Text(text.unwrap_or_default()));
            BacklogCommand::Add(AddRequest {
                items,
                after,
                overrides: flags.overrides(),
            })
        }
        Action::Accept {
            ids,
            squash,
            message,
            despite,
        } => BacklogCommand::Accept(AcceptRequest {
            items: ids,
            squash,
            message,
            despite,
        }),
        Action::Move { id, before, last } => {
            let end = if last { Place::Last } else { Place::First };
            let to = before.map_or(end, Place::Before);
            BacklogCommand::Move { item: id, to }
        }
        Action::Reject { ids } => BacklogCommand::Reject(ids),
        Action::Redo {
            id,
            feedback,
            flags,
        } => BacklogCommand::Redo {
            item: id,
            feedback: Feedback::in_words(feedback.unwrap_or_default()),
            overrides: flags.overrides(),
        },
        Action::Publish { ids } => BacklogCommand::Publish(ids),
    };
    let reply = backlog::execute(project, command, &mut Progress(Format::Text))?;
    if !reply.text.is_empty() {
        print(reply.text);
    }
    Ok(reply.exit_code.into())
}

fn list(project: &Project, json: bool) -> Result<ExitCode> {
    let view = status::backlog(project)?;
    if json {
        print_json(&json!(view.items));
    } else if view.items.is_empty() {
        print(reports::backlog::EMPTY);
    } else {
        print(reports::backlog::table(&Vec::from_iter(&view.items)));
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a night's progress, and its warnings on standard error.
struct Progress(Format);

impl Observer for Progress {
    fn notice(&mut self, notice: Notice) {
        if notice.is_routine() && self.0 == Format::Text {
            print(notice)
        } else {
            warn(notice)
        }
    }
}
