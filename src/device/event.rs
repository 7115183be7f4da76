//! Events: a [`Mark`] that the host can record again, time, and share with CUDA code.

use std::fmt;
use std::sync::OnceLock;

use super::cuda::{self, NativeEvent};
use super::mark::Kind;
use super::{Device, Mark, Stream};
use crate::error::{Result, ensure, error};
use crate::executor::Deadline;
use crate::sync::{Arc, Lock};
use crate::tsan::Key;

pub struct Event {
    device: Arc<Device>,
    timed: bool,
    latest: Lock<Option<Mark>>,
    /// The handle that the host knows. It may record that itself, so once there is one it is the truth.
    native: OnceLock<NativeEvent>,
}

impl Event {
    pub fn new(device: &Arc<Device>, timed: bool) -> Result<Arc<Self>> {
        device.gpu()?;
        Ok(Arc::new(Self { device: device.clone(), timed, latest: Lock::default(), native: OnceLock::new() }))
    }

    /// Stands for a `CUevent` of the host's.
    ///
    /// # Safety
    /// It is one of this device, and outlives the result.
    pub unsafe fn borrow(device: &Arc<Device>, timed: bool, native: usize) -> Result<Arc<Self>> {
        let context = cuda::Context::of(device)?;
        ensure!(native != 0, InvalidArgument, "the CUevent to borrow is NULL");
        let event = Self::new(device, timed)?;
        // SAFETY: the caller's contract.
        event.native.get_or_init(|| unsafe { NativeEvent::borrow(context, native) });
        Ok(event)
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        ensure!(
            stream.device().place() == self.device.place(),
            InvalidArgument,
            "cannot record {self} on {stream}; create an event for that device"
        );
        let mark = stream.mark_with(self.timed)?;
        if let Some(native) = self.native.get() {
            stream.cuda()?.with_native(|raw| native.record(raw))?;
        }
        mark.key().release();
        let _earlier = self.latest.lock().replace(mark);
        Ok(())
    }

    /// What the event stands for now. None if it has never been recorded, which counts as complete.
    pub fn mark(&self) -> Result<Option<Mark>> {
        let latest = self.latest.lock().clone();
        let Some(native) = self.native.get() else { return Ok(latest) };
        Ok(Some(Mark(Kind::Cuda(cuda::Point::copy_of(native, Self::inherited(latest.as_ref()))?))))
    }

    /// The fault of the stream on which the library last recorded the event, which the driver cannot know.
    fn inherited(latest: Option<&Mark>) -> super::Outcome {
        match latest {
            Some(Mark(Kind::Cuda(point))) => point.inherited(),
            _ => Ok(()),
        }
    }

    /// Makes the later work of `stream` wait for what the event stands for now.
    pub fn hold_up(&self, stream: &Stream) -> Result<()> {
        stream.refuse_while_capturing("add a wait to")?;
        if let Some(native) = self.native.get()
            && Self::inherited(self.latest.lock().as_ref()).is_ok()
            && let Some(result) = stream.cuda().ok().and_then(|queue| queue.wait_for_native(native))
        {
            return result;
        }
        self.mark()?.map_or(Ok(()), |mark| stream.wait(&mark))
    }

    pub fn synchronize(&self, deadline: Deadline) -> Result<()> {
        if let Some(native) = self.native.get() {
            // Saves making a copy that nobody would wait for.
            if native.is_complete()? {
                Key::EVERYTHING.acquire();
                return Ok(Self::inherited(self.latest.lock().as_ref())?);
            }
            ensure!(deadline != Deadline::from_timeout(0), Timeout, "{self} still has work to do");
        }
        self.mark()?.map_or(Ok(()), |mark| mark.wait(self, deadline))
    }

    /// Nanoseconds from `start` to this event, which both have to be complete.
    pub fn elapsed_since(&self, start: &Self) -> Result<i64> {
        ensure!(
            start.device.place() == self.device.place(),
            InvalidArgument,
            "cannot compare the times of {start} and {self}"
        );
        let marks = [start, self].map(|event| event.latest.lock().clone());
        for (event, mark) in [start, self].into_iter().zip(&marks) {
            ensure!(event.timed, InvalidArgument, "{event} has no time; create it with TUTTI_EVENT_TIMING");
            let is_recorded = mark.is_some() || event.native.get().is_some();
            ensure!(is_recorded, InvalidState, "{event} has no time; it has never been recorded");
            event.synchronize(Deadline::from_timeout(0))?;
        }
        let kinds = marks.each_ref().map(|mark| mark.as_ref().map(|mark| &mark.0));
        let elapsed = match kinds {
            [Some(Kind::Cpu(from)), Some(Kind::Cpu(to))] => to.elapsed_since(from),
            [from, to] => {
                let natives = start.timed_native(from).zip(self.timed_native(to));
                natives.map(|(from, to)| to.elapsed_since(from)).transpose()?
            }
        };
        elapsed.ok_or_else(|| error!(InvalidState, "{self} was recorded again while its time was being read"))
    }

    fn timed_native<'a>(&'a self, latest: Option<&'a Kind>) -> Option<&'a NativeEvent> {
        self.native.get().or(if let Some(Kind::Cuda(point)) = latest { point.event() } else { None })
    }

    /// The `CUevent`, which stays the same for the event's life.
    pub fn native(&self) -> Result<usize> {
        if let Some(native) = self.native.get() {
            return Ok(native.raw().expose_provenance());
        }
        let native = NativeEvent::new(cuda::Context::of(&self.device)?, self.timed)?;
        let latest = self.latest.lock().clone();
        if let Some(mark @ Mark(Kind::Cuda(point))) = &latest {
            if !point.is_submitted() {
                mark.wait(self, Deadline::Never)?;
            }
            point.event().map(|event| native.follow(event)).transpose()?;
        }
        Ok(self.native.get_or_init(|| native).raw().expose_provenance())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an event of {}", self.device)
    }
}
