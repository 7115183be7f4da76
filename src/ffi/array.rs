//! `tutti_array`.

use std::ffi::{c_char, c_void};

use super::body::{to_body, tutti_task, tutti_task_fn};
use super::convert::{self, Growable, output};
use super::device::tutti_device;
use super::object::{self, Opaque, borrow};
use super::shared::{self, Shared};
use super::status::{guard, tutti_status};
use crate::array::{AccessRef, Array, AsAccess, Mode};
use crate::device::Facade;
use crate::error::{Error, HostPointer, Result, error};
use crate::place;
use crate::sync::Arc;
use crate::task::Task;
use crate::tuning::MAX_TASK_DEVICES;

/// Data that tasks read and write, or a slice of it. Tasks go to the devices that have their arrays.
pub struct tutti_array;

impl Opaque for tutti_array {
    const NAME: &'static str = "array";
    type Value = Arc<Array>;
}

impl Shared for tutti_array {
    type Target = Array;

    fn facade(array: &Array) -> &Facade {
        &array.facade
    }
}

/// What a task does with an array: one of `TUTTI_ACCESS_*`.
pub type tutti_access_mode = i32;

/// The task reads the array.
pub const TUTTI_ACCESS_IN: tutti_access_mode = 0;
/// The task writes all of it, and reads none of what it held.
pub const TUTTI_ACCESS_OUT: tutti_access_mode = 1;
/// The task reads and writes it.
pub const TUTTI_ACCESS_INOUT: tutti_access_mode = 2;
/// The task reads it. Later writers wait for the task, but are not skipped if it fails or is cancelled. This mode and
/// the following are only for tasks, and only for managed arrays.
pub const TUTTI_ACCESS_IN_MAY_FAIL: tutti_access_mode = 3;
/// The task reads and writes it alone. Such tasks with no other use between them run in any order.
pub const TUTTI_ACCESS_COMMUTE: tutti_access_mode = 4;
/// The task gets memory of its own with the array's extents, and no contents. That adds no edge.
pub const TUTTI_ACCESS_SCRATCH: tutti_access_mode = 5;
/// The task adds to a private copy, which starts as zeros and which other such tasks use before and after it. The
/// copies are added to the array before its next other use. Its shape must say that the elements are numbers.
pub const TUTTI_ACCESS_REDUCE_SUM: tutti_access_mode = 6;
/// The same for the least value.
pub const TUTTI_ACCESS_REDUCE_MIN: tutti_access_mode = 7;
/// The same for the greatest value.
pub const TUTTI_ACCESS_REDUCE_MAX: tutti_access_mode = 8;
/// The same with the operator from `tutti_array_set_reduction`.
pub const TUTTI_ACCESS_REDUCE_CUSTOM: tutti_access_mode = 9;

#[inline(always)]
pub(super) fn mode(mode: tutti_access_mode) -> Result<Mode> {
    match mode {
        TUTTI_ACCESS_IN => Ok(Mode::In),
        TUTTI_ACCESS_OUT => Ok(Mode::Out),
        TUTTI_ACCESS_INOUT => Ok(Mode::InOut),
        TUTTI_ACCESS_IN_MAY_FAIL => Ok(Mode::InMayFail),
        TUTTI_ACCESS_COMMUTE => Ok(Mode::Commute),
        TUTTI_ACCESS_SCRATCH => Ok(Mode::Scratch),
        TUTTI_ACCESS_REDUCE_SUM => Ok(Mode::Sum),
        TUTTI_ACCESS_REDUCE_MIN => Ok(Mode::Min),
        TUTTI_ACCESS_REDUCE_MAX => Ok(Mode::Max),
        TUTTI_ACCESS_REDUCE_CUSTOM => Ok(Mode::Reduce),
        _ => Err(no_such_mode(mode)),
    }
}

#[cold]
fn no_such_mode(mode: tutti_access_mode) -> Error {
    error!(InvalidArgument, "{mode} is not a tutti_access_mode")
}

#[cold]
fn no_such_slot(slot: u32) -> Error {
    error!(InvalidArgument, "there is no slot {slot}: a task has at most {MAX_TASK_DEVICES} devices")
}

/// A task's use of an array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_access {
    pub array: *mut tutti_array,
    pub mode: tutti_access_mode,
    /// Which of the task's devices uses it.
    pub slot: u32,
}

#[inline(always)]
pub(super) unsafe fn access<'a>(given: &tutti_access) -> Result<AccessRef<'a>> {
    let slot = given.slot;
    if slot as usize >= MAX_TASK_DEVICES {
        return Err(no_such_slot(slot));
    }
    Ok(AccessRef { array: unsafe { borrow(given.array) }?, mode: mode(given.mode)?, slot })
}

/// One that [`access`] has passed.
#[repr(transparent)]
pub(super) struct CheckedAccess(tutti_access);

#[inline(always)]
pub(super) unsafe fn checked_accesses<'a>(
    pointer: *const tutti_access,
    count: usize,
) -> Result<&'a [CheckedAccess]> {
    let given = unsafe { convert::array(pointer.cast::<CheckedAccess>(), count, "accesses") }?;
    for one in given {
        unsafe { access(&one.0) }?;
    }
    Ok(given)
}

impl AsAccess for CheckedAccess {
    #[inline(always)]
    fn get(&self) -> AccessRef<'_> {
        let tutti_access { array, mode: given, slot } = self.0;
        // The check has passed the mode, whose number is the same in Rust.
        unsafe {
            AccessRef {
                array: object::borrow_again(array),
                mode: std::mem::transmute::<u8, Mode>(given as u8),
                slot,
            }
        }
    }
}

/// For `tutti_array_declare`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_array_declaration {
    pub struct_size: u32,
    /// None is defined yet, so it must be 0.
    pub flags: u32,
    /// What messages call the array.
    pub name: *const c_char,
    pub size_bytes: u64,
    /// The body of the array's data tasks, which gets `host_array`. With NULL they go to a host worker, which
    /// gets `host_array` as their `host_task`.
    pub mover: tutti_task_fn,
    pub host_array: *mut c_void,
}

// SAFETY: integers and pointers that may be NULL, with no padding.
unsafe impl Growable for tutti_array_declaration {
    const NAME: &'static str = "tutti_array_declaration";
}

/// Declares an array whose data the host keeps and moves. It adds no edges and takes no device memory.
///
/// Each use of it gets a data task, which runs before the user and after those of the user's ancestors that
/// write the array, or read it if the user writes. `tutti_task_get_transfer` says what to move.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_declare(
    declaration: *const tutti_array_declaration,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        let (given, out) = (convert::options(declaration)?, output(out, "out")?);
        convert::flags(given.flags, 0, tutti_array_declaration::NAME)?;
        let (name, host) = (convert::name(given.name)?, HostPointer::new(given.host_array));
        out.write(shared::give(Array::declare(name, given.size_bytes, to_body(given.mover), host)));
        Ok(())
    })
}

/// Makes an array that is part of another. It starts with the same host pointer, and is destroyed on its own.
/// Of an array with a shape, the bytes must be a tile with no gaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_slice(
    array: *mut tutti_array,
    offset_bytes: u64,
    size_bytes: u64,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared::give(borrow(array)?.slice(offset_bytes, size_bytes)?));
        Ok(())
    })
}

/// Lets go of an array. It lives on while slices or tasks use it.
///
/// The exception is an array that is still registered. That is released and unregistered first, with no timeout
/// and no report of a writer's failure, so that its memory can be freed when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_destroy(array: *mut tutti_array) -> tutti_status {
    guard(|| unsafe {
        borrow(array)?.clone().before_destruction(&place::DROP_HOOKS)?;
        shared::release(array).map(drop)
    })
}

/// Where the array starts in the whole that it is a slice of, and its size. That of a tile reaches from its first
/// element to the end of its last. Either output may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_get_range(
    array: *const tutti_array,
    out_offset_bytes: *mut u64,
    out_size_bytes: *mut u64,
) -> tutti_status {
    guard(|| unsafe {
        let array = borrow(array)?;
        convert::write_optional(out_offset_bytes, array.offset());
        convert::write_optional(out_size_bytes, array.size());
        Ok(())
    })
}

/// Changes the size of a declared array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_set_size(array: *mut tutti_array, size_bytes: u64) -> tutti_status {
    guard(|| unsafe { borrow(array)?.require_declared("resize").map(|array| array.set_size(size_bytes)) })
}

/// Sets the pointer that a declared array's later data tasks get.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_set_host(
    array: *mut tutti_array,
    host_array: *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        borrow(array)?
            .require_declared("set the host pointer of")
            .map(|array| array.set_host(HostPointer::new(host_array)))
    })
}

/// Says that a device has a declared array, or with `tracked` 0 that it no longer has. A slice stands for its
/// whole array. Mapping a task tracks its arrays on its devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_set_tracked(
    array: *mut tutti_array,
    device: *const tutti_device,
    tracked: i32,
) -> tutti_status {
    guard(|| unsafe {
        borrow(array)?.require_declared("track")?.set_tracked(borrow(device)?, tracked != 0);
        Ok(())
    })
}

/// Whether the array is tracked on a device, and how many unfinished tasks mapped there use it. A slice stands
/// for its whole array. Either output may be NULL.
///
/// A managed array or slice is tracked where all of its own bytes are valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_get_presence(
    array: *const tutti_array,
    device: *const tutti_device,
    out_tracked: *mut i32,
    out_num_active_tasks: *mut u64,
) -> tutti_status {
    guard(|| unsafe {
        let (array, device) = (borrow(array)?, borrow(device)?);
        convert::write_optional(out_tracked, array.is_on(device).into());
        if !out_num_active_tasks.is_null() {
            out_num_active_tasks.write(place::num_users(array, device));
        }
        Ok(())
    })
}

/// Says that a task that has not been spawned uses an array on its device in `slot`. The task keeps the array
/// alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_add_array(
    task: tutti_task,
    array: *mut tutti_array,
    mode: tutti_access_mode,
    slot: u32,
) -> tutti_status {
    guard(|| unsafe {
        place::add_array(Task::checked(task)?, &access(&tutti_access { array, mode, slot })?.owned())
    })
}

/// What a data task is to do. Its pointers are lent until that ends.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_transfer {
    pub struct_size: u32,
    /// 0 if the task is not a data task, or has ended. The other fields are 0 then.
    pub is_data_task: i32,
    /// The task that will use the array.
    pub owner: tutti_task,
    pub access: tutti_access,
    /// Where the array must be.
    pub device: *mut tutti_device,
}

// SAFETY: integers and pointers that may be NULL, with no padding.
unsafe impl Growable for tutti_transfer {
    const NAME: &'static str = "tutti_transfer";
}

/// Says whether a task is a data task, and if so what it is to move.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_transfer(task: tutti_task, out: *mut tutti_transfer) -> tutti_status {
    guard(|| unsafe {
        let value =
            place::transfer(Task::checked(task)?).map_or(std::mem::zeroed(), |found| tutti_transfer {
                struct_size: 0,
                is_data_task: 1,
                owner: found.owner.raw(),
                access: tutti_access {
                    array: shared::lend(&found.access.array),
                    mode: found.access.mode as tutti_access_mode,
                    slot: found.access.slot,
                },
                device: shared::lend(&found.device),
            });
        convert::write_growable(out, value)
    })
}
