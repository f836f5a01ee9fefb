//! `clk backlog run`: the process that starts the items' runs, as the kernel decides.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use super::crew::Crew;
use super::watch::{Courier, Forwarding};
use super::{accept, flags, queue};
use crate::actors::{edits, notify, now};
use crate::app::ledger::Ledger;
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::app::runs::{check_for_night, receivers};
use crate::app::signals::StopSignals;
use crate::config::{Config, Override};
use crate::error::usage;
use crate::events::backlog::{BacklogEvent, Limits, MAX_JOBS, NightEnd, NightRules};
use crate::events::{ItemNumber, Money};
use crate::kernel::backlog::{self, Backlog, NightMove};
use crate::projections::reports;
use crate::projections::views::backlog::{BacklogView, ItemView};
use crate::projections::views::notifications::Notification;
use crate::workspace::lock::FileLock;
use crate::workspace::secrets::Secrets;

const DEFAULT_JOBS: u32 = 2;
const TICK: Duration = Duration::from_millis(10);
/// How soon the night sees what other commands have logged.
const LOOK_INTERVAL: Duration = Duration::from_millis(300);
/// At most this much of a night's time is forgotten in a crash.
const HEARTBEAT_MS: u64 = 60_000;
/// A run that is told to stop and is still there after this is stuck.
const STOP_WITHIN: Duration = Duration::from_secs(8);

/// One `clk backlog run`. What it leaves out stays as the unfinished night had it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NightRequest {
    /// If there are any, it works only on these. This alone is not taken from the unfinished night.
    pub items: Vec<ItemNumber>,
    pub jobs: Option<u32>,
    pub item_cap: Limits,
    /// Begin with nothing spent, even if the last night is unfinished.
    pub new: bool,
    pub forwarding: Forwarding,
    pub overrides: Vec<Override>,
}

impl NightRequest {
    fn check(&self, ledger: &Ledger) -> Result<()> {
        if self
            .jobs
            .is_some_and(|jobs| !(1..=MAX_JOBS).contains(&jobs))
        {
            return Err(usage(
                "that is no number of jobs",
                format!("give one from 1 to {MAX_JOBS}"),
            ));
        }
        if [self.item_cap.tokens, self.item_cap.money].contains(&Some(0)) {
            return Err(usage("an item's cap is nothing", "give an amount above 0"));
        }
        self.items
            .iter()
            .try_for_each(|number| ledger.item(*number).map(drop))
    }
}

/// Returns the morning's table, and the exit code.
pub fn run(
    project: &Project,
    request: NightRequest,
    observer: &mut dyn Observer,
) -> Result<(String, u8)> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let signals = runtime.block_on(async { StopSignals::listen() })?;
    let mut ledger = Ledger::open(&project.dir)?;
    request.check(&ledger)?;
    if ledger.backlog.items().is_empty() {
        return Ok((reports::backlog::EMPTY.to_owned(), 0));
    }
    let Some(_lock) = FileLock::acquire(&ledger.runs.night_lock())? else {
        let only_names_items = NightRequest {
            items: request.items.clone(),
            ..NightRequest::default()
        };
        if request.items.is_empty() || request != only_names_items {
            return Err(usage(
                "the backlog is being worked on already",
                "see it with `clk status`, or end it with `clk stop`",
            ));
        }
        return Ok((queue::call_up(&mut ledger, &request.items)?, 0));
    };
    ledger.refresh()?;

    let unfinished = ledger
        .backlog
        .night
        .clone()
        .filter(|night| !night.is_finished() && !request.new);
    let earlier = unfinished.as_ref().map(|night| night.rules.clone());
    let mut overrides = earlier
        .as_ref()
        .map(|rules| flags::from_logged(&rules.flags))
        .unwrap_or_default();
    overrides.retain(|old| request.overrides.iter().all(|new| new.key != old.key));
    overrides.extend(request.overrides.clone());
    let config = project.config(&overrides, observer)?;
    let rules = rules_for(&request, earlier, &config, &overrides);
    check(project, &config, &rules, observer)?;

    let mut shift = Shift {
        ledger: ledger.hiding(Secrets::new(config.secret_values())),
        crew: Crew::new(project, overrides),
        courier: Courier::new(project, &config, request.forwarding)?,
        runtime,
        signals,
        stopped_at: None,
        observer,
    };
    shift.crew.heard_already(&config.warnings);
    shift.clear_up(project)?;
    let begin = if unfinished.is_some() {
        BacklogEvent::NightResumed
    } else {
        BacklogEvent::NightBegan
    };
    shift.ledger.log(begin(rules))?;
    // Whoever has started it should hear at once that it can do nothing.
    let first_move = next_move(&shift.ledger.backlog, shift.courier.as_ref())?;
    if first_move != NightMove::End(NightEnd::BudgetSpent) {
        shift.observer.night_under_way();
    }
    shift.tell(&BacklogView::of(&shift.ledger.backlog, true).night);

    shift.work()?;
    let view = BacklogView::of(&shift.ledger.backlog, false);
    shift.notify_owner(project, &config, &view);
    let has_failed_to_publish = shift
        .courier
        .is_some_and(|courier| courier.is_behind(&shift.ledger.backlog));
    Ok((
        reports::backlog::morning(&view),
        view.exit_code().max(has_failed_to_publish.into()),
    ))
}

fn rules_for(
    request: &NightRequest,
    earlier: Option<NightRules>,
    config: &Config,
    overrides: &[Override],
) -> NightRules {
    let earlier = earlier.unwrap_or(NightRules {
        jobs: DEFAULT_JOBS,
        ..NightRules::default()
    });
    let budget = &config.settings.budget;
    NightRules {
        jobs: request.jobs.unwrap_or(earlier.jobs),
        budget: flags::limits_of(budget),
        max_time_s: budget.max_time_s,
        item_cap: request.item_cap.or(earlier.item_cap),
        flags: flags::to_logged(overrides),
        only: request.items.clone(),
    }
}

/// What would stop every item is refused here, before any is started.
fn check(
    project: &Project,
    config: &Config,
    rules: &NightRules,
    observer: &mut dyn Observer,
) -> Result<()> {
    let mut of_item = config.clone();
    let budget = &mut of_item.settings.budget;
    budget.max_tokens = budget.max_tokens.or(rules.item_cap.tokens);
    budget.max_cost = budget
        .max_cost
        .or(rules.item_cap.money.map(|money| Money(money).dollars()));
    check_for_night(&of_item, &edits::roster(&project.dir)?, observer)
}

/// One process's part of a night.
struct Shift<'a> {
    ledger: Ledger,
    crew: Crew<'a>,
    courier: Option<Courier<'a>>,
    runtime: Runtime,
    signals: StopSignals,
    /// When the runs were told to stop.
    stopped_at: Option<Instant>,
    observer: &'a mut dyn Observer,
}

impl Shift<'_> {
    /// Brings the log up to what an earlier process had done when it died.
    fn clear_up(&mut self, project: &Project) -> Result<()> {
        accept::settle_landings(project, &mut self.ledger)?;
        loop {
            self.crew.collect(&mut self.ledger, self.observer)?;
            if self
                .ledger
                .backlog
                .items()
                .iter()
                .all(|item| item.grant.is_none())
            {
                return Ok(());
            }
            if self.pause() {
                return Err(usage(
                    "a run of the last night has not ended",
                    "end it with `clk stop ID`",
                ));
            }
        }
    }

    fn work(&mut self) -> Result<()> {
        let mut looked = Instant::now();
        let mut is_stopped = false;
        loop {
            let next = self.decide(is_stopped)?;
            match next {
                NightMove::End(_) => return Ok(()),
                NightMove::Start(BacklogEvent::Item(number, _)) => {
                    self.crew.start(&self.ledger, number)?;
                    self.tell_of(number)?;
                    continue;
                }
                NightMove::CallOff => self.call_off(),
                NightMove::Start(_) | NightMove::Wait => {}
            }
            loop {
                if self.pause() && !is_stopped {
                    is_stopped = true;
                    self.ledger.log(BacklogEvent::WindDownOrdered)?;
                    self.call_off();
                }
                let reported = self.crew.collect(&mut self.ledger, self.observer)?;
                for number in &reported {
                    self.tell_of(*number)?;
                }
                if !reported.is_empty() || looked.elapsed() >= LOOK_INTERVAL {
                    looked = Instant::now();
                    break;
                }
            }
        }
    }

    /// Logs the next move in the same turn in which it is decided, and returns it.
    fn decide(&mut self, is_stopped: bool) -> Result<NightMove> {
        if is_stopped {
            self.call_off();
        } else if let Some(courier) = &mut self.courier {
            courier.make_round(&mut self.ledger, self.observer);
        }
        let courier = self.courier.as_ref();
        let mut next = NightMove::Wait;
        self.ledger.change(|backlog| {
            next = next_move(backlog, courier)?;
            let needs_heartbeat =
                |night: &backlog::Night| now().ms_since(night.alive_at) > HEARTBEAT_MS;
            Ok(match &next {
                NightMove::Start(start) => vec![start.clone()],
                NightMove::End(end) => vec![BacklogEvent::NightEnded(*end)],
                _ => Vec::from_iter(
                    backlog
                        .night
                        .as_ref()
                        .is_some_and(needs_heartbeat)
                        .then_some(BacklogEvent::StillAtWork),
                ),
            })
        })?;
        Ok(next)
    }

    fn call_off(&mut self) {
        match self.stopped_at {
            None => self.crew.stop(),
            Some(since) if since.elapsed() > STOP_WITHIN => self.crew.kill(),
            Some(_) => {}
        }
        self.stopped_at.get_or_insert_with(Instant::now);
    }

    /// Waits a moment, and returns whether the owner has ordered a stop.
    fn pause(&mut self) -> bool {
        let signal = async { tokio::time::timeout(TICK, self.signals.next()).await };
        self.runtime.block_on(signal).is_ok()
    }

    fn tell(&mut self, text: &str) {
        self.observer.notice(Notice::Progress(format!(
            "{} {text}",
            now().timestamp().strftime("%H:%M:%S")
        )));
    }

    fn tell_of(&mut self, number: ItemNumber) -> Result<()> {
        let view = ItemView::of(&self.ledger.backlog, self.ledger.item(number)?);
        self.tell(&view.in_a_line());
        Ok(())
    }

    fn notify_owner(&mut self, project: &Project, config: &Config, view: &BacklogView) {
        const TRIES: u32 = 3;
        let notification = Notification::of_night(view, now());
        let format = config.settings.notifications.format;
        for (receiver, address) in receivers(config) {
            let attempt = || {
                self.runtime.block_on(notify(
                    project.root(),
                    format,
                    receiver,
                    &address,
                    &notification,
                ))
            };
            let failures = Vec::from_iter((0..TRIES).map_while(|_| attempt().err()));
            if let Some(last) = failures.get(TRIES as usize - 1) {
                self.observer.notice(Notice::Warning(format!(
                    "the night's notification was not delivered: {last:#}"
                )));
            }
        }
    }
}

/// The kernel's, but that a night which watches pull requests is not finished while one is open.
fn next_move(backlog: &Backlog, courier: Option<&Courier>) -> Result<NightMove> {
    let night = backlog.night.as_ref().context("no night has begun")?;
    let next = backlog::next_move(backlog, night, now());
    let has_finished = matches!(
        next,
        NightMove::End(NightEnd::Finished | NightEnd::PartFinished)
    );
    let is_watching = has_finished && courier.is_some_and(|courier| courier.is_watching(backlog));
    Ok(match next {
        _ if is_watching && night.is_winding_down => NightMove::End(NightEnd::Stopped),
        _ if is_watching && !night.is_out_of_time(now()) => NightMove::Wait,
        next => next,
    })
}
