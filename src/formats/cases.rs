//! The arguments by which a harness picks some of its cases.

/// Each name as an argument of its own, as pytest takes its node ids.
pub fn as_arguments(names: &[&str]) -> Result<Vec<String>, String> {
    match names
        .iter()
        .find(|name| name.starts_with('-') || name.is_empty())
    {
        Some(name) => Err(format!("`{name}` cannot be an argument")),
        None => Ok(names.iter().map(|name| name.to_string()).collect()),
    }
}

/// A regex that matches these whole names.
pub fn any_of(names: &[&str], escape: fn(&str) -> String) -> String {
    let escaped: Vec<_> = names.iter().map(|name| escape(name)).collect();
    format!("^({})$", escaped.join("|"))
}

#[cfg(test)]
mod tests {
    use crate::formats::pick_cases;
    use crate::model::{Cases, Format, Reader};

    fn picked(format: Format, names: &[&str]) -> Result<String, String> {
        let cases = Cases {
            format: Some(format),
            names: names.iter().map(|name| name.to_string()).collect(),
        };
        let reader = Reader {
            rename: vec![("old".into(), "new".into())],
            ..Reader::default()
        };
        Ok(pick_cases(&cases, &reader, &["--json"])?.join(" "))
    }

    #[test]
    fn each_harness_gets_its_own_form() {
        for (format, names, expected) in [
            (
                Format("nvbench"),
                &["a/b/N=8,T{ct}=I32", "plain"][..],
                "-b a/b -a N=8 -a T{ct}=I32 -b plain",
            ),
            (
                Format("google-benchmark"),
                &["BM<f[2]>/0.5", "c++"],
                r"--benchmark_filter=^(BM<f\[2]>/0\.5|c\+\+)$",
            ),
            (Format("criterion"), &["fib (2-3)"], r"^(fib \(2\-3\))$"),
            (
                Format("pytest-benchmark"),
                &["t.py::a[1]", "new"],
                "old t.py::a[1]",
            ),
        ] {
            assert_eq!(picked(format, names).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_option_that_would_bind_to_the_last_case_is_refused() {
        let cases = Cases {
            format: Some(Format("nvbench")),
            names: ["a".into(), "b".into()].into(),
        };
        let refusal = pick_cases(&cases, &Reader::default(), &["--timeout", "1"]).unwrap_err();
        assert!(refusal.contains("`--timeout`") && refusal.contains("before {cases}"));
    }

    #[test]
    fn a_name_that_would_pick_other_cases_is_refused() {
        for (format, name) in [
            (Format("nvbench"), "2d/N=8"),
            (Format("nvbench"), "a/T=pair<int,int>"),
            (Format("nvbench"), "a/T=std::byte"),
            (Format("json"), "--all"),
            (Format("json"), &"x".repeat(100_000)),
        ] {
            assert!(picked(format, &[name]).is_err(), "{name}");
        }
    }
}
