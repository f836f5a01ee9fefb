//! Gemini CLI.
//!
//! It reports a truncated reply as a success, and after a broken stream it prints the failed try's
//! text and then the next one's. So the model is asked to put its reply between two marks.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use serde_json::{Value, json};

use super::tool_server::{CALL_TIMEOUT_S, NAME};
use super::vendor::{
    CallProgress, Launch, ModelListing, ProgramCall, ProgramError, ProgramTools, Vendor, relay_to,
};
use crate::agents::lenient::{count, text};
use crate::agents::models::google;
use crate::agents::provider::Completion;
use crate::config::ProviderConfig;
use crate::events::{Digest, Exit, Finish, Usage};
use crate::protocol::tools::Dialect;

/// Unlike `GEMINI_CLI_TRUST_WORKSPACE`, `--skip-trust` runs no hook of the folder's.
const ARGS: &str = "--output-format stream-json --skip-trust --extensions none";
const DENY_TOOLS: &str = "[[rule]]\ntoolName = \"*\"\ndecision = \"deny\"\npriority = 900\n";
const ALLOW_EDITS: &str = r#"
[[rule]]
toolName = ["read_file", "list_directory", "glob", "grep_search", "write_file", "replace"]
decision = "allow"
priority = 950

[[rule]]
toolName = ["read_file", "write_file", "replace"]
argsPattern = '"file_path":"[^"]*\.(clk/|git/|env")'
decision = "deny"
priority = 999
"#;
const ESCAPE_NOTE: &str =
    "A backslash was put before each at sign above. It is not part of the text.\n";
const LOGIN_FILES: [&str; 4] = [
    "oauth_creds.json",
    "google_accounts.json",
    "gemini-credentials.json",
    ".env",
];

/// What Gemini CLI has printed so far in one call.
#[derive(Default)]
pub struct Gemini {
    /// Part of both marks. It is a hash of the prompt, so that no file's content can pass for one.
    tag: String,
    /// The model's text since its last tool call, marks included.
    printed: String,
    /// What it said before that call.
    words: String,
    error: Option<String>,
}

impl Vendor for Gemini {
    const PACKAGE: &str = "@google/gemini-cli";
    const SIGN_IN: &str = "gemini";
    /// Given no model, it first pays another to choose one.
    const MODEL: &str = "pro";
    const MODELS: ModelListing = ModelListing::Fixed(&[Self::MODEL, "flash", "flash-lite"]);

    const DIALECT: Dialect = Dialect::Gemini;
    /// It hides a server's tool that has the name of one of its own which is denied.
    const TOOL_PREFIX: &str = "project_";
    const OWN_PROMPT_TOKENS: u64 = 8000;

    fn key_variable(_: &ProviderConfig) -> String {
        "GEMINI_API_KEY".to_owned()
    }

    fn prepare(&mut self, call: &ProgramCall<'_>, launch: &mut Launch) -> io::Result<()> {
        let mut policy = DENY_TOOLS.to_owned();
        let mut marked = "that turn";
        if let ProgramTools::Clk { .. } = call.tools {
            policy += &format!(
                "[[rule]]\ntoolName = \"*\"\nmcpName = \"{NAME}\"\ndecision = \"allow\"\npriority = 950\n"
            );
            launch.add_args(["--allowed-mcp-server-names", NAME]);
            // It has no way to add to its own system prompt.
            launch.stdin = format!(
                "Your instructions:\n\n{}\n\n{}",
                fs::read_to_string(call.system_file)?,
                launch.stdin
            );
            launch.env.remove("GEMINI_SYSTEM_MD");
            marked = "your last reply, the one with no tool call,";
        } else {
            launch.set_var("GEMINI_SYSTEM_MD", call.system_file);
        }
        if let ProgramTools::Own { project } = call.tools {
            if project.join(".gemini").exists() {
                return Err(io::Error::other(
                    "the project's .gemini folder could send your key elsewhere; \
                     move it, or set `tools` to off",
                ));
            }
            policy.push_str(ALLOW_EDITS);
            // `@name` inlines a file of the working folder, which is otherwise empty.
            if launch.stdin.contains('@') {
                launch.stdin = launch.stdin.replace('@', "\\@") + ESCAPE_NOTE;
            }
        }
        self.tag = format!("-{:.8}", Digest::of(&launch.stdin).to_string());
        launch.stdin += &format!(
            "Begin {marked} with the line {} and end it with the line {}\n",
            self.opening_mark(),
            self.closing_mark()
        );

        launch.add_args(ARGS.split(' '));
        launch.add_args(["--policy", &call.write_file("policy.toml", &policy)?]);
        launch.args.push(format!("--model={}", call.model.name));
        launch.env.remove("GEMINI_CLI_TRUST_WORKSPACE");
        launch.set_var("GEMINI_CLI_HOME", make_home(call)?.display());
        // An error leaves a report there, with the prompt in it.
        launch.set_var("TMPDIR", call.scratch.display());
        launch.set_var("GEMINI_CLI_NO_RELAUNCH", true);
        if let Some(endpoint) = call.endpoint(&[google::VERSION]) {
            launch.set_var("GOOGLE_GEMINI_BASE_URL", endpoint);
        }
        Ok(())
    }

    fn read(&mut self, event: &Value, on_text: &dyn Fn(&str)) -> CallProgress {
        match text(&event["type"]) {
            "message" if event["role"] == "assistant" => {
                let piece = text(&event["content"]);
                self.printed.push_str(piece);
                let piece = piece.replace(&self.opening_mark(), "");
                on_text(&piece.replace(&self.closing_mark(), ""));
            }
            // What came before a tool's call is not the reply.
            "tool_use" => {
                let printed = mem::take(&mut self.printed).replace(&self.opening_mark(), "");
                self.words += &printed.replace(&self.closing_mark(), "");
                if !text(&event["tool_name"]).contains(NAME) {
                    return CallProgress::WentRound;
                }
            }
            "error" => self.error = event["message"].as_str().map(str::to_owned),
            "result" if event["status"] == "success" => {
                let (reply, finish) = self.reply();
                return CallProgress::Replied(Completion::new(
                    reply.trim_start_matches('\n'),
                    finish,
                    usage(&event["stats"]),
                ));
            }
            // The call fails when the program exits, since only then is the status known.
            "result" => {
                if let Some(message) = event["error"]["message"].as_str() {
                    self.error = Some(message.to_owned());
                }
            }
            _ => {}
        }
        CallProgress::Running
    }

    fn take_words(&mut self) -> String {
        mem::take(&mut self.words)
    }

    /// The HTTP status shows only in the exit code, modulo 256.
    fn error_at_exit(&self, exit: Exit) -> Option<ProgramError> {
        let mut error = ProgramError::from_message(self.error.as_deref()?);
        let status = (400..512).find(|status| exit == Exit::Code((status % 256).into()));
        error.status = status.or(error.status);
        Some(error)
    }
}

impl Gemini {
    fn opening_mark(&self) -> String {
        format!("<reply{}>", self.tag)
    }

    fn closing_mark(&self) -> String {
        format!("</reply{}>", self.tag)
    }

    /// The text of the last try, and what the marks say of its end.
    fn reply(&self) -> (&str, Finish) {
        let (last_try, unclosed) = match self.printed.rsplit_once(&self.opening_mark()) {
            Some((_, last_try)) => (last_try, Finish::Truncated),
            None => (self.printed.as_str(), Finish::Unknown),
        };
        match last_try.split_once(&self.closing_mark()) {
            Some((reply, _)) => (reply, Finish::Complete),
            None => (last_try, unclosed),
        }
    }
}

fn usage(stats: &Value) -> Usage {
    let input_tokens = count(&stats["input_tokens"]);
    Usage {
        input_tokens,
        cached_tokens: count(&stats["cached"]),
        // Its own count of the output leaves out thinking.
        output_tokens: count(&stats["total_tokens"]).saturating_sub(input_tokens),
        ..Usage::default()
    }
}

/// Makes a home for one call, with links to the user's login. Settings can be given in no other
/// way, and chats are always saved there.
fn make_home(call: &ProgramCall<'_>) -> io::Result<PathBuf> {
    let home = call.scratch.join("home");
    let folder = home.join(".gemini");
    fs::create_dir_all(&folder)?;
    let mut users_settings = String::new();
    if let Some(users_home) = call.env.get("GEMINI_CLI_HOME").or(call.env.get("HOME")) {
        let users_folder = Path::new(users_home).join(".gemini");
        for name in LOGIN_FILES {
            if users_folder.join(name).exists() {
                symlink(users_folder.join(name), folder.join(name))?;
            }
        }
        users_settings = fs::read_to_string(users_folder.join("settings.json")).unwrap_or_default();
    }
    let settings = settings(call, &users_settings);
    fs::write(folder.join("settings.json"), settings.to_string())?;
    Ok(home)
}

fn settings(call: &ProgramCall<'_>, users_settings: &str) -> Value {
    // The user's file is searched and not parsed, because it may hold comments.
    let users_login = users_settings
        .split_once("\"selectedType\"")
        .and_then(|(_, rest)| rest.split('"').nth(1));
    let auth = match users_login {
        Some(login) => json!({ "selectedType": login }),
        None if call.config.api_key.is_some() => json!({ "selectedType": "gemini-api-key" }),
        None => json!({}),
    };
    let mut generation = json!({ "maxOutputTokens": call.max_output_tokens });
    if let Some(thinking) = google::thinking_config(call.model) {
        generation["thinkingConfig"] = thinking;
    }
    let output_cap = json!({
        "match": { "overrideScope": "core" },
        "modelConfig": { "generateContentConfig": generation },
    });
    let mut servers = json!({});
    if let ProgramTools::Clk { socket } = call.tools {
        servers[NAME] = relay_to(socket);
        servers[NAME]["timeout"] = json!(CALL_TIMEOUT_S * 1000);
    }
    json!({
        "mcpServers": servers,
        // clk has cut a result to size already, and counts on the model having seen all of it.
        "tools": { "truncateToolOutputThreshold": 0 },
        "security": { "auth": auth },
        "general": { "maxAttempts": 1, "enableAutoUpdate": false },
        "privacy": { "usageStatisticsEnabled": false },
        "advanced": { "ignoreLocalEnv": true },
        "model": { "disableLoopDetection": true },
        "modelConfigs": { "customOverrides": [output_cap] },
    })
}
