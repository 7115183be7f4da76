//! Finding and opening NVRTC. cudarc knows the file names of only one major version, and panics without it.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};

use std::path::{Path, PathBuf};

use libloading::Library;

use crate::compiler::cache::KeyBuilder;

use crate::error::{Result, error};
use crate::sync::Lock;
use crate::sys::env;
use crate::sys::fork::PerProcess;
use crate::sys::library::{file_of, loader_message};

pub type Program = *mut c_void;
pub type Strings = *const *const c_char;
pub type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
pub type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
pub type FlowCallback = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

pub struct Nvrtc {
    path: PathBuf,
    pub version: (c_int, c_int),
    /// Compute capabilities, such as 90.
    pub architectures: Vec<c_int>,
    pub create:
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    pub destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    pub compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    pub add_name: unsafe extern "C" fn(Program, *const c_char) -> c_int,
    pub lowered_name: unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int,
    pub error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    pub log: (GetSize, GetBytes),
    pub ptx: (GetSize, GetBytes),
    pub cubin: (GetSize, GetBytes),
    /// From 12.8.
    pub set_flow_callback: Option<unsafe extern "C" fn(Program, FlowCallback, *mut c_void) -> c_int>,
}

impl Nvrtc {
    /// Opens `chosen`, a file or its folder, or else searches. A driver rejects the code of a later major
    /// version, so those come last. A library stays open for good.
    pub fn find(chosen: Option<&Path>, driver_major: Option<u32>) -> Result<&'static Self> {
        static OPENED: PerProcess<Lock<BTreeMap<PathBuf, &'static Nvrtc>>> = PerProcess::new();
        let mut names = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
        if driver_major == Some(12) {
            names.swap(0, 1);
        }
        let toolkits = ["CUDA_HOME", "CUDA_PATH"]
            .into_iter()
            .filter_map(env::variable)
            .chain(["/usr/local/cuda".into()]);
        let folders: Vec<_> = match chosen {
            Some(path) => vec![path.to_owned()],
            None => [PathBuf::new()]
                .into_iter()
                .chain(toolkits.map(|root| Path::new(&root).join("lib64")))
                .collect(),
        };
        let candidates: Vec<_> = match chosen.filter(|path| !path.is_dir()) {
            Some(file) => vec![file.to_owned()],
            None => {
                names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
            }
        };
        let (mut opened, mut first_cause) = (OPENED.get().lock(), None);
        for path in candidates {
            if let Some(nvrtc) = opened.get(&path) {
                return Ok(nvrtc);
            }
            // SAFETY: the user names NVRTC, or the library has NVRTC's name.
            match unsafe { Self::open(&path) } {
                Ok(nvrtc) => return Ok(opened.entry(path).or_insert(Box::leak(Box::new(nvrtc)))),
                Err(cause) => drop(first_cause.get_or_insert_with(|| loader_message(&cause))),
            }
        }
        Err(error!(
            Unsupported,
            "kernels for CUDA need NVRTC 12 or 13, which cannot be opened ({}); install the CUDA toolkit or the \
             Python package nvidia-cuda-nvrtc, and name libnvrtc or its folder in TUTTI_NVRTC or \
             tutti_compiler_options.nvrtc",
            first_cause.unwrap_or_default()
        ))
    }

    /// # Safety
    /// Whatever has NVRTC's symbols at `path` is NVRTC.
    unsafe fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of nvrtc.h, and the library is never closed once they are kept.
        unsafe {
            let library = Library::new(path)?;
            macro_rules! symbol {
                ($name:literal) => {
                    *library.get($name)?
                };
            }
            let get_version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int = symbol!(c"nvrtcVersion");
            let [count, list]: [unsafe extern "C" fn(*mut c_int) -> c_int; 2] =
                [symbol!(c"nvrtcGetNumSupportedArchs"), symbol!(c"nvrtcGetSupportedArchs")];
            let (mut major, mut minor, mut length) = (0, 0, 0);
            get_version(&mut major, &mut minor);
            count(&mut length);
            let mut architectures = vec![0; length.max(0) as usize];
            list(architectures.as_mut_ptr());
            let nvrtc = Self {
                path: file_of(get_version as *const c_void).unwrap_or_else(|| path.into()),
                version: (major, minor),
                architectures,
                create: symbol!(c"nvrtcCreateProgram"),
                destroy: symbol!(c"nvrtcDestroyProgram"),
                compile: symbol!(c"nvrtcCompileProgram"),
                add_name: symbol!(c"nvrtcAddNameExpression"),
                lowered_name: symbol!(c"nvrtcGetLoweredName"),
                error_string: symbol!(c"nvrtcGetErrorString"),
                log: (symbol!(c"nvrtcGetProgramLogSize"), symbol!(c"nvrtcGetProgramLog")),
                ptx: (symbol!(c"nvrtcGetPTXSize"), symbol!(c"nvrtcGetPTX")),
                cubin: (symbol!(c"nvrtcGetCUBINSize"), symbol!(c"nvrtcGetCUBIN")),
                set_flow_callback: library.get(c"nvrtcSetFlowCallback").ok().map(|symbol| *symbol),
            };
            // NVRTC opens this by name alone, so outside the loader's path it must be loaded already.
            let builtins = nvrtc.path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            std::mem::forget((library, Library::new(&builtins).ok()));
            Ok(nvrtc)
        }
    }

    pub fn identify(&self, key: &mut KeyBuilder) {
        key.add(self.to_string());
        key.add_file_identity(&self.path);
    }
}

impl std::fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "NVRTC {}.{}", self.version.0, self.version.1)
    }
}
