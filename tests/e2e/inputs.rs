//! Ordinary files, replies and set-ups, none of which may end in a damaged file or a surprise.

use std::fs;
use std::os::unix::fs::symlink;

use crate::rig::*;

const CSS: &str = "a { top: 1px }\nb { top: 2px }\n";

/// What an agent that replies so is told next.
fn told_after(project: &Project, reply: String) -> String {
    project.model.replies([reply]);
    project.clk(&project.one_stage(&[])).exits(1);
    project.model.calls()[1].prompt.clone()
}

#[test]
fn a_file_that_was_not_seen_in_full_cannot_be_overwritten() {
    let text = |lines: usize| {
        String::from_iter((0..lines).map(|n| format!("value_{n} = {n}  # one of many\n")))
    };
    let in_part = "ACTION: read\nPATH: big.py\nLINES: 1-3\nEND_ACTION\n".to_owned();
    let edited = edit("big.py", "value_7 =", "seven =") + &run("true");
    // The last fits in a read, and not in this model's prompt.
    let cases = [
        (3000, in_part),
        (3000, read("big.py")),
        (3000, edited),
        (1400, read("big.py")),
    ];
    each(cases, |(lines, first)| {
        let project =
            Project::with(&[("big.py", &text(*lines))]).set("CLK_OPENAI_CONTEXT_TOKENS", "20000");
        let overwrite = write("big.py", "value_0 = 1");
        project
            .model
            .replies([first.clone(), overwrite.clone(), overwrite]);
        project.clk(&project.one_stage(&[])).exits(1);
        assert!(
            project.model.calls()[3]
                .prompt
                .contains("not seen all of it")
        );
    });
}

#[test]
fn a_file_that_is_not_utf8_keeps_its_bytes() {
    let latin1 = &b"// Geb\xfchr\n$fee = 1;\n"[..];
    let utf16 = &b"f\0e\0e\0\r\0\n\0"[..];
    let replies = [
        write("f.txt", "$fee = 2;"),
        append("f.txt", "more"),
        edit("f.txt", "e", "x"),
    ];
    let cases = [latin1, utf16]
        .into_iter()
        .flat_map(|bytes| replies.clone().map(|reply| (bytes, reply)));
    each(cases, |(bytes, reply)| {
        let project = Project::with(&[]);
        project.put("f.txt", bytes);
        let told = told_after(&project, read("f.txt") + reply);
        assert!(told.contains("would damage it"), "{told}");
        assert_eq!(fs::read(project.root.join("f.txt")).unwrap(), *bytes);
    });
}

#[test]
fn an_edit_in_another_form_is_applied_where_it_is_plain() {
    let replies = [
        edit(
            "a.css",
            "a { top: 1px }",
            "a { top: 3px }\nOLD:\nb { top: 2px }\nNEW:\nb { top: 4px }",
        ),
        write(
            "a.css",
            "<<<<<<< SEARCH\na { top: 1px }\nb { top: 2px }\n=======\na { top: 3px }\nb { top: 4px }\n>>>>>>> REPLACE",
        ),
        write(
            "a.css",
            "```diff\n--- a/a.css\n+++ b/a.css\n@@ -1 +1 @@\n-a { top: 1px }\n+a { top: 3px }\n@@\n-b { top: 2px }\n+b { top: 4px }\n```",
        ),
    ];
    each(replies, |reply| {
        let project = Project::with(&[("a.css", CSS)]);
        project.model.replies([reply.clone()]);
        project.clk(&project.one_stage(&[])).exits(0);
        assert_eq!(project.text("a.css"), "a { top: 3px }\nb { top: 4px }\n");
    });
}

#[test]
fn any_other_goes_back_to_its_author() {
    let cases = [
        (
            edit("a.css", CSS, "/* ... existing code ... */\nc {}"),
            "stands in for code",
        ),
        (
            write("new.css", "/* ... rest of the file unchanged */"),
            "stands in for code",
        ),
        (edit("a.css", "1px", "3px\nOLD:\n2px"), "has no NEW"),
        (write("Here is the updated a.css", "c {}"), "is not a path"),
        (
            "```diff\n-a { top: 1px }\n+a { top: 3px }\n```\n".to_owned() + DONE,
            "outside an ACTION block",
        ),
        (write("node_modules/x/index.js", "1"), "installed package"),
    ];
    each(cases, |(reply, why)| {
        let project = Project::with(&[("a.css", CSS)]);
        let told = told_after(&project, reply.clone());
        assert!(told.contains(why), "{told}");
        assert_eq!(project.git(&["rev-list", "--all", "--count"]), "1");
    });
}

#[test]
fn a_move_keeps_bytes_and_permissions_and_overwrites_nothing() {
    let moving = |to: &str| format!("ACTION: move\nPATH: logo.bin\nTO: {to}\nEND_ACTION\n");
    let project = Project::with(&[("logo.bin", "\0\u{1}"), ("a.md", "One.\n")]);
    project.shell("chmod 600 logo.bin");
    project.model.replies([
        moving("a.md"),
        moving("art/logo.bin") + &append("a.md", "\nTwo."),
    ]);
    project.clk(&project.one_stage(&[])).exits(0);
    assert!(
        project.model.calls()[1]
            .prompt
            .contains("a.md already exists")
    );
    assert_eq!(project.tracked(), ["a.md", "art/logo.bin"]);
    assert_eq!(
        project.text("art/logo.bin") + &project.text("a.md"),
        "\0\u{1}One.\n\nTwo.\n"
    );
    project.shell("test -n \"$(find art/logo.bin -perm 600)\"");
}

#[test]
fn a_command_takes_bash_and_its_output_has_no_colours_or_passwords() {
    let project = Project::with(&[]).set("DEPLOY_TOKEN", "q7-deploy-x91-zz");
    project.git(&[
        "remote",
        "add",
        "origin",
        "https://bot:remote-pw-4417@git.invalid/app.git",
    ]);
    project.put(
        ".env",
        "DATABASE_URL=postgres://app:db-pw-5528@db.invalid/app\n",
    );
    let line = "printf '\\033[31m%s\\033[0m,' {1,2}{a,b}; echo ${#DEPLOY_TOKEN} $DEPLOY_TOKEN; git remote -v; cat .env";
    let told = told_after(&project, run(line));
    assert!(told.contains("1a,1b,2a,2b,16 [clk:redacted]"), "{told}");
    assert!(!told.contains("pw-4417") && !told.contains("pw-5528"));
}

#[test]
fn a_write_that_the_sandbox_refuses_gets_a_hint() {
    each(sandboxes().iter().filter(|mode| **mode != "off"), |mode| {
        let project = Project::with(&[("gradlew", "")]).sandbox(mode);
        let told = told_after(&project, run("touch ~/.gradle/caches/jar && mkdir ~/.tool"));
        assert!(told.contains("sandbox.writable"), "{told}");
        assert!(project.has("../home/.gradle/caches/jar"));
    });
}

#[test]
fn nested_linked_and_included_guidance_reaches_the_agent() {
    let filler: Vec<_> = (0..45).map(|n| format!("lib/{n}.py")).collect();
    let mut files: Vec<_> = filler.iter().map(|path| (&**path, "")).collect();
    files.extend([
        ("docs/rules.md", "Say HERON. See @docs/more.md"),
        ("docs/more.md", "Say IBIS."),
        ("web/AGENTS.md", "Say LARK."),
        ("web/src/x.js", "1"),
    ]);
    let project = Project::with(&files);
    symlink("docs/rules.md", project.root.join("AGENTS.md")).unwrap();
    project
        .model
        .replies([read("web/src/x.js"), read("web/src/x.js")]);
    project.clk(&project.one_stage(&[])).exits(1);
    let calls = project.model.calls();
    assert!(calls[0].prompt.contains("HERON") && calls[0].prompt.contains("IBIS"));
    assert_eq!(calls[2].prompt.matches("LARK").count(), 1);
}

#[test]
fn a_subfolder_works_in_its_repository_when_asked_and_hears_of_a_second_one() {
    let begin = || {
        let project = Project::with(&[("services/api/Makefile", "test:\n\ttest -f b.txt\n")]);
        project.model.replies([write("services/api/b.txt", "b")]);
        project.put("../flow.yaml", "stages: [{id: s, objective: Work.}]");
        project
    };
    let arguments = [
        "-C",
        "services/api",
        "run",
        "--workflow",
        "../../../flow.yaml",
    ];
    begin().clk(&arguments).says("inside the repository at");

    let project = begin();
    project
        .clk(&[&arguments[..], &["--in-repo"]].concat())
        .exits(0);
    assert_eq!(project.committed("services/api/b.txt"), "b");
    assert!(!project.has("services/api/.git") && !project.has("services/api/.clk"));
    assert!(
        project.model.calls()[0]
            .prompt
            .contains("in the folder services/api/")
    );
    project
        .clk(&["-C", "services/api", "status"])
        .exits(0)
        .says("done");
    let idea = [
        "-C",
        "services/api",
        "run",
        "--in-repo",
        "--max-iterations",
        "0",
        "Add c",
    ];
    project.clk(&idea).says("cd services/api && make test");
}

#[test]
fn where_every_file_looks_executable_commits_keep_their_modes() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project.shell("git config core.fileMode false; chmod +x a.txt");
    project.model.replies([append("a.txt", "two")]);
    project.clk(&project.one_stage(&[])).exits(0);
    assert!(project.git(&["ls-tree", "HEAD"]).starts_with("100644"));
    assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "2");
}

#[test]
fn a_repository_that_cannot_be_read_gets_a_way_round() {
    let sparse = "git sparse-checkout set --cone --sparse-index src";
    let cases = [
        ("git update-index --split-index", "--no-split-index"),
        (sparse, "--no-sparse-index"),
        ("rm -rf .git; git init -q --object-format=sha256", "SHA-1"),
        (
            "git config core.repositoryFormatVersion 1; git config extensions.refStorage reftable",
            "refs migrate",
        ),
    ];
    each(cases, |(set_up, hint)| {
        let project = Project::with(&[("src/a.txt", "a"), ("docs/b.txt", "b")]);
        project.shell(set_up);
        project.clk(&project.one_stage(&[])).exits(2).says(hint);
    });
}

#[test]
fn a_budget_that_is_nearly_right_or_missing_is_not_passed_over() {
    let lines = [
        "CLK_BUDGET_MAX_COST: 5",
        "set CLK_BUDGET_MAX_COST=5",
        "clk_budget_max_cost=5",
        "CLK_MAX_COST=5",
        "budget.max_cost = 5",
    ];
    for line in lines {
        let project = Project::empty();
        project.put(".env", format!("MAX_TOKENS=3\n{line}\n"));
        let shown = project
            .clk(&["configure", "--show"])
            .exits(0)
            .says("line 2 of")
            .says("CLK_BUDGET_MAX_COST=VALUE");
        assert!(!shown.text().contains("line 1 of"));
    }
    let project = Project::empty();
    project.model.replies([write("a.txt", "a")]);
    project
        .clk(&project.one_stage(&[]))
        .says("no budget limits");
    let limited = project.clk(&project.one_stage(&["--new", "--max-tokens", "90000"]));
    assert!(!limited.text().contains("no budget limits"));
}
