//! The kernels of one cubin. NVIDIA does not document the layout of its `.nv.info` sections.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::Error;
use crate::model::{CompiledKernel, symbol};

const LE: LittleEndian = LittleEndian;
/// The bit of a symbol's `st_other` that marks a kernel.
const IS_ENTRY: u8 = 0x10;

/// The attributes of `.nv.info`, each of which holds a symbol's index and a count.
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const REGISTERS: u8 = 0x2f;
/// The attributes of `.nv.info.<symbol>`.
const TOOLKIT_VERSION: u8 = 0x37;
const ANNOTATIONS: u8 = 0x55;
/// An annotation is a kind and an instruction's offset. This kind marks a spill or a refill.
const SPILL: u32 = 1;
const FIRST_TOOLKIT_WITH_SPILLS: u32 = 128;
/// From sm_90 on, the linker adds this much to a kernel's shared memory, which the driver reserves.
const RESERVED_SHARED_BYTES: u64 = 1024;

/// Reads the kernels of a cubin.
pub fn kernels(bytes: &[u8]) -> Result<Vec<CompiledKernel>, Error> {
    let header = FileHeader64::<LittleEndian>::parse(bytes)?;
    let flags = header.e_flags(LE);
    let sm = match header.e_ident().abi_version {
        ..=7 => flags & 0xff,
        8 => (flags >> 8) & 0xff,
        later => {
            return Err(Error::Unsupported(format!(
                "a cubin of ABI version {later}"
            )));
        }
    };
    let is_linked = header.e_type(LE) != object::elf::ET_REL;
    let sections = header.sections(LE, bytes)?;
    let symbols = sections.symbols(LE, bytes, object::elf::SHT_SYMTAB)?;
    let mut by_name = HashMap::new();
    for section in sections.iter() {
        by_name.insert(sections.section_name(LE, section)?, section);
    }
    let section =
        |start: &str, symbol: &[u8]| by_name.get(&[start.as_bytes(), symbol].concat()[..]);
    let data = |start: &str, symbol: &[u8]| {
        section(start, symbol).map_or(Ok(&[][..]), |it| it.data(LE, bytes))
    };

    let mut counts = HashMap::new();
    for (attribute, payload) in attributes(data(".nv.info", b"")?) {
        if let [symbol, count] = words(payload)[..] {
            counts.insert((attribute, symbol as usize), u64::from(count));
        }
    }
    let mut kernels = Vec::new();
    // Sections never overlap in a real file. In a damaged one, each could claim the whole of it.
    let mut unread = bytes.len();
    for (index, entry) in symbols.enumerate() {
        if entry.st_other() & IS_ENTRY == 0 || entry.is_undefined(LE) {
            continue;
        }
        let name = symbols.symbol_name(LE, entry)?;
        let (text, info) = (data(".text.", name)?, data(".nv.info.", name)?);
        let Some(left) = unread.checked_sub(text.len() + info.len() + name.len()) else {
            return Err(Error::Damaged("a cubin's sections overlap".into()));
        };
        unread = left;
        let mut code = DefaultHasher::new();
        code.write(text);
        let count = |attribute| counts.get(&(attribute, index.0)).copied().unwrap_or(0);
        let shared = section(".nv.shared.", name).map_or(0, |it| it.sh_size(LE));
        let reserved = if is_linked && sm >= 90 && shared >= RESERVED_SHARED_BYTES {
            RESERVED_SHARED_BYTES
        } else {
            0
        };
        kernels.push(CompiledKernel {
            symbol: symbol::normalised(&String::from_utf8_lossy(name)).into(),
            sm,
            code: code.finish(),
            registers: count(REGISTERS),
            spills: spills(info),
            // The stack has the frames of the functions that it calls. Recursion makes that unknown.
            stack: count(FRAME_SIZE).max(
                Some(count(STACK_SIZE))
                    .filter(|size| *size != u64::from(u32::MAX))
                    .unwrap_or(0),
            ),
            shared: shared - reserved,
        });
    }
    Ok(kernels)
}

/// The spill instructions in a kernel's own attributes, unless its compiler did not list them.
fn spills(info: &[u8]) -> Option<u64> {
    let mut spills = None;
    for (attribute, payload) in attributes(info) {
        if attribute == ANNOTATIONS {
            let annotations = words(payload);
            let count = annotations
                .iter()
                .step_by(2)
                .filter(|kind| **kind == SPILL)
                .count();
            *spills.get_or_insert(0) += count as u64;
        } else if attribute == TOOLKIT_VERSION
            && words(payload).first() >= Some(&FIRST_TOOLKIT_WITH_SPILLS)
        {
            spills.get_or_insert(0);
        }
    }
    spills
}

/// Each attribute of a `.nv.info` section, with its payload.
///
/// An attribute is a format, its number and a 16-bit value. In format 4, that is the length of a payload.
fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[format, attribute, low, high], rest) = section.split_first_chunk()?;
        let length = if format == 4 {
            u16::from_le_bytes([low, high])
        } else {
            0
        };
        let (payload, rest) = rest.split_at_checked(length.into())?;
        section = rest;
        Some((attribute, payload))
    })
}

fn words(payload: &[u8]) -> Vec<u32> {
    let (words, _) = payload.as_chunks();
    words.iter().map(|word| u32::from_le_bytes(*word)).collect()
}
