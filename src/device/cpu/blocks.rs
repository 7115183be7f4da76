//! Running a kernel's blocks.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;

use super::resident::{self, BlockWaits};
use super::spread::spread;
use crate::device::{Dim3, Fault, Geometry, Outcome};
use crate::error::{HostPointer, error};
use crate::executor::Executor;
use crate::shield;
use crate::sync::Arc;
use crate::sys::thread::{PerThread, per_thread};
use crate::tsan;

/// What a kernel is told. The host knows it as `tutti_block`.
#[repr(C)]
pub struct Block {
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
    pub index: Dim3,
    /// How many blocks to run, from `index` along x.
    pub count: u32,
    pub shared: *mut c_void,
    pub shared_bytes: usize,
    pub data: *mut c_void,
}

/// Returns 0, or a code that fails the stream.
pub type Entry = unsafe extern "C" fn(block: *const Block, arguments: *const *mut c_void) -> i32;

pub struct HostCode {
    pub entry: Entry,
    pub data: HostPointer,
    /// The entry heeds [`Block::count`].
    pub takes_ranges: bool,
    pub waits: BlockWaits,
    /// Dropped once the entry will not be called again.
    #[expect(dead_code, reason = "it is kept only to be dropped")]
    pub owner: Option<Arc<dyn Send + Sync>>,
}

pub struct Routine {
    pub name: String,
    pub code: HostCode,
}

#[repr(align(128))]
#[derive(Clone, Copy)]
struct Line(#[expect(dead_code, reason = "kernels read it through a pointer")] [u8; 128]);

/// Dynamic shared memory. It is taken out while in use, since a kernel's wait can run another kernel.
#[derive(Default)]
struct Scratch(Cell<Vec<Line>>);

per_thread!(Scratch);

/// Runs every block and returns when all are over.
///
/// # Safety
/// The launch has been checked, and `arguments` are those that the kernel expects.
#[inline]
pub unsafe fn launch(
    executor: &Arc<Executor>,
    routine: &Routine,
    geometry: &Geometry,
    arguments: &[*mut c_void],
) -> Outcome {
    let arguments = HostPointer::new(arguments.as_ptr().cast_mut().cast());
    let body = |blocks| {
        let run = |shared| {
            // SAFETY: the caller's contract.
            tsan::call_host(|| unsafe { routine.run(geometry, blocks, shared, arguments.get().cast()) })
        };
        if geometry.shared_bytes == 0 {
            run(std::ptr::null_mut())
        } else {
            with_scratch(geometry.shared_bytes, run)
        }
    };
    match routine.code.waits {
        BlockWaits::Never => spread(executor, geometry.grid.volume(), body),
        BlockWaits::Polls | BlockWaits::Cooperative => resident::run(executor, geometry.grid.volume(), &body),
    }
}

fn with_scratch(bytes: u32, run: impl FnOnce(*mut c_void) -> Outcome) -> Outcome {
    let (scratch, lines) = (&Scratch::get().0, (bytes as usize).div_ceil(size_of::<Line>()));
    let mut memory = scratch.take();
    memory
        .try_reserve_exact(lines)
        .map_err(|_| error!(OutOfResources, "the host has no room for {bytes} bytes of shared memory"))?;
    let outcome = run(memory.as_mut_ptr().cast());
    scratch.set(memory);
    outcome
}

impl Routine {
    /// Runs blocks by their number, in which x changes fastest.
    #[inline]
    unsafe fn run(
        &self,
        geometry: &Geometry,
        blocks: Range<u64>,
        shared: *mut c_void,
        arguments: *const *mut c_void,
    ) -> Outcome {
        let (grid, mut left) = (geometry.grid, blocks.end - blocks.start);
        let mut block = Block {
            grid_dim: grid,
            block_dim: geometry.block,
            index: Dim3::new(0, 0, 0),
            count: 1,
            shared,
            shared_bytes: geometry.shared_bytes as usize,
            data: self.code.data.get(),
        };
        if blocks.start > 0 {
            let (width, height) = (u64::from(grid.x), u64::from(grid.y));
            let row = blocks.start / width;
            block.index =
                Dim3::new((blocks.start % width) as u32, (row % height) as u32, (row / height) as u32);
        }
        while left > 0 {
            if self.code.takes_ranges {
                block.count = left.min((grid.x - block.index.x).into()) as u32;
            }
            // SAFETY: the contract of `launch`.
            let code = unsafe { shield::call(self.code.entry, (&raw const block, arguments)) };
            if code != 0 {
                return Err(self.failure(code, block.index));
            }
            left -= u64::from(block.count);
            let Dim3 { x, y, z } = &mut block.index;
            *x += block.count;
            if *x == grid.x {
                (*x, *y, *z) = if *y + 1 == grid.y { (0, 0, *z + 1) } else { (0, *y + 1, *z) };
            }
        }
        Ok(())
    }

    #[cold]
    pub(in crate::device) fn failure(&self, code: i32, Dim3 { x, y, z }: Dim3) -> Fault {
        let name = &self.name;
        Fault::of_host_code(
            code,
            format_args!("kernel '{name}' failed with code {code} in block ({x}, {y}, {z})"),
        )
    }
}
