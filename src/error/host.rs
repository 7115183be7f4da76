//! What the library keeps for the host.

use std::ffi::c_void;

use crate::shield;
use crate::tsan::{self, Key};

/// A host's object that goes with a failure, such as a C++ exception.
pub struct Payload {
    pub tag: u64,
    pub pointer: HostPointer,
    pub drop: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(drop) = self.drop {
            // Its last user may have been any thread.
            Key::EVERYTHING.acquire();
            // SAFETY: the host gave this function to be called once with this pointer.
            tsan::call_host(|| unsafe { shield::call(drop, (self.pointer.get(),)) });
        }
    }
}

/// A pointer that the library keeps for the host and never dereferences.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct HostPointer(usize);

impl HostPointer {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}
