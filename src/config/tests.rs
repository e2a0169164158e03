use super::*;
use crate::model::{ClockMode, MetricId, SmClock};
use crate::plan::{Argument, Kernel, Selection};

fn plan(source: &str) -> Plan {
    parse(source, Path::new("perf-gate.toml")).unwrap()
}

fn kernel(settings: &str) -> Kernel {
    let source = format!("[[benchmark]]\nname = 'k'\n[benchmark.kernel]\n{settings}");
    plan(&source).benchmarks.remove(0).workload.kernel.unwrap()
}

#[test]
fn the_starter_locks_and_the_default_does_not() {
    assert_eq!(plan(starter::GENERIC).clocks.mode, ClockMode::Lock);
    assert_eq!(plan("").clocks.mode, ClockMode::Observe);
}

#[test]
fn a_subtype_overrides_the_clocks() {
    let clocks =
        plan("[clocks]\nmode = 'lock'\nsm = 1200\n[clocks.subtype.H200]\nsm = 'base'").clocks;
    assert_eq!(
        clocks.resolve(Some(&"H200".parse().unwrap())),
        (ClockMode::Lock, SmClock::Base)
    );
    assert_eq!(
        clocks.resolve(Some(&"H200_NVL".parse().unwrap())),
        (ClockMode::Lock, SmClock::Mhz(1200))
    );
}

#[test]
fn axes_multiply_and_ids_ignore_their_order() {
    let kernel = kernel(
        "file = 'a.cu'\nentry = 'f'\naxes = { n = [1000, '2^20'], m = [2] }\ngrid = ['ceil(n / 256)', 'm']\n\
         block = 256\nargs = [{ buffer = 'f32', len = 'n * m' }, { i32 = '-m' }, { f32 = 0.5 }]",
    );
    let labels: Vec<_> = kernel
        .launches
        .iter()
        .map(|launch| launch.label.as_str())
        .collect();
    assert_eq!(labels, ["m=2,n=1000", "m=2,n=1048576"]);
    let first = &kernel.launches[0];
    assert_eq!((first.grid, first.block), ([4, 2, 1], [256, 1, 1]));
    assert!(matches!(
        first.args[..],
        [
            Argument::Buffer { len: 2000, .. },
            Argument::Bits32(0xFFFF_FFFE),
            Argument::Bits32(0x3F00_0000)
        ]
    ));
}

#[test]
fn every_builtin_expands_and_is_in_the_ptx() {
    let table: toml::Table = include_str!("../../kernels/builtins.toml").parse().unwrap();
    assert!(table.contains_key("triad"));
    for name in table.keys() {
        let entry = kernel(&format!("builtin = '{name}'")).entry;
        let ptx = concat!(
            include_str!("../../kernels/builtins.ptx"),
            include_str!("../../kernels/tensor.ptx")
        );
        assert!(
            ptx.contains(&format!(".entry {entry}(")) || ["h2d", "d2h"].contains(&&*entry),
            "{name}"
        );
    }
}

#[test]
fn mistakes_get_their_line_and_cause() {
    let bench = "[[benchmark]]\nname = 'a'\ncommand = 'true'\n";
    let metric = format!("{bench}[[benchmark.metric]]\nname = 'm'\n");
    let kernel = "[[benchmark]]\nname = 'a'\n[benchmark.kernel]\n";
    let file = format!("{kernel}file = 'a.cu'\nentry = 'f'\nblock = 1\n");
    for (source, line, cause) in [
        (
            "\ntreshold = '5%'".to_owned(),
            2,
            "did you mean `threshold`",
        ),
        ("threshold = 5".into(), 1, "a percentage"),
        (
            format!("{file}grid = 1\nargs = [{{ i32 = 1, output = true }}]"),
            8,
            "only a buffer",
        ),
        (
            format!("{file}grid = 1\nargs = [{{ buffer = 'f32', len = 1, tolerance = 0.1 }}]"),
            8,
            "needs `output = true`",
        ),
        (
            format!(
                "{file}grid = 1\nargs = [{{ buffer = 'f32', len = 1, output = true, tolerance = nan }}]"
            ),
            8,
            "relative error",
        ),
        (format!("{file}grid = 1\narch = '90'"), 8, "such as sm_90a"),
        (
            format!("{file}grid = 1\noptions = ['-arch=sm_80']"),
            8,
            "set `arch`",
        ),
        (
            format!("{file}grid = 1\ncompiler = 'nvc'"),
            8,
            "did you mean `nvcc`",
        ),
        (
            format!("{kernel}builtin = 'copy'\noptions = ['-O3']"),
            3,
            "for a .cu file",
        ),
        ("max_runs = 0".into(), 1, "nonzero"),
        ("[clocks]\nmode = 'locked'".into(), 2, "did you mean `lock`"),
        ("[clocks]\nsm = 1.4".into(), 2, "MHz as an integer"),
        ("[[benchmark]\n".into(), 1, "]"),
        ("[[benchmark]]\nname = 'a'".into(), 2, "needs a `command`"),
        (
            "[[benchmark]]\nname = '../a'\ncommand = 'x'".into(),
            2,
            "cannot name",
        ),
        (
            "[[benchmark]]\nname = 'a'\ncommand = []".into(),
            3,
            "not empty",
        ),
        (format!("{bench}timeout = 10"), 4, "not a duration"),
        (format!("{bench}format = 'jsno'"), 4, "did you mean `json`"),
        (format!("{bench}{bench}"), 5, "duplicate"),
        (
            format!("{bench}{}", bench.replace("'a'", "'a/b'")),
            5,
            "could share ids",
        ),
        (
            format!("{metric}regex = 'x'\nunit = 's'"),
            6,
            "needs a group",
        ),
        (format!("{metric}regex = '(x'\nunit = 's'"), 6, "unclosed"),
        (
            format!("{metric}regex = '(x)'\nunit = 'ratio'"),
            5,
            "set `better`",
        ),
        (
            format!("{kernel}builtin = 'traid'"),
            3,
            "did you mean `triad`",
        ),
        (
            format!("{kernel}builtin = 'triad'\naxes = {{ m = [1] }}"),
            3,
            "unknown axis `n`",
        ),
        (
            format!("{file}axes = {{ n = [9] }}\ngrid = 'n / 2'"),
            8,
            "not a whole number; try ceil() (at n=9)",
        ),
        (
            format!("{file}grid = 1\nargs = [{{ i32 = '2^31' }}]"),
            8,
            "outside",
        ),
        (
            format!("{file}grid = 1\nargs = [{{ i32 = 1, f32 = 1 }}]"),
            8,
            "one scalar",
        ),
        (file, 3, "needs `grid`"),
    ] {
        let message = parse(&source, Path::new("c.toml")).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("c.toml:{line}: ")) && message.contains(cause),
            "{source}\n{message}"
        );
    }
}

#[test]
fn a_filter_runs_only_entries_that_may_match() {
    let plan = plan(
        "benchmark = [{ name = 'llm', command = 'x', tags = ['fast'] }, { name = 'lz4', command = 'x', format = 'wall' },\n\
         { name = 'triad', kernel = { builtin = 'triad', axes = { n = [8, 16] } } }]",
    );
    let benchmarks = |filter: &str| {
        let selection = Selection::new(vec![filter.into()], Vec::new()).unwrap();
        selection
            .benchmarks(&plan)
            .iter()
            .map(|entry| entry.name.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (filter, expected) in [
        ("l*", "llm lz4"),
        ("llm/decode", "llm"),
        ("*n=8", "llm triad"),
        ("triad/n=9", ""),
        ("ll", ""),
    ] {
        assert_eq!(benchmarks(filter), expected, "{filter}");
    }
    let tagged = Selection::new(Vec::new(), vec!["fast".into()]).unwrap();
    let included = ["llm/decode", "lz4", "removed"]
        .map(|name| tagged.includes(&MetricId::new(name, "time"), &plan));
    assert_eq!(included, [true, false, false]);
}

#[test]
fn the_whole_expansion_is_limited() {
    let hundred = format!("{:?}", Vec::from_iter(1..=100));
    let kernel = |n| {
        format!(
            "[[benchmark]]\nname = 'k{n}'\nkernel = {{ builtin = 'copy', axes = {{ n = {hundred}, m = {hundred} }} }}\n"
        )
    };
    let long_command = format!(
        "[[benchmark]]\nname = 'a'\naxes = {{ n = {hundred} }}\ncommand = 'run {{n}} {}'",
        "x".repeat(2 << 20)
    );
    for (source, cause) in [
        (
            (0..11).map(kernel).collect(),
            "`k10` takes the config over the limit of 100000",
        ),
        (long_command, "128 MiB"),
    ] {
        let error = parse(&source, Path::new("perf-gate.toml")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
