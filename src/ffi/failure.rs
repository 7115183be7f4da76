//! `tutti_failure`: reading what went wrong.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

use super::body::tutti_task;
use super::convert::{self, Growable};
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::status::{LastError, TUTTI_OK, code, guard, tutti_status};
use crate::error::error;
use crate::shield;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::Task;
use crate::text::c_string;
use crate::tsan;

/// How a task ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_failure {
    pub struct_size: u32,
    /// The task's outcome.
    pub status: tutti_status,
    /// The task where the trouble began: this one, unless it was skipped.
    pub root: tutti_task,
    /// What a wait for the task reports. It lasts until the thread's next `tutti_task_get_failure`.
    pub message: *const c_char,
    /// The outcome of `root`.
    pub root_status: tutti_status,
    /// What the body of `root` returned, or 0.
    pub code: i32,
}

// SAFETY: pairs of 32-bit integers, a handle and a pointer that may be NULL.
unsafe impl Growable for tutti_failure {
    const NAME: &'static str = "tutti_failure";
}

#[derive(Default)]
struct LentMessage(RefCell<CString>);

per_thread!(LentMessage);

/// Describes how a task ended. If it succeeded, all is 0 and the message is empty. Once its scheduler's
/// failures have been cleared only `status` is left. `TUTTI_INVALID_STATE` if it has not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_failure(task: tutti_task, out: *mut tutti_failure) -> tutti_status {
    guard(|| unsafe {
        let task = Task::checked(task)?;
        let error = task.outcome().ok_or_else(|| error!(InvalidState, "{task} has not ended"))?.err();
        task.acquire_key();
        let cause = error.as_ref().and_then(|error| error.cause());
        let message = c_string(error.as_ref().map(|error| error.message()).unwrap_or_default());
        let failure = tutti_failure {
            struct_size: 0,
            status: error.as_ref().map_or(TUTTI_OK, |error| code(error.status())),
            root: cause.map_or(0, |cause| cause.task),
            message: message.as_ptr(),
            root_status: cause.map_or(TUTTI_OK, |cause| code(cause.status)),
            code: cause.map_or(0, |cause| cause.code),
        };
        convert::write_growable(out, failure)?;
        LentMessage::get().0.replace(message);
        Ok(())
    })
}

/// Lists the tasks that failed, were cancelled or were deadlocked themselves, rather than skipped, in the
/// order they ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_failures(
    scheduler: *const tutti_scheduler,
    out: *mut tutti_task,
    capacity: usize,
    out_count: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        let tasks: Vec<_> = borrow(scheduler)?.failures.roots().into_iter().map(Task::raw).collect();
        convert::write_array(&tasks, out, capacity, out_count)
    })
}

/// Frees the codes, messages and payloads of the scheduler's failures, and marks them reported. The tasks
/// keep their outcomes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_clear_failures(scheduler: *mut tutti_scheduler) -> tutti_status {
    guard(|| unsafe { borrow(scheduler).map(|executor| executor.failures.clear(false)) })
}

/// Looks at a failure's payload, for `tutti_visit_failure_payload`.
pub type tutti_visit_fn = Option<unsafe extern "C" fn(payload: *mut c_void, arg: *mut c_void)>;

/// For language bindings: if the calling thread's last error was a task's outcome, and its root cause has
/// a payload with this tag, calls `visit(payload, arg)`. The payload stays alive during that call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_visit_failure_payload(
    tag: u64,
    visit: tutti_visit_fn,
    arg: *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        let visit = visit.ok_or_else(|| error!(InvalidArgument, "`visit` is NULL"))?;
        let cause = LastError::get().0.borrow().as_ref().and_then(|(error, _)| error.cause().cloned());
        if let Some(payload) =
            cause.and_then(|cause| cause.payload.lock().clone()).filter(|payload| payload.tag == tag)
        {
            tsan::call_host(|| shield::call(visit, (payload.pointer.get(), arg)));
        }
        Ok(())
    })
}
