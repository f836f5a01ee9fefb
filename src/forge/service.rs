//! The project's forge: which it is, its token, and whose word counts there.

use std::collections::BTreeMap;
use std::ops::Deref;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::Value;

use super::api::{Api, Issue, Remark};
use super::client::{Client, Patience, Token};
use super::github::{Flavour, GitHubLike};
use super::gitlab::GitLab;
use super::remote::Remote;
use crate::config::Env;
use crate::error::usage;
use crate::events::backlog::PullRequest;
use crate::events::settings::{ForgeKind, ForgeSettings};

/// One repository on a forge, with the owner's token. It derefs to the forge's API.
pub struct Forge {
    api: Box<dyn Api>,
    site: Url,
    token: Token,
}

impl Deref for Forge {
    type Target = dyn Api;

    fn deref(&self) -> &Self::Target {
        &*self.api
    }
}

impl Forge {
    /// `address` is the remote's. The token comes only from `env`, since commands can read a `.env`.
    pub fn connect(
        address: &str,
        settings: &ForgeSettings,
        env: &Env,
        patience: Patience,
    ) -> Result<Self> {
        let Some(Remote { site, path }) = Remote::parse(address, settings.url.as_deref()) else {
            return Err(usage(
                format!("the remote {} is not on a forge", settings.remote),
                "set forge.remote to one that is",
            ));
        };
        let kind = settings.kind.map_or_else(|| recognise(&site), Ok)?;
        let token = token_for(kind, env)?;
        let client = |base: String| Client::new(Url::parse(&base)?, Some(token.clone()), patience);
        let root = site.as_str().trim_end_matches('/');
        let like_github = |api: &str, flavour| -> Result<Box<dyn Api>> {
            let owner = path.split('/').next().unwrap_or_default().to_owned();
            Ok(Box::new(GitHubLike {
                client: client(format!("{api}/repos/{path}"))?,
                flavour,
                owner,
            }))
        };
        let api = match kind {
            ForgeKind::GitHub if site.host_str() == Some("github.com") => {
                like_github("https://api.github.com", Flavour::GitHub)?
            }
            ForgeKind::GitHub => like_github(&format!("{root}/api/v3"), Flavour::GitHub)?,
            ForgeKind::Gitea => like_github(&format!("{root}/api/v1"), Flavour::Gitea)?,
            ForgeKind::GitLab => Box::new(GitLab {
                client: client(format!(
                    "{root}/api/v4/projects/{}",
                    path.replace('/', "%2F")
                ))?,
            }),
        };
        Ok(Self { api, site, token })
    }

    /// Fails if the forge cannot be reached, or refuses the token.
    pub fn check_token(&self) -> Result<()> {
        self.find_request("clk/none", "none").map(drop)
    }

    /// Oldest first.
    pub fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let mut issues = self.api.issues(label)?;
        issues.sort_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// An issue's template can give it a label, whoever files it.
    pub fn is_labelled_by_maintainer(&self, issue: &Issue, label: &str) -> Result<bool> {
        self.labeller(issue, label)?
            .map_or(Ok(false), |user| self.is_maintainer(&user))
    }

    pub fn maintainers_comments(&self, request: &PullRequest) -> Result<Vec<Remark>> {
        let mut known = BTreeMap::new();
        let mut remarks = Vec::new();
        for (author, remark) in self.comments(request)? {
            if !known.contains_key(&author) {
                known.insert(author.clone(), self.is_maintainer(&author)?);
            }
            remarks.extend(known[&author].then_some(remark));
        }
        Ok(remarks)
    }

    /// Has git send the token to this forge and to no other host. An SSH remote makes no use of it.
    pub fn authorise_git(&self, env: &mut Env) {
        let place: u32 = env
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        // All three forges take any name with a token.
        let login = BASE64_STANDARD.encode(format!("oauth2:{}", self.token.value));
        env.extend([
            (
                format!("GIT_CONFIG_KEY_{place}"),
                format!("http.{}.extraHeader", self.site),
            ),
            (
                format!("GIT_CONFIG_VALUE_{place}"),
                format!("Authorization: Basic {login}"),
            ),
            ("GIT_CONFIG_COUNT".to_owned(), (place + 1).to_string()),
            ("GIT_TERMINAL_PROMPT".to_owned(), "0".to_owned()),
        ]);
    }
}

/// A host that only claims to be GitHub or GitLab gets no token for those.
fn recognise(site: &Url) -> Result<ForgeKind> {
    match site.host_str() {
        Some("github.com") => return Ok(ForgeKind::GitHub),
        Some("gitlab.com") => return Ok(ForgeKind::GitLab),
        _ => {}
    }
    let api = Url::parse(&format!("{}/api/v1", site.as_str().trim_end_matches('/')))?;
    let answer = Client::new(api, None, Patience::None)?.text("version");
    if answer
        .and_then(|json| serde_json::from_str::<Value>(&json).ok())
        .is_some_and(|json| json["version"].is_string())
    {
        return Ok(ForgeKind::Gitea);
    }
    Err(usage(
        format!("cannot tell which forge {site} is, or cannot reach it"),
        "name it with `clk configure --set forge.kind=github`, gitlab or gitea",
    ))
}

fn token_for(kind: ForgeKind, env: &Env) -> Result<Token> {
    let variables = kind.token_variables();
    let token = variables.iter().find_map(|variable| {
        let value = env.get(*variable)?.trim();
        (!value.is_empty()).then(|| Token {
            variable,
            value: value.to_owned(),
        })
    });
    token.ok_or_else(|| {
        usage(
            "there is no token for the forge",
            format!("export {}", variables.join(" or ")),
        )
    })
}
