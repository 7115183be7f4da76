//! What stall reports need to know about reservations.

use rustc_hash::FxHashMap;

use super::Plan;
use super::ledger::{Claim, Class, Need, Resource};
use super::node::{Milestone, Stage};
use crate::device::Device;
use crate::executor::Obstacle;
use crate::executor::plan::Starved;
use crate::task::Task;

/// By device serial, how many bytes are held by tasks that cannot move, and which those are.
type Stuck = FxHashMap<u64, (u64, Vec<Task>)>;

fn memory(claim: &Claim) -> impl Iterator<Item = &Need> {
    claim
        .needs
        .iter()
        .filter(|need| need.pool.resource == Resource::Memory && claim.rank.class != Class::Early)
}

fn room(stuck: &Stuck, device: &Device) -> u64 {
    device.capacity().memory_bytes - stuck.get(&device.serial()).map_or(0, |&(bytes, _)| bytes)
}

impl Plan {
    fn device_of(&self, task: Task, need: &Need) -> &Device {
        let site = self.nodes[task].sites.iter().find(|site| site.device.serial() == need.pool.device);
        &site.expect("a task claims only its own devices").device
    }

    pub(super) fn obstacle(&self, task: Task) -> Option<Obstacle> {
        let node = self.nodes.get(task)?;
        if node.stage >= Stage::Started {
            return Some(Obstacle::OutsideCompletion);
        }
        let mut claims =
            node.memory.iter().chain(&node.runtime).filter(|_| !node.short_of(Milestone::Released));
        let need = claims.find_map(|&claim| self.ledger.claim(claim).unmet())?;
        let (device, resource) = (self.device_of(task, need), need.pool.resource);
        let unit = match resource {
            Resource::Memory => "bytes",
            Resource::Vcus => "VCUs",
            Resource::CopyEngines => "copy engines",
            Resource::Flights => "places for work in flight",
        };
        let account = self.ledger.accounts.get(device)?;
        let (held, capacity) = (account.held(resource), account.capacity(resource));
        Some(Obstacle::Reservation(format!(
            "waits for {} {unit} of {device}, where {held} of {capacity} are in use",
            need.amount
        )))
    }

    fn stuck(&self, is_stuck: &dyn Fn(Task) -> bool) -> Stuck {
        let mut stuck = Stuck::default();
        for claim in self.ledger.claims().filter(|claim| claim.is_held() && is_stuck(claim.owner)) {
            for need in memory(claim) {
                let (bytes, holders) = stuck.entry(need.pool.device).or_default();
                *bytes += need.amount;
                holders.push(claim.owner);
            }
        }
        stuck
    }

    pub(super) fn starved(&self, is_stuck: &dyn Fn(Task) -> bool) -> Vec<Starved> {
        let stuck = self.stuck(is_stuck);
        let starve = |claim: &Claim| {
            let mut needs = memory(claim).map(|need| (need.amount, self.device_of(claim.owner, need)));
            let (bytes, device) = needs.find(|&(bytes, device)| bytes > room(&stuck, device))?;
            let (held, holders) = &stuck[&device.serial()];
            let capacity = device.capacity().memory_bytes;
            let need =
                format!("needs {bytes} bytes of {device}, where waiting tasks hold {held} of {capacity}");
            Some(Starved { task: claim.owner, holders: holders.clone(), need })
        };
        self.ledger
            .claims()
            .filter(|claim| !claim.is_held() && !stuck.is_empty())
            .filter_map(starve)
            .collect()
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
        let Some(sites) = self.choose(&node.request, &|device| room(&stuck, device)) else { return false };
        self.dismiss_moves(task);
        self.unmap(task);
        self.map(task, sites);
        true
    }
}
