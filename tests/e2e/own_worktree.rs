//! `clk run --worktree`: a run beside an owner who keeps their checkout.

use serde_json::json;

use crate::rig::night::team;
use crate::rig::*;

fn in_worktree<'a>(project: &Project, flags: &[&'a str]) -> Vec<&'a str> {
    project.one_stage(&[&["--worktree"], flags].concat())
}

fn on_runs_branch(project: &Project, path: &str) -> String {
    let branch = project.git(&["branch", "--list", "clk/*", "--format=%(refname)"]);
    project.git(&["show", &format!("{branch}:{path}")])
}

#[test]
fn the_owners_packages_work_and_nothing_done_to_them_reaches_the_owner() {
    each(sandboxes(), |mode| {
        let project = Project::with(&[(".gitignore", "node_modules\ndata.db\n"), ("a.txt", "a\n")])
            .sandbox(mode);
        project.put("node_modules/left/index.js", "left");
        project.put("node_modules/gone/index.js", "gone");
        project.put("data.db", "rows");
        project.put("a.txt", "unsaved\n");
        let before = (project.checkout(), project.files("node_modules"));
        let command = "cat node_modules/left/index.js data.db a.txt > seen.txt; git log -1 --format=%s >> seen.txt; \
                       echo more >> node_modules/left/index.js; rm -r node_modules/gone; echo more >> data.db";
        project.model.replies([run(command) + DONE]);
        project.clk(&in_worktree(&project, &[])).exits(0);

        assert_eq!(on_runs_branch(&project, "seen.txt"), "leftrowsa\nBegin");
        assert_eq!((project.checkout(), project.files("node_modules")), before);
        assert_eq!(
            (project.text("data.db"), project.worktree_count()),
            ("rows".into(), 0)
        );
    });
}

#[test]
fn what_names_the_owners_checkout_finds_the_runs_own_files() {
    each(sandboxes_with_views(), |mode| {
        let project =
            Project::with(&[("value.txt", "old\n"), (".gitignore", ".venv\n")]).sandbox(mode);
        let root = project.root.display();
        project.put(".venv/show", format!("cat {root}/value.txt"));
        let install = format!(
            "sh .venv/show > seen.txt && touch {root}/.venv/new && ! ls {root}/.git/clk/worktree-runs/*"
        );
        project
            .model
            .replies([write("value.txt", "new") + &run(&install) + DONE]);
        let stage =
            json!([{ "id": "s1", "objective": "Change it.", "validation": "test -e .venv/new" }]);
        project
            .clk(&project.workflow(
                stage,
                &["--worktree", "--validate", "sh .venv/show | grep new"],
            ))
            .exits(0);
        assert_eq!(on_runs_branch(&project, "seen.txt"), "new");
        assert!(!project.has(".venv/new") && project.text("value.txt") == "old\n");
    });
}

#[test]
fn several_are_live_beside_one_in_place_and_outlast_git_clean() {
    let project = Project::for_night();
    project.model.script(|_| SILENCE.to_owned());
    let apart = [1, 2].map(|_| project.start(&in_worktree(&project, &[])));
    wait_until("two calls", || project.model.calls().len() == 2);
    let in_place = project.start(&project.one_stage(&[]));
    wait_until("three calls", || project.model.calls().len() == 3);
    project.git(&["clean", "-qffdx"]);
    wait_until("its lock to be back", || project.has(".clk/lock"));

    project.clk(&["stop"]).exits(0);
    for running in apart.into_iter().chain([in_place]) {
        running.wait().exits(130);
    }
    let runs = project.clk(&["runs", "--json"]).exits(0).json();
    let first = runs[0]["run"].as_str().unwrap();
    project.clk(&["say", first, "Use YARROW."]).exits(0);
    project.model.script(|_| write("a.txt", "a"));
    project.clk(&["resume", first]).exits(0);
    assert!(
        project
            .model
            .calls()
            .last()
            .unwrap()
            .prompt
            .contains("YARROW")
    );
    assert_eq!(project.git(&["show", &format!("clk/{first}:a.txt")]), "a");
    project.clk(&["replay", first, "--verify"]).exits(0);

    project
        .clk(&["gc", "--keep", "0", "--unfinished", "--yes"])
        .exits(0);
    assert_eq!(
        (
            project.worktree_count(),
            project.clk(&["runs", "--json"]).json().len()
        ),
        (0, 0)
    );
}

#[test]
fn links_give_way_to_copies_when_a_run_goes_on_with_no_view() {
    let project = Project::with(&[(".gitignore", "data.db\n")]);
    project.put("data.db", "rows");
    project.model.script(|_| SILENCE.to_owned());
    let running = project.start(&in_worktree(&project, &[]));
    wait_until("the call", || !project.model.calls().is_empty());
    running.kill();
    project
        .model
        .script(|_| run("echo more >> data.db; touch a.txt") + DONE);
    project
        .clk(&["resume", "--set", "sandbox.mode=off"])
        .exits(0);
    assert_eq!(project.text("data.db"), "rows");
}

#[test]
fn the_set_up_prepares_it_and_one_that_fails_leaves_nothing() {
    let project = Project::with(&[(".gitignore", "made\n")]);
    project.model.replies([run("cp made a.txt") + DONE]);
    project
        .clk(&in_worktree(
            &project,
            &["--set", "workflow.setup=echo no luck; false"],
        ))
        .exits(2)
        .says("no luck");
    assert_eq!(
        (
            project.git(&["branch", "--list", "clk/*"]),
            project.worktree_count()
        ),
        (String::new(), 0)
    );
    project
        .clk(&in_worktree(
            &project,
            &["--set", "workflow.setup=echo ready > made"],
        ))
        .exits(0);
    assert_eq!(on_runs_branch(&project, "a.txt"), "ready");

    let bare = Project::empty();
    bare.clk(&["run", "--worktree", "An idea"])
        .exits(2)
        .says("needs a git repository");
}

#[test]
fn a_later_run_is_told_of_earlier_ones_wherever_they_worked() {
    let project = Project::for_night();
    let build = |idea: &str, flags: &[&str], name: &str| {
        let (gate, reply) = (format!("test -s {name}"), write(name, "x") + DONE);
        project
            .model
            .script(move |call| team(call, || format!("DECISION: Dates are in UTC.\n{reply}")));
        project
            .clk(
                &[
                    &["run", idea, "--validate", &gate, "--max-iterations", "0"],
                    flags,
                ]
                .concat(),
            )
            .exits(0);
    };
    build("Add a YARROW page", &["--worktree"], "a");
    project.clk(&["verify"]).exits(0);
    build("Add a TANSY page", &[], "b");
    build("Add a third page", &["--worktree"], "c");
    let calls = project.model.calls();
    let prompt = &calls
        .iter()
        .rfind(|call| call.stage == "cast")
        .unwrap()
        .prompt;
    for told in [
        "Idea: Add a YARROW page\nIt ended done",
        "Idea: Add a TANSY page",
        "Decided: Dates are in UTC.",
    ] {
        assert!(prompt.contains(told), "{told}: {prompt}");
    }
}
