//! The word that dependents see: a slot's generation, whether its task has ended, and the head of the
//! list of edges that wait for it.
//!
//! The three share one word so that the exchange that adds an edge also proves that the handle is still
//! the slot's task and that the task has not ended. The finisher takes the whole list with one swap, so
//! an edge is either in the list that it takes or refused, and never lands on the slot's next task.
//!
//! A slot moves on to its next generation only after its task has ended, so an older generation means
//! success, unless `HISTORY` says that some task in this slot once did not succeed.

use crate::sync::{AtomicU32, AtomicU64, Ordering};

pub const GENERATION_BITS: u32 = 26;
/// A slot that reaches this generation is retired, so that no handle is ever issued twice.
const LAST_GENERATION: u32 = (1 << GENERATION_BITS) - 1;
const GENERATION_SHIFT: u32 = 64 - GENERATION_BITS;

const HEAD: u64 = u32::MAX as u64;
/// The generation's handle has been issued.
const ISSUED: u64 = 1 << 32;
/// Its task has ended.
const CLOSED: u64 = 1 << 33;
/// The record lists threads to wake.
const WAITED: u64 = 1 << 34;
/// The record lists generations that did not succeed. Never cleared.
const HISTORY: u64 = 1 << 35;

/// What a handle means now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Seen {
    Unfinished,
    Succeeded,
    /// Ended; the slot's history says how.
    Ended,
    NeverIssued,
}

/// What the finisher took out of the word.
#[derive(Clone, Copy)]
#[must_use]
pub struct Closed(u64);

impl Closed {
    /// The newest edge, or 0.
    pub fn head(self) -> u32 {
        self.0 as u32
    }

    pub fn has_waiters(self) -> bool {
        self.0 & WAITED != 0
    }
}

/// All zero is a free slot of generation 0.
#[derive(Default)]
pub struct Links(AtomicU64);

fn generation_of(word: u64) -> u32 {
    (word >> GENERATION_SHIFT) as u32
}

#[inline(always)]
fn interpret(word: u64, generation: u32) -> Seen {
    let current = generation_of(word);
    if current == generation && word & (ISSUED | CLOSED) == ISSUED {
        Seen::Unfinished
    } else if current < generation || (current == generation && word & ISSUED == 0) {
        Seen::NeverIssued
    } else if word & HISTORY == 0 {
        Seen::Succeeded
    } else {
        Seen::Ended
    }
}

fn next_generation(word: u64) -> u64 {
    (u64::from(generation_of(word)) + 1) << GENERATION_SHIFT | word & HISTORY
}

impl Links {
    #[inline]
    pub fn generation(&self) -> u32 {
        generation_of(self.0.load(Ordering::Acquire))
    }

    /// Whether a slot must be retired once its task of this generation is done with it.
    #[inline]
    pub fn is_spent(generation: u32) -> bool {
        generation >= LAST_GENERATION - 1
    }

    /// Makes the free slot's current generation a valid handle.
    #[inline]
    pub fn open(&self) {
        self.0.store(self.0.load(Ordering::Relaxed) | ISSUED, Ordering::Release);
    }

    #[inline]
    pub fn look(&self, generation: u32) -> Seen {
        interpret(self.0.load(Ordering::Acquire), generation)
    }

    /// The newest edge, or 0, if the task is unfinished.
    pub fn head(&self, generation: u32) -> Option<u32> {
        // SeqCst pairs with `push`: of two tasks that link to each other, one sees the other's edge.
        let word = self.0.load(Ordering::SeqCst);
        (interpret(word, generation) == Seen::Unfinished).then_some(word as u32)
    }

    /// Adds `edge`, whose link field is `next`. It was added if the answer is `Unfinished`.
    #[inline]
    pub fn push(&self, generation: u32, edge: u32, next: &AtomicU32) -> Seen {
        self.update(generation, |word| {
            next.store(word as u32, Ordering::Relaxed);
            word & !HEAD | u64::from(edge)
        })
    }

    /// Asks the finisher to wake the record's waiters. It will if the answer is `Unfinished`.
    pub fn mark_waited(&self, generation: u32) -> Seen {
        self.update(generation, |word| word | WAITED)
    }

    #[inline(always)]
    fn update(&self, generation: u32, change: impl Fn(u64) -> u64) -> Seen {
        let mut word = self.0.load(Ordering::Acquire);
        loop {
            let seen = interpret(word, generation);
            if seen != Seen::Unfinished {
                return seen;
            }
            match self.0.compare_exchange_weak(word, change(word), Ordering::SeqCst, Ordering::Acquire) {
                Ok(_) => return seen,
                Err(current) => word = current,
            }
        }
    }

    /// Ends the task and keeps its generation. The record's history must already list a failure.
    pub fn close(&self, succeeded: bool) -> Closed {
        let kept = self.0.load(Ordering::Relaxed) & !(HEAD | WAITED);
        Closed(self.0.swap(kept | CLOSED | if succeeded { 0 } else { HISTORY }, Ordering::AcqRel))
    }

    /// Moves a closed slot on to its next generation.
    pub fn recycle(&self) {
        self.0.store(next_generation(self.0.load(Ordering::Acquire)), Ordering::Release);
    }

    /// A successful `close` and a `recycle` in one step.
    #[inline]
    pub fn close_and_recycle(&self) -> Closed {
        Closed(self.0.swap(next_generation(self.0.load(Ordering::Relaxed)), Ordering::AcqRel))
    }
}
