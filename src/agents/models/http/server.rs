//! Sends requests to one server, and names what goes wrong before its answer begins.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, NoProxy, Proxy, RequestBuilder, Response, Url, redirect};
use serde::Serialize;
use tokio::time::{Instant, timeout, timeout_at};

use crate::agents::provider::Request;
use crate::agents::{failure, reset};
use crate::config::{Env, ProviderConfig, provider_variable};
use crate::events::{Bill, Failure, FailureKind, ProviderName};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How an API is reached, where the user does not say otherwise.
pub struct ApiSpec {
    pub endpoint: &'static str,
    /// The requests' paths begin with these, so they are taken off an endpoint that ends in them.
    pub suffixes: &'static [&'static str],
    pub auth: Auth,
    /// The longest time for which the server may send nothing.
    pub silence_s: u64,
}

/// How a key is presented.
pub enum Auth {
    Bearer,
    Header {
        name: &'static str,
        /// Headers that every request carries, with or without a key.
        others: &'static [(&'static str, &'static str)],
    },
}

/// The address of one provider's server, and the client that talks to it. It follows no redirect,
/// which could take the key elsewhere, and it never retries.
pub struct Server {
    pub name: ProviderName,
    pub config: ProviderConfig,
    pub base: Url,
    /// What its refusals have shown of the fields that it takes.
    pub quirks: Quirks,
    spec: ApiSpec,
    proxy: Option<ProxyChoice>,
    /// Built on first use, because loading the system's certificates is slow.
    client: OnceLock<Client>,
}

/// The ways in which a server that speaks OpenAI's API has turned out to differ from others.
#[derive(Default)]
pub struct Quirks {
    pub wants_max_completion_tokens: AtomicBool,
    pub refuses_stream_options: AtomicBool,
    pub wants_responses: AtomicBool,
}

struct ProxyChoice {
    address: String,
    exceptions: Option<NoProxy>,
}

impl Server {
    pub fn new(
        name: &ProviderName,
        config: &ProviderConfig,
        env: &Env,
        spec: ApiSpec,
    ) -> anyhow::Result<Self> {
        let mut base = Url::parse(config.endpoint.as_deref().unwrap_or(spec.endpoint))?;
        let path = without_suffixes(base.path(), spec.suffixes).to_owned();
        base.set_path(&path);
        Ok(Self {
            name: name.clone(),
            config: config.clone(),
            proxy: proxy_for(&base, env),
            base,
            quirks: Quirks::default(),
            spec,
            client: OnceLock::new(),
        })
    }

    /// Whether this is the vendor's hosted service, and not another server that speaks its API.
    pub fn is_vendors_own(&self) -> bool {
        Url::parse(self.spec.endpoint)
            .is_ok_and(|usual| usual.host() == self.base.host() && !is_loopback(&usual))
    }

    pub async fn get(&self, path: &str) -> Result<Response, Failure> {
        self.send(self.request(Method::GET, path)?).await
    }

    /// The headers name the agent, the stage and the item, so that a gateway can attribute spend.
    pub async fn post(
        &self,
        path: &str,
        body: &(impl Serialize + Sync),
        request: Request<'_>,
    ) -> Result<Response, Failure> {
        let agent = request.call.agent.escape_default().to_string();
        let stage = request.id.task.stage.escape_default().to_string();
        let mut post = self
            .request(Method::POST, path)?
            .json(body)
            .header("X-Clk-Agent", agent)
            .header("X-Clk-Stage", stage);
        if let Some(item) = request.run.and_then(|run| run.id().item()) {
            post = post.header("X-Clk-Item", item.0);
        }
        self.send(post).await
    }

    /// `path` goes under the endpoint, and may have a query of one pair.
    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        let client = self.client().map_err(|error| self.no_answer(error))?;
        let mut request = client.request(method, url);
        if let Auth::Header { others, .. } = self.spec.auth {
            for (name, value) in others {
                request = request.header(*name, *value);
            }
        }
        let Some(key) = &self.config.api_key else {
            return Ok(request);
        };
        Ok(match self.spec.auth {
            Auth::Bearer => request.bearer_auth(key),
            Auth::Header { name, .. } => request.header(name, key),
        })
    }

    fn client(&self) -> reqwest::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let mut builder = Client::builder()
            .user_agent(concat!("clk/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .no_proxy();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(&proxy.address)?.no_proxy(proxy.exceptions.clone()));
        } else if self.base.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build()?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let sent = timeout(self.patience(), request.send()).await;
        let sent = sent.map_err(|_| self.silence())?;
        let response = sent.map_err(|error| self.no_answer(error))?;
        if !response.status().is_success() {
            return Err(self.error_response(response).await);
        }
        if has_content_type(&response, "text/html") {
            let endpoint = provider_variable(&self.name, "endpoint");
            let what = format!("answered with a web page; check {endpoint}");
            return Err(self.failure(FailureKind::Setup, &what));
        }
        Ok(response)
    }

    async fn error_response(&self, mut response: Response) -> Failure {
        let retry_at = reset::in_headers(response.headers(), SystemTime::now().into());
        let mut body = Vec::new();
        let deadline = Instant::now() + self.patience();
        // If the body breaks off, the status says enough.
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        body.truncate(MAX_ERROR_BYTES);
        let status = response.status().as_u16();
        let mut failure = self.reported_error(Some(status), &String::from_utf8_lossy(&body));
        failure.retry_at = retry_at.or(failure.retry_at);
        failure
    }

    fn no_answer(&self, error: reqwest::Error) -> Failure {
        let (kind, fix) = if error.is_builder() {
            let key = provider_variable(&self.name, "api_key");
            (FailureKind::Setup, format!("check {key} and any proxy"))
        } else if error.is_connect() {
            let endpoint = provider_variable(&self.name, "endpoint");
            (
                FailureKind::Overload,
                format!("start it, or check {endpoint}"),
            )
        } else if error.is_timeout() {
            return self.silence();
        } else {
            (FailureKind::CutStream, "see the server's log".to_owned())
        };
        let origin = self.base.origin().ascii_serialization();
        let error = anyhow::Error::from(error.without_url());
        let what = format!("at {origin} gave no answer: {}; {fix}", error.root_cause());
        self.failure(kind, &what)
    }

    /// A failure whose message is the provider's name and then `what`.
    pub fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        Failure::new(kind, format!("{} {}", self.name, failure::one_line(what)))
    }

    pub fn cut_stream(&self, what: &str) -> Failure {
        self.failure(FailureKind::CutStream, what)
    }

    /// For a reply that was filtered or declined. The model had worked on it by then.
    pub fn withheld(&self, what: &str) -> Failure {
        self.failure(FailureKind::Refused, what)
            .billed(Bill::Unknown)
    }

    pub fn unfinished(&self) -> Failure {
        self.cut_stream("ended its stream before the reply was finished")
    }

    pub fn silence(&self) -> Failure {
        failure::silence(&self.name, self.silence_s())
    }

    pub fn reported_error(&self, status: Option<u16>, body: &str) -> Failure {
        let body = failure::without_key(body, self.config.api_key.as_deref());
        failure::classify(&self.name, status, &body, None)
    }

    /// How long the server may send nothing that is news. Bytes alone do not count.
    pub fn patience(&self) -> Duration {
        const A_YEAR_S: u64 = 365 * 24 * 3600;
        Duration::from_secs(self.silence_s().min(A_YEAR_S))
    }

    fn silence_s(&self) -> u64 {
        self.config.timeout_s.unwrap_or(self.spec.silence_s)
    }
}

pub fn has_content_type(response: &Response, media_type: &str) -> bool {
    let header = response.headers().get(CONTENT_TYPE);
    header
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.to_lowercase().starts_with(media_type))
}

/// `address` less a last slash, and then less each of `suffixes` in turn.
pub fn without_suffixes<'a>(address: &'a str, suffixes: &[&str]) -> &'a str {
    let mut rest = address.trim_end_matches('/');
    for suffix in suffixes {
        rest = rest.strip_suffix(suffix).unwrap_or(rest);
    }
    rest
}

fn proxy_for(url: &Url, env: &Env) -> Option<ProxyChoice> {
    if is_loopback(url) {
        return None;
    }
    let variable = |name: &str| {
        let value = env.get(name).or(env.get(&name.to_uppercase()));
        value.filter(|value| !value.is_empty())
    };
    let address = variable(&format!("{}_proxy", url.scheme())).or(variable("all_proxy"))?;
    Some(ProxyChoice {
        address: address.clone(),
        exceptions: variable("no_proxy").and_then(|hosts| NoProxy::from_string(hosts)),
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost",
    }
}
