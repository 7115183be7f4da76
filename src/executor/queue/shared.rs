//! The queues that all threads share. Each mirrors enough in one word to be checked without its lock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::sync::{AtomicBool, AtomicI64, Lock, Ordering::Relaxed};
use crate::task::{Kind, Task};

/// Highest priority first; equal ones in order of arrival, but data tasks last.
#[derive(Default)]
pub struct ByPriority {
    /// Entries that came in their order, best first. With one priority that is all of them.
    run: VecDeque<Entry>,
    heap: BinaryHeap<Entry>,
    arrivals: u64,
}

type Entry = (i64, Reverse<u64>, Task);

impl ByPriority {
    #[inline(always)]
    pub fn push(&mut self, task: Task, priority: impl Into<i64>) {
        self.arrivals += 1;
        let behind = u64::from(task.slot().kind().has(Kind::TRANSFER)) << 63;
        let entry = (priority.into(), Reverse(behind | self.arrivals), task);
        if self.run.back().is_none_or(|last| entry < *last) {
            self.run.push_back(entry)
        } else {
            self.heap.push(entry)
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Task> {
        let best = if self.heap.peek() > self.run.front() { self.heap.pop() } else { self.run.pop_front() };
        best.map(|(.., task)| task)
    }

    /// A guess at the task that will come after so many others.
    #[inline]
    pub fn peek(&self, others: usize) -> Option<Task> {
        self.run.get(others).map(|&(.., task)| task)
    }

    pub fn len(&self) -> usize {
        self.run.len() + self.heap.len()
    }

    /// In no order.
    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.run.iter().chain(&self.heap).map(|&(.., task)| task)
    }

    pub fn retain(&mut self, keep: impl Fn(Task) -> bool) {
        self.run.retain(|&(.., task)| keep(task));
        self.heap.retain(|&(.., task)| keep(task));
    }

    fn best(&self) -> Option<i64> {
        self.heap.peek().map(|entry| entry.0).max(self.run.front().map(|entry| entry.0))
    }
}

/// Tasks with a [rank](crate::task::rank) other than 0, and tasks that have yielded.
pub struct Ranked {
    best: AtomicI64,
    tasks: Lock<ByPriority>,
}

const NONE: i64 = i64::MIN;
/// The lowest rank that goes before the tasks with none, and one below all.
pub const URGENT: i64 = 1;
pub const ANY_RANK: i64 = NONE + 1;

impl Default for Ranked {
    fn default() -> Self {
        Self { best: AtomicI64::new(NONE), tasks: Lock::default() }
    }
}

impl Ranked {
    #[inline(always)]
    pub fn push(&self, task: Task, rank: i64) {
        let mut tasks = self.tasks.lock();
        tasks.push(task, rank);
        self.best.store(self.best.load(Relaxed).max(rank), Relaxed);
    }

    /// The best task, if its rank is at least `floor`.
    #[inline]
    pub fn pop(&self, floor: i64) -> Option<Task> {
        if self.reaches(floor) { self.pop_locked(floor) } else { None }
    }

    #[inline(never)]
    fn pop_locked(&self, floor: i64) -> Option<Task> {
        let mut tasks = self.tasks.lock();
        let task = if self.reaches(floor) { tasks.pop() } else { None };
        self.best.store(tasks.best().unwrap_or(NONE), Relaxed);
        task
    }

    /// Drops the entries of tasks that have been run out of turn, and returns how many are left.
    pub fn prune(&self) -> usize {
        let mut tasks = self.tasks.lock();
        tasks.retain(Task::is_ready);
        self.best.store(tasks.best().unwrap_or(NONE), Relaxed);
        tasks.len()
    }

    #[inline(always)]
    pub fn reaches(&self, floor: i64) -> bool {
        self.best.load(Relaxed) >= floor
    }

    pub fn is_empty(&self) -> bool {
        !self.reaches(ANY_RANK)
    }
}

/// Tasks left behind by workers that block or retire.
///
/// They are taken newest first, as their owner would have taken them. A spare thread thus goes on depth
/// first, and recursion blocks about as many threads as it is deep rather than as it is wide.
#[derive(Default)]
pub struct HandedOver {
    any: AtomicBool,
    tasks: Lock<Vec<Task>>,
}

impl HandedOver {
    #[cold]
    pub fn add(&self, oldest_first: impl IntoIterator<Item = Task>) {
        let mut tasks = self.tasks.lock();
        tasks.extend(oldest_first);
        self.any.store(!tasks.is_empty(), Relaxed);
    }

    #[inline]
    pub fn pop(&self) -> Option<Task> {
        if self.is_empty() {
            return None;
        }
        let mut tasks = self.tasks.lock();
        let task = tasks.pop();
        self.any.store(!tasks.is_empty(), Relaxed);
        task
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any.load(Relaxed)
    }
}
