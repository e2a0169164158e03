//! What a column's title says of its figures.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Better, Unit};

const TIME_WORDS: [&str; 10] = [
    "time", "runtime", "walltime", "latency", "duration", "elapsed", "delay", "ttft", "tpot", "itl",
];
const RATE_WORDS: [&str; 8] = [
    "throughput",
    "goodput",
    "bandwidth",
    "bw",
    "algbw",
    "busbw",
    "speed",
    "speedup",
];
/// Things whose count per second is written without a "per", as in `tok_s`.
const COUNTED_WORDS: &[&str] = &[
    "t",
    "tok",
    "toks",
    "tokens",
    "req",
    "reqs",
    "requests",
    "queries",
    "samples",
    "img",
    "imgs",
    "images",
    "frames",
    "it",
    "iters",
    "iterations",
    "items",
    "ops",
    "rows",
    "records",
    "steps",
    "batches",
    "seqs",
    "sequences",
    "msgs",
    "messages",
    "packets",
    "events",
    "reads",
    "writes",
    "evals",
    "updates",
    "keys",
    "edges",
    "elements",
    "pixels",
    "mpix",
    "gpix",
    "rays",
    "mrays",
    "gflops",
    "tflops",
];
/// Things of which fewer a second are better.
const MISHAP_WORDS: [&str; 9] = [
    "errors",
    "failures",
    "faults",
    "misses",
    "retries",
    "timeouts",
    "stalls",
    "drops",
    "evictions",
];
const RATE_ABBREVIATIONS: [(&str, &str); 5] = [
    ("qps", "queries/s"),
    ("rps", "requests/s"),
    ("tps", "tokens/s"),
    ("fps", "frames/s"),
    ("iops", "ops/s"),
];

/// A column's title, taken apart.
pub struct Title<'a> {
    /// The metric's name.
    pub name: &'a str,
    /// The unit that the title states.
    pub unit: Option<String>,
    /// The unit that it only suggests, as `qps` does. The user's unit outranks it if the two agree in direction.
    pub likely_unit: Option<String>,
    /// The direction that its words imply, as `latency` does.
    pub sense: Option<Better>,
    /// Whether it counts things such as errors, whose rate is better lower.
    pub counts_mishaps: bool,
}

impl<'a> Title<'a> {
    /// Reads a title.
    pub fn of(text: &'a str) -> Self {
        let words = words(text);
        let has = |known: &[&str]| {
            words
                .iter()
                .any(|word| known.contains(&&*word.to_lowercase()))
        };
        let sense = match (has(&TIME_WORDS), has(&RATE_WORDS)) {
            (true, false) => Some(Better::Lower),
            (false, true) => Some(Better::Higher),
            _ => None,
        };
        let mut title = Self {
            name: text,
            unit: None,
            likely_unit: None,
            sense,
            counts_mishaps: has(&MISHAP_WORDS) && sense.is_none(),
        };
        let suffix = with_suffix(text);
        let is_time = |unit: &str| unit.parse::<Unit>().is_ok_and(|unit| unit.is_time());
        let spelt = spelt_out(&words, sense);
        match suffix {
            // The `sec` of `tokens_per_sec` is no unit of its own.
            Some((_, unit)) if is_time(unit) && spelt.as_ref().is_some_and(|it| !is_time(it)) => {
                title.unit = spelt
            }
            Some((name, unit)) => {
                title.name = name;
                title.unit = Some(unit.into());
            }
            None => match whole_unit(text) {
                Some(unit) => title.unit = Some(unit.into()),
                None => title.likely_unit = spelt,
            },
        }
        title
    }

    /// Whether it is read as seconds but could as well be a rate, as `layers_s` could.
    pub fn may_be_a_rate(&self) -> bool {
        let is_plural = self.name.ends_with('s') && !self.name.ends_with("ss");
        is_plural && self.sense.is_none() && matches!(self.unit.as_deref(), Some("s" | "sec"))
    }

    /// Whether the column holds measurements, whatever its numbers look like.
    pub fn names_a_figure(&self) -> bool {
        let last = words(self.name)
            .last()
            .map(|word| word.to_lowercase())
            .unwrap_or_default();
        let is_measured = [&TIME_WORDS[..], &RATE_WORDS, &["cycles", "instructions"]]
            .concat()
            .contains(&&*last);
        self.unit.is_some() || self.likely_unit.is_some() || is_measured
    }
}

/// Splits at anything but letters and digits, and within `camelCase`.
fn words(text: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[KMGTP]iB|\p{Lu}+\p{Ll}*|\p{Ll}+|[0-9]+|/").expect("a valid regex")
    });
    WORD.find_iter(text).map(|found| found.as_str()).collect()
}

/// Whether a word is a unit that may be cut off a title or a cell. Parsing alone would accept any word.
///
/// A metric's name depends on this, so it must go on accepting just the words that it does.
pub fn is_unit(word: &str) -> bool {
    let Ok(unit) = word.parse::<Unit>() else {
        return false;
    };
    let base = unit.base().to_string();
    let is_size = base.split('/').next() == Some("B");
    let is_plain_rate = base.ends_with("/s") && word.matches('/').count() <= 1;
    word == "%" || unit.is_time() || is_size || is_plain_rate
}

/// Splits a title into name and unit: `time (ms)`, `time [ms]`, `time in ms` or `time_ms`.
fn with_suffix(title: &str) -> Option<(&str, &str)> {
    // Some suffixes only look like units: `time_min` is a minimum, and `n_b` is not in bytes.
    let suffixed = title
        .rsplit_once(['_', ' '])
        .filter(|(_, unit)| !["min", "h", "b", "bytes"].contains(&&*unit.to_lowercase()));
    let (name, unit) = [bracketed(title), title.rsplit_once(" in "), suffixed]
        .into_iter()
        .flatten()
        .find(|(_, unit)| is_unit(unit))?;
    (!name.trim().is_empty()).then_some((name.trim(), unit))
}

fn bracketed(title: &str) -> Option<(&str, &str)> {
    title.strip_suffix([')', ']'])?.rsplit_once(['(', '['])
}

/// The rate or time of a title that is nothing else, as `GB/s` is, or that ends in a compound one.
fn whole_unit(title: &str) -> Option<&str> {
    let last_word = title
        .rsplit([' ', '_'])
        .next()
        .filter(|word| word.contains('/'));
    let text = bracketed(title)
        .map(|(_, unit)| unit)
        .or(last_word)
        .unwrap_or(title);
    let unit: Unit = text.parse().ok()?;
    // Alone, these are more often a minimum, a height and a sequence length.
    let is_doubtful = ["min", "h", "s"].contains(&&*text.to_lowercase());
    // `Flops/Byte` is an intensity, although `FLOPS` alone is a rate.
    let is_doubtful = is_doubtful || text.to_lowercase().ends_with("/byte");
    (unit.is_timed() && unit.better().is_some() && !is_doubtful).then_some(text)
}

/// The unit that some words spell out: `tokens per sec`, `tok s`, `ms per token` or `qps`.
fn spelt_out(words: &[&str], sense: Option<Better>) -> Option<String> {
    let unit = |word: &str| word.parse::<Unit>().ok();
    let is_time = |word: &str| unit(word).is_some_and(|unit| unit.is_time());
    let is_per = |word: &str| word == "/" || word.eq_ignore_ascii_case("per");
    let last = words.last()?.to_lowercase();
    if let Some(at) = words.iter().position(|word| is_per(word)) {
        let counted = if at == 0 { "1" } else { words[at - 1] };
        let per = words[at..]
            .windows(2)
            .filter(|pair| is_per(pair[0]))
            .map(|pair| pair[1]);
        let parts: Vec<&str> = [counted].into_iter().chain(per).collect();
        if parts.len() > 1 && parts.iter().any(|part| is_time(part)) {
            return Some(parts.join("/"));
        }
    }
    if let Some((_, unit)) = RATE_ABBREVIATIONS.iter().find(|(word, _)| *word == last) {
        return Some(unit.to_string());
    }
    let [.., counted, _] = words else { return None };
    let is_counted = COUNTED_WORDS.contains(&&*counted.to_lowercase())
        || counted.len() > 1
            && unit(counted).is_some_and(|it| ["B", "FLOP"].contains(&&*it.base().to_string()));
    let is_rate = match sense {
        Some(Better::Higher) => true,
        Some(Better::Lower) => false,
        None => is_counted && !words.iter().any(|word| is_per(word)),
    };
    let is_second = ["s", "sec", "second"].contains(&&*last);
    (is_rate && is_second).then(|| format!("{}/s", if is_counted { counted } else { "1" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_rate_however_it_is_spelt() {
        for (text, name, base) in [
            ("time (ms)", "time", "s"),
            ("decode_s", "decode", "s"),
            ("time_per_token_s", "time_per_token", "s"),
            ("time_to_first_token_ms", "time_to_first_token", "s"),
            ("latency_of_100_tokens_s", "latency_of_100_tokens", "s"),
            ("output tokens/s", "output", "tokens/s"),
            ("ms_per_token", "", "s/tokens"),
            ("tokens_per_sec", "", "tokens/s"),
            ("Tokens per second", "", "tokens/s"),
            ("tokensPerSec", "", "tokens/s"),
            ("items_per_ms", "", "items/s"),
            ("tb_per_sec", "", "B/s"),
            ("tokens_per_sec_per_gpu", "", "tokens/s/gpu"),
            ("speed (tokens/sec/user)", "", "tokens/s/user"),
            ("output_tok_s", "", "tokens/s"),
            ("rows_sec", "", "rows/s"),
            ("bandwidth_GB_s", "", "B/s"),
            ("throughput_sec", "", "1/s"),
            ("peak_qps", "", "queries/s"),
            ("GB/s", "", "B/s"),
            ("GFLOPs", "", "FLOP/s"),
        ] {
            let title = Title::of(text);
            let unit: Unit = title
                .unit
                .or(title.likely_unit)
                .expect(text)
                .parse()
                .unwrap();
            let name = if name.is_empty() { text } else { name };
            assert_eq!((title.name, &*unit.base().to_string()), (name, base));
        }
        for text in [
            "min",
            "S",
            "Bytes",
            "time_min",
            "threads_per_block",
            "Flops/Byte",
            "N",
        ] {
            let title = Title::of(text);
            assert_eq!(title.unit.or(title.likely_unit), None, "{text}");
        }
    }
}
