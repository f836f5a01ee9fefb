//! Making a folder a project.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::observer::{Notice, Observer};
use super::project::Project;
use crate::actors::{edits, now};
use crate::config;
use crate::config::{Config, Override, Scope};
use crate::projections::files::roster_json;
use crate::workspace::files;
use crate::workspace::git::{second_repository, survey};
use crate::workspace::paths::ProjectDir;

const FOLDERS: [&str; 6] = [
    "config/workflows",
    "state",
    "blackboard",
    "runs",
    "backups",
    "logs",
];

/// Gives the project a repository and the files that the owner may edit. What exists stays.
pub fn init(project: &Project, name: Option<String>, observer: &mut dyn Observer) -> Result<()> {
    let config = project.config(&[], observer)?;
    write_missing(
        project,
        name.as_deref().unwrap_or(&config.settings.project_name),
    )?;
    if let Some(value) = name {
        let key = "project_name".to_owned();
        config::set(
            project.root(),
            &project.env,
            Scope::Project,
            &[Override { key, value }],
        )?;
    }
    if let Some(warning) = second_repository(project.root()) {
        observer.notice(Notice::Warning(warning));
    }
    survey::init(&project.dir)?;
    Ok(())
}

/// Writes the settings, the roster and the baseline prompts that `.clk` lacks.
pub(super) fn write_missing(project: &Project, name: &str) -> Result<()> {
    let dir = &project.dir;
    dir.create()?;
    let roster = edits::roster(dir)?;
    for (path, content) in config::starter_files(name) {
        write_if_missing(&dir.path(path), &content)?;
    }
    write_if_missing(&dir.path("config/agents.json"), &roster_json(roster.iter()))?;
    for role in roster.iter().filter(|role| role.name.is_baseline()) {
        write_if_missing(&dir.path(format!("prompts/{}.md", role.name)), &role.prompt)?;
    }
    for folder in FOLDERS {
        fs::create_dir_all(dir.path(folder))?;
    }
    Ok(())
}

fn write_if_missing(file: &Path, content: &str) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    files::replace(file, content.as_bytes())
        .with_context(|| format!("cannot write {}", file.display()))
}

/// A new project in `workspace/kickoff-TIME` under `parent`, with the variables that `config` read.
pub fn kickoff(parent: &Path, config: &Config, name: Option<String>) -> Result<Project> {
    let folder = fresh_folder(&parent.join("workspace"))?;
    let mut env = config.own_variables();
    if let Some(name) = name {
        env.insert("CLK_PROJECT_NAME".to_owned(), name);
    }
    let dir = ProjectDir::new(folder.canonicalize()?);
    Ok(Project { dir, env })
}

fn fresh_folder(workspace: &Path) -> Result<PathBuf> {
    fs::create_dir_all(workspace)
        .with_context(|| format!("cannot make {}", workspace.display()))?;
    let name = now().timestamp().strftime("kickoff-%Y%m%d-%H%M%S");
    for nth in 1..100 {
        let folder = match nth {
            1 => workspace.join(name.to_string()),
            _ => workspace.join(format!("{name}-{nth}")),
        };
        if fs::create_dir(&folder).is_ok() {
            return Ok(folder);
        }
    }
    bail!("cannot make a folder in {}", workspace.display())
}
