//! Fatbins: the containers in which a program holds its cubins and its PTX, often compressed.

use std::io::{Read, Seek};
use std::ops::Range;

use super::{Contents, Error, MAX_CUBIN_BYTES, read_range};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_BYTES: u64 = 16;
const ENTRY_HEADER_BYTES: u64 = 64;
/// Fatbins start at multiples of this within a section, with zeros between them.
const ALIGNMENT: u64 = 8;

const CUBIN_KIND: u64 = 2;
/// PTX, NVVM IR for link-time optimisation, and Mercury, the form from which the driver makes cubins.
const OTHER_CODE_KINDS: [u64; 3] = [1, 8, 0x10];
/// `nvcc --concat` compresses all entries as one.
const CONCATENATED_KIND: u64 = 0x100;
const LZ4_FLAG: u64 = 0x2000;
const ZSTD_FLAG: u64 = 0x8000;
/// No LZ4 block can grow by more than this factor.
const LZ4_MOST_GROWTH: u64 = 255;

/// The little-endian number in some bytes of a header.
fn field(header: &[u8], bytes: Range<usize>) -> u64 {
    header[bytes]
        .iter()
        .rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The `length` bytes from `start` on, if they end within their container.
fn within(container: &Range<u64>, start: u64, length: u64) -> Result<Range<u64>, Error> {
    match start.checked_add(length) {
        Some(end) if end <= container.end => Ok(start..end),
        _ => Err(Error::Damaged("a fatbin is cut short".into())),
    }
}

/// Reads the fatbins that follow each other in a part of a file.
pub fn read_all(
    file: &mut (impl Read + Seek),
    part: Range<u64>,
    contents: &mut Contents,
) -> Result<(), Error> {
    let mut at = part.start;
    while part.end.saturating_sub(at) >= HEADER_BYTES {
        let header = read_range(file, at..at + HEADER_BYTES)?;
        if field(&header, 0..8) == 0 {
            at += ALIGNMENT;
            continue;
        }
        if header[..4] != MAGIC {
            return Err(Error::Damaged(format!(
                "there is no fatbin at the offset {at}"
            )));
        }
        let version = field(&header, 4..6);
        if version != 1 {
            return Err(Error::Unsupported(format!("a fatbin of version {version}")));
        }
        let entries = within(
            &part,
            at + field(&header, 6..8).max(HEADER_BYTES),
            field(&header, 8..16),
        )?;
        at = part.start + (entries.end - part.start).next_multiple_of(ALIGNMENT);
        read_entries(file, entries, contents)?;
    }
    Ok(())
}

fn read_entries(
    file: &mut (impl Read + Seek),
    entries: Range<u64>,
    contents: &mut Contents,
) -> Result<(), Error> {
    let mut at = entries.start;
    while at < entries.end {
        let header = read_range(file, within(&entries, at, ENTRY_HEADER_BYTES)?)?;
        let start = at + field(&header, 4..8).max(ENTRY_HEADER_BYTES);
        let payload = within(&entries, start, field(&header, 8..16))?;
        let start_of_table = at + ENTRY_HEADER_BYTES;
        at = payload.end;
        if field(&header, 0..2) == CONCATENATED_KIND {
            let table = read_range(file, start_of_table..payload.start)?;
            let unpacked = decompressed(read_range(file, payload)?, &header)?;
            read_concatenated(&table, &unpacked, contents)?;
        } else if is_cubin(&header, contents)? {
            let stored = read_range(file, payload)?;
            contents.add_cubin(&decompressed(stored, &header)?)?;
        }
    }
    Ok(())
}

/// Whether an entry holds a cubin. Any other code is only noted.
fn is_cubin(header: &[u8], contents: &mut Contents) -> Result<bool, Error> {
    match field(header, 0..2) {
        CUBIN_KIND => Ok(true),
        kind if OTHER_CODE_KINDS.contains(&kind) => {
            contents.has_other_code = true;
            Ok(false)
        }
        kind => Err(Error::Unsupported(format!(
            "a fatbin entry of kind {kind:#x}"
        ))),
    }
}

/// Reads entries that were compressed together.
///
/// `table` has their count and its own size, and then their headers. In those, the header's size gives way to the entry's offset.
fn read_concatenated(table: &[u8], unpacked: &[u8], contents: &mut Contents) -> Result<(), Error> {
    let damaged = || Error::Damaged("a concatenated fatbin is cut short".into());
    let (start, headers) = table.split_at_checked(8).ok_or_else(damaged)?;
    let mut headers = headers.chunks_exact(ENTRY_HEADER_BYTES as usize);
    for _ in 0..field(start, 0..4) {
        let header = headers.next().ok_or_else(damaged)?;
        if is_cubin(header, contents)? {
            let part = within(
                &(0..unpacked.len() as u64),
                field(header, 4..8),
                field(header, 8..16),
            )?;
            contents.add_cubin(&unpacked[part.start as usize..part.end as usize])?;
        }
    }
    Ok(())
}

fn decompressed(stored: Vec<u8>, header: &[u8]) -> Result<Vec<u8>, Error> {
    let (flags, full_size) = (field(header, 40..48), field(header, 56..64));
    if flags & (LZ4_FLAG | ZSTD_FLAG) == 0 {
        return Ok(stored);
    }
    let damaged = || Error::Damaged("a compressed cubin cannot be unpacked".into());
    let packed = stored
        .get(..field(header, 16..20) as usize)
        .ok_or_else(damaged)?;
    if full_size > MAX_CUBIN_BYTES {
        return Err(Error::TooLarge);
    }
    if flags & ZSTD_FLAG != 0 {
        zstd::bulk::decompress(packed, full_size as usize).map_err(|_| damaged())
    } else {
        let size = full_size.min(LZ4_MOST_GROWTH * packed.len() as u64);
        lz4_flex::block::decompress(packed, size as usize).map_err(|_| damaged())
    }
}
