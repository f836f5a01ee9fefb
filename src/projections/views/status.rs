//! A run at one moment. Throughout, `live` says whether a process is working on it.

use schemars::JsonSchema;
use serde::Serialize;

pub use crate::events::backlog::RequirementStatus;
use crate::events::settings::Budget;
use crate::events::{AgentName, CommitId, Gate, Purpose, RunId, Seq, StageId, Status, Text, Time};
use crate::kernel::{Number, Posting, Progress, State, Task};
use crate::projections::words;
use crate::text::{duration, list};

/// How a run stands: its facts, and the phrases that say them to a person.
#[derive(Serialize)]
pub struct RunStatus {
    pub facts: Facts,
    /// See [`label`].
    pub label: String,
    /// The requirements, counted by status.
    pub tally: Option<String>,
    pub title: String,
    pub stage_counts: Option<String>,
    pub pending: Vec<StageId>,
    pub pause: Option<String>,
    pub loop_summary: Option<String>,
    pub metric: Option<String>,
    pub proof: Option<String>,
    /// The command with which the owner can try the result.
    pub how_to_run: Option<String>,
    /// What qa said as it accepted the work.
    pub caveats: Option<String>,
    pub spent: String,
    pub head: Option<String>,
    pub as_of: String,
    pub next_step: String,
}

/// What `clk status --json` prints. Scripts rely on its names and their order.
#[derive(Serialize, JsonSchema)]
pub struct Facts {
    pub run: RunId,
    /// How the run ended, or what it is doing. A later undo shows in `cause` and `stages`.
    pub status: String,
    pub live: bool,
    pub cause: Option<String>,
    pub exit_code: Option<u8>,
    pub dry_run: bool,
    pub idea: Text,
    /// Set while a task is live.
    pub phase: Option<&'static str>,
    pub seq: Seq,
    pub started: String,
    pub at: String,
    pub stages: Vec<StageStatus>,
    pub tasks: Vec<TaskStatus>,
    pub paused_until: Option<String>,
    pub iterations: u32,
    pub best_metric: Option<f64>,
    pub gate: Option<Gate>,
    pub spent: Spent,
    pub budget: Budget,
    pub branch: String,
    pub head: CommitId,
    pub questions: Vec<Question>,
    pub requirements: Vec<RequirementStatus>,
}

pub fn requirements(state: &State) -> Vec<RequirementStatus> {
    let standings = state.standings().into_iter();
    let statuses = standings.map(|standing| RequirementStatus {
        id: standing.requirement.id.clone(),
        text: standing.requirement.text.clone(),
        status: standing.status,
    });
    statuses.collect()
}

pub fn questions(state: &State) -> Vec<Question> {
    let questions = open_questions(state).map(|posting| Question {
        from: posting.post.author.clone(),
        text: posting.post.draft.body.clone(),
    });
    questions.collect()
}

/// How far a stage of the workflow has come.
#[derive(Serialize, JsonSchema)]
pub struct StageStatus {
    pub id: StageId,
    pub agent: AgentName,
    pub progress: &'static str,
}

/// A task that has begun and not ended.
#[derive(Serialize, JsonSchema)]
pub struct TaskStatus {
    pub stage: StageId,
    pub attempt: u32,
    pub agent: Option<AgentName>,
    pub waits_on: String,
}

/// What the whole run has used. The cost is in dollars.
#[derive(Serialize, JsonSchema)]
pub struct Spent {
    pub calls: u32,
    pub tokens: u64,
    pub cost: f64,
    pub unpriced_calls: u32,
    pub time_s: u64,
}

/// A question that the owner has not answered.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Question {
    pub from: AgentName,
    pub text: Text,
}

impl RunStatus {
    pub fn of(state: &State, live: bool) -> Self {
        let pending = state
            .stages
            .unfinished()
            .filter(|stage| stage.progress == Progress::Pending)
            .map(|stage| stage.spec.id.clone());
        let goal = words::goal(&state.settings);
        let head = format!("{} on {}", state.head.short(), words::branch(&state.branch));
        Self {
            facts: Facts::of(state, live),
            label: label(state, live),
            tally: words::tally(state),
            title: words::title(state),
            stage_counts: stage_counts(state),
            pending: pending.collect(),
            pause: paused_until(state).map(|until| format!("until {}", words::date(until))),
            loop_summary: state.refinement.summary(&state.settings),
            metric: state
                .refinement
                .best()
                .map(|best| format!("{} ({goal})", Number(best))),
            proof: state.gate.pinned.is_some().then(|| words::proof(state)),
            how_to_run: state.proof.run_command.as_deref().map(words::first_line),
            caveats: state
                .reviews
                .standing_caveats()
                .map(|words| words::first_line(words)),
            spent: words::spent(state),
            head: state.repo_baseline.is_some().then_some(head),
            as_of: format!("event {}, {}", state.seq, words::date(state.now)),
            next_step: next_step(state, live),
        }
    }
}

impl Facts {
    pub fn of(state: &State, live: bool) -> Self {
        let stages = state.stages.all().iter().map(|stage| StageStatus {
            id: stage.spec.id.clone(),
            agent: stage.spec.agent.clone(),
            progress: stage.progress.name(),
        });
        let tasks = state.tasks.values().map(|task| TaskStatus {
            stage: task.id().stage.clone(),
            attempt: task.id().attempt,
            agent: task.assignment.agent.clone(),
            waits_on: waits_on(task, state),
        });
        let total = &state.spending.total;
        Self {
            run: state.run.clone(),
            status: status_name(state, live),
            live,
            cause: end_cause(state),
            exit_code: state.ended().map(|end| end.status.exit_code()),
            dry_run: state.dry_run,
            idea: state.idea.statement.clone(),
            phase: (!state.tasks.is_empty()).then(|| state.phase.name()),
            seq: state.seq,
            started: state.started.to_string(),
            at: state.now.to_string(),
            stages: stages.collect(),
            tasks: tasks.collect(),
            paused_until: paused_until(state).map(|until| until.to_string()),
            iterations: state.refinement.iterations(),
            best_metric: state.refinement.best(),
            gate: state.gate.pinned.clone(),
            spent: Spent {
                calls: total.calls,
                tokens: total.tokens,
                cost: total.cost.dollars(),
                unpriced_calls: total.unpriced,
                time_s: state.spending.active_ms / 1000,
            },
            budget: state.settings.budget.clone(),
            branch: words::branch(&state.branch).to_owned(),
            head: state.head.clone(),
            questions: questions(state),
            requirements: requirements(state),
        }
    }
}

/// How the run stands, for a headline: `running`, `crashed`, `done`, `done, then undone`.
pub fn label(state: &State, live: bool) -> String {
    let name = status_name(state, live);
    if state.is_undone_since_its_end() {
        format!("{name}, then undone")
    } else {
        name
    }
}

fn status_name(state: &State, live: bool) -> String {
    let is_running = live && state.ended().is_none();
    match state.status() {
        Some(_) if is_running => "stopping".to_owned(),
        Some(status) => status.to_string(),
        None if !is_running => "crashed".to_owned(),
        None if paused_until(state).is_some() => "paused".to_owned(),
        None => "running".to_owned(),
    }
}

/// Why the run ended, if it has. An undo since then is named, as the cause may no longer hold.
pub fn end_cause(state: &State) -> Option<String> {
    let cause = &state.ended()?.cause;
    if state.is_undone_since_its_end() {
        return Some(format!(
            "the owner took work back after the run ended; before that, {cause}"
        ));
    }
    Some(cause.to_string())
}

/// The command to run next, and why.
pub fn next_step(state: &State, live: bool) -> String {
    let run = &state.run;
    if live && state.ended().is_none() {
        return "steer it with `clk say \"...\"`, or end it with `clk stop`".to_owned();
    }
    let Some(status) = state.status() else {
        return "`clk resume` goes on from the last event".to_owned();
    };
    let step: &str = match status {
        Status::Done if state.proves() => &format!(
            "`clk verify {run}` runs the checks again; `clk replay {run}` shows how it went"
        ),
        Status::Done => &format!("`clk replay {run}` shows how it went"),
        Status::DryRun => "choose a model with `clk configure`, then `clk run \"IDEA\"` builds it",
        Status::Failed => &format!(
            "`clk replay {run}` has the evidence; \
             to go on, `clk say \"...\"` and `clk resume`, or `clk resume` with a changed flag"
        ),
        Status::Unverified if state.proves() => {
            "check the work, or give a check with `clk say \"CHECK: R1 CMD\"`, then `clk resume`"
        }
        Status::Unverified => "check the work, or give it a gate: `clk resume --validate CMD`",
        Status::Misconfigured => "mend the setting and start again; `clk configure` shows them all",
        Status::Planned => "`clk run` carries out the plan",
        Status::Interrupted => "mend the cause, then `clk resume`",
        Status::LoopDetected => {
            "give a hint with `clk say \"...\"`, then sign off with `clk resume`"
        }
        Status::BudgetSpent => &format!("`clk resume` with a higher {}", budget_flags(state)),
        Status::Stopped => "`clk resume` goes on from here",
    };
    step.to_owned()
}

/// The flags of the limits that are set.
fn budget_flags(state: &State) -> String {
    let budget = &state.settings.budget;
    let flags = [
        budget.max_tokens.map(|_| "--max-tokens"),
        budget.max_cost.map(|_| "--max-cost"),
        budget.max_time_s.map(|_| "--max-time"),
    ];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    flags.join(" or ")
}

/// The questions put to the owner since the owner last spoke.
pub fn open_questions(state: &State) -> impl Iterator<Item = &Posting> {
    let spoke_at = state.owner_input.last().map_or(Seq(0), |input| input.seq);
    state.blackboard.postings.iter().filter(move |posting| {
        posting.seq > spoke_at && posting.is_for_owner() && posting.is_open_question()
    })
}

/// `3 of 5 accepted, 1 running, 1 pending`, unless the run has no stages.
pub fn stage_counts(state: &State) -> Option<String> {
    let all = state.stages.all().len();
    if all == 0 {
        return None;
    }
    let accepted = all - state.stages.unfinished().len();
    let mut counts = vec![format!("{accepted} of {all} accepted")];
    for progress in [
        Progress::Running,
        Progress::Recovering,
        Progress::Failed,
        Progress::Pending,
    ] {
        // By name, since an abandoned stage is also called failed.
        let unfinished = state.stages.unfinished();
        let number = unfinished
            .filter(|stage| stage.progress.name() == progress.name())
            .count();
        if number > 0 {
            counts.push(format!("{number} {}", stage_word(state, progress)));
        }
    }
    Some(list(counts))
}

/// What to call a stage's progress. Nothing is running in a run that has ended.
pub fn stage_word(state: &State, progress: Progress) -> &'static str {
    if progress == Progress::Running && state.ended().is_some() {
        "interrupted"
    } else {
        progress.name()
    }
}

/// When the first call is due, if every open request is a call that waits.
fn paused_until(state: &State) -> Option<Time> {
    let first_due = state
        .open_requests()
        .map(|open| open.working_since())
        .min()?;
    (first_due > state.now).then_some(first_due)
}

fn waits_on(task: &Task, state: &State) -> String {
    let Some(open) = &task.open else {
        return why_no_request(task, state).to_owned();
    };
    let activity = words::activity(&open.effect);
    let since = open.working_since();
    let clock = words::clock(since);
    if since > state.now {
        let wait = duration(since.ms_since(open.at));
        format!("waiting {wait}, until {clock} UTC, before {activity}")
    } else {
        format!("{activity} since {clock} UTC")
    }
}

fn why_no_request(task: &Task, state: &State) -> &'static str {
    let answers_it = |other: &Task| match other.purpose() {
        Purpose::Answer { asker, .. } => asker == task.id(),
        _ => false,
    };
    if state.tasks.values().any(answers_it) {
        "waiting for an answer"
    } else if state.ended().is_none() && state.open_requests().next().is_some() {
        "waiting for its turn"
    } else {
        "between steps"
    }
}
