//! How a worker with nothing to do finds a task, at little cost to those that have.
//!
//! Each look at a queue that its owner is using costs the owner a cache miss. So searchers pause between their rounds,
//! longer the more there are and the longer they have searched, and take turns to look at the submitters' queues.

use std::time::{Duration, Instant};

use super::idle_poll::{self, Polled};
use super::instance::Executor;
use super::queue::{ANY_RANK, Lane, URGENT};
use super::thread_queue::ThreadQueue;
use crate::sync::{Arc, Ordering::Relaxed};
use crate::sys::memory::prefetch_for_write;
use crate::task::Task;
use crate::tuning::{
    SEARCH_PAUSE_A_SEARCHER, SEARCH_PAUSE_DIVISOR, SEARCH_TIME, STEAL_BATCH, SUBMITTER_POLL,
};

pub struct Searcher<'a> {
    executor: &'a Arc<Executor>,
    queue: &'a ThreadQueue,
    lanes: Vec<Lane>,
    /// The source to look at first. It moves on with every steal, so that none is starved.
    turn: usize,
    /// When it may next ask for a turn at the submitters' lanes.
    next_poll: Instant,
    stolen: [u64; STEAL_BATCH],
}

/// A task, when it was found, and how much longer the search could have gone on.
pub struct Found {
    pub task: Task,
    pub time: Instant,
    pub patience: Duration,
}

impl<'a> Searcher<'a> {
    pub fn new(queue: &'a ThreadQueue) -> Self {
        let (executor, next_poll) = (&queue.executor, Instant::now());
        Self { executor, queue, lanes: Vec::new(), turn: 0, next_poll, stolen: [0; _] }
    }

    /// Searches from `start`, which is now, for as long as `patience`.
    pub fn search(&mut self, start: Instant, patience: Duration) -> Option<Found> {
        let executor = self.executor;
        let (mut now, mut end, mut next_round) = (start, start + patience, start);
        let mut next_yield = start + 2 * SUBMITTER_POLL;
        while !executor.idle.has_surplus() {
            let mut found = match idle_poll::poll(executor, None) {
                Polled::Job(job) => Some(job),
                Polled::Nothing if patience.is_zero() && now >= end => break,
                Polled::Nothing => None,
                Polled::Pending => {
                    end = now + SEARCH_TIME;
                    None
                }
            };
            if found.is_none() && (now >= next_round || now >= end) {
                found = self.look(now);
                let others = executor.idle.num_searching().saturating_sub(1);
                next_round = now
                    + (now - start).min(SEARCH_TIME) / SEARCH_PAUSE_DIVISOR
                    + SEARCH_PAUSE_A_SEARCHER * others;
            }
            if let Some(task) = found {
                return Some(Found { task, time: now, patience: end.saturating_duration_since(now) });
            } else if now >= end {
                break;
            } else if now >= next_yield {
                // The thread that has the work may need this very core.
                std::thread::yield_now();
                next_yield = now + SUBMITTER_POLL;
            }
            (0..4).for_each(|_| std::hint::spin_loop());
            now = Instant::now();
        }
        None
    }

    /// One round of all sources.
    fn look(&mut self, now: Instant) -> Option<Task> {
        let executor = self.executor;
        // Before a task of low priority is taken, every other source must have been looked at.
        let is_asked =
            executor.submitter_waits.load(Relaxed) && executor.submitter_waits.swap(false, Relaxed);
        let poll = is_asked
            || !executor.ranked.is_empty()
            || executor.activity.is_watched()
            || self.has_turn_to_poll(now);
        let found = executor.ranked.pop(URGENT).or_else(|| executor.handed_over.pop());
        let found = found.or_else(|| self.steal(STEAL_BATCH, poll, Some(now)));
        found.or_else(|| poll.then(|| executor.ranked.pop(ANY_RANK)).flatten())
    }

    fn has_turn_to_poll(&mut self, now: Instant) -> bool {
        if now < self.next_poll {
            return false;
        }
        self.next_poll = now + SUBMITTER_POLL;
        let spawned = || self.lanes.iter().filter(|lane| !lane.is_worker).map(Lane::spawned).sum();
        self.executor.intake.try_lock().is_some_and(|mut intake| intake.take_turn(now, spawned))
    }

    /// One task that has waited long, from whichever source has its turn.
    #[cold]
    pub fn steal_oldest(&mut self) -> Option<Task> {
        self.queue.share_lazy();
        let task = self.executor.handed_over.pop().or_else(|| self.steal(1, true, None));
        // A steal can make a queue look empty for a moment, and this worker is not counted as searching.
        self.executor.idle.announce_work_if(|| self.executor.has_work());
        task
    }

    /// Moves up to `most` tasks to this worker, and returns the oldest. Given the time, it spares brisk workers.
    fn steal(&mut self, most: usize, from_submitters: bool, now: Option<Instant>) -> Option<Task> {
        self.executor.lanes.refresh(&mut self.lanes);
        let searches = self.queue.searches();
        // The source after the last lane is the tasks that have yielded.
        for _ in 0..=self.lanes.len() {
            self.turn = if self.turn >= self.lanes.len() { 0 } else { self.turn + 1 };
            let Some(lane) = self.lanes.get_mut(self.turn) else {
                match self.executor.ranked.pop(0) {
                    None => continue,
                    yielded => return yielded,
                }
            };
            let is_due = match now {
                _ if !lane.is_worker => from_submitters,
                Some(now) => !lane.is_spared(now) && !self.queue.owns(lane),
                None => true,
            };
            searches.count_attempts(is_due.into());
            if is_due && let Some(task) = self.queue.ask_for_lazy(lane, |_| true) {
                return Some(task);
            } else if !is_due || lane.is_worker && now.is_some_and(|now| !lane.is_worth_stealing_from(now)) {
                continue;
            }
            let count = lane.steal(&mut self.stolen[..most]);
            let Some((&oldest, rest)) = self.stolen[..count].split_first() else { continue };
            searches.count_steal();
            if let Some(now) = now.filter(|_| !lane.is_worker && count == most) {
                self.next_poll = now;
                self.executor.intake.lock().has_backlog();
            }
            self.stolen[..count.min(7)]
                .iter()
                .for_each(|&entry| prefetch_for_write(Task::from_raw(entry).slot()));
            rest.iter().rev().for_each(|&entry| self.queue.push_quietly(Task::from_raw(entry)));
            return Some(Task::from_raw(oldest));
        }
        None
    }
}
