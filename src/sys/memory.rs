//! The C library's memory, the machine's, and cache hints.

use std::ptr::NonNull;

use super::cgroup;
use super::mapping::Mapping;

pub const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory that is never freed. Its pages cost nothing until they are touched.
///
/// It comes from `calloc` and not `mmap` so that leak checkers follow the pointers stored in it.
pub struct Block {
    allocation: NonNull<u8>,
}

// SAFETY: a `Block` only names its memory.
unsafe impl Send for Block {}

impl Block {
    pub fn new(bytes: usize) -> Option<Self> {
        // SAFETY: any size may be asked for.
        let allocation = unsafe { libc::calloc(1, bytes + HUGE_PAGE) };
        NonNull::new(allocation.cast()).map(|allocation| Self { allocation })
    }

    /// The first usable byte, aligned to a huge page.
    pub fn start(&self) -> *mut u8 {
        self.allocation.as_ptr().map_addr(|address| address.next_multiple_of(HUGE_PAGE))
    }
}

/// Asks for a range to be faulted in a huge page at a time. The kernel may decline.
pub fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    // SAFETY: the advice changes no contents, and is refused for what is not mapped.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
}

/// The same for a vector that has just grown, if it is large.
#[inline]
pub fn prefer_huge_pages_for<T>(vector: &Vec<T>) {
    let bytes = vector.capacity() * size_of::<T>();
    if bytes >= 2 * HUGE_PAGE {
        // Advice for only a part would split the C library's mapping, which it could then no longer grow.
        let lead = vector.as_ptr().addr() % page_bytes();
        prefer_huge_pages(vector.as_ptr().cast::<u8>().cast_mut().wrapping_sub(lead), lead + bytes);
    }
}

/// Bytes that are not cleared, in huge pages if there are enough. `alignment` is a power of two.
pub fn allocate(bytes: usize, alignment: usize) -> Option<*mut u8> {
    let (mut start, large) = (std::ptr::null_mut(), bytes >= 2 * HUGE_PAGE);
    // SAFETY: it writes one pointer.
    if unsafe { libc::posix_memalign(&mut start, if large { HUGE_PAGE } else { alignment }, bytes) } != 0 {
        return None;
    }
    if large {
        prefer_huge_pages(start.cast(), bytes);
    }
    Some(start.cast())
}

/// # Safety
/// `start` came from [`allocate`], and is not used again.
pub unsafe fn free(start: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { libc::free(start.cast()) }
}

/// Gives the pages of a large range back to the system. `free` keeps those that lie among allocations in use.
///
/// # Safety
/// The bytes are the caller's, and their contents are not needed.
pub unsafe fn discard(start: *mut u8, bytes: usize) {
    const LARGE: usize = 256 << 10;
    if bytes >= LARGE {
        let (page, lead) = (page_bytes(), start.align_offset(page_bytes()));
        // SAFETY: the whole pages within the caller's bytes.
        unsafe { libc::madvise(start.add(lead).cast(), (bytes - lead) / page * page, libc::MADV_DONTNEED) };
    }
}

pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The machine's memory.
pub fn physical_bytes() -> u64 {
    // SAFETY: `sysconf` only reads.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * page_bytes() as u64
}

/// As much of it as the process's cgroup allows.
pub fn usable_bytes() -> u64 {
    physical_bytes().min(cgroup::memory_limit().unwrap_or(u64::MAX))
}

/// Whether `bytes` more could be allocated now.
pub fn has_room_for(bytes: usize) -> bool {
    // Not `malloc`: where that fails, glibc maps another arena, and so uses up the room that was left.
    Mapping::sparse(bytes).is_ok()
}

/// Starts to fetch the cache line at any address, without taking it from another core.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Three cache lines.
pub const PREFETCHED_BYTES: usize = 192;

/// [`prefetch_for_write`] for one `BLOCK` of [`PREFETCHED_BYTES`] from an address on.
#[inline(always)]
pub fn prefetch_lines_for_write<const BLOCK: usize>(start: *const std::ffi::c_void) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see; processors without it decode a no-op.
    unsafe {
        std::arch::asm!(
            "prefetchw [{0} + {1}]", "prefetchw [{0} + {1} + 64]", "prefetchw [{0} + {1} + 128]",
            in(reg) start, const BLOCK * PREFETCHED_BYTES, options(nostack, readonly, preserves_flags)
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    for at in (0..PREFETCHED_BYTES).step_by(64) {
        prefetch_for_write(start.wrapping_byte_add(BLOCK * PREFETCHED_BYTES + at));
    }
}

/// Starts to fetch a cache line that this core will soon write.
#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see; processors without it decode a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch has no effect that a program can see.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
