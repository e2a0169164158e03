//! Other harnesses' files through the whole program; `import` and `--bmf`.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .shell(&format!(
            "cp -r '{}/tests/fixtures/.' .",
            env!("CARGO_MANIFEST_DIR")
        ))
        .exits(0);
    sandbox
}

/// Each result that has a figure, as `verdict benchmark metric value`.
fn figures(sandbox: &Sandbox, args: &str) -> Vec<String> {
    let report = sandbox.check(args).json();
    let line = |it: &Value| {
        format!(
            "{} {} {} {}",
            it["verdict"], it["benchmark"], it["metric"], it["value"]
        )
        .replace('"', "")
    };
    report["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["value"].is_null())
        .map(line)
        .collect()
}

#[test]
fn nvbench_takes_one_device_and_only_its_own_sidecars() {
    let sandbox = with_fixtures();
    let first = "new scan/Alpha=0.3,Elements=1024,T=F32 time";
    let ran = sandbox
        .check("--results nvbench.json")
        .exits(3)
        .says("bad_alloc")
        .says("--device picks another");
    assert_eq!(ran.json()["subtype"], "H100_PCIe");
    assert!(figures(&sandbox, "--results nvbench.json").contains(&format!("{first} 0.25")));
    sandbox.write(
        "out.json-bin/0.bin",
        [1_f32; 4].map(f32::to_le_bytes).concat(),
    );
    assert!(figures(&sandbox, "--results nvbench.json").contains(&format!("{first} 0.5")));
    sandbox
        .check("--results nvbench.json")
        .says("means stand in for medians");

    assert_eq!(
        sandbox.check("--results nvbench.json --device 2").json()["subtype"],
        "H200"
    );
    sandbox
        .check("--results nvbench.json --device 0")
        .exits(3)
        .says("only of 1 (NVIDIA H100 PCIe), 2");
    sandbox.write(
        "vague.json",
        sandbox
            .read("nvbench.json")
            .replace("H100 PCIe", "GeForce RTX 3080"),
    );
    sandbox
        .check("--results vague.json")
        .exits(2)
        .says("give --subtype");
    sandbox.check("--results vague.json --subtype X").exits(3);
}

#[test]
fn criterion_is_read_from_its_folder_or_run_with_a_fresh_one() {
    let sandbox = with_fixtures();
    assert_eq!(
        figures(&sandbox, "--results criterion"),
        ["new hash/8:b time 1.1e-8", "new old time 5e-9"]
    );
    assert_eq!(
        figures(&sandbox, "--results criterion/hash/8_b/new/sample.json"),
        ["new hash/8:b time 1.1e-8"]
    );
    sandbox.config("[[benchmark]]\nname = 'rust'\nformat = 'criterion'\ncommand = 'cp -r criterion $CRITERION_HOME; echo done'");
    assert_eq!(
        figures(&sandbox, "--filter */old"),
        ["new rust/old time 5e-9"]
    );
    sandbox
        .check("--results out.json-bin")
        .exits(3)
        .says("holds no `new/sample.json`");
}

#[test]
fn the_config_includes_excludes_and_renames() {
    let sandbox = with_fixtures();
    let config = |settings: &str| {
        sandbox.config(&format!(
            "[[benchmark]]\nname = 'g'\ncommand = 'cat google.json'\n{settings}"
        ))
    };
    let fill = |args: &str| figures(&sandbox, &format!("--filter g/fill/8{args}"));
    config("");
    assert_eq!(fill(""), ["new g/fill/8 time 4e-6"]);
    assert_eq!(
        fill(" --all-metrics")[1..],
        [
            "skipped g/fill/8 cpu_time 2e-6",
            "skipped g/fill/8 lanes 4.0"
        ]
    );
    config("exclude = ['*']\ninclude = ['CPU_*']\nrename = { cpu_time = 'host' }");
    assert_eq!(fill(""), ["new g/fill/8 host 2e-6"]);
    config("include = ['lanes']")
        .check("")
        .exits(3)
        .says("`fill/8 lanes` needs a `unit`");
    config("include = ['lames']")
        .check("")
        .says("include `lames` matches no metric");
    config("[[benchmark.metric]]\nname = 'lanes'\nunit = 'lanes'\nbetter = 'Higher'");
    assert_eq!(fill("")[0], "new g/fill/8 lanes 4.0");
    sandbox.check("--unit ms").exits(2).says("is for --results");
}

#[test]
fn what_is_only_shown_is_never_stored_or_judged() {
    let sandbox = with_fixtures();
    sandbox
        .run("rebaseline --results pytest.json --all-metrics")
        .exits(0);
    sandbox.write(
        "slower.json",
        sandbox
            .read("pytest.json")
            .replace("\"min\": 0.1", "\"min\": 9"),
    );
    sandbox
        .run("check --results slower.json --all-metrics --json report")
        .exits(0);
    assert_eq!(
        sandbox.check("--results report").exits(0).verdicts().len(),
        2
    );
    sandbox
        .run("compare pytest.json slower.json --all-metrics")
        .exits(0)
        .says("min: B takes");
}

#[test]
fn a_table_takes_its_unit_direction_and_keys_from_the_user() {
    let sandbox = Sandbox::new();
    sandbox
        .write("old.csv", "M,K,Triton\n1,2,100.5\n")
        .write("new.csv", "M,K,Triton\n1,2,50.5\n");
    sandbox
        .run("rebaseline --results old.csv --unit TFLOPS")
        .exits(0);
    assert_eq!(
        sandbox
            .check("--results new.csv --unit TFLOPS --key k --key M")
            .exits(1)
            .verdicts(),
        ["regressed K=2,M=1"]
    );
    sandbox
        .check("--results new.csv --unit TFLOPS --better lower")
        .exits(0);
    sandbox
        .check("--results new.csv --unit ms --key Q")
        .exits(3)
        .says("unknown column `Q`");
}

#[test]
fn imported_baselines_tell_subtypes_apart() {
    let sandbox = with_fixtures();
    sandbox
        .run("import trtllm.csv --dry-run")
        .exits(0)
        .says("Would write baselines/any.yaml");
    assert!(!sandbox.path("baselines").exists());
    sandbox
        .run("import trtllm.csv")
        .exits(0)
        .says("stricter")
        .says("line 3: `KV_CACHE_SIZE` is imported as higher-is-better");
    assert!(sandbox.read("baselines/any.yaml").contains(
        "KV_CACHE_SIZE: {value: 40, unit: GiB, better: higher, threshold: 10%, absolute_threshold: 2}"
    ));
    assert_eq!(
        sandbox.check("--results trtllm.csv").exits(0).json()["subtype"],
        "H100_PCIe"
    );
    assert_eq!(
        sandbox
            .check("--results trtllm.csv --subtype H100")
            .exits(1)
            .verdicts(),
        ["regressed big", "pass tiny-len:8,8", "pass tiny-len:8,8"]
    );
    sandbox.check("--results trtllm.csv --device H100").exits(0);

    sandbox.run("import trtllm.csv").exits(0);
    sandbox
        .write(
            "other.csv",
            sandbox.read("trtllm.csv").replace("3000", "3100"),
        )
        .run("import other.csv")
        .exits(2)
        .says("--force");
    sandbox.run("import other.csv --force").exits(0);
    sandbox
        .write(
            "other.csv",
            sandbox.read("trtllm.csv").replace("INFERENCE_TIME", "JOY"),
        )
        .run("import other.csv")
        .exits(2)
        .says("give --unit");
    sandbox.run("import wide.csv").exits(2).says("network_name");
}

#[test]
fn bencher_gets_nanoseconds_under_its_own_name() {
    let sandbox = with_fixtures();
    sandbox
        .results("a", &[("copy", 1.0)])
        .results("b", &[("copy", 3.0)]);
    let exported = sandbox.run("check --results a b --bmf -").json();
    assert_eq!(
        exported,
        json!({"copy": {"latency": {"value": 2e6, "lower_value": 1e6, "upper_value": 3e6}}})
    );
    assert_eq!(
        figures(sandbox.write("out", exported.to_string()), "--results out"),
        ["new copy latency 0.002"]
    );
}

#[test]
fn files_past_the_limits_are_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .results("a", &[("a", 1.0)])
        .shell("mkdir b; truncate -s 1025M huge b/huge.yaml")
        .exits(0);
    sandbox
        .check("--results huge")
        .exits(3)
        .says("limit of 1 GiB");
    sandbox
        .check("--results a --baselines b")
        .exits(2)
        .says("limit of 1 GiB");
    sandbox
        .check("--config huge")
        .exits(2)
        .says("limit of 16 MiB");
}

/// The warnings of a command's JSON document that name an option which matched nothing.
fn unmatched(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let document = sandbox.run(&format!("{command} --json -")).json();
    let warnings = document["warnings"].as_array().unwrap().iter();
    warnings
        .filter_map(|warning| warning.as_str()?.split_once(" matches no "))
        .map(|(option, _)| option.into())
        .collect()
}

#[test]
fn an_option_that_matches_in_no_file_is_named() {
    let sandbox = Sandbox::new();
    for (file, metric) in [("a", "p50"), ("b", "p99")] {
        let record =
            |metric| json!({"benchmark": file, "metric": metric, "unit": "ms", "value": 1});
        sandbox.write(file, json!([record("time"), record(metric)]).to_string());
    }
    for command in ["check --results a b", "compare a b"] {
        let matching = "--exclude P99 --include mid* --rename p50=middle --rename b=c";
        assert_eq!(
            unmatched(&sandbox, &format!("{command} {matching}")),
            [""; 0]
        );
        let mut named = unmatched(
            &sandbox,
            &format!("{command} --exclude a --include q* --rename x=y"),
        );
        named.sort();
        assert_eq!(named, ["exclude `a`", "include `q*`", "rename `x`"]);
    }
    sandbox.config("[[benchmark]]\nname = 'n'\ncommand = 'cat a'\nexclude = ['p50', 'p99']");
    assert_eq!(unmatched(&sandbox, "check"), ["n: exclude `p99`"]);

    sandbox.run("check --results a --json saved");
    sandbox
        .run("check --results saved --exclude p50")
        .says("it is a saved report");
}
