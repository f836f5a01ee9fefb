//! The chart of a loop's metric: a dot for each experiment, and a line for the best so far.

use maud::{Markup, html};

use super::chart::{LEFT, PLOT_WIDTH, RIGHT, TOP, Tick, frame, label};
use super::markup::{Colour, legend, link, tenths};
use super::targets::Links;
use crate::kernel::{Number, State};
use crate::projections::views::experiments::{Point, Series};
use crate::projections::words::{self, first_line};

const HEIGHT: f64 = 180.0;
const BOTTOM: f64 = 200.0;
const LEGEND: [(Colour, &str); 3] = [
    (Colour::Plain, "baseline"),
    (Colour::Good, "kept"),
    (Colour::Bad, "reverted"),
];

pub fn render(state: &State, links: &dyn Links) -> Option<Markup> {
    let series = Series::of(state)?;
    let shapes = html! {
        (label(TOP, Number(series.high)))
        (label(TOP + HEIGHT, Number(series.low)))
        path.line.good d=(best_so_far(&series)) {}
        @for point in &series.points { (dot(&series, point, links)) }
    };
    Some(html! {
        p.muted.lead-in { "By iteration; " (words::goal(&state.settings)) "." }
        (frame(BOTTOM, &ticks(&series), shapes))
        (legend(&LEGEND))
    })
}

fn coordinates(series: &Series, point: &Point) -> (String, String) {
    let position = series.position(point);
    let x = tenths(LEFT + position.across * PLOT_WIDTH);
    let y = tenths(TOP + position.down * HEIGHT);
    (x, y)
}

/// An SVG path that steps at each kept experiment.
fn best_so_far(series: &Series) -> String {
    let mut path = String::new();
    for point in &series.points {
        let (x, y) = coordinates(series, point);
        match &point.experiment {
            None => path += &format!("M{x} {y}"),
            Some(experiment) if experiment.is_kept() => path += &format!("H{x}V{y}"),
            Some(_) => {}
        }
    }
    format!("{path}H{RIGHT}")
}

fn dot(series: &Series, point: &Point, links: &dyn Links) -> Markup {
    let (x, y) = coordinates(series, point);
    let radius = if series.points.len() > 150 { 2.5 } else { 5.0 };
    let circle = html! { circle cx=(x) cy=(y) r=(radius) {} };
    let value = Number(point.value);
    let Some(experiment) = &point.experiment else {
        let tip = format!("{value}: baseline");
        return link(Colour::Plain, links.metric_baseline(), &tip, circle);
    };
    let class = if experiment.is_kept() {
        "good"
    } else {
        "bad hollow"
    };
    let tip = format!("{value}: {}", first_line(&experiment.hypothesis));
    link(class, links.task(&experiment.task), &tip, circle)
}

fn ticks(series: &Series) -> Vec<Tick> {
    let last = series.last_iteration;
    let step = last.div_ceil(10).max(1) as usize;
    let tick = |iteration: u32| Tick {
        place: f64::from(iteration) / f64::from(last),
        name: iteration.to_string(),
    };
    (0..=last).step_by(step).map(tick).collect()
}
