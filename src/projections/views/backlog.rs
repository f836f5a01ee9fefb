//! The backlog at one moment.

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::backlog::{
    Acceptance, Amount, DiffSize, Limits, NightEnd, PullRequest, RequirementStatus,
};
use crate::events::{ItemNumber, Money, RunId, Status, Text};
use crate::kernel::backlog::{Backlog, Fate, Item, ItemStatus, Night, Stand};
use crate::projections::words::{self, first_line};
use crate::protocol::commit_message::CommitMessage;
use crate::text::{count, duration, list};

/// What `clk backlog list --json` prints of an item. Scripts rely on its names.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
pub struct ItemView {
    pub id: ItemNumber,
    pub title: String,
    pub status: ItemStatus,
    pub branch: Option<String>,
    pub run: Option<RunId>,
    pub text: Text,
    pub after: Vec<ItemNumber>,
    /// The branch that it lands on.
    pub target: String,
    pub requirements: Vec<RequirementStatus>,
    pub untested_changes: usize,
    pub tokens: u64,
    /// In dollars. `None` if a model with no known price has worked on it.
    pub cost: Option<f64>,
    pub questions: Vec<Text>,
    pub pull_request: Option<PullRequest>,
    /// Why it stands so, and what the owner can do.
    pub note: String,
    /// The same without the advice, which names commands.
    pub reason: String,
    /// How many items take their turn before it.
    pub place: usize,
    pub size: Option<DiffSize>,
    /// Whether it lacks only its turn in a night.
    pub can_start: bool,
}

/// Every item, and how the night stands.
#[derive(Clone, Default, PartialEq)]
pub struct BacklogView {
    pub items: Vec<ItemView>,
    /// One line. Empty before the first night.
    pub night: String,
    /// Whether an item could go on, and only lacks a night at work.
    pub awaits_night: bool,
    end: Option<NightEnd>,
    /// The items that the night was for, if it was not for all.
    named: Vec<ItemNumber>,
}

impl BacklogView {
    /// `is_at_work` says whether a process is working on the night.
    pub fn of(backlog: &Backlog, is_at_work: bool) -> Self {
        let items = backlog
            .items()
            .iter()
            .map(|item| ItemView::of(backlog, item));
        let can_go_on = |item| matches!(backlog.stand_of(item), Stand::ToBegin | Stand::ToResume);
        let night = backlog
            .night
            .as_ref()
            .map(|night| describe(night, is_at_work));
        Self {
            items: items.collect(),
            night: night.unwrap_or_default(),
            awaits_night: !is_at_work && backlog.items().iter().any(can_go_on),
            end: backlog.night.as_ref().and_then(|night| night.end),
            named: Vec::from_iter(
                backlog
                    .night
                    .iter()
                    .flat_map(|night| night.rules.only.clone()),
            ),
        }
    }

    /// That of `clk backlog run`, for a night whose process has ended.
    pub fn exit_code(&self) -> u8 {
        let is_all_ready = self
            .items
            .iter()
            .filter(|item| self.named.is_empty() || self.named.contains(&item.id))
            .all(|item| item.status == ItemStatus::Ready || !item.status.is_open());
        let status = match self.end {
            Some(NightEnd::Finished | NightEnd::PartFinished) if is_all_ready => Status::Done,
            Some(NightEnd::Finished | NightEnd::PartFinished | NightEnd::Interrupted) | None => {
                Status::Failed
            }
            Some(NightEnd::BudgetSpent) => Status::BudgetSpent,
            Some(NightEnd::Stopped) => Status::Stopped,
        };
        status.exit_code()
    }

    /// `2 ready, 1 needs_you`, of the open items.
    pub fn tally(&self) -> String {
        let mut statuses = Vec::from_iter(
            self.items
                .iter()
                .map(|item| item.status)
                .filter(|status| status.is_open()),
        );
        statuses.sort();
        let groups = statuses.chunk_by(PartialEq::eq);
        let counts = list(groups.map(|group| format!("{} {}", group.len(), group[0].name())));
        if counts.is_empty() {
            "no open items".to_owned()
        } else {
            counts
        }
    }
}

impl ItemView {
    pub fn of(backlog: &Backlog, item: &Item) -> Self {
        let stand = backlog.stand_of(item);
        let report = item.report.clone().unwrap_or_default();
        let reason = reason(item, stand);
        Self {
            id: item.number,
            title: CommitMessage::from_task(&item.spec.text).subject,
            status: stand.status(),
            branch: item.run().map(|run| format!("clk/{run}")),
            run: item.run().cloned(),
            text: item.spec.text.clone(),
            after: item.spec.after.clone(),
            target: words::branch(&item.spec.target).to_owned(),
            requirements: report.requirements,
            untested_changes: report.untested_changes,
            tokens: item.spent.tokens,
            cost: (!report.has_unpriced_calls).then(|| item.spent.cost().dollars()),
            questions: report.questions,
            pull_request: item.publication.request.clone(),
            note: match advice(item, stand) {
                Some(advice) => format!("{}; {advice}", reason.trim_end_matches('.')),
                None => reason.clone(),
            },
            reason,
            place: item.place,
            size: report.size,
            can_start: stand.can_be_started(),
        }
    }

    pub fn in_a_line(&self) -> String {
        let details = [self.evidence(), self.spent(), self.note.clone()];
        let details = details
            .iter()
            .filter(|detail| !detail.is_empty())
            .map(|detail| format!("; {detail}"));
        format!(
            "item {} {}: {}{}",
            self.id,
            self.status.name(),
            self.title,
            String::from_iter(details)
        )
    }

    /// `2 proven, 1 judged`.
    pub fn evidence(&self) -> String {
        let statuses = Vec::from_iter(self.requirements.iter().map(|required| required.status));
        let tally = words::tally_of(&statuses).unwrap_or_default();
        tally.split_once(": ").unwrap_or_default().1.to_owned()
    }

    /// In money where that is known, and else in tokens.
    pub fn spent(&self) -> String {
        match self.cost {
            _ if self.tokens == 0 => String::new(),
            Some(dollars) if dollars > 0.0 => Money::from_dollars(dollars).to_string(),
            _ => format!("{} tokens", words::short_number(self.tokens)),
        }
    }
}

fn reason(item: &Item, stand: Stand) -> String {
    let report = item.report.clone().unwrap_or_default();
    let question = report.questions.first().map(|text| first_line(text));
    let request = item.publication.request.as_ref();
    match stand {
        Stand::After(earlier) => format!("it comes after item {earlier}"),
        Stand::ToBegin if let Some(why) = &item.rebuild => {
            format!("it is to be built again: {}", first_line(why))
        }
        Stand::ToResume => "it is to be resumed".to_owned(),
        Stand::ShortOf(_) => "it needs more of the night's budget".to_owned(),
        Stand::Resting if report.status.is_none() => "its run keeps crashing".to_owned(),
        Stand::Failed if report.lacked.is_some() => "it has reached its cap".to_owned(),
        Stand::Resting | Stand::Broken | Stand::Failed => {
            first_line(report.error.as_ref().unwrap_or(&report.cause))
        }
        Stand::Ready if let Some(request) = request.filter(|_| item.is_published()) => {
            first_line(&request.url)
        }
        Stand::Ready if let Some(question) = &question => format!("it asks: {question}"),
        Stand::ToBegin | Stand::Live | Stand::Ready => String::new(),
        Stand::Asking => question.unwrap_or_default(),
        Stand::InDoubt => item.doubt.clone().unwrap_or_default().to_string(),
        Stand::Accepted | Stand::Rejected => match &item.fate {
            Some(Fate::Accepted(Acceptance::Landed(commit))) => {
                format!("landed as {}", commit.short())
            }
            Some(Fate::Accepted(Acceptance::Merged)) => "its pull request was merged".to_owned(),
            _ => String::new(),
        },
    }
}

/// What the owner can do about it at the command line.
fn advice(item: &Item, stand: Stand) -> Option<String> {
    let id = item.number;
    let report = item.report.as_ref();
    Some(match stand {
        Stand::Resting if report?.status.is_none() => format!("see `clk replay {id}`"),
        Stand::Resting | Stand::Broken => "the next `clk backlog run` takes it up again".to_owned(),
        Stand::Asking => format!("answer with `clk say {id} \"...\"`"),
        Stand::InDoubt => format!("`clk backlog redo {id}` builds it anew"),
        Stand::Failed if report?.lacked.is_some() => "a higher one lets it go on".to_owned(),
        Stand::Failed => format!("`clk backlog redo {id} \"...\"` goes on"),
        _ => return None,
    })
}

fn describe(night: &Night, is_at_work: bool) -> String {
    let (state, next) = match night.end {
        None if is_at_work => ("is at work", ", not counting the runs that are live"),
        None => ("has crashed", "; `clk backlog run` goes on"),
        Some(NightEnd::Finished) => ("has finished", ""),
        Some(NightEnd::PartFinished) => (
            "has worked on the items that you named",
            "; `clk backlog run` goes on with the others",
        ),
        Some(NightEnd::Interrupted) => (
            "was interrupted",
            "; mend the cause, and `clk backlog run` goes on",
        ),
        Some(NightEnd::Stopped) => ("was stopped", "; `clk backlog run` goes on"),
        Some(NightEnd::BudgetSpent) => (
            "has reached its budget",
            "; `clk backlog run` goes on with a higher one, or with --new",
        ),
    };
    let mut budget = limits(night.rules.budget);
    budget.extend(
        night
            .rules
            .max_time_s
            .map(|limit_s| duration(limit_s.saturating_mul(1000))),
    );
    let budget = if budget.is_empty() {
        String::new()
    } else {
        format!(" (budget: {})", list(budget))
    };
    format!(
        "The night {state}, having spent {}{budget}{next}.",
        amount(night.spent)
    )
}

fn amount(spent: Amount) -> String {
    list(limits(Limits {
        tokens: Some(spent.tokens),
        money: Some(spent.money).filter(|money| *money > 0),
    }))
}

fn limits(limits: Limits) -> Vec<String> {
    let tokens = limits
        .tokens
        .map(|tokens| count(words::with_commas(tokens), "token"));
    tokens
        .into_iter()
        .chain(limits.money.map(|money| Money(money).to_string()))
        .collect()
}
