//! `compare`.

use serde_json::json;

use crate::sandbox::Sandbox;

fn loaders() -> Sandbox {
    let sandbox = Sandbox::new();
    let epochs = |name, samples| json!({"benchmark": name, "metric": "epoch", "unit": "s", "samples": samples});
    sandbox.write(
        "a.json",
        epochs("pytorch", [31.0, 20.1, 19.9, 20.0, 20.2, 19.8, 20.0]).to_string(),
    );
    sandbox.write(
        "b.json",
        epochs("dali", [29.0, 14.9, 14.7, 14.8, 14.8, 15.0, 14.6]).to_string(),
    );
    sandbox
}

#[test]
fn two_data_loaders_are_compared_in_unambiguous_words() {
    insta::assert_snapshot!(loaders().run("compare a.json b.json").exits(0).stdout);
}

#[test]
fn a_slowdown_only_informs() {
    let found = loaders()
        .run("compare b.json a.json --json -")
        .exits(0)
        .first();
    let [change, low, high] = [
        &found["change"],
        &found["interval"][0],
        &found["interval"][1],
    ]
    .map(|x| x.as_f64().unwrap());
    assert!(
        (change - (20.0 / 14.8 - 1.0)).abs() < 1e-12 && 0.0 < low && low < change && change < high
    );
    assert_eq!(
        (&found["a"]["samples"], &found["basis"]),
        (&json!(7), &json!("samples"))
    );
}

#[test]
fn saved_reports_bring_the_noise_between_their_runs() {
    let sandbox = Sandbox::new();
    for (report, times) in [("a", [100.0, 104.0, 96.0]), ("b", [101.0, 105.0, 97.0])] {
        (1..)
            .zip(times)
            .for_each(|(run, ms)| _ = sandbox.results(&format!("{run}.json"), &[("x", ms)]));
        sandbox
            .run(&format!(
                "check --results 1.json 2.json 3.json --json {report}.json"
            ))
            .exits(3);
    }
    let ran = sandbox
        .run("compare a.json b.json --json -")
        .exits(0)
        .says("no clear difference");
    assert_eq!(ran.first()["basis"], "runs");
}

#[test]
fn what_cannot_be_compared_is_named() {
    let sandbox = Sandbox::new();
    sandbox
        .results("a.json", &[("x", 1.0), ("y", 1.0)])
        .results("b.json", &[("x", 1.0), ("z", 1.0)]);
    sandbox
        .run("compare a.json b.json")
        .exits(0)
        .says("y time: only A")
        .says("z time: only B");
    sandbox
        .results("c.json", &[("p", 1.0), ("q", 1.0)])
        .run("compare a.json c.json")
        .exits(3);
    sandbox
        .run("compare a.json absent.json")
        .exits(3)
        .says("absent.json");
    sandbox
        .run("compare a.json b.json --json a.json")
        .exits(2)
        .says("is an input");
}
