//! What an agent is shown of a large repository, and the limits on size.

use serde_json::json;

use crate::rig::*;

/// For `ulimit`: 512 MiB of data.
const MEMORY_CAP: &str = "-d 524288";

#[test]
fn an_agent_gets_what_it_needs_of_ten_thousand_files_within_its_window() {
    const WINDOW: usize = 8192;
    let project = Project::empty().set("CLK_OPENAI_CONTEXT_TOKENS", &WINDOW.to_string());
    for n in 0..10_000 {
        let path = format!("pkg{}/part{n}.py", n / 100);
        project.put(&path, format!("def step_{}(): pass\n", n % 7));
    }
    project.put("AGENTS.md", "Indent with four spaces.\n");
    project.put(
        "pkg7/money.py",
        "def round_invoice_total(total):\n    return int(total)\n",
    );
    project.put("pkg93/hidden.py", "RATE = 'quillwort'\n");
    project.git(&["init", "-qb", "main"]);
    project.commit("Begin");
    project.model.replies([
        write("pkg93/hidden.py", "RATE = 0"),
        "ACTION: search\nPATTERN: RATE =\nEND_ACTION\n".to_owned(),
        edit(
            "pkg7/money.py",
            "return int(total)  ",
            "return round(total)",
        ),
    ]);
    let stage = serde_json::json!([{ "objective": "Invoice totals must be rounded, not cut." }]);
    project.clk(&project.workflow(stage, &[])).exits(0);

    let calls = project.model.calls();
    assert!(calls[0].prompt.contains("Indent with four spaces."));
    assert!(calls[0].prompt.contains("return int(total)"));
    assert!(!calls[0].prompt.contains("quillwort"));
    assert!(calls[2].prompt.contains("pkg93/hidden.py:1:"));
    for call in &calls {
        assert!(call.prompt.len() / 3 + call.max_tokens <= WINDOW);
        assert!(call.max_tokens >= 1024);
    }
    assert_eq!(
        project.git(&["diff", "--name-only", "main"]),
        "pkg7/money.py"
    );
    assert!(
        project
            .committed("pkg7/money.py")
            .ends_with("\n    return round(total)")
    );
}

#[test]
fn a_long_conversation_keeps_its_beginning_and_stays_within_the_window() {
    const WINDOW: usize = 20_000;
    let project = Project::empty().set("CLK_OPENAI_CONTEXT_TOKENS", &WINDOW.to_string());
    for (turn, letter) in ('a'..='l').enumerate() {
        let content = format!("a line of {letter}\n").repeat(1500);
        project.put(&format!("{turn}.txt"), content);
    }
    project.model.script(|call| {
        if call.turn < 12 {
            read(&format!("{}.txt", call.turn))
        } else {
            write("z", "z")
        }
    });
    project.clk(&project.one_stage(&[])).exits(0);
    let calls = project.model.calls();
    assert!(calls[12].prompt.contains("a line of l"));
    assert!(calls[12].prompt.contains("Take a step."));
    for call in &calls {
        assert!(call.prompt.len() / 3 + call.max_tokens <= WINDOW);
        assert_eq!(call.prompt[..3000], calls[0].prompt[..3000]);
    }
}

#[test]
fn a_workflow_that_is_too_large_is_refused_under_a_memory_cap() {
    let project = Project::with(&[]);
    let aliases = (1..12).map(|n| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(", ")
        )
    });
    let bomb = format!(
        "a0: &a0 [words]\n{}stages: *a11\n",
        String::from_iter(aliases)
    );
    for workflow in [
        bomb,
        format!("stages: {}", "[".repeat(200_000)),
        format!("name: {}", "x".repeat(5 << 20)),
    ] {
        project.put("../large.yaml", workflow);
        project
            .clk_limited(MEMORY_CAP, &["run", "--workflow", "../large.yaml"])
            .exits(2)
            .says("large.yaml");
    }
}

#[test]
fn an_idea_that_is_too_large_is_refused() {
    Project::with(&[])
        .clk(&["run", &"word ".repeat(21_000)])
        .exits(2)
        .says("100");
}

#[test]
fn a_reply_a_batch_or_a_file_that_is_too_large_is_refused_under_a_memory_cap() {
    let project = Project::with(&[]);
    let files = String::from_iter((0..26).map(|n| write(&n.to_string(), "x")));
    let huge = run("dd if=/dev/null of=huge bs=1048576 seek=4096") + &read("huge");
    project.model.replies([
        write("long", &"x".repeat(3 << 20)),
        files,
        huge,
        write("a.txt", "a"),
    ]);
    project
        .clk_limited(MEMORY_CAP, &project.one_stage(&[]))
        .exits(0)
        .says("2 MiB")
        .says("25")
        .says("16 MiB");
    assert_eq!(project.tracked(), ["a.txt"]);
}

#[test]
fn a_small_model_that_repeats_a_failing_reply_is_asked_afresh() {
    let project = Project::empty().set("CLK_OPENAI_CONTEXT_TOKENS", "8192");
    project.model.script(|call| match &*call.agent {
        "chief" => {
            role("engineer", "You build.")
                + &plan(serde_json::json!([{ "objective": "Write it." }]))
        }
        "qa" => ACCEPT.to_owned(),
        _ if call.turn == 0 || call.prompt.contains("WRONG") => write("a.txt", "WRONG"),
        _ => write("a.txt", "right"),
    });
    project
        .clk(&[
            "run",
            "Write a.txt",
            "--validate",
            "grep -q right a.txt",
            "--max-iterations",
            "0",
        ])
        .exits(0);
    let calls: Vec<_> = project
        .model
        .calls()
        .into_iter()
        .filter(|call| call.agent == "engineer")
        .collect();
    assert_eq!(calls.len(), 3);
    assert!(calls[2].prompt.starts_with(calls[0].prompt.trim_end()));
}

#[test]
fn a_small_model_may_drop_only_the_definitions_that_its_task_names() {
    let project = Project::with(&[("shapes.py", "def area(): pass\ndef girth(): pass\n")]);
    let project = project.set("CLK_OPENAI_CONTEXT_TOKENS", "8192");
    let forgetful = "def perimeter(): pass";
    let careful = "def area(): pass\ndef perimeter(): pass";
    project
        .model
        .replies([write("shapes.py", forgetful), write("shapes.py", careful)]);
    let stage = serde_json::json!([{ "objective": "Rename girth to perimeter." }]);
    project
        .clk(&project.workflow(stage, &[]))
        .exits(0)
        .says("leaves out area.");
    assert_eq!(project.committed("shapes.py"), careful);
}

#[test]
fn a_large_file_is_outlined_and_leaves_room_for_the_others() {
    let steps = (0..3000).map(|n| format!("def step_{n}(value):\n    return value + {n}\n"));
    let large = String::from_iter(steps) + "def refund_order(order):\n    return order.voucher\n";
    let project = Project::with(&[
        ("shop.py", &large),
        (
            "codes.py",
            "def expire(code):\n    # A voucher lasts a year.\n    return code\n",
        ),
        ("LICENSE", "Permission is granted."),
    ]);
    let search = "ACTION: search\nPATTERN: vouch.r\nPATH: c*.py\nEND_ACTION\n";
    project
        .model
        .replies([read("*.py") + search, read("shop.py")]);
    project
        .clk(&about("A refund keeps its voucher", project.one_stage(&[])))
        .exits(1);
    let calls = project.model.calls();
    let first = &calls[0].prompt;
    assert!(
        first.contains("6001: def refund_order(order)") && first.contains("lasts a year"),
        "{first}"
    );
    assert!(first.len() < 24_000 && !first.contains("Permission is granted"));
    assert!(
        calls[1].prompt.contains("matches 2 files")
            && calls[1].prompt.contains("found:\ncodes.py:2:")
    );
    assert!(
        !calls[1].prompt.contains("shop.py:6002") && calls[2].prompt.contains("Outline of shop.py")
    );
}

#[test]
fn qa_is_told_of_a_lock_file_in_one_line() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project.model.script(|call| match &*call.agent {
        "qa" => ACCEPT.to_owned(),
        _ => write("b.txt", "two") + &run("seq 1000 1999 > yarn.lock") + DONE,
    });
    let stages = json!([
        { "id": "build", "objective": "Work." },
        { "id": "look", "objective": "Review.", "agent": "qa", "depends_on": ["build"] },
    ]);
    project.clk(&project.workflow(stages, &[])).exits(0);
    let review = &project.model.calls()[1].prompt;
    assert!(review.contains("yarn.lock is generated: 1000 lines added") && review.contains("+two"));
    assert!(!review.contains("1500\n"));
}
