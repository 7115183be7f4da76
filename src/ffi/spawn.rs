//! `tutti_spawn`.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::array::{self, tutti_access};
use super::body::{to_body, tutti_drop_fn, tutti_task, tutti_task_fn};
use super::convert::{self, Growable};
use super::object::{Opaque, borrow};
use super::placement::tutti_placement;
use super::scheduler::tutti_scheduler;
use super::status::{TUTTI_OK, bare_guard, guard, tutti_status};
use crate::array::AsAccess;
use crate::error::{HostPointer, Result, ensure};
use crate::executor::Spawn;
use crate::place::{self, Placement};
use crate::sync::{Arc, MutexGuard};
use crate::task::{INLINE_ARG_BYTES, Task, check_dependencies, expect_bytes};
use crate::{graph, tsan};

/// The task ends only once `tutti_task_complete` has been called for it.
pub const TUTTI_TASK_DEFERRED: u32 = 1;

/// The body only enqueues work on its stream, and the same work each time that its arrays are in the same place. A graph
/// may then capture that work instead of calling the body in each round. Outside a recording it changes nothing.
pub const TUTTI_TASK_CAPTURABLE: u32 = 2;

/// The largest `tutti_task_options.arg_size`.
pub const TUTTI_MAX_ARG_SIZE: u32 = 56;
const _: () = assert!(TUTTI_MAX_ARG_SIZE as usize == INLINE_ARG_BYTES);

/// For `tutti_spawn`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_task_options {
    pub struct_size: u32,
    /// Among ready tasks, higher goes first. Unless it is 0, unfinished dependencies are raised to it.
    pub priority: i32,
    /// What messages call the task.
    pub name: *const c_char,
    /// Called with `arg` exactly once if the spawn succeeds, whether the body runs or not, and before any
    /// wait for the task returns.
    pub drop: tutti_drop_fn,
    /// If not NULL, the task goes to a host worker, which gets this pointer.
    pub host_task: *mut c_void,
    /// Any of `TUTTI_TASK_DEFERRED` and `TUTTI_TASK_CAPTURABLE`.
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

pub(super) const DEFAULTS: tutti_task_options =
    // SAFETY: `Growable` promises that zero is valid.
    tutti_task_options {
        struct_size: size_of::<tutti_task_options>() as u32,
        ..unsafe { std::mem::zeroed() }
    };

impl tutti_task_options {
    /// Whether they have any of what [`describe`] adds.
    #[inline(always)]
    fn describe_more_than_a_call(&self) -> bool {
        self.name.addr() | self.host_task.addr() | (self.priority as u32 | self.flags) as usize != 0
    }
}

#[inline(always)]
pub(super) unsafe fn arg_bytes<'a>(arg: *const c_void, size: u32) -> Result<&'a [MaybeUninit<u8>]> {
    if size == 0 {
        return Ok(&[]);
    }
    ensure!(
        size <= TUTTI_MAX_ARG_SIZE,
        InvalidArgument,
        "arg_size is {size}, over the limit of {TUTTI_MAX_ARG_SIZE}; pass a pointer instead"
    );
    unsafe { convert::array(arg.cast(), size as usize, "arg") }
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
    if graph::is_any_recording() {
        return unsafe {
            spawn_or_record(scheduler, body, arg, dependencies, num_dependencies, options, out)
        };
    }
    unsafe { spawn_into(scheduler, body, arg, dependencies, num_dependencies, options, out) }
}

/// Some thread is recording a graph.
#[cold]
#[inline(never)]
unsafe extern "C" fn spawn_or_record(
    scheduler: *mut tutti_scheduler,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    count: usize,
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    if !graph::is_recording() {
        return unsafe { spawn_copies(scheduler, body, arg, dependencies, count, options, out) };
    }
    guard(|| unsafe {
        let (executor, given) = (borrow(scheduler)?, convert::options(options)?);
        let mut spawn = call(body, arg, (dependencies, count), &given)?;
        describe(&mut spawn, &given)?;
        let accesses = array::checked_accesses(given.accesses, given.num_accesses)?;
        let placement =
            if given.placement.is_null() { None } else { Some(borrow(given.placement)?.lock().clone()) };
        let is_capturable = given.flags & TUTTI_TASK_CAPTURABLE != 0;
        graph::record_spawn(executor, &spawn, (placement, accesses), is_capturable)
            .map(|task| convert::write_optional(out, task))
    })
}

/// Adds the rest of the options, but for arrays and a placement.
#[inline(always)]
unsafe fn describe(spawn: &mut Spawn, given: &tutti_task_options) -> Result<()> {
    let flags =
        convert::flags(given.flags, TUTTI_TASK_DEFERRED | TUTTI_TASK_CAPTURABLE, tutti_task_options::NAME)?;
    spawn.deferred = flags & TUTTI_TASK_DEFERRED != 0;
    (spawn.priority, spawn.host) = (given.priority, HostPointer::new(given.host_task));
    if !given.name.is_null() {
        spawn.name = unsafe { convert::name(given.name) }?;
    }
    Ok(())
}

/// What tasks are spawned into. `accepted` gets a task's handle before it can run.
pub(super) trait Target: Opaque {
    fn spawn(target: &Self::Value, spawn: &Spawn, accepted: impl FnOnce(Task)) -> Result<()>;

    fn spawn_with_needs(
        target: &Self::Value,
        spawn: &Spawn,
        needs: (Option<LockedPlacement>, &[impl AsAccess]),
        accepted: impl FnOnce(Task),
    ) -> Result<()>;
}

pub(super) type LockedPlacement<'a> = MutexGuard<'a, Arc<Placement>>;

impl Target for tutti_scheduler {
    #[inline(always)]
    fn spawn(executor: &Self::Value, spawn: &Spawn, accepted: impl FnOnce(Task)) -> Result<()> {
        executor.spawn(spawn, accepted)
    }

    #[inline(always)]
    fn spawn_with_needs(
        executor: &Self::Value,
        spawn: &Spawn,
        (placement, accesses): (Option<LockedPlacement>, &[impl AsAccess]),
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        place::spawn(executor, spawn, placement, accesses, accepted)
    }
}

#[inline(always)]
pub(super) unsafe fn spawn_into<T: Target>(
    target: *mut T,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    num_dependencies: usize,
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    // As in a chain that keeps only its last task. It would be overwritten before it is linked.
    let is_out_a_dependency =
        out.addr().wrapping_sub(dependencies.addr()) / size_of::<tutti_task>() < num_dependencies;
    let Some(given) =
        (unsafe { convert::current_options(options, &DEFAULTS) }).filter(|_| !is_out_a_dependency)
    else {
        return unsafe { spawn_copies(target, body, arg, dependencies, num_dependencies, options, out) };
    };
    unsafe { spawn_checked(target, body, arg, dependencies, num_dependencies, given, out) }
}

/// `given` has this library's size, and `out` is none of the dependencies.
#[inline(always)]
unsafe fn spawn_checked<T: Target>(
    target: *mut T,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    count: usize,
    given: &tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    unsafe {
        if given.placement.addr() | given.num_accesses != 0 {
            match given.num_accesses {
                0 => spawn::<T, PLACEMENT>(target, body, arg, dependencies, count, given, out),
                _ => spawn::<T, ARRAYS>(target, body, arg, dependencies, count, given, out),
            }
        } else if given.describe_more_than_a_call() || tsan::is_on() {
            spawn::<T, DESCRIPTION>(target, body, arg, dependencies, count, given, out)
        } else {
            spawn::<T, CALL>(target, body, arg, dependencies, count, given, out)
        }
    }
}

/// The parts of a task's options.
const CALL: u8 = 0;
const DESCRIPTION: u8 = 1;
const PLACEMENT: u8 = 2;
const ARRAYS: u8 = 3;

/// It is compiled once for each `LAST` part that a task has, so that none pays for a frame or for tests that only others
/// need.
#[inline(never)]
unsafe extern "C" fn spawn<T: Target, const LAST: u8>(
    target: *mut T,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    count: usize,
    given: &tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    let _library = (LAST > CALL).then(tsan::enter);
    bare_guard(move || unsafe {
        let (target, mut spawn) = (borrow(target)?, call(body, arg, (dependencies, count), given)?);
        if LAST >= DESCRIPTION {
            describe(&mut spawn, given)?;
        }
        let write_handle = |task: Task| convert::write_optional(out, task.raw());
        if LAST < PLACEMENT {
            return T::spawn(target, &spawn, write_handle);
        }
        let accesses =
            if LAST < ARRAYS { &[] } else { array::checked_accesses(given.accesses, given.num_accesses)? };
        let has_placement = LAST == PLACEMENT || !given.placement.is_null();
        let placement = if has_placement { Some(borrow(given.placement)?.lock()) } else { None };
        T::spawn_with_needs(target, &spawn, (placement, accesses), write_handle)
    })
}

/// What every task has.
#[inline(always)]
unsafe fn call<'a>(
    body: tutti_task_fn,
    arg: *mut c_void,
    (dependencies, count): (*const tutti_task, usize),
    given: &tutti_task_options,
) -> Result<Spawn<'a>> {
    let (arg_bytes, dependencies) =
        unsafe { (arg_bytes(arg, given.arg_size)?, convert::array(dependencies, count, "dependencies")?) };
    Ok(Spawn { body: to_body(body), arg, arg_bytes, drop: given.drop, dependencies, ..Spawn::default() })
}

/// Starts again with copies of the dependencies, and of the options in this library's size.
#[inline(never)]
unsafe extern "C" fn spawn_copies<T: Target>(
    target: *mut T,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    count: usize,
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    let (mut handles, mut given) = (SmallVec::<[_; 8]>::new(), DEFAULTS);
    let status = guard(|| unsafe {
        borrow(target)?;
        given = tutti_task_options { struct_size: DEFAULTS.struct_size, ..convert::options(options)? };
        let dependencies = convert::array(dependencies, count, "dependencies")?;
        check_dependencies(dependencies)?;
        expect_bytes(size_of_val(dependencies)).map(|()| handles = SmallVec::from_slice(dependencies))
    });
    if status != TUTTI_OK {
        return status;
    }
    unsafe { spawn_checked(target, body, arg, handles.as_ptr(), count, &given, out) }
}
