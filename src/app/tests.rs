//! The commands in this process, on dry runs.

use std::fs;

use tempfile::TempDir;

use super::control::{ControlMessage, Controls, inbox};
use super::queries::follow::Follower;
use super::queries::status::status;
use super::runs::steer::{Said, say};
use super::runs::undo::undo;
use super::runs::{
    Conclusion, FinishedRun, ResumeRequest, RunAction, RunCommand, RunRequest, Work,
};
use super::{Command, CommandError, LAST_RUN, Notice, Observer, Project, Reply, idea, runs};
use crate::config::Env;
use crate::events::{Envelope, Event, RequestId, Seq};
use crate::kernel::State;
use crate::workspace::paths::{ProjectDir, RunDir};

const AMPLE: u32 = 1_000_000;

/// An empty project with a home of its own.
struct Scratch {
    project: Project,
    _folder: TempDir,
}

/// Keeps all that it is told.
#[derive(Default)]
struct Recorder {
    notices: Vec<Notice>,
    recalled: Vec<Seq>,
    events: Vec<Envelope>,
    was_under_way: bool,
}

impl Observer for Recorder {
    fn notice(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    fn recall(&mut self, envelope: &Envelope, _: &State) {
        self.recalled.push(envelope.seq);
    }

    fn event(&mut self, envelope: &Envelope, state: &State) {
        assert_eq!(state.seq, envelope.seq);
        self.events.push(envelope.clone());
    }

    fn under_way(&mut self, _: &State, _: Controls) {
        self.was_under_way = true;
    }
}

impl Recorder {
    fn owners_words(&self) -> Vec<&str> {
        let words = self
            .events
            .iter()
            .filter_map(|envelope| match &envelope.event {
                Event::OwnerSaid { text } => Some(&**text),
                _ => None,
            });
        words.collect()
    }
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let root = home.join("project");
        fs::create_dir(&root).unwrap();
        let env = Env::from([
            ("HOME".into(), home.display().to_string()),
            ("CLK_SANDBOX_MODE".into(), "off".into()),
            ("CLK_MAX_ITERATIONS".into(), "0".into()),
        ]);
        let dir = ProjectDir::new(root);
        Self {
            project: Project { dir, env },
            _folder: folder,
        }
    }

    fn execute(
        &self,
        action: RunAction,
        max_tokens: u32,
    ) -> anyhow::Result<(FinishedRun, Recorder)> {
        let budget = format!("budget.max_tokens={max_tokens}");
        let overrides = vec![budget.parse().unwrap()];
        let mut recorder = Recorder::default();
        let finished = runs::execute(
            &self.project,
            RunCommand { action, overrides },
            &mut recorder,
        )?;
        Ok((finished, recorder))
    }

    /// One stage with no validation, since only the real binary can run a command.
    fn one_stage(&self) -> RunAction {
        let file = self.project.root().with_file_name("flow.yaml");
        fs::write(&file, "stages: [{id: poem, objective: Write it.}]").unwrap();
        start(Work::Workflow(file.into()))
    }

    fn run_to_the_end(&self) -> (FinishedRun, Recorder) {
        self.execute(self.one_stage(), AMPLE).unwrap()
    }

    /// Leaves a run that is down, and can go on.
    fn halt_at_the_budget(&self) -> (RunDir, Recorder) {
        let (finished, recorder) = self.execute(self.one_stage(), 1).unwrap();
        assert_eq!(finished.exit_code, 3);
        (self.project.run(LAST_RUN).unwrap(), recorder)
    }

    fn resume(&self) -> Recorder {
        let request = ResumeRequest {
            run: LAST_RUN.to_owned(),
            force: false,
        };
        let (finished, recorder) = self.execute(RunAction::Resume(request), AMPLE).unwrap();
        assert_eq!(finished.exit_code, 0);
        recorder
    }
}

fn start(work: Work) -> RunAction {
    RunAction::Start(RunRequest {
        idea: Some(idea::capture("A poem").unwrap()),
        work: Some(work),
        new: false,
    })
}

#[test]
fn an_observer_sees_every_event_once_and_in_order() {
    let scratch = Scratch::new();
    let (_, first) = scratch.halt_at_the_budget();
    let second = scratch.resume();
    let seqs = |recorder: &Recorder| Vec::from_iter(recorder.events.iter().map(|event| event.seq));
    assert_eq!(second.recalled, seqs(&first));
    let length = status(&scratch.project, LAST_RUN).unwrap().json["seq"]
        .as_u64()
        .unwrap();
    assert_eq!(
        [seqs(&first), seqs(&second)].concat(),
        Vec::from_iter((1..=length).map(Seq))
    );
    assert!(second.was_under_way);
    assert!(matches!(
        second.notices[..],
        [Notice::Unconfined(_), Notice::Warning(_)]
    ));
}

#[test]
fn asking_again_for_what_is_done_logs_nothing() {
    let scratch = Scratch::new();
    let (first, _) = scratch.run_to_the_end();
    let (again, recorder) = scratch.run_to_the_end();
    let summary = first.summary().unwrap().to_owned();
    assert_eq!(again.conclusion, Conclusion::AlreadyFinished { summary });
    assert_eq!(recorder.events, []);
}

#[test]
fn a_command_and_its_reply_survive_the_way_to_another_process() {
    let scratch = Scratch::new();
    let command = Command::Run(RunCommand {
        action: start(Work::Plan),
        overrides: vec!["model=any".parse().unwrap()],
    });
    let sent: Command = serde_json::from_str(&serde_json::to_string(&command).unwrap()).unwrap();
    assert_eq!(sent, command);
    let reply =
        serde_json::to_value(sent.execute(&scratch.project, &mut Vec::new()).unwrap()).unwrap();
    assert!(reply["finished"]["plan"]["team"].is_array());
    let received: Reply = serde_json::from_value(reply.clone()).unwrap();
    assert_eq!(serde_json::to_value(received).unwrap(), reply);
}

#[test]
fn what_is_said_to_a_run_that_is_down_is_logged_as_it_goes_on() {
    let scratch = Scratch::new();
    let (run, _) = scratch.halt_at_the_budget();
    let shared_inbox = scratch.project.dir.shared_inbox();
    fs::create_dir_all(&shared_inbox).unwrap();
    // As the first release left it.
    fs::write(shared_inbox.join("1.tmpA.json"), r#"{"say":"Earlier"}"#).unwrap();
    assert_eq!(
        say(&scratch.project, " Later ", &mut Vec::new()).unwrap(),
        Said::Waiting
    );
    let recorder = scratch.resume();
    assert_eq!(recorder.owners_words(), ["Earlier", "Later"]);
    assert!(inbox::waiting(&shared_inbox).is_empty());
    assert!(inbox::waiting(&run.inbox()).is_empty());
}

#[test]
fn a_message_that_the_run_refuses_stays_in_its_inbox() {
    let scratch = Scratch::new();
    let (run, _) = scratch.halt_at_the_budget();
    let unknown = r#"{"task": {"stage": "none", "attempt": 1}, "turn": 0, "step": 0}"#;
    let unknown: RequestId = serde_json::from_str(unknown).unwrap();
    let file = inbox::post(&run.inbox(), &ControlMessage::Abort(unknown)).unwrap();
    scratch.resume();
    assert!(file.exists());
}

#[test]
fn a_busy_checkout_admits_no_run_and_makes_none_live() {
    let scratch = Scratch::new();
    let (run, _) = scratch.halt_at_the_budget();
    let _lock = scratch.project.lock_checkout().unwrap();
    let error = scratch.execute(scratch.one_stage(), AMPLE).err().unwrap();
    assert_eq!(CommandError::from(&error).exit_code, 2);
    assert!(!scratch.project.is_live(&run));
}

#[test]
fn a_run_of_the_first_release_is_live_while_the_checkout_is_locked() {
    let scratch = Scratch::new();
    let (run, _) = scratch.halt_at_the_budget();
    fs::remove_file(run.lock()).unwrap();
    assert!(!scratch.project.is_live(&run));
    let _lock = scratch.project.lock_checkout().unwrap();
    assert!(scratch.project.is_live(&run));
}

#[test]
fn a_run_of_the_first_release_has_its_last_sign_of_life_in_the_checkouts_lock() {
    let scratch = Scratch::new();
    let (run, _) = scratch.halt_at_the_budget();
    let alive = crate::actors::now().plus_ms(5);
    fs::remove_file(run.lock()).unwrap();
    fs::write(
        scratch.project.dir.checkout().lock(),
        format!("77 {}\n", alive.0),
    )
    .unwrap();
    let recorder = scratch.resume();
    let resumed = &recorder.events[0].event;
    let has_it = matches!(resumed, Event::Resumed { last_alive, .. } if *last_alive == alive);
    assert!(has_it, "{resumed:?}");
}

#[test]
fn a_follower_sees_what_is_logged_while_the_run_is_down() {
    let scratch = Scratch::new();
    scratch.run_to_the_end();
    let mut follower = Follower::new(scratch.project.run(LAST_RUN).unwrap());
    let mut read = || {
        let mut events = Vec::new();
        follower
            .read(&scratch.project, |envelope| {
                events.push(envelope.event.clone())
            })
            .unwrap();
        events
    };
    assert!(matches!(read()[..], [Event::RunStarted(_), ..]));
    assert_eq!(read(), []);
    undo(&scratch.project).unwrap();
    assert!(matches!(read()[..], [.., Event::Undone { .. }]));
}
