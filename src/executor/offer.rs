//! A brief task that its spawner runs itself if it comes to wait for it, as the caller of a loop runs pieces.
//!
//! Passing it to a worker and back would take longer than the task does. It is queued all the same, and a worker may come first.

use std::cell::Cell;

use super::batch::Batch;
use super::instance::Executor;
use super::local::Local;
use crate::sys::float;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::{Kind, Task};

#[derive(Default)]
struct Offered(Cell<Option<Task>>);

per_thread!(Offered);

impl Executor {
    /// Whether this thread is outside all tasks, and a body could tell it from a worker only by its index.
    pub fn lets_caller_run(&self) -> bool {
        let (local, pool) = (Local::get(), &self.pool);
        pool.workers > 1
            && !pool.pinned
            && pool.hooks.start.is_none()
            && !self.is_hosted()
            && local.frames().next().is_none()
            && local.has_stack_of(pool.settings.stack_bytes)
            && float::Mode::current() == pool.settings.float_mode
    }
}

/// For a task that this thread has just spawned, on an executor that [lets it](Executor::lets_caller_run) or in such a task.
///
/// A worker may offer one too, if no task of the host's can depend on it. Its wait then ends it, once its device work is over.
pub fn offer(task: Task) {
    Offered::get().0.set(Some(task));
}

pub(super) fn is_offered(task: Task) -> bool {
    Offered::get().0.get() == Some(task)
}

/// Runs a task that this thread waits for with no timeout, if it has been offered and is ready.
pub(super) fn run_if_offered(local: &Local, task: Task) {
    let (slot, kind) = (task.slot(), task.slot().kind());
    if local.worker().is_none()
        && Offered::get().0.take() == Some(task)
        && !kind.has(Kind::PLANNED | Kind::HOSTED | Kind::TRACED)
        && local.has_stack_to_spare()
        && let Some(queue) = local.queue(kind.executor())
        && let Some(claimed) =
            if queue.has_on_top(task) { queue.claim_top(task) } else { slot.gate.claim(task.generation()) }
    {
        // Each body starts in the creator's mode, as on a worker.
        let mode = queue.executor.pool.settings.float_mode;
        let earlier = local.float_mode.replace(Some(mode));
        local.good_float_reading.set(u32::MAX);
        mode.during(|| {
            let mut batch = Batch::new(local, None);
            batch.run(task, claimed);
            batch.finish();
        });
        local.float_mode.set(earlier);
    }
}
