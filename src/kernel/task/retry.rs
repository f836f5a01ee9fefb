//! What follows a failed model call: a wait, a smaller prompt, another provider, or the end.

use super::state::Task;
use crate::events::settings::RetrySettings;
use crate::events::{Failure, FailureKind, ProviderName, Retry, Text, Time};
use crate::text::count;

/// A provider that has never answered is more likely misconfigured than busy, so its owner hears
/// sooner.
const RETRIES_BEFORE_FIRST_ANSWER: u32 = 5;
const RATE_LIMITS_BEFORE_FIRST_ANSWER: u32 = 10;
/// Silence may be an outage, and may be billed. So it is retried for hours, and seldom.
const SILENT_RETRIES: u32 = 30;
const SILENT_BACKOFF_FACTOR: f64 = 15.0;
/// Each of these may have been paid for.
const BILLED_RETRIES: u32 = 3;
const MAX_SHRINKS: u32 = 3;
/// How long to pause when a usage limit names no reset.
const UNKNOWN_WINDOW_MS: u64 = 15 * 60 * 1000;

/// A call that has just failed, and what the decision on it depends on.
pub struct FailedCall<'a> {
    pub task: &'a Task,
    pub provider: &'a ProviderName,
    pub provider_has_answered: bool,
    pub failure: &'a Failure,
    pub now: Time,
}

/// What is to be done about a [`FailedCall`].
pub enum RetryDecision {
    Retry(Retry),
    /// The provider will not take this task's request, though it may take another's.
    RequestRefused(Text),
    /// Every retry has failed, and another task's calls would fare no better.
    ProviderGaveOut(Text),
    /// Only the owner can mend it.
    NeedsOwner(Text),
}

impl FailedCall<'_> {
    pub fn decide(&self, settings: &RetrySettings) -> RetryDecision {
        let most = settings.max_retries;
        let retries = match self.failure.kind {
            FailureKind::Setup => return RetryDecision::NeedsOwner(self.failure.message.clone()),
            FailureKind::Lost => return RetryDecision::Retry(Retry::AtOnce),
            FailureKind::UsageWindow => return RetryDecision::Retry(self.after_reset()),
            FailureKind::ContextOverflow if self.task.prompting.shrinks < MAX_SHRINKS => {
                return RetryDecision::Retry(Retry::WithSmallerPrompt);
            }
            FailureKind::ContextOverflow | FailureKind::Refused => 0,
            _ if self.is_silent_outage() => most.min(SILENT_RETRIES),
            _ if self.failure.bill.is_some() => most.min(BILLED_RETRIES),
            FailureKind::EmptyReply | FailureKind::CutStream | FailureKind::Silence => {
                most.min(BILLED_RETRIES)
            }
            FailureKind::Overload if !self.provider_has_answered => {
                most.min(RETRIES_BEFORE_FIRST_ANSWER)
            }
            FailureKind::RateLimit if !self.provider_has_answered => {
                most.min(RATE_LIMITS_BEFORE_FIRST_ANSWER)
            }
            FailureKind::Overload | FailureKind::RateLimit => most,
        };
        let earlier_failures = self.task.prompting.failed_calls;
        if earlier_failures < retries {
            return RetryDecision::Retry(self.after_backoff(settings));
        }
        let cause = format!(
            "provider {} gave out after {}: {}",
            self.provider,
            count(earlier_failures + 1, "attempt"),
            self.failure.message
        );
        if retries == 0 {
            RetryDecision::RequestRefused(cause.into())
        } else {
            RetryDecision::ProviderGaveOut(cause.into())
        }
    }

    /// Whether a provider that has answered before now drops calls without beginning a reply.
    fn is_silent_outage(&self) -> bool {
        let is_dropped = matches!(
            self.failure.kind,
            FailureKind::CutStream | FailureKind::Silence
        );
        is_dropped && self.failure.bill.is_none() && self.provider_has_answered
    }

    fn after_reset(&self) -> Retry {
        let stated = self.failure.retry_at.filter(|reset| *reset > self.now);
        Retry::AfterReset {
            provider: self.provider.clone(),
            until: stated.unwrap_or(self.now.plus_ms(UNKNOWN_WINDOW_MS)),
        }
    }

    fn after_backoff(&self, settings: &RetrySettings) -> Retry {
        let doublings = f64::from(self.task.prompting.failed_calls);
        let mut ceiling_s = settings.max_backoff_s;
        if self.is_silent_outage() {
            ceiling_s *= SILENT_BACKOFF_FACTOR;
        }
        let wait_s = (settings.backoff_s * 2f64.powf(doublings)).min(ceiling_s);
        let earliest = self.now.plus_ms((wait_s * 1000.0) as u64);
        Retry::NotBefore(earliest.max(self.failure.retry_at.unwrap_or_default()))
    }
}
