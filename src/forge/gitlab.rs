//! GitLab's API, in which a pull request is a merge request.

use anyhow::Result;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Draft, Issue, Remark, RequestState, User, placed};
use super::client::Client;
use crate::events::CommitId;
use crate::events::backlog::PullRequest;

/// The lowest role that can push.
const DEVELOPER: u32 = 30;

/// A project on GitLab.
pub struct GitLab {
    pub client: Client,
}

#[derive(Deserialize)]
struct Account {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
struct ListedIssue {
    iid: u64,
    title: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct LabelEvent {
    action: String,
    user: Option<Account>,
    label: Option<Label>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Member {
    access_level: u32,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Account,
    body: String,
    /// GitLab's own, such as that a commit was added.
    system: bool,
    position: Option<Position>,
}

#[derive(Default, Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    sha: String,
    status: String,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    allow_failure: bool,
}

impl From<Account> for User {
    fn from(account: Account) -> Self {
        Self {
            id: account.id,
            name: account.username,
        }
    }
}

impl From<MergeRequest> for PullRequest {
    fn from(request: MergeRequest) -> Self {
        Self {
            number: request.iid,
            url: request.web_url.into(),
        }
    }
}

impl Api for GitLab {
    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let listed: Vec<ListedIssue> = self
            .client
            .list("issues", &[("state", "opened"), ("labels", label)])?;
        let issues = listed.into_iter().map(|issue| Issue {
            number: issue.iid,
            title: issue.title,
            body: issue.description.unwrap_or_default(),
        });
        Ok(issues.collect())
    }

    fn labeller(&self, issue: &Issue, label: &str) -> Result<Option<User>> {
        let events: Vec<LabelEvent> = self.client.list(
            &format!("issues/{}/resource_label_events", issue.number),
            &[],
        )?;
        let adds_it = |event: &LabelEvent| {
            event.action == "add"
                && event
                    .label
                    .as_ref()
                    .is_some_and(|added| added.name == label)
        };
        Ok(events
            .into_iter()
            .rfind(adds_it)
            .and_then(|event| event.user)
            .map(User::from))
    }

    fn is_maintainer(&self, user: &User) -> Result<bool> {
        let member: Option<Member> = self.client.find(&format!("members/all/{}", user.id))?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    fn find_request(&self, branch: &str, target: &str) -> Result<Option<PullRequest>> {
        let query = [
            ("state", "opened"),
            ("source_branch", branch),
            ("target_branch", target),
        ];
        let open: Vec<MergeRequest> = self.client.list("merge_requests", &query)?;
        Ok(open.into_iter().next().map(Into::into))
    }

    fn open_request(&self, draft: &Draft) -> Result<PullRequest> {
        let body = json!({ "source_branch": draft.branch, "target_branch": draft.target, "title": draft.title, "description": draft.body });
        self.client
            .send::<MergeRequest>(Method::POST, "merge_requests", &body)
            .map(Into::into)
    }

    fn update_request(&self, request: &PullRequest, draft: &Draft) -> Result<()> {
        let path = format!("merge_requests/{}", request.number);
        self.client
            .send::<Value>(Method::PUT, &path, &json!({ "description": draft.body }))
            .map(drop)
    }

    fn state_of(&self, request: &PullRequest) -> Result<RequestState> {
        let found: MergeRequest = self
            .client
            .get(&format!("merge_requests/{}", request.number))?;
        Ok(match &*found.state {
            "merged" => RequestState::Merged,
            "closed" => RequestState::Closed,
            _ => RequestState::Open,
        })
    }

    fn comments(&self, request: &PullRequest) -> Result<Vec<(User, Remark)>> {
        let discussions: Vec<Discussion> = self.client.list(
            &format!("merge_requests/{}/discussions", request.number),
            &[],
        )?;
        let notes = discussions
            .into_iter()
            .flat_map(|discussion| discussion.notes)
            .filter(|note| !note.system);
        let remarks = notes.map(|note| {
            let position = note.position.unwrap_or_default();
            let text = placed(&note.body, position.new_path.as_deref(), position.new_line);
            (
                note.author.into(),
                Remark {
                    mark: format!("note {}", note.id),
                    text,
                },
            )
        });
        Ok(remarks.collect())
    }

    fn failed_checks(&self, request: &PullRequest, commit: &CommitId) -> Result<Vec<Remark>> {
        let pipelines: Vec<Pipeline> = self
            .client
            .list(&format!("merge_requests/{}/pipelines", request.number), &[])?;
        let latest = pipelines
            .iter()
            .filter(|pipeline| pipeline.sha == **commit)
            .max_by_key(|pipeline| pipeline.id);
        let Some(pipeline) = latest.filter(|pipeline| pipeline.status == "failed") else {
            return Ok(Vec::new());
        };
        let jobs: Vec<Job> = self
            .client
            .list(&format!("pipelines/{}/jobs", pipeline.id), &[])?;
        let failed = jobs
            .iter()
            .filter(|job| job.status == "failed" && !job.allow_failure)
            .map(|job| {
                let log = self
                    .client
                    .text(&format!("jobs/{}/trace", job.id))
                    .unwrap_or_default();
                Remark {
                    mark: format!("check {} on {commit}", job.name),
                    text: format!("{}\n{log}", job.name),
                }
            });
        Ok(failed.collect())
    }
}
