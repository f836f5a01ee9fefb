//! The settings that a run is decided by. Each default is defined here and nowhere else.
//!
//! Endpoints and keys are not among them: those belong to the machine, not to the run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::ProviderName;
use super::text::Text;

macro_rules! sections {
    ($($(#[$doc:meta])* $section:ident { $($(#[$about:meta])* $key:ident: $type:ty = $default:expr,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $section {
            $($(#[$about])* pub $key: $type,)*
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    )*};
}

sections! {
    /// Every setting of a run. docs/configuration.md lists them for users.
    Settings {
        project_name: Text = Text::default(),
        /// The provider of every role that names none.
        default_provider: ProviderName = ProviderName::new("shell"),
        /// Replaces the default provider's own model.
        model: Option<Text> = None,
        /// Providers to turn to, in order, while one is at its usage limit.
        fallback: Vec<ProviderName> = Vec::new(),
        /// Refinement iterations; 0 is none.
        max_iterations: u32 = 10,
        provider_retry: RetrySettings = RetrySettings::default(),
        casting: Casting = Casting::default(),
        workflow: Scheduling = Scheduling::default(),
        recovery: Recovery = Recovery::default(),
        review: Reviewing = Reviewing::default(),
        validation: Batches = Batches::default(),
        gate: GateSettings = GateSettings::default(),
        #[serde(default = "ProofSettings::of_first_release")]
        proof: ProofSettings = ProofSettings::default(),
        metric: Metric = Metric::default(),
        loops: Loops = Loops::default(),
        budget: Budget = Budget::default(),
        watchdog: Watchdog = Watchdog::default(),
        #[serde(rename = "briefing")]
        notifications: NotificationSettings = NotificationSettings::default(),
        commands: Commands = Commands::default(),
        sandbox: Sandbox = Sandbox::default(),
        executor: Executor = Executor::default(),
        git: Git = Git::default(),
        forge: ForgeSettings = ForgeSettings::default(),
    }

    /// How failed calls are tried again.
    RetrySettings {
        /// With the usual waits, this outlasts an outage of six hours.
        max_retries: u32 = 400,
        /// The first wait, which then doubles.
        backoff_s: f64 = 0.5,
        max_backoff_s: f64 = 60.0,
    }

    /// Limits on the team.
    Casting {
        /// Roles beyond chief, qa and ralph.
        max_dynamic_roles: u32 = 12,
        /// Whether `clk idea` goes on to cast.
        auto_cast_on_idea: bool = true,
    }

    /// How many stages run at once, and where.
    Scheduling {
        max_parallel: u32 = 4,
        /// Where iterations work, and stages that do not say.
        isolation: Isolation = Isolation::Shared,
        /// Prepares a worktree's ignored dependencies.
        setup: Option<Text> = None,
    }

    /// How often the chief may step in.
    Recovery {
        /// Counts through replacements of the stage.
        max_per_stage: u32 = 3,
    }

    /// The limit on qa's vetoes.
    Reviewing {
        /// How often qa may send the work back before its veto fails the run.
        max_rounds: u32 = 3,
    }

    /// How many files one reply may change.
    Batches {
        max_files_per_batch: u32 = 25,
        warn_files_per_batch: u32 = 5,
    }

    /// The gate, and the files that it depends on.
    GateSettings {
        command: Option<Text> = None,
        /// Globs of files that may only gain lines, beside tests and what the gate executes.
        protect: Vec<Text> = Vec::new(),
        /// Globs of protected files that agents may change after all.
        allow: Vec<Text> = Vec::new(),
    }

    /// What it takes for `clk run` to be done.
    ProofSettings {
        mode: ProofMode = ProofMode::Requirements,
        /// Whether only `proven` counts as met.
        require: bool = false,
        /// How long to look for untested changes; 0 is not at all.
        probe_s: u64 = 120,
        /// Globs of the JUnit XML reports that the gate writes.
        junit: Vec<Text> = Vec::new(),
    }

    /// The number that a loop tries to improve.
    Metric {
        command: Option<Text> = None,
        goal: Option<Goal> = None,
        /// Picks the number out of the output: the first group of its last match.
        regex: Option<Text> = None,
        /// Whether it may be measured while other commands run.
        concurrent: bool = false,
        /// Treat it as noisy even if its first measurements agree.
        noisy: bool = false,
        /// The most pairs of measurements that one comparison takes, and the most time.
        max_repeats: u32 = 20,
        repeat_time_s: u64 = 1800,
        /// Further metrics that a change must keep, each as `COMMAND <= NUMBER` or with `>=`.
        limits: Vec<Text> = Vec::new(),
        /// Measures the same on data that agents never see, once the loop is over.
        holdout: Option<Text> = None,
    }

    /// How ralph and autoresearch iterate.
    Loops {
        /// Iterations in a row with no progress that end a loop.
        plateau: u32 = 5,
        /// Go on until the budget is spent, past `max_iterations` and any plateau.
        until_budget: bool = false,
        search: Search = Search::Climb,
        /// The time limit of an autoresearch experiment's commands and metric.
        experiment_timeout_s: u64 = 300,
        /// The candidates that each iteration tries.
        parallel: u32 = 1,
        /// The candidates take these in turn.
        providers: Vec<ProviderName> = Vec::new(),
    }

    /// What a run may spend, across all agents, retries and resumes.
    #[derive(JsonSchema)]
    Budget {
        max_tokens: Option<u64> = None,
        /// In US dollars.
        max_cost: Option<f64> = None,
        max_time_s: Option<u64> = None,
    }

    /// The limits of the anti-loop rules.
    Watchdog {
        enabled: bool = true,
        exchange_limit_s: u64 = 1200,
        max_turns: u32 = 40,
        max_tokens: u64 = 1_000_000,
        solo_limit_s: u64 = 3600,
        catch_budget: u32 = 3,
        stop_mode: Strictness = Strictness::Soft,
        pending_priority: Strictness = Strictness::Soft,
        #[serde(rename = "briefing")]
        blackboard: Channel = Channel::Deliverables,
    }

    /// Where notifications go, beside briefing.md.
    NotificationSettings {
        /// Gets each notification as JSON on its standard input.
        command: Option<Text> = None,
        webhook: Option<Text> = None,
        format: WebhookFormat = WebhookFormat::Auto,
    }

    /// How agents' commands and the checks are run.
    Commands {
        timeout_s: u64 = 2400,
        /// Ask the owner before each command.
        approve: bool = false,
    }

    /// What commands can reach.
    Sandbox {
        mode: SandboxMode = SandboxMode::Auto,
        network: bool = true,
        /// Whether commands work in a view of the project, where the machine allows one.
        view: bool = true,
        /// Folders that commands may write to, beside the project and the usual package caches.
        writable: Vec<Text> = Vec::new(),
    }

    /// Where a loop's gate and metric run.
    Executor {
        kind: ExecutorKind = ExecutorKind::Local,
        /// The URL of a Ray cluster's dashboard. A log only records it: see `Config::ray_address`.
        address: Option<Text> = None,
        /// What each job reserves.
        cpus: f64 = 1.0,
        gpus: f64 = 0.0,
        /// How long a cluster may be out of reach before the run halts.
        outage_s: u64 = 120,
    }

    /// Where commits go.
    Git {
        branch: Branching = Branching::Auto,
        /// The part of a monorepo that the work is about.
        folder: Option<Text> = None,
    }

    /// Where a backlog's issues come from, and its pull requests go.
    ForgeSettings {
        kind: Option<ForgeKind> = None,
        /// The address of its web pages, if the remote's does not show that.
        url: Option<Text> = None,
        remote: Text = "origin".into(),
        /// How often `--watch` looks at the pull requests.
        poll_s: u64 = 60,
        /// How often one item's reviews and failed checks come back as work.
        max_redos: u32 = 3,
    }
}

impl Metric {
    /// By how much `new` is better than `old`.
    pub fn gain(&self, old: f64, new: f64) -> f64 {
        match self.goal {
            Some(Goal::Maximize) => new - old,
            Some(Goal::Minimize) | None => old - new,
        }
    }
}

impl ProofSettings {
    /// What a log means that has no such settings.
    fn of_first_release() -> Self {
        Self {
            mode: ProofMode::Gate,
            ..Self::default()
        }
    }
}

/// The kinds of forge. Forgejo counts as Gitea.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

impl ForgeKind {
    pub const ALL: [Self; 3] = [Self::GitHub, Self::GitLab, Self::Gitea];

    /// The variables that may hold its token.
    pub fn token_variables(self) -> &'static [&'static str] {
        match self {
            Self::GitHub => &["GH_TOKEN", "GITHUB_TOKEN"],
            Self::GitLab => &["GITLAB_TOKEN"],
            Self::Gitea => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
        }
    }
}

/// What a build must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProofMode {
    /// Evidence for each thing that was asked for, and no regression.
    Requirements,
    /// That its gate passes.
    Gate,
}

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Minimize,
    Maximize,
}

/// What an iteration starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Search {
    /// The best so far.
    Climb,
    /// Any earlier attempt that was measured.
    Tree,
}

/// How firmly one of the watchdog's rules is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strictness {
    Soft,
    Hard,
}

/// Whether agents may post to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// They may, and the owner is told only of deliverables and flags.
    Deliverables,
    /// Agents cannot post to each other.
    Closed,
}

/// The service that a webhook belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    /// Told from its address.
    Auto,
    Json,
    Slack,
    Discord,
    Ntfy,
    Telegram,
}

/// Which sandbox commands run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    /// Seatbelt on macOS. On Linux, bubblewrap where it works, else Landlock. Else none.
    Auto,
    Bubblewrap,
    Landlock,
    Seatbelt,
    Off,
}

/// Where a loop's gate and metric run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutorKind {
    Local,
    Ray,
}

/// Which branch a run commits to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Branching {
    /// A branch `clk/<run>` in a repository with history of its own.
    Auto,
    Current,
}

/// Where a task's files and commands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// The project's tree, which has one writer at a time.
    Shared,
    /// A git worktree of its own, from which the work lands through the merge queue.
    Worktree,
}
