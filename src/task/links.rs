//! The word that dependents see: a slot's generation, how far its task has come, and the head of the
//! list of edges that wait for it.
//!
//! The three share one word so that the exchange that adds an edge also proves that the handle is still
//! the slot's task and that the task has not ended. The finisher takes the whole list with one swap, so
//! an edge is either in the list that it takes or refused, and never lands on the slot's next task.
//!
//! Milestones before the end work the same way. Whoever announces one gets the list as it is at that moment
//! and tells those edges, and whoever adds an edge later learns of the milestone from its own exchange.
//!
//! A slot moves on to its next generation only after its task has ended, so an older generation means
//! success, unless `HISTORY` says that some task in this slot once did not succeed.

use crate::sync::{AtomicU32, AtomicU64, Ordering};

pub const GENERATION_BITS: u32 = 26;
/// A slot that reaches this generation is retired, so that no handle is ever issued twice.
const LAST_GENERATION: u32 = (1 << GENERATION_BITS) - 1;
const GENERATION_SHIFT: u32 = 64 - GENERATION_BITS;

const HEAD: u64 = (1 << 31) - 1;
/// The generation's handle has been issued.
const ISSUED: u64 = 1 << 31;
/// Its task has ended.
const CLOSED: u64 = 1 << 32;
/// The record lists threads to wake.
const WAITED: u64 = 1 << 33;
/// The record lists generations that did not succeed. Never cleared.
const HISTORY: u64 = 1 << 34;
const MILESTONE_SHIFT: u32 = 35;

/// What a task's dependents can wait for, in the order in which it happens. None is ever undone. A task that
/// announces none reaches them all by ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Nothing,
    Mapped,
    Reserved,
    /// Its body has returned, and dependents may queue their device work behind its own.
    Released,
    /// The same, but the host waits for that work itself.
    ReleasedByHost,
    Ended,
}

impl Milestone {
    #[inline(always)]
    fn of(word: u64) -> Self {
        match word >> MILESTONE_SHIFT & 7 {
            0 => Self::Nothing,
            1 => Self::Mapped,
            2 => Self::Reserved,
            3 => Self::Released,
            4 => Self::ReleasedByHost,
            _ => Self::Ended,
        }
    }
}

/// What a handle means now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum HandleState {
    Unfinished,
    Succeeded,
    /// Ended; the slot's history says how.
    Ended,
    NeverIssued,
}

/// The word as it was before an announcement or the task's end.
#[derive(Clone, Copy)]
#[must_use]
pub struct Listeners(u64);

impl Listeners {
    /// The newest edge, or 0.
    #[inline(always)]
    pub fn head(self) -> u32 {
        (self.0 & HEAD) as u32
    }

    /// The last milestone that they know of.
    #[inline(always)]
    pub fn told(self) -> Milestone {
        Milestone::of(self.0)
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
fn interpret(word: u64, generation: u32) -> HandleState {
    let current = generation_of(word);
    if word & (u64::MAX << GENERATION_SHIFT | ISSUED | CLOSED)
        == u64::from(generation) << GENERATION_SHIFT | ISSUED
    {
        HandleState::Unfinished
    } else if current < generation || (current == generation && word & ISSUED == 0) {
        HandleState::NeverIssued
    } else if word & HISTORY == 0 {
        HandleState::Succeeded
    } else {
        HandleState::Ended
    }
}

fn next_generation(word: u64) -> u64 {
    (word & (u64::MAX << GENERATION_SHIFT | HISTORY)) + (1 << GENERATION_SHIFT)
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

    #[inline(always)]
    pub fn look(&self, generation: u32) -> HandleState {
        interpret(self.0.load(Ordering::Acquire), generation)
    }

    /// The newest edge, or 0, if the task is unfinished.
    pub fn head(&self, generation: u32) -> Option<u32> {
        // SeqCst pairs with `push`: of two tasks that link to each other, one sees the other's edge.
        let word = self.0.load(Ordering::SeqCst);
        (interpret(word, generation) == HandleState::Unfinished).then_some((word & HEAD) as u32)
    }

    /// Adds `edge`, whose link field is `next`, if the task is unfinished. Gives the milestone that it had reached.
    /// The first edge gets `end` there.
    #[inline(always)]
    pub fn push(
        &self,
        generation: u32,
        edge: u32,
        next: &AtomicU32,
        end: u32,
    ) -> Result<Milestone, HandleState> {
        let add = |word| {
            next.store(if word & HEAD == 0 { end } else { (word & HEAD) as u32 }, Ordering::Relaxed);
            word & !HEAD | u64::from(edge)
        };
        self.update(generation, add).map(Milestone::of)
    }

    /// Asks the finisher to wake the record's waiters. False if the task has ended.
    pub fn mark_waited(&self, generation: u32) -> bool {
        self.update(generation, |word| word | WAITED).is_ok()
    }

    #[inline(always)]
    fn update(&self, generation: u32, change: impl Fn(u64) -> u64) -> Result<u64, HandleState> {
        let mut word = self.0.load(Ordering::Acquire);
        loop {
            match interpret(word, generation) {
                HandleState::Unfinished => {}
                state => return Err(state),
            }
            match self.0.compare_exchange_weak(word, change(word), Ordering::SeqCst, Ordering::Acquire) {
                Ok(_) => return Ok(word),
                Err(current) => word = current,
            }
        }
    }

    /// The last milestone that the slot's task has announced.
    #[inline]
    pub fn reached(&self) -> Milestone {
        Milestone::of(self.0.load(Ordering::Acquire))
    }

    /// Announces a milestone, unless it has been reached, and gives the edges that must be told. The caller keeps
    /// out other announcements and the task's end until it has told them.
    #[inline]
    pub fn announce(&self, milestone: Milestone) -> Option<Listeners> {
        let steps = (milestone as u64).checked_sub(self.reached() as u64).filter(|&steps| steps > 0)?;
        Some(Listeners(self.0.fetch_add(steps << MILESTONE_SHIFT, Ordering::AcqRel)))
    }

    /// Ends the task and keeps its generation. The record's history must already list a failure.
    pub fn close(&self, succeeded: bool) -> Listeners {
        let kept = self.0.load(Ordering::Relaxed) & !(HEAD | WAITED);
        Listeners(self.0.swap(kept | CLOSED | if succeeded { 0 } else { HISTORY }, Ordering::AcqRel))
    }

    /// Moves a closed slot on to its next generation.
    pub fn recycle(&self) {
        self.0.store(next_generation(self.0.load(Ordering::Acquire)), Ordering::Release);
    }

    /// A successful `close` and a `recycle` in one step.
    #[inline]
    pub fn close_and_recycle(&self) -> Listeners {
        Listeners(self.0.swap(next_generation(self.0.load(Ordering::Relaxed)), Ordering::AcqRel))
    }
}
