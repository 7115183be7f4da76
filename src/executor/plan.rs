//! Where the executor hands over to the planner, which places tasks on devices and reserves for them.
//!
//! A task of kind [`Kind::PLANNED`] is spawned `Parked`, and stays so until the planner launches it. The
//! planner decides under its own lock and calls none of the host's code: what follows from a decision
//! comes back as [`Orders`]. Its lock is taken after that of the host workers and before any record's.

use std::any::Any;
use std::rc::Rc;
use std::sync::OnceLock;
use std::task::Waker;

use smallvec::SmallVec;

use super::batch::Batch;
use super::context::Requests;
use super::local::Local;
use super::observe::{self, call_observed};
use super::queue::Seat;
use super::sleep::{Awaited, Deadline, Signal, sleep_holding};
use super::stall::Obstacle;
use crate::error::Cause;
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Edges, Kind, State, Task};
use crate::tuning::PATROL_DELAY;

#[derive(Clone, Copy)]
pub enum Order {
    /// The task's gate is open: send it to whoever runs it.
    Launch(Task, Kind),
    /// The same, but behind its equals.
    Yield(Task, Kind),
    /// The task has lingered after its body, and nothing is left to wait for.
    Conclude(Task),
    /// The planner has aborted a helper task that is no longer needed.
    Dismiss(Task),
}

pub type Orders = SmallVec<[Order; 4]>;

/// A task that cannot get its reservation while certain others keep theirs.
pub struct Starved {
    pub task: Task,
    pub holders: Vec<Task>,
    /// Follows the task's name in a message.
    pub need: String,
}

/// Every call may name a task that has ended meanwhile, unless the caller pins it.
pub trait Planner: Sync {
    /// The last of the edges that the executor keeps for the task has fired.
    fn edges_fired(&self, task: Task) -> Orders;
    /// The caller has claimed the task. False if the planner has parked it again instead.
    fn starting(&self, task: Task) -> bool;
    /// The same for a task of kind [`Kind::LATE`]. That stays late if it needs no node, and is otherwise planned.
    fn starting_late(&self, task: Task) -> (bool, Orders);
    /// Makes a late task that this thread has started a planned one, with the reservation that it has.
    fn enrol(&self, task: Task);
    /// Takes back the reservation of a late task that this thread has run.
    fn ending_late(&self, task: Task) -> Orders;
    /// The body of a task of kind [`Kind::LINGERS`] has returned. It is `done` unless it has failed, is to
    /// continue, or awaits its completion from outside. `work` is what its context was given.
    fn returned(&self, task: Task, done: bool, work: Option<Box<dyn Any>>) -> Orders;
    /// The task has been parked to run again, with or without edges still to fire.
    fn continuing(&self, task: Task, has_edges: bool) -> Orders;
    /// The task ends. `close` makes that visible, and is called under the planner's lock.
    fn ended(&self, task: Task, cause: Option<&Arc<Cause>>, close: &mut dyn FnMut()) -> Orders;
    /// A started task stops working, to wait for `awaited` if that is given. True if it was working.
    fn pause(&self, task: Task, awaited: Option<Task>) -> (bool, Orders);
    /// A paused task wants to go on. True if it may; otherwise `waker` is woken when that may have changed.
    fn resume(&self, task: Task, waker: Option<&Waker>) -> (bool, Orders);
    /// The tasks that wait for this one through the planner's own edges.
    fn dependents(&self, task: Task) -> Vec<Task>;
    /// The tasks whose bodies have returned but whose work goes on, each with the stream jobs in its way.
    fn in_flight(&self) -> Vec<(Task, Vec<Task>)>;
    /// What a parked task waits for, if that is no other task.
    fn obstacle(&self, task: Task) -> Option<Obstacle>;
    /// The ready tasks that never get their reservations if those that are `stuck` never end.
    fn starved(&self, stuck: &dyn Fn(Task) -> bool) -> Vec<Starved>;
    /// Takes the runtime resources of the tasks that are `idle` in a queue, and puts the `urgent` first in line.
    fn make_way(&self, idle: &dyn Fn(Task) -> bool, urgent: &[Task]) -> Orders;
    /// Lets a starved task exceed the bound on work in flight, or moves it to devices where it would not
    /// starve, if its placement has any.
    fn relocate(&self, task: Task, stuck: &dyn Fn(Task) -> bool) -> Option<Orders>;
}

static PLANNER: OnceLock<&'static dyn Planner> = OnceLock::new();

/// Comes before the first planned task.
pub fn install(planner: &'static dyn Planner) {
    PLANNER.get_or_init(|| planner);
}

pub(super) fn installed() -> Option<&'static dyn Planner> {
    PLANNER.get().copied()
}

pub(super) fn planner() -> &'static dyn Planner {
    installed().expect("the planner is installed before it plans a task")
}

/// Carries out orders that the planner gave outside a hook. Hold no lock.
pub fn carry_out(orders: Orders) {
    if !orders.is_empty() {
        let local = Local::get();
        let mut batch = Batch::new(local, local.worker());
        batch.obey(&orders);
        batch.finish();
    }
}

/// A planned task that has been accepted, and whose edges have still to be linked.
#[must_use]
pub struct Accepted {
    pub task: Task,
    pub priority: i32,
    pub has_host_payload: bool,
    pub(super) kind: Kind,
    pub(super) edges: Edges,
    pub(super) seat: Rc<Seat>,
}

impl Accepted {
    pub fn has_edges(&self) -> bool {
        self.edges.count() > 0
    }

    /// Links the edges and carries out `orders`. Hold no lock.
    pub fn link(self, orders: &Orders) {
        let mut batch = Batch::new(Local::get(), Some(&self.seat));
        if self.has_edges() {
            batch.link(self.task, self.kind, &self.edges);
        }
        batch.obey(orders);
        batch.finish();
    }
}

impl Batch<'_> {
    pub(super) fn obey(&mut self, orders: &[Order]) {
        const IN_ORDER: u32 = Kind::HOSTED | Kind::RANKED;
        let launch = |batch: &mut Self, task: Task, kind: Kind| {
            let gate = &task.slot().gate;
            let poisoned = gate.state().is_poisoned();
            if poisoned || !kind.has(Kind::JOIN) {
                batch.route(task, kind.without(Kind::PLANNED), poisoned);
            } else if gate.claim(task.generation()).is_some() && planner().starting(task) {
                // It has no body, but a deferred one holds its reservation like any task that has started.
                batch.conclude_later(task);
            }
        };
        for &order in orders {
            match order {
                Order::Launch(task, kind) if kind.has(IN_ORDER) => launch(self, task, kind),
                Order::Launch(..) => {}
                Order::Yield(task, kind) => self.enqueue(task, kind, true),
                Order::Conclude(task) => self.conclude_later(task),
                Order::Dismiss(task) => self.end(task, None),
            }
        }
        // A worker's own queue gives the newest first.
        for &order in orders.iter().rev() {
            if let Order::Launch(task, kind) = order
                && !kind.has(IN_ORDER)
            {
                launch(self, task, kind);
            }
        }
    }

    /// Runs a planned task that the caller has claimed, if the planner lets it start.
    #[inline(never)]
    pub(super) fn run_planned(&mut self, task: Task, claimed: State) {
        if claimed.is_poisoned() {
            self.conclude(task, None);
        } else if planner().starting(task) {
            let (code, requests) = self.call_working(task);
            self.follow_requests(task, code, requests);
        }
    }

    /// The same for a late task. Only one that just runs and succeeds never becomes a planned one.
    #[inline(never)]
    pub(super) fn run_late(&mut self, task: Task, claimed: State) {
        if claimed.is_poisoned() {
            return self.conclude(task, None);
        }
        let (started, orders) = planner().starting_late(task);
        // In a batch of their own, so that nothing is held back behind the body.
        carry_out(orders);
        if !started {
            return;
        }
        let (code, requests) = self.call_working(task);
        let (slot, kind) = (task.slot(), task.slot().kind());
        let goes_on = || kind.has(Kind::RECORDED) && slot.record().awaits_host();
        if !kind.has(Kind::LATE) {
            self.follow_requests(task, code, requests);
        } else if code != 0 || requests.is_some() || goes_on() {
            planner().enrol(task);
            self.follow_requests(task, code, requests);
        } else {
            self.drop_arg(task, kind, || observe::call(task, || slot.drop_arg()));
            slot.set_kind(kind.without(Kind::DROPS));
            let orders = planner().ending_late(task);
            self.conclude(task, None);
            if !orders.is_empty() {
                self.obey(&orders);
            }
        }
    }

    #[inline(always)]
    fn call_working(&self, task: Task) -> (i32, Option<Box<Requests>>) {
        let outer = self.local.working.replace(Some(task));
        let returned = call_observed(self.local, task);
        self.local.working.set(outer);
        returned
    }
}

/// Calls `wait`. Meanwhile the innermost planned task on this thread, if any, gives back its compute units.
#[inline(never)]
pub(super) fn paused<T>(local: &Local, awaited: Option<Task>, wait: impl FnOnce() -> T) -> T {
    local.running().filter(|task| task.slot().kind().has(Kind::LATE)).for_each(|task| planner().enrol(task));
    let is_planned = |task: &Task| task.slot().kind().has(Kind::PLANNED);
    // A plain task has nothing to give back, but what it waits for goes first all the same.
    let waiter = || {
        local.running().find(is_planned).or_else(|| awaited.filter(is_planned).and(local.running().next()))
    };
    let Some((planner, task)) = installed().and_then(|planner| Some((planner, waiter()?))) else {
        return wait();
    };
    let (was_working, orders) = planner.pause(task, awaited);
    carry_out(orders);
    let working = local.working.take();
    let result = wait();
    local.working.set(working);
    // Whoever has the units is working, so this needs no deadline and cannot be part of a cycle.
    while was_working && sleep_holding(&Resumed(task), Awaited::Other, &mut Deadline::Never).is_err() {
        std::thread::sleep(PATROL_DELAY);
    }
    result
}

struct Resumed(Task);

impl Signal for Resumed {
    fn is_set(&self) -> bool {
        let (resumed, orders) = planner().resume(self.0, None);
        carry_out(orders);
        resumed
    }

    fn watch(&self, waker: &Waker) {
        carry_out(planner().resume(self.0, Some(waker)).1);
    }

    fn unwatch(&self, _: &Waker) {}

    /// Whoever has the units may need a worker to give them back.
    fn is_unavoidable(&self) -> bool {
        true
    }
}
