//! An event's prompt, reply, output, diff and pictures.

use maud::{Markup, html};

use super::markup::clean;
use crate::events::{Image, Screenshot};

/// Text that scrolls, and so must take the keyboard's focus.
pub fn output(text: &str) -> Markup {
    html! { pre tabindex="0" { (clean(text)) } }
}

pub fn named_text(name: &str, text: &str) -> Markup {
    html! { h3.caption { (name) } (output(text)) }
}

/// A diff in the unified format.
pub fn patch(diff: &str) -> Markup {
    let is_heading = |line: &str| {
        ["+++ ", "--- ", "@"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    html! {
        pre.patch tabindex="0" {
            @for line in clean(diff).split_inclusive('\n') {
                @if is_heading(line) { b { (line) } }
                @else if line.starts_with('+') { ins { (line) } }
                @else if line.starts_with('-') { del { (line) } }
                @else { (line) }
            }
        }
    }
}

pub fn pictures(screenshots: &[Screenshot]) -> Markup {
    html! {
        @for screenshot in screenshots {
            figure {
                (picture(&screenshot.image, &format!("Screenshot: {}", screenshot.path)))
                figcaption { (clean(&screenshot.path)) }
            }
        }
    }
}

pub fn picture(image: &Image, description: &str) -> Markup {
    let data = String::from_utf8_lossy(&image.data);
    html! { img src={ "data:" (image.media_type) ";base64," (data) } alt=(clean(description)); }
}
