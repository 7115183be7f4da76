//! Typed arrays with a shape, and their tiles.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut as pointer;

use super::array::tutti_array;
use super::body::{tutti_context, tutti_task};
use super::context;
use super::convert::{self, Growable, output};
use super::managed::{array_options, tutti_array_options};
use super::memory::tutti_memory;
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::shared;
use super::status::{guard, tutti_status};
use crate::array::{Array, Layout, Location, MAX_RANK, Number, Options, Shape};
use crate::error::{Error, Result, ensure, error};
use crate::place;
use crate::task::Task;

/// The most dimensions that an array can have.
pub const TUTTI_MAX_RANK: u32 = 4;
const _: () = assert!(TUTTI_MAX_RANK as usize == MAX_RANK);

/// What an array's elements are, as far as reductions need to know: one of `TUTTI_ELEMENT_*`.
pub type tutti_element_kind = i32;

/// Anything that can be copied as bytes.
pub const TUTTI_ELEMENT_OTHER: tutti_element_kind = 0;
/// Integers of 1, 2, 4 or 8 bytes.
pub const TUTTI_ELEMENT_SIGNED: tutti_element_kind = 1;
/// The same without a sign.
pub const TUTTI_ELEMENT_UNSIGNED: tutti_element_kind = 2;
/// `float` or `double`.
pub const TUTTI_ELEMENT_FLOAT: tutti_element_kind = 3;

/// With no strides given, the first index runs fastest and not the last.
pub const TUTTI_SHAPE_COLUMN_MAJOR: u32 = 1;

/// How an array's elements lie in memory. Only the first `rank` extents and strides count.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_shape {
    pub struct_size: u32,
    /// 0 or `TUTTI_SHAPE_COLUMN_MAJOR`.
    pub flags: u32,
    /// From 1 to `TUTTI_MAX_RANK`.
    pub rank: u32,
    pub element_kind: tutti_element_kind,
    /// In bytes.
    pub element_size: u64,
    pub extents: [u64; 4],
    /// The elements from one index to the next, or all 0 for no gaps. Each must step over all that the smaller ones
    /// span. A column-major matrix has 1 and its leading dimension. The gaps are never read or written.
    pub strides: [u64; 4],
}

// SAFETY: integers, with no padding.
unsafe impl Growable for tutti_shape {
    const NAME: &'static str = "tutti_shape";
}

/// Where a task has the elements of an array. Element (i, j) is `i * strides[0] + j * strides[1]` elements after
/// `data`. Past the array's rank, extents are 1 and strides 0. A kernel can take it by value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_view {
    pub data: *mut c_void,
    pub extents: [u64; 4],
    pub strides: [u64; 4],
}

unsafe fn layout(shape: *const tutti_shape) -> Result<Layout> {
    ensure!(!shape.is_null(), InvalidArgument, "the shape is NULL");
    let tutti_shape { flags, rank, element_kind, element_size, extents, strides, .. } =
        unsafe { convert::options(shape) }?;
    let is_column_major = convert::flags(flags, TUTTI_SHAPE_COLUMN_MAJOR, tutti_shape::NAME)? != 0;
    ensure!(
        (1..=TUTTI_MAX_RANK).contains(&rank),
        InvalidArgument,
        "a shape has a rank from 1 to {MAX_RANK}, not {rank}"
    );
    let (number, sizes, is_possible) = match (element_kind, element_size) {
        (TUTTI_ELEMENT_OTHER, size) => (None, "at least 1", size > 0),
        (TUTTI_ELEMENT_SIGNED, size) => (Some(Number::Signed), "1, 2, 4 or 8", matches!(size, 1 | 2 | 4 | 8)),
        (TUTTI_ELEMENT_UNSIGNED, size) => {
            (Some(Number::Unsigned), "1, 2, 4 or 8", matches!(size, 1 | 2 | 4 | 8))
        }
        (TUTTI_ELEMENT_FLOAT, size) => (Some(Number::Real), "4 or 8", matches!(size, 4 | 8)),
        _ => return Err(error!(InvalidArgument, "{element_kind} is not a tutti_element_kind")),
    };
    ensure!(
        is_possible,
        InvalidArgument,
        "the element size is {element_size}, but for that kind it must be {sizes}"
    );
    let rank = rank as usize;
    let mut shape = Shape { element_size, number, rank, extents, strides };
    if strides[..rank].iter().all(|&stride| stride == 0) {
        shape.pack((0..rank).map(|axis| if is_column_major { axis } else { rank - 1 - axis }));
    }
    Layout::new(shape)
}

unsafe fn layout_and_options(
    shape: *const tutti_shape,
    options: *const tutti_array_options,
) -> Result<(Layout, Options)> {
    let options = unsafe { array_options(options) }?;
    let name = |why: Error| if options.label.is_empty() { why } else { why.context(&options.label) };
    Ok((unsafe { layout(shape) }.map_err(name)?, options))
}

/// Checks a shape, and gives the bytes from its first element to the end of its last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_shape_get_size(shape: *const tutti_shape, out: *mut u64) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(layout(shape)?.whole().len());
        Ok(())
    })
}

/// `tutti_array_register` for elements with a shape, of which `address` is the first. No other array may lie in its gaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_register_shaped(
    address: *mut c_void,
    shape: *const tutti_shape,
    options: *const tutti_array_options,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        let ((layout, options), out) = (layout_and_options(shape, options)?, output(out, "out")?);
        out.write(shared::give(Array::register(address.expose_provenance(), layout, options)?));
        Ok(())
    })
}

/// `tutti_array_allocate` for elements with a shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_allocate_shaped(
    shape: *const tutti_shape,
    options: *const tutti_array_options,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        let ((layout, options), out) = (layout_and_options(shape, options)?, output(out, "out")?);
        out.write(shared::give(Array::allocate(layout, options)?));
        Ok(())
    })
}

/// Registers memory of any device, which may be `TUTTI_MEMORY_BORROWED`, as a managed array. Tasks on that device use
/// it in place, and unregistering leaves the last contents there. Work that uses the memory must be over.
///
/// With a NULL `shape` the array is all its bytes. `scheduler` lends the streams that copy it, and any scheduler's
/// tasks may use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_adopt(
    scheduler: *mut tutti_scheduler,
    memory: *mut tutti_memory,
    shape: *const tutti_shape,
    options: *const tutti_array_options,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        let (executor, memory, out) = (borrow(scheduler)?, borrow(memory)?, output(out, "out")?);
        ensure!(
            !memory.is_lent(),
            InvalidArgument,
            "a task's array cannot be adopted; see tutti_context_delegate_array"
        );
        let layout = if shape.is_null() { Layout::of_bytes(memory.size() as u64) } else { layout(shape)? };
        out.write(shared::give(Array::adopt(executor, (memory, 0), layout, array_options(options)?)?));
        Ok(())
    })
}

/// Makes an array of the elements of a managed one from `starts` on. Both lists have `rank` numbers, which is the
/// array's rank and the tile's. It is destroyed on its own. Tiles may overlap, and those that do not get no edge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_tile(
    array: *mut tutti_array,
    rank: u32,
    starts: *const u64,
    extents: *const u64,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        ensure!(
            rank <= TUTTI_MAX_RANK,
            InvalidArgument,
            "a tile has a rank from 1 to {MAX_RANK}, not {rank}"
        );
        let (starts, extents) = (
            convert::array(starts, rank as usize, "starts")?,
            convert::array(extents, rank as usize, "extents")?,
        );
        output(out, "out")?.write(shared::give(borrow(array)?.tile(starts, extents)?));
        Ok(())
    })
}

/// The shape of a managed array or a tile in host memory, with its strides. An array of bytes has rank 1 and an
/// element size of 1. If there are no elements, all extents are 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_get_shape(
    array: *const tutti_array,
    out: *mut tutti_shape,
) -> tutti_status {
    guard(|| unsafe {
        let Shape { element_size, number, rank, extents, strides } = borrow(array)?.shape()?;
        let element_kind = number.map_or(TUTTI_ELEMENT_OTHER, |number| match number {
            Number::Signed => TUTTI_ELEMENT_SIGNED,
            Number::Unsigned => TUTTI_ELEMENT_UNSIGNED,
            Number::Real => TUTTI_ELEMENT_FLOAT,
        });
        let shape = tutti_shape {
            struct_size: 0,
            flags: 0,
            rank: rank as u32,
            element_kind,
            element_size,
            extents,
            strides,
        };
        convert::write_growable(out, shape)
    })
}

#[inline(always)]
unsafe fn write_view(
    location: Location,
    element_size: usize,
    rank: u32,
    out: &mut MaybeUninit<tutti_view>,
) -> Result<()> {
    // Its fields are integers, which are only written.
    let tutti_view { data, extents, strides } = unsafe { &mut *out.as_mut_ptr() };
    location.write_shape((element_size as u64, rank as usize), (extents, strides))?;
    *data = pointer(location.address);
    Ok(())
}

/// `tutti_context_get_array` with the extents and the strides, which differ from device to device.
///
/// `element_size` and `rank` are what the body expects, and are refused unless they are the array's. An array of
/// bytes passes for one of rank 1 with any element size that divides its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_get_view(
    context: *const tutti_context,
    index: usize,
    element_size: usize,
    rank: u32,
    out: *mut tutti_view,
) -> tutti_status {
    guard(|| unsafe {
        let (context, out) = (context::shared(context)?, output(out, "out")?);
        place::locate_in_body(context, index, |location| write_view(location, element_size, rank, out))
    })
}

/// `tutti_context_get_view` for a host worker, which has no context. `TUTTI_INVALID_STATE` unless the task runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_view(
    task: tutti_task,
    index: usize,
    element_size: usize,
    rank: u32,
    out: *mut tutti_view,
) -> tutti_status {
    guard(|| unsafe {
        let (task, out) = (Task::checked(task)?, output(out, "out")?);
        place::locate(task, index, |location| write_view(location, element_size, rank, out))
    })
}
