//! The memory that a thread lends to the blocks that it runs.

use std::cell::RefCell;
use std::ffi::c_void;

use crate::error::{Result, ensure};
use crate::sys::thread::{PerThread, per_thread};
use crate::tuning::{FIBER_STACK_BYTES, MAX_CPU_SHARED_BYTES};

#[derive(Default)]
struct Workspace {
    /// Never moves, because kernels keep its address.
    dynamic_shared: RefCell<Option<Mapping>>,
    stacks: RefCell<Option<Mapping>>,
}

per_thread!(Workspace);

pub fn dynamic_shared() -> Result<*mut c_void> {
    Mapping::at_least(&Workspace::get().dynamic_shared, MAX_CPU_SHARED_BYTES as usize)
}

/// Room for `count` stacks, until this thread's next call.
pub fn stacks(count: usize) -> Result<*mut c_void> {
    Mapping::at_least(&Workspace::get().stacks, count * FIBER_STACK_BYTES)
}

struct Mapping {
    address: *mut c_void,
    bytes: usize,
}

impl Mapping {
    fn at_least(slot: &RefCell<Option<Self>>, bytes: usize) -> Result<*mut c_void> {
        let mut slot = slot.borrow_mut();
        if let Some(mapping) = slot.as_ref().filter(|mapping| mapping.bytes >= bytes) {
            return Ok(mapping.address);
        }
        *slot = None;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let address = unsafe {
            libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        ensure!(
            address != libc::MAP_FAILED,
            OutOfResources,
            "cannot map {bytes} bytes for the threads of a block"
        );
        // SAFETY: advice on that mapping. Huge pages would make all of every stack resident.
        unsafe { libc::madvise(address, bytes, libc::MADV_NOHUGEPAGE) };
        *slot = Some(Self { address, bytes });
        Ok(address)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no block is running on the thread that owns it.
        unsafe { libc::munmap(self.address, self.bytes) };
    }
}
