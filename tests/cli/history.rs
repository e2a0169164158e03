//! `check --record` and `history`.

use serde_json::{Value, json};

use crate::sandbox::{H100, Running, Sandbox};

const FOLDER: &str = ".perf-gate/history";

fn id(commit: usize) -> String {
    format!("{commit:040}")
}

/// A report of each of some commits, in which `bench` takes `ms` give or take 0.1%. `edit` may change it further.
fn reports(
    sandbox: &Sandbox,
    commits: usize,
    ms: impl Fn(usize) -> f64,
    edit: impl Fn(usize, &mut Value),
) -> String {
    let mut report = sandbox.bench("", "").baseline().check("").exits(0).json();
    let mut rng = fastrand::Rng::with_seed(1);
    let write = |commit: usize| {
        report["time"] = format!("2026-01-01T00:{:02}:{:02}Z", commit / 60, commit % 60).into();
        report["conditions"]["commit"] = id(commit).into();
        report["results"][0]["value"] = (ms(commit) * (0.999e-3 + 2e-6 * rng.f64())).into();
        edit(commit, &mut report);
        sandbox.write(&format!("home/{commit}.json"), report.to_string());
        format!("home/{commit}.json")
    };
    (0..commits).map(write).collect::<Vec<_>>().join(" ")
}

fn recorded(
    commits: usize,
    ms: impl Fn(usize) -> f64,
    edit: impl Fn(usize, &mut Value),
) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!(
            "history add {}",
            reports(&sandbox, commits, ms, edit)
        ))
        .exits(0);
    sandbox
}

fn stepping(commit: usize) -> f64 {
    if commit < 12 { 100.0 } else { 103.0 }
}

/// The findings, or the changes that have a cause, as `kind from..to percent cause`.
fn listed(sandbox: &Sandbox, list: &str) -> Vec<String> {
    let line = |it: &Value| {
        let [from, to] =
            ["from", "to"].map(|end| it[end].as_str().unwrap().parse::<usize>().unwrap());
        let [kind, cause] = ["kind", "cause"].map(|key| it[key].as_str().unwrap_or_default());
        format!(
            "{kind} {from}..{to} {:+.0}% {cause}",
            100.0 * it["change"].as_f64().unwrap()
        )
        .trim()
        .to_owned()
    };
    sandbox.run("history --json -").exits(0).json()[list]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

fn exported(sandbox: &Sandbox, column: &str) -> Vec<String> {
    let text = sandbox.run("history export").exits(0).stdout;
    let mut table = csv::Reader::from_reader(text.as_bytes());
    let place = table
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == column)
        .unwrap();
    table
        .records()
        .map(|row| row.unwrap()[place].to_owned())
        .collect()
}

#[test]
fn a_check_is_recorded_whatever_its_verdict() {
    let sandbox = Sandbox::new();
    let commit = sandbox
        .bench("", "test ! -e home/crash || exit 1")
        .baseline()
        .commit();
    sandbox.check("--record").exits(0);
    assert_eq!(sandbox.git("status --porcelain"), "");
    sandbox
        .ms(150.0)
        .check("--record")
        .exits(1)
        .says("the working tree has changes");
    sandbox.write("home/crash", "").check("--record").exits(3);
    sandbox.check("").exits(3);
    assert_eq!(
        exported(&sandbox, "verdict"),
        ["pass", "regressed", "failed"]
    );
    assert_eq!(exported(&sandbox, "value"), ["0.1", "0.15", ""]);
    for (column, value) in [
        ("commit", &*commit),
        ("subtype", H100),
        ("driver", fake_nvidia::DRIVER),
        ("clocks", "unlocked"),
    ] {
        assert_eq!(exported(&sandbox, column), [value; 3]);
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_known_before_measuring() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "touch ran")
        .baseline()
        .write("file", "")
        .check("--record --history file/below")
        .exits(2);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn concurrent_writers_lose_nothing_and_a_report_counts_once() {
    let sandbox = Sandbox::new();
    sandbox.baseline().results("result", &[("bench", 100.0)]);
    let writers: Vec<_> = (0..12)
        .map(|n| sandbox.spawn(&format!("check --results result --record --json {n}")))
        .collect();
    writers
        .into_iter()
        .for_each(|writer| _ = writer.wait().exits(0));
    sandbox
        .run("history add 0 1")
        .exits(0)
        .says("Recorded 0 runs")
        .says("2 there already");
    assert_eq!(exported(&sandbox, "run").len(), 12);
}

#[test]
fn commits_go_by_ancestry_whenever_they_were_measured() {
    let sandbox = Sandbox::new();
    let commits: Vec<_> = (0..20).map(|_| sandbox.baseline().commit()).collect();
    for (place, commit) in commits.iter().enumerate().rev() {
        sandbox.git(&format!("checkout --quiet {commit}"));
        sandbox
            .results("home/result", &[("bench", stepping(place))])
            .check("--results home/result --record")
            .exits(0);
    }
    let step = sandbox.run("history --json -").exits(0).json()["findings"][0].take();
    assert_eq!(
        [
            &step["benchmark"],
            &step["metric"],
            &step["from"],
            &step["to"]
        ],
        ["bench", "time", &commits[11], &commits[12]]
    );
    let later = sandbox
        .run(&format!("history --json - --commits {}..main", commits[12]))
        .exits(0)
        .json();
    assert_eq!(
        (&later["findings"], &later["trends"][0]["commits"]),
        (&json!([]), &json!(8))
    );
}

#[test]
fn a_step_is_shown_with_the_way_to_its_commit() {
    let sandbox = recorded(24, stepping, |commit, report| {
        report["conditions"]["commit"] = format!("{commit:02}").repeat(20).into()
    });
    insta::assert_snapshot!("history", sandbox.run("history").exits(0).stdout);
}

#[test]
fn rebaselines_do_not_hide_a_drift() {
    let creeping = |commit| 100.0 * 1.003_f64.powi(commit as i32);
    let sandbox = recorded(51, creeping, |commit, report| {
        report["results"][0]["baseline"] = (creeping(commit / 10 * 10) / 1e3).into()
    });
    assert_eq!(listed(&sandbox, "findings"), ["drift 0..50 +16%"]);
    sandbox
        .run("history --max-drift 10%")
        .exits(1)
        .says("OVER BUDGET");
    sandbox.run("history --max-drift 20%").exits(0);

    let rising = recorded(51, creeping, |_, report| {
        report["results"][0]["better"] = "higher".into()
    });
    rising
        .run("history --max-drift 10%")
        .exits(0)
        .says("better: bench time");
}

#[test]
fn a_step_with_a_cause_is_no_finding() {
    for (field, value, cause) in [
        ("/conditions/card", json!("card-123456"), "card"),
        ("/conditions/driver", json!("999.1"), "driver"),
        ("/conditions/clocks", json!("1590 MHz"), "clocks"),
        ("/results/0/method", json!("other"), "method"),
        ("/results/0/baseline", json!(0.103), "accepted"),
    ] {
        let edit = |commit, report: &mut Value| {
            if commit == 12 {
                *report.pointer_mut(field).unwrap() = value.clone();
            }
        };
        let sandbox = recorded(24, stepping, edit);
        assert_eq!(
            (listed(&sandbox, "findings"), listed(&sandbox, "explained")),
            (vec![], vec![format!("step 11..12 +3% {cause}")])
        );
        sandbox.run("history --max-drift 1%").exits(0);
    }
}

#[test]
fn the_budget_counts_what_is_still_slower_and_was_never_accepted() {
    let budget = |levels: [f64; 4], baselines: [f64; 4]| {
        let edit = |commit: usize, report: &mut Value| {
            report["results"][0]["baseline"] = (baselines[commit / 8] / 1e3).into()
        };
        recorded(32, |commit| levels[commit / 8], edit).run("history --max-drift 5%")
    };
    // Hidden by a late rebaseline, and then fixed.
    budget([100.0, 110.0, 110.0, 100.0], [100.0, 100.0, 110.0, 100.0]).exits(0);
    // Accepted and reverted, which excuses nothing later.
    budget([100.0, 120.0, 100.0, 115.0], [100.0, 120.0, 120.0, 120.0]).exits(1);
    // A gain that was kept is no credit either.
    budget([100.0, 80.0, 80.0, 90.0], [100.0, 80.0, 80.0, 80.0]).exits(1);
    recorded(
        13,
        |commit| 1.0 + 50.0 * (stepping(commit) - 99.0),
        |_, _| {},
    )
    .run("history --max-drift 5%")
    .exits(0)
    .says("too few commits");
}

#[test]
fn cards_that_see_one_commit_each_hide_no_step() {
    let edit = |run: usize, report: &mut Value| {
        report["conditions"]["commit"] = id(run / 2).into();
        report["conditions"]["card"] = format!("card-{}", run / 2).into();
    };
    assert_eq!(
        listed(&recorded(48, |run| stepping(run / 2), edit), "findings"),
        ["step 11..12 +3%"]
    );
}

#[test]
fn other_branches_stay_out_unless_they_are_asked_for() {
    let sandbox = Sandbox::new();
    for (ms, checkout) in [(100.0, "-b topic"), (130.0, "main")] {
        for n in 0..5 {
            sandbox
                .baseline()
                .results("result", &[("bench", ms + 0.01 * f64::from(n))])
                .commit();
            sandbox
                .check("--results result --record --report-only")
                .exits(0);
        }
        sandbox.git(&format!("checkout --quiet {checkout}"));
    }
    sandbox
        .run("history --max-drift 5%")
        .exits(0)
        .says("left out 5 runs of other branches");
    sandbox
        .run("history --max-drift 5% --commits topic")
        .exits(1);
}

#[test]
fn subtypes_and_unfit_runs_stay_out_of_a_trend() {
    let other = recorded(24, stepping, |commit, report| {
        report["subtype"] = if commit < 12 { H100 } else { "H200" }.into()
    });
    other
        .run("history")
        .exits(0)
        .says("0 steps and 0 drifts in 2 trends");
    other
        .run("history --subtype H200")
        .exits(0)
        .says("in 1 trend over 12 commits");
    let hot = recorded(24, stepping, |commit, report| {
        report["conditions"]["faults"] = if commit < 12 {
            json!([])
        } else {
            json!(["hot"])
        }
    });
    hot.run("history")
        .exits(0)
        .says("0 steps")
        .says("left out 12 runs");
}

#[test]
fn nothing_to_show_is_no_pass() {
    Sandbox::new()
        .run("history --max-drift 5%")
        .exits(3)
        .says("check --record");
    let sandbox = recorded(2, stepping, |_, _| {});
    sandbox
        .run("history --filter other")
        .exits(3)
        .says("--filter");
    sandbox
        .write("kept.csv", "kept")
        .run("history export kept.csv --filter other")
        .exits(3);
    assert_eq!(sandbox.read("kept.csv"), "kept");
    sandbox
        .run("history add ms home/0.json")
        .exits(3)
        .says("ms: ")
        .says("1 there already");
    sandbox.write(
        "local.json",
        sandbox.read("home/0.json").replace(":00Z", ":00+02:00"),
    );
    sandbox
        .run("history add local.json")
        .exits(3)
        .says("local.json: its time");
}

#[test]
fn a_damaged_file_is_named_and_the_rest_are_read() {
    let sandbox = recorded(24, stepping, |_, _| {});
    let whole = std::fs::read(
        sandbox
            .path(FOLDER)
            .join(sandbox.list(FOLDER).pop().unwrap()),
    )
    .unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for n in 0..300 {
        let mut bytes = whole.clone();
        (0..3).for_each(|_| bytes[rng.usize(..whole.len())] = rng.u8(..));
        sandbox.write(&format!("home/flipped/{n}.parquet"), bytes);
    }
    sandbox
        .run("history --history home/flipped")
        .exits(3)
        .says("it is damaged");
    sandbox.write(&format!("{FOLDER}/cut.parquet"), &whole[..whole.len() / 2]);
    sandbox
        .run("history")
        .exits(3)
        .says("cut.parquet: it is damaged")
        .says("a step of +3");
    sandbox.run("history --max-drift 1%").exits(1);
}

#[test]
fn names_stay_text_in_csv() {
    let sandbox = Sandbox::new();
    sandbox
        .results("result", &[("=1+1", 1.0), ("a,\"b\"\nc", 1.0)])
        .check("--results result --record")
        .exits(3);
    assert_eq!(exported(&sandbox, "benchmark"), ["'=1+1", "a,\"b\"\nc"]);
}

/// The fixtures are files as they were stored, and must never be made anew.
#[test]
fn stored_files_open_whole_and_later_versions_are_refused() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/history");
    insta::assert_snapshot!(
        "version-1",
        Sandbox::new()
            .run(&format!("history export --history {fixtures}/version-1"))
            .exits(0)
            .stdout
    );
    Sandbox::new()
        .run(&format!("history --history {fixtures}/version-999"))
        .exits(3)
        .says("upgrade perf-gate");
}

/// A clone of a bare repository, with one recorded run of its own.
fn runner(origin: &Sandbox) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .baseline()
        .results("result", &[("bench", 100.0)])
        .commit();
    sandbox.git(&format!(
        "remote add origin {}",
        origin.path("bare").display()
    ));
    sandbox.check("--results result --record").exits(0);
    sandbox
}

fn origin() -> Sandbox {
    let origin = Sandbox::new();
    origin.git("init --quiet --bare bare");
    origin
}

#[test]
fn twelve_racing_pushers_all_get_through() {
    let origin = origin();
    let runners: Vec<_> = (0..12).map(|_| runner(&origin)).collect();
    runners[0].run("history pull").exits(0).says("no branch");
    let pushes: Vec<Running> = runners
        .iter()
        .map(|runner| runner.spawn("history push"))
        .collect();
    pushes
        .into_iter()
        .for_each(|push| _ = push.wait().exits(0).says("Pushed 1 run"));

    let first = &runners[0];
    first.run("history pull").exits(0).says("Pulled 11 runs");
    first.run("history push").exits(0).says("Pushed 0 runs");
    assert_eq!(exported(first, "run").len(), 12);
    assert_eq!(
        origin.git("-C bare rev-list --count perf-gate-history"),
        "12"
    );
    assert_eq!(
        (first.git("status --porcelain"), first.git("branch")),
        (String::new(), "* main".into())
    );
}

#[test]
fn a_push_that_cannot_succeed_says_why_and_harms_nothing() {
    let origin = origin();
    let sandbox = runner(&origin);
    sandbox.git("push --quiet origin main");
    sandbox
        .run("history push --branch main")
        .exits(2)
        .says("something other than a history");
    assert_eq!(
        origin.git("-C bare rev-parse main"),
        sandbox.git("rev-parse main")
    );
    sandbox
        .run("history push --remote nowhere")
        .exits(3)
        .says("nowhere");
    origin
        .write(
            "bare/hooks/pre-receive",
            "#!/bin/sh\necho protected; exit 1",
        )
        .shell("chmod +x bare/hooks/pre-receive");
    sandbox.run("history push").exits(3).says("protected");
    assert_eq!(exported(&sandbox, "run").len(), 1);
}

#[test]
fn recording_without_a_commit_warns() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").baseline();
    sandbox
        .check("--record")
        .exits(0)
        .says("no commit is known");
    sandbox.commit();
    assert!(
        !sandbox
            .check("--record")
            .exits(0)
            .stderr
            .contains("no commit")
    );
}

#[test]
fn a_check_may_name_a_history_without_recording() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .baseline()
        .check("--history runs")
        .exits(0);
    assert!(!sandbox.path("runs").exists());
    sandbox
        .write("runs/damaged.parquet", "")
        .check("--history runs")
        .exits(0);
    assert_eq!(sandbox.list("runs"), ["damaged.parquet"]);
}

#[test]
fn a_budget_needs_two_commits_to_compare() {
    let one = recorded(3, stepping, |_, report| {
        report["conditions"]["commit"] = id(0).into()
    });
    one.run("history").exits(0);
    one.run("history --max-drift 5%")
        .exits(3)
        .says("no metric has figures of two commits");
    let renamed_last = |commit, report: &mut Value| {
        if commit == 2 {
            report["results"][0]["benchmark"] = "late".into();
        }
    };
    recorded(3, stepping, renamed_last)
        .run("history --max-drift 5%")
        .exits(0)
        .says("does not cover 1 metric");
}

/// A history in which `bench` slows by 20% at commit 12, and some other metrics by `factor`.
fn among_others(others: usize, factor: f64, edit: impl Fn(usize, &mut Value)) -> Sandbox {
    let ms = |commit| if commit < 12 { 100.0 } else { 120.0 };
    recorded(24, ms, |commit, report| {
        let results = report["results"].as_array_mut().unwrap();
        results.truncate(1);
        for other in 0..others {
            let mut result = results[0].clone();
            result["benchmark"] = format!("other{other}").into();
            result["value"] = if commit < 12 { 0.1 } else { 0.1 * factor }.into();
            results.push(result);
        }
        edit(commit, report);
    })
}

#[test]
fn a_new_card_or_driver_explains_no_step_that_the_other_metrics_lack() {
    for (field, name) in [("card", "card-123456"), ("driver", "999.1")] {
        let replace = |commit, report: &mut Value| {
            if commit == 12 {
                report["conditions"][field] = name.into();
            }
        };
        let alone = among_others(3, 1.0, replace);
        assert_eq!(listed(&alone, "findings"), ["step 11..12 +20%"]);
        assert_eq!(listed(&alone, "explained"), [""; 0]);
        alone.run("history --max-drift 10%").exits(1);

        let accept = |commit, report: &mut Value| {
            replace(commit, report);
            if commit == 12 {
                report["results"][0]["baseline"] = 0.12.into();
            }
        };
        for explained in [
            among_others(3, 1.15, replace),
            among_others(2, 1.0, replace),
            among_others(3, 1.0, accept),
        ] {
            explained
                .run("history --max-drift 10%")
                .exits(0)
                .says("0 steps");
        }
    }
}

#[test]
fn a_slow_card_that_joins_a_pool_is_no_step() {
    let pool = among_others(3, 1.0, |commit, report| {
        let is_new = commit >= 12 && commit % 2 == 0;
        report["conditions"]["card"] = if is_new { "card-2" } else { "card-1" }.into();
        report["results"][0]["value"] = if is_new { 0.12 } else { 0.1 }.into();
    });
    assert_eq!(listed(&pool, "findings"), [""; 0]);
}
