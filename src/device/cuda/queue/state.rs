//! A queue's state, and how it takes and leaves the driver's streams.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::Weak;

use crossbeam_utils::atomic::AtomicCell;
use cudarc::driver::sys::CUstream;

use crate::device::completion::AsyncWork;
use crate::device::cuda::point::{Point, Upstream};
use crate::device::cuda::stream::NativeStream;
use crate::device::cuda::timeline::{EventTimeline, Record, RecordRef, SpareEvents};
use crate::device::cuda::{Context, Handle, Purpose, StreamSet, Submission};
use crate::device::mark::Runner;
use crate::device::retire::{Backlog, Users};
use crate::device::{Fault, Mark, Operation, Outcome};
use crate::error::{Result, error};
use crate::executor::{Executor, Promise, Wakers};
use crate::sync::{Arc, Lock, MutexGuard};

pub type NativeWork = Box<dyn FnMut(CUstream) -> Result<()> + Send>;

pub(super) enum Step {
    Native(NativeWork),
    PageableCopy(Box<Operation>),
    Record(Arc<Point>),
    Wait(Mark),
    Async(AsyncWork),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gate {
    Open,
    /// Until host work or a wait is over.
    Shut,
    /// Until a thread is back from the driver, whose stream it uses without the lock.
    Copying,
}

pub struct Queue {
    this: Weak<dyn Backlog>,
    pub(super) context: Arc<Context>,
    pub(super) executor: Arc<Executor>,
    /// None if the queue keeps one stream.
    shared: Option<Arc<StreamSet>>,
    /// Which of those suit it.
    pub(super) purpose: AtomicCell<Purpose>,
    pub(super) runner: Arc<Runner>,
    pub(super) state: Lock<State>,
}

pub(super) struct State {
    /// The one that it holds, or held last.
    stream: Option<Arc<NativeStream>>,
    holds_stream: bool,
    /// Somebody may enqueue more at any time, so the stream stays held.
    pub is_in_use: bool,
    /// The host may be enqueueing work itself.
    pub is_exposed: bool,
    /// The end of all that the driver has been given, unless it `has_new_work`.
    pub last: Record,
    pub has_new_work: bool,
    /// Among the users that the next free looks at.
    pub is_listed: bool,
    pub fault: Option<Fault>,
    pub upstream: Upstream,
    pub gate: Gate,
    /// Keeps the scheduler active while host work or a wait is held.
    pub promise: Option<Promise>,
    pub held: VecDeque<Step>,
    /// Threads that wait for the gate to open.
    pub waiters: Wakers,
}

impl State {
    pub fn outcome(&self) -> Outcome {
        self.fault.clone().map_or(Ok(()), Err)
    }

    #[inline]
    pub fn absorb(&mut self, outcome: Result<(), impl Into<Fault>>) {
        if let Err(fault) = outcome {
            self.fault.get_or_insert(fault.into());
        }
    }

    #[inline]
    pub fn stream(&self) -> Option<&Arc<NativeStream>> {
        self.stream.as_ref().filter(|_| self.holds_stream)
    }

    /// Makes `last` the end of all that the driver has been given.
    pub fn record(&mut self) {
        if let Some(stream) = self.stream().filter(|_| self.has_new_work || self.is_exposed) {
            let (number, result) = stream.record();
            if !self.last.is_on(&stream.timeline) {
                self.last.timeline = stream.timeline.clone();
            }
            self.last.number = number;
            self.has_new_work = false;
            self.absorb(result);
        }
    }

    pub fn submission(&mut self) -> Submission {
        self.record();
        self.upstream.prune();
        Submission { record: self.last.clone(), inherited: self.outcome(), upstream: self.upstream.clone() }
    }
}

impl Queue {
    pub(super) fn with(
        context: &Arc<Context>,
        executor: &Arc<Executor>,
        stream: Option<Arc<NativeStream>>,
        shared: Option<Arc<StreamSet>>,
    ) -> Arc<Self> {
        let start = stream.as_ref().map(|stream| stream.timeline.clone());
        let state = State {
            holds_stream: stream.is_some(),
            is_in_use: false,
            is_exposed: stream.as_ref().is_some_and(|stream| stream.purpose.is_none()),
            stream,
            last: start
                .unwrap_or_else(|| EventTimeline::new(context, Handle(null_mut()), SpareEvents::default()))
                .at(0),
            has_new_work: false,
            is_listed: false,
            fault: None,
            upstream: Upstream::default(),
            gate: Gate::Open,
            promise: None,
            held: VecDeque::new(),
            waiters: Wakers::default(),
        };
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            this: this.clone(),
            context: context.clone(),
            executor: executor.clone(),
            shared,
            purpose: AtomicCell::default(),
            runner: Arc::default(),
            state: Lock::new(state),
        })
    }

    /// Comes before any work, under the same hold of the lock.
    #[inline]
    pub(super) fn expect_work(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_listed, true) {
            Users::on_gpus().list(self.this.clone());
        }
    }

    /// Locks the queue for one who enqueues. If that goes to the driver, it has a stream, which best follows `after`.
    #[inline]
    pub(super) fn lock_to_enqueue(&self, after: Option<&RecordRef>) -> Result<MutexGuard<'_, State>> {
        self.lock_with_stream(after, |state| {
            state.is_in_use = true;
            state.gate == Gate::Open
        })
    }

    /// Locks the queue. If it `needs_stream` and has not failed, it then holds one.
    #[inline]
    pub(super) fn lock_with_stream(
        &self,
        after: Option<&RecordRef>,
        needs_stream: impl Fn(&mut State) -> bool,
    ) -> Result<MutexGuard<'_, State>> {
        loop {
            let mut state = self.state.lock();
            self.expect_work(&mut state);
            if let Some(fault) = self.context.fault() {
                state.absorb(Err(fault.clone()));
            }
            let lacks_stream = needs_stream(&mut state) && !state.holds_stream && state.fault.is_none();
            let Some(shared) = self.shared.as_ref().filter(|_| lacks_stream) else { return Ok(state) };
            let purpose = self.purpose.load();
            let result = match Self::hold_stream(shared, purpose, &mut state, after) {
                Ok(true) => return Ok(state),
                other => other.map(|_| drop(state)).and_then(|()| shared.make_more(purpose)),
            };
            // A fault of the device is no refusal.
            result.or_else(|why| self.context.fault().map(drop).ok_or(why))?;
        }
    }

    /// False if there is none to be had.
    fn hold_stream(
        shared: &StreamSet,
        purpose: Purpose,
        state: &mut State,
        after: Option<&RecordRef>,
    ) -> Result<bool> {
        let is_pending = state.last.known().is_none();
        let goes_on = |own: &NativeStream| {
            let ends_with_ours = state.last.is_on(&own.timeline) && state.last.is_last();
            ends_with_ours
                && own.purpose == Some(purpose)
                && (is_pending || after.is_none())
                && own.try_hold()
        };
        if !state.stream.as_deref().is_some_and(goes_on) {
            let Some(stream) = shared.hold(purpose, after) else { return Ok(false) };
            if is_pending {
                let lost =
                    || Err(error!(Internal, "a stream that has not failed has a record with no event"));
                stream
                    .wait_for(&state.last.borrowed())
                    .unwrap_or_else(lost)
                    .inspect_err(|_| stream.release())?;
            }
            state.stream = Some(stream);
        }
        state.holds_stream = true;
        Ok(true)
    }

    /// Leaves a shared stream to others, unless it is still needed.
    pub(super) fn release_stream(&self, state: &mut State) {
        if self.shared.is_some() && !state.is_in_use && state.gate != Gate::Copying {
            state.record();
            state.stream().inspect(|stream| stream.release());
            (state.holds_stream, state.is_exposed) = (false, false);
        }
    }

    /// Skips the work if the stream has failed. An error is a refusal of this work alone.
    #[inline]
    pub(super) fn submit(
        &self,
        state: &mut State,
        work: impl FnOnce(&NativeStream) -> Result<()>,
    ) -> Result<()> {
        let Some(stream) = state.stream().filter(|_| state.fault.is_none()) else { return Ok(()) };
        let result = work(stream);
        self.submitted(state, result)
    }

    /// A fault of the device is no refusal, even if it shows in that very call.
    #[inline]
    pub(super) fn submitted(&self, state: &mut State, result: Result<()>) -> Result<()> {
        state.has_new_work = true;
        result.or_else(|why| self.context.fault().map(|fault| state.absorb(Err(fault.clone()))).ok_or(why))
    }

    /// For work that needs the context to be current.
    pub(super) fn submit_native(
        &self,
        state: &mut State,
        work: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        self.submit(state, |stream| self.context.enter().and_then(|_current| work(stream.raw())))
    }

    /// None if the driver cannot wait for the mark.
    pub(super) fn wait_in_driver(&self, state: &mut State, mark: &Mark) -> Option<Result<()>> {
        let Some((record, whole)) = Submission::within(mark).filter(|(record, _)| record.known().is_none())
        else {
            state.absorb(mark.poll()?);
            return Some(Ok(()));
        };
        // A stream that has failed submits nothing more, but still ends only after what it waits for.
        let result = state.stream()?.wait_for(&record)?;
        if let Err(why) = self.submitted(state, result) {
            let Some(fault @ Err(_)) = mark.poll() else { return Some(Err(why)) };
            state.absorb(fault);
        }
        if let Some(whole) = whole {
            state.upstream.add_all(&whole.upstream, &self.context);
            state.absorb(whole.inherited.clone());
        }
        state.upstream.add(&record, &self.context);
        Some(Ok(()))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.state.lock().stream().inspect(|stream| stream.release());
    }
}
