//! How far one of the driver's streams has come.
//!
//! Its records are numbered from 1, and each has an event until it is reached. They are reached in order, so one
//! query settles all records up to the one asked about. No driver call is made under the lock.

use std::collections::VecDeque;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{OnceLock, Weak};
use std::task::Waker;

use cudarc::driver::sys::CUstream_st;

use super::driver::NOT_READY;
use super::idle::{self, Pollable, Progress};
use super::monitor::Monitored;
use super::{Context, Handle, NativeEvent};
use crate::device::mark::{Runner, Timeline, Watcher};
use crate::device::{Fault, Mark, Outcome};
use crate::error::{Error, Result};
use crate::sync::{Arc, AtomicU64, Lock, Ordering::*};
use crate::sys::memory::{prefetch, prefetch_for_write};
use crate::task::Task;
use crate::tsan::Key;
use crate::tuning::{FAILED_QUERIES, UNCHECKED_RECORDS};

/// Events of records that have been reached. No other thread has them, so none can be about to wait for one that is
/// recorded anew. Streams that share their work share these too, so that it does not matter how that is spread.
pub type SpareEvents = Arc<Lock<Vec<Arc<NativeEvent>>>>;

pub struct EventTimeline {
    pub this: Weak<Self>,
    pub context: Arc<Context>,
    /// Valid until the last record is reached.
    pub stream: Handle<CUstream_st>,
    /// These two change under the lock.
    recorded: AtomicU64,
    reached: AtomicU64,
    /// The context's fault, and the first record that was not known to be reached before it.
    fault: OnceLock<(u64, Fault)>,
    /// It may be locked under `state`.
    spare: SpareEvents,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// Of the records after `reached`. One that the driver refused has none.
    events: VecDeque<Option<Arc<NativeEvent>>>,
    /// In order of number.
    watchers: VecDeque<(u64, Watcher)>,
    /// The timeline itself, while there are watchers.
    kept: Option<Arc<EventTimeline>>,
    /// While the monitor looks at the timeline, how far that had come at its last look.
    monitored: Option<u64>,
    /// A worker has looked since then.
    is_polled: bool,
    failed_queries: u32,
}

/// A point in a timeline. Number 0 is its start.
#[derive(Clone)]
pub struct Record<T = Arc<EventTimeline>> {
    pub timeline: T,
    pub number: u64,
}

/// One that counts no reference.
pub type RecordRef<'a> = Record<&'a EventTimeline>;

impl<T: Deref<Target = EventTimeline>> Record<T> {
    /// Its outcome, if that is known without asking the driver.
    #[inline]
    pub fn known(&self) -> Option<Outcome> {
        self.timeline.known(self.number)
    }

    pub fn poll(&self) -> Option<Outcome> {
        self.timeline.poll(self.number)
    }

    /// None if it has been reached, or has no event.
    pub fn event(&self) -> Option<Arc<NativeEvent>> {
        self.timeline.event(self.number).flatten()
    }

    /// Whether its stream has had no record since.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.timeline.recorded.load(Relaxed) == self.number
    }

    #[inline]
    pub fn is_on(&self, timeline: &EventTimeline) -> bool {
        std::ptr::eq(&*self.timeline, timeline)
    }
}

impl Record {
    #[inline]
    pub fn borrowed(&self) -> RecordRef<'_> {
        Record { timeline: &self.timeline, number: self.number }
    }

    pub fn into_mark(self) -> Mark {
        Mark::new(self.timeline, self.number)
    }
}

impl EventTimeline {
    pub fn new(context: &Arc<Context>, stream: Handle<CUstream_st>, spare: SpareEvents) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            context: context.clone(),
            stream,
            recorded: AtomicU64::new(0),
            reached: AtomicU64::new(0),
            fault: OnceLock::new(),
            spare,
            state: Lock::default(),
        })
    }

    pub fn at(&self, number: u64) -> Record {
        Record { timeline: self.this.upgrade().expect("it is alive"), number }
    }

    /// Whether all its records are known to be reached.
    pub fn is_idle(&self) -> bool {
        self.reached.load(Relaxed) == self.recorded.load(Relaxed)
    }

    /// Adds a record, for which `record` records an event on the stream, and gives its number. One thread at a time
    /// may. Even after an error, the record is reached only when the work before it is over.
    pub fn record(&self, record: impl FnOnce(&NativeEvent) -> Result<()>) -> (u64, Result<()>) {
        let event = self.spare_event().map_or_else(|| self.another_event(), Ok);
        let event = event.and_then(|event| record(&event).map(|()| event));
        let mut state = self.state.lock();
        let result = event.map(|event| state.events.push_back(Some(event)));
        if result.is_err() {
            state.events.push_back(None);
        }
        prefetch_room(&state.events);
        let number = self.recorded.load(Relaxed) + 1;
        self.recorded.store(number, Relaxed);
        (number, result)
    }

    #[inline]
    fn spare_event(&self) -> Option<Arc<NativeEvent>> {
        let mut spare = self.spare.lock();
        let event = spare.pop();
        spare.last().inspect(|next| prefetch(Arc::as_ptr(next)));
        event
    }

    #[cold]
    fn another_event(&self) -> Result<Arc<NativeEvent>> {
        let state = self.state.lock();
        // Records that nobody asks about must not pile up.
        let asks = state.watchers.is_empty() && (state.events.len() + 1).is_multiple_of(UNCHECKED_RECORDS);
        drop(state);
        if asks {
            self.advance(self.reached.load(Relaxed) + 1, self.recorded.load(Relaxed));
        }
        self.spare_event().map_or_else(|| NativeEvent::pooled(&self.context, false).map(Arc::new), Ok)
    }

    #[inline]
    fn known(&self, number: u64) -> Option<Outcome> {
        (self.reached.load(Acquire) >= number).then(|| match self.fault.get() {
            Some((first, fault)) if *first <= number => Err(fault.clone()),
            _ => Ok(()),
        })
    }

    /// None if the record has been reached.
    fn event(&self, number: u64) -> Option<Option<Arc<NativeEvent>>> {
        let state = self.state.lock();
        let at = number.checked_sub(self.reached.load(Relaxed) + 1)?;
        Some(state.events[at as usize].clone())
    }

    /// Finds out how far the stream has come, if that is between these records.
    fn advance(&self, first: u64, last: u64) {
        if self.reached.load(Relaxed) >= last {
            return;
        }
        let _current = match self
            .context
            .fault()
            .map_or_else(|| self.context.enter(), |fault| Err(fault.clone().into()))
        {
            Ok(current) => current,
            Err(why) => return self.note_failure(why),
        };
        if self.query(first) && !self.query(last) {
            let (mut over, mut not_over) = (first, last);
            while not_over - over > 1 {
                let middle = over.midpoint(not_over);
                *if self.query(middle) { &mut over } else { &mut not_over } = middle;
            }
        }
    }

    /// Whether the record has been reached. The context is current.
    fn query(&self, number: u64) -> bool {
        let Some(event) = self.event(number) else { return true };
        let api = self.context.api();
        // SAFETY: the event is alive, and so is the stream while it has records to reach.
        let (code, call) = unsafe {
            match event {
                Some(event) => ((api.cuEventQuery)(event.raw()), "cuEventQuery"),
                None => ((api.cuStreamQuery)(self.stream.0), "cuStreamQuery"),
            }
        };
        if code == NOT_READY {
            return false;
        }
        match self.context.check(code, call) {
            Ok(()) => self.reach(&mut self.state.lock(), number),
            Err(why) => self.note_failure(why),
        }
        self.reached.load(Relaxed) >= number
    }

    fn reach(&self, state: &mut State, number: u64) {
        let Some(count) = number.checked_sub(self.reached.load(Relaxed)) else { return };
        let events = state.events.drain(..count as usize).flatten();
        self.spare.lock().extend(events.filter(|event| Arc::strong_count(event) == 1));
        state.failed_queries = 0;
        // The driver may have copied on a thread of its own, which only this one has been seen to wait for.
        Key::EVERYTHING.release();
        self.reached.store(number, Release);
    }

    /// Unless the context is ruined the work may still be running, so a query that fails is made again.
    #[cold]
    fn note_failure(&self, why: Error) {
        let mut state = self.state.lock();
        state.failed_queries += 1;
        if state.failed_queries >= FAILED_QUERIES {
            self.context.fail(why);
        }
        if let Some(fault) = self.context.fault() {
            self.fault.get_or_init(|| (self.reached.load(Relaxed) + 1, fault.clone()));
            self.reach(&mut state, self.recorded.load(Relaxed));
        }
    }

    /// The first and the last record that are watched.
    fn watched(state: &State) -> Option<(u64, u64)> {
        Some((state.watchers.front()?.0, state.watchers.back()?.0))
    }

    /// One at a time, so that a listener which takes long leaves the rest to the monitor.
    fn notify_first(&self, is_wanted: impl FnOnce(&Watcher) -> bool) -> bool {
        let Some((watcher, outcome)) = self.take_due(is_wanted) else { return false };
        match watcher {
            Watcher::Wake(waker) => waker.wake(),
            // A listener's panic has no caller to be reported to, and the others must still be called.
            Watcher::Call(listener) => _ = catch_unwind(AssertUnwindSafe(|| listener.call(outcome))),
        }
        true
    }

    fn take_due(&self, is_wanted: impl FnOnce(&Watcher) -> bool) -> Option<(Watcher, Outcome)> {
        let mut state = self.state.lock();
        let outcome = self.known(state.watchers.front().filter(|(_, watcher)| is_wanted(watcher))?.0)?;
        let (_, watcher) = state.watchers.pop_front()?;
        if state.watchers.is_empty() {
            state.kept = None;
        }
        Some((watcher, outcome))
    }
}

/// Starts to fetch the room behind the last item, where the thread that takes them has been since this one was.
#[inline]
fn prefetch_room<T>(queue: &VecDeque<T>) {
    queue
        .back()
        .inspect(|&last| prefetch_for_write(std::ptr::from_ref(last).wrapping_add(1).wrapping_byte_add(64)));
}

impl Timeline for EventTimeline {
    fn poll(&self, number: u64) -> Option<Outcome> {
        self.advance(number, number);
        self.known(number)
    }

    fn watch(&self, number: u64, watcher: Watcher) {
        if matches!(watcher, Watcher::Call(_)) {
            idle::poll_later(&self.this, number);
        }
        let mut state = self.state.lock();
        if state.watchers.back().is_none_or(|&(last, _)| last <= number) {
            state.watchers.push_back((number, watcher));
            prefetch_room(&state.watchers);
        } else {
            let place = state.watchers.partition_point(|&(other, _)| other <= number);
            state.watchers.insert(place, (number, watcher));
        }
        if state.kept.is_none() {
            state.kept = self.this.upgrade();
        }
        if state.monitored.is_none() {
            state.monitored = Some(self.reached.load(Relaxed));
            drop(state);
            self.context.monitor.watch(self.this.clone());
        }
    }

    fn unwatch(&self, waker: &Waker) {
        let mut state = self.state.lock();
        state.watchers.retain(|(_, watcher)| !watcher.is(waker));
        if state.watchers.is_empty() {
            state.kept = None;
        }
    }

    fn held_by(&self, _: u64) -> Option<&Runner> {
        None
    }
}

impl Pollable for EventTimeline {
    fn progress(&self, own: u64) -> Progress {
        let mut state = self.state.lock();
        let Some((first, last)) = Self::watched(&state).filter(|&(_, last)| last <= own) else {
            return Progress::Irrelevant;
        };
        state.is_polled = true;
        drop(state);
        self.advance(first, last);
        match self.reached.load(Relaxed) {
            reached if reached >= first => Progress::Due,
            reached => Progress::Pending(last - reached),
        }
    }

    fn notify(&self) {
        while self.notify_first(|_| true) {}
    }

    fn notify_task(&self, task: Task) -> bool {
        self.notify_first(|watcher| watcher.is_for(task))
    }
}

impl Monitored for EventTimeline {
    fn look(&self, may_leave: bool) -> Option<u64> {
        let mut state = self.state.lock();
        let (watched, is_polled) = (Self::watched(&state), std::mem::take(&mut state.is_polled));
        if watched.is_none() && may_leave {
            state.monitored = None;
            return None;
        }
        drop(state);
        if let Some((first, last)) = watched.filter(|_| !is_polled) {
            self.advance(first, last);
            self.notify();
        }
        let reached = self.reached.load(Relaxed);
        self.state.lock().monitored.replace(reached).map(|before| reached - before)
    }
}
