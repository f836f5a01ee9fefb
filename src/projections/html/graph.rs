//! The workflow's stages, each to the right of those that it needs.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::markup::{Colour, clean, legend, link};
use super::targets::Links;
use crate::events::StageId;
use crate::kernel::{Progress, StageState, State};
use crate::projections::views::status;
use crate::projections::words::first_line;
use crate::text::headline;

/// A larger workflow is drawn as a square for each stage.
const MAX_NODES: usize = 40;
const NODE_WIDTH: usize = 156;
const NODE_HEIGHT: usize = 46;
const COLUMN_PITCH: usize = 196;
const ROW_PITCH: usize = 62;
const SQUARES_PER_ROW: usize = 70;
const SQUARE_PITCH: usize = 15;
const LEGEND: [(Colour, &str); 4] = [
    (Colour::Good, "accepted"),
    (Colour::Plain, "begun"),
    (Colour::Bad, "failed"),
    (Colour::Idle, "pending"),
];

/// The top left corner of a node.
#[derive(Clone, Copy)]
struct Corner {
    x: usize,
    y: usize,
}

pub fn render(state: &State, links: &dyn Links) -> Option<Markup> {
    let drawing = match state.stages.all() {
        [] => return None,
        stages if stages.len() <= MAX_NODES => graph(state, links),
        _ => squares(state, links),
    };
    Some(html! {
        p.muted.lead-in { (status::stage_counts(state)?) }
        div.wide tabindex="0" { (drawing) }
        (legend(&LEGEND))
    })
}

fn graph(state: &State, links: &dyn Links) -> Markup {
    let stages = state.stages.all();
    let corners = lay_out(stages);
    let right = corners.values().map(|at| at.x + NODE_WIDTH + 1).max();
    let bottom = corners.values().map(|at| at.y + NODE_HEIGHT + 1).max();
    html! {
        svg width=[right] height=[bottom] {
            @for stage in stages {
                @for from in stage.spec.depends_on.iter().filter_map(|id| corners.get(id)) {
                    path.edge d=(arrow(*from, corners[&stage.spec.id])) {}
                }
            }
            @for stage in stages {
                (stage_link(state, stage, links, node(stage, corners[&stage.spec.id])))
            }
        }
    }
}

fn lay_out(stages: &[StageState]) -> BTreeMap<&StageId, Corner> {
    let mut columns: BTreeMap<&StageId, usize> = BTreeMap::new();
    // No path is longer than the number of stages, so that many passes settle every column.
    for _ in 0..stages.len() {
        for stage in stages {
            let needed = stage.spec.depends_on.iter();
            let rightmost = needed.filter_map(|id| columns.get(id)).max();
            columns.insert(&stage.spec.id, rightmost.map_or(0, |column| column + 1));
        }
    }
    let mut rows_taken: BTreeMap<usize, usize> = BTreeMap::new();
    let mut corners = BTreeMap::new();
    for stage in stages {
        let column = columns[&stage.spec.id];
        let row = rows_taken.entry(column).or_default();
        let x = 1 + column * COLUMN_PITCH;
        let y = 1 + *row * ROW_PITCH;
        corners.insert(&stage.spec.id, Corner { x, y });
        *row += 1;
    }
    corners
}

/// An SVG path from the right side of one node to the left side of another.
fn arrow(from: Corner, to: Corner) -> String {
    let from_x = from.x + NODE_WIDTH;
    let from_y = from.y + NODE_HEIGHT / 2;
    let to_x = to.x;
    let to_y = to.y + NODE_HEIGHT / 2;
    let bend = (from_x + to_x) / 2;
    format!("M{from_x} {from_y}C{bend} {from_y} {bend} {to_y} {to_x} {to_y}m-5 -4l5 4l-5 4")
}

fn node(stage: &StageState, at: Corner) -> Markup {
    html! {
        g transform={ "translate(" (at.x) " " (at.y) ")" } {
            rect.node width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="8" {}
            text.name x="12" y="19" { (clean(headline(&stage.spec.id, 17))) }
            text x="12" y="36" { (clean(headline(&stage.spec.agent, 17))) }
        }
    }
}

fn squares(state: &State, links: &dyn Links) -> Markup {
    let stages = state.stages.all();
    let width = SQUARES_PER_ROW * SQUARE_PITCH;
    let height = stages.len().div_ceil(SQUARES_PER_ROW) * SQUARE_PITCH;
    let square = |place: usize| {
        let x = place % SQUARES_PER_ROW * SQUARE_PITCH;
        let y = place / SQUARES_PER_ROW * SQUARE_PITCH;
        html! { rect x=(x) y=(y) width="12" height="12" rx="2" {} }
    };
    html! {
        svg.chart viewBox={ "0 0 " (width) " " (height) } {
            @for (place, stage) in stages.iter().enumerate() {
                (stage_link(state, stage, links, square(place)))
            }
        }
    }
}

/// `shapes` in the stage's colour, leading to its latest attempt if it has begun.
fn stage_link(state: &State, stage: &StageState, links: &dyn Links, shapes: Markup) -> Markup {
    let colour = match stage.progress {
        Progress::Accepted => Colour::Good,
        Progress::Running | Progress::Recovering => Colour::Plain,
        Progress::Failed | Progress::Abandoned => Colour::Bad,
        Progress::Pending => Colour::Idle,
    };
    let id = &stage.spec.id;
    let objective = first_line(&stage.spec.objective);
    let progress = status::stage_word(state, stage.progress);
    let mut tip = format!("{id}, {progress}\n{objective}");
    if let Some(ending) = &stage.ending {
        tip += &format!("\n{}", first_line(ending.reason()));
    }
    let has_begun = stage.progress != Progress::Pending || stage.ending.is_some();
    link(
        colour,
        links.stage(id).filter(|_| has_begun),
        tip.trim_end(),
        shapes,
    )
}
