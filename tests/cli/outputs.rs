//! Where documents may go, and what a command says when one is lost.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// A project that passes, with a result file and a saved report. Measuring leaves the file `ran`.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let stage = "[[stage]]\nname = 'all'\nruns_on = ['gpu']";
    sandbox.bench(stage, "touch ran").baseline();
    sandbox.results("a.json", &[("bench", 100.0)]).commit();
    sandbox
        .run("check --results a.json --json saved.json")
        .exits(0);
    sandbox
}

fn outcome(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(file)).unwrap()["outcome"].take()
}

#[test]
fn no_command_overwrites_the_config_or_a_baseline() {
    let sandbox = project();
    let mut commands = vec![
        "check --json",
        "check --results a.json --bmf",
        "bisect --good HEAD --json",
        "merge saved.json --junit",
        "compare a.json saved.json --html",
        "matrix --json",
        "device --json",
    ];
    if cfg!(feature = "history") {
        commands.extend(["history --json", "history export"]);
    }
    if cfg!(feature = "github") {
        commands.extend([
            "publish saved.json --repository a/b --markdown",
            "bot --repository a/b --patch",
        ]);
    }
    for command in commands {
        for path in ["perf-gate.toml", "baselines/any.yaml", "baselines/new.YML"] {
            sandbox
                .run(&format!("{command} {path}"))
                .exits(2)
                .says("an input");
        }
    }
    assert_eq!(sandbox.git("status --porcelain"), "?? saved.json");
}

#[test]
fn an_input_is_known_by_any_name() {
    let sandbox = project();
    sandbox
        .shell("ln -s baselines/any.yaml soft; ln baselines/any.yaml hard; ln -s baselines dir; ln -s dir/new.yaml dangling")
        .exits(0);
    for path in [
        "soft",
        "hard",
        "dir/any.yaml",
        "dangling",
        "absent/../perf-gate.toml",
    ] {
        sandbox
            .run(&format!("check --json {path}"))
            .exits(2)
            .says("an input");
    }
    for command in [
        "check --baselines other --json other/new.yaml",
        "check --results a.json --json a.json-bin/0.bin",
        "check --results home --json home/a/new/sample.json",
        "check --against-dir base --json base/perf-gate.toml",
        "merge saved.json --json dir/../saved.json",
    ] {
        sandbox.run(command).exits(2).says("an input");
    }
    assert!(!sandbox.path("ran").exists() && !sandbox.path("absent").exists());
    sandbox.run("check --markdown baselines/README.md").exits(0);
}

#[cfg(feature = "history")]
#[test]
fn recorded_runs_are_inputs() {
    let sandbox = project();
    sandbox
        .run("history add saved.json --history runs")
        .exits(0);
    let run = sandbox.list("runs").pop().unwrap();
    for command in ["check --json", "history --html", "history export"] {
        for name in [&run, "new.parquet"] {
            sandbox
                .run(&format!("{command} runs/{name} --history runs"))
                .exits(2)
                .says("an input");
        }
    }
}

#[test]
fn two_documents_cannot_share_a_file() {
    let sandbox = project();
    sandbox.shell("ln -s out link; ln saved.json hard").exits(0);
    for (a, b) in [
        ("out", "./new/../out"),
        ("out", "link"),
        ("saved.json", "hard"),
        ("-", "/dev/stdout"),
    ] {
        sandbox
            .run(&format!("check --json {a} --html {b}"))
            .exits(2)
            .says("cannot both go");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_lost_document_breaks_the_check_everywhere() {
    let sandbox = project()
        .env("GITHUB_OUTPUT", "outputs")
        .env("GITHUB_STEP_SUMMARY", "summary");
    let ran = sandbox
        .run("check --github --json out.json --markdown out.md --html /dev/full")
        .exits(3);
    assert!(ran.stdout.contains("BROKEN") && !ran.stdout.contains("Nothing to do"));
    assert_eq!(outcome(&sandbox, "out.json"), "broken");
    for file in ["out.json", "out.md", "summary"] {
        let text = sandbox.read(file);
        assert!(
            text.contains("broken") && text.contains("cannot write"),
            "{text}"
        );
    }
    assert!(sandbox.read("outputs").contains("outcome=broken"));
    assert_eq!(
        sandbox.check("--html /dev/full").exits(3).json()["outcome"],
        "broken"
    );
    sandbox.run("check --github --json /dev/full").exits(3);
    assert!(sandbox.read("outputs").ends_with("report=\n"));
}

#[test]
fn a_lost_document_breaks_a_merge() {
    let sandbox = project();
    let ran = sandbox
        .run("merge saved.json --no-stages --json out.json --html /dev/full")
        .exits(3);
    assert!(ran.stdout.lines().last().unwrap().starts_with("BROKEN"));
    assert_eq!(outcome(&sandbox, "out.json"), "broken");
}

#[cfg(feature = "history")]
#[test]
fn a_run_that_cannot_be_recorded_is_broken() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "rm -rf runs; touch runs").baseline();
    let ran = sandbox
        .check("--record --history runs")
        .exits(3)
        .says("BROKEN");
    assert!(ran.json()["errors"][0].to_string().contains("not recorded"));
}

#[test]
fn report_only_ends_by_explaining_the_exit_code() {
    let sandbox = project();
    let ran = sandbox
        .ms(200.0)
        .run("check --report-only")
        .exits(0)
        .says("REGRESSION");
    assert!(
        ran.stdout
            .ends_with("is 0 whatever the verdict, because of --report-only.\n")
    );
    sandbox
        .run("check --report-only --json /dev/full")
        .exits(3)
        .says("is 3 despite --report-only");
}
