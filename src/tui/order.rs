//! What the owner can type.

use anyhow::{Context, Result, bail};

use crate::app::runs::{RunAction, RunCommand, RunRequest, Work};
use crate::app::{Command, idea};
use crate::events::OwnerOutcome;

/// A line of the help, which Tab also completes from.
pub struct Usage {
    pub name: &'static str,
    pub arguments: &'static str,
    pub effect: &'static str,
}

impl Usage {
    /// The name with its arguments.
    pub fn synopsis(&self) -> String {
        format!("{} {}", self.name, self.arguments)
            .trim_end()
            .to_owned()
    }
}

const fn usage(name: &'static str, arguments: &'static str, effect: &'static str) -> Usage {
    Usage {
        name,
        arguments,
        effect,
    }
}

#[rustfmt::skip]
const COMMANDS: &[Usage] = &[
    usage("/run", "[IDEA]", "Build the idea, or go on with the plan"),
    usage("/idea", "[TEXT]", "Save an idea without building it, or show it"),
    usage("/cast", "[IDEA]", "Have the chief cast a team and plan, then pause"),
    usage("/loop ralph", "[N]", "Make N measured improvements"),
    usage("/loop autoresearch", "[N]", "Run N experiments"),
    usage("/stop", "", "Stop the run now, and drop what is queued"),
    usage("/abort", "", "Cancel only the calls in flight, and ask again"),
    usage("/resume", "", "Go on after a stop, a loop flag or a crash"),
    usage("/provider", "[NAME [MODEL]]", "List the providers, or choose one"),
    usage("/roles", "[add|remove …]", "List or change the roles"),
    usage("/status", "", "Show how the run stands"),
    usage("/backlog", "", "Show the backlog"),
    usage("/undo", "", "Take back the last accepted step"),
    usage("/detach", "", "Leave, and let the run go on"),
    usage("/quit", "", "Leave, and stop a run that was started here"),
    usage("/help", "", "Show the commands and the keys"),
    usage("/say", "TEXT", "Send text that begins with a slash"),
];

const KEYS: &str = "
Anything else that you type is the idea, a word to the live run, or the next thing to build.
/run, /cast, /loop and /resume also take the flags of the clk command of that name.

Tab          Complete a command
Up, Down     Earlier input
PgUp, PgDn   Select a log entry; then Up and Down move, and Enter opens it
Esc          Close the page, follow the log again, or clear the input
Alt-Enter    A new line
Ctrl-C       /quit
Ctrl-D       /detach, when the input is empty";

/// Makes a command of the words that the owner typed, its name first. The command line provides
/// it, since the flags are its own.
pub type FlagParser = fn(&[String]) -> Result<Command>;

/// What a line in the input field means.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// A word to an unfinished run, or else the idea of the next.
    Text(String),
    Command(Command),
    ChooseProvider {
        name: String,
        model: Option<String>,
    },
    ShowIdea,
    ShowBacklog,
    Help,
    Stop,
    Abort,
    Detach,
    Quit,
}

pub fn help() -> String {
    let row = |usage: &Usage| format!("{:<26}{}\n", usage.synopsis(), usage.effect);
    COMMANDS.iter().map(row).collect::<String>() + KEYS
}

/// The commands that begin with what has been typed.
pub fn completions(typed: &str) -> Vec<&'static Usage> {
    let typed = typed.to_lowercase();
    let is_match = |usage: &&Usage| !typed.is_empty() && usage.name.starts_with(&typed);
    COMMANDS.iter().filter(is_match).collect()
}

/// An error says what is wrong, and what to type.
pub fn parse(typed: &str, parse_flags: FlagParser) -> Result<Order> {
    let Some(command) = typed.strip_prefix('/') else {
        return Ok(Order::Text(idea::clean(typed)?));
    };
    let (name, rest) = command
        .split_once(char::is_whitespace)
        .unwrap_or((command, ""));
    let name = name.to_lowercase();
    let rest = rest.trim();
    let words = || shlex::split(rest).context("a quote is not closed");
    let is_idea = !rest.is_empty() && !rest.starts_with('-');
    Ok(match &*name {
        "say" => Order::Text(idea::clean(rest)?),
        "idea" if rest.is_empty() => Order::ShowIdea,
        "idea" => Order::Command(Command::SaveIdea(idea::capture(rest)?)),
        "run" if is_idea => Order::Command(new_run(rest, Work::Build)?),
        "cast" if is_idea => Order::Command(new_run(rest, Work::Plan)?),
        "loop" if rest.is_empty() => bail!("type /loop ralph N, or /loop autoresearch N"),
        "run" | "cast" | "loop" | "resume" | "undo" | "roles" | "status" => {
            Order::Command(parse_flags(&[vec![name], words()?].concat())?)
        }
        "provider" => match &words()?[..] {
            [] => Order::Command(Command::Providers),
            [name, model @ ..] if model.len() <= 1 => Order::ChooseProvider {
                name: name.clone(),
                model: model.first().cloned(),
            },
            _ => bail!("type /provider NAME, or /provider NAME MODEL"),
        },
        "backlog" => Order::ShowBacklog,
        "help" => Order::Help,
        "stop" => Order::Stop,
        "abort" => Order::Abort,
        "detach" => Order::Detach,
        "quit" | "exit" => Order::Quit,
        _ => bail!("there is no command /{name}; /help lists them, and /say sends it as text"),
    })
}

/// What the text says to a command that waits for approval, if it is a yes or a no.
pub fn as_answer(text: &str) -> Option<OwnerOutcome> {
    match &*text.to_lowercase() {
        "y" | "yes" => Some(OwnerOutcome::Approved),
        "n" | "no" => Some(OwnerOutcome::Declined),
        _ => None,
    }
}

/// The command that begins a run on this idea, whatever became of the last.
pub fn new_run(statement: &str, work: Work) -> Result<Command> {
    let request = RunRequest {
        idea: Some(idea::capture(statement)?),
        work: Some(work),
        new: true,
    };
    Ok(Command::Run(RunCommand {
        action: RunAction::Start(request),
        overrides: Vec::new(),
    }))
}

/// The word that the owner knows a command by.
pub fn name_of(command: &Command) -> &'static str {
    match command {
        Command::Run(run) => match &run.action {
            RunAction::Start(request) => match request.work {
                Some(Work::Plan) => "cast",
                Some(Work::Loop(_)) => "loop",
                Some(Work::Build | Work::Workflow(_)) | None => "run",
            },
            RunAction::StartInWorktree(_) => "run",
            RunAction::Resume(_) => "resume",
            RunAction::Fork(_) => "fork",
        },
        Command::Say(_) => "say",
        Command::Stop(_) => "stop",
        Command::Abort(_) => "abort",
        Command::Answer { .. } => "approve",
        Command::Undo => "undo",
        Command::SaveIdea(_) => "idea",
        Command::Roles(_) => "roles",
        Command::Status(_) => "status",
        Command::Providers => "providers",
        Command::Backlog(_) => "backlog",
        Command::Redo { .. } => "redo",
        Command::Verify(_) => "verify",
    }
}
