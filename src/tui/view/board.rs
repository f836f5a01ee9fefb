//! The picture of the backlog.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Cell, Paragraph, Row, Table, TableState, Wrap};

use super::log;
use super::style::{ACCENT, WIDE, clipped, panel};
use crate::kernel::backlog::ItemStatus;
use crate::projections::views::backlog::{BacklogView, ItemView};
use crate::text::printable;
use crate::tui::editor::Editor;
use crate::tui::state::Page;

/// All that is on the backlog's screen.
#[derive(Default)]
pub struct BoardState {
    pub view: BacklogView,
    /// The place of the item that typed text is for. With none, the text is a new item.
    pub selected: Option<usize>,
    pub editor: Editor,
    pub page: Option<Page>,
    /// The answer to the last command.
    pub notice: String,
}

impl BoardState {
    pub fn selected_item(&self) -> Option<&ItemView> {
        self.view.items.get(self.selected?)
    }
}

pub fn draw(frame: &mut Frame, board: &BoardState) {
    let [top, body, details, input, keys] =
        Layout::vertical([Length(2), Fill(1), Length(3), Length(3), Length(1)]).areas(frame.area());
    let heading = Line::from(vec![
        " Backlog  ".bold().fg(ACCENT),
        board.view.tally().into(),
    ]);
    frame.render_widget(
        Paragraph::new(vec![heading, format!(" {}", board.view.night).dim().into()]),
        top,
    );
    match &board.page {
        Some(page) => log::page(frame, body, page),
        None => items(frame, body, board),
    }

    let item = board.selected_item();
    let note = item.map(|item| {
        item.questions
            .first()
            .map_or(&*item.note, |question| question)
    });
    let words = if board.notice.is_empty() {
        note.unwrap_or_default()
    } else {
        &board.notice
    };
    frame.render_widget(
        Paragraph::new(printable(words)).wrap(Wrap { trim: true }),
        details.inner(Margin::new(1, 0)),
    );

    let (purpose, help) = match item {
        None => (
            "New item".to_owned(),
            "↑↓ choose an item · /run [FLAGS] · /stop · /quit",
        ),
        Some(item) if item.status == ItemStatus::Ready => (
            format!("Send item {} back with", item.id),
            "Enter opens its run · /show · /accept · /reject · /publish · Esc new item",
        ),
        Some(item) => (
            format!("Tell item {}", item.id),
            "Enter opens its run · /show · /reject · Esc new item",
        ),
    };
    let field = panel(purpose);
    let inner = field.inner(input);
    let (before, after) = board.editor.halves();
    let before = Line::from(before.replace('\n', " "));
    let hidden = (before.width() as u16).saturating_sub(inner.width.saturating_sub(1));
    frame.set_cursor_position((inner.x + before.width() as u16 - hidden, inner.y));
    frame.render_widget(
        Paragraph::new(format!("{before}{}", after.replace('\n', " ")))
            .scroll((0, hidden))
            .block(field),
        input,
    );
    frame.render_widget(
        Line::from(format!(" {}", clipped(help, keys.width.into()))).dim(),
        keys,
    );
}

fn items(frame: &mut Frame, area: Rect, board: &BoardState) {
    if board.view.items.is_empty() {
        let line = Line::from("The backlog is empty. Type an item, and then /run.").centered();
        frame.render_widget(line, area.centered_vertically(Length(1)));
        return;
    }
    let rows = board.view.items.iter().map(|item| {
        let status = Cell::from(item.status.name()).fg(color_of(item.status));
        let row = Row::new([
            item.id.to_string().into(),
            status,
            item.title.clone().into(),
            item.evidence().into(),
            item.spent().into(),
        ]);
        if item.status.is_open() {
            row
        } else {
            row.dim()
        }
    });
    let evidence_width = if area.width >= WIDE { 24 } else { 10 };
    let table = Table::new(
        rows,
        [
            Length(4),
            Length(10),
            Fill(1),
            Length(evidence_width),
            Length(12),
        ],
    )
    .header(Row::new(["id", "status", "title", "evidence", "cost"]).dim())
    .row_highlight_style(Style::new().reversed())
    .block(panel("Items"));
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected(board.selected),
    );
}

fn color_of(status: ItemStatus) -> Color {
    match status {
        ItemStatus::NeedsYou => Color::Yellow,
        ItemStatus::Ready => Color::Green,
        ItemStatus::Failed => Color::Red,
        ItemStatus::Running => ACCENT,
        ItemStatus::Waiting | ItemStatus::Accepted | ItemStatus::Rejected => Color::Reset,
    }
}
