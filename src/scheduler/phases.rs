//! The phases of a planned task.
//!
//! | Phase | Begins when every dependency | Gives the task |
//! |---|---|---|
//! | map | is mapped | its devices |
//! | reserve memory | has reserved | its memory, and its data tasks |
//! | launch | has ended or run ahead, data tasks too | its managed arrays, then a place in the executor's queues |
//! | reserve runtime resources | (a worker takes the task) | compute units and copy engines |
//!
//! Compute units come last so that no task holds them while it waits for a worker. One that cannot have them
//! is parked again, and launched anew when they are granted.

use super::Plan;
use super::ledger::{Class, Need, Needs, Resource};
use super::mapper::Mapper;
use super::node::{Milestone, Node, Request, Site, Stage};
use super::placement::{Synchronization, is_host};
use crate::device::Device;
use crate::executor::plan::Order;
use crate::executor::suspect;
use crate::task::{Kind, Phase, Task};
use crate::trace::{self, Hindrance};

impl Plan {
    /// Takes a task through as many phases as it can pass.
    pub(super) fn advance(&mut self, task: Task) {
        let Some(node) = self.nodes.get_mut(task) else { return };
        if node.stage >= Stage::Started {
            node.resumer.take().into_iter().for_each(std::task::Waker::wake);
            if !node.launched && node.runtime.is_some_and(|claim| self.ledger.claim(claim).is_held()) {
                self.launch(task);
            }
            return self.conclude_if_over(task);
        }
        if node.stage == Stage::Created || node.has_plain_edges {
            return;
        }
        let ready = !node.short_of(Milestone::Released);
        if task.slot().gate.state().is_poisoned() {
            // It will be skipped, so it needs nothing. Once launched, it keeps what it has until it ends.
            if node.launched {
                return;
            }
            let waits = !ready || node.moves > 0;
            self.release_claims(task);
            self.dismiss_moves(task);
            if !waits {
                self.launch(task);
            }
            return;
        }
        if node.stage == Stage::Spawned {
            if node.short_of(Milestone::Mapped) {
                return;
            }
            let sites = self.choose(&self.nodes[task].request, whole_memory);
            self.map(task, sites.expect("the spawn found a place for the task"));
        }
        let node = &self.nodes[task];
        if node.staged.is_none() && (node.short_of(Milestone::Reserved) || !self.reserve_memory(task, ready))
        {
            return;
        }
        if self.nodes[task].stage == Stage::Mapped {
            self.nodes[task].stage = Stage::Reserved;
            self.spawn_moves(task);
            self.fetch_ahead(task, None);
            self.announce(task, Milestone::Reserved, None);
        }
        let node = &mut self.nodes[task];
        // Urged while in line for runtime resources, it asks again in the better class.
        let outdated = |id: &mut _| {
            let claim = self.ledger.claim(*id);
            node.urgent && claim.rank.class != Class::Urgent && !claim.is_held()
        };
        node.runtime.take_if(outdated).into_iter().for_each(|claim| self.ledger.release(claim));
        let may_start = node.runtime.is_none_or(|claim| self.ledger.claim(claim).is_held());
        if ready && (node.moves > 0 || !self.has_arrays(task)) {
            trace::hindered(task.raw(), Hindrance::Data);
        } else if ready && may_start {
            self.launch(task);
        }
    }

    /// The best devices for a request, among those that have the `room`.
    pub(super) fn choose(&self, request: &Request, room: impl Fn(&Device) -> u64) -> Option<Sites> {
        let load = |device: &Device| {
            self.ledger
                .accounts
                .get(device)
                .map_or(0.0, |account| account.load as f64 / self.ledger.accounts.total_load.max(1) as f64)
        };
        let mapper = Mapper {
            fleet: request.fleet(),
            accesses: &request.accesses,
            demand: request.demand(),
            total_load: self.ledger.accounts.total_load,
            room,
            load,
            rotation: self.mappings,
        };
        let choice = mapper.choose(request.placement())?;
        let mut sites = Sites::new();
        choice.iter().for_each(|&(device, amounts)| sites.push(Site::new(device.clone(), amounts)));
        Some(sites)
    }

    pub(super) fn map(&mut self, task: Task, mut sites: Sites) {
        self.mappings = self.mappings.wrapping_add(1);
        let node = &mut self.nodes[task];
        for access in &node.request.accesses {
            let site = &mut sites[access.slot as usize];
            site.load += 1;
            access.array.enter(&site.device);
        }
        if let Some(demand) = node.request.demand() {
            demand.expect_on(|slot| &sites[slot as usize].device);
            sites
                .iter_mut()
                .enumerate()
                .for_each(|(slot, site)| site.array_bytes = demand.bytes(slot, &site.device));
        }
        for site in &mut sites {
            site.account = self.ledger.accounts.open(&site.device);
            self.ledger.accounts.add_task(site.account, site.load);
        }
        (node.sites, node.stage) = (sites, Stage::Mapped);
        self.announce(task, Milestone::Mapped, None);
    }

    /// Gives back all that a task has of its devices. The request keeps the devices alive.
    pub(super) fn unmap(&mut self, task: Task) {
        self.release_claims(task);
        let node = &mut self.nodes[task];
        for access in node.request.accesses.iter().filter(|_| !node.sites.is_empty()) {
            access.array.leave(&node.sites[access.slot as usize].device);
        }
        for site in node.sites.drain(..) {
            self.ledger.accounts.remove_task(site.account, site.load);
        }
    }

    pub(super) fn release_claims(&mut self, task: Task) {
        self.release_room(task);
        let node = &mut self.nodes[task];
        self.paused_holders -= usize::from(std::mem::take(&mut node.paused) && node.memory.is_some());
        node.resumer.take().into_iter().for_each(std::task::Waker::wake);
        node.memory
            .take()
            .into_iter()
            .chain(node.runtime.take())
            .for_each(|claim| self.ledger.release(claim));
    }

    /// Whether the task has its memory.
    pub(super) fn reserve_memory(&mut self, task: Task, ready: bool) -> bool {
        let node = &mut self.nodes[task];
        let class = match (ready, node.urgent) {
            (false, _) => Class::Early,
            (true, false) => Class::Ready,
            (true, true) => Class::Urgent,
        };
        // An early claim competes anew, or it would have overtaken ready ones unnoticed.
        if let Some(outdated) = node.memory.take_if(|claim| !self.ledger.reclass(*claim, class)) {
            self.ledger.release(outdated);
        }
        let claim = match node.memory {
            Some(claim) => claim,
            None => {
                let needs =
                    node.needs(|site| [(Resource::Memory, site.amounts.memory_bytes + site.array_bytes)]);
                if needs.is_empty() {
                    return true;
                }
                *node.memory.insert(self.ledger.request(task, node.rank(class), needs, false))
            }
        };
        let held = self.ledger.claim(claim).is_held();
        if !held {
            trace::hindered(task.raw(), if ready { Hindrance::Memory } else { Hindrance::Dependencies });
            node.runtime.take().into_iter().for_each(|claim| self.ledger.release(claim));
            if ready && self.paused_holders > 0 {
                suspect(task);
            }
        }
        held
    }

    fn launch(&mut self, task: Task) {
        let (node, slot) = (&mut self.nodes[task], task.slot());
        if !std::mem::replace(&mut node.launched, true) && slot.gate.unpark() {
            trace::hindered(task.raw(), Hindrance::Worker);
            let yields = std::mem::take(&mut node.yields) && !slot.gate.state().is_poisoned();
            self.orders.push(if yields { Order::Yield } else { Order::Launch }(task, slot.kind()));
        }
    }

    /// Starts a task that a worker has claimed, or parks it again. It launches no other task: one whose
    /// runtime resources it takes back finds that out at its own start.
    pub(super) fn start(&mut self, task: Task) -> bool {
        let node = &self.nodes[task];
        let class = if node.urgent { Class::Urgent } else { Class::Ready };
        if node.stage >= Stage::Started {
            // Its first worker was stopped before it took the task, which may have lost its runtime resources since.
            let started = self.reserve_runtime(task, class);
            if !started {
                self.nodes[task].launched = false;
                task.slot().gate.rearm(Phase::Parked, 0);
            }
            return started;
        }
        let has_memory = node.memory.is_none_or(|claim| self.ledger.claim(claim).is_held());
        // It has new data tasks if it was moved to other devices while it stood in a queue.
        let has_data = node.stage == Stage::Reserved && node.moves == 0;
        let mut started = has_memory && has_data && self.reserve_runtime(task, class);
        if started {
            self.nodes[task].memory.iter().for_each(|&claim| self.ledger.make_firm(claim));
            started = self.has_room(task);
        }
        let (node, slot) = (&mut self.nodes[task], task.slot());
        if started {
            node.stage = Stage::Started;
            if node.short_of(Milestone::Ended) {
                slot.set_kind(slot.kind().with(Kind::LINGERS));
            }
        } else {
            trace::hindered(task.raw(), if has_memory { Hindrance::Resources } else { Hindrance::Memory });
            node.launched = false;
            slot.gate.rearm(Phase::Parked, 0);
        }
        started
    }

    /// Whether the task has its runtime resources, for good.
    pub(super) fn reserve_runtime(&mut self, task: Task, class: Class) -> bool {
        let node = &mut self.nodes[task];
        let claim = match node.runtime {
            Some(claim) => claim,
            None => {
                let copies = u64::from(node.request.transfer.is_some());
                let stays = node.synchronization == Some(Synchronization::None);
                let needs = node.needs(|site| {
                    let flies = node.has_context && !node.unbounded && !(stays && is_host(&site.device));
                    [
                        (Resource::Vcus, site.amounts.vcus),
                        (Resource::CopyEngines, copies),
                        (Resource::Flights, flies.into()),
                    ]
                });
                if needs.is_empty() {
                    return true;
                }
                *node.runtime.insert(self.ledger.request(task, node.rank(class), needs, true))
            }
        };
        let held = self.ledger.claim(claim).is_held();
        if held {
            self.ledger.make_firm(claim);
        }
        held
    }
}

pub fn whole_memory(device: &Device) -> u64 {
    device.capacity().memory_bytes
}

pub type Sites = smallvec::SmallVec<[Site; 1]>;

impl Node {
    fn needs<const N: usize>(&self, of_site: impl Fn(&Site) -> [(Resource, u64); N]) -> Needs {
        let mut needs = Needs::new();
        for site in &self.sites {
            let wanted = of_site(site).into_iter().filter(|&(_, amount)| amount > 0);
            wanted.for_each(|(resource, amount)| needs.push(Need::new(site.account, resource, amount)));
        }
        needs
    }
}
