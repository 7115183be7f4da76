//! The process-wide store of slots, and each thread's cache of free ones.
//!
//! The slab grows a segment at a time and never shrinks. A segment is a huge page of slots followed by
//! one of annexes.

use std::cell::Cell;

use super::handle::{INDEX_BITS, Task};
use super::links::Links;
use super::slot::{Annex, Slot};
use super::vacancies::Vacancies;
use crate::error::{Result, ensure, error};
use crate::sync::{AtomicPtr, AtomicU32, AtomicUsize, Lock, Ordering::*};
use crate::sys::fork::{ChildHandler, PerProcess};
use crate::sys::memory::{Block, HUGE_PAGE, has_room_for, prefer_huge_pages, prefetch_for_write};
use crate::tuning::{HEADROOM_PER_TASK, SLOT_BATCH, SLOT_PREFETCH};

const SEGMENT_SLOTS: u32 = (HUGE_PAGE / size_of::<Slot>()) as u32;
const MAX_SLOTS: u32 = 1 << INDEX_BITS;
const MAX_SEGMENTS: usize = (MAX_SLOTS / SEGMENT_SLOTS) as usize;

static SEGMENTS: [AtomicPtr<Slot>; MAX_SEGMENTS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// Slots below this index belong to the process that forked this one.
static FIRST: AtomicU32 = AtomicU32::new(0);
/// Slots from this index on have never been handed out.
static END: AtomicU32 = AtomicU32::new(0);
static SHARED: PerProcess<Lock<Shared>> = PerProcess::new();

#[derive(Default)]
struct Shared {
    free: Vacancies,
    blocks: Vec<Block>,
}

#[inline]
pub(super) fn exists(index: u32) -> bool {
    (FIRST.load(Relaxed)..END.load(Acquire)).contains(&index)
}

pub(super) fn is_inherited(index: u32) -> bool {
    index < FIRST.load(Relaxed)
}

/// The slot at an index that came from a [`SlotCache`] or passed [`exists`].
#[inline(always)]
pub(super) fn slot(index: u32) -> &'static Slot {
    let segment = SEGMENTS[(index / SEGMENT_SLOTS) as usize % MAX_SEGMENTS].load(Relaxed);
    debug_assert!(!segment.is_null());
    // SAFETY: the segment was published before the index was, is never freed, and began zeroed.
    unsafe { &*segment.add((index % SEGMENT_SLOTS) as usize) }
}

#[inline(always)]
pub(super) fn annex(slot: &Slot) -> &Annex {
    // SAFETY: every slot is in a segment, whose annexes follow its slots in the same order.
    unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(slot).addr() + HUGE_PAGE) }
}

/// Every unfinished task of the process. This reads the whole slab.
pub fn unfinished() -> impl Iterator<Item = Task> {
    (FIRST.load(Relaxed)..END.load(Acquire))
        .map(|index| Task::new(index, slot(index).links.generation()))
        .filter(|task| task.is_unfinished())
}

/// Tasks that were accepted need queue space, records and messages later, where failure cannot be
/// reported. Refusing early keeps this much address space for those.
fn headroom(slots: usize) -> usize {
    4 * HUGE_PAGE + HEADROOM_PER_TASK * slots
}

/// Call before allocating `bytes` of a size that the host chose. Refuses if that would eat the headroom.
#[inline(always)]
pub fn expect_bytes(bytes: usize) -> Result<()> {
    if bytes <= HEADROOM_PER_TASK / 4 { Ok(()) } else { expect_many_bytes(bytes) }
}

fn expect_many_bytes(bytes: usize) -> Result<()> {
    static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
    if UNCHECKED.fetch_add(bytes, Relaxed).saturating_add(bytes) >= HUGE_PAGE {
        let slots = (END.load(Relaxed) - FIRST.load(Relaxed)).next_multiple_of(SEGMENT_SLOTS);
        let fits = has_room_for(bytes.saturating_add(headroom(slots as usize)));
        UNCHECKED.store(if fits { 0 } else { HUGE_PAGE }, Relaxed);
        ensure!(fits, OutOfResources, "out of memory for {bytes} bytes; wait for tasks to end");
    }
    Ok(())
}

impl Shared {
    /// Puts a batch of never-used slots on the free list.
    #[cold]
    fn extend(&mut self) -> Result<()> {
        let start = END.load(Relaxed);
        if start.is_multiple_of(SEGMENT_SLOTS) {
            self.add_segment(start)?;
        }
        let end = start + SLOT_BATCH as u32;
        END.store(end, Release);
        self.free.add(start..end);
        Ok(())
    }

    fn add_segment(&mut self, start: u32) -> Result<()> {
        extern "C" fn disown_slots() {
            let end = END.load(Relaxed).next_multiple_of(SEGMENT_SLOTS);
            FIRST.store(end, Relaxed);
            END.store(end, Relaxed);
        }
        static DISOWN: ChildHandler = ChildHandler::new(disown_slots);
        DISOWN.install();

        ensure!(start < MAX_SLOTS, OutOfResources, "{MAX_SLOTS} tasks are alive; wait for some to end");
        let slots = (start + SEGMENT_SLOTS) as usize;
        let exhausted =
            || error!(OutOfResources, "out of memory with {start} task slots; wait for tasks to end");
        self.free.grow(start + SEGMENT_SLOTS).map_err(|_| exhausted())?;
        let block = has_room_for(headroom(slots))
            .then(|| Block::new(2 * HUGE_PAGE))
            .flatten()
            .ok_or_else(exhausted)?;
        // A program with few tasks should not pay for a whole huge page.
        if !self.blocks.is_empty() {
            prefer_huge_pages(block.start(), 2 * HUGE_PAGE);
        }
        block.start().expose_provenance();
        SEGMENTS[(start / SEGMENT_SLOTS) as usize].store(block.start().cast(), Release);
        self.blocks.push(block);
        Ok(())
    }
}

/// One thread's free slots. The slot freed last is used first, while it is still in the core's cache.
pub struct SlotCache {
    len: Cell<usize>,
    indices: [Cell<u32>; 2 * SLOT_BATCH],
}

impl Default for SlotCache {
    fn default() -> Self {
        Self { len: Cell::new(0), indices: [const { Cell::new(0) }; _] }
    }
}

impl SlotCache {
    /// Takes a free slot, and returns the handle that it will have once it is opened.
    #[inline(always)]
    pub fn take(&self) -> Result<Task> {
        if self.len.get() == 0 {
            self.refill()?;
        }
        let len = self.len.get() - 1;
        self.len.set(len);
        if let Some(later) = self.indices.get(len.wrapping_sub(SLOT_PREFETCH)) {
            prefetch_for_write(slot(later.get()));
        }
        let index = self.indices[len % (2 * SLOT_BATCH)].get();
        Ok(Task::new(index, slot(index).links.generation()))
    }

    /// Takes back the slot of `task`, which is unopened or recycled.
    #[inline(always)]
    pub fn put(&self, task: Task) {
        if Links::is_spent(task.generation()) {
            return;
        }
        if self.len.get() == self.indices.len() {
            self.spill(SLOT_BATCH);
        }
        self.indices[self.len.get() % (2 * SLOT_BATCH)].set(task.index());
        self.len.set(self.len.get() + 1);
    }

    #[cold]
    fn refill(&self) -> Result<()> {
        let mut shared = SHARED.get().lock();
        if shared.free.is_empty() {
            shared.extend()?;
        }
        // From the top down, so that the lowest is taken first.
        let mut places = self.indices[..SLOT_BATCH].iter().rev();
        let count =
            shared.free.take(SLOT_BATCH, |index| places.next().iter().for_each(|place| place.set(index)));
        drop(shared);
        if count < SLOT_BATCH {
            self.indices
                .iter()
                .zip(&self.indices[SLOT_BATCH - count..SLOT_BATCH])
                .for_each(|(to, from)| to.set(from.get()));
        }
        self.len.set(count);
        let first = self.indices[..self.len.get()].iter().rev().take(SLOT_PREFETCH);
        first.for_each(|index| prefetch_for_write(slot(index.get())));
        Ok(())
    }

    #[cold]
    fn spill(&self, count: usize) {
        let keep = self.len.get() - count;
        SHARED.get().lock().free.add(self.indices[keep..][..count].iter().map(Cell::get));
        self.len.set(keep);
    }
}

impl Drop for SlotCache {
    fn drop(&mut self) {
        self.spill(self.len.get());
    }
}
