//! Marks of a GPU stream that are more than a record: those that the stream still holds back, and those whose
//! outcome depends on more than the driver knows.

use std::sync::OnceLock;
use std::task::Waker;

use super::Context;
use super::timeline::{EventTimeline, Record, RecordRef};
use crate::device::fault::Listener;
use crate::device::mark::{Runner, Timeline, Watcher};
use crate::device::{Mark, Outcome};
use crate::sync::{Arc, Lock};

/// What a mark stands for, once the driver has the work before it.
#[derive(Clone)]
pub struct Submission {
    pub(super) record: Record,
    /// A fault of the stream that the driver knows nothing of.
    pub inherited: Outcome,
    pub(super) upstream: Upstream,
}

/// The latest record of each stream on another GPU that a stream has waited for in the driver, directly or
/// not. The driver need not pass one GPU's fault on to another, so the marks behind them look themselves.
#[derive(Clone, Default)]
pub(super) struct Upstream(Vec<Record>);

impl Upstream {
    /// A stream of the context `own` now waits for `source`.
    #[inline]
    pub fn add(&mut self, source: &RecordRef, own: &Arc<Context>) {
        if !Arc::ptr_eq(&source.timeline.context, own) {
            match self.0.iter_mut().find(|other| other.is_on(source.timeline)) {
                Some(other) => other.number = other.number.max(source.number),
                None => self.0.push(source.timeline.at(source.number)),
            }
        }
    }

    /// The same for all that another stream has waited for.
    pub fn add_all(&mut self, other: &Self, own: &Arc<Context>) {
        other.0.iter().for_each(|source| self.add(&source.borrowed(), own));
    }

    /// Forgets the records that have succeeded.
    pub fn prune(&mut self) {
        self.0.retain(|source| !matches!(source.poll(), Some(Ok(()))));
    }

    fn outcome(&self) -> Outcome {
        self.0.iter().try_for_each(|source| source.poll().unwrap_or(Ok(())))
    }
}

impl Submission {
    /// None for a mark of the CPU, and for one that is held back.
    pub fn of(mark: &Mark) -> Option<Self> {
        let (Record { timeline, number }, whole) = Self::within(mark)?;
        let plain = || Self { record: timeline.at(number), inherited: Ok(()), upstream: Upstream::default() };
        Some(whole.map_or_else(plain, Self::clone))
    }

    /// The same with no reference counted: its record, and the whole of it if it is more than that.
    #[inline]
    pub(super) fn within(mark: &Mark) -> Option<(RecordRef<'_>, Option<&Self>)> {
        match mark.on::<EventTimeline>() {
            Some(timeline) => Some((Record { timeline, number: mark.position }, None)),
            None => mark.on::<Point>()?.submission.get().map(|whole| (whole.record.borrowed(), Some(whole))),
        }
    }

    /// As a rule it allocates nothing.
    pub(super) fn into_mark(self) -> Mark {
        if self.inherited.is_ok() && self.upstream.0.is_empty() {
            return self.record.into_mark();
        }
        let point = Point::new(Arc::default());
        point.submit(self);
        Mark::new(point, 0)
    }

    /// The record has been reached, with the outcome `own`.
    pub(super) fn outcome(&self, own: Outcome) -> Outcome {
        self.inherited.clone().and(own).and_then(|()| self.upstream.outcome())
    }

    fn watch(&self, watcher: Watcher) {
        let watcher = match watcher {
            Watcher::Call(listener) => {
                let this = self.clone();
                Watcher::Call(Listener::Boxed(Box::new(move |own| listener.call(this.outcome(own)))))
            }
            waker => waker,
        };
        self.record.timeline.watch(self.record.number, watcher);
    }
}

/// A timeline of one position.
pub(super) struct Point {
    pub runner: Arc<Runner>,
    /// Set under the lock.
    submission: OnceLock<Submission>,
    /// Those who came before that.
    watchers: Lock<Vec<Watcher>>,
}

impl Point {
    pub fn new(runner: Arc<Runner>) -> Arc<Self> {
        Arc::new(Self { runner, submission: OnceLock::new(), watchers: Lock::default() })
    }

    pub fn submit(&self, submission: Submission) {
        let mut watchers = self.watchers.lock();
        let submission = self.submission.get_or_init(|| submission);
        watchers.drain(..).for_each(|watcher| submission.watch(watcher));
    }
}

impl Timeline for Point {
    fn poll(&self, _: u64) -> Option<Outcome> {
        let submission = self.submission.get()?;
        Some(submission.outcome(submission.record.poll()?))
    }

    fn watch(&self, _: u64, watcher: Watcher) {
        let mut watchers = self.watchers.lock();
        match self.submission.get() {
            Some(submission) => submission.watch(watcher),
            None => watchers.push(watcher),
        }
    }

    fn unwatch(&self, waker: &Waker) {
        let mut watchers = self.watchers.lock();
        match self.submission.get() {
            Some(submission) => submission.record.timeline.unwatch(waker),
            None => watchers.retain(|watcher| !watcher.is(waker)),
        }
    }

    fn held_by(&self, _: u64) -> Option<&Runner> {
        self.submission.get().is_none().then_some(&self.runner)
    }
}
