//! Streams: work that runs in order, apart from the thread that enqueues it.
//!
//! A stream that fails stays failed. Later launches, copies and fills are accepted and skipped, so what a
//! call returns never depends on how far the device has come.

use std::fmt;
use std::sync::OnceLock;
use std::time::Instant;

use super::cuda::{self, CUstream};
use super::values::Values;
use super::{
    Argument, Callback, Completion, Device, Facade, Fault, Fill, Geometry, Kernel, Mark, Memory, Operation,
    Outcome, Purpose, Region, Replay, Transfer, Work, cpu,
};
use crate::error::{HostPointer, Payload, Result, ensure, error};
use crate::executor::{Deadline, Executor};
use crate::sync::{Arc, AtomicBool, AtomicU32, Lock, Ordering::*};

/// Takes a stream's operations in its place.
pub trait Recorder: Send + Sync {
    fn record(&self, operation: Operation) -> Result<()>;
    /// The host has asked for one of the stream's values.
    fn note_value(&self);
}

pub struct Stream {
    device: Arc<Device>,
    executor: Arc<Executor>,
    engine: Engine,
    /// There is a recorder.
    capturing: AtomicBool,
    recorder: Lock<Option<Arc<dyn Recorder>>>,
    /// Those of a CPU stream. On a GPU they belong to the driver's stream.
    values: Values,
    /// For a pool's stream, how many leases it has.
    pub(super) leases: AtomicU32,
    /// Work on it has failed. The stream itself need not know, if the fault was another GPU's.
    pub(super) is_spoiled: AtomicBool,
    pub facade: Facade,
}

/// When a stream came to some point, once it has.
#[derive(Clone)]
pub(super) enum Timestamp {
    Cpu(Arc<OnceLock<Instant>>),
    Cuda(Arc<cuda::NativeEvent>),
}

enum Engine {
    Cpu(Arc<cpu::Queue>),
    Cuda(Arc<cuda::Queue>),
}

impl Stream {
    /// A stream whose host work runs on the executor's workers.
    pub fn new(device: &Arc<Device>, executor: &Arc<Executor>) -> Result<Arc<Self>> {
        let engine = match device.context()? {
            None => Engine::Cpu(cpu::Queue::new(device, executor)),
            Some(context) => Engine::Cuda(cuda::Queue::new(context, executor)?),
        };
        Ok(Self::with_engine(device, executor, engine))
    }

    /// Stands for a `CUstream` of the host's.
    ///
    /// # Safety
    /// It stays valid until this stream has been dropped and its work is over.
    pub unsafe fn borrow(device: &Arc<Device>, executor: &Arc<Executor>, native: usize) -> Result<Arc<Self>> {
        // SAFETY: the caller's contract.
        let queue = unsafe { cuda::Queue::borrow(cuda::Context::of(device)?, executor, native) }?;
        Ok(Self::with_engine(device, executor, Engine::Cuda(queue)))
    }

    /// One of many that take turns on a GPU's `streams`.
    pub(super) fn sharing(
        device: &Arc<Device>,
        executor: &Arc<Executor>,
        streams: Arc<cuda::StreamSet>,
    ) -> Result<Arc<Self>> {
        Ok(Self::with_engine(device, executor, Engine::Cuda(cuda::Queue::sharing(streams, executor)?)))
    }

    fn with_engine(device: &Arc<Device>, executor: &Arc<Executor>, engine: Engine) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            executor: executor.clone(),
            engine,
            capturing: AtomicBool::new(false),
            recorder: Lock::default(),
            values: Values::default(),
            leases: AtomicU32::new(0),
            is_spoiled: AtomicBool::new(false),
            facade: Facade::default(),
        })
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub fn executor(&self) -> &Arc<Executor> {
        &self.executor
    }

    /// The CPU's queue, if work may go straight to it without becoming an [`Operation`].
    #[inline]
    fn direct(&self) -> Option<&Arc<cpu::Queue>> {
        match &self.engine {
            Engine::Cpu(queue) if !self.capturing.load(Relaxed) => Some(queue),
            _ => None,
        }
    }

    #[inline]
    pub fn launch(&self, kernel: &Arc<Kernel>, geometry: Geometry, arguments: &[Argument]) -> Result<()> {
        let Some(queue) = self.direct() else {
            return self.enqueue(&Operation::launch(&self.device, kernel, geometry, arguments)?);
        };
        let (routine, arguments) = kernel.check_for_cpu(&self.device, &geometry, arguments)?;
        queue.launch(routine, geometry, arguments.words, |words| arguments.copy_to(words))
    }

    #[inline]
    pub fn copy(&self, to: Region, from: Region, bytes: usize) -> Result<()> {
        match self.direct() {
            Some(queue) => queue.push(cpu::Step::Copy(Transfer::checked(&self.device, to, from, bytes)?)),
            None => self.enqueue(&Operation::copy(&self.device, to, from, bytes)?),
        }
    }

    /// As [`Operation::fill`].
    #[inline]
    pub fn fill(&self, target: (&Arc<Memory>, usize), pattern: (u64, u32), bytes: usize) -> Result<()> {
        match self.direct() {
            Some(queue) => queue.push(cpu::Step::Fill(Fill::checked(
                &self.device,
                (target.0, target.1),
                pattern,
                bytes,
            )?)),
            None => self.enqueue(&Operation::fill(&self.device, target, pattern, bytes)?),
        }
    }

    pub fn enqueue(&self, operation: &Operation) -> Result<()> {
        ensure!(
            operation.place == self.device.place(),
            InvalidArgument,
            "the work was prepared for another device than that of {self}"
        );
        if let Some(recorder) = self.recorder() {
            return recorder.record(operation.clone());
        }
        match (&self.engine, &operation.work) {
            (Engine::Cpu(queue), Work::Launch(launch)) => {
                let routine = launch.kernel.host_routine()?;
                queue.launch(routine, launch.geometry, launch.words.len(), |to| {
                    to.copy_from_slice(&launch.words)
                })
            }
            (Engine::Cpu(queue), Work::Copy(transfer)) => queue.push(cpu::Step::Copy(*transfer)),
            (Engine::Cpu(queue), Work::Fill(fill)) => queue.push(cpu::Step::Fill(*fill)),
            // The driver would make the caller wait for the stream, and then copy on this thread.
            (Engine::Cuda(_), &Work::Copy(transfer)) if transfer.to.gpu.or(transfer.from.gpu).is_none() => {
                let executor = self.executor.clone();
                self.enqueue_async(move |so_far, completion| {
                    // SAFETY: the copy has been checked, and memory retires behind it.
                    completion.finish(so_far.and_then(|()| unsafe { cpu::copy(&executor, &transfer) }));
                })
            }
            (Engine::Cuda(queue), _) => {
                queue.timed(&self.device, Some(operation), || queue.enqueue(operation))
            }
        }
    }

    /// Has a worker call `callback` exactly once, after the work so far and before any that follows.
    #[inline]
    pub fn add_callback(&self, callback: Callback) -> Result<()> {
        match self.direct() {
            Some(queue) => queue.push(cpu::Step::Callback(callback)),
            None => self.enqueue_async(move |so_far, completion| completion.finish(callback.run(so_far))),
        }
    }

    /// Has a worker call `work` exactly once, with the outcome of the work so far. The stream goes on when
    /// the completion is finished.
    pub fn enqueue_async(&self, work: impl FnOnce(Outcome, Completion) + Send + 'static) -> Result<()> {
        self.refuse_while_capturing("add host work to")?;
        match &self.engine {
            Engine::Cpu(queue) => queue.push(cpu::Step::Async(Box::new(work))),
            Engine::Cuda(queue) => queue.enqueue_async(Box::new(work)),
        }
    }

    /// Like [`Self::enqueue_async`], but the work is skipped if the stream has failed.
    pub fn enqueue_replay(&self, work: Arc<dyn Replay>) -> Result<()> {
        if let Some(queue) = self.direct() {
            return queue.push(cpu::Step::Replay(work));
        }
        let executor = self.executor.clone();
        self.enqueue_async(move |so_far, completion| match so_far {
            Ok(()) => work.start(&executor, completion),
            failed => completion.finish(failed),
        })
    }

    /// Has `submit` called in the stream's order, with the context current, unless the stream has failed.
    /// It runs under the stream's lock, so it only calls the driver, and is dropped outside.
    pub fn enqueue_native(&self, submit: impl FnMut(CUstream) -> Result<()> + Send + 'static) -> Result<()> {
        self.refuse_while_capturing("add native work to")?;
        let queue = self.cuda()?;
        queue.timed(&self.device, None, || queue.enqueue_native(Box::new(submit)))
    }

    /// The end of the work so far.
    pub fn mark(&self) -> Result<Mark> {
        self.refuse_while_capturing("wait for, query or record an event on")?;
        Ok(match &self.engine {
            Engine::Cpu(queue) => queue.mark(),
            Engine::Cuda(queue) => queue.mark(),
        })
    }

    /// Enqueues reading the device's clock, unless that has failed.
    pub(super) fn timestamp(&self) -> Result<Option<Timestamp>> {
        self.refuse_while_capturing("record an event on")?;
        match &self.engine {
            Engine::Cpu(queue) => {
                let time = Arc::new(OnceLock::new());
                queue.push(cpu::Step::Stamp(time.clone())).map(|()| Some(Timestamp::Cpu(time)))
            }
            Engine::Cuda(queue) => Ok(queue.timestamp()?.map(Timestamp::Cuda)),
        }
    }

    /// Later work waits for `mark`, of any device, and the stream fails if that does.
    pub fn wait(&self, mark: &Mark) -> Result<()> {
        self.refuse_while_capturing("add a wait to")?;
        match &self.engine {
            Engine::Cpu(queue) => queue.wait(mark),
            Engine::Cuda(queue) => queue.wait(mark),
        }
    }

    pub fn synchronize(&self, deadline: Deadline) -> Result<()> {
        self.mark()?.wait(self, deadline)
    }

    /// Why the stream has failed, as far as is known without asking the device.
    pub fn fault(&self) -> Option<Fault> {
        match &self.engine {
            Engine::Cpu(queue) => queue.fault(),
            Engine::Cuda(queue) => queue.fault(),
        }
    }

    /// The `CUstream`, once the driver has been given all the work so far.
    pub fn native(&self) -> Result<usize> {
        self.cuda()?.expose(|stream| stream.raw().expose_provenance())
    }

    /// The host's value of that key, which `create` makes if there is none, with a GPU's context current.
    pub fn value(&self, key: u64, create: impl FnOnce() -> Result<Payload>) -> Result<HostPointer> {
        self.recorder().inspect(|recorder| recorder.note_value());
        match &self.engine {
            Engine::Cpu(_) => self.values.get_or_create(key, create),
            Engine::Cuda(queue) => queue.expose(Arc::clone)?.values.get_or_create(key, || {
                let _current = queue.context().enter_for_host()?;
                create()
            }),
        }
    }

    /// Says which of a GPU's shared streams suit the next use of a pool's stream.
    pub fn set_purpose(&self, purpose: Purpose) {
        if let Engine::Cuda(queue) = &self.engine {
            queue.set_purpose(purpose);
        }
    }

    /// A pool's stream has all its work for now, and the host will not use the native handle again without asking.
    /// Gives the end of that work.
    pub fn end_use(&self) -> Mark {
        match &self.engine {
            Engine::Cpu(queue) => queue.mark(),
            Engine::Cuda(queue) => queue.end_use(),
        }
    }

    /// Makes the device's CUDA context, if it has one, current for as long as the result lives.
    pub fn enter(&self) -> Result<Option<cuda::Current>> {
        match &self.engine {
            Engine::Cpu(_) => Ok(None),
            Engine::Cuda(queue) => queue.enter_for_body().map(Some),
        }
    }

    pub(super) fn cuda(&self) -> Result<&Arc<cuda::Queue>> {
        match &self.engine {
            Engine::Cpu(_) => Err(error!(Unsupported, "{self} has no native handle; only CUDA streams do")),
            Engine::Cuda(queue) => Ok(queue),
        }
    }

    /// Until [`Self::end_capture`], operations go to `recorder` and all else is refused.
    pub fn begin_capture(&self, recorder: Arc<dyn Recorder>) -> Result<()> {
        let mut current = self.recorder.lock();
        ensure!(current.is_none(), InvalidState, "{self} is already being captured");
        *current = Some(recorder);
        self.capturing.store(true, Relaxed);
        Ok(())
    }

    pub fn end_capture(&self) -> Option<Arc<dyn Recorder>> {
        let mut current = self.capturing.load(Relaxed).then(|| self.recorder.lock())?;
        self.capturing.store(false, Relaxed);
        current.take()
    }

    pub fn recorder(&self) -> Option<Arc<dyn Recorder>> {
        self.capturing.load(Relaxed).then(|| self.recorder.lock().clone()).flatten()
    }

    pub(super) fn refuse_while_capturing(&self, action: &str) -> Result<()> {
        ensure!(
            !self.capturing.load(Relaxed),
            InvalidState,
            "cannot {action} {self} while it is being captured"
        );
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        match (&self.engine, self.values.take()) {
            (Engine::Cuda(queue), _) => queue.close(),
            (Engine::Cpu(_), values) if values.is_empty() => {}
            (Engine::Cpu(queue), values) => {
                if let Some(end) = Some(queue.mark()).filter(|end| end.poll().is_none()) {
                    end.when_done(move |_| drop(values));
                }
            }
        }
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a stream of {}", self.device)
    }
}
