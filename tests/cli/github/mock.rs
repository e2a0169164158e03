//! A stateful GitHub on loopback, whose repository is a real one.
//!
//! With `REQUEST_LOG` set to a folder, it records each exchange there for `cargo xtask openapi`.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

use super::routes;

pub const TOKEN: &str = "ghs_MockTokenThatMustNeverLeak000000000000";
pub const REPOSITORY: &str = "acme/kernels";
/// The value of each address that an answer must have, and that perf-gate never follows.
pub const URL: &str = "http://127.0.0.1/unused";
pub const APP_ID: &str = "4242";
/// As on GitHub Enterprise Server.
const PREFIX: &str = "/api/v3";

#[derive(Default)]
pub struct State {
    pub origin: PathBuf,
    pub storage_url: String,
    pub pulls: HashMap<u64, Value>,
    pub permissions: HashMap<String, &'static str>,
    pub issues: Vec<Value>,
    /// The pull request that has brought each of some commits.
    pub merged: HashMap<String, Value>,
    /// Each with the number of its pull request or issue.
    pub comments: Vec<(u64, Value)>,
    /// Each with its commit, oldest first.
    pub statuses: Vec<(String, Value)>,
    pub runs: Vec<Run>,
    pub artifacts: Vec<Artifact>,
    /// Files of the storage host, by path.
    pub stored: HashMap<String, Vec<u8>>,
    /// The repositories for which the App has asked for a token. Its comments are then the App's.
    pub app_scope: Option<Value>,
    pub dispatch_gives_204: bool,
    /// Whether the list of runs shows none of them yet.
    pub list_of_runs_lags: bool,
    /// Each call, as `METHOD path`.
    pub calls: Vec<String>,
    /// For each request to the storage host, whether it had credentials.
    pub downloads: Vec<bool>,
    faults: Vec<(String, Fault)>,
    last_id: u64,
}

#[derive(Clone)]
pub struct Run {
    pub id: u64,
    pub inputs: Value,
    pub live: bool,
    pub cancelled: bool,
}

impl Run {
    pub fn order(&self) -> Value {
        serde_json::from_str(self.inputs["order"].as_str().unwrap()).unwrap()
    }
}

pub struct Artifact {
    pub run: u64,
    pub fields: Value,
}

/// What goes wrong with one request.
pub enum Fault {
    Refuse(u16, &'static str, Vec<(&'static str, String)>),
    /// It is carried out, and answered with 502.
    Land,
    /// The body never ends.
    Stall,
    /// Something else happens just before it.
    Race(Box<dyn FnOnce(&mut State) + Send>),
}

impl Fault {
    pub fn status(code: u16) -> Self {
        Self::Refuse(code, "No", Vec::new())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: if body.is_null() {
                Vec::new()
            } else {
                body.to_string().into()
            },
        }
    }
}

impl State {
    /// Ids rise across all kinds of thing.
    pub fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn git_with(&self, args: &[&str], input: &[u8]) -> Option<Vec<u8>> {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .current_dir(&self.origin);
        git.args(["-c", "user.name=mock", "-c", "user.email=mock@localhost"])
            .args(args);
        let mut git = git
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        git.stdin.take().unwrap().write_all(input).unwrap();
        Some(git.wait_with_output().unwrap())
            .filter(|output| output.status.success())
            .map(|output| output.stdout)
    }

    pub fn git(&self, args: &[&str]) -> Option<String> {
        self.git_with(args, b"")
            .map(|bytes| String::from_utf8(bytes).unwrap().trim_end().into())
    }

    pub fn upload(&mut self, run: u64, name: &str, zip: Vec<u8>) -> &mut Value {
        const TIME: &str = "2026-01-01T00:00:00Z";
        let id = self.id();
        self.artifacts.push(Artifact {
            run,
            fields: json!({"id": id, "name": name, "size_in_bytes": zip.len(), "expired": false, "node_id": "A",
                "url": URL, "archive_download_url": URL, "created_at": TIME, "updated_at": TIME, "expires_at": TIME}),
        });
        self.stored.insert(format!("/{id}"), zip);
        &mut self.artifacts.last_mut().unwrap().fields
    }
}

pub struct Mock {
    state: Arc<Mutex<State>>,
    servers: [Arc<Server>; 2],
}

impl Mock {
    pub fn start(origin: PathBuf) -> Self {
        let servers = [(); 2].map(|()| Arc::new(Server::http("127.0.0.1:0").unwrap()));
        let storage_url = format!("http://{}", servers[1].server_addr());
        let state = Arc::new(Mutex::new(State {
            origin,
            storage_url,
            ..State::default()
        }));
        for (server, serve) in servers.iter().cloned().zip([api, storage]) {
            let state = Arc::clone(&state);
            std::thread::spawn(move || {
                server
                    .incoming_requests()
                    .for_each(|request| serve(&mut state.lock().unwrap(), request))
            });
        }
        Self { state, servers }
    }

    pub fn url(&self) -> String {
        format!("http://{}{PREFIX}", self.servers[0].server_addr())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Befalls the next request that has this method and holds this text, as in `POST /comments`.
    pub fn fault(&self, pattern: &str, fault: Fault) {
        self.state().faults.push((pattern.into(), fault));
    }

    pub fn count(&self, pattern: &str) -> usize {
        self.state()
            .calls
            .iter()
            .filter(|call| matches(pattern, call))
            .count()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.servers.iter().for_each(|server| server.unblock());
    }
}

fn matches(pattern: &str, call: &str) -> bool {
    pattern.split(' ').all(|part| call.contains(part))
}

fn header<'a>(request: &'a Request, name: &'static str) -> Option<&'a str> {
    request
        .headers()
        .iter()
        .find(|header| header.field.equiv(name))
        .map(|header| header.value.as_str())
}

/// Git LFS's batch API, which only a request with credentials may use. Its objects are the stored `/OID`.
fn lfs_batch(state: &State, mut request: Request) {
    let has_token = header(&request, "authorization").is_some_and(|it| it.starts_with("basic "));
    let mut body: Value = serde_json::from_reader(request.as_reader()).unwrap();
    for object in body["objects"].as_array_mut().unwrap() {
        let href = format!("{}/{}", state.storage_url, object["oid"].as_str().unwrap());
        object["actions"] = json!({"download": {"href": href}});
    }
    let reply = Reply {
        headers: vec![("content-type", "application/vnd.git-lfs+json".into())],
        ..Reply::json(
            if has_token { 200 } else { 403 },
            json!({"objects": body["objects"]}),
        )
    };
    respond(request, reply);
}

fn storage(state: &mut State, request: Request) {
    if request.url().ends_with("/objects/batch") {
        return lfs_batch(state, request);
    }
    state
        .downloads
        .push(header(&request, "authorization").is_some());
    let file = state
        .stored
        .get(request.url().split('?').next().unwrap())
        .cloned();
    respond(
        request,
        file.map_or(Reply::json(404, Value::Null), |body| Reply {
            status: 200,
            headers: Vec::new(),
            body,
        }),
    );
}

/// An App signs in with a JSON Web Token that names it. All else takes the one token.
fn is_authorised(request: &Request, url: &str) -> bool {
    let bearer = header(request, "authorization").and_then(|it| it.strip_prefix("Bearer "));
    if !url.contains("/installation") {
        return bearer == Some(TOKEN);
    }
    let claims = bearer.and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it.split('.').nth(1)?).ok());
    let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
    claims["iss"].to_string().trim_matches('"') == APP_ID
}

fn api(state: &mut State, mut request: Request) {
    let mut text = String::new();
    request.as_reader().read_to_string(&mut text).unwrap();
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let (method, url) = (
        request.method().to_string(),
        // A proxy passes on the whole address.
        request
            .url()
            .split_once(PREFIX)
            .map_or("/elsewhere", |(_, path)| path)
            .to_owned(),
    );
    let call = format!("{method} {url}");
    let fault = state
        .faults
        .iter()
        .position(|(pattern, _)| matches(pattern, &call))
        .map(|at| state.faults.remove(at).1);
    state.calls.push(call);

    let proper = header(&request, "user-agent").is_some()
        && header(&request, "x-github-api-version") == Some("2022-11-28");
    let raw = header(&request, "accept").is_some_and(|accept| accept.contains("raw"));
    let route = |state: &mut State| {
        let reply = routes::route(state, &method, &url, &body, raw);
        let answer = serde_json::from_slice::<Value>(&reply.body)
            .ok()
            .filter(|_| !raw);
        record(
            &json!({"method": method, "url": url, "body": body, "status": reply.status, "reply": answer}),
        );
        reply
    };
    let reply = match fault {
        _ if !is_authorised(&request, &url) => {
            Reply::json(401, json!({"message": "Bad credentials"}))
        }
        _ if !proper => Reply::json(400, json!({"message": "A header is missing"})),
        None => route(state),
        Some(Fault::Refuse(status, message, headers)) => Reply {
            headers,
            ..Reply::json(status, json!({ "message": message }))
        },
        Some(Fault::Land) => Reply {
            status: 502,
            ..route(state)
        },
        Some(Fault::Race(event)) => {
            event(state);
            route(state)
        }
        Some(Fault::Stall) => {
            let mut connection = request.into_writer();
            connection
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{")
                .and_then(|()| connection.flush())
                .unwrap();
            return std::mem::forget(connection);
        }
    };
    respond(request, reply);
}

fn respond(
    request: Request,
    Reply {
        status,
        headers,
        body,
    }: Reply,
) {
    let mut response = Response::from_data(body).with_status_code(status);
    headers
        .into_iter()
        .for_each(|(name, value)| response.add_header(Header::from_bytes(name, value).unwrap()));
    // The client may have given up.
    std::thread::spawn(move || request.respond(response).ok());
}

fn record(exchange: &Value) {
    if let Some(dir) = std::env::var_os("REQUEST_LOG") {
        serde_json::to_writer(
            tempfile::NamedTempFile::new_in(dir)
                .unwrap()
                .keep()
                .unwrap()
                .0,
            exchange,
        )
        .unwrap();
    }
}
