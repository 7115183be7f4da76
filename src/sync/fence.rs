//! Pairs of fences of which one side runs for every task, and the other rarely.
//!
//! A [`light_fence`] and a [`heavy_fence`] order memory as two sequentially consistent fences would. The
//! light one only restrains the compiler, and the heavy one has the kernel interrupt every running thread of
//! the process. Where the kernel refuses that, both are ordinary fences.

use std::sync::atomic::{AtomicBool, Ordering::*, compiler_fence, fence};

static ASYMMETRIC: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

fn register() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Comes before the creation of anything that uses the fences. The first call in a process that has
/// threads takes some milliseconds.
pub fn prepare_fences() {
    if !ASYMMETRIC.load(Relaxed) && register() {
        ASYMMETRIC.store(true, SeqCst);
    }
}

#[inline(always)]
pub fn light_fence() {
    if ASYMMETRIC.load(Relaxed) { compiler_fence(SeqCst) } else { fence(SeqCst) }
}

pub fn heavy_fence() {
    fence(SeqCst);
    let interrupt = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if ASYMMETRIC.load(SeqCst) && !(interrupt() || register() && interrupt()) {
        // The host has forbidden the call since. Stores that are under way land long before this is over.
        ASYMMETRIC.store(false, SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// A sequentially consistent fence, right after an atomic exchange that succeeded. On x86 that was one.
#[inline(always)]
pub fn fence_after_exchange() {
    if cfg!(target_arch = "x86_64") { compiler_fence(SeqCst) } else { fence(SeqCst) }
}
