//! How another shell reaches a run: a file in `.clk/inbox`, which the run removes once it is in the log.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    actors::{Postbox, now},
    events::{Event, StopWhen},
    workspace::{
        files,
        layout::{Layout, names_in},
    },
};

pub const POLL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Letter {
    Say(String),
    StopAfterStep,
}

impl From<Letter> for Event {
    fn from(letter: Letter) -> Self {
        match letter {
            Letter::Say(text) => Self::OwnerSaid { text: text.into() },
            Letter::StopAfterStep => Self::StopOrdered(StopWhen::AfterStep),
        }
    }
}

pub fn post(layout: &Layout, letter: &Letter) -> Result<PathBuf> {
    fs::create_dir_all(layout.inbox())?;
    let mut draft = tempfile::NamedTempFile::new_in(layout.inbox())?;
    serde_json::to_writer(&mut draft, letter)?;
    let file = layout.inbox().join(format!("{}-{}.json", now().0, std::process::id()));
    draft.persist(&file)?;
    Ok(file)
}

/// Oldest first.
pub fn waiting(layout: &Layout) -> Vec<(PathBuf, Letter)> {
    let names = names_in(&layout.inbox()).unwrap_or_default().into_iter().filter(|name| name.ends_with(".json"));
    let read = |file: PathBuf| Some((serde_json::from_slice(&fs::read(&file).ok()?).ok()?, file));
    names.filter_map(|name| read(layout.inbox().join(name))).map(|(letter, file)| (file, letter)).collect()
}

pub async fn collect(layout: &Layout, postbox: &Postbox) -> Result<()> {
    loop {
        for (file, letter) in waiting(layout) {
            if postbox.deliver(letter.into()).await {
                files::remove(&file)?;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
