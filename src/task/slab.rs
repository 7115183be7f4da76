//! The process-wide store of slots. It grows a segment at a time and never shrinks.

use std::ops::Range;

use super::slot::{EXTENSIONS, SEGMENT_BYTES, SEGMENT_SLOTS, Slot};
use crate::error::{Result, ensure, error};
use crate::sync::{AtomicPtr, AtomicU32, AtomicUsize, Lock, MutexGuard, Ordering::*};
use crate::sys::fork::{ChildHandler, PerProcess};
use crate::sys::memory::{Block, HUGE_PAGE, has_room_for, prefer_huge_pages};
use crate::tuning::HEADROOM_PER_TASK;

pub(super) const INDEX_BITS: u32 = 28;
const MAX_SLOTS: u32 = 1 << INDEX_BITS;
const MAX_SEGMENTS: usize = (MAX_SLOTS / SEGMENT_SLOTS) as usize;

/// For each segment, where slot 0 would be if the slots before its own lay right before it.
static SEGMENTS: [AtomicPtr<Slot>; MAX_SEGMENTS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// Slots below this index belong to the process that forked this one.
static FIRST: AtomicU32 = AtomicU32::new(0);
/// Slots from this index on do not exist yet.
static END: AtomicU32 = AtomicU32::new(0);

#[inline]
pub(super) fn exists(index: u32) -> bool {
    indices().contains(&index)
}

pub(super) fn is_inherited(index: u32) -> bool {
    index < FIRST.load(Relaxed)
}

/// The slot at an index that came from [`extend`] or passed [`exists`].
#[inline(always)]
pub(super) fn slot(index: u32) -> &'static Slot {
    let segment = SEGMENTS[(index / SEGMENT_SLOTS) as usize % MAX_SEGMENTS].load(Relaxed);
    // SAFETY: the segment was published before the index was, is never freed, and began zeroed.
    unsafe { &*segment.wrapping_add(index as usize) }
}

/// The slots that this process has made.
#[inline]
pub(super) fn indices() -> Range<u32> {
    FIRST.load(Relaxed)..END.load(Acquire)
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

/// Whether `bytes` could be allocated now without eating the headroom. This makes system calls.
pub fn has_headroom(bytes: usize) -> bool {
    let slots = END.load(Relaxed) - FIRST.load(Relaxed);
    has_room_for(bytes.saturating_add(headroom(slots as usize)))
}

fn expect_many_bytes(bytes: usize) -> Result<()> {
    static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
    if UNCHECKED.fetch_add(bytes, Relaxed).saturating_add(bytes) >= HUGE_PAGE {
        let fits = has_headroom(bytes);
        UNCHECKED.store(if fits { 0 } else { HUGE_PAGE }, Relaxed);
        ensure!(fits, OutOfResources, "out of memory for {bytes} bytes; wait for tasks to end");
    }
    Ok(())
}

/// The memory of each segment, with the number of the free list that got it.
pub(super) type Blocks = Vec<(usize, Block)>;

/// One thread at a time extends the slab. This is locked before any free list.
pub(super) fn lock_blocks() -> MutexGuard<'static, Blocks> {
    static BLOCKS: PerProcess<Lock<Blocks>> = PerProcess::new();
    BLOCKS.get().lock()
}

/// Gives a new segment's slots to the free list numbered `list`. `make_room` learns first up to which their indices go.
#[cold]
pub(super) fn extend(
    blocks: &mut Blocks,
    list: usize,
    make_room: impl FnOnce(u32) -> bool,
) -> Result<Range<u32>> {
    extern "C" fn disown_slots() {
        FIRST.store(END.load(Relaxed), Relaxed);
    }
    static DISOWN: ChildHandler = ChildHandler::new(disown_slots);
    DISOWN.install();

    let start = END.load(Relaxed);
    ensure!(start < MAX_SLOTS, OutOfResources, "{MAX_SLOTS} tasks are alive; wait for some to end");
    let end = start + SEGMENT_SLOTS;
    let own_slots = (end - FIRST.load(Relaxed)) as usize;
    let block = (make_room(end) && has_room_for(headroom(own_slots))).then(|| Block::new(SEGMENT_BYTES));
    let block = block.flatten().ok_or_else(|| {
        error!(OutOfResources, "out of memory with {start} task slots; wait for tasks to end")
    })?;
    // A scheduler with few tasks should not pay for a whole huge page.
    if blocks.iter().any(|&(owner, _)| owner == list) {
        prefer_huge_pages(block.start(), EXTENSIONS);
    }
    block.start().expose_provenance();
    SEGMENTS[(start / SEGMENT_SLOTS) as usize]
        .store(block.start().cast::<Slot>().wrapping_sub(start as usize), Release);
    blocks.push((list, block));
    END.store(end, Release);
    Ok(start..end)
}
