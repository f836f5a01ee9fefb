//! A night's dealings with the forge: publishing what is ready, and bringing back what comes of it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::publish::{self, Publisher};
use super::work;
use crate::app::error::CommandError;
use crate::app::feedback::Feedback;
use crate::app::ledger::Ledger;
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::config::Config;
use crate::events::backlog::{Acceptance, BacklogEvent, ItemEvent, PullRequest};
use crate::events::{ItemNumber, Text};
use crate::forge::{Forge, Patience, RequestState};
use crate::kernel::backlog::{Backlog, Item, Stand};
use crate::text::{abridged, count, headline};

const MAX_COMMENT_BYTES: usize = 4000;
const MAX_WORDS_BYTES: usize = 40_000;

/// What a night has to do with the forge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forwarding {
    /// Each item that becomes ready gets a pull request.
    pub publish: bool,
    /// The pull requests are followed until they are merged or closed.
    pub watch: bool,
}

/// Carries items to the forge, and news back. A forge that fails holds up nothing else.
pub struct Courier<'a> {
    project: &'a Project,
    config: &'a Config,
    forge: Forge,
    forwarding: Forwarding,
    /// When the forge was last asked about each item.
    asked: BTreeMap<ItemNumber, Instant>,
    /// The items whose last publishing failed.
    failed: Vec<ItemNumber>,
    warned: Vec<String>,
}

impl<'a> Courier<'a> {
    /// `None` if the night is to leave the forge alone.
    pub fn new(
        project: &'a Project,
        config: &'a Config,
        forwarding: Forwarding,
    ) -> Result<Option<Self>> {
        if forwarding == Forwarding::default() {
            return Ok(None);
        }
        let forge = publish::connect(config, Patience::None)?;
        forge.check_token()?;
        Ok(Some(Self {
            project,
            config,
            forge,
            forwarding,
            asked: BTreeMap::new(),
            failed: Vec::new(),
            warned: Vec::new(),
        }))
    }

    /// Whether an open item has, or is about to have, a pull request to follow.
    pub fn is_watching(&self, backlog: &Backlog) -> bool {
        let has_request = |item: &Item| item.fate.is_none() && item.publication.request.is_some();
        self.forwarding.watch
            && (backlog.items().iter().any(has_request) || self.is_behind(backlog))
    }

    /// Whether an item that should be published is not.
    pub fn is_behind(&self, backlog: &Backlog) -> bool {
        backlog
            .items()
            .iter()
            .any(|item| self.should_publish(backlog, item))
    }

    fn should_publish(&self, backlog: &Backlog, item: &Item) -> bool {
        let is_wanted = self.forwarding.publish || item.publication.request.is_some();
        is_wanted && !item.is_published() && backlog.stand_of(item) == Stand::Ready
    }

    /// Does what is due for each item.
    pub fn make_round(&mut self, ledger: &mut Ledger, observer: &mut dyn Observer) {
        let numbers = Vec::from_iter(
            ledger
                .backlog
                .items()
                .iter()
                .filter(|item| item.fate.is_none())
                .map(|item| item.number),
        );
        for number in numbers {
            match self.see_to(ledger, number, observer) {
                Ok(None) => {}
                Ok(Some(news)) => {
                    observer.notice(Notice::Progress(format!("item {number} {news}")))
                }
                Err(error) => self.warn(
                    format!("item {number}: {}", CommandError::from(&error)),
                    observer,
                ),
            }
        }
    }

    fn warn(&mut self, warning: String, observer: &mut dyn Observer) {
        if !self.warned.contains(&warning) {
            self.warned.push(warning.clone());
            observer.notice(Notice::Warning(warning));
        }
    }

    /// Returns what has come of it, as the rest of a sentence.
    fn see_to(
        &mut self,
        ledger: &mut Ledger,
        number: ItemNumber,
        observer: &mut dyn Observer,
    ) -> Result<Option<String>> {
        let item = ledger.item(number)?.clone();
        let interval = Duration::from_secs(self.config.settings.forge.poll_s);
        let is_due = self
            .asked
            .get(&number)
            .is_none_or(|asked| asked.elapsed() >= interval);
        let should_publish = self.should_publish(&ledger.backlog, &item)
            && (is_due || !self.failed.contains(&number));
        let should_look = self.forwarding.watch && is_due && item.grant.is_none();
        if should_publish || should_look {
            self.asked.insert(number, Instant::now());
        }
        self.failed
            .retain(|failed| *failed != number || !should_publish);
        self.failed.extend(should_publish.then_some(number));

        if let Some(request) = item
            .publication
            .request
            .as_ref()
            .filter(|_| should_publish || should_look)
            && let Some(news) = self.close_if_settled(ledger, &item, request)?
        {
            return Ok(Some(news.to_owned()));
        }
        if should_publish {
            let publisher = Publisher {
                project: self.project,
                config: self.config,
                forge: &self.forge,
            };
            let request = publisher.publish(ledger, number, observer)?;
            self.failed.retain(|failed| *failed != number);
            return Ok(Some(format!("is published: {}", request.url)));
        }
        match &item.publication.request {
            Some(request) if should_look && ledger.backlog.stand_of(&item) == Stand::Ready => {
                self.bring_back(ledger, &item, request, observer)
            }
            _ => Ok(None),
        }
    }

    fn close_if_settled(
        &self,
        ledger: &mut Ledger,
        item: &Item,
        request: &PullRequest,
    ) -> Result<Option<&'static str>> {
        let (event, news) = match self.forge.state_of(request)? {
            RequestState::Open => return Ok(None),
            RequestState::Merged => (
                ItemEvent::Accepted(Acceptance::Merged),
                "is accepted: its pull request was merged",
            ),
            RequestState::Closed => (
                ItemEvent::Rejected,
                "is rejected: its pull request was closed",
            ),
        };
        log_if_open(ledger, item.number, event)?;
        work::free_space(ledger, ledger.item(item.number)?)?;
        Ok(Some(news))
    }

    /// Maintainers' new comments and newly failed checks become one redo.
    fn bring_back(
        &mut self,
        ledger: &mut Ledger,
        item: &Item,
        request: &PullRequest,
        observer: &mut dyn Observer,
    ) -> Result<Option<String>> {
        let is_new = |mark: &str| !item.publication.marks.contains(&Text::from(mark));
        let mut comments = self.forge.maintainers_comments(request)?;
        comments.retain(|comment| is_new(&comment.mark));
        let mut checks = match item.publication.pushed.last() {
            Some(commit) => self.forge.failed_checks(request, commit)?,
            None => Vec::new(),
        };
        checks.retain(|check| is_new(&check.mark));
        let marks = Vec::from_iter(
            comments
                .iter()
                .chain(&checks)
                .map(|remark| Text::from(&*remark.mark)),
        );
        if marks.is_empty() {
            return Ok(None);
        }
        let most = self.config.settings.forge.max_redos;
        if item.publication.redos >= most {
            self.warn(
                format!(
                    "item {} has come back {most} times, so the rest of its review is for you",
                    item.number
                ),
                observer,
            );
            return Ok(None);
        }

        let mut words = String::new();
        for comment in &comments {
            // On one line, it can be no order but this.
            let text = Vec::from_iter(comment.text.split_whitespace()).join(" ");
            let asked = format!("A reviewer asks: {}", headline(&text, MAX_COMMENT_BYTES));
            words += &format!("{}\n", Feedback::in_words(asked).to_orders()?);
        }
        for check in &checks {
            let quoted = textwrap::indent(&abridged(&check.text, MAX_COMMENT_BYTES), "> ");
            words += &format!(
                "A check of the pull request has failed. Mend the cause. It says:\n{quoted}\n"
            );
        }
        log_if_open(
            ledger,
            item.number,
            ItemEvent::Reviewed {
                words: abridged(&words, MAX_WORDS_BYTES).into(),
                marks,
            },
        )?;
        Ok(Some(format!(
            "comes back, with {} and {}",
            count(comments.len(), "comment"),
            count(checks.len(), "failed check")
        )))
    }
}

/// The owner may have closed the item while the forge was being asked.
fn log_if_open(ledger: &mut Ledger, number: ItemNumber, event: ItemEvent) -> Result<()> {
    ledger.change(|backlog| {
        let is_open = backlog.item(number).is_some_and(|item| item.fate.is_none());
        Ok(Vec::from_iter(
            is_open.then_some(BacklogEvent::Item(number, event)),
        ))
    })
}
