//! Checks the packages that each side loaded against the pins that the change edits.

use std::str::FromStr;

use pep440_rs::{Version, VersionSpecifiers};

use super::packages::Package;
use super::usage::Usage;
use crate::model::{Pin, Side};

/// A side whose installed package contradicts its own pin.
pub struct Contradiction<'a> {
    pub side: Side,
    pub pin: &'a Pin,
    pub package: &'a Package,
}

/// The first contradiction, given the head's usage and the base's.
pub fn contradiction<'a>(pins: &'a [Pin], usages: [&'a Usage; 2]) -> Option<Contradiction<'a>> {
    for pin in pins {
        let mut agrees_somewhere = false;
        let mut found = None;
        for (side, usage) in [Side::Head, Side::Base].into_iter().zip(usages) {
            let (wanted, Some(package)) = (pin.on(side), usage.packages.get(&pin.package)) else {
                continue;
            };
            if wanted.iter().any(|it| satisfies(package, it)) {
                agrees_somewhere = true;
            } else if !wanted.is_empty() {
                found.get_or_insert(Contradiction { side, pin, package });
            }
        }
        // A pin under a marker or in some folder that fits neither side is for another environment, such as ROCm's.
        let is_for_all = pin.file.components().count() == 1 && !pin.has_marker;
        if found.is_some() && (agrees_somewhere || is_for_all) {
            return found;
        }
    }
    None
}

/// What cannot be read as a version contradicts nothing.
fn satisfies(package: &Package, wanted: &str) -> bool {
    if let Some(commit) = wanted.strip_prefix('@') {
        return package
            .commit
            .as_ref()
            .is_some_and(|own| own.starts_with(commit));
    }
    match (
        VersionSpecifiers::from_str(wanted),
        Version::from_str(&package.version),
    ) {
        (Ok(wanted), Ok(version)) => wanted.contains(&version),
        _ => true,
    }
}
