//! Tracing: one flag, the hooks that test it, and the writers behind them.
//!
//! A hook appends an [`Event`] to its thread's part of the [`log`]. Everything else is worked out when the
//! trace is written: [`replay`] turns the events into a [`model`], and [`write`] turns that into files.
//! The log lies in a file, which [`convert`] reads if the process did not live to do that.
//! Tasks are known here only by their handles.

mod convert;
mod event;
mod events_file;
mod format;
mod length;
mod listeners;
mod log;
mod model;
mod nvtx;
mod output;
mod replay;
mod roster;
mod session;
mod stored;
mod write;

pub use self::convert::convert;
use self::event::{Event, Tag};
pub use self::event::{Flavor, Hindrance, Outcome};
pub use self::listeners::{is_on, is_recording, notice_sanitizer};
pub use self::output::Paths;
pub use self::roster::ListedWorker;
pub use self::session::{checkpoint, flush, start, start_from_environment, stop};

use crate::sync::Ordering::Relaxed;
use crate::tuning::TRACED_EDGES_AN_EVENT;

/// A task has been accepted. `parent` is the task whose body spawned it, or 0.
#[inline]
pub fn spawned(task: u64, parent: u64, flavor: Flavor, name: &[u8], dependencies: &[u64]) {
    let (list, rest) = dependencies.split_at(dependencies.len().min(TRACED_EDGES_AN_EVENT));
    log::append(Event {
        detail: flavor as u32,
        value: parent,
        list,
        text: name,
        ..Event::new(Tag::Spawned, task)
    });
    depends(task, rest);
}

/// The task's next run comes after these as well.
#[inline]
pub fn depends(task: u64, dependencies: &[u64]) {
    for list in dependencies.chunks(TRACED_EDGES_AN_EVENT) {
        record(Event { list, ..Event::new(Tag::Depends, task) });
    }
}

/// A planned task now waits for this.
#[inline]
pub fn hindered(task: u64, hindrance: Hindrance) {
    record(Event { detail: hindrance as u32, ..Event::new(Tag::Hindered, task) });
}

/// The task is a data task for an array of this size.
#[inline]
pub fn carries(task: u64, bytes: u64) {
    record(Event { value: bytes, ..Event::new(Tag::Carries, task) });
}

/// Calls a task's body on the calling thread's track.
#[inline(always)]
pub fn run<T>(task: u64, name: impl FnOnce() -> Vec<u8>, body: impl FnOnce() -> T) -> T {
    let profiler = nvtx::profiler().inspect(|profiler| profiler.push(&name()));
    log::append(Event::new(Tag::Began, task));
    let result = body();
    log::append(Event::new(Tag::Returned, task));
    profiler.inspect(|profiler| profiler.pop());
    result
}

/// The time for which a host worker has a task. It may end on another thread than it began on.
pub struct Assignment {
    task: u64,
    range: Option<u64>,
}

impl Assignment {
    pub fn begin(worker: usize, task: u64, name: impl FnOnce() -> Vec<u8>) -> Self {
        record(Event { value: worker as u64, ..Event::new(Tag::Assigned, task) });
        Self { task, range: nvtx::profiler().map(|profiler| profiler.start(&name())) }
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        record(Event::new(Tag::HandedBack, self.task));
        self.range.zip(nvtx::profiler()).inspect(|(range, profiler)| profiler.end(*range));
    }
}

/// Something on the calling thread's track, which lasts until this is dropped.
#[must_use]
pub struct Span(());

impl Span {
    /// The running task sleeps in a wait.
    pub fn blocked(task: u64) -> Self {
        record(Event::new(Tag::Blocked, task));
        Self(())
    }

    /// The thread copies or fills this many bytes.
    #[inline]
    pub fn copying(bytes: usize) -> Option<Self> {
        is_on().then(|| {
            record(Event::new(Tag::Copying, bytes as u64));
            Self(())
        })
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        record(Event::new(Tag::SpanEnded, 0));
    }
}

/// A wait by the running task `waiter` has found that `task` has ended.
pub fn awaited(waiter: u64, task: u64) {
    record(Event { value: task, ..Event::new(Tag::Awaited, waiter) });
}

/// A task has ended. Plain ones that end with their body's success need not say so.
pub fn ended(task: u64, outcome: Outcome, message: &str) {
    record(Event { detail: outcome as u32, text: message.as_bytes(), ..Event::new(Tag::Ended, task) });
}

/// A piece of a stream's work.
pub struct Step<'a> {
    /// Tells the stream from all others that exist.
    pub stream: usize,
    pub device: &'a str,
    pub name: &'a str,
    pub bytes: usize,
}

impl Step<'_> {
    /// It begins now, and lasts until [`step_ended`].
    pub fn begin(&self) {
        self.record(Tag::StepBegan, 0);
    }

    /// It has just been seen to be over. The device has measured how long it took, or 0.
    pub fn took(&self, nanoseconds: u64) {
        self.record(Tag::StepTook, nanoseconds);
    }

    fn record(&self, tag: Tag, nanoseconds: u64) {
        let text = smallvec::SmallVec::<[u8; 128]>::from_iter(self.device.bytes().chain(self.name.bytes()));
        let (detail, value, list) = (self.device.len() as u32, self.bytes as u64, &[nanoseconds]);
        record(Event { detail, value, list, text: &text, ..Event::new(tag, self.stream as u64) });
    }
}

#[inline(always)]
pub fn step_ended(stream: usize) {
    record(Event::new(Tag::StepEnded, stream as u64));
}

/// An event that is still to come from a GPU. Writing the trace waits a little for these.
pub struct Expected(std::sync::Arc<log::Log>);

impl Expected {
    pub fn new() -> Option<Self> {
        log::current().inspect(|log| _ = log.expected.fetch_add(1, Relaxed)).map(Self)
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        self.0.expected.fetch_sub(1, crate::sync::Ordering::Release);
    }
}

/// Puts the host's text on the calling thread's track.
pub fn mark(text: &[u8]) {
    record(Event { text, ..Event::new(Tag::Mark, 0) });
    nvtx::profiler().inspect(|profiler| profiler.mark(text));
}

/// [`log::append`], out of line.
#[inline(always)]
fn record(event: Event) {
    #[cold]
    #[inline(never)]
    fn append(event: Event) {
        log::append(event);
    }
    if is_on() {
        append(event);
    }
}
