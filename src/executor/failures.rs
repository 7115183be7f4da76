//! An executor's list of the tasks that did not succeed.

use super::activity::Activity;
use crate::error::{Cause, Result, ensure};
use crate::sync::{Arc, AtomicBool, AtomicU64, Lock, Ordering::*};
use crate::task::{Task, has_headroom, severity};
use crate::tuning::FAILURES_UNCHECKED;

#[derive(Default)]
pub struct Failures {
    log: Lock<Log>,
    /// How many tasks have not succeeded, also those that their groups report.
    count: AtomicU64,
    /// Memory is short. Spawns are refused, and the tasks that fail meanwhile are reported but not listed.
    is_full: AtomicBool,
}

#[derive(Default)]
struct Log {
    /// Tasks where some trouble began, in the order they ended.
    roots: Vec<Task>,
    skipped: Vec<Task>,
    /// The first of the most severe since the last report, and its severity.
    unreported: Option<(u8, Task, Arc<Cause>)>,
}

impl Log {
    fn can_grow(&self) -> bool {
        has_headroom(2 * size_of::<Task>() * (self.roots.capacity() + self.skipped.capacity()))
    }
}

impl Failures {
    /// Counts a task that is ending without success. True if it can be listed.
    pub(super) fn count_one(&self) -> bool {
        self.count.fetch_add(1, Release);
        !self.is_full.load(Relaxed)
    }

    /// Refuses a spawn while the failures that are kept leave no room for more.
    pub(super) fn check_room(&self, activity: &Activity) -> Result<()> {
        if self.is_full.load(Relaxed) {
            let log = self.log.lock();
            ensure!(
                log.can_grow(),
                OutOfResources,
                "out of memory, with {} failures kept; call tutti_scheduler_clear_failures",
                log.roots.len() + log.skipped.len()
            );
            self.is_full.store(false, Relaxed);
            activity.set_short_of_memory(false);
        }
        Ok(())
    }

    pub(super) fn add(&self, task: Task, cause: &Arc<Cause>, is_listed: bool, activity: &Activity) {
        let mut log = self.log.lock();
        if is_listed {
            if cause.task == task.raw() { &mut log.roots } else { &mut log.skipped }.push(task);
            if (log.roots.len() + log.skipped.len()).is_multiple_of(FAILURES_UNCHECKED) && !log.can_grow() {
                self.is_full.store(true, Relaxed);
                activity.set_short_of_memory(true);
            }
        }
        let rank = severity(task.status_after(cause));
        if log.unreported.as_ref().is_none_or(|&(worst, ..)| rank > worst) {
            let outranked = log.unreported.replace((rank, task, cause.clone()));
            drop(log);
            drop(outranked);
        }
    }

    /// A task that has ended counts as skipped, since one that is still running will fail in its name.
    pub fn demote(&self, task: Task) {
        let mut log = self.log.lock();
        if let Some(at) = log.roots.iter().rposition(|&root| root == task) {
            log.roots.remove(at);
            log.skipped.push(task);
        }
        let unreported = log.unreported.take_if(|(_, own, _)| *own == task);
        drop(log);
        drop(unreported);
    }

    pub(super) fn report(&self) -> Result<()> {
        let unreported = self.log.lock().unreported.take();
        unreported.map_or(Ok(()), |(_, task, cause)| Err(task.error(cause)))
    }

    pub fn clear(&self, keep_messages: bool) {
        let mut current = self.log.lock();
        let mut log = std::mem::take(&mut *current);
        // A wait that overlaps the scheduler's destruction has still to report.
        current.unreported = log.unreported.take_if(|_| keep_messages);
        drop(current);
        log.roots.iter().chain(&log.skipped).for_each(|task| task.forget_failure(keep_messages));
    }

    /// The tasks that failed, were cancelled or were deadlocked themselves, since the last clearing.
    pub fn roots(&self) -> Vec<Task> {
        // A task is listed a moment before its outcome can be read.
        let log = self.log.lock();
        log.roots
            .iter()
            .copied()
            .filter(|task| !task.is_unfinished())
            .inspect(|task| task.acquire_key())
            .collect()
    }

    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }
}
