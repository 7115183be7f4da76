//! How much of a chunk can be read.
//!
//! A chunk has one writer, which appends events and then publishes the new length. A reader looks at nothing beyond that
//! length, so it can read at any time and no writer ever waits.

use crate::sync::{AtomicU64, Ordering::*};

/// In words. All zero is an empty chunk's.
#[derive(Default)]
#[repr(transparent)]
pub struct Length(AtomicU64);

impl Length {
    /// The words below it are never written again.
    #[inline(always)]
    pub fn publish(&self, words: usize) {
        self.0.store(words as u64, Release);
    }

    pub fn published(&self) -> usize {
        self.0.load(Acquire) as usize
    }
}
