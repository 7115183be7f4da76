//! How enqueued work ends, and the ways of being told.

use std::cell::Cell;
use std::fmt;

use super::{StreamId, cpu};
use crate::error::{Error, HostPointer, Status, error};
use crate::executor::{Executor, Promise};
use crate::sync::Arc;
use crate::sys::thread::{PerThread, per_thread};

/// An error that stays with a stream, and that everything behind it shares.
#[derive(Clone)]
pub struct Fault(Arc<(Status, String)>);

pub type Outcome = Result<(), Fault>;

pub(super) type Listener = Box<dyn FnOnce(Outcome) + Send>;

/// Host work in a stream's order. It gets the outcome of the work before it.
pub(super) type AsyncWork = Box<dyn FnOnce(Outcome, Completion) + Send>;

/// Host work that is enqueued again and again. On the CPU that allocates nothing.
pub trait Replay: Send + Sync {
    /// Called on a worker of `executor`, unless the stream has failed.
    fn start(self: Arc<Self>, executor: &Arc<Executor>, completion: Completion);
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(Arc::new((error.status(), error.message())))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(fault.0.0, &fault.0.1)
    }
}

/// Why the kernel or callback on this thread is about to fail.
#[derive(Default)]
struct Reason(Cell<Option<String>>);

per_thread!(Reason);

pub fn set_failure_reason(reason: Option<String>) {
    Reason::get().0.set(reason);
}

impl Fault {
    /// For a kernel or callback that has just returned a code on this thread.
    #[cold]
    pub fn of_host_code(what: fmt::Arguments) -> Self {
        let reason = Reason::get().0.take().map(|reason| format!(": {reason}"));
        error!(DeviceError, "{what}{}", reason.unwrap_or_default()).into()
    }
}

/// The duty to let a stream go on. Dropping it fails the stream.
pub struct Completion(Option<Resume>, StreamId);

enum Resume {
    Call(Listener),
    Cpu(Arc<cpu::Queue>, Option<Promise>),
}

impl Completion {
    pub(super) fn new(stream: StreamId, resume: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self(Some(Resume::Call(Box::new(resume))), stream)
    }

    pub(super) fn of_cpu(stream: StreamId, queue: Arc<cpu::Queue>, promise: Option<Promise>) -> Self {
        Self(Some(Resume::Cpu(queue, promise)), stream)
    }

    pub fn stream(&self) -> StreamId {
        self.1
    }

    /// Any thread may call this, holding no lock.
    pub fn finish(mut self, outcome: Outcome) {
        if let Some(resume) = self.0.take() {
            resume.run(outcome);
        }
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if let Some(resume) = self.0.take() {
            resume.run(Err(error!(Internal, "host work in the stream was lost").into()));
        }
    }
}

impl Resume {
    fn run(self, outcome: Outcome) {
        match self {
            Self::Call(listener) => listener(outcome),
            Self::Cpu(queue, promise) => {
                queue.resume(outcome);
                promise.into_iter().for_each(|promise| promise.keep(Ok(())));
            }
        }
    }
}

/// A host function in a stream's order. It is plain data, so enqueueing one allocates nothing.
#[derive(Clone, Copy)]
pub struct Callback {
    /// Returns 0, or a code that fails the stream.
    pub call: fn([HostPointer; 2], Outcome) -> i32,
    pub data: [HostPointer; 2],
}

impl Callback {
    #[inline]
    pub(super) fn run(self, so_far: Outcome) -> Outcome {
        match (self.call)(self.data, so_far) {
            0 => Ok(()),
            code => Err(Fault::of_host_code(format_args!("a stream's callback failed with code {code}"))),
        }
    }
}

/// Runs `work` on a worker or, if the executor takes no more jobs, here: it is never lost.
pub(super) fn on_worker(executor: &Arc<Executor>, work: impl FnOnce() + Send + 'static) {
    struct RunOnDrop<F: FnOnce()>(Option<F>);

    impl<F: FnOnce()> Drop for RunOnDrop<F> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|work| work());
        }
    }

    let work = RunOnDrop(Some(work));
    // A job that is refused or cancelled is dropped.
    let _ = executor.spawn_job(&[], move || drop(work));
}
