//! `perf-gate build`.

use super::exit::{Error, Exit};
use super::flags;
use super::project::Project;
use super::{console, rules, signals};
use crate::measure;
use crate::model::text::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    rules: rules::Args,
    #[command(flatten)]
    project: flags::Args,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let mut project = Project::load(&args.project, false)?;
    if let Some(trusted) = args.rules.load(&project)? {
        crate::gate::adopt(&mut project.plan, &trusted.plan);
    }
    project.narrow()?;
    let benchmarks = project.selection.benchmarks(&project.plan);
    if benchmarks.is_empty() {
        return Err(Error::Broken(
            "no benchmark was selected; check --filter, --tag and --shard".into(),
        ));
    }
    signals::divert(&project.cancel);
    let failures = measure::build(
        &benchmarks,
        &project.plan.dir,
        project.logs().as_deref(),
        &project.cancel,
    );
    if let Some(signal) = project.cancel.signal() {
        return Ok(Exit::Signal(signal));
    }
    let failures = failures.map_err(Error::Broken)?;
    failures.iter().for_each(|failure| log::error!("{failure}"));
    console::print(&format!(
        "{} of {} ready to run.\n",
        benchmarks.len() - failures.len(),
        count(benchmarks.len(), "benchmark")
    ));
    Ok(if failures.is_empty() {
        Exit::Success
    } else {
        Exit::Broken
    })
}
