//! The worker's handling of one benchmark: it loads each launch on one side or both, and times it.

use indexmap::IndexMap;

use super::card::{Card, Operation, Work};
use super::compile::Compiled;
use super::timer::{Lane, each, time};
use super::{Fault, HEAD, Job, Reply, Task, Timing, load, outputs, reference};
use crate::model::{Compiler, Details, DifferentOutput};
use crate::plan::{Kernel, KernelSource, Launch};
use crate::stats::median;

/// A head that takes less than this share of the base's time could come out as improved.
const FASTER: f64 = 0.995;

/// One side's launch at one point on the axes.
#[derive(Clone, Copy)]
struct Version<'a> {
    /// Its place among the job's checkouts.
    side: usize,
    kernel: &'a Kernel,
    launch: &'a Launch,
}

/// Times all launches of a task. The sides' launches at the same point on the axes are timed together.
pub fn run(task: &Task, cards: &mut [Card], job: &Job) -> Reply {
    let mut points: IndexMap<&str, Vec<Version>> = IndexMap::new();
    for (side, kernel) in task.kernels.iter().enumerate() {
        for launch in &kernel.launches {
            points.entry(&launch.label).or_default().push(Version {
                side,
                kernel,
                launch,
            });
        }
    }
    let mut by_side = vec![Vec::new(); task.kernels.len()];
    for mut versions in points.into_values() {
        let id = versions[0].launch.id_under(&versions[0].kernel.entry);
        if job.base_leads {
            versions.reverse();
        }
        let timings = run_point(&versions, task, cards, job).map_err(|fault| match fault {
            Fault::Kernel(cause) => Fault::Kernel(format!("{id}: {cause}")),
            Fault::WrongOutput(cause) => Fault::WrongOutput(format!("{id}: {cause}")),
            runners => runners,
        })?;
        for (version, timing) in versions.iter().zip(timings) {
            by_side[version.side].push(timing);
        }
    }
    Ok(by_side)
}

fn run_point(
    versions: &[Version],
    task: &Task,
    cards: &mut [Card],
    job: &Job,
) -> Result<Vec<Timing>, Fault> {
    let images = images(versions, &cards[0], job)?;
    // All modules are loaded before any buffer is allocated, since a module's size moves the buffers.
    let mut loaded = each(cards, |card| {
        let load = |(version, image): (&Version, &Option<Compiled>)| {
            load::operation(version.kernel, version.launch, card, image.as_ref())
        };
        versions
            .iter()
            .zip(&images)
            .map(load)
            .collect::<Result<Vec<_>, _>>()
    })?;

    let shares_buffers = matches!(versions, [first, second] if can_share_buffers(first, second));
    let mut warnings = Vec::new();
    let mut timings = Vec::new();
    for group in versions.chunks(if shares_buffers { 2 } else { 1 }) {
        let mut lanes: Vec<Lane> = Vec::new();
        for (card, operations) in cards.iter_mut().zip(&mut loaded) {
            let works = bind(card, group, operations.drain(..group.len()))?;
            lanes.push((card, works));
        }
        if task.compares_outputs && shares_buffers {
            warnings = compare_outputs(group, &mut lanes[0])?;
        }
        let Kernel { cache, graph, .. } = *group[0].kernel;
        for (index, mut timing) in time(&mut lanes, cache, graph)?.into_iter().enumerate() {
            timing.label = group[index].launch.label.clone();
            timing.details.shares_buffers = shares_buffers;
            add_peaks(
                &mut timing.details,
                &group[index],
                &lanes[0].1[index],
                &lanes,
            );
            timings.push(timing);
        }
        if shares_buffers {
            compare_unnamed_outputs(task, group, &mut timings, &mut lanes[0])?;
        }
    }

    for ((version, image), timing) in versions.iter().zip(images).zip(&mut timings) {
        timing.details.compiler = image.as_ref().and_then(|it| it.compiler);
        timing.warnings.extend(image.and_then(|it| it.warning));
        if version.side == HEAD {
            timing.warnings.append(&mut warnings);
            if task.compares_outputs
                && versions.len() == 2
                && !shares_buffers
                && !version.launch.outputs.is_empty()
            {
                let warning = "its output was not compared with the base's, since their buffers, `cache` or `graph` differ";
                timing.warnings.push(warning.into());
            }
        }
    }
    Ok(timings)
}

/// Each version's module. If one side needs nvcc, both get it, so that only their sources differ.
fn images(versions: &[Version], card: &Card, job: &Job) -> Result<Vec<Option<Compiled>>, Fault> {
    let image = |version: &Version, compiler| {
        load::image(
            version.kernel,
            version.launch,
            card,
            &job.checkouts[version.side],
            compiler,
            &job.cache,
        )
    };
    let mut images = versions
        .iter()
        .map(|it| image(it, None))
        .collect::<Result<Vec<_>, _>>()?;
    let is_by = |image: &Option<Compiled>, compiler| {
        image
            .as_ref()
            .is_some_and(|it| it.compiler == Some(compiler))
    };
    if images.iter().any(|it| is_by(it, Compiler::Nvcc)) {
        for (version, compiled) in versions.iter().zip(&mut images) {
            if is_by(compiled, Compiler::Nvrtc) {
                *compiled = image(version, Some(Compiler::Nvcc))?;
            }
        }
    }
    Ok(images)
}

fn can_share_buffers(first: &Version, second: &Version) -> bool {
    let method = |version: &Version| (version.kernel.cache, version.kernel.graph);
    first.launch.buffers().eq(second.launch.buffers()) && method(first) == method(second)
}

/// Gives these versions one set of buffers on a card.
fn bind(
    card: &Card,
    versions: &[Version],
    operations: impl Iterator<Item = Operation>,
) -> Result<Vec<Work>, Fault> {
    card.context.bind_to_thread()?;
    let mut works: Vec<Work> = Vec::new();
    for (version, operation) in versions.iter().zip(operations) {
        works.push(card.bind(operation, version.launch, works.first())?);
    }
    // The check needs fresh buffers, and both sides have the same built-ins.
    if let Some(index) = versions
        .iter()
        .position(|it| it.kernel.source == KernelSource::Builtin)
    {
        reference::check(&versions[index].kernel.entry, card, &mut works[index])?;
    }
    Ok(works)
}

/// Compares the outputs of two versions that share their buffers, and gives the warnings.
fn compare_outputs(versions: &[Version], (card, works): &mut Lane) -> Result<Vec<String>, Fault> {
    let head = usize::from(versions[0].side != HEAD);
    let [ours, theirs] = works
        .get_disjoint_mut([head, 1 - head])
        .expect("there are two sides");
    card.context.bind_to_thread()?;
    match outputs::compare(card, versions[head].launch, ours, theirs) {
        Err(Fault::WrongOutput(_)) if versions[0].launch.args != versions[1].launch.args => {
            Ok(vec!["its output differs from the base's, but so do its scalar arguments; check that it still does the same work".into()])
        }
        other => other,
    }
}

/// Compares what two versions write, where the config names no output and the head may have got faster.
fn compare_unnamed_outputs(
    task: &Task,
    versions: &[Version],
    timings: &mut [Timing],
    (card, works): &mut Lane,
) -> Result<(), Fault> {
    let head = usize::from(versions[0].side != HEAD);
    let Version { kernel, launch, .. } = versions[head];
    let is_faster = median(&timings[head].samples) < FASTER * median(&timings[1 - head].samples);
    let is_wanted = task
        .outputs
        .map_or(is_faster, |it| it && task.compares_outputs);
    if !is_wanted || kernel.source == KernelSource::Builtin || !launch.outputs.is_empty() {
        return Ok(());
    }
    let [ours, theirs] = works
        .get_disjoint_mut([head, 1 - head])
        .expect("there are two sides");
    card.context.bind_to_thread()?;
    timings[head].different_output =
        outputs::compare_all(card, task.tolerance, ours, theirs)?.map(|cause| DifferentOutput {
            cause,
            fails_at_any_speed: task.outputs == Some(true),
        });
    Ok(())
}

/// Adds the work that all cards do in a sample, and the most that they could do.
fn add_peaks(details: &mut Details, version: &Version, work: &Work, lanes: &[Lane]) {
    let (card, launch) = (&lanes[0].0, version.launch);
    let in_all = |each: Option<f64>| each.map(|each| each * lanes.len() as f64);
    details.bytes = in_all(launch.bytes);
    details.flops = in_all(launch.flops);
    if launch.bytes.is_some() && matches!(work.operation, Operation::Kernel(_)) {
        details.peak_bytes_per_second = in_all(card.peak_bandwidth());
    }
    if launch.flops.is_some() {
        details.peak_flops_per_second = in_all(card.peak_flops(version.kernel.math));
    }
}
