//! A scratch project with a home, an environment and a model of its own.

pub mod forge;
mod model;
pub mod night;
mod process;
pub mod services;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{fs, thread};

pub use model::*;
pub use process::*;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "sk-e2e-6b1d40c97a35f8e2d7c4";
/// The binary under test.
pub const CLK: &str = env!("CARGO_BIN_EXE_clk");
const IDEA: &str = "Do the work";
const PATH: &str = "/usr/bin:/bin:/usr/local/bin";

pub struct Project {
    pub binary: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub model: Model,
    pub env: BTreeMap<&'static str, String>,
    _folder: TempDir,
}

impl Project {
    pub fn empty() -> Self {
        // Not in /tmp, which a sandbox hides or leaves writable.
        let folder = TempDir::with_prefix_in("clk-e2e-", "/var/tmp").unwrap();
        let parent = folder.path().canonicalize().unwrap();
        let root = parent.join("project");
        let home = parent.join("home");
        fs::create_dir(&root).unwrap();
        fs::create_dir(&home).unwrap();
        let model = Model::start();
        let env = [
            ("PATH", PATH),
            ("HOME", home.to_str().unwrap()),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("CLK_PROVIDER", "openai"),
            ("CLK_OPENAI_MODEL", "scripted"),
            ("CLK_OPENAI_ENDPOINT", &model.url("/v1")),
            ("OPENAI_API_KEY", KEY),
        ];
        let env = env
            .into_iter()
            .map(|(name, value)| (name, value.to_owned()))
            .collect();
        Self {
            binary: CLK.into(),
            root,
            home,
            model,
            env,
            _folder: folder,
        }
    }

    /// A repository with one commit of the owner's.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let project = Self::empty();
        for (path, content) in files {
            project.put(path, content);
        }
        project.git(&["init", "-qb", "main"]);
        project.commit("Begin");
        project
    }

    pub fn set(mut self, variable: &'static str, value: &str) -> Self {
        self.env.insert(variable, value.to_owned());
        self
    }

    /// Has another build of clk, such as a release's, work on the project.
    pub fn using(mut self, binary: &Path) -> Self {
        self.binary = binary.to_owned();
        self.env.remove("CLK_PROOF_MODE");
        self
    }

    pub fn sandbox(self, mode: &str) -> Self {
        self.set("CLK_SANDBOX_MODE", mode)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    pub fn start_with(
        &self,
        args: &[&str],
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Running {
        Running::spawn(self.command(&self.binary), |command| {
            adjust(command.args(args))
        })
    }

    pub fn start(&self, args: &[&str]) -> Running {
        self.start_with(args, |command| command)
    }

    #[track_caller]
    pub fn clk(&self, args: &[&str]) -> Ended {
        self.start(args).wait()
    }

    /// `limit` is for the shell's `ulimit`.
    #[track_caller]
    pub fn clk_limited(&self, limit: &str, args: &[&str]) -> Ended {
        let script = format!("trap '' XFSZ; ulimit {limit} && exec \"$0\" \"$@\"");
        Running::spawn(self.command("sh"), |sh| {
            sh.args(["-c", &script, CLK]).args(args)
        })
        .wait()
    }

    /// See `src/faults.rs`.
    #[track_caller]
    pub fn clk_with_fault(&self, fault: &str, args: &[&str]) -> Ended {
        self.start_with(args, |command| command.env("FAULT_IN_CLK", fault))
            .wait()
    }

    /// Saves a workflow, and returns the arguments that run it with these flags.
    pub fn workflow<'a>(&self, stages: Value, flags: &[&'a str]) -> Vec<&'a str> {
        self.put("../flow.yaml", json!({ "stages": stages }).to_string());
        [&["run", "--workflow", "../flow.yaml", IDEA], flags].concat()
    }

    pub fn one_stage<'a>(&self, flags: &[&'a str]) -> Vec<&'a str> {
        self.workflow(chain(1), flags)
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let settings = [
            "user.name=Owner",
            "user.email=owner@example.com",
            "maintenance.auto=false",
        ];
        let mut git = self.command("git");
        let output = git
            .args(settings.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    pub fn commit(&self, subject: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "--allow-empty", "-qm", subject]);
    }

    #[track_caller]
    pub fn committed(&self, path: &str) -> String {
        self.git(&["show", &format!("HEAD:{path}")])
    }

    pub fn tracked(&self) -> Vec<String> {
        self.git(&["ls-tree", "-rz", "--name-only", "HEAD"])
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }

    pub fn status(&self) -> String {
        self.git(&["--no-optional-locks", "status", "--porcelain"])
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.root.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn wait_for_file(&self, path: &str) {
        // What a command writes is in its view until it has ended.
        let is_in_a_view = || {
            let views = fs::read_dir(self.root.join(".git/clk/views"))
                .into_iter()
                .flatten();
            views
                .flatten()
                .any(|view| view.path().join("upper").join(path).exists())
        };
        wait_until(path, || self.has(path) || is_in_a_view());
    }

    /// Files that change within 2 s of a dead run's last sign of life count as its own.
    pub fn outlast_the_grace(&self) {
        let died = fs::metadata(self.root.join(".clk/lock"))
            .unwrap()
            .modified()
            .unwrap();
        wait_until("the grace to pass", || {
            died.elapsed().is_ok_and(|since| since.as_millis() > 2500)
        });
    }

    /// Everything under a folder, by its path in the project.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let walk = ignore::WalkBuilder::new(self.root.join(folder))
            .standard_filters(false)
            .build()
            .flatten();
        let name = |path: &Path| path.strip_prefix(&self.root).unwrap().display().to_string();
        walk.filter_map(|entry| Some((name(entry.path()), fs::read(entry.path()).ok()?)))
            .collect()
    }

    /// The newest run's.
    pub fn log(&self) -> PathBuf {
        let runs = fs::read_dir(self.root.join(".clk/runs")).unwrap();
        runs.map(|run| run.unwrap().path().join("events.redb"))
            .max()
            .unwrap()
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.clk(&["replay", "last", "--json"]).exits(0).json()
    }

    #[track_caller]
    pub fn run_status(&self) -> String {
        self.clk(&["status", "--json"]).exits(0).json()[0]["status"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn receipt(&self) -> Value {
        serde_json::from_str(&self.text(".clk/state/receipt.json")).unwrap()
    }

    /// The status of each requirement in the receipt, with spaces between.
    #[track_caller]
    pub fn statuses(&self) -> String {
        let receipt = self.receipt();
        let requirements = receipt["requirements"].as_array().unwrap().iter();
        let statuses: Vec<_> = requirements
            .map(|required| required["status"].as_str().unwrap())
            .collect();
        statuses.join(" ")
    }

    /// Runs a line of the owner's in the project.
    #[track_caller]
    pub fn shell(&self, line: &str) {
        let output = self.command("sh").args(["-c", line]).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }

    /// The files that only the logs decide.
    pub fn projections(&self) -> BTreeMap<String, String> {
        let files = ["state", "blackboard", "backups", "logs/session.log", "runs"].into_iter();
        let files = files.flat_map(|folder| self.files(&format!(".clk/{folder}")));
        let files =
            files.filter(|(path, _)| !path.ends_with(".redb") && !path.ends_with("events.new"));
        files
            .map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into_owned()))
            .collect()
    }

    /// The log holds up, and the projections come back byte for byte.
    #[track_caller]
    pub fn assert_log_is_the_truth(&self) {
        self.clk(&["replay", "last", "--verify"]).exits(0);
        let written = self.projections();
        for path in written.keys() {
            fs::remove_file(self.root.join(path)).unwrap();
        }
        self.clk(&["replay", "last", "--project"]).exits(0);
        let rebuilt = self.projections();
        for path in written.keys().chain(rebuilt.keys()) {
            assert_eq!(written.get(path), rebuilt.get(path), "{path}");
        }
    }

    /// The processes that work in the project's folder. Without `/proc`, none are found.
    pub fn processes(&self) -> usize {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes
            .filter(|entry| {
                fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == self.root)
            })
            .count()
    }
}

/// The arguments of [`Project::workflow`], with another idea.
pub fn about<'a>(idea: &'a str, arguments: Vec<&'a str>) -> Vec<&'a str> {
    arguments
        .into_iter()
        .map(|argument| if argument == IDEA { idea } else { argument })
        .collect()
}

/// Stages `s1` to `sN`, each after the one before.
pub fn chain(length: usize) -> Value {
    let after = |n: usize| Vec::from_iter((n > 1).then(|| format!("s{}", n - 1)));
    (1..=length)
        .map(|n| json!({ "id": format!("s{n}"), "objective": "Take a step.", "depends_on": after(n) }))
        .collect()
}

/// The sandbox modes that work on this machine.
pub fn sandboxes() -> &'static [&'static str] {
    static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let works = |mode: &&str| {
            let project = Project::empty().sandbox(mode);
            let ended = project.clk(&project.one_stage(&["--dry-run"]));
            if ended.code == 2 {
                // Past the test harness, which would hide it.
                let _ = std::io::Write::write_all(
                    &mut std::io::stderr(),
                    format!("skipping {mode}: {}", ended.stderr).as_bytes(),
                );
            }
            ended.code != 2
        };
        ["bubblewrap", "landlock", "off"]
            .into_iter()
            .filter(works)
            .collect()
    });
    &WORKING
}

/// Tries every case, a few at a time, and names all that fail.
pub fn each<T: std::fmt::Debug + Send>(
    cases: impl IntoIterator<Item = T>,
    check: impl Fn(&T) + Sync,
) {
    let cases = Mutex::new(Vec::from_iter(cases).into_iter());
    let failed = Mutex::new(Vec::new());
    let next = || cases.lock().unwrap().next();
    let threads = thread::available_parallelism().map_or(2, usize::from);
    thread::scope(|scope| {
        for _ in 0..threads.clamp(3, 8) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if catch_unwind(AssertUnwindSafe(|| check(&case))).is_err() {
                        eprintln!("that was case {case:?}");
                        failed.lock().unwrap().push(case);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "failed: {failed:?}");
}

/// The events whose outcome is of this kind.
pub fn outcomes<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| {
        event["data"]["outcome"] == kind || !event["data"]["outcome"][kind].is_null()
    })
}

pub fn of_kind<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["kind"] == kind)
}

/// Those of [`sandboxes`] in which commands get a view of their own here.
pub fn sandboxes_with_views() -> &'static [&'static str] {
    static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let has_views = |mode: &&str| {
            let project = Project::empty().sandbox(mode);
            let ended = project.clk(&project.one_stage(&["--dry-run"]));
            let has_views = !ended.text().contains("no view of their own");
            if !has_views && *mode != "off" {
                let note = format!("skipping views under {mode}: {}", ended.stderr);
                let _ = std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes());
            }
            has_views
        };
        sandboxes().iter().copied().filter(has_views).collect()
    });
    &WORKING
}
