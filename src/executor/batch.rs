//! Moving tasks on: ending them, firing their edges, and routing what becomes ready.
//!
//! Ending one task can end others, without limit: join points, and tasks that are skipped. They go on the
//! batch's lists, not on the stack.

use smallvec::SmallVec;

use super::hooks::{Launch, NextStep, Orders};
use super::local::{Local, Role};
use super::observe;
use super::thread_queue::ThreadQueue;
use crate::error::Cause;
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Arrival, EndCondition, Kind, Listeners, Phase, Slot, Successors, Task, rank};
use crate::{GROUPS, HOSTS, PLANNER};

/// The consequences of one call into the executor. It must be [finished](Batch::finish).
pub struct Batch<'a> {
    pub(super) local: &'a Local,
    /// The queue that most of the batch's tasks will need.
    queue: Option<&'a ThreadQueue>,
    /// Whether the caller wants a ready task to run next, instead of through a queue.
    keeps_next: bool,
    pub(super) next: Option<Task>,
    pub orders: Orders,
    /// The executor, or 0, whose idle host workers get their tasks once all that become ready together
    /// are queued. Otherwise the first would overtake those of higher priority.
    offered_to: u16,
    owes_launches: bool,
}

/// Hold no lock.
#[inline]
pub fn carry_out(orders: Orders) {
    if !orders.is_empty() {
        let local = Local::get();
        Batch { orders, ..Batch::new(local, local.worker()) }.finish();
    }
}

/// Ends a task that the caller has aborted. Hold no lock.
pub(super) fn end(task: Task, cause: Option<Arc<Cause>>) {
    let local = Local::get();
    let mut batch = Batch::new(local, local.worker());
    batch.end(task, cause);
    batch.finish();
}

impl<'a> Batch<'a> {
    #[inline(always)]
    pub fn new(local: &'a Local, queue: Option<&'a ThreadQueue>) -> Self {
        let orders = Orders::default();
        Self { local, queue, keeps_next: false, next: None, orders, offered_to: 0, owes_launches: false }
    }

    pub(super) fn for_worker(local: &'a Local, queue: &'a ThreadQueue) -> Self {
        Self { keeps_next: true, ..Self::new(local, Some(queue)) }
    }

    /// Does all that is left to do.
    #[inline(always)]
    pub fn finish(&mut self) {
        if self.orders.any {
            self.catch_up();
        }
    }

    #[inline(never)]
    fn catch_up(&mut self) {
        loop {
            self.launch_ready();
            if let Some(task) = self.orders.concluding.pop() {
                self.conclude(task, None);
            } else if self.offered_to != 0 {
                self.assign_offered();
            } else {
                break;
            }
        }
        self.orders.any = false;
        if std::mem::take(&mut self.owes_launches) {
            self.share_next();
            HOSTS.launch_owed();
        }
    }

    /// Lets the planner move on what it can, and routes the tasks that it launches.
    #[inline]
    fn launch_ready(&mut self) {
        loop {
            while let Some(task) = self.orders.advancing.pop() {
                PLANNER.advance(task, &mut self.orders);
            }
            // They came oldest first, and a worker's own queue gives the newest first.
            let is_in_order = |launch: &Launch| launch.yields || launch.kind.has(Kind::HOSTED | Kind::RANKED);
            match self.orders.launches[..] {
                [] => return,
                [only] => {
                    self.orders.launches.clear();
                    self.launch(only);
                }
                _ => {
                    let all = std::mem::take(&mut self.orders.launches);
                    all.iter().copied().filter(is_in_order).for_each(|launch| self.launch(launch));
                    all.into_iter()
                        .rev()
                        .filter(|it| !is_in_order(it))
                        .for_each(|launch| self.launch(launch));
                }
            }
        }
    }

    fn launch(&mut self, Launch { task, kind, yields }: Launch) {
        let state = task.slot().gate.state();
        if yields && !state.is_poisoned() {
            self.enqueue(task, kind, true)
        } else {
            self.route(task, kind, state.is_poisoned_or_noted())
        }
    }

    /// A claimed task has nothing more to run. Ends it, unless the host has yet to complete it.
    #[inline(always)]
    pub(super) fn conclude(&mut self, task: Task, failure: Option<Arc<Cause>>) {
        if failure.is_some() || !self.end_if_simple(task, task.slot()) {
            self.conclude_recorded(task, failure);
        }
    }

    /// Ends a task that has succeeded, unless something else has a say in that.
    #[inline(always)]
    pub(super) fn end_if_simple(&mut self, task: Task, slot: &Slot) -> bool {
        let kind = slot.kind();
        match self.queue {
            Some(queue) if kind.ends_simply_in(queue.id) && slot.gate.state().is_clean() => {
                self.end_simply(task, slot, kind, queue);
                true
            }
            _ => false,
        }
    }

    /// [`Self::end`] for a success that leaves nothing in the slot, so that one exchange both ends and frees it.
    #[inline(always)]
    fn end_simply(&mut self, task: Task, slot: &Slot, kind: Kind, queue: &ThreadQueue) {
        if kind.has(Kind::DROPS | Kind::EXTENDED) {
            self.drop_arg(task, kind, || slot.drop_arg());
            if kind.has(Kind::EXTENDED) {
                PLANNER.ending(slot, true, &mut self.orders);
                // The tasks in the queue are likely of its kind, and their nodes were written on another core.
                queue.below_newest(1).inspect(|&later| PLANNER.prefetch(later, kind.has(Kind::PLANNED)));
            }
        }
        let close = || slot.links.close_and_recycle();
        let listeners = match kind.has(Kind::GROUPED) {
            true => self.close_member(slot, queue, close),
            false => queue.count_ended(close),
        };
        if listeners.has_waiters() {
            wake_waiters(slot);
        }
        self.local.slots.put(task);
        for successor in Successors(listeners.head()) {
            self.fire(successor, listeners, None);
        }
        if !queue.is_worker() {
            queue.executor.check_activity();
        }
    }

    /// Counts a task as ended in its group too.
    #[inline(always)]
    fn close_member(&self, slot: &Slot, queue: &ThreadQueue, close: impl FnOnce() -> Listeners) -> Listeners {
        let group = slot.group().unwrap_or_default();
        let (listeners, is_watched) = queue.count_ended(
            #[inline(always)]
            || (close(), GROUPS.count_ended(group, self.local)),
        );
        if is_watched {
            GROUPS.wake(group);
        }
        listeners
    }

    #[inline(never)]
    fn conclude_recorded(&mut self, task: Task, failure: Option<Arc<Cause>>) {
        let slot = task.slot();
        if !slot.kind().has(Kind::RECORDED) && !slot.gate.state().is_poisoned() {
            return self.end(task, failure);
        }
        let mut record = slot.record();
        let Some(cold) = record.existing_cold() else {
            drop(record);
            return self.end(task, failure);
        };
        if cold.continuation.is_some() || !cold.probes.is_empty() {
            let continuation = cold.continuation.take();
            drop(record);
            return self.proceed(task, NextStep { failure, continuation });
        }
        let cause = match (cold.poison.clone().or(failure), &cold.end_condition) {
            // Its own trouble is a cycle.
            (cause, EndCondition::IgnoresPoison) => cause.filter(|cause| cause.task == task.raw()),
            (Some(cause), _) => Some(cause),
            (None, EndCondition::Completed(failure)) => failure.clone(),
            (None, EndCondition::Usual) => None,
            (None, EndCondition::Deferred | EndCondition::AwaitsHost) => {
                cold.end_condition = EndCondition::AwaitsHost;
                let planned = slot.kind().has(Kind::PLANNED);
                slot.gate.rearm(Phase::Parked, 0);
                drop(record);
                if planned {
                    PLANNER.pause(task, &mut self.orders);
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
        let queue = (kind.executor() != 0).then(|| self.local.queue(kind.executor())).flatten();
        self.drop_arg(task, kind, || observe::call(task, || slot.drop_arg()));
        observe::ended(task, cause.as_deref());
        if let Some(cause) = &cause {
            let executor = queue.as_ref().map(|queue| &queue.executor);
            let is_listed = executor.is_some_and(|it| it.failures.count_one()) && !kind.has(Kind::GROUPED);
            task.remember_failure(cause, is_listed);
            let reporter = executor.filter(|_| !kind.has(Kind::GROUPED));
            reporter.inspect(|it| it.failures.add(task, cause, is_listed, &it.activity));
        }
        if let Some(group) = slot.group() {
            GROUPS.ending(group, task, cause.as_ref());
        }
        if slot.gate.state().is_noted() {
            task.report_end();
        }
        let leftovers =
            kind.has(Kind::EXTENDED).then(|| PLANNER.ending(slot, cause.is_none(), &mut self.orders));
        let close = || slot.links.close(cause.is_none());
        let listeners = match &queue {
            Some(queue) if kind.has(Kind::GROUPED) => self.close_member(slot, queue, close),
            Some(queue) => queue.count_ended(close),
            None => close(),
        };
        if listeners.has_waiters() {
            wake_waiters(slot);
        }
        if slot.gate.settle() {
            self.free(task);
        }
        self.fire_all(listeners, kind.has(Kind::HOSTED), cause.as_ref());
        drop(leftovers);
        if let Some(queue) = queue.filter(|queue| !queue.is_worker()) {
            queue.executor.check_activity();
        }
    }

    #[inline(always)]
    fn drop_arg(&mut self, task: Task, kind: Kind, call: impl FnOnce()) {
        if kind.has(Kind::DROPS) {
            if self.orders.any {
                self.hand_out();
            }
            self.share_next();
            self.local.enter(&self.local.frame(Role::Drop(task), kind.executor()), call);
        }
    }

    /// Gives away the tasks that are ready, before the host's code gets to hold this thread up.
    #[inline(never)]
    fn hand_out(&mut self) {
        self.launch_ready();
        while self.offered_to != 0 {
            self.assign_offered();
            self.launch_ready();
        }
    }

    /// Queues the task that was kept back.
    #[inline]
    fn share_next(&mut self) {
        if let (Some(next), Some(queue)) = (self.next.take(), self.queue) {
            queue.push(next);
        }
    }

    fn assign_offered(&mut self) {
        if self.offered_to != 0
            && let Some(queue) = self.local.queue(std::mem::take(&mut self.offered_to))
        {
            self.owes_launches |= HOSTS.assign(&queue.executor, &mut self.orders);
        }
    }

    /// Has the executor's idle host workers look for tasks when the batch finishes.
    pub fn assign_to_hosts(&mut self, executor: u16) {
        if self.offered_to != executor {
            self.assign_offered();
        }
        (self.offered_to, self.orders.any) = (executor, true);
    }

    /// Frees a slot that nothing refers to any more.
    pub(super) fn free(&mut self, task: Task) {
        let slot = task.slot();
        let has_leftovers = slot.kind().has(Kind::RECORDED) || slot.gate.state().is_poisoned_or_noted();
        let mut record = has_leftovers.then(|| slot.record());
        let leftovers = record.as_mut().map(|record| record.reset());
        slot.links.recycle();
        drop(record);
        self.local.slots.put(task);
        drop(leftovers);
    }

    /// The host's workers take tasks in order of arrival, not from a stack, so they need them `oldest_first`.
    fn fire_all(&mut self, listeners: Listeners, oldest_first: bool, cause: Option<&Arc<Cause>>) {
        let mut later = SmallVec::<[_; 8]>::new();
        for successor in Successors(listeners.head()) {
            if oldest_first && !successor.1.kind().has(Kind::LISTENS) {
                later.push(successor);
            } else {
                self.fire(successor, listeners, cause);
            }
        }
        later.iter().rev().for_each(|&successor| self.fire(successor, listeners, cause));
    }

    /// Fires one of the edges of these `listeners`.
    #[inline(always)]
    fn fire(&mut self, (index, slot): (u32, &Slot), listeners: Listeners, cause: Option<&Arc<Cause>>) {
        // Read while the edge still pins the slot.
        let kind = slot.kind();
        if kind.has(Kind::LISTENS) {
            PLANNER.dependency_ended(index, listeners, cause, &mut self.orders);
        } else if let Some(cause) = cause {
            slot.poison(cause);
        }
        self.arrive(index, slot, kind);
    }

    pub(super) fn count_down(&mut self, index: u32) {
        self.arrive(index, Slot::at(index), Slot::at(index).kind());
    }

    #[inline(always)]
    fn arrive(&mut self, index: u32, slot: &Slot, kind: Kind) {
        match slot.gate.arrive() {
            Arrival::Nothing => {}
            Arrival::Last(_) if kind.flags() & (Kind::LISTENS | Kind::RELAY) == Kind::LISTENS => {}
            Arrival::Last(state) => {
                self.route(Task::new(index, state.generation()), kind, state.is_poisoned_or_noted())
            }
            Arrival::FreeSlot => self.free(Task::in_slot(index)),
        }
    }

    /// Sends a ready task to whoever runs it. It `is_marked` if its gate is poisoned or noted.
    #[inline(always)]
    pub(super) fn route(&mut self, task: Task, kind: Kind, is_marked: bool) {
        match self.queue {
            Some(queue) if !is_marked && kind.is_for_any_worker_of(queue.id) => {
                // Edges fire newest first, so the one kept is the oldest and the rest pop in order.
                if let Some(queued) = if self.keeps_next { self.next.replace(task) } else { Some(task) } {
                    queue.push(queued);
                }
            }
            Some(queue) if !is_marked && kind.without(Kind::RANKED).is_for_any_worker_of(queue.id) => {
                queue.push_ranked(task, rank(task.slot().priority(), false))
            }
            _ => self.route_special(task, kind),
        }
    }

    #[inline(never)]
    fn route_special(&mut self, task: Task, kind: Kind) {
        let slot = task.slot();
        // If the slot has moved on to another task, whatever follows fails to claim this one.
        let poisoned = slot.gate.state().is_poisoned();
        if kind.has(Kind::RELAY) {
            let target = slot.relay_target();
            let cause = poisoned.then(|| slot.record().cold().poison.take()).flatten();
            self.local.slots.put(task);
            cause.iter().for_each(|cause| Slot::at(target).poison(cause));
            self.count_down(target);
        } else if !poisoned && !kind.has(Kind::JOIN) {
            self.enqueue(task, kind, false);
        } else if slot.gate.claim(task.generation()).is_some()
            // A join has no body, but a deferred one holds its reservation like any task that has started.
            && (poisoned || !kind.has(Kind::PLANNED) || PLANNER.starting(slot, &mut self.orders))
        {
            self.orders.conclude(task);
        }
    }

    /// Queues a ready task. One that has `yielded` goes behind its equals instead of before them.
    pub fn enqueue(&mut self, task: Task, kind: Kind, yielded: bool) {
        // If the executor is gone, the task has been cancelled meanwhile.
        let Some(queue) = self.local.queue(kind.executor()) else { return };
        let rank = task.rank();
        if kind.has(Kind::HOSTED) {
            if HOSTS.offer(&queue.executor, task, (rank >> 1) as i32) {
                self.assign_to_hosts(queue.id);
            }
        } else if rank != 0 || yielded {
            queue.push_ranked(task, if yielded { rank & !1 } else { rank });
        } else {
            queue.push(task);
        }
    }
}

#[cold]
fn wake_waiters(slot: &Slot) {
    let waiters = std::mem::take(&mut slot.record().cold().waiters);
    waiters.into_iter().for_each(std::task::Waker::wake);
}
