//! Data tasks. Each brings one declared array to the device of the task that uses it, as early as that is safe.

use smallvec::SmallVec;

use super::node::{Node, NodeGuard, Stage, Timing, Transfer};
use super::requirement::Synchronization;
use crate::array::Access;
use crate::error::{Cause, HostPointer, Result, Status};
use crate::executor::{Executor, Local, Orders, Spawn, observe};
use crate::sync::Ordering::AcqRel;
use crate::sys::thread::PerThread;
use crate::task::{Edges, Kind, Milestone, Task};
use crate::trace;
use crate::tuning::ANCESTORS_SEARCHED;

type Tasks = SmallVec<[Task; 4]>;

/// What `task` is to move, if it is a data task that has not ended.
pub fn transfer(task: Task) -> Option<Transfer> {
    Node::of(task)?.cold.as_ref()?.transfer.clone()
}

/// Gives a task that has just reserved its data tasks. It has counted one move too many, so that it waits for this.
#[inline(never)]
pub fn spawn_moves(mut node: NodeGuard, orders: &mut Orders) {
    let (owner, unmappings) = (node.task, node.cold().unmappings);
    let (accesses, dependencies) = (node.declared().to_vec(), node.dependencies.clone());
    // The search takes the locks of other tasks.
    drop(node);
    let conflicts: Vec<_> = accesses.iter().map(|access| last_conflicts(&dependencies, access)).collect();
    let Some(mut node) = Node::of(owner) else { return };
    if node.cold().unmappings == unmappings && !owner.slot().gate.state().is_poisoned() {
        let mut moves = accesses.iter().zip(conflicts);
        let spawned = moves.try_for_each(|(access, after)| node.spawn_move(access.clone(), after));
        spawned.err().inspect(|refusal| owner.slot().poison(&owner.failure_from(refusal)));
    }
    node.waits().moves.fetch_sub(1, AcqRel);
    orders.advance(owner);
    node.cold().moves.iter().rev().for_each(|&task| orders.advance(task));
}

/// The nearest of `dependencies` and their ancestors whose use of the array conflicts with `access`.
/// Where the search is cut short, it gives the tasks that it stopped at.
fn last_conflicts(dependencies: &[Task], access: &Access) -> Tasks {
    let mut seen = SmallVec::<[Task; 16]>::from_slice(dependencies);
    let (mut found, mut next) = (Tasks::new(), 0);
    while let Some(&task) = seen.get(next) {
        next += 1;
        // One that is cancelled or skipped may hide a writer that is still running.
        let Some(node) = Node::of(task) else {
            let has_not_run = |cause: &Cause| task.status_after(cause) != Status::TaskFailed;
            found.extend(task.recall_cause().filter(|cause| has_not_run(cause)).map(|_| task));
            continue;
        };
        if node.is_data_task() {
            continue;
        }
        let beyond = node.dependencies.iter().copied().filter(|task| !matches!(task.outcome(), Some(Ok(()))));
        if node.declared().iter().any(|other| other.conflicts_with(access))
            || task.slot().gate.state().is_poisoned()
            || beyond.clone().next().is_some() && seen.len() + node.dependencies.len() > ANCESTORS_SEARCHED
        {
            found.push(task);
        } else {
            beyond.for_each(|task| seen.extend(Some(task).filter(|task| !seen.contains(task))));
        }
    }
    found
}

impl Node {
    fn spawn_move(&mut self, access: Access, after: Tasks) -> Result<()> {
        let (owner, local, array) = (self.task, Local::get(), &access.array);
        let executor = Executor::of_task(owner)?;
        let name = [owner.name(), format!(".dm.{}", access.slot).into_bytes()].concat();
        let dependencies: SmallVec<[_; 4]> = after.iter().map(|task| task.raw()).collect();
        let spawn = Spawn {
            body: array.mover(),
            arg: array.host().get(),
            dependencies: &dependencies,
            name: &name,
            priority: owner.priority(),
            host: if array.mover().is_some() { HostPointer::default() } else { array.host() },
            ..Spawn::default()
        };
        // A mover need not use a stream, so it runs ahead only if the host sees to the waiting.
        let synchronization = match self.synchronization {
            Synchronization::User => Synchronization::User,
            _ => Synchronization::Blocking,
        };
        let flags = Kind::TRANSFER | synchronization.flags(spawn.body.is_some()) | Kind::LISTENS;

        let edge = Edges::one_relayed(&local.slots)?;
        let accepted = local.slots.take_with_slot().and_then(|(task, slot)| {
            let node = Node::of_slot(task);
            let new =
                executor.accept(local, (task, slot), &spawn, flags).inspect_err(|_| local.slots.put(task))?;
            Ok((node, new))
        });
        let (mut node, new) = match accepted {
            Ok(accepted) => accepted,
            Err(refusal) => {
                edge.abandon(&local.slots);
                return Err(refusal);
            }
        };
        let task = new.task;
        if trace::is_on() {
            trace::carries(task.raw(), array.size());
            observe::depends(owner, &[task.raw()]);
            // Nothing knows any more which of the owner's ancestors wrote the array and have ended.
            observe::comes_after_everything(task);
        }

        // The data task takes over the load that its array added.
        let slot = access.slot as usize;
        self.slots[slot].load -= 1;
        let device = self.slots[slot].candidate().device.clone();
        node.serve(task, Stage::Reserved);
        node.plan(
            self.choices.clone().expect("it is planned"),
            synchronization,
            spawn.body.is_some(),
            Timing::Early,
        );
        node.cold().transfer = Some(Transfer { owner, access, device, after });
        node.add_slot(self.choice_in(slot), 1, 0).budget.count(1, 0);
        node.link(new.kind, &new.edges, &dependencies);
        let _ = task.slot().links.announce(Milestone::Reserved);

        owner.slot().gate.add_edges(edge.gate_count());
        self.link(owner.slot().kind().with(Kind::AWAITS_MOVE), &edge, &[task.raw()]);
        self.cold().moves.push(task);
        Ok(())
    }

    /// Ends the task's data tasks that have not started, and keeps those that are being made from coming.
    #[inline]
    pub fn dismiss_moves(&mut self, orders: &mut Orders) {
        let Some(cold) = &mut self.cold else { return };
        cold.unmappings += 1;
        let idle = cold.moves.drain(..).filter(|task| task.slot().gate.abort(task.generation()).is_ok());
        idle.for_each(|task| orders.conclude(task));
    }
}
