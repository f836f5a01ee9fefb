//! Codex. It prints whole messages only. Some of its models keep a patch tool when all tools are
//! off, which its own sandbox holds back.

use std::{fs, io, mem};

use serde_json::{Value, json};

use super::tool_server::{CALL_TIMEOUT_S, NAME};
use super::vendor::{
    CallProgress, Launch, ModelListing, OWN_MODEL, ProgramCall, ProgramError, ProgramTools, Vendor,
    relay_to,
};
use crate::agents::lenient::{count, items, text};
use crate::agents::models::openai;
use crate::agents::provider::Completion;
use crate::config::ProviderConfig;
use crate::events::{Finish, Usage};
use crate::protocol::tools::Dialect;

/// The user's config would start MCP servers. The login is kept apart from it.
const ARGS: &str = "exec --json --skip-git-repo-check --ephemeral --ignore-user-config";
const SETTINGS: &[&str] = &[
    "approval_policy=never",
    "web_search=disabled",
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "project_doc_max_bytes=0",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "skills.include_instructions=false",
    "skills.bundled.enabled=false",
    "tools.experimental_request_user_input.enabled=false",
    "agents.enabled=false",
    "model_provider=clk",
    "sandbox_workspace_write.exclude_slash_tmp=true",
    "sandbox_workspace_write.exclude_tmpdir_env_var=true",
];
const FEATURES_OFF: &str = "shell_tool view_image multi_agent goals apps plugins hooks \
    image_generation shell_snapshot sleep_tool";
/// clk has cut a result to size already, and counts on the model having seen all of it.
const MAX_RESULT_TOKENS: u64 = 100_000;
const KEY_VARIABLE: &str = "CODEX_API_KEY";

/// What Codex has printed so far in one call.
#[derive(Default)]
pub struct Codex {
    /// The text of the last message.
    reply: String,
}

impl Vendor for Codex {
    const PACKAGE: &str = "@openai/codex";
    const SIGN_IN: &str = "codex login";
    const MODELS: ModelListing = ModelListing::Printed {
        args: &["debug", "models"],
        parse: listed_models,
    };
    const SILENCE_S: u64 = 1800;
    const DIALECT: Dialect = Dialect::Codex;
    const OWN_PROMPT_TOKENS: u64 = 8000;

    fn key_variable(_: &ProviderConfig) -> String {
        KEY_VARIABLE.to_owned()
    }

    fn prepare(&mut self, call: &ProgramCall<'_>, launch: &mut Launch) -> io::Result<()> {
        launch.add_args(ARGS.split(' '));
        let may_edit = matches!(call.tools, ProgramTools::Own { .. });
        launch.add_args([
            "--sandbox",
            if may_edit {
                "workspace-write"
            } else {
                "read-only"
            },
        ]);
        let mut configure = |setting: &str| launch.add_args(["-c", setting]);
        for setting in SETTINGS {
            configure(setting);
        }
        for feature in FEATURES_OFF.split(' ') {
            configure(&format!("features.{feature}=false"));
        }
        configure(&provider_setting(call));
        if let ProgramTools::Clk { socket } = call.tools {
            configure(&server_setting(&relay_to(socket)));
            configure(&format!("tool_output_token_limit={MAX_RESULT_TOKENS}"));
            let instructions = fs::read_to_string(call.system_file)?;
            configure(&format!("developer_instructions={}", json!(instructions)));
        } else {
            configure(&format!(
                "model_instructions_file={}",
                json!(call.system_file)
            ));
        }
        if let Some(effort) = call.model.effort {
            configure(&format!("model_reasoning_effort={}", effort.openai_name()));
        }
        if &*call.model.name != OWN_MODEL {
            launch.args.push(format!("--model={}", call.model.name));
        }
        // It gives a usage limit's reset in local time, and names no zone.
        launch.set_var("TZ", "UTC");
        Ok(())
    }

    fn read(&mut self, event: &Value, on_text: &dyn Fn(&str)) -> CallProgress {
        match text(&event["type"]) {
            "item.completed" if event["item"]["type"] == "agent_message" => {
                self.reply = text(&event["item"]["text"]).to_owned();
                on_text(&self.reply);
                CallProgress::Running
            }
            "item.completed" if text(&event["item"]["tool"]).contains("mcp_resource") => {
                CallProgress::WentRound
            }
            "turn.completed" => self.replied(Finish::Complete, usage(&event["usage"])),
            "turn.failed" => {
                let message = text(&event["error"]["message"]);
                if message.ends_with("reason: max_output_tokens") {
                    self.replied(Finish::Truncated, Usage::default())
                } else {
                    CallProgress::Failed(ProgramError::from_message(message))
                }
            }
            // Events of the type `error` come in runs that succeed, too.
            _ => CallProgress::Running,
        }
    }

    /// A call that it refuses shows only in its log.
    fn read_stderr(line: &str) -> CallProgress {
        if line.contains("ERROR codex_core::tools::router") {
            CallProgress::WentRound
        } else {
            CallProgress::Running
        }
    }

    fn take_words(&mut self) -> String {
        mem::take(&mut self.reply)
    }
}

impl Codex {
    fn replied(&mut self, finish: Finish, usage: Usage) -> CallProgress {
        CallProgress::Replied(Completion::new(self.take_words(), finish, usage))
    }
}

/// Declares a provider named `clk`, because a built-in one's retries cannot be turned off. With no
/// address, it is OpenAI's service.
fn provider_setting(call: &ProgramCall<'_>) -> String {
    let mut fields = r#"name="clk",request_max_retries=0,stream_max_retries=0"#.to_owned();
    match call.config.api_key {
        Some(_) => fields += &format!(",env_key={}", json!(KEY_VARIABLE)),
        None => fields += ",requires_openai_auth=true",
    }
    if let Some(endpoint) = call.endpoint(&[openai::CHAT_PATH]) {
        fields += &format!(",base_url={}", json!(endpoint));
    }
    format!("model_providers.clk={{{fields}}}")
}

/// A server that is slow to start is left out unless it is required, and calls that would need
/// approval are cancelled.
fn server_setting(relay: &Value) -> String {
    format!(
        "mcp_servers.{NAME}={{command={},args={},required=true,\
         default_tools_approval_mode=\"approve\",tool_timeout_sec={CALL_TIMEOUT_S}}}",
        relay["command"], relay["args"]
    )
}

fn usage(reported: &Value) -> Usage {
    Usage {
        input_tokens: count(&reported["input_tokens"]),
        cached_tokens: count(&reported["cached_input_tokens"]),
        output_tokens: count(&reported["output_tokens"]),
        ..Usage::default()
    }
}

fn listed_models(printed: &str) -> Vec<String> {
    let catalogue: Value = serde_json::from_str(printed).unwrap_or_default();
    items(&catalogue["models"])
        .iter()
        .filter(|model| model["visibility"] == "list")
        .map(|model| text(&model["slug"]).to_owned())
        .collect()
}
