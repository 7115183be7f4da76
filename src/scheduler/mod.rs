//! The planner: placement, reservation, data movement and run-ahead.
//!
//! A task with a placement, or with an array that may have to move, is *planned*. It has a node here besides
//! its slot, and passes through the phases in `phases`. Plain tasks never come here.
//!
//! Devices belong to no scheduler and edges may cross schedulers, so there is one planner in a process, behind
//! one lock. It has no thread: whoever spawns, starts or ends a task moves on all that this lets move.

mod edges;
mod flight;
mod hooks;
mod late;
mod ledger;
mod mapper;
mod moves;
mod node;
mod ordering;
mod phases;
mod placement;
mod query;
mod spawn;
mod staging;
mod starvation;

use std::collections::{BTreeMap, VecDeque};

pub use self::flight::{stream, wait_in_stream};
pub use self::hooks::presync;
pub use self::late::{Draft, spawn_late};
use self::ledger::Ledger;
pub use self::moves::transfer;
use self::node::{Fleet, Nodes};
pub use self::ordering::spawn_unplaced;
pub use self::placement::{Amounts, Placement, Requirement, Synchronization};
pub use self::query::{Readiness, State, counters, device, devices, readiness, state, usage};
pub use self::spawn::{add_array, add_device, fleet, set_placement, shut_down, spawn, spawn_task};
pub use self::staging::{address, lend_memory, location};
use crate::device::Pool;
use crate::executor::plan::Orders;
use crate::sync::{Arc, Lock, MutexGuard};
use crate::sys::fork::PerProcess;
use crate::task::Task;

#[derive(Default)]
struct Plan {
    nodes: Nodes,
    ledger: Ledger,
    /// The late tasks that are running and have no node.
    visitors: Vec<late::Visitor>,
    /// By executor.
    fleets: BTreeMap<u16, Fleet>,
    /// By executor and device.
    stream_pools: BTreeMap<(u16, u64), Arc<Pool>>,
    arrivals: u64,
    mappings: usize,
    /// The berth that the last visitor took.
    last_berth: usize,
    /// How many tasks hold memory while they wait.
    paused_holders: usize,
    /// Tasks that may be able to move on.
    stirred: VecDeque<Task>,
    orders: Orders,
}

fn lock() -> MutexGuard<'static, Plan> {
    static PLAN: PerProcess<Lock<Plan>> = PerProcess::new();
    PLAN.get().lock_patiently()
}

impl Plan {
    /// Moves on all that can move, and returns what the executor must do about it.
    #[must_use]
    fn settle(&mut self) -> Orders {
        loop {
            while let Some(task) = self.stirred.pop_front() {
                self.advance(task);
            }
            self.ledger.settle(&mut self.stirred);
            if self.stirred.is_empty() {
                return std::mem::take(&mut self.orders);
            }
        }
    }

    #[must_use]
    fn settle_from(&mut self, task: Task) -> Orders {
        self.advance(task);
        self.settle()
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}
