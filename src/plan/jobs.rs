//! The choice among stages, and the jobs that they make.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Plan, Selection, Stage, shard_work};
use crate::model::text::unknown;
use crate::model::{Invalid, Shard, Subtype};

/// One shard of one stage. Its serde form is a row of the job matrix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The stage's name.
    pub stage: String,
    /// Which part of it.
    pub shard: Shard,
    /// The labels of its runner.
    pub runs_on: Vec<String>,
    /// The pool's name for its cards.
    pub gpu_type: Option<Subtype>,
    /// Whether it runs the base commit too.
    pub paired: bool,
    /// The name under which its report is uploaded.
    pub artifact: String,
}

impl Job {
    /// The name prefix of every artifact that holds a report.
    pub const ARTIFACT_PREFIX: &str = "perf-gate-";
    /// The most that GitHub takes in one matrix.
    const MOST: usize = 256;

    /// Whether an artifact is of this job's stage, however that was split.
    pub fn shares_stage_with(&self, artifact: &str) -> bool {
        let stem = |name| str::rsplitn(name, 4, '-').last();
        stem(artifact) == stem(&self.artifact)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.shard {
            Shard::WHOLE => write!(f, "stage {}", self.stage),
            shard => write!(f, "shard {shard} of stage {}", self.stage),
        }
    }
}

/// Which stages to run. By default these are all but the post-merge ones.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pipeline {
    /// Only these stages.
    pub stage_list: Vec<String>,
    /// Only the stages of these GPU types.
    pub gpu_type: Vec<Subtype>,
    /// Only the benchmarks with these tags.
    pub test_backend: Vec<String>,
    /// Only the multi-GPU stages.
    pub only_multi_gpu_test: bool,
    /// No multi-GPU stage.
    pub disable_multi_gpu_test: bool,
    /// Also the multi-GPU stages that wait for the merge.
    pub add_multi_gpu_test: bool,
    /// Also every stage that waits for the merge.
    pub post_merge: bool,
    /// Also these stages.
    pub extra_stage: Vec<String>,
}

impl Pipeline {
    /// The jobs, in the config's order. Never empty.
    pub fn jobs(&self, plan: &Plan) -> Result<Vec<Job>, Invalid> {
        self.check_names(plan)?;
        let mut jobs = Vec::new();
        for stage in plan.stages.iter().filter(|stage| self.includes(stage)) {
            let selection = Selection::new(Vec::new(), self.test_backend.clone())?.within(stage);
            // A shard with nothing to run would only wait for a runner.
            let benchmarks = selection.benchmarks(plan);
            let mut count = stage.shards.map_or(1, u32::from);
            // Only a pair can judge a part of a command's cases without running all of them.
            if stage.paired == Some(false) || !benchmarks.iter().any(|it| it.traits.can_narrow) {
                count = count.min(shard_work::units(&benchmarks).len() as u32);
            }
            jobs.extend(Shard::all(count).map(|shard| Job {
                stage: stage.name.clone(),
                shard,
                runs_on: stage.runs_on.clone(),
                gpu_type: stage.gpu_type.clone(),
                paired: stage.paired.unwrap_or(true),
                artifact: format!(
                    "{}{}-{}-of-{count}",
                    Job::ARTIFACT_PREFIX,
                    stage.name,
                    shard.index
                ),
            }));
        }
        match jobs.len() {
            0 => Err(Invalid(
                "that choice leaves no stage with a benchmark to run".into(),
            )),
            1..=Job::MOST => Ok(jobs),
            many => Err(Invalid(format!(
                "that is {many} jobs, and a matrix holds {}",
                Job::MOST
            ))),
        }
    }

    fn includes(&self, stage: &Stage) -> bool {
        let multi_asked = stage.multi_gpu && (self.add_multi_gpu_test || self.only_multi_gpu_test);
        let wanted = match self.stage_list.as_slice() {
            [] => !stage.post_merge || self.post_merge || multi_asked,
            names => names.contains(&stage.name),
        };
        let of_type = self.gpu_type.is_empty()
            || stage
                .gpu_type
                .as_ref()
                .is_some_and(|own| self.gpu_type.contains(own));
        let barred = if stage.multi_gpu {
            self.disable_multi_gpu_test
        } else {
            self.only_multi_gpu_test
        };
        (wanted && of_type && !barred) || self.extra_stage.contains(&stage.name)
    }

    fn check_names(&self, plan: &Plan) -> Result<(), Invalid> {
        if plan.stages.is_empty() {
            return Err(Invalid(
                "the config has no [[stage]]; add one for each pool of runners".into(),
            ));
        }
        self.stage_list
            .iter()
            .chain(&self.extra_stage)
            .try_for_each(|name| plan.stage(name).map(drop))?;
        let types = plan
            .stages
            .iter()
            .filter_map(|stage| stage.gpu_type.as_ref());
        if let Some(stray) = self
            .gpu_type
            .iter()
            .find(|typed| !types.clone().any(|known| known == *typed))
        {
            return Err(Invalid(unknown(
                "GPU type",
                stray.as_str(),
                types.map(Subtype::as_str),
            )));
        }
        let tags = plan
            .benchmarks
            .iter()
            .flat_map(|benchmark| &benchmark.tags)
            .map(String::as_str);
        match self
            .test_backend
            .iter()
            .find(|typed| !tags.clone().any(|known| known == *typed))
        {
            Some(stray) => Err(Invalid(unknown("tag", stray, tags))),
            None => Ok(()),
        }
    }
}

impl Plan {
    /// How many jobs judge a change along with the one for this stage and shard, that one included.
    pub fn jobs_beside(&self, stage: Option<&str>, shard: Option<Shard>) -> usize {
        let shards = shard.map_or(1, |shard| shard.count as usize);
        let Some(stage) = stage else { return shards };
        let usual = Pipeline::default().jobs(self).unwrap_or_default();
        shards + usual.iter().filter(|job| job.stage != stage).count()
    }
}
