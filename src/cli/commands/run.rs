//! `clk run`

use std::path::PathBuf;

use anyhow::Result;

use crate::app::idea;
use crate::app::runs::{RunAction, RunRequest, Work};
use crate::cli::flags::RunFlags;

/// Build an idea: list its requirements, pin their checks, and work until they are met
///
/// With no idea, or the same one again, it continues the unfinished run.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  clk run \"A command-line tool that splits a bill\" --provider ollama --model qwen2.5-coder
  clk run \"Make parse_date accept ISO weeks\" --validate 'cargo test' --max-cost 5
  clk run --spec features.md --require-proof
  clk run --workflow release.yaml \"Prepare version 2\"")]
pub struct Args {
    /// What to build or change, in your own words
    idea: Option<String>,
    /// Run exactly this workflow, once: a YAML file, or the name of one in .clk/config/workflows
    #[arg(long, value_name = "FILE")]
    workflow: Option<PathBuf>,
    /// A Markdown file in which each open checklist item is a requirement
    #[arg(long, value_name = "FILE", conflicts_with = "workflow")]
    spec: Option<PathBuf>,
    /// Begin a new run, and leave an unfinished one as it is
    #[arg(long)]
    new: bool,
    /// Work in a worktree, on a branch of its own, and leave your files, index and HEAD alone
    #[arg(long)]
    worktree: bool,
    /// Accepted for scripts written for the Python CLK: a workflow always runs once,
    /// and a run always resumes
    #[arg(long, alias = "resume", hide = true)]
    once: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

impl Args {
    pub fn to_action(&self) -> Result<RunAction> {
        let start = if self.worktree {
            RunAction::StartInWorktree
        } else {
            RunAction::Start
        };
        Ok(start(RunRequest {
            idea: idea::given(self.idea.as_deref(), self.spec.as_deref())?,
            work: self
                .workflow
                .clone()
                .map(|file| Work::Workflow(file.into())),
            new: self.new,
        }))
    }
}
