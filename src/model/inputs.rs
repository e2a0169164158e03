//! What the two sides of a pair depend on, beside their own code.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Side;

/// How the inputs of one config entry compare between the sides.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryInputs {
    /// The name of its `[[benchmark]]` table.
    pub benchmark: String,
    /// Whether both sides ran the same config on the same bytes, with no outside server.
    pub same: bool,
    /// The packages and the shared libraries that were loaded, and that differ.
    pub packages: Vec<PackageChange>,
    /// Every third-party package that the head loaded.
    #[serde(skip)]
    pub loaded: Vec<LoadedPackage>,
}

/// A package at one version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedPackage {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The name of the folder in the checkout that holds it, such as `.venv`. With none, it is outside.
    pub home: Option<String>,
}

/// A package or a shared library that differs between the sides.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PackageChange {
    /// Its name.
    pub name: String,
    /// Its version on the base, unless the base lacks it.
    pub base: Option<String>,
    /// The same for the head.
    pub head: Option<String>,
}

/// What one file asks of one package's version, where a change edits that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin {
    /// The file, by its path from the top.
    pub file: PathBuf,
    /// The package's normalised name.
    pub package: String,
    /// What the base's file allows. Each item is an alternative: PEP 440's specifiers, or `@` and a commit.
    pub base: Vec<String>,
    /// The same for the head's file.
    pub head: Vec<String>,
    /// Whether it holds only on some platforms, or for some versions of Python.
    pub has_marker: bool,
}

impl Pin {
    /// What one side's file allows. It is empty if that file does not limit the package.
    pub fn on(&self, side: Side) -> &[String] {
        match side {
            Side::Head => &self.head,
            Side::Base => &self.base,
        }
    }

    /// A package's name in the one spelling by which indexes compare names.
    pub fn normalised(name: &str) -> String {
        name.to_lowercase().replace(['_', '.'], "-")
    }
}
