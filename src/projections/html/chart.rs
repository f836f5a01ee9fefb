//! The frame that the charts share: its size, its labels and its horizontal axis.

use std::fmt::Display;

use maud::{Markup, html};

use super::markup::{clean, tenths};

const WIDTH: f64 = 1050.0;
/// Room for the labels.
pub const LEFT: f64 = 110.0;
pub const PLOT_WIDTH: f64 = WIDTH - LEFT - 10.0;
pub const RIGHT: f64 = LEFT + PLOT_WIDTH;
pub const TOP: f64 = 10.0;

/// A named place on the horizontal axis.
pub struct Tick {
    /// From 0 to 1.
    pub place: f64,
    pub name: String,
}

/// Text in the left margin.
pub fn label(y: f64, text: impl Display) -> Markup {
    html! { text x=(LEFT - 12.0) y=(y + 4.0) text-anchor="end" { (clean(text)) } }
}

pub fn frame(bottom: f64, ticks: &[Tick], shapes: Markup) -> Markup {
    html! {
        div.wide tabindex="0" {
            svg.chart viewBox={ "0 0 " (WIDTH) " " (bottom + 24.0) } {
                @for tick in ticks {
                    @let x = tenths(LEFT + tick.place * PLOT_WIDTH);
                    @let anchor = if tick.place > 0.97 { "end" } else { "middle" };
                    path.grid d={ "M" (x) " 0V" (bottom) } {}
                    text x=(x) y=(bottom + 17.0) text-anchor=(anchor) { (tick.name) }
                }
                (shapes)
            }
        }
    }
}
