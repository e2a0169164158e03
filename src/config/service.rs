//! The `[[service]]` tables.

use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Mistake;
use super::sides::{self, RawEnv};
use super::sweep::Point;
use super::values::{RawCommand, Span};
use crate::plan::command::{fill, placeholders};
use crate::plan::{Env, Readiness, Service, VisibleDevices};

/// A large model takes minutes to load, and more to compile and to capture its CUDA graphs.
const READY_TIMEOUT: Duration = Duration::from_secs(20 * 60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawService {
    /// The name by which benchmarks refer to it.
    #[schemars(with = "String")]
    name: Spanned<String>,
    /// Runs the server. {port} is a free port.
    start: RawCommand,
    /// A URL that answers once it is ready.
    ready: Option<String>,
    /// A regex for the line that it prints then.
    ready_log: Option<String>,
    /// How long that may take.
    ready_timeout: Option<Span>,
    /// Clears its state before each run.
    reset: Option<RawCommand>,
    /// Asks it to stop, before signals do.
    stop: Option<RawCommand>,
    /// Its variables.
    #[serde(default)]
    #[schemars(with = "Env")]
    env: RawEnv,
    /// What CUDA_VISIBLE_DEVICES holds for it.
    #[serde(default)]
    visible_devices: VisibleDevices,
}

/// Validates the services. Their axes are still placeholders.
pub fn validate(raw: Vec<RawService>) -> Result<Vec<Service>, Mistake> {
    let mut services: Vec<Service> = Vec::new();
    for raw in raw {
        let name = raw.name.get_ref();
        let mistake = |cause: &str| Mistake::at(&raw.name, format!("service `{name}` {cause}"));
        if services.iter().any(|other| other.name == *name) {
            return Err(mistake("has the name of an earlier one"));
        }
        let ready = match (raw.ready, raw.ready_log) {
            (Some(url), None) if url.starts_with("http://") => Readiness::Url(url),
            (Some(_), None) => {
                return Err(mistake(
                    "needs an http:// URL in `ready`; for any other server, use `ready_log`",
                ));
            }
            (None, Some(regex)) => Readiness::LogLine(
                Regex::new(&regex)
                    .map_err(|error| mistake(&format!("has a bad `ready_log`: {error}")))?,
            ),
            _ => return Err(mistake("needs either `ready` or `ready_log`, and not both")),
        };
        services.push(Service {
            name: name.clone(),
            start: raw.start.0,
            ready,
            ready_timeout: raw.ready_timeout.map_or(READY_TIMEOUT, Into::into),
            reset: raw.reset.map(|command| command.0),
            stop: raw.stop.map(|command| command.0),
            env: sides::env(raw.env)?,
            visible_devices: raw.visible_devices,
        });
    }
    Ok(services)
}

/// Whether a service has the placeholder of this name in any of its keys.
pub fn uses(service: &Service, name: &str) -> bool {
    let mut texts = Vec::from_iter(service.env.values().map(ToString::to_string));
    if let Readiness::Url(url) = &service.ready {
        texts.push(url.clone());
    }
    let mut commands = [&service.start]
        .into_iter()
        .chain(&service.reset)
        .chain(&service.stop);
    let mut in_texts = texts.iter().flat_map(|text| placeholders(text));
    commands.any(|command| command.uses(name)) || in_texts.any(|(_, found)| found == name)
}

/// A service as one point of a sweep needs it. Points that differ only on other axes get equal ones.
pub fn at(service: &Service, point: &Point) -> Service {
    let mut point = point.clone();
    point.0.retain(|axis, _| uses(service, axis));
    let fill_text = |text: &str| fill(text, |_, name| point.0.get(name).cloned());
    let mut env = service.env.clone();
    for value in env.values_mut() {
        for (axis, text) in &point.0 {
            *value = value.with(axis, text);
        }
    }
    Service {
        name: point.under(&service.name),
        start: point.fill(&service.start),
        ready: match &service.ready {
            Readiness::Url(url) => Readiness::Url(fill_text(url)),
            line => line.clone(),
        },
        ready_timeout: service.ready_timeout,
        reset: service.reset.as_ref().map(|command| point.fill(command)),
        stop: service.stop.as_ref().map(|command| point.fill(command)),
        env,
        visible_devices: service.visible_devices,
    }
}
