//! The charts of who worked when, and of the spend. Time is the run's own: downtime is not drawn.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::chart::{LEFT, PLOT_WIDTH, RIGHT, TOP, Tick, frame, label};
use super::markup::{Colour, legend, link, tenths};
use super::targets::Links;
use crate::events::{
    ApplierOutcome, CallOutcome, Effect, Envelope, Event, Outcome, Seq, TaskId, WatchdogVerdict,
};
use crate::kernel::State;
use crate::projections::tracker::TaskTracker;
use crate::projections::words::with_commas;
use crate::text::{duration, headline};

const TRACK_HEIGHT: f64 = 22.0;
const LANE_GAP: f64 = 6.0;
const MIN_BAR_WIDTH: f64 = 2.0;
const SPEND_BOTTOM: f64 = 130.0;
const LEGEND: [(Colour, &str); 5] = [
    (Colour::Plain, "model call"),
    (Colour::Idle, "call with no reply"),
    (Colour::Good, "command passed"),
    (Colour::Warn, "command failed"),
    (Colour::Bad, "watchdog trip"),
];

/// A fold that notes when each call and command ran, and when tokens were spent.
#[derive(Default)]
pub struct Activity {
    tracker: TaskTracker,
    /// By agent. The harness's own commands are under `clk`.
    lanes: BTreeMap<String, Vec<Span>>,
    /// When each trip came, and its event.
    trips: Vec<(u64, Seq)>,
    /// Each moment at which the tokens spent rose, and their total by then.
    spend: Vec<(u64, u64)>,
}

/// A call or a command, which event `seq` ended.
struct Span {
    from_ms: u64,
    to_ms: u64,
    colour: Colour,
    task: TaskId,
    seq: Seq,
}

impl Activity {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let event = &envelope.event;
        let record = self.tracker.follow(envelope, state);
        let now_ms = state.spending.active_ms;
        let tokens = state.spending.total.tokens;
        if self.spend.last().map_or(0, |(_, spent)| *spent) != tokens {
            self.spend.push((now_ms, tokens));
        }
        if let Event::Judged(WatchdogVerdict::Trip(_)) = event {
            self.trips.push((now_ms, state.seq));
        }
        if let Some(record) = record
            && let Some(request) = record.effect()
            && let Some(colour) = span_colour(event, request)
        {
            let lane = record.agent().map_or("clk", |agent| agent);
            self.lanes.entry(lane.to_owned()).or_default().push(Span {
                from_ms: record.working_from_ms.min(now_ms),
                to_ms: now_ms,
                colour,
                task: record.id().clone(),
                seq: state.seq,
            });
        }
    }

    pub fn lanes(&self, state: &State, links: &dyn Links) -> Option<Markup> {
        if self.lanes.is_empty() {
            return None;
        }
        let mut lanes: Vec<_> = self.lanes.iter().collect();
        lanes.sort_by_key(|(_, spans)| spans.first().map(|span| span.seq));
        let mut shapes = Vec::new();
        let mut y = TOP;
        for (name, spans) in lanes {
            let (bars, tracks) = draw_lane(spans, y, state, links);
            shapes.push(label(y + 8.0, headline(name, 14)));
            shapes.extend(bars);
            y += tracks as f64 * TRACK_HEIGHT + LANE_GAP;
        }
        for (at_ms, seq) in &self.trips {
            let x = tenths(x_of(*at_ms, state));
            let line = html! { path.line d={ "M" (x) " 0V" (y) } {} };
            shapes.push(link(Colour::Bad, links.row(*seq), "loop detected", line));
        }
        let shapes = html! { @for shape in shapes { (shape) } };
        Some(html! { (frame(y, &time_ticks(state), shapes)) (legend(&LEGEND)) })
    }

    pub fn spend(&self, state: &State) -> Option<Markup> {
        let (_, total) = self.spend.last()?;
        // A budget far above the spend would flatten the curve.
        let budget = state.settings.budget.max_tokens;
        let budget = budget.filter(|budget| *budget <= total.saturating_mul(4));
        let most = budget.unwrap_or_default().max(*total);
        let y_of = |tokens: u64| SPEND_BOTTOM - (SPEND_BOTTOM - TOP) * tokens as f64 / most as f64;
        let mut curve = format!("M{LEFT} {SPEND_BOTTOM}");
        for (at_ms, tokens) in &self.spend {
            curve += &format!("H{:.1}V{:.1}", x_of(*at_ms, state), y_of(*tokens));
        }
        curve += &format!("H{RIGHT}");
        let shapes = html! {
            g.plain {
                path.area d={ (curve) "V" (SPEND_BOTTOM) "Z" } {}
                path.line d=(curve) {}
            }
            (label(TOP, with_commas(most)))
            (label(TOP + 16.0, "tokens"))
            (label(SPEND_BOTTOM, 0))
            @if let Some(budget) = budget {
                @let line = format!("M{LEFT} {:.1}h{PLOT_WIDTH}", y_of(budget));
                path.line.dashed.warn d=(line) { title { "budget" } }
            }
        };
        Some(frame(SPEND_BOTTOM, &time_ticks(state), shapes))
    }
}

/// `None` unless the event ends a call or a command.
fn span_colour(event: &Event, request: &Effect) -> Option<Colour> {
    let is_call = request.call().is_some();
    match event {
        Event::Completed { outcome, .. } => match outcome {
            Outcome::Agent(CallOutcome::Replied(_)) => Some(Colour::Plain),
            Outcome::Applier(ApplierOutcome::Ran(report)) if report.exit.is_success() => {
                Some(Colour::Good)
            }
            _ if request.command().is_some() => Some(Colour::Warn),
            _ => is_call.then_some(Colour::Idle),
        },
        Event::Cancelled { .. } => is_call.then_some(Colour::Idle),
        _ => None,
    }
}

/// Returns the bars and the number of tracks that they take. Spans that overlap get a track each.
fn draw_lane(spans: &[Span], top: f64, state: &State, links: &dyn Links) -> (Vec<Markup>, usize) {
    let mut track_ends_ms: Vec<u64> = Vec::new();
    let mut bars = Vec::new();
    // These are drawn last, or the next call would cover them.
    let mut thin_bars = Vec::new();
    for span in spans {
        let free = track_ends_ms.iter().position(|end| *end <= span.from_ms);
        let track = free.unwrap_or(track_ends_ms.len());
        match track_ends_ms.get_mut(track) {
            Some(end) => *end = span.to_ms,
            None => track_ends_ms.push(span.to_ms),
        }
        let x = x_of(span.from_ms, state);
        let y = top + track as f64 * TRACK_HEIGHT;
        let width = (x_of(span.to_ms, state) - x - 1.0).max(MIN_BAR_WIDTH);
        let shape = html! { rect x=(tenths(x)) y=(y) width=(tenths(width)) height="16" rx="2" {} };
        let tip = format!("{}, {}", span.task, duration(span.to_ms - span.from_ms));
        let bar = link(span.colour, links.row(span.seq), &tip, shape);
        if width > MIN_BAR_WIDTH {
            bars.push(bar);
        } else {
            thin_bars.push(bar);
        }
    }
    bars.extend(thin_bars);
    (bars, track_ends_ms.len())
}

fn x_of(ms: u64, state: &State) -> f64 {
    LEFT + PLOT_WIDTH * ms as f64 / state.spending.active_ms.max(1) as f64
}

fn time_ticks(state: &State) -> Vec<Tick> {
    const STEPS_S: [u64; 14] = [
        1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400,
    ];
    let total_ms = state.spending.active_ms.max(1);
    let mut steps_ms = [100].into_iter().chain(STEPS_S.map(|step| step * 1000));
    // From two minutes on, a duration is named in whole minutes.
    let fits =
        |step_ms: &u64| total_ms / step_ms < 10 && (*step_ms >= 60_000 || total_ms < 120_000);
    let step_ms = steps_ms.find(fits).unwrap_or(total_ms / 8);
    let tick = |ms: u64| Tick {
        place: ms as f64 / total_ms as f64,
        name: if ms == 0 {
            "0".to_owned()
        } else {
            duration(ms)
        },
    };
    (0..=total_ms).step_by(step_ms as usize).map(tick).collect()
}
