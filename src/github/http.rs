//! Requests to GitHub: bounded in time and size, and repeated only where that is safe.
//!
//! They go through the proxy that `HTTPS_PROXY` and `NO_PROXY` ask for, and trust the system's certificates.

use std::cell::Cell;
use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Agent;
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, LOCATION};
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Error, retry};
use crate::model::text::clipped;

const API_VERSION: &str = "2022-11-28";
const JSON: &str = "application/vnd.github+json";
/// The size limit of a response. It covers the largest artifact that is read, and any page of JSON.
pub const MAX_BYTES: usize = 64 << 20;
const TRIES: u32 = 5;
const REDIRECTS: usize = 5;

/// Percent-encodes a value for a query string.
pub fn encoded(text: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, KEPT).to_string()
}

/// Percent-encodes a name for a URL path, keeping its slashes.
pub fn segments(text: &str) -> String {
    text.split('/').map(encoded).collect::<Vec<_>>().join("/")
}

/// One request.
pub struct Call<'a> {
    method: Method,
    path: &'a str,
    body: Option<&'a Value>,
    accept: &'static str,
    /// For a write that must not happen twice, this checks whether an unanswered try took effect.
    landed: Option<&'a dyn Fn() -> Result<bool, Error>>,
}

impl<'a> Call<'a> {
    /// A request that may be repeated.
    pub fn new(method: Method, path: &'a str, body: Option<&'a Value>) -> Self {
        Self {
            method,
            path,
            body,
            accept: JSON,
            landed: None,
        }
    }

    /// Asks for a file's raw bytes instead of JSON.
    pub fn raw(self) -> Self {
        Self {
            accept: "application/vnd.github.raw+json",
            ..self
        }
    }

    /// Retries the request only if `landed` says that it did not take effect. If it did, the
    /// response is empty.
    pub fn once(self, landed: &'a dyn Fn() -> Result<bool, Error>) -> Self {
        Self {
            landed: Some(landed),
            ..self
        }
    }

    fn name(&self) -> String {
        format!(
            "{} {}",
            self.method,
            self.path.split('?').next().unwrap_or_default()
        )
    }
}

/// A connection to the API.
pub struct Http {
    agent: Agent,
    token: String,
    origin: String,
    /// `/api/v3` on GitHub Enterprise Server.
    prefix: String,
    timeout: Duration,
    patience: Cell<Duration>,
}

fn origin(uri: &Uri) -> Option<String> {
    Some(format!("{}://{}", uri.scheme_str()?, uri.authority()?))
}

impl Http {
    /// Creates a client. `patience` limits the total wait between retries, over all requests.
    pub fn new(
        url: &str,
        token: &str,
        timeout: Duration,
        patience: Duration,
    ) -> Result<Self, Error> {
        let uri = url.parse::<Uri>().unwrap_or_default();
        let origin = origin(&uri)
            .ok_or_else(|| Error::Setup(format!("`{url}` is not the address of an API")))?;
        #[allow(
            deprecated,
            reason = "the other provider, AWS-LC, is a large C library to build"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("perf-gate/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0);
        let prefix = uri.path().trim_end_matches('/').into();
        Ok(Self {
            agent: config.build().into(),
            token: token.into(),
            origin,
            prefix,
            timeout,
            patience: patience.into(),
        })
    }

    /// Reads one object.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        parse(path, self.send(&Call::new(Method::GET, path, None))?.body())
    }

    /// Makes a write that does no harm if it is done twice.
    pub fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T, Error> {
        parse(
            path,
            self.send(&Call::new(method, path, Some(body)))?.body(),
        )
    }

    /// Reads up to `pages` pages of a list. If each page is an object, `key` names the list in it.
    pub fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        key: Option<&str>,
        pages: usize,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        for page in 1..=pages {
            let paged = format!(
                "{path}{}per_page=100&page={page}",
                if path.contains('?') { '&' } else { '?' }
            );
            let reply = self.send(&Call::new(Method::GET, &paged, None))?;
            let json: Value = parse(path, reply.body())?;
            let items: Result<Vec<T>, _> =
                serde::Deserialize::deserialize(key.map_or(&json, |key| &json[key]));
            all.extend(items.map_err(|error| unexpected(path, &error))?);
            if !reply
                .headers()
                .get(LINK)
                .and_then(|link| link.to_str().ok())
                .is_some_and(|link| link.contains("rel=\"next\""))
            {
                break;
            }
        }
        Ok(all)
    }

    /// Sends a request until it succeeds, is refused, or runs out of tries or of `patience`.
    pub fn send(&self, call: &Call) -> Result<Response<Vec<u8>>, Error> {
        let mut tries = 0;
        loop {
            let (cause, limited) = match self.follow(call) {
                Ok(reply) if reply.body().len() > MAX_BYTES => {
                    return Err(Error::Unusable(format!(
                        "the answer to {} is over {} MiB",
                        call.name(),
                        MAX_BYTES >> 20
                    )));
                }
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                Ok(reply) if reply.status().is_server_error() => (reply.status().to_string(), None),
                Ok(reply) => (
                    "a rate limit".into(),
                    Some(rate_limit(call, &reply, tries)?),
                ),
                Err(cause) => (cause, None),
            };
            let wait = limited.unwrap_or_else(|| retry::growing(self.timeout / 10, tries));
            let shown = humantime::format_duration(wait);
            tries += 1;
            let patience = self.patience.get();
            if tries >= TRIES || wait > patience {
                return Err(Error::Unanswered(
                    call.name(),
                    format!("{cause}; gave up rather than wait {shown}"),
                ));
            }
            log::warn!("{}: {cause}; waiting {shown}", call.name());
            self.patience.set(patience - wait);
            std::thread::sleep(wait);
            if let (Some(landed), None) = (call.landed, limited)
                && landed()?
            {
                return Ok(Response::default());
            }
        }
    }

    /// Makes one try, following redirects. The token is sent only to the API's own origin.
    fn follow(&self, call: &Call) -> Result<Response<Vec<u8>>, String> {
        let start = Instant::now();
        let mut host = self.origin.clone();
        let mut target = format!("{}{}", self.prefix, call.path);
        for _ in 0..REDIRECTS {
            let time_left = self.timeout.saturating_sub(start.elapsed());
            let reply =
                self.exchange(call, &host, &target, time_left)
                    .map_err(|error| match error {
                        ureq::Error::Timeout(_) => format!(
                            "no whole answer in {}",
                            humantime::format_duration(self.timeout)
                        ),
                        // Its own message would hold the address, which may be a signed one.
                        ureq::Error::BadUri(_) => "it redirected to an invalid address".into(),
                        other => other.to_string(),
                    })?;
            if !reply.status().is_redirection() {
                return Ok(reply);
            }
            let location = reply
                .headers()
                .get(LOCATION)
                .and_then(|to| to.to_str().ok()?.parse::<Uri>().ok());
            let Some(location) = location else {
                return Ok(reply);
            };
            host = origin(&location).unwrap_or(host);
            target = location
                .path_and_query()
                .map_or("/".into(), ToString::to_string);
        }
        Err("too many redirects".into())
    }

    /// Sends one request, and stops reading the response once it exceeds `MAX_BYTES`.
    fn exchange(
        &self,
        call: &Call,
        host: &str,
        target: &str,
        limit: Duration,
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(format!("{host}{target}"))
            .header(ACCEPT, call.accept)
            .header("x-github-api-version", API_VERSION);
        if host == self.origin {
            request = request.header(AUTHORIZATION, format!("Bearer {}", self.token));
        }
        let response = if call.method == Method::GET {
            self.run(request.body(())?, limit)
        } else {
            let body = call.body.map(Value::to_string).unwrap_or_default();
            self.run(
                request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body)?,
                limit,
            )
        };
        let (head, body) = response?.into_parts();
        let mut bytes = Vec::new();
        body.into_reader()
            .take(MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        Ok(Response::from_parts(head, bytes))
    }

    fn run(
        &self,
        request: Request<impl ureq::AsSendBody>,
        limit: Duration,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let request = self
            .agent
            .configure_request(request)
            .timeout_global(Some(limit));
        self.agent.run(request.build())
    }
}

/// Returns how long to wait if the reply is a rate limit. Any other reply is a refusal.
fn rate_limit(call: &Call, reply: &Response<Vec<u8>>, tries: u32) -> Result<Duration, Error> {
    let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let message = json["message"]
        .as_str()
        .or(reply.status().canonical_reason())
        .unwrap_or_default();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    retry::rate_limit(reply.status(), reply.headers(), message, now, tries).ok_or_else(|| {
        Error::Refused {
            request: call.name(),
            status: reply.status().as_u16(),
            message: clipped(message, 300).into(),
        }
    })
}

fn parse<T: DeserializeOwned>(path: &str, body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(if body.is_empty() { b"null" } else { body })
        .map_err(|error| unexpected(path, &error))
}

fn unexpected(path: &str, error: &serde_json::Error) -> Error {
    Error::Unusable(format!(
        "GitHub's answer for {path} is not as its API describes: {error}"
    ))
}
