//! The status log, and the page that shows one entry in full.

use ratatui::{
    Frame,
    layout::Rect,
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{ACCENT, App, padded, panel, wrapped};
use crate::{
    projections::timeline::{self, Level},
    tui::app::Page,
};

pub fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let entries = &app.dashboard.entries;
    let block = match app.selected {
        Some(at) => panel(format!("log {}/{}", at + 1, entries.len())),
        None => panel("log"),
    };
    let inner = block.inner(area);
    let height = usize::from(inner.height);
    let rows_of = |at: usize| rows(&entries[at], inner.width.into(), app.selected == Some(at));
    // Only what is seen is wrapped: the selection and half a screen after it, and then what comes before.
    let anchor = app.selected.unwrap_or(entries.len());
    let after: Vec<_> = (anchor..entries.len()).flat_map(rows_of).take(height).collect();
    let room = height - after.len().min(height.div_ceil(2));
    let mut lines: Vec<_> = (0..anchor).rev().flat_map(|at| rows_of(at).into_iter().rev()).take(room).collect();
    lines.reverse();
    lines.extend(after);
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

fn rows(entry: &timeline::Line, width: usize, selected: bool) -> Vec<Line<'static>> {
    let speaker = entry.agent.as_deref().or(entry.stage.as_deref()).unwrap_or("clk");
    let speaker = Span::from(padded(speaker, 11) + " ");
    let lead = [
        entry.at.timestamp().strftime("%H:%M:%S ").to_string().dim(),
        if entry.agent.is_some() { speaker.fg(color_of(entry)) } else { speaker.dim() },
    ];
    let indent: usize = lead.iter().map(Span::width).sum();
    let style = match entry.level {
        Level::Detail => Style::new().dim(),
        Level::Info => Style::new(),
        Level::Notice => Style::new().magenta(),
        Level::Alert => Style::new().red().bold(),
    };
    let texts = wrapped(&entry.text.replace('\t', " "), width.saturating_sub(indent)).into_iter().enumerate();
    let lines = texts.map(|(at, text)| {
        let mut line = if at == 0 { Line::from_iter(lead.clone()) } else { " ".repeat(indent).into() };
        line.push_span(Span::styled(text, style));
        if selected { line.reversed() } else { line }
    });
    lines.collect()
}

/// The same name always gets the same colour.
fn color_of(entry: &timeline::Line) -> Color {
    const COLORS: [Color; 4] = [Color::Blue, ACCENT, Color::Green, Color::Magenta];
    COLORS[entry.agent.iter().flat_map(|name| name.bytes()).map(usize::from).sum::<usize>() % COLORS.len()]
}

pub fn page(frame: &mut Frame, area: Rect, page: &Page) {
    let block = panel(&*page.title);
    let (inner, is_diff) = (block.inner(area), page.text.contains("\n+++ "));
    let rows = page.text.lines().flat_map(|line| {
        let style = match line.as_bytes() {
            [b'=', b'=', b'=', b' ', ..] => Style::new().fg(ACCENT).bold(),
            [b'+', ..] if is_diff => Style::new().green(),
            [b'-', ..] if is_diff => Style::new().red(),
            [b'@', b'@', ..] if is_diff => Style::new().fg(ACCENT),
            _ => Style::new(),
        };
        wrapped(line, inner.width.into()).into_iter().map(move |row| Line::styled(row, style))
    });
    let height = usize::from(inner.height);
    let mut rows: Vec<_> = rows.take(page.top.get() + height + 1).collect();
    page.top.update(|top| top.min(rows.len().saturating_sub(height)));
    let more = if rows.len() > page.top.get() + height { " ↓ more " } else { "" };
    let block = block.title_bottom(Line::from(more).right_aligned());
    frame.render_widget(Paragraph::new(rows.split_off(page.top.get())).block(block), area);
}
