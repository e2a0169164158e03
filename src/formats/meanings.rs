//! The words that say what a column is. docs/tables.md lists them.

use crate::model::Better;

/// What the words of a title make of its column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    /// It says how much another column varies.
    Spread,
    /// It sets two figures against each other.
    Ratio,
    /// It says what was asked for.
    Setting,
    /// It is a duration.
    Time,
    /// It is a speed.
    Rate,
    /// It is a figure in which no clock has a part, such as memory or a loss.
    Amount,
    /// It is a figure of whatever the table measures.
    Statistic,
}

const SPREADS: &str = "sd std stdev stddev stderr sem err cv variance iqr mad noise";
const RATIOS: &str = "ratio speedup slowdown relative vs";
const TIMES: &str = "time runtime walltime latency duration elapsed delay ttft tpot itl";
const RATES: &str = "throughput goodput bandwidth bw algbw busbw speed";
const AMOUNTS: &str = "memory mem vram rss cycles instructions loss accuracy score";
const STATISTICS: &str = "mean avg average median p50 p90 p95 p99";
const SETTINGS: &str = "size batch bs len length seq seqlen ctx dim heads threads warps stages concurrency \
                        sparsity density dropout temperature alpha beta eps lr";

/// Whether a word is in a list of them, in any letter case.
pub fn is_in(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

/// The meaning of a title's words. Any word makes a spread or a ratio. Otherwise the last decides, as in `batch_time` and `max_batch`.
pub fn of(words: &[&str]) -> Option<Meaning> {
    let has = |list| words.iter().any(|word| is_in(list, word));
    let last = match words {
        [.., word, bytes] if bytes.eq_ignore_ascii_case("bytes") => word.to_string(),
        [.., "p" | "P", number] => format!("p{number}"),
        _ => words.last()?.to_string(),
    };
    let by_last = [
        (SETTINGS, Meaning::Setting),
        (TIMES, Meaning::Time),
        (RATES, Meaning::Rate),
        (AMOUNTS, Meaning::Amount),
        (STATISTICS, Meaning::Statistic),
    ];
    if has(SPREADS) {
        Some(Meaning::Spread)
    } else if has(RATIOS) {
        Some(Meaning::Ratio)
    } else if has("peak") && has(AMOUNTS) {
        Some(Meaning::Amount)
    } else {
        by_last
            .into_iter()
            .find(|(list, _)| is_in(list, &last))
            .map(|it| it.1)
    }
}

/// The direction that any of the words implies, as `latency` does in `latency_p99`.
pub fn sense(words: &[&str]) -> Option<Better> {
    let has = |list| words.iter().any(|word| is_in(list, word));
    match (has(TIMES), has(RATES)) {
        (true, false) => Some(Better::Lower),
        (false, true) => Some(Better::Higher),
        _ => None,
    }
}
