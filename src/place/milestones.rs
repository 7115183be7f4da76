//! Telling the tasks that listen how far their dependencies have come, along the executor's own edges.
//!
//! A task announces under its node's lock, which its end takes too. So its list of edges stays as it is meanwhile,
//! and each of them pins its dependent's slot.

use smallvec::SmallVec;

use super::node::{Extension, Node, Stage, Urgency, Waits};
use crate::error::Cause;
use crate::executor::{Orders, count_down_listener};
use crate::sync::{Arc, AtomicU32, Ordering::*};
use crate::task::{Edges, Kind, Milestone, Slot, Successors, Task};

impl Waits {
    /// Visits the counts for the milestones after `from` and up to `to`, of an edge of this `kind`.
    #[inline(always)]
    fn between(&self, kind: Kind, from: Milestone, to: Milestone, mut visit: impl FnMut(&AtomicU32)) {
        let released = if kind.has(Kind::AWAITS_MOVE) { &self.moves } else { &self.released };
        let all = [
            (Milestone::Mapped, &self.mapped),
            (Milestone::Reserved, &self.reserved),
            (Milestone::Released, released),
            (Milestone::Ended, &self.ended),
        ];
        for (milestone, count) in all {
            if from < milestone && milestone <= to {
                visit(count);
            }
        }
    }
}

/// Whether a count of [`Waits`] is not yet 0.
#[inline(always)]
pub fn is_due(count: &AtomicU32) -> bool {
    count.load(Acquire) != 0
}

/// The index of the task that an edge in the slot at `index` is for.
#[inline(always)]
fn owner(index: u32, kind: Kind) -> u32 {
    if kind.has(Kind::RELAY) { Slot::at(index).relay_target() } else { index }
}

/// A dependency has come `from` one milestone `to` another. True if the dependent may now be able to advance.
#[inline(always)]
fn tell(waits: &Waits, kind: Kind, from: Milestone, to: Milestone) -> bool {
    let mut any_zero = false;
    waits.between(kind, kind.sees(from), kind.sees(to), |count| any_zero |= count.fetch_sub(1, AcqRel) == 1);
    any_zero
}

#[inline]
pub fn dependency_ended(index: u32, told: Milestone, cause: Option<&Arc<Cause>>, orders: &mut Orders) {
    let kind = Slot::at(index).kind();
    let task = Task::in_slot(owner(index, kind));
    if let Some(cause) = cause {
        inherit(task, kind, kind.sees(told), cause);
    }
    let waits = &Extension::of(task.slot()).waits;
    if tell(waits, kind, told, Milestone::Ended) || cause.is_some() || waits.inputs.load(SeqCst) {
        orders.advance(task);
    }
}

/// A task that the host's release has let start is no longer affected by what becomes of the dependency.
///
/// A data task waits for ancestors of its owner, whose outcome may differ from that of the owner's dependencies. So
/// those have the last word.
#[cold]
fn inherit(task: Task, edge: Kind, seen: Milestone, cause: &Arc<Cause>) {
    let node = Node::of(task);
    if seen < Milestone::Ended || node.as_ref().is_some_and(|node| node.stage < Stage::Running) {
        match edge.has(Kind::AWAITS_MOVE) {
            true => task.slot().poison_provisionally(cause),
            false => task.slot().poison(cause),
        }
    }
}

impl Node {
    #[inline]
    pub fn announce(&self, milestone: Milestone, orders: &mut Orders) {
        Self::announce_in(self.task.slot(), milestone, orders);
    }

    /// The caller has locked the node of this slot.
    #[inline(always)]
    pub fn announce_in(slot: &Slot, milestone: Milestone, orders: &mut Orders) {
        let Some(listeners) = slot.links.announce(milestone) else { return };
        for (index, slot) in Successors(listeners.head()) {
            let kind = slot.kind();
            if kind.has(Kind::LISTENS) {
                let task = Task::in_slot(owner(index, kind));
                if tell(&Extension::of(task.slot()).waits, kind, listeners.told(), milestone) {
                    orders.advance(task);
                }
            }
        }
    }

    /// Links edges of this task, which listens and whose gate counts them. The caller then has it advance.
    ///
    /// A dependency may count down before this has counted up. Nobody reads the counts until the lock is released.
    #[inline]
    pub fn link(&mut self, kind: Kind, edges: &Edges, dependencies: &[u64]) {
        if edges.gate_count() == 0 {
            return;
        }
        let waits = self.waits();
        let linked = |reached| {
            waits.between(kind, kind.sees(reached), Milestone::Ended, |count| _ = count.fetch_add(1, AcqRel));
        };
        edges.link((self.task, self.task.slot(), kind), dependencies, linked, count_down_listener);
        self.note_dependencies(dependencies);
    }

    /// What a task that is awaited waits for is as urgent as it is. Give them to [`note_awaited`] with no lock held.
    #[inline]
    pub fn awaited_dependencies(&self) -> Option<Vec<Task>> {
        (self.urgency != Urgency::Normal).then(|| self.dependencies.clone())
    }

    #[inline(always)]
    pub fn note_dependencies(&mut self, dependencies: &[u64]) {
        for &raw in dependencies {
            self.dependencies.push(Task::from_raw(raw));
        }
    }
}

/// Puts these tasks, and all that they depend on, first in line for memory. Hold no lock.
pub fn note_awaited(tasks: &[Task], orders: &mut Orders) {
    let mut rest = SmallVec::<[Task; 8]>::from_slice(tasks);
    while let Some(task) = rest.pop() {
        if let Some(mut node) = Node::of(task).filter(|node| node.urgency == Urgency::Normal) {
            node.urgency = Urgency::Awaited;
            rest.extend_from_slice(&node.dependencies);
            orders.advance(task);
        }
    }
}
