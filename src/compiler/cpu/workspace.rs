//! The memory that a thread lends to the blocks that it runs.

use std::cell::RefCell;
use std::ffi::c_void;

use crate::error::{Result, error};
use crate::sys::mapping::Mapping;
use crate::sys::thread::{PerThread, per_thread};
use crate::sys::valgrind::{self, Stack};
use crate::tuning::{FIBER_STACK_BYTES, MAX_CPU_SHARED_BYTES};

#[derive(Default)]
struct Workspace {
    /// Never moves, because kernels keep its address.
    dynamic_shared: RefCell<Option<Mapping>>,
    stacks: RefCell<Option<Mapping>>,
    /// Under Valgrind, one for each of those.
    known_stacks: RefCell<Vec<Stack>>,
}

per_thread!(Workspace);

pub fn dynamic_shared() -> Result<*mut c_void> {
    at_least(&Workspace::get().dynamic_shared, MAX_CPU_SHARED_BYTES as usize)
}

/// Room for `count` stacks, until this thread's next call.
pub fn stacks(count: usize) -> Result<*mut c_void> {
    let workspace = Workspace::get();
    let start = at_least(&workspace.stacks, count * FIBER_STACK_BYTES)?;
    if valgrind::is_running() {
        let (mut known, bottom) =
            (workspace.known_stacks.borrow_mut(), |at| start.addr() + at * FIBER_STACK_BYTES);
        known.clear();
        known.extend((0..count).map(|at| Stack::register(bottom(at)..bottom(at + 1))));
    }
    Ok(start)
}

fn at_least(slot: &RefCell<Option<Mapping>>, bytes: usize) -> Result<*mut c_void> {
    let mut slot = slot.borrow_mut();
    if let Some(mapping) = slot.as_ref().filter(|mapping| mapping.bytes() >= bytes) {
        return Ok(mapping.start().cast());
    }
    *slot = None;
    let mapping = Mapping::sparse(bytes)
        .map_err(|_| error!(OutOfResources, "cannot map {bytes} bytes for the threads of a block"))?;
    mapping.avoid_huge_pages();
    Ok(slot.insert(mapping).start().cast())
}
