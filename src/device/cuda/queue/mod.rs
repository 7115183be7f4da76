//! A stream on a GPU.
//!
//! Work normally goes straight to the driver. Host work, and a wait for something that the driver does not
//! know of, shut a gate instead: later steps are held here, and submitted in order once it opens.
//!
//! The lock is held across driver calls, to keep the order. Nothing that can retire, which takes every
//! stream's lock, may be dropped under it.

mod gate;

use std::collections::VecDeque;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{CUresult, CUstream, CUstream_st, CUstreamCaptureStatus};

use super::context::Handle;
use super::driver::{Code, call};
use super::point::Upstream;
use super::submit::submit;
use super::{Context, NativeEvent, Point};
use crate::device::fault::AsyncWork;
use crate::device::mark::{Kind, Runner};
use crate::device::retire::{self, Backlog};
use crate::device::{Fault, Mark, Operation, Outcome};
use crate::error::{Result, ensure};
use crate::executor::{Executor, Promise, Wakers};
use crate::sync::{Arc, Lock};

/// `CU_STREAM_PER_THREAD`.
const PER_THREAD_STREAM: usize = 2;

type NativeWork = Box<dyn FnMut(CUstream) -> Result<()> + Send>;

enum Step {
    Native(NativeWork),
    Record { point: Arc<Point>, timed: bool },
    Wait(Mark),
    Async(AsyncWork),
}

pub struct Queue {
    context: Arc<Context>,
    executor: Arc<Executor>,
    raw: Handle<CUstream_st>,
    borrowed: bool,
    runner: Arc<Runner>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// How many steps there have been.
    position: u64,
    /// The last point that was taken.
    last: Option<Arc<Point>>,
    /// The host may be enqueueing work itself.
    exposed: bool,
    /// A fault that the driver knows nothing of.
    fault: Option<Fault>,
    upstream: Upstream,
    /// Some while the gate is shut. It keeps the scheduler active.
    gate: Option<Promise>,
    held: VecDeque<Step>,
    /// Threads that wait for the gate to open.
    waiters: Wakers,
}

impl State {
    fn advance(&mut self) {
        self.position += 1;
    }

    fn outcome(&self) -> Outcome {
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn absorb(&mut self, outcome: Result<(), impl Into<Fault>>) {
        self.fault = self.fault.take().or(outcome.err().map(Into::into));
    }
}

impl Queue {
    pub fn new(context: Arc<Context>, executor: &Arc<Executor>) -> Result<Arc<Self>> {
        context.fault().cloned().map_or(Ok(()), Err)?;
        let raw = context.take_stream()?;
        Ok(Self::around(context, executor, raw, false))
    }

    /// # Safety
    /// `raw` is a `CUstream` that stays valid until the queue is closed and its work is over.
    pub unsafe fn borrow(context: Arc<Context>, executor: &Arc<Executor>, raw: usize) -> Result<Arc<Self>> {
        ensure!(
            raw != PER_THREAD_STREAM,
            InvalidArgument,
            "the per-thread default stream cannot be borrowed, since it differs from thread to thread"
        );
        let (_current, stream, mut owner) = (context.enter()?, with_exposed_provenance_mut(raw), null_mut());
        // SAFETY: the caller's contract.
        unsafe { call!(context, cuStreamGetCtx(stream, &mut owner)) }?;
        ensure!(
            owner == context.raw(),
            InvalidArgument,
            "stream {raw:#x} is not in the primary context of {}",
            context.gpu.device
        );
        Ok(Self::around(context, executor, stream, true))
    }

    fn around(context: Arc<Context>, executor: &Arc<Executor>, raw: CUstream, borrowed: bool) -> Arc<Self> {
        let queue = Arc::new(Self {
            context,
            executor: executor.clone(),
            raw: Handle(raw),
            borrowed,
            runner: Arc::default(),
            state: Lock::new(State { exposed: borrowed, ..State::default() }),
        });
        retire::register(queue.context.place(), Arc::<Self>::downgrade(&queue));
        queue
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().fault.clone().or_else(|| self.context.fault().cloned())
    }

    pub(super) fn is_exposed(&self) -> bool {
        self.state.lock().exposed
    }

    pub fn enqueue(&self, operation: &Operation) -> Result<()> {
        let mut state = self.state.lock();
        if state.gate.is_none() {
            // SAFETY: the stream has checked that the operation is this device's.
            self.submit_now(&state, |raw| unsafe { submit(&self.context, raw, operation) })?;
        } else {
            let (context, operation) = (self.context.clone(), operation.clone());
            // SAFETY: as above.
            state
                .held
                .push_back(Step::Native(Box::new(move |raw| unsafe { submit(&context, raw, &operation) })));
        }
        state.advance();
        Ok(())
    }

    pub fn enqueue_native(&self, mut work: NativeWork) -> Result<()> {
        let mut state = self.state.lock();
        if state.gate.is_none() {
            self.submit_now(&state, &mut work)?;
        } else {
            state.held.push_back(Step::Native(work));
        }
        state.advance();
        Ok(())
    }

    /// Skips the work if the stream has failed. An error is a refusal of this work alone.
    fn submit_now(&self, state: &State, work: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        if state.fault.is_some() || self.context.fault().is_some() {
            return Ok(());
        }
        let result = self.context.enter().and_then(|_current| work(self.raw.0));
        if self.context.fault().is_some() { Ok(()) } else { result }
    }

    pub fn point(&self, timed: bool) -> Arc<Point> {
        self.point_in(&mut self.state.lock(), timed)
    }

    fn point_in(&self, state: &mut State, timed: bool) -> Arc<Point> {
        if let Some(end) =
            state.last.as_ref().filter(|last| last.position == state.position && !timed && !state.exposed)
        {
            return end.clone();
        }
        // Points with no known work between them are still told apart.
        state.position += u64::from(state.exposed || timed);
        let point = Point::new(&self.context, &self.runner, state.position);
        if state.gate.is_none() {
            self.record(state, &point, timed);
        } else {
            state.held.push_back(Step::Record { point: point.clone(), timed });
        }
        state.last.insert(point).clone()
    }

    fn record(&self, state: &mut State, point: &Point, timed: bool) {
        let record = || -> Result<_> {
            let (_current, event) = (self.context.enter()?, NativeEvent::pooled(&self.context, timed)?);
            event.record(self.raw.0).map(|()| event)
        };
        let event = record().map_err(|error| {
            // With no event to watch, the only way to know that the work is over is to wait for it.
            // SAFETY: the stream is alive.
            self.context.dispose(|api| unsafe { (api.cuStreamSynchronize)(self.raw.0) });
            state.absorb(Err(error));
        });
        state.upstream.prune();
        point.submit(event.ok(), state.outcome(), state.upstream.clone());
    }

    pub fn wait(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if matches!(&mark.0, Kind::Cuda(point) if Arc::ptr_eq(&point.stream, &self.runner)) {
            return Ok(());
        }
        let mut state = self.state.lock();
        if state.gate.is_none()
            && let Some(result) = self.wait_in_driver(&mut state, mark)
        {
            return result.map(|()| state.advance());
        }
        let exposed = state.exposed;
        self.hold(state, Step::Wait(mark.clone()))?;
        // The host's own launches cannot be held, so the host is.
        if exposed { self.when_open().map(drop) } else { Ok(()) }
    }

    /// Waits for what the host's event stands for now. None if only a point, which lasts, can be waited for.
    pub fn wait_for_native(&self, event: &NativeEvent) -> Option<Result<()>> {
        let mut state = self.state.lock();
        (state.gate.is_none() && state.fault.is_none() && Arc::ptr_eq(&event.context, &self.context)).then(
            || self.submit_now(&state, |raw| self.context.wait_for(raw, event)).map(|()| state.advance()),
        )
    }

    /// None if the driver cannot wait for the mark.
    fn wait_in_driver(&self, state: &mut State, mark: &Mark) -> Option<Result<()>> {
        let outcome = match &mark.0 {
            Kind::Cuda(point) if point.known().is_none() && point.is_submitted() => {
                let wait = |event| {
                    self.context.enter().and_then(|_current| self.context.wait_for(self.raw.0, event))
                };
                match point.event() {
                    Some(event) => match wait(event) {
                        Ok(()) => {
                            state.upstream.add(point, &self.context);
                            point.inherited()
                        }
                        Err(_) if self.context.fault().is_some() => Ok(()),
                        Err(error) => match point.poll() {
                            Some(Err(fault)) => Err(fault),
                            _ => return Some(Err(error)),
                        },
                    },
                    None => point.inherited(),
                }
            }
            _ => mark.poll()?,
        };
        state.absorb(outcome);
        Some(Ok(()))
    }

    pub fn enqueue_async(self: &Arc<Self>, work: AsyncWork) -> Result<()> {
        self.hold(self.state.lock(), Step::Async(work))
    }

    /// Calls the driver behind all the work so far, and before this returns.
    pub fn with_native(&self, work: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        let _state = self.when_open()?;
        let result = self.context.enter().and_then(|_current| work(self.raw.0));
        if self.context.fault().is_some() { Ok(()) } else { result }
    }

    /// Gives the handle out, unless the stream has a fault that the driver would not skip work for.
    pub fn expose(&self) -> Result<CUstream> {
        let mut state = self.when_open()?;
        state.outcome()?;
        state.exposed = true;
        Ok(self.raw.0)
    }

    pub fn conceal(&self) {
        let mut state = self.state.lock();
        if state.exposed && !self.borrowed {
            state.exposed = false;
            state.advance();
        }
    }

    /// No more work will come. The queue stays until it is over, and makes no new use of the handle.
    pub fn close(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let end = self.end_of_work(&mut state);
        state.exposed = false;
        state.position = end.as_ref().map_or(0, |end| end.position);
        drop(state);
        if let Some(end) = end.filter(|end| end.poll().is_none()) {
            let queue = self.clone();
            end.when_done(Box::new(move |_| drop(queue)));
        }
    }

    /// None if there has been no work. During a capture, which an event would join, the last point has to do.
    fn end_of_work(&self, state: &mut State) -> Option<Arc<Point>> {
        if state.exposed && self.is_capturing() {
            return state.last.clone();
        }
        (state.exposed || state.position > 0).then(|| self.point_in(state, false))
    }

    /// The default stream counts as captured while a stream that orders itself with it is.
    fn is_capturing(&self) -> bool {
        const NONE: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
        let (Ok(_current), mut status) = (self.context.enter(), NONE) else { return false };
        // SAFETY: the stream is alive, and the status is an integer of that size.
        let code = unsafe { (self.context.api().cuStreamIsCapturing)(self.raw.0, (&raw mut status).cast()) };
        status != NONE || code == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT as Code
    }
}

impl Backlog for Queue {
    fn unfinished(self: Arc<Self>) -> Option<Mark> {
        let end = self.end_of_work(&mut self.state.lock())?;
        end.poll().is_none().then_some(Mark(Kind::Cuda(end)))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.borrowed {
            self.context.put_stream(self.raw.0);
        }
    }
}
