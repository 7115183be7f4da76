//! The queue and the counts that each thread has in each executor that it uses.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use super::instance::Executor;
use super::queue::{Lane, Owner, Searches};
use crate::error::{Result, ensure};
use crate::sync::Arc;
use crate::sys::memory::prefetch_for_write;
use crate::task::{Phase, State, Task};
use crate::tuning::{EAGER_SPAWNS, STALE_ENTRIES};

/// One thread's end of its lane in one executor.
pub struct ThreadQueue {
    pub executor: Arc<Executor>,
    /// The executor's id, kept where it needs no second load.
    pub id: u16,
    pub(super) lane: Lane,
    queue: ManuallyDrop<Owner>,
    /// At least as many as the entries whose tasks this thread has run out of turn.
    stale: Cell<usize>,
    /// How many more tasks it [copies](Self::push_copy) before it prunes the queue by priority.
    copies_until_pruning: Cell<usize>,
    /// The executor's key while this thread may spawn lazy tasks there, and otherwise none.
    pub(super) lazy_key: Cell<u64>,
    /// How many spawns it makes in full before that.
    eager_spawns: Cell<u32>,
    /// Of a thread that is not the executor's own, once it has asked.
    pub worker_index: Cell<Option<u32>>,
}

impl ThreadQueue {
    pub fn new(executor: Arc<Executor>, is_worker: bool) -> Self {
        let (lane, queue, index) = executor.lanes.occupy(is_worker);
        let (queue, worker_index) = (ManuallyDrop::new(queue), Cell::new(index));
        let (id, (stale, copies_until_pruning, lazy_key, eager_spawns)) = (executor.id, Default::default());
        Self { id, executor, lane, queue, stale, copies_until_pruning, lazy_key, eager_spawns, worker_index }
    }

    pub(super) fn owns(&self, lane: &Lane) -> bool {
        self.lane.is(lane)
    }

    pub(super) fn searches(&self) -> &Searches {
        &self.lane.searches
    }

    #[inline(always)]
    pub fn is_worker(&self) -> bool {
        self.lane.is_worker
    }

    /// Counts a task that is being spawned, unless the executor has stopped.
    #[inline(always)]
    pub fn count_spawned(&self) -> Result<()> {
        self.lane.counts.count_spawned();
        if self.executor.activity.admits_at_once() { Ok(()) } else { self.ask_for_admission() }
    }

    #[cold]
    fn ask_for_admission(&self) -> Result<()> {
        let (executor, uncount) = (&self.executor, || self.count_ended(|| ()));
        ensure!(
            executor.activity.admits(uncount),
            InvalidState,
            "the scheduler has stopped and takes no more tasks; create a new one"
        );
        executor.failures.check_room(&executor.activity).inspect_err(|_| {
            uncount();
            executor.check_activity();
        })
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

    /// The same in the executor's queue by priority.
    #[inline(never)]
    pub fn push_ranked(&self, task: Task, rank: i64) {
        self.executor.ranked.push(task, rank);
        self.executor.idle.announce_work();
    }

    /// Gives a task in the queue by priority a second entry here, where a wait on this thread finds it.
    pub fn push_copy(&self, task: Task) {
        self.trim();
        self.push_quietly(task);
        let left = self.copies_until_pruning.get().checked_sub(1);
        self.copies_until_pruning
            .set(left.unwrap_or_else(|| self.executor.ranked.prune().max(STALE_ENTRIES)));
    }

    /// Moves this thread's lazy tasks to its queue, as tasks like any other. False if it had none.
    #[inline]
    pub fn share_lazy(&self) -> bool {
        let is_in_use = self.lane.lazy.is_in_use();
        if is_in_use {
            self.share_and_spawn_eagerly(0);
        }
        is_in_use
    }

    #[cold]
    #[inline(never)]
    pub(super) fn share_and_spawn_eagerly(&self, spawns: u32) {
        let was_robbed = self.lane.lazy.drain(|entry| self.push_quietly(make_ready(entry)));
        self.executor.idle.announce_work_if(|| !self.lane.is_empty());
        let spawns = if was_robbed { EAGER_SPAWNS[1] } else { spawns };
        if spawns > self.eager_spawns.get() {
            self.eager_spawns.set(spawns);
            self.lazy_key.set(0);
        }
    }

    /// A task that could have been lazy is spawned in full.
    pub fn count_eager_spawn(&self) {
        match self.eager_spawns.get().checked_sub(1) {
            Some(left) => self.eager_spawns.set(left),
            None if self.is_worker() && !self.executor.hosted => self.lazy_key.set(self.executor.key()),
            None => {}
        }
    }

    #[inline(always)]
    pub fn push_quietly(&self, task: Task) {
        if !self.queue.push(task.raw()) {
            self.executor.handed_over.add([task]);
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

    /// A thief may have taken it.
    #[inline(always)]
    pub fn newest(&self) -> Option<Task> {
        self.below_newest(0)
    }

    /// The same for the one under so many `others`.
    #[inline(always)]
    pub fn below_newest(&self, others: usize) -> Option<Task> {
        self.queue.peek(others).map(Task::from_raw)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = Task> {
        self.queue.newest_first().map(Task::from_raw)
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
        self.share_lazy();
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
        if 2 * self.stale.get() > self.lane.len() {
            self.drain().into_iter().for_each(|task| self.push(task));
        }
    }
}

/// Opens the slot of a lazy task that the caller has taken from its stack.
pub(super) fn make_ready(entry: u64) -> Task {
    let task = Task::from_raw(entry);
    task.slot().gate.start(task.generation(), Phase::Waiting, 0);
    task.slot().links.open();
    task
}

impl Drop for ThreadQueue {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let queue = unsafe { ManuallyDrop::take(&mut self.queue) };
        if !self.is_worker() {
            self.executor.lanes.vacate((self.lane.clone(), queue, self.worker_index.get()));
        }
    }
}
