//! How many of a stream's steps are over, and who wants to know.
//!
//! Ending a step takes no lock unless it is watched. The runner raises `done` and then reads `wanted`; a
//! watcher lowers `wanted` and then reads `done`, by adding 0. Whichever update of `done` comes second
//! sees what the other thread did, and the lock settles which of them deals with the watcher.

use std::collections::VecDeque;

use crate::sync::{AtomicU64, Lock, Ordering::*};

pub struct Progress<W> {
    done: AtomicU64,
    /// No greater than the first watcher's position.
    wanted: AtomicU64,
    /// In order of position.
    watchers: Lock<VecDeque<(u64, W)>>,
}

impl<W> Progress<W> {
    pub fn new() -> Self {
        Self { done: AtomicU64::new(0), wanted: AtomicU64::new(u64::MAX), watchers: Lock::default() }
    }

    #[inline]
    pub fn done(&self) -> u64 {
        self.done.load(Acquire)
    }

    /// Ends a step. If true, the runner must [`Self::take_due`].
    #[inline]
    #[must_use]
    pub fn advance(&self) -> bool {
        self.done.fetch_add(1, AcqRel) + 1 >= self.wanted.load(Relaxed)
    }

    pub fn take_due(&self, mut take: impl FnMut(W)) {
        let (mut watchers, done) = (self.watchers.lock(), self.done());
        let due = watchers.iter().take_while(|&&(position, _)| position <= done).count();
        watchers.drain(..due).for_each(|(_, watcher)| take(watcher));
        self.wanted.store(watchers.front().map_or(u64::MAX, |&(position, _)| position), Relaxed);
    }

    /// Keeps `watcher` until `position` steps are over, or gives it back if they are.
    pub fn watch(&self, position: u64, watcher: W) -> Option<W> {
        let mut watchers = self.watchers.lock();
        self.wanted.fetch_min(position, Relaxed);
        if self.done.fetch_add(0, AcqRel) >= position {
            return Some(watcher);
        }
        let place = watchers.partition_point(|&(other, _)| other <= position);
        watchers.insert(place, (position, watcher));
        None
    }

    pub fn unwatch(&self, is_it: impl Fn(&W) -> bool) {
        self.watchers.lock().retain(|(_, watcher)| !is_it(watcher));
    }
}
