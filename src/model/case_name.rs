//! What a result's name says of the case that was asked for, apart from where and when it ran.

/// The last words of the titles of columns and parameters that say where or when.
const CIRCUMSTANCES: [&str; 7] = [
    "timestamp",
    "date",
    "datetime",
    "version",
    "commit",
    "host",
    "hostname",
];

/// Whether a column or a parameter says where, when or how a case ran.
pub fn is_circumstance(title: &str) -> bool {
    let mut words = title.rsplit(|c: char| !c.is_alphanumeric());
    let last = words.next().unwrap_or_default();
    // `device_to_host` is a copy.
    if words.next().is_some_and(|it| it.eq_ignore_ascii_case("to")) {
        return false;
    }
    title == "resolved_backend" || CIRCUMSTANCES.iter().any(|it| it.eq_ignore_ascii_case(last))
}

/// The last part of an absolute path, whose folders differ between runners and between the two sides. Any other text stays whole.
pub fn without_folders(text: &str) -> &str {
    match text.starts_with('/') {
        true => text
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or(text),
        false => text,
    }
}

/// A name such as `serve//models/tiny/rate=4,version=2` as it is made now: `serve/tiny/rate=4`.
///
/// Stored baselines and history have names of the first kind. `is_left_out` drops further parameters.
pub fn as_asked(name: &str, is_left_out: impl Fn(&str) -> bool) -> String {
    let before_values = name.split_once('=').map(|(start, _)| start);
    let (stem, parameters) = match before_values.map(|it| it.rfind('/')) {
        None => (name, ""),
        Some(None) => ("", name),
        Some(Some(slash)) => (&name[..slash], &name[slash + 1..]),
    };
    let stem = match stem.find("//") {
        Some(at) => format!("{}/{}", &stem[..at], without_folders(&stem[at + 1..])),
        None => without_folders(stem).into(),
    };
    let mut kept = Vec::new();
    for parameter in parameters.split(',').filter(|it| !it.is_empty()) {
        match parameter.split_once('=') {
            Some((key, _)) if is_circumstance(key) || is_left_out(key) => {}
            Some((key, value)) => kept.push(format!("{key}={}", without_folders(value))),
            None => kept.push(parameter.into()),
        }
    }
    match stem.is_empty() || kept.is_empty() {
        true => stem + &kept.join(","),
        false => format!("{stem}/{}", kept.join(",")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_its_circumstances() {
        for (stored, expected) in [
            (
                "serve//models/tiny/num_prompts=20",
                "serve/tiny/num_prompts=20",
            ),
            ("/models/tiny", "tiny"),
            (
                "m/pp512/model_filename=/builds/41/a.gguf",
                "m/pp512/model_filename=a.gguf",
            ),
            (
                "decode/backend=auto,resolved_backend=fa3",
                "decode/backend=auto",
            ),
            ("lib_version=1,n=2,timestamp=2026-01-02 03:04", "n=2"),
            ("org/model/shape=(1,2)", "org/model/shape=(1,2)"),
        ] {
            assert_eq!(as_asked(stored, |_| false), expected);
        }
    }
}
