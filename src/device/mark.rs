//! A point in a stream: all the work that had been enqueued when it was taken.

use std::cell::Cell;
use std::task::Waker;

use super::{Outcome, cpu, cuda};
use crate::error::{Result, ensure};
use crate::executor::{Awaited, Deadline, Signal, StreamJob, Work, sleep};
use crate::sync::{Arc, AtomicU64, AtomicUsize, Lock, Ordering::Relaxed};
use crate::sys::thread::{PerThread, per_thread, this_thread};
use crate::task::Task;
use crate::tsan::Key;

#[derive(Clone)]
pub struct Mark(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    Cpu(cpu::Point),
    Cuda(Arc<cuda::Point>),
}

impl Mark {
    /// The outcome of the work before the mark, if that is over.
    pub fn poll(&self) -> Option<Outcome> {
        let outcome = match &self.0 {
            Kind::Cpu(point) => point.poll(),
            Kind::Cuda(point) => point.poll(),
        };
        outcome.inspect(|_| self.key().acquire())
    }

    /// What ThreadSanitizer knows the work before the mark by. Only the driver knows the order of a GPU's.
    #[inline]
    pub(super) fn key(&self) -> Key {
        match &self.0 {
            Kind::Cpu(point) => point.key(),
            Kind::Cuda(_) => Key::EVERYTHING,
        }
    }

    /// Calls `listener` once when the work is over, however it ends, without holding the stream up.
    ///
    /// It runs on a worker or, for CUDA, on the GPU's monitor, where it must not block. Only if the
    /// scheduler has stopped can it run inside this call.
    pub fn when_done(&self, listener: impl FnOnce(Outcome) + Send + 'static) {
        let key = self.key();
        let listener = move |outcome| {
            key.acquire();
            listener(outcome);
        };
        match &self.0 {
            Kind::Cpu(point) => point.when_done(Box::new(listener)),
            Kind::Cuda(point) => point.when_done(Box::new(listener)),
        }
    }

    fn runner(&self) -> &Runner {
        match &self.0 {
            Kind::Cpu(point) => point.runner(),
            Kind::Cuda(point) => point.runner(),
        }
    }

    /// Whether the mark comes after every step that its stream has so far handed to the host. It asks no driver.
    fn is_behind_the_host(&self) -> bool {
        match &self.0 {
            Kind::Cpu(point) => point.poll().is_none(),
            Kind::Cuda(point) => !point.is_submitted(),
        }
    }

    /// The job that is running the host's code before the mark: in its stream, or in one that this waits for.
    ///
    /// Hold no lock, since it may drop the last use of a stream.
    pub fn held_up_by(&self) -> Option<Task> {
        let mut mark = self.clone();
        loop {
            // In this order, so that the mark is behind the step that was read.
            let (job, awaited) = (mark.runner().job(), mark.runner().awaited());
            if !mark.is_behind_the_host() {
                return None;
            }
            match awaited {
                Some(awaited) if job.is_none() => mark = awaited,
                _ => return job,
            }
        }
    }

    /// Waits for the work and gives its outcome. `what` names it in messages.
    pub fn wait(&self, what: &dyn std::fmt::Display, mut deadline: Deadline) -> Result<()> {
        if let Some(outcome) = self.poll() {
            return Ok(outcome?);
        }
        ensure!(
            deadline != Deadline::Never || !self.runner().is_this_thread(),
            Deadlock,
            "cannot wait for {what} from a callback or kernel that comes earlier in the same stream"
        );
        let awaited = Awaited::work(|| Arc::new(self.clone()));
        ensure!(sleep(self, awaited, &mut deadline)?, Timeout, "{what} still has work to do");
        Ok(self.poll().unwrap_or(Ok(()))?)
    }
}

impl Work for Mark {
    fn job(&self) -> Option<Task> {
        self.held_up_by()
    }
}

impl Signal for Mark {
    fn is_set(&self) -> bool {
        self.poll().is_some()
    }

    fn watch(&self, waker: &Waker) {
        match &self.0 {
            Kind::Cpu(point) => point.watch(waker),
            Kind::Cuda(point) => point.watch(waker),
        }
    }

    fn unwatch(&self, waker: &Waker) {
        match &self.0 {
            Kind::Cpu(point) => point.unwatch(waker),
            Kind::Cuda(point) => point.unwatch(waker),
        }
    }
}

/// The thread that a stream cannot go on without. A thread only ever looks for itself here.
#[derive(Default)]
pub(super) struct Runner {
    thread: AtomicUsize,
    /// That thread's job, or 0. Others trust it only of a job that they know to be asleep.
    job: AtomicU64,
    /// The mark of another stream that it is stopped at.
    awaited: Lock<Option<Mark>>,
}

/// All that the stream has handed to the host.
impl Work for Runner {
    fn job(&self) -> Option<Task> {
        self.job().or_else(|| self.awaited()?.held_up_by())
    }
}

impl Runner {
    /// `promise` stands for the stream meanwhile.
    pub fn enter(&self, promise: Option<Task>) {
        self.job.store(StreamJob::declare(promise).map_or(0, Task::raw), Relaxed);
        self.thread.store(this_thread(), Relaxed);
    }

    fn job(&self) -> Option<Task> {
        let job = self.job.load(Relaxed);
        (job != 0 && self.thread.load(Relaxed) != 0).then(|| Task::from_raw(job))
    }

    /// Says which mark the stream is stopped at, or that it no longer is. Hold no lock.
    pub fn set_awaited(&self, mark: Option<Mark>) {
        let _earlier = std::mem::replace(&mut *self.awaited.lock(), mark);
    }

    fn awaited(&self) -> Option<Mark> {
        self.awaited.lock().clone()
    }

    /// Does nothing if another thread has taken over.
    pub fn leave(&self) {
        let _ = self.thread.compare_exchange(this_thread(), 0, Relaxed, Relaxed);
    }

    pub fn is_this_thread(&self) -> bool {
        self.thread.load(Relaxed) == this_thread() || Helping::get().0.get() == self.id()
    }

    pub fn id(&self) -> StreamId {
        StreamId(std::ptr::from_ref(self).addr())
    }
}

/// Tells a stream from the others that are alive.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StreamId(usize);

/// The stream whose host work this thread shares with others.
#[derive(Default)]
struct Helping(Cell<StreamId>);

per_thread!(Helping);

impl StreamId {
    /// Does a part of the stream's host work, in which a wait for the stream is a deadlock.
    #[inline]
    pub fn help<T>(self, work: impl FnOnce() -> T) -> T {
        let helping = &Helping::get().0;
        let outer = helping.replace(self);
        let result = work();
        helping.set(outer);
        result
    }
}
