//! The text of `clk experiments`: a table of a loop's iterations, and a plot of its metric.

use crate::kernel::Number;
use crate::projections::views::experiments::{ExperimentView, Experiments, Series};
use crate::projections::words::{self, first_line};
use crate::text::{headline, printable};

const PLOT_ROWS: usize = 10;
const PLOT_COLUMNS: usize = 64;

pub fn render(view: &Experiments) -> String {
    let run = &view.run;
    let Some(summary) = &view.summary else {
        return format!("Run {run} has no iterations. `clk loop --mode ralph` starts a loop.\n");
    };
    let mut table = vec![["#", "result", "metric", "hypothesis"].map(String::from)];
    table.extend(view.experiments.iter().flat_map(rows));
    let mut lines = vec![format!("Run {run}: {summary}"), String::new()];
    if let Some(answer) = &view.answer {
        lines.splice(0..0, [format!("Answer: {answer}"), String::new()]);
    }
    lines.extend(words::columns(&table));
    if view.answer.is_some() && !view.open_questions.is_empty() {
        lines.extend([String::new(), "Open questions".to_owned()]);
        lines.extend(
            view.open_questions
                .iter()
                .map(|question| format!("  {question}")),
        );
    }
    if let Some(series) = &view.series {
        lines.push(String::new());
        lines.extend(plot(series));
        lines.push(format!("◆ baseline  ● kept  × reverted  ({})", view.goal));
    }
    printable(&(lines.join("\n") + "\n")).into_owned()
}

fn rows(experiment: &ExperimentView) -> Vec<[String; 4]> {
    let short = |text: &str| headline(&first_line(text), 90);
    let metric = match experiment.metric {
        Some(value) => Number(value).to_string(),
        None => "-".to_owned(),
    };
    let mut rows = vec![[
        experiment.label.clone(),
        experiment.fate.to_string(),
        metric,
        short(&experiment.hypothesis),
    ]];
    let finding = if experiment.is_sourced {
        "finding"
    } else {
        "unsourced finding"
    };
    let why = if experiment.is_kept() {
        "why"
    } else {
        "why not"
    };
    let details = [
        ("started from", experiment.started_from.as_deref()),
        ("question", experiment.question.as_deref()),
        (finding, experiment.finding.as_deref()),
        (why, Some(&*experiment.result)),
    ];
    for (name, text) in details {
        if let Some(text) = text {
            let detail = format!("  {name}: {}", short(text));
            rows.push([String::new(), String::new(), String::new(), detail]);
        }
    }
    rows
}

fn plot(series: &Series) -> Vec<String> {
    let last = series.last_iteration;
    let width = (last as usize * 4).min(PLOT_COLUMNS);
    let height = if series.is_flat() { 0 } else { PLOT_ROWS - 1 };
    let high = Number(series.high).to_string();
    let low = Number(series.low).to_string();
    let margin = high.len().max(low.len());

    let mut lines = Vec::new();
    for (row, cells) in grid(series, width, height).iter().enumerate() {
        let label = match row {
            0 => &high,
            _ if row == height => &low,
            _ => "",
        };
        let line = format!("{label:>margin$} │ {}", String::from_iter(cells));
        lines.push(line.trim_end().to_owned());
    }
    lines.push(format!("{:margin$} └{}", "", "─".repeat(width + 2)));
    lines.push(format!("{:margin$}   0{last:>width$}", ""));
    lines
}

/// Where points share a cell, one that was not kept gives way.
fn grid(series: &Series, width: usize, height: usize) -> Vec<Vec<char>> {
    let mut grid = vec![vec![' '; width + 1]; height + 1];
    for point in &series.points {
        let position = series.position(point);
        let row = (position.down * height as f64).round() as usize;
        let column = (position.across * width as f64).round() as usize;
        let cell = &mut grid[row][column];
        match &point.experiment {
            None => *cell = '◆',
            Some(experiment) if experiment.is_kept() => *cell = '●',
            Some(_) if *cell == ' ' => *cell = '×',
            Some(_) => {}
        }
    }
    grid
}
