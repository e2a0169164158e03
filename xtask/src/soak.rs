//! Kills perf-gate at random moments, against the fake NVML, and looks at what is left.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fake_nvidia::{Fake, Gpu, State};

use crate::{cargo, speed};

/// The watchdog has this long.
const PATIENCE: Duration = Duration::from_secs(5);
const METRICS: usize = 200;
const BASELINES: &str = "baselines/H100_80GB_HBM3.yaml";

const CONFIG: &str = "clocks.mode = 'lock'
[[benchmark]]
name = 'command'
command = 'trap \"\" INT; setsid sleep 60 & cat results.json'
[[service]]
name = 'server'
start = 'setsid sleep 60 & env -i sleep 60 & echo ready; wait'
ready_log = 'ready'
stop = 'true'
[[benchmark]]
name = 'client'
service = 'server'
command = 'sleep 0.05; head -n 1 results.json | sed s/ms/us/'
[[benchmark]]
name = 'kernel'
kernel = { builtin = 'copy', axes = { n = [1024] } }";

#[derive(clap::Args)]
pub struct Args {
    /// How many runs to kill
    #[arg(long, default_value_t = 500)]
    runs: u32,
    /// Of the moments and the signals
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct Project {
    dir: PathBuf,
    program: PathBuf,
    fake: Fake,
}

/// Each run is a rebaseline, which locks, starts processes and writes.
pub fn run(args: &Args) -> Result<()> {
    let (program, scratch) = (speed::release()?, tempfile::tempdir()?);
    cargo(&["build", "--locked", "--package=fake-nvidia"])?;
    let dir = scratch.path().canonicalize()?;
    let fake = Fake::install(
        &crate::root().join("target/debug/libfake_nvidia.so"),
        &dir.join("fake"),
        &State::one_h100(),
    );
    let project = Project { dir, program, fake };
    let listing = project
        .command("device --json -")
        .stdout(Stdio::piped())
        .output()?
        .stdout;
    ensure!(
        String::from_utf8_lossy(&listing).contains(fake_nvidia::DRIVER),
        "the fake NVML was not what it loaded"
    );

    fs::write(project.dir.join("perf-gate.toml"), CONFIG)?;
    let start = Instant::now();
    ensure!(
        project.rebaseline(0)?.status()?.success(),
        "an undisturbed run fails"
    );
    let (whole_run, mut rng) = (start.elapsed(), fastrand::Rng::with_seed(args.seed));
    let mut seen = BTreeMap::<&str, u32>::new();
    for run in 1..=args.runs {
        let (delay, how) = (whole_run.mul_f64(rng.f64()), rng.u8(..4));
        for fact in project
            .kill(run, delay, how)
            .with_context(|| format!("run {run}, killed after {delay:?}"))?
        {
            *seen.entry(fact).or_default() += 1;
        }
    }
    println!(
        "{} runs left no lock, no process and no damaged baseline.",
        args.runs
    );
    seen.iter()
        .for_each(|(fact, count)| println!("{count:5} {fact}"));
    ensure!(
        seen.contains_key("with the clocks locked"),
        "no kill met a lock"
    );
    ensure!(
        seen.contains_key("with a server running"),
        "no kill met a server"
    );
    Ok(())
}

impl Project {
    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(args.split(' '))
            .current_dir(&self.dir)
            .env("LD_LIBRARY_PATH", self.fake.dir());
        command
            .env_remove("PERF_GATE_CLOCKS")
            .env_remove("CUDA_VISIBLE_DEVICES");
        command
            .env("PERF_GATE_LOCK_DIR", self.dir.join("locks"))
            .env("TMPDIR", &self.dir);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// All figures of a run are the same, and far from the last run's.
    fn rebaseline(&self, run: u32) -> Result<Command> {
        let record = |n| {
            format!(
                "{{\"benchmark\": \"{n}\", \"unit\": \"ms\", \"value\": {}}}\n",
                100 * (1 + run % 7)
            )
        };
        fs::write(
            self.dir.join("results.json"),
            (0..METRICS).map(record).collect::<String>(),
        )?;
        Ok(self.command("rebaseline --runs 2"))
    }

    /// Gives what the kill met.
    fn kill(&self, run: u32, delay: Duration, how: u8) -> Result<Vec<&'static str>> {
        let is_locked = || self.fake.locked(&Gpu::h100(0).uuid).is_some();
        let mut child = self.rebaseline(run)?.spawn()?;
        sleep(delay);
        let mut facts = Vec::from_iter(is_locked().then_some("with the clocks locked"));
        if self
            .processes()
            .iter()
            .any(|(_, line)| line.contains("echo ready"))
        {
            facts.push("with a server running");
        }
        let (signal, fact) = match how {
            0 => (libc::SIGTERM, "by SIGTERM"),
            1 => (
                libc::SIGKILL,
                "by SIGKILL, with the watchdog; then `unlock`",
            ),
            _ => (libc::SIGKILL, "by SIGKILL"),
        };
        let watchdogs = self
            .processes()
            .into_iter()
            .filter(|(_, line)| how == 1 && line.contains("watchdog"));
        for pid in watchdogs.map(|(pid, _)| pid).chain([child.id() as i32]) {
            // SAFETY: it is a process that this run started.
            unsafe { libc::kill(pid, signal) };
        }
        facts.push(if child.wait()?.success() {
            "too late"
        } else {
            fact
        });

        let start = Instant::now();
        loop {
            ensure!(
                how != 1 || self.command("unlock").status()?.success(),
                "`unlock` fails"
            );
            let journal = self
                .dir
                .join(format!("locks/{}.journal", Gpu::h100(0).uuid));
            let left = (is_locked(), journal.exists(), self.processes());
            if left == (false, false, Vec::new()) {
                break;
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "a lock, a journal or processes are left: {left:?}"
            );
            sleep(Duration::from_millis(10));
        }
        let text = fs::read_to_string(self.dir.join(BASELINES))?;
        let mut entries: Vec<_> = text
            .lines()
            .filter(|line| line.contains("unit: ms"))
            .collect();
        let count = entries.len();
        entries.dedup();
        ensure!(
            (count, entries.len()) == (METRICS, 1) && text.contains("kernel/"),
            "the baselines are not one run's"
        );
        let verdict = self
            .command("check --results results.json --report-only")
            .status()?;
        ensure!(verdict.success(), "the baselines do not load");
        Ok(facts)
    }

    /// Whatever runs in the project's folder, with its command line.
    fn processes(&self) -> Vec<(i32, String)> {
        let ours = |path: &Path| {
            let pid = path.file_name()?.to_str()?.parse().ok()?;
            let is_here = path.join("cwd").read_link().ok()? == self.dir;
            is_here.then(|| {
                (
                    pid,
                    fs::read_to_string(path.join("cmdline")).unwrap_or_default(),
                )
            })
        };
        fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| ours(&entry.path()))
            .collect()
    }
}
