//! A perf-gate that is safe to carry to a GPU that others use too.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fake_nvidia::{Fake, Gpu, State};

use crate::{cargo, files_below, root};

const MAX_BYTES: u64 = 50_000_000;
/// What the repository's own gate and its GPU tests need beside the program.
const CONTENTS: [&str; 5] = [
    "perf-gate.toml",
    "baselines",
    "kernels",
    "benches",
    "tests/gpu",
];

/// Fills `gpu-bundle/`. If any step fails, there is no such folder.
pub fn build(with_history: bool) -> Result<()> {
    let bundle = root().join("gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    // Alone and in a target folder of its own: building it along with another package of the
    // workspace could unify features, and bring the setters back.
    let build = [
        "build",
        "--locked",
        "--release",
        "--target-dir=target/read-only",
    ];
    cargo(
        &[
            &build[..],
            &["--package=perf-gate", "--no-default-features"],
            if with_history {
                &["--features=history"]
            } else {
                &[]
            },
        ]
        .concat(),
    )?;
    cargo(&[&build[..], &["--package=fake-nvidia"]].concat())?;
    let built = root().join("target/read-only/release");
    prove_read_only(&built.join("perf-gate"), &built.join("libfake_nvidia.so"))?;

    let staged = tempfile::tempdir_in(root().join("target"))?;
    let mut bytes = fs::copy(built.join("perf-gate"), staged.path().join("perf-gate"))?;
    for source in CONTENTS.map(|name| root().join(name)) {
        for file in if source.is_dir() {
            files_below(&source)?
        } else {
            vec![source]
        } {
            let target = staged.path().join(file.strip_prefix(root())?);
            fs::create_dir_all(target.parent().context("a folder")?)?;
            bytes += fs::copy(&file, target)?;
        }
    }
    ensure!(
        bytes < MAX_BYTES,
        "the bundle would take {bytes} bytes; the limit is {MAX_BYTES}"
    );
    fs::set_permissions(staged.path(), fs::metadata(root())?.permissions())?;
    fs::rename(staged.keep(), &bundle)?;
    println!(
        "gpu-bundle/ holds {:.1} MB. Told to lock, its perf-gate called no setter.",
        bytes as f64 / 1e6
    );
    Ok(())
}

/// Asks the program, with no veto, for everything that calls a setter in a full build.
fn prove_read_only(program: &Path, library: &Path) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let fake = Fake::install(library, &dir.path().join("fake"), &State::one_h100());
    let run = |args: &str| {
        let mut command = Command::new(program);
        command
            .args(args.split(' '))
            .current_dir(dir.path())
            .env("LD_LIBRARY_PATH", fake.dir());
        command
            .env_remove("PERF_GATE_CLOCKS")
            .env_remove("CUDA_VISIBLE_DEVICES");
        command.env("PERF_GATE_LOCK_DIR", dir.path()).output()
    };
    let listing = run("device --json -")?.stdout;
    ensure!(
        String::from_utf8_lossy(&listing).contains(fake_nvidia::DRIVER),
        "the fake NVML was not what it loaded"
    );

    let expect = |args: &str, code: i32| {
        let output = run(args)?;
        let calls = fake.setter_calls();
        ensure!(
            calls.is_empty(),
            "`perf-gate {args}` called setters, so this build is not read-only: {calls:?}"
        );
        ensure!(
            output.status.code() == Some(code),
            "`perf-gate {args}` should exit {code}: {output:?}"
        );
        Ok(())
    };
    expect("init", 0)?;
    expect("rebaseline --clocks lock --filter triad", 0)?;
    expect("check --clocks require", 4)?;

    let (uuid, boot_id) = (
        Gpu::h100(0).uuid,
        fs::read_to_string("/proc/sys/kernel/random/boot_id")?,
    );
    let journal = serde_json::json!({"uuid": uuid, "boot_id": boot_id.trim(), "pid": 0});
    fs::write(
        dir.path().join(format!("{uuid}.journal")),
        journal.to_string(),
    )?;
    expect("unlock", 4)?;
    expect("check --filter triad", 4)
}
