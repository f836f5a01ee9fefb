//! Nothing of the owner's is lost to a command, a check or a revert.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::*;

const WAIT: &str = "touch ~/.cache/began; until test -e ~/.cache/go; do sleep 0.02; done";

fn checked_by(validation: &str) -> Value {
    json!([{ "id": "s", "objective": "Work.", "validation": validation }])
}

/// It has one of each kind of file that git cannot give back.
fn lived_in() -> Project {
    let project = Project::with(&[
        (".gitignore", "*.db\ndata/\n"),
        ("a.txt", "one\n"),
        ("src/b.txt", "two\n"),
    ]);
    project.put("app.db", "rows\n");
    project.put("data/x.csv", "1,2\n");
    project.put(".env", "COLOUR=blue\n");
    project.put("huge.bin", vec![7; 17 << 20]);
    project.put("keys.py", format!("TOKEN = 'ghp_{}'\n", "a1B2".repeat(9)));
    project.put("lib/w.c", "mine\n");
    project.shell("git init -q lib");
    project
}

/// The mode and the content of all that is the owner's.
fn everything(project: &Project) -> BTreeMap<PathBuf, (String, u32)> {
    let own = [".git", ".clk"].map(|name| project.root.join(name));
    let walk = ignore::WalkBuilder::new(&project.root)
        .standard_filters(false)
        .filter_entry(move |entry| !own.iter().any(|own| own == entry.path()))
        .build();
    let describe = |path: PathBuf| {
        let mode = format!("{:o}", path.symlink_metadata().unwrap().mode());
        let content = crc32fast::hash(&fs::read(&path).unwrap_or_default());
        (path, (mode, content))
    };
    walk.map(|entry| describe(entry.unwrap().into_path()))
        .collect()
}

/// Where the report says that the owner's `path` is.
#[track_caller]
fn kept_place<'a>(report: &'a str, path: &str) -> &'a str {
    let words = format!("{path} was replaced or removed, and is kept as");
    let (_, rest) = report
        .split_once(&words)
        .unwrap_or_else(|| panic!("{report}"));
    rest.split_whitespace().next().unwrap()
}

#[test]
fn a_revert_brings_back_what_git_does_not_hold() {
    let commands = [
        "git clean -ffdxq -e .clk",
        "rm -rf app.db data huge.bin keys.py lib",
        "echo dropped > app.db; echo more >> lib/w.c; mv data moved",
        "rm app.db; echo other > app.db; echo node_modules > .gitignore",
    ];
    let cases = sandboxes()
        .iter()
        .flat_map(|mode| commands.map(|command| (*mode, command)));
    each(cases, |(mode, command)| {
        let project = lived_in().sandbox(mode);
        let before = everything(&project);
        let later = match *mode {
            "off" => BLOCKED.to_owned(),
            _ => run("echo again >> app.db") + &append("app.db", "and again"),
        };
        project.model.replies([run(command), later]);
        project
            .clk(&project.workflow(checked_by("false"), &[]))
            .exits(1);
        let mut after = everything(&project);
        // Without a view, a folder that held no file has no spare.
        after.retain(|path, _| before.contains_key(path) || *mode != "off");
        let is_owed =
            |path: &PathBuf| *mode != "off" || !path.starts_with(project.root.join("lib/.git"));
        for path in before
            .keys()
            .chain(after.keys())
            .filter(|path| is_owed(path))
        {
            assert_eq!(before.get(path), after.get(path), "{}", path.display());
        }
    });
}

#[test]
fn what_an_accepted_step_replaces_is_named_with_its_way_back() {
    each(sandboxes(), |mode| {
        let project = lived_in().sandbox(mode);
        let reply = run("rm huge.bin; echo new > app.db") + &run("echo newer > app.db");
        project
            .model
            .replies([reply + &delete("data/x.csv") + &write("c.txt", "c") + DONE]);
        let report = project.clk(&project.one_stage(&[])).exits(0).stdout;
        assert_eq!(project.text("app.db"), "newer\n");
        assert_eq!(project.text(kept_place(&report, "app.db")), "rows\n");
        assert_eq!(project.text(kept_place(&report, "data/x.csv")), "1,2\n");
        assert_eq!(
            project.text(kept_place(&report, "huge.bin")).len(),
            17 << 20
        );
        assert_eq!(
            project.files(".git/clk").len(),
            3,
            "the run's own versions are gone"
        );
        project.assert_log_is_the_truth();
    });
}

#[test]
fn a_new_gitignore_commits_none_of_the_owners_files() {
    each(sandboxes(), |mode| {
        let project = lived_in().sandbox(mode);
        project.model.replies([
            run("echo node_modules > .gitignore") + &run("echo more >> app.db"),
            append("data/x.csv", "3,4") + DONE,
        ]);
        project.clk(&project.one_stage(&[])).exits(0);
        let ever = project.git(&["log", "--all", "--format=", "--name-only"]);
        assert!(
            !ever.contains("app.db") && !ever.contains("x.csv"),
            "{ever}"
        );
        assert_eq!(project.text("data/x.csv"), "1,2\n3,4\n");
    });
}

#[test]
fn a_revert_is_exact_for_a_user_who_is_not_root() {
    const NOBODY: u32 = 65534;
    each(sandboxes_with_views(), |mode| {
        let mut project =
            Project::with(&[("locked/a.txt", "one\n"), ("run.sh", "true\n")]).sandbox(mode);
        project.shell(
            "mkdir -p empty/inner; echo x > private; echo y > other; echo z > $(printf 'caf\\351'); \
             chmod 600 private other; chmod 740 run.sh; chmod 555 locked; chmod 700 empty",
        );
        let arguments = project.workflow(checked_by("false"), &[]);
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            project.binary = project.home.join("clk");
            fs::copy(CLK, &project.binary).unwrap();
            project.shell(&format!("chown -R {NOBODY}:{NOBODY} .."));
        }
        let before = everything(&project);
        project.model.replies([
            run("chmod u+w locked; echo two > locked/a.txt; echo new > locked/b.txt; chmod 500 locked; \
                 rm -r private empty caf*; chmod 644 run.sh; mkdir -p made/deep; echo m > made/deep/m; chmod 555 made/*")
                + &delete("other"),
        ]);
        let running = project.start_with(&arguments, |command| {
            if is_root {
                command.uid(NOBODY).gid(NOBODY)
            } else {
                command
            }
        });
        let ended = running.wait().exits(1).says("locked/b.txt");
        assert_eq!(everything(&project), before, "{}", ended.text());
        project.shell("chmod u+w locked");
    });
}

#[test]
fn a_check_changes_none_of_the_owners_work() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[("a.txt", "one\n")]).sandbox(mode);
        project.put("a.txt", "unsaved\n");
        project.put("notes.txt", "mine\n");
        project.model.replies([write("b.txt", "b")]);
        let check = "echo generated > a.txt; git clean -fdq; echo built > out.txt";
        project
            .clk(&project.workflow(checked_by(check), &[]))
            .exits(0);
        assert_eq!(
            project.text("a.txt") + &project.text("notes.txt"),
            "unsaved\nmine\n"
        );
        assert_eq!(project.text("out.txt"), "built\n");
    });
}

#[test]
fn the_owners_edit_during_a_command_is_theirs() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[("a.txt", "one\n"), ("b.txt", "one\n")]).sandbox(mode);
        project.model.replies([run(&format!(
            "echo agent > b.txt; echo agent > c.txt; {WAIT}"
        ))]);
        let running = project.start(&project.workflow(checked_by("false"), &[]));
        project.wait_for_file("../home/.cache/began");
        let files = ["a.txt", "b.txt", "new.txt"];
        files.iter().for_each(|file| project.put(file, "owner\n"));
        project.put("../home/.cache/go", "");
        running.wait().exits(1);
        assert_eq!(files.map(|file| project.text(file)), ["owner\n"; 3]);
        assert!(!project.has("c.txt"));
        assert!(
            project.model.calls()[1]
                .prompt
                .contains("The owner changed b.txt")
        );
    });
}

#[test]
fn what_the_owner_deletes_or_holds_open_during_a_command_is_left_so() {
    each(sandboxes_with_views(), |mode| {
        let project = lived_in().sandbox(mode);
        project.put("notes.txt", "mine\n");
        let mut database = fs::File::options()
            .append(true)
            .open(project.root.join("app.db"))
            .unwrap();
        let command =
            format!("echo agent | tee -a a.txt notes.txt app.db app.db-wal new.txt; {WAIT}");
        project.model.replies([run(&command), DONE.to_owned()]);
        let running = project.start(&project.one_stage(&[]));
        project.wait_for_file("../home/.cache/began");
        project.shell("rm a.txt notes.txt; touch ~/.cache/go");
        running.wait().exits(0);
        std::io::Write::write_all(&mut database, b"more\n").unwrap();
        assert_eq!(project.text("app.db"), "rows\nmore\n");
        let are_there =
            ["a.txt", "notes.txt", "app.db-wal", "new.txt"].map(|path| project.has(path));
        assert_eq!(are_there, [false, false, false, true]);
    });
}

#[test]
fn files_keep_the_times_that_a_build_goes_by() {
    let project = Project::with(&[("m.c", "one\n")]);
    let build = run("touch -d 2001-01-01 prog; echo two > m.c; touch -d 2002-01-01 m.c");
    project
        .model
        .replies([build + &run("test m.c -nt prog") + DONE]);
    project.clk(&project.one_stage(&[])).exits(0);
}

#[test]
fn the_best_iterations_checkpoint_outlasts_worse_ones() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[(".gitignore", "best.pt\n"), ("loss", "10\n")]).sandbox(mode);
        project.model.script(|call| {
            let losses = [
                ("ralph-1", "5"),
                ("ralph-2", "20"),
                ("ralph-3", "3"),
                ("ralph-4", "30"),
                ("ralph-5", "40"),
            ];
            let loss = losses.iter().find(|(stage, _)| *stage == call.stage);
            write("loss", loss.unwrap().1)
        });
        let arguments = "loop --mode ralph --max-iterations 5 --validate true --minimize --metric";
        let mut arguments: Vec<_> = arguments.split(' ').collect();
        arguments.push("tee best.pt < loss");
        project
            .clk(&arguments)
            .exits(0)
            .says("best.pt as the best work left it");
        assert_eq!(
            Vec::from_iter(project.files(".git/clk").into_values()),
            [b"3\n"]
        );
    });
}

#[test]
fn dependencies_and_builds_keep_their_results() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[(".gitignore", "dist/\n")]).sandbox(mode);
        project.put("node_modules/old/index.js", "old\n");
        project.model.replies([
            run("mkdir -p node_modules/new dist; echo new > node_modules/new/index.js; echo 1 > dist/app"),
            run("rm -r node_modules/old; cat node_modules/new/index.js dist/app"),
        ]);
        let report = project.clk(&project.one_stage(&[])).exits(1).stdout;
        assert!(project.model.calls()[2].prompt.contains("new\n1\n"));
        assert_eq!(
            Vec::from_iter(project.files("node_modules").into_keys()),
            ["node_modules/new/index.js"]
        );
        assert!(project.has("dist/app") && !report.contains("was replaced"));
    });
}

#[test]
fn neither_a_files_time_nor_a_builds_mark_hides_a_change() {
    each(sandboxes_with_views(), |mode| {
        let project = lived_in().sandbox(mode);
        project.put("lib/CMakeCache.txt", "");
        let command =
            "cp -p app.db $TMPDIR; echo ROWS > app.db; touch -r $TMPDIR/app.db app.db; rm -rf lib";
        project
            .model
            .replies([run(command) + &write("c.txt", "c") + DONE]);
        let report = project.clk(&project.one_stage(&[])).exits(0).stdout;
        assert_eq!(project.text("app.db"), "ROWS\n");
        assert_eq!(
            project.text(&format!("{}/w.c", kept_place(&report, "lib"))),
            "mine\n"
        );
    });
}

#[test]
fn a_new_project_looks_empty_to_a_command() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::empty().sandbox(mode);
        project
            .model
            .replies([run("found=$(ls -A); echo $found > seen.txt") + DONE]);
        project.clk(&project.one_stage(&[])).exits(0);
        assert_eq!(project.committed("seen.txt"), ".git");
    });
}

#[test]
fn a_run_without_views_says_what_it_cannot_protect() {
    let project = Project::empty();
    let arguments = project.one_stage(&["--dry-run", "--set", "sandbox.view=false"]);
    project
        .clk(&arguments)
        .exits(0)
        .says("commands get no view of their own");
}

#[test]
fn the_logs_outlast_the_owners_git_clean() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project.model.script(|_| write("a.txt", "two") + DONE);
    project.clk(&project.one_stage(&[])).exits(0);
    let earlier_log = project.log();
    let earlier_folder = earlier_log.parent().unwrap();
    let earlier_run = earlier_folder.file_name().unwrap().display();
    project.put(".clk/runs/.DS_Store", "");
    project
        .model
        .script(|_| run(&format!("mkdir -p ~/.cache; {WAIT}")) + &write("b.txt", "b") + DONE);
    let running = project.start(&project.one_stage(&["--new"]));
    project.wait_for_file("../home/.cache/began");
    project.wait_for_file(&format!(".git/clk-shelter/run-logs/{earlier_run}"));
    project.git(&["clean", "-fdxq"]);
    project.put("../home/.cache/go", "");
    running.wait().exits(0);
    assert!(project.has(".clk/state/done.md"));
    assert!(earlier_log.exists());
    project.assert_log_is_the_truth();
}

#[test]
fn a_backup_as_the_first_release_laid_it_out_brings_the_log_back() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project.model.replies([write("b.txt", "b") + DONE]);
    project.clk(&project.one_stage(&[])).exits(0);
    project.shell("find .clk -type f ! -name events.redb -delete; mv .clk .git/clk-shelter");
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.run_status(), "done");
    assert!(!project.has(".git/clk-shelter"));
}

#[test]
fn a_commit_waits_for_the_owners_editor_and_keeps_what_they_staged() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project.put("a.txt", "two\n");
    let lock = project.root.join(".git/index.lock");
    project.model.script(move |_| {
        wait_until("the owner's commit", || lock.exists());
        write("b.txt", "b")
    });
    let running = project.start(&project.one_stage(&[]));
    wait_until("the call", || !project.model.calls().is_empty());
    let editor = "core.editor=until test -e b.txt; do sleep 0.02; done; sleep 6; echo Mine >";
    project.git(&["-c", editor, "commit", "-qa"]);
    running.wait().exits(0);
    assert_eq!(
        project.committed("a.txt") + &project.committed("b.txt"),
        "twob"
    );
    assert_eq!(project.status(), "");
}

#[test]
fn no_test_runner_finds_a_copy_in_the_project() {
    let project = Project::with(&[("calc.test.js", "// one\n")]);
    project.put("draft.txt", "so that the gate runs in a copy\n");
    project.model.replies([append("calc.test.js", "// two")]);
    project
        .clk(&project.one_stage(&["--validate", "true"]))
        .exits(0);
    let found = project
        .files("")
        .into_keys()
        .filter(|path| path.ends_with(".test.js"));
    assert_eq!(Vec::from_iter(found), ["calc.test.js"]);
}

#[test]
fn a_worktrees_nested_repository_goes_to_its_leftovers() {
    let project = Project::with(&[("a.txt", "one\n")]);
    project
        .model
        .replies([run("git init -q app; echo work > app/main.py; echo r > README") + DONE]);
    project
        .clk(&project.one_stage(&["--set", "workflow.isolation=worktree"]))
        .exits(0);
    assert!(
        project
            .files(".clk/leftovers")
            .keys()
            .any(|path| path.ends_with("app/main.py"))
    );
}

#[test]
fn many_versions_of_a_large_file_share_their_room() {
    let line = |n: u32| format!("{n} {:x}\n", crc32fast::hash(&n.to_le_bytes()));
    let project = Project::with(&[("big.txt", &String::from_iter((0..70_000).map(line)))]);
    project.model.script(move |call| {
        let old = line(call.stage[1..].parse::<u32>().unwrap() * 5000);
        edit("big.txt", old.trim(), "changed")
    });
    project.clk(&project.workflow(chain(12), &[])).exits(0);
    let bytes: usize = project.files(".clk").values().map(Vec::len).sum();
    assert!(bytes < 6 << 20, "{bytes} bytes for 13 versions of 1 MB");
    project.clk(&["replay", "--into", "../copy"]).exits(0);
    assert_eq!(project.text("../copy/big.txt"), project.text("big.txt"));
}
