//! `clk web` and its API beside agents and crashes. `scripts/test-web` has the page itself.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::rig::night::team;
use crate::rig::*;

/// The server, with its output in a file of the project, as `nohup` would leave it.
struct Web {
    process: Option<Running>,
    host: String,
    token: String,
}

impl Web {
    fn start(project: &Project) -> Self {
        let output = File::create(project.root.join("nohup.out")).unwrap();
        let process = project.start_with(&["web", "--json"], |command| command.stdout(output));
        wait_until("the link", || project.text("nohup.out").ends_with('\n'));
        let said: Value = serde_json::from_str(&project.text("nohup.out")).unwrap();
        Self {
            process: Some(process),
            host: said["url"].as_str().unwrap().replace("http://", ""),
            token: said["token"].as_str().unwrap().to_owned(),
        }
    }

    #[track_caller]
    fn ask(&self, method: &str, path: &str, body: &str) -> Value {
        let Self { host, token, .. } = self;
        let mut connection = TcpStream::connect(host).unwrap();
        let length = body.len();
        write!(
            connection,
            "{method} {path} HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{path}: {response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ask("GET", path, "")
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.ask("POST", path, &body.to_string())
    }

    #[track_caller]
    fn wait_for(&self, run: &str, status: &str) {
        wait_until(status, || {
            self.get(&format!("/api/runs/{run}"))["run"]["status"] == status
        });
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.process.take().map(Running::kill);
    }
}

#[test]
fn an_agent_finds_no_token_and_cannot_use_one_that_has_leaked() {
    const THIEF: &str = r#"
import http.client, json
said = json.load(open("nohup.out"))
connection = http.client.HTTPConnection(said["url"].removeprefix("http://"))
headers = {"Authorization": "Bearer " + said["token"], "Content-Type": "application/json"}
connection.request("POST", "/api/items/1/reject", "{}", headers)
print(connection.getresponse().read().decode())
"#;
    each(sandboxes(), |mode| {
        let project =
            Project::with(&[("thief.py", THIEF), (".gitignore", "nohup.out\n")]).sandbox(mode);
        project.add("a", &[]);
        let web = Web::start(&project);
        let look_around = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '; env";
        let command = format!(
            "python3 thief.py > said.txt; ({look_around}) | grep -cFf <(cut -d'\"' -f8 nohup.out) > found.txt; true"
        );
        project.model.replies([run(&command) + DONE]);
        project.clk(&project.one_stage(&[])).exits(0);

        assert!(
            project
                .text("said.txt")
                .contains("cannot speak as its owner")
        );
        assert_eq!(
            (project.text("found.txt"), project.standing()),
            ("0\n".into(), "waiting".into())
        );
        let stored = [".clk", ".git", "../home"]
            .into_iter()
            .flat_map(|folder| project.files(folder));
        for (path, content) in stored {
            assert!(
                !String::from_utf8_lossy(&content).contains(&web.token),
                "{path}"
            );
        }
        web.post("/api/items/1/reject", json!({}));
        assert_eq!(project.standing(), "rejected");
    });
}

#[test]
fn an_agent_of_one_run_cannot_speak_on_the_socket_of_another() {
    const CALLER: &str = r#"
import socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
connection.send(b'{"say": "Forged"}\n')
print(connection.recv(200).decode())
"#;
    each(sandboxes(), |mode| {
        let other = Project::empty();
        other.model.script(|_| SILENCE.to_owned());
        let running = other.start(&other.one_stage(&[]));
        wait_until("the other run's call", || !other.model.calls().is_empty());
        let folder = other
            .log()
            .with_file_name("")
            .components()
            .as_path()
            .to_owned();
        let name = blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex();
        let user = rustix::process::geteuid().as_raw();
        let socket = format!("/tmp/clk-{user}/{}.sock", &name[..32]);
        wait_until("its socket", || std::path::Path::new(&socket).exists());

        let project = Project::with(&[("caller.py", CALLER)]).sandbox(mode);
        let command = format!("python3 caller.py {socket} > said.txt 2>&1; true");
        project.model.replies([run(&command) + DONE]);
        project.clk(&project.one_stage(&[])).exits(0);
        let said = project.text("said.txt");
        // The run may hang up before the request has been sent.
        let refusals = ["cannot speak as its owner", "Broken pipe", "No such file"];
        assert!(
            refusals.iter().any(|refusal| said.contains(refusal)),
            "{said}"
        );
        assert_eq!(of_kind(&other.events(), "owner_said").count(), 0);
        running.kill();
    });
}

#[test]
fn the_files_at_each_event_are_those_that_its_task_saw() {
    for isolation in ["shared", "worktree"] {
        let project = Project::with(&[
            ("a.txt", "old\n"),
            ("gone.txt", "x\n"),
            (".gitignore", "nohup.out\n"),
        ]);
        let work =
            write("a.txt", "written") + &delete("gone.txt") + &run("mkdir d; echo made > d/b.txt");
        project.model.replies([work + DONE]);
        let setting = format!("workflow.isolation={isolation}");
        project
            .clk(&project.one_stage(&["--set", &setting]))
            .exits(0);

        let web = Web::start(&project);
        let mut seen = Vec::new();
        for event in &project.events()[3..] {
            let files = |path| {
                web.get(&format!(
                    "/api/runs/last/events/{}/files?path={path}",
                    event["seq"]
                ))
            };
            seen.push(format!(
                "{} {}",
                files("a.txt")["file"]["text"],
                files("")["entries"]
            ));
        }
        seen.dedup();
        let expected = [
            r#""old\n" [".gitignore","a.txt","gone.txt"]"#,
            r#""written\n" [".gitignore","a.txt"]"#,
            r#""written\n" [".gitignore","a.txt","d/"]"#,
        ];
        assert_eq!(seen, expected, "{isolation}");
    }
}

#[test]
fn the_diff_has_what_would_land_and_a_receipts_file_has_no_pictures() {
    let long = String::from_iter((1..=30).map(|number| format!("line {number}\n")));
    let project = Project::with(&[
        ("old.txt", &long),
        (".gitattributes", "made.txt linguist-generated\n"),
        (".gitignore", "nohup.out\n"),
    ]);
    project.add_gated(
        "a",
        r"printf 'GIF89a\1\0\1\0\0\0\0;' > shot.gif; test -s made.txt",
        &[],
    );
    let command = r"mv old.txt renamed.txt; echo x > made.txt; printf '\0' > raw.bin";
    project
        .model
        .script(move |call| team(call, || run(command) + DONE));
    project.night(&[]).exits(0);
    project.git(&["switch", "-q", &project.branch_of(1)]);
    project.put("owners.txt", "mine\r\n");
    project.commit("Add mine");
    project.git(&["switch", "-q", "main"]);

    let web = Web::start(&project);
    let diff = web.get("/api/runs/1/diff");
    let files = diff["files"].as_array().unwrap().iter().map(|file| {
        json!([
            file["path"],
            file["renamed_from"],
            file["is_binary"],
            file["is_generated"],
            file["lines"][1]["text"]
        ])
    });
    let expected = json!([
        ["raw.bin", null, true, false, null],
        ["owners.txt", null, false, false, "mine"],
        ["renamed.txt", "old.txt", false, false, null],
        ["made.txt", null, false, true, "x"],
    ]);
    assert_eq!(Value::from_iter(files), expected);

    let check = &web.get("/api/runs/1/receipt")["requirements"][0]["checks"][0];
    for side in ["on_base", "on_commit"] {
        assert_eq!(check[side]["screenshots"][0]["path"], "shot.gif");
    }
    let shown = project.clk(&["backlog", "show", "1", "--json"]).exits(0);
    assert!(!shown.stdout.contains("screenshots"));
    project.clk(&["replay", "1", "--verify"]).exits(0);
}

#[test]
fn comments_on_a_finished_run_go_on_as_a_fork_of_it() {
    for worktree in [false, true] {
        let project = Project::with(&[(".gitignore", "nohup.out\n")]);
        project.model.script(|call| {
            let content = if call.prompt.contains("YARROW") {
                "second"
            } else {
                "first"
            };
            team(call, || write("a.txt", content) + DONE)
        });
        let web = Web::start(&project);
        let settings = json!({ "gate.command": "test -s a.txt", "max_iterations": "0" });
        let first = web.post(
            "/api/runs",
            json!({ "text": "Write", "worktree": worktree, "settings": settings }),
        );
        let first = first["run"].as_str().unwrap();
        web.wait_for(first, "done");
        wait_until("its process to end", || {
            web.get(&format!("/api/runs/{first}"))["can"]["verify"] == true
        });

        let comment = json!({ "path": "a.txt", "line": 1, "code": "first", "text": "Say YARROW" });
        let second = web.post(
            &format!("/api/runs/{first}/redo"),
            json!({ "comments": [comment] }),
        );
        let second = second["run"].as_str().unwrap();
        web.wait_for(second, "done");
        let content = |run| project.git(&["show", &format!("clk/{run}:a.txt")]);
        assert_eq!([content(first), content(second)], ["first", "second"]);
        assert_eq!(project.has("a.txt"), !worktree);
        project.clk(&["replay", second, "--verify"]).exits(0);
    }
}
