//! The driver's state for the calling thread, which is the host's and is left as it was found.

use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as RELAXED;
use cudarc::driver::sys::{CUcontext, CUstreamCaptureMode};

use super::Driver;
use super::driver::{Code, SUCCESS};

/// Keeps a context current on this thread, and then puts back the one that was.
#[must_use]
pub struct Current {
    driver: &'static Driver,
    is_pushed: bool,
    /// The capture mode to go back to. An integer, since a newer driver may have more of them.
    mode: u32,
    _this_thread: PhantomData<*const ()>,
}

impl Current {
    /// # Safety
    /// `context` is one of the driver's.
    pub(super) unsafe fn enter(
        driver: &'static Driver,
        context: CUcontext,
    ) -> Result<Self, (Code, &'static str)> {
        let mut current = null_mut();
        // SAFETY: it writes one handle.
        let is_pushed =
            unsafe { (driver.api.cuCtxGetCurrent)(&mut current) } != SUCCESS || current != context;
        // SAFETY: the caller's contract.
        match if is_pushed { unsafe { (driver.api.cuCtxPushCurrent_v2)(context) } } else { SUCCESS } {
            SUCCESS => Ok(Self { driver, is_pushed, mode: RELAXED as u32, _this_thread: PhantomData }),
            code => Err((code, "cuCtxPushCurrent")),
        }
    }

    /// Also lets the thread allocate, load, query and wait while the host captures a stream. By default the
    /// driver refuses those calls on every thread, and ruins the capture.
    pub(super) fn relaxed(mut self) -> Self {
        self.exchange_mode();
        self
    }

    fn exchange_mode(&mut self) {
        let mode = (&raw mut self.mode).cast::<CUstreamCaptureMode>();
        // SAFETY: it exchanges one value of that size.
        unsafe { (self.driver.api.cuThreadExchangeStreamCaptureMode)(mode) };
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if self.mode != RELAXED as u32 {
            self.exchange_mode();
        }
        if self.is_pushed {
            // SAFETY: this undoes the push in `enter`, on the same thread.
            unsafe { (self.driver.api.cuCtxPopCurrent_v2)(&mut null_mut()) };
        }
    }
}
