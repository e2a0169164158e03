//! Markdown, JUnit, HTML and completions, and destinations that fail.

use crate::sandbox::{PROGRAM, Ran, Sandbox};

const HOSTILE: &str = "a|b\r\n<img src=x> @everyone ##[error] `]]>\u{1b}";

/// The result files of a regression in a benchmark with a hostile name, a pass, and a new result.
fn mixed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .results("old.json", &[(HOSTILE, 1.0), ("steady", 1.0)])
        .run("rebaseline --results old.json")
        .exits(0);
    sandbox.results(
        "new.json",
        &[(HOSTILE, 2.0), ("steady", 1.0), ("added", 1.0)],
    );
    sandbox
}

#[test]
fn names_stay_text() {
    let sandbox = mixed();
    insta::assert_snapshot!(
        "markdown",
        sandbox
            .run("check --results new.json --markdown -")
            .exits(1)
            .stdout
    );
    insta::assert_snapshot!(
        "junit",
        sandbox
            .run("check --results new.json --junit -")
            .exits(1)
            .stdout
    );
    let json = sandbox.check("--results new.json");
    assert!(json.first()["benchmark"] == HOSTILE && !json.stdout.contains("##["));
}

#[test]
fn markdown_fits_a_comment_and_keeps_the_worst() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..10_000).map(|n| format!("🚀/{n}")).collect();
    let times = |of: &dyn Fn(usize) -> f64| {
        names
            .iter()
            .enumerate()
            .map(|(n, name)| (name.as_str(), of(n)))
            .collect::<Vec<_>>()
    };
    sandbox
        .results("old.json", &times(&|_| 1.0))
        .run("rebaseline --any-subtype --results old.json")
        .exits(0);
    sandbox.results(
        "new.json",
        &times(&|n| if n % 2 == 1 { 1.0 + n as f64 } else { 1.0 }),
    );
    let page = sandbox
        .run("check --results new.json --markdown - --json report")
        .exits(1)
        .stdout;
    let shown = page.matches("**regressed**").count();
    assert!(
        page.len() <= 65_536 && page.contains(&format!("_{} more rows left out", 5000 - shown))
    );
    assert!(
        page.lines()
            .find(|line| line.contains("**regressed**"))
            .unwrap()
            .contains("🚀/9999")
    );

    sandbox
        .results("new.json", &times(&|_| 2.0)[..30])
        .run("check --results new.json --filter 🚀/? --json report")
        .exits(1);
    let reports = (0..300).map(|n| format!("X{n}")).inspect(|name| {
        _ = sandbox.write(
            name,
            sandbox.read("report").replace(crate::sandbox::H100, name),
        )
    });
    let page = sandbox
        .run(&format!(
            "merge {} --markdown -",
            reports.collect::<Vec<_>>().join(" ")
        ))
        .exits(1)
        .stdout;
    assert!(
        page.len() <= 65_536
            && page.contains("more subtypes left out")
            && page.contains("regression on 300 subtypes")
    );
}

#[test]
fn a_lost_destination_never_hides_a_regression() {
    let sandbox = mixed()
        .env("GITHUB_STEP_SUMMARY", "/dev/full")
        .env("GITHUB_OUTPUT", "no/such/folder");
    sandbox
        .run("check --results new.json --github --markdown /dev/full")
        .exits(1)
        .says("cannot write to GITHUB_STEP_SUMMARY");
    let mut closed = sandbox.spawn("check --results new.json --markdown -");
    drop(closed.0.stdout.take());
    closed.wait().exits(1);
}

/// tests/outside drives these pages in a browser.
#[test]
fn every_page_holds_names_as_text() {
    let sandbox = mixed();
    sandbox
        .run("check --results new.json --json report")
        .exits(1);
    let mut commands = vec![
        ("check --results new.json", 1),
        ("merge report", 1),
        ("compare old.json new.json", 0),
    ];
    if cfg!(feature = "history") {
        sandbox.run("history add report").exits(0);
        commands.push(("history", 0));
    }
    for (command, exit) in commands {
        let page = sandbox
            .run(&format!("{command} --html -"))
            .exits(exit)
            .stdout;
        assert!(
            page.starts_with("<!DOCTYPE html>") && page.ends_with("</html>\n"),
            "{command}"
        );
        assert!(
            page.contains(r"a|b\r\n&lt;img src=x&gt; @everyone ##&#91;error]")
                && page.contains("in ms; lower is better"),
            "{page}"
        );
        assert!(
            !["<img", "##[", "\u{1b}", "NaN%", "://"]
                .iter()
                .any(|text| page.contains(text)),
            "{page}"
        );
    }
}

#[test]
fn a_page_of_a_huge_suite_keeps_the_worst_and_says_what_it_left_out() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..2500).map(|n| format!("n={n}")).collect();
    let times = |last| {
        Vec::from_iter(
            names
                .iter()
                .map(|name| (name.as_str(), if name == "n=999" { last } else { 1.0 })),
        )
    };
    let page = sandbox
        .results("a", &times(1.0))
        .results("b", &times(2.0))
        .run("compare a b --html -")
        .exits(0)
        .stdout;
    assert!(
        page.split("<tr data-name=")
            .nth(1)
            .unwrap()
            .starts_with("\"n=999 time\"")
    );
    assert!(
        page.contains("500 more rows are left out")
            && page.contains("2300 more metrics are left out")
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let complete = |words: &str| {
        let script = format!(
            "source <($0 completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            $(complete -p perf-gate | grep -o '_perf[a-z_-]*') perf-gate ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        Ran::from(
            sandbox
                .command("bash")
                .args(["-c", &script, PROGRAM])
                .output()
                .unwrap(),
        )
        .exits(0)
        .stdout
    };
    assert_eq!(complete("perf-gate re"), "rebaseline\n");
    assert_eq!(complete("perf-gate bisect --go"), "--good --good-with\n");
    assert_eq!(complete("perf-gate check --clocks l"), "lock\n");
    assert_eq!(complete("perf-gate watchd"), "\n");
    sandbox
        .run("completions zsh")
        .exits(0)
        .says("#compdef perf-gate");
}
