//! The spawn that most tasks take: a body, a few dependencies that have not failed, and no record.
//!
//! It does what [`Executor::spawn`] does, with no allocation, no count of references and no batch.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::batch::Batch;
use super::local::Local;
use super::{Executor, observe};
use crate::error::Cause;
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{self, Body, DropFn, INLINE_EDGES, Kind, Phase, Seen, Task};

/// A body and its argument.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub body: Body,
    pub arg: *mut c_void,
    /// If not empty, the argument is a copy of these bytes.
    pub arg_bytes: &'a [MaybeUninit<u8>],
    pub drop: Option<DropFn>,
}

impl Executor {
    /// False, with nothing changed, if the task needs the full spawn or would be refused, or if
    /// tracing is on and `TRACES` is not. Two copies keep all but that test out of the usual one.
    #[inline(always)]
    pub fn spawn_quickly<const TRACES: bool>(
        &self,
        call: Call,
        dependencies: &[u64],
        accepted: impl FnOnce(Task),
    ) -> bool {
        let local = Local::get();
        if dependencies.len() > INLINE_EDGES || self.hosted || !TRACES && crate::trace::is_on() {
            return false;
        }
        let (mut unfinished, mut count) = ([Task::from_raw(0); INLINE_EDGES], 0);
        for &raw in dependencies {
            match Task::glance(raw) {
                Seen::Unfinished => {
                    (unfinished[count % INLINE_EDGES], count) = (Task::from_raw(raw), count + 1)
                }
                Seen::Succeeded => {}
                Seen::Ended | Seen::NeverIssued => return false,
            }
        }
        // SAFETY: the seat's last use comes before anything that could give it up.
        let Some(seat) = (unsafe { local.usual_seat(self.id) }) else { return false };
        let Ok(task) = local.slots.take() else { return false };
        let slot = task.slot();
        if self.count_in(seat).is_err() {
            local.slots.put(task);
            return false;
        }

        slot.set_body(Some(call.body));
        if call.arg_bytes.is_empty() {
            slot.set_arg(call.arg)
        } else {
            slot.copy_arg(call.arg_bytes)
        }
        if call.drop.is_some() {
            slot.set_drop(call.drop);
        }
        let kind = Kind::new(self.id, if call.drop.is_some() { Kind::DROPS } else { 0 });
        slot.set_kind(if TRACES { observe::spawned(task, kind, false, &[], dependencies) } else { kind });
        slot.gate.start(task.generation(), Phase::Waiting, count as u32);
        slot.links.open();
        accepted(task);
        if count == 0 {
            seat.push(task);
        } else {
            task::link_slot(task, &unfinished[..count.min(INLINE_EDGES)], &mut |index, cause| {
                fire_late(local, index, cause)
            });
        }
        true
    }
}

/// A dependency has ended since it was looked at.
#[cold]
fn fire_late(local: &Local, index: u32, cause: Option<Arc<Cause>>) {
    let mut batch = Batch::new(local, None);
    batch.fire(index, cause.as_ref());
    batch.finish();
}
