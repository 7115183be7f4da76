//! Polling: what a layer over another library, such as MPI, needs to make tasks of its requests.

use std::ffi::{c_char, c_void};
use std::task::Poll;

use super::body::tutti_context;
use super::body::tutti_task;
use super::context::own;
use super::convert;
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::status::{self, TUTTI_CANCELLED, TUTTI_OK, TUTTI_TIMEOUT, guard, guard_unrecorded, tutti_status};
use crate::error::{Error, HostPointer, Result, Status, error};
use crate::shield;
use crate::task::Probe;

/// Asks, without blocking, whether some work elsewhere is over. `TUTTI_TIMEOUT` means not yet. After any other
/// answer it is not called again, so it may free `arg`. `TUTTI_CANCELLED` cancels the task, and any other error
/// fails it, both with the message in `tutti_last_error`. It is called on any thread, one call at a time.
///
/// `give_up` is 1 when the scheduler is being destroyed and has had nothing else to do for a while. Stop the
/// work then, if it can be stopped: the scheduler waits for the answer regardless.
pub type tutti_poll_fn = Option<unsafe extern "C" fn(arg: *mut c_void, give_up: i32) -> tutti_status>;

fn probe(poll: tutti_poll_fn, arg: *mut c_void) -> Result<Probe> {
    let (poll, arg) = (poll.ok_or_else(|| error!(InvalidArgument, "`poll` is NULL"))?, HostPointer::new(arg));
    Ok(Box::new(move |give_up| {
        let call = || unsafe { shield::call(poll, (arg.get(), i32::from(give_up))) };
        status::call_host(call, |answer, cause| match answer {
            TUTTI_TIMEOUT => Poll::Pending,
            TUTTI_OK => Poll::Ready(Ok(())),
            _ => Poll::Ready(Err(explain(answer, cause))),
        })
    }))
}

#[cold]
fn explain(answer: tutti_status, cause: Option<&Error>) -> Error {
    let message = cause.map_or_else(|| format!("its poll function returned {answer}"), Error::message);
    Error::new(if answer == TUTTI_CANCELLED { Status::Cancelled } else { Status::TaskFailed }, message)
}

/// Starts a task that stands for work under way elsewhere, and ends as `poll(arg, give_up)` answers. The first
/// call is made at once; then the workers call it between tasks, and one that is idle calls it all the time.
///
/// The task counts as running, so it cannot be cancelled. `name` and `out` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_spawn_poll(
    scheduler: *mut tutti_scheduler,
    poll: tutti_poll_fn,
    arg: *mut c_void,
    name: *const c_char,
    out: *mut tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_spawn_poll", || unsafe {
        let name = String::from_utf8_lossy(convert::name(name)?);
        borrow(scheduler)?
            .spawn_poll(&name, probe(poll, arg)?, |task| convert::write_optional(out, task.raw()))
    })
}

/// When the body has returned, whatever it returns, the task is polled as in `tutti_spawn_poll` before it ends
/// or continues. Meanwhile it keeps its `arg`, memory and arrays, but no thread and no VCUs. A body may call
/// this many times; the task then waits for all the answers.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_context_poll(
    context: *mut tutti_context,
    poll: tutti_poll_fn,
    arg: *mut c_void,
) -> tutti_status {
    guard(|| {
        own(context)?.refuse_if_replayed("tutti_context_poll")?.poll(probe(poll, arg)?);
        Ok(())
    })
}

/// For poll functions, and layers over this API: makes `message` the calling thread's `tutti_last_error`, and
/// returns `status`. If that is not one of the error statuses, gives `TUTTI_INVALID_ARGUMENT` instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_set_last_error(status: tutti_status, message: *const c_char) -> tutti_status {
    guard(|| unsafe {
        let known = status::from_code(status)
            .ok_or_else(|| error!(InvalidArgument, "{status} is not an error status"))?;
        let message = convert::text(message).ok_or_else(|| error!(InvalidArgument, "`message` is NULL"))?;
        Err(Error::new(known, message))
    })
}
