//! What a wait is for, and for how long.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::idle_poll;
use super::local::Local;
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::Task;
use crate::tuning::{DEVICE_SPIN, WAIT_SPIN};

/// When a wait gives up. The clock is first read when the wait turns out to need it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadline {
    Never,
    After(Duration),
    At(Instant),
}

impl Deadline {
    /// From a timeout in nanoseconds, where the largest means none.
    #[inline]
    pub fn from_timeout(nanoseconds: u64) -> Self {
        if nanoseconds == u64::MAX { Self::Never } else { Self::After(Duration::from_nanos(nanoseconds)) }
    }

    pub fn only_polls(self) -> bool {
        self == Self::After(Duration::ZERO)
    }

    pub(super) fn fix(&mut self, now: Instant) -> Option<Instant> {
        if let Self::After(timeout) = *self {
            *self = now.checked_add(timeout).map_or(Self::Never, Self::At);
        }
        if let Self::At(instant) = *self { Some(instant) } else { None }
    }
}

/// Something to wait for. After `watch`, either `is_set` is true or the waker is woken when it may be.
pub trait Signal {
    fn is_set(&self) -> bool;
    fn watch(&self, waker: &Waker);
    fn unwatch(&self, waker: &Waker);

    /// How long a wait polls before it sleeps.
    fn spin(&self) -> Duration {
        if idle_poll::has_pollers() { DEVICE_SPIN } else { WAIT_SPIN }
    }

    /// What a wait with no timeout can do for its own end, between two polls.
    fn hasten(&self) {}

    /// Whether the caller waits again after every timeout, so that its deadline is no way out of a cycle.
    fn is_awaited_for_good(&self) -> bool {
        false
    }

    /// False if the wait is over when only some members of its group have ended. Then it proves no cycle.
    fn needs_all_members(&self) -> bool {
        true
    }

    /// Tasks that should go first once a body sleeps for this.
    fn urgent_tasks(&self) -> Vec<Task> {
        Vec::new()
    }

    fn at_limit(&self) -> AtLimit {
        AtLimit::Refuse
    }
}

/// What a worker's wait does when no more workers may be replaced. It is asked again now and then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtLimit {
    Refuse,
    /// What it awaits needs no worker, so this one keeps its place.
    Sleep,
    /// The same for as long as another worker is awake, or no task is queued. Then it has a stand-in past the limit.
    SleepUnlessLast,
    Exceed,
}

/// Several tasks that are waited for together.
pub trait Group: Send + Sync {
    /// What messages call it, such as "the barrier".
    fn label(&self) -> String;
    fn members(&self) -> Vec<Task>;
    /// How many notifications the host still owes it.
    fn notifications_owed(&self) -> u64;
}

/// Work in a stream that is waited for.
pub trait Work: Send + Sync {
    /// The stream job that it cannot end without, if there is one now.
    fn job(&self) -> Option<Task>;
}

/// What a wait is for, as far as stall reports care.
#[derive(Clone)]
pub enum Awaited {
    Task(Task),
    Group(Arc<dyn Group>),
    Work(Arc<dyn Work>),
    /// All the tasks of this executor.
    Executor(u16),
    /// Something that no task stands in the way of.
    Other,
}

impl Awaited {
    /// Only a wait that holds up a task can be part of a cycle, so no other needs `work`.
    pub fn work(work: impl FnOnce() -> Arc<dyn Work>) -> Self {
        if Local::get().held_up().next().is_some() { Self::Work(work()) } else { Self::Other }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Task(this), Self::Task(other)) => this == other,
            (Self::Group(this), Self::Group(other)) => Arc::ptr_eq(this, other),
            (Self::Work(this), Self::Work(other)) => Arc::ptr_eq(this, other),
            (Self::Executor(this), Self::Executor(other)) => this == other,
            (Self::Other, Self::Other) => true,
            _ => false,
        }
    }
}
