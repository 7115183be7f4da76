//! Recording what a function gives to a stream.

use super::cuda::Capture;
use super::program::Traced;
use crate::device::{Architecture, Operation, Recorder, Stream};
use crate::error::{Result, ensure, error};
use crate::sync::{Arc, Lock};

/// None once the trace is over.
struct Tracer(Lock<Option<Trace>>);

struct Trace {
    operations: Vec<Operation>,
    /// On a GPU the driver records them too, among whatever the host launches on the native stream.
    capture: Option<Capture>,
}

/// Ends the trace however its function returns.
struct Ending<'a>(&'a Stream, Arc<Tracer>);

impl Recorder for Tracer {
    fn record(&self, operation: Operation) -> Result<()> {
        let mut trace = self.0.lock();
        let trace =
            trace.as_mut().ok_or_else(|| error!(InvalidState, "the stream's capture has just ended"))?;
        trace.capture.iter().try_for_each(|capture| capture.add(&operation))?;
        trace.operations.push(operation);
        Ok(())
    }
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let trace = self.1.0.lock().take();
        drop(trace);
        self.0.end_capture();
    }
}

/// The work that `function` enqueues on `stream`, none of which runs.
pub fn trace(stream: &Stream, function: impl FnOnce() -> Result<()>) -> Result<Traced> {
    ensure!(stream.recorder().is_none(), InvalidState, "{stream} is already being captured");
    let is_gpu = stream.device().architecture() == Architecture::Cuda;
    let capture = is_gpu.then(|| Capture::begin(stream)).transpose()?;
    let tracer = Arc::new(Tracer(Lock::new(Some(Trace { operations: Vec::new(), capture }))));
    stream.begin_capture(tracer.clone())?;
    let ending = Ending(stream, tracer);
    function()?;
    let trace = ending.1.0.lock().take();
    let Trace { operations, capture } = trace.ok_or_else(|| error!(Internal, "a capture has ended twice"))?;
    Ok(match capture {
        Some(capture) => Traced::Captured(capture.end(operations)?),
        None => Traced::Operations(operations.into()),
    })
}
