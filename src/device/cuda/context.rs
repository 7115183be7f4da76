//! A GPU's primary context, which the host's runtime API shares, and what is pooled in it.

use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUcontext, CUctx_st, CUevent_st, CUresult, CUstream,
    CUstream_flags, CUstream_st,
};

use super::driver::{Api, Code, SUCCESS, call, is_sticky};
use super::monitor::Monitor;
use super::{Current, Driver, Gpu, NativeEvent};
use crate::device::heap::Heap;
use crate::device::{Device, Fault, Place};
use crate::error::{Error, Result, ensure, error};
use crate::sync::{Arc, Lock};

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

/// Padded, which also keeps the context's count off the fields that every call reads.
type Idle<T> = CachePadded<Lock<Vec<Handle<T>>>>;

/// Everything made in the context holds it, so objects can go in any order.
pub struct Context {
    pub(super) gpu: &'static Gpu,
    raw: Handle<CUctx_st>,
    /// The error that made the context unusable.
    fault: OnceLock<Fault>,
    streams: Idle<CUstream_st>,
    /// Without timing, and with.
    pub(super) events: [Idle<CUevent_st>; 2],
    pub(in crate::device) heap: Heap,
    pub(in crate::device) pinned_heap: Heap,
    pub(super) monitor: Arc<Monitor>,
}

impl Context {
    /// The context of a CUDA device.
    pub fn of(device: &Device) -> Result<Arc<Self>> {
        device
            .context()?
            .ok_or_else(|| error!(Unsupported, "{device} has no native handles; only CUDA devices do"))
    }

    pub(super) fn retain(gpu: &'static Gpu) -> Result<Arc<Self>> {
        let mut raw = null_mut();
        // SAFETY: it writes one handle.
        unsafe { call!(gpu.driver, cuDevicePrimaryCtxRetain(&mut raw, gpu.handle)) }
            .map_err(|why| why.context(format_args!("cannot open {}", gpu.device)))?;
        let context = Arc::new(Self {
            gpu,
            raw: Handle(raw),
            fault: OnceLock::new(),
            streams: Idle::default(),
            events: Default::default(),
            heap: Heap::new(gpu.device.capacity().memory_bytes),
            pinned_heap: Heap::default(),
            monitor: Arc::default(),
        });
        context.monitor.start(gpu.device.ordinal())?;
        Ok(context)
    }

    pub fn raw(&self) -> CUcontext {
        self.raw.0
    }

    pub fn driver(&self) -> &'static Driver {
        self.gpu.driver
    }

    pub fn api(&self) -> &'static Api {
        &self.gpu.driver.api
    }

    pub(super) fn place(&self) -> Place {
        self.gpu.device.place()
    }

    /// For the library's own calls.
    pub fn enter(&self) -> Result<Current> {
        self.enter_for_host().map(Current::relaxed)
    }

    pub(in crate::device) fn enter_for_host(&self) -> Result<Current> {
        // SAFETY: the context is retained.
        unsafe { Current::enter(self.driver(), self.raw()) }.map_err(|(code, call)| self.error(code, call))
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.get()
    }

    /// Turns the code of a driver call into a result, and remembers one that ruins the context.
    #[inline]
    pub fn check(&self, code: Code, call: &str) -> Result<()> {
        if code == SUCCESS { Ok(()) } else { Err(self.error(code, call)) }
    }

    #[cold]
    fn error(&self, code: Code, call: &str) -> Error {
        let device = &self.gpu.device;
        if is_sticky(code) {
            let what = self.driver().describe(code);
            let fault =
                || error!(DeviceError, "{device} has failed with {what}, and can do no more work").into();
            return self.fault.get_or_init(fault).clone().into();
        }
        let why = self.driver().error(code, call);
        Error::new(why.status(), format!("{} on {device}", why.message()))
    }

    /// An idle stream that does not order itself with the host's default one.
    pub(super) fn take_stream(&self) -> Result<CUstream> {
        let pooled = self.streams.lock().pop();
        pooled.map_or_else(|| self.create_stream(), |stream| Ok(stream.0))
    }

    pub(super) fn create_stream(&self) -> Result<CUstream> {
        let (_current, mut stream) = (self.enter()?, null_mut());
        // SAFETY: it writes one handle.
        unsafe { call!(self, cuStreamCreate(&mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }?;
        Ok(stream)
    }

    /// Makes later work on `stream` wait for an event of any GPU. This context is the stream's, and is current.
    pub fn wait_for(&self, stream: CUstream, event: &NativeEvent) -> Result<()> {
        // SAFETY: the event is alive, and the driver checks the stream.
        unsafe { call!(self, cuStreamWaitEvent(stream, event.raw(), 0)) }
    }

    pub(super) fn put_stream(&self, stream: CUstream) {
        self.streams.lock().push(Handle(stream));
    }

    pub(in crate::device) fn allocate(&self, bytes: usize) -> Result<usize> {
        let (_current, mut address) = (self.enter()?, 0);
        // SAFETY: it writes one address.
        unsafe { call!(self, cuMemAlloc_v2(&mut address, bytes)) }?;
        Ok(address as usize)
    }

    pub(in crate::device) fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        let (_current, mut start) = (self.enter()?, null_mut());
        // SAFETY: it writes one address.
        unsafe {
            call!(
                self,
                cuMemHostAlloc(&mut start, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)
            )
        }?;
        Ok(start.expose_provenance())
    }

    /// # Safety
    /// The address came from [`Self::allocate`], and is not used again.
    pub(in crate::device) unsafe fn free(&self, address: usize) {
        // SAFETY: the caller's contract.
        self.dispose(|api| unsafe { (api.cuMemFree_v2)(address as u64) });
    }

    /// # Safety
    /// The address came from [`Self::allocate_pinned`], and is not used again.
    pub(in crate::device) unsafe fn free_pinned(&self, address: usize) {
        // SAFETY: the caller's contract.
        self.dispose(|api| unsafe { (api.cuMemFreeHost)(with_exposed_provenance_mut(address)) });
    }

    /// Makes a call that destroys something. If it fails there is nobody to tell and nothing to do.
    pub fn dispose(&self, destroy: impl FnOnce(&Api) -> Code) {
        if let Ok(_current) = self.enter() {
            destroy(self.api());
        }
    }

    pub(super) fn trim(&self) {
        let streams = std::mem::take(&mut *self.streams.lock());
        let events = self.events.each_ref().map(|idle| std::mem::take(&mut *idle.lock()));
        // SAFETY: all of these were made here, and have just been taken out of their pools.
        unsafe {
            streams.into_iter().for_each(|stream| self.dispose(|api| (api.cuStreamDestroy_v2)(stream.0)));
            events
                .into_iter()
                .flatten()
                .for_each(|event| self.dispose(|api| (api.cuEventDestroy_v2)(event.0)));
            self.heap.drain().for_each(|address| self.free(address));
            self.pinned_heap.drain().for_each(|address| self.free_pinned(address));
        }
    }

    pub(in crate::device) fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        let (_current, mut possible) = (self.enter()?, 0);
        // SAFETY: it writes one integer.
        unsafe { call!(self, cuDeviceCanAccessPeer(&mut possible, self.gpu.handle, peer.gpu.handle)) }?;
        ensure!(
            possible != 0,
            Unsupported,
            "{} has no direct link to {}; copies between them go through the host",
            self.gpu.device,
            peer.gpu.device
        );
        // SAFETY: both contexts are retained.
        match unsafe { (self.api().cuCtxEnablePeerAccess)(peer.raw(), 0) } {
            code if code == CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED as Code => Ok(()),
            code => self.check(code, "cuCtxEnablePeerAccess"),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.trim();
        self.monitor.close();
        // SAFETY: this undoes the retain, and nothing of ours is left in the context.
        unsafe { (self.api().cuDevicePrimaryCtxRelease_v2)(self.gpu.handle) };
    }
}
