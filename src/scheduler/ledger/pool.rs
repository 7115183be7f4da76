//! One resource of one device: who holds it, and who waits for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;

use super::queue::Queue;
use super::{ClaimId, Class, Rank};

#[derive(Default)]
pub struct Pool {
    pub capacity: u64,
    /// By the class of the holders. What cannot be taken back counts as urgent.
    pub held: [u64; 3],
    pub revocable: BTreeMap<Rank, ClaimId>,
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
        self.capacity.saturating_sub(self.held[..=class as usize].iter().sum())
    }

    /// The claims of the same class and a lower priority that can be taken back, worst first.
    pub fn outranked_by(&self, rank: Rank) -> impl Iterator<Item = ClaimId> {
        let last_equal = Rank { arrival: u64::MAX, ..rank };
        let last_of_class = Rank { priority: Reverse(i32::MIN), ..last_equal };
        self.revocable
            .range((Bound::Excluded(last_equal), Bound::Included(last_of_class)))
            .rev()
            .map(|(_, &id)| id)
    }

    pub fn total_held(&self) -> u128 {
        self.held.iter().map(|&held| u128::from(held)).sum()
    }

    pub fn has_waiters(&self) -> bool {
        !self.queues.iter().all(Queue::is_empty)
    }

    pub fn has_ready_waiters(&self) -> bool {
        !self.queues[..Class::Early as usize].iter().all(Queue::is_empty)
    }

    pub fn head(&self) -> Option<ClaimId> {
        self.queues.iter().find_map(Queue::first)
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
