//! Memory on a node.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong};
use std::io;
use std::ptr::null;

use super::Placement;
use super::topology::{MAX_NODES, Topology};
use crate::error::{Result, ensure, error};
use crate::sync::Lock;
use crate::sys::cgroup;
use crate::sys::fork::PerProcess;
use crate::sys::mapping::Mapping;
use crate::sys::memory::{HUGE_PAGE, page_bytes};

/// By address.
static ALLOCATIONS: PerProcess<Lock<BTreeMap<usize, Mapping>>> = PerProcess::new();

/// Zeroed pages, all present, on `node` as far as the kernel agrees.
pub fn allocate(node: i32, bytes: usize) -> Result<(*mut u8, Placement)> {
    let topology = Topology::get();
    let asked = topology.node(node)?;
    ensure!(bytes > 0, InvalidArgument, "cannot allocate 0 bytes on node {node}");
    // The pages are about to be touched, and an overcommitted kernel would answer that by killing.
    let machine = topology.nodes().iter().map(|node| node.memory_bytes).fold(0, u64::saturating_add);
    ensure!(
        bytes as u64 <= machine || machine == 0,
        OutOfResources,
        "cannot allocate {bytes} bytes on node {node}: the whole machine has {machine}"
    );
    let limit = cgroup::memory_limit().unwrap_or(u64::MAX);
    ensure!(
        bytes as u64 <= limit,
        OutOfResources,
        "cannot allocate {bytes} bytes on node {node}: the process's cgroup allows {limit}"
    );
    let mapping = Mapping::dense(bytes)
        .map_err(|cause| error!(OutOfResources, "cannot allocate {bytes} bytes on node {node}: {cause}"))?;

    if bytes >= HUGE_PAGE {
        mapping.prefer_huge_pages();
    }
    let pointer = mapping.start();
    let target = topology.nearest(asked.id, |node| node.memory_bytes > 0).unwrap_or(asked).id;
    let refusal = prefer(pointer, bytes, target).err();
    let pages = || (0..bytes).step_by(page_bytes()).map(|offset| pointer.wrapping_add(offset));
    // SAFETY: the pages were mapped above, and hold zeros already.
    pages().for_each(|page| unsafe { page.write_volatile(0) });
    ALLOCATIONS.get().lock().insert(pointer.addr(), mapping);

    let found = common_node(pages());
    let shortfall = match (&found, refusal) {
        (Ok(Some(found)), _) if *found == asked.id => None,
        _ if target != asked.id => Some(format!("node {node} has no memory")),
        (_, Some(cause)) => Some(format!("the kernel refused to bind memory to node {node}: {cause}")),
        (Ok(_), None) => Some(format!("node {node} had no room for all of it")),
        (Err(cause), None) => Some(format!("the kernel refused to say where the memory is: {cause}")),
    };
    Ok((pointer, Placement { cpus: Vec::new(), node: found.ok().flatten(), shortfall }))
}

/// # Safety
/// If `pointer` came from [`allocate`], its memory is not used again.
pub unsafe fn free(pointer: *mut u8) -> Result<()> {
    let mapping = ALLOCATIONS.get().lock().remove(&pointer.addr());
    mapping.map(drop).ok_or_else(|| {
        error!(InvalidHandle, "{pointer:p} did not come from tutti_numa_allocate, or has been freed")
    })
}

/// The node that holds the page at `address`. This neither reads the page nor brings it in.
pub fn node_of(address: *const u8) -> Result<usize> {
    let mut node = [0];
    locate(&[address.cast_mut()], &mut node).map_err(|cause| {
        error!(Unsupported, "the kernel refused to say which node holds {address:p}: {cause}")
    })?;
    usize::try_from(node[0])
        .map_err(|_| error!(InvalidState, "{address:p} is on no node: it is not mapped, or not written yet"))
}

/// Not a strict binding: when a bound node is full, the kernel kills the process.
fn prefer(pointer: *mut u8, bytes: usize, node: usize) -> io::Result<()> {
    const BITS: usize = c_ulong::BITS as usize;
    let mut mask: [c_ulong; MAX_NODES / BITS] = [0; MAX_NODES / BITS];
    mask[node / BITS] = 1 << (node % BITS);
    let (mode, flags) = (libc::MPOL_PREFERRED as c_ulong, 0 as c_ulong);
    // SAFETY: the kernel reads one bit fewer than it is told, which is all of `mask`.
    checked(unsafe {
        libc::syscall(libc::SYS_mbind, pointer, bytes, mode, mask.as_ptr(), MAX_NODES + 1, flags)
    })
}

/// The node that holds all of `pages`, if one does.
fn common_node(mut pages: impl Iterator<Item = *mut u8>) -> io::Result<Option<usize>> {
    const PAGES_A_CALL: usize = 512;
    let (mut first, mut nodes) = (None, [0; PAGES_A_CALL]);
    loop {
        let some: Vec<_> = pages.by_ref().take(PAGES_A_CALL).collect();
        if some.is_empty() {
            return Ok(first.and_then(|node| usize::try_from(node).ok()));
        }
        locate(&some, &mut nodes)?;
        if nodes[..some.len()].iter().any(|node| node != first.get_or_insert(*node)) {
            return Ok(None);
        }
    }
}

/// Writes the node of each page, or a negative number for one that is not present.
fn locate(pages: &[*mut u8], nodes: &mut [c_int]) -> io::Result<()> {
    let nodes = &mut nodes[..pages.len()];
    // Containers often forbid the call, and with one node it has nothing to add.
    let only = if let [only] = Topology::get().nodes() { Some(only.id as c_int) } else { None };
    let (this_process, no_targets, flags) = (0 as c_ulong, null::<c_int>(), 0 as c_ulong);
    // SAFETY: both arrays have that length, and with no targets nothing is moved.
    let result = checked(unsafe {
        let (count, pages, nodes) = (pages.len(), pages.as_ptr(), nodes.as_mut_ptr());
        libc::syscall(libc::SYS_move_pages, this_process, count, pages, no_targets, nodes, flags)
    });
    result.or_else(|refusal| only.map(|only| nodes.fill(only)).ok_or(refusal))
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
