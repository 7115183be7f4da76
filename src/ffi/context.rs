//! `tutti_context`.

use std::ffi::{c_char, c_void};

use super::body::{to_body, tutti_context, tutti_drop_fn, tutti_task, tutti_task_fn};
use super::convert::{self, output};
use super::scheduler::tutti_scheduler;
use super::status::{guard, tutti_status};
use crate::error::{HostPointer, Payload, Result, ensure, error};
use crate::executor::Context;

#[inline(always)]
pub(super) unsafe fn shared<'a>(context: *const tutti_context) -> Result<&'a Context> {
    ensure!(!context.is_null(), InvalidArgument, "the context is NULL");
    unsafe { Context::of_any_thread(context.cast()) }
}

pub(super) fn own<'a>(context: *mut tutti_context) -> Result<&'a Context> {
    ensure!(!context.is_null(), InvalidArgument, "the context is NULL");
    Context::of_this_thread(context.cast())
}

/// The task that is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_get_task(
    context: *const tutti_context,
    out: *mut tutti_task,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared(context)?.disclose_task().raw());
        Ok(())
    })
}

/// The scheduler that runs the task. It is lent for as long as the host has not destroyed it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_get_scheduler(
    context: *const tutti_context,
    out: *mut *mut tutti_scheduler,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared(context)?.scheduler().get().cast());
        Ok(())
    })
}

/// How many times the task has been continued: 0 in its first body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_get_instance(
    context: *const tutti_context,
    out: *mut u32,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared(context)?.instance());
        Ok(())
    })
}

/// If the body now returns 0 the task does not end, but runs `body` with the same argument once
/// `dependencies` have succeeded. No thread is held meanwhile. A NULL `body` means the same one again.
///
/// With no dependency left to wait for, the task goes behind other ready tasks. Once for each body.
/// `TUTTI_INVALID_STATE` the second time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_continue_after(
    context: *mut tutti_context,
    body: tutti_task_fn,
    dependencies: *const tutti_task,
    num_dependencies: usize,
) -> tutti_status {
    guard(|| unsafe {
        own(context)?
            .refuse_if_replayed("tutti_context_continue_after")?
            .continue_after(to_body(body), convert::array(dependencies, num_dependencies, "dependencies")?)
    })
}

/// If the body returns 0 the task does not end until `tutti_task_complete` has been called for it. Call
/// this before starting the work that will complete it.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_context_defer(context: *mut tutti_context) -> tutti_status {
    guard(|| own(context)?.refuse_if_replayed("tutti_context_defer").map(Context::defer))
}

/// Sets the text that the task's message will have if the body returns anything but 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_set_failure_reason(
    context: *mut tutti_context,
    reason: *const c_char,
) -> tutti_status {
    guard(|| unsafe {
        let reason = convert::text(reason).ok_or_else(|| error!(InvalidArgument, "`reason` is NULL"))?;
        own(context).map(|context| context.set_reason(reason.into_owned()))
    })
}

/// For language bindings: keeps an object, such as an exception, with the failure if the body returns
/// anything but 0. `tag` says what it is; see `tutti_visit_failure_payload`. `drop`, which may be NULL,
/// is called once the object is not needed: at the latest when the scheduler's failures are cleared.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_context_set_failure_payload(
    context: *mut tutti_context,
    tag: u64,
    payload: *mut c_void,
    drop: tutti_drop_fn,
) -> tutti_status {
    guard(|| {
        own(context)
            .map(|context| context.set_payload(Payload { tag, pointer: HostPointer::new(payload), drop }))
    })
}
