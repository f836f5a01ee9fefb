//! Small pieces of markup that several panels use.

use std::fmt::Display;

use maud::{Markup, html};

use crate::text::printable;

/// A colour of the page, which its style sheet knows as a class.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Colour {
    Plain,
    Idle,
    Good,
    Warn,
    Bad,
}

/// Recorded text without its control characters.
pub fn clean(text: impl Display) -> String {
    printable(&text.to_string()).into_owned()
}

/// Recorded text, with `backticks` set as code if they pair up.
pub fn prose(text: &str) -> Markup {
    let text = clean(text);
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}

/// A status in a word or two. `needs_you` reads as two.
pub fn pill(colour: Colour, label: &str) -> Markup {
    html! { span class={ "pill " (colour) } { (label.replace('_', " ")) } }
}

/// A panel with no body is left out.
pub fn panel(title: &str, body: Option<Markup>) -> Markup {
    html! {
        @if let Some(body) = body { section.panel { h2 { (title) } (body) } "\n" }
    }
}

pub fn legend(items: &[(Colour, &str)]) -> Markup {
    html! {
        p.legend {
            @for (colour, meaning) in items {
                span { i class=(colour) {} (meaning) }
            }
        }
    }
}

/// SVG `shapes` with a tooltip. They lead to `href`, if the page has a place for them to lead to.
pub fn link(class: impl Display, href: Option<String>, tip: &str, shapes: Markup) -> Markup {
    html! {
        a class=(class.to_string()) href=[href.map(clean)] { title { (clean(tip)) } (shapes) }
    }
}

/// A coordinate, to a tenth of a pixel.
pub fn tenths(value: f64) -> String {
    format!("{value:.1}")
}
