//! The owner's look at an item, and their no.

use anyhow::Result;
use serde_json::json;

use super::work::{self, Work};
use super::{accept, flags};
use crate::app::feedback::{self, Feedback};
use crate::app::ledger::{self, Ledger};
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::app::queries::status::StatusView;
use crate::config::Override;
use crate::error::usage;
use crate::events::backlog::{BacklogEvent, ItemEvent};
use crate::events::{ItemNumber, Text};
use crate::kernel::backlog::{Backlog, Fate, Item};
use crate::projections::reports::requirements;
use crate::projections::views::backlog::ItemView;
use crate::text::printable;
use crate::workspace::git::Repo;
use crate::workspace::secrets::Secrets;

/// The item with its questions, its receipt, its commits' messages and its diff.
pub fn show(project: &Project, number: ItemNumber) -> Result<StatusView> {
    let ledger = Ledger::open(&project.dir)?;
    let item = ledger.item(number)?;
    let view = ItemView::of(&ledger.backlog, item);
    let mut json = json!(view);
    let mut text = format!("{}\n", view.in_a_line());
    let mut section = |title: &str, entries: Vec<String>| {
        if !entries.is_empty() {
            text += &format!(
                "\n{title}\n{}\n",
                textwrap::indent(&entries.join("\n"), "  ").trim_end()
            );
        }
    };
    let said = [&item.spec.text].into_iter().chain(&item.words);
    section(
        "Asked for",
        said.map(|words| feedback::as_written(words)).collect(),
    );
    section(
        "It asks",
        view.questions.iter().map(ToString::to_string).collect(),
    );
    section(
        "Why it did not land",
        item.rebuild.iter().map(ToString::to_string).collect(),
    );

    if let Some(run) = work::run_of(&ledger, item).filter(|_| item.has_begun()) {
        let repo = Repo::open(project.dir.owners_root())?;
        let work = Work::of(&ledger, &repo, item)?;
        let receipt = &work.receipt;
        let diff = repo.patch_between(&receipt.base, &work.tip)?;
        section(
            "Requirements",
            requirements::entries(receipt)
                .iter()
                .map(|entry| entry.replace('\n', "\n    "))
                .collect(),
        );
        section(
            "Try it",
            receipt.how_to_run.iter().map(ToString::to_string).collect(),
        );
        let mut notes = requirements::notes(receipt);
        if item
            .report
            .as_ref()
            .is_some_and(|report| report.has_own_packages)
        {
            notes.push("It has installed packages, which your checkout may lack.".to_owned());
        }
        section("Notes", notes);
        section(
            &format!("Commits for {}", view.target),
            work.picks.iter().map(|pick| pick.message.clone()).collect(),
        );
        text += &format!("\nThe diff, which is on clk/{}\n{diff}", run.id());
        json["receipt"] = json!(receipt);
        json["diff"] = json!(diff);
    }
    Ok(StatusView {
        json,
        text: printable(&text).into_owned(),
    })
}

/// The message of each commit that accepting the item would make.
pub fn commit_messages(project: &Project, number: ItemNumber) -> Result<Vec<String>> {
    let ledger = Ledger::open(&project.dir)?;
    let repo = Repo::open(project.dir.owners_root())?;
    let work = Work::of(&ledger, &repo, ledger.item(number)?)?;
    Ok(work.picks.into_iter().map(|pick| pick.message).collect())
}

pub fn reject(project: &Project, numbers: &[ItemNumber]) -> Result<String> {
    let mut ledger = Ledger::open(&project.dir)?;
    accept::settle_landings(project, &mut ledger)?;
    ledger.change(|backlog| {
        let mut events = Vec::new();
        for number in numbers {
            let item = not_accepted(backlog, *number)?;
            if item.grant.is_some() {
                return Err(usage(format!("item {number} is running"), format!("end it with `clk stop {number}`; if it has crashed, `clk backlog run` finds that out")));
            }
            events.extend(item.fate.is_none().then_some(BacklogEvent::Item(*number, ItemEvent::Rejected)));
        }
        Ok(events)
    })?;
    let mut text = String::new();
    for number in numbers {
        let item = ledger.item(*number)?;
        work::free_space(&ledger, item)?;
        let kept = item
            .run()
            .map(|run| format!(" Its work stays on clk/{run}."));
        text += &format!("Item {number} is rejected.{}\n", kept.unwrap_or_default());
    }
    Ok(text + &in_doubt(&ledger.backlog))
}

pub fn redo(
    project: &Project,
    number: ItemNumber,
    feedback: &Feedback,
    overrides: &[Override],
    observer: &mut dyn Observer,
) -> Result<String> {
    let config = project.config(overrides, observer)?;
    let mut ledger = Ledger::open(&project.dir)?.hiding(Secrets::new(config.secret_values()));
    let item = ledger.item(number)?;
    let needs_no_words = item.doubt.is_some() || item.fate == Some(Fate::Rejected);
    let words = if feedback.is_empty() && needs_no_words {
        Text::default()
    } else {
        feedback.to_orders()?.into()
    };
    let settings = flags::for_item(overrides)?;
    accept::settle_landings(project, &mut ledger)?;
    ledger.change(|backlog| {
        not_accepted(backlog, number)?;
        Ok(vec![BacklogEvent::Item(
            number,
            ItemEvent::SentBack { words, settings },
        )])
    })?;
    let when = if ledger.is_at_work() {
        "as soon as a job is free"
    } else {
        "under `clk backlog run`"
    };
    Ok(format!(
        "Item {number} goes on {when}.\n{}",
        in_doubt(&ledger.backlog)
    ))
}

fn not_accepted(backlog: &Backlog, number: ItemNumber) -> Result<&Item> {
    let item = ledger::item(backlog, number)?;
    if matches!(item.fate, Some(Fate::Accepted(_))) {
        return Err(usage(
            format!("item {number} is accepted already"),
            "ask for a change with `clk backlog add \"TEXT\"`",
        ));
    }
    Ok(item)
}

fn in_doubt(backlog: &Backlog) -> String {
    let doubts = backlog
        .items()
        .iter()
        .filter(|item| item.fate.is_none())
        .filter_map(|item| Some((item.number, item.doubt.as_ref()?)));
    doubts
        .map(|(number, doubt)| format!("Item {number} needs another look: {doubt}.\n"))
        .collect()
}
