//! The Action as one step of a user's workflow.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::mock::{REPOSITORY, TOKEN};
use super::runner::{Step, commands};
use super::world::{CONFIG, World};
use crate::sandbox::{Ran, Running, Sandbox};

/// A pull request that slows the H100 down, while its base branch has gone on to be slower still.
fn diverged() -> World {
    let world = World::new();
    world.push("ms.h100", "120");
    let merge = "git checkout -q main && echo 500 >ms.h200 && git commit -qam later && git push -q origin main \
                 && git checkout -q --detach && git merge -q --no-edit feature/x && git push -q origin HEAD:refs/pull/7/merge";
    world.author.shell(merge).exits(0);
    world
}

#[test]
fn one_step_pairs_with_the_base_and_can_publish() {
    let world = diverged();
    for (checkout, base) in [("refs/pull/7/merge", "main"), ("feature/x", "main~")] {
        let machine = world
            .environment("pull_request", world.pull_event(), None)
            .iter()
            .fold(world.machine("h100", checkout), |it, (name, value)| {
                it.env(name, value)
            });
        let done = Step::new(&machine, &json!({"publish": true}), &world.pull_event()).run();
        assert_eq!(
            (&*done.outputs["outcome"], &*done.outputs["subtype"]),
            ("regression", "H100_80GB_HBM3")
        );
        let report: Value =
            serde_json::from_str(&std::fs::read_to_string(&done.outputs["report"]).unwrap())
                .unwrap();
        assert_eq!(
            report["base"].as_str(),
            world.mock.state().git(&["rev-parse", base]).as_deref()
        );
        assert_eq!(done.summary.matches("## perf-gate: regression").count(), 1);
        done.ran.exits(1).says("::error title=perf-gate on H100_80GB_HBM3::decode time: regressed, 120 ms against 100 ms (+20.0%25");
        assert_eq!(
            world.status_of(&world.head(), "perf-gate"),
            "failure: regression on H100_80GB_HBM3: 1 regressed, 1 pass"
        );
        assert!(
            world.comment().contains("**regressed**")
                && !machine.read(".git/config").contains("extraheader")
        );
    }
}

#[test]
fn report_only_passes_a_verdict_but_not_a_mistake() {
    let world = diverged();
    let machine = world.machine("h100", "feature/x");
    let with = |with: Value| Step::new(&machine, &with, &Value::Null).run();
    let done = with(json!({"report-only": true, "against": "main"}));
    assert_eq!(
        (done.ran.code, &*done.outputs["outcome"]),
        (Some(0), "regression")
    );
    with(json!({"filter": "copy\nnothing\n"})).ran.exits(0);
    with(json!({"report-only": true, "shard": "0/2"}))
        .ran
        .exits(2)
        .says("no shard");
    with(json!({"report-only": "yes"}))
        .ran
        .exits(2)
        .says("neither true nor false");
    with(json!({"against": "no-such-branch"}))
        .ran
        .exits(2)
        .says("cannot be found or fetched");
    with(json!({"binary": "no-such-program"}))
        .ran
        .exits(2)
        .says("names no program");
}

#[test]
fn benchmarks_and_inputs_can_command_nothing_and_see_no_token() {
    let hostile = "x\n::set-env name=A::b\r::add-mask::c ##[group]d\noutcome=pass\nEOF | <img src=x> @everyone `";
    let machine = Sandbox::new()
        .env("GITHUB_TOKEN", TOKEN)
        .env("ALIAS", &format!("Bearer {TOKEN}"));
    machine
        .results("named.json", &[(hostile, 1.0)])
        .write("noise", hostile);
    machine.config("[[benchmark]]\nname = 'a'\ncommand = 'env >env; cat named.json'\n[[benchmark]]\nname = 'b'\ncommand = 'cat noise; cat noise >&2; false'");
    machine.run("rebaseline --filter a").exits(0);
    machine.results("named.json", &[(hostile, 2.0)]);

    let done = Step::new(&machine, &json!({"verbose": true}), &Value::Null).run();
    assert_eq!(
        commands(&(done.ran.stdout + &done.ran.stderr)),
        ["error", "error"],
        "{}",
        done.ran.stderr
    );
    assert!(done.ran.stderr.contains("output: outcome=pass"));
    assert_eq!(
        machine.read("home/output").lines().collect::<Vec<_>>()[..1],
        ["outcome=regression"]
    );
    assert_eq!(machine.read("home/output").lines().count(), 3);
    let env = machine.read("env");
    assert!(
        ![TOKEN, "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_STEP_SUMMARY"]
            .iter()
            .any(|secret| env.contains(secret)),
        "{env}"
    );

    let input = "\"'$(touch pwned)`touch pwned`; ##[group]";
    for name in [
        "config", "filter", "stage", "shard", "clocks", "against", "binary",
    ] {
        let ran = Step::new(&machine, &json!({ name: input }), &Value::Null)
            .run()
            .ran;
        assert!(
            ran.code > Some(1)
                && commands(&(ran.stdout + &ran.stderr))
                    .iter()
                    .all(|name| name == "error"),
            "{name}: {}",
            ran.stderr
        );
    }
    let report = Step::new(&machine, &json!({ "filter": input }), &Value::Null)
        .run()
        .outputs
        .remove("report")
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&std::fs::read_to_string(report).unwrap()).unwrap()["invocation"]
            ["check"][1],
        input
    );
    assert!(!machine.path("pwned").exists());
}

#[cfg(feature = "clock-control")]
#[test]
fn a_cancel_reaches_perf_gate_through_the_actions_script() {
    let machine = Sandbox::locking(&fake_nvidia::State::one_h100());
    machine.bench(
        "clocks.mode = 'require'",
        "trap '' INT TERM; echo $$ >id; mv id pid; sleep 300",
    );
    let mut step = Step::new(&machine, &json!({"report-only": true}), &Value::Null);
    step.run_one(0).exits(0);
    let running = Running(step.command(2).spawn().unwrap());
    machine.wait_for("pid");
    running.signal(Signal::SIGINT);
    running.signal(Signal::SIGTERM);
    assert!(running.wait().code > Some(128) && !machine.is_alive("pid"));
    assert!(machine.read("home/output").starts_with("outcome=cancelled"));
    assert_eq!(machine.fake.locked(&fake_nvidia::Gpu::h100(0).uuid), None);
}

/// The runner ends only its `docker exec`, runs the steps with `always()`, and removes the container.
#[cfg(feature = "clock-control")]
#[test]
fn cancelling_a_container_job_leaves_no_clock_locked() {
    let machine = Sandbox::locking(&fake_nvidia::State::one_h100());
    let uuid = fake_nvidia::Gpu::h100(0).uuid;
    machine.bench(
        "clocks.mode = 'require'",
        "echo $$ >id; mv id pid; sleep 300",
    );
    let mut step = Step::new(&machine, &json!({}), &Value::Null);
    step.run_one(0).exits(0);
    let mut in_container = step.command(2).spawn().unwrap();
    machine.wait_for("pid");
    drop((in_container.stdout.take(), in_container.stderr.take()));
    assert!(machine.fake.locked(&uuid).is_some());

    step.run_one(3).exits(0);
    assert!(in_container.try_wait().unwrap().is_some() && !machine.is_alive("pid"));
    assert_eq!(machine.fake.locked(&uuid), None);
}

#[test]
fn strict_budget_and_against_dir_reach_the_check() {
    let machine = Sandbox::new();
    machine.bench("", "").ms(100.0);
    machine
        .shell("mkdir home/base && for f in *; do [ -d $f ] || cp $f home/base; done")
        .exits(0);
    machine.ms(150.0);
    let with = json!({"against-dir": "home/base", "budget": "5m", "strict": true});
    let done = Step::new(&machine, &with, &Value::Null).run();
    let report = std::fs::read_to_string(&done.outputs["report"]).unwrap();
    done.ran.exits(1).says("against home/base");
    assert!(report.contains("--strict"), "{report}");
    Step::new(&machine, &json!({"budget": "soon"}), &Value::Null)
        .run()
        .ran
        .exits(2)
        .says("--budget");
}

#[test]
fn a_filter_never_sets_the_required_status_and_a_mistake_sets_an_error() {
    let world = diverged();
    let variables = world.environment("pull_request", world.pull_event(), None);
    let machine = variables
        .iter()
        .fold(world.machine("h100", "feature/x"), |it, (name, value)| {
            it.env(name, value)
        });
    let with = |with: Value| Step::new(&machine, &with, &world.pull_event()).run().ran;
    with(json!({"publish": true, "filter": "copy"})).exits(0);
    with(json!({"publish": true, "filter": "copy", "shard": "0/2"})).exits(2);
    world.assert_status("none");
    assert!(
        world
            .status_of(&world.head(), "perf-gate/partial")
            .starts_with("success")
    );
    with(json!({"publish": true, "shard": "0/2"})).exits(2);
    world.assert_status("error");
}

#[test]
fn the_action_installs_its_own_version_or_nothing() {
    let (world, version) = (World::new(), env!("CARGO_PKG_VERSION"));
    let machine = &world.author;
    let cargo = "#!/bin/sh\nwhile [ $1 != --root ]; do shift; done; mkdir $2/bin; echo 'echo built' >$2/bin/perf-gate";
    machine
        .write("home/bin/cargo", cargo)
        .write("home/perf-gate", "#!/bin/sh\necho released")
        .write("home/COMMIT", "abc\n");
    let archive = format!("perf-gate-{}-linux.tar.gz", std::env::consts::ARCH);
    machine.shell(&format!("cd home; chmod +x perf-gate bin/cargo; tar -czf {archive} perf-gate; sha256sum {archive} >SHA256SUMS")).exits(0);
    let release = |folder: &str, name: &str, file: &str| {
        let bytes = std::fs::read(machine.path(&format!("home/{file}"))).unwrap();
        world
            .mock
            .state()
            .stored
            .insert(format!("{folder}/{name}"), bytes);
    };
    let install = |reference: &str| -> Ran {
        let mut command = Step::new(machine, &json!({"binary": ""}), &Value::Null).command(0);
        command
            .env("GITHUB_SERVER_URL", &world.mock.state().storage_url)
            .env("GITHUB_API_URL", world.mock.url())
            .env("ACTION_REPOSITORY", REPOSITORY)
            .env("ACTION_REF", reference);
        command
            .env(
                "PATH",
                format!(
                    "{}:{}",
                    machine.path("home/bin").display(),
                    std::env::var("PATH").unwrap()
                ),
            )
            .output()
            .unwrap()
            .into()
    };
    let installed = |reference: &str| {
        install(reference).exits(0);
        machine
            .shell("sh $(sed -n s/^binary=//p home/output)")
            .stdout
    };
    let tag = format!("v{version}");
    assert_eq!(installed(&tag), "built\n");
    // A private repository's release is served only by the API.
    let public = format!("/{REPOSITORY}/releases/download/v{version}");
    for folder in ["/release", &public] {
        world.mock.state().stored.clear();
        for name in [&archive, "SHA256SUMS", "COMMIT"] {
            release(folder, name, name);
        }
        assert_eq!(
            [&tag, "abc", "main"].map(installed),
            ["released\n", "released\n", "built\n"]
        );
    }
    release(&public, &archive, "perf-gate");
    install(&tag).exits(2).says("does not match its checksum");
}

#[test]
fn init_writes_this_repositorys_workflows() {
    let sandbox = Sandbox::new();
    sandbox.run("init --github --action some/where@v9").exits(0);
    let (gate, bot) = (
        sandbox.read(".github/workflows/perf-gate.yml"),
        sandbox.read(".github/workflows/perf-gate-bot.yml"),
    );
    assert!(
        gate.contains("uses: some/where@v9\n")
            && bot.contains("uses: some/where/setup@v9\n")
            && !(gate + &bot).contains("uses: ./")
    );
    assert_eq!(
        sandbox.run("matrix").exits(0).json()["include"][0]["stage"],
        "gpu"
    );
    sandbox.run("init --github").exits(2).says("exists already");

    let sandbox = Sandbox::new();
    sandbox
        .config(CONFIG)
        .run("init --github")
        .exits(0)
        .says("replace YOUR-ORG");
    assert_eq!(sandbox.read("perf-gate.toml"), CONFIG);
}
