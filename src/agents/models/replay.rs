//! Serves the replies of a recorded run, which turns that run into an offline test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::agents::provider::{Completion, Defaults, Provider, Request};
use crate::config::{ProviderConfig, provider_variable};
use crate::events::settings::ProofMode;
use crate::events::{
    CallOutcome, Effect, Event, Failure, FailureKind, Outcome, ProviderName, Reply, RequestId,
    TaskId,
};
use crate::log::store;
use crate::workspace::paths::ProjectDir;

const LOG_FILE: &str = "events.redb";

/// The provider `replay`. A call gets the reply that was recorded for the same task and turn,
/// whatever its prompt.
pub struct Replay {
    source: RecordingSource,
    /// Read at the first call.
    recording: Mutex<Option<Recording>>,
}

impl Replay {
    pub fn new(name: &ProviderName, config: &ProviderConfig, root: &Path) -> Self {
        Self {
            source: RecordingSource {
                provider: name.clone(),
                log: config.log.clone(),
                project: ProjectDir::new(root),
            },
            recording: Mutex::default(),
        }
    }

    async fn reply(&self, id: &RequestId) -> Result<Completion> {
        let mut slot = self.recording.lock().await;
        if let Some(recording) = &mut *slot {
            return recording.serve(id);
        }
        let source = self.source.clone();
        let first_call = id.clone();
        let found = tokio::task::spawn_blocking(move || source.read(Some(&first_call))).await?;
        let recording = found.map_err(|error| anyhow!("{error:#}; {}", self.source.fix()))?;
        slot.insert(recording).serve(id)
    }
}

impl Provider for Replay {
    fn defaults(&self) -> Defaults {
        Defaults {
            model: Some("recorded"),
            free: true,
            ..Defaults::HOSTED
        }
    }

    fn endpoint(&self) -> Option<String> {
        Some(self.source.log.as_ref()?.display().to_string())
    }

    /// A recording that cannot be read is reported at the first call.
    fn proof_mode(&self) -> Option<ProofMode> {
        self.source.read(None).ok()?.proof_mode
    }

    fn check_ready(&self) -> Result<(), String> {
        if self.source.log.is_some() {
            return Ok(());
        }
        let name = &self.source.provider;
        let fix = self.source.fix();
        Err(format!("provider `{name}` has no recording: {fix}"))
    }

    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            let reply = self
                .reply(request.id)
                .await
                .map_err(|error| Failure::new(FailureKind::Setup, format!("{error:#}")))?;
            (request.on_text)(&reply.text);
            Ok(reply)
        })
    }
}

/// Which log to replay, as the user named it.
#[derive(Clone)]
struct RecordingSource {
    /// The replaying provider. A log with calls to it is itself a replay.
    provider: ProviderName,
    /// A path, a run's id or `last`.
    log: Option<PathBuf>,
    project: ProjectDir,
}

impl RecordingSource {
    fn read(&self, first_call: Option<&RequestId>) -> Result<Recording> {
        let log = self.log.clone().unwrap_or_default();
        if log == Path::new("last") {
            return self.read_last();
        }
        let places = [
            self.project.root().join(&log),
            self.project.root().join(&log).join(LOG_FILE),
            self.project.path("runs").join(&log).join(LOG_FILE),
        ];
        let Some(path) = places.into_iter().find(|path| path.is_file()) else {
            bail!("there is no log or run `{}`", log.display());
        };
        let recording = Recording::read(path)?;
        // A call is logged before it is made, so the live run's own log shows this one as open.
        let is_live_run = recording.providers.contains(&self.provider)
            && first_call.is_some_and(|call| recording.open_calls.contains(call));
        ensure!(!is_live_run, "a run cannot replay itself");
        Ok(recording)
    }

    /// Reads the project's latest run that is not itself a replay.
    fn read_last(&self) -> Result<Recording> {
        for run in self.project.runs()?.iter().rev() {
            let recording = Recording::read(run.log())?;
            if !recording.providers.contains(&self.provider) {
                return Ok(recording);
            }
        }
        let folder = self.project.path("runs");
        bail!("{} holds no earlier run to replay", folder.display());
    }

    fn fix(&self) -> String {
        let variable = provider_variable(&self.provider, "log");
        format!("set {variable} to a run's id, the path of an {LOG_FILE} or `last`")
    }
}

/// The calls and replies of one log.
#[derive(Default)]
struct Recording {
    path: PathBuf,
    /// By task and turn, in the order in which they came.
    replies: BTreeMap<(TaskId, u32), Vec<RecordedReply>>,
    providers: BTreeSet<ProviderName>,
    open_calls: BTreeSet<RequestId>,
    proof_mode: Option<ProofMode>,
}

fn as_delivered(reply: Reply) -> Completion {
    let Some(used) = reply.tool_use else {
        return Completion::new(&*reply.text, reply.finish, reply.usage);
    };
    // A model may end its calls in silence, which from this provider would be an empty reply.
    let said = if reply.text.trim().is_empty() {
        "Nothing to add."
    } else {
        &used.said
    };
    let completion = Completion::new(said, reply.finish, reply.usage);
    Completion {
        calls: used.calls,
        verbatim: Some(Value::Null),
        ..completion
    }
}

struct RecordedReply {
    completion: Completion,
    /// The step that got it, which gets it again if it asks again.
    served_to: Option<u32>,
}

impl Recording {
    fn read(path: PathBuf) -> Result<Self> {
        let mut recording = Self::default();
        store::read(&path, |envelope| recording.add(envelope.event.clone()))?;
        recording.path = path;
        Ok(recording)
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::RunStarted(spec) => self.proof_mode = Some(spec.settings.proof.mode),
            Event::Requested {
                id,
                effect: Effect::Call(call),
            } => {
                self.providers.insert(call.prompt.model.provider.clone());
                self.open_calls.insert(id);
            }
            Event::Completed { id, outcome } => {
                self.open_calls.remove(&id);
                if let Outcome::Agent(CallOutcome::Replied(reply)) = outcome {
                    let completion = as_delivered(*reply);
                    let replies = self.replies.entry((id.task, id.turn)).or_default();
                    replies.push(RecordedReply {
                        completion,
                        served_to: None,
                    });
                }
            }
            _ => {}
        }
    }

    fn serve(&mut self, id: &RequestId) -> Result<Completion> {
        let replies = self.replies.get_mut(&(id.task.clone(), id.turn));
        for reply in replies.into_iter().flatten() {
            if reply.served_to.is_none_or(|step| step == id.step) {
                reply.served_to = Some(id.step);
                return Ok(reply.completion.clone());
            }
        }
        bail!(
            "this run has diverged from {}, which has no reply left for turn {} of `{}`",
            self.path.display(),
            id.turn,
            id.task
        );
    }
}
