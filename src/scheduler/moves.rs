//! Data tasks. Each brings one declared array to the device of the task that uses it, as early as that is safe.

use smallvec::SmallVec;

use super::node::{Milestone, Site, Stage};
use super::placement::{Amounts, Synchronization};
use super::{Plan, lock};
use crate::array::Access;
use crate::device::Device;
use crate::error::{HostPointer, Result, error};
use crate::executor::plan::Order;
use crate::executor::{self, Executor, Spawn};
use crate::sync::Arc;
use crate::task::{Kind, Task};
use crate::trace;
use crate::tuning::ANCESTORS_SEARCHED;

/// What a data task is to do.
#[derive(Clone)]
pub struct Transfer {
    /// The task that uses the array.
    pub owner: Task,
    pub access: Access,
    pub device: Arc<Device>,
    /// The tasks that it was made to wait for.
    pub after: SmallVec<[Task; 4]>,
}

/// What `task` is to move, if it is a data task that has not ended.
pub fn transfer(task: Task) -> Option<Transfer> {
    task.slot()
        .kind()
        .has(Kind::BEHIND)
        .then(|| lock().nodes.get(task)?.request.transfer.as_deref().cloned())?
}

impl Plan {
    pub(super) fn spawn_moves(&mut self, owner: Task) {
        let count = self.nodes[owner].request.accesses.len();
        let ancestors = if count > 0 { self.nodes[owner].dependencies.clone() } else { return };
        for at in 0..count {
            let access = &self.nodes[owner].request.accesses[at];
            let access = if access.array.is_managed() { continue } else { access.clone() };
            let after = self.last_conflicts(&ancestors, &access);
            if let Err(refusal) = self.spawn_move(owner, access, after) {
                owner.slot().poison(&owner.failure_from(&refusal));
                return self.stirred.push_back(owner);
            }
        }
    }

    /// The nearest of `dependencies` and their ancestors whose use of the array conflicts with `access`.
    /// Where the search is cut short, it gives the tasks that it stopped at.
    fn last_conflicts(&self, dependencies: &[Task], access: &Access) -> SmallVec<[Task; 4]> {
        let mut seen = SmallVec::<[Task; 16]>::from_slice(dependencies);
        let (mut found, mut next) = (SmallVec::<[Task; 4]>::new(), 0);
        while let Some(&task) = seen.get(next) {
            next += 1;
            let Some(node) = self.nodes.get(task).filter(|node| node.request.transfer.is_none()) else {
                continue;
            };
            let conflicts = node.request.accesses.iter().any(|other| other.conflicts_with(access));
            // What it depended on may have been cancelled, and hide a writer that is still running.
            let is_doomed = task.slot().gate.state().is_poisoned();
            let beyond = node.dependencies.iter().filter(|&&task| self.nodes.get(task).is_some());
            if conflicts
                || is_doomed
                || beyond.clone().next().is_some()
                    && seen.len() + node.dependencies.len() > ANCESTORS_SEARCHED
            {
                found.push(task);
            } else {
                beyond.for_each(|&task| seen.extend(Some(task).filter(|task| !seen.contains(task))));
            }
        }
        found
    }

    fn spawn_move(&mut self, owner: Task, access: Access, after: SmallVec<[Task; 4]>) -> Result<()> {
        let executor = Executor::find(owner.slot().kind().executor());
        let executor = executor.ok_or_else(|| error!(Internal, "its scheduler is gone"))?;
        let (array, node) = (&access.array, &self.nodes[owner]);
        // A mover need not use a stream, so it runs ahead only if the host sees to the waiting.
        let synchronization = node.synchronization.filter(|&of_owner| of_owner == Synchronization::User);
        let (priority, synchronization) =
            (node.priority, synchronization.or(Some(Synchronization::Blocking)));
        let name = [owner.name(), format!(".dm.{}", access.slot).into_bytes()].concat();
        let host = if array.mover().is_some() { HostPointer::default() } else { array.host() };
        let options = Spawn { name: &name, priority, host, ..Spawn::default() };
        // It has no edges in the executor, so there is nothing to link.
        let task = executor.accept(array.mover(), array.host().get(), &[], &options, |_| false)?.task;
        let runner = if array.mover().is_some() { 0 } else { Kind::HOSTED };
        task.slot().set_kind(task.slot().kind().without(Kind::JOIN).with(runner | Kind::BEHIND));
        if trace::is_on() {
            trace::carries(task.raw(), array.size());
            after.iter().for_each(|earlier| trace::depends(task.raw(), &[earlier.raw()]));
            executor::depends(owner, &[task.raw()]);
            // Nothing knows any more which of the owner's ancestors wrote the array and have ended.
            executor::comes_after_everything(task);
        }

        // The data task takes over the load that its array added.
        let site = &mut self.nodes[owner].sites[access.slot as usize];
        site.load -= 1;
        let (device, account) = (site.device.clone(), site.account);
        self.ledger.accounts[account].tasks += 1;
        let arrival = self.next_arrival();
        let node = self.nodes.insert(task);
        node.sites.push(Site { account, ..Site::new(device.clone(), Amounts::default()) });
        (node.priority, node.arrival, node.synchronization) = (priority, arrival, synchronization);
        (node.stage, node.reached) = (Stage::Reserved, Milestone::Reserved);
        node.has_context = array.mover().is_some();
        node.request.transfer = Some(Box::new(Transfer { owner, access, device, after: after.clone() }));
        after.into_iter().for_each(|dependency| self.add_edge(dependency, task));
        self.add_edge(task, owner);
        self.stirred.push_back(task);
        Ok(())
    }

    /// Ends the data tasks of `owner` that have not started.
    pub(super) fn dismiss_moves(&mut self, owner: Task) {
        let node = &self.nodes[owner];
        for &task in node.dependencies.iter().filter(|_| node.moves > 0) {
            let transfer = self.nodes.get(task).and_then(|node| node.request.transfer.as_ref());
            if transfer.is_some_and(|transfer| transfer.owner == owner)
                && task.slot().gate.abort(task.generation()).is_ok()
            {
                self.orders.push(Order::Dismiss(task));
            }
        }
    }
}
