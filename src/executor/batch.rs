//! Moving tasks on: firing edges, routing what becomes ready, and ending tasks.
//!
//! Ending one task can end others, without limit: join points, and tasks that are skipped. They go on the
//! batch's list, not on the stack.

use smallvec::SmallVec;

use super::context::call_body;
use super::local::{Local, Role};
use super::plan::planner;
use super::queue::Seat;
use super::{host, observe};
use crate::error::Cause;
use crate::sync::Arc;
use crate::task::{Arrival, Kind, Outside, Phase, Slot, State, Successors, Task};

/// The consequences of one call into the executor. It must be [finished](Batch::finish).
pub struct Batch<'a> {
    pub(super) local: &'a Local,
    /// The seat that most of the batch's tasks will need.
    seat: Option<&'a Seat>,
    /// Whether the caller wants a ready task to run next, instead of through a queue.
    keeps_next: bool,
    next: Option<Task>,
    /// Claimed, with no body to run.
    bodiless: SmallVec<[Task; 4]>,
    /// The executor, or 0, whose idle host workers get their tasks once all that become ready together
    /// are queued. Otherwise the first would overtake those of higher priority.
    offered_to: u16,
    owes_launches: bool,
}

impl<'a> Batch<'a> {
    #[inline(always)]
    pub(super) fn new(local: &'a Local, seat: Option<&'a Seat>) -> Self {
        Self {
            local,
            seat,
            keeps_next: false,
            next: None,
            bodiless: SmallVec::new(),
            offered_to: 0,
            owes_launches: false,
        }
    }

    pub(super) fn for_worker(local: &'a Local, seat: &'a Seat) -> Self {
        Self { keeps_next: true, ..Self::new(local, Some(seat)) }
    }

    /// Does all that is left to do.
    #[inline(always)]
    pub fn finish(&mut self) {
        if !self.bodiless.is_empty() || self.offered_to != 0 || self.owes_launches {
            self.catch_up();
        }
    }

    pub(super) fn conclude_later(&mut self, task: Task) {
        self.bodiless.push(task);
    }

    fn catch_up(&mut self) {
        while let Some(task) = self.bodiless.pop() {
            self.conclude(task, None);
        }
        self.assign_offered();
        if std::mem::take(&mut self.owes_launches) {
            self.share_next();
            host::launch_owed(self.local);
        }
    }

    /// Runs a task that a worker has claimed, and returns a successor to run next.
    #[inline(always)]
    pub(super) fn run_and_finish(&mut self, task: Task, claimed: State) -> Option<Task> {
        self.run(task, claimed);
        self.finish();
        self.next.take()
    }

    /// Runs the body of a task that the caller has claimed.
    #[inline(always)]
    pub(super) fn run(&mut self, task: Task, claimed: State) {
        if task.slot().kind().has(Kind::PLANNED | Kind::LATE | Kind::TRACED) {
            return self.run_special(task, claimed);
        }
        match if claimed.is_poisoned() { (0, None) } else { call_body(self.local, task) } {
            (0, None) => self.conclude(task, None),
            (code, requests) => self.follow_requests(task, code, requests),
        }
    }

    /// A claimed task has nothing more to run. Ends it, unless the host has yet to complete it.
    #[inline(always)]
    pub(super) fn conclude(&mut self, task: Task, failure: Option<Arc<Cause>>) {
        let slot = task.slot();
        let kind = slot.kind();
        let plain = failure.is_none()
            && !kind.has(Kind::RECORDED | Kind::PLANNED)
            && !slot.gate.state().is_poisoned();
        match self.seat {
            Some(seat) if plain && seat.id == kind.executor() => self.end_plain(task, slot, kind, seat),
            _ => self.conclude_recorded(task, failure),
        }
    }

    #[inline(always)]
    fn end_plain(&mut self, task: Task, slot: &Slot, kind: Kind, seat: &Seat) {
        self.drop_arg(task, kind, || slot.drop_arg());
        let closed = seat.count_ended(|| slot.links.close_and_recycle());
        if closed.has_waiters() {
            wake_waiters(slot);
        }
        self.local.slots.put(task);
        self.fire_all(closed.head(), None);
        if !seat.is_worker() {
            seat.executor.check_activity();
        }
    }

    #[inline(never)]
    fn conclude_recorded(&mut self, task: Task, failure: Option<Arc<Cause>>) {
        let slot = task.slot();
        let Some(mut record) = slot.existing_record() else { return self.end(task, failure) };
        if record.continuation.is_some() || !record.probes.is_empty() {
            let continuation = record.continuation.take().map(|edges| *edges);
            drop(record);
            return self.proceed(task, failure, continuation);
        }
        let cause = match (record.poison.clone(), &failure, &record.outside) {
            (Some(poison), ..) => Some(poison),
            (None, Some(failure), _) => Some(failure.clone()),
            (None, None, Outside::Completed(failure)) => failure.clone(),
            (None, None, Outside::No) => None,
            (None, None, Outside::Expected | Outside::Awaited) => {
                record.outside = Outside::Awaited;
                let planned = slot.kind().has(Kind::PLANNED);
                slot.gate.rearm(Phase::Parked, 0);
                drop(record);
                if planned {
                    self.obey(&planner().pause(task, None).1);
                }
                return;
            }
        };
        drop(record);
        self.end(task, cause);
    }

    /// Ends a task that the caller has claimed or aborted.
    pub(super) fn end(&mut self, task: Task, cause: Option<Arc<Cause>>) {
        let slot = task.slot();
        let kind = slot.kind();
        // Taken first: once the task has ended, nothing else keeps its executor alive.
        let seat = (kind.executor() != 0).then(|| self.local.seat(kind.executor())).flatten();
        self.drop_arg(task, kind, || observe::call(task, || slot.drop_arg()));
        if kind.has(Kind::LATE) {
            drop(slot.take_terms(0));
        }
        observe::ended(task, cause.as_deref());
        if let Some(cause) = &cause {
            task.remember_failure(cause.clone(), seat.is_some());
            seat.iter().for_each(|seat| seat.executor.failures.add(task, cause));
        }
        let mut closed = None;
        let close = || slot.links.close(cause.is_none());
        let close = || seat.as_ref().map_or_else(close, |seat| seat.count_ended(close));
        let planned = kind.has(Kind::PLANNED);
        let orders = planned.then(|| planner().ended(task, cause.as_ref(), &mut || closed = Some(close())));
        let closed = closed.unwrap_or_else(close);
        if closed.has_waiters() {
            wake_waiters(slot);
        }
        if slot.gate.settle() {
            self.free(task);
        }
        if kind.has(Kind::HOSTED) {
            self.fire_oldest_first(closed.head(), cause.as_ref());
        } else {
            self.fire_all(closed.head(), cause.as_ref());
        }
        orders.iter().for_each(|orders| self.obey(orders));
        if let Some(seat) = seat.filter(|seat| !seat.is_worker()) {
            seat.executor.check_activity();
        }
    }

    #[inline(always)]
    pub(super) fn drop_arg(&mut self, task: Task, kind: Kind, call: impl FnOnce()) {
        if kind.has(Kind::DROPS) {
            self.share_next();
            self.assign_offered();
            self.local.enter(&self.local.frame(Role::Drop(task), kind.executor()), call);
        }
    }

    /// Queues the task that was kept back, before the host's code gets to hold this thread up.
    #[inline]
    fn share_next(&mut self) {
        if let (Some(next), Some(seat)) = (self.next.take(), self.seat) {
            seat.push(next);
        }
    }

    #[inline]
    fn assign_offered(&mut self) {
        if self.offered_to != 0
            && let Some(seat) = self.local.seat(std::mem::take(&mut self.offered_to))
        {
            self.owes_launches |= seat.executor.assign_to_hosts(self.local);
        }
    }

    /// Frees a slot that nothing refers to any more.
    pub(super) fn free(&mut self, task: Task) {
        let slot = task.slot();
        let mut record = slot.existing_record();
        let leftovers = record.as_mut().map(|record| record.reset());
        slot.links.recycle();
        drop(record);
        self.local.slots.put(task);
        drop(leftovers);
    }

    #[inline(always)]
    fn fire_all(&mut self, head: u32, cause: Option<&Arc<Cause>>) {
        for index in Successors(head) {
            self.fire(index, cause);
        }
    }

    /// The host's workers take tasks in order of arrival, not from a stack.
    #[inline(never)]
    fn fire_oldest_first(&mut self, head: u32, cause: Option<&Arc<Cause>>) {
        let successors: SmallVec<[u32; 8]> = Successors(head).collect();
        successors.iter().rev().for_each(|&index| self.fire(index, cause));
    }

    /// Fires one edge of the slot at `index`.
    #[inline(always)]
    pub(super) fn fire(&mut self, index: u32, cause: Option<&Arc<Cause>>) {
        let slot = Slot::at(index);
        // Read while the edge still pins the slot.
        let kind = slot.kind();
        if let Some(cause) = cause {
            slot.poison(cause);
        }
        match slot.gate.arrive() {
            Arrival::Nothing => {}
            Arrival::Last(state) => {
                self.route(Task::new(index, state.generation()), kind, state.is_poisoned())
            }
            Arrival::FreeSlot => self.free(Task::new(index, slot.links.generation())),
        }
    }

    /// Sends a task whose edges have all fired to whoever runs it.
    #[inline(always)]
    pub(super) fn route(&mut self, task: Task, kind: Kind, poisoned: bool) {
        const SPECIAL: u32 = Kind::RELAY | Kind::JOIN | Kind::HOSTED | Kind::RANKED | Kind::PLANNED;
        match self.seat {
            Some(seat) if !poisoned && !kind.has(SPECIAL) && seat.id == kind.executor() => {
                // Edges fire newest first, so the one kept is the oldest and the rest pop in order.
                if let Some(queued) = if self.keeps_next { self.next.replace(task) } else { Some(task) } {
                    seat.push(queued);
                }
            }
            _ => self.route_special(task, kind, poisoned),
        }
    }

    #[inline(never)]
    fn route_special(&mut self, task: Task, kind: Kind, poisoned: bool) {
        if kind.has(Kind::RELAY) {
            let (target, slot) = (task.slot().relay_target(), task.slot());
            let cause = poisoned.then(|| slot.record().poison.take()).flatten();
            self.local.slots.put(task);
            self.fire(target, cause.as_ref());
        } else if kind.has(Kind::PLANNED) {
            self.obey(&planner().edges_fired(task));
        } else if poisoned || kind.has(Kind::JOIN) {
            self.bodiless.extend(task.slot().gate.claim(task.generation()).map(|_| task));
        } else {
            self.enqueue(task, kind, false);
        }
    }

    /// Queues a ready task. One that has `yielded` goes behind its equals instead of before them.
    pub(super) fn enqueue(&mut self, task: Task, kind: Kind, yielded: bool) {
        // If the executor is gone, the task has been cancelled meanwhile.
        let Some(seat) = self.local.seat(kind.executor()) else { return };
        let ranked = kind.has(Kind::RANKED);
        let priority = ranked.then(|| task.record()).flatten().map_or(0, |record| record.priority);
        if kind.has(Kind::HOSTED) {
            if seat.executor.offer_to_hosts(task, priority) && self.offered_to != seat.id {
                self.assign_offered();
                self.offered_to = seat.id;
            }
        } else if ranked || yielded {
            seat.executor.ranked.push(task, priority);
            seat.executor.idle.announce_work();
        } else {
            seat.push(task);
        }
    }
}

#[cold]
fn wake_waiters(slot: &Slot) {
    let waiters = std::mem::take(&mut slot.record().waiters);
    waiters.into_iter().for_each(std::task::Waker::wake);
}
