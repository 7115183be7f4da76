//! Objects that cross the boundary as opaque pointers.

use crate::error::{Error, Result, error};
use crate::sys::fork::Epoch;

/// A C type, and what a pointer to it stands for.
pub(super) trait Opaque: Sized {
    /// What messages call it. No two types share one.
    const NAME: &'static str;
    type Value;
}

#[repr(C)]
struct Object<V> {
    /// Tells the types apart, and a live object from most other memory.
    mark: u64,
    epoch: Epoch,
    value: V,
}

const fn mark(name: &str) -> u64 {
    let (mut hash, mut rest) = (0x7475_7474_6921_u64, name.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = (hash.wrapping_mul(0x0100_0000_01b3) ^ *byte as u64, tail);
    }
    hash
}

pub(super) fn publish<T: Opaque>(value: T::Value) -> *mut T {
    Box::into_raw(Box::new(Object { mark: const { mark(T::NAME) }, epoch: Epoch::now(), value })).cast()
}

/// [`publish`] with no allocation, for a value that keeps `room` alive.
///
/// # Safety
/// Nothing else uses the room until [`retire_in_place`].
pub(super) unsafe fn publish_in<T: Opaque, Room>(room: *mut Room, value: T::Value) -> *mut T {
    const { assert!(size_of::<Object<T::Value>>() <= size_of::<Room>()) };
    const { assert!(align_of::<Object<T::Value>>() <= align_of::<Room>()) };
    let object = Object { mark: const { mark(T::NAME) }, epoch: Epoch::now(), value };
    // SAFETY: it fits, and the room is the caller's to give.
    unsafe { room.cast::<Object<T::Value>>().write(object) };
    room.cast()
}

/// The value behind a pointer. A call that may block clones it, because the host may destroy the object
/// meanwhile.
///
/// # Safety
/// `pointer` is NULL or points to an object of the library, of any type.
#[inline(always)]
pub(super) unsafe fn borrow<'a, T: Opaque>(pointer: *const T) -> Result<&'a T::Value> {
    let object = pointer.cast::<Object<T::Value>>();
    // SAFETY: every object starts with a mark and an epoch, and the mark proves the rest.
    unsafe {
        if object.is_null() || !object.is_aligned() || (*object).mark != const { mark(T::NAME) } {
            return Err(not_an_object(T::NAME, pointer.addr()));
        }
        if (*object).epoch.is_current() { Ok(&(*object).value) } else { Err(inherited(T::NAME)) }
    }
}

/// The same with no word on what is wrong.
///
/// # Safety
/// As for [`borrow`].
#[inline(always)]
pub(super) unsafe fn try_borrow<'a, T: Opaque>(pointer: *const T) -> Option<&'a T::Value> {
    let object = pointer.cast::<Object<T::Value>>();
    // SAFETY: as in `borrow`.
    unsafe {
        let is_object = !object.is_null() && object.is_aligned() && (*object).mark == const { mark(T::NAME) };
        (is_object && (*object).epoch.is_current()).then(|| &(*object).value)
    }
}

/// The value behind a pointer that [`borrow`] has just passed.
///
/// # Safety
/// It has.
#[inline(always)]
pub(super) unsafe fn borrow_again<'a, T: Opaque>(pointer: *const T) -> &'a T::Value {
    // SAFETY: the caller's contract.
    unsafe { &(*pointer.cast::<Object<T::Value>>()).value }
}

/// Frees an object and returns its value.
///
/// # Safety
/// As for [`borrow`], and the pointer is not used again.
pub(super) unsafe fn retire<T: Opaque>(pointer: *mut T) -> Result<T::Value> {
    let object = pointer.cast::<Object<T::Value>>();
    // SAFETY: once `borrow` has passed it, the pointer is one that `publish` returned.
    unsafe {
        borrow(pointer)?;
        (&raw mut (*object).mark).write_volatile(0);
        Ok(Box::from_raw(object).value)
    }
}

/// # Safety
/// As for [`retire`], with a type whose objects come from [`publish_in`].
pub(super) unsafe fn retire_in_place<T: Opaque>(pointer: *mut T) -> Result<T::Value> {
    // SAFETY: once the mark is gone, nothing reads the value again.
    unsafe {
        let value = std::ptr::read(borrow(pointer)?);
        (&raw mut (*pointer.cast::<Object<T::Value>>()).mark).write_volatile(0);
        Ok(value)
    }
}

/// Makes an object count as destroyed, and keeps its memory and its value for [`revive`].
///
/// # Safety
/// [`borrow`] has just passed the pointer.
#[inline(always)]
pub(super) unsafe fn suspend<T: Opaque>(pointer: *mut T) {
    // SAFETY: the caller's contract.
    unsafe { (*pointer.cast::<Object<T::Value>>()).mark = 0 }
}

/// # Safety
/// The pointer is one that [`publish`] has returned in this process, and has not been retired.
#[inline(always)]
pub(super) unsafe fn revive<T: Opaque>(pointer: *mut T) {
    // SAFETY: the caller's contract.
    unsafe { (*pointer.cast::<Object<T::Value>>()).mark = const { mark(T::NAME) } }
}

#[cold]
fn not_an_object(name: &str, address: usize) -> Error {
    match address {
        0 => error!(InvalidArgument, "the {name} is NULL"),
        _ => error!(InvalidHandle, "{address:#x} is not a {name}, or has been destroyed"),
    }
}

#[cold]
fn inherited(name: &str) -> Error {
    error!(InvalidHandle, "the {name} belongs to the process that forked this one; create a new one")
}
