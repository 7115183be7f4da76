//! What a stream asks of its queue.

use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{CUresult, CUstream, CUstreamCaptureStatus};

use super::state::{Gate, NativeWork, Queue, State, Step};
use crate::device::completion::AsyncWork;
use crate::device::cuda::driver::{Code, call};
use crate::device::cuda::point::Point;
use crate::device::cuda::stream::NativeStream;
use crate::device::cuda::timeline::SpareEvents;
use crate::device::cuda::{Context, Current, Handle, NativeEvent, Purpose, StreamSet, Submission, submit};
use crate::device::retire::{Backlog, Users};
use crate::device::{Fault, Mark, Operation, Work};
use crate::error::{Result, ensure, error};
use crate::executor::Executor;
use crate::sync::Arc;

/// `CU_STREAM_PER_THREAD`.
const PER_THREAD_STREAM: usize = 2;

impl Queue {
    pub fn new(context: Arc<Context>, executor: &Arc<Executor>) -> Result<Arc<Self>> {
        context.fault().cloned().map_or(Ok(()), Err)?;
        Ok(Self::with(&context, executor, Some(NativeStream::take(&context)?), None))
    }

    pub fn sharing(streams: Arc<StreamSet>, executor: &Arc<Executor>) -> Result<Arc<Self>> {
        streams.context.fault().cloned().map_or(Ok(()), Err)?;
        Ok(Self::with(&streams.context.clone(), executor, None, Some(streams)))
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
            context.gpu().device
        );
        let stream = NativeStream::around(&context, Handle(stream), None, SpareEvents::default());
        let queue = Self::with(&context, executor, Some(stream), None);
        queue.expect_work(&mut queue.state.lock());
        Ok(queue)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().fault.clone().or_else(|| self.context.fault().cloned())
    }

    pub fn is_exposed(&self) -> bool {
        self.state.lock().is_exposed
    }

    pub fn set_purpose(&self, purpose: Purpose) {
        self.purpose.store(purpose);
    }

    pub fn enter_for_body(&self) -> Result<Current> {
        // CUDA forbids a reset while other threads use the GPU, as they do while a task is in flight.
        if self.state.lock().last.known().is_some() {
            self.context.check_alive()?;
        }
        self.context.enter_for_body()
    }

    pub fn enqueue(self: &Arc<Self>, operation: &Operation) -> Result<()> {
        let is_pageable = matches!(&operation.work, Work::Copy(copy) if copy.bytes > 0
            && [copy.to, copy.from].iter().any(|end| end.gpu.is_none() && self.context.is_pageable(end.value)));
        let mut state = self.lock_to_enqueue(None)?;
        if state.gate != Gate::Open {
            let (context, operation) = (self.context.clone(), operation.clone());
            state.held.push_back(match is_pageable {
                true => Step::PageableCopy(Box::new(operation)),
                // SAFETY: the stream has checked that the operation is this device's.
                false => Step::Native(Box::new(move |raw| unsafe { submit(&context, raw, &operation) })),
            });
            return Ok(());
        }
        // SAFETY: as above.
        let work = |raw| unsafe { submit(&self.context, raw, operation) };
        match operation.work {
            Work::Launch(_) => self.submit(&mut state, |stream| stream.call(work)),
            _ if is_pageable => {
                let result = self.copy_pageable(state, operation);
                self.release(Ok(()));
                result
            }
            _ => self.submit_native(&mut state, work),
        }
    }

    pub fn enqueue_native(&self, mut work: NativeWork) -> Result<()> {
        let mut state = self.lock_to_enqueue(None)?;
        if state.gate == Gate::Open {
            return self.submit_native(&mut state, &mut work);
        }
        state.held.push_back(Step::Native(work));
        Ok(())
    }

    pub fn enqueue_async(self: &Arc<Self>, work: AsyncWork) -> Result<()> {
        self.hold(self.state.lock(), Step::Async(work))
    }

    /// Enqueues recording an event that has a time. None if the device has failed, which is no refusal.
    pub fn timestamp(&self) -> Result<Option<Arc<NativeEvent>>> {
        let event = match NativeEvent::pooled(&self.context, true) {
            Ok(event) => Arc::new(event),
            Err(why) => return self.submitted(&mut self.state.lock(), Err(why)).map(|()| None),
        };
        let own = event.clone();
        self.enqueue_native(Box::new(move |raw| own.record(raw))).map(|()| Some(event))
    }

    pub fn mark(&self) -> Mark {
        self.mark_in(&mut self.state.lock())
    }

    fn mark_in(&self, state: &mut State) -> Mark {
        if state.gate == Gate::Open {
            return state.submission().into_mark();
        } else if let Some(Step::Record(point)) = state.held.back() {
            return Mark::new(point.clone(), 0);
        }
        let point = Point::new(self.runner.clone());
        state.held.push_back(Step::Record(point.clone()));
        Mark::new(point, 0)
    }

    pub fn wait(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if mark.on::<Point>().is_some_and(|point| Arc::ptr_eq(&point.runner, &self.runner)) {
            return Ok(());
        }
        let pending =
            Submission::within(mark).map(|(record, _)| record).filter(|record| record.known().is_none());
        let mut state =
            if pending.is_some() { self.lock_to_enqueue(pending.as_ref())? } else { self.state.lock() };
        if state.gate == Gate::Open
            && let Some(result) = self.wait_in_driver(&mut state, mark)
        {
            return result;
        }
        let is_exposed = state.is_exposed;
        self.hold(state, Step::Wait(mark.clone()))?;
        // The host's own launches cannot be held, so the host is.
        if is_exposed { self.when_open().map(drop) } else { Ok(()) }
    }

    /// Waits for what the host's event stands for now. None if only a mark, which lasts, can be waited for.
    pub fn wait_for_native(&self, event: &NativeEvent) -> Option<Result<()>> {
        let mut state = self.lock_to_enqueue(None).ok()?;
        (state.gate == Gate::Open && state.fault.is_none() && Arc::ptr_eq(&event.context, &self.context))
            .then(|| self.submit(&mut state, |stream| stream.wait_for_event(event)))
    }

    /// Calls the driver behind all the work so far, and before this returns.
    pub fn with_native(&self, work: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        let mut state = self.when_open()?;
        let Some(raw) = state.stream().map(|stream| stream.raw()) else { return Ok(()) };
        let result = self.context.enter().and_then(|_current| work(raw));
        self.submitted(&mut state, result)
    }

    /// Gives the driver's stream to the host, unless this one has a fault that the driver would not skip work for.
    pub fn expose<T>(&self, take: impl FnOnce(&Arc<NativeStream>) -> T) -> Result<T> {
        if !Current::is_bodys(self.context.raw()) {
            self.context.check_alive()?;
        }
        let mut state = self.when_open()?;
        state.outcome()?;
        state.is_exposed = true;
        state.stream().map(take).ok_or_else(|| error!(Internal, "a stream that has not failed has no handle"))
    }

    pub fn end_use(&self) -> Mark {
        let mut state = self.state.lock();
        state.is_in_use = false;
        self.release_stream(&mut state);
        self.mark_in(&mut state)
    }

    /// No more work will come. The queue stays until it is over, and makes no new use of the handle.
    pub fn close(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let end = self.end_of_work(&mut state);
        (state.is_exposed, state.is_in_use) = (false, false);
        state.has_new_work &= state.gate != Gate::Open;
        self.release_stream(&mut state);
        drop(state);
        if end.poll().is_none() {
            let queue = self.clone();
            end.when_done(move |_| drop(queue));
        }
    }

    /// During a capture, which an event would join, the last record has to do.
    fn end_of_work(&self, state: &mut State) -> Mark {
        match state.stream() {
            Some(stream) if state.is_exposed && self.is_capturing(stream.raw()) => {
                state.last.clone().into_mark()
            }
            _ => self.mark_in(state),
        }
    }

    /// The default stream counts as captured while a stream that orders itself with it is.
    fn is_capturing(&self, stream: CUstream) -> bool {
        const NONE: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
        let (Ok(_current), mut status) = (self.context.enter(), NONE) else { return false };
        // SAFETY: the stream is alive, and the status is an integer of that size.
        let code = unsafe { (self.context.api().cuStreamIsCapturing)(stream, (&raw mut status).cast()) };
        status != NONE || code == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT as Code
    }
}

impl Backlog for Queue {
    fn unfinished(self: Arc<Self>, _: &Users) -> Option<Mark> {
        let mut state = self.state.lock();
        state.is_listed = false;
        // The host's own launches come unannounced. First, so that each is before the mark or finds the stream listed.
        if state.is_exposed {
            self.expect_work(&mut state);
        }
        let end = self.end_of_work(&mut state);
        drop(state);
        end.poll().is_none().then_some(end)
    }
}
