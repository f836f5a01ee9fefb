//! Phrases that several projections share, so that one fact reads the same everywhere.

use std::fmt::Display;

use crate::events::settings::Goal;
use crate::events::{
    ApplierRequest, Call, Change, CommandKind, CommitterRequest, Effect, GateSource, Money, Origin,
    Prompt, ProofStatus, RefName, Remedy, ReworkCause, Settings, Speaker, StageId, Text, Time,
    Trip, USUAL_SHELF,
};
use crate::kernel::{KeptFrom, Number, Spend, State};
use crate::text::{count, duration, headline, list, printable};

pub const DRY_RUN: &str = "Dry run: no model is called, and the files are stubs.";

pub const HOW_TO_ANSWER: &str = "Answer with `clk say \"...\"`.";

/// The first line of recorded text, shortened and safe to print.
pub fn first_line(text: &str) -> String {
    headline(&printable(text), 200)
}

/// Later lines are indented, so that recorded text cannot pass for an entry of its own.
pub fn hanging_indent(text: &str, indent: usize) -> String {
    let text = printable(text);
    let text = text.trim();
    if text.contains('\n') {
        text.replace('\n', &format!("\n{:indent$}", ""))
    } else {
        text.to_owned()
    }
}

/// `a, b, c and 12 more`.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named = list(items.by_ref().take(8));
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// `1,234,567`.
pub fn with_commas(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

/// `950`, `12.3k`, `1.20M`.
pub fn short_number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..100_000 => format!("{:.1}k", number as f64 / 1e3),
        100_000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.2}M", number as f64 / 1e6),
    }
}

/// `0:07`, `12:30`, `1:02:03`.
pub fn stopwatch(ms: u64) -> String {
    match ms / 1000 {
        s @ 0..3600 => format!("{}:{:02}", s / 60, s % 60),
        s => format!("{}:{:02}:{:02}", s / 3600, s % 3600 / 60, s % 60),
    }
}

/// The time of day in UTC: `14:05:09`.
pub fn clock(at: Time) -> String {
    let seconds = at.0 / 1000;
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}

pub fn date(at: Time) -> String {
    at.timestamp().strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// The run's idea in one line.
pub fn title(state: &State) -> String {
    let idea = &state.idea;
    if idea.title.is_empty() {
        first_line(&idea.statement)
    } else {
        first_line(&idea.title)
    }
}

pub fn branch(name: &RefName) -> &str {
    name.strip_prefix("refs/heads/").unwrap_or(name)
}

pub fn spend(spend: &Spend) -> String {
    format!(
        "{}, {}, {}",
        count(spend.calls, "call"),
        count(with_commas(spend.tokens), "token"),
        spend.cost_text()
    )
}

/// For a cell that is headed "cost".
pub fn cost(spend: &Spend) -> String {
    spend.cost_text().trim_start_matches("cost ").to_owned()
}

/// The limits that are set, if any is.
pub fn budget(settings: &Settings) -> Option<String> {
    let budget = &settings.budget;
    let mut limits = Vec::new();
    if let Some(tokens) = budget.max_tokens {
        limits.push(count(with_commas(tokens), "token"));
    }
    if let Some(dollars) = budget.max_cost {
        limits.push(Money::from_dollars(dollars).to_string());
    }
    limits.extend(budget.max_time_s.map(seconds));
    (!limits.is_empty()).then(|| list(limits))
}

/// What the run has spent, against its budget.
pub fn spent(state: &State) -> String {
    let spending = &state.spending;
    let mut text = format!(
        "{}, {}",
        spend(&spending.total),
        duration(spending.active_ms)
    );
    if let Some(budget) = budget(&state.settings) {
        text += &format!(" (budget: {budget})");
    }
    text
}

pub fn seconds(seconds: u64) -> String {
    duration(seconds.saturating_mul(1000))
}

pub fn limits(settings: &Settings) -> String {
    let watchdog = &settings.watchdog;
    let watch = if watchdog.enabled {
        format!(
            "the watchdog allows {}, and {} or {} without progress",
            count(watchdog.catch_budget, "idle turn"),
            count(watchdog.max_turns, "turn"),
            seconds(watchdog.exchange_limit_s)
        )
    } else {
        "the watchdog is off".to_owned()
    };
    format!(
        "budget: {}\nlimits: {}, {} at once; {watch}",
        budget(settings).as_deref().unwrap_or("none"),
        most_iterations(settings).map_or("iterations until the budget ends".to_owned(), |most| {
            count(most, "iteration")
        }),
        count(settings.workflow.max_parallel, "stage")
    )
}

/// `None` for a loop that goes on until its budget ends.
pub fn most_iterations(settings: &Settings) -> Option<u32> {
    (!settings.loops.until_budget).then_some(settings.max_iterations)
}

pub fn goal(settings: &Settings) -> &'static str {
    if settings.metric.goal == Some(Goal::Maximize) {
        "higher is better"
    } else {
        "lower is better"
    }
}

pub fn gate_source(source: GateSource) -> &'static str {
    match source {
        GateSource::Owner => "set by the owner",
        GateSource::Project => "the project's own tests",
        GateSource::Chief => "proposed by the chief",
    }
}

/// `3 requirements: 2 proven, 1 unmet`. `None` if the run has none.
pub fn tally(state: &State) -> Option<String> {
    let statuses: Vec<_> = state
        .standings()
        .iter()
        .map(|standing| standing.status)
        .collect();
    let tally = tally_of(&statuses)?;
    Some(match state.proof.withdrawn.len() {
        0 => tally,
        withdrawn => format!("{tally} ({withdrawn} more withdrawn)"),
    })
}

pub fn tally_of(statuses: &[ProofStatus]) -> Option<String> {
    let counts = ProofStatus::ALL.into_iter().filter_map(|wanted| {
        let number = statuses.iter().filter(|status| **status == wanted).count();
        (number > 0).then(|| format!("{number} {}", wanted.name()))
    });
    (!statuses.is_empty())
        .then(|| format!("{}: {}", count(statuses.len(), "requirement"), list(counts)))
}

/// Puts the tally before `cause`, if the run has one.
pub fn lead_with_tally(state: &State, cause: &str) -> String {
    match tally(state) {
        Some(tally) => format!("{tally}; {cause}"),
        None => cause.to_owned(),
    }
}

/// What the gate says about the tree as it stands.
pub fn proof(state: &State) -> String {
    let Some(gate) = &state.gate.pinned else {
        if state.proves() {
            return "the requirements' checks alone, since no test suite was found".to_owned();
        }
        return "none; the run has no gate".to_owned();
    };
    match state.gate.result_on(&state.tree) {
        Some(result) => {
            let commit = result.commit.short();
            format!("{}, on commit {commit}", first_line(&result.summary))
        }
        None => {
            let command = first_line(&gate.command);
            format!("none yet; `{command}` has not run on this tree")
        }
    }
}

/// Broken limits, the protected files that agents were allowed to change, the plans that were dropped, and what
/// became of the files that both the owner and an agent changed.
pub fn concessions(state: &State) -> Vec<String> {
    let broken = state.refinement.broken_limits();
    let broken =
        broken.map(|(limit, value)| format!("`{}`, with {}", first_line(limit), Number(*value)));
    let lists = [
        ("The work that stands breaks a limit", short_list(broken)),
        (
            "Protected files released by the owner",
            short_list(&state.settings.gate.allow),
        ),
        (
            "Protected files released by the chief",
            short_list(&state.gate.released),
        ),
        (
            "Stages dropped or given another validation",
            short_list(&state.stages.replaced),
        ),
        (
            "Your uncommitted versions, saved in commits on the run's branch",
            short_list(
                state
                    .keepsakes
                    .saved
                    .iter()
                    .map(|(path, commit)| format!("{} ({})", first_line(path), commit.short())),
            ),
        ),
        (
            "Rejected work may remain in these files, since you had changed them too",
            short_list(
                state
                    .keepsakes
                    .unreverted
                    .iter()
                    .map(|path| first_line(path)),
            ),
        ),
    ];
    let lists = lists.iter().filter(|(_, items)| !items.is_empty());
    let lines = lists.map(|(what, items)| format!("{what}: {items}"));
    lines.chain(kept_items(state)).collect()
}

/// What is no longer in the project and in no commit, with the way back.
fn kept_items(state: &State) -> Vec<String> {
    const MOST_NAMED: usize = 20;
    let baseline = state.repo_baseline.as_ref();
    let shelf = baseline.and_then(|baseline| baseline.shelf.as_deref());
    let shelf = printable(shelf.unwrap_or(USUAL_SHELF));
    let mut kept: Vec<_> = state.keepsakes.kept.iter().collect();
    kept.sort_by_key(|(_, kept)| (kept.source != KeptFrom::Owner, kept.path.as_path()));
    let named = kept.iter().take(MOST_NAMED).map(|(id, kept)| {
        let name = kept.path.as_path().file_name().unwrap_or_default();
        let place = format!("{shelf}/{id}/{}", first_line(&name.to_string_lossy()));
        let path = first_line(&kept.path.to_string());
        match kept.source {
            KeptFrom::Owner => format!("{path} was replaced or removed, and is kept as {place}"),
            KeptFrom::AcceptedWork => format!("{path} as the best work left it is kept as {place}"),
            KeptFrom::RevertedWork => format!("A reverted attempt's {path} is kept as {place}"),
        }
    });
    let mut lines: Vec<_> = named.collect();
    if kept.len() > MOST_NAMED {
        let more = kept.len() - MOST_NAMED;
        lines.push(format!(
            "{more} more are kept in {shelf}; `clk replay {} --json` has their paths",
            state.run
        ));
    }
    lines
}

/// The workflow that has just been adopted.
pub fn adopted_workflow(origin: Origin, state: &State) -> String {
    let workflow = state.stages.workflow.as_ref();
    let name = first_line(workflow.map_or("", |workflow| &workflow.name));
    let all = state.stages.all();
    let names = all
        .iter()
        .map(|stage| format!("{} ({})", stage.spec.id, stage.spec.agent));
    let stages = format!("{}: {}", count(all.len(), "stage"), short_list(names));
    match origin {
        Origin::Chief => format!("the chief's workflow {name}, {stages}"),
        Origin::Owner => format!("the owner's workflow {name}, {stages}"),
        Origin::Bundled => {
            format!("the bundled workflow, because the chief gave no usable one; {stages}")
        }
    }
}

pub fn trip(trip: &Trip) -> String {
    format!(
        "loop detected in {} ({}): {}",
        trip.exchange.0, trip.rule, trip.evidence
    )
}

pub fn trip_with_remedy(tripped: &Trip) -> String {
    format!("{}\n{}", trip(tripped), remedy(tripped.remedy))
}

pub fn rework_cause(cause: ReworkCause, state: &State) -> &'static str {
    match cause {
        ReworkCause::Gate if state.proves() => "the work falls short",
        ReworkCause::Gate => "the gate fails",
        ReworkCause::Veto => "qa sent the work back",
        ReworkCause::Owner => "the owner asked for more",
    }
}

/// What the run does, now that `call` has met its provider's usage limit.
pub fn usage_pause(call: &Call, state: &State) -> String {
    let provider = &call.prompt.model.provider;
    let reset = state.availability.limited.get(provider);
    let until = date(reset.copied().unwrap_or(state.now));
    let (next, _) = state.provider_for(&call.agent);
    if next == provider {
        format!("{provider} is at its usage limit; pausing until {until}")
    } else {
        format!("{provider} is at its usage limit until {until}; turning to {next}")
    }
}

fn remedy(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::Park => {
            "The work is set aside, and a stage gets one recovery. Steer it with `clk say \"...\"`."
        }
        Remedy::Abandon => {
            "The work is parked for you. Give a hint with `clk say \"...\"`, then run `clk resume`."
        }
        Remedy::Halt => {
            "The run halts. Give a hint with `clk say \"...\"`, then sign off with `clk resume`."
        }
    }
}

/// `None` if the scan found nothing.
pub fn overdue(stages: &[StageId], owner_input: &[Text]) -> Option<String> {
    let mut found = Vec::new();
    if !stages.is_empty() {
        found.push(format!("ready but not started: {}", short_list(stages)));
    }
    for text in owner_input {
        found.push(format!("no agent has answered \"{}\"", first_line(text)));
    }
    (!found.is_empty()).then(|| found.join("; "))
}

pub fn paths(changes: &[Change]) -> String {
    short_list(changes.iter().map(|change| match change.after {
        Some(_) => change.path.to_string(),
        None => format!("{} (deleted)", change.path),
    }))
}

pub fn command_kind(kind: CommandKind) -> &'static str {
    match kind {
        CommandKind::Work => "command",
        CommandKind::Validation => "check",
        CommandKind::Gate => "gate",
        CommandKind::Metric => "metric",
        CommandKind::Setup => "set-up",
    }
}

/// What a request is doing while it is open.
pub fn activity(effect: &Effect) -> String {
    match effect {
        Effect::Compose => "composing a prompt".to_owned(),
        Effect::Call(call) => format!("asking {}", model(&call.prompt)),
        Effect::Applier(request) => applier_activity(request),
        Effect::Committer(request) => committer_activity(request),
        Effect::Approve(request) => {
            let command = command(request.kind, &request.line);
            format!("waiting for the owner to approve {command}")
        }
    }
}

fn applier_activity(request: &ApplierRequest) -> String {
    match request {
        ApplierRequest::FindTestCommand => "looking for the test command".to_owned(),
        ApplierRequest::Read { path, .. } => format!("reading {}", first_line(path)),
        ApplierRequest::Search { pattern, .. } => {
            format!("searching for `{}`", first_line(pattern))
        }
        ApplierRequest::Plan { actions } => {
            format!("checking {}", count(actions.len(), "file action"))
        }
        ApplierRequest::Write { changes, .. } => format!("writing {}", paths(changes)),
        ApplierRequest::Apply(_) => "applying what the command changed".to_owned(),
        ApplierRequest::Collect(_) => "collecting the provider's own edits".to_owned(),
        ApplierRequest::Compare { commit } => format!("comparing {} with the base", commit.short()),
        ApplierRequest::Snapshot => "noting the state of the tree".to_owned(),
        ApplierRequest::Run(run) => format!("running {}", command(run.kind, &run.line)),
    }
}

fn committer_activity(request: &CommitterRequest) -> String {
    match request {
        CommitterRequest::Survey => "getting the repository ready".to_owned(),
        CommitterRequest::Commit { changes, .. } => format!("committing {}", paths(changes)),
        CommitterRequest::Revert { changes, .. } => {
            format!("reverting {}", count(changes.len(), "file"))
        }
        CommitterRequest::CutWorktree { from } => {
            format!("cutting a worktree from {}", from.short())
        }
        CommitterRequest::CatchUp { .. } => "merging with what has landed".to_owned(),
        CommitterRequest::Land { changes, .. } => format!("landing {}", paths(changes)),
        CommitterRequest::RemoveWorktree => "removing its worktree".to_owned(),
    }
}

fn command(kind: CommandKind, line: &str) -> String {
    format!("the {} `{}`", command_kind(kind), first_line(line))
}

pub fn model(prompt: &Prompt) -> String {
    let provider = &*prompt.model.provider;
    let name = &*prompt.model.name;
    if name.is_empty() || name == provider {
        provider.to_owned()
    } else {
        format!("{provider}/{name}")
    }
}

/// A prompt as one text.
pub fn transcript(prompt: &Prompt) -> String {
    let parts = prompt.messages.iter().map(|message| {
        let speaker = match message.role {
            Speaker::System => "system",
            Speaker::User => "user",
            Speaker::Assistant => "assistant",
        };
        format!("=== {speaker} ===\n{}", message.as_text())
    });
    let messages = parts.collect::<Vec<_>>().join("\n\n");
    format!("{messages}{}\n", prompt.closing)
}

/// Lines of cells in aligned columns. The last cell is not padded.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}
