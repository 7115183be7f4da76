//! Pages straight from the kernel.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// It is unmapped when dropped.
pub struct Mapping {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: a `Mapping` only names its pages. Whoever follows `start` answers for what it does there.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
const READ_AND_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

impl Mapping {
    /// Zeroed pages, which cost nothing until they are touched.
    pub fn sparse(bytes: usize) -> io::Result<Self> {
        Self::new(bytes, READ_AND_WRITE, PRIVATE | libc::MAP_NORESERVE, -1)
    }

    /// The same at a multiple of `alignment`, which is one of the page size.
    pub fn sparse_aligned(bytes: usize, alignment: usize) -> io::Result<Self> {
        let used = bytes.next_multiple_of(alignment);
        let whole = std::mem::ManuallyDrop::new(Self::sparse(used + alignment)?);
        let lead = whole.start.addr().next_multiple_of(alignment) - whole.start.addr();
        let start = whole.start.wrapping_add(lead);
        // SAFETY: these are the ends of the new mapping. An empty one is refused, which does no harm.
        unsafe {
            libc::munmap(whole.start.cast(), lead);
            libc::munmap(start.add(used).cast(), alignment - lead);
        }
        Ok(Self { start, bytes: used })
    }

    /// Zeroed pages that will all be used, so the kernel should refuse them if it lacks the memory.
    pub fn dense(bytes: usize) -> io::Result<Self> {
        Self::new(bytes, READ_AND_WRITE, PRIVATE, -1)
    }

    /// The first pages of a device, to write to.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only DSA has a portal"))]
    pub fn portal(device: &File, bytes: usize) -> io::Result<Self> {
        Self::new(bytes, libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_POPULATE, device.as_raw_fd())
    }

    fn new(bytes: usize, access: c_int, kind: c_int, descriptor: c_int) -> io::Result<Self> {
        // SAFETY: the kernel chooses an unused address.
        match unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, descriptor, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), bytes }),
        }
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn prefer_huge_pages(&self) {
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(self.start.cast(), self.bytes, libc::MADV_HUGEPAGE) };
    }

    /// For pages of which few are touched: huge ones would make them all resident.
    pub fn avoid_huge_pages(&self) {
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(self.start.cast(), self.bytes, libc::MADV_NOHUGEPAGE) };
    }

    /// Puts the same bytes of `file` in the place of these. The range begins on a page.
    ///
    /// # Safety
    /// It lies within the mapping and the file, and nothing relies on its contents.
    pub unsafe fn share(&self, bytes: Range<usize>, file: &File) -> io::Result<()> {
        let (start, kind) = (self.start.wrapping_add(bytes.start).cast(), libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: the caller's contract.
        unsafe {
            if libc::mmap(start, bytes.len(), READ_AND_WRITE, kind, file.as_raw_fd(), bytes.start as _)
                == libc::MAP_FAILED
            {
                let cause = io::Error::last_os_error();
                // A failure may have left a hole.
                self.renew_part(bytes);
                return Err(cause);
            }
        }
        Ok(())
    }

    /// Puts fresh pages in the place of all, also of those that are a file's.
    ///
    /// # Safety
    /// Nothing relies on the contents any more.
    pub unsafe fn renew(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.renew_part(0..self.bytes) }
    }

    unsafe fn renew_part(&self, bytes: Range<usize>) {
        let kind = PRIVATE | libc::MAP_NORESERVE | libc::MAP_FIXED;
        // SAFETY: the bytes are this mapping's, and not needed.
        unsafe { libc::mmap(self.start.add(bytes.start).cast(), bytes.len(), READ_AND_WRITE, kind, -1, 0) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping, and its address is good only while this value lives.
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}
