//! What clk asks of every forge, in terms that they share.

use anyhow::Result;

use crate::events::CommitId;
use crate::events::backlog::PullRequest;

/// An open issue. Anyone may have written its texts.
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
}

/// An account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    pub id: i64,
    pub name: String,
}

/// A pull request as clk would have it.
pub struct Draft<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// Whether a pull request is still to be decided on.
pub enum RequestState {
    Open,
    Merged,
    Closed,
}

/// A comment on a pull request, or what a failed check says.
pub struct Remark {
    /// Tells it from all others of the same request.
    pub mark: String,
    pub text: String,
}

/// One repository, through its forge's API.
pub trait Api {
    /// The open ones that have the label, and no pull requests.
    fn issues(&self, label: &str) -> Result<Vec<Issue>>;

    /// Who last gave the issue the label.
    fn labeller(&self, issue: &Issue, label: &str) -> Result<Option<User>>;

    /// Whether the user can push to the repository.
    fn is_maintainer(&self, user: &User) -> Result<bool>;

    /// The open one from `branch` to `target`.
    fn find_request(&self, branch: &str, target: &str) -> Result<Option<PullRequest>>;

    fn open_request(&self, draft: &Draft) -> Result<PullRequest>;

    fn update_request(&self, request: &PullRequest, draft: &Draft) -> Result<()>;

    fn state_of(&self, request: &PullRequest) -> Result<RequestState>;

    /// All that people have written on the request, but for approvals.
    fn comments(&self, request: &PullRequest) -> Result<Vec<(User, Remark)>>;

    /// Those that have failed on exactly this commit. One that is pending has not.
    fn failed_checks(&self, request: &PullRequest, commit: &CommitId) -> Result<Vec<Remark>>;
}

/// A comment's text, with the place in the diff that it is about, if it is about one.
pub fn placed(text: &str, path: Option<&str>, line: Option<u64>) -> String {
    match (path, line) {
        (Some(path), Some(line)) => format!("In {path}, at line {line}: {text}"),
        (Some(path), None) => format!("In {path}: {text}"),
        (None, _) => text.to_owned(),
    }
}
