//! Requests to a forge's API: its token, its pages, its rate limits and its errors.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{ACCEPT, HeaderMap, LINK, RETRY_AFTER};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::error::usage;
use crate::text::{duration, headline};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TRIES: u32 = 4;
/// Gitea gives no more.
const PAGE_SIZE: &str = "50";
const MAX_PAGES: u32 = 40;

/// What a client does about a rate limit or a server's error.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// It tries again, if it need not wait for over a minute.
    Waits,
    /// It fails, and sends nothing more until the limit is lifted. Its caller comes again.
    None,
}

/// The API of one repository.
pub struct Client {
    /// What all paths are under.
    base: Url,
    token: Option<Token>,
    patience: Patience,
    limited_until: Cell<SystemTime>,
    http: reqwest::Client,
    runtime: Runtime,
}

/// A token, with the variable that it came from.
#[derive(Clone)]
pub struct Token {
    pub variable: &'static str,
    pub value: String,
}

/// One answer, whatever its status.
struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

impl Client {
    pub fn new(base: Url, token: Option<Token>, patience: Patience) -> Result<Self> {
        Ok(Self {
            base,
            token,
            patience,
            limited_until: SystemTime::UNIX_EPOCH.into(),
            http: reqwest::Client::builder()
                .timeout(TIMEOUT)
                .user_agent("clk")
                .build()?,
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(&self.accepted(self.ask(Method::GET, self.url(path, &[]), None)?)?)
    }

    /// `None` if the forge has no such thing.
    pub fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let answer = self.ask(Method::GET, self.url(path, &[]), None)?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.json(&self.accepted(answer)?).map(Some)
    }

    /// `None` if it cannot be had, as a log that has expired.
    pub fn text(&self, path: &str) -> Option<String> {
        let answer = self.ask(Method::GET, self.url(path, &[]), None).ok()?;
        answer.status.is_success().then_some(answer.body)
    }

    /// The entries of every page.
    pub fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        // Gitea has `null` for some lists that are empty.
        Ok(self
            .pages::<Option<Vec<T>>>(path, query)?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    pub fn pages<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        let mut pages = Vec::new();
        for number in 1..=MAX_PAGES {
            let number = number.to_string();
            let paging = [
                ("page", &*number),
                ("per_page", PAGE_SIZE),
                ("limit", PAGE_SIZE),
            ];
            let answer = self.accepted(self.ask(
                Method::GET,
                self.url(path, &[query, &paging].concat()),
                None,
            )?)?;
            pages.push(self.json(&answer)?);
            // The link itself is not followed, since the token would go wherever it leads.
            if !header(&answer.headers, LINK.as_str())
                .is_some_and(|links| links.contains("rel=\"next\""))
            {
                return Ok(pages);
            }
        }
        Err(anyhow!(
            "{} has more than {MAX_PAGES} pages of {path}, which is the limit",
            self.host()
        ))
    }

    pub fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<T> {
        self.json(&self.accepted(self.ask(method, self.url(path, &[]), Some(body))?)?)
    }

    fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        url.set_path(format!("{}/{path}", self.base.path()).trim_end_matches('/'));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    fn ask(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Answer> {
        ensure!(
            SystemTime::now() >= self.limited_until.get(),
            "{}'s rate limit is reached",
            self.host()
        );
        let mut tries = 0;
        loop {
            tries += 1;
            let answer = self.ask_once(method.clone(), url.clone(), body)?;
            let wait = match wait_for_limit(&answer) {
                Some(wait) => wait,
                // A second POST might make a second pull request.
                None if answer.status.is_server_error() && method == Method::GET => {
                    Duration::from_millis(250 << tries)
                }
                None => return Ok(answer),
            };
            if self.patience == Patience::Waits && wait <= LONGEST_WAIT && tries < TRIES {
                std::thread::sleep(wait);
            } else if answer.status.is_server_error() {
                return Ok(answer);
            } else {
                self.limited_until.set(SystemTime::now() + wait);
                let wait = duration(wait.as_millis() as u64);
                return Err(anyhow!(
                    "{}'s rate limit is reached\nhint: run this again in {wait}",
                    self.host()
                ));
            }
        }
    }

    fn ask_once(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Answer> {
        let mut request = self
            .http
            .request(method, url)
            .header(ACCEPT, "application/json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(&token.value);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let answer = self.runtime.block_on(async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>(Answer {
                status: response.status(),
                headers: response.headers().clone(),
                body: response.text().await?,
            })
        });
        answer.with_context(|| format!("cannot reach {}", self.host()))
    }

    /// An error says what the owner can do about the status.
    fn accepted(&self, answer: Answer) -> Result<Answer> {
        if answer.status.is_success() {
            return Ok(answer);
        }
        let Token { variable, value } = self.token.clone().context("it wants a token")?;
        let words = headline(&answer.body.replace(&value, "").replace('\n', " "), 300);
        let message = format!("{} answered with {}: {words}", self.host(), answer.status);
        Err(match answer.status {
            StatusCode::UNAUTHORIZED => usage(
                message,
                format!("the token in {variable} is wrong or has expired; put a new one there"),
            ),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => usage(
                message,
                format!(
                    "check that the token in {variable} may read and write this repository's issues and pull requests"
                ),
            ),
            _ => anyhow!("{message}\nhint: it is safe to run this again"),
        })
    }

    fn json<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T> {
        serde_json::from_str(&answer.body).map_err(|error| {
            usage(
                format!("{} has not answered as its API would: {error}", self.host()),
                "check forge.kind and forge.url",
            )
        })
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `None` unless the answer is a rate limit. GitHub's may have the status of a refusal.
fn wait_for_limit(answer: &Answer) -> Option<Duration> {
    const A_DAY_S: u64 = 24 * 3600;
    let number = |name| header(&answer.headers, name)?.parse::<u64>().ok();
    let asked_s = number(RETRY_AFTER.as_str());
    let is_used_up = number("x-ratelimit-remaining") == Some(0);
    let is_limit = answer.status == StatusCode::TOO_MANY_REQUESTS
        || (answer.status == StatusCode::FORBIDDEN && (asked_s.is_some() || is_used_up));
    let until_reset_s = || {
        let reset = number("x-ratelimit-reset").or(number("ratelimit-reset"))?;
        Some(reset.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs()))
    };
    let wait_s = asked_s
        .or_else(until_reset_s)
        .unwrap_or(LONGEST_WAIT.as_secs());
    is_limit.then(|| Duration::from_secs(wait_s.min(A_DAY_S)))
}
