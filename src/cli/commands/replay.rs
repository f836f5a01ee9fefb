//! `clk replay`

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::app::lookup::locate;
use crate::app::queries::replay;
use crate::app::queries::replay::{Partial, TimelineFilter};
use crate::app::{LAST_RUN, Project};
use crate::cli::dashboard;
use crate::cli::output::{Format, print, print_json};
use crate::config::Override;
use crate::events::Seq;
use crate::projections::json;
use crate::projections::views::timeline::{Level, Line};
use crate::tui;
use crate::tui::{Inputs, Player, UiState};

/// The flags of which only one may be given.
const VIEWS: [&str; 9] = [
    "why", "show", "check", "verify", "project", "into", "html", "set", "tui",
];

/// Explain a run from its log: the outcome, what landed and what proves it, the spend, the
/// timeline
///
/// It calls no model and needs no key. It exits 0 whatever the run's outcome, and 1 on damage or
/// divergence.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("view").args(VIEWS)))]
pub struct Args {
    /// A run's id, an item's, `last`, or a log file
    #[arg(default_value = LAST_RUN)]
    run: String,
    /// Only this agent's events
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this stage's events
    #[arg(long, value_name = "ID")]
    stage: Option<String>,
    /// Every event, the harness's own plumbing too
    #[arg(long)]
    all: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Show the state just after this event; with --into, rebuild that
    #[arg(long, value_name = "SEQ")]
    at: Option<u64>,
    /// Show the chain of events that caused this one
    #[arg(long, value_name = "SEQ")]
    why: Option<u64>,
    /// Show this event's whole prompt, reply, output or diff
    #[arg(long, value_name = "SEQ")]
    show: Option<u64>,
    /// Only read the log, and check every record against its checksum
    #[arg(long)]
    check: bool,
    /// Make every decision again, and name the first that comes out differently
    #[arg(long)]
    verify: bool,
    /// Write the files under .clk again from the logs
    #[arg(long)]
    project: bool,
    /// Rebuild the repository in a new folder, without running any command
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Write the postmortem as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Play the run on the dashboard; with --at, paused at that event
    #[arg(long, conflicts_with = "json")]
    tui: bool,
    /// Say where the run would have been cut short under this setting
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
}

pub fn run(project: &Project, mut args: Args) -> Result<()> {
    let (project, name) = &locate(project, &args.run)?;
    args.run.clone_from(name);
    let log = project.log(&args.run)?;
    let format = Format::from_flag(args.json);
    let at = args.at.map(Seq);
    if let Some(seq) = args.why {
        why(&log, Seq(seq), format)?;
    } else if let Some(seq) = args.show {
        let event = replay::event(&log, Seq(seq))?;
        report_damage(event.damage)?;
        format.print(&event.value.text, &event.value.json);
    } else if args.tui {
        play(project, &log, at)?;
    } else if args.check {
        print(format!("All {} events are intact.", replay::check(&log)?));
    } else if args.verify {
        print(replay::verify(&log)?);
    } else if args.project {
        replay::restore_projections(project, &args.run)?;
        print(
            "The files under .clk are what the logs say. \
             Settings and prompts that exist are left as they are.",
        );
    } else if let Some(folder) = &args.into {
        let head = replay::rebuild_into(project, &log, folder, at)?;
        print(format!(
            "{} is at commit {}.",
            folder.display(),
            head.value.short()
        ));
        report_damage(head.damage)?;
    } else if let Some(file) = &args.html {
        replay::write_html(project, &log, file)?;
        print(format!("Wrote {}.", file.display()));
    } else if !args.set.is_empty() {
        print(replay::what_if(&log, args.set)?);
    } else if let Some(seq) = at {
        let view = replay::state_at(&log, seq)?;
        format.print(&view.text, &view.json);
    } else {
        postmortem(project, &log, args)?;
    }
    Ok(())
}

fn report_damage(damage: Option<anyhow::Error>) -> Result<()> {
    damage.map_or(Ok(()), Err)
}

fn numbered(line: &Line) -> String {
    format!("{:>5}  {line}", line.seq).replace('\n', "\n       ")
}

fn postmortem(project: &Project, log: &Path, args: Args) -> Result<()> {
    let filter = TimelineFilter {
        agent: args.agent,
        stage: args.stage,
        include_plumbing: args.all || args.json,
    };
    let mut timeline = String::new();
    let Partial {
        value: report,
        readable,
        damage,
    } = replay::postmortem(project, log, &filter, |envelope, line| {
        if args.json {
            print_json(&json::line(envelope));
        } else {
            timeline += &numbered(line);
            timeline.push('\n');
        }
    });
    if let Some(report) = report.filter(|_| !args.json) {
        if damage.is_some() {
            print(format!(
                "The log is damaged. This is only what its first {readable} events say."
            ));
        }
        if filter.agent.is_none() && filter.stage.is_none() {
            print(format!("{}\n\nTimeline (times are UTC)", report.trim_end()));
        }
        print(if timeline.is_empty() {
            "No event matches."
        } else {
            &timeline
        });
    }
    report_damage(damage)
}

fn why(log: &Path, seq: Seq, format: Format) -> Result<()> {
    replay::causes(log, seq, |envelope, line| match format {
        Format::Json => print_json(&json::line(envelope)),
        Format::Text if line.level >= Level::Info || line.seq == seq => print(numbered(line)),
        Format::Text => {}
    })
}

/// Of a damaged log it plays what is readable, and then reports the damage.
fn play(project: &Project, log: &Path, at: Option<Seq>) -> Result<()> {
    dashboard::require_terminal(project, "leave out --tui for the postmortem")?;
    let events = replay::events(log, at.unwrap_or(Seq(1)))?;
    let mut ui = UiState::default();
    let mut player = Player::new(log.to_owned(), events.value, at, &mut ui);
    tui::show(&mut player, &mut ui, &mut Inputs::new()?, &project.env)?;
    report_damage(events.damage)
}
