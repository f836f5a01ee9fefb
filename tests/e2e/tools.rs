//! Models that call tools through their APIs.

use serde_json::{Value, json};

use crate::rig::services::{Api, Turn, calls, says};
use crate::rig::*;

const PICTURE: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn reading(path: &str) -> (&'static str, Value) {
    ("read", json!({ "path": path }))
}

fn writing(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({ "path": path, "content": content }))
}

fn running(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

/// The result of each call in the latest prompt that has any, with `!` before an error.
fn last_results(project: &Project) -> Vec<String> {
    let events = project.events();
    let prompts = outcomes(&events, "composed").map(|event| &event["data"]["outcome"]["composed"]);
    let results =
        prompts.filter_map(|prompt| prompt["messages"].as_array()?.last()?["results"].as_array());
    let shown = |result: &Value| {
        format!(
            "{}{}",
            if result["is_error"] == true { "!" } else { "" },
            result["text"].as_str().unwrap()
        )
    };
    results.last().unwrap().iter().map(shown).collect()
}

#[test]
fn each_api_gets_its_reasoning_back_and_an_answer_to_every_call() {
    each(Api::ALL, |api| {
        let edit = (
            "edit",
            json!({ "path": "a.txt", "old_string": "one", "new_string": "two" }),
        );
        let script = vec![
            calls([
                reading("a.txt"),
                running(&format!("echo {PICTURE} | base64 -d > $TMPDIR/shot.png")),
                reading("$TMPDIR/shot.png"),
            ]),
            calls([edit]),
            says("That should do."),
            says(&(write("b.txt", "b") + &read("b.txt"))),
            calls([("browse", json!({}))]),
            says(""),
        ];
        let (project, service) = api.serve(Project::with(&[("a.txt", "one\n")]), script);
        let stages = json!([{ "id": "s", "objective": "Work.", "validation": "cat b.txt" }]);
        let ended = project.clk(&project.workflow(stages.clone(), &[]));
        let requests = service.requests();
        ended.exits(0);
        assert_eq!(requests.len(), 6);
        assert!(
            requests[1].matches(PICTURE).count() == 3 && requests[1].contains("picture of 1 by 1")
        );
        assert!(requests[3].contains("The check `cat b.txt` failed"));
        assert!(requests[5].contains("there is no such tool"));
        assert_eq!(
            [project.committed("a.txt"), project.committed("b.txt")],
            ["two", "b"]
        );
        assert_eq!(project.tracked(), ["a.txt", "b.txt"]);
        project.assert_log_is_the_truth();

        let again = Project::with(&[("a.txt", "one\n")]).set("CLK_PROVIDER", "replay");
        let again = again.set("CLK_REPLAY_LOG", project.log().to_str().unwrap());
        again.clk(&again.workflow(stages, &[])).exits(0);
        assert_eq!(
            again.git(&["rev-parse", "HEAD^{tree}"]),
            project.git(&["rev-parse", "HEAD^{tree}"])
        );
    });
}

#[test]
fn each_call_gets_its_own_result() {
    let turn = Turn {
        text: read("a.txt") + "DECISION: Go on.\n",
        ..calls([
            running("echo first"),
            writing("b.txt", "b"),
            writing("c.txt", "c"),
            reading("absent.txt"),
            running("echo never"),
        ])
    };
    let (project, _) = Api::Chat.serve(
        Project::with(&[("a.txt", "words\n")]),
        vec![turn, says("Done.")],
    );
    project.clk(&project.one_stage(&[])).exits(0);
    let results = last_results(&project);
    assert!(
        results[0].starts_with("`echo first` succeeded") && !results[0].contains("Changed"),
        "{results:?}"
    );
    assert_eq!(results[1..3], ["Changed b.txt, c.txt."; 2]);
    assert!(
        results[3].starts_with("!Rejected") && results[3].contains("absent.txt does not exist")
    );
    assert!(
        results[4].starts_with("!This call was not carried out.")
            && results[4].contains("File a.txt:\nwords")
    );
}

#[test]
fn a_turn_that_cannot_be_sent_back_begins_a_new_conversation() {
    each(Api::ALL, |api| {
        let script = vec![
            calls([writing("a.txt", "a")]),
            Turn {
                is_cut_off: true,
                ..calls([writing("half.txt", "half")])
            },
            Turn {
                thinking: format!("The key is {KEY}."),
                ..calls([running("echo it ran")])
            },
            says("Done."),
        ];
        let (project, service) = api.serve(Project::empty(), script);
        let ended = project.clk(&project.one_stage(&[]));
        let requests = service.requests();
        ended.exits(0);
        assert!(
            requests[2].contains("You have changed:\\na.txt") && requests[2].contains("cut off")
        );
        assert!(
            requests[3].contains("`echo it ran` passed") && !requests[3].contains("signature-")
        );
        assert_eq!(project.tracked(), ["a.txt"]);
        assert!(!json!(project.events()).to_string().contains(KEY));
    });
}

#[test]
fn a_full_conversation_begins_afresh_and_what_it_has_lost_must_be_read_again() {
    const FILES: usize = 9;
    let project = Project::empty();
    for number in 0..FILES {
        project.put(
            &format!("{number}.log"),
            format!("a line of file {number}\n").repeat(2000),
        );
    }
    let mut script =
        Vec::from_iter((0..FILES).map(|number| calls([reading(&format!("{number}.log"))])));
    script.extend([
        calls([writing("new.txt", "new")]),
        calls([writing("0.log", "short")]),
        says("Done."),
    ]);
    let (project, service) = Api::Anthropic.serve(project, script);
    project.clk(&project.one_stage(&[])).exits(0);
    let requests = service.requests();
    assert!(requests.iter().all(|request| request.len() < 240_000));
    assert!(
        requests
            .last()
            .unwrap()
            .contains("You have read:\\n0.log, 1.log")
    );
    assert!(last_results(&project)[0].starts_with("!Rejected"));
    assert_eq!(project.text("0.log").lines().count(), 2000);
}

#[test]
fn after_a_kill_no_finished_call_is_carried_out_again() {
    let waits = "test -e $HOME/onward || { touch began; sleep 600; }";
    let script = vec![
        calls([running("echo once >> count.txt")]),
        calls([running(waits)]),
        says("Done."),
    ];
    let (project, service) = Api::Gemini.serve(Project::with(&[("a.txt", "a\n")]), script);
    let running = project.start(&project.one_stage(&[]));
    project.wait_for_file("began");
    running.signal(rustix::process::Signal::KILL);
    running.wait().exits(KILLED);
    project.put("../home/onward", "");
    project.clk(&["resume"]).exits(0);
    assert_eq!(
        (project.committed("count.txt"), service.requests().len()),
        ("once".to_owned(), 3)
    );
}

#[test]
fn a_call_that_ollama_took_for_text_is_carried_out() {
    let call = json!({ "name": "write", "arguments": { "path": "a.txt", "content": "a" } });
    let script = vec![says(&call.to_string()), says("Done.")];
    let (project, service) = Api::Ollama.serve(Project::empty(), script);
    project.clk(&project.one_stage(&[])).exits(0);
    assert_eq!(
        (project.committed("a.txt"), service.requests().len()),
        ("a".into(), 2)
    );
}

#[test]
fn calls_that_bring_nothing_new_are_a_loop() {
    let script = vec![calls([reading("a.txt")])];
    let (project, service) = Api::Responses.serve(Project::with(&[("a.txt", "a\n")]), script);
    project
        .clk(&project.one_stage(&[]))
        .exits(3)
        .says("Loop detected");
    assert!(service.requests().len() <= 12);
}

#[test]
fn an_exchange_with_tools_gets_three_times_the_turns() {
    let script = ('a'..='z').map(|letter| calls([writing("a.txt", &letter.to_string())]));
    let (project, service) = Api::Chat.serve(Project::empty(), script.collect());
    project
        .clk(&project.one_stage(&["--set", "watchdog.max_turns=2"]))
        .exits(3)
        .says("6 turns");
    assert!(service.requests().len() < 12);
}

#[test]
fn a_roles_effort_reaches_each_api_in_its_own_words() {
    let words = [
        r#""thinking":{"type":"adaptive"},"output_config":{"effort":"low"}"#,
        r#""reasoning_effort":"low""#,
        r#""reasoning":{"effort":"low"}"#,
        r#""thinkingConfig":{"thinkingLevel":"low"}"#,
        r#""think":true"#,
    ];
    each(Api::ALL.into_iter().zip(words), |(api, words)| {
        let (project, service) = api.serve(Project::empty(), vec![says(&write("a", "a"))]);
        project.put(
            ".clk/config/agents.json",
            r#"{"agents": {"engineer": {"effort": "low"}}}"#,
        );
        project
            .clk(&project.one_stage(&["--set", "providers.strict.effort=off"]))
            .exits(0);
        assert!(service.requests()[0].contains(words));
        assert!(
            project
                .text(".clk/config/agents.json")
                .contains(r#""effort": "low""#)
        );
    });
}

#[test]
fn a_whole_run_is_planned_specified_built_and_reviewed_with_tools() {
    let script = vec![
        calls([reading("a.txt")]),
        says(&("REQUIREMENT: R1 b.txt says b\n".to_owned() + &plan(chain(1)))),
        calls([writing("tests/check.sh", "grep -qx b b.txt")]),
        says("CHECK: R1 sh tests/check.sh"),
        calls([writing("b.txt", "b")]),
        says("I added this:\n```diff\n+b\n```"),
        calls([writing("b.txt", "mine")]),
        says(ACCEPT),
    ];
    let (project, service) = Api::Anthropic.serve(Project::with(&[("a.txt", "a\n")]), script);
    project
        .clk(&["run", "Make b.txt", "--max-iterations", "0"])
        .exits(0);
    assert_eq!(
        (project.statuses(), service.requests().len()),
        ("proven".to_owned(), 8)
    );
    assert!(last_results(&project)[0].contains("this task does not change files"));
}
