//! Tasks that are set up step by step, and what can be done with any task.

use std::ffi::{c_char, c_void};

use super::body::{to_body, tutti_drop_fn, tutti_task, tutti_task_fn};
use super::convert::{self, output};
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::spawn::arg_bytes;
use super::status::{bare_guard, guard, guard_unrecorded, tutti_status};
use crate::error::{HostPointer, ensure};
use crate::executor::{self, Deadline};
use crate::graph;
use crate::place;
use crate::task::Task;

/// Creates a task to be set up step by step. Others can depend on it at once. Release it when done with it.
///
/// The setters, `tutti_task_defer`, `tutti_task_add_array` and `tutti_task_queue_dependency` give
/// `TUTTI_INVALID_STATE` once it is spawned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_create(out: *mut tutti_task) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(executor::create()?.raw());
        Ok(())
    })
}

/// Sets what messages call the task. NULL removes the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_set_name(task: tutti_task, name: *const c_char) -> tutti_status {
    guard(|| unsafe {
        let name = convert::name(name)?;
        executor::edit(Task::checked(task)?, "name", |_, record| record.set_name(name))
    })
}

/// Sets the task's body and its argument.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_set_body(
    task: tutti_task,
    body: tutti_task_fn,
    arg: *mut c_void,
) -> tutti_status {
    guard(|| {
        executor::edit(Task::checked(task)?, "set the body of", |slot, _| {
            slot.set_body(to_body(body));
            slot.set_arg(arg);
        })
    })
}

/// Has `drop` called once with the task's argument when the task ends, even if it is never spawned.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_set_drop(task: tutti_task, drop: tutti_drop_fn) -> tutti_status {
    guard(|| executor::set_drop(Task::checked(task)?, drop))
}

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
        executor::set_closure(Task::checked(task)?, (to_body(body), drop), arg, arg_bytes(arg, arg_size)?)
    })
}

/// Sets the task's priority. Among ready tasks, higher goes first; the default is 0. Any other also reaches
/// the task's unfinished dependencies.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_set_priority(task: tutti_task, priority: i32) -> tutti_status {
    guard(|| {
        executor::edit(Task::checked(task)?, "set the priority of", |slot, _| {
            slot.set_kind(slot.set_priority(priority, slot.kind()))
        })
    })
}

/// Sends the task to a host worker, which gets `host_task`. NULL undoes that.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_set_host(task: tutti_task, host_task: *mut c_void) -> tutti_status {
    let host = HostPointer::new(host_task);
    guard(|| executor::edit(Task::checked(task)?, "set the host pointer of", |_, record| record.host = host))
}

/// Makes the task end only once `tutti_task_complete` has been called for it.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_defer(task: tutti_task) -> tutti_status {
    guard(|| executor::defer(Task::checked(task)?))
}

/// Makes `task` wait for `dependency`, from when it is spawned. Duplicates are harmless.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_queue_dependency(task: tutti_task, dependency: tutti_task) -> tutti_status {
    guard(|| executor::queue_dependency(Task::checked(task)?, Task::checked(dependency)?))
}

/// Spawns a task from `tutti_task_create` or a task space. `TUTTI_INVALID_STATE` the second time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_spawn_task(
    scheduler: *mut tutti_scheduler,
    task: tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_scheduler_spawn_task", || unsafe {
        place::spawn_created(borrow(scheduler)?, Task::checked(task)?, None)
    })
}

/// Lets go of a task from `tutti_task_create`. A spawned task goes on; one that was never spawned ends as
/// cancelled and fails its dependents. The handle can still be waited for and depended on.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_release(task: tutti_task) -> tutti_status {
    guard(|| executor::release(Task::checked(task)?))
}

/// Waits for a task and gives its outcome: `TUTTI_OK`, `TUTTI_TASK_FAILED`, `TUTTI_DEPENDENCY_FAILED`,
/// `TUTTI_CANCELLED` or `TUTTI_DEADLOCK`. After that the library no longer touches the task's `arg`.
///
/// Inside a body, a wait without a timeout may run the awaited task on the caller's stack. Otherwise a spare thread takes
/// the worker's place. Only if too many have, or in a recursion through join points, may it also run tasks that the awaited
/// one depends on. With too many, a wait for a task that has not started, is itself asleep or awaits a stream's callback
/// gives `TUTTI_OUT_OF_RESOURCES`. A wait that is part of a cycle gives `TUTTI_DEADLOCK`.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_wait(task: tutti_task, timeout_ns: u64) -> tutti_status {
    bare_guard(|| {
        graph::refuse("tutti_task_wait")?;
        executor::wait(Task::checked(task)?, Deadline::from_timeout(timeout_ns))
    })
}

/// Makes a join point that succeeds once these tasks have ended, however they did. A task that depends on it runs
/// whatever their outcomes, as one that cleans up must. It belongs to no scheduler, and there is nothing to release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_when_ended(
    tasks: *const tutti_task,
    num_tasks: usize,
    out: *mut tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_task_when_ended", || unsafe {
        ensure!(!out.is_null(), InvalidArgument, "`out` is NULL");
        // It may be one of the tasks.
        out.write(executor::spawn_forgiving_join("", convert::array(tasks, num_tasks, "tasks")?)?.raw());
        Ok(())
    })
}

/// Ends a task that is not running, at once, as `TUTTI_CANCELLED`. Its dependents end the same way.
///
/// `TUTTI_INVALID_STATE` if it is running or has ended otherwise; nothing changes then.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_cancel(task: tutti_task) -> tutti_status {
    guard(|| executor::cancel(Task::checked(task)?))
}

/// Completes a deferred task, from any thread, before or after its body has returned. A `code` other
/// than 0 fails it, and `reason`, which may be NULL, then goes into the message.
///
/// `TUTTI_INVALID_STATE` if the task was not deferred, has been completed, or has ended some other way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_complete(
    task: tutti_task,
    code: i32,
    reason: *const c_char,
) -> tutti_status {
    guard(|| unsafe { executor::complete(Task::checked(task)?, code, convert::text(reason).as_deref()) })
}

/// Copies as much of the task's name as fits in `capacity` bytes with a terminating zero, and writes its
/// whole length to `out_length` unless that is NULL. The name of a released task that succeeded is gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_name(
    task: tutti_task,
    out: *mut c_char,
    capacity: usize,
    out_length: *mut usize,
) -> tutti_status {
    guard(|| unsafe { convert::write_string(&Task::checked(task)?.name(), out, capacity, out_length) })
}
