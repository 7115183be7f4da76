//! The managed arrays of each task, by slot, so that a plain task needs no allocation and counts no reference.
//!
//! An entry is written under the order's lock, by the thread that spawns the slot's task, before that can run.
//! So it may be read under that lock, and by the running task without it.

use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::Order;
use crate::array::managed::Managed;
use crate::array::ranges::Span;
use crate::array::{Array, Location};
use crate::executor::Context;
use crate::sync::Arc;
use crate::sys::fork::PerProcess;
use crate::sys::memory::prefetch_for_write;
use crate::task::Task;
use crate::tuning::SLOT_PREFETCH;

#[derive(Clone, Copy)]
pub(super) struct Use {
    /// Alive while the task is unfinished: see `Remains`.
    pub array: *const Managed,
    pub span: Span,
}

#[derive(Default)]
#[repr(align(64))]
struct Entry(UnsafeCell<(u64, SmallVec<[Use; 4]>)>);

// SAFETY: the module's rule keeps writers apart from all other users, and a `Managed` is `Sync`.
unsafe impl Sync for Entry {}
// SAFETY: as above.
unsafe impl Send for Entry {}

/// Three levels of this width cover every slot index.
const WIDTH: usize = 1 << 10;

type Level<T> = OnceLock<Box<[T]>>;

static TABLE: PerProcess<Level<Level<Level<Entry>>>> = PerProcess::new();

fn digits(task: Task) -> [usize; 3] {
    let index = task.index() as usize;
    [index / WIDTH / WIDTH, index / WIDTH % WIDTH, index % WIDTH]
}

/// # Safety
/// The caller holds the order's lock or is the running task, for as long as it keeps the result.
#[inline]
unsafe fn read<'a>(task: Task) -> &'a [Use] {
    let [high, middle, low] = digits(task);
    let entry = || TABLE.get().get()?[high].get()?[middle].get().map(|entries| &entries[low]);
    // SAFETY: the caller's contract.
    let entry = entry().map(|entry| unsafe { &*entry.0.get() });
    entry.filter(|(owner, _)| *owner == task.raw()).map_or(&[], |(_, uses)| uses)
}

impl Use {
    /// # Safety
    /// Its task is unfinished.
    #[inline]
    unsafe fn location<'a>(self) -> Location<'a> {
        // SAFETY: the caller's contract.
        let memory = Cow::Borrowed(unsafe { &(*self.array).host });
        Location { memory, offset: self.span.start as usize, size: self.span.len() as usize }
    }
}

impl Order {
    /// `task` is being spawned by the caller.
    #[inline]
    pub(super) fn note_uses<'a>(&mut self, task: Task, uses: impl Iterator<Item = &'a Array>) {
        fn level<T: Default>(level: &Level<T>) -> &[T] {
            level.get_or_init(|| std::iter::repeat_with(T::default).take(WIDTH).collect())
        }
        let [high, middle, low] = digits(task);
        let entry = &level(&level(&level(TABLE.get())[high])[middle])[low];
        // A worker read the coming entries last, and releasing the lock waits for the stores below.
        let ahead = std::ptr::from_ref(entry).wrapping_add(SLOT_PREFETCH).cast::<[u8; 64]>();
        (0..size_of::<Entry>() / 64).for_each(|line| prefetch_for_write(ahead.wrapping_add(line)));
        // SAFETY: this is the write that the module's rule allows.
        let (owner, list) = unsafe { &mut *entry.0.get() };
        *owner = task.raw();
        list.clear();
        for array in uses {
            if let Some(managed) = array.managed() {
                list.push(Use { array: Arc::as_ptr(managed), span: array.span() });
            }
        }
    }

    pub(super) fn uses(&self, task: Task) -> &[Use] {
        // SAFETY: `self` is borrowed from the lock.
        unsafe { read(task) }
    }

    /// The address of an array of a plain task that has not ended.
    pub fn address(&self, task: Task, index: usize) -> Option<usize> {
        let found = self.uses(task).get(index).filter(|_| task.is_unfinished())?;
        // SAFETY: the task was unfinished under the lock, which dropping the array takes first.
        Some(unsafe { found.location() }.address())
    }
}

/// Where a running plain task has one of its arrays.
#[inline]
pub fn plain_location(context: &Context, index: usize) -> Option<Location<'_>> {
    // SAFETY: a context lasts only while its task runs.
    unsafe { read(context.task()).get(index).map(|found| found.location()) }
}
