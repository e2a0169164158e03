//! A repository on the mock GitHub, with a pool of H100s, a pool of H200s, and a pull request.

use std::io::{Cursor, Write};
use std::process::Command;

use fake_nvidia::{Gpu, State};
use serde_json::{Value, json};

use super::mock::{Mock, REPOSITORY, Run, TOKEN, URL};
use super::runner::{Step, expand, yaml};
use crate::sandbox::{PROGRAM, Ran, Sandbox};

pub const PR: u64 = 7;
pub const CONFIG: &str = r#"threshold = "5%"
[[benchmark]]
name = "decode"
command = 'printf "{\"unit\": \"ms\", \"value\": %s}" $(cat ms.$POOL)'
tags = ["pytorch"]
[[benchmark]]
name = "copy"
command = 'echo "{\"unit\": \"ms\", \"value\": 2}"'
[[stage]]
name = "H100-Perf"
runs_on = ["self-hosted", "h100"]
gpu_type = "H100"
[[stage]]
name = "H200-Perf"
runs_on = ["self-hosted", "h200"]
gpu_type = "H200"
"#;

pub fn baselines(subtype: &str, ms: u32) -> String {
    format!(
        "subtype: {subtype}\nbenchmarks:\n  copy:\n    time: {{value: 2, unit: ms}}\n  decode:  # the hot path\n    time: {{value: {ms}, unit: ms}}\n"
    )
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn repository(id: u64, name: &str) -> Value {
    json!({"id": id, "name": name.split('/').nth(1), "full_name": name, "url": URL})
}

pub struct World {
    /// The clone of the pull request's author.
    pub author: Sandbox,
    pub mock: Mock,
    /// The workflow that measures, from the top of this repository.
    pub workflow: String,
}

impl World {
    /// `decode` takes 100 ms on an H100 and 80 on an H200, as their baselines say. The pull request is harmless.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// The same, with more changes to the main branch.
    pub fn with(prepare: impl Fn(&Sandbox)) -> Self {
        let author = Sandbox::new();
        author
            .config(CONFIG)
            .write("ms.h100", "100")
            .write("ms.h200", "80");
        author
            .write("baselines/h100.yaml", baselines("H100_80GB_HBM3", 100))
            .write("baselines/h200.yaml", baselines("H200", 80));
        prepare(&author);
        author.commit();
        author.git("clone --quiet --bare . home/origin");
        author.git("remote add origin home/origin");
        author.git("checkout --quiet -b feature/x");
        let world = Self {
            mock: Mock::start(author.path("home/origin")),
            author,
            workflow: ".github/workflows/perf-gate.yml".into(),
        };
        world
            .mock
            .state()
            .permissions
            .extend([("maintainer".into(), "write"), ("triager".into(), "read")]);
        world.open(PR, repository(1, REPOSITORY));
        world.push("notes", "harmless");
        world
    }

    /// Opens a pull request from the author's branch, as if that were in `repo`.
    pub fn open(&self, number: u64, repo: Value) {
        let (head, base) = (
            json!({"ref": "feature/x", "label": "someone:feature/x", "repo": repo}),
            json!({"ref": "main", "repo": repository(1, REPOSITORY)}),
        );
        let pull = json!({"id": number, "url": URL, "number": number, "state": "open", "created_at": "2026-01-01T00:00:00Z", "head": head, "base": base});
        self.mock.state().pulls.insert(number, pull);
    }

    pub fn make_it_a_fork(&self) {
        self.open(PR, repository(2, "someone/kernels"));
    }

    pub fn head(&self) -> String {
        self.mock.state().git(&["rev-parse", "feature/x"]).unwrap()
    }

    /// Commits a file on top of whatever the branch is at, and gives the new head.
    pub fn push(&self, file: &str, contents: &str) -> String {
        self.author
            .shell("git pull --quiet --ff-only origin feature/x");
        let sha = self.author.write(file, contents).commit();
        self.author.git("push --quiet origin feature/x");
        sha
    }

    /// What the runner tells every step of a job.
    pub fn environment(
        &self,
        name: &str,
        mut payload: Value,
        run: Option<u64>,
    ) -> Vec<(&'static str, String)> {
        let id = self.mock.state().id();
        payload["repository"]["default_branch"] = "main".into();
        self.author
            .write(&format!("home/event-{id}"), payload.to_string());
        vec![
            ("GITHUB_EVENT_NAME", name.into()),
            (
                "GITHUB_EVENT_PATH",
                self.author
                    .path(&format!("home/event-{id}"))
                    .display()
                    .to_string(),
            ),
            ("GITHUB_RUN_ID", run.unwrap_or(id).to_string()),
            ("GITHUB_REPOSITORY", REPOSITORY.into()),
            ("GITHUB_API_URL", self.mock.url()),
            ("GITHUB_SERVER_URL", self.mock.state().storage_url.clone()),
        ]
    }

    /// perf-gate in a job with a token and no checkout.
    pub fn job(&self, args: &str, name: &str, payload: Value, run: Option<u64>) -> Command {
        let mut command = self.author.command(PROGRAM);
        command
            .args(args.split(' '))
            .envs(self.environment(name, payload, run))
            .env("GITHUB_TOKEN", TOKEN);
        command.current_dir(self.author.path("home"));
        command
    }

    pub fn comment_event(&self, login: &str, body: &str) -> Value {
        let comment = json!({"id": self.mock.state().id(), "body": body, "user": {"login": login, "type": "User"}, "author_association": "MEMBER"});
        json!({"action": "created", "issue": {"number": PR, "pull_request": {}}, "comment": comment})
    }

    pub fn pull_event(&self) -> Value {
        let base = self.mock.state().git(&["rev-parse", "main"]);
        json!({"action": "synchronize", "sender": {"login": "maintainer"}, "pull_request": {"number": PR, "head": {"sha": self.head()}, "base": {"sha": base}}})
    }

    pub fn bot(&self, name: &str, payload: Value) -> Ran {
        finished(&mut self.job("bot --patch patch", name, payload, None))
    }

    /// A maintainer's command. What the bot prints is its reply.
    #[track_caller]
    pub fn say(&self, command: &str) -> Ran {
        self.bot(
            "issue_comment",
            self.comment_event("maintainer", &format!("/perf-gate {command}")),
        )
        .exits(0)
    }

    pub fn last_run(&self) -> Run {
        self.mock.state().runs.last().unwrap().clone()
    }

    /// A runner of a pool, with a shallow checkout.
    pub fn machine(&self, pool: &str, revision: &str) -> Sandbox {
        let machine = Sandbox::on(&State::with([if pool == "h200" {
            Gpu::h200(0)
        } else {
            Gpu::h100(0)
        }]))
        .env("POOL", pool)
        .env("GITHUB_SERVER_URL", &self.mock.state().storage_url);
        let origin = self.author.path("home/origin");
        let checkout = format!(
            "git init -q && git remote add origin file://{} && git fetch -q --depth=1 origin {revision} && git checkout -q FETCH_HEAD",
            origin.display()
        );
        machine.shell(&checkout).exits(0);
        machine
    }

    /// What actions/checkout does for `submodules` and `lfs`. It leaves no credentials behind.
    fn finish_checkout(&self, machine: &Sandbox, with: &Value) {
        if with["submodules"] == "recursive" {
            machine.shell("git -c protocol.file.allow=always submodule -q update --init --depth=1 --recursive").exits(0);
        }
        if with["lfs"] == true {
            let lfs = "git lfs install --local && git -c 'http.extraheader=AUTHORIZATION: basic x' lfs pull";
            machine.shell(lfs).exits(0);
        }
    }

    /// One job of the repository's own workflow, through the Action. Gives its report.
    pub fn measure(&self, run: &Run, job: &Value) -> String {
        let workflow = yaml(&self.workflow);
        let context = json!({"order": run.order(), "matrix": job, "env": workflow["env"]});
        let steps = &workflow["jobs"]["measure"]["steps"];
        let machine = self.machine(
            job["runs_on"][1].as_str().unwrap(),
            &expand(&steps[0]["with"]["ref"], &context),
        );
        self.finish_checkout(&machine, &steps[0]["with"]);
        let with = steps[1]["with"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name.clone(), expand(value, &context)));
        let done = Step::new(&machine, &with.collect(), &json!({})).run();
        done.ran.exits(0);
        std::fs::read_to_string(&done.outputs["report"]).unwrap_or_default()
    }

    pub fn upload(&self, run: &Run, job: &Value, report: &str) {
        self.mock.state().upload(
            run.id,
            job["artifact"].as_str().unwrap(),
            zip(&[("report.json", report.as_bytes())]),
        );
    }

    pub fn measure_all(&self, run: &Run) {
        run.order()["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .for_each(|job| self.upload(run, job, &self.measure(run, job)));
    }

    /// The job that reports, which ends the run.
    pub fn report(&self, run: &Run) -> Ran {
        let ran = finished(&mut self.job(
            "publish",
            "workflow_dispatch",
            json!({ "inputs": run.inputs }),
            Some(run.id),
        ));
        self.mock
            .state()
            .runs
            .iter_mut()
            .filter(|it| it.id == run.id)
            .for_each(|it| it.live = false);
        ran
    }

    /// The workflow's script that records a run, given its reports and a damaged one.
    #[cfg(feature = "history")]
    pub fn record(&self, run: &Run) -> Ran {
        let (order, workflow) = (run.order(), yaml(".github/workflows/perf-gate.yml"));
        let machine = self.machine("h100", order["sha"].as_str().unwrap());
        machine
            .write("home/reports/damaged.json", "{")
            .write("home/.gitconfig", "");
        for job in order["jobs"].as_array().unwrap() {
            machine.write(
                &format!(
                    "home/reports/{}/report.json",
                    job["artifact"].as_str().unwrap()
                ),
                self.measure(run, job),
            );
        }
        let script = workflow["jobs"]["record"]["steps"][3]["run"]
            .as_str()
            .unwrap();
        machine.shell(&format!(
            "set -e; PATH=$(dirname $0):$PATH RUNNER_TEMP=$HOME\n{script}"
        ))
    }

    /// The whole of the newest run.
    pub fn work(&self) -> Ran {
        self.measure_all(&self.last_run());
        self.report(&self.last_run())
    }

    /// A commit's newest status of one name, as `state: description`.
    pub fn status_of(&self, sha: &str, name: &str) -> String {
        let state = self.mock.state();
        let found = state
            .statuses
            .iter()
            .rfind(|(of, status)| of == sha && status["context"] == name);
        found.map_or("none".into(), |(_, it)| {
            format!(
                "{}: {}",
                it["state"].as_str().unwrap(),
                it["description"].as_str().unwrap()
            )
        })
    }

    #[track_caller]
    pub fn assert_status(&self, start: &str) {
        let status = self.status_of(&self.head(), "perf-gate");
        assert!(status.starts_with(start), "{status}");
    }

    /// perf-gate's comments that start with this word: `report` or `reply`.
    pub fn comments(&self, kind: &str) -> Vec<String> {
        let state = self.mock.state();
        let ours = state
            .comments
            .iter()
            .filter(|(_, comment)| comment["user"]["login"] == "github-actions[bot]");
        let bodies = ours.map(|(_, comment)| comment["body"].as_str().unwrap().to_owned());
        bodies
            .filter(|body| body.starts_with(&format!("<!-- perf-gate {kind}")))
            .collect()
    }

    /// The one report.
    #[track_caller]
    pub fn comment(&self) -> String {
        let [only] = self.comments("report").try_into().unwrap();
        only
    }

    /// How many writes were asked for, other than replies.
    pub fn effects(&self) -> usize {
        self.mock.count("POST") + self.mock.count("PATCH") - self.mock.count("POST /comments")
    }
}

pub fn finished(command: &mut Command) -> Ran {
    let ran: Ran = command.output().unwrap().into();
    assert!(
        ![&ran.stdout, &ran.stderr]
            .iter()
            .any(|text| text.contains(TOKEN) || text.contains("signature="))
    );
    ran
}
