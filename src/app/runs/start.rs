//! Beginning a run, unless the last one is the same and should go on instead.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::history::History;
use super::live::ReadyRun;
use super::outcome::{Conclusion, FinishedRun};
use super::request::{RunRequest, Work};
use super::session::{Session, end_survivors};
use super::{live, preflight, resume, worktree};
use crate::actors::{LogWriter, edits, projector};
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::app::{idea, init, memory};
use crate::config::Override;
use crate::error::usage;
use crate::events::{Event, Idea, Job, RelPath, Resumption, Role, RunSpec, Status, Text};
use crate::faults;
use crate::kernel::{RULES, State};
use crate::projections::files::RECEIPT;
use crate::projections::reports::postmortem::Postmortem;
use crate::text::{headline, list};
use crate::workspace::files;
use crate::workspace::git::Repo;
use crate::workspace::paths::{ProjectDir, names_in};

/// A [`RunRequest`] with its workflow read. What is `None` matches any run.
struct Wanted {
    idea: Option<Idea>,
    job: Option<Job>,
}

impl Wanted {
    fn matches(&self, last: &State) -> bool {
        let idea = self.idea.as_ref();
        let is_same_idea = idea.is_none_or(|idea| idea.statement == last.idea.statement);
        is_same_idea && self.job.as_ref().is_none_or(|job| *job == last.job)
    }
}

/// What to do, given the last run.
enum Choice {
    BeginAnother,
    Continue,
    /// `clk plan` after `clk cast` shows what is paid for already.
    ShowPlan,
    ShowResult,
    ShowHold(Status),
}

pub fn start_or_resume(
    project: &Project,
    request: RunRequest,
    overrides: Vec<Override>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let job = request.work.map(|work| job_for(project, work, observer));
    let mut wanted = Wanted {
        idea: request.idea,
        job: job.transpose()?,
    };
    let saved = idea::saved(project)?;
    // Before the session, so that a mistake leaves no `.clk` behind.
    if wanted.idea.is_none() && saved.is_none() {
        match wanted.job {
            Some(Job::Plan) => return Err(no_idea("plan", "plan")),
            None if project.last_run()?.is_none() => return Err(no_idea("build", "run")),
            _ => {}
        }
    }
    let session = Session::open(project, overrides, observer)?;
    if let Some(last) = project.last_run()?.filter(|_| !request.new) {
        let history = History::read_settled(project, last, observer)?;
        let last = &history.state;
        // `clk idea` since the last run began is as good as naming the idea here.
        let is_newer = |saved: &Idea| *saved.captured_at > *last.idea.captured_at;
        wanted.idea = wanted.idea.or(saved.clone().filter(is_newer));
        let is_told = resume::has_been_told(&history.run);
        if is_told && last.status().is_some_and(Status::can_be_reopened) && wanted.matches(last) {
            return resume::go_on(session, history, Resumption::Continued, None, observer);
        }
        match choose(&session, &wanted, last)? {
            Choice::BeginAnother => {}
            Choice::Continue => {
                return resume::go_on(session, history, Resumption::Continued, None, observer);
            }
            Choice::ShowPlan => return Ok(FinishedRun::new(last, Conclusion::AlreadyPlanned)),
            Choice::ShowResult => return resume::report_finished(&session, &history, observer),
            Choice::ShowHold(status) => {
                let cause = last.ended().map(|end| end.cause.clone());
                return Ok(FinishedRun::new(last, Conclusion::Held { status, cause }));
            }
        }
    }
    let job = wanted.job.unwrap_or_default();
    let idea = wanted
        .idea
        .or(saved)
        .map_or_else(|| implied_idea(&job), Ok)?;
    begin(session, idea, job, None, observer)
}

/// `project` is the new run's own.
pub fn start_in_worktree(
    project: &Project,
    request: RunRequest,
    overrides: Vec<Override>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let job = request
        .work
        .map(|work| job_for(&project.owners(), work, observer));
    let job = job.transpose()?.unwrap_or_default();
    let idea = request.idea.map_or_else(|| implied_idea(&job), Ok)?;
    let session = Session::open(project, overrides, observer)?;
    session.prepare_worktree(&session.config.settings, None, Vec::new(), observer)?;
    begin(session, idea, job, None, observer)
}

fn choose(session: &Session, wanted: &Wanted, last: &State) -> Result<Choice> {
    let is_same_kind = session.is_dry_run() == last.dry_run;
    match last.status() {
        Some(Status::Planned) if wanted.matches(last) && is_same_kind => Ok(match wanted.job {
            None => Choice::Continue,
            Some(_) if session.overrides.is_empty() => Choice::ShowPlan,
            Some(_) => Choice::BeginAnother,
        }),
        Some(Status::Planned) => Ok(Choice::BeginAnother),
        Some(status) if status.is_final() => {
            let asks_nothing = wanted.idea.is_none()
                && wanted.job.is_none()
                && session.overrides.is_empty()
                && is_same_kind;
            if asks_nothing || (status.is_success() && is_repeat(session, wanted, last)?) {
                Ok(Choice::ShowResult)
            } else {
                Ok(Choice::BeginAnother)
            }
        }
        _ if !wanted.matches(last) => Err(usage(
            format!(
                "run {} is unfinished, and is about something else: {}",
                last.run,
                headline(&last.idea.statement, 80)
            ),
            "go on with it by `clk resume`, or add --new to leave it",
        )),
        Some(status) if status.needs_sign_off() => Ok(Choice::ShowHold(status)),
        _ => Ok(Choice::Continue),
    }
}

/// Whether the same was asked of the same commit, with all its work in place. A loop can always be
/// asked for more.
fn is_repeat(session: &Session, wanted: &Wanted, last: &State) -> Result<bool> {
    let head = Repo::existing(session.project.root())?.and_then(|repo| repo.head().ok());
    // A run from before there were requirements is no less finished for that.
    let mut settings = session.config.settings.clone();
    if !session
        .overrides
        .iter()
        .any(|given| given.key == "proof.mode")
    {
        settings.proof.mode = last.settings.proof.mode;
    }
    Ok(wanted.matches(last)
        && !last.is_undone_since_its_end()
        && !matches!(wanted.job, Some(Job::Loop(_)))
        && settings == *last.settings
        && head.as_ref() == Some(&last.head))
}

fn job_for(project: &Project, work: Work, observer: &mut dyn Observer) -> Result<Job> {
    match work {
        Work::Build => Ok(Job::Build),
        Work::Plan => Ok(Job::Plan),
        Work::Loop(mode) => Ok(Job::Loop(mode)),
        Work::Workflow(name) => owners_workflow(project, Path::new(&name), observer),
    }
}

fn owners_workflow(project: &Project, given: &Path, observer: &mut dyn Observer) -> Result<Job> {
    let saved = project
        .dir
        .path("config/workflows")
        .join(given)
        .with_extension("yaml");
    let is_readable = |file: &&Path| file.exists() && !file.is_dir();
    let Some(file) = [given, &saved].into_iter().find(is_readable) else {
        return Err(usage(
            format!("there is no workflow file {}", given.display()),
            "give --workflow a YAML file, or leave it out for the chief to write one",
        ));
    };
    let (workflow, unsupported) = edits::read_workflow(file)?;
    if !unsupported.is_empty() {
        let warning = format!(
            "{}: clk does not act on {}",
            file.display(),
            list(unsupported)
        );
        observer.notice(Notice::Warning(warning));
    }
    Ok(Job::Workflow(workflow.into()))
}

fn implied_idea(job: &Job) -> Result<Idea> {
    match job {
        Job::Workflow(workflow) if workflow.description.is_empty() => {
            idea::capture(&format!("Run the workflow {}", workflow.name))
        }
        Job::Workflow(workflow) => idea::capture(&workflow.description),
        Job::Loop(_) => idea::capture("Improve the project"),
        Job::Build | Job::Plan => Err(no_idea("build", "run")),
    }
}

fn no_idea(purpose: &str, command: &str) -> anyhow::Error {
    usage(
        format!("there is no idea to {purpose}"),
        format!("give one: clk {command} \"A command-line tool that splits a bill\""),
    )
}

/// Logs the run's first event along with what the owner has `said`, and sees the run through.
/// If it has a worktree, that is ready.
pub fn begin(
    session: Session,
    idea: Idea,
    job: Job,
    said: Option<String>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let project = session.project;
    let mut settings = session.config.settings.clone();
    if let Some(mode) = session
        .providers
        .recorded_proof_mode(&settings.default_provider)
    {
        settings.proof.mode = mode;
    }
    let dir = session.next_run()?;
    if project.dir.worktree_run().is_some() {
        worktree::copy_roles(&project.owners().dir, &project.dir)?;
    }
    let roster = first_roster(project, &job)?;
    let sandbox = preflight::check(&session, &settings, &roster, observer)?;
    end_survivors(&project.dir.checkout())?;
    init::write_missing(project, &settings.project_name)?;

    let memory = memory::gather(project, &dir)?;
    let dry_run = session.is_dry_run();
    let spec = RunSpec {
        run: dir.id().clone(),
        clk_version: env!("CARGO_PKG_VERSION").into(),
        idea: idea.into(),
        job,
        settings: settings.into(),
        dry_run,
        roster: roster.into_iter().map(Into::into).collect(),
        providers: if dry_run {
            Vec::new()
        } else {
            session.providers.usable()
        },
        rules: RULES,
        inherited: inherited_files(&project.dir)?,
        memory: memory.memos,
        limited: memory.limited,
    };
    // Only the new run can say that the project is done.
    files::remove(&project.dir.path("state/done.md"))?;
    files::remove(&project.dir.path(RECEIPT))?;
    files::remove(&project.dir.current())?;
    faults::point("before the log")?;
    let lock = project.lock_run(&dir)?;
    let mut postmortem = Postmortem::default();
    let mut first = vec![Event::RunStarted(Box::new(spec))];
    first.extend(said.map(|text| Event::OwnerSaid { text: text.into() }));
    let writer = LogWriter::create(
        &dir.log(),
        session.redactor(),
        Vec::new(),
        first,
        |envelope, state| {
            postmortem.apply(envelope, state);
            observer.event(envelope, state);
        },
    )?;
    faults::point("log begun")?;
    let run = ReadyRun {
        dir,
        writer,
        postmortem,
        sandbox,
        lock,
    };
    live::work(session, run, observer)
}

/// The roles on disk, and those of the owner's workflow for which there is only a prompt.
fn first_roster(project: &Project, job: &Job) -> Result<Vec<Role>> {
    let dir = &project.dir;
    if !dir.path("config/agents.json").exists() && project.last_run()?.is_some() {
        projector::restore(dir)?;
    }
    let mut roster = edits::roster(dir)?;
    if let Job::Workflow(workflow) = job {
        let agents: BTreeSet<_> = workflow.stages.iter().map(|stage| &stage.agent).collect();
        for agent in agents {
            if roster.iter().all(|role| role.name != *agent) {
                roster.extend(edits::uncast_role(dir, agent)?);
            }
        }
    }
    Ok(roster)
}

/// The owner's files under `.clk`, which the log records so that they can be restored.
fn inherited_files(dir: &ProjectDir) -> Result<Vec<(RelPath, Text)>> {
    let fixed = [
        "config/clk.config.json",
        "config/providers.json",
        "state/prd.json",
    ];
    let mut paths = Vec::from(fixed.map(str::to_owned));
    for name in names_in(&dir.path("config/workflows"))? {
        if name.ends_with(".yaml") {
            paths.push(format!("config/workflows/{name}"));
        }
    }
    let read = |path: String| {
        let text = fs::read_to_string(dir.path(&path)).ok()?;
        Some((RelPath::new(path), text.into()))
    };
    Ok(paths.into_iter().filter_map(read).collect())
}
