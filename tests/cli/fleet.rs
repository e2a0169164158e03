//! Stages, shards, `matrix` and `merge`.

use serde_json::Value;

use crate::sandbox::Sandbox;

const STAGES: &str = "stage = [
    { name = 'small', runs_on = ['a30'], gpu_type = 'A30', tags = ['quick'], shards = 8 },
    { name = 'pair', runs_on = ['h100', 'x2'], gpu_type = 'H100_PCIe', multi_gpu = true },
    { name = 'night', runs_on = ['h100'], gpu_type = 'H100_PCIe', post_merge = true },
    { name = 'node', runs_on = ['h100', 'x8'], multi_gpu = true, post_merge = true },
]\n";

/// Benchmarks a, b and c, each of which takes what its file says, against 100 ms.
fn suite(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut config = settings.to_owned();
    for (name, tags) in [("a", "'quick'"), ("b", "'quick', 'cpp'"), ("c", "")] {
        config +=
            &format!("[[benchmark]]\nname = '{name}'\ncommand = 'cat {name}'\ntags = [{tags}]\n");
        sandbox.results(name, &[("", 100.0)]);
    }
    sandbox
        .config(&config)
        .run("rebaseline --any-subtype")
        .exits(0);
    sandbox
}

#[test]
fn the_matrix_follows_the_options() {
    let sandbox = suite(STAGES);
    for (options, expected) in [
        ("--json -", "small 1/2, small 2/2, pair 1/1"),
        ("--post-merge --gpu-type h100-pcie", "pair 1/1, night 1/1"),
        (
            "--add-multi-gpu-test --test-backend cpp",
            "small 1/1, pair 1/1, node 1/1",
        ),
        ("--only-multi-gpu-test", "pair 1/1, node 1/1"),
        (
            "--disable-multi-gpu-test --extra-stage night",
            "small 1/2, small 2/2, night 1/1",
        ),
        ("--stage-list node,pair", "pair 1/1, node 1/1"),
    ] {
        let matrix = sandbox.run(&format!("matrix {options}")).exits(0).json();
        let job = |job: &Value| {
            format!(
                "{} {}",
                job["stage"].as_str().unwrap(),
                job["shard"].as_str().unwrap()
            )
        };
        assert_eq!(
            matrix["include"]
                .as_array()
                .unwrap()
                .iter()
                .map(job)
                .collect::<Vec<_>>()
                .join(", "),
            expected
        );
    }
    for (from, to, cause) in [
        ("'night'", "'PAIR'", ":4: stage \"PAIR\": an earlier"),
        ("'night'", "'a/b'", "letters"),
        ("['quick']", "['quikc']", "did you mean `quick`"),
    ] {
        let config = sandbox.read("perf-gate.toml").replacen(from, to, 1);
        sandbox
            .write("bad.toml", config)
            .run("matrix --config bad.toml")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn shards_deal_entries_in_turn_and_miss_only_their_own() {
    let sandbox = suite(STAGES);
    assert_eq!(
        sandbox.check("--shard 1/2").exits(0).verdicts(),
        ["pass a", "pass c"]
    );
    assert_eq!(
        sandbox
            .check("--shard 2/2 --stage small")
            .exits(0)
            .verdicts(),
        ["pass b"]
    );
    sandbox
        .check("--shard 4/4")
        .exits(3)
        .says("no benchmark was selected");
    ["0/2", "3/2", "1", "1/0"]
        .iter()
        .for_each(|shard| _ = sandbox.check(&format!("--shard {shard}")).exits(2));
    sandbox.write(
        "baselines/gone.yaml",
        "benchmarks: {gone: {time: {value: 1, unit: s}}}",
    );
    assert_eq!(
        sandbox.check("--shard 1/3").exits(3).verdicts(),
        ["missing gone", "pass a"]
    );
    sandbox.check("--shard 2/3").exits(0);
}

#[test]
fn merge_gives_the_worst_outcome_and_needs_every_shard() {
    let sandbox = suite("");
    let check = |subtype: &str, shard: u32| {
        sandbox.run(&format!(
            "check --subtype {subtype} --shard {shard}/4 --json {subtype}{shard}"
        ))
    };
    (1..=4).for_each(|shard| _ = ["X", "Y"].map(|subtype| check(subtype, shard)));
    sandbox
        .run("merge X1 X2 X3 X4")
        .exits(0)
        .says("PASS: in all, 3 pass");
    sandbox.run("merge X1 Y2 X3 Y4").exits(0);
    sandbox
        .run("merge X1 X1 X3 X4")
        .exits(3)
        .says("shard 2/4 has no report");
    sandbox
        .run("merge X1 X2 X3 X4 Y1 Y2 Y4 --junit -")
        .exits(3)
        .says("shard 3/4 has no report on Y");
    sandbox
        .run("merge X1 X2 X3 X4 absent a")
        .exits(3)
        .says("absent: No such file")
        .says("a: it is not a report");

    sandbox.results("b", &[("", 150.0)]);
    check("Y", 2).exits(1);
    let merged = sandbox.run("merge X1 X2 X3 X4 Y1 Y2 --json -").exits(1);
    assert_eq!(
        (
            &merged.json()["outcome"],
            &merged.first()["subtype"],
            &merged.first()["benchmark"]
        ),
        (&"regression".into(), &"Y".into(), &"b".into())
    );
    sandbox
        .write("merged", &merged.stdout)
        .run("merge merged")
        .exits(1);
    sandbox
        .check("--results merged")
        .exits(3)
        .says("merges several reports");
    sandbox
        .write(
            "lie",
            sandbox.read("Y2").replace("\"regression\"", "\"pass\""),
        )
        .run("merge Y1 lie Y3 Y4")
        .exits(1);
}

#[test]
fn a_shard_that_compared_nothing_is_excused_only_by_its_own_subtype() {
    let sandbox = suite("");
    sandbox.write(
        "baselines/any.yaml",
        "subtype: X\nbenchmarks: {a: {time: {value: 100, unit: ms}}}",
    );
    for (subtype, shard) in [("X", 1), ("X", 2), ("Y", 2)] {
        sandbox.run(&format!(
            "check --subtype {subtype} --shard {shard}/2 --json {subtype}{shard}"
        ));
    }
    sandbox.run("merge X1 X2").exits(0);
    sandbox.run("merge X1 Y2").exits(3);
}

#[test]
fn merge_needs_every_required_stage_and_one_commit() {
    let sandbox = suite(STAGES);
    sandbox.commit();
    sandbox
        .run("check --stage small --json home/small")
        .exits(0);
    sandbox
        .run("merge home/small")
        .exits(3)
        .says("stage pair has no report");
    sandbox.run("merge home/small --stage-list small").exits(0);
    sandbox.run("merge home/small --no-stages").exits(0);
    sandbox.run("check --stage pair --json home/pair").exits(0);
    sandbox.run("merge home/small home/pair").exits(0);
    sandbox
        .run("merge home/small home/pair --post-merge")
        .exits(3)
        .says("stage night has no report");
    sandbox
        .run("check --stage pair --filter a --json home/part")
        .exits(0);
    sandbox
        .run("merge home/small home/part")
        .exits(3)
        .says("only in part");
    sandbox
        .run("check --stage small --shard 3/3 --json home/idle")
        .exits(3);
    sandbox
        .write("home/idle", sandbox.read("home/idle").replace("3/3", "1/2"))
        .write("home/too", sandbox.read("home/idle").replace("1/2", "2/2"));
    sandbox.run("merge home/idle home/too home/pair").exits(3);
    sandbox.commit();
    sandbox.run("check --stage pair --json home/pair").exits(0);
    sandbox
        .run("merge home/small home/pair")
        .exits(3)
        .says("different commits");
}

#[test]
fn thresholds_come_from_the_named_commit() {
    let sandbox = suite("");
    sandbox.commit();
    sandbox.results("a", &[("", 120.0)]).config(&format!(
        "threshold = '50%'\n{}",
        sandbox.read("perf-gate.toml")
    ));
    sandbox.write(
        "baselines/any.yaml",
        sandbox.read("baselines/any.yaml").replace(
            "unit: ms",
            "unit: ms, better: higher, absolute_threshold: 99",
        ),
    );
    sandbox.check("").exits(0);
    sandbox
        .check("--thresholds-from HEAD")
        .exits(1)
        .says("This change sets the default threshold to `50%`; it was `5%`.");
}

#[test]
fn a_tagged_stage_misses_an_entry_that_the_change_removes() {
    let sandbox = suite(STAGES);
    sandbox.commit();
    sandbox.config(
        &sandbox
            .read("perf-gate.toml")
            .replace("name = 'b'", "name = 'renamed'")
            .replace("multi_gpu = true }", "post_merge = true }"),
    );
    let ran = sandbox
        .check("--stage small --thresholds-from HEAD")
        .exits(3)
        .says("sets stage pair to `on h100 x2, for H100_PCIe, post-merge`");
    assert_eq!(ran.verdicts(), ["missing b", "new renamed", "pass a"]);
}

#[test]
fn a_reason_accepts_what_only_the_pair_had_judged() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").commit();
    sandbox.ms(120.0).run("rebaseline").exits(0);
    sandbox
        .check("--against HEAD")
        .exits(1)
        .says("--comment REASON");
    sandbox.run("rebaseline --comment intended").exits(0);
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).first()["accepted"],
        "intended"
    );
    sandbox.commit();
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).first()["against"],
        "base"
    );
}

#[test]
fn build_builds_and_measures_nothing() {
    let sandbox = Sandbox::new();
    let config = |build: &str| {
        format!("[[benchmark]]\nname = 'a'\nbuild = '{build}'\ncommand = 'touch ran'")
    };
    sandbox.config(&config("touch built")).run("build").exits(0);
    assert!(sandbox.path("built").exists() && !sandbox.path("ran").exists());
    sandbox
        .config(&config("echo broken; false"))
        .run("build")
        .exits(3)
        .says("| broken");
}
