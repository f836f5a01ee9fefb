//! The postmortem as one page. It has no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::activity::Activity;
use super::diff::Colouring;
use super::markup::{clean, panel, prose};
use super::timeline::Timeline;
use super::{diff, evidence, graph, metric, notes, summary};
use crate::events::{CommitId, Envelope};
use crate::kernel::State;
use crate::projections::reports::postmortem::{Postmortem, cause};
use crate::projections::tracker::TaskTracker;
use crate::projections::views::diff::DiffView;
use crate::projections::views::receipt::Receipt;
use crate::projections::views::status;
use crate::projections::words::{self, with_commas};
use crate::text::duration;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// A fold over one run's log, from which the page is made.
#[derive(Default)]
pub struct Page {
    tracker: TaskTracker,
    postmortem: Postmortem,
    activity: Activity,
    timeline: Timeline,
}

impl Page {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let record = self.tracker.follow(envelope, state);
        self.postmortem.apply(envelope, state);
        self.activity.apply(envelope, state);
        self.timeline.apply(envelope, state, record);
    }

    /// `live` says whether a process is working on the run. `changes` lead to `tip`, and only a
    /// repository can give them.
    pub fn render(
        &self,
        state: &State,
        live: bool,
        tip: &CommitId,
        changes: Option<&DiffView>,
    ) -> String {
        let mut receipt = Receipt::with_screenshots(state);
        receipt.head.clone_from(tip);
        let mut sections = self.postmortem.work_sections(state);
        sections.push(self.postmortem.waiting(state, live));
        let label = status::label(state, live);
        let title = words::title(state);
        let targets = self.timeline.targets();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (label) ": " (title) }
                    style {
                        (PreEscaped(include_str!("views.css")))
                        (PreEscaped(include_str!("page.css")))
                    }
                }
                body {
                    header {
                        p.muted { (clean(self.postmortem.subtitle(state))) }
                        h1 { (title) }
                        p class={ "outcome " (summary::colour(state, live)) } {
                            strong { (label) }
                            span { (prose(&cause(state, live))) }
                        }
                        (self.figures(state))
                    }
                    main {
                        (evidence::research(state))
                        (evidence::render(&receipt))
                        (notes::render(&receipt, state))
                        div.cards { @for section in &sections { (summary::section(section)) } }
                        (panel("Stages", graph::render(state, targets)))
                        (panel("Metric", metric::render(state, targets)))
                        @if let Some(changes) = changes { (diff::render(changes, Colouring::Now)) }
                        (panel("Who worked when", self.activity.lanes(state, targets)))
                        (panel("Spend", summary::spend(&self.activity, &self.postmortem, state)))
                        (panel("Timeline", Some(self.timeline.render())))
                    }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn figures(&self, state: &State) -> Markup {
        let commits = self.postmortem.landed_commits();
        let files = self.postmortem.landed_files().len();
        let total = &state.spending.total;
        let figures = [
            ("commits", with_commas(commits as u64)),
            ("files", with_commas(files as u64)),
            ("model calls", with_commas(total.calls.into())),
            ("tokens", with_commas(total.tokens)),
            ("cost", words::cost(total)),
            ("time", duration(state.spending.active_ms)),
        ];
        summary::figures(&figures.map(|(name, value)| (name, html! { (value) })))
    }
}
