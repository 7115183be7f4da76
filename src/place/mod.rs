//! The planner: placement, reservation, data movement and run-ahead.
//!
//! A task with arrays or a placement has a `node` besides its slot. One that may need a device or its data is
//! *planned*, and passes through the `phases`. Plain tasks never come here.
//!
//! There is no planner thread and no lock over all tasks. Whoever spawns, starts or ends a task locks its node, and
//! under that its arrays and the budgets of its devices. Other tasks that can then move on come back as orders.

mod access;
#[forbid(unsafe_code)]
mod budget;
mod choices;
mod combine;
mod flight;
mod mapper;
mod milestones;
mod moves;
mod node;
mod pacing;
mod phases;
mod placement;
mod query;
mod replayed;
mod requirement;
mod reservations;
mod spawn;
mod staging;
mod starvation;
mod streams;
mod transfers;
mod turns;

use std::any::Any;
use std::task::Waker;

pub use self::access::{delegate, lend_memory, locate, locate_in_body};
use self::budget::Budget;
pub use self::flight::{in_flight, presync, stream, wait_in_stream};
pub use self::moves::transfer;
pub use self::node::prefetch;
use self::node::{Node, Reservation};
pub use self::placement::{Placement, add_device, added_devices, release_devices};
pub use self::query::{Readiness, State, counters, devices, num_users, readiness, state, usage};
pub use self::replayed::{Replayed, device_in_body, with_uses};
pub use self::requirement::{Amounts, Requirement, Synchronization};
pub use self::spawn::{add_array, set_placement, spawn, spawn_created, spawn_out_of_line};
pub use self::staging::{DROP_HOOKS, conflict_between, find_users};
pub use self::starvation::{Parked, Starved, make_way, parked_for, starved, unstarve};
pub use self::transfers::{spawn_discard, spawn_prefetch};
use crate::array::Released;
use crate::error::Cause;
use crate::executor::{Orders, Planner};
use crate::sync::Arc;
use crate::task::{Edges, Listeners, Slot, Task};

pub struct Hooks;

impl Planner for Hooks {
    #[inline(never)]
    fn dependency_ended(
        &self,
        index: u32,
        listeners: Listeners,
        cause: Option<&Arc<Cause>>,
        orders: &mut Orders,
    ) {
        milestones::dependency_ended(index, listeners.told(), cause, orders);
    }

    fn advance(&self, task: Task, orders: &mut Orders) {
        if let Some(node) = Node::of(task).filter(|node| node.choices.is_some()) {
            phases::advance(node, orders);
        }
    }

    #[inline(always)]
    fn starting(&self, slot: &Slot, orders: &mut Orders) -> bool {
        Node::in_slot(slot).start(slot, orders)
    }

    #[inline(always)]
    fn prefetch(&self, task: Task, is_planned: bool) {
        prefetch(task.slot(), is_planned);
    }

    fn is_in_line(&self, task: Task) -> bool {
        Node::of(task).is_some_and(|node| matches!(node.runtime, Reservation::Claimed(_)))
    }

    fn awaits_callback(&self, task: Task) -> bool {
        flight::awaits_callback(task)
    }

    fn returned(&self, task: Task, done: bool, orders: &mut Orders) {
        flight::returned(task, done, orders);
    }

    fn continuing(&self, task: Task, edges: &Edges, dependencies: &[u64], orders: &mut Orders) {
        phases::continuing(task, edges, dependencies, orders);
    }

    #[inline(always)]
    fn ending(&self, slot: &Slot, succeeded: bool, orders: &mut Orders) -> Option<Box<dyn Any>> {
        phases::ending(slot, succeeded, orders)
    }

    fn pause(&self, task: Task, orders: &mut Orders) -> bool {
        let mut released = Released::default();
        Node::of(task).is_some_and(|mut node| node.pause(orders, &mut released))
    }

    fn resume(&self, task: Task, waker: Option<&Waker>, orders: &mut Orders) -> bool {
        Node::of(task).is_none_or(|mut node| node.resume(waker, orders))
    }

    fn note_awaited(&self, task: Task, orders: &mut Orders) {
        milestones::note_awaited(&[task], orders);
    }

    fn is_in_use(&self) -> bool {
        !Budget::all().is_empty()
    }
}
