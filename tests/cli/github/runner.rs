//! As much of GitHub's runner as it takes to run the repository's own `action.yml`.

use std::collections::BTreeMap;
use std::process::Command;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::mock::TOKEN;
use crate::sandbox::{PROGRAM, Ran, Sandbox};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn yaml(path: &str) -> Value {
    serde_yaml::from_str(&std::fs::read_to_string(std::path::Path::new(ROOT).join(path)).unwrap())
        .unwrap()
}

fn is_true(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == "")
}

/// Paths, literals, parentheses, `==`, `&&` and `||`, in a job that is not cancelled.
fn evaluate(expression: &str, context: &Value) -> Value {
    let expression = expression.trim().replace("fromJSON(inputs.order)", "order");
    if let Some(group) = Regex::new(r"\([^()]+\)").unwrap().find(&expression) {
        let inner = text(&evaluate(group.as_str().trim_matches(['(', ')']), context));
        evaluate(
            &expression.replacen(group.as_str(), &format!("'{inner}'"), 1),
            context,
        )
    } else if let Some((first, rest)) = expression.split_once("||") {
        Some(evaluate(first, context))
            .filter(is_true)
            .unwrap_or_else(|| evaluate(rest, context))
    } else if let Some((first, rest)) = expression.split_once("&&") {
        Some(evaluate(first, context))
            .filter(|value| !is_true(value))
            .unwrap_or_else(|| evaluate(rest, context))
    } else if let Some((left, right)) = expression.split_once("==") {
        (evaluate(left, context) == evaluate(right, context)).into()
    } else if matches!(&*expression, "!cancelled()" | "always()") {
        true.into()
    } else if expression.starts_with('\'') {
        expression.trim_matches('\'').into()
    } else {
        context
            .pointer(&format!("/{}", expression.replace('.', "/")))
            .cloned()
            .unwrap_or_default()
    }
}

fn text(value: &Value) -> String {
    value.as_str().map(String::from).unwrap_or_else(|| {
        if value.is_null() {
            String::new()
        } else {
            value.to_string()
        }
    })
}

pub fn expand(template: &Value, context: &Value) -> String {
    let value = |found: &Captures| text(&evaluate(&found[1], context));
    Regex::new(r"\$\{\{(.*?)\}\}")
        .unwrap()
        .replace_all(&text(template), value)
        .into()
}

/// The commands that the runner would find in a log, by name.
pub fn commands(log: &str) -> Vec<String> {
    let command = Regex::new(r"^\s*::([\w-]+).*::|##\[([\w-]+)").unwrap();
    log.split(['\n', '\r'])
        .filter_map(|line| {
            Some(
                command
                    .captures(line)?
                    .iter()
                    .skip(1)
                    .flatten()
                    .next()?
                    .as_str()
                    .into(),
            )
        })
        .collect()
}

/// One use of the Action, in a checkout.
pub struct Step<'a> {
    machine: &'a Sandbox,
    action: Value,
    context: Value,
}

/// What it came to.
pub struct Done {
    pub ran: Ran,
    pub outputs: BTreeMap<String, String>,
    pub summary: String,
}

impl<'a> Step<'a> {
    pub fn new(machine: &'a Sandbox, with: &Value, event: &Value) -> Self {
        let (action, mut context) = (
            yaml("action.yml"),
            json!({"github": {"event": event, "token": TOKEN}}),
        );
        for (name, input) in action["inputs"].as_object().unwrap() {
            context["inputs"][name] = expand(&input["default"], &context).into();
        }
        context["inputs"]["binary"] = PROGRAM.into();
        for (name, value) in with.as_object().unwrap() {
            *context["inputs"]
                .get_mut(name)
                .expect("an input of the Action") = text(value).into();
        }
        machine.write("home/summary", "");
        Self {
            machine,
            action,
            context,
        }
    }

    /// The process of one of the Action's own steps.
    pub fn command(&self, index: usize) -> Command {
        let (step, home) = (&self.action["runs"]["steps"][index], |name| {
            self.machine.path(&format!("home/{name}"))
        });
        // Only a step with an id has outputs, so the last of those stay for a test to read.
        if step.get("id").is_some() {
            self.machine.write("home/output", "");
        }
        let mut command = self.machine.command("bash");
        command.args([
            "--noprofile",
            "--norc",
            "-e",
            "-o",
            "pipefail",
            "-c",
            &expand(&step["run"], &self.context),
        ]);
        if !command
            .get_envs()
            .any(|(name, _)| name == "GITHUB_SERVER_URL")
        {
            command.env("GITHUB_SERVER_URL", "https://github.invalid");
        }
        command
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_ACTION_PATH", ROOT)
            .env("RUNNER_TEMP", home(""));
        command
            .env("GITHUB_OUTPUT", home("output"))
            .env("GITHUB_STEP_SUMMARY", home("summary"))
            .env("GITHUB_ENV", home("env"));
        command.envs(
            step["env"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, expand(value, &self.context))),
        );
        command
    }

    pub fn run_one(&mut self, index: usize) -> Ran {
        let ran = self.command(index).output().unwrap().into();
        let id = text(&self.action["runs"]["steps"][index]["id"]);
        for line in self.machine.read("home/output").lines() {
            let (name, value) = line.split_once('=').expect("name=value");
            self.context["steps"][&id]["outputs"][name] = value.into();
        }
        ran
    }

    pub fn run(mut self) -> Done {
        let mut all = Ran {
            code: Some(0),
            stdout: String::new(),
            stderr: String::new(),
        };
        for (index, step) in self.action["runs"]["steps"]
            .as_array()
            .unwrap()
            .clone()
            .iter()
            .enumerate()
        {
            if step.get("if").map_or(all.code == Some(0), |condition| {
                !matches!(&*expand(condition, &self.context), "" | "false")
            }) {
                let ran = self.run_one(index);
                all = Ran {
                    code: if all.code == Some(0) {
                        ran.code
                    } else {
                        all.code
                    },
                    stdout: all.stdout + &ran.stdout,
                    stderr: all.stderr + &ran.stderr,
                };
            }
        }
        assert!(!all.stdout.contains(TOKEN) && !all.stderr.contains(TOKEN));
        let outputs = self.action["outputs"].as_object().unwrap().iter();
        let outputs = outputs
            .map(|(name, output)| (name.clone(), expand(&output["value"], &self.context)))
            .collect();
        Done {
            ran: all,
            outputs,
            summary: self.machine.read("home/summary"),
        }
    }
}
