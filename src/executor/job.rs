//! The library's own work, as tasks: jobs that a worker runs, and promises that some other thread keeps.
//!
//! Both count as active, so waiting for a scheduler, or destroying it, covers them.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use super::batch;
use super::context::Context;
use super::instance::Executor;
use super::local::Local;
use super::spawn::{Spawn, bytes_of};
use crate::error::{Result, error};
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{INLINE_ARG_BYTES, Kind, Phase, Task, rank};

/// Whatever waits for a job that has panicked may never learn of its end.
fn catching_panic<T>(job: impl FnOnce() -> T) -> Option<T> {
    let note = |panic: Box<_>| Executor::of_this_thread().iter().for_each(|it| it.note_panic(&*panic));
    catch_unwind(AssertUnwindSafe(job)).map_err(note).ok()
}

impl Executor {
    /// Runs `job` on one of the executor's own workers, which are started if need be, once `dependencies`
    /// have succeeded. If one does not, `job` is dropped. A closure of up to 48 bytes is not boxed.
    ///
    /// It has the priority of the calling code.
    #[inline]
    pub fn spawn_job<F: FnOnce() + Send + 'static>(
        self: &Arc<Self>,
        dependencies: &[u64],
        job: F,
    ) -> Result<Task> {
        self.spawn_job_at(Local::get().priority(), dependencies, job)
    }

    /// The same at a priority, of which one below 0 counts as 0: a job is work that has begun.
    #[inline]
    pub fn spawn_job_at<F: FnOnce() + Send + 'static>(
        self: &Arc<Self>,
        priority: i32,
        dependencies: &[u64],
        job: F,
    ) -> Result<Task> {
        let task = if size_of::<Option<F>>() <= INLINE_ARG_BYTES && align_of::<F>() <= 64 {
            self.spawn_small_job(dependencies, job)
        } else {
            self.spawn_small_job(dependencies, Box::new(job))
        }?;
        self.raise_job(task, priority);
        Ok(task)
    }

    /// Has a job that has not begun go before the tasks of this priority. It calls none of the host's code.
    #[inline]
    pub fn raise_job(&self, job: Task, priority: i32) {
        let rank = rank(priority, true);
        if priority > 0 && job.raise(priority, rank).is_some_and(|state| state.is_claimable(job.generation()))
        {
            self.ranked.push(job, rank);
            self.idle.announce_work();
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
            job.map_or(0, |job| catching_panic(job).map_or(-1, |()| 0))
        }
        unsafe extern "C" fn discard<F>(arg: *mut c_void) {
            // SAFETY: as in `run`; this is the last use.
            unsafe { arg.cast::<Option<F>>().drop_in_place() }
        }

        let mut job = ManuallyDrop::new(Some(job));
        let arg_bytes = bytes_of(&job);
        let spawn = Spawn { body: Some(run::<F>), drop: Some(discard::<F>), arg_bytes, ..Spawn::default() };
        self.spawn_own(Spawn { dependencies, ..spawn }).inspect_err(|_| drop(job.take()))
    }

    #[inline(never)]
    fn spawn_own(self: &Arc<Self>, spawn: Spawn) -> Result<Task> {
        if self.hosted {
            self.start_workers()?;
        }
        let mut task = Task::from_raw(0);
        self.spawn(&Spawn { is_job: true, ..spawn }, |spawned| task = spawned).map(|()| task)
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
            let outcome = match catching_panic(step) {
                Some(Poll::Pending) => context.continue_after(None, &[]),
                Some(Poll::Ready(outcome)) => outcome,
                None => return -1,
            };
            i32::from(outcome.map_err(|error| context.set_reason(error.message())).is_err())
        }
        unsafe extern "C" fn discard<F>(arg: *mut c_void) {
            // SAFETY: as in `run`; this is the last use.
            drop(unsafe { Box::from_raw(arg.cast::<F>()) });
        }

        let (arg, name) = (Box::into_raw(Box::new(step)).cast(), name.as_bytes());
        let spawn = Spawn { body: Some(run::<F>), arg, drop: Some(discard::<F>), name, ..Spawn::default() };
        // SAFETY: a task that was refused never had the box.
        self.spawn_own(Spawn { dependencies, ..spawn }).inspect_err(|_| unsafe { discard::<F>(arg) })
    }

    /// Starts a task that stands for work under way elsewhere. It counts as running, so it is never
    /// cancelled, and it ends when the promise is kept.
    pub fn promise(&self, name: &str) -> Result<Promise> {
        let local = Local::get();
        let (task, slot) = local.slots.take_for(self.id)?;
        self.queue(local).count_spawned().inspect_err(|_| local.slots.put(task))?;
        slot.set_body(None);
        slot.set_kind(Kind::new(self.id, Kind::RECORDED));
        if !name.is_empty() {
            slot.record().set_name(name.as_bytes());
        }
        slot.gate.start(task.generation(), Phase::Running, 0);
        slot.links.open();
        Ok(Promise(task))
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
        batch::end(self.0, outcome.err().map(|error| self.0.failure_from(&error)));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.end(Err(error!(Internal, "the work that it stands for was lost")));
    }
}
