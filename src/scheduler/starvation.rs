//! What stall reports need to know about reservations.

use rustc_hash::FxHashMap;

use super::Plan;
use super::ledger::{Claim, Class, Need, PoolId, Resource};
use super::node::{Milestone, Stage};
use crate::device::Device;
use crate::executor::Obstacle;
use crate::executor::plan::Starved;
use crate::task::Task;

/// How much of each pool is held by tasks that cannot move, and which those are.
type Stuck = FxHashMap<PoolId, (u64, Vec<Task>)>;

fn unit(resource: Resource) -> &'static str {
    match resource {
        Resource::Memory => "bytes",
        Resource::Vcus => "VCUs",
        Resource::CopyEngines => "copy engines",
        Resource::Flights => "places for work in flight",
    }
}

impl Plan {
    fn device_of(&self, task: Task, need: &Need) -> &Device {
        let site = self.nodes[task].sites.iter().find(|site| site.account == need.pool.account);
        &site.expect("a task claims only its own devices").device
    }

    pub(super) fn obstacle(&self, task: Task) -> Option<Obstacle> {
        let node = self.nodes.get(task)?;
        if node.stage >= Stage::Started && node.launched {
            return Some(Obstacle::OutsideCompletion);
        }
        let mut claims =
            node.memory.iter().chain(&node.runtime).filter(|_| !node.short_of(Milestone::Released));
        let need = claims.find_map(|&claim| self.ledger.claim(claim).unmet())?;
        let (device, resource) = (self.device_of(task, need), need.pool.resource);
        let account = self.ledger.accounts.get(device)?;
        let (held, capacity) = (account.held(resource), account.capacity(resource));
        Some(Obstacle::Reservation(format!(
            "waits for {} {} of {device}, where {held} of {capacity} are in use",
            need.amount,
            unit(resource)
        )))
    }

    /// Early claims give way to all others, and their tasks wait for something else as well.
    fn claims_of_ready_tasks(&self) -> impl Iterator<Item = &Claim> {
        self.ledger.claims().filter(|claim| claim.rank.class != Class::Early)
    }

    fn stuck(&self, is_stuck: &dyn Fn(Task) -> bool) -> Stuck {
        let mut stuck = Stuck::default();
        for claim in self.claims_of_ready_tasks().filter(|claim| claim.is_held() && is_stuck(claim.owner)) {
            // A body gives back all but its memory when it blocks.
            let node = &self.nodes[claim.owner];
            let keeps_all = node.stage < Stage::Started || node.lingers || claim.owner.is_ready();
            for need in claim.needs.iter().filter(|need| keeps_all || need.pool.resource == Resource::Memory)
            {
                let (amount, holders) = stuck.entry(need.pool).or_default();
                *amount += need.amount;
                holders.push(claim.owner);
            }
        }
        stuck
    }

    pub(super) fn starved(&self, is_stuck: &dyn Fn(Task) -> bool) -> Vec<Starved> {
        let stuck = self.stuck(is_stuck);
        let lacks = |owner, need: &Need| {
            let (held, holders) = stuck.get(&need.pool)?;
            let (device, resource) = (self.device_of(owner, need), need.pool.resource);
            let capacity = self.ledger.accounts.get(device)?.capacity(resource);
            (need.amount > capacity - held).then(|| {
                let (amount, unit) = (need.amount, unit(resource));
                let need = format!(
                    "needs {amount} {unit} of {device}, where waiting tasks hold {held} of {capacity}"
                );
                Starved { task: owner, holders: holders.clone(), need }
            })
        };
        let starve = |claim: &Claim| {
            let mut line = std::iter::successors(Some(claim), |claim| self.ledger.barred_by(claim));
            let first =
                line.find_map(|ahead| ahead.needs.iter().find_map(|need| lacks(ahead.owner, need)))?;
            Some(match first.task == claim.owner {
                true => first,
                false => Starved {
                    task: claim.owner,
                    need: format!("is behind a task that {}", first.need),
                    ..first
                },
            })
        };
        let waiting = self.claims_of_ready_tasks().filter(|claim| !claim.is_held() && !stuck.is_empty());
        waiting.filter_map(starve).collect()
    }

    /// These tasks ask again when a worker takes them.
    pub(super) fn take_back_runtime(&mut self, is_idle: &dyn Fn(Task) -> bool) {
        let queued = self.nodes.iter().filter(|(_, node)| node.launched && node.runtime.is_some());
        for task in queued.map(|(task, _)| task).filter(|&task| is_idle(task)).collect::<Vec<_>>() {
            self.nodes[task].runtime.take().into_iter().for_each(|claim| self.ledger.release(claim));
        }
    }

    /// Exempts a task from the bound on work in flight, if that is what it waits for.
    pub(super) fn waive_depth(&mut self, task: Task) -> bool {
        let Some(node) = self.nodes.get_mut(task).filter(|node| node.stage < Stage::Started) else {
            return false;
        };
        let is_bound = |claim: &mut _| {
            self.ledger.claim(*claim).unmet().is_some_and(|need| need.pool.resource == Resource::Flights)
        };
        let Some(claim) = node.runtime.take_if(is_bound) else { return false };
        node.unbounded = true;
        self.ledger.release(claim);
        true
    }

    /// Maps a task that waits for memory anew, if it fits anywhere beside the tasks that are stuck.
    pub(super) fn relocate(&mut self, task: Task, is_stuck: &dyn Fn(Task) -> bool) -> bool {
        let waiting = self
            .nodes
            .get(task)
            .filter(|node| node.memory.is_some_and(|claim| !self.ledger.claim(claim).is_held()));
        let Some(node) = waiting else { return false };
        let has_choice = node.request.placement().has_choice();
        let stuck = if has_choice { self.stuck(is_stuck) } else { return false };
        let room = |device: &Device| {
            let pool = self
                .ledger
                .accounts
                .find(device)
                .map(|account| PoolId { account, resource: Resource::Memory });
            device.capacity().memory_bytes
                - pool.and_then(|pool| stuck.get(&pool)).map_or(0, |&(held, _)| held)
        };
        let Some(sites) = self.choose(&node.request, room) else { return false };
        self.dismiss_moves(task);
        self.unmap(task);
        self.map(task, sites);
        true
    }
}
