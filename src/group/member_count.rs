//! How many members of a group are unfinished, and waking those who wait for fewer.
//!
//! The thread that made the group counts with plain stores, and all others with atomic updates. No count ever falls,
//! and a reader takes the ends before the spawns, so it never finds fewer unfinished than there have been.
//!
//! Whoever counts an end then looks at `watched`, and a watcher raises that before it reads the counts. The maker has
//! only a light fence in between, so a watcher on another thread pays with a heavy one.

use std::task::Waker;

use crossbeam_utils::CachePadded;

use crate::sync::{
    AtomicU64, Lock, Ordering::*, Wakers, fence, fence_after_exchange, heavy_fence, light_fence,
};

#[derive(Default)]
struct Counts {
    spawned: AtomicU64,
    ended: AtomicU64,
}

#[derive(Default)]
pub struct MemberCount {
    makers: CachePadded<Counts>,
    others: CachePadded<Counts>,
    /// The watchers are to be woken with fewer than this many unfinished. 0 if there are none.
    watched: AtomicU64,
    watchers: Lock<Wakers>,
}

impl MemberCount {
    /// Call before the member can end.
    #[inline(always)]
    pub fn count_spawned(&self, is_maker: bool) {
        if is_maker {
            self.makers.spawned.store(self.makers.spawned.load(Relaxed) + 1, Release);
        } else {
            self.others.spawned.fetch_add(1, Release);
        }
    }

    /// It does not block. If it gives true, the caller must [`Self::wake`].
    #[inline(always)]
    #[must_use]
    pub fn count_ended(&self, is_maker: bool) -> bool {
        if is_maker {
            self.makers.ended.store(self.makers.ended.load(Relaxed) + 1, Release);
            light_fence();
        } else {
            self.others.ended.fetch_add(1, AcqRel);
            fence_after_exchange();
        }
        self.is_watched()
    }

    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.watched.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn unfinished(&self) -> u64 {
        let ended = self.makers.ended.load(Acquire) + self.others.ended.load(Acquire);
        self.makers.spawned.load(Acquire) + self.others.spawned.load(Acquire) - ended
    }

    /// Wakes the watchers if one of them may have what it waits for.
    #[inline(never)]
    pub fn wake(&self) {
        // Of two threads that end the last members at once, one sees both ends.
        fence(SeqCst);
        if self.unfinished() < self.watched.load(Relaxed) {
            self.wake_all();
        }
    }

    pub fn wake_all(&self) {
        let mut watchers = self.watchers.lock();
        self.watched.store(0, Relaxed);
        watchers.wake_all();
    }

    /// After this, either fewer than `limit` are seen to be unfinished, or the waker is woken when they may be.
    pub fn watch(&self, waker: &Waker, limit: u64, is_maker: bool) {
        let mut watchers = self.watchers.lock();
        watchers.add(waker);
        self.watched.store(self.watched.load(Relaxed).max(limit), Relaxed);
        drop(watchers);
        if is_maker { fence(SeqCst) } else { heavy_fence() }
    }

    pub fn unwatch(&self, waker: &Waker) {
        let mut watchers = self.watchers.lock();
        watchers.remove(waker);
        if watchers.is_empty() {
            self.watched.store(0, Relaxed);
        }
    }
}
