//! `tutti_task`.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::array::{self, tutti_access};
use super::context::tutti_context;
use super::convert::{self, Growable, output};
use super::object::borrow;
use super::placement::{self, tutti_placement};
use super::scheduler::tutti_scheduler;
use super::status::{bare_guard, guard, tutti_status};
use crate::error::{HostPointer, Result, ensure};
use crate::executor::{self, Call, Deadline, Executor, Spawn};
use crate::scheduler;
use crate::task::{Body, INLINE_ARG_BYTES, Task};
use crate::tsan;

/// A task. 0 is never one. A handle is safe to use however long ago its task ended.
pub type tutti_task = u64;

/// A task's body. Returning anything but 0 fails the task.
pub type tutti_task_fn = Option<unsafe extern "C" fn(arg: *mut c_void, context: *mut tutti_context) -> i32>;

/// Disposes of something that the host gave to the library.
pub type tutti_drop_fn = Option<unsafe extern "C" fn(arg: *mut c_void)>;

/// The task ends only once `tutti_task_complete` has been called for it.
pub const TUTTI_TASK_DEFERRED: u32 = 1;

/// The largest `tutti_task_options.arg_size`.
pub const TUTTI_MAX_ARG_SIZE: u32 = 56;
const _: () = assert!(TUTTI_MAX_ARG_SIZE as usize == INLINE_ARG_BYTES);

/// For `tutti_spawn`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_task_options {
    pub struct_size: u32,
    /// Among ready tasks, higher goes first.
    pub priority: i32,
    /// What messages call the task.
    pub name: *const c_char,
    /// Called with `arg` exactly once if the spawn succeeds, whether the body runs or not, and before any
    /// wait for the task returns.
    pub drop: tutti_drop_fn,
    /// If not NULL, the task goes to a host worker, which gets this pointer.
    pub host_task: *mut c_void,
    /// 0 or `TUTTI_TASK_DEFERRED`.
    pub flags: u32,
    /// If not 0, this many bytes at `arg` are copied into the task, and the body and `drop` get the copy,
    /// aligned for any type. That saves allocating a small argument.
    pub arg_size: u32,
    /// Where the task runs and what it reserves. If no alternative could ever fit, the spawn gives
    /// `TUTTI_INVALID_ARGUMENT`.
    pub placement: *const tutti_placement,
    /// The arrays that it uses. Managed ones add edges, and the body finds them by their index here.
    pub accesses: *const tutti_access,
    pub num_accesses: usize,
}

// SAFETY: pairs of 32-bit integers, and pointers that may be NULL.
unsafe impl Growable for tutti_task_options {
    const NAME: &'static str = "tutti_task_options";
}

pub(super) fn body(body: tutti_task_fn) -> Option<Body> {
    // SAFETY: the two types differ only in what a pointer parameter points to.
    unsafe { std::mem::transmute::<tutti_task_fn, Option<Body>>(body) }
}

#[inline]
unsafe fn arg_bytes<'a>(arg: *const c_void, size: u32) -> Result<&'a [MaybeUninit<u8>]> {
    ensure!(
        size <= TUTTI_MAX_ARG_SIZE,
        InvalidArgument,
        "arg_size is {size}, over the limit of {TUTTI_MAX_ARG_SIZE}; pass a pointer instead"
    );
    unsafe { convert::array(arg.cast(), size as usize, "arg") }
}

#[inline]
unsafe fn spawn_options<'a>(options: &tutti_task_options, arg: *const c_void) -> Result<Spawn<'a>> {
    unsafe {
        Ok(Spawn {
            name: convert::name(options.name)?,
            priority: options.priority,
            drop: options.drop,
            host: HostPointer::new(options.host_task),
            deferred: convert::flags(options.flags, TUTTI_TASK_DEFERRED, tutti_task_options::NAME)? != 0,
            arg_bytes: arg_bytes(arg, options.arg_size)?,
            own_workers: false,
        })
    }
}

/// Spawns a task that calls `body(arg, context)` once all its dependencies have succeeded. If one of them
/// does not, the task is skipped. There is nothing to release afterwards.
///
/// Dependencies may be in any state and belong to any scheduler. A task with no body and no `host_task`
/// is a join point. `options` and `out` may be NULL; `*out` is written before the task can run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_spawn(
    scheduler: *mut tutti_scheduler,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    num_dependencies: usize,
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    bare_guard(|| unsafe {
        let executor = borrow(scheduler)?;
        let dependencies = convert::array(dependencies, num_dependencies, "dependencies")?;
        let accepted = |task: Task| convert::write_optional(out, task.raw());
        if let Some(call) = bare_call(body, arg, options)
            && executor.spawn_quickly::<false>(call, dependencies, accepted)
        {
            return Ok(());
        }
        spawn_in_full(executor, body, arg, dependencies, options, out)
    })
}

/// The call, if that is all that the options describe and they are valid.
#[inline(always)]
unsafe fn bare_call<'a>(
    body: tutti_task_fn,
    arg: *mut c_void,
    options: *const tutti_task_options,
) -> Option<Call<'a>> {
    unsafe {
        let call = Call { body: self::body(body)?, arg, arg_bytes: &[], drop: None };
        if options.is_null() {
            return Some(call);
        }
        let given =
            (options.cast::<u32>().read() as usize == size_of::<tutti_task_options>()).then(|| &*options)?;
        let pointers = given.name.addr() | given.host_task.addr() | given.placement.addr();
        if pointers | given.num_accesses | (given.priority as u32 | given.flags) as usize != 0 {
            return None;
        }
        let arg_bytes = match given.arg_size {
            0 => &[],
            size @ ..=TUTTI_MAX_ARG_SIZE if !arg.is_null() => {
                std::slice::from_raw_parts(arg.cast(), size as usize)
            }
            _ => return None,
        };
        Some(Call { arg_bytes, drop: given.drop, ..call })
    }
}

#[inline(never)]
unsafe fn spawn_in_full(
    executor: &Executor,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: &[u64],
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> Result<()> {
    let _library = tsan::enter();
    unsafe {
        let accepted = |task: Task| convert::write_optional(out, task.raw());
        if crate::trace::is_on()
            && let Some(call) = bare_call(body, arg, options)
            && executor.spawn_quickly::<true>(call, dependencies, accepted)
        {
            return Ok(());
        }
        if options.is_null() {
            return executor.spawn(self::body(body), arg, dependencies, None, accepted);
        }
        let given = convert::options(options)?;
        let options = spawn_options(&given, arg)?;
        if given.placement.is_null() && given.num_accesses == 0 {
            return executor.spawn(self::body(body), arg, dependencies, Some(&options), accepted);
        }
        if let (0, Some(body)) = (given.num_accesses, self::body(body))
            && scheduler::spawn_late(
                executor,
                (body, arg),
                dependencies,
                &options,
                borrow(given.placement)?,
                accepted,
            )?
        {
            return Ok(());
        }
        let accesses = convert::array(given.accesses, given.num_accesses, "accesses")?;
        let mut uses = array::Uses::new();
        if given.placement.is_null()
            && array::managed_uses(accesses, &mut uses).is_some()
            && scheduler::spawn_unplaced(
                executor,
                (self::body(body), arg),
                dependencies,
                &options,
                &uses,
                accepted,
            )?
        {
            return Ok(());
        }
        let accesses = accesses.iter().map(|access| array::access(access)).collect::<Result<_>>()?;
        let request = (placement::snapshot(given.placement)?, accesses);
        scheduler::spawn(executor, (self::body(body), arg), dependencies, &options, request, accepted)
    }
}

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
        executor::edit(Task::checked(task)?, "name", |_, record| name.clone_into(&mut record.name))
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
            slot.set_body(self::body(body));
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
        executor::set_closure(Task::checked(task)?, (self::body(body), drop), arg, arg_bytes(arg, arg_size)?)
    })
}

/// Sets the task's priority. Among ready tasks, higher goes first; the default is 0.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_set_priority(task: tutti_task, priority: i32) -> tutti_status {
    guard(|| {
        executor::edit(Task::checked(task)?, "set the priority of", |_, record| record.priority = priority)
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
    guard(|| executor::expect_completion(Task::checked(task)?))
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
    guard(|| unsafe { scheduler::spawn_task(borrow(scheduler)?, Task::checked(task)?) })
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
/// Inside a body, a wait without a timeout may run the awaited task, and no other, on the caller's stack.
/// Otherwise a spare thread takes the worker's place, or the wait gives `TUTTI_OUT_OF_RESOURCES` if too
/// many have. A wait that is itself part of a cycle gives `TUTTI_DEADLOCK`.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_task_wait(task: tutti_task, timeout_ns: u64) -> tutti_status {
    bare_guard(|| executor::wait(Task::checked(task)?, Deadline::from_timeout(timeout_ns)))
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
