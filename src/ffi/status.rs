//! Statuses, the last error, and the guard around every export.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result, Status};
use crate::executor::Executor;
use crate::graph;
use crate::sys::thread::{PerThread, per_thread};
use crate::text::c_string;
use crate::tsan;

/// What every call that can fail returns. Anything but `TUTTI_OK` leaves a message for `tutti_last_error`.
pub type tutti_status = i32;

/// The call did what was asked.
pub const TUTTI_OK: tutti_status = 0;
/// An argument is NULL, out of range or inconsistent. Fix it.
pub const TUTTI_INVALID_ARGUMENT: tutti_status = 1;
/// A handle or pointer is not one that the library gave to this process.
pub const TUTTI_INVALID_HANDLE: tutti_status = 2;
/// The object is not in a state that allows the call.
pub const TUTTI_INVALID_STATE: tutti_status = 3;
/// A wait ran out of time and may be repeated. The message names what is missing.
pub const TUTTI_TIMEOUT: tutti_status = 4;
/// The task's own work failed.
pub const TUTTI_TASK_FAILED: tutti_status = 5;
/// The task was skipped. The message names the task that first failed.
pub const TUTTI_DEPENDENCY_FAILED: tutti_status = 6;
/// The task, or one that it depends on, was cancelled; or what was waited for will never come.
pub const TUTTI_CANCELLED: tutti_status = 7;
/// Tasks wait for one another. The message names the cycle.
pub const TUTTI_DEADLOCK: tutti_status = 8;
/// Memory, threads or a limit ran out. The call may succeed later.
pub const TUTTI_OUT_OF_RESOURCES: tutti_status = 9;
/// A fault in the library. Please report it with its message.
pub const TUTTI_INTERNAL_ERROR: tutti_status = 10;
/// This machine, driver or device cannot do that. The message says what is missing.
pub const TUTTI_UNSUPPORTED: tutti_status = 11;
/// A device or its driver failed. The message has the driver's error.
pub const TUTTI_DEVICE_ERROR: tutti_status = 12;
/// A kernel does not compile. The message has the compiler's own.
pub const TUTTI_COMPILE_FAILED: tutti_status = 13;

/// A timeout that never expires.
#[allow(dead_code, reason = "it is for the header")]
pub const TUTTI_FOREVER: u64 = u64::MAX;

/// Pairs each `Status` with its constant, for the three ways to look one up.
macro_rules! statuses {
    ($($status:ident => $code:ident,)*) => {
        pub(super) fn code(status: Status) -> tutti_status {
            match status { $(Status::$status => $code,)* }
        }

        pub(super) fn from_code(code: tutti_status) -> Option<Status> {
            match code { $($code => Some(Status::$status),)* _ => None }
        }

        /// With a terminating zero.
        fn name(code: tutti_status) -> &'static str {
            match code {
                TUTTI_OK => "TUTTI_OK\0",
                $($code => concat!(stringify!($code), "\0"),)*
                _ => "unknown status\0",
            }
        }
    };
}

statuses! {
    InvalidArgument => TUTTI_INVALID_ARGUMENT,
    InvalidHandle => TUTTI_INVALID_HANDLE,
    InvalidState => TUTTI_INVALID_STATE,
    Timeout => TUTTI_TIMEOUT,
    TaskFailed => TUTTI_TASK_FAILED,
    DependencyFailed => TUTTI_DEPENDENCY_FAILED,
    Cancelled => TUTTI_CANCELLED,
    Deadlock => TUTTI_DEADLOCK,
    OutOfResources => TUTTI_OUT_OF_RESOURCES,
    Internal => TUTTI_INTERNAL_ERROR,
    Unsupported => TUTTI_UNSUPPORTED,
    DeviceError => TUTTI_DEVICE_ERROR,
    CompileFailed => TUTTI_COMPILE_FAILED,
}

/// The calling thread's last error, and its message once that has been asked for.
#[derive(Default)]
pub(super) struct LastError(pub(super) RefCell<Option<(Error, OnceCell<CString>)>>);

per_thread!(LastError);

/// Runs the inside of an export: turns its error, or a panic, into a status.
#[inline(always)]
pub(super) fn guard(call: impl FnOnce() -> Result<()>) -> tutti_status {
    let _library = tsan::enter();
    bare_guard(call)
}

/// [`guard`] for an export that waits or starts work, which a graph could not replay.
#[inline(always)]
pub(super) fn guard_unrecorded(name: &str, call: impl FnOnce() -> Result<()>) -> tutti_status {
    guard(|| graph::refuse(name).and_then(|()| call()))
}

/// [`guard`] for the exports that plain tasks use. Their slow paths see to [`tsan::enter`].
#[inline(always)]
pub(super) fn bare_guard(call: impl FnOnce() -> Result<()>) -> tutti_status {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => TUTTI_OK,
        Ok(Err(error)) => report(error),
        Err(panic) => report_panic(&*panic),
    }
}

/// Calls a function of the host's that returns a status. `interpret` gets that, and the error of that status which
/// the function left as its thread's last, if it did.
pub(super) fn call_host<T>(
    call: impl FnOnce() -> tutti_status,
    interpret: impl FnOnce(tutti_status, Option<&Error>) -> T,
) -> T {
    // Set aside, so that an older error is not taken for the cause. Its message stays where it is.
    let earlier = LastError::get().0.take();
    let status = call();
    let mut last = LastError::get().0.borrow_mut();
    let verdict = interpret(
        status,
        last.as_ref().map(|(error, _)| error).filter(|error| code(error.status()) == status),
    );
    if last.is_none() {
        *last = earlier;
    }
    verdict
}

#[cold]
fn report(error: Error) -> tutti_status {
    let _library = tsan::enter();
    let status = code(error.status());
    drop(LastError::get().0.replace(Some((error, OnceCell::new()))));
    status
}

#[cold]
fn report_panic(panic: &(dyn Any + Send)) -> tutti_status {
    Executor::of_this_thread().iter().for_each(|executor| executor.note_panic(panic));
    report(Error::from_panic(panic))
}

/// The message of the calling thread's last failing call, in UTF-8; empty if there was none. Never NULL.
///
/// It lasts until that thread's next failing call. A timeout's message describes the tasks as they are
/// when it is first read.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_last_error() -> *const c_char {
    let _library = tsan::enter();
    let read = || {
        let last = LastError::get().0.borrow();
        last.as_ref().map_or(c"".as_ptr(), |(error, message)| {
            message.get_or_init(|| c_string(error.message())).as_ptr()
        })
    };
    catch_unwind(read).unwrap_or(c"internal error in Tutti while describing an error".as_ptr())
}

/// The name of a status, such as "TUTTI_TIMEOUT". It is never NULL, and lasts as long as the process.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_status_name(status: tutti_status) -> *const c_char {
    name(status).as_ptr().cast()
}
