//! Starting and ending late tasks.

use super::spawn::{Berth, Offer};
use crate::device::Device;
use crate::executor::has_blocked_tasks;
use crate::executor::plan::Orders;
use crate::scheduler::ledger::{AccountId, Class, Need, Resource};
use crate::scheduler::node::{Milestone, Request, Site, Stage};
use crate::scheduler::phases::{Sites, whole_memory};
use crate::scheduler::placement::Synchronization;
use crate::scheduler::{Plan, lock};
use crate::sync::Arc;
use crate::task::{Kind, Phase, Task};

/// A late task that runs with a share of one device, and has no node.
pub struct Visitor {
    task: Task,
    account: AccountId,
    /// Among those of its terms.
    berth: usize,
}

/// Starts a late task that a worker has claimed. False if it has been parked instead.
#[inline]
pub fn start(task: Task) -> (bool, Orders) {
    // The cache misses come before the lock.
    let berths = &Offer::of(task.slot().terms()).berths[..];
    let mut plan = lock();
    if plan.visit(task, berths) {
        return (true, Orders::new());
    }
    let terms = task.slot().take_terms(Kind::PLANNED);
    let started = plan.adopt(task, Offer::of(&terms).request());
    let orders = plan.settle();
    drop(plan);
    (started, orders)
}

/// Gives a visitor a node.
#[cold]
pub fn enrol(task: Task) {
    let mut guard = lock();
    let plan = &mut *guard;
    let terms = task.slot().take_terms(Kind::PLANNED);
    let offer = Offer::of(&terms);
    let Berth { device, account, amounts, share } = plan.check_out(task, offer);
    plan.insert_ready(task, offer.request());
    plan.map(task, Sites::from_buf([Site::new(device.clone(), *amounts)]));
    let node = &mut plan.nodes[task];
    let mut assume = |part: &[(Resource, u64)]| {
        let taken = part.iter().filter(|(_, amount)| *amount > 0);
        let needs = taken.map(|&(resource, amount)| Need::new(*account, resource, amount)).collect();
        plan.ledger.assume(task, node.rank(Class::Ready), needs)
    };
    let claims = (assume(&share[..1]), assume(&share[1..]));
    (node.memory, node.runtime) = claims;
    (node.stage, node.reached, node.launched, node.has_promise) =
        (Stage::Started, Milestone::Reserved, true, true);
    drop(guard);
}

/// Takes back a visitor's share.
#[inline]
pub fn end(task: Task) -> Orders {
    let mut plan = lock();
    let terms = task.slot().take_terms(0);
    let berth = plan.check_out(task, Offer::of(&terms));
    berth.device.room.withdraw(berth.amounts.memory_bytes);
    plan.ledger.give_back(berth.account, &berth.share);
    let orders = plan.settle();
    drop(plan);
    orders
}

impl Plan {
    /// Makes a task a visitor of the device with the least load, among those that have room now.
    #[inline]
    fn visit(&mut self, task: Task, berths: &[Berth]) -> bool {
        let mut best = None;
        for (index, berth) in berths.iter().enumerate() {
            // Ties go round.
            let merit = (self.ledger.accounts[berth.account].load, index <= self.last_berth);
            if best.is_none_or(|(least, _)| merit < least) && self.ledger.is_free(berth.account, &berth.share)
            {
                best = Some((merit, index));
            }
        }
        let Some((_, index)) = best else { return false };
        let Berth { device, account, amounts, share } = &berths[index];
        if amounts.memory_bytes > 0 && !device.room.promise(amounts.memory_bytes) {
            // Idle copies of arrays must go first.
            device.room.withdraw(amounts.memory_bytes);
            return false;
        }
        self.ledger.take(*account, share);
        self.ledger.accounts.add_task(*account, 1);
        self.visitors.push(Visitor { task, account: *account, berth: index });
        self.last_berth = index;
        true
    }

    /// The task is no longer a visitor, but still has its share.
    #[inline]
    fn check_out<'a>(&mut self, task: Task, offer: &'a Offer) -> &'a Berth {
        let place = self.visitors.iter().rposition(|visitor| visitor.task == task);
        let visitor = self.visitors.swap_remove(place.expect("a late task that runs is a visitor"));
        self.ledger.accounts.remove_task(visitor.account, 1);
        &offer.berths[visitor.berth]
    }

    pub fn visited_by(&self, task: Task) -> Option<Arc<Device>> {
        let visitor = self.visitors.iter().find(|visitor| visitor.task == task)?;
        self.ledger.accounts[visitor.account].device()
    }

    /// Takes a claimed task through all phases. False if it has been parked instead.
    #[inline(never)]
    fn adopt(&mut self, task: Task, request: Request) -> bool {
        let sites = self.choose(&request, whole_memory).expect("the offer found a place for the task");
        self.insert_ready(task, request);
        self.map(task, sites);
        if !self.reserve_memory(task, true) {
            task.slot().gate.rearm(Phase::Parked, 0);
            return false;
        }
        let node = &mut self.nodes[task];
        (node.stage, node.reached, node.launched) = (Stage::Reserved, Milestone::Reserved, true);
        self.start(task)
    }

    fn insert_ready(&mut self, task: Task, request: Request) {
        let (record, arrival) = (task.slot().existing_record(), self.next_arrival());
        let node = self.nodes.insert(task);
        (node.request, node.synchronization, node.has_context) = (request, Some(Synchronization::None), true);
        node.arrival = arrival;
        if let Some(record) = record {
            node.priority = record.priority;
            // A wait that began while it was plain has not urged it. One of the host's own threads never does.
            node.urgent = !record.waiters.is_empty() && has_blocked_tasks();
        }
    }
}
