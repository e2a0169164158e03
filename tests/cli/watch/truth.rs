//! What the history takes as evidence of a step, and what it does not.

use serde_json::Value;

use super::project;
use crate::sandbox::Sandbox;

impl Sandbox {
    /// Commits each time of `decode`, and records a check of it.
    fn record(&self, times: &[u32], flags: &str) {
        for ms in times {
            self.change("decode", *ms, "change");
            self.run(&format!("check --record{flags}"));
        }
    }

    /// The findings under a budget of 5%, as `kind change`.
    #[track_caller]
    fn findings(&self, flags: &str, code: i32) -> Vec<String> {
        let history = self
            .run(&format!("history --max-drift 5% --json -{flags}"))
            .exits(code)
            .json();
        let line = |it: &Value| {
            format!(
                "{} {:+.0}%",
                it["kind"].as_str().unwrap(),
                100.0 * it["change"].as_f64().unwrap()
            )
        };
        history["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

#[test]
fn a_pair_shows_a_step_on_any_host_and_counts_once() {
    let sandbox = project();
    sandbox.git("tag v1");
    for (slowness, ms) in [
        (100, 100),
        (135, 100),
        (90, 100),
        (120, 120),
        (95, 120),
        (125, 120),
    ] {
        sandbox
            .write("home/slowness", slowness.to_string())
            .record(&[ms], " --against v1");
    }
    assert_eq!(sandbox.findings("", 1), ["step +20%"]);
    sandbox
        .run("history accept HEAD~2 --comment intended")
        .exits(0);
    assert!(sandbox.findings("", 0).is_empty());
}

#[test]
fn a_dirty_tree_and_a_merged_branch_are_not_the_line_of_commits() {
    let sandbox = project();
    sandbox.record(&[100; 3], "");
    sandbox.git("branch docs");
    sandbox.record(&[70; 4], "");
    sandbox.git("checkout --quiet docs");
    sandbox.record(&[100; 3], "");
    sandbox.git("checkout --quiet main");
    sandbox.git("merge --quiet --no-ff --no-edit docs");
    for _ in 0..3 {
        sandbox.record(&[70], "");
        sandbox
            .write("decode", "200")
            .run("check --record")
            .says("left out of trends");
        sandbox.run("check --record");
    }
    assert_eq!(sandbox.findings("", 0), ["step -30%"]);
}

#[test]
fn a_range_sees_a_step_at_its_first_commit_and_none_before() {
    let sandbox = project();
    sandbox.record(&[100; 4], "");
    sandbox.git("tag v1");
    sandbox.record(&[130; 4], "");
    assert_eq!(sandbox.findings(" --commits v1..main", 1), ["step +30%"]);
    assert!(sandbox.findings(" --commits main~2..main", 0).is_empty());
}

#[test]
fn a_metric_that_crashes_or_vanishes_is_a_finding_and_a_filter_is_not() {
    for script in [
        "[ $1 = prefill ] || exit 1",
        "[ $(cat decode) = 101 ] || echo '{\"metric\": \"extra\", \"unit\": \"ms\", \"value\": 1}'",
    ] {
        let sandbox = project();
        sandbox.write(
            "home/before",
            if script.contains("extra") { script } else { "" },
        );
        sandbox.record(&[100; 3], "");
        sandbox.record(&[100], " --filter prefill");
        assert!(sandbox.findings("", 0).is_empty());
        sandbox.write("home/before", script).record(&[101], "");
        assert!(sandbox.findings("", 3).contains(&"stopped +0%".into()));
        sandbox.run("history accept HEAD --comment gone").exits(0);
        assert!(sandbox.findings("", 0).is_empty());
    }
}

#[test]
fn workloads_are_never_compared_and_a_stored_name_with_a_path_goes_on() {
    let sandbox = project();
    sandbox
        .config("[[benchmark]]\nname = 'serve'\ncommand = 'cat serve.json'")
        .git("add --all");
    let night = |tokens: u32, ms: u32| {
        let counts = format!(
            r#""completed": 20, "num_prompts": 20, "total_input_tokens": 2000, "total_output_tokens": {tokens}"#
        );
        let figures = format!(
            r#""request_throughput": 4.5, "output_throughput": 900.5, "median_ttft_ms": {ms}"#
        );
        sandbox
            .write(
                "serve.json",
                format!(r#"{{{counts}, "model_id": "/models/tiny", {figures}}}"#),
            )
            .record(&[100], "");
    };
    [
        (4000, 30),
        (4100, 30),
        (3950, 30),
        (64000, 90),
        (64000, 90),
        (64000, 90),
    ]
    .into_iter()
    .for_each(|(tokens, ms)| night(tokens, ms));
    assert!(sandbox.findings("", 0).is_empty());
    sandbox.run("history").says("with another workload");

    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/0.2.0/history");
    sandbox
        .shell(&format!("cp {stored}/* .perf-gate/history"))
        .exits(0);
    let history = sandbox
        .run("history --json - --filter serve")
        .exits(0)
        .json();
    assert!(
        history["trends"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["commits"].as_u64() > Some(6)),
        "{history}"
    );
}

#[test]
fn two_releases_are_compared_on_each_subtype() {
    let sandbox = project();
    for (tag, times) in [("v1.2", [100, 101, 99, 100]), ("v1.3", [80, 81, 79, 80])] {
        for ms in times {
            sandbox.record(&[ms], " --subtype A");
            sandbox.run("check --record --subtype B");
        }
        sandbox.harmless(u32::from(tag == "v1.3"));
        sandbox.git(&format!("tag {tag}"));
    }
    let ran = sandbox
        .run("history compare v1.2 v1.3 --json - --markdown home/notes.md --html home/page.html");
    let results = ran.exits(0).says("1 commit earlier").json()["results"].clone();
    let of = |subtype: &str| {
        results
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["subtype"] == subtype && it["benchmark"] == "decode")
            .unwrap()
    };
    for it in [of("A"), of("B")] {
        let [a, b, change, low, high] = [
            &it["a"],
            &it["b"],
            &it["change"],
            &it["interval"][0],
            &it["interval"][1],
        ]
        .map(|it| it.as_f64().unwrap());
        assert!(
            (a - 0.1).abs() + (b - 0.08).abs() + (change + 0.2).abs() < 1e-9
                && low < -0.21
                && (-0.19..0.0).contains(&high),
            "{it}"
        );
    }
    assert!(
        sandbox
            .read("home/notes.md")
            .contains("| `decode` | `time` | 100 ms | 80 ms | **-20.0%** |")
    );
    sandbox.run("history compare v1.2 v1.2").exits(3);
}

#[test]
fn bisect_reads_all_commits_alike_and_owns_up_to_what_it_cannot_compare() {
    let sandbox = project();
    let config = |unit: &str| {
        format!(
            "[[benchmark]]\nname = 'k'\ncommand = 'cat decode'\n[[benchmark.metric]]\nname = 'time'\nregex = '(.+)'\nunit = '{unit}'"
        )
    };
    let good = sandbox.config(&config("us")).commit();
    sandbox.config(&config("ms")).commit();
    let slow = sandbox.change("decode", 200, "slow");
    assert_eq!(
        sandbox
            .run(&format!("bisect --good {good} --json -"))
            .exits(0)
            .json()["culprit"],
        slow
    );

    let sandbox = project();
    sandbox
        .config(
            &sandbox
                .read("perf-gate.toml")
                .replace("name = \"decode", "name = \"renamed"),
        )
        .commit();
    sandbox
        .run("bisect --good HEAD~1")
        .exits(3)
        .says("could not be compared");
}
