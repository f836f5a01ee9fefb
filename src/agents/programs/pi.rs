//! pi, with whichever of its own providers the model's name picks.

use std::io;

use serde_json::Value;

use super::vendor::{
    CallProgress, Launch, ModelListing, OWN_MODEL, ProgramCall, ProgramError, ProgramTools, Vendor,
};
use crate::agents::lenient::{self, count, items, text};
use crate::agents::provider::Completion;
use crate::config::ProviderConfig;
use crate::events::{Finish, Usage};
use crate::protocol::tools::Dialect;

const ARGS: &str = "-p --mode json --no-session --offline --no-approve --no-extensions --no-mcp \
    --no-skills --no-prompt-templates --no-context-files";
/// pi's tools take any path, so this extension keeps them in the project.
const FENCE: &str = include_str!("pi-fence.js");
/// This extension gives it clk's tools, from the socket that the variable names.
const TOOLS: &str = include_str!("pi-tools.mjs");
const SOCKET_VARIABLE: &str = "TOOLS_OF_CLK";
const USUAL_KEY_TYPE: &str = "openrouter";

/// What pi has printed so far in one call.
#[derive(Default)]
pub struct Pi {
    /// The sum over all its messages: there is one for each round of tool calls.
    usage: Usage,
    /// The text of a message whose calls have not reached clk.
    words: Option<String>,
}

impl Vendor for Pi {
    const PACKAGE: &str = "@earendil-works/pi-coding-agent";
    const SIGN_IN: &str = "pi auth login PROVIDER";
    const MODELS: ModelListing = ModelListing::Printed {
        args: &["--offline", "--list-models"],
        parse: listed_models,
    };

    const DIALECT: Dialect = Dialect::Pi;

    fn key_variable(config: &ProviderConfig) -> String {
        key_variable_of(config.key_type.as_deref().unwrap_or(USUAL_KEY_TYPE))
    }

    fn prepare(&mut self, call: &ProgramCall<'_>, launch: &mut Launch) -> io::Result<()> {
        launch.add_args(ARGS.split(' '));
        match call.tools {
            ProgramTools::None => {
                launch.add_args(["--system-prompt", call.system_file, "--no-tools"])
            }
            ProgramTools::Own { .. } => {
                launch.add_args(["--system-prompt", call.system_file]);
                let fence = call.write_file("fence.js", FENCE)?;
                launch.add_args(["--tools", "read,edit,write,ls", "--extension", &fence]);
            }
            ProgramTools::Clk { socket } => {
                launch.add_args(["--append-system-prompt", call.system_file]);
                let extension = call.write_file("tools.js", TOOLS)?;
                launch.add_args(["--no-builtin-tools", "--extension", &extension]);
                launch.set_var(SOCKET_VARIABLE, socket.display());
            }
        }
        if &*call.model.name != OWN_MODEL {
            launch.add_args(["--model", &call.model.name]);
        }
        if let Some(effort) = call.model.effort {
            launch.add_args(["--thinking", effort.name()]);
        }
        if call.config.api_key.is_none() {
            // Of the environment's keys, it gets those of its key type and its model's provider.
            let mut variables = vec![Self::key_variable(call.config)];
            if let Some((provider, _)) = call.model.name.split_once('/') {
                variables.push(key_variable_of(provider));
            }
            for variable in variables {
                if let Some(key) = call.env.get(&variable) {
                    launch.set_var(&variable, key);
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, event: &Value, on_text: &dyn Fn(&str)) -> CallProgress {
        let update = &event["assistantMessageEvent"];
        if update["type"] == "text_delta" {
            on_text(text(&update["delta"]));
        }
        let message = &event["message"];
        if event["type"] != "message_end" || message["role"] != "assistant" {
            return CallProgress::Running;
        }
        self.add_usage(&message["usage"]);
        let blocks = items(&message["content"]);
        let said: String = blocks.iter().map(|block| text(&block["text"])).collect();
        let finish = match text(&message["stopReason"]) {
            "toolUse" if self.words.replace(said.clone()).is_some() => {
                return CallProgress::WentRound;
            }
            "toolUse" => return CallProgress::Running,
            "stop" => Finish::Complete,
            "length" => Finish::Truncated,
            reason => {
                let words = message["errorMessage"].as_str().unwrap_or(reason);
                return CallProgress::Failed(ProgramError::from_message(words));
            }
        };
        CallProgress::Replied(Completion::new(said, finish, self.usage))
    }

    fn take_words(&mut self) -> String {
        self.words.take().unwrap_or_default()
    }

    fn used_so_far(&self) -> Option<Usage> {
        Some(self.usage)
    }
}

impl Pi {
    fn add_usage(&mut self, reported: &Value) {
        let cached = count(&reported["cacheRead"]);
        let uncached = count(&reported["input"]) + count(&reported["cacheWrite"]);
        self.usage.input_tokens += cached + uncached;
        self.usage.cached_tokens += cached;
        self.usage.output_tokens += count(&reported["output"]);
        // It reports zero for a model whose price it does not know.
        if let Some(cost) = lenient::cost(reported["cost"]["total"].as_f64())
            && cost.0 > 0
        {
            *self.usage.cost.get_or_insert_default() += cost;
        }
    }
}

/// The variable in which pi looks for the key of one of its own providers.
fn key_variable_of(provider: &str) -> String {
    let vendor = match provider {
        "huggingface" => return "HF_TOKEN".to_owned(),
        "github-copilot" => return "COPILOT_GITHUB_TOKEN".to_owned(),
        "google" => "gemini",
        "google-vertex" => "google-cloud",
        "azure" | "azure-openai-responses" => "azure-openai",
        "vercel-ai-gateway" => "ai-gateway",
        "moonshotai" | "moonshotai-cn" => "moonshot",
        "kimi-coding" => "kimi",
        "opencode-go" => "opencode",
        "cloudflare-workers-ai" | "cloudflare-ai-gateway" => "cloudflare",
        provider => provider,
    };
    format!("{}_API_KEY", vendor.to_uppercase().replace('-', "_"))
}

/// Reads a table whose first columns are the provider and the model.
fn listed_models(printed: &str) -> Vec<String> {
    printed
        .lines()
        .skip_while(|line| !line.starts_with("provider"))
        .skip(1)
        .map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join("/"))
        .collect()
}
