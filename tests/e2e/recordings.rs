//! The runs in `replay/`: replaying each, and recording the scripted ones again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::rig::*;

fn shelf() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("replay")
}

/// A project that holds a copy of the recording, because even a reader may repair a log.
fn opened(name: &str) -> Project {
    let project = Project::empty();
    project.put("../events.redb", fs::read(shelf().join(name).join("events.redb")).unwrap());
    let status = project.clk(&["status", "../events.redb", "--json"]).exits(0).json();
    let log = format!(".clk/runs/{}/events.redb", status[0]["run"].as_str().unwrap());
    project.put(&log, fs::read(project.root.join("../events.redb")).unwrap());
    project
}

/// The files that people read in full, and the rest by their count and hash.
fn projections(project: &Project) -> String {
    let (mut text, mut rest, mut count) = (String::new(), blake3::Hasher::new(), 0);
    for (path, content) in project.projections() {
        if path.starts_with(".clk/state/") {
            text += &format!("==> {path}\n{content}\n");
        } else {
            rest.update(path.as_bytes()).update(content.as_bytes());
            count += 1;
        }
    }
    format!("{text}==> {count} transcripts, posts, backups and logs\n{}", rest.finalize())
}

#[test]
fn every_recording_verifies_and_reads_as_it_did() {
    let folders = fs::read_dir(shelf()).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    each(folders, |folder| {
        let project = opened(folder.file_name().unwrap().to_str().unwrap());
        project.clk(&["replay", "--verify"]).exits(0);
        project.clk(&["replay", "--project"]).exits(0);
        insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!("postmortem", project.clk(&["replay"]).exits(0).stdout);
            insta::assert_snapshot!("projections", projections(&project));
        });
    });
}

#[test]
fn the_watchdog_would_have_cut_the_incident_short() {
    let project = opened("incident");
    let replies = outcomes(&project.events(), "replied").count();
    assert_eq!(replies, 2 * ROUNDS);
    let report = project.clk(&["replay", "--set", "watchdog.enabled=true"]).exits(0).says("loop detected").stdout;
    let saved =
        regex::Regex::new(r"saved\D*(\d+) calls").unwrap().captures(&report).unwrap_or_else(|| panic!("{report}"));
    assert!(replies - saved[1].parse::<usize>().unwrap() <= 8, "{report}");
}

#[test]
#[ignore = "rewrites replay/: run scripts/record-replays"]
fn record() {
    let scripts = [
        ("clean-build", clean_build as fn(&Project)),
        ("recovery", recovery),
        ("crash-and-resume", crash_and_resume),
        ("ralph", ralph),
        ("autoresearch", autoresearch),
        ("incident", incident),
    ];
    each(scripts, |(name, play)| {
        let project = Project::empty().set("CLK_PROJECT_NAME", name);
        play(&project);
        let (events, scratch) = (project.clk(&["replay", "--json"]).stdout, project.root.parent().unwrap());
        assert!(!events.contains(scratch.to_str().unwrap()) && !events.contains(env!("CARGO_MANIFEST_DIR")));
        redb::Database::open(project.log()).unwrap().compact(redb::CompactionMode::Maximum).unwrap();
        fs::create_dir_all(shelf().join(name)).unwrap();
        fs::copy(project.log(), shelf().join(name).join("events.redb")).unwrap();
    });
}

fn clean_build(project: &Project) {
    let check = "test \"$(sh initials.sh Grace Hopper)\" = GH";
    let stages = json!([
        { "id": "script", "agent": "shell_author", "objective": "Write initials.sh.", "validation": check },
        { "id": "manual", "agent": "shell_author", "objective": "Describe it in README.md.", "depends_on": ["script"] },
    ]);
    project.model.script(move |call| match &*call.stage {
        "cast" => {
            let team = role("shell_author", "You write portable shell scripts.") + &plan(stages.clone());
            format!("DECISION: POSIX sh, so that there is nothing to install.\n{team}PROPOSE_GATE: {check}\n")
        }
        "script" => write("initials.sh", "for name; do printf %.1s \"$name\"; done; echo"),
        "manual" => write("README.md", "`sh initials.sh NAME...` prints the first letter of each name."),
        _ => ACCEPT.to_owned(),
    });
    project.clk(&["run", "A script that prints a name's initials", "--max-iterations", "0"]).exits(0);
}

fn recovery(project: &Project) {
    project.put("prices.csv", "tea,3\ncake,4\n");
    project.model.script(|call| match (&*call.agent, call.turn) {
        ("chief", _) => {
            "DECISION: Use awk, which is installed.\n".to_owned() + &role("engineer", "You use only sh and awk.")
        }
        (_, 0) => write("total.sh", "csvtotal prices.csv"),
        (_, 1) => "ACTION: blocked\nREASON: csvtotal is not installed\nEND_ACTION\n".to_owned(),
        _ => write("total.sh", "awk -F, '{ sum += $2 } END { print sum }' prices.csv"),
    });
    let stage = json!({ "id": "total", "objective": "Write total.sh, which adds up the prices.", "validation": "sh total.sh | grep -x 7" });
    project.clk(&project.workflow(json!([stage]), &[])).exits(0);
}

fn crash_and_resume(project: &Project) {
    let build = "echo built >> build.txt; test -e ../go || sleep 600";
    project.model.script(move |call| match &*call.stage {
        "s1" => append("steps.txt", "first") + &run(build) + DONE,
        _ => append("steps.txt", "second"),
    });
    let running = project.start(&project.workflow(chain(2), &[]));
    wait_until("the build", || fs::read(project.root.join("build.txt")).is_ok_and(|built| !built.is_empty()));
    running.kill();
    project.put("../go", "");
    project.clk(&["resume"]).exits(0);
}

fn ralph(project: &Project) {
    project.put("greet.sh", "# Greets the world.\nword=hello\necho \"$word\"\n");
    project.model.script(|call| {
        let (idea, script) = match &*call.stage {
            "ralph-1" => ("The variable is used once.", "# Greets the world.\necho hello"),
            "ralph-2" => ("printf may be shorter.", "# Greets the world.\nprintf 'hello\\n'"),
            "ralph-3" => ("A shorter word will do.", "echo hi"),
            _ => ("The comment says nothing new.", "echo hello"),
        };
        if call.turn > 0 { BLOCKED.to_owned() } else { format!("HYPOTHESIS: {idea}\n{}", write("greet.sh", script)) }
    });
    let measures =
        ["--validate", "sh -c \"$(cat greet.sh)\" | grep -x hello", "--metric", "wc -c < greet.sh", "--minimize"];
    project.clk(&[&["loop", "Make greet.sh shorter", "--max-iterations", "4"][..], &measures].concat()).exits(0);
}

fn autoresearch(project: &Project) {
    project.put("slope.txt", "1\n");
    project.put("points.txt", "1 3\n2 6\n3 9\n");
    project.put("fit.awk", "NR == 1 { slope = $1; next }\n{ loss += ($2 - slope * $1) ^ 2 }\nEND { print \"loss=\" loss, \"points=\" FNR }\n");
    project.model.script(|call| {
        let (question, slope, next) = match &*call.stage {
            "autoresearch-1" => ("Is the slope too low?", "2", "Does a much steeper line fit better?"),
            "autoresearch-2" => ("Does a much steeper line fit better?", "5", "Does the best slope lie between?"),
            _ => ("Does the best slope lie between?", "3", "Would an intercept help on noisy points?"),
        };
        let thinking =
            format!("QUESTION: {question}\nHYPOTHESIS: A slope of {slope} lowers the loss.\nNEXT_QUESTION: {next}\n");
        thinking + &write("slope.txt", slope)
    });
    let metric = ["--metric", "awk -f fit.awk slope.txt points.txt", "--metric-regex", r"loss=(\S+)", "--minimize"];
    let command =
        ["loop", "Fit the line", "--mode", "autoresearch", "--max-iterations", "3", "--validate", "test -s slope.txt"];
    project.clk(&[&command[..], &metric].concat()).exits(0);
}

const ROUNDS: usize = 116;

fn incident(project: &Project) {
    let openings = ["Noted", "Understood", "Thank you", "Agreed", "Received", "Quite so", "Good point"];
    let middles = ["we are aligned", "that matches my view", "nothing to add", "I will bear it in mind", "all clear"];
    let closings = ["Anything else?", "Can you confirm?", "Shall we call that settled?", "Are we agreed?"];
    project.model.script(move |call| {
        let is_answer = call.agent == "qa";
        let nth = call.turn + if is_answer { 17 } else { 0 };
        let words = format!("{}, {}.", openings[nth % 7], middles[nth % 5]);
        match call.turn {
            ROUNDS => SILENCE.to_owned(),
            _ if is_answer => format!("{words} {} To you.", closings[nth % 4]),
            _ => format!("POST: question\nTO: qa\nBODY:\n{words} {}\nEND_POST\n", closings[nth % 4]),
        }
    });
    let stages = json!([
        { "id": "outline", "objective": "Agree an outline with qa, and write outline.md.", "validation": "test -s outline.md" },
        { "id": "report", "objective": "Write report.md.", "depends_on": ["outline"] },
        { "id": "summary", "objective": "Write summary.md.", "depends_on": ["report"] },
    ]);
    let running = project.start(&project.workflow(stages, &["--set", "watchdog.enabled=false"]));
    wait_until("the last round", || project.model.calls().len() > 2 * ROUNDS);
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
}
