//! Edges. Each is four bytes in the dependent's slot, linked into its dependency's list.
//!
//! An edge is named by its slot's index and its position there, so it needs no pointer to its owner. A
//! task with more edges than a slot holds borrows *relay* slots: each counts its own edges down and then
//! fires one count of the task.

use std::slice::Iter;

use super::free::SlotCache;
use super::gate::Phase;
use super::handle::Task;
use super::kind::Kind;
use super::links::{HandleState, Milestone};
use super::slab;
use super::slot::{INLINE_EDGES, Slot};
use crate::error::{Error, Result, error};
use crate::sync::{AtomicU32, Ordering, fence};
use crate::sys::memory::{prefetch, prefetch_for_write};
use crate::tuning::{MAX_DEPENDENCIES, SUCCESSOR_PREFETCH};

const POSITION_BITS: u32 = 3;
const SLOT_EDGES: u32 = INLINE_EDGES as u32;

pub(super) fn edge(slot: u32, position: u32) -> u32 {
    // Positions count from 1, so that no edge is 0.
    slot << POSITION_BITS | (position + 1)
}

/// What follows the last edge on the list of the slot at this index: a position of 0.
fn list_end(slot: u32) -> u32 {
    slot << POSITION_BITS
}

/// The index of the slot whose list ends in `link`, if that is no edge.
pub(super) fn list_owner(link: u32) -> Option<u32> {
    Some(link >> POSITION_BITS).filter(|&slot| list_end(slot) == link)
}

/// The room to link checked dependencies. Making one can fail; linking it cannot. It must be linked or abandoned.
#[must_use]
pub struct Edges {
    /// How many dependencies were unfinished, and how many of those get an edge in the task's own slot.
    unfinished: u32,
    own: u32,
    /// The index of the first relay. Each has that of the next as its `arg`.
    relays: u32,
    /// Some dependency may have failed already.
    has_history: bool,
    gate_count: u32,
}

/// Checks that all are handles. Gives how many are unfinished, and whether any other may have failed.
#[inline(always)]
pub fn check_dependencies(dependencies: &[u64]) -> Result<(u32, bool)> {
    let (total, mut unfinished, mut has_history) = (dependencies.len(), 0, false);
    if total > MAX_DEPENDENCIES {
        return Err(too_many(total));
    }
    for &raw in dependencies {
        match Task::checked_with_state(raw)? {
            (_, HandleState::Unfinished) => unfinished += 1,
            (_, HandleState::Succeeded) => {}
            _ => has_history = true,
        }
    }
    Ok((unfinished, has_history))
}

#[cold]
fn too_many(total: usize) -> Error {
    error!(InvalidArgument, "{total} dependencies are over the limit of {MAX_DEPENDENCIES}")
}

impl Edges {
    /// `is_slot_free` unless edges that the task had before may still be in its slot.
    #[inline(always)]
    pub fn new(dependencies: &[u64], is_slot_free: bool, slots: &SlotCache) -> Result<Self> {
        let (unfinished, has_history) = check_dependencies(dependencies)?;
        let room = if is_slot_free { SLOT_EDGES } else { 0 };
        let (own, relays, num_relays) = if unfinished <= room {
            (unfinished, 0, 0)
        } else {
            let count = (unfinished - room).div_ceil(SLOT_EDGES);
            (room, take_relays(count, slots)?, count)
        };
        Ok(Self {
            unfinished,
            own,
            relays,
            has_history,
            gate_count: own + num_relays + u32::from(has_history),
        })
    }

    /// Room for one more edge of a task that has been spawned.
    pub fn one_relayed(slots: &SlotCache) -> Result<Self> {
        Ok(Self { unfinished: 1, own: 0, relays: take_relays(1, slots)?, has_history: false, gate_count: 1 })
    }

    #[inline]
    pub fn abandon(self, slots: &SlotCache) {
        relays(self.relays, (self.unfinished - self.own).div_ceil(SLOT_EDGES))
            .for_each(|relay| slots.put(relay));
    }

    /// How many edges there will be.
    #[inline]
    pub fn len(&self) -> u32 {
        self.unfinished
    }

    /// What the task's gate must count down from. If that is 0, there is nothing to link.
    #[inline(always)]
    pub fn gate_count(&self) -> u32 {
        self.gate_count
    }

    /// Links the edges of `task`, whose gate holds [`Edges::gate_count`], to the dependencies that they were made
    /// for. `linked` gets the milestone that each had reached. For each count that stands for no edge,
    /// `missed` gets the index of the slot to count down.
    ///
    /// The task may run, and its slot be reused, as soon as the last edge is in place.
    #[inline(always)]
    pub fn link(
        &self,
        (task, slot, kind): (Task, &Slot, Kind),
        dependencies: &[u64],
        mut linked: impl FnMut(Milestone),
        mut missed: impl FnMut(u32),
    ) {
        if self.has_history {
            // It has a count of its own, which keeps the slot pinned meanwhile.
            inherit_failures(task, dependencies);
            missed(task.index());
        }
        let rest = fill((task.index(), slot, self.own), task, dependencies.iter(), &mut linked, &mut missed);
        if self.own < self.unfinished {
            fill_relays(
                (self.relays, self.unfinished - self.own),
                (task, kind),
                rest,
                &mut linked,
                &mut missed,
            );
        }
    }
}

/// Links `count` edges in the slot `owner`, and returns the dependencies that are left.
#[inline(always)]
fn fill<'a>(
    (owner, slot, count): (u32, &Slot, u32),
    task: Task,
    mut rest: Iter<'a, u64>,
    mut linked: impl FnMut(Milestone),
    mut missed: impl FnMut(u32),
) -> Iter<'a, u64> {
    for position in 0..count {
        let reached = push_edge(task, edge(owner, position), &slot.edges[position as usize], &mut rest);
        linked(reached.unwrap_or(Milestone::Ended));
        if reached.is_none() {
            missed(owner);
        }
    }
    rest
}

#[inline(never)]
fn fill_relays(
    (mut relay, mut left): (u32, u32),
    (task, kind): (Task, Kind),
    mut rest: Iter<u64>,
    mut linked: impl FnMut(Milestone),
    mut missed: impl FnMut(u32),
) {
    task.note_relayed(rest.as_slice());
    while left > 0 {
        let (owner, count) = (relay, left.min(SLOT_EDGES));
        (relay, left) = (start_relay(owner, count, task, kind), left - count);
        rest = fill((owner, slab::slot(owner), count), task, rest, &mut linked, &mut missed);
    }
}

#[cold]
fn inherit_failures(task: Task, dependencies: &[u64]) {
    let all = dependencies.iter().map(|&raw| Task::from_raw(raw));
    all.filter(|other| other.look() == HandleState::Ended).for_each(|other| inherit_failure(task, other));
}

/// Links an edge of `task` to the next of its dependencies that is still unfinished, if one is.
#[inline(always)]
fn push_edge(task: Task, edge: u32, next: &AtomicU32, dependencies: &mut Iter<u64>) -> Option<Milestone> {
    for dependency in dependencies.map(|&raw| Task::from_raw(raw)) {
        match dependency.slot().links.push(dependency.generation(), edge, next, list_end(dependency.index()))
        {
            Ok(reached) => return Some(reached),
            Err(HandleState::Ended) => inherit_failure(task, dependency),
            Err(_) => {}
        }
    }
    None
}

#[cold]
fn inherit_failure(task: Task, dependency: Task) {
    dependency.recall_cause().iter().for_each(|cause| task.slot().poison(cause));
}

fn relays(first: u32, count: u32) -> impl Iterator<Item = Task> {
    (0..count).scan(first, |index, _| {
        let relay = Task::in_slot(*index);
        *index = relay.slot().relay_target();
        Some(relay)
    })
}

#[inline(never)]
fn take_relays(count: u32, slots: &SlotCache) -> Result<u32> {
    let mut first = 0;
    for taken in 0..count {
        let relay = slots.take().inspect_err(|_| relays(first, taken).for_each(|relay| slots.put(relay)))?;
        relay.slot().set_arg(std::ptr::without_provenance_mut(first as usize));
        first = relay.index();
    }
    Ok(first)
}

/// Makes a slot count `count` edges for `task`, and returns the next relay.
fn start_relay(index: u32, count: u32, task: Task, kind: Kind) -> u32 {
    let slot = slab::slot(index);
    let next = slot.relay_target();
    slot.set_kind(kind.relay());
    slot.set_arg(std::ptr::without_provenance_mut(task.index() as usize));
    slot.gate.start(slot.links.generation(), Phase::Waiting, count);
    next
}

/// The slots, with their indices, on a list of edges, newest first.
///
/// An edge's link is read before its owner is yielded, because firing the edge may free the owner.
pub struct Successors(pub u32);

impl Successors {
    /// `next` for one who fires no edge, and so should not take cache lines from those who do. False at the end.
    pub(super) fn skip_one(&mut self) -> bool {
        let position = (self.0 % (1 << POSITION_BITS)).checked_sub(1);
        let link =
            position.and_then(|position| slab::slot(self.0 >> POSITION_BITS).edges.get(position as usize));
        link.inspect(|link| self.0 = link.load(Ordering::Acquire)).is_some()
    }
}

impl Iterator for Successors {
    type Item = (u32, &'static Slot);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let owner = self.0 >> POSITION_BITS;
        let position = (self.0 & ((1 << POSITION_BITS) - 1)).checked_sub(1)?;
        let slot = slab::slot(owner);
        // Without the hint the line would come shared for the read, and again for the count.
        prefetch_for_write(slot);
        prefetch(std::ptr::from_ref(slot).wrapping_add(SUCCESSOR_PREFETCH));
        self.0 = slot.edges.get(position as usize)?.load(Ordering::Relaxed);
        Some((owner, slot))
    }
}

impl Slot {
    /// The slot at an index from [`Successors`] or [`Edges::link`].
    #[inline(always)]
    pub fn at(index: u32) -> &'static Slot {
        slab::slot(index)
    }

    /// The index of the slot that this relay serves.
    #[inline]
    pub fn relay_target(&self) -> u32 {
        self.arg().addr() as u32
    }
}

/// The tasks that cannot end before `task` because of an edge; none once it has ended.
///
/// This reads a list that it does not own. Edges do not change while the task is unfinished, so whatever
/// was read before seeing it still unfinished is sound.
pub fn dependents(task: Task) -> Vec<Task> {
    let (links, mut found) = (&task.slot().links, Vec::new());
    let still_unfinished = || {
        fence(Ordering::Acquire);
        task.is_unfinished()
    };
    for (mut index, slot) in Successors(links.head(task.generation()).unwrap_or(0)) {
        let kind = slot.kind();
        if kind.has(Kind::RELAY) {
            index = slot.relay_target();
        }
        if !still_unfinished() {
            return Vec::new();
        }
        let state = slab::slot(index).gate.state();
        if matches!(state.phase(), Phase::Waiting | Phase::Parked | Phase::Running)
            && kind.sees(links.reached()) != Milestone::Ended
        {
            found.push(Task::new(index, state.generation()));
        }
    }
    if still_unfinished() { found } else { Vec::new() }
}
