//! What a column's title says of its figures.

use std::sync::LazyLock;

use regex::Regex;

use super::meanings::{self, Meaning, is_in};
use crate::model::{Better, Unit};

/// Things whose count per second is written without a "per", as in `tok_s`.
const COUNTED_WORDS: &str = "t tok toks tokens req reqs requests queries samples img imgs images frames it iters \
    iterations items ops rows records steps batches seqs sequences msgs messages packets events reads writes evals \
    updates keys edges elements pixels mpix gpix rays mrays gflops tflops";
/// Things of which fewer a second are better.
const MISHAP_WORDS: &str = "errors failures faults misses retries timeouts stalls drops evictions";
/// Last words that stand for a unit.
const ABBREVIATIONS: [(&str, &str); 7] = [
    ("qps", "queries/s"),
    ("rps", "requests/s"),
    ("tps", "tokens/s"),
    ("fps", "frames/s"),
    ("iops", "ops/s"),
    ("tflops", "TFLOPS"),
    ("gflops", "GFLOPS"),
];

/// A column's title, taken apart.
pub struct Title<'a> {
    /// The metric's name.
    pub name: &'a str,
    /// The unit that the title states.
    pub unit: Option<String>,
    /// The unit that it only suggests, as `qps` does. The user's unit outranks it if the two agree in direction.
    pub likely_unit: Option<String>,
    /// What its words make of the column.
    pub meaning: Option<Meaning>,
    /// The direction that its words imply, as `latency` does.
    pub sense: Option<Better>,
    /// Whether it counts things such as errors, whose rate is better lower.
    pub counts_mishaps: bool,
}

impl<'a> Title<'a> {
    /// Reads a title.
    pub fn of(text: &'a str) -> Self {
        let words = words(text);
        // `bw_s` is a backward pass as often as it is a bandwidth.
        let is_backward =
            matches!(words[..], [.., bw, "s" | "sec"] if bw.eq_ignore_ascii_case("bw"));
        let sense = meanings::sense(&words).filter(|_| !is_backward);
        let mut title = Self {
            name: text,
            unit: None,
            likely_unit: None,
            meaning: None,
            sense,
            counts_mishaps: sense.is_none() && words.iter().any(|it| is_in(MISHAP_WORDS, it)),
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
        title.meaning = meanings::of(&self::words(title.name));
        // `layers_s` may be the time of the layers, or their count in a second.
        let is_plural = title.name.ends_with('s') && !title.name.ends_with("ss") && sense.is_none();
        if is_backward
            || is_plural
                && [" s", "_s", " sec", "_sec"]
                    .iter()
                    .any(|it| text.ends_with(it))
                && title.unit.as_deref().is_some_and(is_time)
        {
            (title.unit, title.meaning) = (None, Some(Meaning::Statistic));
            title.name = if is_backward { text } else { title.name };
        }
        if title.meaning == Some(Meaning::Amount)
            && text.to_lowercase().ends_with("bytes")
            && title.unit.is_none()
        {
            title.likely_unit = Some("B".into());
        }
        title
    }

    /// Whether it is a spread or a ratio.
    pub fn is_derived(&self) -> bool {
        matches!(self.meaning, Some(Meaning::Spread | Meaning::Ratio))
    }

    /// Whether it states or suggests a time or a rate.
    pub fn is_timed(&self) -> bool {
        let unit = self.unit.as_ref().or(self.likely_unit.as_ref());
        unit.is_some_and(|it| it.parse::<Unit>().is_ok_and(|it| it.is_timed()))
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
    if let Some((_, unit)) = ABBREVIATIONS.iter().find(|(word, _)| *word == last) {
        return Some(unit.to_string());
    }
    let [.., counted, _] = words else { return None };
    let is_counted = is_in(COUNTED_WORDS, counted)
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
