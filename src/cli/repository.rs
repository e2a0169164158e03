//! The flags that `publish` and `bot` share.

use std::path::{Component, Path, PathBuf};

use super::inputs::Inputs;
use crate::bot::BotContext;
use crate::session::Error;
use crate::{config, github};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The config, from the repository's top
    #[arg(long, value_name = "FILE", env = "PERF_GATE_CONFIG", default_value = config::FILE_NAME, value_parser = inner_path)]
    config: PathBuf,
    /// The folder of baselines, from the repository's top [default: baselines, beside the config]
    #[arg(long, value_name = "DIR", value_parser = inner_path)]
    baselines: Option<PathBuf>,
    #[command(flatten)]
    settings: github::Settings,
}

fn inner_path(text: &str) -> Result<PathBuf, &'static str> {
    let parts = Path::new(text)
        .components()
        .filter(|part| *part != Component::CurDir);
    let inner = parts
        .clone()
        .all(|part| matches!(part, Component::Normal(_)));
    inner
        .then(|| parts.collect())
        .ok_or("give a path within the repository")
}

impl Args {
    /// The event, and the project's files. They are read from GitHub, but may be checked out here too.
    pub fn inputs(&self) -> Inputs {
        let inputs =
            Inputs::beside(Some(&self.config)).files(std::env::var_os("GITHUB_EVENT_PATH"));
        match &self.baselines {
            Some(dir) => inputs.baselines(dir),
            None => inputs,
        }
    }

    pub fn connect(&self) -> Result<BotContext, Error> {
        let beside_config = self.config.with_file_name("baselines");
        let baselines = self.baselines.clone().unwrap_or(beside_config);
        BotContext::connect(&self.settings, self.config.clone(), baselines)
    }
}
