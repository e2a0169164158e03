//! The bot's commands, and who may give them.

use serde_json::{Value, json};

use super::mock::Fault;
use super::runner::Step;
use super::world::{CONFIG, PR, World, finished, repository};

fn stages(world: &World) -> Vec<String> {
    world.last_run().order()["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["stage"].as_str().unwrap().into())
        .collect()
}

fn live(world: &World) -> Vec<u64> {
    world
        .mock
        .state()
        .runs
        .iter()
        .filter(|run| run.live)
        .map(|run| run.id)
        .collect()
}

#[test]
fn only_a_new_plain_comment_of_a_writer_does_anything() {
    let world = World::new();
    let altered = |pointer, value: Value| {
        let mut event = world.comment_event("maintainer", "/perf-gate run");
        *event.pointer_mut(pointer).unwrap() = value;
        event
    };
    world.say("help").says("reuse-pipeline");
    let help = world.comments("reply").remove(0);
    for event in [
        altered("/action", "edited".into()),
        altered("/issue", json!({ "number": PR })),
        altered("/comment/user/type", "Bot".into()),
        altered("/comment/body", "> /perf-gate run".into()),
        altered("/comment/body", "```\n/perf-gate run\n```".into()),
        altered("/comment/body", help.into()),
    ] {
        world.bot("issue_comment", event).exits(0);
    }
    assert_eq!(world.comments("reply").len(), 1);

    for (login, command) in [
        ("triager", "run"),
        ("triager", "kill"),
        ("stranger", "skip --comment x"),
        ("stranger", "rebaseline --comment x"),
    ] {
        world
            .bot(
                "issue_comment",
                world.comment_event(login, &format!("/perf-gate {command}")),
            )
            .exits(0)
            .says("need write permission");
    }
    (0..5).for_each(|_| world.mock.fault("GET /permission", Fault::status(500)));
    finished(
        world
            .job(
                "bot",
                "issue_comment",
                world.comment_event("maintainer", "/perf-gate run"),
                None,
            )
            .env("PERF_GATE_PATIENCE", "1s"),
    )
    .exits(3);
    assert_eq!((world.effects(), world.comments("reply").len()), (0, 6));
}

#[test]
fn the_prefix_can_be_another() {
    let world = World::new();
    for (body, runs) in [("/perf-gate run", 0), ("/bot run", 1)] {
        finished(
            world
                .job(
                    "bot",
                    "issue_comment",
                    world.comment_event("maintainer", body),
                    None,
                )
                .env("PERF_GATE_PREFIX", "/bot"),
        )
        .exits(0);
        assert_eq!(live(&world).len(), runs);
    }
}

#[test]
fn mistakes_get_a_reply_and_start_nothing() {
    let world = World::new();
    world.say("rnu").says("did you mean `run`");
    world
        .say("run --stage-list H100-Pref")
        .says("did you mean `H100-Perf`");
    world.say("run --gpu-type B300").says("known: H100, H200");
    world
        .say("run --only-multi-gpu-test")
        .says("leaves no stage");
    world.say("run --debug").says("not offered");
    world.say("skip").says("--comment <REASON>");
    world.mock.state().pulls.get_mut(&PR).unwrap()["state"] = "closed".into();
    world.say("run").says("closed");
    assert_eq!(world.effects(), 0);
}

#[test]
fn a_fork_runs_only_the_commit_that_was_approved() {
    let world = World::new();
    world.make_it_a_fork();
    world
        .bot("pull_request_target", world.pull_event())
        .exits(0)
        .says("maintainer");
    let reviewed = world.head();
    let sneaked = world.push("notes", "unreviewed");
    for command in ["run", "skip --comment fine", "reuse-pipeline"] {
        world.say(command).says("`--sha`");
        world
            .say(&format!("{command} --sha {reviewed}"))
            .says("review what was pushed");
    }
    assert_eq!(world.effects(), 0);

    world.say(&format!("run --sha {sneaked}"));
    world.push("ms.h100", "999");
    world.work().exits(0);
    assert!(
        world
            .status_of(&sneaked, "perf-gate")
            .starts_with("success")
            && world.comment().contains("has moved on")
    );
    world.assert_status("none");
}

#[test]
fn a_narrowed_run_never_sets_the_required_status() {
    let world = World::new();
    world
        .say("run --gpu-type \"h200\" --test-backend pytorch --detailed-log")
        .says("narrowed");
    assert_eq!(stages(&world), ["H200-Perf"]);
    world.work().exits(0);
    assert_eq!(
        world.status_of(&world.head(), "perf-gate/partial"),
        "success: pass: 1 pass; at most 0% worse"
    );
    world.say("reuse-pipeline").says("no full run");
    world.say("run --skip-test").says("building");
    assert_eq!(
        world.measure(&world.last_run(), &world.last_run().order()["jobs"][0]),
        ""
    );
    let run = world.last_run();
    finished(
        world
            .job(
                "publish",
                "workflow_dispatch",
                json!({ "inputs": run.inputs }),
                Some(run.id),
            )
            .env("PERF_GATE_JOBS_RESULT", "failure"),
    )
    .exits(3);
    assert!(
        world
            .status_of(&world.head(), "perf-gate/partial")
            .starts_with("error: a build failed")
    );
    world.assert_status("none");
    world.say("run");
    assert_eq!(
        stages(&world).len(),
        2,
        "a stage that ran in part is not reused"
    );
    world.say("run --skip-test").says("needed again");
    world.assert_status("error: a narrowed run took its place");
}

#[test]
fn stages_that_passed_on_this_commit_are_reused() {
    let world = World::new();
    world.say("run --stage-list H200-Perf");
    world.work().exits(0);
    let first = world.last_run().id;
    world.say("run --disable-reuse-test --disable-fail-fast");
    assert_eq!(
        (stages(&world).len(), &world.last_run().order()["fail_fast"]),
        (2, &json!(false))
    );
    world
        .say("run --reuse-test 99999")
        .says("nothing is reused");
    assert_eq!(stages(&world).len(), 2);
    world
        .say(&format!("run --reuse-test {first}"))
        .says("Reusing 1 job");
    assert_eq!(stages(&world), ["H100-Perf"]);
    world.work().exits(0);
    world.assert_status("success: pass: 4 pass; at most 0% worse");

    world.push("ms.h100", "120");
    world.say("run");
    assert_eq!(stages(&world).len(), 2);
    world.work().exits(1);
    world.say("run");
    assert_eq!(stages(&world), ["H100-Perf"]);
}

#[test]
fn the_stages_are_the_base_branchs() {
    let nightly =
        "[[stage]]\nname = 'nightly'\nruns_on = ['self-hosted', 'h100']\npost_merge = true\n";
    let world = World::with(|project| _ = project.config(&format!("{CONFIG}{nightly}")));
    world.push("perf-gate.toml", CONFIG.split("[[stage]]").next().unwrap());
    world.say("run --extra-stage nightly");
    assert_eq!(stages(&world), ["H100-Perf", "H200-Perf", "nightly"]);
    world.work().exits(0);

    let main = world.mock.state().git(&["rev-parse", "main"]).unwrap();
    world
        .bot(
            "merge_group",
            json!({"merge_group": {"head_sha": world.head(), "base_ref": "refs/heads/main"}}),
        )
        .exits(0);
    assert_eq!(stages(&world).len(), 2);
    world
        .bot(
            "push",
            json!({"ref": "refs/heads/main", "after": main, "before": "0".repeat(40)}),
        )
        .exits(0);
    world.work().exits(0);
    assert_eq!(
        world.status_of(&main, "perf-gate"),
        "success: pass: 6 pass; at most 0% worse"
    );
}

#[test]
#[cfg(feature = "history")]
fn only_merged_commits_go_into_the_history() {
    let world = World::new();
    let main = world.mock.state().git(&["rev-parse", "main"]).unwrap();
    world.say("run");
    assert_eq!(world.last_run().order()["record"], false);
    world
        .bot(
            "merge_group",
            json!({"merge_group": {"head_sha": world.head(), "base_ref": "refs/heads/main"}}),
        )
        .exits(0);
    assert_eq!(world.last_run().order()["record"], false);
    world
        .bot(
            "push",
            json!({"ref": "refs/heads/main", "after": main, "before": "0".repeat(40)}),
        )
        .exits(0);
    assert_eq!(world.last_run().order()["record"], true);

    world
        .record(&world.last_run())
        .exits(1)
        .says("damaged.json")
        .says("Pushed 2 runs");
    world.author.run("history pull").exits(0);
    assert_eq!(
        world
            .author
            .run("history export")
            .exits(0)
            .stdout
            .matches(&main)
            .count(),
        4
    );
}

#[test]
fn skip_covers_one_commit_and_outlasts_the_run_that_it_cancels() {
    let world = World::new();
    world.say("run");
    world
        .say(&format!(
            "skip --comment only docs 🚀 @everyone {}",
            "and more ".repeat(20)
        ))
        .says("&#64;&#8203;everyone");
    assert!(live(&world).is_empty());
    world
        .report(&world.last_run())
        .exits(3)
        .says("a later run or command");
    world.assert_status("success: skipped by maintainer: only docs");
    assert!(world.comments("report").is_empty());
    world
        .bot("pull_request_target", world.pull_event())
        .exits(0)
        .says("passed already");
    world.push("notes", "more");
    world.say("reuse-pipeline").says("no full run");
    world.assert_status("none");
}

#[test]
fn reuse_pipeline_needs_the_last_verdict_to_be_a_pass_and_names_it() {
    let world = World::new();
    world.say("run");
    world.work().exits(0);
    let passed = world.last_run().id;
    world.push("notes", "more");
    world.say("run");
    world.say("reuse-pipeline").says(&format!("[run {passed}]"));
    world.assert_status(&format!("success: reuses the pass of run {passed}"));
    assert!(live(&world).is_empty());

    world.push("ms.h200", "broken");
    world.say("run");
    world.work().exits(3);
    world.say("reuse-pipeline").says("ended in an error");

    world.push("ms.h200", "99");
    world.say("run");
    world.work().exits(1);
    world.say("reuse-pipeline").says("is a regression");
    world.assert_status("failure");
}

#[test]
fn commands_at_once_leave_one_run_at_most_and_other_pull_requests_alone() {
    let world = World::new();
    world.open(PR * 11, repository(1, super::mock::REPOSITORY));
    let mut other = world.comment_event("maintainer", "/perf-gate run");
    other["issue"]["number"] = (PR * 11).into();
    world.bot("issue_comment", other).exits(0);
    let others = live(&world);
    for commands in [["run", "run", "run"], ["run", "run", "kill"]] {
        std::thread::scope(|scope| {
            _ = commands.map(|command| scope.spawn(|| drop(world.say(command))))
        });
        assert!(
            live(&world).starts_with(&others) && live(&world).len() <= 2,
            "{:?}",
            live(&world)
        );
    }
    world.say("run");
    world.mock.fault(
        "POST /cancel",
        Fault::Race(Box::new(|state| {
            state.runs.last_mut().unwrap().live = false
        })),
    );
    world.say("kill");
    assert_eq!(live(&world), others);
    world.assert_status("error: stopped by maintainer");
}

#[test]
fn a_replayed_event_or_a_lost_answer_repeats_nothing() {
    for gives_204 in [false, true] {
        let world = World::new();
        world.mock.state().dispatch_gives_204 = gives_204;
        world.say("run").says("Started [run");
        let event = world.comment_event("maintainer", "/perf-gate run");
        world.mock.fault("POST /dispatches", Fault::Land);
        world.mock.fault("POST /comments", Fault::Land);
        world
            .bot("issue_comment", event.clone())
            .exits(0)
            .says("Cancelled 1 earlier run");
        world
            .bot("issue_comment", event)
            .exits(0)
            .says("answered already");
        let runs = world.mock.state().runs.len();
        assert_eq!(
            (runs, live(&world).len(), world.comments("reply").len()),
            (2, 1, 2)
        );
    }
}

#[test]
fn an_old_run_that_reports_last_is_ignored_and_a_dead_one_is_an_error() {
    let world = World::new();
    world.say("run");
    let old = world.last_run();
    world.say("run");
    world.report(&world.last_run()).exits(3);
    world.assert_status("error: broken: no results; stage H100-Perf has no report");
    let shown = world.comment();
    world.measure_all(&old);
    world.report(&old).exits(0);
    world.assert_status("error");
    assert_eq!(world.comment(), shown);
}

#[test]
fn a_skip_outranks_a_run_that_started_after_its_own_job_did() {
    let world = World::new();
    let mut skip = world.job(
        "bot",
        "issue_comment",
        world.comment_event("maintainer", "/perf-gate skip --comment docs"),
        None,
    );
    world
        .bot("pull_request_target", world.pull_event())
        .exits(0);
    finished(&mut skip).exits(0);
    world.report(&world.last_run());
    world.assert_status("success: skipped");
}

#[test]
fn a_pass_against_another_base_is_not_reused() {
    let world = World::new();
    let slow = world.push("ms.h100", "200");
    world.push("notes", "stacked");
    world.mock.state().git(&["branch", "slow", &slow]);
    world.mock.state().pulls.get_mut(&PR).unwrap()["base"]["ref"] = "slow".into();
    world.say("run");
    world.work().exits(0);
    world.mock.state().pulls.get_mut(&PR).unwrap()["base"]["ref"] = "main".into();
    let mut event = world.pull_event();
    event["changes"]["base"] = json!({});
    world.bot("pull_request_target", event).exits(0);
    world.work().exits(1);
}

#[test]
fn an_entry_in_a_merge_queue_answers_for_those_ahead_of_it() {
    let world = World::new();
    let ahead = world.push("ms.h100", "130");
    let last = world.push("notes", "harmless again");
    let event = json!({"merge_group": {"head_sha": last, "base_sha": ahead, "base_ref": "refs/heads/main"}});
    world.bot("merge_group", event.clone()).exits(0);
    let (order, main) = (world.last_run().order(), world.author.git("rev-parse main"));
    assert_eq!(
        [&order["against"], &order["thresholds_from"]],
        [&main, &main]
    );

    let machine = world.machine("h100", &last);
    let done = Step::new(&machine, &json!({}), &event).run();
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&done.outputs["report"]).unwrap()).unwrap();
    assert_eq!([&report["base"], &report["outcome"]], [&main, "regression"]);
}
