//! The dialogs in which the owner decides about an item or a run.

use maud::{Markup, html};
use serde_json::json;

use super::forms::{self, Dialog};
use super::parts;
use crate::app::monitor::Subject;
use crate::events::{ItemNumber, Status};
use crate::projections::html::{clean, prose};
use crate::projections::views::backlog::ItemView;

pub fn all(subject: &Subject) -> Markup {
    let can = &subject.can;
    html! {
        @if let Some(entry) = &subject.item {
            @if can.accept { (accept(&entry.item, &subject.neighbours.earlier)) }
            @if can.reject { (reject(&entry.item, &subject.neighbours.later)) }
            @if can.publish { (publish(&entry.item)) }
        }
        @if can.redo { (redo(subject)) }
        @if can.resume { (resume(subject)) }
    }
}

fn of_item(item: &ItemView, command: &str, verb: &str, content: Markup) -> Markup {
    let dialog = Dialog {
        id: command,
        title: &format!("{verb} item {}", item.id),
        route: &format!("/api/items/{}/{command}", item.id),
        body: json!({}),
        submit: verb,
        ..Dialog::default()
    };
    dialog.with(content)
}

fn accept(item: &ItemView, earlier: &[ItemNumber]) -> Markup {
    let content = html! {
        p { "It lands on " code { (clean(&item.target)) } ", if the tests and the checks still pass there. Your hooks run." }
        @if !earlier.is_empty() {
            p.callout.warn { "It is built on " (parts::items(earlier)) ", which you accept with it." }
            input type="hidden" name="with" data-json value=(json!(earlier).to_string());
        }
        p.callout.warn #unsent-comments data-keep hidden { "You have comments on it that were not sent." }
        div data-load={ "/views/items/" (item.id) "/commits" } { p.muted { "Loading its commits…" } }
        label.choice { input type="checkbox" name="squash"; "Make one commit of it" }
    };
    of_item(item, "accept", "Accept", content)
}

fn reject(item: &ItemView, later: &[ItemNumber]) -> Markup {
    let content = html! {
        p { "It is set aside, and its branch stays. Sending it back takes it up again." }
        @if !later.is_empty() { p.callout.warn { "What comes after it will need another look: " (parts::items(later)) "." } }
    };
    of_item(item, "reject", "Reject", content)
}

fn publish(item: &ItemView) -> Markup {
    let content = html! {
        p { "Its commits are pushed, and a pull request for " code { (clean(&item.target)) } " is opened with its evidence." }
    };
    of_item(item, "publish", "Publish", content)
}

fn redo(subject: &Subject) -> Markup {
    let is_forked = subject.item.is_none() && !subject.can.stop;
    let dialog = Dialog {
        id: "redo",
        title: "Send it back",
        route: &format!("/api/runs/{}/redo", subject.name()),
        body: json!({}),
        submit: "Send back",
        then: forms::TO_NEW_RUN.filter(|_| is_forked),
        done: subject
            .item
            .as_ref()
            .map(|_| "It is sent back, and goes on when the night is at work."),
        ..Dialog::default()
    };
    dialog.with(html! {
        p.muted {
            "Each comment becomes a requirement with a check of its own, and the work goes on from where it is"
            (if is_forked { ", as a new run." } else { "." })
        }
        div #listed-comments data-keep { ul.entries {} input type="hidden" name="comments" data-json; }
        (forms::text_area("About the work as a whole", "Or press c on a line of the diff"))
    })
}

fn resume(subject: &Subject) -> Markup {
    let status = subject.run.as_ref().map(|run| &run.status);
    let is_spent = status == Some(&Status::BudgetSpent.to_string());
    let dialog = Dialog {
        id: "resume",
        title: "Resume the run",
        route: &format!("/api/runs/{}/resume", subject.name()),
        body: json!({}),
        submit: "Resume",
        then: forms::TO_NEW_RUN,
        if_halted: is_spent.then_some("Its budget is still spent. Give it a higher limit."),
        ..Dialog::default()
    };
    dialog.with(html! {
        @if let Some(run) = &subject.run { p { (prose(&parts::sentence(&run.reason))) } }
        p.muted { "This signs off on whatever held it. A run that has spent its budget needs a higher one. One that has failed goes on once you have said something to it, or given it another limit." }
        div.fields { (forms::budget()) }
    })
}
