//! Traces, and the description of unfinished tasks.

use std::ffi::c_char;

use super::convert::{self, Growable, bytes};
use super::status::{guard, tutti_status};
use crate::error::{Result, ensure};
use crate::{stall, trace};

/// For `tutti_trace_start` and `tutti_trace_convert`. Any of the paths may be NULL. In each, `%p` stands for the process id, and `-` is
/// the standard error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_trace_options {
    pub struct_size: u32,
    /// None is defined yet, so it must be 0.
    pub flags: u32,
    /// Gets Chrome's trace-event JSON, which Perfetto opens.
    pub timeline_path: *const c_char,
    /// Gets the graph that ran in Graphviz's DOT, with the critical path marked.
    pub graph_path: *const c_char,
    /// Gets a page of totals.
    pub summary_path: *const c_char,
    /// The most memory that events may take. Once it is used up, they are dropped and counted. 0 means 512 MiB.
    pub max_bytes: u64,
}

// SAFETY: integers and pointers that may be NULL, with no padding.
unsafe impl Growable for tutti_trace_options {
    const NAME: &'static str = "tutti_trace_options";
}

/// The totals of a trace.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_trace_summary {
    pub struct_size: u32,
    /// Always 0.
    pub padding: u32,
    /// Data tasks are among them, and the library's own jobs are not.
    pub num_tasks: u64,
    pub num_edges: u64,
    /// If not 0, the other fields cover only the time until the trace was full.
    pub num_dropped_events: u64,
    pub elapsed_ns: u64,
    /// The time in bodies, less that in their waits.
    pub work_ns: u64,
    /// The work on the critical path: no number of workers would have taken less.
    pub span_ns: u64,
    /// By the copies and fills of copy engines and streams.
    pub copied_bytes: u64,
    /// The sizes of the arrays that data tasks were given.
    pub data_task_bytes: u64,
}

// SAFETY: integers, with no padding.
unsafe impl Growable for tutti_trace_summary {
    const NAME: &'static str = "tutti_trace_summary";
}

/// Starts to record the tasks that are spawned from now on, and streams and copies, in the whole process. The
/// files are written by `tutti_trace_stop`, or else when the process exits. Until then the events are kept
/// beside the first of them, with ".events" added to its name, for `tutti_trace_convert`.
///
/// `TUTTI_INVALID_ARGUMENT` if a path cannot be written. `TUTTI_INVALID_STATE` if a trace is being recorded,
/// which the variable `TUTTI_TRACE` also brings about.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_trace_start(options: *const tutti_trace_options) -> tutti_status {
    guard(|| unsafe {
        let (paths, max_bytes) = read_options(options)?;
        trace::start(&paths, max_bytes)
    })
}

unsafe fn read_options<'a>(options: *const tutti_trace_options) -> Result<(trace::Paths<'a>, u64)> {
    let options = unsafe { convert::options(options) }?;
    convert::flags(options.flags, 0, tutti_trace_options::NAME)?;
    let paths = [options.timeline_path, options.graph_path, options.summary_path];
    let [timeline, graph, summary] = paths.map(|path| unsafe { bytes(path) });
    Ok((trace::Paths { timeline, graph, summary }, options.max_bytes))
}

/// Convert the events that a file has, even if it lacks others.
pub const TUTTI_TRACE_CONVERT_PARTIAL: u32 = 1;

/// Writes the files that `options` name from the events that a process has left, as the command `tutti-trace` does. Here
/// `%p` is not replaced, and `max_bytes` is ignored.
///
/// `TUTTI_INVALID_ARGUMENT` if it is no events file, and `TUTTI_UNSUPPORTED` if its format is newer. `TUTTI_INVALID_STATE`
/// if it is truncated, damaged or still being written, unless `flags` is `TUTTI_TRACE_CONVERT_PARTIAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_trace_convert(
    events_path: *const c_char,
    options: *const tutti_trace_options,
    flags: u32,
) -> tutti_status {
    guard(|| unsafe {
        ensure!(!events_path.is_null(), InvalidArgument, "`events_path` is NULL");
        let flags = convert::flags(flags, TUTTI_TRACE_CONVERT_PARTIAL, "tutti_trace_convert")?;
        trace::convert(bytes(events_path), &read_options(options)?.0, flags != 0)
    })
}

/// Ends the trace, writes its files and fills in `out`, which may be NULL.
///
/// `TUTTI_OUT_OF_RESOURCES` if a file could not be written; the trace has ended all the same.
/// `TUTTI_INVALID_STATE` if there is no trace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_trace_stop(out: *mut tutti_trace_summary) -> tutti_status {
    guard(|| unsafe {
        if out.is_null() {
            return trace::stop(false).map(drop);
        }
        convert::claimed_size(out)?;
        let totals = trace::stop(true)?;
        let value = tutti_trace_summary {
            struct_size: 0,
            padding: 0,
            num_tasks: totals.tasks,
            num_edges: totals.edges,
            num_dropped_events: totals.dropped_events,
            elapsed_ns: totals.elapsed,
            work_ns: totals.work,
            span_ns: totals.span,
            copied_bytes: totals.copied_bytes,
            data_task_bytes: totals.carried_bytes,
        };
        convert::write_growable(out, value)
    })
}

/// Writes the files as the trace stands, and goes on recording. It does nothing if there is no trace.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_trace_flush() -> tutti_status {
    guard(trace::flush)
}

/// 1 if a trace or an NVTX tool would get a mark, and otherwise 0. It lets a caller skip making the text.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_trace_is_active() -> i32 {
    trace::is_recording().into()
}

/// Puts `text` on the calling thread's track, and gives it to an NVTX tool. It does nothing if there is neither.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_trace_mark(text: *const c_char) -> tutti_status {
    guard(|| unsafe {
        ensure!(!text.is_null(), InvalidArgument, "`text` is NULL");
        trace::mark(bytes(text));
        Ok(())
    })
}

/// Describes every unfinished task of the process and what it waits for, in UTF-8, one to a line. Those that hold
/// the others up come first. It needs no trace.
///
/// Writes as much as fits in `capacity` with a terminating zero, and the whole length to `out_length`, which may be
/// NULL. Tasks move on meanwhile, so a second call may have more to say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_describe_tasks(
    out: *mut c_char,
    capacity: usize,
    out_length: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        convert::write_string(stall::describe_tasks(usize::MAX).as_bytes(), out, capacity, out_length)
    })
}
