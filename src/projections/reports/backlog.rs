//! The morning's table.

use crate::kernel::backlog::ItemStatus;
use crate::projections::views::backlog::{BacklogView, ItemView};
use crate::projections::words;
use crate::text::{headline, list};

const TITLE_WIDTH: usize = 48;

/// What to say of a backlog with no items.
pub const EMPTY: &str = "The backlog is empty. Add to it with `clk backlog add \"TEXT\"`.";

/// The open items, those that need the owner first, and what to do next.
pub fn morning(view: &BacklogView) -> String {
    let mut open = Vec::from_iter(view.items.iter().filter(|item| item.status.is_open()));
    open.sort_by_key(|item| (item.status, item.place));
    let mut text = format!("Backlog: {}\n{}", view.tally(), table(&open));
    if !view.night.is_empty() {
        text += &format!("{}\n", view.night);
    }
    let ready = Vec::from_iter(
        open.iter()
            .filter(|item| item.status == ItemStatus::Ready)
            .map(|item| item.id),
    );
    if let Some(first) = ready.first() {
        let all = list(&ready).replace(',', "");
        text += &format!(
            "Next: `clk backlog show {first}` to review, and `clk backlog accept {}` to land.\n",
            headline(&all, 60)
        );
    }
    if view.awaits_night && !view.night.contains("clk backlog run") {
        text += "Next: `clk backlog run` works on those that can go on.\n";
    }
    text
}

/// A row for each item, with its note below.
pub fn table(items: &[&ItemView]) -> String {
    if items.is_empty() {
        return String::new();
    }
    let mut rows =
        vec![["id", "status", "title", "requirements", "untested", "cost"].map(String::from)];
    for item in items {
        let untested = if item.requirements.is_empty() {
            String::new()
        } else {
            item.untested_changes.to_string()
        };
        rows.push([
            item.id.to_string(),
            item.status.name().to_owned(),
            headline(&item.title, TITLE_WIDTH),
            item.evidence(),
            untested,
            item.spent(),
        ]);
    }
    let notes = [""].into_iter().chain(items.iter().map(|item| &*item.note));
    let mut text = String::new();
    for (line, note) in words::columns(&rows).iter().zip(notes) {
        text += &format!("  {line}\n");
        if !note.is_empty() {
            text += &format!("      {note}\n");
        }
    }
    text
}
