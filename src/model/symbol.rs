//! The names of kernels, as compilers write them and as people read them.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// A symbol without the parts that depend on the folder in which it was built, or on CUB's version.
///
/// nvcc puts a hash of the file's path into the name of an anonymous namespace, and under `-rdc` it
/// puts a prefix with that hash before the symbol of a `static` kernel.
pub fn normalised(symbol: &str) -> Cow<'_, str> {
    // The inline namespaces of CUB and Thrust name their version and the architectures of the build.
    static VERSIONED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:3cub|6thrust)([0-9]{1,3})(?:CUB|THRUST|_V)_[0-9]{6}")
            .expect("a valid regex")
    });
    let mut symbol = without_folder(symbol);
    while let Some(length) = VERSIONED.captures(&symbol).and_then(|it| it.get(1)) {
        let end = length.end() + length.as_str().parse::<usize>().unwrap_or_default();
        let Some(after) = symbol.get(end..) else {
            break;
        };
        // Later parts of the symbol refer to this one by its place, so it keeps a name.
        symbol = format!("{}2_V{after}", &symbol[..length.start()]).into();
    }
    symbol
}

fn without_folder(symbol: &str) -> Cow<'_, str> {
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^__nv_static_([0-9]{1,5})_").expect("a valid regex"));
    static NAMESPACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([0-9]{1,5})(_GLOBAL__N_|_INTERNAL_)").expect("a valid regex")
    });
    let mut rest = symbol;
    if let Some(found) = PREFIX.captures(symbol) {
        let length: usize = found[1].parse().unwrap_or_default();
        rest = symbol.get(found[0].len() + length + 1..).unwrap_or(symbol);
    }
    if !rest.contains("_GLOBAL__N_") && !rest.contains("_INTERNAL_") {
        return rest.into();
    }
    let mut plain = String::new();
    while let Some(found) = NAMESPACE.captures(rest) {
        let name = found.get(2).expect("the group is not optional");
        // The name before it may end in a digit too, so its length is the shortest ending that spans a hash.
        let digits = &found[1];
        let lengths = (0..digits.len()).rev().map(|skip| &digits[skip..]);
        let mut lengths =
            lengths.filter_map(|text| Some((text.len(), text.parse::<usize>().ok()?)));
        let Some((width, length)) = lengths.find(|(_, length)| *length > name.len()) else {
            break;
        };
        let Some(after) = rest.get(name.start() + length..) else {
            break;
        };
        plain += &rest[..name.start() - width];
        plain += "12_GLOBAL__N_1";
        rest = after;
    }
    (plain + rest).into()
}

/// A kernel's name as its source has it, such as `relax(float*)`. One that is not mangled stays as it is.
pub fn demangled(symbol: &str) -> String {
    // Without this, a kernel that is called `f` would come out as the type `float`.
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let mut name = Bounded(String::new());
    match cpp_demangle::Symbol::new(symbol).map(|it| it.structured_demangle(&mut name, &options)) {
        Ok(Ok(())) => name.0,
        _ => symbol.into(),
    }
}

/// A text that refuses to grow past 64 KiB. A short symbol can stand for a name of gigabytes.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0 += more;
        if self.0.len() > 1 << 16 {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_does_not_depend_on_the_build_folder() {
        for (symbol, name) in [
            ("_Z5relaxPf", "relax(float*)"),
            ("f", "f"),
            (
                "_ZN41_GLOBAL__N__135f21ea_9_solver_cu_b7f0eefb5checkEPf",
                "(anonymous namespace)::check(float*)",
            ),
            (
                "_ZN2v241_GLOBAL__N__135f21ea_9_solver_cu_b7f0eefb5checkEPf",
                "v2::(anonymous namespace)::check(float*)",
            ),
            (
                "__nv_static_25__7d3c1b2a_4_k_cu_0a1b2c3d__Z5localPf",
                "local(float*)",
            ),
            (
                "_ZN3cub17CUB_200400_900_NS4ScanEPf",
                "cub::_V::Scan(float*)",
            ),
            ("_ZN3cub16_V_300001_SM_9004ScanEPf", "cub::_V::Scan(float*)"),
            ("_ZN99_GLOBAL__N_", "_ZN99_GLOBAL__N_"),
        ] {
            assert_eq!(demangled(&normalised(symbol)), name);
        }
    }
}
