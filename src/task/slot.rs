//! A slot: the one cache line that a plain task lives in, and the parts that lie beside it for other tasks.
//!
//! A *segment* has a huge page of slots, one of their inline arguments, one of their records, and then the pointers to their
//! extensions, all in the same order. So each part is found by its slot's address, and takes no memory until
//! some task uses it.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::gate::Gate;
use super::kind::Kind;
use super::links::Links;
use super::record::Record;
use crate::error::Cause;
use crate::shield;
use crate::sync::{Arc, AtomicI32, AtomicPtr, AtomicU32, Lock, MutexGuard, Ordering::*};
use crate::sys::memory::{HUGE_PAGE, prefetch};

/// A task's body. The second argument is the executor's context.
pub type Body = unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32;
pub type DropFn = unsafe extern "C" fn(*mut c_void);

/// Edges that fit in the slot itself.
pub const INLINE_EDGES: usize = 5;
/// The largest argument that can be copied into a slot.
pub const INLINE_ARG_BYTES: usize = 56;

pub(super) const SEGMENT_SLOTS: u32 = (HUGE_PAGE / size_of::<Slot>()) as u32;
const INLINE_ARGS: usize = HUGE_PAGE;
const RECORDS: usize = 2 * HUGE_PAGE;
pub(super) const EXTENSIONS: usize = 3 * HUGE_PAGE;
pub(super) const SEGMENT_BYTES: usize = EXTENSIONS + SEGMENT_SLOTS as usize * size_of::<usize>();

/// All zero is a free slot. The fields are atomic because a stale handle may be followed at any time.
#[repr(C, align(64))]
pub struct Slot {
    pub links: Links,
    pub gate: Gate,
    body: AtomicPtr<c_void>,
    arg: AtomicPtr<c_void>,
    kind: AtomicU32,
    /// Counts only for a task of kind [`Kind::RANKED`].
    priority: AtomicI32,
    /// Counts only for a task of kind [`Kind::GROUPED`].
    group: AtomicU32,
    /// For each edge of this task, the next edge in its dependency's list.
    pub(super) edges: [AtomicU32; INLINE_EDGES],
}

/// The copy of a small argument, and the drop function of any.
#[repr(C, align(64))]
struct InlineArg {
    arg: UnsafeCell<MaybeUninit<[u8; INLINE_ARG_BYTES]>>,
    drop: UnsafeCell<Option<DropFn>>,
}

const _: () =
    assert!(size_of::<Slot>() == 64 && size_of::<InlineArg>() == 64 && size_of::<Lock<Record>>() == 64);

impl Slot {
    /// # Safety
    /// This slot's part of type `T`, for which all zero is valid, lies `offset` bytes after it.
    #[inline(always)]
    unsafe fn part<T>(&self, offset: usize) -> &T {
        // SAFETY: every slot is in a segment, which began zeroed and is never freed.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(self).addr() + offset) }
    }

    #[inline(always)]
    fn inline_arg(&self) -> &InlineArg {
        // SAFETY: the segment's layout.
        unsafe { self.part(INLINE_ARGS) }
    }

    /// Where the planner keeps what it has made for this slot's tasks. It is null at first, and then never changes.
    #[inline(always)]
    pub fn extension(&self) -> &AtomicPtr<c_void> {
        let place = std::ptr::from_ref(self).addr() % HUGE_PAGE;
        // SAFETY: the segment's layout.
        unsafe { self.part(EXTENSIONS - place + place / size_of::<Self>() * size_of::<usize>()) }
    }

    /// Starts to fetch the slot, its record and its pointer to the extension.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self);
        prefetch(std::ptr::from_ref(self).wrapping_byte_add(RECORDS));
        prefetch(self.extension());
    }

    /// Locks the record, which is that of the slot's present task.
    #[inline]
    pub fn record(&self) -> MutexGuard<'_, Record> {
        // SAFETY: the segment's layout.
        let mut record = unsafe { self.part::<Lock<Record>>(RECORDS) }.lock();
        record.move_on_to(self.links.generation());
        record
    }

    /// Makes the task in this pinned slot end with `cause`, unless another came first.
    #[cold]
    pub fn poison(&self, cause: &Arc<Cause>) {
        self.poison_as(cause, false);
    }

    /// The same for a cause that gives way to any that is not provisional.
    #[cold]
    pub fn poison_provisionally(&self, cause: &Arc<Cause>) {
        self.poison_as(cause, true);
    }

    fn poison_as(&self, cause: &Arc<Cause>, is_provisional: bool) {
        let mut record = self.record();
        let cold = record.cold();
        let replaced = (cold.poison.is_none() || cold.is_poison_provisional && !is_provisional)
            .then(|| cold.replace_poison(cause.clone(), is_provisional));
        drop((record, replaced));
        self.gate.poison();
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind(self.kind.load(Relaxed))
    }

    #[inline]
    pub fn set_kind(&self, kind: Kind) {
        self.kind.store(kind.0, Relaxed);
    }

    #[inline]
    pub fn add_flags(&self, flags: u32) {
        self.set_kind(self.kind().with(flags));
    }

    #[inline]
    pub fn priority(&self) -> i32 {
        if self.kind().has(Kind::RANKED) { self.priority.load(Relaxed) } else { 0 }
    }

    /// Returns `kind` with the flag that goes with the priority.
    #[inline]
    #[must_use]
    pub fn set_priority(&self, priority: i32, kind: Kind) -> Kind {
        self.priority.store(priority, Relaxed);
        if priority == 0 { kind.without(Kind::RANKED) } else { kind.with(Kind::RANKED) }
    }

    /// The index of the task's group.
    #[inline(always)]
    pub fn group(&self) -> Option<u32> {
        // Acquire, so that one who does not pin the slot still finds the index of some group.
        Kind(self.kind.load(Acquire)).has(Kind::GROUPED).then(|| self.group.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_group(&self, index: u32, kind: Kind) {
        self.group.store(index, Relaxed);
        self.kind.store(kind.with(Kind::GROUPED).0, Release);
    }

    /// For a task that is known to be of some group.
    #[inline(always)]
    pub fn is_in_group(&self, index: u32) -> bool {
        self.group.load(Relaxed) == index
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
        let copy = self.inline_arg().arg.get();
        // SAFETY: the length was checked, and rule 3 makes this thread the only user of the inline argument.
        let copy_part = |at: usize, count: usize| unsafe {
            std::ptr::copy_nonoverlapping(
                bytes.as_ptr().add(at),
                copy.cast::<MaybeUninit<u8>>().add(at),
                count,
            )
        };
        // Most have a few pointers, which two fixed copies cover with no call.
        if (16..=32).contains(&bytes.len()) {
            copy_part(0, 16);
            copy_part(bytes.len() - 16, 16);
        } else {
            copy_part(0, bytes.len());
        }
        self.set_arg(copy.cast());
    }

    /// The same for whole words that have only just been written. A wider load would have to wait for those stores.
    #[inline(always)]
    pub fn copy_arg_words(&self, words: &[MaybeUninit<usize>]) {
        let copy = self.inline_arg().arg.get().cast::<MaybeUninit<usize>>();
        for at in 0..INLINE_ARG_BYTES / size_of::<usize>() {
            let Some(word) = words.get(at) else { break };
            // SAFETY: it fits, and rule 3 makes this thread the only user of the inline argument.
            unsafe { copy.add(at).write(std::ptr::read_volatile(word)) };
        }
        self.set_arg(copy.cast());
    }

    /// The argument, if it is still the copy that [`Self::copy_arg`] made. The caller pins the slot.
    pub fn copied_arg(&self) -> Option<MaybeUninit<[u8; INLINE_ARG_BYTES]>> {
        let copy = self.inline_arg().arg.get();
        // SAFETY: rule 3 makes this thread the only user of the inline argument.
        (self.arg() == copy.cast()).then(|| unsafe { copy.read() })
    }

    /// The caller also sets [`Kind::DROPS`].
    #[inline]
    pub fn set_drop(&self, drop: Option<DropFn>) {
        // SAFETY: rule 3 makes this thread the only user of the inline argument.
        unsafe { *self.inline_arg().drop.get() = drop };
    }

    /// Calls the drop function. Only for the thread that ends a task of kind [`Kind::DROPS`].
    #[inline]
    pub fn drop_arg(&self) {
        // SAFETY: the slot is pinned (rule 2), and the host gave the function for this argument.
        unsafe {
            if let Some(drop) = *self.inline_arg().drop.get() {
                shield::call(drop, (self.arg(),));
            }
        }
    }
}
