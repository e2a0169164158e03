//! `memory = true`.

use fake_nvidia::{Gpu, State};

use crate::sandbox::Sandbox;

/// A shell line that holds some MiB in a process of its own for half a second.
fn holding(mebibytes: u32) -> String {
    format!("dd if=/dev/zero bs={mebibytes}M count=1 iflag=fullblock status=none | sleep 0.5")
}

fn peaks(sandbox: &Sandbox, script: &str) -> [f64; 2] {
    sandbox.write("run.sh", script);
    sandbox.config("[[benchmark]]\nname = 'b'\ncommand = 'sh run.sh'\nmemory = true\n");
    let report = sandbox.check("").json();
    let results = report["results"].as_array().unwrap();
    ["peak_host_memory", "peak_gpu_memory"].map(|metric| {
        let result = results.iter().find(|it| it["metric"] == metric);
        result
            .and_then(|it| it["value"].as_f64())
            .unwrap_or_else(|| panic!("{report}"))
            / f64::from(1 << 20)
    })
}

#[test]
fn the_hosts_peak_is_that_of_the_processes_that_are_alive_together() {
    let (sandbox, one) = (Sandbox::new(), holding(100));
    for (script, expected) in [
        ("true".to_owned(), 16.0),
        (format!("{one}\n{one}"), 100.0),
        (format!("{one} &\n{one}\nwait"), 200.0),
        (
            "dd if=/dev/zero of=/dev/null bs=300M count=1 status=none".into(),
            300.0,
        ),
    ] {
        let [host, _] = peaks(&sandbox, &script);
        assert!(
            (expected..expected + 20.0).contains(&host),
            "{script}: {host}"
        );
    }
}

#[test]
fn the_cards_peak_is_what_it_holds_above_what_it_held_before() {
    let using = |mebibytes: u64| {
        State::with([Gpu {
            used_bytes: mebibytes << 20,
            ..Gpu::h100(0)
        }])
    };
    let sandbox = Sandbox::on(&using(10));
    sandbox.write("idle", sandbox.read("fake/state.json"));
    sandbox.write("busy", serde_json::to_string(&using(510)).unwrap());
    let script = "for state in busy idle; do cp $state fake/next; mv fake/next fake/state.json; sleep 0.5; done";
    assert_eq!(peaks(&sandbox, script)[1], 500.0);
}

#[test]
fn a_doubled_peak_fails_beside_a_log_that_holds() {
    let sandbox = Sandbox::new();
    let metric = "[[benchmark.metric]]\nname = 'step'\nregex = 'took (.+)'\nunit = 'ms'";
    sandbox.config(&format!(
        "[[benchmark]]\nname = 'b'\ncommand = 'sh run.sh'\nmemory = true\n{metric}"
    ));
    let script = |mebibytes| {
        format!("dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1 status=none; echo took 5")
    };
    sandbox.write("run.sh", script(150)).commit();
    sandbox.write("run.sh", script(300));
    let ran = sandbox.against_head().exits(1);
    assert_eq!(ran.first()["metric"], "peak_host_memory");
    assert_eq!(ran.verdicts(), ["regressed b", "pass b", "pass b"]);
}
