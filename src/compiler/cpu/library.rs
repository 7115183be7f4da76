//! A compiled kernel, loaded. `prelude/blocks.hpp` has the other side of these structs.

use std::ffi::{CStr, c_char, c_void};

use super::workspace;

use crate::compiler::parameter::{Kind, Parameter};
use crate::device::{Block, Dim3};
use crate::error::{Result, ensure, error};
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
}

type Run = unsafe extern "C" fn(*const Launch) -> *const c_char;

#[repr(C)]
struct Exports {
    run: Run,
    /// Size and kind.
    parameters: *const [u32; 2],
    needs_stacks: bool,
}

pub struct Library {
    run: Run,
    needs_stacks: bool,
    pub parameters: Vec<Parameter>,
    _loaded: libloading::Library,
}

impl Library {
    pub fn load(binary: &[u8]) -> Result<Self> {
        // SAFETY: running the user's kernel is what was asked for.
        let loaded =
            unsafe { load_copy(binary) }.map_err(|why| why.context("cannot load the compiled kernel"))?;
        // SAFETY: the prelude defines this symbol with that layout, and ends the parameters with a size of 0.
        unsafe {
            let exports = loaded.get::<*const Exports>(b"tutti_exports\0");
            let &Exports { run, parameters, needs_stacks } = &**exports
                .map_err(|_| error!(CompileFailed, "the C++ compiler left the kernel out of its output"))?;
            let listed = (0..).map(|at| *parameters.add(at)).take_while(|&[size, _]| size != 0);
            let parameters =
                listed.map(|[size, kind]| Parameter { size: size as usize, kind: kind_of(kind) }).collect();
            Ok(Self { run, needs_stacks, parameters, _loaded: loaded })
        }
    }

    /// Runs these blocks of a launch.
    ///
    /// # Safety
    /// The dimensions are within CUDA's limits and suit the code, and there is a value for each parameter.
    pub unsafe fn run(&self, blocks: &Block, arguments: *const *mut c_void) -> Result<()> {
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
        };
        // SAFETY: the caller's contract. A failure is a string constant of the library.
        unsafe {
            let failure = (self.run)(&launch);
            ensure!(failure.is_null(), DeviceError, "{}", CStr::from_ptr(failure).to_string_lossy());
        }
        Ok(())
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
