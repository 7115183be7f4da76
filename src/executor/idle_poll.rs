//! Device work whose end only polling finds, and that the worker which started it looks for when it is idle, or waits.

use std::cell::Cell;

use super::instance::Executor;
use super::local::Local;
use crate::sync::{Arc, AtomicUsize, Ordering::Relaxed};
use crate::sys::thread::PerThread;
use crate::task::Task;

/// What an idle worker finds when it looks at the work that it has left on a device.
pub enum Polled {
    /// Nothing that is worth staying awake for.
    Nothing,
    Pending,
    /// Some is over, and this job, just spawned, deals with it.
    Job(Task),
}

/// It is given the task that the worker waits for, if any. That one it may end on the spot, with no job.
pub type IdlePoll = fn(&Arc<Executor>, Option<Task>) -> Polled;

thread_local!(static POLL: Cell<Option<IdlePoll>> = const { Cell::new(None) });

/// How many workers have such a function. It changes only as they go to sleep, or once in a time slice.
static POLLERS: AtomicUsize = AtomicUsize::new(0);

/// Has the calling worker call `poll` whenever it looks for tasks, until it next sleeps or its time slice ends. False on other threads.
pub fn poll_when_idle(poll: IdlePoll) -> bool {
    let is_worker = Local::get().worker().is_some();
    if is_worker && POLL.replace(Some(poll)).is_none() {
        POLLERS.fetch_add(1, Relaxed);
    }
    is_worker
}

#[inline]
pub(super) fn poll(executor: &Arc<Executor>, awaited: Option<Task>) -> Polled {
    POLL.get().map_or(Polled::Nothing, |poll| poll(executor, awaited))
}

pub(super) fn stop_polling() {
    if POLL.take().is_some() {
        POLLERS.fetch_sub(1, Relaxed);
    }
}

/// Whether a task may be about to end with its device work, so that a wait had better not sleep yet.
pub(super) fn has_pollers() -> bool {
    POLLERS.load(Relaxed) > 0
}
