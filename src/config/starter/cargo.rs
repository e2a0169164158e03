//! Finds the benchmarks of the Cargo packages that use Criterion.

use toml::{Table, Value};

use super::{Found, Project, quoted, toml_of};

pub fn find(project: &Project) -> Vec<Found> {
    let mut found = Vec::new();
    for (folder, text) in project.all_named("Cargo.toml") {
        let manifest: Table = text.parse().unwrap_or_default();
        let has_criterion = |table| {
            manifest
                .get(table)
                .is_some_and(|it| it.get("criterion").is_some())
        };
        if !has_criterion("dev-dependencies") && !has_criterion("dependencies") {
            continue;
        }
        for bench in manifest
            .get("bench")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
        {
            let (Some(Value::String(name)), Some(Value::Boolean(false))) =
                (bench.get("name"), bench.get("harness"))
            else {
                continue;
            };
            let mut cargo = format!("cargo bench --quiet --bench {}", quoted(name));
            if !folder.is_empty() {
                cargo += &format!(
                    " --manifest-path {}",
                    quoted(&format!("{folder}Cargo.toml"))
                );
            }
            let features = bench.get("required-features").and_then(Value::as_array);
            for feature in features.into_iter().flatten().filter_map(Value::as_str) {
                cargo += &format!(" --features {}", quoted(feature));
            }
            found.push(Found {
                harness: "Criterion",
                name: name.clone(),
                build: Some(format!("{cargo} --no-run")),
                keys: format!(
                    "command = {}\nformat = \"criterion\"\n",
                    toml_of(format!("{cargo} -- {{cases}}"))
                ),
            });
        }
    }
    found
}
