//! Capturing by the driver's stream capture, which also sees what the host launches itself.

use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{CUstream, CUstream_st, CUstreamCaptureMode};

use super::api::{Gpu, OwnedGraph, call};
use crate::device::cuda::{Handle, submit};
use crate::device::{Operation, Stream, Work};
use crate::error::{Result, ensure, error};
use crate::sync::{Arc, Lock};

/// A capture that is under way. Dropping it ends it.
pub struct Capture {
    gpu: Arc<Gpu>,
    /// None once it has ended.
    stream: Option<Handle<CUstream_st>>,
}

pub struct Captured {
    /// None if it has no nodes. The driver lets only one thread use a graph at a time.
    pub(super) graph: Option<Lock<OwnedGraph>>,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Copy, PartialEq)]
enum Request {
    Open,
    Granted,
    Withdrawn,
}

impl Capture {
    /// The capture must end while `stream` lives.
    pub fn begin(stream: &Stream) -> Result<Self> {
        let (gpu, raw) = (Gpu::of(stream.device())?, stream.native()?);
        // No event can be recorded during the capture, so this one stands for the work before it.
        stream.mark()?;
        // A stream that is held up comes to this too late, and must then find it withdrawn.
        let request = Arc::new(Lock::new(Request::Open));
        let (own_gpu, own_request) = (gpu.clone(), request.clone());
        // Under the stream's lock, so that no other thread is about to record an event.
        stream.enqueue_native(move |raw| {
            let mut request = own_request.lock();
            if *request == Request::Open {
                begin(&own_gpu, raw)?;
                *request = Request::Granted;
            }
            Ok(())
        })?;
        // A fault of the device is no refusal, even if it shows in that very call.
        if std::mem::replace(&mut *request.lock(), Request::Withdrawn) != Request::Granted {
            stream.fault().map_or(Ok(()), Err)?;
            return Err(error!(InvalidState, "cannot capture {stream} while a callback holds it up"));
        }
        Ok(Self { gpu, stream: Some(Handle(with_exposed_provenance_mut(raw))) })
    }

    pub fn add(&self, operation: &Operation) -> Result<()> {
        ensure!(
            !matches!(operation.work, Work::Copy(copy) if copy.to.gpu.or(copy.from.gpu).is_none()),
            Unsupported,
            "a copy within the host cannot be captured on {}; record it as a copy of pinned memory",
            self.gpu.device
        );
        let _current = self.gpu.context.enter()?;
        // SAFETY: the stream has checked that the operation is its device's.
        self.stream.map_or(Ok(()), |stream| unsafe { submit(&self.gpu.context, stream.0, operation) })
    }

    /// `operations` are those that were added, which own what they name.
    pub fn end(mut self, operations: Vec<Operation>) -> Result<Arc<Captured>> {
        let graph = self.take_graph().map_err(|why| {
            let hint =
                "a captured function must not wait for the stream, and must join the streams that it forks";
            why.context("cannot end the capture").hint(hint)
        })?;
        Ok(Arc::new(Captured { graph: graph.map(Lock::new), operations }))
    }

    fn take_graph(&mut self) -> Result<Option<OwnedGraph>> {
        let Some(stream) = self.stream.take() else { return Ok(None) };
        let (gpu, graphs) = (&self.gpu, &self.gpu.graphs);
        let (_current, mut raw, mut nodes) = (gpu.context.enter()?, null_mut(), 0);
        // SAFETY: the stream is alive, and each call writes one value.
        unsafe {
            call!(gpu, graphs.cuStreamEndCapture(stream.0, &mut raw))?;
            let graph = OwnedGraph { gpu: gpu.clone(), raw: Handle(raw) };
            call!(gpu, graphs.cuGraphGetNodes(raw, null_mut(), &mut nodes))?;
            Ok((nodes > 0).then_some(graph))
        }
    }
}

/// The context is current.
fn begin(gpu: &Gpu, stream: CUstream) -> Result<()> {
    // The other modes would forbid allocating memory and loading kernels meanwhile.
    let (graphs, mode) = (&gpu.graphs, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
    // SAFETY: the stream is alive.
    unsafe { call!(gpu, graphs.cuStreamBeginCapture_v2(stream, mode)) }.map_err(|why| {
        let hint = "a default stream cannot be captured, nor one that the host is capturing";
        why.context("cannot begin the capture").hint(hint)
    })
}

impl Drop for Capture {
    fn drop(&mut self) {
        // The capture has failed already, for a better reason.
        let _ = self.take_graph();
    }
}
