//! The planner as the executor sees it.

use std::any::Any;
use std::task::Waker;

use super::ledger::Class;
use super::node::{Milestone, Stage};
use super::staging::Staged;
use super::{Plan, flight, late, lock};
use crate::error::{Cause, Result};
use crate::executor::plan::{Orders, Planner, Starved, carry_out};
use crate::executor::{HostWorker, Obstacle};
use crate::sync::{Arc, MutexGuard};
use crate::task::{Kind, Task};

pub struct Hooks;

/// The host has run the body of the worker's task, and has yet to wait for the work that it enqueued.
pub fn presync(worker: &HostWorker) -> Result<()> {
    let (task, _) = worker.get_task()?;
    task.hand_over();
    if task.slot().kind().has(Kind::PLANNED) {
        let mut plan = lock();
        if let Some(node) = plan.nodes.get_mut(task).filter(|node| node.stage == Stage::Started) {
            (node.stage, node.presynced) = (Stage::Returned, true);
            plan.announce(task, Milestone::Released, None);
        }
        let orders = plan.settle();
        drop(plan);
        carry_out(orders);
    }
    Ok(())
}

/// Lets go of a task's arrays, which takes the lock being released for a moment.
#[inline]
fn unpinned(mut plan: MutexGuard<'static, Plan>, task: Task) -> MutexGuard<'static, Plan> {
    let Some(staged) = plan.nodes.get_mut(task).and_then(|node| node.staged.take()) else { return plan };
    let Staged { staging, excess, .. } = *staged;
    drop(plan);
    drop(staging);
    let mut plan = lock();
    excess.into_iter().for_each(|claim| plan.ledger.release(claim));
    plan
}

impl Planner for Hooks {
    fn edges_fired(&self, task: Task) -> Orders {
        let mut plan = lock();
        plan.nodes.get_mut(task).into_iter().for_each(|node| node.has_plain_edges = false);
        plan.settle_from(task)
    }

    fn starting(&self, task: Task) -> bool {
        lock().start(task)
    }

    fn starting_late(&self, task: Task) -> (bool, Orders) {
        late::start(task)
    }

    fn enrol(&self, task: Task) {
        late::enrol(task);
    }

    fn ending_late(&self, task: Task) -> Orders {
        late::end(task)
    }

    fn returned(&self, task: Task, done: bool, work: Option<Box<dyn Any>>) -> Orders {
        flight::take_off(task, done, work)
    }

    fn continuing(&self, task: Task, has_edges: bool) -> Orders {
        let mut plan = unpinned(lock(), task);
        let flight = plan.nodes.get_mut(task).and_then(|node| node.flight.take());
        if let Some(node) = plan.nodes.get(task) {
            // A data task keeps its device.
            let stage = if node.request.transfer.is_some() { Stage::Reserved } else { Stage::Spawned };
            if stage == Stage::Spawned {
                plan.unmap(task)
            } else {
                plan.release_claims(task)
            }
            let arrival = plan.next_arrival();
            let node = &mut plan.nodes[task];
            (node.stage, node.arrival, node.launched) = (stage, arrival, false);
            (node.has_plain_edges, node.yields) = (has_edges, !has_edges);
            node.dependencies.clear();
            node.request.data.iter_mut().for_each(|data| data.demand = Arc::new(data.demand.continued()));
        }
        let orders = plan.settle_from(task);
        drop(plan);
        drop(flight);
        orders
    }

    fn ended(&self, task: Task, cause: Option<&Arc<Cause>>, close: &mut dyn FnMut()) -> Orders {
        // After a failure the pins stay until the dependents know, or those would start on what it left.
        let mut plan = if cause.is_none() { unpinned(lock(), task) } else { lock() };
        plan.dismiss_moves(task);
        plan.unmap(task);
        let node = &mut plan.nodes[task];
        let spoiled = node.staged.take();
        let readers = (node.request.data.is_some() && cause.is_none()).then(|| node.dependents.clone());
        plan.announce(task, Milestone::Ended, cause);
        let leftovers = plan.nodes.remove(task);
        close();
        readers.iter().flatten().for_each(|edge| plan.fetch_ahead(edge.task, Some(task)));
        let orders = plan.settle();
        drop(plan);
        spoiled.into_iter().for_each(|staged| staged.staging.fail());
        drop(leftovers);
        orders
    }

    fn pause(&self, task: Task, awaited: Option<Task>) -> (bool, Orders) {
        let mut guard = lock();
        let plan = &mut *guard;
        let working = plan.nodes.get_mut(task).filter(|node| node.stage >= Stage::Started && !node.paused);
        let was_working = working.is_some();
        let staging = working.as_ref().and_then(|node| Some(node.staged.as_ref()?.staging.clone()));
        if let Some(node) = working {
            node.paused = true;
            node.runtime.take().into_iter().for_each(|claim| plan.ledger.release(claim));
            if let Some(claim) = node.memory {
                plan.paused_holders += 1;
                plan.ledger.excuse(claim);
            }
        }
        if let Some(awaited) = awaited {
            plan.urge(awaited);
        }
        let orders = plan.settle();
        drop(guard);
        staging.into_iter().for_each(|staging| staging.block());
        (was_working, orders)
    }

    fn resume(&self, task: Task, waker: Option<&Waker>) -> (bool, Orders) {
        let plan = &mut *lock();
        if plan.nodes.get(task).is_none_or(|node| !node.paused) {
            return (true, Orders::new());
        }
        let resumed = plan.reserve_runtime(task, Class::Urgent);
        let node = &mut plan.nodes[task];
        if resumed {
            node.paused = false;
            plan.paused_holders -= usize::from(node.memory.is_some());
        } else if let Some(waker) = waker {
            node.resumer = Some(waker.clone());
        }
        (resumed, plan.settle())
    }

    fn dependents(&self, task: Task) -> Vec<Task> {
        let plan = lock();
        let edges = plan.nodes.get(task).into_iter().flat_map(|node| &node.dependents);
        let waiting =
            edges.filter(|edge| edge.told < Milestone::Ended && plan.nodes.get(edge.task).is_some());
        waiting.map(|edge| edge.task).collect()
    }

    fn in_flight(&self) -> Vec<(Task, Vec<Task>)> {
        flight::in_flight()
    }

    fn obstacle(&self, task: Task) -> Option<Obstacle> {
        lock().obstacle(task)
    }

    fn starved(&self, stuck: &dyn Fn(Task) -> bool) -> Vec<Starved> {
        lock().starved(stuck)
    }

    fn make_way(&self, idle: &dyn Fn(Task) -> bool, urgent: &[Task]) -> Orders {
        let mut plan = lock();
        plan.take_back_runtime(idle);
        urgent.iter().for_each(|&task| plan.urge(task));
        plan.settle()
    }

    fn relocate(&self, task: Task, stuck: &dyn Fn(Task) -> bool) -> Option<Orders> {
        let mut plan = lock();
        (plan.waive_depth(task) || plan.relocate(task, stuck)).then(|| plan.settle_from(task))
    }
}
