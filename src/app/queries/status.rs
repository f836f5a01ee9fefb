//! How runs stand, whether they are live, crashed or finished.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::idea;
use crate::app::ledger::Ledger;
use crate::app::logs::state_of;
use crate::app::lookup::{all_runs, item_named, locate};
use crate::app::project::{LAST_RUN, Project};
use crate::app::runs::approval::PendingApproval;
use crate::events::RunId;
use crate::projections::reports;
use crate::projections::views::backlog::BacklogView;
use crate::projections::views::experiments::Experiments;
use crate::projections::views::status::{self, Facts, RunStatus};
use crate::text::headline;
use crate::workspace::lock;
use crate::workspace::paths::RunDir;
use crate::workspace::run_worktree::WorktreeRuns;

/// What to say of a project that has no runs.
pub const NO_RUN_YET: &str = "No run yet. Start one with `clk run \"IDEA\"`.";

/// One run at one moment, for a program and for a person. It displays as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusView {
    pub json: Value,
    pub text: String,
}

impl fmt::Display for StatusView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `name` is that of a run, a log or an item. The last run's comes with the backlog.
pub fn status(project: &Project, name: &str) -> Result<StatusView> {
    let item = item_named(project, name)?;
    let is_of_whole = name == LAST_RUN && project.dir.worktree_run().is_none();
    let backlog = if is_of_whole || item.is_some() {
        backlog(project)?
    } else {
        BacklogView::default()
    };
    let item = backlog.items.iter().find(|view| Some(view.id) == item);
    let mut view = match locate(project, name) {
        Err(_) if item.is_some() => StatusView {
            json: json!({ "run": null }),
            text: String::new(),
        },
        located => located.and_then(|(project, name)| of_run(&project, &name))?,
    };
    if let Some(item) = item {
        view.json["item"] = json!(item);
        view.text = format!("{}\n{}", item.in_a_line(), view.text);
    } else if backlog.items.iter().any(|item| item.status.is_open()) {
        view.json["backlog"] = json!(backlog.items);
        let run = view.json["run"].as_str().map(RunId::new);
        let of_run = if run.is_some_and(|run| run.item().is_none()) {
            format!("{}\n", view.text)
        } else {
            String::new()
        };
        view.text = of_run + &reports::backlog::morning(&backlog);
    }
    Ok(view)
}

pub fn is_night_at_work(project: &Project) -> bool {
    WorktreeRuns::of(&project.dir).is_some_and(|runs| lock::holder(&runs.night_lock()).is_some())
}

/// Empty for a project that has none.
pub fn backlog(project: &Project) -> Result<BacklogView> {
    let ledger = Ledger::find(&project.dir)?;
    Ok(ledger
        .map(|ledger| BacklogView::of(&ledger.backlog, ledger.is_at_work()))
        .unwrap_or_default())
}

fn of_run(project: &Project, name: &str) -> Result<StatusView> {
    if name == LAST_RUN && project.last_run()?.is_none() {
        let text = match idea::saved(project)? {
            Some(idea) => format!("No run yet. `clk run` builds the idea: {}", idea.statement),
            None => NO_RUN_YET.to_owned(),
        };
        return Ok(StatusView {
            json: json!({ "run": null }),
            text,
        });
    }
    let log = project.log(name)?;
    let live = project.is_live_log(&log);
    let state = state_of(&log)?;
    let status = RunStatus::of(&state, live);
    let mut json = json!(status.facts);
    let mut text = reports::status::render(&status);
    let approval = PendingApproval::of(&state).filter(|_| live);
    json["approval"] = json!(approval);
    if let Some(approval) = approval {
        text += &format!(
            "\nThis command waits for `clk approve`, or `clk approve --decline`:\n{approval}"
        );
    }
    Ok(StatusView { json, text })
}

/// Oldest first, with one line of text for each.
pub fn runs(project: &Project) -> Result<Vec<StatusView>> {
    let runs = all_runs(project)?;
    Ok(runs.iter().map(|run| in_a_line(project, run)).collect())
}

fn in_a_line(project: &Project, run: &RunDir) -> StatusView {
    let id = run.id();
    let live = project.is_live(run);
    match state_of(&run.log()) {
        Ok(state) => StatusView {
            json: json!(Facts::of(&state, live)),
            text: format!(
                "{id}  {:<13}  {:>9} tokens  {:>12}  {}",
                status::label(&state, live),
                state.spending.total.tokens,
                state.spending.total.cost_text(),
                headline(&state.idea.title, 60)
            ),
        },
        Err(error) => StatusView {
            json: json!({ "run": id, "status": "unreadable", "error": error.to_string() }),
            text: format!("{id}  unreadable     {}", headline(&error.to_string(), 200)),
        },
    }
}

/// A loop's iterations as a table, with a plot of the metric.
pub fn experiments(project: &Project, name: &str) -> Result<String> {
    let (project, name) = locate(project, name)?;
    let state = state_of(&project.log(&name)?)?;
    Ok(reports::experiments::render(&Experiments::of(&state)))
}
