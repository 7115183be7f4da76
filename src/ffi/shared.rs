//! Objects that the library hands out more than once, always as the same pointer.
//!
//! `object::borrow` reads them like any other. Their `Arc` is an uncounted copy, so they are made with
//! [`lend`] or [`give`] and destroyed with [`release`], never with `publish` and `retire`.

use super::object::{self, Opaque, borrow};
use crate::device::Facade;
use crate::error::{HostPointer, Result, ensure};
use crate::sync::{Arc, Ordering::*};

pub(super) trait Shared: Opaque<Value = Arc<Self::Target>> {
    type Target;

    fn facade(target: &Self::Target) -> &Facade;
}

/// A pointer that is good while `value` lives, and that the host does not destroy.
pub(super) fn lend<T: Shared>(value: &Arc<T::Target>) -> *mut T {
    fn free<T: Shared>(pointer: HostPointer) {
        // SAFETY: the facade frees its pointer once. The copy inside was never counted.
        std::mem::forget(unsafe { object::retire(pointer.get().cast::<T>()) });
    }

    let (pointer, _) = T::facade(value).pointer.get_or_init(|| {
        // SAFETY: the copy is never dropped, and goes with the object that it points to.
        let uncounted = unsafe { std::ptr::read(value) };
        (HostPointer::new(object::publish::<T>(uncounted).cast()), free::<T>)
    });
    pointer.get().cast()
}

/// A pointer that the host must destroy.
pub(super) fn give<T: Shared>(value: Arc<T::Target>) -> *mut T {
    let pointer = lend(&value);
    T::facade(&value).held.fetch_add(1, Relaxed);
    std::mem::forget(value);
    pointer
}

/// Takes back a reference that [`give`] gave.
///
/// # Safety
/// As for `object::borrow`.
pub(super) unsafe fn release<T: Shared>(pointer: *mut T) -> Result<Arc<T::Target>> {
    // SAFETY: the caller's contract.
    let value = unsafe { borrow(pointer) }?;
    ensure!(
        T::facade(value).held.fetch_update(Relaxed, Relaxed, |held| held.checked_sub(1)).is_ok(),
        InvalidHandle,
        "the {} has been destroyed already, or was only lent to the host",
        T::NAME
    );
    // SAFETY: this takes over the reference that `give` forgot.
    Ok(unsafe { std::ptr::read(value) })
}
