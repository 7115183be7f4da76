//! Whether a group has been cancelled, with no walk outwards for each task.
//!
//! A group is cancelled if its flag or that of a group around it is set. Setting one adds to a count that all groups
//! share. A group remembers the count at which it last found no flag set, and looks again only when that has changed.

use crate::sync::{AtomicBool, AtomicU64, Ordering::*};

#[derive(Default)]
pub struct CancelFlag {
    /// The count when no flag was last found set.
    checked: AtomicU64,
    is_set: AtomicBool,
}

impl CancelFlag {
    /// For a new group, which knows what the one around it knows.
    #[inline(always)]
    pub fn nest_in(&self, outer: Option<&Self>, count: &AtomicU64) {
        self.checked.store(outer.map_or(count, |outer| &outer.checked).load(Relaxed), Relaxed);
    }

    /// False if it was set already. Hold the group's lock.
    pub fn set(&self, count: &AtomicU64) -> bool {
        let is_new = !self.is_set.swap(true, AcqRel);
        if is_new {
            count.fetch_add(1, SeqCst);
        }
        is_new
    }

    pub fn clear(&self) {
        self.is_set.store(false, Release);
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }

    /// Whether no flag has been set since the last [look](Self::look) that found none.
    #[inline(always)]
    pub fn is_up_to_date(&self, count: &AtomicU64) -> bool {
        self.checked.load(Relaxed) == count.load(Acquire)
    }

    /// Returns what `is_any_set` says of this flag and those around it.
    #[inline]
    pub fn look(&self, count: &AtomicU64, is_any_set: impl FnOnce() -> bool) -> bool {
        let seen = count.load(Acquire);
        let is_cancelled = is_any_set();
        if !is_cancelled {
            self.checked.store(seen, Relaxed);
        }
        is_cancelled
    }
}
