//! `tutti_task_group`.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::body::{to_body, tutti_context, tutti_drop_fn, tutti_task, tutti_task_fn};
use super::context::shared;
use super::convert::{self, Growable, output};
use super::object::{self, Opaque, borrow, try_borrow};
use super::scheduler::tutti_scheduler;
use super::spawn::{DEFAULTS, LockedPlacement, TUTTI_MAX_ARG_SIZE, Target, spawn_into, tutti_task_options};
use super::status::{TUTTI_OK, bare_guard, guard, guard_unrecorded, tutti_status};
use crate::array::AsAccess;
use crate::error::{HostPointer, Result, ensure, error};
use crate::executor::{Call, Deadline, Local, Spawn};
use crate::graph;
use crate::group::{GroupOptions, TaskGroup};
use crate::place;
use crate::sys::thread::PerThread;
use crate::task::Task;

/// Tasks that are waited for and cancelled together. It can be filled again after each wait.
///
/// A group that a member or a loop's body creates is nested. It is cancelled with the outer one, and a wait for that
/// may run its members. So destroy it before the body returns, or create it with `TUTTI_TASK_GROUP_DETACHED`.
pub struct tutti_task_group;

impl Opaque for tutti_task_group {
    const NAME: &'static str = "group";
    type Value = &'static TaskGroup;
}

/// A member that fails does not cancel the others.
pub const TUTTI_TASK_GROUP_KEEP_GOING: u32 = 1;
/// The group is not nested in that of the body which creates it.
pub const TUTTI_TASK_GROUP_DETACHED: u32 = 2;

/// For `tutti_task_group_create`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_task_group_options {
    pub struct_size: u32,
    /// Any of `TUTTI_TASK_GROUP_*`.
    pub flags: u32,
}

// SAFETY: two integers.
unsafe impl Growable for tutti_task_group_options {
    const NAME: &'static str = "tutti_task_group_options";
}

/// Creates an empty group, whose members run on `scheduler`. That costs less than a task does.
///
/// If the calling task has a priority above 0, the members that are given none get that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_create(
    scheduler: *mut tutti_scheduler,
    options: *const tutti_task_group_options,
    out: *mut *mut tutti_task_group,
) -> tutti_status {
    unsafe {
        if options.is_null()
            && !out.is_null()
            && out.is_aligned()
            && let Some(handle) = try_borrow(scheduler).and_then(|executor| TaskGroup::open_at_once(executor))
        {
            object::revive(handle.get().cast::<tutti_task_group>());
            out.write(handle.get().cast());
            return TUTTI_OK;
        }
        create(scheduler, options, out)
    }
}

#[inline(never)]
unsafe extern "C" fn create(
    scheduler: *mut tutti_scheduler,
    options: *const tutti_task_group_options,
    out: *mut *mut tutti_task_group,
) -> tutti_status {
    guard(|| unsafe {
        let (executor, out) = (borrow(scheduler)?, output(out, "out")?);
        let group = TaskGroup::open(Local::get(), executor, group_options(options)?)?;
        let publish = || HostPointer::new(object::publish::<tutti_task_group>(group).cast());
        object::revive(*out.write(group.handle.get_or_init(publish).get().cast()));
        Ok(())
    })
}

unsafe fn group_options(options: *const tutti_task_group_options) -> Result<GroupOptions> {
    let known = TUTTI_TASK_GROUP_KEEP_GOING | TUTTI_TASK_GROUP_DETACHED;
    let flags =
        convert::flags(unsafe { convert::options(options) }?.flags, known, tutti_task_group_options::NAME)?;
    Ok(GroupOptions {
        keeps_going: flags & TUTTI_TASK_GROUP_KEEP_GOING != 0,
        is_detached: flags & TUTTI_TASK_GROUP_DETACHED != 0,
    })
}

/// Waits until every member has ended, and destroys the group. A failure that no wait for the group has reported
/// becomes one of the scheduler's.
///
/// `TUTTI_INVALID_STATE` from one of its own members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_destroy(group: *mut tutti_task_group) -> tutti_status {
    unsafe {
        if try_borrow(group).is_some_and(|state| state.close_at_once()) {
            object::suspend(group);
            return TUTTI_OK;
        }
        destroy(group)
    }
}

#[inline(never)]
unsafe extern "C" fn destroy(group: *mut tutti_task_group) -> tutti_status {
    guard(|| unsafe {
        let (state, local) = (*borrow(group)?, Local::get());
        state.join(local)?;
        object::suspend(group);
        state.close(local);
        Ok(())
    })
}

impl Target for tutti_task_group {
    #[inline(always)]
    fn spawn(group: &Self::Value, spawn: &Spawn, accepted: impl FnOnce(Task)) -> Result<()> {
        group.spawn(Local::get(), spawn, accepted)
    }

    fn spawn_with_needs(
        group: &Self::Value,
        spawn: &Spawn,
        (placement, accesses): (Option<LockedPlacement>, &[impl AsAccess]),
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        let (local, mut member) = (Local::get(), None);
        let queue = group.queue(local)?;
        place::spawn(&queue.executor, &group.as_member(local, &queue, spawn), placement, accesses, |task| {
            group.admit(local, *member.insert(task));
            accepted(task);
        })?;
        member.into_iter().for_each(|task| group.linked(task));
        Ok(())
    }
}

/// `tutti_spawn` for a member of the group. Any thread may, also a member. In a group that is cancelled the task ends
/// as `TUTTI_CANCELLED`.
///
/// The group reports the failures of its members. A wait for the scheduler covers the members, but does not report those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_spawn(
    group: *mut tutti_task_group,
    body: tutti_task_fn,
    arg: *mut c_void,
    dependencies: *const tutti_task,
    num_dependencies: usize,
    options: *const tutti_task_options,
    out: *mut tutti_task,
) -> tutti_status {
    if graph::is_recording() {
        return guard(|| graph::refuse("tutti_task_group_spawn"));
    }
    unsafe { spawn_into(group, body, arg, dependencies, num_dependencies, options, out) }
}

const WORD: usize = size_of::<usize>();

/// The cheapest way to add a member: one with no dependencies, no handle, and no options but `arg_size` and `drop`, which
/// may be 0 and NULL. A body that creates a group, runs members and waits for them pays a few times what calls cost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_run(
    group: *mut tutti_task_group,
    body: tutti_task_fn,
    arg: *mut c_void,
    arg_size: u32,
    drop: tutti_drop_fn,
) -> tutti_status {
    unsafe {
        if let (Some(state), Some(function)) = (try_borrow(group), to_body(body))
            && (arg_size == 0 || is_in_words(arg, arg_size) && can_copy(arg, arg_size))
            && !graph::is_any_recording()
        {
            let arg_words = if arg_size == 0 {
                &[][..]
            } else {
                std::slice::from_raw_parts(arg.cast(), arg_size as usize / WORD)
            };
            if state.spawn_lazy(Call { body: function, arg, arg_words, drop }) {
                return TUTTI_OK;
            }
        }
        run_in_full(group, body, arg, arg_size, drop)
    }
}

fn is_in_words(arg: *mut c_void, size: u32) -> bool {
    (arg.addr() | size as usize).is_multiple_of(WORD)
}

fn can_copy(arg: *mut c_void, size: u32) -> bool {
    !arg.is_null() && (1..=TUTTI_MAX_ARG_SIZE).contains(&size)
}

#[inline(never)]
unsafe extern "C" fn run_in_full(
    group: *mut tutti_task_group,
    body: tutti_task_fn,
    arg: *mut c_void,
    arg_size: u32,
    drop: tutti_drop_fn,
) -> tutti_status {
    if body.is_none() || graph::is_recording() {
        return guard_unrecorded("tutti_task_group_run", || Err(error!(InvalidArgument, "`body` is NULL")));
    } else if can_copy(arg, arg_size) && !is_in_words(arg, arg_size) {
        let mut words = [MaybeUninit::<usize>::uninit(); TUTTI_MAX_ARG_SIZE as usize / WORD];
        return unsafe {
            std::ptr::copy_nonoverlapping(arg.cast::<u8>(), words.as_mut_ptr().cast(), arg_size as usize);
            tutti_task_group_run(
                group,
                body,
                words.as_mut_ptr().cast(),
                arg_size.next_multiple_of(WORD as u32),
                drop,
            )
        };
    }
    Local::existing().and_then(Local::worker).inspect(|queue| queue.count_eager_spawn());
    let options = tutti_task_options { arg_size, drop, ..DEFAULTS };
    unsafe { tutti_task_group_spawn(group, body, arg, std::ptr::null(), 0, &options, std::ptr::null_mut()) }
}

/// Waits until every member has ended. Gives the first failure since the last wait, or `TUTTI_CANCELLED` if the group
/// was cancelled before one. After that it is no longer cancelled, unless an outer group is.
///
/// Inside a body, a wait without a timeout runs the group's members, and those of nested groups, on the
/// caller's stack. `max_spare_threads` never makes it fail. `TUTTI_DEADLOCK` from one of the group's own members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_wait(
    group: *mut tutti_task_group,
    timeout_ns: u64,
) -> tutti_status {
    bare_guard(|| {
        graph::refuse("tutti_task_group_wait")?;
        unsafe { borrow(group)?.wait(Local::get(), Deadline::from_timeout(timeout_ns)) }
    })
}

/// Waits until fewer than `limit` members are unfinished. A producer that calls this before each spawn has at most that
/// many. It reports no failure. With a limit above 1 it runs members only on a host worker. A member may call it, and
/// gets `TUTTI_DEADLOCK` if `limit` members are then waiting for the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_wait_below(
    group: *mut tutti_task_group,
    limit: u64,
    timeout_ns: u64,
) -> tutti_status {
    guard_unrecorded("tutti_task_group_wait_below", || unsafe {
        let group = *borrow(group)?;
        ensure!(limit > 0, InvalidArgument, "the limit is 0, and no group has fewer members than that");
        group.wait_below(Local::get(), limit, Deadline::from_timeout(timeout_ns))
    })
}

/// Cancels the group and those nested in it. Members that have not started never will, and loops in those that have
/// begin no further piece. A deferred member that has started must still be completed. It does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_cancel(group: *mut tutti_task_group) -> tutti_status {
    guard(|| unsafe { borrow(group).map(|group| group.cancel()) })
}

/// Writes 1 if the group or an outer one has been cancelled, also by a failure, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_is_cancelled(
    group: *const tutti_task_group,
    out: *mut i32,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(group)?.is_cancelled().into());
        Ok(())
    })
}

/// The same for the group of the running task. It writes 0 if that has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_is_cancelled(
    context: *const tutti_context,
    out: *mut i32,
) -> tutti_status {
    guard(|| unsafe {
        let group = shared(context)?.task().slot().group().map(TaskGroup::at);
        output(out, "out")?.write(group.is_some_and(TaskGroup::is_cancelled).into());
        Ok(())
    })
}

/// How many members have not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_group_get_num_unfinished(
    group: *const tutti_task_group,
    out: *mut u64,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(group)?.num_unfinished(Local::get()));
        Ok(())
    })
}
