//! The backlog's decisions, with simulated runs.

use proptest::prelude::*;

use super::*;
use crate::events::backlog::*;
use crate::events::{CommitId, ItemNumber, RefName, Status, Time};

/// What each simulated call costs, and what must be free for one to be made.
const CALL: u64 = 30_000;
const RESERVED: u64 = 50_000;

/// How an item's run would go, given the budget.
#[derive(Clone, Copy, Debug)]
struct Script {
    calls: u64,
    end: Status,
}

const EASY: Script = Script {
    calls: 3,
    end: Status::Done,
};
const BLOCKED: Script = Script {
    calls: 1,
    end: Status::Failed,
};

#[derive(Default)]
struct Sim {
    backlog: Backlog,
    scripts: Vec<Script>,
    now: Time,
    /// What the providers have billed.
    billed: u64,
    most_live: usize,
}

fn tokens(limit: u64) -> Limits {
    Limits {
        tokens: Some(limit),
        money: None,
    }
}

fn rules(jobs: u32, budget: Limits) -> NightRules {
    NightRules {
        jobs,
        budget,
        ..NightRules::default()
    }
}

impl Sim {
    fn log(&mut self, event: BacklogEvent) {
        self.now = self.now.plus_ms(1);
        self.backlog.apply(&Entry {
            at: self.now,
            event,
        });
    }

    fn on(&mut self, item: u32, event: ItemEvent) {
        self.log(BacklogEvent::Item(ItemNumber(item), event));
    }

    fn add(&mut self, script: Script, after: &[u32]) {
        self.scripts.push(script);
        self.log(BacklogEvent::Added(NewItem {
            text: "Do it".into(),
            source: ItemSource::Typed,
            after: after.iter().copied().map(ItemNumber).collect(),
            target: RefName::new("refs/heads/main"),
            settings: ItemSettings::default(),
        }));
    }

    fn live(&self) -> Vec<ItemNumber> {
        let live = self
            .backlog
            .items()
            .iter()
            .filter(|item| item.grant.is_some());
        live.map(|item| item.number).collect()
    }

    fn statuses(&self) -> Vec<&'static str> {
        let items = self.backlog.items().iter();
        items
            .map(|item| self.backlog.stand_of(item).status().name())
            .collect()
    }

    /// Lets the item's run make up to `patience` calls, and report. If that cuts it off, it has crashed.
    fn report(&mut self, number: ItemNumber, patience: u64) {
        let item = self.backlog.item(number).unwrap();
        let script = self.scripts[number.0 as usize - 1];
        let before = item.spent_by_run().tokens;
        let limit = item
            .grant
            .unwrap()
            .tokens
            .map_or(u64::MAX, |grant| before + grant);
        let mut report = RunReport {
            sittings: item.report.as_ref().map_or(0, |report| report.sittings) + 1,
            ..RunReport::default()
        };
        let mut spent = before;
        while spent < script.calls * CALL
            && spent + RESERVED <= limit
            && spent - before < patience * CALL
        {
            spent += CALL;
        }
        if spent >= script.calls * CALL {
            report.status = Some(script.end);
            report
                .questions
                .extend((script.end == Status::Failed).then(|| "Which one?".into()));
        } else if spent + RESERVED > limit {
            report.status = Some(Status::BudgetSpent);
            report.lacked = Some(Resource::Tokens);
        }
        report.spent.tokens = spent;
        self.billed += spent - before;
        self.on(number.0, ItemEvent::Reported(Box::new(report)));
    }

    /// `dice` picks which live run reports next, and whether the night is killed first.
    fn night(&mut self, rules: &NightRules, dice: &[u8]) -> NightEnd {
        self.take_up(rules);
        let mut dice = dice.iter().copied();
        for _ in 0..10_000 {
            let night = self.backlog.night.clone().unwrap();
            match next_move(&self.backlog, &night, self.now) {
                NightMove::Start(event) => self.log(event),
                NightMove::End(end) => {
                    self.log(BacklogEvent::NightEnded(end));
                    return end;
                }
                NightMove::Wait | NightMove::CallOff => {
                    let (live, roll) = (self.live(), usize::from(dice.next().unwrap_or(1)));
                    self.most_live = self.most_live.max(live.len());
                    if roll % 5 == 0 {
                        live.iter()
                            .for_each(|number| self.report(*number, roll as u64 % 3));
                        self.take_up(rules);
                    } else {
                        self.report(live[roll % live.len()], 1000);
                    }
                }
            }
        }
        panic!("the night does not end");
    }

    fn take_up(&mut self, rules: &NightRules) {
        let is_open = self
            .backlog
            .night
            .as_ref()
            .is_some_and(|night| !night.is_finished());
        let event = if is_open {
            BacklogEvent::NightResumed
        } else {
            BacklogEvent::NightBegan
        };
        self.log(event(rules.clone()));
    }

    fn send_back(&mut self, item: u32) {
        self.on(
            item,
            ItemEvent::SentBack {
                words: "Again".into(),
                settings: ItemSettings::default(),
            },
        );
    }
}

fn chain_of(length: u32) -> Sim {
    let mut sim = Sim::default();
    for number in 1..=length {
        sim.add(EASY, &Vec::from_iter((number > 1).then(|| number - 1)));
    }
    sim
}

#[test]
fn a_stuck_item_holds_up_only_those_after_it_until_it_is_answered() {
    let mut sim = Sim::default();
    sim.add(BLOCKED, &[]);
    sim.add(EASY, &[1]);
    sim.add(EASY, &[]);
    assert_eq!(
        sim.night(&rules(2, Limits::default()), &[]),
        NightEnd::Finished
    );
    assert_eq!(sim.statuses(), ["needs_you", "waiting", "ready"]);

    sim.scripts[0] = EASY;
    sim.on(1, ItemEvent::Told("The first.".into()));
    sim.night(&rules(2, Limits::default()), &[]);
    assert_eq!(sim.statuses(), ["ready"; 3]);
}

#[test]
fn a_tight_budget_finishes_some_items_and_a_higher_one_goes_on() {
    let mut sim = Sim::default();
    (0..4).for_each(|_| sim.add(EASY, &[]));
    assert_eq!(
        sim.night(&rules(4, tokens(250_000)), &[]),
        NightEnd::BudgetSpent
    );
    assert_eq!(sim.statuses(), ["ready", "ready", "running", "waiting"]);

    let billed = sim.billed;
    assert_eq!(
        sim.night(&rules(4, tokens(250_000)), &[]),
        NightEnd::BudgetSpent
    );
    assert_eq!(sim.billed, billed);
    assert_eq!(
        sim.night(&rules(4, tokens(500_000)), &[]),
        NightEnd::Finished
    );
}

#[test]
fn an_item_at_its_cap_fails_alone_and_goes_on_under_a_higher_one() {
    let mut sim = Sim::default();
    sim.add(Script { calls: 20, ..EASY }, &[]);
    sim.add(EASY, &[]);
    let capped = |cap| NightRules {
        item_cap: tokens(cap),
        ..rules(1, Limits::default())
    };
    assert_eq!(sim.night(&capped(300_000), &[]), NightEnd::Finished);
    assert_eq!(sim.statuses(), ["failed", "ready"]);
    sim.night(&capped(900_000), &[]);
    assert_eq!(sim.statuses(), ["ready", "ready"]);
}

#[test]
fn sending_an_item_back_casts_doubt_on_all_that_was_built_on_it() {
    let mut sim = chain_of(3);
    sim.night(&rules(2, Limits::default()), &[]);
    sim.send_back(1);
    assert_eq!(sim.statuses(), ["running", "needs_you", "needs_you"]);
    sim.send_back(2);
    assert_eq!(sim.statuses(), ["running", "waiting", "needs_you"]);
    sim.night(&rules(2, Limits::default()), &[]);
    assert_eq!(sim.statuses(), ["ready", "ready", "needs_you"]);
    assert_eq!(
        Vec::from_iter(sim.backlog.items().iter().map(|item| item.runs.len())),
        [1, 2, 1]
    );
}

#[test]
fn what_comes_after_a_rejected_item_begins_only_at_the_owners_word() {
    let mut sim = chain_of(2);
    sim.on(1, ItemEvent::Rejected);
    sim.night(&rules(2, Limits::default()), &[]);
    assert_eq!(sim.statuses(), ["rejected", "needs_you"]);
    sim.on(2, ItemEvent::Told("Do without it.".into()));
    sim.night(&rules(2, Limits::default()), &[]);
    assert_eq!(sim.statuses(), ["rejected", "ready"]);
}

#[test]
fn an_item_that_was_kept_out_is_built_again_and_its_spend_adds_up() {
    let mut sim = chain_of(1);
    sim.night(&rules(1, Limits::default()), &[]);
    sim.on(1, ItemEvent::KeptOut("it conflicts".into()));
    sim.night(&rules(1, Limits::default()), &[]);
    sim.on(
        1,
        ItemEvent::Accepted(Acceptance::Landed(CommitId::new("c"))),
    );
    let item = &sim.backlog.items()[0];
    assert_eq!(
        (item.runs.len(), item.spent.tokens, sim.statuses()[0]),
        (2, 6 * CALL, "accepted")
    );
}

#[test]
fn a_bad_key_does_not_use_up_every_item() {
    let mut sim = Sim::default();
    (0..10).for_each(|_| {
        sim.add(
            Script {
                calls: 0,
                end: Status::Interrupted,
            },
            &[],
        )
    });
    assert_eq!(
        sim.night(&rules(1, Limits::default()), &[]),
        NightEnd::Interrupted
    );
    assert_eq!(
        sim.statuses()
            .iter()
            .filter(|status| **status == "waiting")
            .count(),
        7
    );
}

#[test]
fn the_time_between_a_crash_and_its_resume_does_not_count() {
    let mut sim = chain_of(1);
    let limited = NightRules {
        max_time_s: Some(60),
        ..rules(1, Limits::default())
    };
    sim.take_up(&limited);
    sim.now = sim.now.plus_ms(50_000);
    sim.log(BacklogEvent::StillAtWork);
    sim.now = sim.now.plus_ms(3_600_000);
    sim.take_up(&limited);
    let night = sim.backlog.night.clone().unwrap();
    assert!(matches!(
        next_move(&sim.backlog, &night, sim.now.plus_ms(5_000)),
        NightMove::Start(_)
    ));
    assert_eq!(
        next_move(&sim.backlog, &night, sim.now.plus_ms(11_000)),
        NightMove::End(NightEnd::BudgetSpent)
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn no_order_of_reports_and_kills_passes_a_limit_or_leaves_work_undone(
        items in prop::collection::vec((1..30_u64, any::<bool>(), any::<u32>()), 1..12),
        jobs in 1..6_u32,
        budget in prop::option::of(1..6_000_000_u64),
        cap in prop::option::of(1..900_000_u64),
        dice in prop::collection::vec(any::<u8>(), 0..60),
    ) {
        let mut sim = Sim::default();
        for (number, (calls, is_after, earlier)) in (1..).zip(items) {
            sim.add(Script { calls, ..EASY }, &Vec::from_iter((is_after && number > 1).then(|| 1 + earlier % (number - 1))));
        }
        let limits = |tokens| Limits { tokens, money: None };
        let end = sim.night(&NightRules { item_cap: limits(cap), ..rules(jobs, limits(budget)) }, &dice);

        prop_assert!(sim.billed <= budget.unwrap_or(u64::MAX) && sim.most_live <= jobs as usize);
        prop_assert_eq!(sim.backlog.night.as_ref().unwrap().spent.tokens, sim.billed);
        for item in sim.backlog.items() {
            prop_assert!(item.spent.tokens <= cap.unwrap_or(u64::MAX));
            let is_ready = |earlier: &&Item| sim.backlog.stand_of(earlier) == Stand::Ready;
            prop_assert!(item.run().is_none() || sim.backlog.before(item).iter().all(is_ready));
        }
        match end {
            NightEnd::BudgetSpent => prop_assert!(budget.unwrap() - sim.billed < RESERVED),
            _ => prop_assert!(end == NightEnd::Finished && (cap.is_some() || sim.statuses().iter().all(|status| *status == "ready"))),
        }
    }
}

#[test]
fn an_item_that_is_called_up_goes_first_even_in_a_night_for_others() {
    let mut sim = Sim::default();
    for _ in 0..4 {
        sim.add(EASY, &[]);
    }
    let only = vec![ItemNumber(1)];
    sim.take_up(&NightRules {
        only,
        ..rules(1, Limits::default())
    });
    sim.on(3, ItemEvent::CalledUp);
    let mut started = Vec::new();
    let end = loop {
        match next_move(&sim.backlog, sim.backlog.night.as_ref().unwrap(), sim.now) {
            NightMove::Start(event) => sim.log(event),
            NightMove::End(end) => break end,
            NightMove::Wait | NightMove::CallOff => {
                started.push(sim.live()[0].0);
                sim.report(sim.live()[0], 1000);
            }
        }
    };
    assert_eq!((started, end), (vec![3, 1], NightEnd::PartFinished));
}
