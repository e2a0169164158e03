//! What the base measures and the head does not must be declared.

use crate::sandbox::{Ran, Sandbox};

const CONFIG: &str = "[[benchmark]]\nname = 'copy'\ncommand = 'cat copy'\ntags = ['fast']
[[benchmark]]\nname = 'ops'\ncommand = 'cat ops'\ntags = ['fast']\n";

fn record(name: &str, metric: &str, ms: u32) -> String {
    format!(r#"{{"benchmark": "{name}", "metric": "{metric}", "unit": "ms", "value": {ms}}}"#)
        + "\n"
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let ops = [
        record("scan", "time", 10),
        record("scan", "tail", 20),
        record("gemm[fp16-8]", "time", 100),
    ];
    sandbox
        .config(CONFIG)
        .write("copy", record("", "time", 1))
        .write("ops", ops.concat())
        .commit();
    sandbox
}

fn line_with<'r>(ran: &'r Ran, key: &str) -> &'r str {
    let mut lines = ran
        .stderr
        .lines()
        .filter_map(|it| it.strip_prefix("  |     "));
    lines
        .find(|it| it.starts_with(key))
        .unwrap_or_else(|| panic!("no {key} in {}", ran.stderr))
}

#[test]
fn a_result_that_is_gone_or_skipped_passes_only_with_the_line_that_the_message_gives() {
    let skipped = r#"{"benchmark": "gemm[fp16-8]", "skipped": "too large"}"#;
    let [time, tail, gemm] = [
        record("scan", "time", 10),
        record("scan", "tail", 20),
        record("gemm[fp16-8]", "time", 100),
    ];
    for (ops, line) in [
        (format!("{time}{tail}"), r#"dropped = ["gemm[fp16-8]"]"#),
        (
            format!("{time}{tail}{skipped}"),
            r#"dropped = ["gemm[fp16-8]"]"#,
        ),
        (format!("{time}{gemm}"), r#"dropped = ["scan/tail"]"#),
    ] {
        let sandbox = project();
        let ran = sandbox.write("ops", ops).against_head().exits(3);
        assert_eq!(
            (line_with(&ran, "dropped"), &ran.first()["verdict"]),
            (line, &"missing".into())
        );
        let ran = sandbox
            .config(&format!("{CONFIG}{line}"))
            .check("--against HEAD --strict")
            .exits(0);
        assert_eq!(ran.json()["changes"][0]["setting"], "dropped of ops");
    }
}

#[test]
fn a_renamed_result_is_compared_again_with_the_line_that_the_message_gives() {
    let sandbox = project();
    sandbox.write(
        "ops",
        sandbox
            .read("ops")
            .replace("gemm[fp16-8]", "matmul")
            .replace("100", "200"),
    );
    let ran = sandbox.against_head().exits(3);
    sandbox
        .config(&format!("{CONFIG}{}", line_with(&ran, "rename")))
        .against_head()
        .exits(1);
}

#[test]
fn an_entry_that_no_longer_runs_here_must_be_declared() {
    let without_ops = &CONFIG[..CONFIG.rfind("[[").unwrap()];
    for config in [
        without_ops.to_owned(),
        format!("{without_ops}[[benchmark]]\nname = 'ops'\ncommand = 'cat ops'"),
        format!("{CONFIG}subtypes = ['B200']"),
        format!("{CONFIG}optional = true\ngpus = 8"),
    ] {
        let sandbox = project();
        let ran = sandbox
            .config(&config)
            .check("--against HEAD --tag fast")
            .exits(3);
        let declared = format!("{}\n{config}", line_with(&ran, "dropped"));
        sandbox
            .config(&declared)
            .check("--against HEAD --tag fast")
            .exits(0)
            .says("dropped: ops");
    }
}

#[test]
fn what_the_base_fails_or_skips_needs_a_baseline_from_the_change_itself() {
    for without_data in ["exit 1", r#"echo '{"skipped": "no data"}'; exit"#] {
        let sandbox = Sandbox::new();
        sandbox
            .bench("", &format!("[ -f data ] || {{ {without_data}; }}"))
            .baseline();
        sandbox
            .write(".gitignore", "data")
            .write("data", "")
            .commit();
        assert_eq!(sandbox.against_head().exits(3).verdicts(), ["failed bench"]);
        sandbox.run("rebaseline --comment repaired").exits(0);
        sandbox.against_head().exits(0);
    }
}

#[test]
fn a_glob_that_an_earlier_change_left_excuses_nothing() {
    let sandbox = project();
    sandbox
        .config(&format!("{CONFIG}dropped = ['gemm*']"))
        .commit();
    let ran = sandbox
        .write("ops", sandbox.read("ops").replace("gemm", "matmul"))
        .against_head()
        .exits(3);
    sandbox
        .config(&format!("{CONFIG}{}", line_with(&ran, "dropped")))
        .against_head()
        .exits(0);
}
