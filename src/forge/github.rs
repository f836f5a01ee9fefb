//! GitHub's API, and Gitea's, which follows it in all but a few places.

use anyhow::Result;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Draft, Issue, Remark, RequestState, User, placed};
use super::client::Client;
use crate::events::CommitId;
use crate::events::backlog::PullRequest;

/// A repository on either.
pub struct GitHubLike {
    pub client: Client,
    pub flavour: Flavour,
    /// The account or the organisation that has the repository.
    pub owner: String,
}

/// Which of the two it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    GitHub,
    Gitea,
}

#[derive(Deserialize)]
struct Account {
    id: i64,
    login: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct ListedIssue {
    number: u64,
    title: String,
    body: Option<String>,
    labels: Option<Vec<Label>>,
    pull_request: Option<Value>,
}

/// GitHub has `event` and `actor`. Gitea has `type` and `user`, and `1` as the body if a label was added.
#[derive(Deserialize)]
struct IssueEvent {
    #[serde(alias = "type")]
    event: String,
    #[serde(alias = "user")]
    actor: Option<Account>,
    label: Option<Label>,
    body: Option<String>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    state: String,
    #[serde(default)]
    merged: bool,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
}

/// A comment in the conversation, one on a line, or a review with its own words.
#[derive(Deserialize)]
struct Comment {
    id: u64,
    user: Option<Account>,
    body: Option<String>,
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
    /// Gitea's name for the line.
    position: Option<u64>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Option<Vec<CommitStatus>>,
}

#[derive(Deserialize)]
struct CommitStatus {
    #[serde(alias = "status")]
    state: String,
    context: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    #[serde(default)]
    output: CheckOutput,
}

#[derive(Default, Deserialize)]
struct CheckOutput {
    summary: Option<String>,
}

impl From<Account> for User {
    fn from(account: Account) -> Self {
        Self {
            id: account.id,
            name: account.login,
        }
    }
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        Self {
            number: pull.number,
            url: pull.html_url.into(),
        }
    }
}

impl Comment {
    fn into_remark(self, kind: &str, flavour: Flavour) -> Option<(User, Remark)> {
        let line = if flavour == Flavour::Gitea {
            self.position
        } else {
            self.line
        };
        let body = self.body.filter(|body| !body.trim().is_empty())?;
        let text = placed(&body, self.path.as_deref(), line.filter(|line| *line > 0));
        Some((
            self.user?.into(),
            Remark {
                mark: format!("{kind} {}", self.id),
                text,
            },
        ))
    }

    fn has_state(&self, states: &[&str]) -> bool {
        self.state
            .as_deref()
            .is_some_and(|state| states.contains(&state))
    }
}

impl Api for GitHubLike {
    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let mut listed: Vec<ListedIssue> = self
            .client
            .list("issues", &[("state", "open"), ("labels", label)])?;
        // Gitea answers an unknown label with every issue.
        listed.retain(|issue| {
            issue.pull_request.is_none()
                && issue
                    .labels
                    .iter()
                    .flatten()
                    .any(|has| has.name.eq_ignore_ascii_case(label))
        });
        let issues = listed.into_iter().map(|issue| Issue {
            number: issue.number,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
        });
        Ok(issues.collect())
    }

    fn labeller(&self, issue: &Issue, label: &str) -> Result<Option<User>> {
        let history = if self.flavour == Flavour::Gitea {
            "timeline"
        } else {
            "events"
        };
        let events: Vec<IssueEvent> = self
            .client
            .list(&format!("issues/{}/{history}", issue.number), &[])?;
        let adds_it = |event: &IssueEvent| {
            let adds = event.event == "labeled"
                || (event.event == "label" && event.body.as_deref() == Some("1"));
            adds && event
                .label
                .as_ref()
                .is_some_and(|added| added.name.eq_ignore_ascii_case(label))
        };
        Ok(events
            .into_iter()
            .rfind(adds_it)
            .and_then(|event| event.actor)
            .map(User::from))
    }

    fn is_maintainer(&self, user: &User) -> Result<bool> {
        if self.flavour == Flavour::Gitea {
            // Only an administrator may ask for another's permission. These are all who can write.
            let writers: Vec<Account> = self.client.list("assignees", &[])?;
            return Ok(writers.iter().any(|writer| writer.id == user.id));
        }
        let found: Option<Value> = self
            .client
            .find(&format!("collaborators/{}/permission", user.name))?;
        Ok(found
            .is_some_and(|found| found["permission"] == "admin" || found["permission"] == "write"))
    }

    fn find_request(&self, branch: &str, target: &str) -> Result<Option<PullRequest>> {
        let head = format!("{}:{branch}", self.owner);
        let open: Vec<Pull> = self
            .client
            .list("pulls", &[("state", "open"), ("head", &head)])?;
        Ok(open
            .into_iter()
            .find(|pull| pull.head.name == branch && pull.base.name == target)
            .map(Into::into))
    }

    fn open_request(&self, draft: &Draft) -> Result<PullRequest> {
        let body = json!({ "head": draft.branch, "base": draft.target, "title": draft.title, "body": draft.body });
        self.client
            .send::<Pull>(Method::POST, "pulls", &body)
            .map(Into::into)
    }

    fn update_request(&self, request: &PullRequest, draft: &Draft) -> Result<()> {
        self.client
            .send::<Value>(
                Method::PATCH,
                &format!("pulls/{}", request.number),
                &json!({ "body": draft.body }),
            )
            .map(drop)
    }

    fn state_of(&self, request: &PullRequest) -> Result<RequestState> {
        let pull: Pull = self.client.get(&format!("pulls/{}", request.number))?;
        Ok(match &*pull.state {
            _ if pull.merged => RequestState::Merged,
            "closed" => RequestState::Closed,
            _ => RequestState::Open,
        })
    }

    fn comments(&self, request: &PullRequest) -> Result<Vec<(User, Remark)>> {
        let number = request.number;
        let list = |path: String| self.client.list::<Comment>(&path, &[]);
        let conversation = list(format!("issues/{number}/comments"))?;
        let mut reviews = list(format!("pulls/{number}/reviews"))?;
        reviews.retain(|review| !review.has_state(&["PENDING", "REQUEST_REVIEW"]));
        let mut on_lines = Vec::new();
        match self.flavour {
            Flavour::GitHub => on_lines = list(format!("pulls/{number}/comments"))?,
            Flavour::Gitea => {
                for review in &reviews {
                    on_lines.extend(list(format!(
                        "pulls/{number}/reviews/{}/comments",
                        review.id
                    ))?);
                }
            }
        }
        reviews.retain(|review| !review.has_state(&["APPROVED", "DISMISSED"]));
        let mut remarks = Vec::new();
        for (kind, comments) in [
            ("comment", conversation),
            ("review", reviews),
            ("line", on_lines),
        ] {
            remarks.extend(
                comments
                    .into_iter()
                    .filter_map(|comment| comment.into_remark(kind, self.flavour)),
            );
        }
        Ok(remarks)
    }

    fn failed_checks(&self, _: &PullRequest, commit: &CommitId) -> Result<Vec<Remark>> {
        let remark = |name: &str, says: String| Remark {
            mark: format!("check {name} on {commit}"),
            text: format!("{name}\n{says}"),
        };
        let mut failed = Vec::new();
        let pages: Vec<Statuses> = self
            .client
            .pages(&format!("commits/{commit}/status"), &[])?;
        for status in pages.into_iter().flat_map(|page| page.statuses).flatten() {
            if ["failure", "error"].contains(&&*status.state) {
                failed.push(remark(
                    &status.context,
                    status.description.unwrap_or_default(),
                ));
            }
        }
        if self.flavour == Flavour::Gitea {
            return Ok(failed);
        }
        let pages: Vec<CheckRuns> = self
            .client
            .pages(&format!("commits/{commit}/check-runs"), &[])?;
        for run in pages.into_iter().flat_map(|page| page.check_runs) {
            if matches!(run.conclusion.as_deref(), Some("failure" | "timed_out")) {
                // A job of GitHub Actions has its check's id.
                let log = self.client.text(&format!("actions/jobs/{}/logs", run.id));
                failed.push(remark(
                    &run.name,
                    log.or(run.output.summary).unwrap_or_default(),
                ));
            }
        }
        Ok(failed)
    }
}
