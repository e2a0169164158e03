use std::collections::BTreeMap;

use super::*;
use crate::model::{Baseline, MetricId, Percent, Unit};

const TYPED: &str = "\
# Réviewed by the kernel team.
version: 1
subtype: 'H100_PCIe'   # not the SXM one
benchmarks:
    # The hot path.
    \"llm/décode\":
        latency: { value: 12.50, unit: 'ms' }  # p50
        throughput:
            value: 6155 # tokens
            unit: \"tokens/s\"  # why not
            threshold: 10.0%

    old: {time: {value: 1, unit: s}}
# The end.
";

fn id(benchmark: &str, metric: &str) -> MetricId {
    MetricId::new(benchmark, metric)
}

fn edited(source: &str, change: impl Fn(&mut BTreeMap<MetricId, Baseline>)) -> String {
    let old = parse(source).unwrap();
    let mut new = old.clone();
    change(&mut new.entries);
    edit(source, &old, &new).unwrap()
}

#[test]
fn an_edit_touches_only_what_changed() {
    let change = |entries: &mut BTreeMap<MetricId, Baseline>| {
        for (metric, value) in [("latency", 13.0), ("throughput", 6000.0)] {
            let entry = entries.get_mut(&id("llm/décode", metric)).unwrap();
            entry.value = value;
            entry.runs = Some(5);
        }
        entries.remove(&id("old", "time"));
        entries.insert(
            id("llm/décode", "memory"),
            Baseline::new(3.0, "GB".parse().unwrap()),
        );
        entries.insert(id("new: one", "time"), Baseline::new(2.0, Unit::seconds()));
    };
    let expected = TYPED
        .replace("12.50, unit: 'ms' }", "13, unit: 'ms', runs: 5 }")
        .replace("6155", "6000")
        .replace(
            "10.0%\n",
            "10.0%\n            runs: 5\n        memory: {value: 3, unit: GB}\n",
        )
        .replace(
            "old: {time: {value: 1, unit: s}}",
            "\"new: one\":\n      time: {value: 2, unit: s}",
        );
    assert_eq!(edited(TYPED, change), expected);
    assert_eq!(
        edited(&TYPED.replace('\n', "\r\n"), change),
        expected.replace('\n', "\r\n")
    );
    assert_eq!(edited(TYPED, |_| {}), TYPED);
}

#[test]
fn a_file_can_be_emptied_and_filled_again() {
    let empty = edited(
        "benchmarks:\n  a:\n    time: {value: 1, unit: s}",
        BTreeMap::clear,
    );
    assert_eq!(empty, "benchmarks: {}");
    let filled = edited(&empty, |entries| {
        drop(entries.insert(id("b", "time"), Baseline::new(2.0, Unit::seconds())))
    });
    assert_eq!(filled, "benchmarks:\n  b:\n    time: {value: 2, unit: s}");
}

#[test]
fn an_alias_is_written_out_only_when_its_anchor_changes() {
    let source = "benchmarks:\n  a:\n    time: &t {value: 1, unit: s}\n  b:\n    time: *t\n  c:\n    time: {value: 3, unit: s}\n";
    let set = |name: &'static str| {
        move |all: &mut BTreeMap<_, Baseline>| all.get_mut(&id(name, "time")).unwrap().value = 9.0
    };
    assert_eq!(
        edited(source, set("c")),
        source.replace("value: 3", "value: 9")
    );
    assert_eq!(
        edited(source, set("a")),
        source
            .replace("value: 1", "value: 9")
            .replace("*t", "{value: 1, unit: s}")
    );
}

#[test]
fn any_names_and_any_edits_read_back() {
    const PIECES: [&str; 24] = [
        "a", "null", "no", "1", "1e3", ".", "-", ": ", " #", " ", "\"", "'", "\\", "\n", "\u{85}",
        "\u{2028}", "é", "🚀", "*", "&", "{", ",", "~", "<<",
    ];
    let mut rng = fastrand::Rng::with_seed(7);
    let mut name = |most| {
        let short: String = (0..rng.usize(1..=most))
            .map(|_| PIECES[rng.usize(..PIECES.len())])
            .collect();
        short.repeat(if rng.u8(..20) == 0 { 1100 } else { 1 })
    };
    let mut dice = fastrand::Rng::with_seed(8);
    for _ in 0..100 {
        let mut set = BaselineSet::default();
        let mut source = if dice.bool() {
            render(&set).unwrap()
        } else {
            "{benchmarks: {}}".into()
        };
        for _ in 0..6 {
            let old = set.clone();
            set.entries.retain(|_, entry| {
                entry.noise = dice
                    .bool()
                    .then(|| Percent::from_fraction(dice.f64()).rounded(2));
                dice.u8(..4) > 0
            });
            for _ in 0..dice.usize(..4) {
                let entry = Baseline {
                    method: Some(name(3)),
                    ..Baseline::new(1.0 + dice.f64(), Unit::seconds())
                };
                set.entries.insert(id(&name(2), &name(3)), entry);
            }
            source = edit(&source, &old, &set)
                .unwrap_or_else(|cause| panic!("{cause}\n{source}\n{set:?}"));
            assert_eq!(parse(&source).unwrap(), set);
        }
    }
}

#[test]
fn mistakes_get_their_line_and_cause() {
    let entry = |fields: &str| format!("version: 1\nbenchmarks:\n  a:\n    time: {{{fields}}}\n");
    let good = entry("value: 1, unit: s");
    let bomb = (1..9).fold("k0: &k0 {a: 1}\n".to_owned(), |text, level| {
        let keys: Vec<_> = (0..20)
            .map(|key| format!("x{key}: *k{}", level - 1))
            .collect();
        format!("{text}k{level}: &k{level} {{{}}}\n", keys.join(", "))
    });
    for (source, line, cause) in [
        ("# nothing\n".to_owned(), 1, "empty"),
        ("version: 1\nsubtype: H100\n".into(), 1, "cut short"),
        ("version: 1\nbenchmarks:\n".into(), 2, "cut short"),
        ("version: 1\nbenchmarks:\n  a:\n".into(), 3, "cut short"),
        (good[..good.len() - 6].into(), 4, "not valid YAML"),
        (format!("{good}<<<<<<< HEAD\n"), 5, "conflict"),
        (
            format!("{good}  a:\n    other: {{value: 1, unit: s}}\n"),
            5,
            "duplicate key `a`",
        ),
        (format!("{good}---\n{good}"), 6, "second document"),
        (
            format!("subtpye: H100\n{good}"),
            1,
            "did you mean `subtype`",
        ),
        (format!("subtype: ../../x\n{good}"), 1, "not a subtype"),
        ("version: 2\nfuture: {}\n".into(), 1, "upgrade"),
        (
            entry("value: 1, unit: s, treshold: 1%"),
            4,
            "did you mean `threshold`",
        ),
        (entry("value: 1, unit: s, threshold: 0.1"), 4, "percentage"),
        (entry("value: 1"), 4, "`unit`"),
        (entry("value: 0, unit: s"), 4, "above zero"),
        (entry("value: -1, unit: s"), 4, "above zero"),
        (entry("value: .nan, unit: s"), 4, "NaN"),
        (entry("value: 1, unit: s, cards: {a: .inf}"), 4, "inf"),
        (bomb, 5, "aliases"),
        (
            "benchmarks:\n a: {x: &t {value: 1, unit: s}}\n b: {x: &t {value: 2, unit: s}}\n c: {x: *t}".into(),
            3,
            "defined twice",
        ),
        (format!("{good}  b:\n    time:\n      value: 1\n      unit: s\n      clocks: fast\n"), 9, "1590 MHz"),
        ("a: &a {b: *a}".into(), 1, "aliases"),
        ("{a: ".repeat(20) + &"}".repeat(20), 1, "nested"),
    ] {
        let mistake = parse(&source).unwrap_err();
        assert!(
            mistake.0 == line && mistake.1.contains(cause),
            "{source}\n{mistake:?}"
        );
    }
}

/// Writing a file again gives the same text only if every field of it was read.
#[test]
fn released_files_open_whole() {
    for stored in [
        include_str!("../../../tests/released/0.1.0/baselines/H100_80GB_HBM3.yaml"),
        include_str!("../../../tests/released/0.1.0/baselines/H200.yaml"),
        include_str!("../../../tests/released/0.1.0/baselines/any.yaml"),
    ] {
        let set = parse(stored).unwrap();
        let mut lines: Vec<String> = render(&set).unwrap().lines().map(sorted_words).collect();
        let mut expected: Vec<String> = stored.lines().map(sorted_words).collect();
        lines.sort();
        expected.sort();
        assert_eq!(lines, expected);
    }
}

#[test]
fn a_single_run_of_the_first_release_is_known_as_one() {
    for (fields, runs) in [
        ("cards: {a: 1}", Some(1)),
        ("cards: {a: 1}, noise: 1%", None),
        ("threshold: 1%", None),
    ] {
        let source = format!("benchmarks: {{a: {{time: {{value: 1, unit: s, {fields}}}}}}}");
        assert_eq!(parse(&source).unwrap().entries[&id("a", "time")].runs, runs);
    }
}

/// The order of cards is not kept, and means nothing.
fn sorted_words(line: &str) -> String {
    let mut words: Vec<&str> = line.split([',', '{', '}']).map(str::trim).collect();
    words.sort_unstable();
    words.join(" ")
}

#[test]
fn a_file_is_refused_as_soon_as_it_passes_the_limit() {
    let mut source = String::from("benchmarks:\n  a:\n    first: &entry {value: 1, unit: s}\n");
    for n in 0..crate::model::MAX_METRICS {
        source += &format!("    metric_{n}: *entry\n");
    }
    // This is never reached.
    source += "    last: [\n";
    assert!(
        parse(&source)
            .unwrap_err()
            .1
            .contains("over the limit of 1000000")
    );
}
