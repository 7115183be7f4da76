//! `tutti_scheduler`.

use std::ffi::c_void;

use super::body::tutti_drop_fn;
use super::convert::{self, Growable, output};
use super::object::{self, Opaque, borrow};
use super::status::{guard, guard_unrecorded, tutti_status};
use crate::error::HostPointer;
use crate::executor::{Deadline, Executor, Options, ThreadHooks};
use crate::host::Workers;
use crate::scheduler;
use crate::sync::{Arc, Ordering::Relaxed};
use crate::sys::thread;

/// Runs tasks, on workers of its own or on the host's.
pub struct tutti_scheduler;

impl Opaque for tutti_scheduler {
    const NAME: &'static str = "scheduler";
    type Value = Arc<Executor>;
}

/// Every task goes to the host's workers, and the scheduler starts no worker of its own for them.
pub const TUTTI_SCHEDULER_HOST_WORKERS_ONLY: u32 = 1;
/// Pin the workers, in order, to the CPUs that the creating thread may use.
pub const TUTTI_SCHEDULER_PIN_WORKERS: u32 = 2;

/// Called on one of a scheduler's own threads, with its `tutti_scheduler_get_worker_index`. It must not wait for that
/// scheduler's tasks.
pub type tutti_thread_fn = Option<unsafe extern "C" fn(arg: *mut c_void, worker_index: u32)>;

/// For `tutti_scheduler_create`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_scheduler_options {
    pub struct_size: u32,
    /// 0 means as many as the CPU set and the CPU quota allow.
    pub num_workers: u32,
    /// Any of `TUTTI_SCHEDULER_*`.
    pub flags: u32,
    /// How many tasks may be blocked in waits at once, each replaced by a spare thread. 0 means 256.
    pub max_spare_threads: u32,
    /// Called on each worker and each spare thread before its first task.
    pub on_thread_start: tutti_thread_fn,
    /// Called on each after its last task, while the scheduler is being destroyed.
    pub on_thread_end: tutti_thread_fn,
    /// What those two get.
    pub thread_arg: *mut c_void,
    /// Called with `thread_arg` once the threads are gone, if the scheduler was created.
    pub thread_drop: tutti_drop_fn,
    /// The least stack that a body has on those threads. It is never less than a new `pthread`'s, or than 4 MiB.
    pub stack_bytes: u64,
}

// SAFETY: integers, and pointers that may be NULL.
unsafe impl Growable for tutti_scheduler_options {
    const NAME: &'static str = "tutti_scheduler_options";
}

/// Tells the host that a task has been assigned to one of its workers.
pub type tutti_launch_fn = Option<
    unsafe extern "C" fn(host_scheduler: *mut c_void, host_task: *mut c_void, host_worker: *mut c_void),
>;

/// Tells the host that the scheduler has stopped.
pub type tutti_stop_fn = Option<unsafe extern "C" fn(host_scheduler: *mut c_void)>;

/// Creates a scheduler and starts its workers. It has one active count, held for the host.
///
/// `TUTTI_OUT_OF_RESOURCES` if a thread cannot be started; none is then left running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_create(
    options: *const tutti_scheduler_options,
    out: *mut *mut tutti_scheduler,
) -> tutti_status {
    guard(|| unsafe {
        let (options, out) = (convert::options(options)?, output(out, "out")?);
        let known = TUTTI_SCHEDULER_HOST_WORKERS_ONLY | TUTTI_SCHEDULER_PIN_WORKERS;
        let flags = convert::flags(options.flags, known, tutti_scheduler_options::NAME)?;
        let executor = scheduler::create(&Options {
            workers: options.num_workers as usize,
            max_spare_threads: options.max_spare_threads as usize,
            stack_bytes: options.stack_bytes as usize,
            hosted: flags & TUTTI_SCHEDULER_HOST_WORKERS_ONLY != 0,
            pinned: flags & TUTTI_SCHEDULER_PIN_WORKERS != 0,
            hooks: ThreadHooks {
                start: options.on_thread_start,
                end: options.on_thread_end,
                arg: HostPointer::new(options.thread_arg),
                drop: options.thread_drop,
            },
        })?;
        let scheduler = *out.write(object::publish(executor.clone()));
        executor.handle.get_or_init(|| HostPointer::new(scheduler.cast()));
        Ok(())
    })
}

/// Finishes all that can run, cancels what still awaits an unspawned task, an outside completion or an
/// absent host worker, stops the scheduler and joins its threads. Failed tasks do not make it fail.
///
/// `TUTTI_INVALID_STATE` from one of the scheduler's own tasks or callbacks, which can use
/// `tutti_scheduler_destroy_later`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_destroy(scheduler: *mut tutti_scheduler) -> tutti_status {
    guard(|| unsafe {
        scheduler::destroy(borrow(scheduler)?)?;
        object::retire(scheduler).map(drop)
    })
}

/// Has a thread of the library's call `tutti_scheduler_destroy`, and returns at once. From then on only the scheduler's
/// own tasks and callbacks may use the pointer. One of them may make this call.
///
/// `TUTTI_OUT_OF_RESOURCES` if that thread cannot be started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_destroy_later(scheduler: *mut tutti_scheduler) -> tutti_status {
    guard(|| unsafe {
        let has_destroyer = &borrow(scheduler)?.has_destroyer;
        if has_destroyer.swap(true, Relaxed) {
            return Ok(());
        }
        let scheduler = HostPointer::new(scheduler.cast());
        thread::spawn("tutti-destroy".into(), move || _ = tutti_scheduler_destroy(scheduler.get().cast()))
            .map(drop)
            .inspect_err(|_| has_destroyer.store(false, Relaxed))
    })
}

/// Waits until every spawned task has ended. The scheduler stays usable.
///
/// Gives the first root cause among the failures since the last such report, and marks them all
/// reported. A failure or deadlock goes before a skipped task, and that before a cancellation.
/// `TUTTI_INVALID_STATE` from one of the scheduler's own tasks or callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_wait(
    scheduler: *mut tutti_scheduler,
    timeout_ns: u64,
) -> tutti_status {
    guard_unrecorded("tutti_scheduler_wait", || unsafe {
        borrow(scheduler)?.clone().wait(Deadline::from_timeout(timeout_ns))
    })
}

/// How many workers of its own the scheduler runs at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_num_workers(
    scheduler: *const tutti_scheduler,
    out: *mut u32,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(scheduler)?.num_workers() as u32);
        Ok(())
    })
}

/// A small number that the calling thread keeps, and that no other living thread has in this scheduler. The workers have
/// those below their number. Spare threads, and others that ask, such as the caller of a loop, have those from there on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_worker_index(
    scheduler: *const tutti_scheduler,
    out: *mut u32,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(scheduler)?.worker_index());
        Ok(())
    })
}

/// Sets the pointer that the launch and stop callbacks get first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_set_host(
    scheduler: *mut tutti_scheduler,
    host_scheduler: *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        borrow(scheduler).map(|executor| Workers::of(executor).set_host(HostPointer::new(host_scheduler)))
    })
}

/// Has `launch` called, on whichever thread makes the assignment, for each task assigned to a host worker
/// from now on. NULL turns that off.
///
/// The host runs the task anywhere, inside the callback too, and then cleans it up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_set_launch_callback(
    scheduler: *mut tutti_scheduler,
    launch: tutti_launch_fn,
) -> tutti_status {
    guard(|| unsafe { borrow(scheduler).map(|executor| Workers::of(executor).set_launch_callback(launch)) })
}

/// Has `stop` called once, on whichever thread takes the active count to 0. NULL turns that off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_set_stop_callback(
    scheduler: *mut tutti_scheduler,
    stop: tutti_stop_fn,
) -> tutti_status {
    guard(|| unsafe { borrow(scheduler).map(|executor| Workers::of(executor).set_stop_callback(stop)) })
}

/// Holds one more active count for the host. `TUTTI_INVALID_STATE` if the scheduler has stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_increase_num_active_tasks(
    scheduler: *mut tutti_scheduler,
) -> tutti_status {
    guard(|| unsafe { borrow(scheduler)?.hold() })
}

/// Drops one of the host's active counts. Once there is none and every task has ended the scheduler stops:
/// the stop callback fires, host workers are dismissed and spawns give `TUTTI_INVALID_STATE`.
/// `TUTTI_INVALID_STATE` if the host holds none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_decrease_num_active_tasks(
    scheduler: *mut tutti_scheduler,
) -> tutti_status {
    guard(|| unsafe { borrow(scheduler)?.clone().let_go(false) })
}

/// The active count: spawned tasks that have not ended, and the counts that the host holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_num_active_tasks(
    scheduler: *const tutti_scheduler,
    out: *mut u64,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(scheduler)?.num_active());
        Ok(())
    })
}
