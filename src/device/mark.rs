//! A point in a stream: all the work that had been enqueued when it was taken.

use std::any::Any;
use std::cell::Cell;
use std::task::Waker;
use std::time::Duration;

use super::Outcome;
use super::fault::{Fault, Listener};
use crate::error::{Result, ensure};
use crate::executor::{AtLimit, Awaited, Deadline, Signal, StreamJob, Work, sleep};
use crate::sync::{Arc, AtomicU64, AtomicUsize, Lock, Ordering::Relaxed};
use crate::sys::thread::{PerThread, per_thread, this_thread};
use crate::task::Task;
use crate::tsan::Key;
use crate::tuning::{DEVICE_SPIN, WAIT_SPIN};

/// Work that ends in order, so that a number says how far it has come.
pub(super) trait Timeline: Any + Send + Sync {
    /// The outcome of the work up to `position`, if that is over.
    fn poll(&self, position: u64) -> Option<Outcome>;

    /// A listener is always called. A waker need not be woken if the work is over already.
    fn watch(&self, position: u64, watcher: Watcher);

    fn unwatch(&self, waker: &Waker);

    /// The host's side of the stream, if `position` comes after every step that the stream has so far handed to
    /// the host. Otherwise only a GPU has work left. It asks no driver.
    fn held_by(&self, position: u64) -> Option<&Runner>;

    /// Whether a callback is among the steps that no worker has begun.
    fn has_queued_callback(&self) -> bool {
        false
    }

    /// What ThreadSanitizer knows the work up to `position` by. Only the driver knows the order of a GPU's.
    fn key(&self, _position: u64) -> Key {
        Key::EVERYTHING
    }
}

impl Timeline for Fault {
    fn poll(&self, _: u64) -> Option<Outcome> {
        Some(Err(self.clone()))
    }

    fn watch(&self, _: u64, watcher: Watcher) {
        if let Watcher::Call(listener) = watcher {
            listener.call(Err(self.clone()));
        }
    }

    fn unwatch(&self, _: &Waker) {}

    fn held_by(&self, _: u64) -> Option<&Runner> {
        None
    }
}

pub(super) enum Watcher {
    Wake(Waker),
    Call(Listener),
}

impl Watcher {
    pub fn is(&self, waker: &Waker) -> bool {
        matches!(self, Self::Wake(own) if own.data() == waker.data())
    }

    pub fn is_for(&self, task: Task) -> bool {
        matches!(self, Self::Call(Listener::Plain(_, own, _)) if *own == task.raw())
    }
}

#[derive(Clone)]
pub struct Mark {
    timeline: Arc<dyn Timeline>,
    pub(super) position: u64,
}

impl Mark {
    pub(super) fn new(timeline: Arc<impl Timeline>, position: u64) -> Self {
        Self { timeline, position }
    }

    /// For work that has failed and is gone. A stream that waits for it fails too.
    pub fn failed(fault: Fault) -> Self {
        Self::new(Arc::new(fault), 0)
    }

    /// Its timeline, if that is of this kind.
    #[inline]
    pub(super) fn on<T: Timeline>(&self) -> Option<&T> {
        (&*self.timeline as &dyn Any).downcast_ref()
    }

    /// The outcome of the work before the mark, if that is over.
    pub fn poll(&self) -> Option<Outcome> {
        self.timeline.poll(self.position).inspect(|_| self.key().acquire())
    }

    pub(super) fn key(&self) -> Key {
        self.timeline.key(self.position)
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
        self.timeline.watch(self.position, Watcher::Call(Listener::Boxed(Box::new(listener))));
    }

    /// The same with no allocation. The argument is the handle of the task that waits for the work.
    pub fn when_done_call(&self, function: fn(u64, Outcome), argument: u64) {
        self.timeline.watch(self.position, Watcher::Call(Listener::Plain(function, argument, self.key())));
    }

    fn held_by(&self) -> Option<&Runner> {
        self.timeline.held_by(self.position)
    }

    pub fn awaits_callback(&self) -> bool {
        self.held_by().is_some() && self.timeline.has_queued_callback()
    }

    /// The job that is running the host's code before the mark: in its stream, or in one that this waits for.
    ///
    /// Hold no lock, since it may drop the last use of a stream.
    pub fn held_up_by(&self) -> Option<Task> {
        let mut mark = self.clone();
        loop {
            let (job, awaited) = mark.held_by().map(|runner| (runner.job(), runner.awaited()))?;
            // Again, so that the mark is behind the step that was read.
            mark.held_by()?;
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
            deadline != Deadline::Never || !self.held_by().is_some_and(Runner::is_this_thread),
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
        self.timeline.watch(self.position, Watcher::Wake(waker.clone()));
    }

    fn unwatch(&self, waker: &Waker) {
        self.timeline.unwatch(waker);
    }

    fn at_limit(&self) -> AtLimit {
        if self.held_by().is_none() { AtLimit::Sleep } else { AtLimit::SleepUnlessLast }
    }

    /// Nobody is told when a GPU's work ends, so a waiter that sleeps depends on the monitor's next look.
    fn spin(&self) -> Duration {
        if self.held_by().is_none() { DEVICE_SPIN } else { WAIT_SPIN }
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
