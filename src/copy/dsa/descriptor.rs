//! What the device reads and writes, laid out as in `linux/idxd.h`.

use crate::copy::transfer::{Source, Transfer};
use crate::sync::{AtomicU32, Ordering::*};

pub const MOVE: u8 = 3;
pub const FILL: u8 = 4;

const RECORD_ADDRESS_VALID: u32 = 4;
const RECORD_REQUESTED: u32 = 8;

#[repr(C, align(64))]
pub struct Descriptor {
    /// The processor or the kernel fills this in.
    address_space: u32,
    /// The opcode is the top byte.
    flags: u32,
    record: u64,
    source_or_pattern: u64,
    destination: u64,
    bytes: u32,
    reserved: [u8; 28],
}

/// A completion record. The device writes its first byte, the status, last.
#[derive(Default)]
#[repr(C, align(32))]
pub struct Record {
    status: AtomicU32,
    bytes_done: AtomicU32,
    rest: [AtomicU32; 6],
}

const _: () = assert!(size_of::<Descriptor>() == 64 && size_of::<Record>() == 32);

pub enum Completion {
    Done,
    /// The device met a page that is not present, after this many bytes.
    PageFault(usize),
    Failed(u8),
}

impl Descriptor {
    /// Clears `record`, which also makes its page present. `piece` must be shorter than 4 GiB.
    pub fn new(piece: &Transfer, record: &Record) -> Self {
        record.status.store(0, Relaxed);
        record.bytes_done.store(0, Relaxed);
        let (opcode, source_or_pattern) = match piece.source() {
            Source::Memory(source) => (MOVE, source.expose_provenance() as u64),
            Source::Pattern(pattern) => (FILL, u64::from_ne_bytes(pattern)),
        };
        Self {
            address_space: 0,
            flags: u32::from(opcode) << 24 | RECORD_ADDRESS_VALID | RECORD_REQUESTED,
            record: std::ptr::from_ref(record).expose_provenance() as u64,
            source_or_pattern,
            destination: piece.destination().expose_provenance() as u64,
            bytes: piece.bytes() as u32,
            reserved: [0; 28],
        }
    }

    pub fn as_bytes(&self) -> &[u8; 64] {
        // SAFETY: the struct is 64 bytes of integers, with no padding.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }
}

impl Record {
    pub fn completion(&self) -> Option<Completion> {
        // The top bit only tells a fault in the destination from one in the source.
        match self.status.load(Acquire) as u8 & 0x7f {
            0 => None,
            1 => Some(Completion::Done),
            3 => Some(Completion::PageFault(self.bytes_done.load(Relaxed) as usize)),
            status => Some(Completion::Failed(status)),
        }
    }
}

pub fn explain(status: u8) -> &'static str {
    match status {
        0x04 => "a page request was refused",
        0x10 => "unsupported operation",
        0x11 | 0x12 => "invalid descriptor",
        0x13 => "size out of range",
        0x20 | 0x21 => "hardware error",
        0x22 => "address translation failed",
        _ => "see enum dsa_completion_status in linux/idxd.h",
    }
}
