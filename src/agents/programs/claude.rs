//! Claude Code.

use std::{io, mem};

use serde_json::{Value, json};

use super::tool_server::{CALL_TIMEOUT_S, NAME};
use super::vendor::{
    CallProgress, Launch, ModelListing, ProgramCall, ProgramError, ProgramTools, Vendor, relay_to,
};
use crate::agents::lenient::{self, items, text};
use crate::agents::models::anthropic::{self, StreamEvent, TokenCounts};
use crate::agents::provider::Completion;
use crate::config::ProviderConfig;
use crate::events::{Effort, Finish, Time, Usage};
use crate::protocol::tools::Dialect;

const ARGS: &str = "-p --output-format stream-json --verbose --include-partial-messages \
    --no-session-persistence --disable-slash-commands --strict-mcp-config";
/// Without these, a project's settings run hooks and can send the key elsewhere.
const SAFE_ARGS: &str = "--safe-mode --setting-sources user";
/// Safe mode would drop clk's server. The user's settings are still read, since a login may need them.
const WITHOUT_HOOKS: &str = r#"{"disableAllHooks": true}"#;
/// It would put a longer result in a file, which the model cannot read.
const MAX_RESULT_TOKENS: u64 = 100_000;
const EDITING_ARGS: &str = "--tools Read,Edit,Write,Glob,Grep --permission-mode acceptEdits \
    --disallowedTools Edit(/.clk/**),Edit(/.git/**),Read(/.clk/**),Read(.env)";
const SWITCHES: [&str; 4] = [
    // Or `@path` in a prompt uploads that file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
];

/// What Claude Code has printed so far in one call.
#[derive(Default)]
pub struct Claude {
    /// The id of the last message, whose blocks come in one event each.
    message_id: Value,
    /// The text of the last message.
    reply: String,
    /// Of the last message, and of those before it.
    counts: TokenCounts,
    earlier: Usage,
    is_mid_reply: bool,
    /// Whether it has begun a message since it last called one of clk's tools.
    has_been_asked: bool,
    needs_server: bool,
    window_reset: Option<Time>,
}

impl Vendor for Claude {
    const PACKAGE: &str = "@anthropic-ai/claude-code";
    const SIGN_IN: &str = "claude auth login";
    const MODEL: &str = "sonnet";
    const MODELS: ModelListing = ModelListing::Fixed(&[Self::MODEL, "opus", "haiku"]);
    const DIALECT: Dialect = Dialect::Claude;
    const CREDENTIALS: &[&str] = &["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

    fn key_variable(_: &ProviderConfig) -> String {
        "ANTHROPIC_API_KEY".to_owned()
    }

    fn prepare(&mut self, call: &ProgramCall<'_>, launch: &mut Launch) -> io::Result<()> {
        launch.add_args(ARGS.split(' '));
        match call.tools {
            ProgramTools::Own { .. } => launch.add_args(EDITING_ARGS.split(' ')),
            ProgramTools::None | ProgramTools::Clk { .. } => launch.add_args(["--tools", ""]),
        }
        if let ProgramTools::Clk { socket } = call.tools {
            self.needs_server = true;
            let servers = json!({ "mcpServers": { NAME: relay_to(socket) } });
            launch.add_args(["--mcp-config", &servers.to_string()]);
            launch.add_args(["--allowedTools", &format!("mcp__{NAME}")]);
            launch.add_args(["--setting-sources", "user", "--settings", WITHOUT_HOOKS]);
            launch.add_args(["--append-system-prompt-file", call.system_file]);
            launch.set_var("ENABLE_TOOL_SEARCH", false);
            launch.set_var("MCP_TOOL_TIMEOUT", CALL_TIMEOUT_S * 1000);
            launch.set_var("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", 0);
            launch.set_var("MAX_MCP_OUTPUT_TOKENS", MAX_RESULT_TOKENS);
        } else {
            launch.add_args(SAFE_ARGS.split(' '));
            launch.add_args(["--system-prompt-file", call.system_file]);
        }
        launch.args.push(format!("--model={}", call.model.name));
        match call.model.effort {
            Some(Effort::Off) => launch.set_var("MAX_THINKING_TOKENS", 0),
            Some(effort) => launch.add_args(["--effort", effort.max(Effort::Low).name()]),
            None => {}
        }
        for switch in SWITCHES {
            launch.set_var(switch, 1);
        }
        launch.set_var("CLAUDE_CODE_MAX_RETRIES", 0);
        launch.set_var("CLAUDE_CODE_MAX_OUTPUT_TOKENS", call.max_output_tokens);
        if let Some(endpoint) = call.endpoint(anthropic::SUFFIXES) {
            launch.set_var("ANTHROPIC_BASE_URL", endpoint);
        }
        Ok(())
    }

    fn read(&mut self, event: &Value, on_text: &dyn Fn(&str)) -> CallProgress {
        match text(&event["type"]) {
            "system" if event["subtype"] == "init" && self.needs_server && !has_server(event) => {
                return CallProgress::LacksTools;
            }
            "stream_event" if event["event"]["type"] == "message_start" => {
                self.earlier += mem::take(&mut self.counts).usage();
                self.counts.update(&lenient::read(&event["event"]));
                self.is_mid_reply = true;
                if mem::replace(&mut self.has_been_asked, true) {
                    return CallProgress::WentRound;
                }
            }
            "stream_event" => {
                let event: StreamEvent = lenient::read(&event["event"]);
                on_text(&event.delta.text);
                self.counts.update(&event);
                self.is_mid_reply &= event.delta.stop_reason.is_none();
                // Left to run, it buys up to three continuations and splices them together.
                if event.delta.stop_reason.as_deref() == Some("max_tokens") {
                    return self.replied(Finish::Truncated, self.total());
                }
            }
            // An error comes as an assistant's message too.
            "assistant" if event["error"].is_null() => self.read_message(&event["message"]),
            "rate_limit_event" => self.window_reset = rejected_until(&event["rate_limit_info"]),
            // Its `subtype` says "success" either way.
            "result" if event["is_error"] == false => {
                let mut usage = lenient::read::<TokenCounts>(&event["usage"]).usage();
                usage.cost = lenient::cost(event["total_cost_usd"].as_f64());
                return self.replied(anthropic::finish(text(&event["stop_reason"])), usage);
            }
            "result" => return CallProgress::Failed(self.error_in(event)),
            _ => {}
        }
        CallProgress::Running
    }

    fn take_words(&mut self) -> String {
        self.has_been_asked = false;
        mem::take(&mut self.reply)
    }

    fn used_so_far(&self) -> Option<Usage> {
        Some(self.total())
    }

    fn is_mid_reply(&self) -> bool {
        self.is_mid_reply
    }
}

fn has_server(init: &Value) -> bool {
    let mut servers = items(&init["mcp_servers"]).iter();
    servers.any(|server| server["name"] == NAME && server["status"] != "failed")
}

impl Claude {
    fn total(&self) -> Usage {
        let mut total = self.earlier;
        total += self.counts.usage();
        total
    }
    fn read_message(&mut self, message: &Value) {
        if message["id"] != self.message_id {
            self.message_id = message["id"].clone();
            self.reply.clear();
        }
        for block in items(&message["content"]) {
            self.reply.push_str(text(&block["text"]));
        }
    }

    fn replied(&mut self, finish: Finish, usage: Usage) -> CallProgress {
        CallProgress::Replied(Completion::new(mem::take(&mut self.reply), finish, usage))
    }

    fn error_in(&self, result: &Value) -> ProgramError {
        let first_error = text(&result["errors"][0]);
        let status: Option<u16> = lenient::read(&result["api_error_status"]);
        ProgramError {
            message: result["result"].as_str().unwrap_or(first_error).to_owned(),
            status,
            window_reset: self.window_reset.filter(|_| status == Some(429)),
        }
    }
}

fn rejected_until(limit: &Value) -> Option<Time> {
    if limit["status"] != "rejected" {
        return None;
    }
    let seconds = limit["resetsAt"].as_u64()?;
    Some(Time(seconds.saturating_mul(1000)))
}
