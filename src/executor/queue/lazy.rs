//! A stack whose owner pushes and pops with no atomic exchange and no fence, for as long as nobody else wants an entry.
//!
//! Whoever does *asks*. The owner sees that at its next pop, and hands all entries on under the lock. If it stays away,
//! in a long body, a thief takes the oldest itself, under the same lock.
//!
//! A pop lowers `len`, has a light fence, and reads `is_asked`. The first thief sets that, has a heavy fence, and reads
//! `len`. So either the thief finds the entry gone, or the owner backs off. From then on every pop does, until the owner
//! has emptied the stack, so later thieves need no fence.

use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Lock, Ordering::*, heavy_fence, light_fence};

pub struct LazyStack<const CAPACITY: usize> {
    /// Only the owner writes this and the entries.
    len: AtomicUsize,
    /// How many entries thieves have taken from the bottom.
    taken: AtomicUsize,
    is_asked: AtomicBool,
    /// Whether a thief has paid with a heavy fence since the stack was last emptied.
    has_fenced: Lock<bool>,
    entries: [AtomicU64; CAPACITY],
}

impl<const CAPACITY: usize> Default for LazyStack<CAPACITY> {
    fn default() -> Self {
        let (len, taken, is_asked, has_fenced) = Default::default();
        Self { len, taken, is_asked, has_fenced, entries: std::array::from_fn(|_| AtomicU64::new(0)) }
    }
}

/// The owner's end.
impl<const CAPACITY: usize> LazyStack<CAPACITY> {
    /// What pushes an entry, if there is room for one.
    #[inline(always)]
    pub fn room(&self) -> Option<impl FnOnce(u64)> {
        let len = self.len.load(Relaxed);
        let place = self.entries.get(len)?;
        Some(move |entry| {
            place.store(entry, Relaxed);
            self.len.store(len + 1, Release);
        })
    }

    /// Takes the newest entry if `choose` makes something of it, and nobody has asked. It may see one that is gone.
    #[inline(always)]
    pub fn pop_with<T>(&self, choose: impl FnOnce(u64) -> Option<T>) -> Option<T> {
        let rest = self.len.load(Relaxed).wrapping_sub(1);
        let chosen = choose(self.entries.get(rest)?.load(Relaxed))?;
        self.len.store(rest, Release);
        light_fence();
        if self.is_asked.load(Relaxed) {
            self.len.store(rest + 1, Release);
            return None;
        }
        Some(chosen)
    }

    /// Whether there is anything for [`Self::drain`] to do.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.len.load(Relaxed) > 0 || self.is_asked.load(Relaxed)
    }

    /// Gives `each` all entries, oldest first. True if a thief has had to fence.
    pub fn drain(&self, each: impl FnMut(u64)) -> bool {
        let mut has_fenced = self.has_fenced.lock();
        let left = &self.entries[self.taken.load(Relaxed)..self.len.load(Relaxed)];
        left.iter().map(|entry| entry.load(Relaxed)).for_each(each);
        self.len.store(0, Release);
        self.taken.store(0, Relaxed);
        self.is_asked.store(false, Release);
        std::mem::take(&mut *has_fenced)
    }
}

/// The thieves' end.
impl<const CAPACITY: usize> LazyStack<CAPACITY> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Acquire).saturating_sub(self.taken.load(Relaxed))
    }

    /// It may be gone by then.
    #[inline]
    pub fn oldest(&self) -> Option<u64> {
        let taken = self.taken.load(Relaxed);
        (taken < self.len.load(Acquire)).then(|| self.entries[taken].load(Relaxed))
    }

    /// False if the owner has left a question unanswered for so long that a thief has taken an entry.
    pub fn ask(&self) -> bool {
        self.is_asked.store(true, Relaxed);
        self.taken.load(Relaxed) == 0
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked.load(Acquire)
    }

    /// Takes the oldest entry if it `is_wanted`, unless another thief or the owner is at work. Calls `fencing` if it must.
    pub fn steal(&self, is_wanted: impl FnOnce(u64) -> bool, fencing: impl FnOnce()) -> Option<u64> {
        let mut has_fenced = self.has_fenced.try_lock()?;
        self.oldest()?;
        if !std::mem::replace(&mut *has_fenced, true) {
            self.is_asked.store(true, Relaxed);
            fencing();
            heavy_fence();
        }
        let oldest = self.oldest().filter(|&entry| is_wanted(entry))?;
        self.taken.store(self.taken.load(Relaxed) + 1, Relaxed);
        Some(oldest)
    }
}
