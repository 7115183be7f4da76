//! A task's place in the order that ThreadSanitizer knows. Without the sanitizer none of this is called.
//!
//! All who hand something to a task release its key: its spawner, each run, and whoever ends it. The task
//! acquires that key and those of its dependencies before each run and before it ends. Edges cannot tell which
//! those are, since they leave out what has ended already, so a table does. That way a spawner, or a thread
//! that fires an edge, learns nothing of the dependencies itself, and its own races with them still show.

use std::mem::MaybeUninit;

use rustc_hash::FxHashMap;

use super::handle::Task;
use super::links::HandleState;
use super::slot::INLINE_ARG_BYTES;
use crate::sync::{Lock, MutexGuard};
use crate::sys::fork::PerProcess;
use crate::tsan::{self, Key};

#[derive(Default)]
struct Entry {
    /// Those that the task has not yet seen end.
    dependencies: Vec<u64>,
    /// Its body and drop function are the library's own.
    is_job: bool,
    /// A copied argument is moved here. In the slot, it would race with that of the slot's last task.
    arg: Option<Box<Arg>>,
}

#[repr(align(64))]
struct Arg(MaybeUninit<[u8; INLINE_ARG_BYTES]>);

fn table() -> MutexGuard<'static, FxHashMap<Task, Entry>> {
    static TABLE: PerProcess<Lock<FxHashMap<Task, Entry>>> = PerProcess::new();
    TABLE.get().lock()
}

impl Task {
    /// What the calling thread has done comes before the task's next run, and before its end.
    #[inline(always)]
    pub fn release_key(self) {
        Key::task(self.raw()).release();
    }

    /// What the task has done comes before what the calling thread does next.
    #[inline(always)]
    pub fn acquire_key(self) {
        Key::task(self.raw()).acquire();
    }

    /// For a task that has run ahead: its dependencies may have done more since its body began.
    #[inline(always)]
    pub fn acquire_dependencies(self) {
        if tsan::is_on() {
            catch_up(self);
        }
    }
}

#[cold]
pub fn spawned(task: Task, is_job: bool, dependencies: &[u64]) {
    table().entry(task).or_default().is_job = is_job;
    depends(task, dependencies);
    task.release_key();
}

/// A dependency of 0 stands for [`Key::EVERYTHING`].
#[cold]
pub fn depends(task: Task, dependencies: &[u64]) {
    table().entry(task).or_default().dependencies.extend_from_slice(dependencies);
}

/// Puts the calling thread after all that comes before `task`. True if the task is a job.
#[cold]
pub fn catch_up(task: Task) -> bool {
    task.acquire_key();
    let mut table = table();
    let Some(entry) = table.get_mut(&task) else { return false };
    entry.dependencies.retain(|&dependency| {
        let has_run_ahead = Task::look_up(dependency) == HandleState::Unfinished;
        Key::task(dependency).acquire();
        has_run_ahead
    });
    task.release_key();
    entry.is_job
}

/// Calls the body, the drop function or a poll of a task that the caller pins.
#[cold]
pub fn call<T>(task: Task, code: impl FnOnce() -> T) -> T {
    let result = if catch_up(task) {
        code()
    } else {
        move_arg(task);
        tsan::call_host(code)
    };
    task.release_key();
    result
}

fn move_arg(task: Task) {
    let slot = task.slot();
    if let Some(bytes) = slot.copied_arg() {
        let mut table = table();
        let arg = table.entry(task).or_default().arg.insert(Box::new(Arg(bytes)));
        slot.set_arg(arg.0.as_mut_ptr().cast());
    }
}

/// The task is about to be seen to have ended, and the host's code is done with it.
#[cold]
pub fn ending(task: Task) {
    catch_up(task);
    table().remove(&task);
    task.release_key();
    executor_key(task.slot().kind().executor()).release();
}

/// Released by each of an executor's tasks as it ends.
pub fn executor_key(id: u16) -> Key {
    Key::EVERYTHING.at(u64::from(id) + 1)
}
