//! Compiled kernels, loaded. `prelude/blocks.hpp` and `prelude/entry.hpp` have the other side of these structs.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::catch_unwind;

use super::{NARROW_GRID, workspace};
use crate::compiler::parameter::{Kind, Parameter};
use crate::device::{self, Block, Dim3};
use crate::error::{Error, Result, error};
use crate::sys::float::NoTraps;
use crate::sys::library::load_copy;
use crate::tuning::FIBER_STACK_BYTES;

#[repr(C)]
struct Launch {
    grid: Dim3,
    block: Dim3,
    first: Dim3,
    count: u32,
    arguments: *const *mut c_void,
    dynamic_shared: *mut c_void,
    stacks: *mut c_void,
    stack_bytes: usize,
    is_wide: bool,
    is_cooperative: bool,
    poll_grid: extern "C" fn(&Launch) -> bool,
    sync_grid: extern "C" fn(&Launch) -> bool,
    /// Why one of those gave false. The kernel does not know this field.
    failure: Cell<Option<Error>>,
}

type Run = unsafe extern "C" fn(*const c_void) -> *const c_char;

#[repr(C)]
struct RawKernel {
    run: Run,
    /// Size and kind.
    parameters: *const [u32; 2],
    needs_stacks: bool,
}

#[repr(C)]
struct RawVariable {
    name: *const c_char,
    address: *mut c_void,
    bytes: usize,
    is_constant_memory: bool,
}

#[repr(C)]
struct Exports {
    kernels: *const RawKernel,
    variables: *const RawVariable,
    polls: bool,
    has_wide_code: bool,
}

pub struct Library {
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
    /// A block may wait for another.
    pub polls: bool,
    /// It can run grids beyond [`NARROW_GRID`].
    pub has_wide_code: bool,
    _loaded: libloading::Library,
}

pub struct Kernel {
    run: Run,
    needs_stacks: bool,
    pub parameters: Vec<Parameter>,
}

pub struct Variable {
    pub name: String,
    pub address: usize,
    pub bytes: usize,
    pub is_constant_memory: bool,
}

impl Library {
    /// The binary has `count` kernels.
    pub fn load(binary: &[u8], count: usize) -> Result<Self> {
        // SAFETY: running the user's kernel is what was asked for.
        let loaded =
            unsafe { load_copy(binary) }.map_err(|why| why.context("cannot load the compiled kernel"))?;
        // SAFETY: the prelude defines this symbol with that layout, and ends each list as it says.
        unsafe {
            let exports = loaded.get::<*const Exports>(b"tutti_exports\0");
            let &Exports { kernels, variables, polls, has_wide_code } = &**exports
                .map_err(|_| error!(CompileFailed, "the C++ compiler left the kernel out of its output"))?;
            let kernels = std::slice::from_raw_parts(kernels, count).iter().map(|kernel| {
                let listed = (0..).map(|at| *kernel.parameters.add(at)).take_while(|&[size, _]| size != 0);
                let parameters =
                    listed.map(|[size, kind]| Parameter { size: size as usize, kind: kind_of(kind) });
                Kernel {
                    run: kernel.run,
                    needs_stacks: kernel.needs_stacks,
                    parameters: parameters.collect(),
                }
            });
            let listed = (0..).map(|at| &*variables.add(at)).take_while(|variable| !variable.name.is_null());
            let variables = listed.filter(|variable| variable.bytes > 0).map(|variable| Variable {
                name: CStr::from_ptr(variable.name).to_string_lossy().into(),
                address: variable.address.expose_provenance(),
                bytes: variable.bytes,
                is_constant_memory: variable.is_constant_memory,
            });
            Ok(Self {
                kernels: kernels.collect(),
                variables: variables.collect(),
                polls,
                has_wide_code,
                _loaded: loaded,
            })
        }
    }
}

impl Kernel {
    /// Runs these blocks of a launch.
    ///
    /// # Safety
    /// The dimensions are within CUDA's limits and suit the code, and there is a value for each parameter.
    pub unsafe fn run(
        &self,
        blocks: &Block,
        arguments: *const *mut c_void,
        is_cooperative: bool,
    ) -> Result<()> {
        extern "C" fn poll_grid(launch: &Launch) -> bool {
            launch.call(device::poll_grid)
        }
        extern "C" fn sync_grid(launch: &Launch) -> bool {
            launch.call(device::sync_grid)
        }

        let threads = blocks.block_dim.volume() as usize;
        let launch = Launch {
            grid: blocks.grid_dim,
            block: blocks.block_dim,
            first: blocks.index,
            count: blocks.count,
            arguments,
            dynamic_shared: workspace::dynamic_shared()?,
            stacks: if self.needs_stacks { workspace::stacks(threads + 1)? } else { std::ptr::null_mut() },
            stack_bytes: FIBER_STACK_BYTES,
            is_wide: blocks.grid_dim.x > NARROW_GRID,
            is_cooperative,
            poll_grid,
            sync_grid,
            failure: Cell::new(None),
        };
        // Kernels are compiled as if nothing trapped, and on a GPU nothing does.
        let _quiet = NoTraps::begin();
        // SAFETY: the caller's contract.
        let failure = unsafe { (self.run)((&raw const launch).cast()) };
        if failure.is_null() {
            return Ok(());
        }
        // SAFETY: a failure is a string constant of the library.
        let own = || error!(DeviceError, "{}", unsafe { CStr::from_ptr(failure) }.to_string_lossy());
        Err(launch.failure.take().unwrap_or_else(own))
    }
}

impl Launch {
    fn call(&self, wait: fn() -> Result<()>) -> bool {
        let outcome = catch_unwind(wait).unwrap_or_else(|_| Err(error!(Internal, "internal error in Tutti")));
        outcome.map_err(|why| self.failure.set(Some(why))).is_ok()
    }
}

/// `tutti::Traits::kind`.
fn kind_of(code: u32) -> Kind {
    match code {
        1 => Kind::Pointer,
        2 => Kind::Integer,
        3 => Kind::Signed,
        4 => Kind::Unsigned,
        5 => Kind::Real,
        6 => Kind::Boolean,
        _ => Kind::Other,
    }
}
