//! Some benchmarks on one pool of runners.

use schemars::JsonSchema;
use serde::Deserialize;

use super::SubtypeGlobs;
use crate::model::{PciTable, Subtype};

/// One `[[stage]]`: some benchmarks on one pool of runners.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Unique, and safe in an artifact's name.
    pub name: String,
    /// The labels of its runners.
    pub runs_on: Vec<String>,
    /// The pool's name for its cards. Baselines follow the card that a job really gets.
    pub gpu_type: Option<Subtype>,
    /// The subtypes that its jobs may get. On any other, a job measures nothing and is unfit.
    #[serde(default)]
    pub subtypes: SubtypeGlobs,
    /// The stage runs the benchmarks that have any of these tags, or all of them if the list is
    /// empty.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The most jobs that share its benchmarks.
    pub shards: Option<std::num::NonZeroU32>,
    /// Whether its runners have several GPUs.
    #[serde(default)]
    pub multi_gpu: bool,
    /// Whether it waits until a change is merged.
    #[serde(default)]
    pub post_merge: bool,
    /// Whether it runs the base commit too; it does by default.
    pub paired: Option<bool>,
}

impl Stage {
    /// Why a job of this stage must not run on this subtype, if it must not.
    pub fn objection_to(&self, subtype: &Subtype) -> Option<String> {
        if self.subtypes.admit(Some(subtype)) {
            return None;
        }
        Some(format!(
            "stage {} is for {}, but this job got {subtype}; check the runner's labels",
            self.name, self.subtypes
        ))
    }

    /// A warning if `gpu_type` names a product that this subtype is not.
    pub fn warning_for(&self, subtype: &Subtype) -> Option<String> {
        let gpu_type = self.gpu_type.as_ref()?;
        if self.subtypes.is_set() || !PciTable::builtin().names_another(gpu_type, subtype) {
            return None;
        }
        Some(format!(
            "stage {} has the gpu_type {gpu_type}, but this job got {subtype}; `subtypes` on the stage would refuse such a card",
            self.name
        ))
    }
}
