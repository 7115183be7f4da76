//! A point in a CUDA stream: an event that is recorded once.

use std::sync::OnceLock;
use std::task::Waker;

use super::{Context, NativeEvent};
use crate::device::Outcome;
use crate::device::fault::Listener;
use crate::device::mark::Runner;
use crate::error::Result;
use crate::executor::Wakers;
use crate::sync::{Arc, Lock};
use crate::tsan::Key;

pub struct Point {
    pub(super) context: Arc<Context>,
    /// Shared by the points of one stream, which it also tells from others.
    pub(super) stream: Arc<Runner>,
    /// Orders the points of one stream.
    pub(super) position: u64,
    /// Unset while the stream holds the point back.
    submission: OnceLock<Submission>,
    outcome: OnceLock<Outcome>,
    /// Some once the monitor has been asked to wake them.
    sleepers: Lock<Option<Wakers>>,
}

struct Submission {
    /// None if it could not be recorded. The work is then over.
    event: Option<Arc<NativeEvent>>,
    /// A fault of the stream that the driver knows nothing of.
    inherited: Outcome,
    upstream: Upstream,
}

/// The latest event of each stream on another GPU that a stream has waited for in the driver, directly or
/// not. The driver need not pass one GPU's fault on to another, so the points behind them look themselves.
#[derive(Clone, Default)]
pub(super) struct Upstream(Vec<Source>);

#[derive(Clone)]
struct Source {
    stream: Arc<Runner>,
    position: u64,
    event: Arc<NativeEvent>,
}

impl Upstream {
    /// A stream in `context` now waits for `point`.
    pub fn add(&mut self, point: &Point, context: &Arc<Context>) {
        let Some(Submission { event: Some(event), upstream, .. }) = point.submission.get() else { return };
        let own = Source { stream: point.stream.clone(), position: point.position, event: event.clone() };
        for source in
            upstream.0.iter().chain([&own]).filter(|source| !Arc::ptr_eq(&source.event.context, context))
        {
            match self.0.iter_mut().find(|other| Arc::ptr_eq(&other.stream, &source.stream)) {
                Some(other) if other.position < source.position => *other = source.clone(),
                Some(_) => {}
                None => self.0.push(source.clone()),
            }
        }
    }

    /// Forgets the events that have succeeded.
    pub fn prune(&mut self) {
        self.0.retain(|source| !matches!(source.event.is_complete(), Ok(true)));
    }

    fn outcome(&self) -> Outcome {
        Ok(self.0.iter().try_for_each(|source| source.event.is_complete().map(drop))?)
    }
}

impl Point {
    pub(super) fn new(context: &Arc<Context>, stream: &Arc<Runner>, position: u64) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            stream: stream.clone(),
            position,
            submission: OnceLock::new(),
            outcome: OnceLock::new(),
            sleepers: Lock::default(),
        })
    }

    /// What `event` stands for now, whatever is recorded in it later.
    pub fn copy_of(event: &NativeEvent, inherited: Outcome) -> Result<Arc<Self>> {
        let copy = NativeEvent::pooled(&event.context, false)?;
        copy.follow(event)?;
        let point = Self::new(&event.context, &Arc::default(), 0);
        point.submit(Some(copy), inherited, Upstream::default());
        Ok(point)
    }

    pub(super) fn submit(&self, event: Option<NativeEvent>, inherited: Outcome, upstream: Upstream) {
        self.submission.get_or_init(|| Submission { event: event.map(Arc::new), inherited, upstream });
    }

    pub fn is_submitted(&self) -> bool {
        self.submission.get().is_some()
    }

    pub fn event(&self) -> Option<&NativeEvent> {
        self.submission.get()?.event.as_deref()
    }

    pub fn inherited(&self) -> Outcome {
        self.submission.get().map_or(Ok(()), |submission| submission.inherited.clone())
    }

    /// The outcome, if it is known without asking the driver.
    pub(super) fn known(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    pub fn poll(&self) -> Option<Outcome> {
        if let Some(outcome) = self.known() {
            return Some(outcome.clone());
        }
        let submission = self.submission.get()?;
        let own = match &submission.event {
            None => Ok(()),
            Some(event) => match event.is_complete() {
                Ok(false) => return None,
                Ok(true) => Ok(()),
                // Asking again could go on for ever, and memory must not be reused under running work.
                Err(error) => event.synchronize().and(Err(error)),
            },
        };
        Some(self.settle(own.map_err(Into::into).and_then(|()| submission.upstream.outcome())))
    }

    /// The work is over, with this outcome as far as the driver knows.
    pub(super) fn settle(&self, own: Outcome) -> Outcome {
        // The driver may have copied on a thread of its own, which only this one has been seen to wait for.
        Key::EVERYTHING.release();
        self.outcome.get_or_init(|| self.inherited().and(own)).clone()
    }

    pub fn when_done(self: &Arc<Self>, listener: Listener) {
        self.context.monitor.watch(self.clone(), listener);
    }

    pub fn watch(self: &Arc<Self>, waker: &Waker) {
        let mut sleepers = self.sleepers.lock();
        if sleepers.is_none() {
            let point = self.clone();
            self.when_done(Box::new(move |_| point.sleepers.lock().iter_mut().for_each(Wakers::wake_all)));
        }
        sleepers.get_or_insert_default().add(waker);
    }

    pub fn unwatch(&self, waker: &Waker) {
        self.sleepers.lock().iter_mut().for_each(|sleepers| sleepers.remove(waker));
    }

    pub(in crate::device) fn runner(&self) -> &Runner {
        &self.stream
    }
}
