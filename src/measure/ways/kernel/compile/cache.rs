//! A disk cache of compiled kernels, keyed by a hash of all the compiler's inputs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use regex::bytes::Regex;

use super::{Compiled, Request};
use crate::model::text::stable_hash;

/// Files older than this are removed whenever one is added.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Options that name a folder of headers.
const FOLDER_OPTIONS: [&str; 4] = ["--include-path", "--system-include", "-isystem", "-I"];
/// Options by which files can reach the compiler without a trace in the source or in the options above.
const OPAQUE_OPTIONS: [&str; 8] = [
    "-include",
    "--pre-include",
    "-optf",
    "--options-file",
    "-Xcompiler",
    "--compiler-options",
    "-ccbin",
    "--compiler-bindir",
];
/// Variables that name folders of headers for nvcc's preprocessor.
const FOLDER_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];
/// Variables that hold more options for nvcc.
const OPTION_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The cache file for one compilation. If the cache is unusable, the only cost is compile time.
///
/// The file holds a checksum of the rest, a line of JSON and the image.
pub struct Slot(PathBuf);

impl Slot {
    /// Hashes the source, its headers and the settings. Returns `None` if the headers cannot be
    /// determined from the text, as with `#include MACRO`. A header that is in none of the folders is
    /// taken to belong to the system.
    pub fn of(cache: &Path, request: &Request) -> Option<Self> {
        let Request {
            file,
            entry,
            defines,
            settings,
            compiler,
            capability,
            toolkit,
            variables,
        } = *request;
        let values_of = |names: [&'static str; 2]| {
            let named = variables
                .iter()
                .filter(move |(name, _)| names.iter().any(|it| name == it));
            named.map(|(_, value)| value)
        };
        let flags: Vec<&OsString> = values_of(OPTION_VARIABLES).collect();
        let mut options = settings.options.clone();
        for flags in &flags {
            options.extend(flags.to_str()?.split_whitespace().map(String::from));
        }
        let mut dirs = request.own_include_dirs();
        dirs.extend(folders_in(&options)?);
        dirs.extend(values_of(FOLDER_VARIABLES).flat_map(env::split_paths));

        let version = env!("CARGO_PKG_VERSION");
        let identity = toolkit.identity();
        let settings = format!(
            "{version} {entry:?} {defines:?} {settings:?} {flags:?} {compiler:?} {capability} {identity}"
        );
        let key = [
            settings.into_bytes(),
            sources(file, &dirs, &toolkit.include)?,
        ]
        .concat();
        Some(Self(
            cache.join(format!("kernels/{:016x}", stable_hash(key))),
        ))
    }

    /// Reads the cached kernel, unless there is none or it is damaged.
    pub fn get(&self) -> Option<Compiled> {
        let bytes = fs::read(&self.0).ok()?;
        let (checksum, rest) = bytes.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != stable_hash(rest) {
            return None;
        }
        let (json, image) = rest.split_at(memchr::memchr(b'\n', rest)?);
        Some(Compiled {
            image: image[1..].into(),
            ..serde_json::from_slice(json).ok()?
        })
    }

    /// Writes the cache file atomically.
    pub fn put(&self, compiled: &Compiled) -> Option<()> {
        let dir = self.0.parent()?;
        fs::create_dir_all(dir).ok()?;
        for entry in fs::read_dir(dir).ok()?.flatten() {
            if entry
                .metadata()
                .and_then(|data| data.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
            {
                fs::remove_file(entry.path()).ok();
            }
        }
        let rest = [
            &serde_json::to_vec(compiled).ok()?,
            &b"\n"[..],
            &compiled.image,
        ]
        .concat();
        let mut file = tempfile::NamedTempFile::new_in(dir).ok()?;
        file.write_all(&stable_hash(&rest).to_le_bytes()).ok()?;
        file.write_all(&rest).ok()?;
        file.persist(&self.0).ok().map(drop)
    }
}

/// The folders of headers that some options name, or `None` if they bring in files by other means.
fn folders_in(options: &[String]) -> Option<Vec<PathBuf>> {
    let mut folders = Vec::new();
    let mut options = options.iter();
    while let Some(option) = options.next() {
        if OPAQUE_OPTIONS.iter().any(|name| option.starts_with(name)) {
            return None;
        }
        let list = match FOLDER_OPTIONS
            .iter()
            .find_map(|name| option.strip_prefix(name))
        {
            Some("") => options.next()?,
            Some(value) => value.trim_start_matches(['=', ' ']),
            None => continue,
        };
        folders.extend(list.split(',').map(PathBuf::from));
    }
    Some(folders)
}

/// The names and texts of a file and of all that it may include.
///
/// The toolkit's folders are searched too, since under conda they also hold other libraries' headers.
fn sources(file: &Path, dirs: &[PathBuf], toolkit: &[PathBuf]) -> Option<Vec<u8>> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"#\s*include\s*(?:["<]([^">\n]+))?"#).expect("a valid regex")
    });
    let mut all = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = vec![file.to_owned()];
    while let Some(file) = pending.pop() {
        if !seen.insert(file.canonicalize().ok()?) {
            continue;
        }
        let text = fs::read(&file).ok()?;
        for found in INCLUDE.captures_iter(&text) {
            let name = match found.get(1) {
                Some(name) => str::from_utf8(name.as_bytes()).ok()?,
                None if toolkit.iter().any(|dir| file.starts_with(dir)) => continue,
                None => return None,
            };
            let places = file
                .parent()
                .into_iter()
                .chain(dirs.iter().chain(toolkit).map(PathBuf::as_path));
            pending.extend(
                places
                    .map(|dir| dir.join(name))
                    .filter(|header| header.is_file()),
            );
        }
        all.extend(format!("\0{}\0", file.display()).bytes().chain(text));
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::toolkit::Toolkit;
    use crate::plan::Compilation;

    struct Project(tempfile::TempDir);

    impl Project {
        fn new() -> Self {
            let project = Self(tempfile::tempdir().unwrap());
            fs::create_dir(project.0.path().join("include")).unwrap();
            project.write(
                "k.cu",
                "\u{feff}/* ours */ # include \"a.h\"\n#include <cuda_fp16.h>",
            );
            project.write("a.h", "#include <b.h>\n#include \"a.h\"");
            project.write("include/b.h", "one");
            project
        }

        fn write(&self, name: &str, text: &str) {
            fs::write(self.0.path().join(name), text).unwrap();
        }

        /// `DIR` in an option stands for the folder of `b.h`.
        fn slot(&self, options: &[&str], capability: i32) -> Option<Slot> {
            let include = self.0.path().join("include");
            let options = options
                .iter()
                .map(|it| it.replace("DIR", include.to_str().unwrap()));
            let request = Request {
                file: &self.0.path().join("k.cu"),
                entry: "f",
                defines: &[],
                settings: &Compilation {
                    options: options.collect(),
                    ..Compilation::default()
                },
                compiler: None,
                capability,
                toolkit: &Toolkit {
                    include: vec![self.0.path().join("conda")],
                    ..Toolkit::default()
                },
                variables: &[],
            };
            Slot::of(self.0.path(), &request)
        }
    }

    fn compiled() -> Compiled {
        Compiled {
            symbol: "f".into(),
            image: vec![0, b'\n', 7],
            ..Compiled::default()
        }
    }

    #[test]
    fn an_edit_to_any_header_or_setting_misses() {
        for options in [
            &["-IDIR"][..],
            &["-I", "DIR"],
            &["--include-path=other,DIR"],
            &["-isystem=DIR"],
        ] {
            let project = Project::new();
            project.slot(options, 90).unwrap().put(&compiled()).unwrap();
            assert_eq!(project.slot(options, 90).unwrap().get(), Some(compiled()));
            assert_eq!(project.slot(options, 80).unwrap().get(), None);
            assert_eq!(
                project
                    .slot(&[options, &["--use_fast_math"]].concat(), 90)
                    .unwrap()
                    .get(),
                None
            );
            project.write("include/b.h", "two");
            assert_eq!(project.slot(options, 90).unwrap().get(), None);
        }
    }

    #[test]
    fn an_edit_to_a_header_beside_the_toolkits_misses() {
        let project = Project::new();
        fs::create_dir(project.0.path().join("conda")).unwrap();
        project.write("conda/b.h", "#include CHOSEN");
        project.slot(&[], 90).unwrap().put(&compiled()).unwrap();
        project.write("conda/b.h", "two");
        assert_eq!(project.slot(&[], 90).unwrap().get(), None);
    }

    #[test]
    fn nothing_is_cached_whose_headers_cannot_be_known() {
        let project = Project::new();
        assert!(project.slot(&["-include", "other.h"], 90).is_none());
        project.write("a.h", "#include CHOSEN");
        assert!(project.slot(&[], 90).is_none());
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let project = Project::new();
        let slot = project.slot(&[], 90).unwrap();
        slot.put(&compiled()).unwrap();
        let whole = fs::read(&slot.0).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&slot.0, damaged).unwrap();
                assert_eq!(slot.get(), None, "byte {at}");
            }
        }
    }
}
