//! The flags that every command which runs agents takes.

use super::output::Format;
use crate::app::runs::{RunAction, RunCommand};
use crate::config::Override;

/// The settings that have a flag, and how the run is shown.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Run options", about = None, long_about = None)]
pub struct RunFlags {
    /// The provider for every role that names none; `clk providers` lists them
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// That provider's model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Call no model, and commit stubs: the same as --provider shell
    #[arg(long, conflicts_with = "provider")]
    dry_run: bool,
    /// The gate: the run is done only if this command passes on the committed tree
    #[arg(long, value_name = "CMD")]
    validate: Option<String>,
    /// Count a requirement as met only if a pinned check proves it
    #[arg(long)]
    require_proof: bool,
    /// Files that may only gain lines, beside the test runner's settings and the gate's scripts
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Protected files that agents may change after all, and tests that need no longer hold
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Refinement iterations; 0 is none
    #[arg(long, value_name = "N")]
    pub max_iterations: Option<String>,
    /// Try this many candidates in each iteration, each in a worktree, and keep the best
    #[arg(long, value_name = "N")]
    parallel: Option<String>,
    /// A command whose last printed number an iteration must improve
    #[arg(long, value_name = "CMD")]
    metric: Option<String>,
    /// Pick the metric's number with this expression's first group instead
    #[arg(long, value_name = "REGEX")]
    metric_regex: Option<String>,
    /// A lower metric is better
    #[arg(long, conflicts_with = "maximize")]
    minimize: bool,
    /// A higher metric is better
    #[arg(long)]
    maximize: bool,
    /// A further metric that every change must keep, such as 'python3 memory.py <= 200'
    #[arg(long, value_name = "CMD <= N")]
    limit: Vec<String>,
    /// Measure the final gain with this command too. Agents never see it
    #[arg(long, value_name = "CMD")]
    holdout: Option<String>,
    /// Iterate until the budget is spent, past any plateau
    #[arg(long, conflicts_with = "max_iterations")]
    until_budget: bool,
    /// Where a loop's gate and metric run: local, or ray, which each --ray flag implies
    #[arg(long, value_name = "KIND")]
    executor: Option<String>,
    /// The Ray cluster's dashboard, such as http://127.0.0.1:8265
    #[arg(long, value_name = "URL")]
    ray_address: Option<String>,
    /// The CPUs that each Ray job reserves
    #[arg(long, value_name = "N")]
    ray_cpus: Option<String>,
    /// The GPUs that each Ray job reserves
    #[arg(long, value_name = "N")]
    ray_gpus: Option<String>,
    /// The run's budget in tokens, across all agents, retries and resumes
    #[arg(long, value_name = "N")]
    max_tokens: Option<String>,
    /// The run's budget in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<String>,
    /// The run's budget in time, such as 90s, 20m or 8h; downtime does not count
    #[arg(long, value_name = "TIME")]
    max_time: Option<String>,
    /// Ask before each command; `clk approve` answers from another shell
    #[arg(long)]
    approve: bool,
    /// Any setting that `clk configure --show` lists
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
    /// Print progress lines, even on a terminal
    #[arg(long)]
    pub no_tui: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    pub json: bool,
    /// Leave the run going in the background, for `clk attach` to show
    #[arg(long, conflicts_with = "json")]
    pub detach: bool,
}

impl RunFlags {
    pub fn format(&self) -> Format {
        Format::from_flag(self.json)
    }

    pub fn command(&self, action: RunAction) -> RunCommand {
        RunCommand {
            action,
            overrides: self.overrides(),
        }
    }

    /// Those of `--set`, and then those of the flags that have a name, which therefore win.
    pub fn overrides(&self) -> Vec<Override> {
        let provider = self.provider.as_deref().or(self.dry_run.then_some("shell"));
        let protect = json_list(&self.protect);
        let allow = json_list(&self.allow);
        let limits = json_list(&self.limit);
        let goal = self
            .minimize
            .then_some("minimize")
            .or(self.maximize.then_some("maximize"));
        let names_ray =
            self.ray_address.is_some() || self.ray_cpus.is_some() || self.ray_gpus.is_some();
        let executor = self.executor.as_deref().or(names_ray.then_some("ray"));
        let max_cost = self
            .max_cost
            .as_deref()
            .map(|cost| cost.trim_start_matches('$'));
        let named = [
            ("default_provider", provider),
            ("model", self.model.as_deref()),
            ("gate.command", self.validate.as_deref()),
            ("proof.require", self.require_proof.then_some("true")),
            ("gate.protect", protect.as_deref()),
            ("gate.allow", allow.as_deref()),
            ("max_iterations", self.max_iterations.as_deref()),
            ("loops.parallel", self.parallel.as_deref()),
            ("metric.command", self.metric.as_deref()),
            ("metric.regex", self.metric_regex.as_deref()),
            ("metric.goal", goal),
            ("metric.limits", limits.as_deref()),
            ("metric.holdout", self.holdout.as_deref()),
            ("loops.until_budget", self.until_budget.then_some("true")),
            ("executor.kind", executor),
            ("executor.address", self.ray_address.as_deref()),
            ("executor.cpus", self.ray_cpus.as_deref()),
            ("executor.gpus", self.ray_gpus.as_deref()),
            ("commands.approve", self.approve.then_some("true")),
            ("budget.max_tokens", self.max_tokens.as_deref()),
            ("budget.max_cost", max_cost),
            ("budget.max_time_s", self.max_time.as_deref()),
        ];
        let mut overrides = self.set.clone();
        for (key, value) in named {
            if let Some(value) = value {
                overrides.push(Override {
                    key: key.to_owned(),
                    value: value.to_owned(),
                });
            }
        }
        overrides
    }
}

fn json_list(globs: &[String]) -> Option<String> {
    (!globs.is_empty()).then(|| serde_json::json!(globs).to_string())
}
