//! One checked copy or fill.

use std::fmt;
use std::ops::Range;

use crate::error::{Result, ensure, error};
use crate::sys::numa::{self, Topology};
use crate::tsan;

/// Where the bytes of a transfer come from.
#[derive(Clone, Copy)]
// A full word for the tag lines the two kinds up, so that a transfer stays in registers.
#[repr(usize)]
pub(super) enum Source {
    Memory(*const u8),
    /// These bytes over and over, from the first byte of the destination on.
    Pattern([u8; 8]),
}

#[derive(Clone, Copy)]
pub struct Transfer {
    destination: *mut u8,
    source: Source,
    bytes: usize,
}

// SAFETY: whoever makes a transfer vouches for its memory, on whichever thread it is run.
unsafe impl Send for Transfer {}
// SAFETY: as above; threads that share one run disjoint parts of it.
unsafe impl Sync for Transfer {}

impl Transfer {
    /// # Safety
    /// Whenever the transfer runs, both ranges are valid, nothing else writes to either, and nothing else
    /// reads the destination.
    #[inline(always)]
    pub unsafe fn copy(destination: *mut u8, source: *const u8, bytes: usize) -> Result<Self> {
        let (to, from) = (span(destination, bytes, "destination")?, span(source, bytes, "source")?);
        ensure!(
            to.start.abs_diff(from.start) >= bytes,
            InvalidArgument,
            "the destination {to} overlaps the source {from}; use memmove, or go through a third buffer"
        );
        Ok(Self { destination, source: Source::Memory(source), bytes })
    }

    /// A fill with the integer that the low `pattern_bytes` of `pattern` hold.
    ///
    /// # Safety
    /// Whenever the transfer runs, the destination is valid and nothing else uses it.
    #[inline(always)]
    pub unsafe fn fill(
        destination: *mut u8,
        pattern: u64,
        pattern_bytes: usize,
        bytes: usize,
    ) -> Result<Self> {
        span(destination, bytes, "destination")?;
        let repeated = match pattern_bytes {
            1 => u64::from(pattern as u8) * 0x0101_0101_0101_0101,
            2 => u64::from(pattern as u16) * 0x0001_0001_0001_0001,
            4 => u64::from(pattern as u32) * 0x0000_0001_0000_0001,
            8 => pattern,
            _ => {
                return Err(error!(InvalidArgument, "a pattern has 1, 2, 4 or 8 bytes, not {pattern_bytes}"));
            }
        };
        ensure!(
            bytes & (pattern_bytes - 1) == 0,
            InvalidArgument,
            "the size, {bytes} bytes, is not a multiple of the pattern's {pattern_bytes}"
        );
        Ok(Self { destination, source: Source::Pattern(repeated.to_ne_bytes()), bytes })
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn destination(&self) -> *mut u8 {
        self.destination
    }

    pub(super) fn source(&self) -> Source {
        self.source
    }

    /// On a machine with several nodes: that of the destination, or of the source while the destination
    /// has no pages yet. The page in the middle stands for the others, since an allocator writes the first.
    pub(super) fn node(&self) -> Option<usize> {
        if Topology::get().nodes().len() < 2 {
            return None;
        }
        let node_of = |start: *const u8| numa::node_of(start.wrapping_add(self.bytes / 2)).ok();
        node_of(self.destination).or_else(|| match self.source {
            Source::Memory(source) => node_of(source),
            Source::Pattern(_) => None,
        })
    }

    /// The transfer of only these bytes.
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.bytes);
        let source = match self.source {
            Source::Memory(source) => Source::Memory(source.wrapping_add(range.start)),
            Source::Pattern(mut pattern) => {
                pattern.rotate_left(range.start % 8);
                Source::Pattern(pattern)
            }
        };
        Self { destination: self.destination.wrapping_add(range.start), source, bytes: range.len() }
    }

    /// Has ThreadSanitizer check the transfer against the host's own accesses.
    #[inline(always)]
    pub(super) fn show_to_sanitizer(&self) {
        if tsan::is_on() {
            let source = if let Source::Memory(source) = self.source { Some(source.addr()) } else { None };
            tsan::note_transfer(self.destination.addr(), source, self.bytes);
        }
    }

    /// Runs the transfer on the calling thread, through the cache.
    #[inline]
    pub fn run_here(&self) {
        // SAFETY: the contract of the constructors, which also ruled out overlap. An empty range is
        // valid at any address.
        unsafe {
            match self.source {
                Source::Memory(source) => self.destination.copy_from_nonoverlapping(source, self.bytes),
                Source::Pattern(pattern) => fill(self.destination, pattern, self.bytes),
            }
        }
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = if matches!(self.source, Source::Memory(_)) { "copy" } else { "fill" };
        write!(f, "{verb} of {} bytes", self.bytes)
    }
}

/// A range of addresses, for messages.
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{:#x}, {:#x})", self.start, self.end)
    }
}

#[inline(always)]
fn span(pointer: *const u8, bytes: usize, name: &str) -> Result<Span> {
    let start = pointer.addr();
    ensure!(start != 0 || bytes == 0, InvalidArgument, "the {name} is NULL, but the size is {bytes} bytes");
    ensure!(
        bytes <= isize::MAX as usize && start.checked_add(bytes).is_some(),
        InvalidArgument,
        "{bytes} bytes from the {name} {start:#x} do not fit in the address space; is the size negative?"
    );
    Ok(Span { start, end: start + bytes })
}

/// # Safety
/// `bytes` at `destination` may be written.
unsafe fn fill(destination: *mut u8, pattern: [u8; 8], bytes: usize) {
    // SAFETY: every write is within those bytes, and arrays of bytes need no alignment.
    unsafe {
        if pattern == [pattern[0]; 8] {
            return destination.write_bytes(pattern[0], bytes);
        }
        let whole = bytes / 8;
        (0..whole).for_each(|word| destination.cast::<[u8; 8]>().add(word).write(pattern));
        destination.add(8 * whole).copy_from_nonoverlapping(pattern.as_ptr(), bytes % 8);
    }
}
