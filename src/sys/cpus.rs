//! Which CPUs this process may use, and how much of them.

use super::{cgroup, openmp};

/// Room for 8192 CPUs, the kernel's largest configuration. The C library's `cpu_set_t` has room for 1024.
type Mask = [u64; 128];

/// How many of these the cgroup's quota lets run at once, and at least 1.
pub fn usable(cpus: &[usize]) -> usize {
    cpus.len().min(cgroup::cpu_quota().unwrap_or(usize::MAX)).max(1)
}

/// The CPUs for threads that the calling one starts: its own, unless it is OpenMP that has confined it.
pub fn available() -> Vec<usize> {
    let own = allowed();
    openmp::widen(&own).unwrap_or(own)
}

/// The CPUs that the calling thread may run on, in order.
pub fn allowed() -> Vec<usize> {
    let mut mask: Mask = [0; _];
    // SAFETY: the size is that of `mask`. On failure it stays empty.
    unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
    (0..mask.len() * 64).filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1).collect()
}

/// Confines the calling thread to `cpus`, which come from the kernel.
pub fn confine(cpus: &[usize]) -> std::io::Result<()> {
    let mut mask: Mask = [0; _];
    for cpu in cpus.iter().filter(|&&cpu| cpu < 8 * size_of::<Mask>()) {
        mask[cpu / 64] |= 1 << (cpu % 64);
    }
    // SAFETY: the size is that of `mask`.
    match unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
