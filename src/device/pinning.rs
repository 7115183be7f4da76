//! Pinning the host memory of managed arrays, so that a GPU copies it directly.

use std::sync::OnceLock;

use super::cuda::Context;
use crate::executor::blocking;
use crate::sync::{Arc, AtomicU64, Lock, Ordering::Relaxed};
use crate::sys::fork::PerProcess;
use crate::sys::memory::usable_bytes;
use crate::tuning::{PINNED_MEMORY_DIVISOR, SMALLEST_PINNED_ARRAY};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// If it is large enough to repay that.
    BySize,
    Always,
    Never,
}

struct Budget {
    used: AtomicU64,
    limit: AtomicU64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { used: AtomicU64::new(0), limit: AtomicU64::new(usable_bytes() / PINNED_MEMORY_DIVISOR) }
    }
}

static BUDGET: PerProcess<Budget> = PerProcess::new();

/// What is pinned already stays so.
pub fn set_pinned_limit(bytes: u64) {
    BUDGET.get().limit.store(bytes, Relaxed);
}

/// Host memory that is pinned, if at all, when a GPU first copies some of it. Before that no driver is needed.
pub struct HostRange {
    address: usize,
    size: usize,
    pinning: Pinning,
    is_pinned: OnceLock<bool>,
    /// The context in which the library has pinned it.
    context: Lock<Option<Arc<Context>>>,
}

impl HostRange {
    pub fn new(address: usize, size: usize, pinning: Pinning) -> Self {
        Self { address, size, pinning, is_pinned: OnceLock::new(), context: Lock::default() }
    }

    fn is_wanted(&self) -> bool {
        match self.pinning {
            Pinning::BySize => self.size >= SMALLEST_PINNED_ARRAY,
            other => other == Pinning::Always,
        }
    }

    /// Whether [`Self::pin`] is expected to succeed. It touches nothing.
    pub(super) fn can_be_pinned(&self, context: &Context) -> bool {
        let is_known = self.is_pinned.get().copied();
        is_known.unwrap_or_else(|| self.is_wanted() || context.is_pinned(self.address, self.size))
    }

    /// Whether the driver can copy it directly. Hold no lock.
    pub(super) fn pin(&self, context: &Arc<Context>) -> bool {
        if let Some(&is_pinned) = self.is_pinned.get() {
            return is_pinned;
        }
        let by_host = || context.is_pinned(self.address, self.size);
        match self.is_wanted() {
            true => blocking(|| *self.is_pinned.get_or_init(|| by_host() || self.register(context))),
            false => *self.is_pinned.get_or_init(by_host),
        }
    }

    fn register(&self, context: &Arc<Context>) -> bool {
        let (Budget { used, limit }, size) = (BUDGET.get(), self.size as u64);
        let take = |used: u64| used.checked_add(size).filter(|&total| total <= limit.load(Relaxed));
        if used.fetch_update(Relaxed, Relaxed, take).is_err() {
            return false;
        }
        // The driver refuses memory that is read-only, or that the host has pinned a part of. That is staged.
        // SAFETY: the owner of the bytes calls `unpin` or `unpin_later` before they go.
        if unsafe { context.pin(self.address, self.size) }.is_err() {
            used.fetch_sub(size, Relaxed);
            return false;
        }
        *self.context.lock() = Some(context.clone());
        true
    }

    fn take_registration(&self) -> Option<(Arc<Context>, impl FnOnce() + Send + use<>)> {
        let (context, address, size) = (self.context.lock().take()?, self.address, self.size);
        Some((context.clone(), move || {
            // SAFETY: it was pinned in this context, and no copy is left.
            unsafe { context.primary.unpin(address) };
            BUDGET.get().used.fetch_sub(size as u64, Relaxed);
        }))
    }

    /// No copy is left, and none will come. The driver may first wait for its running kernels. Hold no lock.
    pub fn unpin(&self) {
        self.take_registration().into_iter().for_each(|(_, unpin)| blocking(unpin));
    }

    /// The same without waiting. `owner` is kept until it is done.
    pub fn unpin_later(&self, owner: impl Send + 'static) {
        if let Some((context, unpin)) = self.take_registration() {
            context.defer(move || {
                unpin();
                drop(owner);
            });
        }
    }
}
