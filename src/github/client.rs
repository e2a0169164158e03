//! Runs octocrab's requests: bounded in time, and repeated only where that is safe.
//!
//! They go through the proxy that `HTTPS_PROXY` and `NO_PROXY` ask for, and trust the system's certificates.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use http::Method;
use http::header::{ACCEPT, USER_AGENT};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use octocrab::{FromResponse, GitHubError, Octocrab, Page, ReqwestClientConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::credentials::Credentials;
use super::{Error, retry};
use crate::model::text::clipped;

pub const JSON: &str = "application/vnd.github+json";
/// The size limit of a response. It covers the largest artifact that is read, and any page of JSON.
pub const MAX_BYTES: usize = 64 << 20;
const TRIES: u32 = 5;

/// Percent-encodes a value for a query string.
pub fn encoded(text: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, KEPT).to_string()
}

/// Percent-encodes a name for a URL path, keeping its slashes.
pub fn segments(text: &str) -> String {
    text.split('/').map(encoded).collect::<Vec<_>>().join("/")
}

/// Tells whether a write took effect although it got no answer.
type Landed<'a> = &'a dyn Fn() -> Result<bool, Error>;

/// A connection to the API.
pub struct Client {
    pub crab: Octocrab,
    runtime: Runtime,
    timeout: Duration,
    patience: Cell<Duration>,
}

impl Client {
    /// Creates a client. `patience` limits the total wait between retries, over all requests.
    pub fn new(
        url: &str,
        credentials: &Credentials,
        timeout: Duration,
        patience: Duration,
    ) -> Result<Self, Error> {
        let builder = Some(url)
            .filter(|url| url.contains("://"))
            .and_then(|url| Octocrab::builder().base_uri(url).ok())
            .ok_or_else(|| Error::Setup(format!("`{url}` is not the address of an API")))?;
        let agent = concat!("perf-gate/", env!("CARGO_PKG_VERSION"));
        let builder = builder.add_header(USER_AGENT, agent.into());
        let builder = match credentials {
            Credentials::Token(token) => builder.personal_token(token.as_str()),
            Credentials::App(id, key) => builder.app(*id, key.clone()),
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| Error::Setup(error.to_string()))?;
        let crab = runtime
            .block_on(async { builder.build_with_reqwest(ReqwestClientConfig::Default) })
            .map_err(|error| Error::Setup(root_cause(&error)))?;
        Ok(Self {
            crab,
            runtime,
            timeout,
            patience: patience.into(),
        })
    }

    /// Reads one object.
    pub fn get<T: FromResponse>(&self, path: &str) -> Result<T, Error> {
        let answer = self.send(Method::GET, path, None, JSON, None)?;
        self.parse(path, answer)
    }

    /// Reads a file's bytes, in the form that `accept` asks for.
    pub fn download(&self, path: &str, accept: &str) -> Result<Vec<u8>, Error> {
        Ok(self
            .send(Method::GET, path, None, accept, None)?
            .into_body())
    }

    /// Makes a write that does no harm if it is done twice.
    pub fn write<T: FromResponse>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        self.parse(path, self.send(method, path, body, JSON, None)?)
    }

    /// Posts again only if `landed` says that the last try had no effect. Gives null for no answer.
    pub fn post_once(&self, path: &str, body: &Value, landed: Landed) -> Result<Value, Error> {
        let answer = self.send(Method::POST, path, Some(body), JSON, Some(landed))?;
        Ok(serde_json::from_slice(answer.body()).unwrap_or_default())
    }

    /// Reads up to `pages` pages of a list.
    pub fn list<T: DeserializeOwned>(&self, path: &str, pages: usize) -> Result<Vec<T>, Error> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        for number in 1..=pages {
            let page: Page<T> =
                self.get(&format!("{path}{separator}per_page=100&page={number}"))?;
            all.extend(page.items);
            if page.next.is_none() {
                break;
            }
        }
        Ok(all)
    }

    fn parse<T: FromResponse>(&self, path: &str, answer: Answer) -> Result<T, Error> {
        let answer = answer.map(octocrab::OctoBody::from);
        let parsed = self.runtime.block_on(T::from_response(answer));
        parsed.map_err(|error| {
            let cause = root_cause(&error);
            Error::Unusable(format!(
                "GitHub's answer for {path} is not as its API describes: {cause}"
            ))
        })
    }

    /// Sends a request until it succeeds, is refused, or runs out of tries or of `patience`.
    fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        accept: &str,
        landed: Option<Landed>,
    ) -> Result<Answer, Error> {
        let name = format!("{method} {}", path.split('?').next().unwrap_or_default());
        let mut tries = 0;
        loop {
            let request = http::Request::builder().method(&method).uri(path);
            let attempt = self.exchange(request.header(ACCEPT, accept), body);
            let attempt = async { tokio::time::timeout(self.timeout, attempt).await };
            let (cause, limited) = match self.runtime.block_on(attempt) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {
                    let cause = format!("the answer to {name} is over {} MiB", MAX_BYTES >> 20);
                    return Err(Error::Unusable(cause));
                }
                Ok(Err(error)) => match error.downcast_ref() {
                    Some(octocrab::Error::GitHub { source, .. }) => setback(&name, source, tries)?,
                    _ => (root_cause(&*error), None),
                },
                Err(_) => {
                    let limit = humantime::format_duration(self.timeout);
                    (format!("no whole answer in {limit}"), None)
                }
            };
            let wait = limited.unwrap_or_else(|| retry::growing(self.timeout / 10, tries));
            let shown = humantime::format_duration(wait);
            tries += 1;
            let patience = self.patience.get();
            if tries >= TRIES || wait > patience {
                let cause = format!("{cause}; gave up rather than wait {shown}");
                return Err(Error::Unanswered(name, cause));
            }
            log::warn!("{name}: {cause}; waiting {shown}");
            self.patience.set(patience - wait);
            std::thread::sleep(wait);
            if let (Some(landed), None) = (landed, limited)
                && landed()?
            {
                return Ok(Answer::default());
            }
        }
    }

    /// Makes one try. A redirect to another host is followed without the token.
    async fn exchange(
        &self,
        request: http::request::Builder,
        body: Option<&Value>,
    ) -> Result<Answer, Box<dyn std::error::Error + Send + Sync>> {
        let request = self.crab.build_request(request, body)?;
        let response = octocrab::map_github_error(self.crab.execute(request).await?).await?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_BYTES).collect().await?;
        Ok(Answer::from_parts(head, body.to_bytes().into()))
    }
}

type Answer = http::Response<Vec<u8>>;

/// What is worth another try: its cause, and the wait that a rate limit asks for. All else is a refusal.
fn setback(
    request: &str,
    error: &GitHubError,
    tries: u32,
) -> Result<(String, Option<Duration>), Error> {
    let status = error.status_code;
    if status.is_server_error() {
        return Ok((status.to_string(), None));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let headers = error.headers.clone().unwrap_or_default();
    match retry::rate_limit(status, &headers, &error.message, now, tries) {
        Some(wait) => Ok(("a rate limit".into(), Some(wait))),
        None => Err(Error::Refused {
            request: request.into(),
            status: status.as_u16(),
            message: clipped(&error.message, 300).into(),
        }),
    }
}

/// The messages around the innermost one hold backtraces and addresses, which may be signed ones.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
