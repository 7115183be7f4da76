//! `tutti_parallel_for` and `tutti_parallel_reduce`.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::convert::{self, Growable};
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::status::{guard_unrecorded, tutti_status};
use crate::error::{Error, HostPointer, Result, ensure, error};
use crate::group::{self, Reduction};
use crate::shield;
use crate::tsan;

/// A reduction gives the same bits on every run, with any number of workers. Its pieces then depend only on its range
/// and its grain. Other loops ignore this.
pub const TUTTI_LOOP_DETERMINISTIC: u32 = 1;

/// For the `tutti_parallel_*` calls.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_loop_options {
    pub struct_size: u32,
    /// 0 or `TUTTI_LOOP_DETERMINISTIC`.
    pub flags: u32,
    /// Each piece but the last has a multiple of this many indices. In two dimensions, the rows of a tile.
    /// 0 leaves it to the library, which is usually best.
    pub grain: usize,
    /// In two dimensions, the columns of a tile. 0 leaves it to the library.
    pub column_grain: usize,
}

// SAFETY: a pair of 32-bit integers, and sizes.
unsafe impl Growable for tutti_loop_options {
    const NAME: &'static str = "tutti_loop_options";
}

/// Does the indices from `begin` up to, but not including, `end`. Returning anything but 0 fails the loop.
pub type tutti_loop_fn = Option<unsafe extern "C" fn(arg: *mut c_void, begin: usize, end: usize) -> i32>;

/// The same for a tile.
pub type tutti_loop_2d_fn = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        row_begin: usize,
        row_end: usize,
        column_begin: usize,
        column_end: usize,
    ) -> i32,
>;

/// The same, and adds the indices to `value`, which has the identity or the sum of those just before them.
pub type tutti_loop_reduce_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, begin: usize, end: usize, value: *mut c_void) -> i32>;

/// Adds `next` to `value`, whose indices come just before its own. Returning anything but 0 fails the loop.
pub type tutti_loop_combine_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, value: *mut c_void, next: *const c_void) -> i32>;

unsafe fn loop_options(options: *const tutti_loop_options) -> Result<tutti_loop_options> {
    let options = unsafe { convert::options(options) }?;
    convert::flags(options.flags, TUTTI_LOOP_DETERMINISTIC, tutti_loop_options::NAME).map(|_| options)
}

fn range(begin: usize, end: usize) -> Result<Range<usize>> {
    ensure!(begin <= end, InvalidArgument, "the range begins at {begin}, after its end at {end}");
    Ok(begin..end)
}

fn required<F>(function: Option<F>, name: &str) -> Result<F> {
    function.ok_or_else(|| error!(InvalidArgument, "`{name}` is NULL"))
}

/// Calls one of the host's functions. `what` finishes "the loop failed with code 1".
#[inline(always)]
fn call(function: impl FnOnce() -> i32, what: impl FnOnce() -> String) -> Result<()> {
    #[cold]
    fn failure(code: i32, what: String) -> Error {
        let reason = shield::reason(code).map(|reason| format!(": {reason}")).unwrap_or_default();
        error!(TaskFailed, "the loop failed with code {code} {what}{reason}")
    }
    match tsan::call_host(function) {
        0 => Ok(()),
        code => Err(failure(code, what())),
    }
}

/// Calls `body` on pieces that together make up the range, and returns when all have returned. The caller runs pieces
/// too, with as many idle workers as make up the scheduler's number. Loops nest, and any thread or body may call one.
///
/// After a failure no further piece begins, and the call gives `TUTTI_TASK_FAILED`. In a member of a group that is
/// cancelled it likewise gives `TUTTI_CANCELLED`. Pieces must not wait for one another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parallel_for(
    scheduler: *mut tutti_scheduler,
    begin: usize,
    end: usize,
    body: tutti_loop_fn,
    arg: *mut c_void,
    options: *const tutti_loop_options,
) -> tutti_status {
    guard_unrecorded("tutti_parallel_for", || unsafe {
        let (executor, body, arg) =
            (borrow(scheduler)?.clone(), required(body, "body")?, HostPointer::new(arg));
        group::for_each(
            &executor,
            range(begin, end)?,
            loop_options(options)?.grain,
            move |Range { start, end }| {
                call(
                    || shield::call(body, (arg.get(), start, end)),
                    || format!("in its piece from {start} to {end}"),
                )
            },
        )
    })
}

/// The same for the tiles of a range of rows by one of columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parallel_for_2d(
    scheduler: *mut tutti_scheduler,
    row_begin: usize,
    row_end: usize,
    column_begin: usize,
    column_end: usize,
    body: tutti_loop_2d_fn,
    arg: *mut c_void,
    options: *const tutti_loop_options,
) -> tutti_status {
    guard_unrecorded("tutti_parallel_for_2d", || unsafe {
        let (executor, body, arg) =
            (borrow(scheduler)?.clone(), required(body, "body")?, HostPointer::new(arg));
        let (ranges, options) =
            ([range(row_begin, row_end)?, range(column_begin, column_end)?], loop_options(options)?);
        group::for_each_tile(
            &executor,
            ranges,
            [options.grain, options.column_grain],
            move |rows, columns| {
                call(
                    || shield::call(body, (arg.get(), rows.start, rows.end, columns.start, columns.end)),
                    || format!("in its tile at row {} and column {}", rows.start, columns.start),
                )
            },
        )
    })
}

/// `tutti_parallel_for` with a result. The `size` bytes at `value` hold the identity, and after a success the result.
///
/// Each run of neighbouring pieces gets a copy of the identity, aligned for any type. The caller then combines those
/// from left to right, so the operation must be associative but need not commute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parallel_reduce(
    scheduler: *mut tutti_scheduler,
    begin: usize,
    end: usize,
    body: tutti_loop_reduce_fn,
    combine: tutti_loop_combine_fn,
    arg: *mut c_void,
    options: *const tutti_loop_options,
    value: *mut c_void,
    size: usize,
) -> tutti_status {
    guard_unrecorded("tutti_parallel_reduce", || unsafe {
        let (executor, arg, options) =
            (borrow(scheduler)?.clone(), HostPointer::new(arg), loop_options(options)?);
        let (body, combine) = (required(body, "body")?, required(combine, "combine")?);
        ensure!(
            !convert::array(value.cast::<MaybeUninit<u8>>(), size, "value")?.is_empty(),
            InvalidArgument,
            "`size` is 0"
        );
        let reduction = Reduction {
            range: range(begin, end)?,
            grain: options.grain,
            is_deterministic: options.flags & TUTTI_LOOP_DETERMINISTIC != 0,
            value: std::slice::from_raw_parts_mut(value.cast(), size),
            body: move |Range { start, end }, value| {
                call(
                    || shield::call(body, (arg.get(), start, end, value)),
                    || format!("in its piece from {start} to {end}"),
                )
            },
            combine: |value, next: *mut c_void| {
                call(
                    || shield::call(combine, (arg.get(), value, next.cast_const())),
                    || "as it combined values".into(),
                )
            },
        };
        group::reduce(&executor, reduction)
    })
}
