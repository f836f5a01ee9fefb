//! The workflow, the loop's metric and the watchdog: a sidebar on a wide screen, a strip on a narrow one.

use ratatui::{
    Frame,
    layout::{Constraint::Fill, Constraint::Length, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{ACCENT, App, clipped, padded, panel, spinner};
use crate::{
    kernel::{Card, Progress},
    projections::dashboard::{LoopChart, Watch, stopwatch},
};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_ROWS: usize = 3;

pub fn sidebar(frame: &mut Frame, area: Rect, app: &App) {
    let (chart, width) = (app.dashboard.chart(), usize::from(area.width.saturating_sub(4)));
    let chart_rows = if area.height >= 16 { CHART_ROWS } else { 1 };
    let chart_height = chart.as_ref().map_or(0, |_| chart_rows as u16 + 2);
    let [top, middle, bottom] = Layout::vertical([Fill(1), Length(chart_height), Length(4)]).areas(area);

    let (cards, rows) = (app.dashboard.state.board.cards(), usize::from(top.height.saturating_sub(2)));
    let first = first_of_interest(cards).min(cards.len().saturating_sub(rows));
    let lines = cards.iter().skip(first).take(rows).map(|card| {
        let agent = clipped(&card.stage.agent, width / 3);
        let mut line = Line::from_iter(stage(card, app, |id| padded(id, width.saturating_sub(agent.len() + 2))));
        line.push_span(agent.dim());
        line
    });
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)).block(panel(heading(cards))), top);

    if let Some(chart) = chart {
        let caption = Line::from(format!(" {} ", chart.caption)).not_dim().right_aligned();
        let block = panel(chart.title.clone()).title_bottom(caption);
        frame.render_widget(Paragraph::new(sparkline(&chart, width, chart_rows)).block(block), middle);
    }
    let lines = match app.dashboard.watch(&app.moment) {
        Some(watch) => vec![
            idle_turns(&watch).into(),
            format!("{} turns or {} to progress", watch.turns_left, stopwatch(watch.ms_left)).dim().into(),
        ],
        None if app.dashboard.state.settings.watchdog.enabled => vec!["no agent is at work".dim().into()],
        None => vec!["off".dim().into()],
    };
    frame.render_widget(Paragraph::new(lines).block(panel("watchdog")), bottom);
}

pub fn strip(app: &App, width: u16) -> Vec<Line<'static>> {
    let cards = app.dashboard.state.board.cards();
    let mut stages = Line::from(format!(" {}", heading(cards)).bold());
    let named = |card| [" ".into()].into_iter().chain(stage(card, app, |id| format!("{} ", clipped(id, 16))));
    let all: Line = cards.iter().take(width.into()).flat_map(named).collect();
    let first = if stages.width() + all.width() <= width.into() { 0 } else { first_of_interest(cards) };
    stages.extend(cards.iter().skip(first).take(width.into()).flat_map(named));

    let mut gauges = Line::default();
    if let Some(watch) = app.dashboard.watch(&app.moment) {
        gauges.extend([" watchdog ".bold(), idle_turns(&watch), format!(" {} ", stopwatch(watch.ms_left)).dim()]);
    }
    if let Some(chart) = app.dashboard.chart() {
        gauges.push_span(format!(" {} ", chart.title).bold());
        let room = usize::from(width).saturating_sub(gauges.width() + chart.caption.len());
        gauges.extend(sparkline(&chart, room.min(chart.points.len()), 1).into_iter().flatten());
        gauges.push_span(format!(" {}", chart.caption));
    }
    (!cards.is_empty()).then_some(stages).into_iter().chain([gauges]).collect()
}

fn heading(cards: &[Card]) -> String {
    match cards.iter().filter(|card| card.progress == Progress::Accepted).count() {
        _ if cards.is_empty() => "workflow".to_owned(),
        accepted => format!("workflow {accepted}/{}", cards.len()),
    }
}

/// Where a list that is too long begins: just before the work in hand.
fn first_of_interest(cards: &[Card]) -> usize {
    cards.iter().take_while(|card| card.progress == Progress::Accepted).count().saturating_sub(1)
}

fn stage(card: &Card, app: &App, fit: impl Fn(&str) -> String) -> [Span<'static>; 2] {
    let (glyph, style) = match card.progress {
        Progress::Running if app.dashboard.is_running(&app.moment) => (spinner(&app.moment), Style::new().fg(ACCENT)),
        Progress::Pending | Progress::Running => ('○', Style::new().dim()),
        Progress::Accepted => ('✓', Style::new().green()),
        Progress::Recovering => ('↻', Style::new().magenta()),
        Progress::Failed | Progress::Abandoned => ('✗', Style::new().red()),
    };
    let name_style = if card.progress == Progress::Accepted { Style::new() } else { style };
    [Span::styled(format!("{glyph} "), style), Span::styled(fit(&card.stage.id), name_style)]
}

fn idle_turns(watch: &Watch) -> Span<'static> {
    let text = Span::from(format!("{}/{} idle turns", watch.idle_turns, watch.allowed));
    match watch.idle_turns {
        0 => text.green(),
        idle if idle < watch.allowed as usize => text.magenta(),
        _ => text.red().bold(),
    }
}

/// The latest points as bars, scaled from the lowest to the highest. One with no measurement is a tick or a cross.
fn sparkline(chart: &LoopChart, width: usize, rows: usize) -> Vec<Line<'static>> {
    let points = &chart.points[chart.points.len().saturating_sub(width)..];
    let values = || points.iter().filter_map(|(value, _)| *value);
    let (low, high) = (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
    let stride = (width / points.len().max(1)).clamp(1, 4);
    let bar = |row: usize, (value, kept): (Option<f64>, bool)| {
        let eighths = |value: f64| 1 + ((value - low) / (high - low) * (rows * 8 - 1) as f64).round() as usize;
        let text = match value {
            Some(value) => BARS[eighths(value).saturating_sub(row * 8).min(8)].to_string().repeat(stride.max(2) - 1),
            None if row > 0 => String::new(),
            None => if kept { "✓" } else { "✗" }.to_owned(),
        };
        Span::styled(format!("{text:stride$}"), if kept { Style::new().green() } else { Style::new().dim() })
    };
    (0..rows).rev().map(|row| points.iter().map(|point| bar(row, *point)).collect()).collect()
}
