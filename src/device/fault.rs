//! How enqueued work ends, and the ways of being told.

use std::cell::Cell;
use std::fmt;

use crate::error::{Error, HostPointer, Status, error};
use crate::executor::Executor;
use crate::shield;
use crate::sync::Arc;
use crate::sys::thread::{PerThread, per_thread};
use crate::tsan::Key;

/// An error that stays with a stream, and that everything behind it shares.
#[derive(Clone)]
pub struct Fault(Arc<(Status, String)>);

pub type Outcome = Result<(), Fault>;

/// Somebody who is told how some work has ended.
pub(super) enum Listener {
    Boxed(Box<dyn FnOnce(Outcome) + Send>),
    /// A function and its argument, which take no allocation, with the key of the work.
    Plain(fn(u64, Outcome), u64, Key),
}

impl Listener {
    pub fn call(self, outcome: Outcome) {
        match self {
            Self::Boxed(listener) => listener(outcome),
            Self::Plain(function, argument, key) => {
                key.acquire();
                function(argument, outcome);
            }
        }
    }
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
    pub fn of_host_code(code: i32, what: fmt::Arguments) -> Self {
        let reason = Reason::get()
            .0
            .take()
            .or(shield::reason(code).map(Into::into))
            .map(|reason| format!(": {reason}"));
        error!(DeviceError, "{what}{}", reason.unwrap_or_default()).into()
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
            code => {
                Err(Fault::of_host_code(code, format_args!("a stream's callback failed with code {code}")))
            }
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
