//! A compiled kernel, loaded. `prelude/blocks.hpp` has the other side of these structs.

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::path::Path;

use super::scratch::Scratch;
use super::workspace;
use crate::compiler::loader_message;
use crate::compiler::parameter::{Kind, Parameter};
use crate::device::{Block, Dim3};
use crate::error::{Result, ensure, error};
use crate::sync::{AtomicU64, Ordering::Relaxed};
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
    /// Loads a private copy, so that nothing can change between checking the bytes and running them.
    pub fn load(binary: &[u8]) -> Result<Self> {
        // The loader takes a path that it has seen for the library that it loaded then.
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Relaxed);
        let loaded = match load_from_memory(binary, serial) {
            Some(loaded) => loaded,
            None => {
                let scratch = Scratch::new()?;
                open(&scratch.write(&format!("{serial}.so"), binary)?)?
            }
        };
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

/// Needs no folder, writable or executable.
fn load_from_memory(binary: &[u8], serial: u64) -> Option<libloading::Library> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"tutti-kernel".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new.
    let mut file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?;
    file.write_all(binary).ok()?;
    // A debugger would look for /proc/self in its own process. The padding spells out the serial.
    let process = std::fs::canonicalize("/proc/self").ok()?;
    let padding = format!("{serial:b}").replace('1', "./").replace('0', "//");
    open(format!("{}/fd/{padding}{descriptor}", process.display()).as_ref()).ok()
}

fn open(path: &Path) -> Result<libloading::Library> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    // SAFETY: running the user's kernel is what was asked for.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into).map_err(|cause| {
        let cause = loader_message(&cause);
        error!(
            Unsupported,
            "cannot load the compiled kernel: {cause}; set TMPDIR to a folder that allows code"
        )
    })
}

/// Whether an ELF file reaches the end of its section table, which a linker puts last.
pub fn is_whole(binary: &[u8]) -> bool {
    let field = |range: Range<usize>| {
        binary.get(range).map_or(0, |bytes| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u128::from(byte)))
    };
    let (table, entry_bytes, entries) = (field(40..48), field(58..60), field(60..62));
    binary.starts_with(b"\x7fELF") && entries > 0 && table + entry_bytes * entries <= binary.len() as u128
}
