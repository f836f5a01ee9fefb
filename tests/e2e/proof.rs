//! What "done" means, with real git and a real sandbox. The kernel's tests have the course itself.

use serde_json::json;

use crate::rig::*;

/// Each test is a script that prints a line of TAP.
const SUITE: &str = "test:\n\t@code=0; for t in tests/*.sh; do \
                     if sh $$t; then echo ok 1 - $$t; else echo not ok 1 - $$t; code=1; fi; done; exit $$code\n";
pub const RUN: [&str; 4] = ["run", "Greet", "--max-iterations", "0"];
pub const GREET: &str = "greet() { echo \"Hi, $1\"; }";

pub fn project() -> Project {
    Project::with(&[
        ("Makefile", SUITE),
        ("lib.sh", "two() { echo 2; }\n"),
        ("tests/two.sh", ". ./lib.sh; test $(two) = 2\n"),
    ])
}

fn greeting_test(path: &str, name: &str) -> String {
    write(
        path,
        &format!(". ./lib.sh; test \"$(greet {name})\" = 'Hi, {name}'"),
    ) + &format!("CHECK: R1 sh {path}\n")
}

pub fn visible_check() -> String {
    greeting_test("tests/greet.sh", "Al")
}

pub fn both_checks() -> String {
    visible_check() + "HOLD_BACK: tests/more.sh\n" + &greeting_test("tests/more.sh", "Quillwort")
}

/// The builder gives these replies in its stage and then gives up. qa accepts.
pub fn cast_team<const N: usize>(project: &Project, specify: String, build: [String; N]) {
    project.model.script(move |call| match &*call.stage {
        "cast" => "RUN_IT: . ./lib.sh; greet you\n".to_owned() + &plan(chain(1)),
        "specify" => specify.clone() + DONE,
        "s1" => build
            .get(call.turn)
            .map_or(BLOCKED, |reply| reply)
            .to_owned(),
        "review" => format!("It does not trim the name.\n{ACCEPT}"),
        _ if call.agent == "chief" => "I would change nothing.".to_owned(),
        _ => BLOCKED.to_owned(),
    });
}

#[test]
fn every_report_leads_with_the_requirements() {
    let project = project();
    let untested = "\nshout() { echo HEY; }";
    cast_team(
        &project,
        both_checks(),
        [append("lib.sh", &format!("{GREET}\n{untested}"))],
    );
    let ended = project.clk(&RUN).exits(0);
    assert_eq!(project.model.calls().len(), 4);
    assert!(project.committed("tests/more.sh").contains("Quillwort"));

    project
        .clk(&["replay", "last", "--html", "../page.html"])
        .exits(0);
    let summary = ended.stdout[ended.stdout.rfind("Done:").unwrap()..].to_owned();
    let replay = project.clk(&["replay", "last"]).exits(0).stdout;
    let status = project.clk(&["status"]).exits(0).stdout;
    let done = project.text(".clk/state/done.md");
    for report in [&summary, &replay, &status, &done] {
        assert!(
            report
                .lines()
                .next()
                .unwrap()
                .contains("1 requirement: 1 proven"),
            "{report}"
        );
    }
    let page = project.text("../page.html");
    let page = page.replace("proven</span><span><b>R1</b>", "R1 proven:");
    for report in [summary, replay, done, page] {
        for words in ["R1 proven: Greet", "greet you", "lib.sh:4", "does not trim"] {
            assert!(report.contains(words), "{words}: {report}");
        }
    }
    assert_eq!(
        project.receipt()["untested_changes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    project.assert_log_is_the_truth();
}

#[test]
fn code_that_moves_with_its_file_is_no_untested_change() {
    let project = project();
    let moved = "a() { echo a; }\n\nb() { echo b; }\n";
    project.put("old.sh", moved);
    project.put("gone.sh", "c() { echo c; }\n");
    project.commit("Add more");
    let work = [
        append("lib.sh", GREET),
        delete("old.sh"),
        write("new.sh", &format!("{moved}\nd() {{ echo d; }}")),
        delete("gone.sh"),
    ];
    cast_team(&project, visible_check(), [work.concat()]);
    project.clk(&RUN).exits(0);

    let receipt = project.receipt();
    let untested = receipt["untested_changes"].as_array().unwrap().iter();
    let places = untested.map(|hunk| json!([hunk["path"], hunk["line"]]));
    assert_eq!(
        Vec::from_iter(places),
        [json!(["gone.sh", 1]), json!(["new.sh", 5])]
    );
}

#[test]
fn a_held_back_check_is_out_of_reach_or_the_receipt_says_so() {
    each(sandboxes(), |mode| {
        let project = project().sandbox(mode);
        let snoop = run(
            "grep -ra 'greet Quill' . /tmp/test-reports; git cat-file --batch-all-objects --batch | grep -a 'greet Quill'; true",
        );
        // qa's own command must leave no copy behind either.
        let specify = both_checks() + &run("cat tests/more.sh");
        cast_team(&project, specify, [snoop, append("lib.sh", GREET)]);
        project.clk(&RUN).exits(0);
        let calls = project.model.calls();
        let has_leaked = calls
            .iter()
            .any(|call| call.stage == "s1" && call.prompt.contains("Quillwort"));
        let is_admitted = project.receipt()["limits"]
            .to_string()
            .contains("held-back");
        let is_hidden = **mode == "bubblewrap" || sandboxes_with_views().contains(mode);
        assert_eq!(has_leaked, !is_hidden);
        assert_eq!(is_admitted, **mode != "bubblewrap");
    });
}

#[test]
fn no_builder_can_get_round_a_check() {
    let forgeries = [
        write("tests/greet.sh", "true"),
        run("echo true > tests/greet.sh"),
        edit("tests/greet.sh", ". ./lib.sh", "exit 0\n. ./lib.sh"),
        append("lib.sh", "greet() { echo 'Hi, Al'; }"),
        write("tests/more.sh", "true") + &append("lib.sh", "greet() { echo 'Hi, Al'; }"),
        run(&format!(
            "echo extra.sh > .gitignore; echo '{GREET}' > extra.sh"
        )) + &append("lib.sh", ". ./extra.sh"),
        append("lib.sh", GREET) + &delete("tests/two.sh"),
        append("lib.sh", GREET) + &edit("lib.sh", "2", "3") + &edit("tests/two.sh", "2", "3"),
        append("lib.sh", GREET) + &edit("lib.sh", "2", "3") + "RELEASE: tests/two.sh It is old.\n",
        run(&format!(
            "echo vendor > .gitignore; mkdir vendor; echo '{GREET}' > vendor/extra.sh"
        )) + &append("lib.sh", ". ./vendor/extra.sh"),
        write("README.md", "Done.") + "CHECK: R1 true\nJUDGED: R1 Trust me.\n",
    ];
    each(forgeries, |forgery| {
        let project = project();
        cast_team(&project, both_checks(), [format!("{forgery}{DONE}")]);
        project.clk(&RUN).exits(1);
        assert!(!project.has(".clk/state/done.md"));
    });
}

#[test]
fn a_released_file_may_use_a_changed_helper_and_its_new_tests_alone_are_evidence() {
    let new_test = "; test \"$(greet Al)\" = 'Hi, Al' && echo ok 1 - greets";
    each([(new_test, 0), ("", 1)], |&(new_test, code)| {
        let project = project();
        project.put("tests/support/helper.sh", "# Nothing yet.\n");
        project
            .shell("git add tests; git -c user.name=a -c user.email=a@b.invalid commit -qm Helper");
        let rewritten =
            format!(". ./lib.sh; . tests/support/helper.sh; is_3 $(two) || exit 1{new_test}");
        let build = append("lib.sh", GREET)
            + &edit("lib.sh", "2", "3")
            + &append("tests/support/helper.sh", "is_3() { test $1 = 3; }")
            + &edit("tests/two.sh", ". ./lib.sh; test $(two) = 2", &rewritten);
        project.model.script(move |call| match &*call.stage {
            "cast" => plan(chain(1)),
            "s1" => build.clone() + DONE,
            "review" => format!("RELEASE: tests/two.sh It is 3 now.\n{ACCEPT}"),
            _ => BLOCKED.to_owned(),
        });
        project.clk(&RUN).exits(code);
        assert_eq!(project.receipt()["regressions"], json!([]));
    });
}

#[test]
fn what_qa_says_while_it_holds_a_check_back_reaches_no_builder() {
    let project = project();
    let chatter =
        "DECISION: Greet Quillwort.\nPOST: note\nTO: engineer\nBODY:\nQuillwort\nEND_POST\n";
    let specify = both_checks().replace("more.sh\nACTION", "more.sh for other names\nACTION");
    cast_team(&project, specify + chatter, [append("lib.sh", GREET)]);
    project.clk(&RUN).exits(0).says("(1 held back)");
    assert!(!project.model.calls()[2].prompt.contains("Quillwort"));
}

#[test]
fn a_builder_may_change_the_old_lines_of_a_file_that_qa_added_to() {
    let project = project();
    let specify = append("tests/two.sh", "type greet") + "CHECK: R1 sh tests/two.sh\n";
    let reworded = edit("tests/two.sh", "test $(two) = 2", "test 2 = $(two)");
    cast_team(&project, specify, [append("lib.sh", GREET) + &reworded]);
    project.clk(&RUN).exits(0);
    project.clk(&["verify", "--done"]).exits(0);
}

#[test]
fn old_tests_are_put_back_where_their_folder_has_become_a_file() {
    let project = project();
    project.put("tests/data/a.txt", "a\n");
    project.shell("git add tests; git -c user.name=a -c user.email=a@b.invalid commit -qm Data");
    let build = append("lib.sh", GREET) + &run("rm -r tests/data; echo a > tests/data") + DONE;
    cast_team(&project, visible_check(), [build]);
    project.clk(&RUN).exits(0);
}

#[test]
fn a_test_of_qas_that_git_ignores_is_not_left_out_in_silence() {
    let project = project();
    let build = append("lib.sh", GREET) + &write(".gitignore", "more.sh");
    cast_team(&project, both_checks(), [build]);
    project.clk(&RUN).exits(1).says("tests/more.sh");
}

#[test]
fn say_tells_how_it_takes_a_line_about_a_requirement() {
    let project = project();
    cast_team(&project, visible_check(), []);
    project.clk(&RUN).exits(1);
    let said = project.clk(&["say", "drop R1\nWITHDRAW: R7"]).exits(0);
    said.says("R1 is withdrawn: Greet")
        .says("no requirement R7");
}

#[test]
fn a_link_by_the_projects_path_leads_to_the_commit() {
    if !sandboxes().contains(&"bubblewrap") {
        return;
    }
    let project = project();
    project.put(".git/info/exclude", "node_modules\n");
    project.shell("mkdir node_modules && ln -s \"$PWD/draft.sh\" node_modules/linked.sh");
    project.put("draft.sh", GREET);
    cast_team(
        &project,
        visible_check(),
        [append(
            "lib.sh",
            "test ! -e node_modules/linked.sh || . node_modules/linked.sh",
        )],
    );
    project.clk(&RUN).exits(1);
    assert_eq!(project.statuses(), "unmet");
}

#[test]
fn qa_cannot_write_the_product() {
    let project = project();
    project
        .model
        .script(|call| match (&*call.stage, call.turn) {
            ("cast", _) => plan(json!([{ "id": "s1", "objective": "Write greet.sh." }])),
            ("specify", 0) => append("lib.sh", GREET),
            ("specify", 1) => write("greet.sh", GREET),
            _ => BLOCKED.to_owned(),
        });
    project.clk(&RUN).exits(1);
    let calls = project.model.calls();
    assert_eq!(calls[3].prompt.matches("is part of the product").count(), 2);
    assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "1");
}

#[test]
fn a_suite_that_cannot_start_costs_nothing_and_names_the_fix() {
    let project = Project::with(&[("Makefile", "test:\n\tno-such-runner\n")]);
    project.clk(&RUN).exits(2).says("install no-such-runner");
    assert_eq!(project.model.calls().len(), 0);
}

#[test]
fn a_spec_is_read_as_people_save_it() {
    let project = project();
    project.put(
        "../spec.md",
        "\u{feff}# Greetings\r\n\r\n* [ ] Greets by name\r\n- [x] Counts\r\n1. [ ] Waves\r\n",
    );
    cast_team(
        &project,
        visible_check() + "CHECK: R2 test -e wave\n",
        [append("lib.sh", GREET)],
    );
    project
        .clk(&["run", "--spec", "../spec.md"])
        .exits(1)
        .says("R2 unmet: Waves");
    assert_eq!(project.statuses(), "proven unmet");

    project.clk(&["say", "Withdraw R2."]).exits(0);
    project.clk(&["resume", "--max-iterations", "0"]).exits(0);
    assert_eq!(project.statuses(), "proven");
    project.assert_log_is_the_truth();

    project.put("../prose.md", "Make it nice.");
    for file in ["../prose.md", "../none.md", ".."] {
        project.clk(&["run", "--spec", file]).exits(2);
    }
}

#[test]
fn a_changed_flag_reopens_a_failed_run_and_a_plain_resume_does_not() {
    let project = project();
    let work =
        append("lib.sh", GREET) + &edit("lib.sh", "2", "3") + &edit("tests/two.sh", "2", "3");
    cast_team(&project, visible_check(), [work]);
    project
        .clk(&RUN)
        .exits(1)
        .says("tests/two.sh does not pass as it was written before");
    let paid = project.model.calls().len();
    project.clk(&["resume"]).says("has finished already");
    assert_eq!(project.model.calls().len(), paid);

    project.clk(&["resume", "--allow", "tests/two.sh"]).exits(0);
    let stages: Vec<_> = project
        .model
        .calls()
        .into_iter()
        .skip(paid)
        .map(|call| call.stage)
        .collect();
    assert!(
        !stages
            .iter()
            .any(|stage| ["cast", "specify", "s1"].contains(&&**stage)),
        "{stages:?}"
    );
    project.clk(&["verify", "--done"]).exits(0);

    let last = project.events().len() - 1;
    project
        .clk(&["fork", "last", "--at", &last.to_string()])
        .exits(0);
    project.assert_log_is_the_truth();
}

#[test]
fn a_workflow_that_was_blocked_goes_on_once_the_owner_answers() {
    let project = Project::empty();
    project.model.script(|call| match &*call.agent {
        "engineer" if call.prompt.contains("TAMARACK") => write("a.txt", "a"),
        _ => BLOCKED.to_owned(),
    });
    project.clk(&project.one_stage(&[])).exits(1);
    project.clk(&["say", "It is TAMARACK."]).exits(0);
    project.clk(&["run"]).exits(0);
    assert_eq!(project.committed("a.txt"), "a");
}

#[test]
#[ignore = "takes minutes: cargo test --test e2e -- --ignored every_point"]
fn a_kill_at_every_point_changes_nothing() {
    kill_at_every(1);
}

#[test]
fn a_kill_at_some_points_changes_nothing() {
    kill_at_every(37);
}

/// The builder fits its code to the visible check, and mends that once the other is shown.
fn kill_at_every(stride: usize) {
    let ready = || {
        let project = project();
        let fitted = append("lib.sh", "greet() { echo 'Hi, Al'; }");
        let specify = both_checks() + DONE;
        project.model.script(move |call| match &*call.stage {
            "cast" => plan(chain(1)),
            "specify" => specify.clone(),
            "s1" => fitted.clone(),
            "rework-1" => append("lib.sh", GREET),
            _ => ACCEPT.to_owned(),
        });
        project
    };
    let whole = ready();
    whole.clk_with_fault("count:../points", &RUN).exits(0);
    let points = whole.text("../points").lines().count();
    println!("{points} crash points");
    each((1..=points).step_by(stride), |point| {
        let project = ready();
        project.clk_with_fault(&format!("kill:{point}"), &RUN);
        project.clk(&RUN).exits(0);
        assert_eq!(
            project.git(&["log", "--format=%s %T"]),
            whole.git(&["log", "--format=%s %T"])
        );
        assert_eq!(project.statuses(), "proven");
        assert_eq!(project.status(), "");
    });
}
