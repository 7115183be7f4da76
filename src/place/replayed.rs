//! What a body finds when a graph calls it inside another task, and what a graph asks of placements.

use std::sync::OnceLock;

use super::node::Node;
use super::placement::Placement;
use super::query::device;
use super::requirement::Amounts;
use crate::array::{Location, Uses};
use crate::device::{Device, Stream};
use crate::error::{Result, ensure, error};
use crate::executor::{Context, Executor, Failed, Local, call_replayed};
use crate::sync::Arc;
use crate::task::{Body, Task};

/// One call of a recorded task's body. The running task holds its arrays and its device for it.
pub struct Replayed<'a> {
    pub uses: &'a Uses,
    /// One that is being captured, or else a stream of the CPU once the body has asked for it.
    pub stream: &'a OnceLock<Arc<Stream>>,
}

impl Replayed<'_> {
    /// # Safety
    /// The host gave `body` for `arg`, and `task` is running on this thread.
    #[inline(always)]
    pub unsafe fn call(
        &self,
        local: &Local,
        task: Task,
        (body, arg): (Body, *mut std::ffi::c_void),
    ) -> std::result::Result<(), Box<Failed>> {
        // SAFETY: the caller's contract.
        unsafe { call_replayed(local, task, (body, arg), std::ptr::from_ref(self).cast()) }
    }

    #[inline(always)]
    pub(super) fn of(context: &Context) -> Option<&Replayed<'_>> {
        // SAFETY: only `call` gives a context this pointer, and it outlasts the body.
        unsafe { context.replayed().cast::<Replayed>().as_ref() }
    }

    #[inline(always)]
    pub(super) fn locate(&self, index: usize) -> Result<Location<'_>> {
        self.uses.locate(index).ok_or_else(|| {
            error!(
                InvalidArgument,
                "the recorded task has no managed array at index {index}; its arrays count from 0, in the order given"
            )
        })
    }

    pub(super) fn stream(&self, task: Task, slot: u32) -> Result<Arc<Stream>> {
        ensure!(slot == 0, InvalidArgument, "the recorded task has 1 device, so none in slot {slot}");
        if let Some(stream) = self.stream.get() {
            return Ok(stream.clone());
        }
        let stream = Stream::new(Device::cpu(), &Executor::of_task(task)?)?;
        Ok(self.stream.get_or_init(|| stream).clone())
    }
}

/// Looks at the arrays of a running task that has some or a placement, under its node's lock.
pub fn with_uses<T>(task: Task, look: impl FnOnce(&Uses) -> T) -> T {
    look(&Node::of_slot(task).uses)
}

impl Placement {
    /// The devices that would do for a task on `executor`. None if it may have several.
    pub fn single_devices(&self, executor: &Executor) -> Option<Vec<(Arc<Device>, Amounts)>> {
        let (choices, _) = self.choices(executor);
        let candidates = choices.alternatives.iter().flat_map(|slots| slots[0].candidates.clone());
        let sites =
            candidates.map(|at| &choices.candidates[at as usize]).map(|it| (it.device.clone(), it.amounts));
        choices.alternatives.iter().all(|slots| slots.len() == 1).then(|| sites.collect())
    }
}

/// One of the devices of a running body.
pub fn device_in_body(context: &Context, slot: u32) -> Result<Arc<Device>> {
    match Replayed::of(context).filter(|replayed| replayed.stream.get().is_some()) {
        Some(replayed) => Ok(replayed.stream(context.task(), slot)?.device().clone()),
        None => device(context.task(), slot),
    }
}
