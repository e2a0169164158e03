//! Generates the table of subtypes. Rows are only ever added, so no released key changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use perf_gate::internals::{PciId, PciTable, Route, Subtype};
use serde::Deserialize;

use crate::root;

const HEADER: &str = "\
# PCI device ID, subsystem (* for any other) and subtype. Made by `cargo xtask subtypes`; NOTICE
# credits the sources. A key that ends in its device ID shares its product name with other hardware.
";

#[derive(Deserialize)]
struct Product {
    device_id: String,
    subsystem_vendor_id: String,
    subsystem_id: String,
    product_name: String,
}

/// For each device ID, the product name of each subsystem.
type Catalogue = BTreeMap<u16, BTreeMap<Option<u32>, Subtype>>;

/// Adds to `src/model/pci_table.txt` what it lacks.
pub fn extend(csv: &Path) -> Result<()> {
    let path = root().join("src/model/pci_table.txt");
    let old = std::fs::read_to_string(&path)?;
    let new = extended(&old, &catalogue(&std::fs::read_to_string(csv)?)?)?;
    println!("Added {} lines.", new.lines().count() - old.lines().count());
    Ok(std::fs::write(path, new)?)
}

fn catalogue(csv: &str) -> Result<Catalogue> {
    let mut catalogue = Catalogue::new();
    for product in csv::Reader::from_reader(csv.as_bytes()).deserialize() {
        let Product {
            device_id,
            subsystem_vendor_id,
            subsystem_id,
            product_name,
        } = product?;
        let word = Some(subsystem_id + &subsystem_vendor_id).filter(|word| !word.is_empty());
        let subsystem = word
            .map(|word| u32::from_str_radix(&word, 16))
            .transpose()?;
        let name = Subtype::from_name(&product_name).context("a product has no name")?;
        catalogue
            .entry(u16::from_str_radix(&device_id, 16)?)
            .or_default()
            .insert(subsystem, name);
    }
    // The subsystem matters only where one device ID covers several products.
    for names in catalogue.values_mut() {
        if let [only] = Vec::from_iter(names.values().cloned().collect::<BTreeSet<_>>()).as_slice()
        {
            names.insert(None, only.clone());
        }
        let usual = names.get(&None).cloned();
        names.retain(|subsystem, name| subsystem.is_none() || Some(&*name) != usual.as_ref());
    }
    Ok(catalogue)
}

fn extended(old: &str, catalogue: &Catalogue) -> Result<String> {
    let released = PciTable::parse(old).context("the table is damaged")?;
    let mut text = String::from(if old.is_empty() { HEADER } else { old });
    for (&device, names) in catalogue {
        for (&subsystem, name) in names {
            let (key, route) = released
                .identify(Some(PciId { device, subsystem }), Some(name.as_str()))
                .context("a key")?;
            // A released perf-gate already gives this card a key by its name, and the row must agree.
            // Only the first table is free to set apart names that several devices share.
            let shared = catalogue
                .values()
                .filter(|names| names.values().any(|other| other == name))
                .count()
                > 1;
            let key = if old.is_empty() && shared {
                name.with_suffix(&format!("{device:04X}"))
            } else {
                key
            };
            if route != Route::PciId {
                writeln!(
                    text,
                    "{device:04X} {} {key}",
                    subsystem.map_or("*".into(), |word| format!("{word:08X}"))
                )?;
            }
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(old: &str, products: &str) -> String {
        let csv = format!("device_id,subsystem_vendor_id,subsystem_id,product_name\n{products}");
        extended(old, &catalogue(&csv).unwrap())
            .unwrap()
            .replace(HEADER, "")
    }

    #[test]
    fn subsystems_and_suffixes_appear_only_where_needed() {
        let products =
            "0001,10DE,000A,NVIDIA A\n0002,10DE,000A,B 1\n0002,10DE,000B,B-2\n0003,,,C\n0004,,,C\n";
        assert_eq!(
            rows("", products),
            "0001 * A\n0002 000A10DE B_1\n0002 000B10DE B_2\n0003 * C_0003\n0004 * C_0004\n"
        );
    }

    #[test]
    fn a_new_namesake_renames_nothing() {
        assert_eq!(
            rows("0001 * A\n", "0001,,,A\n0002,,,A\n"),
            "0001 * A\n0002 * A_0002\n"
        );
    }
}
