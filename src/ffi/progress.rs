//! How far tasks have come.

use super::body::tutti_task;
use super::convert::{self, Growable, output};
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::status::{guard, tutti_status};
use crate::host::Workers;
use crate::place::{self, Readiness, State};
use crate::task::Task;

/// How far a task has come: one of `TUTTI_TASK_STATE_*`.
pub type tutti_task_state = i32;

/// Not spawned yet.
pub const TUTTI_TASK_STATE_CREATED: tutti_task_state = 0;
/// Waiting for its dependencies.
pub const TUTTI_TASK_STATE_SPAWNED: tutti_task_state = 1;
/// Its devices are chosen.
pub const TUTTI_TASK_STATE_MAPPED: tutti_task_state = 2;
/// Its memory is reserved. Until it starts, that can be taken back for a task that needs it sooner.
pub const TUTTI_TASK_STATE_RESERVED: tutti_task_state = 3;
/// Waiting only for a worker, VCUs or a copy engine.
pub const TUTTI_TASK_STATE_READY: tutti_task_state = 4;
/// A worker has it.
pub const TUTTI_TASK_STATE_RUNNING: tutti_task_state = 5;
/// Its body has returned, but work that it started elsewhere goes on.
pub const TUTTI_TASK_STATE_RUNAHEAD: tutti_task_state = 6;
/// It has ended, with any outcome.
pub const TUTTI_TASK_STATE_COMPLETED: tutti_task_state = 7;

/// How far the task has come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_state(task: tutti_task, out: *mut tutti_task_state) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(match place::state(Task::checked(task)?) {
            State::Created => TUTTI_TASK_STATE_CREATED,
            State::Spawned => TUTTI_TASK_STATE_SPAWNED,
            State::Mapped => TUTTI_TASK_STATE_MAPPED,
            State::Reserved => TUTTI_TASK_STATE_RESERVED,
            State::Ready => TUTTI_TASK_STATE_READY,
            State::Running => TUTTI_TASK_STATE_RUNNING,
            State::RunAhead => TUTTI_TASK_STATE_RUNAHEAD,
            State::Completed => TUTTI_TASK_STATE_COMPLETED,
        });
        Ok(())
    })
}

/// The phase that a task's dependencies let it enter: one of `TUTTI_TASK_READINESS_*`. A task with no placement and
/// no array passes all phases at once, and as a dependency reaches them all by ending.
pub type tutti_task_readiness = i32;

/// It can enter no phase yet.
pub const TUTTI_TASK_READINESS_INITIAL: tutti_task_readiness = 0;
/// They have all been spawned.
pub const TUTTI_TASK_READINESS_SPAWNABLE: tutti_task_readiness = 1;
/// They have all been mapped.
pub const TUTTI_TASK_READINESS_MAPPABLE: tutti_task_readiness = 2;
/// They have all reserved their memory.
pub const TUTTI_TASK_READINESS_RESERVABLE: tutti_task_readiness = 3;
/// Only its data tasks are missing.
pub const TUTTI_TASK_READINESS_COMPUTE_RUNNABLE: tutti_task_readiness = 4;
/// Nothing that it depends on holds it back.
pub const TUTTI_TASK_READINESS_RUNNABLE: tutti_task_readiness = 5;

/// How far the task's dependencies have come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_readiness(
    task: tutti_task,
    out: *mut tutti_task_readiness,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(match place::readiness(Task::checked(task)?) {
            Readiness::Initial => TUTTI_TASK_READINESS_INITIAL,
            Readiness::Spawnable => TUTTI_TASK_READINESS_SPAWNABLE,
            Readiness::Mappable => TUTTI_TASK_READINESS_MAPPABLE,
            Readiness::Reservable => TUTTI_TASK_READINESS_RESERVABLE,
            Readiness::ComputeRunnable => TUTTI_TASK_READINESS_COMPUTE_RUNNABLE,
            Readiness::Runnable => TUTTI_TASK_READINESS_RUNNABLE,
        });
        Ok(())
    })
}

/// How many of a scheduler's tasks are in each state, the library's own too.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_scheduler_counters {
    pub struct_size: u32,
    /// Host workers that wait for a task.
    pub num_idle_host_workers: u32,
    pub spawned: u64,
    pub mapped: u64,
    pub reserved: u64,
    pub ready: u64,
    pub running: u64,
    pub runahead: u64,
    /// Since the scheduler was created.
    pub completed: u64,
    /// Those of `completed` that did not succeed.
    pub failed: u64,
}

// SAFETY: integers, with no padding.
unsafe impl Growable for tutti_scheduler_counters {
    const NAME: &'static str = "tutti_scheduler_counters";
}

/// Counts the scheduler's tasks by state. Tasks move on meanwhile, so the sum is exact only while none does.
/// The cost grows with the number of unfinished tasks in the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_counters(
    scheduler: *const tutti_scheduler,
    out: *mut tutti_scheduler_counters,
) -> tutti_status {
    guard(|| unsafe {
        let executor = borrow(scheduler)?;
        let failed = executor.failures.count();
        let [_, spawned, mapped, reserved, ready, running, runahead, completed] = place::counters(executor);
        let value = tutti_scheduler_counters {
            struct_size: 0,
            num_idle_host_workers: Workers::of(executor).num_idle() as u32,
            spawned,
            mapped,
            reserved,
            ready,
            running,
            runahead,
            completed,
            failed: failed.min(completed),
        };
        convert::write_growable(out, value)
    })
}

/// What a scheduler's workers have done while they had no task, since it was created. Each costs the busy ones something.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_idle_counters {
    pub struct_size: u32,
    /// Workers that are looking for a task now.
    pub num_searching: u32,
    /// How often a worker has run out of tasks.
    pub searches: u64,
    /// Looks at another thread's queue.
    pub steal_attempts: u64,
    /// Those that took tasks.
    pub steals: u64,
    /// How often a worker has been woken.
    pub wakeups: u64,
    /// How often one has interrupted the process's running threads as it went to sleep.
    pub interruptions: u64,
}

// SAFETY: integers, with no padding.
unsafe impl Growable for tutti_idle_counters {
    const NAME: &'static str = "tutti_idle_counters";
}

/// Reads those counts. Many of them for each task say that the tasks are too short or too few for the workers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_idle_counters(
    scheduler: *const tutti_scheduler,
    out: *mut tutti_idle_counters,
) -> tutti_status {
    guard(|| unsafe {
        let counts = borrow(scheduler)?.idle_counts();
        let value = tutti_idle_counters {
            struct_size: 0,
            num_searching: counts.searching,
            searches: counts.searches,
            steal_attempts: counts.steal_attempts,
            steals: counts.steals,
            wakeups: counts.wakeups,
            interruptions: counts.heavy_fences,
        };
        convert::write_growable(out, value)
    })
}
