//! The one provider that serves every program: it starts the program, reads its output and ends it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

use futures_util::future::BoxFuture;

use super::process::{Line, Program};
use super::session::{CallEnd, Session};
use super::tool_server::ToolServer;
use super::vendor::{Launch, ModelListing, ProgramCall, ProgramError, ProgramTools, Vendor};
use super::{private_folder, transcript};
use crate::agents::failure;
use crate::agents::provider::{Completion, Defaults, Provider, Request};
use crate::config::{Config, Env, ProviderConfig, Tools, provider_variable};
use crate::events::{Bill, Failure, FailureKind, ProviderName, TaskId};
use crate::exec::process;
use crate::pattern::regex;
use crate::workspace::paths::{Checkout, RunDir};

/// In the setting `args`, it stands for the arguments that clk would pass.
const USUAL_ARGS: &str = "{defaults}";
/// The program of vendor `V`. It gets no API key but its own.
pub struct ProgramProvider<V> {
    name: ProviderName,
    config: ProviderConfig,
    root: PathBuf,
    env: Env,
    secret_variables: Vec<String>,
    /// The programs that have called a tool, and wait for their task's next call.
    waiting: Mutex<BTreeMap<TaskId, Session<V>>>,
}

impl<V: Vendor> Provider for ProgramProvider<V> {
    fn defaults(&self) -> Defaults {
        Defaults {
            model: Some(V::MODEL),
            ..Defaults::REASONING
        }
    }

    fn endpoint(&self) -> Option<String> {
        self.config.endpoint.clone()
    }

    fn check_ready(&self) -> Result<(), String> {
        self.find_program()?;
        Ok(())
    }

    /// A program that gets only the user's arguments is told of no server.
    fn tools(&self) -> Tools {
        let usual = if self.lacks_usual_args() {
            Tools::Off
        } else {
            Tools::Clk
        };
        self.config.tools.unwrap_or(usual)
    }

    /// A picture can reach it only as a tool's result.
    fn sees_images(&self) -> bool {
        self.tools() == Tools::Clk
    }

    fn release(&self, task: &TaskId) {
        self.waiting().remove(task);
    }

    fn list_models(&self) -> BoxFuture<'_, Result<Vec<String>, Failure>> {
        Box::pin(async {
            Ok(match V::MODELS {
                ModelListing::Fixed(names) => names.iter().map(ToString::to_string).collect(),
                ModelListing::Printed { args, parse } => parse(&self.output_of(args).await?),
            })
        })
    }

    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(self.call(request))
    }
}

impl<V: Vendor> ProgramProvider<V> {
    pub fn new(name: &ProviderName, own: &ProviderConfig, config: &Config) -> Self {
        Self {
            name: name.clone(),
            config: own.clone(),
            root: config.root.clone(),
            env: config.env.clone(),
            secret_variables: config.secret_variables(),
            waiting: Mutex::default(),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<TaskId, Session<V>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lacks_usual_args(&self) -> bool {
        let own = self.config.args.as_ref();
        own.is_some_and(|own| own.iter().all(|arg| arg != USUAL_ARGS))
    }

    async fn call(&self, request: Request<'_>) -> Result<Completion, Failure> {
        let task = &request.id.task;
        let earlier = self.waiting().remove(task);
        let mut session =
            match earlier.and_then(|session| session.answered_by(&request.call.prompt)) {
                Some(session) => session,
                None => self.begin(request).await?,
            };
        let silence_s = self.config.timeout_s.unwrap_or(V::SILENCE_S);
        let result = match session.go_on(request, Duration::from_secs(silence_s)).await {
            CallEnd::Called(completion) => {
                self.waiting().insert(task.clone(), session);
                return Ok(completion);
            }
            CallEnd::Replied(completion) => Ok(completion),
            CallEnd::Failed(error) => Err(self.classify(&error)),
            CallEnd::Silent => Err(failure::silence(&self.name, silence_s)),
            CallEnd::LacksTools => {
                let tools = provider_variable(&self.name, "tools");
                let message = format!(
                    "{} has not connected to clk's tools; set {tools} to off",
                    self.name
                );
                Err(Failure::new(FailureKind::Setup, message))
            }
            CallEnd::WentRound => {
                let message = format!("{} kept calling tools that it does not have", self.name);
                let bill = session.uncharged().map_or(Bill::Unknown, Bill::Reported);
                Err(Failure::new(FailureKind::CutStream, message).billed(bill))
            }
            CallEnd::OutputEnded => {
                let (exit, stderr) = session
                    .program
                    .wait()
                    .await
                    .map_err(|error| self.cannot_run(error))?;
                return Err(match session.vendor.error_at_exit(exit) {
                    Some(error) => self.classify(&error),
                    None => self.no_reply(&stderr),
                });
            }
        };
        session
            .program
            .stop()
            .await
            .map_err(|error| self.cannot_run(error))?;
        result
    }

    async fn begin(&self, request: Request<'_>) -> Result<Session<V>, Failure> {
        let cannot_run = |error| self.cannot_run(error);
        let mut vendor = V::default();
        let scratch = private_folder().tempdir().map_err(cannot_run)?;
        let has_tools = !request.call.prompt.model.acting.is_text();
        let server = has_tools
            .then(|| ToolServer::start(V::DIALECT, V::TOOL_PREFIX))
            .transpose()
            .map_err(cannot_run)?;
        let (launch, folder) = self
            .prepare(&mut vendor, request, scratch.path(), server.as_ref())
            .map_err(cannot_run)?;
        let program = self.start(launch, &folder, request.run).await?;
        Ok(Session::new(vendor, program, server, folder, scratch))
    }

    /// All that the program prints when it is run with `args`.
    async fn output_of(&self, args: &[&str]) -> Result<String, Failure> {
        let scratch = private_folder()
            .tempdir()
            .map_err(|error| self.cannot_run(error))?;
        let mut launch = self.blank_launch();
        launch.add_args(args.iter().copied());
        let mut program = self.start(launch, scratch.path(), None).await?;
        let silence_s = self.config.timeout_s.unwrap_or(V::SILENCE_S);
        let mut output = String::new();
        let read = async {
            while let Some(line) = program.next_line().await {
                if let Line::Stdout(line) = line {
                    output.extend([&line, "\n"]);
                }
            }
        };
        let read = tokio::time::timeout(Duration::from_secs(silence_s), read).await;
        read.map_err(|_| failure::silence(&self.name, silence_s))?;
        let (_, stderr) = program
            .wait()
            .await
            .map_err(|error| self.cannot_run(error))?;
        if output.is_empty() {
            return Err(self.no_reply(&stderr));
        }
        Ok(output)
    }

    fn find_program(&self) -> Result<PathBuf, String> {
        let usual = self.config.kind.name();
        let command = self.config.command.as_deref().unwrap_or(usual);
        if let Ok(found) = which::which_in(command, self.env.get("PATH"), &self.root)
            && let Ok(path) = std::path::absolute(found)
        {
            return Ok(path);
        }
        Err(format!(
            "`{}` is not installed: run `npm install -g {}`, or set {}",
            command.escape_debug(),
            V::PACKAGE,
            provider_variable(&self.name, "command")
        ))
    }

    /// No arguments and no input, in clk's environment less every key that is not the program's.
    fn blank_launch(&self) -> Launch {
        let mut env = self.env.clone();
        env.retain(|name, _| {
            let is_key = name.ends_with("_API_KEY") || self.secret_variables.contains(name);
            !is_key || V::CREDENTIALS.contains(&name.as_str())
        });
        if let Some(key) = &self.config.api_key {
            env.insert(V::key_variable(&self.config), key.clone());
        }
        Launch {
            args: Vec::new(),
            env,
            stdin: String::new(),
        }
    }

    /// Returns the working folder too: the project if the program may edit it, else an empty one.
    fn prepare(
        &self,
        vendor: &mut V,
        request: Request<'_>,
        scratch: &Path,
        server: Option<&ToolServer>,
    ) -> io::Result<(Launch, PathBuf)> {
        let prompt = &request.call.prompt;
        let may_edit = prompt.model.native_tools;
        let project = request.worktree.unwrap_or(&self.root).canonicalize()?;
        let system_file = scratch.join("system.md").display().to_string();
        fs::write(&system_file, transcript::system(prompt))?;
        let tools = match server {
            Some(server) => ProgramTools::Clk {
                socket: &server.socket,
            },
            None if may_edit => ProgramTools::Own { project: &project },
            None => ProgramTools::None,
        };
        let call = ProgramCall {
            config: &self.config,
            model: &prompt.model,
            max_output_tokens: request.call.max_output_tokens,
            tools,
            scratch,
            system_file: &system_file,
            env: &self.env,
        };

        let mut launch = self.blank_launch();
        launch.stdin = transcript::conversation(prompt);
        vendor.prepare(&call, &mut launch)?;
        if let Some(own_args) = &self.config.args {
            launch.args = expand_args(own_args, &launch.args, &call);
        }
        if may_edit {
            return Ok((launch, project));
        }
        let empty = scratch.join("project");
        fs::create_dir(&empty)?;
        Ok((launch, empty.canonicalize()?))
    }

    async fn start(
        &self,
        launch: Launch,
        folder: &Path,
        run: Option<&RunDir>,
    ) -> Result<Program, Failure> {
        let program = self
            .find_program()
            .map_err(|missing| Failure::new(FailureKind::Setup, missing))?;
        let checkout =
            run.map_or_else(|| Checkout::new(&self.root), |run| run.project().checkout());
        // The lock lets `clk stop` and a resume wait for the program to be gone.
        let mut command = process::command(program, launch.args)
            .input(launch.stdin.as_bytes())
            .holding(&checkout.children_lock());
        command
            .process
            .current_dir(folder)
            .env_clear()
            .envs(launch.env)
            .env("PWD", folder);
        let spawned = command.spawn().await.and_then(Program::new);
        spawned.map_err(|error| self.cannot_run(error))
    }

    fn cannot_run(&self, error: io::Error) -> Failure {
        let message = format!("cannot run {}: {error}", self.name);
        Failure::new(FailureKind::Setup, message)
    }

    pub(super) fn classify(&self, error: &ProgramError) -> Failure {
        let message = failure::without_key(&error.message, self.config.api_key.as_deref());
        let mut failure = failure::classify(&self.name, error.status, &message, Some(V::SIGN_IN));
        if error.window_reset.is_some() {
            failure.kind = FailureKind::UsageWindow;
            failure.retry_at = error.window_reset;
        }
        failure
    }

    /// The failure of a program that ended with no last event: it refused its arguments, is not
    /// signed in, or crashed.
    fn no_reply(&self, stderr: &str) -> Failure {
        let stderr = without_warnings_and_stack(stderr);
        let failure = self.classify(&ProgramError::from_message(&stderr));
        let is_explained = failure.kind != FailureKind::CutStream;
        if is_explained {
            return failure;
        }

        let stderr = failure::without_key(&stderr, self.config.api_key.as_deref());
        let stderr = failure::one_line(&stderr);
        let args = provider_variable(&self.name, "args");
        let (kind, fix) = if self.lacks_usual_args() {
            let fix = format!("{args} replaces clk's arguments unless one of them is {USUAL_ARGS}");
            (FailureKind::Setup, fix)
        } else if is_about_arguments(&stderr) {
            let fix = format!("run `npm install -g {}`, or set {args}", V::PACKAGE);
            (FailureKind::Setup, fix)
        } else {
            let fix = "`clk doctor` checks the set-up".to_owned();
            (FailureKind::CutStream, fix)
        };
        let message = format!("{} ended without a reply ({stderr}); {fix}", self.name);
        Failure::new(kind, message)
    }
}

/// The user's own arguments, with their placeholders filled in.
fn expand_args(own: &[String], usual: &[String], call: &ProgramCall<'_>) -> Vec<String> {
    let mut args = Vec::new();
    for arg in own {
        if arg == USUAL_ARGS {
            args.extend_from_slice(usual);
        } else {
            let arg = arg.replace("{system}", call.system_file);
            args.push(arg.replace("{model}", &call.model.name));
        }
    }
    args
}

fn without_warnings_and_stack(stderr: &str) -> String {
    let kept: Vec<_> = stderr
        .lines()
        .filter(|line| !line.to_lowercase().starts_with("warning") && !line.starts_with("    at "))
        .collect();
    kept.join("\n")
}

fn is_about_arguments(stderr: &str) -> bool {
    let pattern = regex!(
        r"(?i)(unknown|unexpected|unrecognized|invalid) (\w+ )?(option|argument|key|field|feature)"
    );
    pattern.is_match(stderr)
}
