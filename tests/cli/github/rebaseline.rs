//! Accepting a change by comment.

use serde_json::Value;

use super::mock::{Fault, State};
use super::world::{PR, World};

const ACCEPT: &str = "rebaseline --comment exact softmax costs more";

/// A pull request that was measured, and is 20% slower on the H100.
fn regressed(world: World) -> World {
    world.push("ms.h100", "120");
    world.say("run");
    world.work().exits(1);
    world
}

fn diff(world: &World, options: &str) -> String {
    world
        .mock
        .state()
        .git(&["diff", options, "feature/x~", "feature/x"])
        .unwrap()
}

#[test]
fn the_life_of_a_pull_request() {
    let world = World::new();
    let measured = world.push("ms.h100", "120");
    world.bot("pull_request", world.pull_event()).exits(0);
    world.assert_status("pending");
    world.work().exits(1);
    world.assert_status("failure: regression on H100_80GB_HBM3: 1 regressed, 3 pass");
    let plain = regex::Regex::new(
        r"http://[\d.:]+|\b[0-9a-f]{12,40}\b|(run |runs/|report )\d+|(Took )[^<]+",
    )
    .unwrap();
    insta::assert_snapshot!(plain.replace_all(&world.comment(), "${1}${2}X"));

    world
        .say(ACCEPT)
        .says("Pushed")
        .says("On H100_80GB_HBM3, decode time: regressed, 120 ms against 100 ms");
    assert_eq!(
        world.mock.state().git(&["rev-parse", "feature/x~"]),
        Some(measured)
    );
    assert_eq!(diff(&world, "--name-only"), "baselines/h100.yaml");
    let removed: Vec<_> = diff(&world, "-U0")
        .lines()
        .filter(|line| line.starts_with("- "))
        .map(String::from)
        .collect();
    assert_eq!(removed, ["-    time: {value: 100, unit: ms}"]);
    world.assert_status("pending");
    world.work().exits(0);
    world.assert_status("success");
    assert!(
        world.comment().contains(
            "to 120 ms (+20.0%), and measures +20.0% against the base commit, because: exact"
        ),
        "{}",
        world.comment()
    );

    world.push("ms.h100", "130");
    world.bot("pull_request", world.pull_event()).exits(0);
    world.work().exits(1);
    world.assert_status("failure");
    assert!(world.comment().contains("| 130 ms | 120 ms | +8.3% |"));
    assert!(!world.mock.state().downloads.contains(&true));
}

#[test]
fn a_project_with_no_baselines_can_accept_too() {
    let world = regressed(World::with(|project| {
        std::fs::remove_dir_all(project.path("baselines")).unwrap()
    }));
    world.say(ACCEPT);
    assert_eq!(
        diff(&world, "--name-status"),
        "A\tbaselines/H100_80GB_HBM3.yaml"
    );
    world.work().exits(0);
}

#[test]
fn a_pool_moves_as_a_whole() {
    let pooled =
        "{value: 100, unit: ms, noise: 0.1%, runs: 5, clocks: unlocked, cards: {a: 99, b: 101}}";
    let world = regressed(World::with(|project| {
        project.write(
            "baselines/h100.yaml",
            project
                .read("baselines/h100.yaml")
                .replace("{value: 100, unit: ms}", pooled),
        );
    }));
    world.say(ACCEPT);
    assert!(diff(&world, "-U0").contains(
        "{value: 120, unit: ms, noise: 0.1%, runs: 5, clocks: unlocked, cards: {a: 118.8, b: 121.2}"
    ));
    world.work().exits(0);
}

#[test]
fn a_null_baseline_moves_only_if_every_subtype_did() {
    for (h200, changed) in [
        ("100", "A\tbaselines/H100_80GB_HBM3.yaml"),
        ("120", "M\tbaselines/any.yaml"),
    ] {
        let world = World::with(|project| {
            std::fs::remove_dir_all(project.path("baselines")).unwrap();
            project
                .write("baselines/any.yaml", super::world::baselines("null", 100))
                .write("ms.h200", "100");
        });
        world.push("ms.h200", h200);
        let world = regressed(world);
        world.say(ACCEPT);
        assert_eq!(diff(&world, "--name-status"), changed);
    }
}

#[test]
fn only_this_commits_measurements_within_the_options_count() {
    let world = regressed(World::new());
    world
        .say(&format!("{ACCEPT} --gpu-type H200"))
        .says("nothing to accept");
    world
        .say(&format!("{ACCEPT} --filter copy"))
        .says("nothing to accept");
    world.say("rebaseline").says("--comment <REASON>");
    let head = world.push("notes", "later");
    world.say(ACCEPT).says("no valid measurement");
    assert_eq!((world.head(), world.mock.count("POST /git/")), (head, 0));
}

#[test]
fn a_branch_that_advances_or_is_rewound_is_never_forced() {
    let advance = |state: &State| {
        state
            .git(&[
                "commit-tree",
                "feature/x^{tree}",
                "-p",
                "feature/x",
                "-m",
                "later",
            ])
            .unwrap()
    };
    let rewind = |state: &State| state.git(&["rev-parse", "feature/x~"]).unwrap();
    let world = regressed(World::new());
    let measured = world.head();
    for (moment, to) in [
        ("POST /git/commits", advance as fn(&State) -> String),
        ("POST /git/commits", rewind),
        ("PATCH /git/refs", advance),
    ] {
        world
            .mock
            .state()
            .git(&["update-ref", "refs/heads/feature/x", &measured]);
        let moved = to(&world.mock.state());
        let target = moved.clone();
        world.mock.fault(
            moment,
            Fault::Race(Box::new(move |state| {
                drop(state.git(&["update-ref", "refs/heads/feature/x", &target]))
            })),
        );
        world.say(ACCEPT).says("no longer at");
        assert_eq!(world.head(), moved);
    }
}

#[test]
fn forks_and_protected_branches_get_a_patch_that_applies() {
    let world = regressed(World::new());
    let head = world.head();
    let obstacles: [&dyn Fn(); 3] = [
        &|| {
            world.mock.fault(
                "PATCH /git/refs",
                Fault::Refuse(422, "Protected branch update failed", Vec::new()),
            )
        },
        &|| world.make_it_a_fork(),
        &|| world.open(PR, Value::Null),
    ];
    for obstacle in obstacles {
        obstacle();
        world.say(ACCEPT).says("cannot push");
        let reply = world.comments("reply").pop().unwrap();
        assert_eq!(
            reply
                .split("```diff\n")
                .nth(1)
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
            world.author.read("home/patch")
        );
        world.author.git("apply --check home/patch");
        assert_eq!(world.head(), head);
    }
    world.author.git("apply home/patch");
    world.say(&format!("run --sha {}", world.push("notes", "accepted")));
    world.work().exits(0);
}
