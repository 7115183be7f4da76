//! The phases of a planned task.
//!
//! | Phase | Begins when every dependency | Gives the task |
//! |---|---|---|
//! | map | is mapped | its devices |
//! | reserve memory | has reserved | its memory, and its data tasks |
//! | launch | has ended or run ahead, data tasks too | its turns, its managed arrays, then a place in the executor's queues |
//! | start | (a worker takes the task) | compute units and copy engines |
//!
//! A task that is planned late is launched first, and passes the other phases at its start.
//!
//! Compute units come last so that no task holds them while it waits for a worker. One that cannot have them
//! is parked again, and launched anew when they are granted.

use std::any::Any;
use std::task::Waker;

use super::milestones::{is_due, note_awaited};
use super::moves::spawn_moves;
use super::node::{Data, Node, NodeGuard, Reservation, Stage, Timing};
use crate::array::{Devices, Extras, Released, Staging};
use crate::executor::{Orders, suspect_if_awaited};
use crate::sync::Ordering::AcqRel;
use crate::task::{Edges, Kind, Milestone, Phase, Slot, Task};
use crate::trace::{self, Hindrance};

/// What a task needs next that takes the locks of other tasks.
enum Next {
    Nothing,
    Moves,
    Turns,
}

/// Takes a task through as many phases as it can pass, and releases its lock.
#[inline]
pub fn advance(mut node: NodeGuard, orders: &mut Orders) {
    match node.stage {
        Stage::Created | Stage::Returned | Stage::Ended => {}
        Stage::Spawned | Stage::Mapped | Stage::Reserved => match node.prepare(orders) {
            Next::Nothing => {}
            Next::Moves => spawn_moves(node, orders),
            Next::Turns => take_turns(node, orders),
        },
        // Its first worker was stopped before it took the task, which has lost its runtime resources since.
        Stage::Running => {
            if matches!(node.runtime, Reservation::Claimed(_)) && node.may_try_to_start(orders) {
                node.launch(orders);
            }
        }
        Stage::Paused => {
            node.cold.as_mut().and_then(|cold| cold.resumer.take()).into_iter().for_each(Waker::wake)
        }
        Stage::Lingering => node.conclude_if_over(orders),
    }
}

/// Has a task that has just been linked advance.
#[inline]
pub fn advance_linked(node: NodeGuard, orders: &mut Orders) {
    let awaited = node.awaited_dependencies();
    advance(node, orders);
    awaited.inspect(|dependencies| note_awaited(dependencies, orders));
}

#[inline(never)]
fn take_turns(mut node: NodeGuard, orders: &mut Orders) {
    let (task, awaited) = (node.task, node.dependencies.len());
    node.take_turns();
    let waits = node.dependencies.len() > awaited;
    advance_linked(node, orders);
    if waits {
        suspect_if_awaited(task);
    }
}

impl Node {
    /// The phases before the start.
    #[inline]
    fn prepare(&mut self, orders: &mut Orders) -> Next {
        let (task, waits) = (self.task, self.waits());
        // A failure is noted before its edge is counted down, so it is looked for afterwards.
        let (is_ready, has_moves) = (!is_due(&waits.released), is_due(&waits.moves));
        let gate = task.slot().gate.state();
        if gate.is_poisoned() {
            // It will be skipped, so it needs nothing. Once launched, it keeps what it has until it ends.
            if gate.phase() == Phase::Parked {
                self.skip(is_ready && !has_moves, orders);
            }
            return Next::Nothing;
        }
        if self.stage == Stage::Spawned {
            match self.timing {
                Timing::Early if !is_due(&waits.mapped) => self.map(),
                Timing::WhenReady if is_ready => self.map(),
                Timing::AtStart if is_ready => {
                    self.launch(orders);
                    return Next::Nothing;
                }
                _ => return Next::Nothing,
            }
        }
        if is_ready && self.awaits_turns() {
            return Next::Turns;
        }

        let needs_moves = self.stage == Stage::Mapped && !self.declared().is_empty();
        let pins = is_ready && !has_moves && !needs_moves && self.uses.has_needs();
        if is_due(&waits.reserved) || !self.reserve_memory(is_ready, pins, orders) {
            if !is_due(&waits.reserved) {
                trace::hindered(
                    task.raw(),
                    if is_ready { Hindrance::Memory } else { Hindrance::Dependencies },
                );
            }
            self.announce(Milestone::Mapped, orders);
            return Next::Nothing;
        }
        let is_new = std::mem::replace(&mut self.stage, Stage::Reserved) == Stage::Mapped;
        if is_new {
            self.announce(Milestone::Reserved, orders);
        }
        if needs_moves {
            waits.moves.fetch_add(1, AcqRel);
        }
        if !is_ready {
            if self.uses.has_needs() {
                self.fetch_ahead();
            }
        } else if has_moves || needs_moves || !self.has_arrays(orders) {
            trace::hindered(task.raw(), Hindrance::Data);
        } else if self.may_try_to_start(orders) {
            self.launch(orders);
        }
        if needs_moves { Next::Moves } else { Next::Nothing }
    }

    #[cold]
    fn skip(&mut self, is_ready: bool, orders: &mut Orders) {
        if is_ready {
            return self.launch(orders);
        }
        self.release_reservations(orders);
        self.dismiss_moves(orders);
    }

    #[inline]
    fn launch(&mut self, orders: &mut Orders) {
        let slot = self.task.slot();
        if slot.gate.unpark() {
            trace::hindered(self.task.raw(), Hindrance::Worker);
            orders.launch(self.task, slot.kind(), std::mem::take(&mut self.yields));
        }
    }

    /// Starts a task that a worker has claimed, or parks it again.
    #[inline(always)]
    pub fn start(&mut self, slot: &Slot, orders: &mut Orders) -> bool {
        let is_late = self.stage == Stage::Spawned;
        if is_late {
            self.map();
        }
        // Only a task that listens can have more to wait for.
        let waits = slot.kind().has(Kind::LISTENS).then(|| self.waits());
        // It needs data anew if it was moved to other devices while it stood in a queue.
        let lacks_data = !is_late && self.uses.has_needs() && !matches!(self.data, Data::Pinned)
            || self.stage == Stage::Mapped && !self.declared().is_empty()
            || waits.is_some_and(|waits| is_due(&waits.moves));
        let hindrance = match if lacks_data { Err(Hindrance::Data) } else { self.reserve_to_start(orders) } {
            Err(hindrance) => hindrance,
            Ok(_) if is_late && !self.has_arrays(orders) => {
                self.release_runtime(false, orders);
                Hindrance::Data
            }
            Ok(false) if !self.uses.has_needs() | !is_late && self.make_room(orders) => Hindrance::Memory,
            Ok(_) => {
                if is_late {
                    Self::announce_in(slot, Milestone::Reserved, orders);
                }
                self.stage = Stage::Running;
                // As in `prepare`, a dependency that fails is seen here or by the task's end.
                if waits.is_some_and(|waits| is_due(&waits.ended))
                    || self.cold.as_ref().is_some_and(|cold| !cold.uploads.is_empty())
                {
                    slot.add_flags(Kind::LINGERS);
                }
                return true;
            }
        };
        trace::hindered(self.task.raw(), hindrance);
        slot.gate.rearm(Phase::Parked, 0);
        orders.advance(self.task);
        false
    }

    /// Has idle copies evicted from what the body may allocate. Without a job the task starts regardless, and its own
    /// allocation says what is lacking.
    #[cold]
    fn make_room(&mut self, orders: &mut Orders) -> bool {
        let is_staging = self.stage_in_jobs().is_ok();
        if is_staging {
            self.release_runtime(false, orders);
        } else {
            self.data = Data::Unpinned;
        }
        is_staging
    }

    /// The task stops working. True if it must resume before it goes on.
    pub fn pause(&mut self, orders: &mut Orders, released: &mut Released) -> bool {
        let was_running = self.stage == Stage::Running;
        if was_running {
            self.stage = Stage::Paused;
        } else if self.stage != Stage::Returned {
            return false;
        }
        self.release_runtime(true, orders);
        self.uses.block(released);
        was_running
    }

    /// Whether a paused task may go on. If not, `waker` is woken when that may have changed.
    pub fn resume(&mut self, waker: Option<&Waker>, orders: &mut Orders) -> bool {
        if self.stage != Stage::Paused {
            return true;
        } else if self.reserve_to_resume(orders) {
            self.stage = Stage::Running;
            return true;
        } else if let Some(waker) = waker {
            self.cold().resumer = Some(waker.clone());
        }
        false
    }
}

/// The task gives everything back, and passes all phases again after `dependencies`.
pub fn continuing(task: Task, edges: &Edges, dependencies: &[u64], orders: &mut Orders) {
    let (mut released, mut node, slot) = (Released::default(), Node::of_slot(task), task.slot());
    node.uses.unpin(task.raw(), true, &mut released);
    if node.is_data_task() {
        // It keeps its device.
        node.release_reservations(orders);
        node.stage = Stage::Reserved;
    } else {
        node.unmap(orders);
        node.dismiss_moves(orders);
        node.stage = Stage::Spawned;
        node.timing = if node.timing == Timing::AtStart { Timing::AtStart } else { Timing::WhenReady };
    }
    node.with_extras(|extras, uses, _| extras.unbind(uses));
    node.uses.continue_writing();
    let _flight = node.flight.take();
    (node.data, node.yields) = (Data::Unpinned, edges.len() == 0 && slot.kind().has(Kind::LISTENS));
    node.forget_dependencies();
    node.arrive();
    if slot.kind().has(Kind::LISTENS) {
        // The body is about to read results, so it does not run ahead. Edges that are still in the slot keep their kind.
        let kind = slot.kind().without(Kind::RUNS_AHEAD | Kind::TRUSTS_HOST);
        if slot.gate.state().count() == 0 {
            slot.set_kind(kind);
        }
        slot.gate.rearm(Phase::Parked, edges.gate_count());
        node.link(kind, edges, dependencies);
        advance_linked(node, orders);
    } else {
        node.note_dependencies(dependencies);
        let awaited = node.awaited_dependencies();
        drop(node);
        awaited.inspect(|dependencies| note_awaited(dependencies, orders));
    }
}

/// The task lets go of its arrays and devices. After a failure its pins are in the result. They stay until the
/// dependents know, or those would start on what it left.
#[inline(always)]
pub fn ending(slot: &Slot, succeeded: bool, orders: &mut Orders) -> Option<Box<dyn Any>> {
    if slot.kind().has(Kind::PLANNED) {
        return end_planned(slot, succeeded, orders);
    }
    end_on_host(slot);
    None
}

#[inline(never)]
fn end_on_host(slot: &Slot) {
    let (mut released, mut node) = (Released::default(), Node::in_slot(slot));
    node.uses.clear(&mut released);
    node.stage = Stage::Ended;
    if node.cold.is_some() | node.extras.is_some() {
        drop_cold_fields(slot, node);
    }
}

/// The slot is still the task's.
#[inline(never)]
fn drop_cold_fields(slot: &Slot, mut node: NodeGuard) {
    let (cold, extras) = (node.cold.take(), node.extras.take());
    drop((node, cold));
    if let Some(mut extras) = extras {
        *extras = Extras::default();
        Node::in_slot(slot).spare_extras = Some(extras);
    }
}

#[inline(never)]
fn end_planned(slot: &Slot, succeeded: bool, orders: &mut Orders) -> Option<Box<dyn Any>> {
    // These are dropped after the guard.
    let (mut released, mut spoiled, _choices, _flight);
    let mut node = Node::in_slot(slot);
    let ticket = node.task.raw();
    (released, spoiled) = (Released::default(), None);
    if succeeded && node.uses.has_needs() {
        node.uses.unpin(ticket, true, &mut released);
    }
    if node.cold.is_some() {
        node.dismiss_moves(orders);
    }
    node.unmap(orders);
    if !succeeded {
        let pins = Staging::new(std::mem::take(&mut node.uses), Devices::new(), ticket);
        spoiled = Some(Box::new((pins, std::mem::take(&mut node.data))) as Box<dyn Any>);
    }
    if node.uses.count() > 0 {
        node.uses.clear(&mut released);
    }
    node.forget_dependencies();
    (node.stage, node.data) = (Stage::Ended, Data::Unpinned);
    _choices = node.choices.take();
    if node.flight.as_ref().is_some() {
        _flight = node.flight.take();
    }
    if node.cold.is_some() | node.extras.is_some() {
        drop_cold_fields(slot, node);
    }
    spoiled
}
