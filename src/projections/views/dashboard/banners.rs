//! What the owner must not miss: the run's end, a loop flag, a question and a usage pause.

use schemars::JsonSchema;
use serde::Serialize;

use super::fold::{Dashboard, Moment};
use crate::events::Status;
use crate::projections::views::status;
use crate::projections::words::{self, first_line};
use crate::text::duration;

/// Whether a banner brings good news, asks for the owner, or reports a fault.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Success,
    Attention,
    Trouble,
}

/// What a banner is about.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    End,
    Loop,
    Question,
    UsageLimit,
}

/// A message across the top of the dashboard, with what the owner can do about it.
#[derive(Serialize, JsonSchema)]
pub struct Banner {
    pub topic: Topic,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    /// For the terminal's dashboard, whose commands it names.
    #[serde(skip)]
    pub advice: &'static str,
}

impl Banner {
    fn new(topic: Topic, tone: Tone, title: &str, text: &str, advice: &'static str) -> Self {
        Self {
            topic,
            tone,
            title: title.to_uppercase(),
            text: first_line(text),
            advice,
        }
    }
}

impl Dashboard {
    /// The most urgent first.
    pub fn banners(&self, moment: &Moment) -> Vec<Banner> {
        let banners = if self.is_running(moment) {
            vec![
                self.trip_banner(),
                self.question_banner(),
                self.usage_limit_banner(moment),
            ]
        } else {
            vec![self.end_banner(), self.question_banner()]
        };
        banners.into_iter().flatten().collect()
    }

    fn end_banner(&self) -> Option<Banner> {
        if self.is_empty() {
            return None;
        }
        let state = &self.state;
        let (mut tone, advice) = advice(state.status());
        if tone == Tone::Success && state.is_undone_since_its_end() {
            tone = Tone::Attention;
        }
        let label = status::label(state, false);
        let cause = status::end_cause(state);
        let cause = cause.as_deref().unwrap_or("clk is no longer running");
        let text = cause.strip_prefix(&format!("{label} ")).unwrap_or(cause);
        Some(Banner::new(
            Topic::End,
            tone,
            &label,
            &words::lead_with_tally(state, text),
            advice,
        ))
    }

    fn trip_banner(&self) -> Option<Banner> {
        let trip = self.trip.as_ref()?;
        let text = format!("{} ({}): {}", trip.exchange.0, trip.rule, trip.evidence);
        let advice = "Type a hint to steer the team.";
        Some(Banner::new(
            Topic::Loop,
            Tone::Trouble,
            "loop detected",
            &text,
            advice,
        ))
    }

    fn question_banner(&self) -> Option<Banner> {
        if self.state.status().is_some_and(Status::is_closed) {
            return None;
        }
        let post = &status::open_questions(&self.state).last()?.post;
        let text = format!("{}: {}", post.author, first_line(&post.draft.body));
        let advice = "Type your answer.";
        Some(Banner::new(
            Topic::Question,
            Tone::Attention,
            "question",
            &text,
            advice,
        ))
    }

    fn usage_limit_banner(&self, moment: &Moment) -> Option<Banner> {
        let mut limited = self.state.availability.limited.iter();
        let (provider, reset) = limited.find(|(_, reset)| **reset > moment.now)?;
        let left = duration(reset.ms_since(moment.now));
        let until = words::date(*reset);
        let text = format!("{provider} is paused for {left}, until {until}");
        let advice = "The run goes on by itself.";
        Some(Banner::new(
            Topic::UsageLimit,
            Tone::Attention,
            "usage limit",
            &text,
            advice,
        ))
    }
}

fn advice(status: Option<Status>) -> (Tone, &'static str) {
    match status {
        Some(Status::Done) => (Tone::Success, "Type what to do next, or /loop ralph 5."),
        Some(Status::DryRun) => (Tone::Success, "/provider chooses a model."),
        Some(Status::Planned) => (Tone::Success, "/run carries out the plan."),
        Some(Status::Stopped) => (Tone::Attention, "/resume goes on from here."),
        Some(Status::BudgetSpent) => (
            Tone::Attention,
            "/resume takes a higher limit, such as --max-cost 10.",
        ),
        Some(Status::LoopDetected) => (Tone::Trouble, "Type a hint, then /resume."),
        Some(Status::Interrupted) | None => (Tone::Trouble, "/resume goes on from here."),
        Some(Status::Failed | Status::Unverified) => (
            Tone::Trouble,
            "Type a hint, then /resume; or /run another idea.",
        ),
        Some(Status::Misconfigured) => (Tone::Trouble, "Type what to do next."),
    }
}
