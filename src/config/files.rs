//! Where the configuration files are, and how they are read.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::source::{Env, Scope, Source};
use crate::error::usage;

pub const SETTINGS_FILE: &str = "clk.config.json";
pub const PROVIDERS_FILE: &str = "providers.json";

/// The two JSON files of the user or of the project, not yet checked. Both are objects: one that
/// is missing or blank is an empty one.
#[derive(Clone)]
pub struct ConfigFiles {
    pub scope: Scope,
    pub folder: PathBuf,
    pub settings: Value,
    pub providers: Value,
}

impl ConfigFiles {
    pub fn read(scope: Scope, folder: PathBuf) -> Result<Self> {
        Ok(Self {
            scope,
            settings: read_object(&folder.join(SETTINGS_FILE))?,
            providers: read_object(&folder.join(PROVIDERS_FILE))?,
            folder,
        })
    }

    /// The user's own files, or `None` if the environment names no folder for them.
    pub fn read_users(env: &Env) -> Result<Option<Self>> {
        match user_folder(env) {
            Ok(folder) => Self::read(Scope::User, folder).map(Some),
            Err(_) => Ok(None),
        }
    }

    pub fn source(&self, file: &str) -> Source {
        Source::File {
            scope: self.scope,
            path: self.folder.join(file),
        }
    }
}

pub fn project_folder(root: &Path) -> PathBuf {
    root.join(".clk/config")
}

pub fn user_folder(env: &Env) -> Result<PathBuf> {
    let absolute = |name| {
        env.get(name)
            .map(Path::new)
            .filter(|path| path.is_absolute())
    };
    if let Some(config_home) = absolute("XDG_CONFIG_HOME") {
        Ok(config_home.join("clk"))
    } else if let Some(home) = absolute("HOME") {
        Ok(home.join(".config/clk"))
    } else {
        Err(usage(
            "there is no folder for your own settings",
            "set HOME or XDG_CONFIG_HOME",
        ))
    }
}

/// Empty for what is not a file: `.env` is also a common name for a Python environment.
pub fn read_text(path: &Path) -> io::Result<String> {
    if !path.is_file() {
        return Ok(String::new());
    }
    let bytes = fs::read(path)?;
    // Windows PowerShell writes UTF-16, in which every line would pass for another program's.
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn read_object(path: &Path) -> Result<Value> {
    let read = || -> Result<Map<String, Value>> {
        let text = read_text(path)?;
        if text.trim().is_empty() {
            return Ok(Map::new());
        }
        Ok(serde_json::from_str(&text)?)
    };
    read().map(Value::Object).map_err(|error| {
        usage(
            format!("cannot read {} as a JSON object: {error}", path.display()),
            "correct the file, or delete it",
        )
    })
}

/// Reads `NAME=value` lines; any other line is another program's. Nothing is expanded, because
/// `$OPENAI_API_KEY` in a project's file would copy the user's key into a value of the project's.
pub fn read_dotenv(path: &Path) -> io::Result<Env> {
    let text = read_text(path)?;
    Ok(text.split(['\n', '\r']).filter_map(assignment).collect())
}

pub fn assignment(line: &str) -> Option<(String, String)> {
    let line = line.trim();
    let line = line.strip_prefix("export ").unwrap_or(line);
    if line.starts_with('#') {
        return None;
    }
    let (name, value) = line.split_once('=')?;
    let value = quoted(value, '"')
        .or_else(|| quoted(value, '\''))
        .unwrap_or_else(|| without_comment(value));
    Some((name.trim().to_owned(), value.to_owned()))
}

/// What stands between a pair of quotes, if only a comment follows them.
fn quoted(value: &str, quote: char) -> Option<&str> {
    let rest = value.trim_start().strip_prefix(quote)?;
    for (end, _) in rest.match_indices(quote) {
        let after = rest[end + 1..].trim_start();
        if after.is_empty() || after.starts_with('#') {
            return Some(&rest[..end]);
        }
    }
    None
}

fn without_comment(value: &str) -> &str {
    let marks = [value.find(" #"), value.find("\t#")];
    let end = marks.into_iter().flatten().min().unwrap_or(value.len());
    value[..end].trim()
}

/// Writes a file in one step. It may hold keys, so it keeps the temporary file's mode, 0600.
pub fn replace_privately(path: &Path, content: &str) -> Result<()> {
    let folder = path.parent().context("it is in no folder")?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
