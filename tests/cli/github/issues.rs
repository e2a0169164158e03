//! The night watch's issues, from their opening to their closing.

use serde_json::{Value, json};

use super::mock::{Fault, Mock, REPOSITORY, TOKEN};
use super::runner::yaml;
use crate::sandbox::Sandbox;
use crate::watch::project;

/// A watched project whose last commit, of pull request 7, is 30% slower.
fn slowed() -> (Sandbox, Mock, String) {
    let sandbox = project();
    let mock = Mock::start(sandbox.path(".git"));
    let sandbox = sandbox
        .env("GITHUB_TOKEN", TOKEN)
        .env("GITHUB_REPOSITORY", REPOSITORY)
        .env("GITHUB_API_URL", &mock.url());
    sandbox.run("watch --github").exits(0);
    let culprit = sandbox.change("decode", 130, "Fuse @everyone's <b>kernels</b>");
    let pull =
        json!({"number": 7, "user": {"login": "contributor"}, "merged_at": "2026-01-01T00:00:00Z"});
    mock.state().merged.insert(culprit.clone(), pull);
    mock.state()
        .permissions
        .extend([("maintainer".into(), "write"), ("triager".into(), "read")]);
    (sandbox, mock, culprit)
}

fn only_issue(mock: &Mock) -> Value {
    let ours = Vec::from_iter(
        mock.state()
            .issues
            .iter()
            .filter(|it| it["user"]["login"] == "github-actions[bot]")
            .cloned(),
    );
    let [only] = ours.try_into().unwrap();
    only
}

fn comment(mock: &Mock, login: &str, body: &str) {
    let (number, id) = (
        only_issue(mock)["number"].as_u64().unwrap(),
        mock.state().id(),
    );
    mock.state().comments.push((
        number,
        json!({"id": id, "body": body, "user": {"login": login}}),
    ));
}

#[test]
fn a_culprit_has_one_issue_which_a_revert_closes() {
    let (sandbox, mock, culprit) = slowed();
    mock.fault("POST /issues", Fault::Land);
    sandbox.run("watch --github --timeout 1s").exits(1);
    let issue = only_issue(&mock);
    let body = issue["body"].as_str().unwrap();
    for words in [
        &culprit,
        "#7, by @contributor",
        "| `decode` | `time` | +30.0% |",
        "perf-gate bisect",
    ] {
        assert!(body.contains(words), "no {words} in {body}");
    }
    assert!(
        !body.contains("@everyone") && !body.contains("<b>"),
        "{body}"
    );

    // Neither a copy of its marker nor closing it by hand changes anything.
    mock.state().issues[0]["state"] = "closed".into();
    mock.state().issues.insert(0, json!({"number": 3, "title": "", "body": body, "state": "open", "user": {"login": "stranger"}}));
    sandbox.change("notes", 1, "Write notes");
    sandbox.run("watch --github").exits(1);
    assert_eq!(only_issue(&mock), issue);
    sandbox.run("history issues").exits(0);
    assert_eq!(mock.count("PATCH"), 1);

    sandbox.git(&format!("revert --no-edit {culprit}"));
    sandbox.run("watch --github").exits(0).says("FIXED");
    let issue = only_issue(&mock);
    assert!(issue["state"] == "closed" && issue["body"].as_str().unwrap().contains("It is undone"));
}

#[test]
fn only_a_comment_with_permission_and_a_reason_accepts_it() {
    let (sandbox, mock, _) = slowed();
    sandbox.run("watch --github").exits(1);
    comment(&mock, "triager", "/perf-gate accept --comment fine by me");
    comment(&mock, "maintainer", "/perf-gate accept");
    comment(&mock, "maintainer", "Should we /perf-gate accept this?");
    sandbox.run("watch --github").exits(1);
    sandbox.run("history issues").exits(0);
    assert_eq!(
        (&only_issue(&mock)["state"], mock.count("POST /comments")),
        (&json!("open"), 2)
    );

    comment(
        &mock,
        "maintainer",
        "/perf-gate accept --comment \"the price of accuracy\"",
    );
    let night = sandbox.run("watch --github --json -").exits(0).json();
    assert_eq!(
        night["culprits"][0]["accepted"],
        "the price of accuracy (maintainer)"
    );
    assert_eq!(only_issue(&mock)["state"], "closed");
    sandbox.change("notes", 1, "Write notes");
    sandbox.run("watch").exits(0);
}

#[test]
fn the_workflows_scripts_carry_a_night_from_one_machine_to_the_next() {
    let (sandbox, mock, _) = slowed();
    sandbox.git("clone --quiet --bare . home/origin");
    let workflow = yaml(".github/workflows/perf-gate-watch.yml");
    assert_eq!(
        workflow["jobs"]["watch"]["permissions"],
        json!({"contents": "read"})
    );
    // Gives the exit codes of a job's scripts, in a clone of its own.
    let job = |name: &str, place: &str, prepare: &str| {
        sandbox
            .shell(&format!(
                "git clone -q home/origin home/{place} && mkdir home/{place}.tmp {prepare}"
            ))
            .exits(0);
        let steps = workflow["jobs"][name]["steps"].as_array().unwrap().iter();
        let variables = format!(
            "PATH=$(dirname $0):$PATH RUNNER_TEMP=$HOME/{place}.tmp PERF_GATE_CONFIG=perf-gate.toml"
        );
        let run = |script: &str| {
            sandbox
                .shell(&format!(
                    "cd home/{place}; {variables}; (set -e\n{script}\n) >&2; echo $?"
                ))
                .stdout
        };
        steps
            .filter_map(|it| it["run"].as_str())
            .map(run)
            .collect::<String>()
            .replace('\n', "")
    };
    assert_eq!(job("watch", "first", ""), "010");
    assert_eq!(
        job(
            "record",
            "record",
            "&& cp -r home/first.tmp/tonight home/record.tmp/history"
        ),
        "0"
    );
    assert_eq!(job("issues", "issues", ""), "0");
    comment(&mock, "maintainer", "/perf-gate accept --comment intended");
    assert_eq!(job("issues", "accept", ""), "0");
    assert_eq!(job("watch", "second", ""), "000");
    assert_eq!(job("page", "page", ""), "0");
    assert!(
        sandbox
            .read("home/page.tmp/site/index.html")
            .contains("accepted")
    );
}
