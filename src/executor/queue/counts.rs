//! How many tasks have been spawned and have ended, with no counter that two threads write.
//!
//! A task is often counted as spawned by one thread and as ended by another. Its spawn is counted first, and
//! [`totals`] reads all ends before any spawn. So if the sums are equal, there was a moment between the two
//! passes with nothing unfinished.
//!
//! An end is counted in two steps, around the one that makes its outcome readable, and a reader waits between
//! them. So the sums and the outcomes never disagree.

use crate::sync::{AtomicU64, Backoff, Ordering::*};

/// Written by one thread.
#[derive(Default)]
pub struct Counts {
    spawned: AtomicU64,
    /// Twice the number, and odd while a task is being closed.
    ended: AtomicU64,
}

impl Counts {
    #[inline(always)]
    pub fn count_spawned(&self) {
        self.spawned.store(self.spawned.load(Relaxed) + 1, Release);
    }

    /// Takes that back, on a worker, which sums the counts again before it sleeps.
    #[inline(always)]
    pub fn uncount_spawned(&self) {
        self.spawned.store(self.spawned.load(Relaxed) - 1, Release);
    }

    /// `close` makes the outcome readable, with a release, and must not block.
    #[inline(always)]
    pub fn count_ended<T>(&self, close: impl FnOnce() -> T) -> T {
        let before = self.ended.load(Relaxed);
        self.ended.store(before + 1, Relaxed);
        let closed = close();
        self.ended.store(before + 2, Release);
        closed
    }

    /// As it was lately.
    #[inline]
    pub fn spawned(&self) -> u64 {
        self.spawned.load(Relaxed)
    }

    /// As it was lately.
    #[inline]
    pub fn ended(&self) -> u64 {
        self.ended.load(Relaxed) / 2
    }

    fn settled_ends(&self) -> u64 {
        let backoff = Backoff::new();
        let first = self.ended.load(SeqCst);
        while first % 2 == 1 && self.ended.load(SeqCst) == first {
            backoff.snooze();
        }
        first.div_ceil(2)
    }
}

/// The spawns and the ends of all threads.
pub fn totals<'a>(all: impl Iterator<Item = &'a Counts> + Clone) -> (u64, u64) {
    let ended = all.clone().map(Counts::settled_ends).sum();
    (all.map(|counts| counts.spawned.load(SeqCst)).sum(), ended)
}
