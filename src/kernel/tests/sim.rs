//! Plays the journal, every actor and the owner round the kernel.

use std::collections::BTreeMap;

use super::script::{Answer, Ask};
use super::world::{self, Disk, Files, World};
use crate::checks::Meter;
use crate::events::settings::{ProofMode, ProofSettings};
use crate::events::{
    Acting, AgentName, ApplierOutcome, ApplierRequest, Call, CallOutcome, Digest, Draft, Effect,
    Envelope, Event, Failure, FailureKind, Finish, Idea, Job, Message, Model, Money, Outcome,
    OwnerOutcome, Party, Price, Prompt, ProviderName, RefName, Reply, RequestId, Resumption, Role,
    Rule, RunId, RunSpec, Seq, Settings, Speaker, Status, Text, Time, Trip, Usage, WatchdogVerdict,
};
use crate::kernel::{
    OpenRequest, RULES, State, Task, UndoHistory, decide, decide_for_chief, watchdog,
};
use crate::protocol::reply;
use crate::workspace::secrets::Secrets;

/// A run that needs more events than this is spinning.
const MAX_EVENTS: usize = 20_000;
pub const MAX_OUTPUT_TOKENS: u64 = 1000;

/// A whole run in memory, on the log's clock.
pub struct Sim {
    pub state: State,
    pub log: Vec<Envelope>,
    pub calls: Vec<Ask>,
    pub world: World,
    /// In force from the start or the next resume.
    pub settings: Settings,
    /// Orders the outcomes that are due at the same time.
    pub seed: u64,
    /// What each reply is billed, up to its cap.
    pub output_tokens: u64,
    /// The owner's answer to each command under `--approve`.
    pub approves: fn(&str) -> bool,
    /// Whether the model edits files with tools of its own.
    pub native_tools: bool,
    job: Job,
    model: Box<dyn FnMut(&Ask) -> Answer>,
    under_way: BTreeMap<RequestId, UnderWay>,
    /// The disk after each event, for a fork to go back to.
    disks: Vec<Disk>,
    now: Time,
}

/// A request that has been taken up.
struct UnderWay {
    due: Time,
    /// `None` if it is performed only when it is due.
    outcome: Option<Outcome>,
}

// Setting a run up.
impl Sim {
    pub fn new<A: Into<Answer>>(job: Job, mut model: impl FnMut(&Ask) -> A + 'static) -> Self {
        Self {
            state: State::default(),
            log: Vec::new(),
            calls: Vec::new(),
            world: World::default(),
            settings: Settings {
                max_iterations: 0,
                proof: ProofSettings {
                    mode: ProofMode::Gate,
                    ..ProofSettings::default()
                },
                ..Settings::default()
            },
            seed: 0,
            output_tokens: 100,
            approves: |_| true,
            native_tools: false,
            job,
            model: Box::new(move |ask| model(ask).into()),
            under_way: BTreeMap::new(),
            disks: Vec::new(),
            now: Time(1_800_000_000_000),
        }
    }

    pub fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Holds the run to requirements.
    pub fn proving(self) -> Self {
        self.set(|settings| settings.proof.mode = ProofMode::Requirements)
    }

    pub fn gate(self, command: &str) -> Self {
        self.set(|settings| settings.gate.command = Some(command.into()))
    }

    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.world
            .disk
            .files
            .insert(path.to_owned(), content.to_owned());
        self
    }

    pub fn program(
        mut self,
        line: &'static str,
        program: impl FnMut(&Files) -> (i32, String) + 'static,
    ) -> Self {
        self.world.programs.insert(line, Box::new(program));
        self
    }
}

// Running it, and what its owner can do.
impl Sim {
    pub fn until(mut self, reached: impl Fn(&Self) -> bool) -> Self {
        if self.log.is_empty() {
            self.start();
        }
        while self.state.ended().is_none() && !reached(&self) {
            assert!(
                self.log.len() < MAX_EVENTS,
                "the run does not end:\n{}",
                self.tail()
            );
            self.step();
        }
        self
    }

    #[track_caller]
    pub fn ends(self, status: Status) -> Self {
        let sim = self.until(|_| false);
        assert_eq!(sim.state.status(), Some(status), "{}", sim.tail());
        sim
    }

    pub fn owner(mut self, event: Event) -> Self {
        self.append(Draft::new(Party::Owner, event));
        self
    }

    /// Kills the process, if it is alive, and starts another after `downtime_ms`.
    pub fn restart(mut self, how: Resumption, downtime_ms: u64) -> Self {
        let resumed = Event::Resumed {
            how,
            settings: self.settings.clone().into(),
            last_alive: self.now,
            rules: RULES,
        };
        self.now = self.now.plus_ms(downtime_ms);
        self.under_way.clear();
        self.owner(resumed)
    }

    /// `clk undo` on a run that is not live. It does nothing where that command would refuse.
    pub fn undo(mut self) -> Self {
        let mut history = UndoHistory::default();
        let mut state = State::default();
        for envelope in &self.log {
            state.apply(envelope);
            history.apply(envelope, &state);
        }
        let Some(last) = history.last() else {
            return self;
        };
        let task = last.task.clone();
        let ordered = Event::UndoOrdered { task: task.clone() };
        if !self.state.admits(&ordered) {
            return self;
        }
        let before = self.world.disk.clone();
        let Some(update) = self.world.undo(&last.changes, self.now) else {
            return self;
        };
        self.append(Draft::new(Party::Owner, ordered));
        // The order is logged before any file changes.
        *self.disks.last_mut().unwrap() = before;
        self.owner(Event::Undone { task, update })
    }

    /// `clk fork --at`. The simulator goes on as the fork.
    pub fn fork(mut self, at: Seq) -> Self {
        let mut length = at.0 as usize;
        while self
            .log
            .get(length)
            .is_some_and(|next| next.continues_decision(&self.log[length - 1]))
        {
            length += 1;
        }
        if matches!(&self.log[length - 1].event, Event::RunEnded(end) if end.status.is_final()) {
            length -= 1;
        }
        self.log.truncate(length);
        self.disks.truncate(length);
        self.world.disk = self.disks[length - 1].clone();
        self.state = State::default();
        for envelope in &self.log {
            self.state.apply(envelope);
        }
        let forked = Event::Forked {
            run: RunId::new("fork"),
            branch: RefName::new("refs/heads/fork"),
        };
        self.owner(forked).restart(Resumption::SignedOff, 0)
    }
}

// Looking at what happened.
impl Sim {
    pub fn open_call(&self) -> Option<RequestId> {
        let mut requests = self.state.open_requests();
        requests
            .find(|open| open.effect.call().is_some())
            .map(|open| open.id.clone())
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.log.iter().map(|envelope| &envelope.event)
    }

    pub fn verdicts(&self) -> impl Iterator<Item = &WatchdogVerdict> {
        self.events().filter_map(|event| match event {
            Event::Judged(verdict) => Some(verdict),
            _ => None,
        })
    }

    pub fn trips(&self) -> impl Iterator<Item = &Trip> {
        self.verdicts().filter_map(|verdict| match verdict {
            WatchdogVerdict::Trip(trip) => Some(trip),
            _ => None,
        })
    }

    pub fn rules(&self) -> Vec<Rule> {
        self.trips().map(|trip| trip.rule).collect()
    }

    /// The stage of each call, in order.
    pub fn called(&self) -> String {
        let stages: Vec<_> = self.calls.iter().map(|ask| &*ask.stage).collect();
        stages.join(" ")
    }

    /// The files of the run's head.
    pub fn committed(&self) -> &Files {
        &self.world.disk.committed
    }

    pub fn paths(&self) -> String {
        let paths: Vec<_> = self.world.disk.files.keys().cloned().collect();
        paths.join(" ")
    }

    pub fn cause(&self) -> &str {
        &self.state.ended().unwrap().cause
    }

    /// The last events and all calls, for a failed assertion.
    pub fn tail(&self) -> String {
        let mut tail = String::new();
        for envelope in &self.log[self.log.len().saturating_sub(8)..] {
            tail += &format!("{:.400}\n", format!("{:?}", envelope.event));
        }
        format!("{tail}calls: {:.400}", self.called())
    }
}

// The journal and the actors.
impl Sim {
    fn start(&mut self) {
        let role = |name| {
            Role {
                name: AgentName::new(name),
                ..Role::default()
            }
            .into()
        };
        let idea = Idea {
            title: "An idea".into(),
            statement: "Build it".into(),
            ..Idea::default()
        };
        let spec = RunSpec {
            run: RunId::new("run"),
            clk_version: "0".into(),
            idea: idea.into(),
            job: self.job.clone(),
            settings: self.settings.clone().into(),
            dry_run: false,
            roster: AgentName::BASELINE.map(role).into(),
            providers: vec![
                self.settings.default_provider.clone(),
                ProviderName::new("spare"),
            ],
            inherited: Vec::new(),
            memory: Vec::new(),
            limited: Vec::new(),
            rules: RULES,
        };
        self.append(Draft::new(Party::Owner, Event::RunStarted(Box::new(spec))));
    }

    fn append(&mut self, draft: Draft) {
        assert!(
            self.state.admits(&draft.event),
            "not admitted: {:?}\n{}",
            draft.event,
            self.tail()
        );
        assert!(
            draft.cause <= Some(self.state.seq),
            "caused by the future: {draft:?}"
        );
        let to = self.state.recipient(&draft.event);
        let envelope = draft.seal(self.state.seq.next(), self.now, to);
        self.state.apply(&envelope);
        self.log.push(envelope);
        self.disks.push(self.world.disk.clone());
    }

    fn step(&mut self) {
        let verdict = watchdog::verdict(&self.state).map(Event::Judged);
        let mut deciders = vec![
            Vec::from_iter(verdict.map(|event| Draft::new(Party::Watchdog, event))),
            decide_for_chief(&self.state),
            decide(&self.state),
        ];
        deciders.retain(|drafts| !drafts.is_empty());
        assert!(
            deciders.len() <= 1,
            "two actors race to decide: {deciders:?}"
        );
        match deciders.pop() {
            Some(drafts) => {
                for draft in drafts {
                    self.append(draft);
                }
            }
            None => self.pass_time(),
        }
    }

    /// Goes on to the next outcome or deadline.
    fn pass_time(&mut self) {
        let requests: Vec<_> = self.state.open_requests().cloned().collect();
        let mut queue = BTreeMap::new();
        for open in requests {
            let lot = Digest::of(format!("{:?} {}", (self.seed, self.state.seq), open.id));
            queue.insert((self.take_up(&open), lot), open);
        }
        let Some(((due, _), open)) = queue.pop_first() else {
            panic!(
                "deadlock: the run has not ended, and nothing is open\n{}",
                self.tail()
            );
        };
        if let Some(deadline) =
            watchdog::next_deadline(&self.state).filter(|deadline| *deadline < due)
        {
            assert!(
                deadline > self.now,
                "a deadline passed with no verdict\n{}",
                self.tail()
            );
            self.now = deadline;
            self.append(Draft::new(Party::Watchdog, Event::DeadlineReached));
            return;
        }
        self.now = self.now.max(due);
        let under_way = self.under_way.remove(&open.id).unwrap();
        let outcome = under_way.outcome.unwrap_or_else(|| self.perform(&open));
        let completed = Event::Completed {
            id: open.id.clone(),
            outcome,
        };
        self.append(Draft::new(open.effect.performer(), completed).caused_by(open.seq));
    }

    /// Returns when the request's outcome is due.
    fn take_up(&mut self, open: &OpenRequest) -> Time {
        let is_broken_off = open.cancelled || open.orphaned.is_some();
        let at_once = |outcome| UnderWay {
            due: self.now,
            outcome,
        };
        let work = match &open.effect {
            Effect::Call(_) if is_broken_off => {
                let lost = Failure::new(FailureKind::Lost, "clk died");
                at_once(Some(CallOutcome::CallFailed(lost).into()))
            }
            Effect::Applier(ApplierRequest::Run(_)) if is_broken_off => {
                at_once(Some(ApplierOutcome::cut_off(None).into()))
            }
            _ if self.under_way.contains_key(&open.id) => return self.under_way[&open.id].due,
            Effect::Call(call) => self.ask(open, call),
            Effect::Applier(ApplierRequest::Run(command)) => UnderWay {
                due: self.now.plus_ms(world::duration_ms(&command.line)),
                outcome: None,
            },
            _ => at_once(None),
        };
        let due = work.due;
        self.under_way.insert(open.id.clone(), work);
        due
    }

    fn perform(&mut self, open: &OpenRequest) -> Outcome {
        let task = &open.id.task;
        match &open.effect {
            Effect::Compose => self.compose(&self.state.tasks[task]).into(),
            Effect::Call(_) => unreachable!("a call is answered when it is taken up"),
            Effect::Applier(request) => {
                let meter = Meter::new(&self.state.settings.metric, &Secrets::new(Vec::new()));
                let drafts = self.state.tasks[task].drafts.to_vec();
                self.world.apply(task, request, &drafts, &meter).into()
            }
            Effect::Committer(request) => self.world.commit(task, request, self.now).into(),
            Effect::Approve(command) if (self.approves)(&command.line) => {
                Outcome::Owner(OwnerOutcome::Approved)
            }
            Effect::Approve(_) => Outcome::Owner(OwnerOutcome::Declined),
        }
    }

    fn ask(&mut self, open: &OpenRequest, call: &Call) -> UnderWay {
        let agent = call.agent.to_string();
        let stage = open.id.task.stage.to_string();
        let earlier = self
            .calls
            .iter()
            .filter(|ask| ask.agent == agent && ask.stage == stage);
        let ask = Ask {
            turn: earlier.count(),
            number: self.calls.len(),
            agent,
            stage,
            prompt: call.prompt.messages[0].content.to_string(),
            provider: call.prompt.model.provider.clone(),
            max_output_tokens: call.max_output_tokens,
            at: open.working_since(),
        };
        let answer = (self.model)(&ask);
        self.calls.push(ask);
        let usage = Usage {
            input_tokens: answer
                .input_tokens
                .unwrap_or(call.prompt.estimated_tokens()),
            output_tokens: self.output_tokens.min(call.max_output_tokens),
            ..Usage::default()
        };
        let outcome = match answer.result {
            Ok(text) => CallOutcome::Replied(Box::new(parse(text, usage))),
            Err(failure) => CallOutcome::CallFailed(failure),
        };
        UnderWay {
            due: open.working_since().plus_ms(answer.takes_ms),
            outcome: Some(outcome.into()),
        }
    }

    fn compose(&self, task: &Task) -> Prompt {
        let state = &self.state;
        let agent = task.agent();
        let mut parts = vec![
            state.roster[&agent].prompt.to_string(),
            task.assignment.objective.to_string(),
        ];
        parts.extend(state.owner_input.iter().map(|input| input.text.to_string()));
        for turn in &task.history {
            parts.extend(turn.reply.iter().map(|reply| reply.text.to_string()));
            parts.push(format!("{:?}", turn.notes));
        }
        if state.exchanges.is_nudged(&task.assignment.exchange) {
            parts.push("NUDGE".to_owned());
        }
        let rate = Money::from_dollars(10.0);
        let (provider, model) = state.provider_for(&agent);
        Prompt {
            afresh: false,
            messages: vec![Message::new(Speaker::User, parts.join("\n"))],
            opening: task.assignment.objective.clone(),
            closing: Text::default(),
            shown: Vec::new(),
            cut: Vec::new(),
            model: Model {
                native_tools: self.native_tools && task.builds(),
                acting: Acting::Text,
                effort: None,
                sees_images: false,
                provider: provider.clone(),
                name: model.unwrap_or("scripted").into(),
                context_tokens: 100_000,
                max_output_tokens: MAX_OUTPUT_TOKENS,
                price: Some(Price {
                    input: rate,
                    cached_input: rate,
                    output: rate,
                }),
            },
        }
    }
}

fn parse(text: String, usage: Usage) -> Reply {
    let parsed = reply::parse(&text, Finish::Complete);
    Reply {
        text: text.into(),
        finish: Finish::Complete,
        usage,
        blocks: parsed.blocks,
        tool_use: None,
        prose: parsed.prose.into(),
        faults: parsed.faults.into_iter().map(Into::into).collect(),
    }
}
