//! `perf-gate watch`, and the history that it builds on.

mod packages;
mod truth;

use fake_nvidia::State;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::sandbox::Sandbox;

const CONFIG: &str = r#"
explain = false
[[benchmark]]
name = "decode"
command = "sh bench.sh decode"
[[benchmark]]
name = "prefill"
command = "sh bench.sh prefill"
"#;

/// A repository of two commits. Each benchmark takes as many milliseconds as its file says, times `home/slowness` in percent.
pub fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = r#". $HOME/before; echo "{\"unit\": \"us\", \"value\": $(($(cat $1) * $(cat $HOME/slowness) * 10))}""#;
    sandbox
        .config(CONFIG)
        .write("bench.sh", script)
        .write("home/before", "")
        .write("home/slowness", "100");
    sandbox
        .write("decode", "100")
        .write("prefill", "100")
        .commit();
    sandbox.change("notes", 0, "Start the notes");
    sandbox
}

impl Sandbox {
    /// Commits a number in a file, and gives the commit's id.
    pub fn change(&self, file: &str, number: u32, subject: &str) -> String {
        self.write(file, number.to_string())
            .write("home/message", subject)
            .git("add --all");
        self.git("commit --quiet --allow-empty --file home/message");
        self.git("rev-parse HEAD")
    }

    fn harmless(&self, commits: u32) {
        (1..=commits).for_each(|number| drop(self.change("notes", number, "Write notes")));
    }

    /// A night's JSON.
    #[track_caller]
    fn night(&self, flags: &str, code: i32) -> Value {
        self.run(&format!("watch --json -{flags}"))
            .exits(code)
            .json()
    }
}

/// Each culprit as `state subject metrics change`.
fn culprits(night: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let metrics = Vec::from_iter(
            it["metrics"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Value::as_str),
        )
        .join(",");
        let name = it["subject"]
            .as_str()
            .or(it["package"]["name"].as_str())
            .unwrap_or("range");
        format!(
            "{} {name} {metrics} {:+.0}%",
            it["state"].as_str().unwrap(),
            100.0 * it["change"].as_f64().unwrap()
        )
    };
    let mut all = Vec::from_iter(night["culprits"].as_array().unwrap().iter().map(line));
    all.sort();
    all
}

#[test]
fn one_night_names_several_culprits_and_each_ends_on_its_own() {
    let sandbox = project();
    assert_eq!(sandbox.night("", 0)["trials"], 1);
    sandbox.harmless(2);
    let first = sandbox.change("decode", 130, "first");
    sandbox.change("prefill", 120, "second");
    sandbox.harmless(2);
    let third = sandbox.change("decode", 143, "third");
    sandbox.harmless(1);
    let night = sandbox.night("", 1);
    assert_eq!(
        culprits(&night),
        [
            "open first decode +30%",
            "open second prefill +20%",
            "open third decode +10%"
        ]
    );
    let culprit = night["culprits"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["commit"] == first)
        .unwrap();
    assert!(culprit["author"] == "test" && culprit["package"].is_null());
    let again = culprit["reproduce"]
        .as_str()
        .unwrap()
        .replace("perf-gate", "$0");
    sandbox
        .shell(&again)
        .exits(0)
        .says(&format!("CULPRIT: {first}"));

    sandbox.harmless(1);
    assert_eq!(sandbox.night("", 1)["trials"], 2);
    sandbox.change("decode", 110, "Win back the first");
    sandbox
        .run(&format!("history accept {third} --comment accuracy"))
        .exits(0);
    assert_eq!(
        culprits(&sandbox.night("", 1)),
        [
            "accepted third decode +10%",
            "fixed first decode +30%",
            "open second prefill +20%"
        ]
    );
    sandbox
        .run("history --html home/page.html")
        .exits(0)
        .says("second");
    assert!(sandbox.read("home/page.html").contains("1 open"));
    sandbox.change("prefill", 100, "Win back the second");
    sandbox.night("", 0);
    sandbox.run("history accept nothing --comment why").exits(2);
}

#[test]
fn small_steps_add_up_from_the_last_release_and_then_from_the_accepted_level() {
    let sandbox = project();
    sandbox.git("tag v1.0");
    for ms in [102, 104] {
        sandbox.change("decode", ms, "creep");
        sandbox.night("", 0);
    }
    sandbox.change("decode", 106, "creep");
    assert_eq!(culprits(&sandbox.night("", 1)), ["open range decode +6%"]);
    let range = format!(
        "{:.12}..{:.12}",
        sandbox.git("rev-parse v1.0"),
        sandbox.git("rev-parse HEAD")
    );
    sandbox
        .run(&format!("history accept {range} --comment features"))
        .exits(0);
    sandbox.change("decode", 108, "creep");
    sandbox.night("", 0);
}

#[test]
fn a_merge_is_followed_into_its_branch_and_a_broken_commit_is_stepped_over() {
    let sandbox = project();
    sandbox.night("", 0);
    sandbox.git("checkout --quiet -b topic");
    sandbox.change("other", 1, "prepare");
    sandbox.change("decode", 150, "inner");
    sandbox.change("other", 2, "tidy");
    sandbox.git("checkout --quiet main");
    sandbox.harmless(1);
    sandbox
        .shell("echo 'exit 1' > bench.sh && git commit -qam broken && git revert --no-edit HEAD")
        .exits(0);
    sandbox.git("merge --quiet --no-ff --no-edit topic");
    assert_eq!(culprits(&sandbox.night("", 1)), ["open inner decode +50%"]);
}

#[test]
fn a_slowdown_while_a_benchmark_is_broken_is_found_once_it_runs_again() {
    let sandbox = project();
    sandbox.night("", 0);
    sandbox.change("decode", 140, "slow");
    sandbox
        .shell("sed -i '1i [ $1 = prefill ] || exit 1' bench.sh && git commit -qam broken")
        .exits(0);
    sandbox.night("", 3);
    sandbox.git("revert --no-edit HEAD");
    assert_eq!(culprits(&sandbox.night("", 1)), ["open slow decode +40%"]);
}

#[test]
fn a_slowdown_that_its_commit_rebaselines_is_accepted() {
    let sandbox = project();
    sandbox
        .write("decode", "130")
        .run("rebaseline --runs 2 --comment accuracy")
        .exits(0);
    sandbox.change("decode", 130, "slow");
    assert_eq!(
        culprits(&sandbox.night("", 0)),
        ["accepted slow decode +30%"]
    );
}

#[test]
fn a_kill_loses_no_finished_trial_and_the_worst_goes_first() {
    let sandbox = project();
    sandbox.night("", 0);
    sandbox.change("prefill", 120, "mild");
    sandbox.harmless(5);
    sandbox.change("decode", 200, "severe");
    sandbox.harmless(1);
    // This waits in the first trial that has the mild slowdown's own commit.
    sandbox.write(
        "home/before",
        "if [ $(cat prefill)$(cat notes) = 1200 ]; then touch $HOME/waiting; sleep 60; fi",
    );
    let running = sandbox.spawn("watch");
    sandbox.wait_for("home/waiting");
    running.signal(Signal::SIGKILL);
    running.wait();

    let night = sandbox.night(" --budget 1ns", 1);
    assert_eq!(culprits(&night), ["open severe decode +100%"]);
    assert!(
        night["finished"] == false && night["pending"][0]["benchmark"] == "prefill",
        "{night}"
    );
    sandbox.write("home/before", "");
    let night = sandbox.night("", 1);
    assert_eq!(
        culprits(&night),
        ["open mild prefill +20%", "open severe decode +100%"]
    );
    assert!(night["trials"].as_u64().unwrap() <= 3, "{night}");
}

#[test]
fn a_budget_that_fits_no_check_is_no_pass() {
    project()
        .run("watch --budget 1ns")
        .exits(4)
        .says("too short");
}

#[test]
fn a_new_driver_is_named_until_it_is_taken_back() {
    let sandbox = project();
    sandbox.night("", 0);
    let old = State::one_h100();
    sandbox.fake.set(&State {
        driver: Some("999.1-fake".into()),
        ..State::one_h100()
    });
    sandbox.write("home/slowness", "125").harmless(2);
    let night = sandbox.night("", 1);
    assert_eq!(culprits(&night), ["open driver decode,prefill +25%"]);
    assert!(
        night["culprits"][0]["commit"].is_null()
            && night["culprits"][0]["package"]["bad"] == "999.1-fake"
    );
    sandbox.fake.set(&old);
    sandbox.write("home/slowness", "100").night("", 0);
}

#[test]
fn a_force_push_and_a_dirty_tree_blame_nobody() {
    let sandbox = project();
    sandbox.harmless(2);
    sandbox.night("", 0);
    sandbox.git("reset --quiet --hard HEAD~2");
    sandbox.change("other", 1, "anew");
    sandbox
        .write("decode", "200")
        .run("watch")
        .exits(0)
        .says("does not lead to this commit")
        .says("not measured");
}

#[test]
fn a_slowdown_whose_trials_fail_waits_for_the_next_night() {
    let sandbox = project();
    sandbox.night("", 0);
    sandbox.change("decode", 150, "slow");
    sandbox.harmless(1);
    // Once the nightly check is saved, nothing runs.
    let checks = format!(
        "$(ls {}/*[0-9a-f].parquet | wc -l)",
        sandbox.path(".perf-gate/history").display()
    );
    sandbox.write("home/before", format!("[ {checks} -lt 2 ] || exit 1"));
    assert_eq!(sandbox.night("", 1)["pending"][0]["benchmark"], "decode");
    sandbox.write("home/before", "");
    assert_eq!(culprits(&sandbox.night("", 1)), ["open slow decode +50%"]);
}

#[test]
fn only_what_happens_on_the_line_of_commits_opens_or_closes_a_culprit() {
    let sandbox = project();
    sandbox.change("decode", 130, "slow");
    sandbox.night("", 1);
    sandbox.git("checkout --quiet -b trial");
    sandbox.git("revert --no-edit HEAD");
    sandbox.night("", 0);
    sandbox.git("checkout --quiet main");
    assert_eq!(culprits(&sandbox.night("", 1)), ["open slow decode +30%"]);
    sandbox.git("reset --quiet --hard HEAD~1");
    sandbox.harmless(1);
    sandbox.night("", 0);
}

#[test]
fn a_revert_hides_no_new_slowdown_and_a_gain_counts_once() {
    let sandbox = project();
    sandbox.change("decode", 130, "first");
    sandbox.night("", 1);
    sandbox.git("revert --no-edit HEAD");
    sandbox.change("decode", 124, "second");
    assert_eq!(
        culprits(&sandbox.night("", 1)),
        ["fixed first decode +30%", "open second decode +24%"]
    );
    sandbox.change("decode", 111, "win half of it back");
    for _ in 0..2 {
        sandbox.night(" --since HEAD~1", 1);
    }
}

#[test]
fn small_steps_add_up_for_a_benchmark_that_the_release_lacks() {
    let sandbox = project();
    sandbox.git("tag v1.0");
    sandbox.config(&format!(
        "{CONFIG}[[benchmark]]\nname = 'newer'\ncommand = 'sh bench.sh newer'"
    ));
    for (ms, code) in [(100, 0), (103, 0), (106, 1)] {
        sandbox.change("newer", ms, "creep");
        sandbox.night("", code);
    }
}

#[test]
fn a_slowdown_that_is_undone_on_its_own_day_takes_no_others_blame() {
    let sandbox = project();
    sandbox.night("", 0);
    let spike = sandbox.change("decode", 200, "spike");
    sandbox.harmless(3);
    sandbox.git(&format!("revert --no-edit {spike}"));
    sandbox.change("decode", 120, "real");
    assert_eq!(
        culprits(&sandbox.night("", 1)),
        ["fixed spike decode +100%", "open real decode +20%"]
    );
}

#[test]
fn accepting_the_end_of_a_speedup_allows_for_no_later_steps() {
    let sandbox = project();
    sandbox.change("decode", 50, "fast");
    sandbox.night("", 0);
    sandbox.change("decode", 100, "correct again");
    sandbox.night("", 1);
    sandbox
        .run("history accept HEAD --comment correctness")
        .exits(0);
    for (ms, code) in [(104, 0), (108, 1)] {
        sandbox.change("decode", ms, "creep");
        sandbox.night("", code);
    }
}
