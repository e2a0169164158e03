//! The `[benchmark.kernel]` table, expanded into one launch for each point on its axes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Mistake;
use super::expression::{Expression, Point, evaluate, is_axis_name, whole};
use super::kernel_arguments::{RawArgument, argument, outputs};
use crate::model::Compiler;
use crate::model::text::unknown;
use crate::plan::{Cache, Compilation, Gpus, Kernel, KernelSource, Launch, Math};

/// More launches than this would take hours to measure, so they are treated as a mistake.
pub const MAX_LAUNCHES: usize = 10_000;

/// Under `gpus = "all"`, an axis can be split between up to this many cards.
const MAX_PARTS: usize = 16;

type Axes = BTreeMap<String, Vec<Value>>;

/// An expression, or one for each dimension.
#[derive(JsonSchema)]
#[schemars(with = "serde_json::Value", extend("type" = ["number", "string", "array"]))]
struct Shape;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawKernel {
    /// A .cu, .ptx or .cubin file.
    file: Option<PathBuf>,
    /// A built-in kernel, in place of a file.
    builtin: Option<String>,
    /// The kernel's name, such as gemm<128>.
    entry: Option<String>,
    /// Values to sweep, which expressions may use.
    #[schemars(with = "Option<BTreeMap<String, Vec<Expression>>>")]
    axes: Option<Spanned<Axes>>,
    /// The blocks, in up to three dimensions.
    #[schemars(with = "Option<Shape>")]
    grid: Option<Spanned<Value>>,
    /// The threads of a block.
    #[schemars(with = "Option<Shape>")]
    block: Option<Spanned<Value>>,
    /// The kernel's arguments.
    #[schemars(with = "Option<Vec<RawArgument>>")]
    args: Option<Vec<Spanned<RawArgument>>>,
    /// The bytes that one launch moves.
    #[schemars(with = "Option<Expression>")]
    bytes: Option<Spanned<Value>>,
    /// Its floating-point operations.
    #[schemars(with = "Option<Expression>")]
    flops: Option<Spanned<Value>>,
    /// The peak that flops is compared with.
    math: Option<Math>,
    /// Bytes of dynamic shared memory.
    #[schemars(with = "Option<Expression>")]
    shared: Option<Spanned<Value>>,
    /// Macros for the compiler.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    defines: BTreeMap<String, Value>,
    /// Folders of headers.
    #[serde(default)]
    include: Vec<PathBuf>,
    /// Arguments for the compiler.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    options: Vec<Spanned<String>>,
    /// The target, such as sm_90a. The default is the card's own.
    #[schemars(with = "Option<String>")]
    arch: Option<Spanned<String>>,
    /// The default is NVRTC, and nvcc for a file that needs it.
    compiler: Option<Compiler>,
    /// The state of the L2 cache at each launch.
    cache: Option<Cache>,
    /// Whether to time a CUDA graph of many launches.
    #[serde(default)]
    graph: bool,
    /// The axis to divide among several cards.
    split: Option<String>,
}

impl RawKernel {
    /// The values of each axis that the user gives.
    pub fn axis_values(&self) -> impl Iterator<Item = &Vec<Value>> {
        self.axes.iter().flat_map(|axes| axes.get_ref().values())
    }
}

/// Validates a kernel and evaluates its expressions.
pub fn expand(raw: Spanned<RawKernel>, gpus: Option<Gpus>) -> Result<Kernel, Mistake> {
    let span = raw.span();
    let mut raw = raw.into_inner();
    let mistake = |cause: String| Mistake(span.clone(), cause);
    match (raw.file.take(), raw.builtin.take()) {
        (Some(file), None) => {
            let source = match file.extension().and_then(|extension| extension.to_str()) {
                Some("cu") => KernelSource::Cuda(file),
                Some("ptx" | "cubin") => KernelSource::Module(file),
                _ => {
                    return Err(mistake(format!(
                        "{} is not a .cu, .ptx or .cubin file",
                        file.display()
                    )));
                }
            };
            kernel(source, raw, gpus, &mistake)
        }
        (None, Some(name)) => {
            let raw = builtin(&name, raw).map_err(mistake)?;
            // Most of its spans point into the table of built-ins, not into the user's file.
            kernel(KernelSource::Builtin, raw, gpus, &mistake)
                .map_err(|Mistake(_, cause)| mistake(cause))
        }
        _ => Err(mistake("a kernel needs either `file` or `builtin`".into())),
    }
}

/// Merges the user's settings over a built-in's defaults. Its arguments cannot be changed, since
/// its code relies on them.
fn builtin(name: &str, user: RawKernel) -> Result<RawKernel, String> {
    let mut all: BTreeMap<String, RawKernel> =
        toml::from_str(include_str!("../../kernels/builtins.toml"))
            .expect("a test expands every built-in");
    let Some(own) = all.remove(name) else {
        return Err(unknown("built-in", name, all.keys().map(String::as_str)));
    };
    if user.entry.as_ref().is_some_and(|entry| entry != name) || user.args.is_some() {
        return Err(format!(
            "the built-in `{name}` has its own `entry` and `args`"
        ));
    }
    Ok(RawKernel {
        entry: Some(name.into()),
        axes: user.axes.or(own.axes),
        grid: user.grid.or(own.grid),
        block: user.block.or(own.block),
        bytes: user.bytes.or(own.bytes),
        flops: user.flops.or(own.flops),
        shared: user.shared,
        defines: user.defines,
        include: user.include,
        options: user.options,
        arch: user.arch,
        compiler: user.compiler,
        cache: if user.graph {
            user.cache
        } else {
            user.cache.or(own.cache)
        },
        graph: user.graph,
        split: user.split,
        ..own
    })
}

fn kernel(
    source: KernelSource,
    raw: RawKernel,
    gpus: Option<Gpus>,
    mistake: &dyn Fn(String) -> Mistake,
) -> Result<Kernel, Mistake> {
    let needs = |key: &str| mistake(format!("the kernel needs `{key}`"));
    let shape = (
        raw.grid.as_ref().ok_or_else(|| needs("grid"))?,
        raw.block.as_ref().ok_or_else(|| needs("block"))?,
    );
    let entry = raw
        .entry
        .clone()
        .filter(|name| !name.is_empty() && !name.contains('\0'))
        .ok_or_else(|| needs("entry"))?;
    let compilation = compilation(&raw)?;
    let has_compiler_settings = !raw.defines.is_empty() || compilation != Compilation::default();
    if has_compiler_settings && !matches!(source, KernelSource::Cuda(_)) {
        return Err(mistake(
            "`defines`, `include`, `options`, `arch` and `compiler` are for a .cu file".into(),
        ));
    } else if raw.graph && raw.cache == Some(Cache::Cold) {
        return Err(mistake(
            "the launches of a `graph` follow each other, so its cache is hot".into(),
        ));
    }
    let points = match &raw.axes {
        Some(axes) => points(axes.get_ref()).map_err(|cause| Mistake::at(axes, cause))?,
        None => vec![Point::new()],
    };
    let launches = points
        .iter()
        .map(|point| launch(&raw, shape, &label(point), point))
        .collect::<Result<_, _>>()?;

    let part = |axis: &str, cards: usize, point: &Point| {
        let mut share = point.clone();
        let label = label(point);
        match share.get_mut(axis) {
            Some(value) if *value % cards as f64 == 0.0 => *value /= cards as f64,
            _ => {
                return Err(format!(
                    "`{axis}` cannot be split evenly between {cards} cards (at {label})"
                ));
            }
        }
        launch(&raw, shape, &label, &share).map_err(|Mistake(_, cause)| cause)
    };
    let parts = |axis, cards| {
        points
            .iter()
            .map(|point| part(axis, cards, point))
            .collect::<Result<Vec<_>, _>>()
    };
    let parts = match (raw.split.as_deref(), gpus) {
        (None, _) => BTreeMap::new(),
        (Some(axis), _) if !points[0].contains_key(axis) => {
            return Err(mistake(unknown("axis", axis, points[0].keys().copied())));
        }
        (Some(_), None) => return Err(mistake("`split` needs `gpus` on its benchmark".into())),
        (Some(axis), Some(Gpus::Exactly(cards))) => {
            [(cards, Ok(parts(axis, cards).map_err(mistake)?))].into()
        }
        (Some(axis), Some(Gpus::All)) => (1..=MAX_PARTS)
            .map(|cards| (cards, parts(axis, cards)))
            .collect(),
    };
    let cache = raw
        .cache
        .unwrap_or(if raw.graph { Cache::Hot } else { Cache::Cold });
    Ok(Kernel {
        source,
        entry,
        cache,
        graph: raw.graph,
        math: raw.math.unwrap_or_default(),
        compilation,
        launches,
        parts,
    })
}

fn compilation(raw: &RawKernel) -> Result<Compilation, Mistake> {
    static ARCH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^(sm|compute)_[0-9]{2,3}[af]?$").expect("a valid regex"));
    const TARGET_OPTIONS: [&str; 6] = [
        "-arch",
        "--gpu-architecture",
        "-gencode",
        "--generate-code",
        "-code",
        "--gpu-code",
    ];
    if let Some(arch) = &raw.arch
        && !ARCH.is_match(arch.get_ref())
    {
        let cause = format!(
            "{:?} is not an architecture such as sm_90a or compute_80",
            arch.get_ref()
        );
        return Err(Mistake::at(arch, cause));
    }
    for option in &raw.options {
        let name = option
            .get_ref()
            .split(['=', ' '])
            .next()
            .unwrap_or_default();
        if TARGET_OPTIONS.contains(&name) {
            let cause = format!(
                "`{name}` cannot be an option; leave it out to compile for the card, or set `arch`"
            );
            return Err(Mistake::at(option, cause));
        }
        if name.is_empty() || option.get_ref().contains('\0') {
            return Err(Mistake::at(
                option,
                "an option is one argument of the compiler, such as \"--use_fast_math\"",
            ));
        }
    }
    Ok(Compilation {
        include: raw.include.clone(),
        options: raw.options.iter().map(|it| it.get_ref().clone()).collect(),
        arch: raw.arch.as_ref().map(|it| it.get_ref().clone()),
        compiler: raw.compiler,
    })
}

fn label(point: &Point) -> String {
    point
        .iter()
        .map(|(axis, value)| format!("{axis}={value}"))
        .collect::<Vec<_>>()
        .join(",")
}

fn launch(
    raw: &RawKernel,
    (grid, block): (&Spanned<Value>, &Spanned<Value>),
    label: &str,
    point: &Point,
) -> Result<Launch, Mistake> {
    let count = |value: &Option<Spanned<Value>>, least, most| {
        value
            .as_ref()
            .map(|value| placed(value, label, |value| whole(value, point, least, most)))
            .transpose()
    };
    // A value that is not an expression over the axes, such as a type name, goes to the compiler
    // unchanged.
    let define = |(name, value): (&String, &Value)| match (value, evaluate(value, point)) {
        (Value::String(text), Ok(number)) if point.keys().any(|axis| text.contains(axis)) => {
            format!("{name}={number}")
        }
        (Value::String(text), _) => format!("{name}={text}"),
        (other, _) => format!("{name}={other}"),
    };
    Ok(Launch {
        label: label.into(),
        grid: placed(grid, label, |grid| dimensions(grid, point))?,
        block: placed(block, label, |block| dimensions(block, point))?,
        args: raw
            .args
            .iter()
            .flatten()
            .map(|arg| placed(arg, label, |arg| argument(arg, point)))
            .collect::<Result<_, _>>()?,
        bytes: count(&raw.bytes, 1.0, 1e18)?,
        flops: count(&raw.flops, 1.0, 1e21)?,
        shared_bytes: count(&raw.shared, 0.0, i32::MAX.into())?.map_or(0, |bytes| bytes as u32),
        defines: raw.defines.iter().map(define).collect(),
        outputs: outputs(raw.args.as_deref().unwrap_or_default())?,
    })
}

/// Evaluates a setting. An error gets the setting's place in the file and the point on the axes.
fn placed<T, U>(
    value: &Spanned<T>,
    label: &str,
    f: impl Fn(&T) -> Result<U, String>,
) -> Result<U, Mistake> {
    f(value.get_ref()).map_err(|cause| {
        Mistake::at(
            value,
            if label.is_empty() {
                cause
            } else {
                format!("{cause} (at {label})")
            },
        )
    })
}

fn points(axes: &Axes) -> Result<Vec<Point<'_>>, String> {
    let mut points = vec![Point::new()];
    for (name, values) in axes {
        if !is_axis_name(name) {
            return Err(format!(
                "`{name}` cannot name an axis; use letters, digits and `_`"
            ));
        }
        if points.len().saturating_mul(values.len()) > MAX_LAUNCHES {
            return Err(format!("the axes make more than {MAX_LAUNCHES} launches"));
        }
        let values = values
            .iter()
            .map(|value| evaluate(value, &Point::new()))
            .collect::<Result<Vec<_>, _>>()?;
        if values.is_empty() || (1..values.len()).any(|i| values[..i].contains(&values[i])) {
            return Err(format!("axis `{name}` needs one or more values, each once"));
        }
        let pairs = points
            .iter()
            .flat_map(|point| values.iter().map(move |value| (point.clone(), *value)));
        points = pairs
            .map(|(point, value)| point.into_iter().chain([(name.as_str(), value)]).collect())
            .collect();
    }
    Ok(points)
}

fn dimensions(value: &Value, point: &Point) -> Result<[u32; 3], String> {
    let given = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    if !(1..=3).contains(&given.len()) {
        return Err("a grid or block has one to three dimensions".into());
    }
    let mut sizes = [1; 3];
    for (size, value) in sizes.iter_mut().zip(given) {
        *size = whole(value, point, 1.0, i32::MAX.into())? as u32;
    }
    Ok(sizes)
}
