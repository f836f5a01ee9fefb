//! A command in the background, and files that are only scratch.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::json;

use crate::rig::*;

fn start(command: &str) -> String {
    format!("ACTION: start\nCMD: {command}\nEND_ACTION\n")
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

fn serve(port: u16) -> String {
    format!("rm -f mine.txt; echo junk > junk.txt; python3 -um http.server -b 127.0.0.1 {port}")
}

fn fetch(port: u16) -> String {
    format!(
        "python3 -c \"import urllib.request as r; print('got', r.urlopen('http://127.0.0.1:{port}/page.txt').read())\""
    )
}

fn is_open(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[test]
fn a_server_follows_the_edits_changes_nothing_and_ends_with_its_stage() {
    let cases = sandboxes_with_views()
        .iter()
        .flat_map(|mode| [(*mode, "shared"), (*mode, "worktree")]);
    each(cases, |(mode, isolation)| {
        let project = Project::with(&[("page.txt", "one\n")]).sandbox(mode);
        project.put("mine.txt", "unsaved\n");
        let port = free_port();
        project.model.replies([
            start(&serve(port)) + &run(&fetch(port)) + &read("$TMPDIR/background-s.log"),
            write("page.txt", "two") + &run(&fetch(port)),
            DONE.to_owned(),
        ]);
        // No check may pass thanks to it.
        let validation = format!("! {}", fetch(port));
        let stages = json!([{ "id": "s", "objective": "Work.", "validation": validation, "isolation": isolation }]);
        project.clk(&project.workflow(stages, &[])).exits(0);
        let calls = project.model.calls();
        assert!(
            calls[1].prompt.contains("got b'one") && calls[1].prompt.contains("GET /page.txt"),
            "{}",
            calls[1].prompt
        );
        assert!(calls[2].prompt.contains("got b'two"));
        assert_eq!(
            (project.status(), project.text("mine.txt")),
            ("?? mine.txt".into(), "unsaved\n".into())
        );
        assert!(!is_open(port) && project.files(".git/clk/views").is_empty());
        project.assert_log_is_the_truth();
    });
}

#[test]
fn a_server_that_is_slow_to_end_answers_no_later_stages_check() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[("page.txt", "one\n")]).sandbox(mode);
        let port = free_port();
        project.model.script(move |call| match &*call.stage {
            "first" => start(&format!("trap '' TERM; {}", serve(port))) + &write("a", "a") + DONE,
            _ => write("b", "b"),
        });
        let stages = json!([
            { "id": "first", "objective": "Work." },
            { "id": "second", "objective": "Work.", "depends_on": ["first"], "validation": format!("! {}", fetch(port)) },
        ]);
        project.clk(&project.workflow(stages, &[])).exits(0);
        assert_eq!(project.model.calls().len(), 2);
    });
}

#[test]
fn a_server_ends_with_a_killed_run_and_comes_back_with_it() {
    each(sandboxes_with_views(), |mode| {
        let project = Project::with(&[("page.txt", "one\n")]).sandbox(mode);
        let port = free_port();
        let work = run(&fetch(port)) + &write("a.txt", "a") + DONE;
        project
            .model
            .replies([start(&serve(port)), SILENCE.to_owned(), work]);
        let running = project.start(&project.one_stage(&[]));
        wait_until("the second call", || project.model.calls().len() == 2);
        assert!(is_open(port));
        running.signal(Signal::KILL);
        running.wait().exits(KILLED);
        wait_until("the server to end", || !is_open(port));
        project.clk(&["resume"]).exits(0);
        assert!(project.committed("a.txt") == "a" && !is_open(port));
    });
}

#[test]
fn one_that_fails_or_cannot_be_kept_from_the_files_is_reported() {
    let with_views = sandboxes_with_views()
        .iter()
        .map(|mode| (*mode, "failed with exit code 3:\n```\nbroken"));
    each(
        with_views.chain([("off", "Nothing can run in the background here")]),
        |(mode, words)| {
            let project = Project::empty().sandbox(mode);
            project
                .model
                .replies([start("echo broken; exit 3"), write("a", "a")]);
            project.clk(&project.one_stage(&[])).exits(0);
            assert!(project.model.calls()[1].prompt.contains(words));
        },
    );
}

#[test]
fn a_link_in_the_scratch_folder_shows_nothing_outside_it() {
    let project = Project::empty();
    project.put("../home/.netrc", "private words");
    let gif = r"printf 'GIF89a\2\0\3\0\0\0\0\0\0\0' > $TMPDIR/a.gif";
    project.model.replies([
        run(&format!("{gif}; ln -s $HOME/.netrc $TMPDIR/link"))
            + &read("$TMPDIR/a.gif")
            + &read("$TMPDIR/link"),
        write("a", "a"),
    ]);
    project.clk(&project.one_stage(&[])).exits(0);
    let prompt = &project.model.calls()[1].prompt;
    assert!(prompt.contains("2 by 3 pixels. Your model cannot be shown pictures"));
    assert!(prompt.contains("is outside") && !prompt.contains("private words"));
}

#[test]
fn a_search_reaches_scratch_files_and_says_if_it_had_none_to_look_in() {
    let search =
        |path: &str| format!("ACTION: search\nPATTERN: Traceback\nPATH: {path}\nEND_ACTION\n");
    let project = Project::empty();
    let look = run("echo Traceback > $TMPDIR/server.log")
        + &search("$TMPDIR/server.log")
        + &search("nowhere");
    project.model.replies([look, write("a.txt", "a")]);
    project.clk(&project.one_stage(&[])).exits(0);
    let prompt = &project.model.calls()[1].prompt;
    assert!(
        prompt.contains("server.log:1: Traceback") && prompt.contains("PATH has no files"),
        "{prompt}"
    );
}
