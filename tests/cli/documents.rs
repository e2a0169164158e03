//! Markdown and JUnit, and destinations that fail.

use crate::sandbox::Sandbox;

const HOSTILE: &str = "a|b\r\n<img src=x> @everyone ##[error] `]]>\u{1b}";

/// The result files of a regression in a benchmark with a hostile name, a pass, and a new result.
fn mixed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .results("old.json", &[(HOSTILE, 1.0), ("steady", 1.0)])
        .run("rebaseline --results old.json")
        .exits(0);
    sandbox.results("new.json", &[(HOSTILE, 2.0), ("steady", 1.0), ("added", 1.0)]);
    sandbox
}

#[test]
fn names_stay_text() {
    let sandbox = mixed();
    insta::assert_snapshot!("markdown", sandbox.run("check --results new.json --markdown -").exits(1).stdout);
    insta::assert_snapshot!("junit", sandbox.run("check --results new.json --junit -").exits(1).stdout);
    let json = sandbox.check("--results new.json");
    assert!(json.first()["benchmark"] == HOSTILE && !json.stdout.contains("##["));
}

#[test]
fn markdown_fits_a_comment_and_keeps_the_worst() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..10_000).map(|n| format!("🚀/{n}")).collect();
    let times = |of: &dyn Fn(usize) -> f64| {
        names.iter().enumerate().map(|(n, name)| (name.as_str(), of(n))).collect::<Vec<_>>()
    };
    sandbox.results("old.json", &times(&|_| 1.0)).run("rebaseline --any-subtype --results old.json").exits(0);
    sandbox.results("new.json", &times(&|n| if n % 2 == 1 { 1.0 + n as f64 } else { 1.0 }));
    let page = sandbox.run("check --results new.json --markdown - --json report").exits(1).stdout;
    let shown = page.matches("**regressed**").count();
    assert!(page.len() <= 65_536 && page.contains(&format!("_{} more rows left out", 5000 - shown)));
    assert!(page.lines().find(|line| line.contains("**regressed**")).unwrap().contains("🚀/9999"));

    sandbox
        .results("new.json", &times(&|_| 2.0)[..30])
        .run("check --results new.json --filter 🚀/? --json report")
        .exits(1);
    let reports = (0..300)
        .map(|n| format!("X{n}"))
        .inspect(|name| _ = sandbox.write(name, sandbox.read("report").replace(crate::sandbox::H100, name)));
    let page =
        sandbox.run(&format!("merge {} --markdown -", reports.collect::<Vec<_>>().join(" "))).exits(1).stdout;
    assert!(
        page.len() <= 65_536
            && page.contains("more subtypes left out")
            && page.contains("regression on 300 subtypes")
    );
}

#[test]
fn a_lost_destination_never_hides_a_regression() {
    let sandbox = mixed().env("GITHUB_STEP_SUMMARY", "/dev/full").env("GITHUB_OUTPUT", "no/such/folder");
    sandbox
        .run("check --results new.json --github --markdown /dev/full")
        .exits(1)
        .says("cannot write to GITHUB_STEP_SUMMARY");
    let mut closed = sandbox.spawn("check --results new.json --markdown -");
    drop(closed.0.stdout.take());
    closed.wait().exits(1);
}
