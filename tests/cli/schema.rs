//! `perf-gate schema`, against a validator.

use crate::sandbox::Sandbox;

/// The validator's objection to a config, if it has one.
pub fn objection(config: &str) -> Option<String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler
        .add_resource("schema.json", Sandbox::new().run("schema").exits(0).json())
        .unwrap();
    let schema = compiler.compile("schema.json", &mut schemas).unwrap();
    let config = serde_json::to_value(config.parse::<toml::Table>().unwrap()).unwrap();
    schemas
        .validate(&config, schema)
        .err()
        .map(|error| format!("{error:#}"))
}

#[test]
fn every_config_in_the_repository_and_the_manual_is_valid() {
    let is_ours = |entry: &walkdir::DirEntry| {
        !["target", "gpu-bundle", ".git", ".venv"]
            .iter()
            .any(|name| entry.file_name() == *name)
    };
    let files = walkdir::WalkDir::new(env!("CARGO_MANIFEST_DIR"))
        .into_iter()
        .filter_entry(is_ours)
        .flatten();
    let files = files.filter(|file| {
        ["perf-gate.toml", "starter.toml"]
            .iter()
            .any(|name| file.file_name() == *name)
    });
    let configs: Vec<_> = files
        .map(|file| std::fs::read_to_string(file.path()).unwrap())
        .collect();
    assert!(configs.len() >= 9);
    for config in configs.into_iter().chain(crate::manual::blocks("toml")) {
        assert_eq!(objection(&config), None, "{config}");
    }
}

#[test]
fn mistakes_are_refused() {
    for config in [
        "treshold = '5%'",
        "threshold = 5",
        "clocks.mode = 'locked'",
        "[[benchmark]]\ncommand = 'true'",
    ] {
        assert!(objection(config).is_some(), "{config}");
    }
}
