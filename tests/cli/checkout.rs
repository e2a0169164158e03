//! The cached checkouts of other commits, `[checkout] link`, and mistakes in the keys that set a side up.

use fake_nvidia::{Gpu, State};
use nix::sys::signal::Signal;

use crate::sandbox::{Sandbox, eventually};

const CHECKOUTS: &str = "home/.cache/perf-gate/checkouts";

/// A committed project with this build step, whose benchmark reports the file `built`.
fn repository(settings: &str, build: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let command = r#"echo "{\"unit\": \"ms\", \"value\": $(cat built)}""#;
    sandbox
        .ms(100.0)
        .write(".gitignore", "built\n*.bin\n/models\n")
        .config(&format!(
            "{settings}\n[[benchmark]]\nname = 'bench'\nbuild = '{build}'\ncommand = '{command}'"
        ))
        .commit();
    sandbox
}

/// The cached checkouts, by their paths in the sandbox.
fn checkouts(sandbox: &Sandbox) -> Vec<String> {
    let home = format!("{CHECKOUTS}/{}", sandbox.list(CHECKOUTS)[0]);
    let paths = sandbox
        .list(&home)
        .into_iter()
        .map(|name| format!("{home}/{name}"));
    let is_checkout = |path: &String| sandbox.path(path).join(".git").is_dir();
    paths.filter(is_checkout).collect()
}

#[test]
fn link_shares_untracked_files_and_never_tracked_ones() {
    let sandbox = repository("", "cat models/weights data/a.bin && cp data/ms built");
    sandbox
        .write("models/weights", "1")
        .write("data/a.bin", "2")
        .write("data/ms", "100")
        .commit();
    sandbox.check("--against HEAD").exits(3);

    // The base's own config has no `link`, and gets the working tree's.
    let config = sandbox.read("perf-gate.toml");
    sandbox.config(&format!(
        "[checkout]\nlink = ['models', 'data/*']\n{config}"
    ));
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).verdicts(),
        ["pass bench"]
    );
    sandbox
        .write("data/ms", "200")
        .check("--against HEAD")
        .exits(1);

    sandbox.config(&config).check("--against HEAD");
    assert!(
        !sandbox
            .path(&checkouts(&sandbox)[0])
            .join("models")
            .exists()
    );
    assert_eq!(sandbox.read("models/weights"), "1");
}

#[test]
fn a_linked_build_folder_hides_no_slowdown() {
    let build = "echo echo $(cat ms) >models/engine.sh";
    let sandbox = repository("[checkout]\nlink = ['models']", build);
    let config = sandbox
        .read("perf-gate.toml")
        .replace("cat built", "sh models/engine.sh");
    sandbox
        .write("models/engine.sh", "")
        .config(&config)
        .commit();
    sandbox.ms(200.0).check("--against HEAD").exits(1);
    assert_eq!(sandbox.read("models/engine.sh"), "echo 200\n");
}

#[test]
fn a_link_that_matches_nothing_is_named() {
    repository("[checkout]\nlink = ['modles']", "cp ms built")
        .check("--against HEAD")
        .exits(0)
        .says("`modles` matches nothing");
}

#[test]
fn a_link_stays_within_the_working_tree() {
    let sandbox = Sandbox::new();
    for (link, message) in [
        ("../models", "within it"),
        ("/models", "within it"),
        (".git/hooks", "within it"),
        ("./", "the whole working tree"),
        ("data/[", "unclosed character class"),
    ] {
        sandbox
            .bench(&format!("[checkout]\nlink = ['{link}']"), "")
            .check("")
            .exits(2)
            .says(message);
    }
}

#[test]
fn mistakes_in_env_are_config_errors() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("A = '{rot}/src'", "did you mean `{root}`"),
        ("PATH = 'bin:$PATH'", "write `{env:PATH}`"),
        ("A = '${HOME}/x'", "write `{env:HOME}`"),
        ("A = '$PWD/src'", "write `{root}`"),
        ("A = '$PERF_GATE_ROOT/src'", "write `{root}`"),
        ("A = '${root}/src'", "write `{root}`"),
        ("PERF_GATE_SIDE = 'head'", "belongs to perf-gate"),
        ("CUDA_VISIBLE_DEVICES = '1'", "belongs to perf-gate"),
        ("'A=B' = 'x'", "cannot name a variable"),
    ] {
        sandbox
            .bench(&format!("[env]\n{line}"), "")
            .check("")
            .exits(2)
            .says(message)
            .says("perf-gate.toml:2");
    }
    // These belong to the programs that read them.
    sandbox
        .bench("[env]\nO = '$ORIGIN/lib'\nNAME = 'run-{size}-{rank}'", "")
        .baseline()
        .check("")
        .exits(0);
}

#[test]
fn each_subtype_has_its_own_build_of_the_base() {
    // The code takes 100 ms if built for an H100, and 50 ms if built for an H200.
    let build =
        "case $PERF_GATE_SUBTYPE in H100*) cat ms;; *) echo $(($(cat ms) / 2));; esac >built";
    let sandbox = repository("", build);
    sandbox.check("--against HEAD").exits(0);
    sandbox.fake.set(&State::with([Gpu::h200(1)]));
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).verdicts(),
        ["pass bench"]
    );
    assert_eq!(
        sandbox.ms(200.0).check("--against HEAD").exits(1).first()["base"],
        0.05
    );
    assert_eq!(checkouts(&sandbox).len(), 2);
}

#[test]
fn the_base_has_the_tags_that_the_repository_has_now() {
    let sandbox = repository("", "git describe --tags && cp ms built");
    sandbox.check("--against HEAD").exits(3);
    sandbox.git("tag --annotate --message release v1.0");
    sandbox.commit();
    sandbox.check("--against HEAD~1").exits(0);
    sandbox.ms(200.0).check("--against HEAD~1").exits(1);
    let base = &checkouts(&sandbox)[0];
    assert_eq!(sandbox.git(&format!("-C {base} describe")), "v1.0");
}

#[test]
fn a_cached_base_gains_a_submodule_that_is_checked_out_later() {
    let sandbox = repository("", "cp lib/ms built");
    sandbox.write("lib/ms", "100");
    sandbox
        .shell("cd lib && git init && git add ms && git commit --message lib")
        .exits(0);
    sandbox.commit();
    sandbox.shell("mv lib home/lib && mkdir lib").exits(0);
    sandbox.check("--against HEAD").exits(3);
    sandbox.shell("rmdir lib && mv home/lib lib").exits(0);
    sandbox.check("--against HEAD").exits(0);
    sandbox
        .write("lib/ms", "200")
        .check("--against HEAD")
        .exits(1);
}

#[test]
fn a_signal_during_the_checkout_ends_git_and_spoils_no_later_check() {
    let sandbox = repository("", "cp ms built");
    sandbox.write(".gitattributes", "ms filter=slow").commit();
    let filter = "echo $$ >$HOME/new; mv $HOME/new $HOME/pid; exec sleep 600";
    sandbox
        .shell(&format!("git config filter.slow.smudge '{filter}'"))
        .exits(0);
    let running = sandbox.spawn("check --against HEAD --json -");
    sandbox.wait_for("home/pid");
    running.signal(Signal::SIGTERM);
    let ran = running.wait();
    assert_ne!(ran.code, Some(0));
    assert_eq!(ran.json()["outcome"], "cancelled");
    eventually("the end of git's filter", || !sandbox.is_alive("home/pid"));

    sandbox.git("config --unset filter.slow.smudge");
    sandbox.ms(200.0).check("--against HEAD").exits(1);
}

#[test]
fn a_base_without_the_configs_folder_says_so() {
    let sandbox = repository("", "cp ms built");
    sandbox
        .shell("mkdir new && cp ms perf-gate.toml new")
        .exits(0);
    let ran = sandbox
        .check("--against HEAD --config new/perf-gate.toml")
        .exits(3)
        .says("nothing was compared")
        .says("does not have the config's folder");
    assert_eq!(ran.verdicts(), ["new bench"]);
    assert!(!ran.stdout.contains("cannot start"), "{}", ran.stdout);
}

#[test]
fn the_oldest_checkout_is_removed_even_if_half_gone_and_its_links_are_not_followed() {
    let sandbox = repository("[checkout]\nlink = ['models']", "cp ms built");
    sandbox
        .write("models/weights", "1")
        .check("--against HEAD")
        .exits(0);
    let oldest = sandbox.path(&checkouts(&sandbox)[0]);
    std::fs::remove_dir_all(oldest.join(".git")).unwrap();
    for _ in 0..3 {
        sandbox.commit();
        sandbox.check("--against HEAD").exits(0);
    }
    assert!(!oldest.exists());
    assert_eq!(checkouts(&sandbox).len(), 3);
    assert_eq!(sandbox.read("models/weights"), "1");
}

#[test]
fn a_repository_in_a_folder_whose_name_is_not_utf8_is_compared_with_its_base() {
    let sandbox = repository("", "git describe --always && cp ms built");
    let moved = r"folder=$(printf 'caf\351'); mkdir $folder; mv .git .gitignore ms perf-gate.toml $folder; cd $folder";
    let linked = "git worktree add --detach linked; cd linked; echo 200 >ms";
    sandbox
        .shell(&format!("{moved}; {linked}; $0 check --against HEAD"))
        .exits(1)
        .says("+100");
}
