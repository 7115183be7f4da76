//! Who does which part of a loop, and when all have done so.
//!
//! Each participant has a range of the loop's units in one word, and takes pieces from its front. When that is empty,
//! it moves the back half of another's there. The same participant thus begins at the same place in every loop, where
//! its cache is warm.
//!
//! Helpers join while the [`Admission`] is open. The caller closes it when it finds no more to take, and then waits for
//! those inside, who each empty their own range before they leave. Between loops nobody else touches the ranges.

use std::ops::Range;

use crate::sync::{AtomicU64, Ordering::*};

/// Where to cut about `count` off the front of `units`. Long pieces end at round numbers, so that those of an array
/// have whole vectors and cache lines.
#[inline]
pub fn cut(units: Range<u32>, count: u32) -> u32 {
    const ROUND: u32 = 16;
    let end = units.start + count;
    if count >= 4 * ROUND && end < units.end { end / ROUND * ROUND } else { end }
}

#[derive(Default)]
pub struct WorkRange(AtomicU64);

impl WorkRange {
    /// Only its owner may, while it is empty, and the caller while the admission is closed.
    #[inline]
    pub fn fill(&self, units: Range<u32>) {
        self.0.store(Self::word(units), Relaxed);
    }

    fn word(units: Range<u32>) -> u64 {
        u64::from(units.end) << 32 | u64::from(units.start)
    }

    /// `split` makes what is taken and what stays from what there is. The word says all about a range, so it does no
    /// harm if it has been another in between.
    #[inline]
    fn take(&self, split: impl Fn(Range<u32>) -> [Range<u32>; 2]) -> Option<Range<u32>> {
        let units = |word: u64| Some(word as u32..(word >> 32) as u32).filter(|units| !units.is_empty());
        let rest = |word| units(word).map(&split).map(|[_, rest]| Self::word(rest));
        units(self.0.fetch_update(Relaxed, Relaxed, rest).ok()?).map(&split).map(|[taken, _]| taken)
    }

    /// Takes about as many units as `count` makes of those that are left, but at least one.
    #[inline]
    pub fn take_front(&self, count: impl Fn(u32) -> u32) -> Option<Range<u32>> {
        self.take(|Range { start, end }| {
            let middle = cut(start..end, count(end - start).clamp(1, end - start));
            [start..middle, middle..end]
        })
    }

    /// Takes the back half, or all if no more than `whole` are left.
    #[inline]
    pub fn take_back(&self, whole: u32) -> Option<Range<u32>> {
        self.take(|Range { start, end }| {
            let middle = if end - start <= whole { start } else { cut(start..end, (end - start) / 2) };
            [middle..end, start..middle]
        })
    }
}

/// How many helpers are inside, and above that how often it has opened or closed.
#[derive(Default)]
pub struct Admission(AtomicU64);

const TURN: u64 = 1 << 16;

impl Admission {
    /// For the caller, with nobody inside. What it has written is seen by all who enter.
    #[inline]
    pub fn open(&self) {
        self.0.store(self.0.load(Relaxed) + TURN, Release);
    }

    /// For the caller. True if nobody is inside.
    #[inline]
    pub fn close(&self) -> bool {
        self.0.fetch_add(TURN, AcqRel).is_multiple_of(TURN)
    }

    /// If so, what the helpers have written can be read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire).is_multiple_of(TURN)
    }

    /// Enters if it is open for a loop other than the `last`, and notes which that is.
    #[inline]
    pub fn enter(&self, last: &mut u64) -> bool {
        let admit = |word: u64| (word / TURN % 2 == 1 && word / TURN != *last).then_some(word + 1);
        self.0.fetch_update(Acquire, Relaxed, admit).map(|word| *last = word / TURN).is_ok()
    }

    /// True for the last to leave after it has closed.
    #[inline]
    pub fn leave(&self) -> bool {
        self.0.fetch_sub(1, AcqRel) % (2 * TURN) == 1
    }
}
