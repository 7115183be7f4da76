//! Free slots: each thread's own, and the lists through which they pass from workers back to spawners.
//!
//! Each scheduler has such a list, as long as there are enough to go round. So its slots stay in the caches of its
//! own cores, and two schedulers take no lock in common. A list grows by whole segments, because prefetches run past
//! the last slot of a batch: where the batches of two schedulers lie in turns, that doubles the cost of a plain task.

use std::cell::Cell;

use crossbeam_utils::CachePadded;

use super::handle::Task;
use super::links::Links;
use super::slab::{self, slot};
use super::slot::{SEGMENT_SLOTS, Slot};
use super::vacancies::Vacancies;
use crate::error::Result;
use crate::sync::{Lock, MutexGuard};
use crate::sys::fork::PerProcess;
use crate::sys::memory::prefetch_for_write;
use crate::tuning::{AMPLE_ADDRESS_SPACE, SLOT_BATCH, SLOT_PREFETCH, SLOT_SHARDS};

fn shard(number: usize) -> &'static Lock<Vacancies> {
    static SHARDS: PerProcess<[CachePadded<Lock<Vacancies>>; SLOT_SHARDS]> = PerProcess::new();
    &SHARDS.get()[number]
}

/// Moves a segment's worth of slots to the `own` list and locks it, if the `other` has more than it is likely to use.
fn take_surplus(own: usize, other: usize) -> Option<MutexGuard<'static, Vacancies>> {
    let (first, second) = (shard(own.min(other)).lock(), shard(own.max(other)).lock());
    let (mut free, mut surplus) = if own < other { (first, second) } else { (second, first) };
    (surplus.len() > SEGMENT_SLOTS as usize).then(|| {
        surplus.give_highest(SEGMENT_SLOTS as usize, &mut free);
        free
    })
}

/// Locks a list that is not empty: the `own`, with more slots if need be, or any other if address space is short.
fn lock_with_vacancies(own: usize) -> Result<MutexGuard<'static, Vacancies>> {
    let unless_empty = |number| Some(shard(number).lock()).filter(|free| free.len() > 0);
    if let Some(free) = unless_empty(own) {
        return Ok(free);
    }
    // Or else each of the threads that find the list empty would add a segment.
    let mut blocks = slab::lock_blocks();
    let mut others = (0..SLOT_SHARDS).filter(|&number| number != own);
    if let Some(free) = unless_empty(own).or_else(|| others.find_map(|other| take_surplus(own, other))) {
        return Ok(free);
    }
    let borrow = || (0..SLOT_SHARDS).find_map(unless_empty);
    let can_borrow = borrow().is_some();
    if can_borrow
        && !slab::has_headroom(AMPLE_ADDRESS_SPACE)
        && let Some(free) = borrow()
    {
        return Ok(free);
    }
    let make_room = |end| (0..SLOT_SHARDS).all(|number| shard(number).lock().grow(end).is_ok());
    match slab::extend(&mut blocks, own, make_room) {
        Ok(new) => {
            let mut free = shard(own).lock();
            free.add(new);
            Ok(free)
        }
        Err(refusal) => borrow().ok_or(refusal),
    }
}

/// Every task of the process that stays unfinished during the call, and some that do not. Of a slot on one of the lists
/// it reads only a bit.
pub fn unfinished() -> impl Iterator<Item = Task> {
    let indices = slab::indices();
    let mut vacant = vec![0; indices.end.div_ceil(u64::BITS) as usize];
    (0..SLOT_SHARDS).for_each(|number| shard(number).lock().add_bits_to(&mut vacant));
    let words = (0..).step_by(u64::BITS as usize).zip(vacant).filter(|&(_, word)| word != u64::MAX);
    let in_use = words.flat_map(|(first, word)| {
        (0..u64::BITS).filter(move |bit| word >> bit & 1 == 0).map(move |bit| first + bit)
    });
    in_use.filter(move |index| indices.contains(index)).map(Task::in_slot).filter(|task| task.is_unfinished())
}

/// One thread's free slots. The slot freed last is used first, while it is still in the core's cache.
pub struct SlotCache {
    len: Cell<usize>,
    /// Where it gets slots from and gives them back to.
    shard: Cell<usize>,
    /// Until it serves an executor, a thread has the list of the first one.
    has_served: Cell<bool>,
    indices: [Cell<u32>; 2 * SLOT_BATCH],
}

impl Default for SlotCache {
    fn default() -> Self {
        Self {
            len: Cell::new(0),
            shard: Cell::new(0),
            has_served: Cell::new(false),
            indices: [const { Cell::new(0) }; _],
        }
    }
}

impl SlotCache {
    /// The thread now mostly spawns or runs the tasks of this executor.
    #[inline(never)]
    pub fn serve(&self, executor: u16) {
        let shard = usize::from(executor - 1) % SLOT_SHARDS;
        // It may have made tasks that had no executor yet. Later on it may change executors with each spawn.
        if !self.has_served.replace(true) && shard != self.shard.get() {
            self.spill(self.len.get());
        }
        self.shard.set(shard);
    }

    /// Takes a free slot, and returns the handle that it will have once it is opened.
    #[inline(always)]
    pub fn take(&self) -> Result<Task> {
        self.take_with_slot().map(|(task, _)| task)
    }

    /// The same with the slot itself, which saves looking it up again.
    #[inline(always)]
    pub fn take_with_slot(&self) -> Result<(Task, &'static Slot)> {
        if self.len.get() == 0 {
            self.refill()?;
        }
        let len = self.len.get() - 1;
        self.len.set(len);
        if let Some(later) = self.indices.get(len.wrapping_sub(SLOT_PREFETCH)) {
            prefetch_for_write(slot(later.get()));
        }
        let index = self.indices[len % (2 * SLOT_BATCH)].get();
        let slot = slot(index);
        Ok((Task::new(index, slot.links.generation()), slot))
    }

    /// The same for a task of this executor, in which the thread may not have a queue yet.
    #[inline(always)]
    pub fn take_for(&self, executor: u16) -> Result<(Task, &'static Slot)> {
        if self.len.get() == 0 && !self.has_served.get() {
            self.serve(executor);
        }
        self.take_with_slot()
    }

    /// Most likely the slot that will be taken after so many others. One has just been taken.
    #[inline(always)]
    pub fn upcoming(&self, others: usize) -> &'static Slot {
        slot(self.indices[self.len.get().saturating_sub(others + 1) % (2 * SLOT_BATCH)].get())
    }

    /// The same for a slot that is likely to come back at once. Nothing if that would take a lock.
    #[inline(always)]
    pub fn take_at_hand(&self) -> Option<Task> {
        let len = self.len.get().wrapping_sub(1);
        let index = self.indices.get(len)?.get();
        self.len.set(len);
        Some(Task::in_slot(index))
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
        let mut free = lock_with_vacancies(self.shard.get())?;
        // From the top down, so that the lowest is taken first.
        let mut places = self.indices[..SLOT_BATCH].iter().rev();
        let count = free.take(SLOT_BATCH, |index| places.next().iter().for_each(|place| place.set(index)));
        drop(free);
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
        shard(self.shard.get()).lock().add(self.indices[keep..][..count].iter().map(Cell::get));
        self.len.set(keep);
    }
}

impl Drop for SlotCache {
    fn drop(&mut self) {
        self.spill(self.len.get());
    }
}
