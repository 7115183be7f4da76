//! The driver library and its entry points.
//!
//! Types and signatures are cudarc's, but the calls go through a table of our own. cudarc's wrappers panic
//! on a missing symbol, and return an enum that a newer driver's codes are not members of.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};

use cudarc::driver::sys::*;
use libloading::Library;

use crate::error::{Error, Result, Status, ensure, error};
use crate::sys::library::loader_message;

/// A `CUresult` of any driver.
pub type Code = u32;

pub const SUCCESS: Code = CUresult::CUDA_SUCCESS as Code;
pub const NOT_READY: Code = CUresult::CUDA_ERROR_NOT_READY as Code;
pub const DESTROYED: Code = CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED as Code;

/// A handle of the driver's, which any thread may use.
pub struct Handle<T>(pub *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

// SAFETY: it is only ever passed to the driver, which is thread-safe.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// 12.0.
const OLDEST_VERSION: u32 = 12_000;

/// The versioned name goes first: the other is often the toolkit's stub.
const LIBRARY_NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// Declares a table of driver functions. Each signature is checked against cudarc's when compiling.
macro_rules! entry_points {
    ($(#[$meta:meta])* $visibility:vis struct $table:ident { $($name:ident($($parameter:ty),*);)+ }) => {
        $(#[$meta])*
        #[allow(non_snake_case)]
        $visibility struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> u32,)+
        }

        $(const _: unsafe fn($($parameter),*) -> cudarc::driver::sys::CUresult = cudarc::driver::sys::$name;)+

        impl $table {
            pub fn load(library: &'static libloading::Library) -> $crate::error::Result<Self> {
                let lacks = |name| $crate::error::error!(Unsupported, "the NVIDIA driver lacks {name}; install a newer one");
                // SAFETY: the signatures are the driver's, and the library is never closed.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,)+ }) }
            }
        }
    };
}

pub(crate) use entry_points;

entry_points! {
    struct Version {
        cuDriverGetVersion(*mut c_int);
    }
}

entry_points! {
    pub struct Api {
        cuInit(c_uint);
        cuDeviceGetCount(*mut c_int);
        cuDeviceGet(*mut CUdevice, c_int);
        cuDeviceGetName(*mut c_char, c_int, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);
        cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
        cuDeviceCanAccessPeer(*mut c_int, CUdevice, CUdevice);
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
        cuDevicePrimaryCtxRelease_v2(CUdevice);
        cuCtxGetCurrent(*mut CUcontext);
        cuCtxPushCurrent_v2(CUcontext);
        cuCtxPopCurrent_v2(*mut CUcontext);
        cuCtxEnablePeerAccess(CUcontext, c_uint);
        cuCtxGetId(CUcontext, *mut c_ulonglong);
        cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int);
        cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int);
        cuStreamQuery(CUstream);
        cuStreamDestroy_v2(CUstream);
        cuStreamGetCtx(CUstream, *mut CUcontext);
        cuStreamIsCapturing(CUstream, *mut CUstreamCaptureStatus);
        cuStreamSynchronize(CUstream);
        cuStreamWaitEvent(CUstream, CUevent, c_uint);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
        cuEventCreate(*mut CUevent, c_uint);
        cuEventDestroy_v2(CUevent);
        cuEventRecord(CUevent, CUstream);
        cuEventQuery(CUevent);
        cuEventSynchronize(CUevent);
        cuEventElapsedTime(*mut f32, CUevent, CUevent);
        cuMemAlloc_v2(*mut CUdeviceptr, usize);
        cuMemFree_v2(CUdeviceptr);
        cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
        cuPointerGetAttribute(*mut c_void, CUpointer_attribute, CUdeviceptr);
        cuMemHostRegister_v2(*mut c_void, usize, c_uint);
        cuMemHostUnregister(*mut c_void);
        cuMemFreeHost(*mut c_void);
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
        cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, usize, CUstream);
        cuMemcpy3DAsync_v2(*const CUDA_MEMCPY3D, CUstream);
        cuMemcpy3DPeerAsync(*const CUDA_MEMCPY3D_PEER, CUstream);
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
        cuMemsetD16Async(CUdeviceptr, u16, usize, CUstream);
        cuMemsetD32Async(CUdeviceptr, u32, usize, CUstream);
        cuModuleLoadDataEx(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
        cuModuleUnload(CUmodule);
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
        cuModuleGetGlobal_v2(*mut CUdeviceptr, *mut usize, CUmodule, *const c_char);
        cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, CUfunction, c_int, usize);
        cuLaunchCooperativeKernel(CUfunction, u32, u32, u32, u32, u32, u32, u32, CUstream, *mut *mut c_void);
        cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
        cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int);
        cuLaunchKernel(CUfunction, u32, u32, u32, u32, u32, u32, u32, CUstream, *mut *mut c_void, *mut *mut c_void);
    }
}

entry_points! {
    /// From 12.4.
    pub struct ParameterQueries {
        cuFuncGetParamInfo(CUfunction, usize, *mut usize, *mut usize);
    }
}

type ErrorName = unsafe extern "C" fn(Code, *mut *const c_char) -> Code;

pub struct Driver {
    library: &'static Library,
    /// 1000 times the major version plus 10 times the minor.
    pub version: u32,
    pub api: Api,
    pub(super) parameter_queries: Option<ParameterQueries>,
    error_name: Option<ErrorName>,
}

/// Calls the driver for a `Result`: `call!(context, cuEventQuery(event))`. It needs an `unsafe` block.
macro_rules! call {
    ($checker:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $checker.check(($checker.api().$name)($($argument),*), stringify!($name))
    };
}

pub(super) use call;

fn open_library() -> Result<&'static Library> {
    let mut reasons = Vec::new();
    for name in LIBRARY_NAMES {
        // SAFETY: the driver's initialisers are made to run in any process.
        match unsafe { Library::new(name) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(why) => reasons.push(loader_message(&why)),
        }
    }
    Err(error!(Unsupported, "no NVIDIA driver could be loaded ({}); install one to use a GPU", reasons[0]))
}

impl Driver {
    /// Loads and initialises the driver. An error says why there are no GPUs.
    pub(super) fn open() -> Result<Self> {
        let library = open_library()?;

        let mut version = 0;
        // SAFETY: it writes one integer, and may be called before `cuInit`. A stub fails and writes none.
        let known = unsafe { (Version::load(library)?.cuDriverGetVersion)(&mut version) };
        let version = version as u32;
        ensure!(
            known != SUCCESS || version >= OLDEST_VERSION,
            Unsupported,
            "the NVIDIA driver supports CUDA {}.{}, and {}.0 is needed; install a newer one",
            version / 1000,
            version % 1000 / 10,
            OLDEST_VERSION / 1000
        );
        let driver = Self {
            library,
            version,
            api: Api::load(library)?,
            parameter_queries: ParameterQueries::load(library).ok(),
            // SAFETY: the driver's signature, with the code as an integer.
            error_name: unsafe { library.get("cuGetErrorName") }.ok().map(|symbol| *symbol),
        };
        // SAFETY: the flags must be 0.
        let code = unsafe { (driver.api.cuInit)(0) };
        let hint = match code {
            SUCCESS => return driver.check(known, "cuDriverGetVersion").map(|()| driver),
            3 => "; CUDA does not work in a process forked after its parent used it",
            34 => "; the libcuda that was loaded is the toolkit's stub, not a driver",
            100 => "; the driver sees no GPU, so check CUDA_VISIBLE_DEVICES",
            _ => "",
        };
        Err(error!(Unsupported, "cuInit gave {}{hint}", driver.describe(code)))
    }

    pub fn library(&self) -> &'static Library {
        self.library
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    #[inline]
    pub fn check(&self, code: Code, call: &str) -> Result<()> {
        if code == SUCCESS { Ok(()) } else { Err(self.error(code, call)) }
    }

    #[cold]
    pub(super) fn error(&self, code: Code, call: &str) -> Error {
        use CUresult::*;
        let is = |known: &[CUresult]| known.iter().any(|&known| known as Code == code);
        let status = if is(&[CUDA_ERROR_OUT_OF_MEMORY]) {
            Status::OutOfResources
        } else if is(&[CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_UNSUPPORTED_PTX_VERSION]) {
            Status::Unsupported
        } else if is(&[
            CUDA_ERROR_INVALID_IMAGE,
            CUDA_ERROR_NO_BINARY_FOR_GPU,
            CUDA_ERROR_INVALID_PTX,
            CUDA_ERROR_NOT_FOUND,
        ]) {
            Status::InvalidArgument
        } else {
            Status::DeviceError
        };
        Error::new(status, format!("{call} gave {}", self.describe(code)))
    }

    pub(super) fn describe(&self, code: Code) -> String {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver points `name` at a static string.
        unsafe {
            match self.error_name {
                Some(find) if find(code, &mut name) == SUCCESS && !name.is_null() => {
                    format!("{} ({code})", CStr::from_ptr(name).to_string_lossy())
                }
                _ => format!("CUDA error {code}"),
            }
        }
    }
}

/// Whether the code means that the context can do no more work. Some are newer than cudarc's list.
pub fn is_sticky(code: Code) -> bool {
    matches!(code, 4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911)
}
