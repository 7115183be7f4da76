//! Streaming stores, which write whole cache lines to memory without first reading them.
//!
//! That saves a third of a copy's traffic and half of a fill's, and leaves the cache to other work.

use std::fmt;

use super::Transfer;

/// A way to write memory. Only [`Stores::best`] makes one, so the processor has it.
#[derive(Clone, Copy, Debug)]
pub struct Stores(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Sse2,
    /// AVX-512 is no faster, as memory sets the pace, and it lowers the clock of some processors.
    #[cfg(target_arch = "x86_64")]
    Avx,
}

impl Stores {
    /// All that the processor has, the best last.
    fn available() -> impl Iterator<Item = Self> {
        let candidates = [
            Some(Instructions::Portable),
            #[cfg(target_arch = "x86_64")]
            Some(Instructions::Sse2),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx").then_some(Instructions::Avx),
        ];
        candidates.into_iter().flatten().map(Self)
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self(Instructions::Portable))
    }

    /// Runs `transfer` on the calling thread. Its bytes are ordered before that thread's later stores.
    pub(super) fn run(self, transfer: &Transfer) {
        match self.0 {
            Instructions::Portable => transfer.run_here(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: SSE2 is part of x86-64.
            Instructions::Sse2 => unsafe { x86::sse2(transfer) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` has detected AVX.
            Instructions::Avx => unsafe { x86::avx(transfer) },
        }
    }
}

impl fmt::Display for Stores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.0 {
            Instructions::Portable => "the C library's memcpy",
            #[cfg(target_arch = "x86_64")]
            Instructions::Sse2 => "SSE2 streaming stores",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx => "AVX streaming stores",
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use crate::copy::transfer::{Source, Transfer};

    const LINE: usize = 64;
    const PAGE: usize = 4096;
    /// The hardware prefetcher stops at each page's end. Reading several pages in turns hides that.
    const PAGES_AT_ONCE: usize = 4;
    /// With two lines a turn, an AMD EPYC copies at half the speed.
    const BYTES_A_TURN: usize = 8 * LINE;

    #[target_feature(enable = "sse2")]
    pub fn sse2(transfer: &Transfer) {
        // SAFETY: `stream` passes a line that may be written and is aligned, and one that may be read.
        stream(transfer, |to, from| unsafe {
            (0..4).for_each(|i| {
                _mm_stream_si128(to.add(16 * i).cast(), _mm_loadu_si128(from.add(16 * i).cast()))
            });
        });
    }

    #[target_feature(enable = "avx")]
    pub fn avx(transfer: &Transfer) {
        // SAFETY: as in `sse2`.
        stream(transfer, |to, from| unsafe {
            let (low, high) = (_mm256_loadu_si256(from.cast()), _mm256_loadu_si256(from.add(32).cast()));
            _mm256_stream_si256(to.cast(), low);
            _mm256_stream_si256(to.add(32).cast(), high);
        });
    }

    /// Runs the whole lines of the destination through `move_line`, and its ends through the cache.
    #[inline(always)]
    fn stream(transfer: &Transfer, move_line: impl Fn(*mut u8, *const u8)) {
        let total = transfer.bytes();
        let head = (transfer.destination().addr().wrapping_neg() % LINE).min(total);
        let bytes = (total - head) / LINE * LINE;
        transfer.part(0..head).run_here();
        transfer.part(head + bytes..total).run_here();

        let lines = transfer.part(head..head + bytes);
        let to = lines.destination();
        match lines.source() {
            Source::Pattern(pattern) => {
                let line = [pattern; LINE / 8];
                for at in (0..bytes).step_by(LINE) {
                    move_line(to.wrapping_add(at), line.as_ptr().cast());
                }
            }
            Source::Memory(from) => {
                const BLOCK: usize = PAGES_AT_ONCE * PAGE;
                let in_blocks = bytes / BLOCK * BLOCK;
                let copy_line = |at| move_line(to.wrapping_add(at), from.wrapping_add(at));
                for turn in 0..in_blocks / (PAGES_AT_ONCE * BYTES_A_TURN) {
                    let first = turn / (PAGE / BYTES_A_TURN) * BLOCK + turn * BYTES_A_TURN % PAGE;
                    for page in 0..PAGES_AT_ONCE {
                        (0..BYTES_A_TURN / LINE)
                            .for_each(|line| copy_line(first + page * PAGE + line * LINE));
                    }
                }
                (in_blocks..bytes).step_by(LINE).for_each(copy_line);
            }
        }
        // SAFETY: SSE is part of x86-64. Without this fence a release store would not publish the lines.
        unsafe { _mm_sfence() };
    }
}

/// The C API reaches only the best stores of the machine, so the others are tested here.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_store_writes_what_the_portable_one_does() {
        let source: Vec<u8> = (0..40_000_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for (stores, offset) in Stores::available().flat_map(|stores| (0..64).map(move |at| (stores, at))) {
            for bytes in [0, 8, 56, 64, 136, 16_384, 16_448, 33_336] {
                let written = |run: &dyn Fn(&Transfer)| {
                    let mut buffer = vec![0xee_u8; 2 * source.len()];
                    let to = buffer[offset..].as_mut_ptr();
                    // SAFETY: each half of the buffer is longer than any offset and size together.
                    unsafe {
                        run(&Transfer::copy(to, source[3..].as_ptr(), bytes + offset % 7).unwrap());
                        run(&Transfer::fill(to.add(source.len()), 0x0102_0304_0506_0708, 8, bytes).unwrap());
                    }
                    buffer
                };
                let same = written(&|transfer| stores.run(transfer)) == written(&Transfer::run_here);
                assert!(same, "{stores:?}, offset {offset}, {bytes} bytes");
            }
        }
    }
}
