//! Which CPUs this process may use, and how much of them.

use std::num::NonZero;

/// Room for 8192 CPUs, the kernel's largest configuration.
type Mask = [u64; 128];

/// The lesser of the calling thread's CPU set and the cgroup's quota, and at least 1.
pub fn usable() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The CPUs that the calling thread may run on, in order.
pub fn allowed() -> Vec<usize> {
    let mut mask: Mask = [0; _];
    // SAFETY: the size is that of `mask`. On failure it stays empty.
    unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
    (0..mask.len() * 64).filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1).collect()
}

/// Confines the calling thread to `cpus`, which come from [`allowed`].
pub fn confine(cpus: &[usize]) -> std::io::Result<()> {
    let mut mask: Mask = [0; _];
    for cpu in cpus {
        mask[cpu / 64] |= 1 << (cpu % 64);
    }
    // SAFETY: the size is that of `mask`.
    match unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
