//! The trait by which a program plugs in, and what passes through it.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use super::tool_server::RELAY_ARGUMENT;

use crate::agents::models::without_suffixes;
use crate::agents::provider::Completion;
use crate::config::{Env, ProviderConfig};
use crate::events::{Exit, Model, Time, Usage};
use crate::exec::own_binary_for_others;
use crate::pattern::regex;
use crate::protocol::tools::Dialect;

/// As a model's name, it leaves the choice to the program.
pub const OWN_MODEL: &str = "default";

/// How to start one vendor's program and read its events. A value is the state of one run of it.
pub trait Vendor: Default + Send + 'static {
    /// The npm package that installs it.
    const PACKAGE: &str;
    /// The command that signs it in.
    const SIGN_IN: &str;
    const MODEL: &str = OWN_MODEL;
    const MODELS: ModelListing;
    const DIALECT: Dialect;
    /// What goes before the name of each of clk's tools.
    const TOOL_PREFIX: &str = "";
    /// What it adds to each request, for an estimate of one whose usage it does not report at once.
    const OWN_PROMPT_TOKENS: u64 = 0;
    /// The longest time for which it may print nothing.
    const SILENCE_S: u64 = 600;
    /// The secret variables that are this program's own, and so stay in its environment.
    const CREDENTIALS: &[&str] = &[];

    /// The variable in which it takes the provider's `api_key`.
    fn key_variable(config: &ProviderConfig) -> String;

    /// Adds the arguments and variables for this call.
    fn prepare(&mut self, call: &ProgramCall<'_>, launch: &mut Launch) -> io::Result<()>;

    /// Takes in one event, and passes any new text of the reply to `on_text`.
    fn read(&mut self, event: &Value, on_text: &dyn Fn(&str)) -> CallProgress;

    fn read_stderr(_line: &str) -> CallProgress {
        CallProgress::Running
    }

    /// What the model has said since it last called a tool.
    fn take_words(&mut self) -> String;

    /// `None` if it reports its usage only at its end.
    fn used_so_far(&self) -> Option<Usage> {
        None
    }

    /// Whether a reply is still arriving. A program may call a tool before that has ended.
    fn is_mid_reply(&self) -> bool {
        false
    }

    /// The error of a program that exited while the call was still running, if it reported one.
    fn error_at_exit(&self, _exit: Exit) -> Option<ProgramError> {
        None
    }
}

/// Where a call stands after an event. Once it has replied or failed, clk ends the program, which
/// also cuts short any retries of the program's own.
pub enum CallProgress {
    Running,
    /// It has dealt with a call of the model's by itself, and asks the model again.
    WentRound,
    Replied(Completion),
    Failed(ProgramError),
    /// It has not connected to clk's tools.
    LacksTools,
}

/// Where the names of a program's models come from.
pub enum ModelListing {
    Fixed(&'static [&'static str]),
    /// The program prints them when it is run with `args`.
    Printed {
        args: &'static [&'static str],
        parse: fn(&str) -> Vec<String>,
    },
}

/// The tools that a program works with.
#[derive(Clone, Copy)]
pub enum ProgramTools<'a> {
    None,
    /// Its own, with which it may edit the project.
    Own {
        project: &'a Path,
    },
    /// clk's, beside its own prompt.
    Clk {
        socket: &'a Path,
    },
}

/// The `command` and the `args` of an MCP server that serves the tools at `socket`.
pub fn relay_to(socket: &Path) -> Value {
    let command = own_binary_for_others();
    json!({ "command": command.to_string_lossy(), "args": [RELAY_ARGUMENT, socket.to_string_lossy()] })
}

/// What a [`Vendor`] needs to know of a call to prepare its program.
pub struct ProgramCall<'a> {
    pub config: &'a ProviderConfig,
    pub model: &'a Model,
    pub max_output_tokens: u64,
    pub tools: ProgramTools<'a>,
    /// A private folder for this call's files. It is not the working folder.
    pub scratch: &'a Path,
    /// The path of the file that holds the system prompt.
    pub system_file: &'a str,
    /// clk's own environment, keys included.
    pub env: &'a Env,
}

impl ProgramCall<'_> {
    /// Writes a file for the program to read, and returns its path.
    pub fn write_file(&self, name: &str, content: &str) -> io::Result<String> {
        let path = self.scratch.join(name);
        fs::write(&path, content)?;
        Ok(path.display().to_string())
    }

    /// The configured endpoint, less the `suffixes` that the program adds to it.
    pub fn endpoint(&self, suffixes: &[&str]) -> Option<&str> {
        let endpoint = self.config.endpoint.as_deref()?;
        Some(without_suffixes(endpoint, suffixes))
    }
}

/// What a program is started with. `env` is its whole environment.
pub struct Launch {
    pub args: Vec<String>,
    pub env: Env,
    pub stdin: String,
}

impl Launch {
    pub fn add_args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.args.extend(args.into_iter().map(str::to_owned));
    }

    pub fn set_var(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }
}

/// An error as a program reported it, before it is classified.
#[derive(Debug)]
pub struct ProgramError {
    pub message: String,
    /// The HTTP status that the program's server answered with.
    pub status: Option<u16>,
    /// When a used-up subscription window resets, if the program has an event for that.
    pub window_reset: Option<Time>,
}

impl ProgramError {
    /// Takes the status from the message, where programs quote it as `401: …`,
    /// `unexpected status 401` or `"code":401`.
    pub fn from_message(message: &str) -> Self {
        let pattern = regex!(r#"(?:^|status:? |code\\*": ?|API error \()([45]\d\d)\b"#);
        let quoted = pattern.captures(message);
        Self {
            message: message.to_owned(),
            status: quoted.and_then(|found| found[1].parse().ok()),
            window_reset: None,
        }
    }
}
