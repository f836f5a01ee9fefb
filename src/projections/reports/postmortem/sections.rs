//! The parts of a postmortem, which the terminal's report and the web page share.

use std::collections::BTreeSet;

use super::fold::Postmortem;
use crate::events::{RelPath, RulesVersion, Status};
use crate::kernel::{Progress, StageState, State, open_questions};
use crate::projections::reports::requirements;
use crate::projections::views::receipt::Receipt;
use crate::projections::views::status;
use crate::projections::words::{self, first_line, short_list, with_commas};
use crate::text::{abridged, count, duration, printable};

/// The most entries that a section shows.
const MAX_ENTRIES: usize = 12;
const MAX_CAUSE_BYTES: usize = 1200;

/// A list under a title.
pub struct Section {
    pub title: &'static str,
    /// An entry's later lines are its details.
    pub entries: Vec<String>,
}

/// The shell commands that review and merge a run's own branch.
pub struct MergeCommands {
    pub review: String,
    /// `None` for work that is known to fall short.
    pub merge: Option<String>,
}

impl Section {
    pub(super) fn new(title: &'static str, entries: Vec<String>) -> Self {
        Self { title, entries }
    }
}

impl Postmortem {
    /// `Run ID, started DATE, 120 events`.
    pub fn subtitle(&self, state: &State) -> String {
        let started = words::date(state.started);
        let events = count(with_commas(state.seq.0), "event");
        let mut text = format!("Run {}, started {started}, {events}", state.run);
        if self.findings.resumes > 0 {
            text += &format!(", resumed {}", count(self.findings.resumes, "time"));
        }
        text
    }

    /// What happened, beginning with the requirements and what landed. Sections with nothing to say are left out.
    pub fn sections(&self, state: &State) -> Vec<Section> {
        let mut proof = vec![format!("Gate: {}", words::proof(state))];
        if let Some(counts) = status::stage_counts(state) {
            proof.push(format!("Stages: {counts}"));
        }
        if let Some(summary) = state.refinement.summary(&state.settings) {
            proof.push(format!("Loop: {summary}"));
        }
        let receipt = Receipt::of(state);
        proof.extend(requirements::notes(&receipt));
        proof.extend(words::concessions(state));
        let mut asked = requirements::entries(&receipt);
        asked.extend(
            receipt
                .how_to_run
                .map(|command| format!("Try it with `{}`", first_line(&command))),
        );

        let mut sections = self.work_sections(state);
        sections.insert(1, Section::new("What proves it", proof));
        if !asked.is_empty() {
            sections.insert(0, Section::new("Requirements", asked));
        }
        sections.splice(0..0, research(state));
        sections
    }

    /// Those of the sections that the receipt does not hold. What landed is first, and always there.
    pub fn work_sections(&self, state: &State) -> Vec<Section> {
        let findings = &self.findings;
        let descriptions = findings.landed.iter().map(|work| work.description.clone());
        let mut landed = vec![self.work_summary(state)];
        landed.extend(first_and_last(descriptions.collect()));
        let reverted = first_and_last(findings.reverted.clone());
        let mut sections = vec![
            Section::new("What landed", landed),
            Section::new("What was reverted", reverted),
            Section::new("Watchdog trips", findings.trips.clone()),
        ];
        sections.retain(|section| !section.entries.is_empty());
        sections
    }

    pub fn trips(&self) -> &[String] {
        &self.findings.trips
    }

    /// What the owner has to do.
    pub fn waiting(&self, state: &State, live: bool) -> Section {
        let mut entries: Vec<_> = questions(state).collect();
        entries.extend(unheard_words(state));
        let mut unfinished = Vec::new();
        for stage in state.stages.unfinished() {
            match stage.progress {
                Progress::Failed | Progress::Abandoned => entries.push(stage_failure(stage)),
                _ => unfinished.push(&stage.spec.id),
            }
        }
        let mut entries = first_and_last(entries);
        if !unfinished.is_empty() {
            entries.push(format!("Unfinished: {}", short_list(unfinished)));
        }
        if let Some(MergeCommands { review, merge }) = self.merge_commands(state) {
            let merge = merge.map(|merge| format!("\nmerge with `{merge}`"));
            entries.push(format!(
                "Review with `{review}`{}",
                merge.unwrap_or_default()
            ));
        }
        if state.status() != Some(Status::Done) {
            entries.push(format!("Next: {}", status::next_step(state, live)));
        } else if entries.is_empty() {
            entries.push("Nothing.".to_owned());
        }
        Section::new("Waiting for you", entries)
    }

    /// A row for each agent, below a row of headings.
    pub fn agents_table(&self, state: &State) -> Vec<[String; 7]> {
        let headings = [
            "agent",
            "calls",
            "tokens",
            "cost",
            "time",
            "self-catches",
            "outside catches",
        ];
        let mut rows = vec![headings.map(String::from)];
        for (agent, spend) in &state.spending.by_agent {
            let catches = self
                .findings
                .catches
                .get(agent)
                .copied()
                .unwrap_or_default();
            rows.push([
                agent.to_string(),
                spend.calls.to_string(),
                with_commas(spend.tokens),
                words::cost(spend),
                duration(spend.answering_ms),
                catches.own.to_string(),
                catches.outside.to_string(),
            ]);
        }
        rows
    }

    pub fn landed_commits(&self) -> usize {
        self.findings.landed.iter().map(|work| work.commits).sum()
    }

    pub fn landed_files(&self) -> BTreeSet<&RelPath> {
        let landed = self.findings.landed.iter();
        landed.flat_map(|work| &work.files).collect()
    }

    pub(super) fn work_summary(&self, state: &State) -> String {
        let mut text = match self.landed_commits() {
            0 => "no accepted commits".to_owned(),
            commits => {
                let commits = count(commits, "commit");
                let branch = words::branch(&state.branch);
                let files = self.landed_files();
                let number = count(files.len(), "file");
                format!("{commits} on {branch}, {number}: {}", short_list(files))
            }
        };
        let with_changes = state.tasks.values().filter(|task| !task.work.is_empty());
        let under_way = short_list(with_changes.map(|task| task.id()));
        if !under_way.is_empty() {
            text += &format!("\nchanges not yet accepted: {under_way}");
        }
        text
    }

    pub fn merge_commands(&self, state: &State) -> Option<MergeCommands> {
        if self.landed_commits() == 0 || state.dry_run {
            return None;
        }
        let base = state.repo_baseline.as_ref()?.base_branch.as_ref()?;
        let base = shell_word(words::branch(base));
        let own = shell_word(words::branch(&state.branch));
        Some(MergeCommands {
            review: format!("git diff {base}...{own}"),
            merge: (state.status() != Some(Status::Failed))
                .then(|| format!("git switch {base} && git merge {own}")),
        })
    }
}

/// What autoresearch has found out, the answer first. The reports of the first release's runs stay as they were.
pub fn research(state: &State) -> Vec<Section> {
    let refinement = &state.refinement;
    let Some(answer) = refinement
        .answer()
        .filter(|_| state.rules > RulesVersion::FIRST)
    else {
        return Vec::new();
    };
    let findings = refinement.experiments.iter().filter_map(|tried| {
        let finding = first_line(&tried.marked_finding()?);
        let asked = tried
            .question
            .as_ref()
            .map(|asked| format!("\nasked: {}", first_line(asked)));
        Some(format!(
            "{}: {finding}{}",
            tried.label(),
            asked.unwrap_or_default()
        ))
    });
    let open = Vec::from_iter(
        open_questions(state)
            .iter()
            .map(|question| first_line(question)),
    );
    let mut sections = vec![
        Section::new("Answer", vec![answer]),
        Section::new("Findings", first_and_last(findings.collect())),
        Section::new("Open questions", first_and_last(open)),
    ];
    sections.retain(|section| !section.entries.is_empty());
    sections
}

/// How the requirements stand, and then why the run ended or where its log stops.
pub fn cause(state: &State, live: bool) -> String {
    words::lead_with_tally(state, &bare_cause(state, live))
}

pub fn bare_cause(state: &State, live: bool) -> String {
    if let Some(cause) = status::end_cause(state) {
        return abridged(&printable(&cause), MAX_CAUSE_BYTES);
    }
    let date = words::date(state.now);
    if live {
        return format!("its latest event was at {date}");
    }
    if state.is_stopping() {
        return "the owner ordered a stop".to_owned();
    }
    let activities = state
        .open_requests()
        .map(|open| format!("{} was {}", open.id.task, words::activity(&open.effect)));
    let activities = short_list(activities);
    if activities.is_empty() {
        format!("the log breaks off at {date}")
    } else {
        format!("the log breaks off at {date}, while {activities}")
    }
}

pub fn questions(state: &State) -> impl Iterator<Item = String> {
    status::open_questions(state).map(|posting| {
        let post = &posting.post;
        format!("{} asks: {}", post.author, first_line(&post.draft.body))
    })
}

fn stage_failure(stage: &StageState) -> String {
    let id = &stage.spec.id;
    match &stage.ending {
        Some(ending) if stage.flag.is_none() => {
            format!("Stage {id} failed: {}", first_line(ending.reason()))
        }
        _ => format!("Stage {id} is parked by the watchdog"),
    }
}

/// Replaces the middle of a long list with a count.
fn first_and_last(mut entries: Vec<String>) -> Vec<String> {
    let left_out = entries.len().saturating_sub(MAX_ENTRIES);
    if left_out > 0 {
        let half = MAX_ENTRIES / 2;
        entries.drain(half..half + left_out);
        entries.insert(half, format!("… {} more …", with_commas(left_out as u64)));
    }
    entries
}

/// Git allows `$`, `;` and quotes in a branch name, and these commands are for pasting.
fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/-_.".contains(c);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// What the owner said that no agent who could act on it has heard.
pub fn unheard_words(state: &State) -> impl Iterator<Item = String> {
    let unheard = state.owner_input.unheard();
    unheard.map(|input| format!("No agent has heard your \"{}\"", first_line(&input.text)))
}
