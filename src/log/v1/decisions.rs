//! What the release that wrote format 1 decided while it folded a log, and so never wrote down.
//! A frozen copy of its rules: never improve it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::measure;
use crate::events::{
    Action, ApplierOutcome, ApplierRequest, Assignment, Block, CallOutcome, Claim, Command,
    CommandKind, CommandReport, Effect, Envelope, Event, Failure, FailureKind, FailureReason,
    Outcome, ProviderName, Purpose, QaVerdict, Reply, ReplyPlan, Resumption, Retry, RunEnd,
    Settings, Signal, Status, Step, TaskId, Text, Time,
};

/// As much of a run's state as those decisions went by.
#[derive(Default)]
pub(super) struct OldFold {
    settings: Arc<Settings>,
    tasks: BTreeMap<TaskId, OldTask>,
    providers_that_answered: BTreeSet<ProviderName>,
}

struct OldTask {
    assignment: Assignment,
    request: Option<Effect>,
    failed_calls: u32,
    shrinks: u32,
}

impl OldFold {
    /// Fills in the event's measurements, and the decisions that it implied.
    pub(super) fn complete(&mut self, envelope: &mut Envelope) {
        match &mut envelope.event {
            Event::RunStarted(spec) => self.settings = spec.settings.clone(),
            Event::Resumed { how, settings, .. } => {
                self.settings = settings.clone();
                if *how == Resumption::SignedOff {
                    self.providers_that_answered.clear();
                }
                for task in self.tasks.values_mut() {
                    task.failed_calls = 0;
                }
            }
            Event::TaskStarted(assignment) => {
                let task = OldTask {
                    assignment: (**assignment).clone(),
                    request: None,
                    failed_calls: 0,
                    shrinks: 0,
                };
                self.tasks.insert(assignment.task.clone(), task);
            }
            Event::TaskEnded { task, .. } => {
                self.tasks.remove(task);
            }
            Event::Requested { id, effect } => {
                if let Effect::Applier(ApplierRequest::Write {
                    changes,
                    notes_files,
                }) = effect
                {
                    *notes_files = measure::notes_files(changes);
                }
                if let Some(task) = self.tasks.get_mut(&id.task) {
                    task.request = Some(effect.clone());
                }
            }
            Event::Completed { id, outcome } => {
                let decision = self.decide_on(&id.task, outcome, envelope.at);
                envelope.implied.extend(decision);
            }
            _ => {}
        }
    }

    fn decide_on(&mut self, id: &TaskId, outcome: &mut Outcome, now: Time) -> Option<Event> {
        let task = self.tasks.get_mut(id)?;
        let request = task.request.take()?;
        match (outcome, &request) {
            (Outcome::Agent(CallOutcome::Replied(reply)), Effect::Call(call)) => {
                let provider = call.prompt.model.provider.clone();
                self.providers_that_answered.insert(provider);
                task.failed_calls = 0;
                let max_files = self.settings.validation.max_files_per_batch;
                Some(Event::StepsPlanned {
                    task: id.clone(),
                    plan: Box::new(plan(reply, &task.assignment.purpose, max_files)),
                })
            }
            (Outcome::Agent(CallOutcome::CallFailed(failure)), Effect::Call(call)) => {
                let provider = &call.prompt.model.provider;
                let has_answered = self.providers_that_answered.contains(provider);
                Some(task.after_failed_call(provider, has_answered, failure, now, &self.settings))
            }
            (Outcome::Applier(ApplierOutcome::Ran(report)), _) => {
                let Some(command) = request.command() else {
                    report.measured.notes_files = measure::notes_files(&report.changes);
                    return None;
                };
                let metric_regex = self.settings.metric.regex.as_deref();
                report.measured = measure::measurements(command, report, metric_regex);
                let setup_failed = command.kind == CommandKind::Setup && !report.exit.is_success();
                setup_failed.then(|| task.after_failed_setup(command, report))
            }
            (Outcome::Broke { reason }, _) => {
                let is_measurement = task.assignment.agent.is_none();
                if is_measurement || matches!(request, Effect::Committer(_)) {
                    Some(halt(reason.clone()))
                } else {
                    Some(task.abort(FailureReason::Broke, reason.clone()))
                }
            }
            _ => None,
        }
    }
}

fn halt(cause: impl Into<Text>) -> Event {
    Event::Halted(RunEnd::new(Status::Interrupted, cause))
}

impl OldTask {
    fn abort(&self, reason: FailureReason, details: impl Into<Text>) -> Event {
        Event::TaskAborted {
            task: self.assignment.task.clone(),
            reason,
            details: details.into(),
        }
    }

    fn retry(&self, retry: Retry) -> Event {
        let task = self.assignment.task.clone();
        Event::RetryOrdered { task, retry }
    }

    fn after_failed_setup(&self, command: &Command, report: &CommandReport) -> Event {
        let mut cause = format!(
            "the worktree's set-up `{}` failed ({})",
            command.line, report.exit
        );
        if let Some(tests) = report.measured.tests {
            cause += &format!(": {} passed, {} failed", tests.passed, tests.failed);
        }
        for remark in &report.remarks {
            cause += &format!(". {remark}");
        }
        match self.assignment.purpose {
            Purpose::Iteration { .. } => halt(cause),
            _ => self.abort(FailureReason::Short, cause),
        }
    }

    fn after_failed_call(
        &mut self,
        provider: &ProviderName,
        has_answered: bool,
        failure: &Failure,
        now: Time,
        settings: &Settings,
    ) -> Event {
        let policy = &settings.provider_retry;
        let retries = match failure.kind {
            FailureKind::Setup => return halt(failure.message.clone()),
            FailureKind::Lost => return self.retry(Retry::AtOnce),
            FailureKind::UsageWindow => {
                let reset = failure.retry_at.filter(|reset| *reset > now);
                return self.retry(Retry::AfterReset {
                    provider: provider.clone(),
                    until: reset.unwrap_or(now.plus_ms(15 * 60 * 1000)),
                });
            }
            FailureKind::ContextOverflow if self.shrinks < 3 => {
                self.shrinks += 1;
                return self.retry(Retry::WithSmallerPrompt);
            }
            FailureKind::EmptyReply | FailureKind::CutStream | FailureKind::Silence => {
                policy.max_retries.min(3)
            }
            FailureKind::Overload if !has_answered => policy.max_retries.min(5),
            FailureKind::Overload | FailureKind::RateLimit => policy.max_retries,
            _ => 0,
        };
        self.failed_calls += 1;
        if self.failed_calls <= retries {
            let doubled_s = policy.backoff_s * 2f64.powf(f64::from(self.failed_calls - 1));
            let earliest = now.plus_ms((doubled_s.min(policy.max_backoff_s) * 1000.0) as u64);
            let not_before = earliest.max(failure.retry_at.unwrap_or_default());
            return self.retry(Retry::NotBefore(not_before));
        }
        let attempts = match self.failed_calls {
            1 => "1 attempt".to_owned(),
            number => format!("{number} attempts"),
        };
        let cause = format!(
            "provider {provider} gave out after {attempts}: {}",
            failure.message
        );
        match self.assignment.purpose {
            Purpose::Cast | Purpose::Recovery { .. } | Purpose::Review => halt(cause),
            Purpose::Iteration { .. } if retries > 0 => halt(cause),
            _ => self.abort(FailureReason::Provider, cause),
        }
    }
}

fn plan(reply: &Reply, purpose: &Purpose, max_files: u32) -> ReplyPlan {
    let mut plan = ReplyPlan {
        faults: reply.faults.clone(),
        ..ReplyPlan::default()
    };
    let paths = reply.blocks.iter().filter_map(|block| match block {
        Block::Action(Action::File(action)) => Some(&action.path),
        _ => None,
    });
    let files = paths.collect::<BTreeSet<_>>().len();
    if files > max_files as usize {
        let fault = format!(
            "The reply changes {files} files, and the limit is {max_files}. \
             Split the work over several replies."
        );
        plan.faults.push(fault.into());
    }
    if !plan.faults.is_empty() {
        return plan;
    }
    let mut needs_ruling = false;
    for block in &reply.blocks {
        match block {
            Block::Action(_) if matches!(plan.claim, Some(Claim::Blocked(_))) => {}
            Block::Action(action) => add_action(&mut plan, action.clone(), purpose),
            Block::Verdict(_) if plan.verdict == Some(QaVerdict::Revise) => {}
            Block::Verdict(verdict) => plan.verdict = Some(*verdict),
            Block::Signal(signal, text) => {
                plan.signals.push((*signal, text.clone()));
                needs_ruling |= matches!(signal, Signal::Decision | Signal::Allow);
            }
            _ => needs_ruling = true,
        }
    }
    if needs_ruling {
        plan.steps.insert(0, Step::Rule);
    }
    plan
}

fn add_action(plan: &mut ReplyPlan, action: Action, purpose: &Purpose) {
    let builds = matches!(purpose, Purpose::Stage | Purpose::Iteration { .. });
    match action {
        Action::File(action) if !builds => {
            let path = action.path;
            let refusal = format!("{path} was not changed: this task does not change files.");
            plan.refusals.push(refusal.into());
        }
        Action::File(action) => match plan.steps.last_mut() {
            Some(Step::Files(actions)) => actions.push(action),
            _ => plan.steps.push(Step::Files(vec![action])),
        },
        Action::Run { .. } if matches!(purpose, Purpose::Answer { .. }) => {
            plan.refusals.push("An answer cannot run commands.".into());
        }
        Action::Run { command } => plan.steps.push(Step::Run(command)),
        // Format 1 had no such action.
        Action::Start { .. } => {}
        Action::Read { path, lines } => plan.steps.push(Step::Read { path, lines }),
        Action::Search { pattern, path } => plan.steps.push(Step::Search { pattern, path }),
        Action::Done { .. } => plan.claim = Some(Claim::Done),
        Action::Blocked { reason } => plan.claim = Some(Claim::Blocked(reason)),
    }
}
