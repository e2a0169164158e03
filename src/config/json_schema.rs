//! The config's JSON Schema, from which editors complete keys and show what they mean.
//!
//! It checks shapes only. What a value must be beyond that is left to the config's own errors.

use std::fmt::Display;

use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::model::{
    Better, Cache, ClockMode, Compiler, Decimal, Element, Fill, Format, Math, OnUnclear,
    VisibleDevices,
};

/// A key, the schema of its value, and what it means.
type Key = (&'static str, Value, &'static str);

fn table(required: &[&str], keys: Vec<Key>) -> Value {
    let mut properties = Map::new();
    for (name, mut schema, description) in keys {
        schema["description"] = description.into();
        properties.insert(name.into(), schema);
    }
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

fn of_type(name: &str) -> Value {
    json!({ "type": name })
}

fn text() -> Value {
    of_type("string")
}

fn flag() -> Value {
    of_type("boolean")
}

fn at_least(least: u32) -> Value {
    json!({"type": "integer", "minimum": least})
}

fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn map(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn either(first: Value, second: Value) -> Value {
    json!({"anyOf": [first, second]})
}

fn names<T: VariantArray + Display>() -> Vec<String> {
    T::VARIANTS.iter().map(T::to_string).collect()
}

fn choice<T: VariantArray + Display>() -> Value {
    json!({"enum": names::<T>()})
}

fn percent() -> Value {
    json!({"type": "string", "pattern": "%\\s*$", "examples": ["5%"]})
}

fn duration() -> Value {
    json!({"type": "string", "examples": ["90s", "10m"]})
}

fn command() -> Value {
    either(text(), list(text()))
}

/// A number, or an expression over a kernel's axes.
fn expression() -> Value {
    json!({"type": ["number", "string"]})
}

/// The schema of `perf-gate.toml`.
pub fn json_schema() -> Value {
    let link = (
        "link",
        list(text()),
        "Globs of untracked files that the base's checkout shares with the working tree.",
    );
    let shared = (
        "shared",
        list(text()),
        "Paths and addresses that both sides of a pair are meant to use, whoever made them.",
    );
    let mut keys = vec![
        (
            "env",
            map(text()),
            "Variables for every build and command. {root} is the top of each side's checkout.",
        ),
        (
            "checkout",
            table(&[], vec![link, shared]),
            "The base commit's checkout.",
        ),
        (
            "unclear",
            choice::<OnUnclear>(),
            "Whether a verdict that noise leaves open fails the check.",
        ),
        (
            "dropped",
            list(text()),
            "Globs of the benchmarks that a change removes on purpose.",
        ),
        ("clocks", clocks(), "What to do to the GPU's clocks."),
        (
            "benchmark",
            list(benchmark()),
            "A command or a kernel to measure.",
        ),
        (
            "service",
            list(service()),
            "A server that perf-gate starts and stops for its clients.",
        ),
        (
            "stage",
            list(stage()),
            "A pool of runners, and the benchmarks that it runs.",
        ),
        ("rule", list(rule()), "A setting for single cases."),
    ];
    keys.extend(inherited());
    let mut schema = table(&[], keys);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = super::FILE_NAME.into();
    schema
}

/// The keys that the config has for all benchmarks, and each may set for itself.
fn inherited() -> Vec<Key> {
    vec![
        (
            "threshold",
            percent(),
            "The smallest change for the worse that fails.",
        ),
        (
            "min_runs",
            at_least(1),
            "The fewest process runs on each side.",
        ),
        (
            "max_runs",
            at_least(1),
            "The most process runs on each side.",
        ),
        (
            "max_time",
            duration(),
            "No more runs of a benchmark start after this much time.",
        ),
        (
            "explain",
            flag(),
            "Whether to trace both sides after a regression.",
        ),
    ]
}

fn clocks() -> Value {
    let mut keys = vec![
        (
            "mode",
            choice::<ClockMode>(),
            "Whether to lock the SM clock.",
        ),
        (
            "sm",
            either(json!({"const": "base"}), at_least(100)),
            "The clock to lock at, in MHz.",
        ),
    ];
    keys.push((
        "subtype",
        map(table(&[], keys.clone())),
        "Other settings for some subtypes.",
    ));
    table(&[], keys)
}

fn benchmark() -> Value {
    let formats = [
        vec!["wall".into(), "gpu".into(), "regex".into()],
        names::<Format>(),
    ]
    .concat();
    let metric = vec![
        ("name", text(), "The metric's name."),
        ("regex", text(), "A regex whose group is the figure."),
        ("unit", text(), "Its unit."),
        (
            "better",
            choice::<Better>(),
            "Its direction of improvement.",
        ),
    ];
    let mut keys = vec![
        ("name", text(), "The start of its results' ids."),
        (
            "build",
            command(),
            "Builds it on each side. It must work in a fresh checkout.",
        ),
        (
            "activate",
            command(),
            "Installs a side's code before that side runs.",
        ),
        (
            "command",
            command(),
            "Runs it. {output} is a new file for results, and {cases} picks cases.",
        ),
        (
            "kernel",
            kernel(),
            "A CUDA kernel to time, in place of a command.",
        ),
        (
            "env",
            map(text()),
            "Variables for its build and its command.",
        ),
        (
            "axes",
            map(of_type("array")),
            "Values to sweep. {NAME} in the command stands for each.",
        ),
        ("all_cases", list(text()), "What {cases} is in a whole run."),
        ("service", text(), "The service whose client it is."),
        (
            "warmup",
            at_least(0),
            "Runs of the command that do not count.",
        ),
        (
            "format",
            json!({ "enum": formats }),
            "How its results are read. By default that is recognised.",
        ),
        (
            "ranges",
            list(text()),
            "The NVTX ranges that gate, under format = \"gpu\".",
        ),
        (
            "metric",
            list(table(&["name"], metric)),
            "A figure to find in its output.",
        ),
        ("unit", text(), "The unit of figures that have none."),
        (
            "better",
            choice::<Better>(),
            "The direction of figures that have none.",
        ),
        (
            "include",
            list(text()),
            "Globs of further metrics that gate.",
        ),
        ("exclude", list(text()), "Globs of metrics that do not."),
        ("rename", map(text()), "New names for metrics."),
        (
            "keys",
            list(text()),
            "The columns or fields that name a result.",
        ),
        (
            "decimal",
            choice::<Decimal>(),
            "The decimal separator of a table.",
        ),
        ("timeout", duration(), "The limit for one process run."),
        ("build_timeout", duration(), "The limit for its build."),
        (
            "dropped",
            list(text()),
            "Globs of its results that a change removes on purpose.",
        ),
        (
            "tags",
            list(text()),
            "Words by which stages and --tag select it.",
        ),
        (
            "binaries",
            list(text()),
            "Globs of CUDA binaries to compare after a regression.",
        ),
        (
            "subtypes",
            list(text()),
            "Globs of the subtypes on which it runs.",
        ),
        (
            "optional",
            flag(),
            "Whether it is skipped where its GPUs are lacking.",
        ),
        (
            "gpus",
            either(json!({"const": "all"}), at_least(1)),
            "How many cards it runs on.",
        ),
        (
            "per_gpu",
            flag(),
            "Whether each card gets a process of its own.",
        ),
        (
            "shared_gpu",
            flag(),
            "Whether other processes may use the card.",
        ),
        (
            "visible_devices",
            choice::<VisibleDevices>(),
            "What CUDA_VISIBLE_DEVICES holds for its command.",
        ),
    ];
    keys.extend(inherited());
    table(&["name"], keys)
}

fn kernel() -> Value {
    let mut argument = vec![
        (
            "buffer",
            choice::<Element>(),
            "The type of a buffer's elements.",
        ),
        ("len", expression(), "How many there are."),
        ("fill", choice::<Fill>(), "Their initial values."),
        (
            "output",
            flag(),
            "Whether both sides of a pair must agree on it.",
        ),
        (
            "tolerance",
            of_type("number"),
            "The relative error by which they may differ.",
        ),
    ];
    argument.extend(
        ["i32", "u32", "i64", "u64", "f32", "f64"]
            .map(|name| (name, expression(), "A scalar of this type.")),
    );
    let shape = either(expression(), list(expression()));
    table(
        &[],
        vec![
            ("file", text(), "A .cu, .ptx or .cubin file."),
            ("entry", text(), "The kernel's name, such as gemm<128>."),
            ("builtin", text(), "A built-in kernel, in place of a file."),
            (
                "axes",
                map(list(expression())),
                "Values to sweep, which expressions may use.",
            ),
            (
                "grid",
                shape.clone(),
                "The blocks, in up to three dimensions.",
            ),
            ("block", shape, "The threads of a block."),
            ("shared", expression(), "Bytes of dynamic shared memory."),
            (
                "args",
                list(table(&[], argument)),
                "The kernel's arguments.",
            ),
            ("bytes", expression(), "The bytes that one launch moves."),
            ("flops", expression(), "Its floating-point operations."),
            (
                "math",
                choice::<Math>(),
                "The peak that flops is compared with.",
            ),
            ("defines", of_type("object"), "Macros for the compiler."),
            ("include", list(text()), "Folders of headers."),
            ("options", list(text()), "Arguments for the compiler."),
            (
                "arch",
                text(),
                "The target, such as sm_90a. The default is the card's own.",
            ),
            (
                "compiler",
                choice::<Compiler>(),
                "The default is NVRTC, and nvcc for a file that needs it.",
            ),
            (
                "cache",
                choice::<Cache>(),
                "The state of the L2 cache at each launch.",
            ),
            (
                "graph",
                flag(),
                "Whether to time a CUDA graph of many launches.",
            ),
            ("split", text(), "The axis to divide among several cards."),
        ],
    )
}

fn service() -> Value {
    table(
        &["name", "start"],
        vec![
            ("name", text(), "The name by which benchmarks refer to it."),
            (
                "start",
                command(),
                "Runs the server. {port} is a free port.",
            ),
            ("ready", text(), "A URL that answers once it is ready."),
            (
                "ready_log",
                text(),
                "A regex for the line that it prints then.",
            ),
            ("ready_timeout", duration(), "How long that may take."),
            ("reset", command(), "Clears its state before each run."),
            ("stop", command(), "Asks it to stop, before signals do."),
            ("env", map(text()), "Its variables."),
            (
                "visible_devices",
                choice::<VisibleDevices>(),
                "What CUDA_VISIBLE_DEVICES holds for it.",
            ),
        ],
    )
}

fn stage() -> Value {
    table(
        &["name", "runs_on"],
        vec![
            ("name", text(), "The stage's name."),
            ("runs_on", list(text()), "The labels of its runners."),
            ("gpu_type", text(), "The pool's name for its cards."),
            (
                "subtypes",
                list(text()),
                "Globs of the subtypes that its jobs may get.",
            ),
            (
                "tags",
                list(text()),
                "It runs the benchmarks with any of these.",
            ),
            (
                "shards",
                at_least(1),
                "The most jobs that share its benchmarks.",
            ),
            (
                "multi_gpu",
                flag(),
                "Whether its runners have several GPUs.",
            ),
            (
                "post_merge",
                flag(),
                "Whether it waits until a change is merged.",
            ),
            ("paired", flag(), "Whether it runs the base commit too."),
        ],
    )
}

fn rule() -> Value {
    table(
        &["match"],
        vec![
            ("match", text(), "A glob of results' ids."),
            ("metric", text(), "A glob of their metrics."),
            (
                "subtypes",
                list(text()),
                "Globs of the subtypes on which it holds.",
            ),
            ("threshold", percent(), "Their threshold."),
            (
                "unclear",
                choice::<OnUnclear>(),
                "Whether an unclear verdict of theirs fails.",
            ),
            ("quarantine", text(), "Why they are not judged for now."),
            ("until", json!({}), "The date on which the rule ends."),
        ],
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::schema::RawConfig;

    /// Puts an unknown key into each table of the schema, for the parser to list the keys that it knows.
    fn assert_same_keys(schema: &Value, nest: &dyn Fn(String) -> String) {
        if let Some(items) = schema.get("items") {
            assert_same_keys(items, &|inner| nest(format!("[{inner}]")));
        }
        if schema["additionalProperties"].is_object() {
            assert_same_keys(&schema["additionalProperties"], &|inner| {
                nest(format!("{{ any = {inner} }}"))
            });
        }
        let Some(properties) = schema["properties"].as_object() else {
            return;
        };
        let wrapped = format!("config = {}", nest("{ unknown = 1 }".into()));
        let error = toml::from_str::<std::collections::HashMap<String, RawConfig>>(&wrapped)
            .err()
            .unwrap();
        let known: BTreeSet<_> = error.message().split('`').skip(3).step_by(2).collect();
        assert_eq!(
            known,
            properties.keys().map(String::as_str).collect(),
            "{wrapped}"
        );
        for (name, schema) in properties {
            assert_same_keys(schema, &|inner| nest(format!("{{ {name} = {inner} }}")));
        }
    }

    #[test]
    fn every_table_has_the_keys_that_the_parser_takes() {
        assert_same_keys(&json_schema(), &|table| table);
    }
}
