//! Arrays that tasks read and write, and their slices.
//!
//! The host moves a *declared* array itself, and `tracker` only knows where it is. For a *managed* one, `order`
//! gives the tasks their edges and `cache` keeps the copies on devices.

mod cache;
mod demand;
mod managed;
pub mod order;
mod ranges;
mod tracker;

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt;

pub use self::cache::{Devices, Staging};
pub use self::demand::Demand;
use self::managed::Managed;
use self::ranges::Span;
use self::tracker::Tracker;
pub use self::tracker::tracked_bytes;
use crate::device::{Device, Facade, Memory};
use crate::error::{HostPointer, Result, ensure};
use crate::sync::{Arc, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use crate::task::Body;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    In,
    Out,
    InOut,
}

impl Mode {
    pub fn reads(self) -> bool {
        self != Self::Out
    }

    pub fn writes(self) -> bool {
        self != Self::In
    }
}

/// One task's use of an array, on the device in one slot of its placement.
#[derive(Clone)]
pub struct Access {
    pub array: Arc<Array>,
    pub mode: Mode,
    pub slot: u32,
}

impl Access {
    /// Whether the order of the two matters, counting slices as their whole array.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.array.whole, &other.array.whole) && (self.mode.writes() || other.mode.writes())
    }
}

/// Where a task has a managed array.
pub struct Location<'a> {
    pub memory: Cow<'a, Arc<Memory>>,
    pub offset: usize,
    pub size: usize,
}

impl Location<'_> {
    #[inline]
    pub fn address(&self) -> usize {
        self.memory.address() + self.offset
    }
}

/// What an array and its slices share. It is dropped with no lock held.
#[derive(Default)]
struct Whole {
    name: Vec<u8>,
    /// The body of its data tasks. Without one they go to a host worker.
    mover: Option<Body>,
    tracker: Tracker,
    managed: Option<Arc<Managed>>,
}

impl Drop for Whole {
    fn drop(&mut self) {
        self.managed.take().into_iter().for_each(Managed::abandon);
    }
}

/// An array, or a slice of one.
pub struct Array {
    whole: Arc<Whole>,
    offset: u64,
    size: AtomicU64,
    host: AtomicPtr<c_void>,
    is_slice: bool,
    /// Its first segment in the order.
    hint: AtomicU32,
    pub facade: Facade,
}

impl Array {
    /// An array whose data the host keeps and moves.
    pub fn declare(name: &[u8], size: u64, mover: Option<Body>, host: HostPointer) -> Arc<Self> {
        let whole =
            Arc::new(Whole { name: name.to_vec(), mover, tracker: Tracker::default(), managed: None });
        Self::view(whole, None, size, host)
    }

    /// A managed array in the host's memory.
    ///
    /// # Safety
    /// The bytes stay valid, and the host leaves them alone, until the array is unregistered.
    pub unsafe fn register(name: &[u8], address: usize, size: u64) -> Result<Arc<Self>> {
        ensure!(
            address != 0
                && size > 0
                && address.checked_add(size as usize).is_some_and(|end| end <= isize::MAX as usize),
            InvalidArgument,
            "cannot register {size} bytes at {address:#x}: an array needs an address and a size that fit in memory"
        );
        // SAFETY: the caller's contract.
        Self::manage(name, unsafe { Memory::borrow(Device::cpu(), address, size as usize, false) }?, true)
    }

    /// A managed array with no contents yet.
    pub fn allocate(name: &[u8], size: u64) -> Result<Arc<Self>> {
        let memory = Memory::allocate(Device::cpu(), size as usize, false);
        Self::manage(name, memory.map_err(|why| why.context("there can be no such array"))?, false)
    }

    fn manage(name: &[u8], host: Arc<Memory>, is_registered: bool) -> Result<Arc<Self>> {
        let (size, mut whole) = (host.size() as u64, Whole::default());
        whole.managed = Some(Managed::new(name, host, is_registered)?);
        Ok(Self::view(Arc::new(whole), None, size, HostPointer::default()))
    }

    /// `offset` is that of a slice.
    fn view(whole: Arc<Whole>, offset: Option<u64>, size: u64, host: HostPointer) -> Arc<Self> {
        let (is_slice, offset, hint) = (offset.is_some(), offset.unwrap_or(0), AtomicU32::new(0));
        let (size, host) = (AtomicU64::new(size), AtomicPtr::new(host.get()));
        Arc::new(Self { whole, offset, size, host, is_slice, hint, facade: Facade::default() })
    }

    /// Part of this array, with the same host pointer.
    pub fn slice(&self, offset: u64, size: u64) -> Result<Arc<Self>> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size()),
            InvalidArgument,
            "{size} bytes at offset {offset} are outside {self}, which has {} bytes",
            self.size()
        );
        let slice =
            Self::view(self.whole.clone(), Some(self.offset.saturating_add(offset)), size, self.host());
        if slice.is_managed() && size > 0 {
            order::lock().prepare(&slice);
        }
        Ok(slice)
    }

    /// From the start of the whole array.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    #[inline]
    fn managed(&self) -> Option<&Arc<Managed>> {
        self.whole.managed.as_ref()
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.managed().is_some()
    }

    /// Whether it is the very array that was registered.
    fn is_registration(&self) -> bool {
        !self.is_slice && self.managed().is_some_and(|managed| managed.is_registered)
    }

    /// Of a managed array.
    #[inline]
    fn span(&self) -> Span {
        Span { start: self.offset, end: self.offset + self.size() }
    }

    /// The host's memory of a managed array, and the offset in it.
    pub fn host_location(&self) -> Option<(Arc<Memory>, usize)> {
        Some((self.managed()?.host.clone(), self.offset as usize))
    }

    pub fn traffic(&self) -> Result<cache::Traffic> {
        let managed = self.require_managed("count the traffic of")?;
        Ok(cache::with(|cache| cache.traffic(managed.copies)))
    }

    /// `action` finishes "cannot ...".
    pub fn require_declared(&self, action: &str) -> Result<&Self> {
        ensure!(!self.is_managed(), InvalidArgument, "cannot {action} {self}: it is managed, not declared");
        Ok(self)
    }

    pub fn set_size(&self, size: u64) {
        self.size.store(size, Relaxed);
    }

    pub fn host(&self) -> HostPointer {
        HostPointer::new(self.host.load(Acquire))
    }

    pub fn set_host(&self, host: HostPointer) {
        self.host.store(host.get(), Release);
    }

    pub fn mover(&self) -> Option<Body> {
        self.whole.mover
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(managed) = self.managed() {
            return managed.fmt(f);
        }
        match &self.whole.name[..] {
            [] => write!(f, "array {:p}", Arc::as_ptr(&self.whole)),
            name => write!(f, "array '{}'", String::from_utf8_lossy(name)),
        }
    }
}
