//! Stages and candidates in worktrees of their own, and the merge queue.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::rig::*;

const IN_WORKTREES: &[&str] = &["--set", "workflow.isolation=worktree"];
const LIST: &str = "one\ntwo\nthree\nfour\nfive\nsix\n";

const WORKTREES: &str = "../home/.local/state/clk/worktrees";

fn stage(id: &str, validation: &str) -> Value {
    json!({ "id": id, "objective": "Work.", "validation": validation })
}

/// A command that waits until the project has the file, so that its stage lands after the one that
/// writes it.
fn once_landed(path: &str) -> String {
    format!("until test -e $PROJECT_ROOT/{path}; do sleep 0.02; done")
}

#[track_caller]
fn assert_no_worktree_is_left(project: &Project) {
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
    assert!(project.files(WORKTREES).is_empty());
    project.git(&["fsck", "--strict"]);
    project.assert_log_is_the_truth();
}

#[test]
fn commands_of_isolated_stages_overlap_and_leave_the_project_alone() {
    each(sandboxes(), |mode| {
        let project = Project::with(&[("list.txt", LIST)]).sandbox(mode);
        project.model.script(|call| {
            let both_here = "test -e ../left.1/left.txt -a -e ../right.1/right.txt \
                             -o -e $PROJECT_ROOT/left.txt -o -e $PROJECT_ROOT/right.txt";
            let stray = "touch $PROJECT_ROOT/stray.txt; git status --short";
            let wait = format!("until {both_here}; do sleep 0.02; done");
            run(&format!("ls > {}.txt; {stray}; {wait}", call.stage)) + DONE
        });
        project
            .clk(&project.workflow(
                json!([stage("left", "true"), stage("right", "true")]),
                IN_WORKTREES,
            ))
            .exits(0);
        assert_eq!(project.committed("left.txt"), "left.txt\nlist.txt");
        assert_eq!(project.committed("right.txt"), "list.txt\nright.txt");
        assert_eq!(
            project.status(),
            if **mode == "off" { "?? stray.txt" } else { "" }
        );
        assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "3");
        assert_no_worktree_is_left(&project);
    });
}

#[test]
fn the_merged_tree_is_validated_and_a_failure_goes_back_to_its_author() {
    let project = Project::with(&[("list.txt", LIST)]);
    project
        .model
        .script(|call| match (&*call.stage, call.turn) {
            ("first", _) => edit("list.txt", "one", "ONE") + &write("first.txt", "here"),
            (_, 0) => edit("list.txt", "six", "SIX") + &run(&once_landed("first.txt")) + DONE,
            _ => write("peace.txt", "made"),
        });
    let stages = json!([
        stage("first", "true"),
        stage("second", "test ! -e first.txt -o -e peace.txt")
    ]);
    project
        .clk(&project.workflow(stages, IN_WORKTREES))
        .exits(0);
    assert_eq!(
        project.committed("list.txt"),
        "ONE\ntwo\nthree\nfour\nfive\nSIX"
    );
    assert_eq!(project.committed("peace.txt"), "made");
    assert_eq!(project.status(), "");
    assert!(
        project
            .model
            .calls()
            .pop()
            .unwrap()
            .prompt
            .contains("Other work has landed")
    );
    assert_no_worktree_is_left(&project);
}

#[test]
fn a_conflict_goes_back_to_its_author_who_keeps_the_rest_of_the_work() {
    let project = Project::with(&[("list.txt", LIST)]);
    project
        .model
        .script(|call| match (&*call.stage, call.turn) {
            ("first", _) => edit("list.txt", "two", "deux") + &write("first.txt", "here"),
            (_, 0) => {
                edit("list.txt", "two", "zwei")
                    + &write("rest.txt", "kept")
                    + &run(&once_landed("first.txt"))
                    + DONE
            }
            _ => write("list.txt", "deux, zwei"),
        });
    let ended = project.clk(&project.workflow(
        json!([stage("first", "true"), stage("second", "true")]),
        IN_WORKTREES,
    ));
    ended.exits(0).says("conflicts with one that landed first");
    assert_eq!(project.committed("list.txt"), "deux, zwei");
    assert_eq!(project.committed("rest.txt"), "kept");
    let calls = project.model.calls();
    assert!(calls.len() == 3);
    assert!(calls[2].prompt.contains("one\ndeux\nthree"));
    assert!(
        project
            .git(&["log", "--glob=refs/clk", "-p"])
            .contains("+zwei")
    );
    assert_no_worktree_is_left(&project);
}

#[test]
fn the_owners_unsaved_edit_is_saved_and_merged_and_an_undo_keeps_it() {
    let project = Project::with(&[("list.txt", LIST), ("diary.txt", "Monday\n")]);
    project.put("list.txt", LIST.replace("one", "mine"));
    project.put("diary.txt", "Tuesday\n");
    project.model.replies([edit("list.txt", "six", "SIX")]);
    project
        .clk(&project.workflow(
            json!([{ "id": "s", "objective": "Work.", "isolation": "Worktree" }]),
            &[],
        ))
        .exits(0);
    assert_eq!(outcomes(&project.events(), "worktree_cut").count(), 1);
    assert_eq!(
        project.text("list.txt"),
        LIST.replace("one", "mine").replace("six", "SIX")
    );
    assert_eq!(project.status(), " M diary.txt");
    project.clk(&["undo"]).exits(0);
    assert_eq!(project.text("list.txt"), LIST.replace("one", "mine"));
}

#[test]
fn a_worktree_is_cut_from_accepted_work_only() {
    let project = Project::with(&[("list.txt", LIST)]);
    project.model.script(|call| match &*call.stage {
        "shaky" => {
            write("shaky.txt", "x")
                + &run("until test -e ~/.local/state/clk/worktrees/*/*/apart.1/seen.txt; do sleep 0.02; done")
                + BLOCKED
        }
        "opener" if call.turn == 0 => read("list.txt"),
        "opener" => "POST: finding\nBODY:\nGo on.\nEND_POST\n".to_owned(),
        "apart" => run("ls > seen.txt") + DONE,
        _ => BLOCKED.to_owned(),
    });
    let stages = json!([
        { "id": "shaky", "objective": "Work." },
        { "id": "opener", "objective": "Work." },
        { "id": "apart", "objective": "Work.", "isolation": "worktree", "depends_on": ["opener"] },
    ]);
    project.clk(&project.workflow(stages, &[])).exits(1);
    assert_eq!(project.committed("seen.txt"), "list.txt\nseen.txt");
    assert!(!project.has("shaky.txt"));
}

#[test]
fn the_set_up_command_prepares_what_git_ignores() {
    let begin = |setup: &str| {
        let project = Project::with(&[(".gitignore", "data/\n")]);
        project.put("data/cost", "3\n");
        project.model.script(|call| {
            if call.agent == "chief" {
                BLOCKED.to_owned()
            } else {
                write("a.txt", "a")
            }
        });
        let setup = format!("workflow.setup={setup}");
        let flags = [
            "--validate",
            "cat data/cost",
            "--max-iterations",
            "1",
            "--set",
            &setup,
        ];
        (
            project.clk(&[&["loop", "Add a"], IN_WORKTREES, &flags].concat()),
            project,
        )
    };
    let (ended, project) = begin("ln -s $PROJECT_ROOT/data data");
    ended.exits(0);
    assert_eq!(project.tracked(), [".gitignore", "a.txt"]);
    let (ended, project) = begin("echo no network; false");
    ended.exits(1).says("set-up").says("no network");
    assert!(project.model.calls().is_empty());
    project
        .clk(&[
            "resume",
            "--set",
            "workflow.setup=ln -sfn $PROJECT_ROOT/data data",
        ])
        .exits(0);
    assert_eq!(project.committed("a.txt"), "a");
    assert_no_worktree_is_left(&project);
}

#[test]
fn every_edit_lands_whatever_a_check_or_git_has_made_of_the_file() {
    let crlf = LIST.replace('\n', "\r\n");
    let files = [
        ("list.txt", LIST),
        ("dos.txt", &crlf),
        (".gitattributes", "* text=auto\n"),
        (".gitignore", "*.ini\n"),
    ];
    let project = Project::with(&files);
    project.put("local.ini", "mine\n");
    project.model.replies([
        edit("list.txt", "one", "1") + &edit("dos.txt", "two", "2") + &write("local.ini", "blind"),
        edit("list.txt", "six", "6"),
        append("local.ini", "more"),
    ]);
    let formatter = "sed -i s/three/THREE/ list.txt; grep -q 6 list.txt";
    project
        .clk(&project.workflow(json!([stage("s", formatter)]), IN_WORKTREES))
        .exits(0);
    assert_eq!(
        project.committed("list.txt"),
        "1\ntwo\nTHREE\nfour\nfive\n6"
    );
    assert_eq!(project.text("dos.txt"), crlf.replace("two", "2"));
    assert_eq!(project.text("local.ini"), "mine\nmore\n");
}

#[test]
fn an_agent_finds_the_files_of_a_folder_and_what_cannot_be_committed_is_saved() {
    let project = Project::with(&[("src/list.txt", LIST)]);
    let large = run("head -c 18000000 /dev/zero > model.bin; \
         mkdir -p node_modules/x/y; chmod 555 node_modules/x");
    project
        .model
        .replies([read("src"), large + &write("a.txt", "a") + DONE]);
    project.clk(&project.one_stage(IN_WORKTREES)).exits(0);
    assert!(
        project.model.calls()[1]
            .prompt
            .contains("src/ holds 1 files")
    );
    assert_eq!(
        Vec::from_iter(project.files(".clk/leftovers").values().map(Vec::len)),
        [18_000_000]
    );
    assert_no_worktree_is_left(&project);
}

#[test]
fn the_owners_unsaved_files_are_no_gain_and_their_commits_reach_later_worktrees() {
    let project = Project::with(&[("list.txt", LIST)]);
    project.put("list.txt", LIST.repeat(2));
    project.model.script(|call| match &*call.stage {
        "ralph-1" => run(&once_landed("go")) + &write("note.md", "x") + DONE,
        _ => BLOCKED.to_owned(),
    });
    let flags = [
        "--metric",
        "wc -l < list.txt",
        "--minimize",
        "--max-iterations",
        "2",
    ];
    let running = project.start(&[&["loop", "Shorten it"], IN_WORKTREES, &flags].concat());
    wait_until("the first call", || !project.model.calls().is_empty());
    project.put("later.txt", "mine");
    project.git(&["add", "later.txt"]);
    project.git(&["commit", "-qm", "Mine", "later.txt"]);
    project.put("go", "");
    running.wait().says("kept 0 of 2");
    let events = project.events();
    let cut = outcomes(&events, "worktree_cut").last().unwrap();
    assert_eq!(
        cut["data"]["outcome"]["worktree_cut"]["head"],
        project.git(&["rev-parse", "HEAD"])
    );
}

const THREE_CANDIDATES: &[&str] = &[
    "loop",
    "Cut the cost",
    "--parallel",
    "3",
    "--max-iterations",
    "2",
    "--minimize",
    "--validate",
    "test -s cost.txt",
];

fn with_candidates() -> Project {
    let project = Project::with(&[("cost.txt", "9\n")]).sandbox("off");
    project.model.script(|call| {
        let costs = [
            ("1-a", "7"),
            ("1-b", "4"),
            ("1-c", "11"),
            ("2-a", "3"),
            ("2-b", "3"),
        ];
        let cost = costs.iter().find(|(name, _)| call.stage.ends_with(name));
        cost.map_or(BLOCKED.to_owned(), |(name, cost)| {
            write("cost.txt", cost) + &write(name, "tried")
        })
    });
    project
}

#[test]
fn the_best_candidate_is_kept_and_metrics_are_measured_one_at_a_time() {
    let project = with_candidates();
    let busy = project.home.join("busy").display().to_string();
    let metric = format!("mkdir {busy} && sleep 0.1 && rmdir {busy} && cat cost.txt");
    project
        .clk(&[THREE_CANDIDATES, &["--metric", &metric]].concat())
        .exits(0)
        .says("kept 2 of 2 iterations");
    assert_eq!(project.tracked(), ["1-b", "2-a", "cost.txt"]);
    let mut experiments: Vec<Value> = project
        .text(".clk/state/experiments.jsonl")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    experiments.sort_by_key(|row| (row["index"].as_u64(), row["candidate"].to_string()));
    let metrics: Vec<_> = experiments
        .iter()
        .map(|row| row["metric"].as_f64())
        .collect();
    assert_eq!(
        metrics,
        [Some(7.0), Some(4.0), Some(11.0), Some(3.0), Some(3.0), None]
    );
    let lost = experiments.iter().filter_map(|row| row["ref"].as_str());
    assert_eq!(
        Vec::from_iter(lost.map(|name| project.git(&["show", &format!("{name}:cost.txt")]))),
        ["7", "11", "3"]
    );
    assert_no_worktree_is_left(&project);

    project
        .clk(&["replay", "last", "--into", "../rebuilt"])
        .exits(0);
    assert_eq!(
        project.git(&["-C", "../rebuilt", "rev-parse", "HEAD"]),
        project.git(&["rev-parse", "HEAD"])
    );
}

#[test]
fn candidates_take_their_providers_in_turn_and_may_be_measured_together() {
    let project = with_candidates();
    let endpoint = format!("providers.other.endpoint={}", project.model.url("/v1"));
    // The measurements of the first two candidates wait for each other.
    let metric = "me=${PWD##*/}; marks=$PROJECT_ROOT/..; touch $marks/$me; \
                  until test $me != ralph-1-a.1 -o -e $marks/ralph-1-b.1; do sleep 0.02; done; \
                  until test $me != ralph-1-b.1 -o -e $marks/ralph-1-a.1; do sleep 0.02; done; \
                  cat cost.txt";
    let settings = [
        "providers.other.type=openai",
        &endpoint,
        "providers.other.model=rival",
        "loops.providers=openai,other",
        "metric.concurrent=true",
    ];
    let flags = settings
        .into_iter()
        .flat_map(|setting| ["--set", setting])
        .chain(["--metric", metric]);
    let ended = project.clk(&Vec::from_iter(
        THREE_CANDIDATES.iter().copied().chain(flags),
    ));
    ended.exits(0);
    let metas = project
        .files(".clk/runs")
        .into_iter()
        .filter(|(path, _)| path.ends_with("meta.json"));
    for meta in metas.map(|(_, meta)| serde_json::from_slice::<Value>(&meta).unwrap()) {
        let is_second = meta["stage_id"].as_str().unwrap().ends_with("-b");
        assert_eq!(meta["model"], if is_second { "rival" } else { "scripted" });
    }
    assert_eq!(project.committed("cost.txt"), "3");
}

#[test]
fn a_stopped_run_keeps_its_worktrees_and_one_that_was_deleted_comes_back() {
    let project = Project::with(&[("list.txt", LIST)]);
    project
        .model
        .replies([append("list.txt", "seven") + &run(&once_landed("go")) + DONE]);
    let running = project.start(&project.one_stage(IN_WORKTREES));
    wait_until("the command", || {
        project.has(".clk/logs/session.log")
            && project
                .text(".clk/logs/session.log")
                .contains("running the")
    });
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 2);
    assert_eq!(project.status(), "");
    std::fs::remove_dir_all(project.root.join(WORKTREES)).unwrap();
    project.put("go", "");
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.text("list.txt"), format!("{LIST}seven\n"));
    assert_no_worktree_is_left(&project);
}

/// Set-up, a merge, a conflict, the owner's unsaved edit and a stage that fails; then an iteration
/// with two candidates.
fn story() -> (Project, Vec<&'static str>) {
    let project = Project::with(&[("list.txt", LIST), ("cost.txt", "9\n")]).sandbox("off");
    project.put("list.txt", LIST.replace("one", "mine"));
    project.model.script(|call| match &*call.stage {
        "cast" => {
            role("clerk", "You count.")
                + &plan(json!([
                    stage("first", "true"),
                    stage("second", "test -s list.txt")
                ]))
        }
        "first" => append("list.txt", "seven") + &write("first.txt", "here"),
        "second" if call.prompt.contains("conflicts with one") => append("list.txt", "eight"),
        "second" => {
            append("list.txt", "eight")
                + &run(&format!(
                    "echo x >> stamps.txt; {}",
                    once_landed("first.txt")
                ))
                + DONE
        }
        "review" => ACCEPT.to_owned(),
        "ralph-1-a" => edit("cost.txt", "9", "7"),
        _ => edit("cost.txt", "9", "5"),
    });
    let measures = [
        "--validate",
        "test -s first.txt",
        "--metric",
        "cat cost.txt",
        "--minimize",
    ];
    let flags = [
        "--parallel",
        "2",
        "--max-iterations",
        "1",
        "--set",
        "workflow.setup=mkdir -p node_modules",
    ];
    (
        project,
        [&["run", "Count"], IN_WORKTREES, &measures, &flags].concat(),
    )
}

#[track_caller]
fn assert_story_is_whole(project: &Project) {
    let files = ["list.txt", "stamps.txt", "cost.txt"].map(|path| project.committed(path));
    assert_eq!(
        files,
        [&(LIST.replace("one", "mine") + "seven\neight"), "x", "5"]
    );
    assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "5");
    assert_eq!(project.status(), "");
    assert_eq!(outcomes(&project.events(), "replied").count(), 8);
    assert!(
        project
            .git(&["log", "--glob=refs/clk", "-p"])
            .contains("\n+7\n")
    );
    assert_no_worktree_is_left(project);
}

static POINTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let (project, args) = story();
    project.clk_with_fault("count:../points", &args).exits(0);
    assert_story_is_whole(&project);
    project
        .text("../points")
        .lines()
        .map(str::to_owned)
        .collect()
});

fn kill_where(is_wanted: impl Fn(usize, &str) -> bool) {
    let points: Vec<_> = (1..)
        .zip(&*POINTS)
        .filter(|(number, place)| is_wanted(*number, place))
        .collect();
    println!("{} crash points", points.len());
    each(points, |(number, _)| {
        let (project, args) = story();
        let ended = project.clk_with_fault(&format!("kill:{number}"), &args);
        // Batching varies, so a run may have fewer points than the last number.
        assert!(
            ended.code == KILLED || (ended.code == 0 && number * 10 > POINTS.len() * 8),
            "{}",
            ended.text()
        );
        project.clk(&args).exits(0);
        assert_story_is_whole(&project);
    });
}

#[test]
#[ignore = "takes minutes: cargo test --test e2e -- --ignored every_point"]
fn a_kill_at_every_point_changes_nothing() {
    kill_where(|_, _| true);
}

#[test]
fn a_kill_at_some_points_changes_nothing() {
    kill_where(|number, place| place == "worktree reset" || number % 40 == 0);
}
