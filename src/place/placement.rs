//! Where a task may run, and the devices that a scheduler places tasks on.

use std::collections::BTreeMap;

use super::choices::Choices;
use super::requirement::{Requirement, Synchronization};
use crate::device::{Device, Pool};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::sync::{Arc, Lock, SpareRefs};
use crate::tuning::{MAX_ALTERNATIVES, MAX_TASK_DEVICES, TASKS_PLANNED_AHEAD};

/// What the planner keeps for one scheduler.
#[derive(Default)]
pub(super) struct Devices {
    added: Lock<Vec<Arc<Device>>>,
    /// That of the tasks that have none.
    pub unplaced: Placement,
    /// By device serial.
    pub stream_pools: Lock<BTreeMap<u64, Arc<Pool>>>,
}

impl Devices {
    #[inline]
    pub fn of(executor: &Executor) -> &Self {
        executor.planner.get()
    }
}

/// Makes a device one of those that requirements for an architecture choose from.
pub fn add_device(executor: &Executor, device: &Arc<Device>) {
    let mut added = Devices::of(executor).added.lock();
    if !added.iter().any(|other| Arc::ptr_eq(other, device)) {
        added.push(device.clone());
    }
}

pub fn added_devices(executor: &Executor) -> Vec<Arc<Device>> {
    Devices::of(executor).added.lock().clone()
}

/// Lets go of the devices and streams of an executor that has stopped.
pub fn release_devices(executor: &Executor) {
    let devices = Devices::of(executor);
    let (added, pools) =
        (std::mem::take(&mut *devices.added.lock()), std::mem::take(&mut *devices.stream_pools.lock()));
    drop((pools, added));
}

/// Workers often clear a backlog while its spawner naps or waits. This gives the spawner time to build the next.
const LATE_BATCHES: u8 = (TASKS_PLANNED_AHEAD / SpareRefs::<Choices>::LARGEST_BATCH) as u8 + 1;

#[derive(Default)]
pub struct Placement {
    /// Each lists the task's devices by slot.
    alternatives: Vec<Vec<Requirement>>,
    /// Some requirement names only an architecture.
    depends_on_scheduler: bool,
    pub synchronization: Option<Synchronization>,
    /// The one used last is in front.
    resolved: Lock<Vec<Resolved>>,
}

/// The placement on the schedulers that have these devices.
struct Resolved {
    added: Vec<Arc<Device>>,
    choices: Arc<Choices>,
    spare_refs: SpareRefs<Choices>,
    /// For how many more batches of those it counts as having a backlog.
    late_batches: u8,
}

impl Placement {
    /// A copy to be changed.
    pub fn duplicate(&self) -> Self {
        Self { alternatives: self.alternatives.clone(), resolved: Lock::default(), ..*self }
    }

    /// Forgets the choices that were worked out for it, since it is about to change.
    pub fn reopen(&mut self) -> &mut Self {
        self.resolved.get_mut().clear();
        self
    }

    pub fn add_alternative(&mut self, slots: Vec<Requirement>) -> Result<()> {
        ensure!(
            (1..=MAX_TASK_DEVICES).contains(&slots.len()),
            InvalidArgument,
            "an alternative needs 1 to {MAX_TASK_DEVICES} requirements, not {}",
            slots.len()
        );
        ensure!(
            self.alternatives.len() < MAX_ALTERNATIVES,
            InvalidArgument,
            "the placement is at the limit of {MAX_ALTERNATIVES} alternatives"
        );
        self.depends_on_scheduler |= slots.iter().any(|slot| matches!(slot, Requirement::Any { .. }));
        self.alternatives.push(slots);
        Ok(())
    }

    /// The choices of a task on `executor`, and whether many tasks that had them were lately unfinished.
    #[inline(always)]
    pub(super) fn choices(&self, executor: &Executor) -> (Arc<Choices>, bool) {
        let added = self.depends_on_scheduler.then(|| Devices::of(executor).added.lock());
        let (added, mut all) = (added.as_ref().map_or(&[][..], |added| added), self.resolved.lock());
        if !all.first().is_some_and(|first| first.is_for(added)) {
            self.resolve(&mut all, added);
        }
        let Resolved { choices, spare_refs, late_batches, .. } = &mut all[0];
        // The count's cache line is the workers', so a task that will be late reads it only with a new batch.
        if spare_refs.is_empty() || *late_batches == 0 {
            let has_backlog = Arc::strong_count(choices) > TASKS_PLANNED_AHEAD + spare_refs.len();
            *late_batches = if has_backlog { LATE_BATCHES } else { late_batches.saturating_sub(1) };
        }
        (spare_refs.take(choices), *late_batches > 0)
    }

    #[cold]
    fn resolve(&self, all: &mut Vec<Resolved>, added: &[Arc<Device>]) {
        const REMEMBERED: usize = 4;
        let known = all.iter().position(|resolved| resolved.is_for(added)).map(|at| all.remove(at));
        let resolved = known.unwrap_or_else(|| Resolved {
            added: added.to_vec(),
            choices: Arc::new(Choices::new(&self.alternatives, self.synchronization, added)),
            spare_refs: SpareRefs::default(),
            late_batches: 0,
        });
        all.truncate(REMEMBERED - 1);
        all.insert(0, resolved);
    }
}

impl Resolved {
    #[inline]
    fn is_for(&self, added: &[Arc<Device>]) -> bool {
        self.added.len() == added.len()
            && self.added.iter().zip(added).all(|(own, other)| Arc::ptr_eq(own, other))
    }
}
