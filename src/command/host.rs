//! The host's functions as commands.

use std::ffi::c_void;
use std::sync::OnceLock;

use crate::device::{Fault, Outcome};
use crate::error::{HostPointer, Payload};
use crate::shield;
use crate::tsan;

pub struct HostFunction {
    /// Returns 0, or a code that fails the stream.
    pub function: unsafe extern "C" fn(*mut c_void) -> i32,
    pub arg: HostPointer,
    /// Drops `arg`. It is set once the command has been accepted.
    pub owner: OnceLock<Payload>,
}

impl HostFunction {
    pub(super) fn call(&self) -> Outcome {
        // SAFETY: the host gave this function to be called with this pointer.
        match tsan::call_host(|| unsafe { shield::call(self.function, (self.arg.get(),)) }) {
            0 => Ok(()),
            code => Err(Fault::of_host_code(
                code,
                format_args!("a command buffer's host function failed with code {code}"),
            )),
        }
    }
}
