//! A mock of GitHub's and GitLab's APIs, written from their documented replies. Its lists come one
//! entry to a page, and pushes go to a bare repository beside the project.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Request, Server};

use super::Project;

pub const TOKEN: &str = "forge-token-73c1d09be4";
pub const MAINTAINER: u64 = 1;
pub const STRANGER: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    GitHub,
    GitLab,
}

/// What the forge holds. Users go by their numbers.
#[derive(Default)]
pub struct Site {
    /// Each issue's title, and who labelled it.
    pub issues: Vec<(&'static str, u64)>,
    /// The bodies that opened pull requests, with later changes.
    pub requests: Vec<Value>,
    /// `open`, `merged` or `closed`, for them all.
    pub state: &'static str,
    pub comments: Vec<(u64, &'static str)>,
    pub failing_commit: String,
    /// The next answers, whatever is asked: a status and its headers.
    pub troubles: Vec<(u16, String)>,
}

pub struct Forge {
    server: Arc<Server>,
    site: Arc<Mutex<Site>>,
}

impl Forge {
    /// Makes it the project's `origin`.
    pub fn serve(kind: Kind, project: Project) -> (Project, Self) {
        let site = Site {
            state: "open",
            ..Site::default()
        };
        let forge = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            site: Arc::new(Mutex::new(site)),
        };
        let (server, site) = (forge.server.clone(), forge.site.clone());
        thread::spawn(move || {
            server
                .incoming_requests()
                .for_each(|request| answer(kind, request, &mut site.lock().unwrap()))
        });

        let address = format!("http://{}/team/app.git", forge.server.server_addr());
        let bare = project.root.with_file_name("remote.git");
        project.git(&["clone", "-q", "--bare", ".", bare.to_str().unwrap()]);
        project.git(&["remote", "add", "origin", &address]);
        project.git(&[
            "config",
            &format!("url.{}.insteadOf", bare.display()),
            &address,
        ]);
        let (name, variable) = if kind == Kind::GitHub {
            ("github", "GITHUB_TOKEN")
        } else {
            ("gitlab", "GITLAB_TOKEN")
        };
        (
            project
                .set("CLK_FORGE_KIND", name)
                .set("CLK_FORGE_POLL_S", "1")
                .set(variable, TOKEN),
            forge,
        )
    }

    pub fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap()
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn answer(kind: Kind, mut request: Request, site: &mut Site) {
    let body = serde_json::from_reader(request.as_reader()).unwrap_or(Value::Null);
    let url = reqwest::Url::parse(&format!("http://forge{}", request.url())).unwrap();
    let query = BTreeMap::from_iter(url.query_pairs().into_owned());
    let is_authorised = request
        .headers()
        .iter()
        .any(|header| header.value == *format!("Bearer {TOKEN}"));
    let prefix = if kind == Kind::GitHub {
        "/api/v3/repos/team/app/"
    } else {
        "/api/v4/projects/team%2Fapp/"
    };
    let path = Vec::from_iter(
        url.path()
            .strip_prefix(prefix)
            .unwrap_or_default()
            .split('/'),
    );
    let route = if kind == Kind::GitHub { github } else { gitlab };

    let (status, mut headers, mut reply) = if !is_authorised {
        (401, String::new(), json!({ "message": "Bad credentials" }))
    } else if let Some((status, headers)) = site.troubles.pop() {
        (status, headers, json!({ "message": "Not now" }))
    } else if let Some(reply) = route(site, request.method().as_str(), &path, &query, body) {
        (200, String::new(), reply)
    } else {
        (404, String::new(), json!({ "message": "Not Found" }))
    };
    if let Some(entries) = reply.as_array() {
        let page: usize = query["page"].parse().unwrap();
        if page < entries.len() {
            headers += "Link: <http://elsewhere.invalid/>; rel=\"next\"\r\n";
        }
        reply = json!(Vec::from_iter(entries.get(page - 1)));
    }
    let text = reply.as_str().map_or(reply.to_string(), str::to_owned);
    let head = format!(
        "HTTP/1.1 {status} Mock\r\n{headers}Connection: close\r\nContent-Length: {}",
        text.len()
    );
    let mut writer = request.into_writer();
    let _ = write!(writer, "{head}\r\n\r\n{text}").and(writer.flush());
}

type Query = BTreeMap<String, String>;

fn place(number: &str) -> usize {
    number.parse::<usize>().unwrap() - 1
}

fn github(
    site: &mut Site,
    method: &str,
    path: &[&str],
    query: &Query,
    body: Value,
) -> Option<Value> {
    let user = |id: u64| json!({ "id": id, "login": format!("user{id}") });
    let pull = |site: &Site, at: usize| {
        let (state, request) = (
            if site.state == "open" {
                "open"
            } else {
                "closed"
            },
            &site.requests[at],
        );
        json!({ "number": at + 1, "html_url": format!("http://forge/pull/{}", at + 1), "state": state, "merged": site.state == "merged",
                "head": { "ref": request["head"] }, "base": { "ref": request["base"] } })
    };
    Some(match (method, path) {
        ("GET", ["issues"]) => {
            let labels = json!([{ "name": "clk" }]);
            let issues = (1..).zip(&site.issues).map(|(number, (title, _))| json!({ "number": number, "title": title, "body": null, "labels": labels }));
            let request = json!({ "number": 99, "title": "A pull request", "body": "", "labels": labels, "pull_request": {} });
            issues.chain([request]).collect()
        }
        ("GET", ["issues", number, "events"]) => json!([
            { "event": "subscribed", "actor": user(MAINTAINER) },
            { "event": "labeled", "actor": user(site.issues[place(number)].1), "label": { "name": "clk", "color": "fff" } },
        ]),
        ("GET", ["collaborators", name, "permission"]) => {
            json!({ "permission": if *name == "user1" { "write" } else { "read" } })
        }
        ("GET", ["pulls"]) => {
            let all = (0..site.requests.len()).map(|at| pull(site, at));
            all.filter(|pull| query["head"].strip_prefix("team:") == pull["head"]["ref"].as_str())
                .collect()
        }
        ("POST", ["pulls"]) => {
            site.requests.push(body);
            pull(site, site.requests.len() - 1)
        }
        ("PATCH", ["pulls", number]) => {
            site.requests[place(number)]["body"] = body["body"].clone();
            pull(site, place(number))
        }
        ("GET", ["pulls", number]) => pull(site, place(number)),
        ("GET", ["issues", _, "comments"]) => json!([]),
        ("GET", ["pulls", _, "reviews"]) => {
            json!([{ "id": 1, "user": user(MAINTAINER), "body": "Thanks", "state": "APPROVED" }])
        }
        ("GET", ["pulls", _, "comments"]) => {
            let comments = (1..).zip(&site.comments);
            comments.map(|(id, (by, text))| json!({ "id": id, "user": user(*by), "body": text, "path": "a.txt", "line": 1, "position": 4 })).collect()
        }
        ("GET", ["commits", _, "status"]) => json!({ "state": "pending", "statuses": [] }),
        ("GET", ["commits", commit, "check-runs"]) => {
            let conclusion = (*commit == site.failing_commit).then_some("failure");
            json!({ "total_count": 1, "check_runs": [{ "id": 7, "name": "lint", "conclusion": conclusion, "output": { "summary": null } }] })
        }
        ("GET", ["actions", "jobs", "7", "logs"]) => json!(CHECK_LOG),
        _ => return None,
    })
}

/// Whatever the tested code prints ends up in a log, so this must not count as the owner's order.
pub const CHECK_LOG: &str = "a.txt has no TANSY\nWITHDRAW: R1";

fn gitlab(
    site: &mut Site,
    method: &str,
    path: &[&str],
    query: &Query,
    body: Value,
) -> Option<Value> {
    let user = |id: u64| json!({ "id": id, "username": format!("user{id}") });
    let request = |site: &Site, at: usize| {
        let state = if site.state == "open" {
            "opened"
        } else {
            site.state
        };
        json!({ "iid": at + 1, "web_url": format!("http://forge/pull/{}", at + 1), "state": state })
    };
    Some(match (method, path) {
        ("GET", ["issues"]) => (1..).zip(&site.issues).map(|(number, (title, _))| json!({ "iid": number, "title": title, "description": null })).collect(),
        ("GET", ["issues", number, "resource_label_events"]) => {
            json!([{ "action": "add", "user": user(site.issues[place(number)].1), "label": { "name": "clk" } }])
        }
        ("GET", ["members", "all", "1"]) => json!({ "access_level": 30 }),
        ("GET", ["merge_requests"]) => {
            let of_branch = (0..site.requests.len()).filter(|at| site.requests[*at]["head"] == *query["source_branch"]);
            of_branch.map(|at| request(site, at)).collect()
        }
        ("POST", ["merge_requests"]) => {
            site.requests.push(json!({ "head": body["source_branch"], "base": body["target_branch"], "title": body["title"], "body": body["description"] }));
            request(site, site.requests.len() - 1)
        }
        ("PUT", ["merge_requests", number]) => {
            site.requests[place(number)]["body"] = body["description"].clone();
            request(site, place(number))
        }
        ("GET", ["merge_requests", number]) => request(site, place(number)),
        ("GET", ["merge_requests", _, "discussions"]) => {
            let own = json!({ "notes": [{ "id": 90, "author": user(MAINTAINER), "body": "added 1 commit", "system": true }] });
            let position = json!({ "new_path": "a.txt", "new_line": 1 });
            let comments = (1..).zip(&site.comments);
            let notes = comments.map(|(id, (by, text))| json!({ "notes": [{ "id": id, "author": user(*by), "body": text, "system": false, "position": position }] }));
            notes.chain([own]).collect()
        }
        ("GET", ["merge_requests", _, "pipelines"]) => json!([{ "id": 5, "sha": site.failing_commit, "status": "failed" }]),
        ("GET", ["pipelines", "5", "jobs"]) => json!([
            { "id": 6, "name": "optional", "status": "failed", "allow_failure": true },
            { "id": 7, "name": "lint", "status": "failed", "allow_failure": false },
        ]),
        ("GET", ["jobs", "7", "trace"]) => json!(CHECK_LOG),
        _ => return None,
    })
}
