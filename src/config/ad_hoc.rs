//! The `[[benchmark]]` table for a command that is given after `--`.

use std::path::Path;

use toml::Value;

use crate::measure::ways::python;
use crate::model::Reader;
use crate::plan::Command;

/// The table for a command and the flags that say how to measure it, as it would stand in a config.
pub fn table(words: &[String], reader: &Reader, timers: &[String]) -> String {
    let command = match words {
        [line] if !Path::new(line).exists() => Command::Shell(line.clone()),
        _ => Command::Argv(words.into()),
    };
    let is_python = python::starts_python(&command) && !command.names_output();
    let format = reader.format.or(is_python.then_some(python::FORMAT));
    let mut lines = vec![("name", Value::from(name_of(&command.to_string())))];
    lines.push(match &command {
        // A shell line would quote a placeholder, and so make one argument of `{cases}`.
        Command::Argv(words) if words.iter().any(|it| it.contains('{')) => {
            ("command", words.clone().into())
        }
        _ => ("command", command.to_string().into()),
    });
    let text = |value: &dyn ToString| Value::from(value.to_string());
    lines.extend(format.map(|it| ("format", text(&it))));
    lines.extend(reader.unit.as_ref().map(|it| ("unit", text(it))));
    lines.extend(reader.better.map(|it| ("better", text(&it))));
    lines.extend(reader.decimal.map(|it| ("decimal", text(&it))));
    let [include, exclude] = [&reader.include, &reader.exclude]
        .map(|globs| Vec::from_iter(globs.iter().map(ToString::to_string)));
    for (key, list) in [
        ("timers", timers),
        ("include", &include),
        ("exclude", &exclude),
        ("keys", &reader.keys),
        ("ignore_workload", &reader.ignore_workload),
    ] {
        lines.extend((!list.is_empty()).then(|| (key, list.to_vec().into())));
    }
    let renamed = toml::Table::from_iter(
        reader
            .rename
            .iter()
            .map(|(old, new)| (old.clone(), text(new))),
    );
    lines.extend((!renamed.is_empty()).then(|| ("rename", renamed.into())));
    let lines = lines
        .iter()
        .map(|(key, value)| format!("\n{key} = {value}"));
    String::from_iter(["[[benchmark]]".to_owned()].into_iter().chain(lines))
}

/// The name of a command's script or module, or else of its program.
fn name_of(line: &str) -> String {
    let words = Vec::from_iter(
        line.split_whitespace()
            .map(|it| it.trim_matches(['\'', '"']))
            .filter(|it| !it.contains('=')),
    );
    let script = words
        .iter()
        .find(|it| it.ends_with(".py") || it.ends_with(".sh"))
        .copied();
    let module = words
        .windows(2)
        .find(|it| it[0] == "-m")
        .and_then(|it| it[1].rsplit('.').next());
    let chosen = script.or(module).or(words.first().copied());
    let stem = chosen.and_then(|it| Path::new(it).file_stem()?.to_str());
    stem.unwrap_or("command").into()
}
