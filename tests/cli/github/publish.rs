//! `publish`: hostile artifacts, GitHub's limits, and its bad days.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::mock::{Fault, Run};
use super::runner::Step;
use super::world::{CONFIG, PR, World, finished, zip};
use crate::sandbox::Ran;

/// A world with `home/report.json`, in which each of so many benchmarks has this time against 100 ms.
fn with_report(names: &[String], ms: f64) -> World {
    let world = World::new();
    let times = |ms| {
        names
            .iter()
            .map(|name| (name.as_str(), ms))
            .collect::<Vec<_>>()
    };
    world
        .author
        .results("home/old.json", &times(100.0))
        .results("home/new.json", &times(ms));
    world
        .author
        .run("rebaseline --baselines home/b --results home/old.json")
        .exits(0);
    world
        .author
        .run("check --baselines home/b --results home/new.json --json home/report.json");
    world
}

fn publish(world: &World, options: &str) -> Ran {
    finished(&mut world.job(
        format!("publish report.json --no-stages {options}").trim(),
        "pull_request",
        world.pull_event(),
        None,
    ))
}

#[test]
fn ten_thousand_results_fit_every_limit() {
    let names: Vec<_> = (0..10_000)
        .map(|n| format!("🚀|<{n}>{}", "🔥".repeat(n % 300)))
        .collect();
    let world = with_report(&names, 150.0);
    publish(&world, "").exits(1);
    world.assert_status("failure: regression on H100_80GB_HBM3: 10000 regressed");
    assert!(world.comment().contains("more rows left out") && world.comment().len() > 40_000);
}

#[test]
fn only_our_own_comment_is_edited_wherever_it_is() {
    let world = with_report(&["a".into()], 100.0);
    let copy = |id: u64| {
        (
            PR,
            json!({"id": 1000 + id, "body": "<!-- perf-gate report 0 -->\nforged", "user": {"login": "stranger"}}),
        )
    };
    world.mock.state().comments.extend((0..350).map(copy));
    publish(&world, "").exits(0);
    publish(&world, "").exits(0);
    assert!(world.comment().contains("## perf-gate: pass"));
    assert_eq!(
        (
            world.mock.count("POST /comments"),
            world.mock.count("PATCH")
        ),
        (1, 1)
    );
    assert_eq!(
        world.mock.state().comments[..350],
        (0..350).map(copy).collect::<Vec<_>>()
    );
}

#[test]
fn rate_limits_and_lost_answers_are_waited_out_once() {
    let world = with_report(&["a".into()], 100.0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let spent = vec![
        ("x-ratelimit-remaining", "0".into()),
        ("x-ratelimit-reset", now.to_string()),
    ];
    world.mock.fault("GET /pulls", Fault::Stall);
    world.mock.fault(
        "POST /statuses",
        Fault::Refuse(403, "API rate limit exceeded", spent),
    );
    world.mock.fault(
        "POST /comments",
        Fault::Refuse(429, "Slow down", vec![("retry-after", "2".into())]),
    );
    world.mock.fault("POST /comments", Fault::Land);
    publish(&world, "--timeout 5s")
        .exits(0)
        .says("no whole answer in 5s")
        .says("a rate limit; waiting 2s");
    world.assert_status("success");
    assert_eq!(
        (
            world.comments("report").len(),
            world.mock.count("POST /comments")
        ),
        (1, 2)
    );
}

#[test]
fn a_refusal_is_final_and_the_verdict_survives_it() {
    for (ms, code) in [(150.0, 1), (100.0, 3)] {
        let world = with_report(&["a".into()], ms);
        world.mock.fault(
            "POST /statuses",
            Fault::Refuse(403, "Resource not accessible by integration", Vec::new()),
        );
        publish(&world, "")
            .exits(code)
            .says("check the job's `permissions`")
            .says("in all, 1");
        assert_eq!(
            (
                world.mock.count("POST /statuses"),
                world.comments("report").len()
            ),
            (1, 1)
        );

        for limit in [
            Fault::status(429),
            Fault::Refuse(403, "You have exceeded a secondary rate limit", Vec::new()),
        ] {
            world.mock.fault("GET /pulls", limit);
            publish(&world, "--patience 10s")
                .exits(code)
                .says("gave up rather than wait 1m")
                .says("in all, 1");
        }
    }
}

#[test]
fn a_bad_artifact_is_an_error_on_the_trusted_commit() {
    let world = World::new();
    world.say("run");
    let (first, order) = (world.last_run(), world.last_run().order());
    let [h100, h200] = [0, 1].map(|job| world.measure(&first, &order["jobs"][job]));
    let (good, elsewhere) = (
        zip(&[("report.json", h200.as_bytes())]),
        h200.replace(&world.head(), &"a".repeat(40)),
    );
    for (archive, fields, cause) in [
        (
            good.clone(),
            json!({"name": "other"}),
            "stage H200-Perf has no report",
        ),
        (good.clone(), json!({"expired": true}), "it has expired"),
        (
            good.clone(),
            json!({"size_in_bytes": 1_u64 << 40}),
            "over the limit",
        ),
        (
            vec![0; 65 << 20],
            json!({"size_in_bytes": 1}),
            "is over 64 MiB",
        ),
        (good[..100].into(), json!({}), "not a valid zip"),
        (
            zip(&[("../escaped.json", h200.as_bytes())]),
            json!({}),
            "leads out of it",
        ),
        (
            zip(&[("report.json", elsewhere.as_bytes())]),
            json!({}),
            "another commit",
        ),
        (
            zip(&[("report.json", h100.as_bytes())]),
            json!({}),
            "another stage",
        ),
    ] {
        let run = Run {
            id: world.mock.state().id(),
            ..first.clone()
        };
        world.upload(&run, &order["jobs"][0], &h100);
        let name = order["jobs"][1]["artifact"].as_str().unwrap();
        world
            .mock
            .state()
            .upload(run.id, name, archive)
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        world.report(&run).exits(3).says(cause);
        world.assert_status("error");
    }
    assert!(!world.author.path("escaped.json").exists());
    let (head, state) = (world.head(), world.mock.state());
    assert!(state.statuses.iter().all(|(sha, _)| *sha == head));
    assert!(
        !state.downloads.is_empty() && !state.downloads.contains(&true),
        "the token followed a redirect"
    );
}

#[test]
fn a_pull_request_cannot_loosen_its_own_gate() {
    let world = World::new();
    world.push("perf-gate.toml", &CONFIG.replace("5%", "50%"));
    world.push(
        "baselines/h100.yaml",
        &world
            .author
            .read("baselines/h100.yaml")
            .replace("100, unit: ms", "100, unit: ms, threshold: 90%"),
    );
    world.push("ms.h100", "120");
    world.say("run");
    world.work().exits(1);
    assert!(!world.comment().contains("looser"));
    for edit in [
        "`the default threshold`: `5%` → `50%`",
        "`decode time on H100_80GB_HBM3: threshold`: none → `90%`",
    ] {
        assert!(world.comment().contains(edit), "{}", world.comment());
    }

    // A fork also controls the workflow of a `pull_request` run, and can leave the base branch out.
    world.make_it_a_fork();
    let id = world.mock.state().id();
    for (pool, stage) in [("h100", "H100-Perf"), ("h200", "H200-Perf")] {
        let machine = world.machine(pool, "feature/x");
        let done = Step::new(
            &machine,
            &json!({"stage": stage, "thresholds-from": "none"}),
            &Value::Null,
        )
        .run();
        assert_eq!(done.outputs["outcome"], "pass");
        let report = std::fs::read(&done.outputs["report"]).unwrap();
        world.mock.state().upload(
            id,
            &format!("perf-gate-{pool}"),
            zip(&[("report.json", &report)]),
        );
    }
    let ended = json!({"id": id, "event": "pull_request", "head_sha": world.head(), "head_branch": "feature/x", "head_repository": {"owner": {"login": "someone"}}});
    finished(&mut world.job(
        "publish",
        "workflow_run",
        json!({ "workflow_run": ended }),
        None,
    ))
    .exits(1);
    world.assert_status("failure");
    assert!(
        world.comment().contains("looser thresholds") && world.comment().contains("`5%` → `50%`")
    );
}

#[test]
fn one_stage_is_not_the_fleet_and_usage_is_checked() {
    let world = with_report(&["a".into()], 100.0);
    finished(&mut world.job(
        "publish report.json",
        "pull_request",
        world.pull_event(),
        None,
    ))
    .exits(3);
    world.assert_status("error");
    finished(&mut world.job("publish report.json", "schedule", json!({}), None))
        .exits(2)
        .says("give --pr");
    finished(
        world
            .job("publish report.json --pr 7", "schedule", json!({}), None)
            .env("GITHUB_TOKEN", ""),
    )
    .exits(2)
    .says("GITHUB_TOKEN");
}

#[test]
fn a_failure_to_gather_still_ends_the_wait() {
    let world = World::new();
    world.say("run");
    world.mock.fault("GET /artifacts", Fault::status(403));
    world.report(&world.last_run()).exits(3);
    world.assert_status("error: no verdict");
}
