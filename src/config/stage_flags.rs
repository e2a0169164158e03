//! The flags that choose among a config's stages. `matrix`, `merge` and the bot's `run` share them.

use crate::model::Subtype;
use crate::plan::Pipeline;

#[derive(Debug, Clone, Default, PartialEq, Eq, clap::Args)]
pub struct StageFlags {
    /// Only these stages
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trimmed)]
    stage_list: Vec<String>,
    /// Only the stages of these GPU types
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    gpu_type: Vec<Subtype>,
    /// Only the benchmarks with these tags
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trimmed)]
    test_backend: Vec<String>,
    /// Only the multi-GPU stages
    #[arg(long, conflicts_with = "disable_multi_gpu_test")]
    only_multi_gpu_test: bool,
    /// No multi-GPU stage
    #[arg(long, conflicts_with = "add_multi_gpu_test")]
    disable_multi_gpu_test: bool,
    /// Also the multi-GPU stages that wait for the merge
    #[arg(long)]
    add_multi_gpu_test: bool,
    /// Also every stage that waits for the merge
    #[arg(long)]
    pub post_merge: bool,
    /// Also these stages
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trimmed)]
    extra_stage: Vec<String>,
}

fn trimmed(name: &str) -> Result<String, &'static str> {
    match name.trim() {
        "" => Err("a name is empty"),
        name => Ok(name.into()),
    }
}

impl StageFlags {
    /// The choice of stages that these flags make.
    pub fn pipeline(&self) -> Pipeline {
        let flags = self.clone();
        Pipeline {
            stage_list: flags.stage_list,
            gpu_type: flags.gpu_type,
            test_backend: flags.test_backend,
            only_multi_gpu_test: flags.only_multi_gpu_test,
            disable_multi_gpu_test: flags.disable_multi_gpu_test,
            add_multi_gpu_test: flags.add_multi_gpu_test,
            post_merge: flags.post_merge,
            extra_stage: flags.extra_stage,
        }
    }
}
