//! The real terminal: taking it, giving it back, and receiving keys and signals.

use std::io::{IsTerminal, Stdout};
use std::mem::{self, ManuallyDrop};
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::crossterm::{event, execute};
use ratatui::{Frame, Terminal};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// A key or a signal.
#[derive(Clone, PartialEq)]
pub enum Input {
    Terminal(Event),
    /// A signal that asks the process to end.
    Interrupt,
    /// The terminal has gone.
    Hangup,
}

/// Signals from the moment that it is made, and keys once the screen is up.
pub struct Inputs {
    runtime: Runtime,
    sender: mpsc::UnboundedSender<Input>,
    receiver: mpsc::UnboundedReceiver<Input>,
    on_screen: bool,
}

impl Inputs {
    pub fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (sender, receiver) = mpsc::unbounded_channel();
        for (kind, meaning) in [
            (SignalKind::interrupt(), Input::Interrupt),
            (SignalKind::terminate(), Input::Interrupt),
            (SignalKind::quit(), Input::Interrupt),
            (SignalKind::hangup(), Input::Hangup),
        ] {
            let mut signal = runtime.block_on(async { signal(kind) })?;
            let sender = sender.clone();
            runtime.spawn(async move {
                while signal.recv().await.is_some() && sender.send(meaning.clone()).is_ok() {}
            });
        }
        Ok(Self {
            runtime,
            sender,
            receiver,
            on_screen: false,
        })
    }

    /// All that has come in, as soon as anything has.
    pub fn wait(&mut self, patience: Duration) -> Vec<Input> {
        // A disowned process gets no hang-up when its terminal closes.
        if self.on_screen && !io::stdin().is_terminal() {
            return vec![Input::Hangup];
        }
        let first = self
            .runtime
            .block_on(async { tokio::time::timeout(patience, self.receiver.recv()).await });
        let mut inputs = Vec::from_iter(first.unwrap_or(None));
        while let Ok(input) = self.receiver.try_recv() {
            inputs.push(input);
        }
        inputs
    }
}

/// The terminal in raw mode, on its alternate screen. Dropping it restores it, in a panic too.
pub struct FullScreen(
    /// ratatui's own drop panics if the terminal is gone.
    ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
);

impl FullScreen {
    pub fn enter(inputs: &mut Inputs) -> Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
        let screen = Self(ManuallyDrop::new(terminal));
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        // One screen may follow another, and the keys have one reader.
        if !mem::replace(&mut inputs.on_screen, true) {
            let sender = inputs.sender.clone();
            thread::spawn(move || {
                while event::read().is_ok_and(|event| sender.send(Input::Terminal(event)).is_ok()) {
                }
            });
        }
        Ok(screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(render)?;
        Ok(())
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            Show
        );
        let _ = disable_raw_mode();
    }
}
