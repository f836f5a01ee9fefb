//! `clk backlog accept`: what lands, how it reads, and what stays out.

use std::fs;

use serde_json::json;

use crate::rig::night::team;
use crate::rig::*;

fn accept(project: &Project, words: &[&str]) -> Ended {
    project.clk(&[&["backlog", "accept"], words].concat())
}

/// With items 1 and 2 ready, which have written a.txt and b.txt.
fn two_ready(gate_of_first: &str, flags_of_second: &[&str]) -> Project {
    let project = Project::for_night();
    project.add_gated("a", gate_of_first, &[]);
    project.add("b", flags_of_second);
    project.writes(&[("a.txt", "a"), ("b.txt", "b")]);
    project.night(&[]).exits(0);
    project
}

#[test]
fn what_lands_reads_as_the_owners_own_and_passes_their_hooks() {
    let project = Project::for_night();
    project.commit("fix: close the file");
    project.add_gated("two", "test -s a.txt && test -s b.txt", &[]);
    project.model.script(|call| match &*call.stage {
        "cast" => plan(json!([
            { "id": "a", "objective": "Add the first file. It must be short." },
            { "id": "b", "objective": "Do the rest.", "depends_on": ["a"] },
        ])),
        "a" => write("a.txt", "a"),
        "b" => format!(
            "COMMIT: feat(b): add the second file\nThe first was not enough.\n\n{}",
            write("b.txt", "b")
        ),
        "review" => format!("{ACCEPT}COMMIT: Add both files\nThey belong together.\n"),
        _ => team(call, String::new),
    });
    project.night(&[]).exits(0);
    let shown = project.clk(&["backlog", "show", "1", "--json"]).json();
    assert!(shown[0]["receipt"]["review"]["words"].is_null());

    project.put(
        ".git/hooks/commit-msg",
        "#!/bin/sh\necho no tabs >&2; exit 1\n",
    );
    project.shell("chmod +x .git/hooks/commit-msg");
    accept(&project, &["1"]).exits(1).says("no tabs");
    assert_eq!(project.standing(), "ready");

    project.put(
        ".git/hooks/commit-msg",
        "#!/bin/sh\nprintf '\\nHooked: yes\\n' >> \"$1\"\n",
    );
    project.shell("cp -a . ../squashed");
    project.put("mine.txt", "unsaved\n");
    project.put("staged.txt", "staged\n");
    project.git(&["add", "staged.txt"]);
    accept(&project, &["1"]).exits(0).says("2 commits");
    assert_eq!(
        project.git(&["log", "-2", "--format=%B"]),
        "feat(b): add the second file\n\nThe first was not enough.\n\nHooked: yes\n\n\
         feat: add the first file\n\nAdd the first file. It must be short.\n\nHooked: yes"
    );
    assert_eq!(project.status(), " M mine.txt\nA  staged.txt");

    project
        .clk(&["-C", "../squashed", "backlog", "accept", "1", "--squash"])
        .exits(0);
    assert_eq!(
        project.git(&["-C", "../squashed", "log", "-2", "--format=%s"]),
        "feat: add both files\nfix: close the file"
    );
}

#[test]
fn the_owners_signing_signs_what_lands() {
    let project = two_ready("test -s a.txt", &[]);
    project.put("../sign", "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\\nmock\\n-----END PGP SIGNATURE-----\\n'");
    project.shell(
        "chmod +x ../sign; git config commit.gpgsign true; git config gpg.program \"$PWD/../sign\"",
    );
    accept(&project, &["1"]).exits(0);
    assert!(
        project
            .git(&["cat-file", "commit", "HEAD"])
            .contains("gpgsig")
    );
}

#[test]
fn one_that_breaks_an_earlier_acceptance_stays_out_and_is_built_again() {
    let project = two_ready("test -s a.txt && ! grep -qx b b.txt", &[]);
    accept(&project, &["1"]).exits(0);
    accept(&project, &["2"]).exits(1).says("it breaks item 1");
    assert_eq!(
        (project.standing(), project.tracked()),
        (
            "accepted waiting".into(),
            vec!["a.txt".into(), "mine.txt".to_owned()]
        )
    );

    project.writes(&[("", ""), ("b.txt", "mended")]);
    project.night(&[]).exits(0);
    let prompt = project
        .model
        .calls()
        .into_iter()
        .rfind(|call| call.agent == "engineer")
        .unwrap()
        .prompt;
    assert!(
        prompt.contains("it breaks item 1") && prompt.contains("\n+b\n"),
        "{prompt}"
    );
    accept(&project, &["2"]).exits(0);
    assert_eq!(
        (project.text("b.txt"), project.worktree_count()),
        ("mended\n".into(), 0)
    );
}

#[test]
fn the_owner_can_overrule_an_accepted_items_checks() {
    let project = two_ready("test -s a.txt && test ! -e b.txt", &[]);
    accept(&project, &["1", "2"]).exits(1);
    accept(&project, &["2", "--despite", "1"]).exits(0);
}

#[test]
fn a_conflict_keeps_an_item_out_with_those_built_on_it() {
    let project = two_ready("test -s a.txt", &["--after", "1"]);
    accept(&project, &["2"]).exits(2).says("is built on item 1");
    project.put("a.txt", "the owner's\n");
    accept(&project, &["1"])
        .exits(1)
        .says("stays out, and ready");
    assert_eq!(
        (project.text("a.txt"), project.standing()),
        ("the owner's\n".into(), "ready ready".into())
    );
    project.commit("Add my own");
    accept(&project, &["2", "1"])
        .exits(1)
        .says("conflicts with the branch in a.txt")
        .says("since item 1 does");
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Add my own");
}

#[test]
fn an_item_that_is_built_again_keeps_all_that_the_owner_has_required() {
    let project = Project::for_night();
    project.add("a", &[]);
    project.model.script(|call| match &*call.agent {
        "qa" if call.stage != "review" => {
            let judged = (2..7).map(|id| format!("JUDGED: R{id} only a reader can tell\n"));
            String::from_iter(judged) + "CHECK: R1 grep -q -e build -e rework a.txt\n"
        }
        _ => team(call, || {
            write("a.txt", &call.stage) + &write("b.txt", "B") + DONE
        }),
    });
    let redo = |words: &str| project.clk(&["backlog", "redo", "1", words]).exits(0);
    project.night(&[]).exits(0);
    redo("REQUIREMENT: Be loud\nREQUIREMENT: Be brief\nREQUIREMENT: Be kind\nGo on.");
    redo("WITHDRAW: R2\nCHECK: R3 test -s b.txt");
    project.night(&[]).exits(0);
    project.put("a.txt", "the owner's\n");
    project.commit("Add my own");
    accept(&project, &["1"]).exits(1).says("conflicts");
    redo("REQUIREMENT: Be slow\nREQUIREMENT: Be exact");
    redo("WITHDRAW: R4 R5");
    project.night(&[]).exits(0);

    let shown = project.clk(&["replay", "1"]).exits(0);
    let listed = &project.items()[0]["requirements"];
    let ids = listed.as_array().unwrap().iter().map(|known| &known["id"]);
    assert_eq!(Vec::from_iter(ids), ["R1", "R3", "R6"]);
    shown.says("Be exact").says("test -s b.txt");
    let last = project.model.calls().pop().unwrap();
    assert!(last.prompt.contains("has since withdrawn this: Be loud"));
}

#[test]
fn the_owners_check_stays_with_its_requirement_when_a_new_chief_numbers_them_otherwise() {
    let project = Project::for_night();
    project.add("a", &[]);
    let chief_lists = |list: &'static str| {
        project.model.script(move |call| match &*call.agent {
            "chief" => list.to_owned() + &team(call, String::new),
            "qa" if call.stage != "review" => {
                String::from_iter((1..6).map(|id| format!("JUDGED: R{id} a reader can tell\n")))
            }
            _ => team(call, || {
                write("a.txt", "A") + &write("b.txt", "B") + &write("c.txt", &call.stage) + DONE
            }),
        });
    };
    chief_lists("REQUIREMENT: R1 Has a\nREQUIREMENT: R2 Has b\n");
    project.night(&[]).exits(0);
    let words = "CHECK: R1 test -s a.txt\nCHECK: R2 test -s b.txt";
    project.clk(&["backlog", "redo", "1", words]).exits(0);
    project.night(&[]).exits(0);
    project.put("c.txt", "the owner's\n");
    project.commit("Add my own");
    accept(&project, &["1"]).exits(1).says("conflicts");
    chief_lists("REQUIREMENT: R1 Has a\nREQUIREMENT: R2 Is tidy\n");
    project.night(&[]).exits(0);

    let shown = project.clk(&["backlog", "show", "1", "--json"]).json();
    let receipt = &shown[0]["receipt"];
    let listed = receipt["requirements"].as_array().unwrap().iter();
    let checked = listed.map(|known| json!([known["text"], known["checks"][0]["command"]]));
    assert_eq!(
        json!(Vec::from_iter(checked)),
        json!([
            ["Has a", "test -s a.txt"],
            ["Is tidy", null],
            ["Has b", "test -s b.txt"]
        ])
    );
}

#[test]
fn a_requirement_outlasts_a_run_that_is_replaced_before_it_has_listed_any() {
    let project = two_ready("test -s a.txt", &["--after", "1"]);
    project.model.script(|call| {
        let path = if call.item == "1" { "a.txt" } else { "b.txt" };
        team(call, || write(path, &call.stage) + DONE)
    });
    let backlog = |words: &[&str]| project.clk(&[&["backlog"], words].concat()).exits(0);
    backlog(&["redo", "2", "Be brief"]);
    project.night(&[]);
    backlog(&["redo", "1", "Be kind"]);
    project.night(&[]);
    backlog(&["redo", "2"]);
    // This budget does not even pay for the chief's plan.
    project.night(&["--new", "--max-tokens", "10"]).exits(3);
    backlog(&["reject", "1"]);
    backlog(&["redo", "2"]);
    project.night(&["--new"]);
    let events = project.clk(&["replay", "2", "--json"]).exits(0).json();
    let mut added = of_kind(&events, "requirement_added");
    assert!(added.any(|event| event.to_string().contains("Be brief")));
}

#[test]
fn verify_and_the_html_report_say_that_the_owners_commit_on_an_items_branch_is_unchecked() {
    let project = two_ready("test -s a.txt", &[]);
    let untouched = project.clk(&["verify", "1"]).exits(0);
    assert!(!untouched.text().contains("the receipt is of"));

    project.git(&["switch", "-q", &project.branch_of(1)]);
    project.put("extra.txt", "mine\n");
    project.commit("Add more");
    project
        .clk(&["verify", "1"])
        .says("where the item's branch is now");
    project
        .clk(&["replay", "1", "--html", "page.html"])
        .exits(0);
    let page = project.text("page.html");
    assert!(page.contains("extra.txt") && page.contains("are not checked"));
}

#[test]
fn a_suite_that_breaks_on_the_merged_tree_keeps_an_item_out_and_an_old_failure_does_not() {
    let test = |name: &str, claim: &str| {
        format!(
            "import os, unittest\nclass T(unittest.TestCase):\n    def test_{name}(self): self.assertTrue({claim})\n"
        )
    };
    let project = Project::with(&[
        ("test_old.py", &test("old", "False")),
        ("test_fine.py", &test("fine", "True")),
    ]);
    for text in ["Write a.txt", "Write b.txt"] {
        project.clk(&["backlog", "add", text]).exits(0);
    }
    project.model.script(|call| {
        let file = if call.item == "1" { "a.txt" } else { "b.txt" };
        match &*call.stage {
            stage if stage.starts_with("specify") => format!("CHECK: R1 test -s {file}\n"),
            _ => team(call, || write(file, "x") + DONE),
        }
    });
    project.night(&[]).exits(0);
    project.put("test_new.py", test("new", "not os.path.exists('b.txt')"));
    project.commit("Forbid b");
    accept(&project, &["1", "2"]).exits(1).says("test_new");
    assert_eq!(project.standing(), "accepted waiting");
}

#[test]
fn a_rewritten_branch_gets_only_the_items_own_change_wherever_the_owner_is() {
    let project = two_ready("test -s a.txt", &[]);
    project.git(&["mv", "mine.txt", "renamed.txt"]);
    project.git(&["commit", "-q", "--amend", "-m", "Begin anew"]);
    project.git(&["switch", "-q", &project.branch_of(1)]);
    project.put("a.txt", "polished\n");
    project.commit("Polish a");
    accept(&project, &["1"]).exits(0);
    assert_eq!(
        project.git(&["log", "--format=%s", "main"]),
        "Polish a\nWrite a.txt\nBegin anew"
    );
    assert_eq!(
        project.git(&["ls-tree", "--name-only", "main"]),
        "a.txt\nrenamed.txt"
    );
}

#[test]
fn packages_that_an_item_installed_serve_its_checks_and_the_items_after_it() {
    let project = Project::with(&[(".gitignore", "node_modules\n")]);
    project.put("node_modules/old/index.js", "old");
    let needs = |name: &str| format!("test -s {name}.txt && test -s node_modules/new/index.js");
    project.add_gated("a", &needs("a"), &[]);
    project.add_gated("b", &needs("b"), &["--after", "1"]);
    project.model.script(|call| {
        // A package manager's work is no alteration of packages, and counts all the same.
let install = "npm() { :; }; npm install new; mkdir node_modules/new && echo new > node_modules/new/index.js && echo a > a.txt";
        team(call, || {
            run(if call.item == "1" {
                install
            } else {
                "echo b > b.txt"
            }) + DONE
        })
    });
    if sandboxes_with_views().is_empty() {
        return;
    }
    project.night(&[]).exits(0);
    accept(&project, &["1", "2"])
        .exits(0)
        .says("It installed packages");
    assert_eq!(
        (project.has("node_modules/new"), project.worktree_count()),
        (false, 0)
    );
}

#[test]
fn a_kill_at_any_point_of_an_accept_lands_the_item_once() {
    let ready = two_ready("test -s a.txt", &[]);
    let in_copy = |name: &str, fault: Option<String>| {
        let words = ["-C", name, "backlog", "accept", "1"];
        fault.map_or_else(
            || ready.clk(&words),
            |fault| ready.clk_with_fault(&fault, &words),
        )
    };
    ready.shell("cp -a . ../counted");
    let file = ready.home.join("points");
    in_copy("../counted", Some(format!("count:{}", file.display()))).exits(0);
    each(
        1..=fs::read_to_string(file).unwrap().lines().count(),
        |nth| {
            let copy = format!("../copy-{nth}");
            ready.shell(&format!("cp -a . {copy}"));
            in_copy(&copy, Some(format!("kill:{nth}"))).exits(KILLED);
            in_copy(&copy, None).exits(0);
            assert_eq!(
                ready.git(&["-C", &copy, "log", "--format=%s"]),
                "Write a.txt\nBegin"
            );
            assert_eq!(ready.git(&["-C", &copy, "status", "--porcelain"]), "");
            assert_eq!(
                ready
                    .git(&["-C", &copy, "worktree", "list"])
                    .lines()
                    .count(),
                1
            );
        },
    );
}
