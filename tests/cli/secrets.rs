//! No value of a variable that is named like a secret reaches a report.

use crate::sandbox::Sandbox;

const SECRET: &str = "sk-madeUpQwErTyUiOpAsDfGhJkLzXcVbNm";

fn reports(sandbox: &Sandbox, code: i32) -> String {
    let ran = sandbox
        .run("check --against HEAD --json home/r.json --markdown home/r.md --html home/r.html")
        .exits(code);
    ran.stdout
        + &["json", "md", "html"]
            .map(|it| sandbox.read(&format!("home/r.{it}")))
            .concat()
}

#[test]
fn a_secret_that_a_benchmark_prints_is_masked_and_a_setting_is_not() {
    for (script, code) in [
        (
            "echo refused $OPENAI_API_KEY $MAX_TOKENS $TOKENIZER >&2; exit 1",
            3,
        ),
        (
            "echo refused $OPENAI_API_KEY $MAX_TOKENS $TOKENIZER | sed 's/XcVbNm//' >&2; exit 1",
            3,
        ),
        (
            r#"echo "{\"benchmark\": \"refused $OPENAI_API_KEY $MAX_TOKENS $TOKENIZER\", \"unit\": \"ms\", \"value\": 1}"; exit"#,
            0,
        ),
    ] {
        let sandbox = Sandbox::new()
            .env("OPENAI_API_KEY", SECRET)
            .env("MAX_TOKENS", "128")
            .env("TOKENIZER", "llama-3-tokenizer");
        sandbox.bench("", script).commit();
        let all = reports(&sandbox, code);
        assert!(
            !all.contains("madeUp") && all.contains("refused *** 128 llama-3-tokenizer"),
            "{all}"
        );
    }
}

#[test]
fn a_secret_in_the_config_is_masked_on_either_side_of_an_edit() {
    let sandbox = Sandbox::new();
    sandbox
        .bench(&format!("env.HF_TOKEN = '{SECRET}'"), "")
        .commit();
    sandbox.bench("env.HF_TOKEN = 'hf_madeUpAndAnotherOne'", "");
    let all = reports(&sandbox, 0);
    assert!(!all.contains("madeUp") && all.contains("HF_TOKEN"), "{all}");
}

#[test]
fn a_secret_that_a_command_sets_for_itself_is_masked() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").commit();
    sandbox.config(&format!(
        "{}build = 'HF_TOKEN={SECRET} true'",
        sandbox.read("perf-gate.toml")
    ));
    let all = reports(&sandbox, 0);
    assert!(
        !all.contains("madeUp") && all.contains("HF_TOKEN=***"),
        "{all}"
    );
}
