//! The commands of a `tutti_command_buffer` that the host's functions build: branches, loops and captures.

use std::ffi::c_void;

use super::command_buffer::{tutti_command_buffer, tutti_execution_scope};
use super::convert;
use super::memory::tutti_memory;
use super::object::borrow;
use super::shared;
use super::status::{self, TUTTI_OK, guard, tutti_status};
use super::stream::tutti_stream;
use crate::command::Control;
use crate::error::{Error, Result, ensure, error};
use crate::shield;
use crate::tsan;

/// Records a branch, a loop's body or its condition in `buffer`, a nested buffer that is lent for the call.
/// Its scopes are its own, and the part ends when all its commands have.
///
/// Anything but `TUTTI_OK` refuses the whole command. If it is the status of the builder's last failing call,
/// the caller gets that status and message.
pub type tutti_builder_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, buffer: *mut tutti_command_buffer) -> tutti_status>;

/// A builder and its argument. The builders of a command are called once each, in their order, before the
/// call that records it returns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_builder {
    pub function: tutti_builder_fn,
    pub arg: *mut c_void,
}

/// Enqueues the work to capture on `stream`. It returns what a builder does.
pub type tutti_enqueue_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, stream: *mut tutti_stream) -> tutti_status>;

/// Calls the host, and turns the status that it returns back into an error.
pub(super) fn call_host(call: impl FnOnce() -> tutti_status) -> Result<()> {
    status::call_host(
        || tsan::call_host(call),
        |status, cause| match cause {
            _ if status == TUTTI_OK => Ok(()),
            Some(cause) => Err(Error::new(cause.status(), cause.message())),
            None => Err(error!(InvalidArgument, "it returned {status}")),
        },
    )
}

unsafe fn conditional(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    control: Control,
    (memory, offset): (*const tutti_memory, usize),
    builders: &[tutti_builder],
) -> Result<()> {
    unsafe {
        let (buffer, memory) = (borrow(buffer)?.clone(), borrow(memory)?.clone());
        ensure!(
            builders.iter().all(|builder| builder.function.is_some()),
            InvalidArgument,
            "a builder of {} is NULL",
            control.name()
        );
        buffer.conditional(scope, control, (memory, offset), |index, part| {
            let tutti_builder { function, arg } = builders[index];
            call_host(|| {
                function.map_or(TUTTI_OK, |function| shield::call(function, (arg, shared::lend(part))))
            })
        })
    }
}

/// Records a branch that runs if the byte at `offset` in `predicate` is not 0.
///
/// In every branch and loop, the value is in the device's own memory or pinned, and is read during the run,
/// after the scope's earlier commands. Its later commands wait for that first read, but not for the bodies
/// unless a barrier follows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_if(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    predicate: *const tutti_memory,
    offset: usize,
    then_branch: tutti_builder,
) -> tutti_status {
    guard(|| unsafe { conditional(buffer, scope, Control::If, (predicate, offset), &[then_branch]) })
}

/// Records two branches. The first runs if the byte at `offset` in `predicate` is not 0, and otherwise the
/// second.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_if_else(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    predicate: *const tutti_memory,
    offset: usize,
    then_branch: tutti_builder,
    else_branch: tutti_builder,
) -> tutti_status {
    guard(|| unsafe {
        conditional(buffer, scope, Control::IfElse, (predicate, offset), &[then_branch, else_branch])
    })
}

/// Records branches, of which the `int32_t` at `offset` in `index` chooses one. An index that is out of range,
/// on either side, chooses the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_case(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    index: *const tutti_memory,
    offset: usize,
    branches: *const tutti_builder,
    num_branches: usize,
) -> tutti_status {
    guard(|| unsafe {
        let branches = convert::array(branches, num_branches, "branches")?;
        conditional(buffer, scope, Control::Case(num_branches), (index, offset), branches)
    })
}

/// Records a loop that runs `body` `iterations` times, or never if that is not positive. It counts in the
/// `int32_t` at `offset` in `counter`, which the body sees go from 1 to `iterations`, and which ends one higher.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_for(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    iterations: i32,
    counter: *mut tutti_memory,
    offset: usize,
    body: tutti_builder,
) -> tutti_status {
    guard(|| unsafe { conditional(buffer, scope, Control::For(iterations), (counter, offset), &[body]) })
}

/// Records a loop that runs `condition` and then, for as long as the byte at `offset` in `predicate` is not 0,
/// `body` and `condition` again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_while(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    predicate: *const tutti_memory,
    offset: usize,
    condition: tutti_builder,
    body: tutti_builder,
) -> tutti_status {
    guard(|| unsafe { conditional(buffer, scope, Control::While, (predicate, offset), &[condition, body]) })
}

/// Calls `function`, and records as one command the launches, copies and fills that `stream` is given
/// meanwhile, in their order. None of them runs now, and the stream refuses waits, events, callbacks and
/// command buffers. In an update, a capture may hold different work.
///
/// On a GPU this takes the stream's native handle, and what the host launches on that is recorded too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_command_buffer_capture(
    buffer: *mut tutti_command_buffer,
    scope: tutti_execution_scope,
    stream: *mut tutti_stream,
    function: tutti_enqueue_fn,
    arg: *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        let (buffer, captured) = (borrow(buffer)?.clone(), borrow(stream)?.clone());
        let function = function.ok_or_else(|| error!(InvalidArgument, "the function to capture is NULL"))?;
        buffer.capture(scope, &captured, || call_host(|| shield::call(function, (arg, stream))))
    })
}
