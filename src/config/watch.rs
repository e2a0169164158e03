//! The `[watch]` table.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Mistake;
use crate::plan::Command;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RawWatch {
    /// A shell line that installs {package} at {version}, after the build, in a checkout of perf-gate's own.
    #[schemars(with = "Option<String>")]
    pin: Option<Spanned<String>>,
}

impl RawWatch {
    pub fn pin(&self) -> Result<Option<Command>, Mistake> {
        let Some(line) = &self.pin else {
            return Ok(None);
        };
        let command = Command::Shell(line.get_ref().clone());
        if !(command.uses("package") && command.uses("version")) {
            return Err(Mistake::at(
                line,
                "`pin` needs both {package} and {version}",
            ));
        }
        Ok(Some(command))
    }
}
