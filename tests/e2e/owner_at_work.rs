//! Random doings of the owner's against random steps, reverts and kills. Every line that the owner
//! has written must be found afterwards: on disk, in a commit, or where the report says.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::rig::*;

/// Committed, untracked, ignored, in an ignored folder, and in a repository of its own.
const FILES: [&str; 6] = [
    "a.txt",
    "src/b.txt",
    "notes.txt",
    "app.db",
    "data/x.csv",
    "lib/w.c",
];
const STAGES: usize = 3;
/// The run waits here, in a call or in a command, until the owner has had a turn.
const PAUSE: &str = "touch ~/.cache/paused; while test -e ~/.cache/paused; do sleep 0.01; done";

#[derive(Clone, Debug)]
enum OwnersAction {
    Edit(&'static str),
    Git(&'static str),
}

#[derive(Debug)]
struct Night {
    /// For each stage, its replies.
    replies: Vec<Vec<String>>,
    is_accepted: Vec<bool>,
    actions: Vec<OwnersAction>,
    /// The crash point at which each process in turn is killed.
    kills: Vec<u32>,
}

fn reply() -> impl Strategy<Value = String> {
    let on_file = (select(&FILES[..]), 0..7).prop_map(|(file, kind)| match kind {
        0 => read(file) + &write(file, "agent"),
        1 => append(file, "agent"),
        2 => delete(file),
        3 => run(&format!("echo agent > {file}; {PAUSE}")),
        4 => run(&format!("{PAUSE}; rm -f {file}")),
        5 => run(&format!("sed -i d {file}")),
        _ => run(&format!("mv {file} moved.txt; {PAUSE}")),
    });
    let sweeping = select(vec![
        format!("git clean -ffdxq; {PAUSE}"),
        format!("{PAUSE}; rm -rf ./*"),
        "rm -rf data lib; echo file > data".to_owned(),
        "echo nothing > .gitignore".to_owned(),
    ]);
    prop_oneof![3 => on_file, 1 => sweeping.prop_map(|command| run(&command))]
}

fn night() -> impl Strategy<Value = Night> {
    let commands = &[
        "add -A",
        "commit -qm Mine",
        "commit -qam Mine",
        "stash -q",
        "switch -q main",
        "clean -fdxq",
    ][..];
    let action = prop_oneof![
        3 => select(&FILES[..]).prop_map(OwnersAction::Edit),
        2 => select(commands).prop_map(OwnersAction::Git),
    ];
    let parts = (
        vec(vec(reply(), 1..4), STAGES),
        vec(any::<bool>(), STAGES),
        vec(action, 30),
        vec(10..120u32, 0..4),
    );
    parts.prop_map(|(replies, is_accepted, actions, kills)| Night {
        replies,
        is_accepted,
        actions,
        kills,
    })
}

/// The owner, who knows each line that they have written and not destroyed themselves.
struct Owner<'a> {
    project: &'a Project,
    lines: BTreeSet<String>,
    written: usize,
}

impl Owner<'_> {
    fn act(&mut self, action: &OwnersAction) {
        match action {
            OwnersAction::Edit(path) => self.edit(path),
            OwnersAction::Git(words) => {
                let before = self.on_disk();
                self.git(words);
                let after = self.on_disk();
                if words.starts_with("clean") {
                    self.lines
                        .retain(|line| after.contains(line) || !before.contains(line));
                }
            }
        }
    }

    fn edit(&mut self, path: &str) {
        let file = self.project.root.join(path);
        self.written += 1;
        let line = format!("<owner {}>", self.written);
        let text = fs::read_to_string(&file).unwrap_or_default() + &line + "\n";
        let _ = fs::create_dir_all(file.parent().unwrap());
        if fs::write(file, text).is_ok() {
            self.lines.insert(line);
        }
    }

    /// Git may well refuse.
    fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=Owner",
            "-c",
            "user.email=owner@example.com",
        ]);
        git.args(words.split(' '))
            .current_dir(&self.project.root)
            .env_clear()
            .envs(&self.project.env);
        String::from_utf8_lossy(&git.output().unwrap().stdout).into_owned()
    }

    fn text_in(&self, folder: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let files = self
            .project
            .files(folder)
            .into_iter()
            .filter(|(path, _)| is_wanted(path));
        files
            .map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }

    fn on_disk(&self) -> String {
        self.text_in("", |path| {
            !path.starts_with(".git/") && !path.starts_with(".clk/")
        })
    }

    fn lost_lines(&self, report: &str) -> Vec<&String> {
        let mut found = self.on_disk();
        let stashes = self.git("stash list --format=%H").replace('\n', " ");
        found += &self.git(format!("log -p -m --text --all {stashes}").trim_end());
        found += &self.git("diff --cached --text");
        for place in report
            .split_whitespace()
            .filter(|word| word.starts_with(".git/clk/kept/"))
        {
            found += &self.text_in(place, |_| true);
        }
        self.lines
            .iter()
            .filter(|line| !found.contains(*line))
            .collect()
    }
}

fn live_through(night: &Night, sandbox: &str) {
    let project = Project::with(&[
        (".gitignore", "*.db\ndata/\n"),
        ("a.txt", ""),
        ("src/b.txt", ""),
    ])
    .sandbox(sandbox);
    project.shell("git init -q lib; mkdir ~/.cache");
    let mut owner = Owner {
        project: &project,
        lines: BTreeSet::new(),
        written: 0,
    };
    FILES.iter().for_each(|path| owner.edit(path));

    let paused = project.home.join(".cache/paused");
    let (replies, is_accepted, pause) = (
        night.replies.clone(),
        night.is_accepted.clone(),
        paused.clone(),
    );
    project.model.script(move |call| {
        let _ = fs::write(&pause, "");
        wait_until("the owner's turn", || !pause.exists());
        let Ok(stage) = call.stage[1..].parse::<usize>() else {
            return "I would change nothing.".to_owned();
        };
        match replies[stage].get(call.turn) {
            Some(reply) => reply.clone() + &read("a.txt"),
            None if is_accepted[stage] => write(&format!("{stage}.txt"), "done") + DONE,
            None => BLOCKED.to_owned(),
        }
    });
    let stages = (0..STAGES).map(
        |n| json!({ "id": format!("s{n}"), "objective": "Work.", "validation": "rm -f notes.txt" }),
    );
    let start = project.workflow(stages.collect(), &["--set", "workflow.max_parallel=1"]);

    let mut actions = night.actions.iter();
    let mut kills = night.kills.iter();
    let mut transcript = String::new();
    for _ in 0..40 {
        let fault = kills
            .next()
            .map_or(String::new(), |point| format!("kill:{point}"));
        let mut running = project.start_with(&start, |command| command.env("FAULT_IN_CLK", &fault));
        wait_until("the run", || {
            if paused.exists() {
                actions
                    .next()
                    .into_iter()
                    .for_each(|action| owner.act(action));
                let _ = fs::remove_file(&paused);
            }
            running.has_ended()
        });
        let ended = running.wait();
        transcript += &ended.text();
        if ended.code == KILLED {
            actions
                .next()
                .into_iter()
                .for_each(|action| owner.act(action));
        } else if let Some((_, rest)) = ended.text().split_once("run `git switch ") {
            owner.git("stash -q");
            owner.git(&format!("switch -q {}", rest.split('`').next().unwrap()));
        } else {
            break;
        }
    }
    let report = project.clk(&["replay", "last"]).exits(0).stdout;
    assert_eq!(
        owner.lost_lines(&report),
        Vec::<&String>::new(),
        "{transcript}"
    );
}

/// `MORE_CASES=20` tries twenty times as many.
#[test]
fn every_line_of_the_owners_is_found_afterwards() {
    let more: usize = std::env::var("MORE_CASES").map_or(1, |times| times.parse().unwrap());
    let mut seeded = TestRunner::deterministic();
    let sandboxes = sandboxes_with_views().iter().cycle().take(12 * more);
    let nights =
        sandboxes.map(|sandbox| (night().new_tree(&mut seeded).unwrap().current(), *sandbox));
    each(nights, |(night, sandbox)| live_through(night, sandbox));
}
