//! A project folder on a fake machine.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use fake_nvidia::{Fake, State};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_perf-gate");
pub const H100: &str = "H100_80GB_HBM3";

pub struct Sandbox {
    dir: TempDir,
    pub fake: Fake,
    env: Vec<(String, String)>,
}

impl Sandbox {
    /// One fake H100, with the veto on.
    pub fn new() -> Self {
        Self::on(&State::one_h100())
    }

    pub fn on(state: &State) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let fake = Fake::install(
            &fake_nvidia::beside_tests(),
            &dir.path().join("fake"),
            state,
        );
        let sandbox = Self {
            env: Vec::new(),
            fake,
            dir,
        };
        let [locks, fake, home] = ["locks", "fake", "home"].map(|name| sandbox.path(name));
        sandbox.write(
            "home/.gitconfig",
            "[user]\nname = test\nemail = test@localhost\n[init]\ndefaultBranch = main",
        );
        sandbox
            .env("PATH", &std::env::var("PATH").unwrap())
            .env("HOME", home.to_str().unwrap())
            .env("PERF_GATE_CLOCKS", "observe")
            .env("PERF_GATE_LOCK_DIR", locks.to_str().unwrap())
            .env("LD_LIBRARY_PATH", fake.to_str().unwrap())
    }

    /// Lifts the veto, once the program has shown that the fake is what it loads.
    #[cfg(feature = "clock-control")]
    pub fn locking(state: &State) -> Self {
        let sandbox = Self::new();
        assert_eq!(
            sandbox.run("device --json -").json()["devices"][0]["driver"],
            fake_nvidia::DRIVER
        );
        sandbox.fake.set(state);
        sandbox.env("PERF_GATE_CLOCKS", "")
    }

    /// A machine with no NVIDIA driver; `None` where a real one is installed, which cannot be hidden.
    pub fn without_driver() -> Option<Self> {
        // SAFETY: this only loads NVML, whose initialisers are harmless.
        let real =
            unsafe { nix::libc::dlopen(c"libnvidia-ml.so.1".as_ptr(), nix::libc::RTLD_LAZY) };
        real.is_null()
            .then(|| Self::new().env("LD_LIBRARY_PATH", ""))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).into_iter().flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn config(&self, text: &str) -> &Self {
        self.write("perf-gate.toml", text)
    }

    /// A config whose one benchmark, `bench`, runs a shell script and then reports the file `ms`.
    pub fn bench(&self, settings: &str, script: &str) -> &Self {
        self.write(
            "bench.sh",
            format!("{script}\necho '{{\"unit\": \"ms\", \"value\": '$(cat ms)'}}'"),
        )
        .ms(100.0);
        self.config(&format!(
            "{settings}\n[[benchmark]]\nname = 'bench'\ncommand = ['sh', 'bench.sh']\n"
        ))
    }

    pub fn ms(&self, value: f64) -> &Self {
        self.write("ms", value.to_string())
    }

    /// A hand-typed null-subtype baseline of 100 ms for `bench`.
    pub fn baseline(&self) -> &Self {
        self.write(
            "baselines/any.yaml",
            "benchmarks:\n  bench:\n    time: {value: 100, unit: ms}\n",
        )
    }

    /// A result file with a time in ms for each benchmark.
    pub fn results(&self, name: &str, times: &[(&str, f64)]) -> &Self {
        let record = |(name, ms): &(&str, f64)| serde_json::json!({"benchmark": name, "unit": "ms", "value": ms});
        self.write(name, Value::from_iter(times.iter().map(record)).to_string())
    }

    /// Any program, in the sandbox and with nothing else in its environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir.path())
            .env_clear()
            .envs(self.env.iter().cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, args: &str) -> Running {
        Running(self.command(PROGRAM).args(args.split(' ')).spawn().unwrap())
    }

    pub fn run(&self, args: &str) -> Ran {
        self.spawn(args).wait()
    }

    /// A shell line, in which `$0` is perf-gate.
    pub fn shell(&self, line: &str) -> Ran {
        self.command("sh")
            .args(["-c", line, PROGRAM])
            .output()
            .unwrap()
            .into()
    }

    /// `check`, with the JSON report on stdout.
    pub fn check(&self, args: &str) -> Ran {
        self.run(format!("check --json - {args}").trim())
    }

    /// The same, with the last commit as the base.
    pub fn against_head(&self) -> Ran {
        self.check("--against HEAD")
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        let ran: Ran = self
            .command("git")
            .args(args.split(' '))
            .output()
            .unwrap()
            .into();
        ran.exits(0).stdout.trim_end().into()
    }

    /// Commits the project as it is, and gives the commit's id.
    pub fn commit(&self) -> String {
        self.git("init --quiet");
        self.write(".git/info/exclude", "/fake\n/locks\n/home\n/log\n");
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message change");
        self.git("rev-parse HEAD")
    }

    pub fn wait_for(&self, file: &str) {
        eventually(file, || self.path(file).exists());
    }

    /// Whether the process whose id is in a file is running.
    pub fn is_alive(&self, pid_file: &str) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.read(pid_file).trim()));
        stat.is_ok_and(|stat| !stat.contains(") Z "))
    }
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn wait(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let ran = Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// The first result of the JSON report.
    #[track_caller]
    pub fn first(&self) -> Value {
        self.json()["results"][0].take()
    }

    /// Each result of the JSON report as `verdict benchmark`.
    #[track_caller]
    pub fn verdicts(&self) -> Vec<String> {
        let line = |result: &Value| {
            format!(
                "{} {}",
                result["verdict"].as_str().unwrap(),
                result["benchmark"].as_str().unwrap()
            )
        };
        self.json()["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}
