//! Which places are writable and which are hidden, whatever enforces it.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::alias::Alias;
use super::view::View;
use crate::error::usage;
use crate::events::settings;

/// The temporary folder that everyone shares.
pub const SHARED_TEMP: &str = "/tmp";

/// Variables that move a folder of the home elsewhere.
const MOVED_BY: [(&str, &str); 15] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
    (".gradle", "GRADLE_USER_HOME"),
    (".cache/uv", "UV_CACHE_DIR"),
    (".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
    (".cargo", "CARGO_HOME"),
    (".npm", "npm_config_cache"),
    (".cache/pip", "PIP_CACHE_DIR"),
    (".cache/go-build", "GOCACHE"),
    ("go", "GOPATH"),
    ("go/pkg/mod", "GOMODCACHE"),
    (".claude", "CLAUDE_CONFIG_DIR"),
    (".codex", "CODEX_HOME"),
];

/// Tools and their caches. clk creates those of an installed tool, which could not do so from
/// inside the sandbox. A file of the tool's name in the project counts as the tool.
const CACHES: [(&str, &[&str]); 13] = [
    ("uv", UV_CACHES),
    ("uv.lock", UV_CACHES),
    ("gradle", GRADLE_CACHES),
    ("gradlew", GRADLE_CACHES),
    ("sh", &[".cache"]),
    ("cargo", &[".cargo/registry", ".cargo/git"]),
    ("npm", &[".npm"]),
    ("pnpm", &[".local/share/pnpm/store"]),
    ("yarn", &[".yarn/berry"]),
    ("python3", &[".cache/pip"]),
    ("go", &["go/pkg/mod", "go/pkg/sumdb", ".cache/go-build"]),
    ("mvn", &[".m2/repository"]),
    ("bun", &[".bun/install/cache"]),
];

const UV_CACHES: &[&str] = &[".cache/uv", ".local/share/uv/python"];

/// Not all of `.gradle`, whose `init.d` runs in every later build of the owner's.
const GRADLE_CACHES: &[&str] = &[
    ".gradle/.tmp",
    ".gradle/caches",
    ".gradle/daemon",
    ".gradle/jdks",
    ".gradle/native",
    ".gradle/notifications",
    ".gradle/workers",
    ".gradle/wrapper",
];

/// The files by which two cargos keep out of each other's way.
const CACHE_LOCKS: [&str; 2] = [".cargo/.package-cache", ".cargo/.package-cache-mutate"];

/// Places in the home that commands cannot read.
const CREDENTIALS: &str = "\
    .ssh .gnupg .aws .azure .kube .docker/config.json .netrc .git-credentials .pypirc .pgpass \
    .password-store .vault-token .cargo/credentials .cargo/credentials.toml \
    .cache/huggingface/token .config/gh .config/gcloud .config/git/credentials .config/clk \
    .local/share/keyrings .claude .claude.json .codex .gemini .pi .ray/auth_token .mozilla \
    .config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge \
    .config/vivaldi .config/mozilla snap/firefox snap/chromium .var/app .bash_history .zsh_history .local/state/clk/scratch \
    Library/Keychains Library/Cookies Library/Safari";

/// The same for the browsers of macOS, whose folders have spaces in their names.
const MACOS_BROWSERS: [&str; 4] = [
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/Microsoft Edge",
];

/// Devices for computing, which experiments need.
const ACCELERATORS: [&str; 3] = ["nvidia", "dri", "kfd"];

/// What the commands in one checkout may write, and what they may not read. All else is read-only.
#[derive(Clone)]
pub struct Policy {
    /// The checkout, which is writable.
    pub root: PathBuf,
    /// Set if `root` is a worktree of it.
    pub project: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub network: bool,
    /// Set if commands are to see another folder where `root` is.
    pub stand_in: Option<StandIn>,
    /// Set if the command's changes to `root` are to stay its own.
    pub view: Option<View>,
    /// Set if the run works in a worktree, and not in the owner's checkout.
    pub alias: Option<Alias>,
    /// Folders of clk's own that the command is not to see.
    pub out_of_sight: Vec<PathBuf>,
    /// The folders of `PATH`.
    pub tools: Vec<PathBuf>,
    caches: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

/// A scratch copy that takes a checkout's place, so that whatever names the checkout by its path,
/// such as an editable install, finds the copy.
#[derive(Clone)]
pub struct StandIn {
    pub copy: PathBuf,
    /// The checkout's folders that show through, by their paths in it.
    pub shared: Vec<PathBuf>,
}

impl Policy {
    pub fn new(
        settings: &settings::Sandbox,
        root: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let root = root
            .canonicalize()
            .with_context(|| format!("cannot open {}", root.display()))?;
        let home = Home::new(env);
        let tools: Vec<_> = match env.get("PATH") {
            Some(path) => std::env::split_paths(path).collect(),
            None => Vec::new(),
        };
        let mut writable = Vec::new();
        for lock in CACHE_LOCKS {
            writable.extend(home.actual(lock));
        }
        for named in &settings.writable {
            writable.push(resolve_writable(named, &root, &home)?);
        }
        let mut hidden = Vec::new();
        for place in CREDENTIALS.split_whitespace().chain(MACOS_BROWSERS) {
            hidden.extend(home.usual(place));
            hidden.extend(home.moved(place));
        }
        Ok(Self {
            caches: caches(&root, &home, &tools),
            root,
            project: None,
            home: home.path,
            network: settings.network,
            stand_in: None,
            view: None,
            alias: None,
            out_of_sight: Vec::new(),
            tools,
            writable,
            hidden,
        })
    }

    pub fn for_worktree(&self, worktree: &Path) -> Self {
        Self {
            root: worktree.to_owned(),
            project: Some(self.root.clone()),
            ..self.clone()
        }
    }

    /// Set if the command finds `root` at the owner's path too.
    pub fn alias_in_force(&self) -> Option<&Alias> {
        let has_view_of_run = self.view.is_some() && self.project.is_none();
        self.alias.as_ref().filter(|_| has_view_of_run)
    }

    /// The writable places that exist. It creates the caches first.
    pub fn writable(&self) -> Vec<PathBuf> {
        for cache in &self.caches {
            // Without its cache a tool is slower, or says what it lacks.
            create_private(cache).ok();
        }
        let copy = self.stand_in.as_ref().map(|stand_in| &stand_in.copy);
        existing(
            self.caches
                .iter()
                .chain(&self.writable)
                .chain([&self.root])
                .chain(copy)
                .chain(self.alias_in_force().map(|alias| &alias.owners_root)),
        )
    }

    pub fn hidden(&self) -> Vec<PathBuf> {
        // An alias that is in force hides the logs itself.
        let alias = self
            .alias
            .as_ref()
            .filter(|_| self.alias_in_force().is_none());
        existing(self.hidden.iter().chain(alias.map(|alias| &alias.logs)))
    }
}

/// Finds places such as `.cargo/registry`, which are in the home unless a variable moves them.
struct Home<'a> {
    path: Option<PathBuf>,
    env: &'a BTreeMap<String, String>,
}

impl<'a> Home<'a> {
    fn new(env: &'a BTreeMap<String, String>) -> Self {
        let path = folder_named_by(env, "HOME").and_then(|home| home.canonicalize().ok());
        Self { path, env }
    }

    fn usual(&self, place: &str) -> Option<PathBuf> {
        Some(self.path.as_ref()?.join(place))
    }

    fn moved(&self, place: &str) -> Option<PathBuf> {
        // The more specific variables come later in the list.
        MOVED_BY.iter().rev().find_map(|(folder, variable)| {
            let rest = Path::new(place).strip_prefix(folder).ok()?;
            Some(folder_named_by(self.env, variable)?.join(rest))
        })
    }

    fn actual(&self, place: &str) -> Option<PathBuf> {
        self.moved(place).or_else(|| self.usual(place))
    }
}

fn folder_named_by(env: &BTreeMap<String, String>, variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env.get(variable)?);
    path.is_absolute().then_some(path)
}

/// The caches of the installed tools.
fn caches(root: &Path, home: &Home, tools: &[PathBuf]) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for (tool, places) in CACHES {
        let is_in = |folder: &Path| folder.join(tool).is_file();
        if is_in(root) || tools.iter().any(|folder| is_in(folder)) {
            all.extend(places.iter().filter_map(|place| home.actual(place)));
        }
    }
    all.extend(folder_named_by(home.env, "CARGO_TARGET_DIR"));
    all.extend(
        home.usual("Library/Caches")
            .filter(|_| cfg!(target_os = "macos")),
    );
    // One inside a writable folder needs no grant, and a command could swap it for a link to
    // anywhere.
    let is_writable = |folder: &Path| folder == root || all.iter().any(|cache| cache == folder);
    let is_nested = |cache: &Path| cache.ancestors().skip(1).any(is_writable);
    all.iter()
        .filter(|cache| !is_nested(cache))
        .cloned()
        .collect()
}

/// Finds an entry of the setting `sandbox.writable`.
fn resolve_writable(named: &str, root: &Path, home: &Home) -> Result<PathBuf> {
    let in_home = named.strip_prefix("~/").and_then(|place| home.usual(place));
    let path = in_home.unwrap_or_else(|| root.join(named));
    path.canonicalize().map_err(|error| {
        let message = format!("sandbox.writable names {}: {error}", path.display());
        usage(message, "create it, or take it out of the setting")
    })
}

/// The machine's GPUs and the like.
pub fn accelerators() -> Vec<PathBuf> {
    let mut found = Vec::new();
    for device in fs::read_dir("/dev").into_iter().flatten().flatten() {
        let name = device.file_name().to_string_lossy().into_owned();
        if ACCELERATORS.iter().any(|kind| name.starts_with(kind)) {
            found.push(device.path());
        }
    }
    found
}

/// Those of `paths` that exist, with their links resolved.
pub fn existing(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<PathBuf> {
    paths
        .into_iter()
        .filter_map(|path| path.as_ref().canonicalize().ok())
        .collect()
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caches_follow_their_variables_and_leave_programs_and_credentials_out() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        for file in [
            "rust/bin/cargo",
            "rust/credentials.toml",
            ".ssh/id",
            "project/a",
        ] {
            create_private(home.join(file).parent().unwrap()).unwrap();
            fs::write(home.join(file), "").unwrap();
        }
        let env = [("HOME", ""), ("CARGO_HOME", "rust"), ("PATH", "rust/bin")];
        let env = env
            .map(|(name, place)| (name.into(), home.join(place).display().to_string()))
            .into();
        let policy =
            Policy::new(&settings::Sandbox::default(), &home.join("project"), &env).unwrap();
        assert_eq!(
            policy.writable(),
            ["rust/registry", "rust/git", "project"].map(|place| home.join(place))
        );
        assert_eq!(
            policy.hidden(),
            [".ssh", "rust/credentials.toml"].map(|place| home.join(place))
        );
    }
}
