//! From a card's PCI IDs and product name to its subtype.

use std::fmt;
use std::sync::LazyLock;

use serde::Serialize;

use super::Subtype;

/// What the PCI bus says a card is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PciId {
    /// The device ID.
    pub device: u16,
    /// NVML's subsystem word: the subsystem ID above its vendor's ID.
    pub subsystem: Option<u32>,
}

impl fmt::Display for PciId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "0x{:04X}", self.device)?;
        self.subsystem
            .map_or(Ok(()), |word| write!(f, "/0x{word:08X}"))
    }
}

/// How a subtype was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The PCI ID is in the table.
    PciId,
    /// The PCI ID is not in the table or does not identify the product, so the key comes from the
    /// product name.
    ProductName,
    /// There is no NVIDIA driver.
    CpuModel,
}

struct Row {
    id: PciId,
    name: Subtype,
    key: Subtype,
}

/// Known products. `cargo xtask subtypes` generates the built-in one.
pub struct PciTable(Vec<Row>);

impl PciTable {
    /// The table that ships with perf-gate.
    pub fn builtin() -> &'static Self {
        static TABLE: LazyLock<PciTable> = LazyLock::new(|| {
            PciTable::parse(include_str!("pci_table.txt")).expect("a test parses the table")
        });
        &TABLE
    }

    /// Reads lines of `DEVICE SUBSYSTEM KEY`, with `*` for any subsystem.
    pub fn parse(text: &str) -> Option<Self> {
        let row = |line: &str| {
            let [device, subsystem, key] = *line.split_whitespace().collect::<Vec<_>>() else {
                return None;
            };
            let subsystem = if subsystem == "*" {
                None
            } else {
                Some(u32::from_str_radix(subsystem, 16).ok()?)
            };
            let name = key.strip_suffix(&format!("_{device}")).unwrap_or(key);
            let id = PciId {
                device: u16::from_str_radix(device, 16).ok()?,
                subsystem,
            };
            Some(Row {
                id,
                name: name.parse().ok()?,
                key: key.parse().ok()?,
            })
        };
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(row)
            .collect::<Option<_>>()
            .map(Self)
    }

    /// Whether a pool's name for its cards is that of a known product, and not of this one.
    ///
    /// Words that no product has, such as `large` in `h100-large`, are the pool's own and do not count.
    pub fn names_another(&self, name: &Subtype, actual: &Subtype) -> bool {
        let words_of = |key: &Subtype| -> Vec<String> {
            let words = key.as_str().split(['_', '-']);
            words.map(str::to_ascii_lowercase).collect()
        };
        let products: Vec<_> = self.0.iter().map(|row| words_of(&row.key)).collect();
        let mut words = words_of(name);
        words.retain(|word| products.iter().any(|product| product.contains(word)));
        let fits = |product: &Vec<String>| words.iter().all(|word| product.contains(word));
        let has_model = words.iter().any(|word| {
            word.contains(char::is_numeric)
                && (word.len() > 3 || word.contains(char::is_alphabetic))
        });
        has_model && !fits(&words_of(actual)) && products.iter().any(fits)
    }

    /// The subtype of a card, or `None` where neither its IDs nor its name identify the hardware.
    pub fn identify(&self, id: Option<PciId>, name: Option<&str>) -> Option<(Subtype, Route)> {
        let listed = |id: PciId| self.0.iter().find(|row| row.id == id);
        if let Some(row) = id.and_then(|id| {
            listed(id).or_else(|| {
                listed(PciId {
                    subsystem: None,
                    ..id
                })
            })
        }) {
            return Some((row.key.clone(), Route::PciId));
        }
        let name =
            Subtype::from_name(name.unwrap_or("")).or_else(|| Subtype::from_name("Unknown"))?;
        let namesakes: Vec<_> = self.0.iter().filter(|row| row.name == name).collect();
        let key = match (id, namesakes.as_slice()) {
            (_, []) if !is_generic(&name) => name,
            (Some(id), _) => match namesakes.iter().find(|row| row.id.device == id.device) {
                Some(row) => row.key.clone(),
                // Other hardware under a known or generic name must not borrow its baselines.
                None => name.with_suffix(&format!("{:04X}", id.device)),
            },
            (None, [first, ..]) if namesakes.iter().all(|row| row.key == name) => first.key.clone(),
            (None, _) => return None,
        };
        Some((key, Route::ProductName))
    }

    /// The subtype of a vGPU: its profile's name, kept apart from any whole card of that name.
    pub fn identify_vgpu(&self, name: Option<&str>) -> Option<(Subtype, Route)> {
        let name = Subtype::from_name(name?).filter(|name| !is_generic(name))?;
        let taken = self.0.iter().any(|row| row.name == name);
        Some((
            if taken {
                name.with_suffix("vGPU")
            } else {
                name
            },
            Route::ProductName,
        ))
    }
}

/// The names that a driver gives to cards newer than itself.
fn is_generic(name: &Subtype) -> bool {
    let name = name.as_str().to_lowercase();
    name.ends_with("graphics_device") || ["unknown", "device", "gpu"].contains(&name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pools_name_counts_only_where_it_is_a_products() {
        for (name, is_another) in [
            ("H100", false),
            ("h100-large-2", false),
            ("DGX_H100", false),
            ("gpu", false),
            ("H100_PCIe", true),
            ("H200", true),
            ("a100-pool", true),
        ] {
            let [name, actual] = [name, "H100_80GB_HBM3"].map(|it| it.parse().unwrap());
            let found = PciTable::builtin().names_another(&name, &actual);
            assert_eq!(found, is_another, "{name}");
        }
    }
    use crate::model::text::stable_hash;

    fn identify(id: Option<(u16, u32)>, name: &str) -> Option<(String, Route)> {
        let id = id.map(|(device, word)| PciId {
            device,
            subsystem: Some(word),
        });
        PciTable::builtin()
            .identify(id, Some(name))
            .map(|(key, route)| (key.to_string(), route))
    }

    #[test]
    fn the_id_outranks_the_name() {
        for (device, subsystem, key) in [
            (0x2330, 0x16C0_10DE, "H100_80GB_HBM3"),
            (0x2330, 0x1234_1028, "H100_80GB_HBM3"),
            (0x2331, 0x1626_10DE, "H100_PCIe"),
            (0x2321, 0x1839_10DE, "H100_NVL"),
            (0x2339, 0x17FC_10DE, "H100"),
            (0x2335, 0x18BF_10DE, "H200"),
            (0x233B, 0x1996_10DE, "H200_NVL"),
            (0x2342, 0x16EB_10DE, "GH200_120GB"),
            (0x2342, 0x1809_10DE, "GH200_480GB"),
            (0x20B0, 0x134F_10DE, "A100_SXM4_40GB"),
            (0x20B0, 0x1450_10DE, "A100_PG509_200"),
            (0x20B2, 0x1463_10DE, "A100_SXM4_80GB"),
            (0x20B2, 0x1625_10DE, "PG509_210"),
            (0x2901, 0x1999_10DE, "B200"),
            (0x26B9, 0x1851_10DE, "L40S"),
            (0x220A, 0, "GeForce_RTX_3080_220A"),
        ] {
            assert_eq!(
                identify(Some((device, subsystem)), "Other"),
                Some((key.into(), Route::PciId))
            );
        }
    }

    #[test]
    fn the_name_serves_where_the_id_does_not() {
        for (id, name, key) in [
            (Some((0x3FFF, 0)), "NVIDIA X900-SXM7", "X900_SXM7"),
            (
                Some((0x2342, 0x9999_10DE)),
                "NVIDIA GH200 480GB",
                "GH200_480GB",
            ),
            (Some((0x3FFF, 0)), "NVIDIA H100 PCIe", "H100_PCIe_3FFF"),
            (
                Some((0x3FFF, 0)),
                "NVIDIA Graphics Device",
                "Graphics_Device_3FFF",
            ),
            (Some((0x3FFF, 0)), "", "Unknown_3FFF"),
            (None, "NVIDIA H100 PCIe", "H100_PCIe"),
            (None, "Tesla V100-PCIE-16GB", "Tesla_V100_PCIe_16GB"),
            (None, "Orin (nvgpu)", "Orin_nvgpu"),
        ] {
            assert_eq!(identify(id, name), Some((key.into(), Route::ProductName)));
        }
    }

    #[test]
    fn a_name_that_covers_several_products_is_not_enough() {
        for name in ["NVIDIA GeForce RTX 3080", "NVIDIA Graphics Device", ""] {
            assert_eq!(identify(None, name), None, "{name}");
        }
    }

    /// Users' baseline files are named by these keys. New rows go below them.
    #[test]
    fn released_rows_never_change() {
        let rows = include_str!("pci_table.txt")
            .lines()
            .filter(|line| !line.starts_with('#'));
        let released: Vec<_> = rows.take(734).collect();
        assert_eq!(stable_hash(released.join("\n")), 0x9cd5_a911_ca03_4147);
    }
}
