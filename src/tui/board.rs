//! The dashboard's screen for the backlog. Like a run's, it carries out each order in the background.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::order::FlagParser;
use super::state::Page;
use super::terminal::{FullScreen, Input, Inputs};
use super::view::Palette;
use super::view::board::{self, BoardState};
use crate::app::background::BackgroundCommand;
use crate::app::backlog::{self, AcceptRequest, AddRequest, BacklogCommand, NewItems};
use crate::app::feedback::Feedback;
use crate::app::lookup::locate;
use crate::app::queries::status;
use crate::app::{Command, CommandError, Project, Reply};
use crate::kernel::backlog::ItemStatus;

const TICK: Duration = Duration::from_millis(250);
const PAGE_ROWS: isize = 10;

/// Goes on, or leaves for an item's run or for good.
type Next = ControlFlow<Option<Project>>;

/// The backlog on the terminal.
pub struct Board<'a> {
    project: &'a Project,
    parse_flags: FlagParser,
    state: BoardState,
    commands: Vec<BackgroundCommand>,
}

impl<'a> Board<'a> {
    pub fn new(project: &'a Project, parse_flags: FlagParser) -> Self {
        Self {
            project,
            parse_flags,
            state: BoardState::default(),
            commands: Vec::new(),
        }
    }

    /// Holds the terminal until the owner leaves, or opens a run. It returns that run's project.
    pub fn show(&mut self, inputs: &mut Inputs) -> Result<Option<Project>> {
        let palette = Palette::for_env(&self.project.env);
        let mut screen = FullScreen::enter(inputs)?;
        loop {
            self.refresh()?;
            let drawn = screen.draw(|frame| {
                board::draw(frame, &self.state);
                palette.apply(frame);
            });
            if drawn.is_err() {
                return Ok(None);
            }
            for input in inputs.wait(TICK) {
                let Input::Terminal(event) = input else {
                    return Ok(None);
                };
                match self.react(event) {
                    Ok(Next::Break(opened)) => return Ok(opened),
                    Ok(Next::Continue(())) => {}
                    Err(error) => self.tell(&CommandError::from(&error).to_string()),
                }
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        for mut command in std::mem::take(&mut self.commands) {
            match command.poll()? {
                None => self.commands.push(command),
                // Of a night that has ended, the table says all.
                Some(Ok(_)) if command.is_under_way() => self.state.notice.clear(),
                Some(Ok(Reply::Backlog(reply))) if reply.text.trim().parse::<u32>().is_ok() => {
                    self.tell(&format!("Item {} is added.", reply.text.trim()))
                }
                Some(Ok(Reply::Backlog(reply))) => self.tell(&reply.text),
                Some(Ok(_)) => {}
                Some(Err(error)) => self.tell(&format!("error: {error}")),
            }
        }
        self.state.view = status::backlog(self.project)?;
        Ok(())
    }

    fn tell(&mut self, text: &str) {
        self.state.notice.clear();
        if text.trim_end().lines().count() > 3 {
            self.state.page = Some(Page::new("backlog", text));
        } else {
            self.state.notice = text.to_owned();
        }
    }

    fn react(&mut self, event: Event) -> Result<Next> {
        match event {
            Event::Paste(text) => self.state.editor.paste(&text),
            Event::Key(key) if key.kind != KeyEventKind::Release => return self.press(key),
            _ => {}
        }
        Ok(Next::Continue(()))
    }

    fn press(&mut self, key: KeyEvent) -> Result<Next> {
        match key.code {
            KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => {
                return Ok(Next::Break(None));
            }
            KeyCode::Enter if key.modifiers.is_empty() => {
                let typed = self.state.editor.take();
                return self.submit(&typed);
            }
            KeyCode::Esc if self.state.page.is_some() => self.state.page = None,
            KeyCode::Esc => self.state.selected = None,
            KeyCode::Up => self.step(-1),
            KeyCode::Down => self.step(1),
            KeyCode::PageUp => self.step(-PAGE_ROWS),
            KeyCode::PageDown => self.step(PAGE_ROWS),
            KeyCode::Tab => {}
            _ => self.state.editor.press(key),
        }
        Ok(Next::Continue(()))
    }

    /// Scrolls the page, or moves the selection.
    fn step(&mut self, rows: isize) {
        let state = &mut self.state;
        state.notice.clear();
        if let Some(page) = &state.page {
            page.top.set(page.top.get().saturating_add_signed(rows));
        } else if let Some(last) = state.view.items.len().checked_sub(1) {
            let first_choice = if rows > 0 { 0 } else { last };
            state.selected = Some(state.selected.map_or(first_choice, |place| {
                place.saturating_add_signed(rows).min(last)
            }));
        }
    }

    fn submit(&mut self, typed: &str) -> Result<Next> {
        let selected = self
            .state
            .selected_item()
            .map(|item| (item.id, item.status));
        let chosen = || {
            selected
                .map(|(id, _)| id)
                .context("choose an item first, with the arrow keys")
        };
        let (name, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        let command = match (&*name.to_lowercase(), selected) {
            ("", None) => return Ok(Next::Continue(())),
            ("", Some((id, _))) => {
                return Ok(Next::Break(Some(locate(self.project, &id.to_string())?.0)));
            }
            ("/quit" | "/exit" | "/detach", _) => return Ok(Next::Break(None)),
            ("/show", _) => {
                let id = chosen()?;
                self.state.page = Some(Page::new(
                    &format!("item {id}"),
                    &backlog::show(self.project, id)?.text,
                ));
                return Ok(Next::Continue(()));
            }
            ("/run", _) => {
                let words = shlex::split(rest).context("a quote is not closed")?;
                return self.start(&(self.parse_flags)(
                    &[vec!["night".to_owned()], words].concat(),
                )?);
            }
            ("/stop", _) => BacklogCommand::Stop,
            ("/accept", _) => BacklogCommand::Accept(AcceptRequest {
                items: vec![chosen()?],
                ..AcceptRequest::default()
            }),
            ("/reject", _) => BacklogCommand::Reject(vec![chosen()?]),
            ("/publish", _) => BacklogCommand::Publish(vec![chosen()?]),
            (other, _) if other.starts_with('/') => {
                bail!("there is no command {other} here; the last line lists them")
            }
            (_, None) => BacklogCommand::Add(AddRequest {
                items: NewItems::Text(typed.to_owned()),
                after: Vec::new(),
                overrides: Vec::new(),
            }),
            (_, Some((item, ItemStatus::Ready))) => BacklogCommand::Redo {
                item,
                feedback: Feedback::in_words(typed),
                overrides: Vec::new(),
            },
            (_, Some((item, _))) => BacklogCommand::Say {
                item,
                text: typed.to_owned(),
            },
        };
        self.start(&Command::Backlog(command))
    }

    fn start(&mut self, command: &Command) -> Result<Next> {
        self.commands
            .push(BackgroundCommand::start(self.project, command)?);
        self.state.page = None;
        self.tell("Working…");
        Ok(Next::Continue(()))
    }
}
