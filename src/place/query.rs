//! What the host can ask about tasks and devices.

use smallvec::{SmallVec, smallvec};

use super::budget::Budget;
use super::milestones::is_due;
use super::node::{Data, Node, NodeGuard, Reservation, Stage, Timing};
use crate::array::{self, Array};
use crate::device::Device;
use crate::error::{Result, error};
use crate::executor::{Executor, Orders, carry_out};
use crate::sync::Arc;
use crate::task::{Kind, Milestone, Phase, Task};
use crate::text::counted;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    #[default]
    Created,
    Spawned,
    Mapped,
    Reserved,
    /// It lacks only a worker or runtime resources.
    Ready,
    Running,
    RunAhead,
    Completed,
}

/// The phase that a task's dependencies would let it enter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    #[default]
    Initial,
    Spawnable,
    Mappable,
    Reservable,
    /// Only its data tasks are missing.
    ComputeRunnable,
    Runnable,
}

fn is_planned(task: Task) -> bool {
    task.slot().kind().has(Kind::PLANNED)
}

fn plain_state(task: Task) -> State {
    match task.phase() {
        Some(Phase::Created) => State::Created,
        Some(Phase::Waiting) if task.is_ready() => State::Ready,
        Some(Phase::Waiting) => State::Spawned,
        Some(Phase::Running | Phase::Ending) => State::Running,
        Some(Phase::Parked) => State::RunAhead,
        Some(Phase::Settled) | None => State::Completed,
    }
}

impl Node {
    fn lacks_data(&self) -> bool {
        is_due(&self.waits().moves) || matches!(self.data, Data::Staging(_))
    }

    fn state(&self, orders: &mut Orders) -> State {
        let mut has_lost_memory = || match self.memory {
            Reservation::Claimed(claim) => {
                !self.demand().with_ledger(orders, |ledger| ledger.claim(claim).is_held())
            }
            _ => false,
        };
        let task = self.task;
        match self.stage {
            Stage::Created => State::Created,
            Stage::Spawned if self.timing == Timing::AtStart && task.phase() != Some(Phase::Parked) => {
                plain_state(task).min(State::Ready)
            }
            Stage::Spawned => State::Spawned,
            Stage::Mapped => State::Mapped,
            Stage::Reserved if has_lost_memory() => State::Mapped,
            Stage::Reserved if is_due(&self.waits().released) || self.lacks_data() => State::Reserved,
            // Its last dependency may have ended on a thread that has yet to stage its arrays.
            Stage::Reserved if self.uses.has_needs() && matches!(self.data, Data::Unpinned) => {
                State::Reserved
            }
            Stage::Reserved => State::Ready,
            Stage::Paused if task.phase() == Some(Phase::Parked) => State::RunAhead,
            Stage::Running | Stage::Paused => State::Running,
            Stage::Lingering | Stage::Returned => State::RunAhead,
            Stage::Ended => {
                match (task.slot().links.reached() >= Milestone::Released, task.is_unfinished()) {
                    (_, false) => State::Completed,
                    (true, true) => State::RunAhead,
                    (false, true) => State::Running,
                }
            }
        }
    }
}

pub fn state(task: Task) -> State {
    let mut orders = Orders::default();
    let planned = is_planned(task).then(|| Node::last_of(task)).flatten().map(|node| node.state(&mut orders));
    carry_out(orders);
    let state = planned.unwrap_or_else(|| plain_state(task));
    if state >= State::RunAhead {
        task.acquire_key();
    }
    state
}

pub fn readiness(task: Task) -> Readiness {
    let listens = |node: &_| {
        task.slot().kind().has(Kind::LISTENS) && !matches!(node, &Node { stage: Stage::Created, .. })
    };
    let Some(node) = Node::of(task).filter(|node| listens(&**node)) else {
        return if plain_state(task) >= State::Ready { Readiness::Runnable } else { Readiness::Initial };
    };
    let waits = node.waits();
    // A plain dependency passes no phase before it ends.
    let is_before_phases =
        |&task: &Task| task.phase().is_some_and(|phase| phase == Phase::Created || !is_planned(task));
    if is_due(&waits.mapped) && node.dependencies.iter().any(is_before_phases) {
        Readiness::Initial
    } else if is_due(&waits.mapped) {
        Readiness::Spawnable
    } else if is_due(&waits.reserved) {
        Readiness::Mappable
    } else if is_due(&waits.released) || node.stage < Stage::Reserved && node.timing != Timing::AtStart {
        Readiness::Reservable
    } else if node.lacks_data() {
        Readiness::ComputeRunnable
    } else {
        Readiness::Runnable
    }
}

/// A task's devices by slot, from its mapping to its end.
pub fn devices(task: Task) -> SmallVec<[Arc<Device>; 2]> {
    Node::of(task).map(|node| node.devices().cloned().collect()).unwrap_or_default()
}

/// One device of a running task. A plain one runs on the CPU.
pub fn device(task: Task, slot: u32) -> Result<Arc<Device>> {
    let devices = if is_planned(task) { devices(task) } else { smallvec![Device::cpu().clone()] };
    let count = devices.len();
    let device = devices.into_iter().nth(slot as usize);
    device.ok_or_else(|| {
        error!(InvalidArgument, "{task} has {}, so none in slot {slot}", counted(count, "device"))
    })
}

/// How many uses of an array there are by the tasks that are mapped to a device. For a managed one this reads the
/// whole slab.
pub fn num_users(array: &Array, device: &Device) -> u64 {
    let uses_by = |node: NodeGuard| {
        let is_there =
            |&slot: &usize| node.devices().nth(slot).is_some_and(|own| own.serial() == device.serial());
        node.uses.slots_of(array).filter(is_there).count() as u64
    };
    if array.is_managed() { Node::all().map(uses_by).sum() } else { array.presence(device).active_tasks }
}

pub struct Usage {
    pub memory_bytes: u64,
    pub vcus: u64,
    pub copy_engines: u64,
    pub tracked_bytes: u64,
    pub tasks: u64,
}

pub fn usage(device: &Device) -> Usage {
    let budget = Budget::of(device);
    let [memory_bytes, vcus, copy_engines, _] = budget.held();
    Usage {
        memory_bytes,
        vcus,
        copy_engines,
        tracked_bytes: array::tracked_bytes(device),
        tasks: budget.tasks(),
    }
}

/// How many of an executor's tasks are in each [`State`].
pub fn counters(executor: &Executor) -> [u64; 8] {
    let mut counts = [0; 8];
    for task in executor.unfinished_tasks() {
        counts[state(task) as usize] += 1;
    }
    counts[State::Ready as usize] += executor.num_lazy();
    counts[State::Completed as usize] = executor.num_ended();
    counts
}
