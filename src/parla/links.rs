//! The lists of dependencies and dependents that the host reads, and tasks that it moves by hand.
//!
//! The scheduler does not go by these lists: it is given the dependencies at a spawn or a continuation. Nor
//! are there counters. A count is worked out when the host asks, so spawned tasks pay nothing for it.

use std::ffi::c_void;

use smallvec::SmallVec;

use super::report::report;
use super::state;
use super::task::{Inner, Manual, Node, Nodes};
use crate::error::Result;
use crate::place::{Readiness, State};
use crate::sync::{Arc, MutexGuard};
use crate::task::Kind;
use crate::{executor, place};

/// The host's objects, in order, without those that it has deleted.
fn hosts<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Vec<*mut c_void> {
    nodes.map(|node| node.host().get()).filter(|host| !host.is_null()).collect()
}

impl Node {
    pub fn queue_dependency(&self, dependency: &Arc<Self>) {
        self.lock().links.queued.push(dependency.clone());
    }

    pub fn clear_dependencies(&self) {
        let links = &mut self.lock().links;
        links.queued.clear();
        links.dependencies.clear();
    }

    /// Says so, and forgets the dependencies that were queued for it.
    pub fn refuse_second_spawn(&self) {
        self.lock().links.queued.clear();
        report(&format!("{} has already been spawned, so the second spawn is ignored", self.task));
    }

    pub fn dependencies(&self) -> Vec<*mut c_void> {
        hosts(self.lock().links.dependencies())
    }

    pub fn dependents(&self) -> Vec<*mut c_void> {
        hosts(self.lock().links.dependents.iter())
    }

    /// Notes a dependent, and returns the state that this task has been given by hand.
    fn add_dependent(&self, inner: &mut Inner, dependent: &Arc<Self>) -> State {
        let dependents = &mut inner.links.dependents;
        if dependents.spilled() && dependents.len() == dependents.capacity() {
            dependents.retain(|node| !node.host().is_null());
            dependents.reserve(dependents.len());
        }
        if !self.host().is_null() {
            dependents.push(dependent.clone());
        }
        inner.manual().state
    }

    pub fn add_dependency(self: &Arc<Self>, dependency: Arc<Self>) {
        let seen = dependency.add_dependent(&mut dependency.lock(), self);
        let mut inner = self.lock();
        if !self.host().is_null() {
            inner.links.dependencies.push((dependency, seen));
        }
    }

    /// Adds the queued dependencies. Returns all tasks that a spawn or continuation has to wait for.
    pub(super) fn link_queued(self: &Arc<Self>, mut inner: MutexGuard<Inner>) -> SmallVec<[u64; 8]> {
        inner.links.processed = true;
        if inner.links.queued.is_empty() && inner.links.dependencies.is_empty() {
            return SmallVec::new();
        }
        let earlier: Nodes = inner.links.dependencies().cloned().collect();
        let queued = std::mem::take(&mut inner.links.queued);
        drop(inner);

        let mut tasks = SmallVec::new();
        earlier.iter().for_each(|node| tasks.extend(node.as_dependency(&node.lock())));
        if !queued.is_empty() {
            let link = |node: Arc<Self>| {
                let mut inner = node.lock();
                tasks.extend(node.as_dependency(&inner));
                let seen = node.add_dependent(&mut inner, self);
                drop(inner);
                (node, seen)
            };
            let linked: SmallVec<[_; 2]> = queued.into_iter().map(link).collect();
            self.lock().links.dependencies.extend(linked);
        }
        tasks
    }

    /// The handle to wait for, if any.
    fn as_dependency(&self, inner: &Inner) -> Option<u64> {
        if !inner.spawned && inner.manual().state >= State::RunAhead {
            return None;
        }
        if !self.task.slot().kind().has(Kind::PLANNED) {
            // Only a task that the planner knows passes on each phase. It refuses one that has ended.
            let _ = place::set_placement(self.task, None);
        }
        Some(self.task.raw())
    }

    /// Returns the statuses that the task reaches with this, as a bit for each.
    pub fn process_dependencies(self: &Arc<Self>) -> u32 {
        let queued = std::mem::take(&mut self.lock().links.queued);
        queued.into_iter().for_each(|dependency| self.add_dependency(dependency));
        self.lock().links.processed = true;
        self.newly_reached(&[Readiness::Spawnable, Readiness::Mappable])
    }

    /// How many dependencies keep the task from `status`, plus one while it cannot have it in any case.
    pub fn count_obstacles(&self, status: Readiness) -> i32 {
        let inner = self.lock();
        let is_early = match status {
            Readiness::Initial | Readiness::Spawnable | Readiness::Mappable => !inner.links.processed,
            Readiness::Reservable => self.state_in(&inner) < State::Mapped,
            Readiness::ComputeRunnable | Readiness::Runnable => self.state_in(&inner) < State::Reserved,
        };
        let (dependencies, credit) =
            (inner.links.dependencies.clone(), inner.manual().credits[status as usize]);
        drop(inner);
        let is_short = |(node, seen): &&(Arc<Self>, State)| {
            let inner = node.lock();
            let known = if inner.spawned { node.state_in(&inner) } else { inner.manual().announced };
            known.max(*seen) < state::needed_for(status)
        };
        (dependencies.iter().filter(is_short).count() as i32 - credit).max(0) + i32::from(is_early)
    }

    /// Which of `statuses` the task has reached. Each is given once, to one of the threads that ask.
    fn newly_reached(&self, statuses: &[Readiness]) -> u32 {
        let reached = statuses.iter().filter(|&&status| self.count_obstacles(status) == 0);
        let bits = reached.fold(0, |bits, &status| bits | 1 << status as u32);
        let reported = &mut self.lock().links.reported;
        bits & !std::mem::replace(reported, *reported | bits)
    }

    /// The statuses that a dependency's arrival in `state` bears on.
    fn statuses_after(state: State, is_data: bool) -> &'static [Readiness] {
        match (state, is_data) {
            (State::RunAhead, true) => &[Readiness::Runnable],
            (State::RunAhead, false) => &[Readiness::ComputeRunnable, Readiness::Runnable],
            (State::Created, _) | (_, true) => &[],
            (State::Spawned, _) => &[Readiness::Spawnable],
            (State::Mapped, _) => &[Readiness::Mappable],
            _ => &[Readiness::Reservable],
        }
    }

    /// Returns the old state. Completion ends the task for barriers and spawned dependents.
    pub fn set_state(&self, state: State) -> State {
        let mut inner = self.lock();
        let old = self.state_in(&inner);
        if !inner.spawned {
            inner.extras().manual.state = state;
            drop(inner);
            if state == State::Completed {
                executor::end_unspawned(self.task, None);
            }
        }
        old
    }

    /// Returns the old status.
    pub fn set_status(&self, status: Readiness) -> Readiness {
        let old = self.status();
        self.lock().extras().manual.status = status;
        old
    }

    /// Sets the state, and returns the host's objects of the dependents that reach a status with that.
    pub fn notify_dependents(&self, state: State) -> Result<Vec<(*mut c_void, u32)>> {
        let mut inner = self.lock_unspawned("notify the dependents of")?;
        let manual = &mut inner.extras().manual;
        (manual.state, manual.announced) = (state, manual.announced.max(state));
        let dependents = inner.links.dependents.clone();
        drop(inner);
        let statuses = Self::statuses_after(state, false);
        let reports = dependents.iter().map(|node| (node.host().get(), node.newly_reached(statuses)));
        let reports = reports.filter(|&(host, bits)| !host.is_null() && bits != 0).collect();
        if state >= State::RunAhead {
            executor::end_unspawned(self.task, None);
        }
        Ok(reports)
    }

    /// Counts one dependency as having reached `state`.
    pub fn notify(&self, state: State, is_data: bool) -> Result<u32> {
        let statuses = Self::statuses_after(state, is_data);
        let mut inner = self.lock_unspawned("notify")?;
        statuses.iter().for_each(|&status| inner.extras().manual.credits[status as usize] += 1);
        drop(inner);
        Ok(self.newly_reached(statuses))
    }

    pub fn reset(&self) -> Result<()> {
        let mut inner = self.lock_unspawned("reset")?;
        inner.extras().manual = Manual { state: State::Spawned, ..Manual::default() };
        (inner.links.processed, inner.links.reported) = (false, 0);
        self.begin_instance(&mut inner);
        Ok(())
    }
}
