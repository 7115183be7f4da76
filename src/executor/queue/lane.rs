//! Each thread's own queue and counts within an executor.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::counts::{self, Counts};
use super::deque::{Deque, Owner};
use crate::executor::Executor;
use crate::sync::{Arc, AtomicUsize, Lock, Ordering::*};
use crate::sys::memory::prefetch_for_write;
use crate::task::{State, Task};
use crate::tuning::{BRISK_PATIENCE, BRISK_QUEUE, BRISK_TASK, STALE_ENTRIES, STEAL_BATCH};

/// What other threads see of a seat.
#[derive(Clone)]
pub struct Lane {
    deque: Arc<Deque>,
    counts: Arc<CachePadded<Counts>>,
    /// Its owner runs tasks too, rather than only submitting them.
    pub is_worker: bool,
    /// What the thief that has this copy saw last.
    glimpse: Option<Glimpse>,
}

#[derive(Clone, Copy)]
struct Glimpse {
    time: Instant,
    ended: u64,
    /// The worker was brisk, and this was its oldest entry.
    spared: Option<Option<(usize, u64)>>,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.deque.len() == 0
    }

    /// Whether a steal from this worker's lane would gain more than it costs both threads in cache misses.
    pub fn is_worth_robbing(&mut self, now: Instant) -> bool {
        let last = self.glimpse;
        if last.is_some_and(|last| last.spared.is_some() && now < last.time + BRISK_PATIENCE)
            || self.is_empty()
        {
            return false;
        }
        let ended = self.counts.ended();
        let is_brisk = |last: &Glimpse| {
            (now - last.time).as_nanos() < u128::from(ended - last.ended) * BRISK_TASK.as_nanos()
        };
        let spared = last
            .filter(is_brisk)
            .filter(|_| self.deque.len() < BRISK_QUEUE)
            .and_then(|last| Some(self.deque.oldest()).filter(|&oldest| last.spared != Some(oldest)));
        self.glimpse = Some(Glimpse { time: now, ended, spared });
        spared.is_none()
    }

    /// How many tasks its thread has spawned.
    pub fn spawned(&self) -> u64 {
        self.counts.spawned()
    }

    /// Takes the oldest entries: half of a worker's, or all of a submitter's, as far as `loot` holds them.
    pub fn steal(&self, loot: &mut [u64]) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.deque.steal(loot, |len| if self.is_worker { len.div_ceil(2) } else { len })
    }
}

#[derive(Default)]
pub struct Lanes {
    len: AtomicUsize,
    all: Lock<Vec<Lane>>,
    /// Left by submitting threads that have exited.
    vacant: Lock<Vec<(Lane, Owner)>>,
}

impl Lanes {
    /// Adds to a worker's copy of the list the lanes that it lacks.
    pub fn refresh(&self, copy: &mut Vec<Lane>) {
        if self.len.load(Acquire) != copy.len() {
            copy.extend_from_slice(&self.all.lock()[copy.len()..]);
        }
    }

    pub fn any_queued(&self) -> bool {
        self.all.lock().iter().any(|lane| !lane.is_empty())
    }

    /// How many tasks have been spawned and how many have ended.
    pub fn totals(&self) -> (u64, u64) {
        counts::totals(self.all.lock().iter().map(|lane| &**lane.counts))
    }

    fn occupy(&self, is_worker: bool) -> (Lane, Owner) {
        if !is_worker && let Some(vacant) = self.vacant.lock().pop() {
            return vacant;
        }
        let queue = Owner::new(4 * STEAL_BATCH);
        let lane = Lane { deque: queue.deque().clone(), counts: Arc::default(), is_worker, glimpse: None };
        let mut all = self.all.lock();
        all.push(lane.clone());
        self.len.store(all.len(), Release);
        (lane, queue)
    }
}

/// One thread's place in one executor.
pub struct Seat {
    pub executor: Arc<Executor>,
    /// The executor's id, kept where it needs no second load.
    pub id: u16,
    lane: Lane,
    queue: ManuallyDrop<Owner>,
    /// At least as many as the entries whose tasks this thread has run out of turn.
    stale: Cell<usize>,
}

impl Seat {
    pub fn new(executor: Arc<Executor>, is_worker: bool) -> Self {
        let (lane, queue) = executor.lanes.occupy(is_worker);
        Self { id: executor.id, executor, lane, queue: ManuallyDrop::new(queue), stale: Cell::new(0) }
    }

    #[inline(always)]
    pub fn is_worker(&self) -> bool {
        self.lane.is_worker
    }

    #[inline(always)]
    pub fn count_spawned(&self) {
        self.lane.counts.count_spawned();
    }

    /// Counts a task as ended, in one step with `close` for anyone who sums the counts. `close` must not block.
    #[inline(always)]
    pub fn count_ended<T>(&self, close: impl FnOnce() -> T) -> T {
        self.lane.counts.count_ended(close)
    }

    /// Queues a task and sees that a worker comes for it.
    #[inline(always)]
    pub fn push(&self, task: Task) {
        self.push_quietly(task);
        self.executor.idle.announce_work();
    }

    #[inline(always)]
    pub fn push_quietly(&self, task: Task) {
        if !self.queue.push(task.raw()) {
            self.executor.orphans.adopt([task]);
        }
    }

    /// Claims the newest task in this thread's queue that is still to be run.
    #[inline(always)]
    pub fn claim_newest(&self) -> Option<(Task, State)> {
        const LOOK_AHEAD: usize = 6;
        loop {
            if let Some(later) = self.queue.peek(LOOK_AHEAD) {
                prefetch_for_write(Task::from_raw(later).slot());
            }
            let task = Task::from_raw(self.queue.peek(0)?);
            if let Some(state) = self.claim_top(task) {
                return Some((task, state));
            }
        }
    }

    #[inline(always)]
    pub fn has_on_top(&self, task: Task) -> bool {
        self.queue.peek(0) == Some(task.raw())
    }

    /// Claims the task that was just seen on top of this thread's queue, and takes it off.
    #[inline(always)]
    pub fn claim_top(&self, task: Task) -> Option<State> {
        self.queue.discard_claiming(|| task.slot().gate.claim(task.generation()))
    }

    /// Empties the queue, and returns the tasks in it that are still ready, oldest first.
    pub fn drain(&self) -> Vec<Task> {
        let mut tasks: Vec<_> = std::iter::from_fn(|| self.queue.pop().map(Task::from_raw))
            .filter(|task| task.is_ready())
            .collect();
        tasks.reverse();
        self.stale.set(0);
        tasks
    }

    /// Tidies up after this thread has run a task without popping it.
    #[inline]
    pub fn trim(&self) {
        let mut dead = 0;
        while self.queue.peek(dead).is_some_and(|entry| !Task::from_raw(entry).is_ready()) {
            dead += 1;
        }
        if dead > 0 {
            self.queue.discard(dead);
        }
        self.stale.set((self.stale.get() + 1).saturating_sub(dead));
        if self.stale.get() > STALE_ENTRIES {
            self.compact();
        }
    }

    #[cold]
    fn compact(&self) {
        if 2 * self.stale.get() > self.lane.deque.len() {
            self.drain().into_iter().for_each(|task| self.push(task));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let queue = unsafe { ManuallyDrop::take(&mut self.queue) };
        if !self.is_worker() {
            self.executor.lanes.vacant.lock().push((self.lane.clone(), queue));
        }
    }
}
