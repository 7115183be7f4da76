//! The library's own work, as tasks: jobs that a worker runs, and promises that some other thread keeps.
//!
//! Both count as active, so waiting for a scheduler, or destroying it, covers them.

use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use super::local::Local;
use super::{Context, Executor, Spawn, manual};
use crate::error::{Result, error};
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Edges, INLINE_ARG_BYTES, Kind, Phase, Task};

impl Executor {
    /// Runs `job` on one of the executor's own workers, which are started if need be, once `dependencies`
    /// have succeeded. If one does not, `job` is dropped. A closure of up to 48 bytes is not boxed.
    #[inline]
    pub fn spawn_job<F: FnOnce() + Send + 'static>(
        self: &Arc<Self>,
        dependencies: &[u64],
        job: F,
    ) -> Result<Task> {
        if size_of::<Option<F>>() <= INLINE_ARG_BYTES && align_of::<F>() <= 64 {
            self.spawn_small_job(dependencies, job)
        } else {
            self.spawn_small_job(dependencies, Box::new(job))
        }
    }

    #[inline]
    fn spawn_small_job<F: FnOnce() + Send + 'static>(
        self: &Arc<Self>,
        dependencies: &[u64],
        job: F,
    ) -> Result<Task> {
        unsafe extern "C" fn run<F: FnOnce()>(arg: *mut c_void, _: *mut c_void) -> i32 {
            // SAFETY: `arg` is the slot's copy of the `Option<F>` below, which only this task uses.
            let job = unsafe { (*arg.cast::<Option<F>>()).take() };
            job.map_or(0, |job| catch_unwind(AssertUnwindSafe(job)).map_or(-1, |()| 0))
        }
        unsafe extern "C" fn discard<F>(arg: *mut c_void) {
            // SAFETY: as in `run`; this is the last use.
            unsafe { arg.cast::<Option<F>>().drop_in_place() }
        }

        if self.hosted {
            self.start_workers()?;
        }
        let mut job = ManuallyDrop::new(Some(job));
        // SAFETY: any value may be viewed as bytes that may be uninitialised.
        let arg_bytes = unsafe {
            std::slice::from_raw_parts((&raw const job).cast::<MaybeUninit<u8>>(), size_of_val(&job))
        };
        let options = Spawn { drop: Some(discard::<F>), arg_bytes, own_workers: true, ..Spawn::default() };
        let mut task = Task::from_raw(0);
        match self.spawn(Some(run::<F>), std::ptr::null_mut(), dependencies, Some(&options), |spawned| {
            task = spawned
        }) {
            Ok(()) => Ok(task),
            Err(refusal) => {
                drop(job.take());
                Err(refusal)
            }
        }
    }

    /// Like [`Self::spawn_job`], for work that has a name, can fail, or polls: while `step` is pending, it
    /// is called again after the other ready tasks. It is dropped before any wait for the task returns,
    /// also if the task is cancelled between two calls.
    pub fn spawn_polled_job<F: FnMut() -> Poll<Result<()>> + Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        dependencies: &[u64],
        step: F,
    ) -> Result<Task> {
        unsafe extern "C" fn run<F: FnMut() -> Poll<Result<()>>>(arg: *mut c_void, raw: *mut c_void) -> i32 {
            // SAFETY: `arg` is the box below, which only this task uses, and every body gets a context.
            let (step, context) = unsafe { (&mut *arg.cast::<F>(), &*raw.cast::<Context>()) };
            let outcome = match catch_unwind(AssertUnwindSafe(step)) {
                Ok(Poll::Pending) => context.continue_after(None, &[]),
                Ok(Poll::Ready(outcome)) => outcome,
                Err(_) => return -1,
            };
            i32::from(outcome.map_err(|error| context.set_reason(error.message())).is_err())
        }
        unsafe extern "C" fn discard<F>(arg: *mut c_void) {
            // SAFETY: as in `run`; this is the last use.
            drop(unsafe { Box::from_raw(arg.cast::<F>()) });
        }

        if self.hosted {
            self.start_workers()?;
        }
        let arg = Box::into_raw(Box::new(step)).cast();
        let options =
            Spawn { name: name.as_bytes(), drop: Some(discard::<F>), own_workers: true, ..Spawn::default() };
        let mut task = Task::from_raw(0);
        self.spawn(Some(run::<F>), arg, dependencies, Some(&options), |spawned| task = spawned)
            // SAFETY: a task that was refused never had the box.
            .inspect_err(|_| unsafe { discard::<F>(arg) })?;
        Ok(task)
    }

    /// Whether the executor takes no more tasks. Work that is done on the spot asks, so that it is refused
    /// whenever a job would be.
    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.activity.has_stopped()
    }

    /// Whether the caller is a worker or a spare of any executor.
    pub fn owns_this_thread() -> bool {
        Local::get().worker().is_some()
    }

    /// Starts a task that stands for work under way elsewhere. It counts as running, so it is never
    /// cancelled, and it ends when the promise is kept.
    pub fn promise(&self, name: &str) -> Result<Promise> {
        let local = Local::get();
        let task = local.slots.take()?;
        self.admit(local, &mut Edges::default()).inspect_err(|_| local.slots.put(task))?;
        let slot = task.slot();
        slot.set_body(None);
        slot.set_kind(Kind::new(self.id, Kind::RECORDED));
        if !name.is_empty() {
            slot.record().name.extend_from_slice(name.as_bytes());
        }
        slot.gate.start(task.generation(), Phase::Running, 0);
        slot.links.open();
        Ok(Promise(task))
    }
}

/// A job without which a stream cannot go on, since it runs the host's code there.
#[derive(Clone, Copy)]
pub struct StreamJob {
    pub task: Task,
    /// The promise that stands for the stream meanwhile.
    pub promise: Option<Task>,
}

impl StreamJob {
    /// Says that the running job is one, so that its waits count as the stream's. Returns that job.
    pub fn declare(promise: Option<Task>) -> Option<Task> {
        let local = Local::get();
        let task = local.current();
        local.stream_job.set(task.map(|task| Self { task, promise }));
        task
    }
}

/// The duty to end a task. Dropping it fails the task.
pub struct Promise(Task);

impl Promise {
    pub fn task(&self) -> Task {
        self.0
    }

    /// Ends the task, and moves its dependents on. That can run the host's drop functions and launch
    /// callbacks, so hold no lock.
    pub fn keep(self, outcome: Result<()>) {
        ManuallyDrop::new(self).end(outcome);
    }

    fn end(&self, outcome: Result<()>) {
        manual::end(self.0, outcome.err().map(|error| self.0.failure_from(&error)));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.end(Err(error!(Internal, "the work that it stands for was lost")));
    }
}
