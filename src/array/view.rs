//! What the host holds: an array, or a slice or a tile of one.

use std::ffi::c_void;
use std::fmt;

use super::copies::{Hints, Traffic, memory_serial};
use super::layout::{Layout, Packing, Shape, Span, as_signed};
use super::managed::{Managed, Options, Origin};
use super::mode::Mode;
use super::operator::Operator;
use super::order::Hinted;
use super::ranges::Hint;
use super::residents::Residents;
use super::tracker::{Presence, Tracker};
use crate::device::{Device, Facade, Memory, Place};
use crate::error::{HostPointer, Result, ensure, error};
use crate::executor::Executor;
use crate::sync::{Arc, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use crate::task::Body;

/// One task's use of an array, on the device in one slot of its placement.
#[derive(Clone)]
pub struct Access {
    pub array: Arc<Array>,
    pub mode: Mode,
    pub slot: u32,
}

/// The same, as long as a spawn lasts.
#[derive(Clone, Copy)]
pub struct AccessRef<'a> {
    pub array: &'a Arc<Array>,
    pub mode: Mode,
    pub slot: u32,
}

impl AccessRef<'_> {
    pub fn owned(self) -> Access {
        Access { array: self.array.clone(), mode: self.mode, slot: self.slot }
    }
}

/// What a task sees to for its arrays. A graph's run keeps the order, and its parts move the data.
#[derive(PartialEq, Eq)]
pub enum AccessRole {
    Full,
    OrderOnly,
    DataOnly,
}

/// An access in whatever form the spawner has it.
pub trait AsAccess {
    const ROLE: AccessRole = AccessRole::Full;

    fn get(&self) -> AccessRef<'_>;
}

impl AsAccess for Access {
    fn get(&self) -> AccessRef<'_> {
        AccessRef { array: &self.array, mode: self.mode, slot: self.slot }
    }
}

impl Access {
    /// Whether the order of the two matters, counting slices as their whole array.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.array.whole, &other.array.whole) && (self.mode.writes() || other.mode.writes())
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
        self.managed.iter().for_each(|managed| managed.abandon());
    }
}

/// An array, or a slice or a tile of one.
pub struct Array {
    whole: Arc<Whole>,
    /// That of the whole.
    managed: Option<Arc<Managed>>,
    offset: u64,
    /// From its first element to the end of its last.
    size: AtomicU64,
    /// Those of its elements, if it is managed.
    bytes: u64,
    host: AtomicPtr<c_void>,
    is_slice: bool,
    /// Its segment in the order, and in the two maps of the copies. They change under the array's lock.
    hints: [AtomicU32; 3],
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
    pub unsafe fn register(address: usize, layout: Layout, options: Options) -> Result<Arc<Self>> {
        let size = layout.whole().len();
        ensure!(
            (address != 0 || size == 0)
                && address.checked_add(size as usize).is_some_and(|end| end <= isize::MAX as usize),
            InvalidArgument,
            "cannot register {size} bytes at {address:#x}: an array needs an address and a size that fit in memory"
        );
        let memory = match size {
            0 => Memory::empty(address),
            // SAFETY: the caller's contract.
            _ => unsafe { Memory::borrow(Device::cpu(), address, size as usize, false) }?,
        };
        Self::manage(layout, memory, options)
    }

    /// A managed array with no contents yet.
    pub fn allocate(layout: Layout, options: Options) -> Result<Arc<Self>> {
        ensure!(!options.is_read_only, InvalidArgument, "an array with no contents cannot be read-only");
        let memory = host_memory(&layout)?;
        Self::manage(layout, memory, Options { origin: Origin::Allocated, ..options })
    }

    /// A managed array in memory of any device, from an offset on. The streams of `executor` copy it.
    pub fn adopt(
        executor: &Arc<Executor>,
        (memory, offset): (&Arc<Memory>, usize),
        layout: Layout,
        options: Options,
    ) -> Result<Arc<Self>> {
        let size = layout.whole().len() as usize;
        let address = memory.address_of(offset, size).map_err(|why| why.context("the shape does not fit"))?;
        if size == 0 {
            return Self::manage(layout, Memory::empty(address), options);
        } else if memory.place() == Place::Host {
            // SAFETY: the bytes are that memory's.
            let own = unsafe { Memory::within(memory.clone(), Device::cpu(), address, size) };
            return Self::manage(layout, own, options);
        }
        let (host, streams) = (host_memory(&layout)?, Residents::streams(memory.device(), executor));
        let array = Self::manage(layout, host, Options { origin: Origin::Adopted(address), ..options })?;
        array
            .managed()
            .iter()
            .for_each(|it| it.lock().copies().adopt(memory.clone(), offset, streams.clone()));
        Ok(array)
    }

    /// A managed array that orders tasks and holds no data.
    pub fn token(name: &[u8]) -> Result<Arc<Self>> {
        let label = match name {
            [] => "a token".into(),
            name => format!("token '{}'", String::from_utf8_lossy(name)),
        };
        Self::manage(
            Layout::of_bytes(1),
            Memory::empty(0),
            Options { origin: Origin::Token, ..Options::within(label) },
        )
    }

    fn manage(layout: Layout, host: Arc<Memory>, options: Options) -> Result<Arc<Self>> {
        let (size, mut whole) = (layout.whole().len(), Whole::default());
        whole.managed = Some(Managed::new(Arc::new(layout), host, options)?);
        Ok(Self::view(Arc::new(whole), None, size, HostPointer::default()))
    }

    /// `offset` is that of a slice.
    fn view(whole: Arc<Whole>, offset: Option<u64>, size: u64, host: HostPointer) -> Arc<Self> {
        let (is_slice, offset, managed) = (offset.is_some(), offset.unwrap_or(0), whole.managed.clone());
        let bytes =
            managed.as_ref().map_or(0, |managed| managed.bytes(Span { start: offset, end: offset + size }));
        let (size, host) = (AtomicU64::new(size), AtomicPtr::new(host.get()));
        Arc::new(Self {
            whole,
            managed,
            offset,
            size,
            bytes,
            host,
            is_slice,
            hints: Default::default(),
            facade: Facade::default(),
        })
    }

    /// Part of this array, with the same host pointer.
    pub fn slice(&self, offset: u64, size: u64) -> Result<Arc<Self>> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size()),
            InvalidArgument,
            "{size} bytes at offset {offset} are outside {self}, which has {} bytes",
            self.size()
        );
        let start = self.offset.saturating_add(offset);
        if !self.is_managed() {
            return Ok(Self::view(self.whole.clone(), Some(start), size, self.host()));
        }
        let (layout, span) = (&self.require_data("slice")?.layout, Span { start, end: start + size });
        ensure!(
            layout.is_slice(self.span(), span),
            InvalidArgument,
            "{size} bytes at offset {offset} are not whole elements of {self} in one row or in whole rows, with an \
             element size of {}; take a tile",
            layout.element_size()
        );
        Ok(self.cut(span))
    }

    /// The elements from `starts` on, by dimension.
    pub fn tile(&self, starts: &[u64], extents: &[u64]) -> Result<Arc<Self>> {
        let span = self.require_data("take a tile of")?.layout.tile(self.span(), starts, extents).map_err(
            |why| {
                let (starts, extents) = (as_signed(starts), as_signed(extents));
                error!(
                    InvalidArgument,
                    "the tile of {self} at {starts:?} with extents {extents:?} is {}",
                    why.message()
                )
            },
        )?;
        Ok(self.cut(span))
    }

    /// A part whose segments are cut now, so that no spawn has to.
    fn cut(&self, span: Span) -> Arc<Self> {
        let part = self.part(span);
        if let Some(managed) = self.managed().filter(|_| span.len() > 0) {
            part.set_order_hint(managed.lock().order.locate(span, 0, || self.num_slices()));
        }
        part
    }

    /// Any part of the whole of a managed array. It takes no lock.
    pub(super) fn part(&self, span: Span) -> Arc<Self> {
        Self::view(self.whole.clone(), Some(span.start), span.len(), HostPointer::default())
    }

    /// In the host's memory.
    pub fn shape(&self) -> Result<Shape> {
        Ok(self.require_data("give the shape of")?.layout.shape_of(self.span(), Packing::ORIGINAL))
    }

    /// Gives the whole array the operator of its later reductions, which is made once nothing can refuse it.
    pub fn set_operator(&self, element_size: u64, make: impl FnOnce() -> Result<Operator>) -> Result<()> {
        let array = self.require_data("reduce")?;
        let (layout, own) = (&array.layout, array.layout.element_size());
        ensure!(
            if layout.is_untyped() {
                (1..=array.span().len().max(1)).contains(&element_size)
            } else {
                element_size == own
            },
            InvalidArgument,
            "an operator with an element size of {element_size} does not suit {self}, which has {} bytes and an \
             element size of {own}",
            array.span().len()
        );
        let operator = Arc::new(make()?);
        let earlier = array.lock().cold().operator.replace(operator);
        drop(earlier);
        Ok(())
    }

    /// Whether exactly these elements have a reduction that has not been combined.
    pub fn is_reduced(&self) -> bool {
        self.managed().is_some_and(|managed| managed.lock().reduction(self.span()).is_some())
    }

    /// The device whose memory is to have its last contents.
    pub fn home(&self) -> Result<Arc<Device>> {
        Ok(self.require_data("write back")?.home())
    }

    /// From the start of the whole array.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn size(&self) -> u64 {
        if self.managed().is_some_and(|managed| managed.is_token()) { 0 } else { self.size.load(Relaxed) }
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub(super) fn managed(&self) -> Option<&Arc<Managed>> {
        self.managed.as_ref()
    }

    #[inline(always)]
    pub(super) fn hints(&self) -> Hints {
        Hints { bytes: self.hints[1].load(Relaxed), homes: self.hints[2].load(Relaxed) }
    }

    pub(super) fn set_hints(&self, hints: Hints) {
        self.hints[1].store(hints.bytes, Relaxed);
        self.hints[2].store(hints.homes, Relaxed);
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.managed().is_some()
    }

    /// Whether it is the very array that was registered.
    pub(super) fn is_registration(&self) -> bool {
        !self.is_slice
            && self
                .managed()
                .is_some_and(|managed| matches!(managed.origin, Origin::Registered | Origin::Adopted(_)))
    }

    /// Meaningful only for a managed array.
    #[inline]
    pub(super) fn span(&self) -> Span {
        Span { start: self.offset, end: self.offset.wrapping_add(self.size.load(Relaxed)) }
    }

    pub(super) fn require_managed(&self, action: &str) -> Result<&Arc<Managed>> {
        self.managed().ok_or_else(|| {
            error!(
                InvalidArgument,
                "cannot {action} {self}: it is declared, so the host keeps its data itself"
            )
        })
    }

    /// Refuses a token as well.
    pub fn require_data(&self, action: &str) -> Result<&Arc<Managed>> {
        let managed = self.require_managed(action)?;
        ensure!(!managed.is_token(), InvalidArgument, "cannot {action} {self}: it holds no data");
        Ok(managed)
    }

    pub fn traffic(&self) -> Result<Traffic> {
        let managed = self.require_managed("count the traffic of")?;
        Ok(managed.lock().copies().traffic)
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

    /// Whether the device has valid data for all of a managed array, or is said to have a declared one.
    pub fn is_on(&self, device: &Device) -> bool {
        match self.managed() {
            Some(_) if self.size() == 0 => true,
            Some(managed) => managed.lock().copies().is_valid_on(self.span(), 0, memory_serial(device)),
            None => self.presence(device).tracked.is_some(),
        }
    }

    /// Of a declared array.
    pub fn presence(&self, device: &Device) -> Presence {
        self.whole.tracker.get(device)
    }

    /// Says whether the device has the array. Saying it twice changes nothing.
    pub fn set_tracked(&self, device: &Device, tracked: bool) {
        self.whole.tracker.change(device, |presence| {
            presence.tracked = tracked.then(|| presence.tracked.unwrap_or(self.size()));
        });
    }

    /// A task that uses a declared array has been mapped to the device.
    pub fn enter(&self, device: &Device) {
        self.whole.tracker.change(device, |presence| {
            presence.tracked.get_or_insert(self.size());
            presence.active_tasks += 1;
        });
    }

    /// Such a task is done with the device.
    pub fn leave(&self, device: &Device) {
        self.whole.tracker.change(device, |presence| presence.active_tasks -= 1);
    }
}

fn host_memory(layout: &Layout) -> Result<Arc<Memory>> {
    match layout.whole().len() {
        0 => Ok(Memory::empty(0)),
        size => {
            Memory::allocate_uncached(size as usize).map_err(|why| why.context("there can be no such array"))
        }
    }
}

impl Hinted for Array {
    fn num_slices(&self) -> usize {
        Arc::strong_count(&self.whole)
    }

    #[inline(always)]
    fn order_hint(&self) -> Hint {
        self.hints[0].load(Relaxed)
    }

    #[inline(always)]
    fn set_order_hint(&self, hint: Hint) {
        self.hints[0].store(hint, Relaxed);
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
