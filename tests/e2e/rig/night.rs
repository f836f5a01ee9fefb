//! A backlog whose items each write one file.

use serde_json::{Value, json};

use super::{ACCEPT, BLOCKED, Call, DONE, Project, plan, write};

pub const NIGHT: &[&str] = &["backlog", "run", "--max-iterations", "0"];

/// The chief plans one stage, qa accepts, and the engineer does what `build` says.
pub fn team(call: &Call, build: impl FnOnce() -> String) -> String {
    match (&*call.agent, &*call.stage) {
        ("chief", "cast") => plan(json!([{ "id": "build", "objective": "Do it." }])),
        ("chief", _) => "Nothing to change.".to_owned(),
        ("qa", "review") => ACCEPT.to_owned(),
        ("qa", _) => "JUDGED: R2 only a reader can tell\n".to_owned(),
        _ => build(),
    }
}

impl Project {
    pub fn for_night() -> Self {
        Self::with(&[("mine.txt", "one\n")])
    }

    /// Adds an item whose gate fails until NAME.txt exists, and returns its id.
    #[track_caller]
    pub fn add(&self, name: &str, flags: &[&str]) -> String {
        self.add_gated(name, &format!("test -s {name}.txt"), flags)
    }

    #[track_caller]
    pub fn add_gated(&self, name: &str, gate: &str, flags: &[&str]) -> String {
        let text = format!("Write {name}.txt");
        let added = self.clk(&[&["backlog", "add", &text, "--validate", gate], flags].concat());
        added.exits(0).stdout.trim().to_owned()
    }

    /// Item N's engineer writes the Nth of these files. With no name, it gives up.
    pub fn writes(&self, files: &[(&'static str, &'static str)]) {
        let files = files.to_vec();
        self.model.script(move |call| {
            team(call, || {
                match files[call.item.parse::<usize>().unwrap() - 1] {
                    ("", _) => BLOCKED.to_owned(),
                    (path, content) => write(path, content) + DONE,
                }
            })
        });
    }

    #[track_caller]
    pub fn night(&self, flags: &[&str]) -> super::Ended {
        self.clk(&[NIGHT, flags].concat())
    }

    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        let listed = self.clk(&["backlog", "list", "--json"]).exits(0).json();
        listed[0].as_array().unwrap().clone()
    }

    /// Each item's status, with spaces between.
    #[track_caller]
    pub fn standing(&self) -> String {
        let items = self.items();
        Vec::from_iter(items.iter().map(|item| item["status"].as_str().unwrap())).join(" ")
    }

    #[track_caller]
    pub fn branch_of(&self, item: usize) -> String {
        self.items()[item - 1]["branch"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// All that a run in a worktree must leave as it is.
    pub fn checkout(&self) -> [String; 3] {
        [
            self.git(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]),
            self.status(),
            self.git(&["diff", "HEAD"]),
        ]
    }

    pub fn worktree_count(&self) -> usize {
        self.git(&["worktree", "list"]).lines().count() - 1
    }
}
