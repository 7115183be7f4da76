//! Taking a thread's spawns in place of its scheduler.

use std::cell::RefCell;
use std::ffi::CString;

use super::recorded::{Closure, Nested, RecordedTask, Recording};
use crate::array::{Access, AsAccess, Mode};
use crate::error::{Error, Result, ensure, error};
use crate::executor::{Executor, Local, Spawn};
use crate::place::Placement;
use crate::sync::{Arc, AtomicU32, Ordering::Relaxed};
use crate::sys::thread::{PerThread, per_thread};
use crate::task::{Task, expect_bytes};
use crate::tuning::{MAX_GRAPH_DEPTH, MAX_GRAPH_TASKS, MAX_TASK_ARRAYS, ROOM_FOR_A_RECORDED_TASK};

/// How many recordings are under way in the process. While there is none, no call has to look at its thread.
static RECORDINGS: AtomicU32 = AtomicU32::new(0);

struct Recorder {
    /// Tells its handles from those of other recordings.
    serial: u32,
    executor: u16,
    /// The task that records, if one does. What the library runs on top of it is not recorded.
    task: Option<Task>,
    recording: Recording,
}

/// Those of this thread, innermost last.
#[derive(Default)]
struct Recorders(RefCell<Vec<Recorder>>);

per_thread!(Recorders);

#[inline(always)]
pub fn is_any_recording() -> bool {
    RECORDINGS.load(Relaxed) != 0
}

#[inline(always)]
pub fn is_recording() -> bool {
    #[cold]
    fn is_recording_here() -> bool {
        Recorders::get().0.borrow().last().is_some_and(|recorder| recorder.task == Local::get().current())
    }
    is_any_recording() && is_recording_here()
}

/// Refuses a call that a graph could not repeat, if this thread is recording one.
#[inline(always)]
pub fn refuse(call: &str) -> Result<()> {
    #[cold]
    fn refusal(call: &str) -> Error {
        let recorders = Recorders::get().0.borrow();
        let graph = recorders.last().map(|recorder| recorder.recording.to_string()).unwrap_or_default();
        error!(
            InvalidState,
            "{call} cannot be replayed, so it is refused while this thread records {graph}; call it before or after the \
             recording, or in a recorded task"
        )
    }
    if is_recording() { Err(refusal(call)) } else { Ok(()) }
}

/// Ends the innermost recording, also if the library panics.
struct RecordingGuard;

impl Drop for RecordingGuard {
    fn drop(&mut self) {
        let ended = Recorders::get().0.borrow_mut().pop();
        RECORDINGS.fetch_sub(1, Relaxed);
        drop(ended);
    }
}

/// The tasks that `function` spawns on this thread.
pub fn record(executor: &Executor, name: &[u8], function: impl FnOnce() -> Result<()>) -> Result<Recording> {
    static SERIALS: AtomicU32 = AtomicU32::new(0);
    let (recorders, serial) = (&Recorders::get().0, SERIALS.fetch_add(1, Relaxed));
    let recording = Recording { name: CString::new(name).unwrap_or_default(), ..Recording::default() };
    recorders.borrow_mut().push(Recorder {
        serial,
        executor: executor.id(),
        task: Local::get().current(),
        recording,
    });
    RECORDINGS.fetch_add(1, Relaxed);
    let _guard = RecordingGuard;
    function()?;
    let mut recording = with_recorder(|recorder| std::mem::take(&mut recorder.recording));
    recording.dependencies.sort_unstable();
    recording.dependencies.dedup();
    Ok(recording)
}

fn with_recorder<T>(change: impl FnOnce(&mut Recorder) -> T) -> T {
    change(Recorders::get().0.borrow_mut().last_mut().expect("the thread is recording"))
}

impl Recorder {
    /// Adds the task that `make` gives, once nothing can refuse it. Returns its handle.
    fn add(
        &mut self,
        executor: &Executor,
        spawn: &Spawn,
        make: impl FnOnce() -> RecordedTask,
    ) -> Result<u64> {
        let Self { serial, recording, .. } = self;
        ensure!(self.executor == executor.id(), InvalidArgument, "it is for another scheduler");
        let count = recording.tasks.len();
        ensure!(count < MAX_GRAPH_TASKS, OutOfResources, "that is at the limit of {MAX_GRAPH_TASKS} tasks");
        if count == recording.tasks.capacity() {
            expect_bytes(2 * count * ROOM_FOR_A_RECORDED_TASK)?;
        }
        let (mut after, mut outside) = (Vec::new(), Vec::new());
        for &dependency in spawn.dependencies {
            match dependency
                .checked_sub(Task::recorded_handle(*serial, 0))
                .filter(|&index| index < count as u64)
            {
                Some(index) => after.push(index as u32),
                None => outside.push(Task::checked(dependency)?.raw()),
            }
        }
        recording.dependencies.append(&mut outside);
        let name = CString::new(spawn.name).unwrap_or_default();
        recording.tasks.push(RecordedTask { name, priority: spawn.priority, after, ..make() });
        Ok(Task::recorded_handle(*serial, count as u32))
    }

    fn refusal(&self, spawn: &Spawn, why: &Error) -> Error {
        let task = if spawn.name.is_empty() { "a task".into() } else { Task::from_raw(0).label(spawn.name) };
        why.context(format_args!("cannot record {task} in {}", self.recording))
    }
}

fn checked_access(given: &impl AsAccess) -> Result<Access> {
    let access = given.get().owned();
    let Access { array, mode, .. } = &access;
    ensure!(array.is_managed(), Unsupported, "{array} is declared, and only managed arrays can be replayed");
    ensure!(*mode != Mode::Scratch, Unsupported, "TUTTI_ACCESS_SCRATCH, of {array}, cannot be replayed");
    ensure!(
        *mode != Mode::InMayFail,
        Unsupported,
        "TUTTI_ACCESS_IN_MAY_FAIL, of {array}, cannot be replayed"
    );
    Ok(access)
}

/// Adds a task to this thread's recording, and returns its handle.
pub fn record_spawn(
    executor: &Executor,
    spawn: &Spawn,
    (placement, accesses): (Option<Arc<Placement>>, &[impl AsAccess]),
    is_capturable: bool,
) -> Result<u64> {
    let add = |recorder: &mut Recorder| {
        ensure!(!spawn.deferred, Unsupported, "TUTTI_TASK_DEFERRED cannot be replayed");
        ensure!(spawn.host.is_null(), Unsupported, "a host_task cannot be replayed");
        ensure!(
            accesses.len() <= MAX_TASK_ARRAYS,
            InvalidArgument,
            "it is over the limit of {MAX_TASK_ARRAYS} arrays"
        );
        let accesses = accesses.iter().map(checked_access).collect::<Result<Vec<_>>>()?;
        let has_slots = placement.is_some() || accesses.iter().all(|access| access.slot == 0);
        ensure!(has_slots, InvalidArgument, "with no placement, its arrays must be in slot 0");
        let closure = || Closure::of(spawn);
        let make =
            || RecordedTask { closure: closure(), accesses, placement, is_capturable, ..Default::default() };
        recorder.add(executor, spawn, make)
    };
    with_recorder(|recorder| add(recorder).map_err(|why| recorder.refusal(spawn, &why)))
}

/// Adds a run of another graph to this thread's recording, and returns its handle.
pub fn record_run(executor: &Executor, spawn: &Spawn, nested: Nested) -> Result<u64> {
    let (inner, is_empty) = (nested.recording.clone(), nested.repeat.rounds == 0);
    let add = |recorder: &mut Recorder| {
        let limit = MAX_GRAPH_DEPTH;
        ensure!(
            inner.depth < limit,
            InvalidArgument,
            "graphs would be nested over the limit of {limit} deep"
        );
        let nested = (!is_empty).then(|| Box::new(nested));
        let handle = recorder.add(executor, spawn, || RecordedTask { nested, ..RecordedTask::default() })?;
        let outer = &mut recorder.recording;
        outer.depth = outer.depth.max(inner.depth + 1);
        outer.dependencies.extend(&inner.dependencies);
        for recording in inner.with_nested() {
            if !outer.nested.iter().any(|known| Arc::ptr_eq(known, recording)) {
                outer.nested.push(recording.clone());
            }
        }
        Ok(handle)
    };
    with_recorder(|recorder| add(recorder).map_err(|why| recorder.refusal(spawn, &why)))
}
