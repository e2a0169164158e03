//! The kernels in a CUDA binary: a cubin, a fatbin, or a host's object, library, archive or program.
//!
//! Only one cubin is in memory at a time, so the size of the file does not matter.

pub mod cubin;
mod fatbin;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef, elf};

use crate::model::CompiledKernel;

/// The largest cubin, unpacked.
const MAX_CUBIN_BYTES: u64 = 1 << 30;
/// The most kernels of one file, where each architecture counts.
const MAX_KERNELS: usize = 2_000_000;
/// The sections of a host's file that hold fatbins: of linked code, and of code compiled with `-rdc`.
const SECTIONS: [&[u8]; 2] = [b".nv_fatbin", b"__nv_relfatbin"];

/// Why a file's kernels cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a cubin, a fatbin, an archive or a 64-bit ELF file")]
    Unrecognised,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it holds {0}, which this perf-gate cannot read")]
    Unsupported(String),
    #[error("it is over the limit of 1 GiB for a cubin, or of {MAX_KERNELS} kernels")]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The device code of a file.
#[derive(Debug, Default)]
pub struct Contents {
    /// Its kernels. One that several translation units hold comes several times.
    pub kernels: Vec<CompiledKernel>,
    /// Whether it also has code that is not compiled to the end, such as PTX.
    pub has_other_code: bool,
    /// A library has each long symbol once for each architecture, and they share their memory.
    symbols: HashSet<Arc<str>>,
}

impl Contents {
    fn add_cubin(&mut self, bytes: &[u8]) -> Result<(), Error> {
        for mut kernel in cubin::kernels(bytes)? {
            match self.symbols.get(&kernel.symbol) {
                Some(known) => kernel.symbol = known.clone(),
                None => drop(self.symbols.insert(kernel.symbol.clone())),
            }
            self.kernels.push(kernel);
        }
        if self.kernels.len() > MAX_KERNELS {
            return Err(Error::TooLarge);
        }
        Ok(())
    }
}

/// Reads the kernels of a file, whichever of the kinds it is.
pub fn read(mut file: impl Read + Seek) -> Result<Contents, Error> {
    let whole = 0..file.seek(SeekFrom::End(0))?;
    let start = read_range(&mut file, 0..whole.end.min(20))?;
    let mut contents = Contents::default();
    if start.starts_with(&fatbin::MAGIC) {
        fatbin::read_all(&mut file, whole, &mut contents)?;
    } else if start.starts_with(&elf::ELFMAG) && start.ends_with(&elf::EM_CUDA.to_le_bytes()) {
        contents.add_cubin(&read_range(&mut file, whole)?)?;
    } else if start.starts_with(&elf::ELFMAG) || start.starts_with(&object::archive::MAGIC) {
        let cache = ReadCache::new(file);
        let parts = fatbin_sections(&cache)?;
        let mut file = cache.into_inner();
        for part in parts {
            fatbin::read_all(&mut file, part, &mut contents)?;
        }
    } else {
        return Err(Error::Unrecognised);
    }
    Ok(contents)
}

/// Where the fatbins lie in a host's ELF file, or in each that an archive holds.
fn fatbin_sections<R: Read + Seek>(file: &ReadCache<R>) -> Result<Vec<Range<u64>>, Error> {
    if file.read_bytes_at(0, 4) == Ok(&elf::ELFMAG) {
        return Ok(Vec::from_iter(fatbin_section(file, 0)?));
    }
    let mut parts = Vec::new();
    for member in ArchiveFile::parse(file)?.members() {
        let (offset, size) = member?.file_range();
        let member = file.range(offset, size);
        if member.read_bytes_at(0, 4) == Ok(&elf::ELFMAG) {
            parts.extend(fatbin_section(member, offset)?);
        }
    }
    Ok(parts)
}

/// The section of an ELF file that holds its fatbins. A program that has both has linked the second into the first.
fn fatbin_section<'a>(file: impl ReadRef<'a>, offset: u64) -> Result<Option<Range<u64>>, Error> {
    let header = elf::FileHeader64::<Endianness>::parse(file).map_err(|_| Error::Unrecognised)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, file)?;
    let mut found = SECTIONS
        .iter()
        .filter_map(|name| sections.section_by_name(endian, name));
    let Some((start, size)) = found.find_map(|(_, section)| section.file_range(endian)) else {
        return Ok(None);
    };
    match start.checked_add(size) {
        Some(end) if file.len().is_ok_and(|length| end <= length) => {
            Ok(Some(offset + start..offset + end))
        }
        _ => Err(Error::Damaged("it is cut short".into())),
    }
}

fn read_range(file: &mut (impl Read + Seek), range: Range<u64>) -> Result<Vec<u8>, Error> {
    let length = range.end - range.start;
    if length > MAX_CUBIN_BYTES {
        return Err(Error::TooLarge);
    }
    file.seek(SeekFrom::Start(range.start))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < length {
        return Err(Error::Damaged("it is cut short".into()));
    }
    Ok(bytes)
}
