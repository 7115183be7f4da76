//! `tutti_memory`.

use std::ffi::c_void;

use super::convert::{self, Growable, output};
use super::device::tutti_device;
use super::object::{Opaque, borrow};
use super::shared::{self, Shared};
use super::status::{guard, tutti_status};
use crate::device::{Facade, Memory};
use crate::error::ensure;
use crate::sync::Arc;

/// Bytes on a device, or host memory that a device can reach.
pub struct tutti_memory;

impl Opaque for tutti_memory {
    const NAME: &'static str = "memory";
    type Value = Arc<Memory>;
}

impl Shared for tutti_memory {
    type Target = Memory;

    fn facade(memory: &Memory) -> &Facade {
        &memory.facade
    }
}

/// Host memory that the device's kernels can use, and that it copies without blocking the caller. It does
/// not count against the device's capacity.
pub const TUTTI_MEMORY_PINNED: u32 = 1;
/// The bytes at `address` are the host's, which keeps them until the work that uses them is over.
pub const TUTTI_MEMORY_BORROWED: u32 = 2;

/// For `tutti_memory_create`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_memory_options {
    pub struct_size: u32,
    /// Any of `TUTTI_MEMORY_*`.
    pub flags: u32,
    /// For `TUTTI_MEMORY_BORROWED`.
    pub address: *mut c_void,
}

// SAFETY: integers and a pointer, with no padding.
unsafe impl Growable for tutti_memory_options {
    const NAME: &'static str = "tutti_memory_options";
}

/// Allocates `size` bytes, aligned to 256 and not cleared.
///
/// `TUTTI_OUT_OF_RESOURCES` if the device is full. If only destroyed memory that enqueued work may still
/// use is in the way, the call first waits a few seconds for that work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_memory_create(
    device: *mut tutti_device,
    size: usize,
    options: *const tutti_memory_options,
    out: *mut *mut tutti_memory,
) -> tutti_status {
    guard(|| unsafe {
        let (device, options, out) =
            (borrow(device)?.clone(), convert::options(options)?, output(out, "out")?);
        let known = TUTTI_MEMORY_PINNED | TUTTI_MEMORY_BORROWED;
        let flags = convert::flags(options.flags, known, tutti_memory_options::NAME)?;
        let (pinned, address) = (flags & TUTTI_MEMORY_PINNED != 0, options.address.expose_provenance());
        let memory = if flags & TUTTI_MEMORY_BORROWED != 0 {
            Memory::borrow(&device, address, size, pinned)?
        } else {
            ensure!(address == 0, InvalidArgument, "an address is given without TUTTI_MEMORY_BORROWED");
            Memory::allocate(&device, size, pinned)?
        };
        out.write(shared::give(memory));
        Ok(())
    })
}

/// Frees memory without waiting. Work that is already enqueued can still use it, also by its address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_memory_destroy(memory: *mut tutti_memory) -> tutti_status {
    guard(|| unsafe { shared::release(memory).map(drop) })
}

/// The address for the device's kernels. The host may use it too if the memory is pinned or the CPU's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_memory_get_address(
    memory: *const tutti_memory,
    out: *mut *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(std::ptr::with_exposed_provenance_mut(borrow(memory)?.address()));
        Ok(())
    })
}

/// The size in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_memory_get_size(memory: *const tutti_memory, out: *mut usize) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(borrow(memory)?.size());
        Ok(())
    })
}

/// The device that the memory was created for. It is lent for as long as the memory lasts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_memory_get_device(
    memory: *const tutti_memory,
    out: *mut *mut tutti_device,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared::lend(borrow(memory)?.device()));
        Ok(())
    })
}
