//! A claim asks for amounts of several pools, and gets all or none.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::task::Task;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    Memory,
    Vcus,
    CopyEngines,
    /// One for each task that has started and whose device work has not ended.
    Flights,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::Memory, Self::Vcus, Self::CopyEngines, Self::Flights];
}

/// An amount of each resource of one device. Some may be 0.
pub type Share = [u64; 4];

/// Unique among the budgets that exist.
pub type BudgetId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolId {
    pub budget: BudgetId,
    pub resource: Resource,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A task that holds something is waiting for this one, or is itself resuming.
    Urgent,
    Ready,
    /// The task still waits for its dependencies.
    Early,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub class: Class,
    pub priority: Reverse<i32>,
    pub arrival: u64,
    pub owner: Task,
}

#[derive(Clone, Copy)]
pub struct Need {
    pub pool: PoolId,
    pub amount: u64,
    /// Not 0 if it has overtaken the pool's first waiter.
    pub(super) ticket: u32,
    /// Among the pool's revocable holders.
    pub(super) place: u32,
}

/// A claim is kept by the budget of its first need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClaimId {
    pub(super) budget: BudgetId,
    pub(super) key: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClaimState {
    /// Kept waiting by this pool.
    Queued(PoolId),
    Revocable,
    Firm,
}

#[derive(Clone)]
pub struct Claim {
    pub rank: Rank,
    pub needs: SmallVec<[Need; 1]>,
    pub(super) state: ClaimState,
}

impl Claim {
    /// The need that keeps it waiting, if it is.
    pub fn unmet(&self) -> Option<&Need> {
        self.needs.iter().find(|need| self.state == ClaimState::Queued(need.pool))
    }

    pub fn is_held(&self) -> bool {
        !matches!(self.state, ClaimState::Queued(_))
    }
}
