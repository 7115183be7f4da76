//! A task's body together with an argument that the task owns.

use std::ffi::c_void;

use super::status::{guard, tutti_status};
use super::task::{self, tutti_drop_fn, tutti_task, tutti_task_fn, tutti_task_options};
use crate::error::ensure;
use crate::executor;
use crate::task::{Kind, Task};

/// Sets the task's body, argument and drop function in one step, so that a cancellation finds all or none.
/// `arg_size` and `drop` are as in `tutti_task_options`.
///
/// `TUTTI_INVALID_STATE` if the task already has a body or a drop function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_set_closure(
    task: tutti_task,
    body: tutti_task_fn,
    arg: *mut c_void,
    arg_size: u32,
    drop: tutti_drop_fn,
) -> tutti_status {
    guard(|| unsafe {
        let task = Task::checked(task)?;
        let struct_size = size_of::<tutti_task_options>() as u32;
        let options = tutti_task_options { struct_size, arg_size, ..std::mem::zeroed() };
        let bytes = task::spawn_options(&options, arg)?.arg_bytes;
        let was_free = executor::edit(task, "set the body of", |slot, _| {
            if slot.body().is_some() || slot.kind().has(Kind::DROPS) {
                return false;
            }
            slot.set_body(task::body(body));
            if bytes.is_empty() {
                slot.set_arg(arg)
            } else {
                slot.copy_arg(bytes)
            }
            if drop.is_some() {
                slot.set_drop(drop);
                slot.set_kind(slot.kind().with(Kind::DROPS));
            }
            true
        })?;
        ensure!(was_free, InvalidState, "cannot set the body of {task}: it has a body or a drop function");
        Ok(())
    })
}
