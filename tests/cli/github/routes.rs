//! The endpoints of the mock GitHub, with the real one's limits.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::mock::{REPOSITORY, Reply, Run, State, TOKEN, URL};

fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({ "message": message }))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into()
}

struct Call<'a> {
    method: &'a str,
    query: HashMap<&'a str, String>,
    body: &'a Value,
}

impl Call<'_> {
    fn text(&self, key: &str) -> &str {
        self.body[key].as_str().unwrap_or_default()
    }

    fn page(&self, items: impl Iterator<Item = Value>, key: Option<&str>) -> Reply {
        let number = |name, default| {
            self.query
                .get(name)
                .map_or(default, |text| text.parse().unwrap())
        };
        let size = number("per_page", 30_usize).min(100);
        let mut items: Vec<_> = items.skip((number("page", 1) - 1) * size).collect();
        let more = (items.len() > size).then(|| ("link", format!("<{URL}>; rel=\"next\"")));
        items.truncate(size);
        Reply {
            headers: more.into_iter().collect(),
            ..Reply::json(200, key.map_or(json!(items), |key| json!({ key: items })))
        }
    }
}

pub fn route(state: &mut State, method: &str, url: &str, body: &Value, raw: bool) -> Reply {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    if path == "/user" {
        return refusal(403, "Resource not accessible by integration");
    }
    if path == "/app/installations/1/access_tokens" {
        state.app_scope = Some(body["repositories"].clone());
        let token =
            json!({"token": TOKEN, "expires_at": "2099-01-01T00:00:00Z", "permissions": {}});
        return Reply::json(201, token);
    }
    let query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name, decoded(value)));
    let call = Call {
        method,
        query: query.collect(),
        body,
    };
    let path = decoded(
        path.strip_prefix(&format!("/repos/{REPOSITORY}/"))
            .filter(|path| !path.ends_with('/'))
            .unwrap_or("?"),
    );
    let parts: Vec<&str> = path.split('/').collect();
    let reply = match parts[0] {
        "installation" => Some(Reply::json(200, json!({"id": 1, "app_slug": "gatekeeper"}))),
        "releases" => releases(state, &parts[1..]),
        "actions" => actions(state, &call, &parts[1..]),
        "git" | "contents" | "compare" => git(state, &call, &parts, raw),
        _ => pulls(state, &call, &parts),
    };
    reply.unwrap_or_else(|| refusal(404, "Not Found"))
}

fn pull(state: &State, number: u64) -> Option<Value> {
    let mut pull = state.pulls.get(&number)?.clone();
    for end in ["head", "base"] {
        pull[end]["sha"] = state
            .git(&["rev-parse", pull[end]["ref"].as_str()?])?
            .into();
    }
    Some(pull)
}

fn pulls(state: &mut State, call: &Call, parts: &[&str]) -> Option<Reply> {
    Some(match (call.method, parts) {
        ("GET", ["pulls", number]) => Reply::json(200, pull(state, number.parse().ok()?)?),
        ("GET", ["pulls"]) => {
            let all = state.pulls.keys().filter_map(|number| pull(state, *number));
            call.page(
                all.filter(|pull| pull["head"]["label"] == call.query["head"]),
                None,
            )
        }
        ("GET", ["collaborators", login, "permission"]) => {
            Reply::json(200, json!({ "permission": state.permissions.get(*login)? }))
        }
        ("POST" | "PATCH", ["issues", ..]) if call.text("body").len() > 65_536 => {
            refusal(422, "Body is too long")
        }
        ("GET", ["issues"]) => {
            let is_listed = |it: &&Value| {
                it["user"]["login"] == call.query["creator"]
                    && (call.query["state"] == "all" || it["state"] == "open")
            };
            call.page(state.issues.iter().filter(is_listed).cloned(), None)
        }
        ("POST", ["issues"]) => {
            let issue = json!({"number": 1000 + state.id(), "title": call.text("title"), "body": call.text("body"), "state": "open", "user": {"login": "github-actions[bot]"}});
            state.issues.push(issue.clone());
            Reply::json(201, issue)
        }
        ("PATCH", ["issues", number]) => {
            let issue = state
                .issues
                .iter_mut()
                .find(|it| it["number"].as_u64() == number.parse().ok())?;
            issue
                .as_object_mut()?
                .extend(call.body.as_object()?.clone());
            Reply::json(200, issue.clone())
        }
        ("GET", ["commits", sha, "pulls"]) => {
            call.page(state.merged.get(*sha).cloned().into_iter(), None)
        }
        ("GET", ["issues", number, "comments"]) => call.page(
            state
                .comments
                .iter()
                .filter(|(pr, _)| pr.to_string() == *number)
                .map(|(_, it)| it.clone()),
            None,
        ),
        ("POST", ["issues", number, "comments"]) => {
            let login = state
                .app_scope
                .as_ref()
                .map_or("github-actions[bot]", |_| "gatekeeper[bot]");
            let comment =
                json!({"id": state.id(), "body": call.text("body"), "user": {"login": login}});
            state.comments.push((number.parse().ok()?, comment.clone()));
            Reply::json(201, comment)
        }
        ("PATCH", ["issues", "comments", id]) => {
            let (_, comment) = state
                .comments
                .iter_mut()
                .find(|(_, comment)| comment["id"].as_u64() == id.parse().ok())?;
            comment["body"] = call.text("body").into();
            Reply::json(200, comment.clone())
        }
        ("GET", ["commits", sha, "statuses"]) => call.page(
            state
                .statuses
                .iter()
                .rev()
                .filter(|(of, _)| of == sha)
                .map(|(_, it)| it.clone()),
            None,
        ),
        ("POST", ["statuses", sha]) => {
            let text = call.text("description");
            if text.chars().count() > 140 || text.chars().any(|c| c.len_utf8() > 3) {
                return Some(refusal(422, "The description is invalid"));
            }
            state.statuses.push((sha.to_string(), call.body.clone()));
            Reply::json(201, call.body.clone())
        }
        _ => return None,
    })
}

fn shown_run(run: &Run) -> Value {
    json!({
        "id": run.id,
        "display_title": run.inputs["title"],
        "event": "workflow_dispatch",
        "head_branch": "main",
        "conclusion": run.cancelled.then_some("cancelled"),
        "status": if run.live { "queued" } else { "completed" },
    })
}

/// A release's files are the stored ones below `/release/`, and the nth has the id n.
fn releases(state: &State, parts: &[&str]) -> Option<Reply> {
    let mut paths: Vec<_> = state
        .stored
        .keys()
        .filter(|path| path.starts_with("/release/"))
        .collect();
    paths.sort();
    Some(match parts {
        ["tags", _] => {
            let assets = paths.iter().enumerate().map(|(id, path)| {
                let url = format!("https://api.github.com/repos/{REPOSITORY}/releases/assets/{id}");
                format!(
                    r#"{{"url": "{url}", "id": {id}, "name": "{}"}}"#,
                    &path["/release/".len()..]
                )
            });
            // The keys are in GitHub's order, which `json!` would not keep.
            let body = format!(
                r#"{{"name": "A release", "assets": [{}]}}"#,
                Vec::from_iter(assets).join(",")
            );
            Reply {
                body: body.into(),
                ..Reply::json(200, Value::Null)
            }
        }
        ["assets", id] => Reply {
            headers: vec![(
                "location",
                format!(
                    "{}{}",
                    state.storage_url,
                    paths.get(id.parse::<usize>().ok()?)?
                ),
            )],
            ..Reply::json(302, Value::Null)
        },
        _ => return None,
    })
}

fn actions(state: &mut State, call: &Call, parts: &[&str]) -> Option<Reply> {
    Some(match (call.method, parts) {
        ("POST", ["workflows", "perf-gate.yml", "dispatches"]) => {
            if call.text("ref") != "main"
                || !call.body["inputs"]
                    .as_object()?
                    .keys()
                    .eq(["order", "title"])
            {
                return Some(refusal(422, "Unexpected inputs"));
            }
            let id = state.id();
            state.runs.push(Run {
                id,
                inputs: call.body["inputs"].clone(),
                live: true,
                cancelled: false,
            });
            if state.dispatch_gives_204 {
                Reply::json(204, Value::Null)
            } else {
                Reply::json(200, json!({ "workflow_run_id": id }))
            }
        }
        ("GET", ["workflows", "perf-gate.yml", "runs"]) => {
            let listed = state.runs.iter().rev().filter(|_| !state.list_of_runs_lags);
            call.page(listed.map(shown_run), Some("workflow_runs"))
        }
        ("GET", ["runs", id]) => Reply::json(
            200,
            shown_run(state.runs.iter().find(|run| run.id.to_string() == *id)?),
        ),
        ("POST", ["runs", id, "cancel"]) => {
            let run = state
                .runs
                .iter_mut()
                .find(|run| run.id.to_string() == *id)?;
            run.cancelled |= run.live;
            if std::mem::take(&mut run.live) {
                Reply::json(202, json!({}))
            } else {
                refusal(409, "It is completed")
            }
        }
        ("GET", ["runs", id, "artifacts"]) => call.page(
            state
                .artifacts
                .iter()
                .filter(|it| it.run.to_string() == *id)
                .map(|it| it.fields.clone()),
            Some("artifacts"),
        ),
        ("GET", ["artifacts", id, "zip"]) => Reply {
            headers: vec![(
                "location",
                format!("{}/{id}?signature=secret", state.storage_url),
            )],
            ..Reply::json(302, Value::Null)
        },
        _ => return None,
    })
}

fn git(state: &State, call: &Call, parts: &[&str], raw: bool) -> Option<Reply> {
    Some(match (call.method, parts) {
        ("GET", ["compare", range]) => {
            let (base, head) = range.split_once("...")?;
            Reply::json(
                200,
                json!({"merge_base_commit": {"sha": state.git(&["merge-base", base, head])?}}),
            )
        }
        ("GET", ["contents", dir @ ..]) => {
            let listing = state
                .git(&[
                    "ls-tree",
                    &call.query["ref"],
                    &format!("./{}/", dir.join("/")),
                ])
                .filter(|it| !it.is_empty())?;
            let entry = |line: &str| {
                let fields: Vec<_> = line.splitn(4, [' ', '\t']).collect();
                json!({"type": if fields[1] == "blob" { "file" } else { "dir" }, "sha": fields[2], "path": fields[3],
                    "name": fields[3].rsplit('/').next(), "size": 0, "url": URL, "_links": {"self": URL, "git": URL, "html": URL}})
            };
            Reply::json(200, listing.lines().map(entry).collect())
        }
        ("GET", ["git", "blobs", id]) if raw => Reply {
            body: state.git_with(&["cat-file", "blob", id], b"")?,
            ..Reply::json(200, Value::Null)
        },
        ("GET", ["git", "ref", name @ ..]) => Reply::json(
            200,
            json!({"ref": name.join("/"), "node_id": "R", "url": URL, "object": {"type": "commit", "url": URL,
                "sha": state.git(&["rev-parse", "--verify", &format!("refs/{}", name.join("/"))])?}}),
        ),
        ("GET", ["git", "commits", id]) => {
            let ids = state.git(&["show", "--no-patch", "--format=%T %P", id])?;
            let mut ids = ids.split(' ').map(|sha| json!({ "sha": sha }));
            Reply::json(
                200,
                json!({"tree": ids.next(), "parents": ids.collect::<Vec<_>>()}),
            )
        }
        ("POST", ["git", "trees"]) => {
            state.git(&[
                "read-tree",
                call.body["base_tree"].as_str().unwrap_or("--empty"),
            ])?;
            for entry in call.body["tree"].as_array()? {
                let blob = state.git_with(
                    &["hash-object", "-w", "--stdin"],
                    entry["content"].as_str()?.as_bytes(),
                )?;
                let blob = String::from_utf8(blob).ok()?;
                state.git(&[
                    "update-index",
                    "--add",
                    "--cacheinfo",
                    entry["mode"].as_str()?,
                    blob.trim(),
                    entry["path"].as_str()?,
                ])?;
            }
            Reply::json(201, json!({ "sha": state.git(&["write-tree"])? }))
        }
        ("POST", ["git", "commits"]) => {
            let mut args = vec!["commit-tree", call.text("tree"), "-m", call.text("message")];
            args.extend(
                call.body["parents"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .flat_map(|parent| ["-p", parent.as_str().unwrap()]),
            );
            Reply::json(201, json!({ "sha": state.git(&args)? }))
        }
        ("PATCH", ["git", "refs", name @ ..]) => {
            let name = format!("refs/{}", name.join("/"));
            if call.body["force"] != true
                && state
                    .git(&["merge-base", "--is-ancestor", &name, call.text("sha")])
                    .is_none()
            {
                return Some(refusal(422, "Update is not a fast forward"));
            }
            state.git(&["update-ref", &name, call.text("sha")])?;
            Reply::json(200, json!({"object": {"sha": call.text("sha")}}))
        }
        _ => return None,
    })
}
