//! Edges. Each is four bytes in the dependent's slot, linked into its dependency's list.
//!
//! An edge is named by its slot's index and its position there, so it needs no pointer to its owner. A
//! task with more edges than a slot holds borrows *relay* slots: each counts its own edges down and then
//! fires one count of the task.

use smallvec::SmallVec;

use super::slot::{INLINE_EDGES, Kind, Slot};
use super::{Phase, Seen, SlotCache, Task, slab};
use crate::error::{Cause, Result, ensure};
use crate::sync::{Arc, Ordering, fence};
use crate::sys::memory::{prefetch, prefetch_for_write};
use crate::tuning::{MAX_DEPENDENCIES, SUCCESSOR_PREFETCH};

const POSITION_BITS: u32 = 3;

fn edge(slot: u32, position: usize) -> u32 {
    // Positions count from 1, so that no edge is 0.
    slot << POSITION_BITS | (position as u32 + 1)
}

/// Checked dependencies and the room to link them. Making one can fail; linking it cannot.
#[derive(Default)]
pub struct Edges {
    unfinished: SmallVec<[Task; INLINE_EDGES]>,
    relays: Vec<Task>,
    /// The cause of a dependency that has already failed.
    pub poison: Option<Arc<Cause>>,
}

impl Edges {
    /// Checks `dependencies` and keeps those that are unfinished.
    #[inline(always)]
    pub fn add(&mut self, dependencies: &[u64]) -> Result<()> {
        self.add_unless(dependencies, |_| false)
    }

    /// The same, but leaves out the unfinished ones for which `divert` is true.
    #[inline(always)]
    pub fn add_unless(&mut self, dependencies: &[u64], mut divert: impl FnMut(Task) -> bool) -> Result<()> {
        let total = self.unfinished.len().saturating_add(dependencies.len());
        ensure!(
            total <= MAX_DEPENDENCIES,
            InvalidArgument,
            "{total} dependencies are over the limit of {MAX_DEPENDENCIES}"
        );
        // Each takes a place here and part of one among the relays, in vectors that double.
        if dependencies.len() > INLINE_EDGES {
            slab::expect_bytes(3 * size_of_val(dependencies))?;
        }
        for &raw in dependencies {
            match Task::checked_and_seen(raw)? {
                (task, Seen::Unfinished) if !divert(task) => self.unfinished.push(task),
                (task, Seen::Ended) if self.poison.is_none() => self.poison = task.recall_cause(),
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the relays that are needed. After this the edges must be linked or abandoned.
    #[inline(always)]
    pub fn reserve(&mut self, slots: &SlotCache) -> Result<()> {
        if self.unfinished.len() <= INLINE_EDGES { Ok(()) } else { self.reserve_relays(slots) }
    }

    fn reserve_relays(&mut self, slots: &SlotCache) -> Result<()> {
        while self.relays.len() < self.unfinished.len().div_ceil(INLINE_EDGES) - 1 {
            let relay = slots.take().inspect_err(|_| self.abandon(slots))?;
            self.relays.push(relay);
        }
        Ok(())
    }

    #[cold]
    pub fn abandon(&mut self, slots: &SlotCache) {
        self.relays.drain(..).for_each(|relay| slots.put(relay));
    }

    /// What the task's gate must count down from.
    #[inline]
    pub fn count(&self) -> u32 {
        (self.unfinished.len().min(INLINE_EDGES) + self.relays.len()) as u32
    }

    /// Links the edges of `task`, whose gate holds [`Edges::count`]. For each dependency that has ended
    /// meanwhile, `fire` gets the slot index to count down and that dependency's cause.
    ///
    /// The task may run, and its slot be reused, as soon as the last edge is in place.
    #[inline(always)]
    pub fn link(&self, task: Task, mut fire: impl FnMut(u32, Option<Arc<Cause>>)) {
        let (own, rest) = self.unfinished.split_at(self.unfinished.len().min(INLINE_EDGES));
        for (relay, dependencies) in self.relays.iter().zip(rest.chunks(INLINE_EDGES)) {
            let slot = relay.slot();
            slot.set_kind(Kind::new(0, Kind::RELAY));
            slot.set_arg(std::ptr::without_provenance_mut(task.index() as usize));
            slot.gate.start(relay.generation(), Phase::Waiting, dependencies.len() as u32);
            link_slot(*relay, dependencies, &mut fire);
        }
        link_slot(task, own, &mut fire);
    }
}

/// [`Edges::link`] for as many dependencies as a slot holds.
#[inline(always)]
pub fn link_slot(owner: Task, dependencies: &[Task], fire: &mut impl FnMut(u32, Option<Arc<Cause>>)) {
    for (position, (dependency, next)) in dependencies.iter().zip(&owner.slot().edges).enumerate() {
        match dependency.slot().links.push(dependency.generation(), edge(owner.index(), position), next) {
            Seen::Unfinished => {}
            Seen::Ended => fire(owner.index(), dependency.recall_cause()),
            Seen::Succeeded | Seen::NeverIssued => fire(owner.index(), None),
        }
    }
}

/// The slot indices on a list of edges, newest first.
///
/// An edge's link is read before its owner is yielded, because firing the edge may free the owner.
pub struct Successors(pub u32);

impl Iterator for Successors {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let owner = self.0 >> POSITION_BITS;
        let position = (self.0 & ((1 << POSITION_BITS) - 1)).checked_sub(1)?;
        let slot = slab::slot(owner);
        // Without the hint the line would come shared for the read, and again for the count.
        prefetch_for_write(slot);
        prefetch(std::ptr::from_ref(slot).wrapping_add(SUCCESSOR_PREFETCH));
        self.0 = slot.edges.get(position as usize)?.load(Ordering::Relaxed);
        Some(owner)
    }
}

impl Slot {
    /// The slot at an index from [`Successors`] or [`Edges::link`].
    #[inline(always)]
    pub fn at(index: u32) -> &'static Slot {
        slab::slot(index)
    }

    /// The index of the slot that this relay serves.
    pub fn relay_target(&self) -> u32 {
        self.arg().addr() as u32
    }

    /// Makes the task in this pinned slot end with `cause`, unless another came first.
    #[cold]
    pub fn poison(&self, cause: &Arc<Cause>) {
        self.record().poison.get_or_insert_with(|| cause.clone());
        self.gate.poison();
    }
}

/// The tasks that wait for `task` through an edge; none once it has ended.
///
/// This reads a list that it does not own. Edges do not change while the task is unfinished, so whatever
/// was read before seeing it still unfinished is sound.
pub fn dependents(task: Task) -> Vec<Task> {
    let mut found = Vec::new();
    let still_unfinished = || {
        fence(Ordering::Acquire);
        task.is_unfinished()
    };
    for mut index in Successors(task.slot().links.head(task.generation()).unwrap_or(0)) {
        let slot = slab::slot(index);
        if slot.kind().has(Kind::RELAY) {
            index = slot.relay_target();
        }
        if !still_unfinished() {
            return Vec::new();
        }
        let state = slab::slot(index).gate.state();
        if matches!(state.phase(), Phase::Waiting | Phase::Parked) {
            found.push(Task::new(index, state.generation()));
        }
    }
    if still_unfinished() { found } else { Vec::new() }
}
