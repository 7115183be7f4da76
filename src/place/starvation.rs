//! What stall reports need to know about reservations. All of it may read the whole slab.

use rustc_hash::FxHashMap;

use super::budget::{Budget, BudgetId, Claim, Class, Need, PoolId, Resource, with_ledger};
use super::choices::Candidate;
use super::milestones::{is_due, note_awaited};
use super::node::{Node, Reservation, Stage, Urgency};
use super::reservations::Part;
use crate::executor::Orders;
use crate::task::{Kind, Task};

/// A task that cannot get its reservation while certain others keep theirs.
pub struct Starved {
    pub task: Task,
    pub holders: Vec<Task>,
    /// Follows the task's name in a message.
    pub need: String,
}

/// What a planned task is parked for, if that is no other task.
pub enum Parked {
    Completion,
    /// In words that follow its name.
    Reservation(String),
}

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

impl Node {
    fn candidate_with(&self, budget: BudgetId) -> Option<&Candidate> {
        self.slots.iter().map(|mapped| mapped.candidate()).find(|candidate| candidate.budget.id == budget)
    }

    /// The claim of a reservation that is not yet firm, as it stands.
    fn claim(&self, reservation: Reservation) -> Option<Claim> {
        let Reservation::Claimed(id) = reservation else { return None };
        // Looking changes nothing, so there is nothing to grant.
        Some(self.demand().with_ledger(&mut Orders::default(), |ledger| ledger.claim(id).clone()))
    }

    fn unmet(&self, reservation: Reservation) -> Option<Need> {
        self.claim(reservation)?.unmet().copied()
    }

    /// Early claims give way to all others, and their tasks wait for something else as well.
    fn keeps(&self, reservation: Reservation) -> bool {
        matches!(reservation, Reservation::Firm(_))
            || self
                .claim(reservation)
                .is_some_and(|claim| claim.is_held() && claim.rank.class != Class::Early)
    }
}

pub fn parked_for(task: Task) -> Option<Parked> {
    let node = Node::of(task)?;
    if node.stage > Stage::Running
        || node.stage == Stage::Running && matches!(node.runtime, Reservation::Firm(_))
    {
        return Some(Parked::Completion);
    } else if is_due(&node.waits().released) {
        return None;
    }
    let Need { pool, amount, .. } = node.unmet(node.memory).or_else(|| node.unmet(node.runtime))?;
    let (Candidate { device, budget, .. }, resource) =
        (node.candidate_with(pool.budget)?, pool.resource as usize);
    let (held, capacity, unit) = (budget.held()[resource], budget.capacity[resource], unit(pool.resource));
    Some(Parked::Reservation(format!(
        "waits for {amount} {unit} of {device}, where {held} of {capacity} are in use"
    )))
}

fn stuck(is_stuck: &dyn Fn(Task) -> bool) -> Stuck {
    let mut stuck = Stuck::default();
    let planned =
        crate::task::unfinished().filter(|&task| task.slot().kind().has(Kind::PLANNED) && is_stuck(task));
    for node in planned.filter_map(Node::of).filter(|node| !node.slots.is_empty()) {
        // A body gives back all but its memory when it blocks.
        let keeps_all = node.stage < Stage::Running || node.stage == Stage::Lingering || node.task.is_ready();
        let parts =
            [(Part::Memory, node.keeps(node.memory)), (Part::Runtime, keeps_all && node.keeps(node.runtime))];
        let shares =
            parts.into_iter().filter(|&(_, keeps)| keeps).flat_map(|(part, _)| node.demand().shares(part));
        let excess = node.cold.iter().flat_map(|cold| &cold.excess);
        let excess = excess.map(|&(slot, bytes)| (node.slots[slot].candidate().budget.id, [bytes, 0, 0, 0]));
        for (budget, share) in shares.chain(excess) {
            for (resource, amount) in Resource::ALL.into_iter().zip(share).filter(|&(_, amount)| amount > 0) {
                let (held, holders) = stuck.entry(PoolId { budget, resource }).or_default();
                *held += amount;
                holders.push(node.task);
            }
        }
    }
    stuck
}

/// The ready tasks that never get their reservations if those that are stuck never end.
pub fn starved(is_stuck: &dyn Fn(Task) -> bool) -> Vec<Starved> {
    let budgets: FxHashMap<_, _> = Budget::all().into_iter().map(|budget| (budget.id, budget)).collect();
    let contended: Vec<_> = budgets.values().filter(|budget| budget.is_contended()).collect();
    let stuck = if contended.is_empty() { return Vec::new() } else { stuck(is_stuck) };
    let capacity =
        |pool: PoolId| budgets.get(&pool.budget).map_or(u64::MAX, |it| it.capacity[pool.resource as usize]);
    let is_hopeless = |need: &&Need| {
        stuck.get(&need.pool).is_some_and(|&(held, _)| need.amount > capacity(need.pool).saturating_sub(held))
    };
    // Each waiter, the first in its line that lacks what the stuck tasks hold, and what that lacks.
    let mut found = Vec::new();
    for budget in contended.into_iter().filter(|_| !stuck.is_empty()) {
        with_ledger([budget].into_iter(), &mut Orders::default(), |ledger| {
            for claim in
                ledger.claims_of(budget.id).filter(|it| !it.is_held() && it.rank.class != Class::Early)
            {
                let mut line = std::iter::successors(Some(claim), |claim| ledger.barred_by(claim));
                let first =
                    line.find_map(|ahead| Some((ahead.rank.owner, *ahead.needs.iter().find(is_hopeless)?)));
                found.extend(first.map(|first| (claim.rank.owner, first)));
            }
        });
    }
    let describe = |(task, (first, Need { pool, amount, .. })): (Task, (Task, Need))| {
        let (device, (held, holders)) =
            (Node::of(first)?.candidate_with(pool.budget)?.device.clone(), &stuck[&pool]);
        let (unit, capacity) = (unit(pool.resource), capacity(pool));
        let behind = if first == task { "" } else { "is behind a task that " };
        let need = format!(
            "{behind}needs {amount} {unit} of {device}, where waiting tasks hold {held} of {capacity}"
        );
        Some(Starved { task, holders: holders.clone(), need })
    };
    found.into_iter().filter_map(describe).collect()
}

/// Takes the runtime resources of the tasks that are idle in a queue, which ask again when a worker takes them, and
/// puts the `urgent` first in line.
pub fn make_way(is_idle: &dyn Fn(Task) -> bool, urgent: &[Task], orders: &mut Orders) {
    if Budget::all().iter().any(|budget| budget.is_contended()) {
        for mut node in Node::all().filter(|node| node.runtime != Reservation::None && is_idle(node.task)) {
            node.release_runtime(false, orders);
        }
    }
    note_awaited(urgent, orders);
}

/// Exempts a starved task from the bound on work in flight, if that is what it waits for. Or maps it anew, if it
/// fits anywhere beside the tasks that are stuck. False if neither helps.
pub fn unstarve(task: Task, is_stuck: &dyn Fn(Task) -> bool, orders: &mut Orders) -> bool {
    let may_move = |node: &Node| !node.choices().is_fixed && node.unmet(node.memory).is_some();
    let stuck = Node::of(task).is_some_and(|node| may_move(&node)).then(|| stuck(is_stuck));
    let Some(mut node) = Node::of(task).filter(|node| node.stage < Stage::Running) else { return false };
    if node.unmet(node.runtime).is_some_and(|need| need.pool.resource == Resource::Flights) {
        node.release_runtime(false, orders);
        node.urgency = Urgency::Unbounded;
        node.slots.iter_mut().for_each(|slot| slot.share[Resource::Flights as usize] = 0);
    } else {
        let Some(stuck) = stuck.filter(|_| may_move(&node)) else { return false };
        let room = |candidate: &Candidate| {
            let pool = PoolId { budget: candidate.budget.id, resource: Resource::Memory };
            candidate
                .device
                .capacity()
                .memory_bytes
                .saturating_sub(stuck.get(&pool).map_or(0, |&(held, _)| held))
        };
        let Some(choice) = node.mapper(room).choose() else { return false };
        node.dismiss_moves(orders);
        node.unmap(orders);
        node.map_to(&choice);
    }
    orders.advance(task);
    true
}
