//! A disk cache of compiled kernels, keyed by a hash of all the compiler's inputs.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::Regex;

use crate::model::text::stable_hash;

/// Files older than this are removed whenever one is added.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A module image that the driver can load, and the kernel's symbol name in it.
pub struct Compiled {
    pub image: Vec<u8>,
    pub symbol: String,
}

/// The cache file for one compilation. If the cache is unusable, the only cost is compile time.
pub struct Slot(PathBuf);

impl Slot {
    /// Hashes the source, its headers and `settings`. Returns `None` if the headers cannot be
    /// determined from the text, as with `#include MACRO`. Headers outside `dirs` belong to the
    /// toolkit, which `settings` identifies.
    pub fn of(cache: &Path, file: &Path, dirs: &[PathBuf], settings: &str) -> Option<Self> {
        static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"#\s*include\s*(?:["<]([^">\n]+))?"#).expect("a valid regex")
        });
        let mut key = settings.as_bytes().to_vec();
        let mut seen = BTreeSet::new();
        let mut pending = vec![file.to_owned()];
        while let Some(file) = pending.pop() {
            if !seen.insert(file.canonicalize().ok()?) {
                continue;
            }
            let text = fs::read(&file).ok()?;
            for found in INCLUDE.captures_iter(&text) {
                let name = str::from_utf8(found.get(1)?.as_bytes()).ok()?;
                let places = file
                    .parent()
                    .into_iter()
                    .chain(dirs.iter().map(PathBuf::as_path));
                pending.extend(
                    places
                        .map(|dir| dir.join(name))
                        .filter(|header| header.is_file()),
                );
            }
            key.extend(format!("\0{}\0", file.display()).bytes().chain(text));
        }
        Some(Self(
            cache.join(format!("kernels/{:016x}", stable_hash(key))),
        ))
    }

    /// Reads the cached kernel, if there is one.
    pub fn get(&self) -> Option<Compiled> {
        let bytes = fs::read(&self.0).ok()?;
        let (symbol, image) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?);
        Some(Compiled {
            symbol: str::from_utf8(symbol).ok()?.into(),
            image: image[1..].into(),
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
        let mut file = tempfile::NamedTempFile::new_in(dir).ok()?;
        file.write_all(&[compiled.symbol.as_bytes(), &[0], &compiled.image].concat())
            .and_then(|()| file.as_file().sync_all())
            .ok()?;
        file.persist(&self.0).ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_to_any_header_or_setting_misses() {
        let dir = tempfile::tempdir().unwrap();
        let (file, dirs) = (dir.path().join("k.cu"), [dir.path().join("include")]);
        fs::create_dir(&dirs[0]).unwrap();
        let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
        write(
            "k.cu",
            "\u{feff}/* ours */ # include \"a.h\"\n#include <cuda_fp16.h>",
        );
        write("a.h", "#include <b.h>\n#include \"a.h\"");
        write("include/b.h", "one");
        let slot = |settings| Slot::of(dir.path(), &file, &dirs, settings);
        slot("sm_90")
            .unwrap()
            .put(&Compiled {
                symbol: "f".into(),
                image: vec![0, 7],
            })
            .unwrap();
        assert_eq!(
            slot("sm_90").unwrap().get().map(|it| (it.symbol, it.image)),
            Some(("f".into(), vec![0, 7]))
        );
        assert!(slot("sm_80").unwrap().get().is_none());
        write("include/b.h", "two");
        assert!(slot("sm_90").unwrap().get().is_none());
        write("include/b.h", "#include CHOSEN");
        assert!(slot("sm_90").is_none());
    }
}
