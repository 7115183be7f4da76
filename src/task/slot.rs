//! A slot: the one cache line that a plain task lives in.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::gate::Gate;
use super::links::Links;
use super::record::Record;
use super::slab;
use crate::sync::{Arc, AtomicPtr, AtomicU32, Lock, MutexGuard, Ordering::*};

/// A task's body. The second argument is the executor's context.
pub type Body = unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32;
pub type DropFn = unsafe extern "C" fn(*mut c_void);

/// Edges that fit in the slot itself.
pub const INLINE_EDGES: usize = 5;
/// The largest argument that can be copied into a slot.
pub const INLINE_ARG_BYTES: usize = 56;

/// The same for a task of kind [`Kind::LATE`], whose terms take the rest.
pub const LATE_ARG_BYTES: usize = INLINE_ARG_BYTES - size_of::<*const Terms>();

/// What the planner needs to place a task of kind [`Kind::LATE`]. It has a cache line apart from its count
/// of references, which every task changes.
#[repr(align(64))]
pub struct Terms(pub Box<dyn Any + Send + Sync>);

/// A task's scheduler, and the ways in which it is not plain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(u32);

impl Kind {
    const EXECUTOR: u32 = 0xffff;
    /// Its annex has a drop function.
    pub const DROPS: u32 = 1 << 16;
    /// Its record is in use.
    pub const RECORDED: u32 = 1 << 17;
    /// Its record has a priority other than 0.
    pub const RANKED: u32 = 1 << 18;
    /// It goes to a host worker.
    pub const HOSTED: u32 = 1 << 19;
    /// It has nothing to run.
    pub const JOIN: u32 = 1 << 20;
    /// Not a task but more edges for one, whose slot index is in `arg`.
    pub const RELAY: u32 = 1 << 21;
    /// The planner decides when it starts.
    pub const PLANNED: u32 = 1 << 22;
    /// After its body the planner decides when it ends.
    pub const LINGERS: u32 = 1 << 23;
    /// It gets a host worker after the other tasks of its priority.
    pub const BEHIND: u32 = 1 << 24;
    /// It has a placement that the planner learns of only when a worker takes it. Its annex has the terms.
    pub const LATE: u32 = 1 << 25;
    /// Its runs go to the trace.
    pub const TRACED: u32 = 1 << 31;

    /// Executor 0 is none.
    #[inline]
    pub const fn new(executor: u16, flags: u32) -> Self {
        Self(executor as u32 | flags)
    }

    #[inline]
    pub fn executor(self) -> u16 {
        (self.0 & Self::EXECUTOR) as u16
    }

    #[inline]
    pub fn has(self, any_of: u32) -> bool {
        self.0 & any_of != 0
    }

    #[inline]
    pub fn with(self, flags: u32) -> Self {
        Self(self.0 | flags)
    }

    #[inline]
    pub fn without(self, flags: u32) -> Self {
        Self(self.0 & !flags)
    }
}

/// All zero is a free slot. The fields are atomic because a stale handle may be followed at any time.
#[repr(C, align(64))]
pub struct Slot {
    pub links: Links,
    pub gate: Gate,
    body: AtomicPtr<c_void>,
    arg: AtomicPtr<c_void>,
    /// Made on first need, and kept for the slot's later tasks.
    record: AtomicPtr<Lock<Record>>,
    kind: AtomicU32,
    /// For each edge of this task, the next edge in its dependency's list.
    pub(super) edges: [AtomicU32; INLINE_EDGES],
}

/// A slot's second line, in pages of their own, which tasks that need neither field never touch.
#[repr(C, align(64))]
pub(super) struct Annex {
    arg: UnsafeCell<MaybeUninit<[u8; INLINE_ARG_BYTES]>>,
    drop: UnsafeCell<Option<DropFn>>,
}

const _: () = assert!(size_of::<Slot>() == 64 && size_of::<Annex>() == 64);

impl Slot {
    #[inline]
    pub fn kind(&self) -> Kind {
        Kind(self.kind.load(Relaxed))
    }

    #[inline]
    pub fn set_kind(&self, kind: Kind) {
        self.kind.store(kind.0, Relaxed);
    }

    #[inline]
    pub fn body(&self) -> Option<Body> {
        // SAFETY: only `set_body` writes the field.
        unsafe { std::mem::transmute::<*mut c_void, Option<Body>>(self.body.load(Relaxed)) }
    }

    #[inline]
    pub fn set_body(&self, body: Option<Body>) {
        self.body.store(body.map_or(std::ptr::null_mut(), |body| body as *mut c_void), Relaxed);
    }

    #[inline]
    pub fn arg(&self) -> *mut c_void {
        self.arg.load(Relaxed)
    }

    #[inline]
    pub fn set_arg(&self, arg: *mut c_void) {
        self.arg.store(arg, Relaxed);
    }

    /// Makes the argument a copy of `bytes`, of which there are at most [`INLINE_ARG_BYTES`].
    #[inline]
    pub fn copy_arg(&self, bytes: &[MaybeUninit<u8>]) {
        assert!(bytes.len() <= INLINE_ARG_BYTES);
        let copy = slab::annex(self).arg.get();
        // SAFETY: the length was checked, and rule 3 makes this thread the only user of the annex.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), copy.cast(), bytes.len()) };
        self.set_arg(copy.cast());
    }

    /// The argument, if it is still the copy that [`Self::copy_arg`] made. The caller pins the slot.
    pub fn copied_arg(&self) -> Option<MaybeUninit<[u8; INLINE_ARG_BYTES]>> {
        let copy = slab::annex(self).arg.get();
        // SAFETY: rule 3 makes this thread the only user of the annex.
        (self.arg() == copy.cast()).then(|| unsafe { copy.read() })
    }

    /// The caller also sets [`Kind::DROPS`].
    #[inline]
    pub fn set_drop(&self, drop: Option<DropFn>) {
        // SAFETY: rule 3 makes this thread the only user of the annex.
        unsafe { *slab::annex(self).drop.get() = drop };
    }

    /// Calls the drop function. Only for the thread that ends a task of kind [`Kind::DROPS`].
    #[inline]
    pub fn drop_arg(&self) {
        // SAFETY: the slot is pinned (rule 2), and the host gave the function for this argument.
        unsafe {
            if let Some(drop) = *slab::annex(self).drop.get() {
                drop(self.arg());
            }
        }
    }

    #[inline]
    fn terms_place(&self) -> *mut *const Terms {
        slab::annex(self).arg.get().wrapping_byte_add(LATE_ARG_BYTES).cast()
    }

    /// The caller also sets [`Kind::LATE`], and has copied at most [`LATE_ARG_BYTES`].
    #[inline]
    pub fn set_terms(&self, terms: Arc<Terms>) {
        // SAFETY: rule 3 makes this thread the only user of the annex.
        unsafe { self.terms_place().write(Arc::into_raw(terms)) };
    }

    /// Only for the thread that has claimed a task of kind [`Kind::LATE`], until it takes them.
    #[inline]
    pub fn terms(&self) -> &Terms {
        assert!(self.kind().has(Kind::LATE));
        // SAFETY: while the flag is set the annex holds a reference, and only the caller can clear it.
        unsafe { &*self.terms_place().read() }
    }

    /// Only for the thread that has claimed or aborted the task. Its kind gets `flags` in place of `LATE`.
    #[inline]
    pub fn take_terms(&self, flags: u32) -> Arc<Terms> {
        assert!(self.kind().has(Kind::LATE));
        self.set_kind(self.kind().without(Kind::LATE).with(flags));
        // SAFETY: this is the annex's reference, which it gives up with the flag.
        unsafe { Arc::from_raw(self.terms_place().read()) }
    }

    pub fn existing_record(&self) -> Option<MutexGuard<'_, Record>> {
        // SAFETY: records are never freed (rule 1).
        unsafe { self.record.load(Acquire).as_ref() }.map(Lock::lock)
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.existing_record().unwrap_or_else(|| self.new_record())
    }

    #[cold]
    fn new_record(&self) -> MutexGuard<'_, Record> {
        let new = Box::into_raw(Box::default());
        if self.record.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire).is_err() {
            // SAFETY: another thread won, so `new` was never published.
            drop(unsafe { Box::from_raw(new) });
        }
        self.record()
    }
}
