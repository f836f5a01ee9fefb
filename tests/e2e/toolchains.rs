//! Real build tools inside each sandbox. These tests reach the package registries, so `cargo test`
//! leaves them out: run `cargo test --test e2e -- --ignored toolchains::`.

use std::env;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::rig::services::{Api, calls, says};
use crate::rig::*;

/// With this machine's tools and certificates, and caches of its own.
pub fn with_tools(mut project: Project, mode: &str) -> Project {
    let located = |program: &str, args: &[&str]| {
        let printed = Command::new(program).args(args).output().unwrap().stdout;
        Path::new(String::from_utf8(printed).unwrap().trim())
            .parent()
            .unwrap()
            .display()
            .to_string()
    };
    let cargo = Path::new(env!("CARGO")).parent().unwrap().display();
    let node = located("node", &["-p", "process.execPath"]);
    let python = located("python3", &["-c", "import sys; print(sys.executable)"]);
    project.env.insert(
        "PATH",
        format!("{cargo}:{python}:{node}:{}", project.env["PATH"]),
    );
    for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"] {
        project
            .env
            .extend(env::var(name).map(|value| (name, value)));
    }
    project.sandbox(mode)
}

fn confined() -> impl Iterator<Item = &'static str> {
    sandboxes().iter().copied().filter(|mode| *mode != "off")
}

/// The agent writes the files and installs. The gate is the project's usual test command, which clk
/// finds.
fn builds(files: &[(&str, &str)], install: &str, gate: &str, generated: &[&str]) {
    for mode in confined() {
        let project = with_tools(Project::empty(), mode);
        let work = String::from_iter(files.iter().map(|(path, content)| write(path, content)))
            + &run(install)
            + DONE;
        project.model.script(move |call| match &*call.stage {
            "cast" => role("engineer", "You build.") + &plan(chain(1)),
            "s1" if call.turn == 0 => work.clone(),
            "review" => ACCEPT.to_owned(),
            _ => BLOCKED.to_owned(),
        });
        project
            .clk(&["run", "A small library", "--max-iterations", "0"])
            .exits(0);
        assert!(project.text(".clk/state/done.md").contains(gate));
        let mut expected = Vec::from_iter(
            files
                .iter()
                .map(|(path, _)| *path)
                .chain(generated.iter().copied()),
        );
        expected.sort();
        assert_eq!(project.tracked(), expected);
    }
}

#[test]
#[ignore = "needs crates.io"]
fn cargo_fetches_builds_and_tests() {
    let manifest = "[package]\nname = \"small\"\nedition = \"2024\"\n[dependencies]\nitoa = \"1\"";
    let source = "#[test]\nfn seven() { assert_eq!(itoa::Buffer::new().format(7), \"7\") }";
    builds(
        &[("Cargo.toml", manifest), ("src/lib.rs", source)],
        "cargo test",
        "cargo test",
        &["Cargo.lock"],
    );
}

#[test]
#[ignore = "needs the npm registry"]
fn npm_installs_and_tests() {
    let manifest =
        json!({ "scripts": { "test": "node --test" }, "dependencies": { "is-number": "7" } })
            .to_string();
    let test =
        "require('node:test')('seven', () => require('node:assert')(require('is-number')(7)))";
    let files = [("package.json", &*manifest), ("small.test.js", test)];
    builds(
        &files,
        "npm install && npm test",
        "npm test",
        &["package-lock.json"],
    );
}

#[test]
#[ignore = "needs PyPI"]
fn pip_installs_into_a_virtual_environment() {
    let source = "import six\n\nIS_THREE = six.PY3";
    let test = "import small\n\ndef test_three():\n    assert small.IS_THREE";
    let install = "python3 -m venv .venv && .venv/bin/pip install six pytest";
    builds(
        &[("small.py", source), ("test_small.py", test)],
        install,
        ".venv/bin/python -m pytest",
        &[],
    );
}

/// The first try breaks one of clk's unit tests, so the gate is seen to fail as well as to pass.
#[test]
#[ignore = "builds clk again"]
fn clk_changes_a_clone_of_itself() {
    const FILE: &str = "src/agents/failure.rs";
    let target =
        env::var("CARGO_TARGET_DIR").unwrap_or(format!("{}/clone", env!("CARGO_TARGET_TMPDIR")));
    let cargo_home =
        env::var("CARGO_HOME").unwrap_or_else(|_| format!("{}/.cargo", env::var("HOME").unwrap()));
    let project = with_tools(Project::empty(), "auto")
        .set("CARGO_TARGET_DIR", &target)
        .set("CARGO_HOME", &cargo_home);
    project.git(&["clone", "-q", env!("CARGO_MANIFEST_DIR"), "."]);
    let start = project.git(&["rev-parse", "HEAD"]);
    let test = r#"
#[test]
fn a_busy_server_is_overloaded() {
    let failure = classify(&ProviderName::new("any"), None, "server is busy", None);
    assert_eq!(failure.kind, FailureKind::Overload);
}"#;
    project.model.replies([
        read(FILE),
        append(FILE, test),
        edit(
            FILE,
            r#""overloaded","#,
            r#""overloaded", "server is busy","#,
        ),
    ]);
    let stage = json!([{
        "objective": "Take \"server is busy\" for an overload.",
        "validation": "cargo test --lib",
    }]);
    let running = project.start(&project.workflow(stage, &["--validate", "cargo test --lib"]));
    let output = running
        .wait_within(Duration::from_secs(3600))
        .exits(0)
        .text();
    println!("{output}");
    assert!(
        confined()
            .next()
            .is_some_and(|mode| output.to_lowercase().contains(mode))
    );
    assert!(
        project.model.calls()[2]
            .prompt
            .contains("a_busy_server_is_overloaded ... FAILED")
    );
    assert_eq!(project.git(&["diff", "--name-only", &start]), FILE);
    assert_eq!(project.status(), "");
    project.assert_log_is_the_truth();
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_drives_the_running_app_and_its_screenshot_is_seen() {
    each(sandboxes_with_views(), |mode| {
        let page = "<p id=p></p><script>p.textContent = 'sum ' + 6 * 7</script>";
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let browse = |what: &str| {
            let flags =
                "--headless --no-sandbox --disable-background-networking --window-size=800,600";
            let command = format!(
                "chromium {flags} --user-data-dir=$TMPDIR/profile {what} http://127.0.0.1:{port}/"
            );
            ("bash", json!({ "command": command }))
        };
        let serve = format!("python3 -m http.server -b 127.0.0.1 {port}");
        let script = vec![
            calls([
                ("write", json!({ "path": "index.html", "content": page })),
                (
                    "bash",
                    json!({ "command": serve, "run_in_background": true }),
                ),
                browse("--dump-dom"),
                browse("--screenshot=$TMPDIR/shot.png"),
                ("read", json!({ "path": "$TMPDIR/shot.png" })),
            ]),
            says("It looks right."),
        ];
        let (project, service) = Api::Anthropic.serve(Project::empty().sandbox(mode), script);
        project.clk(&project.one_stage(&[])).exits(0);
        let seen = &service.requests()[1];
        assert!(
            seen.contains("sum 42") && seen.contains("image/png"),
            "{}",
            &seen[3000..]
        );
        assert_eq!(project.tracked(), ["index.html"]);
    });
}
