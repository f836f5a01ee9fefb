//! The picture, as a function of the [`UiState`] and the terminal's size.
//!
//! Only the terminal's own named colours are used, on its own background, and a glyph or a word
//! repeats what each colour says. So any theme will do, and so will none.

mod agents;
mod approval;
pub mod board;
mod footer;
mod header;
mod log;
mod progress;
mod style;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use self::style::{ACCENT, WIDE};
use super::state::UiState;
use crate::config::Env;

const SIDEBAR_WIDTH: u16 = 36;
/// What the log keeps, however many agents there are.
const LOG_ROWS: u16 = 7;

/// Whether to draw in colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Palette {
    Color,
    Monochrome,
}

impl Palette {
    pub fn for_env(env: &Env) -> Self {
        match env.get("NO_COLOR") {
            Some(value) if !value.is_empty() => Self::Monochrome,
            _ => Self::Color,
        }
    }

    /// Takes the colours out of a finished picture, if they are not wanted.
    pub fn apply(self, frame: &mut Frame) {
        if self == Self::Monochrome {
            let area = frame.area();
            frame
                .buffer_mut()
                .set_style(area, Style::new().fg(Color::Reset));
        }
    }
}

pub fn draw(frame: &mut Frame, ui: &UiState, palette: Palette) {
    let area = frame.area();
    let header = header::rows(ui, area.width);
    let [top, body, question, bottom] = Layout::vertical([
        Length(header.len() as u16),
        Fill(1),
        Length(approval::height(ui, area)),
        Length(footer::height(ui, area.width)),
    ])
    .areas(area);
    // Row by row, so that a banner's colour fills the width.
    for (line, row) in header.into_iter().zip(top.rows()) {
        frame.render_widget(line, row);
    }
    match &ui.page {
        Some(page) => log::page(frame, body, page),
        None if ui.dashboard.is_empty() => welcome(frame, body, ui),
        None => run(frame, body, ui),
    }
    approval::draw(frame, question, ui);
    footer::draw(frame, bottom, ui);
    palette.apply(frame);
}

fn run(frame: &mut Frame, area: Rect, ui: &UiState) {
    let is_wide = area.width >= WIDE;
    let strip = if is_wide {
        Vec::new()
    } else {
        progress::strip(ui, area.width)
    };
    let strip_rows = strip.len() as u16;
    let room = area.height.saturating_sub(LOG_ROWS + strip_rows);
    let height = room.max(1).min(area.height);
    let agent_rows = agents::draw(frame, Rect { height, ..area }, ui);
    let [_, between, rest] =
        Layout::vertical([Length(agent_rows), Length(strip_rows), Fill(1)]).areas(area);
    frame.render_widget(Paragraph::new(strip), between);
    let sidebar_width = if is_wide { SIDEBAR_WIDTH } else { 0 };
    let [left, right] = Layout::horizontal([Fill(1), Length(sidebar_width)]).areas(rest);
    log::draw(frame, left, ui);
    progress::sidebar(frame, right, ui);
}

fn welcome(frame: &mut Frame, area: Rect, ui: &UiState) {
    let lines = vec![
        Line::from("What shall we build?".bold()),
        Line::default(),
        Line::from("Type an idea. The chief casts a team for it, and the team"),
        Line::from("builds, checks and commits it in this folder."),
        Line::default(),
        Line::from(ui.model.clone().fg(ACCENT)),
        Line::from("/provider chooses the model · /help lists the commands".dim()),
    ];
    let middle = area.centered_vertically(Length(lines.len() as u16));
    frame.render_widget(Paragraph::new(lines).centered(), middle);
}
