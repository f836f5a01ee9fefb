//! Putting items on the backlog: typed, from a checklist, or from the forge's issues.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{flags, publish};
use crate::actors::edits::read_text;
use crate::app::idea;
use crate::app::ledger::{self, Ledger};
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::app::runs::worktree::owners_place;
use crate::config::{Config, Override};
use crate::error::usage;
use crate::events::ItemNumber;
use crate::events::backlog::{BacklogEvent, ItemSource, NewItem};
use crate::forge::Patience;
use crate::projections::words;
use crate::protocol::checklist;
use crate::text::{abridged, count};
use crate::workspace::git::{Repo, is_run_branch};
use crate::workspace::secrets::Secrets;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_ITEMS_AT_ONCE: usize = 1000;
const MAX_ISSUE_BYTES: usize = 20_000;

/// One `clk backlog add`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddRequest {
    pub items: NewItems,
    pub after: Vec<ItemNumber>,
    pub overrides: Vec<Override>,
}

/// Where the items' texts are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewItems {
    Text(String),
    Checklist(PathBuf),
    /// The open issues with this label.
    Issues(String),
}

/// Returns the new items' ids, one to a line.
pub fn add(project: &Project, request: AddRequest, observer: &mut dyn Observer) -> Result<String> {
    let config = project.config(&request.overrides, observer)?;
    let secrets = Secrets::new(config.secret_values());
    let mut ledger = Ledger::open(&project.dir)?.hiding(secrets.clone());
    let Some((Some(target), _)) = owners_place(project, &Repo::open(project.root())?)? else {
        return Err(usage(
            "an item needs a branch to land on, with a commit",
            "make a commit, or `git switch` to a branch",
        ));
    };
    if is_run_branch(&target) {
        let branch = words::branch(&target);
        observer.notice(Notice::Warning(format!(
            "it will land on {branch}, a run's branch; for another, reject it, `git switch` and add it again"
        )));
    }
    let settings = flags::for_item(&request.overrides)?;
    let found = match &request.items {
        NewItems::Text(text) => vec![(idea::clean(text)?, ItemSource::Typed)],
        NewItems::Checklist(file) => from_checklist(file)?,
        NewItems::Issues(label) => from_issues(&config, label, observer)?,
    };

    let (mut ids, mut repeats) = (Vec::new(), 0);
    ledger.change(|backlog| {
        for earlier in &request.after {
            ledger::item(backlog, *earlier)?;
        }
        let mut known = BTreeSet::from_iter(
            backlog
                .items()
                .iter()
                .map(|item| identity(&item.spec.text, item.spec.source)),
        );
        let mut events = Vec::new();
        for (text, source) in found {
            let text = secrets.redact(&text).into_owned();
            if !known.insert(identity(&text, source)) && source != ItemSource::Typed {
                repeats += 1;
                continue;
            }
            ids.push(format!(
                "{}\n",
                backlog.next_number().0 as usize + events.len()
            ));
            events.push(BacklogEvent::Added(NewItem {
                text: text.into(),
                source,
                after: request.after.clone(),
                target: target.clone(),
                settings: settings.clone(),
            }));
        }
        Ok(events)
    })?;
    if repeats > 0 {
        observer.notice(Notice::Note(format!(
            "passed over {} that the backlog has already",
            count(repeats, "item")
        )));
    }
    Ok(ids.concat())
}

/// The same for an item that is added again, however its text has been wrapped or capitalised since.
fn identity(text: &str, source: ItemSource) -> String {
    match source {
        ItemSource::Issue(number) => format!("#\n{number}"),
        ItemSource::Typed | ItemSource::Checklist => Vec::from_iter(text.split_whitespace())
            .join(" ")
            .to_lowercase(),
    }
}

fn from_checklist(file: &Path) -> Result<Vec<(String, ItemSource)>> {
    let refuse =
        |problem: String, hint: &str| Err(usage(format!("{} {problem}", file.display()), hint));
    if file
        .metadata()
        .is_ok_and(|found| found.len() > MAX_FILE_BYTES)
    {
        return refuse(
            format!("is over the limit of {MAX_FILE_BYTES} bytes"),
            "split it",
        );
    }
    let Some(text) = read_text(file)? else {
        return refuse(
            "does not exist".to_owned(),
            "give --file a Markdown file with a checklist",
        );
    };
    let items = checklist::open_items(&text);
    if items.is_empty() {
        return refuse(
            "has no open items".to_owned(),
            "write each item on a line that begins with `- [ ] `",
        );
    }
    if items.len() > MAX_ITEMS_AT_ONCE {
        return refuse(
            format!(
                "has {} items, and the limit is {MAX_ITEMS_AT_ONCE}",
                items.len()
            ),
            "split it",
        );
    }
    items
        .iter()
        .map(|item| Ok((idea::clean(item)?, ItemSource::Checklist)))
        .collect()
}

fn from_issues(
    config: &Config,
    label: &str,
    observer: &mut dyn Observer,
) -> Result<Vec<(String, ItemSource)>> {
    let forge = publish::connect(config, Patience::Waits)?;
    let issues = forge.issues(label)?;
    if issues.is_empty() {
        observer.notice(Notice::Note(format!("no open issue has the label {label}")));
    }
    let mut items = Vec::new();
    for issue in issues {
        if !forge.is_labelled_by_maintainer(&issue, label)? {
            let number = issue.number;
            observer.notice(Notice::Warning(format!(
                "issue {number} is passed over, since no maintainer gave it that label"
            )));
            continue;
        }
        let text = format!(
            "{}\n\n{}",
            issue.title,
            abridged(&issue.body, MAX_ISSUE_BYTES)
        );
        items.push((idea::clean(&text)?, ItemSource::Issue(issue.number)));
    }
    Ok(items)
}
