//! The runs in `replay/`: replaying each, and recording the scripted ones again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::json;

use crate::rig::*;
use crate::story;

/// In the log format that clk writes. It is recorded only if it is missing.
const FROZEN: &str = "format-2";
const REAL: &str = "local-model";

type Script = fn(&Project);
const SCRIPTED: [(&str, Script); 7] = [
    ("clean-build", clean_build),
    ("recovery", recovery),
    ("crash-and-resume", crash_and_resume),
    ("ralph", ralph),
    ("candidates", candidates),
    ("autoresearch", autoresearch),
    ("incident", incident),
];

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("replay")
}

/// A project that holds a copy of the recording, because even a reader may repair a log.
fn opened(name: &str) -> Project {
    let project = Project::empty();
    let recorded = fs::read(recordings().join(name).join("events.redb"));
    project.put(
        "../events.redb",
        recorded.unwrap_or_else(|error| panic!("{name}: {error}; see replay/README.md")),
    );
    let status = project
        .clk(&["status", "../events.redb", "--json"])
        .exits(0)
        .json();
    let log = format!(
        ".clk/runs/{}/events.redb",
        status[0]["run"].as_str().unwrap()
    );
    project.put(&log, fs::read(project.root.join("../events.redb")).unwrap());
    project
}

/// The files that people read in full, and each of the others by its hash.
fn projections(project: &Project) -> String {
    let mut in_full = String::new();
    let mut hashes = String::new();
    for (path, content) in project.projections() {
        if path.starts_with(".clk/state/") {
            in_full += &format!("==> {path}\n{content}\n");
        } else {
            hashes += &format!("{:.8} {path}\n", blake3::hash(content.as_bytes()).to_hex());
        }
    }
    format!("{in_full}==> transcripts, posts, backups and logs\n{hashes}")
}

/// The wanted recordings, and the required ones whether they are there or not.
fn names(
    required: impl IntoIterator<Item = &'static str>,
    wanted: impl Fn(&str) -> bool,
) -> BTreeSet<String> {
    let folders = fs::read_dir(recordings())
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir());
    let found = folders
        .map(|entry| entry.file_name().into_string().unwrap())
        .filter(|name| wanted(name));
    found
        .chain(required.into_iter().map(str::to_owned))
        .collect()
}

fn is_frozen(name: &str) -> bool {
    name.starts_with("format-")
}

#[test]
fn every_recording_verifies_and_reads_as_it_did() {
    each(
        names(SCRIPTED.map(|(name, _)| name), |name| !is_frozen(name)),
        |name| {
            let project = opened(name);
            project.clk(&["replay", "--verify"]).exits(0);
            project.clk(&["replay", "--project"]).exits(0);
            let folder = recordings().join(name);
            let mut settings = insta::Settings::clone_current();
            settings.set_snapshot_path(folder);
            settings.set_prepend_module_to_snapshot(false);
            settings.set_omit_expression(true);
            let _bound = settings.bind_to_scope();
            insta::assert_snapshot!("postmortem", project.clk(&["replay"]).exits(0).stdout);
            insta::assert_snapshot!("projections", projections(&project));
        },
    );
}

/// If `--verify` fails here, the kernel decides otherwise than it did, and `RULES` must be raised.
#[test]
fn a_run_in_each_format_is_read_rebuilt_and_finished() {
    each(names([FROZEN], is_frozen), |name| {
        let project = opened(name).sandbox("off");
        project.clk(&["replay", "--verify"]).exits(0);
        project
            .clk(&["replay"])
            .exits(0)
            .says("seal")
            .says("refs/clk/");
        project.clk(&["replay", "--into", "../rebuilt"]).exits(0);
        fs::rename(
            project.root.join("../rebuilt/.git"),
            project.root.join(".git"),
        )
        .unwrap();
        project.git(&["checkout", "--", "."]);
        project.model.script(story::reply);
        project.clk(&["resume"]).exits(0);
        assert_eq!(
            [
                project.committed("tally.txt"),
                project.committed("cost.txt")
            ],
            ["zero\none\nsealed", "5"]
        );
        assert!(
            project
                .model
                .calls()
                .iter()
                .all(|call| call.stage == "ralph-2"),
            "a logged reply was bought again"
        );
    });
}

#[test]
fn a_real_models_run_ended_done_and_rebuilds_the_commit_that_passed() {
    let project = opened(REAL);
    assert_eq!(project.run_status(), "done");
    let events = project.events();
    let models: BTreeSet<_> = outcomes(&events, "composed")
        .map(|event| event["data"]["outcome"]["composed"]["model"]["name"].as_str())
        .collect();
    assert_eq!(models, [Some("smol-eval")].into());
    project.clk(&["replay", "--project"]).exits(0);
    project.clk(&["replay", "--into", "../rebuilt"]).exits(0);
    let head = project.git(&["-C", "../rebuilt", "rev-parse", "--short=7", "HEAD"]);
    assert!(project.text(".clk/state/done.md").contains(&head));
}

#[test]
fn the_watchdog_would_have_cut_the_incident_short() {
    let project = opened("incident");
    let replies = outcomes(&project.events(), "replied").count();
    assert_eq!(replies, 2 * ROUNDS);
    let report = project
        .clk(&["replay", "--set", "watchdog.enabled=true"])
        .exits(0)
        .says("loop detected")
        .stdout;
    let saved = regex::Regex::new(r"saved\D*(\d+) calls")
        .unwrap()
        .captures(&report)
        .unwrap_or_else(|| panic!("{report}"));
    assert!(
        replies - saved[1].parse::<usize>().unwrap() <= 8,
        "{report}"
    );
}

#[test]
#[ignore = "rewrites replay/: run scripts/record-replays"]
fn record() {
    let frozen =
        Some((FROZEN, unfinished_story as Script)).filter(|_| !recordings().join(FROZEN).exists());
    each(SCRIPTED.into_iter().chain(frozen), |(name, play)| {
        let project = Project::empty().set("CLK_PROJECT_NAME", name);
        play(&project);
        add_recording(&project, &project.log(), name);
    });
}

#[test]
#[ignore = "rewrites replay/: run scripts/record-replays --add"]
fn add() {
    let [name, log] =
        ["RECORDING_NAME", "RECORDING_LOG"].map(|variable| env::var(variable).unwrap());
    assert!(!is_frozen(&name), "a frozen log is never replaced");
    let project = Project::empty();
    project.put("given.redb", fs::read(log).unwrap());
    add_recording(&project, &project.root.join("given.redb"), &name);
}

/// Puts a log in `replay/`, compacted, unless it names a folder of this machine.
fn add_recording(project: &Project, log: &Path, name: &str) {
    let events = project
        .clk(&["replay", log.to_str().unwrap(), "--json"])
        .exits(0)
        .stdout;
    for folder in [
        project.root.parent().unwrap(),
        Path::new(env!("CARGO_MANIFEST_DIR")),
        &env::home_dir().unwrap(),
    ] {
        assert!(
            !events.contains(&format!("{}/", folder.display())),
            "{name} names {}",
            folder.display()
        );
    }
    redb::Database::open(log)
        .unwrap()
        .compact(redb::CompactionMode::Maximum)
        .unwrap();
    fs::create_dir_all(recordings().join(name)).unwrap();
    fs::copy(log, recordings().join(name).join("events.redb")).unwrap();
}

/// Killed during its last call.
fn unfinished_story(project: &Project) {
    project.put("tally.txt", "zero\n");
    project.put("cost.txt", "9\n");
    project.model.script(|call| {
        if call.stage == "ralph-2" {
            SILENCE.into()
        } else {
            story::reply(call)
        }
    });
    let running = project.start(story::RUN);
    wait_until("the last call", || {
        project
            .model
            .calls()
            .iter()
            .any(|call| call.stage == "ralph-2")
    });
    running.kill();
}

fn clean_build(project: &Project) {
    let check = "test \"$(sh initials.sh Grace Hopper)\" = GH";
    let stages = json!([
        { "id": "script", "agent": "shell_author", "objective": "Write initials.sh.", "validation": check },
        { "id": "manual", "agent": "shell_author", "objective": "Describe it in README.md.", "depends_on": ["script"] },
    ]);
    project.model.script(move |call| match &*call.stage {
        "cast" => {
            let team =
                role("shell_author", "You write portable shell scripts.") + &plan(stages.clone());
            let decision = "POSIX sh, so that there is nothing to install.";
            let asked = "REQUIREMENT: R1 initials.sh prints the first letter of each name\n\
                         REQUIREMENT: R2 README.md says how to use it\n\
                         RUN_IT: sh initials.sh Grace Hopper\n";
            format!("DECISION: {decision}\n{asked}{team}")
        }
        "specify" => {
            let three_names = "test \"$(sh initials.sh Alan M Turing)\" = AMT";
            write("tests/three_names.sh", three_names)
                + &format!("CHECK: R1 {check}\n")
                + "HOLD_BACK: tests/three_names.sh\nCHECK: R1 sh tests/three_names.sh\n"
                + "JUDGED: R2 It is prose.\n"
                + DONE
        }
        "script" => write(
            "initials.sh",
            "for name; do printf %.1s \"$name\"; done; echo",
        ),
        "manual" => write(
            "README.md",
            "`sh initials.sh NAME...` prints the first letter of each name.",
        ),
        _ => ACCEPT.to_owned(),
    });
    project
        .clk(&[
            "run",
            "A script that prints a name's initials",
            "--max-iterations",
            "0",
        ])
        .exits(0);
}

fn recovery(project: &Project) {
    project.put("prices.csv", "tea,3\ncake,4\n");
    project
        .model
        .script(|call| match (&*call.agent, call.turn) {
            ("chief", _) => {
                "DECISION: Use awk, which is installed.\n".to_owned()
                    + &role("engineer", "You use only sh and awk.")
            }
            (_, 0) => write("total.sh", "csvtotal prices.csv"),
            (_, 1) => "ACTION: blocked\nREASON: csvtotal is not installed\nEND_ACTION\n".to_owned(),
            _ => write(
                "total.sh",
                "awk -F, '{ sum += $2 } END { print sum }' prices.csv",
            ),
        });
    let stage = json!({ "id": "total", "objective": "Write total.sh, which adds up the prices.", "validation": "sh total.sh | grep -x 7" });
    project
        .clk(&about(
            "Add up the prices",
            project.workflow(json!([stage]), &[]),
        ))
        .exits(0);
}

fn crash_and_resume(project: &Project) {
    let build = "echo built >> build.txt; test -e ../go || sleep 600";
    project.model.script(move |call| match &*call.stage {
        "s1" => append("steps.txt", "first") + &run(build) + DONE,
        _ => append("steps.txt", "second"),
    });
    let running = project.start(&about(
        "Take two steps and build once",
        project.workflow(chain(2), &[]),
    ));
    project.wait_for_file("build.txt");
    running.kill();
    project.put("../go", "");
    project.clk(&["resume"]).exits(0);
}

fn ralph(project: &Project) {
    project.put(
        "greet.sh",
        "# Greets the world.\nword=hello\necho \"$word\"\n",
    );
    project.model.script(|call| {
        let (idea, script) = match &*call.stage {
            "ralph-1" => (
                "The variable is used once.",
                "# Greets the world.\necho hello",
            ),
            "ralph-2" => (
                "printf may be shorter.",
                "# Greets the world.\nprintf 'hello\\n'",
            ),
            "ralph-3" => ("A shorter word will do.", "echo hi"),
            _ => ("The comment says nothing new.", "echo hello"),
        };
        if call.turn > 0 {
            BLOCKED.to_owned()
        } else {
            format!("HYPOTHESIS: {idea}\n{}", write("greet.sh", script))
        }
    });
    let measures = [
        "--validate",
        "sh -c \"$(cat greet.sh)\" | grep -x hello",
        "--metric",
        "wc -c < greet.sh",
        "--minimize",
    ];
    project
        .clk(
            &[
                &["loop", "Make greet.sh shorter", "--max-iterations", "4"][..],
                &measures,
            ]
            .concat(),
        )
        .exits(0);
}

fn candidates(project: &Project) {
    project.put(
        "greet.sh",
        "# Greets the world.\nword=hello\necho \"$word\"\n",
    );
    project.model.script(|call| match &*call.stage {
        "ralph-1-a" => format!(
            "HYPOTHESIS: The comment can go.\n{}",
            write("greet.sh", "word=hello\necho $word")
        ),
        _ => format!(
            "HYPOTHESIS: One line will do.\n{}",
            write("greet.sh", "echo hello")
        ),
    });
    let measures = [
        "--validate",
        "grep -q hello greet.sh",
        "--metric",
        "wc -c < greet.sh",
        "--minimize",
    ];
    let flags = [
        "loop",
        "Make greet.sh shorter",
        "--max-iterations",
        "1",
        "--parallel",
        "2",
    ];
    project.clk(&[&flags[..], &measures].concat()).exits(0);
}

fn autoresearch(project: &Project) {
    const QUESTIONS: [&str; 4] = [
        "Is the slope too low?",
        "Does a much steeper line fit better?",
        "Does the best slope lie between?",
        "Would an intercept help on noisy points?",
    ];
    project.put("slope.txt", "1\n");
    project.put("points.txt", "1 3\n2 6\n3 9\n");
    let fit = "NR == 1 { slope = $1; next }\n\
               { loss += ($2 - slope * $1) ^ 2 }\n\
               END { print \"loss=\" loss, \"points=\" FNR }\n";
    project.put("fit.awk", fit);
    project.model.script(|call| {
        let (question, slope, next) = match &*call.stage {
            "autoresearch-1" => (QUESTIONS[0], "2", QUESTIONS[1]),
            "autoresearch-2" => (QUESTIONS[1], "5", QUESTIONS[2]),
            _ => (QUESTIONS[2], "3", QUESTIONS[3]),
        };
        let hypothesis = format!("A slope of {slope} lowers the loss.");
        format!("QUESTION: {question}\nHYPOTHESIS: {hypothesis}\nNEXT_QUESTION: {next}\n")
            + &write("slope.txt", slope)
    });
    let metric = [
        "--metric",
        "awk -f fit.awk slope.txt points.txt",
        "--metric-regex",
        r"loss=(\S+)",
        "--minimize",
    ];
    let command = [
        "loop",
        "Fit the line",
        "--mode",
        "autoresearch",
        "--max-iterations",
        "3",
        "--validate",
        "test -s slope.txt",
    ];
    project.clk(&[&command[..], &metric].concat()).exits(0);
}

const ROUNDS: usize = 116;

fn incident(project: &Project) {
    let openings = [
        "Noted",
        "Understood",
        "Thank you",
        "Agreed",
        "Received",
        "Quite so",
        "Good point",
    ];
    let middles = [
        "we are aligned",
        "that matches my view",
        "nothing to add",
        "I will bear it in mind",
        "all clear",
    ];
    let closings = [
        "Anything else?",
        "Can you confirm?",
        "Shall we call that settled?",
        "Are we agreed?",
    ];
    project.model.script(move |call| {
        let is_answer = call.agent == "qa";
        let nth = call.turn + if is_answer { 17 } else { 0 };
        let words = format!("{}, {}.", openings[nth % 7], middles[nth % 5]);
        match call.turn {
            ROUNDS => SILENCE.to_owned(),
            _ if is_answer => format!("{words} {} To you.", closings[nth % 4]),
            _ => format!(
                "POST: question\nTO: qa\nBODY:\n{words} {}\nEND_POST\n",
                closings[nth % 4]
            ),
        }
    });
    let stages = json!([
        { "id": "outline", "objective": "Agree an outline with qa, and write outline.md.", "validation": "test -s outline.md" },
        { "id": "report", "objective": "Write report.md.", "depends_on": ["outline"] },
        { "id": "summary", "objective": "Write summary.md.", "depends_on": ["report"] },
    ]);
    // Every prompt is logged with the talk that fits it, so a small window makes a small log.
    let settings = [
        "--set",
        "watchdog.enabled=false",
        "--set",
        "providers.openai.context_tokens=2048",
    ];
    let running = project.start(&about(
        "Write the quarterly report",
        project.workflow(stages, &settings),
    ));
    wait_until("the last round", || {
        project.model.calls().len() > 2 * ROUNDS
    });
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
}
