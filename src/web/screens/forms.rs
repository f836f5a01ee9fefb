//! Buttons, fields and dialogs that send something to the API.

use maud::{Markup, html};
use serde_json::{Value, json};

use super::parts::key;
use crate::app::monitor::RunOverview;
use crate::projections::html::prose;

/// A button that needs nothing more from the owner.
pub fn action(route: &str, body: &Value, label: Markup, shortcut: Option<&str>) -> Markup {
    html! {
        form data-post=(route) data-body=(body.to_string()) {
            button data-key=[shortcut] aria-keyshortcuts=[shortcut] { (label) }
        }
    }
}

/// A button that opens a dialog.
pub fn opener(dialog: &str, class: &str, label: Markup, shortcut: &str) -> Markup {
    html! {
        button class=(class) type="button" data-open=(dialog) data-key=(shortcut)
            aria-keyshortcuts=(shortcut) aria-haspopup="dialog" { (label) (key(shortcut)) }
    }
}

/// Stops a run. `name` is its own or its item's.
pub fn stop_button(name: &str, label: Markup) -> Markup {
    html! {
        form data-post={ "/api/runs/" (name) "/stop" } data-done=(STOPPED) {
            button data-key="t" aria-keyshortcuts="t" { (label) }
        }
    }
}

// The API's own texts name the command to run next. Here that is a button.
pub const STOPPED: &str = "It has stopped, and its work is kept.";
pub const TOLD: &str = "It leads the agents' next prompts, once they are at work.";

/// A form in a dialog of its own.
#[derive(Default)]
pub struct Dialog<'a> {
    pub id: &'a str,
    pub title: &'a str,
    pub route: &'a str,
    /// What is sent beside its fields.
    pub body: Value,
    pub submit: &'a str,
    pub then: Option<&'a str>,
    /// What to say once it has worked, in place of the API's text.
    pub done: Option<&'a str>,
    /// If a limit halts the work at once, the dialog stays open and says this.
    pub if_halted: Option<&'a str>,
}

/// Where the page goes once a run has begun.
pub const TO_NEW_RUN: Option<&str> = Some("/runs/{run}/live");

impl Dialog<'_> {
    pub fn with(&self, content: Markup) -> Markup {
        let title_id = format!("{}-title", self.id);
        html! {
            dialog id=(self.id) aria-labelledby=(title_id) {
                form data-post=(self.route) data-body=(self.body.to_string()) data-then=[self.then]
                    data-done=[self.done] data-if-halted=[self.if_halted] {
                    h2 id=(title_id) { (self.title) }
                    (content)
                    p.form-error.bad role="alert" data-keep {}
                    footer {
                        button type="button" data-close { "Cancel" }
                        button.primary { (self.submit) }
                    }
                }
            }
        }
    }
}

/// A field for one of `--set`'s keys. Left empty, it changes nothing.
pub fn setting(label: &str, key: &str, example: &str) -> Markup {
    html! {
        label.field { (label) input name={ "settings." (key) } placeholder=(example) autocomplete="off"; }
    }
}

pub fn budget() -> Markup {
    html! {
        (setting("Most it may cost, in dollars", "budget.max_cost", "as set"))
        (setting("Most tokens", "budget.max_tokens", "as set"))
        (setting("Most time, such as 8h", "budget.max_time_s", "as set"))
    }
}

pub fn text_area(label: &str, example: &str) -> Markup {
    html! { label.field { (label) textarea name="text" rows="3" placeholder=(example) {} } }
}

/// Questions, each after whoever asks it, and a field for the answer.
pub fn questions(name: &str, questions: &[String]) -> Markup {
    html! {
        form.callout.warn.ask id={ "ask-" (name) } data-post={ "/api/runs/" (name) "/say" } data-done=(TOLD) {
            @for question in questions { p.question { (prose(question)) } }
            div.inline {
                textarea name="text" rows="1" required aria-label="Your answer" placeholder="Your answer" {}
                button.primary { "Answer" }
            }
        }
    }
}

/// All that a run waits for from the owner. `name` is its own or its item's.
pub fn requests_of(name: &str, run: &RunOverview) -> Markup {
    let asked = run
        .questions
        .iter()
        .map(|question| format!("{} asks: {}", question.from, question.text));
    let route = format!("/api/runs/{name}/answer");
    html! {
        @if let Some(approval) = &run.approval {
            // With an id of its own, no focus and no click can pass from one command to the next.
            div.callout.warn id={ "approval-" (name) "-" (approval.request) } {
                p { b { "May this command run?" } }
                pre tabindex="0" { (textwrap::dedent(&approval.to_string()).trim_end()) }
                div.actions {
                    @for (label, approve) in [("Approve", true), ("Decline", false)] {
                        @let body = json!({ "request": approval.request, "approve": approve });
                        (action(&route, &body, html! { (label) }, None))
                    }
                }
            }
        }
        @if !run.questions.is_empty() { (questions(name, &Vec::from_iter(asked))) }
    }
}
