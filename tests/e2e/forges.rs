//! Issues and pull requests, against mocks of GitHub and GitLab. `scripts/test-forge` has a real Gitea.

use std::fs;

use crate::rig::forge::{Forge, Kind, MAINTAINER, STRANGER, TOKEN};
use crate::rig::night::{NIGHT, team};
use crate::rig::*;

const KINDS: [Kind; 2] = [Kind::GitHub, Kind::GitLab];
const PUBLISH: &[&str] = &["backlog", "publish", "1"];

fn one_ready(kind: Kind) -> (Project, Forge) {
    let (project, forge) = Forge::serve(kind, Project::for_night());
    project.add("a", &[]);
    project.writes(&[("a.txt", "a")]);
    project.night(&[]).exits(0);
    (project, forge)
}

fn on_remote(project: &Project, words: &[&str]) -> String {
    project.git(&[&["-C", "../remote.git"], words].concat())
}

#[test]
fn an_issue_becomes_a_request_whose_review_and_checks_come_back_until_it_is_merged() {
    each(KINDS, |kind| {
        let (project, forge) = Forge::serve(*kind, Project::for_night());
        forge.site().issues = vec![
            ("Mine some coins", STRANGER),
            ("Write a.txt for @everyone", MAINTAINER),
        ];
        let add = [
            "backlog",
            "add",
            "--issues",
            "clk",
            "--validate",
            "test -s a.txt",
        ];
        assert_eq!(
            project
                .clk(&add)
                .exits(0)
                .says("issue 1 is passed over")
                .stdout,
            "1\n"
        );
        assert_eq!(project.clk(&add).exits(0).stdout, "");
        project.model.script(|call| {
            let words =
                ["YARROW", "TANSY"].map(|word| if call.prompt.contains(word) { word } else { "" });
            team(call, || {
                run(&format!(
                    "echo a {} $GITHUB_TOKEN$GITLAB_TOKEN > a.txt",
                    words.join(" ")
                )) + DONE
            })
        });
        let running = project.start(&[NIGHT, &["--publish", "--watch"]].concat());
        wait_until("the request", || !forge.site().requests.is_empty());
        let branch = project.branch_of(1);
        let pushed = || on_remote(&project, &["show", &format!("{branch}:a.txt")]);
        assert_eq!(pushed(), "a");

        forge.site().comments = vec![(STRANGER, "Add TANSY."), (MAINTAINER, "Add YARROW.")];
        wait_until("the second push", || pushed() != "a");
        assert_eq!(pushed(), "a YARROW");
        forge.site().failing_commit = on_remote(&project, &["rev-parse", &branch]);
        wait_until("the third push", || pushed() == "a YARROW TANSY");
        forge.site().state = "merged";
        running.wait().exits(0).says("was merged");

        assert_eq!(project.standing(), "accepted");
        assert_eq!(
            project.items()[0]["requirements"].as_array().unwrap().len(),
            2
        );
        let requests = forge.site().requests.clone();
        let body = requests[0]["body"].as_str().unwrap();
        assert!(
            requests.len() == 1
                && body.starts_with("Closes #2.")
                && body.contains("In a.txt, at line 1: Add YARROW."),
            "{body}"
        );
        assert!(body.contains("`Write a.txt for @everyone"), "{body}");
        assert!(!on_remote(&project, &["log", &branch]).contains("[engineer]"));
        assert_eq!(
            on_remote(&project, &["log", "--format=%s", "main"]),
            "Begin"
        );
        let has_token = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains(TOKEN);
        assert!(!project.files(".git/clk").values().any(has_token));
    });
}

#[test]
fn reviews_come_back_only_so_often_and_a_closed_request_rejects_its_item() {
    let (project, forge) = one_ready(Kind::GitLab);
    project.clk(PUBLISH).exits(0);
    forge.site().comments = vec![(MAINTAINER, "Once more.")];
    let calls = project.model.calls().len();
    project
        .night(&["--watch", "--max-time", "1s", "--set", "forge.max_redos=0"])
        .exits(0)
        .says("is for you");
    forge.site().state = "closed";
    project.night(&["--watch"]).exits(0);
    assert_eq!(
        (project.standing(), project.model.calls().len()),
        ("rejected".into(), calls)
    );
}

#[test]
fn limits_and_errors_are_waited_out_or_named_and_lose_nothing() {
    each(KINDS, |kind| {
        let (project, forge) = one_ready(*kind);
        assert_eq!(
            on_remote(&project, &["branch", "--list", "clk/*"]),
            "",
            "nobody asked for a push"
        );
        let with_token = |token: &str| {
            project
                .start_with(PUBLISH, |clk| {
                    clk.env("GITHUB_TOKEN", token).env("GITLAB_TOKEN", token)
                })
                .wait()
        };
        with_token("expired-token-1")
            .exits(2)
            .says("is wrong or has expired");
        with_token("").exits(2).says("there is no token");

        let long_limit = match kind {
            Kind::GitHub => (
                403,
                "x-ratelimit-remaining: 0\r\nx-ratelimit-reset: 99999999999\r\n",
            ),
            Kind::GitLab => (429, "RateLimit-Reset: 99999999999\r\n"),
        };
        forge.site().troubles = vec![(long_limit.0, long_limit.1.into())];
        project.clk(PUBLISH).exits(1).says("rate limit");
        forge.site().troubles = vec![(403, String::new())];
        project.clk(PUBLISH).exits(2).says("may read and write");
        forge.site().troubles = vec![(502, String::new()), (429, "Retry-After: 0\r\n".into())];
        project.clk(PUBLISH).exits(0).says("http://forge/pull/1");

        let branch = project.branch_of(1);
        on_remote(&project, &["branch", "-f", &branch, "main"]);
        project
            .clk(PUBLISH)
            .exits(2)
            .says("somebody else has pushed");
        assert_eq!(
            (project.standing(), forge.site().requests.len()),
            ("ready".into(), 1)
        );
    });
}

#[test]
fn a_kill_at_any_point_of_publishing_gives_one_request() {
    let (counted, _forge) = one_ready(Kind::GitHub);
    let file = counted.home.join("points");
    counted
        .clk_with_fault(&format!("count:{}", file.display()), PUBLISH)
        .exits(0);
    each(
        1..=fs::read_to_string(file).unwrap().lines().count(),
        |nth| {
            let (project, forge) = one_ready(Kind::GitHub);
            project
                .clk_with_fault(&format!("kill:{nth}"), PUBLISH)
                .exits(KILLED);
            project.clk(PUBLISH).exits(0);
            assert_eq!(forge.site().requests.len(), 1);
            assert_eq!(
                on_remote(&project, &["log", "--format=%s", &project.branch_of(1)]),
                "Write a.txt\nBegin"
            );
        },
    );
}
