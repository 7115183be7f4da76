//! The one pointer by which the host knows a shared object. `ffi::shared` makes and reads it.

use std::sync::OnceLock;

use crate::error::HostPointer;
use crate::sync::AtomicU64;

/// Lives in the object, so the pointer is good for exactly as long as the object is.
#[derive(Default)]
pub struct Facade {
    /// The pointer, and what frees it.
    pub pointer: OnceLock<(HostPointer, fn(HostPointer))>,
    /// How many of the object's references are the host's.
    pub held: AtomicU64,
}

impl Drop for Facade {
    fn drop(&mut self) {
        if let Some(&(pointer, free)) = self.pointer.get() {
            free(pointer);
        }
    }
}
