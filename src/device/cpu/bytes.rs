//! Copies and fills, which the copy engine does.

use std::ptr::with_exposed_provenance_mut as pointer;

use crate::copy;
use crate::device::{Fill, Outcome, Transfer};
use crate::executor::Executor;
use crate::sync::Arc;
use crate::tsan;

impl Transfer {
    /// Has ThreadSanitizer check a copy that the host has asked for against the host's own accesses.
    pub(in crate::device) fn show_to_sanitizer(&self) {
        tsan::note_transfer(self.to.value, Some(self.from.value), self.bytes);
    }
}

impl Fill {
    pub(in crate::device) fn show_to_sanitizer(&self) {
        tsan::note_transfer(self.address, None, self.count * usize::from(self.element_size));
    }
}

/// # Safety
/// The transfer has been checked, and both ends are alive and the CPU's.
#[inline]
pub unsafe fn copy(executor: &Arc<Executor>, transfer: &Transfer) -> Outcome {
    let Transfer { to, from, bytes } = *transfer;
    // SAFETY: the caller's contract.
    copy::run(executor, &unsafe { copy::Transfer::copy(pointer(to.value), pointer(from.value), bytes) }?);
    Ok(())
}

/// # Safety
/// The fill has been checked, and its memory is alive and the CPU's.
#[inline]
pub unsafe fn fill(executor: &Arc<Executor>, fill: &Fill) -> Outcome {
    let Fill { address, value, element_size, .. } = *fill;
    // SAFETY: the caller's contract.
    copy::run(executor, &unsafe {
        copy::Transfer::fill(pointer(address), value.into(), element_size.into(), fill.bytes())
    }?);
    Ok(())
}
