//! Reductions, tokens, moving an array's contents, and arrays for a task's children.

use std::ffi::{c_char, c_void};

use super::array::tutti_array;
use super::body::{tutti_context, tutti_drop_fn, tutti_task};
use super::context;
use super::convert::{self, Growable, output};
use super::device::tutti_device;
use super::object::borrow;
use super::scheduler::tutti_scheduler;
use super::shared;
use super::status::{guard, guard_unrecorded, tutti_status};
use crate::array::{Array, Operator};
use crate::error::{HostPointer, Payload, ensure, error};
use crate::place;
use crate::task::{Task, expect_bytes};

/// Combines each of `count` elements at `from` into that at `into`, in host memory. A code other than 0 fails the
/// reduction. Any thread may call it, and several at once.
pub type tutti_array_combine_fn = Option<
    unsafe extern "C" fn(arg: *mut c_void, into: *mut c_void, from: *const c_void, count: usize) -> i32,
>;

/// For `tutti_array_set_reduction`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_reduction {
    pub struct_size: u32,
    /// None is defined yet, so it must be 0.
    pub flags: u32,
    /// That of the array's shape. An array of bytes can have any.
    pub element_size: u64,
    /// The element that changes nothing when it is combined with another. It is copied.
    pub identity: *const c_void,
    /// It must be associative and commutative.
    pub combine: tutti_array_combine_fn,
    /// What `combine` and `drop` get.
    pub arg: *mut c_void,
    /// Called once the array and its reductions are done with it.
    pub drop: tutti_drop_fn,
}

// SAFETY: integers and pointers that may be NULL, with no padding.
unsafe impl Growable for tutti_reduction {
    const NAME: &'static str = "tutti_reduction";
}

/// Sets the operator of `TUTTI_ACCESS_REDUCE_CUSTOM` for the tasks spawned from now on. A slice or a tile stands for its
/// whole array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_set_reduction(
    array: *mut tutti_array,
    reduction: *const tutti_reduction,
) -> tutti_status {
    guard(|| unsafe {
        let tutti_reduction { flags, element_size, identity, combine, arg, drop, .. } =
            convert::options(reduction)?;
        convert::flags(flags, 0, tutti_reduction::NAME)?;
        let combine =
            combine.ok_or_else(|| error!(InvalidArgument, "a reduction needs a `combine` function"))?;
        ensure!(!identity.is_null(), InvalidArgument, "a reduction needs an `identity`");
        borrow(array)?.clone().set_operator(element_size, || {
            expect_bytes(element_size as usize)?;
            let identity = convert::array(identity.cast::<u8>(), element_size as usize, "identity")?.into();
            Ok(Operator { identity, combine, user: Payload { tag: 0, pointer: HostPointer::new(arg), drop } })
        })
    })
}

/// Makes a managed array that orders the tasks which use it, and holds no data. Its size is 0 and its address NULL.
/// `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_create_token(
    name: *const c_char,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared::give(Array::token(convert::name(name)?)?));
        Ok(())
    })
}

/// Spawns a task that copies a managed array to a device, as a reader with `TUTTI_ACCESS_IN_MAY_FAIL` would. The copy
/// can be evicted like any other. `out` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_prefetch(
    array: *mut tutti_array,
    scheduler: *mut tutti_scheduler,
    device: *const tutti_device,
    out: *mut tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_array_prefetch", || unsafe {
        let accepted = &mut |task: Task| convert::write_optional(out, task.raw());
        place::spawn_prefetch(borrow(scheduler)?, borrow(array)?, borrow(device)?, accepted)
    })
}

/// `tutti_array_prefetch` to the array's own memory: the host's, or that which it has adopted. A later acquire,
/// eviction or unregistering then has nothing to copy. `out` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_write_back(
    array: *mut tutti_array,
    scheduler: *mut tutti_scheduler,
    out: *mut tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_array_write_back", || unsafe {
        let (array, accepted) = (borrow(array)?, &mut |task: Task| convert::write_optional(out, task.raw()));
        place::spawn_prefetch(borrow(scheduler)?, array, &array.home()?, accepted)
    })
}

/// Spawns a task that waits as a writer would, and then drops the contents of a managed array. No device writes them
/// back, and they count as never written: a reader fails, and a reduction starts from its identity. `out` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_array_discard(
    array: *mut tutti_array,
    scheduler: *mut tutti_scheduler,
    out: *mut tutti_task,
) -> tutti_status {
    guard_unrecorded("tutti_array_discard", || unsafe {
        place::spawn_discard(borrow(scheduler)?, borrow(array)?, &mut |task| {
            convert::write_optional(out, task.raw())
        })
    })
}

/// Registers the elements of the running task's access `index`, where the task has them, as a new array with an order
/// of its own. So the body can spawn children on that and its tiles, on any device, and wait for them. It first waits
/// for the work on the task's stream. If the task only reads the elements, the array is read-only.
///
/// The body leaves the elements alone until it has unregistered or destroyed the array, which waits for the children.
/// If it returns before that, those that have not started are cancelled. The task fails then, and also if the array
/// was left without good data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_delegate_array(
    context: *mut tutti_context,
    index: usize,
    out: *mut *mut tutti_array,
) -> tutti_status {
    guard(|| unsafe {
        let (context, out) = (context::own(context)?, output(out, "out")?);
        out.write(shared::give(place::delegate(
            context.refuse_if_replayed("tutti_context_delegate_array")?,
            index,
        )?));
        Ok(())
    })
}
