//! One resource of one device: who holds it, and who waits for it.

use super::holders::{Holder, Holders};
use super::queue::Queue;
use super::{ClaimId, Class, Rank};
use crate::tuning::CLAIMS_OUTRANKED;

#[derive(Default)]
pub struct Pool {
    pub capacity: u64,
    /// By the class of the holders. What cannot be taken back counts as urgent.
    pub held: [u64; 3],
    /// By class.
    pub revocable: [Holders; 3],
    /// By class.
    pub queues: [Queue; 3],
    /// The waiter that `passed` is about, by its arrival.
    overtaken: u64,
    /// Counts how often that has changed, from 1.
    turn: u64,
    /// How much is held by claims that overtook it.
    passed: u64,
}

impl Pool {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// What a claim of this class could get, by taking from the classes below it.
    pub fn available(&self, class: Class) -> u64 {
        let [urgent, ready, early] = self.held;
        self.capacity - [urgent, urgent + ready, urgent + ready + early][class as usize]
    }

    /// Recent claims of the same class and a lower priority that can be taken back.
    pub fn outranked_by(&self, rank: Rank) -> impl Iterator<Item = Holder> {
        let recent = self.revocable[rank.class as usize].newest_first().take(CLAIMS_OUTRANKED);
        recent.filter(move |holder| holder.priority > rank.priority)
    }

    /// The claim to take back first for one of this rank.
    pub fn victim_of(&self, rank: Rank) -> Option<ClaimId> {
        let mut lower = self.revocable[rank.class as usize + 1..].iter().rev();
        let victim = lower.find_map(|holders| holders.newest_first().next());
        victim
            .or_else(|| self.outranked_by(rank).min_by_key(|holder| holder.priority.0))
            .map(|holder| holder.claim)
    }

    pub fn total_held(&self) -> u64 {
        self.held.iter().sum()
    }

    pub fn has_waiters(&self) -> bool {
        !self.queues.iter().all(Queue::is_empty)
    }

    /// Whether a claim of this class has no waiter to be weighed against.
    #[inline]
    pub fn is_clear_for(&self, class: Class) -> bool {
        self.queues[..=class as usize].iter().all(Queue::is_empty)
    }

    pub fn head(&self) -> Option<ClaimId> {
        self.queues.iter().find(|queue| !queue.is_empty())?.first()
    }

    /// How much is held by claims that overtook `waiter`.
    pub fn passed(&self, waiter: Rank) -> u64 {
        if self.overtaken == waiter.arrival { self.passed } else { 0 }
    }

    /// Notes that a claim has overtaken `head`, and returns the ticket for [`Pool::forget_overtaking`].
    pub fn overtake(&mut self, head: Rank, amount: u64) -> u64 {
        if self.overtaken != head.arrival {
            (self.overtaken, self.turn, self.passed) = (head.arrival, self.turn + 1, 0);
        }
        self.passed = self.passed.saturating_add(amount);
        self.turn
    }

    /// A ticket of 0 is none.
    pub fn forget_overtaking(&mut self, ticket: u64, amount: u64) {
        if ticket != 0 && ticket == self.turn {
            self.passed = self.passed.saturating_sub(amount);
        }
    }
}
