//! The arguments by which each harness picks some of its cases.

use crate::model::{Cases, Format, Reader};

/// Linux limits one argument to 128 KiB, and a shell line is one argument.
const MAX_BYTES: usize = 100_000;

/// The arguments that make a harness run these cases and no others, or why there are none.
pub fn arguments(cases: &Cases, reader: &Reader) -> Result<Vec<String>, String> {
    let names: Vec<&str> = cases
        .names
        .iter()
        .map(|name| reader.before_rename(name))
        .collect();
    let arguments = match cases.format {
        Some(Format::Nvbench) => {
            let groups: Result<Vec<_>, _> = names.into_iter().map(nvbench_group).collect();
            groups?.concat()
        }
        Some(Format::GoogleBenchmark) => {
            vec![format!(
                "--benchmark_filter={}",
                any_of(&names, posix_escape)
            )]
        }
        Some(Format::Criterion) => vec![any_of(&names, regex::escape)],
        // pytest's names are its node ids.
        _ => match names
            .iter()
            .find(|name| name.starts_with('-') || name.is_empty())
        {
            Some(name) => return Err(format!("`{name}` cannot be an argument")),
            None => names.into_iter().map(String::from).collect(),
        },
    };
    if arguments.iter().map(|it| it.len() + 3).sum::<usize>() > MAX_BYTES {
        return Err("their names are too long for a command line".into());
    }
    Ok(arguments)
}

/// A regex that matches these whole names.
fn any_of(names: &[&str], escape: fn(&str) -> String) -> String {
    let escaped: Vec<_> = names.iter().map(|name| escape(name)).collect();
    format!("^({})$", escaped.join("|"))
}

/// In a POSIX extended regex, a backslash before any other character is an error.
fn posix_escape(name: &str) -> String {
    let mut escaped = String::new();
    for c in name.chars() {
        if r".[\()*+?{|^$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// `-b NAME -a AXIS=VALUE ...` for one state. Lists of values would make a product of the axes.
///
/// A power-of-two axis needs no `[pow2]`. That changes only the state's own name, which no id holds.
fn nvbench_group(id: &str) -> Result<Vec<String>, String> {
    let before_axes = id.split_once('=').map_or("", |(start, _)| start);
    let (name, axes) = match before_axes.rfind('/') {
        Some(slash) => (&id[..slash], id[slash + 1..].split(',').collect()),
        None => (id, Vec::new()),
    };
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(format!("nvbench would take the name `{name}` for an index"));
    }
    let mut group = vec!["-b".into(), name.into()];
    for axis in axes {
        if !axis.contains('=') || axis.contains([':', '[', ']']) {
            return Err(format!(
                "nvbench cannot pick `{id}`, which has one of `,:[]` on an axis"
            ));
        }
        group.extend(["-a".into(), axis.into()]);
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(format: Format, names: &[&str]) -> Result<String, String> {
        let cases = Cases {
            format: Some(format),
            names: names.iter().map(|name| name.to_string()).collect(),
        };
        let reader = Reader {
            rename: vec![("old".into(), "new".into())],
            ..Reader::default()
        };
        Ok(arguments(&cases, &reader)?.join(" "))
    }

    #[test]
    fn each_harness_gets_its_own_form() {
        for (format, names, expected) in [
            (
                Format::Nvbench,
                &["a/b/N=8,T{ct}=I32", "plain"][..],
                "-b a/b -a N=8 -a T{ct}=I32 -b plain",
            ),
            (
                Format::GoogleBenchmark,
                &["BM<f[2]>/0.5", "c++"],
                r"--benchmark_filter=^(BM<f\[2]>/0\.5|c\+\+)$",
            ),
            (Format::Criterion, &["fib (2-3)"], r"^(fib \(2\-3\))$"),
            (
                Format::PytestBenchmark,
                &["t.py::a[1]", "new"],
                "old t.py::a[1]",
            ),
        ] {
            assert_eq!(picked(format, names).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_name_that_would_pick_other_cases_is_refused() {
        for (format, name) in [
            (Format::Nvbench, "2d/N=8"),
            (Format::Nvbench, "a/T=pair<int,int>"),
            (Format::Nvbench, "a/T=std::byte"),
            (Format::Json, "--all"),
            (Format::Json, &"x".repeat(MAX_BYTES)),
        ] {
            assert!(picked(format, &[name]).is_err(), "{name}");
        }
    }
}
