//! The cache that keeps freed memory for reuse, and the count of what is on its way there.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::error::Result;
use crate::executor::{AtLimit, Awaited, Deadline, Signal, Wakers, sleep};
use crate::sync::Lock;
use crate::sys::memory::usable_bytes;
use crate::tuning::CACHED_MEMORY_DIVISOR;

pub(super) struct Heap {
    /// All that the hardware has.
    pub total: u64,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// Idle addresses by size.
    cache: BTreeMap<usize, Vec<usize>>,
    counts: Counts,
    waiters: Wakers,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub cached: u64,
    /// Bytes that have been freed, but that enqueued work may still use.
    pub retiring: u64,
    /// How many such allocations have come back.
    returns: u64,
}

impl Default for Heap {
    fn default() -> Self {
        Self::new(usable_bytes())
    }
}

impl Heap {
    pub fn new(total: u64) -> Self {
        Self { total, state: Lock::default() }
    }

    /// An idle address of that size, or else how things stand.
    pub fn take(&self, size: usize) -> Result<usize, Counts> {
        let mut state = self.state.lock();
        let address = state.cache.get_mut(&size).and_then(Vec::pop).ok_or(state.counts)?;
        state.counts.cached -= size as u64;
        Ok(address)
    }

    /// False if the cache is full.
    pub fn put(&self, address: usize, size: usize) -> bool {
        let mut state = self.state.lock();
        let fits = state.counts.cached + size as u64 <= self.total / CACHED_MEMORY_DIVISOR;
        if fits {
            state.counts.cached += size as u64;
            state.cache.entry(size).or_default().push(address);
        }
        fits
    }

    pub fn begin_retiring(&self, size: usize) {
        self.state.lock().counts.retiring += size as u64;
    }

    pub fn end_retiring(&self, size: usize) {
        let mut state = self.state.lock();
        state.counts.retiring -= size as u64;
        state.counts.returns += 1;
        state.waiters.wake_all();
    }

    /// Waits until some memory has come back since `counts`. False if the deadline came first.
    pub fn await_return(&self, counts: Counts, deadline: &mut Deadline) -> Result<bool> {
        sleep(&Returned(self, counts.returns), Awaited::Other, deadline)
    }

    /// Empties the cache, and returns its addresses for the caller to free.
    pub fn drain(&self) -> impl Iterator<Item = usize> + use<> {
        let mut state = self.state.lock();
        state.counts.cached = 0;
        std::mem::take(&mut state.cache).into_values().flatten()
    }
}

/// More allocations have come back to the heap than this many.
struct Returned<'a>(&'a Heap, u64);

impl Signal for Returned<'_> {
    fn at_limit(&self) -> AtLimit {
        AtLimit::SleepUnlessLast
    }

    fn is_set(&self) -> bool {
        self.0.state.lock().counts.returns != self.1
    }

    fn watch(&self, waker: &Waker) {
        self.0.state.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.state.lock().waiters.remove(waker);
    }
}
