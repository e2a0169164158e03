//! Keeps a CI job's credentials and control files from the code under test, and any secret from reports.
//!
//! This stops accidents, such as a benchmark that prints its environment. It is no sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::Path;

use regex::{Regex, RegexBuilder};

use crate::model::Measurements;
use crate::plan::{Benchmark, Command, Part, Plan};

const TOKENS: [&str; 8] = [
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "INPUT_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
];

/// What is written to these files sets a step's outputs, or the environment of later steps.
const CONTROL_FILES: [&str; 5] = [
    "GITHUB_OUTPUT",
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];

/// A shorter value is a placeholder, and may occur by chance in unrelated variables.
const SHORTEST_TOKEN: usize = 16;

/// This process's variables, without the tokens, the control files and any other that contains a token.
pub fn public_variables() -> BTreeMap<OsString, OsString> {
    let tokens: Vec<_> = TOKENS
        .iter()
        .flat_map(env::var)
        .filter(|token| token.len() >= SHORTEST_TOKEN)
        .collect();
    let is_public = |(name, value): &(OsString, OsString)| {
        let is_listed = TOKENS
            .iter()
            .chain(&CONTROL_FILES)
            .any(|known| name == known);
        !is_listed
            && !tokens
                .iter()
                .any(|token| value.to_string_lossy().contains(token))
    };
    env::vars_os().filter(is_public).collect()
}

/// A shorter value, or a number, is a setting such as `MAX_TOKENS=128`.
const SHORTEST_SECRET: usize = 8;

/// A benchmark's commands, any of which may set a variable for itself.
fn commands_of(benchmark: &Benchmark) -> impl Iterator<Item = &Command> {
    let of_service = benchmark
        .service
        .iter()
        .flat_map(|it| it.reset.iter().chain(&it.stop).chain([&it.start]));
    benchmark
        .build
        .iter()
        .chain(&benchmark.activate)
        .chain(&benchmark.workload.command)
        .chain(of_service)
}

/// Hides the values of the variables that are named like tokens, keys and passwords.
pub struct Mask(Option<Regex>);

impl Mask {
    /// The mask for this process's variables, and for those that some configs set.
    pub fn new<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Self {
        let name = r"(?i)(^|_)(TOKEN|SECRETS?|PASSWORD|CREDENTIALS?|API_?KEY)_|(TOKEN|SECRETS?|PASSW(OR)?D|CREDENTIALS?|KEYS?|_PASS|_PAT|_PWD)(_?\d+)?$";
        let name = Regex::new(name).expect("a valid regex");
        let text = |it: OsString| it.to_string_lossy().into_owned();
        let mut variables: Vec<_> = env::vars_os()
            .map(|(name, value)| (text(name), text(value)))
            .collect();
        let mut commands = Vec::new();
        for plan in plans {
            commands.extend(
                plan.benchmarks
                    .iter()
                    .flat_map(commands_of)
                    .map(Command::to_string),
            );
            let of_benchmarks = plan
                .benchmarks
                .iter()
                .flat_map(|it| it.service.iter().map(|it| &it.env).chain([&it.env]));
            let all = of_benchmarks.chain([&plan.env]).flatten();
            // A value such as `{env:HF_TOKEN}` only names a secret.
            let literal = all.filter(|(_, value)| matches!(value.parts(), [Part::Text(_)]));
            variables.extend(literal.map(|(name, value)| (name.clone(), value.to_string())));
        }
        let assignment = Regex::new(r#"([\w-]+)=["']?([^\s"'${}]+)"#).expect("a valid regex");
        for found in commands.iter().flat_map(|it| assignment.captures_iter(it)) {
            variables.push((found[1].replace('-', "_"), found[2].into()));
        }
        // A message may cut a long secret short, or wrap it, so each long enough piece of one is hidden.
        let mut pieces = BTreeSet::new();
        for (own, value) in variables.iter().filter(|(own, _)| name.is_match(own)) {
            let letters: Vec<_> = value.trim().chars().collect();
            let is_file = value.starts_with('/') && Path::new(value).exists();
            // A short key, as in `SORT_KEY=attention`, is a word that results may be named by.
            let shortest = if own.to_uppercase().contains("KEY") {
                SHORTEST_TOKEN
            } else {
                SHORTEST_SECRET
            };
            if letters.len() >= shortest && value.parse::<f64>().is_err() && !is_file {
                let windows = letters.windows(SHORTEST_TOKEN.min(letters.len()));
                pieces.extend(windows.map(|it| regex::escape(&String::from_iter(it))));
            }
        }
        let pattern = Vec::from_iter(pieces).join("|");
        let regex = RegexBuilder::new(&pattern).size_limit(usize::MAX).build();
        Self((!pattern.is_empty()).then(|| regex.expect("escaped text is a valid regex")))
    }

    /// A text with `***` in place of each secret, if it has any.
    pub fn of(&self, text: &str) -> Option<String> {
        let regex = self.0.as_ref().filter(|it| it.is_match(text))?;
        let (mut masked, mut done, mut from) = (String::new(), 0, 0);
        while let Some(piece) = regex.find_at(text, from) {
            if piece.start() >= done {
                masked += &text[done..piece.start()];
                masked += "***";
            }
            (done, from) = (
                piece.end().max(done),
                text.ceil_char_boundary(piece.start() + 1),
            );
        }
        Some(masked + &text[done..])
    }

    pub fn apply(&self, text: &mut String) {
        if let Some(masked) = self.of(text) {
            *text = masked;
        }
    }

    /// Masks all the text that benchmarks have had a hand in.
    pub fn apply_to(&self, measurements: &mut Measurements) {
        let Measurements {
            readings,
            narrowed,
            extras,
            base,
            warnings,
            unreadable,
            conditions,
            explanations,
            ..
        } = measurements;
        let of_base = base.iter_mut().flat_map(|it| {
            [
                &mut it.readings,
                &mut it.reread,
                &mut it.narrowed,
                &mut it.extras,
            ]
        });
        for readings in of_base
            .chain([readings, narrowed, extras])
            .filter(|_| self.0.is_some())
        {
            readings.edit_text(|text| self.of(text));
        }
        *warnings = warnings
            .iter()
            .map(|it| self.of(it).unwrap_or(it.clone()))
            .collect();
        let notes = explanations.iter_mut().flat_map(|it| &mut it.note);
        notes
            .chain(unreadable)
            .chain(&mut conditions.faults)
            .for_each(|it| self.apply(it));
    }
}
