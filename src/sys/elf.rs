//! How long a binary image says that it is. Loaders are given no size, and read that far.

/// A little-endian number, with zeros for the bytes that lie past the end.
pub fn field(image: &[u8], offset: usize, width: usize) -> u64 {
    image.iter().skip(offset).take(width).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Where the header and tables of a 64-bit ELF file end. Nothing for any other image.
pub fn claimed_size(image: &[u8]) -> Option<u64> {
    let table_end = |start, entry| {
        field(image, start, 8).saturating_add(field(image, entry, 2) * field(image, entry + 2, 2))
    };
    image.starts_with(b"\x7fELF").then(|| table_end(32, 54).max(table_end(40, 58)).max(64))
}

/// Whether an ELF file has a section table and reaches its end. A linker puts that last.
pub fn is_whole(image: &[u8]) -> bool {
    field(image, 60, 2) > 0 && claimed_size(image).is_some_and(|size| size <= image.len() as u64)
}
