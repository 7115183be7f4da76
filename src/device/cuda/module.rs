//! CUDA code, loaded on each GPU when it is first needed there.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut, without_provenance_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::{CUfunc_st, CUfunction, CUjit_option, CUmod_st, CUresult};

use super::driver::{Code, SUCCESS, call};
use super::{Context, Handle};
use crate::device::retire::Users;
use crate::device::{Device, Geometry, Limits};
use crate::error::{Error, Result, Status, ensure, error};
use crate::executor::blocking;
use crate::sync::{Arc, AtomicU32, Lock, Ordering::*};
use crate::sys::elf;
use crate::tuning::MAX_ARGUMENT_BYTES;

/// PTX, a cubin or a fatbin.
pub struct Module {
    /// Aligned as an ELF file must be, and ended by a zero as PTX must be.
    image: Vec<u64>,
    size: usize,
    /// The size that its header claims. The driver is given no size, and would read that far.
    claimed_size: u64,
    /// Held while it is loaded, which delays only those who need that done.
    loaded: Lock<Vec<Arc<LoadedModule>>>,
}

struct LoadedModule {
    context: Arc<Context>,
    raw: Handle<CUmod_st>,
}

pub struct Function {
    source: Source,
    is_cooperative: bool,
    /// A list that only grows, so that a launch reads it with no lock.
    loaded: OnceLock<Box<Entry>>,
}

struct Entry {
    function: Arc<Loaded>,
    next: OnceLock<Box<Entry>>,
}

enum Source {
    Module(Arc<Module>, CString),
    Native(Handle<CUfunc_st>),
}

/// A function on one GPU. It can be launched for as long as its [`Function`] lives.
pub struct Loaded {
    context: Arc<Context>,
    raw: Handle<CUfunc_st>,
    /// All the blocks of a launch run at once.
    pub is_cooperative: bool,
    pub(in crate::device) limits: Limits,
    /// Their sizes, if the driver can tell.
    pub(in crate::device) parameters: Option<Vec<usize>>,
    /// How much dynamic shared memory the driver has been told to allow.
    allowed_shared: AtomicU32,
}

const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

/// Where a cubin's tables or a fatbin's contents end. 0 for PTX.
fn claimed_size(image: &[u8]) -> u64 {
    let fatbin = || elf::field(image, 6, 2).saturating_add(elf::field(image, 8, 8)).max(16);
    elf::claimed_size(image).or(image.starts_with(FATBIN_MAGIC).then(fatbin)).unwrap_or(0)
}

impl Module {
    /// Whether an image that starts like this is not text.
    pub fn is_binary(start: &[u8]) -> bool {
        claimed_size(start) > 0
    }

    pub fn new(image: &[u8]) -> Arc<Self> {
        let word = |bytes: &[u8]| u64::from_ne_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)));
        Arc::new(Self {
            image: image.chunks(8).map(word).chain([0]).collect(),
            size: image.len(),
            claimed_size: claimed_size(image),
            loaded: Lock::default(),
        })
    }

    /// The address and size of a variable on a GPU, by its name in the image.
    pub fn variable(&self, device: &Device, name: &CStr) -> Result<(usize, usize)> {
        let (context, mut address, mut bytes) = (Context::of(device)?, 0, 0);
        let _current = context.enter()?;
        let module = blocking(|| self.on(&context))?;
        // SAFETY: the module is loaded, and the name is terminated.
        unsafe { call!(context, cuModuleGetGlobal_v2(&mut address, &mut bytes, module.0, name.as_ptr())) }?;
        Ok((address as usize, bytes))
    }

    /// The context is current.
    fn on(&self, context: &Arc<Context>) -> Result<Handle<CUmod_st>> {
        let mut loaded = self.loaded.lock();
        if let Some(module) = loaded.iter().find(|module| Arc::ptr_eq(&module.context, context)) {
            return Ok(module.raw);
        }
        let Self { size, claimed_size, .. } = *self;
        ensure!(
            claimed_size <= size as u64,
            InvalidArgument,
            "the image is cut short: it has {size} bytes, and its header needs {claimed_size}"
        );
        let (mut raw, mut log) = (null_mut(), [0_u8; 4096]);
        let mut options =
            [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), without_provenance_mut(log.len() - 1)];
        let image = self.image.as_ptr().cast();
        // SAFETY: the image is terminated, and the options describe `log`.
        unsafe {
            call!(context, cuModuleLoadDataEx(&mut raw, image, 2, options.as_mut_ptr(), values.as_mut_ptr()))
        }
        .map_err(|why| match CStr::from_bytes_until_nul(&log).unwrap_or_default() {
            log if log.is_empty() => why,
            log => {
                Error::new(why.status(), format!("{}: {}", why.message(), log.to_string_lossy().trim_end()))
            }
        })?;
        loaded.push(Arc::new(LoadedModule { context: context.clone(), raw: Handle(raw) }));
        Ok(Handle(raw))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for module in std::mem::take(&mut *self.loaded.lock()) {
            Users::on_gpus().retire(module);
        }
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: it has retired, so no work uses it.
        self.context.dispose_later(move |api| unsafe { (api.cuModuleUnload)({ raw }.0) });
    }
}

impl Function {
    pub fn in_module(module: Arc<Module>, name: &[u8]) -> Result<Self> {
        let name = CString::new(name).unwrap_or_default();
        ensure!(!name.is_empty(), InvalidArgument, "a kernel in PTX or a cubin needs its name");
        Ok(Self { source: Source::Module(module, name), is_cooperative: false, loaded: OnceLock::new() })
    }

    /// # Safety
    /// `raw` is a `CUfunction` of the one device that it will be launched on, and outlives those launches.
    pub unsafe fn borrow(raw: usize) -> Self {
        Self {
            source: Source::Native(Handle(with_exposed_provenance_mut(raw))),
            is_cooperative: false,
            loaded: OnceLock::new(),
        }
    }

    pub fn cooperative(self, is_cooperative: bool) -> Self {
        Self { is_cooperative, ..self }
    }

    pub(in crate::device) fn on(&self, device: &Device) -> Result<Arc<Loaded>> {
        let mut link = &self.loaded;
        loop {
            let entry = match link.get() {
                Some(entry) => entry,
                None => {
                    let function =
                        Arc::new(Context::of(device).and_then(|context| blocking(|| self.load(context)))?);
                    link.get_or_init(|| Box::new(Entry { function, next: OnceLock::new() }))
                }
            };
            if entry.function.context.place() == device.place() {
                return Ok(entry.function.clone());
            }
            link = &entry.next;
        }
    }

    fn load(&self, context: Arc<Context>) -> Result<Loaded> {
        let _current = context.enter()?;
        let raw = match &self.source {
            Source::Native(raw) => raw.0,
            Source::Module(module, name) => {
                let (module, mut raw) = (module.on(&context)?, null_mut());
                // SAFETY: the module is loaded, and the name is terminated.
                unsafe { call!(context, cuModuleGetFunction(&mut raw, module.0, name.as_ptr())) }.map_err(|why| {
                    let hint = "the image has no kernel of that name; declare it extern \"C\", or give its mangled name";
                    if why.status() == Status::InvalidArgument { error!(InvalidArgument, "{hint}") } else { why }
                })?;
                raw
            }
        };
        Loaded::inspect(context.clone(), raw, self.is_cooperative)
    }
}

impl Loaded {
    /// The context is current.
    fn inspect(context: Arc<Context>, raw: CUfunction, is_cooperative: bool) -> Result<Self> {
        let read = |attribute| {
            let mut value = 0;
            // SAFETY: it writes one integer.
            unsafe { call!(context, cuFuncGetAttribute(&mut value, attribute, raw)) }.map(|()| value as u32)
        };
        let mut limits = context.gpu().hardware.limits;
        limits.threads = limits.threads.min(read(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?);
        limits.shared_bytes = limits.shared_bytes.saturating_sub(read(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?);
        let allowed_shared = AtomicU32::new(read(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?);
        Ok(Self {
            parameters: parameters(&context, raw),
            context,
            raw: Handle(raw),
            is_cooperative,
            limits,
            allowed_shared,
        })
    }

    pub fn raw(&self) -> CUfunction {
        self.raw.0
    }

    /// How many such blocks the GPU holds at once.
    pub(in crate::device) fn resident_blocks(&self, geometry: &Geometry) -> Result<u64> {
        let (threads, shared, mut each) = (geometry.block.volume() as i32, geometry.shared_bytes as usize, 0);
        let _current = self.context.enter()?;
        // SAFETY: the function is loaded, and the call writes one integer.
        unsafe {
            call!(
                self.context,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut each, self.raw(), threads, shared)
            )
        }?;
        Ok(each as u64 * u64::from(self.context.gpu().hardware.processors))
    }

    /// Opts in to more dynamic shared memory than a function gets by default.
    pub(in crate::device) fn allow_shared(&self, bytes: u32) -> Result<()> {
        if bytes > self.allowed_shared.load(Acquire) {
            // To the limit, since other kernels can share the function and must not lower it again.
            let (attribute, most) =
                (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, self.limits.shared_bytes);
            let _current = self.context.enter()?;
            // SAFETY: the function is loaded.
            unsafe { call!(self.context, cuFuncSetAttribute(self.raw(), attribute, most as i32)) }?;
            self.allowed_shared.store(most, Release);
        }
        Ok(())
    }
}

fn parameters(context: &Context, function: CUfunction) -> Option<Vec<usize>> {
    let (parameter_queries, mut sizes) = (context.driver().parameter_queries.as_ref()?, Vec::new());
    while sizes.len() <= MAX_ARGUMENT_BYTES {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: it writes two sizes.
        match unsafe { (parameter_queries.cuFuncGetParamInfo)(function, sizes.len(), &mut offset, &mut size) }
        {
            SUCCESS => sizes.push(size),
            code => return (code == CUresult::CUDA_ERROR_INVALID_VALUE as Code).then_some(sizes),
        }
    }
    None
}
