//! The workflows in ordinary repositories: with LFS, submodules, old branches and many runs.

use std::net::TcpListener;

use serde_json::json;

use super::mock::APP_ID;

use super::runner::{ROOT, yaml};
use super::world::{CONFIG, World, finished};

/// A new commit arrives, and its run does its work.
fn measure(world: &World) -> crate::sandbox::Ran {
    world.bot("pull_request", world.pull_event()).exits(0);
    world.work()
}

#[test]
fn the_workflows_need_no_privileged_trigger_and_cannot_write_the_cache() {
    let bot = yaml(".github/workflows/perf-gate-bot.yml");
    assert!(bot["on"]["pull_request"].is_object() && bot["on"]["pull_request_target"].is_null());
    let gate = yaml(".github/workflows/perf-gate.yml");
    assert_eq!(gate["jobs"]["measure"]["cache-mode"], "read");

    let group = |run_attempt: &str| {
        let context = serde_json::json!({"github": {"run_attempt": run_attempt, "run_id": 900}, "order": {"pr": 7}});
        super::runner::expand(&gate["concurrency"]["group"], &context)
    };
    assert_eq!(["1", "2"].map(group), ["perf-gate-7", "perf-gate-900"]);
}

#[test]
fn the_workflows_of_the_first_release_still_work() {
    let mut world = World::new();
    world.workflow = format!("{ROOT}/tests/released/0.1.0/workflows/perf-gate.yml");
    world.push("ms.h100", "120");
    world
        .bot("pull_request_target", world.pull_event())
        .exits(0);
    world.work().exits(1);
    world
        .say("rebaseline --comment intended")
        .says("your other checks");
    world.work().exits(0);
    world.assert_status("success");
}

#[test]
#[ignore = "needs git-lfs"]
fn the_life_of_a_pull_request_with_lfs_and_a_bumped_submodule() {
    let mut world = World::with(|project| {
        let script = "git init -q && git lfs install --local && git lfs track factor && echo 1 >factor \
            && git init -q home/engine && (cd home/engine && echo 0 >extra && git add . && git commit -qm first) \
            && git -c protocol.file.allow=always submodule -q add file://$PWD/home/engine engine";
        project.shell(script).exits(0);
        project.config(&CONFIG.replace(
            "$(cat ms.$POOL)",
            "$(($(cat ms.$POOL) * $(cat factor) + $(cat engine/extra)))",
        ));
    });
    let author = &world.author;
    // The objects reach the mock's storage below, and not by a push.
    author.shell("git config core.hooksPath /dev/null").exits(0);
    author.run("init --github --action some/where@v1").exits(0);
    let generated = author.path("home/workflows");
    std::fs::rename(author.path(".github/workflows"), &generated).unwrap();
    let lfs_server = format!("[lfs]\nurl = {}/lfs\n", world.mock.state().storage_url);
    let bump = "(cd home/engine && echo 20 >extra && git commit -qam slower) && git -C engine pull -q origin main";
    author.shell(bump).exits(0);
    world.push(".lfsconfig", &lfs_server);
    world.push("factor", "01\n");
    for file in walkdir::WalkDir::new(author.path(".git/lfs/objects"))
        .into_iter()
        .flatten()
    {
        if let Ok(bytes) = std::fs::read(file.path()) {
            world
                .mock
                .state()
                .stored
                .insert(format!("/{}", file.file_name().display()), bytes);
        }
    }
    world.workflow = generated.join("perf-gate.yml").display().to_string();

    measure(&world).exits(1);
    world.assert_status("failure: regression");
    assert!(
        world.comment().contains("| 120 ms | 100 ms | +20.0% |"),
        "{}",
        world.comment()
    );
    assert!(
        !world.comment().contains("has no pair"),
        "{}",
        world.comment()
    );
    world.say("rebaseline --comment intended").says("Pushed");
    world.work().exits(0);
    world.assert_status("success");
}

#[test]
fn a_change_that_moves_a_submodule_is_still_paired() {
    let world = World::with(|project| {
        let script = "git init -q && git init -q home/engine && (cd home/engine && echo 0 >extra && git add . && git commit -qm first) \
            && git -c protocol.file.allow=always submodule -q add file://$PWD/home/engine old";
        project.shell(script).exits(0);
        project.config(&CONFIG.replace("$(cat ms.$POOL)", "$(($(cat ms.$POOL) + $(cat */extra)))"));
    });
    world.author.git("mv old new");
    world.push("notes", "moved");
    measure(&world).exits(0);
    assert!(
        !world.comment().contains("has no pair"),
        "{}",
        world.comment()
    );
}

/// The gate is merged after the pull request has branched.
fn older_than_the_gate(on_main: &str) -> World {
    let world = World::with(|project| {
        project.shell("mv perf-gate.toml baselines home/").exits(0);
    });
    world.push("ms.h100", "120");
    let merge = format!(
        "git checkout -q main && mv home/perf-gate.toml . && {on_main} && git add . && git commit -qm gate && git push -q origin main"
    );
    world.author.shell(&merge).exits(0);
    world
}

#[test]
fn a_branch_that_is_older_than_the_gate_is_measured_as_merged() {
    let world = older_than_the_gate("echo 40 >ms.h200");
    measure(&world).exits(1);
    world.assert_status("failure: regression on H100_80GB_HBM3: 1 regressed, 3 pass");
}

#[test]
fn a_base_branch_with_no_stage_sets_an_error() {
    let world = World::with(|project| {
        project.config("");
    });
    world.bot("pull_request", world.pull_event()).exits(2);
    world.assert_status("error: not measured: the config has no [[stage]]");
}

#[test]
fn runs_are_found_by_their_statuses_while_their_list_lags() {
    let world = World::new();
    world.mock.state().list_of_runs_lags = true;
    world.say("run");
    world.say("kill").says("Cancelled 1 run");
    world.say("run");
    world.work().exits(0);
    world.push("notes", "more");
    world
        .say("reuse-pipeline")
        .says("passes on the strength of");
}

#[test]
fn a_thousand_other_runs_cost_no_more_requests() {
    let world = World::new();
    world.push("ms.h100", "120");
    measure(&world).exits(1);
    let mut other = world.last_run();
    other.inputs["title"] = "perf-gate #8 at 0".into();
    for _ in 0..1000 {
        other.id = world.mock.state().id();
        world.mock.state().runs.push(other.clone());
    }
    world.say("rebaseline --comment intended").says("Pushed");
    assert_eq!(world.mock.count("GET /runs? &page=2"), 0);
}

#[test]
fn the_proxy_variables_are_honoured() {
    let world = World::new();
    // The mock answers for whatever host is asked for, and so can stand for a proxy.
    let proxy = world.mock.url().replace("/api/v3", "");
    // This port is ours, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", silent.local_addr().unwrap());
    let bot = || {
        world.job(
            "bot --timeout 3s --patience 0s",
            "issue_comment",
            world.comment_event("maintainer", "/perf-gate kill"),
            None,
        )
    };
    let api = format!("{silent}/api/v3");
    finished(bot().env("GITHUB_API_URL", api).env("http_proxy", proxy)).exits(0);
    finished(
        bot()
            .env("http_proxy", &silent)
            .env("no_proxy", "127.0.0.1"),
    )
    .exits(0);
}

#[test]
#[ignore = "needs openssl"]
fn an_app_signs_in_for_one_repository_and_knows_its_own_comments() {
    let world = World::new();
    let key = world
        .author
        .shell("openssl genrsa -traditional 2048")
        .stdout;
    let event = world.comment_event("maintainer", "/perf-gate help");
    let bot = |id: &str, key: &str| {
        let mut job = world.job("bot", "issue_comment", event.clone(), None);
        job.env_remove("GITHUB_TOKEN");
        finished(
            job.env("PERF_GATE_APP_ID", id)
                .env("PERF_GATE_APP_KEY", key),
        )
    };
    bot(APP_ID, "key.pem").exits(2).says("whole text");
    assert!(bot("1", &key).says("the App's id and key").code > Some(0));
    // The second delivery of an event finds the reply to the first.
    bot(APP_ID, &key).exits(0);
    bot(APP_ID, &key).exits(0);
    assert_eq!(world.mock.count("POST /comments"), 1);
    assert_eq!(world.mock.state().app_scope, Some(json!(["kernels"])));
}
