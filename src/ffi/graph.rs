//! `tutti_graph`.

use std::ffi::{c_char, c_void};

use super::array::tutti_array;
use super::body::tutti_task;
use super::command_builder::call_host;
use super::convert::{self, Growable, output};
use super::device::tutti_device;
use super::object::{Opaque, borrow, publish, retire};
use super::scheduler::tutti_scheduler;
use super::shared;
use super::status::{guard, tutti_status};
use crate::error::error;
use crate::graph::{self, Graph, ReplayKind, RunOptions};
use crate::shield;
use crate::sync::Arc;
use crate::text::counted;

/// Tasks that were recorded once, to be replayed many times.
pub struct tutti_graph;

impl Opaque for tutti_graph {
    const NAME: &'static str = "graph";
    type Value = Arc<Graph>;
}

/// Spawns the tasks of a graph. Anything but `TUTTI_OK` refuses the whole recording. If it is the status of the
/// function's last failing call, the caller gets that status and message.
pub type tutti_record_fn = Option<unsafe extern "C" fn(arg: *mut c_void) -> tutti_status>;

/// For `tutti_graph_record`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_graph_options {
    pub struct_size: u32,
    /// None is defined yet, so it must be 0.
    pub flags: u32,
    /// What messages and traces call the graph and its runs.
    pub name: *const c_char,
}

// SAFETY: a pair of 32-bit integers, and a pointer that may be NULL.
unsafe impl Growable for tutti_graph_options {
    const NAME: &'static str = "tutti_graph_options";
}

/// Calls `step(arg)`, and makes a graph of what that gives to `tutti_spawn` and `tutti_graph_run` on this thread.
/// None of those tasks runs now.
///
/// The handles of recorded tasks serve only as dependencies in the same recording. Every run waits for the other tasks
/// that they depend on. A task's `arg` serves all rounds, and its `drop` is called when the graph has been destroyed and
/// its runs have ended, or when the recording is refused.
///
/// Meanwhile the thread's waits, and its calls that start other work, give `TUTTI_INVALID_STATE`. A task that cannot be
/// replayed gives `TUTTI_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_record(
    scheduler: *mut tutti_scheduler,
    step: tutti_record_fn,
    arg: *mut c_void,
    options: *const tutti_graph_options,
    out: *mut *mut tutti_graph,
) -> tutti_status {
    guard(|| unsafe {
        let (executor, given) = (borrow(scheduler)?.clone(), convert::options(options)?);
        convert::flags(given.flags, 0, tutti_graph_options::NAME)?;
        let (name, out) = (convert::name(given.name)?, output(out, "out")?);
        let step = step.ok_or_else(|| error!(InvalidArgument, "`step` is NULL"))?;
        let record = || {
            call_host(|| shield::call(step, (arg,)))
                .map_err(|why| why.context("the recorded function failed"))
        };
        out.write(publish(Arc::new(Graph::record(&executor, name, record)?)));
        Ok(())
    })
}

/// Runs that have been spawned go on, and so do the graphs that it is nested in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_destroy(graph: *mut tutti_graph) -> tutti_status {
    guard(|| unsafe { retire(graph).map(drop) })
}

/// For `tutti_graph_run`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_graph_run_options {
    pub struct_size: u32,
    /// That of the run, and of its tasks that have none.
    pub priority: i32,
    /// If not NULL, a managed array or slice of one byte, which the graph writes. The run ends after the first round
    /// that leaves it other than 0.
    pub until: *mut tutti_array,
}

// SAFETY: a pair of 32-bit integers, and a pointer that may be NULL.
unsafe impl Growable for tutti_graph_run_options {
    const NAME: &'static str = "tutti_graph_run_options";
}

/// Spawns a run: a task that replays the graph `rounds` times, one round after the other. Its arrays order it among
/// all other tasks, so the result is that of spawning the recorded tasks that often. Runs of one graph take turns, in
/// the order of their spawning. `options` and `out` may be NULL.
///
/// If one of its tasks fails, so does the run, and it counts as a failed user of all its arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_run(
    graph: *mut tutti_graph,
    rounds: u64,
    dependencies: *const tutti_task,
    num_dependencies: usize,
    options: *const tutti_graph_run_options,
    out: *mut tutti_task,
) -> tutti_status {
    guard(|| unsafe {
        let (graph, given) = (borrow(graph)?.clone(), convert::options(options)?);
        let until = if given.until.is_null() { None } else { Some(borrow(given.until)?.clone()) };
        let dependencies = convert::array(dependencies, num_dependencies, "dependencies")?;
        let options = RunOptions { rounds, until, dependencies, priority: given.priority };
        graph.run(options, |task| convert::write_optional(out, task))
    })
}

/// Ends the runs that have been spawned so far as `TUTTI_CANCELLED`: at once if they wait for other tasks, and otherwise
/// before their next round. Rounds that have been handed to a device or to the scheduler still take place. Unlike
/// `tutti_task_cancel`, this reaches a run that has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_cancel(graph: *mut tutti_graph) -> tutti_status {
    guard(|| unsafe { borrow(graph).map(|graph| graph.cancel()) })
}

/// Runs that are spawned from now on use `array`, and its slices and tiles, where the recording has `recorded` and those
/// of that. Both are whole managed arrays, with the same size and kind of element, extents and strides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_bind(
    graph: *mut tutti_graph,
    recorded: *mut tutti_array,
    array: *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe { borrow(graph)?.clone().bind(borrow(recorded)?, borrow(array)?) })
}

/// Exchanges the arrays that are bound to two recorded ones, as when two grids take turns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_swap(
    graph: *mut tutti_graph,
    one: *mut tutti_array,
    other: *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe { borrow(graph)?.clone().swap(borrow(one)?, borrow(other)?) })
}

/// The next run that is spawned calls the bodies of captured tasks again, and patches their work. Call this when a value
/// that they pass to a kernel has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_refresh(graph: *mut tutti_graph) -> tutti_status {
    guard(|| unsafe { borrow(graph).map(|graph| graph.refresh()) })
}

/// How a recorded task is replayed.
pub type tutti_replay_kind = i32;

/// Its body is called in each round, with no spawn.
pub const TUTTI_REPLAY_CALLED: tutti_replay_kind = 0;
/// Its work is in a command buffer.
pub const TUTTI_REPLAY_CAPTURED: tutti_replay_kind = 1;
/// It is spawned in each round, with the edges that are known.
pub const TUTTI_REPLAY_SPAWNED: tutti_replay_kind = 2;
/// It is a run of another graph.
pub const TUTTI_REPLAY_NESTED: tutti_replay_kind = 3;

/// For `tutti_graph_get_task_info`. Its strings last as long as the graph, and its device while that is not destroyed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_graph_task_info {
    pub struct_size: u32,
    pub kind: tutti_replay_kind,
    pub name: *const c_char,
    /// Empty if it is captured.
    pub why_not_captured: *const c_char,
    /// Tasks with the same number are replayed together, such as in one command buffer.
    pub part: usize,
    /// The one that has been chosen for it, lent. NULL if it has none, or gets its devices in each round.
    pub device: *mut tutti_device,
    /// How many copies from other devices have been captured with it. Later tasks on its device may share them.
    pub num_captured_copies: usize,
    /// Empty unless it is captured, and needs a copy from another captured task that is in no command buffer.
    pub why_copies_not_captured: *const c_char,
}

// SAFETY: a pair of 32-bit integers, pointers that may be NULL, and integers.
unsafe impl Growable for tutti_graph_task_info {
    const NAME: &'static str = "tutti_graph_task_info";
}

/// How many tasks were recorded. A run of another graph counts as one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_get_num_tasks(
    graph: *const tutti_graph,
    out: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(graph)?.num_tasks());
        Ok(())
    })
}

/// Says how a run that is spawned now would replay a task. Tasks count from 0, in the order of their recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_get_task_info(
    graph: *const tutti_graph,
    index: usize,
    out: *mut tutti_graph_task_info,
) -> tutti_status {
    guard(|| unsafe {
        let plan = borrow(graph)?.clone().plan()?;
        let (recording, nodes) = (&plan.recording, &plan.outline.nodes);
        let node = nodes.get(index).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{recording} has {}, so none at index {index}",
                counted(nodes.len(), "task")
            )
        })?;
        let value = tutti_graph_task_info {
            struct_size: 0,
            kind: match node.kind {
                ReplayKind::Called => TUTTI_REPLAY_CALLED,
                ReplayKind::Captured => TUTTI_REPLAY_CAPTURED,
                ReplayKind::Spawned => TUTTI_REPLAY_SPAWNED,
                ReplayKind::Nested => TUTTI_REPLAY_NESTED,
            },
            name: recording.tasks[index].name.as_ptr(),
            why_not_captured: node.why_not_captured.as_ptr(),
            part: node.part as usize,
            device: node.site.as_ref().map_or(std::ptr::null_mut(), |site| shared::lend(&site.device)),
            num_captured_copies: node.captured_copies as usize,
            why_copies_not_captured: node.why_copies_not_captured.as_ptr(),
        };
        convert::write_growable(out, value)
    })
}

/// Draws the tasks, their edges and their parts in Graphviz's DOT. Writes as much as fits in `capacity` with a
/// terminating zero, and the whole length to `out_length`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_graph_get_dot(
    graph: *const tutti_graph,
    out: *mut c_char,
    capacity: usize,
    out_length: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        let plan = borrow(graph)?.clone().plan()?;
        convert::write_string(graph::dot(&plan).as_bytes(), out, capacity, out_length)
    })
}
