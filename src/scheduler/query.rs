//! What the host can ask about tasks and devices.

use super::ledger::Resource;
use super::node::{Milestone, Stage};
use super::{Plan, lock};
use crate::array;
use crate::device::Device;
use crate::error::{Result, error};
use crate::executor::Executor;
use crate::sync::Arc;
use crate::task::{self, Kind, Phase, Task};
use crate::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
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

fn is_placed(task: Task) -> bool {
    task.slot().kind().has(Kind::PLANNED | Kind::LATE)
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

impl Plan {
    fn state(&self, task: Task) -> State {
        let Some(node) = self.nodes.get(task) else { return plain_state(task) };
        match node.stage {
            Stage::Created => State::Created,
            Stage::Spawned => State::Spawned,
            Stage::Mapped => State::Mapped,
            Stage::Reserved if node.memory.is_some_and(|claim| !self.ledger.claim(claim).is_held()) => {
                State::Mapped
            }
            Stage::Reserved if node.short_of(Milestone::Released) || node.moves > 0 || node.is_staging() => {
                State::Reserved
            }
            Stage::Reserved => State::Ready,
            Stage::Started if !node.paused || task.phase() != Some(Phase::Parked) => State::Running,
            Stage::Started | Stage::Returned => State::RunAhead,
        }
    }
}

pub fn state(task: Task) -> State {
    let state = if is_planned(task) { lock().state(task) } else { plain_state(task) };
    if state >= State::RunAhead {
        task.take_over();
    }
    state
}

pub fn readiness(task: Task) -> Readiness {
    let plan = lock();
    let Some(node) = plan.nodes.get(task).filter(|node| node.stage != Stage::Created) else {
        return if plain_state(task) >= State::Ready { Readiness::Runnable } else { Readiness::Initial };
    };
    let is_unspawned = |&task: &Task| task.phase() == Some(Phase::Created);
    if node.has_plain_edges || node.dependencies.iter().any(is_unspawned) {
        Readiness::Initial
    } else if node.short_of(Milestone::Mapped) {
        Readiness::Spawnable
    } else if node.short_of(Milestone::Reserved) {
        Readiness::Mappable
    } else if node.short_of(Milestone::Released) || node.stage < Stage::Reserved {
        Readiness::Reservable
    } else if node.moves > 0 || node.is_staging() {
        Readiness::ComputeRunnable
    } else {
        Readiness::Runnable
    }
}

/// A task's devices by slot, from its mapping to its end.
pub fn devices(task: Task) -> smallvec::SmallVec<[Arc<Device>; 2]> {
    let Some(plan) = is_placed(task).then(lock) else { return Default::default() };
    let sites = plan.nodes.get(task).into_iter().flat_map(|node| &node.sites);
    sites.map(|site| site.device.clone()).chain(plan.visited_by(task)).collect()
}

/// One device of a running task. A plain one runs on the CPU.
pub fn device(task: Task, slot: u32) -> Result<Arc<Device>> {
    let devices = if is_placed(task) { devices(task) } else { smallvec::smallvec![Device::cpu().clone()] };
    let count = devices.len();
    let device = devices.into_iter().nth(slot as usize);
    device.ok_or_else(|| {
        error!(InvalidArgument, "{task} has {}, so none in slot {slot}", counted(count, "device"))
    })
}

#[derive(Default)]
pub struct Usage {
    pub memory_bytes: u64,
    pub vcus: u64,
    pub copy_engines: u64,
    pub tracked_bytes: u64,
    pub tasks: u64,
}

pub fn usage(device: &Device) -> Usage {
    let plan = lock();
    let reserved = plan.ledger.accounts.get(device).map(|account| Usage {
        memory_bytes: account.held(Resource::Memory),
        vcus: account.held(Resource::Vcus),
        copy_engines: account.held(Resource::CopyEngines),
        tracked_bytes: 0,
        tasks: account.tasks,
    });
    Usage { tracked_bytes: array::tracked_bytes(device), ..reserved.unwrap_or_default() }
}

/// How many of an executor's tasks are in each [`State`]. This reads the whole slab.
pub fn counters(executor: &Executor) -> [u64; 8] {
    let mut counts = [0; 8];
    for task in task::unfinished().filter(|task| task.slot().kind().executor() == executor.id()) {
        counts[state(task) as usize] += 1;
    }
    counts[State::Completed as usize] = executor.num_ended();
    counts
}
