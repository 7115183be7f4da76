//! A point in a CPU stream. Taking one enqueues nothing, unless it is timed.

use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use super::{Queue, Watcher};
use crate::device::Outcome;
use crate::device::fault::{Listener, on_worker};
use crate::device::mark::Runner;
use crate::sync::Arc;
use crate::tsan::Key;

/// The end of a stream's first `position` steps.
#[derive(Clone)]
pub struct Point {
    pub(super) queue: Arc<Queue>,
    pub(super) position: u64,
    pub(super) time: Option<Arc<OnceLock<Instant>>>,
}

impl Point {
    pub fn poll(&self) -> Option<Outcome> {
        (self.queue.progress.done() >= self.position).then(|| self.queue.outcome_at(self.position))
    }

    pub fn key(&self) -> Key {
        self.queue.reached(self.position)
    }

    pub fn when_done(&self, listener: Listener) {
        let Some(Watcher::Call(listener)) = self.queue.progress.watch(self.position, Watcher::Call(listener))
        else {
            return;
        };
        let outcome = self.queue.outcome_at(self.position);
        on_worker(&self.queue.executor, move || listener(outcome));
    }

    pub fn watch(&self, waker: &Waker) {
        self.queue.progress.watch(self.position, Watcher::Wake(waker.clone()));
    }

    pub fn unwatch(&self, waker: &Waker) {
        self.queue
            .progress
            .unwatch(|other| matches!(other, Watcher::Wake(other) if other.data() == waker.data()));
    }

    pub(in crate::device) fn runner(&self) -> &Runner {
        &self.queue.runner
    }

    /// In nanoseconds, if both are timed and over.
    pub fn elapsed_since(&self, start: &Self) -> Option<i64> {
        let (from, to) = (*start.time.as_ref()?.get()?, *self.time.as_ref()?.get()?);
        Some((to - from).as_nanos() as i64 - (from - to).as_nanos() as i64)
    }
}
