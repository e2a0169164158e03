//! Reads a Python project's name and the versions that it asks for, from its manifests and lock files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::model::Pin;

/// How a file lists its packages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manifest {
    /// It has only requirements, a line each.
    Requirements,
    /// It has a table for each package, as uv, Poetry and PDM write them.
    Lock,
    /// The same in JSON.
    PipenvLock,
    /// It describes the project, with requirements among other things.
    Project,
}

impl Manifest {
    /// The kind of a file, if it may hold pins.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let mentions = |word| path.to_string_lossy().contains(word);
        match name {
            "uv.lock" | "poetry.lock" | "pdm.lock" | "pylock.toml" => Some(Self::Lock),
            "Pipfile.lock" => Some(Self::PipenvLock),
            "pyproject.toml" | "setup.py" | "setup.cfg" => Some(Self::Project),
            "environment.yml" | "environment.yaml" => Some(Self::Requirements),
            _ if name.ends_with(".txt")
                && (mentions("requirements") || mentions("constraints")) =>
            {
                Some(Self::Requirements)
            }
            _ => None,
        }
    }

    /// The pins that differ between two versions of a file of this kind.
    pub fn edited_pins(self, file: &Path, base: &str, head: &str) -> Vec<Pin> {
        let read = |text| match self {
            Self::Lock => locked(text),
            Self::PipenvLock => locked_by_pipenv(text),
            Self::Requirements => required(text),
            Self::Project => required(text)
                .into_iter()
                .chain(required_by_poetry(text))
                .collect(),
        };
        let with_marker = head.lines().filter_map(|line| line.split_once(';'));
        let with_marker: Wanted = with_marker
            .flat_map(|(requirement, _)| required(requirement))
            .collect();
        let (mut base, head) = (read(base), read(head));
        let pin = |package: String, base, head| Pin {
            file: file.into(),
            has_marker: with_marker.contains_key(&package),
            package,
            base,
            head,
        };
        let mut pins = Vec::new();
        for (package, wanted) in head {
            let before = base.remove(&package).unwrap_or_default();
            pins.push(pin(package, before, wanted));
        }
        pins.extend(
            base.into_iter()
                .map(|(package, wanted)| pin(package, wanted, Vec::new())),
        );
        pins.retain(|it| it.base != it.head);
        pins
    }
}

/// The alternatives that a file allows, by package. Markers give some packages more than one.
type Wanted = BTreeMap<String, Vec<String>>;

fn required(text: &str) -> Wanted {
    static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
        let specifier = r"(?:[<>]=?|[=!~]=|=) ?\d[\w.*+!]*";
        let start = r#"(?m)(?:^[ \t-]*|["'])([A-Za-z][\w.-]*)(?:\[[^\]]*\])? *"#;
        let commit = r"@ *git\+\S+@([0-9a-f]{7,40})\b";
        Regex::new(&format!(
            r"{start}(?:\(?({specifier}(?: *, *{specifier})*)|{commit})"
        ))
        .expect("a valid regex")
    });
    let mut wanted = Wanted::new();
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    for found in
        lines.flat_map(|line| REQUIREMENT.captures_iter(line.trim_start_matches('\u{feff}')))
    {
        let allowed = match found.get(2).map(|it| it.as_str()) {
            None => format!("@{}", &found[3]),
            // `name = 1` is an assignment, and `name=1.2` is how conda writes `==1.2.*`.
            Some(text) if text.starts_with("= ") => continue,
            Some(text) if text.starts_with('=') && !text.starts_with("==") => {
                format!("={}.*", text.trim_end_matches(".*"))
            }
            Some(text) => text.replace(' ', ""),
        };
        wanted
            .entry(Pin::normalised(&found[1]))
            .or_default()
            .push(allowed);
    }
    wanted
}

/// Poetry writes `name = "1.2"` for that very version. Its ranges are left to its lock file.
fn required_by_poetry(text: &str) -> Wanted {
    let file: toml::Table = text.parse().unwrap_or_default();
    let table = || {
        file.get("tool")?
            .get("poetry")?
            .get("dependencies")?
            .as_table()
    };
    let exact = |(name, value): (&String, &toml::Value)| {
        let version = value
            .get("version")
            .unwrap_or(value)
            .as_str()?
            .trim_start_matches("==");
        version
            .starts_with(|it: char| it.is_ascii_digit())
            .then(|| (Pin::normalised(name), vec![format!("=={version}")]))
    };
    table().into_iter().flatten().filter_map(exact).collect()
}

fn locked_by_pipenv(text: &str) -> Wanted {
    let file: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let packages = ["default", "develop"]
        .into_iter()
        .filter_map(|it| file[it].as_object())
        .flatten();
    let pin = |(name, package): (&String, &serde_json::Value)| {
        Some((
            Pin::normalised(name),
            vec![package["version"].as_str()?.into()],
        ))
    };
    packages.filter_map(pin).collect()
}

fn locked(text: &str) -> Wanted {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Lock {
        #[serde(alias = "packages")]
        package: Vec<Locked>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Locked {
        name: String,
        version: Option<String>,
        source: toml::Table,
    }
    let mut wanted = Wanted::new();
    for package in toml::from_str::<Lock>(text).unwrap_or_default().package {
        let source = |key| package.source.get(key)?.as_str();
        let of_uv = source("git").and_then(|url| Some(url.rsplit_once('#')?.1));
        let allowed = match of_uv.or(source("resolved_reference")) {
            Some(commit) => Some(format!("@{commit}")),
            None => package
                .version
                .as_ref()
                .map(|version| format!("=={version}")),
        };
        wanted
            .entry(Pin::normalised(&package.name))
            .or_default()
            .extend(allowed);
    }
    wanted
}

/// The normalised name of the distribution that a pyproject.toml, a setup.py or a setup.cfg describes.
pub fn project_name(path: &Path, text: &str) -> Option<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?ms)(?:\bsetup\(.*?\bname\s*=\s*["']|^\[metadata\].*?^name *= *)([\w.-]+)"#)
            .expect("a valid regex")
    });
    if !path.ends_with("pyproject.toml") {
        return Some(Pin::normalised(&NAME.captures(text)?[1]));
    }
    let file: toml::Table = text.parse().ok()?;
    let project = file
        .get("project")
        .or_else(|| file.get("tool")?.get("poetry"))?;
    Some(Pin::normalised(project.get("name")?.as_str()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pins_that_a_change_edits_are_given() {
        let lock = |version, source| {
            format!(
                "[[package]]\nname = 'six'\nversion = '1'\n[[package]]\nname = 'triton'\nversion = '{version}'\n{source}"
            )
        };
        let cases = [
            (
                "requirements.txt",
                "six==1\r\nTriton==3.5.0\r\n".into(),
                "six==1\r\nTriton == 3.6.0  # why\r\n# triton==9".into(),
                "==3.5.0 > ==3.6.0",
            ),
            (
                "requirements/cuda.txt",
                "triton".into(),
                "triton[tutorials]>=3.6, <4; python_version >= '3.9'".into(),
                " > >=3.6,<4",
            ),
            (
                "pyproject.toml",
                "width = 80\ndependencies = ['six', 'triton~=3.5']".into(),
                "width = 99\ndependencies = ['six']".into(),
                "~=3.5 > ",
            ),
            (
                "setup.py",
                "install_requires=['triton==3']".into(),
                "install_requires=['triton @ git+https://example.com/t@0123abc']".into(),
                "==3 > @0123abc",
            ),
            (
                "pyproject.toml",
                "[tool.poetry.dependencies]\ntriton = '3.5.0'".into(),
                "[tool.poetry.dependencies]\ntriton = { version = '3.6.0' }".into(),
                "==3.5.0 > ==3.6.0",
            ),
            (
                "Pipfile.lock",
                r#"{"default": {"triton": {"version": "==3.5.0"}}}"#.into(),
                r#"{"default": {"triton": {"version": "==3.6.0"}}}"#.into(),
                "==3.5.0 > ==3.6.0",
            ),
            (
                "environment.yml",
                "  - triton=3.5".into(),
                "  - triton=3.6.*".into(),
                "==3.5.* > ==3.6.*",
            ),
            (
                "uv.lock",
                lock("3.5.0", ""),
                lock("3.6.0", ""),
                "==3.5.0 > ==3.6.0",
            ),
            (
                "uv.lock",
                lock("3", "source = { git = 'x#aa' }"),
                lock("3", "source = { git = 'x#bb' }"),
                "@aa > @bb",
            ),
        ];
        for (file, base, head, expected) in cases {
            let file = Path::new(file);
            let pins = Manifest::of(file).unwrap().edited_pins(file, &base, &head);
            let shown = |it: &Pin| {
                format!(
                    "{} {} > {}",
                    it.package,
                    it.base.join("|"),
                    it.head.join("|")
                )
            };
            assert_eq!(
                Vec::from_iter(pins.iter().map(shown)),
                [format!("triton {expected}")]
            );
        }
    }

    #[test]
    fn a_project_is_named_in_any_of_its_manifests() {
        for (file, text) in [
            ("pyproject.toml", "[project]\nname = 'Flash_Attn'"),
            ("pyproject.toml", "[tool.poetry]\nname = 'flash.attn'"),
            (
                "setup.py",
                "ext = Extension(name='_C')\nsetup(\n    name=\"flash_attn\",\n)",
            ),
            ("setup.cfg", "[metadata]\nname = flash-attn\n"),
        ] {
            assert_eq!(
                project_name(file.as_ref(), text).as_deref(),
                Some("flash-attn"),
                "{text}"
            );
        }
    }
}
