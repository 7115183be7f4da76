//! Handing out the indices of one loop after another.
//!
//! A thread that has taken a piece keeps that loop open until it reports the piece finished. Before that
//! it knows nothing of any loop, so it may come at any time and helps with whichever is open.

use std::ops::Range;

use crate::sync::{AtomicU64, Ordering::*};

#[derive(Default)]
pub struct Pieces {
    untaken: AtomicU64,
    unfinished: AtomicU64,
}

impl Pieces {
    /// Begins a loop, once the last is finished. Takers see what the caller has written.
    pub fn open(&self, count: u64) {
        self.unfinished.store(count, Relaxed);
        self.untaken.store(count, Release);
    }

    /// One in `parts` of what is left, so that all takers finish together. Indices count down to 0.
    pub fn take(&self, parts: u64) -> Option<Range<u64>> {
        let rest = |untaken: u64| untaken - untaken.div_ceil(parts);
        let untaken = self.untaken.fetch_update(Acquire, Relaxed, |left| (left > 0).then(|| rest(left)));
        untaken.ok().map(|untaken| rest(untaken)..untaken)
    }

    /// Takes all that is left, and says how much. The caller has an unfinished piece.
    pub fn take_rest(&self) -> u64 {
        self.untaken.swap(0, Relaxed)
    }

    /// True for the call that finishes the loop.
    pub fn finish(&self, count: u64) -> bool {
        self.unfinished.fetch_sub(count, AcqRel) == count
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }
}
