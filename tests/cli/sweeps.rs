//! A command's `axes`.

use crate::sandbox::Sandbox;

const REPORT: &str = r#"echo '{"unit": "ms", "value": 1}'"#;

fn sweep(command: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("bench.sh", format!("printf '<%s>' \"$@\" >> log; {REPORT}"));
    sandbox.config(&format!(
        "[[benchmark]]\nname = 's'\ncommand = {command}\n{keys}"
    ));
    sandbox
}

#[test]
fn each_point_has_an_id_and_the_entrys_name_selects_them_all() {
    let axes = "axes = { model = ['org/8b'], batch = [1, 8] }";
    let sandbox = sweep(
        "['sh', 'bench.sh', '-b{batch}', '{model}', '${batch}', '{x}']",
        axes,
    );
    sandbox.run("rebaseline --runs 1").exits(0);
    assert_eq!(
        sandbox.read("log"),
        "<-b1><org/8b><${batch}><{x}><-b8><org/8b><${batch}><{x}>"
    );
    let all = ["pass s/batch=1,model=org/8b", "pass s/batch=8,model=org/8b"];
    assert_eq!(sandbox.check("--filter s").exits(0).verdicts(), all);
    assert_eq!(
        sandbox.check("--filter s/batch=8*").exits(0).verdicts(),
        all[1..]
    );
}

#[test]
fn a_value_stays_text_wherever_it_stands_in_a_shell_line() {
    let value = r#"a 'b' "c" $(touch made) `d` \e"#;
    let line = "\"\"\"# It's a comment.\nsh bench.sh {v} 'x{v}' \\\"y{v}\\\" \\\"$(printf %s {v})\\\" \"\"\"";
    let sandbox = sweep(
        line,
        &format!(
            "axes.v = [\"{}\"]",
            value.replace('\\', r"\\").replace('"', "\\\"")
        ),
    );
    sandbox.run("rebaseline --runs 1").exits(0);
    assert_eq!(
        sandbox.read("log"),
        format!("<{value}><x{value}><y{value}><{value}>")
    );
    assert!(!sandbox.path("made").exists());
}

#[test]
fn a_warm_up_is_discarded_once_for_each_side() {
    let sandbox = sweep("'sh bench.sh run'", "warmup = 2");
    sandbox.run("rebaseline --runs 3").exits(0);
    assert_eq!(sandbox.read("log"), "<run>".repeat(5));
}

#[test]
fn a_sweep_that_would_mislead_is_refused() {
    for (keys, message) in [
        ("axes = { n = [1], m = [1, 2] }", "no {m} in its command"),
        ("axes.n = [1, '1']", "the point `n=1` twice"),
        ("axes.n = ['a', 'a/b']", "could share ids"),
        ("axes.n = []", "no value"),
        ("axes.n = [[1]]", "takes numbers"),
        (
            "axes = { n = [1], port = [1] }",
            "cannot have an axis `port`",
        ),
        ("axes.n = [1]\nbuild = 'make N={n}'", "all its points share"),
    ] {
        sweep("'sh bench.sh {n}'", keys)
            .check("")
            .exits(2)
            .says(message);
    }
}

#[test]
fn a_removed_point_is_missed_under_its_sweeps_name() {
    let sandbox = sweep("'sh bench.sh {n}'", "axes.n = [1, 2]");
    sandbox.run("rebaseline --runs 1").exits(0);
    sandbox.config(&sandbox.read("perf-gate.toml").replace("[1, 2]", "[1]"));
    assert_eq!(
        sandbox.check("--filter s").exits(3).verdicts()[0],
        "missing s/n=2"
    );
}
