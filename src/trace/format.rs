//! The layout of a log, which is also that of an events file. Users store those: docs/tracing.md describes it, and any
//! change here or in `event` needs a new [`VERSION`] and a reader for the old one.

use crate::sync::AtomicU64;

/// As in PNG, it shows when a transfer has changed line ends or cleared high bits.
pub const MAGIC: [u8; 16] = *b"\x89Tutti events\r\n\x1a";
pub const VERSION: u32 = 1;

/// The header has a page to itself on any machine.
pub const HEADER_BYTES: usize = 64 << 10;

/// A thread takes this much at a time, however little it then records.
pub const CHUNK_BYTES: usize = 16 << 10;
pub const CHUNK_WORDS: usize = CHUNK_BYTES / 8;
/// A chunk begins with how many of its words are in use, and its writer's thread id.
pub const CHUNK_HEAD_WORDS: usize = 2;

#[repr(C)]
pub struct Header {
    pub magic: [u8; 16],
    pub version: u32,
    pub process: u32,
    /// How long the file is at least.
    pub bytes: AtomicU64,
    /// The bits of an `f64`: nanoseconds in a tick of the events' clock.
    pub tick: AtomicU64,
    /// When the first event was dropped. The trace ends there, so that it has no holes.
    pub full_at: AtomicU64,
    pub dropped: AtomicU64,
    /// When the file could grow no more, and the log went on in memory.
    pub cut_at: AtomicU64,
}

/// A log as it stands at one moment. Times are in ticks.
pub struct Recording<'a> {
    pub process: u32,
    /// The id of the thread that wrote each chunk, and its whole events. A thread's chunks come in order.
    pub chunks: Vec<(u32, &'a [u64])>,
    pub tick: f64,
    pub present: u64,
    pub full_at: u64,
    pub dropped: u64,
}
