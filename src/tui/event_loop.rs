//! The dashboard's loop: refresh, draw, and act on input.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::state::{Intent, Page, UiState};
use super::terminal::{FullScreen, Input, Inputs};
use super::view;
use crate::app::queries::replay;
use crate::config::Env;
use crate::events::Seq;
use crate::faults;

const BUSY_TICK: Duration = Duration::from_millis(60);
const IDLE_TICK: Duration = Duration::from_millis(400);

/// What the dashboard shows: a live project, or a recording.
pub trait Source {
    /// Brings `ui` up to date, or ends the dashboard.
    fn refresh(&mut self, ui: &mut UiState) -> Result<ControlFlow<()>>;

    /// Whether anything is about to change without the owner.
    fn is_busy(&self, ui: &UiState) -> bool;

    /// An error is shown, and the dashboard goes on.
    fn handle(&mut self, intent: Intent, ui: &mut UiState) -> Result<()>;

    /// The log of the run on the screen.
    fn log(&self) -> Option<PathBuf>;
}

/// Holds the terminal until the source ends the dashboard, or the terminal goes away.
pub fn show(
    source: &mut impl Source,
    ui: &mut UiState,
    inputs: &mut Inputs,
    env: &Env,
) -> Result<()> {
    let palette = view::Palette::for_env(env);
    let mut screen = FullScreen::enter(inputs)?;
    let mut drawn = None;
    while source.refresh(ui)?.is_continue() {
        faults::point("dashboard")?;
        let fingerprint = Some(ui.fingerprint());
        if drawn != fingerprint && screen.draw(|frame| view::draw(frame, ui, palette)).is_err() {
            break;
        }
        drawn = fingerprint;
        let tick = if source.is_busy(ui) {
            BUSY_TICK
        } else {
            IDLE_TICK
        };
        for input in inputs.wait(tick) {
            drawn = None;
            let intent = match input {
                Input::Terminal(event) => ui.react(event),
                Input::Interrupt => Some(Intent::Quit),
                Input::Hangup => return Ok(()),
            };
            let handled = match intent {
                Some(Intent::Open(seq)) => open_event(source, seq, ui),
                Some(intent) => source.handle(intent, ui),
                None => Ok(()),
            };
            if let Err(error) = handled {
                ui.complain(&error);
            }
        }
    }
    Ok(())
}

/// Prompts and diffs are large, so they stay in the log until one is asked for.
fn open_event(source: &impl Source, seq: Seq, ui: &mut UiState) -> Result<()> {
    if let Some(log) = source.log() {
        let event = replay::event(&log, seq)?.value;
        ui.page = Some(Page::new(&format!("event {seq}"), &event.text));
    }
    Ok(())
}
