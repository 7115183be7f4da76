//! Where memory's bytes come from, and the cache that keeps freed ones for reuse.

use std::collections::BTreeMap;
use std::task::Waker;

use super::cuda::Context;
use crate::error::{Result, Status, error};
use crate::executor::{Awaited, Deadline, Signal, Wakers, sleep};
use crate::sync::{Arc, Lock};
use crate::sys::fork::PerProcess;
use crate::sys::memory::{self, HUGE_PAGE, physical_bytes};
use crate::tsan;
use crate::tuning::{CACHED_MEMORY_DIVISOR, RETIRING_MEMORY_DIVISOR, RETIRING_PATIENCE};

/// What CUDA promises.
const ALIGNMENT: usize = 256;

#[derive(Clone)]
pub(super) enum Source {
    Host,
    Gpu(Arc<Context>),
    Pinned(Arc<Context>),
}

pub(super) struct Heap {
    /// All that the hardware has.
    total: u64,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// Idle addresses by size.
    cache: BTreeMap<usize, Vec<usize>>,
    cached: u64,
    /// Bytes that have been freed, but that enqueued work may still use.
    retiring: u64,
    /// How many such allocations have come back.
    returns: u64,
    waiters: Wakers,
}

/// Bytes in use. [`Allocation::retire`] is their way back.
pub(super) struct Allocation {
    source: Source,
    pub address: usize,
    size: usize,
}

impl Default for Heap {
    fn default() -> Self {
        Self::new(physical_bytes())
    }
}

impl Heap {
    pub fn new(total: u64) -> Self {
        Self { total, state: Lock::default() }
    }

    /// Empties the cache, and returns its addresses for the caller to free.
    pub fn drain(&self) -> impl Iterator<Item = usize> + use<> {
        let mut state = self.state.lock();
        state.cached = 0;
        std::mem::take(&mut state.cache).into_values().flatten()
    }
}

/// Rounds up by at most an eighth, and at most a huge page, so that similar sizes share allocations.
fn size_class(bytes: usize) -> Option<usize> {
    bytes.checked_next_multiple_of(((1 << bytes.ilog2()) / 8).clamp(ALIGNMENT, HUGE_PAGE))
}

impl Source {
    fn heap(&self) -> &Heap {
        static HOST: PerProcess<Heap> = PerProcess::new();
        match self {
            Self::Host => HOST.get(),
            Self::Gpu(context) => &context.heap,
            Self::Pinned(context) => &context.pinned_heap,
        }
    }

    /// `bytes` is not 0.
    pub fn allocate(self, bytes: usize) -> Result<Allocation> {
        let heap = self.heap();
        let size = size_class(bytes).filter(|_| bytes as u64 <= heap.total);
        let size = size.ok_or_else(|| error!(OutOfResources, "the hardware has {} bytes", heap.total))?;
        let mut deadline = Deadline::After(RETIRING_PATIENCE);
        let mut patient = true;
        let address = loop {
            let mut state = heap.state.lock();
            if let Some(address) = state.cache.get_mut(&size).and_then(Vec::pop) {
                state.cached -= size as u64;
                break address;
            }
            let (cached, retiring, returns) = (state.cached, state.retiring, state.returns);
            drop(state);
            if !patient || retiring <= heap.total / RETIRING_MEMORY_DIVISOR {
                match self.obtain(size) {
                    Ok(address) => break address,
                    Err(error) if error.status() != Status::OutOfResources => return Err(error),
                    Err(_) if cached > 0 => {
                        self.trim();
                        continue;
                    }
                    Err(error) if retiring == 0 => return Err(error),
                    Err(_) if patient => {}
                    Err(error) => {
                        let why = error.message();
                        return Err(error!(
                            OutOfResources,
                            "{why}; {retiring} freed bytes await enqueued work"
                        ));
                    }
                }
            }
            patient = sleep(&Returned(heap, returns), Awaited::Other, &mut deadline)?;
        };
        Ok(Allocation { source: self, address, size })
    }

    pub fn trim(&self) {
        self.heap().drain().for_each(|address| self.give_back(address));
    }

    fn obtain(&self, size: usize) -> Result<usize> {
        match self {
            Self::Host => memory::allocate(size, ALIGNMENT)
                .map(<*mut u8>::expose_provenance)
                .ok_or_else(|| error!(OutOfResources, "the host is out of memory")),
            Self::Gpu(context) => context.allocate(size),
            Self::Pinned(context) => context.allocate_pinned(size),
        }
    }

    fn give_back(&self, address: usize) {
        // SAFETY: the address came from `obtain`, and neither the cache nor any work has it any more.
        unsafe {
            match self {
                Self::Host => memory::free(std::ptr::with_exposed_provenance_mut(address)),
                Self::Gpu(context) => context.free(address),
                Self::Pinned(context) => context.free_pinned(address),
            }
        }
    }
}

/// An allocation that has been freed, and that enqueued work may still use.
pub(super) struct Retiring(Allocation);

impl Allocation {
    pub fn retire(self) -> Retiring {
        self.source.heap().state.lock().retiring += self.size as u64;
        Retiring(self)
    }
}

impl Drop for Retiring {
    fn drop(&mut self) {
        let Allocation { ref source, address, size } = self.0;
        let heap = source.heap();
        let mut state = heap.state.lock();
        // Only `free` makes ThreadSanitizer forget who has used the bytes.
        let is_watched = tsan::is_on() && !matches!(source, Source::Gpu(_));
        if !is_watched && state.cached + size as u64 <= heap.total / CACHED_MEMORY_DIVISOR {
            state.cached += size as u64;
            state.cache.entry(size).or_default().push(address);
        } else {
            drop(state);
            source.give_back(address);
            state = heap.state.lock();
        }
        state.retiring -= size as u64;
        state.returns += 1;
        state.waiters.wake_all();
    }
}

/// More allocations have come back to the heap than this many.
struct Returned<'a>(&'a Heap, u64);

impl Signal for Returned<'_> {
    fn is_set(&self) -> bool {
        self.0.state.lock().returns != self.1
    }

    fn watch(&self, waker: &Waker) {
        self.0.state.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.state.lock().waiters.remove(waker);
    }
}
