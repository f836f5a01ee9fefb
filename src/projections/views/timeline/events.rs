//! The words for each kind of event.

use super::line::Level::{Alert, Detail, Info, Notice};
use super::line::Message;
use super::{outcomes, proof};
use crate::events::{
    AgentName, ApplierRequest, Assignment, Effect, Ending, Event, FailureReason, Origin, Post,
    Purpose, ReplyPlan, Resumption, Retry, RunEnd, StopWhen, Text, WatchdogVerdict,
};
use crate::kernel::State;
use crate::projections::tracker::TaskRecord;
use crate::projections::words::{self, first_line, short_list};
use crate::text::{count, duration};

/// `record` is that of the event's task.
pub fn describe(event: &Event, state: &State, record: Option<&TaskRecord>) -> Message {
    match event {
        Event::RunStarted(_) => {
            let title = words::title(state);
            let terms = provider_and_limits(state);
            Info.says(format!("run {} started: {title}\n{terms}", state.run))
        }
        Event::Resumed { how, .. } => resumed(*how, state),
        Event::Forked { run, branch } => {
            let branch = words::branch(branch);
            Notice.says(format!("forked as run {run}, on branch {branch}"))
        }
        Event::Halted(end) => {
            let cause = first_line(&end.cause);
            Detail.says(format!(
                "calling off the work, to end as {}: {cause}",
                end.status
            ))
        }
        Event::RunEnded(end) => run_ended(end),

        Event::OwnerSaid { text } => Notice.says(format!("the owner says: {}", first_line(text))),
        Event::StopOrdered(StopWhen::Now) => Notice.says("the owner ordered a stop"),
        Event::StopOrdered(StopWhen::AfterStep) => {
            Notice.says("the owner ordered a stop after this step")
        }
        Event::UndoOrdered { task } => Detail.says(format!("the owner ordered an undo of {task}")),
        Event::Undone { task, update } => {
            Notice.says(format!("the owner undid {task} in {}", update.head.short()))
        }

        Event::Requested { effect, .. } => requested(effect, state),
        Event::Completed { outcome, .. } => outcomes::describe(outcome, state, record),
        Event::Cancelled { id } => match record.and_then(TaskRecord::effect) {
            Some(effect) => Info.says(format!("cancelled: {}", words::activity(effect))),
            None => Info.says(format!("cancelled: {id}")),
        },

        Event::TaskStarted(assignment) => task_started(assignment, state),
        Event::StepsPlanned { plan, .. } => steps_planned(plan),
        Event::RetryOrdered { retry, .. } => retry_ordered(retry, state, record),
        Event::Ruled { refusals, .. } => ruled(refusals),
        Event::TurnEnded { ending: None, .. } => Detail.says("the turn is over; asking again"),
        Event::TurnEnded { .. } => Detail.says("the last turn is over"),
        Event::TaskAborted { details, .. } => {
            Detail.says(format!("the task cannot go on: {}", first_line(details)))
        }
        Event::TaskEnded { ending, .. } => task_ended(ending, record.map(TaskRecord::purpose)),

        Event::RoleCast { role, .. } if role.role.is_empty() => {
            Info.says(format!("cast {}", role.name))
        }
        Event::RoleCast { role, .. } => {
            Info.says(format!("cast {}: {}", role.name, first_line(&role.role)))
        }
        Event::WorkflowAdopted { origin, .. } => {
            let level = match origin {
                Origin::Bundled => Notice,
                Origin::Chief | Origin::Owner => Info,
            };
            level.says(format!("using {}", words::adopted_workflow(*origin, state)))
        }
        Event::BriefWritten { .. } => Info.says("the product brief is written"),
        Event::Decided { decision, .. } => Info.says(format!("decided: {}", first_line(decision))),
        Event::GatePinned(gate) => {
            let command = first_line(&gate.command);
            let source = words::gate_source(gate.source);
            Info.says(format!("the gate is `{command}` ({source})"))
        }
        Event::Released { globs } => {
            let globs = short_list(globs);
            Notice.says(format!("the chief released protected files: {globs}"))
        }
        Event::Posted(post) => posted(post),
        Event::ReworkOrdered { cause, stage } => {
            let cause = words::rework_cause(*cause, state);
            Notice.says(format!(
                "{cause}, so {} gets stage {}",
                stage.agent, stage.id
            ))
        }

        Event::RequirementAdded(added) => Info.says(format!(
            "requirement {}: {}",
            added.id,
            first_line(&added.text)
        )),
        Event::RequirementWithdrawn { id } => Notice.says(format!("the owner withdrew {id}")),
        Event::OwnerHeeded { .. } => Detail.says("the requirements are as the owner said"),
        Event::Specified(specification) => proof::specified(specification),
        Event::GateProposed {
            refusal: Some(why), ..
        } => Notice.says(first_line(why)),
        Event::GateProposed { command, .. } => Info.says(format!(
            "the chief's gate `{}` is one more check",
            first_line(command)
        )),
        Event::Disputed {
            requirement,
            reason,
            ..
        } => Notice.says(format!(
            "disputes the check of {requirement}: {}",
            first_line(reason)
        )),
        Event::TestsReleased(release) => {
            let (path, reason) = (first_line(&release.path), first_line(&release.reason));
            Notice.says(format!("qa released the old tests in {path}: {reason}"))
        }
        Event::FoundUnmet {
            requirement,
            reason,
        } => Notice.says(format!(
            "qa finds {requirement} unmet: {}",
            first_line(reason)
        )),
        Event::HeldBackShown { paths } => {
            Info.says(format!("no longer held back: {}", short_list(paths)))
        }
        Event::Assessed(assessment) => proof::assessed(assessment),
        Event::Probed(result) => proof::probed(result),
        Event::RunCommandGiven { command } => Detail.says(format!(
            "the result is to be run with `{}`",
            first_line(command)
        )),
        Event::DeadlineReached => Detail.says("a deadline has passed"),
        Event::Judged(verdict) => judged(verdict),

        Event::ActorRestarted { actor, reason, .. } => {
            Notice.says(format!("restarted {actor}: {}", first_line(reason)))
        }
        Event::ErrorTraced {
            location, message, ..
        } => Alert.says(format!("[{location}] {message}")),
        Event::NotificationSent { of, .. } => {
            Detail.says(format!("the notification on event {of} was delivered"))
        }
    }
}

fn provider_and_limits(state: &State) -> String {
    let settings = &state.settings;
    let provider = &settings.default_provider;
    let provider = match &settings.model {
        _ if state.dry_run => words::DRY_RUN.to_owned(),
        Some(model) => format!("provider: {provider}, model {model}"),
        None => format!("provider: {provider}"),
    };
    format!("{provider}\n{}", words::limits(settings))
}

fn resumed(how: Resumption, state: &State) -> Message {
    let stages = state.stages.unfinished().map(|stage| &stage.spec.id);
    let other_tasks = state
        .tasks
        .values()
        .filter(|task| *task.purpose() != Purpose::Stage)
        .map(|task| &task.id().stage);
    let mut pending = short_list(stages.chain(other_tasks));
    if pending.is_empty() {
        pending += "no tasks";
    }
    let how = match how {
        Resumption::SignedOff => "resumed by the owner",
        Resumption::Continued => "continued",
    };
    let terms = provider_and_limits(state);
    Notice.says(format!(
        "run {} {how}; pending: {pending}\n{terms}",
        state.run
    ))
}

fn run_ended(end: &RunEnd) -> Message {
    let level = match end.status.exit_code() {
        0 => Info,
        _ => Alert,
    };
    level.says(format!(
        "run ended, {}: {}",
        end.status,
        first_line(&end.cause)
    ))
}

fn requested(effect: &Effect, state: &State) -> Message {
    let activity = words::activity(effect);
    match effect {
        Effect::Call(call) if let Some(until) = call.not_before => {
            let wait = duration(until.ms_since(state.now));
            let until = words::clock(until);
            Notice.says(format!(
                "waiting {wait}, until {until} UTC, before {activity}"
            ))
        }
        // A trial's result says it all, and there are many.
        Effect::Applier(ApplierRequest::Run(command)) if command.trial.is_some() => {
            Detail.says(activity)
        }
        Effect::Applier(ApplierRequest::Run(_)) => Info.says(activity),
        Effect::Approve(_) => Notice.says(activity),
        _ => Detail.says(activity),
    }
}

/// A kind of work that has no words of its own here reads as a stage does.
fn task_started(assignment: &Assignment, state: &State) -> Message {
    let objective = first_line(&assignment.objective);
    let attempt = assignment.task.attempt;
    match &assignment.purpose {
        Purpose::GateBaseline | Purpose::Baseline => Info.says("trying the gate before any work"),
        Purpose::Specify { requirements } => Info.says(format!(
            "writing the checks of {}",
            short_list(requirements)
        )),
        Purpose::Dispute { requirement } => {
            Info.says(format!("ruling on the check of {requirement}"))
        }
        Purpose::Cycle { index } => Info.says(format!("planning cycle {index}")),
        Purpose::Assess => Info.says("holding the work against the requirements"),
        Purpose::Probe if attempt == 1 => Info.says("looking for changes that no test notices"),
        Purpose::MetricBaseline => Info.says("measuring the metric before any work"),
        Purpose::Cast => Info.says("casting the team and planning the work"),
        Purpose::Recovery { of } => Info.says(format!("looking for a way to recover {of}")),
        Purpose::Review => Info.says("reviewing the work"),
        Purpose::Iteration { index, .. } => match words::most_iterations(&state.settings) {
            Some(most) => Info.says(format!("iteration {index} of {most}")),
            None => Info.says(format!("iteration {index}")),
        },
        Purpose::Confirm => Info.says("measuring the whole gain anew"),
        Purpose::Answer { asker, .. } => Info.says(format!("answering a question from {asker}")),
        _ if assignment.agent.is_none() => Detail.says("started"),
        _ if attempt > 1 => Info.says(format!("attempt {attempt}: {objective}")),
        _ if objective.is_empty() => Info.says("started"),
        _ => Info.says(format!("started: {objective}")),
    }
}

fn task_ended(ending: &Ending, purpose: Option<&Purpose>) -> Message {
    let reason = first_line(ending.reason());
    match ending {
        Ending::Accepted(_) => match purpose {
            Some(
                Purpose::Survey
                | Purpose::GateBaseline
                | Purpose::Gate
                | Purpose::Answer { .. }
                | Purpose::AddTests
                | Purpose::Assess
                | Purpose::Confirm
                | Purpose::Probe,
            ) => Detail.says(reason),
            Some(Purpose::Iteration { .. }) => Info.says(format!("kept: {reason}")),
            Some(Purpose::Stage) => Info.says(format!("accepted: {reason}")),
            _ => Info.says(reason),
        },
        Ending::Failed(failure, _) => match purpose {
            Some(Purpose::GateBaseline) => Detail.says(reason),
            Some(Purpose::Iteration { .. }) => Info.says(format!("not kept: {reason}")),
            _ => task_failed(*failure, reason),
        },
    }
}

fn task_failed(failure: FailureReason, reason: String) -> Message {
    match failure {
        FailureReason::Parked => Notice.says("parked by the watchdog"),
        FailureReason::Veto => Notice.says(format!("sent the work back: {reason}")),
        FailureReason::Dropped => Info.says(format!("dropped: {reason}")),
        FailureReason::Blocked => Notice.says(reason),
        _ => Notice.says(format!("failed: {reason}")),
    }
}

fn steps_planned(plan: &ReplyPlan) -> Message {
    let objections = plan.faults.iter().chain(&plan.refusals);
    let lines: Vec<_> = objections
        .map(|why| format!("rejected: {}", first_line(why)))
        .collect();
    if lines.is_empty() {
        let steps = count(plan.steps.len(), "step");
        return Detail.says(format!("the reply will be carried out in {steps}"));
    }
    Notice.says(lines.join("\n"))
}

fn retry_ordered(retry: &Retry, state: &State, record: Option<&TaskRecord>) -> Message {
    match retry {
        Retry::AfterReset { .. } if let Some(call) = record.and_then(TaskRecord::call) => {
            Notice.says(words::usage_pause(call, state))
        }
        Retry::WithSmallerPrompt => Detail.says("the call will be made again, with less context"),
        _ => Detail.says("the call will be made again"),
    }
}

fn ruled(refusals: &[Text]) -> Message {
    if refusals.is_empty() {
        return Detail.says("nothing was refused");
    }
    let refusals: Vec<_> = refusals.iter().map(|refusal| first_line(refusal)).collect();
    Notice.says(format!("sent back: {}", refusals.join("\n")))
}

fn posted(post: &Post) -> Message {
    let draft = &post.draft;
    let body = first_line(&draft.body);
    match draft.to.as_ref().filter(|_| draft.is_question()) {
        Some(to) if *to == AgentName::owner() => {
            Alert.says(format!("asks you: {body}\n{}", words::HOW_TO_ANSWER))
        }
        Some(to) => Info.says(format!("asks {to}: {body}")),
        None => Info.says(format!("posted ({}): {body}", first_line(&draft.kind))),
    }
}

fn judged(verdict: &WatchdogVerdict) -> Message {
    match verdict {
        WatchdogVerdict::Nudge(_) => Notice.says("nudged: one more idle turn trips the watchdog"),
        WatchdogVerdict::Trip(trip) => Alert.says(words::trip_with_remedy(trip)),
        WatchdogVerdict::Overdue {
            stages,
            owner_input,
        } => match words::overdue(stages, owner_input) {
            Some(found) => Notice.says(format!("overdue: {found}")),
            None => Detail.says("the hourly scan found nothing overdue"),
        },
    }
}
