//! `tutti_numa_*`: nodes, and putting memory and threads on them.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

use super::convert::{self, Growable, output, write_array};
use super::status::{guard, tutti_status};
use crate::error::Result;
use crate::sys::numa::{self, Placement, Topology};
use crate::sys::thread::{PerThread, per_thread};
use crate::text::c_string;

/// What took effect of a request to place memory or a thread.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_numa_location {
    pub struct_size: u32,
    /// The node of all the pages, or of all the thread's CPUs. -1 if they are on several, or it is unknown.
    pub node: i32,
    /// The thread's CPU if it has only one, else -1.
    pub cpu: i32,
    /// How many CPUs the thread may run on. 0 for memory.
    pub num_cpus: u32,
    /// NULL if the request was met, else why not. It lasts until the thread's next such request.
    pub shortfall: *const c_char,
}

// SAFETY: integers and a pointer, with no padding.
unsafe impl Growable for tutti_numa_location {
    const NAME: &'static str = "tutti_numa_location";
}

#[derive(Default)]
struct LastShortfall(RefCell<Option<CString>>);

per_thread!(LastShortfall);

/// Carries out `request`, unless `out` is neither NULL nor fit to take the report.
unsafe fn place(out: *mut tutti_numa_location, request: impl FnOnce() -> Result<Placement>) -> Result<()> {
    if out.is_null() {
        return request().map(drop);
    }
    unsafe { convert::claimed_size(out) }?;
    let Placement { cpus, node, shortfall } = request()?;
    let mut kept = LastShortfall::get().0.borrow_mut();
    *kept = shortfall.map(c_string);
    let value = tutti_numa_location {
        struct_size: 0,
        node: node.map_or(-1, |node| node as i32),
        cpu: if let [cpu] = cpus[..] { cpu as i32 } else { -1 },
        num_cpus: cpus.len() as u32,
        shortfall: kept.as_ref().map_or(std::ptr::null(), |text| text.as_ptr()),
    };
    unsafe { convert::write_growable(out, value) }
}

/// Lists the numbers of the machine's NUMA nodes, which may have gaps. A machine without NUMA has node 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_get_nodes(
    out: *mut i32,
    capacity: usize,
    out_count: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        let nodes: Vec<_> = Topology::get().nodes().iter().map(|node| node.id as i32).collect();
        write_array(&nodes, out, capacity, out_count)
    })
}

/// Lists a node's CPUs, whether this process may use them or not. A node may have none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_get_cpus(
    node: i32,
    out: *mut i32,
    capacity: usize,
    out_count: *mut usize,
) -> tutti_status {
    guard(|| unsafe {
        let cpus: Vec<_> = Topology::get().node(node)?.cpus.iter().map(|&cpu| cpu as i32).collect();
        write_array(&cpus, out, capacity, out_count)
    })
}

/// How many bytes of memory a node has, used or not. A node may have none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_get_memory_size(node: i32, out: *mut u64) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(Topology::get().node(node)?.memory_bytes);
        Ok(())
    })
}

/// The node that holds the page at `address`.
///
/// `TUTTI_INVALID_STATE` if the page has not been written yet, `TUTTI_UNSUPPORTED` if the kernel will not say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_get_node_of(address: *const c_void, out: *mut i32) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(numa::node_of(address.cast())? as i32);
        Ok(())
    })
}

/// Allocates `size` bytes on a node: zeroed, aligned to a page, and with every page present.
///
/// If the node is full or has no memory, or the kernel refuses, the memory is elsewhere and the call still
/// succeeds. `out_location`, which may be NULL, says where it is. Free it with `tutti_numa_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_allocate(
    node: i32,
    size: usize,
    out: *mut *mut c_void,
    out_location: *mut tutti_numa_location,
) -> tutti_status {
    guard(|| unsafe {
        let out = output(out, "out")?;
        place(out_location, || {
            let (pointer, placement) = numa::allocate(node, size)?;
            out.write(pointer.cast());
            Ok(placement)
        })
    })
}

/// Frees memory from `tutti_numa_allocate`, at once: no copy may still be using it. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_free(memory: *mut c_void) -> tutti_status {
    guard(|| if memory.is_null() { Ok(()) } else { unsafe { numa::free(memory.cast()) } })
}

/// Pins the calling thread to a CPU. Threads and schedulers that it creates afterwards inherit that.
///
/// A thread never gets a CPU that it did not have before it was first pinned: it gets a near one instead,
/// and the call still succeeds. `out_location`, which may be NULL, says which.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_pin_to_cpu(
    cpu: i32,
    out_location: *mut tutti_numa_location,
) -> tutti_status {
    guard(|| unsafe { place(out_location, || numa::pin_to_cpu(cpu)) })
}

/// Likewise pins the calling thread to its CPUs on a node, or on the nearest node where it has any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_pin_to_node(
    node: i32,
    out_location: *mut tutti_numa_location,
) -> tutti_status {
    guard(|| unsafe { place(out_location, || numa::pin_to_node(node)) })
}

/// Gives the calling thread back the CPUs that it had before it was first pinned. `out_location` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_numa_unpin(out_location: *mut tutti_numa_location) -> tutti_status {
    guard(|| unsafe { place(out_location, || Ok(numa::unpin())) })
}
