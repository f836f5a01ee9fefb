//! The page that every address gets. It holds nothing of the project, so it needs no token.

use maud::{DOCTYPE, Markup, Render, html};

const KEYS: [(&str, &str); 16] = [
    ("j k", "Next and previous item, requirement, line or event"),
    ("Enter", "Open it"),
    ("m", "The morning"),
    ("i", "Write a new item, or say something"),
    ("J K", "Move a waiting item down or up"),
    ("g", "Start or resume"),
    ("t", "Stop"),
    ("1 2 3", "Review, live, history"),
    ("n p", "Next and previous file"),
    ("u", "Next untested change"),
    ("c", "Comment on the line"),
    ("s", "Send the comments back"),
    ("a x", "Accept, reject"),
    ("P v", "Publish, verify again"),
    ("]", "Next item that waits for you"),
    ("e f /", "In the history: event or files, fork, search"),
];

/// `scripts` are the names of all the page's modules.
pub fn render(scripts: impl Iterator<Item = impl Render>) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "clk" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/views.css";
                link rel="stylesheet" href="/assets/app.css";
                // A browser would otherwise learn of each module only from the one that imports it.
                @for name in scripts {
                    link rel="modulepreload" href={ "/assets/" (name) };
                }
                script type="module" src="/assets/main.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                (top_bar())
                main #main tabindex="-1" aria-busy="true" {
                    (loading())
                    noscript { p.empty { "This page needs JavaScript. " code { "clk replay --html" } " writes one that does not." } }
                }
                section #toasts aria-label="Messages" aria-live="polite" {}
                (help())
                (unsent())
                (templates())
            }
        }
    }
}

fn top_bar() -> Markup {
    html! {
        header.top {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "clk" }
            nav aria-label="Project" {
                a href="/" data-key="m" { "Morning" }
                a href="/runs" { "Runs" }
            }
            p #connection role="status" {}
            button.quiet #theme type="button" { "Theme" }
            button.quiet.keys type="button" data-open="help" data-key="?" { "Keys " kbd aria-hidden="true" { "?" } }
        }
    }
}

fn loading() -> Markup {
    html! { div.loading role="status" { h1.unseen { "Loading…" } i {} i {} i {} } }
}

fn help() -> Markup {
    html! {
        dialog #help aria-labelledby="help-title" {
            h2 #help-title { "Keys" }
            dl.keys {
                @for (keys, meaning) in KEYS {
                    dt { @for key in keys.split(' ') { kbd { (key) } } }
                    dd { (meaning) }
                }
            }
            p.muted { "In a text, Ctrl-Enter sends it and Esc leaves it." }
            footer {
                label.choice { input #use-keys type="checkbox" checked; "Use single keys" }
                button type="button" data-close autofocus { "Close" }
            }
        }
    }
}

fn unsent() -> Markup {
    html! {
        dialog #unsent aria-labelledby="unsent-title" {
            h2 #unsent-title { "This was not sent" }
            label.field { "Things moved on while you were typing, and that field is gone." textarea rows="3" {} }
            footer { button type="button" data-close { "Close" } }
        }
    }
}

/// What the script fills in by itself.
fn templates() -> Markup {
    html! {
        template #loading { (loading()) }
        template #problem {
            div.problem.panel role="alert" {
                h1 data-slot="title" {}
                p data-slot="error" {}
                p.muted data-slot="hint" {}
                p.actions { button.primary type="button" data-retry { "Try again" } a.button href="/" { "To the morning" } }
            }
        }
        template #load-error { p.load-error role="alert" data-own { span data-slot="error" {} } }
        template #toast {
            div.toast { p data-slot="text" {} button.quiet type="button" aria-label="Dismiss" { "×" } }
        }
        template #comment {
            div.comment data-own {
                textarea rows="2" placeholder="What should change here?" {}
                button.quiet type="button" { "Remove" }
            }
        }
        template #listed-comment {
            li { span { code data-slot="place" {} " " span data-slot="text" {} } button.quiet type="button" { "Remove" } }
        }
    }
}
