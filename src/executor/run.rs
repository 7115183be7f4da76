//! Running a task that has been claimed, and doing what its body has asked for.

use super::batch::{Batch, carry_out};
use super::context::{Requests, Returned, call_body};
use super::hooks::NextStep;
use super::local::Local;
use super::manual::skip_with_its_group;
use super::observe;
use super::priority::pass_on;
use super::sleepers::suspect_if_awaited;
use crate::task::{Edges, Kind, Phase, Slot, State, Task};
use crate::{GROUPS, HOSTS, PLANNER, trace};

impl Batch<'_> {
    #[inline(always)]
    pub(super) fn run(&mut self, task: Task, claimed: State) {
        self.run_in(task.slot(), task, claimed);
    }

    /// The same for a caller that has found the slot already.
    #[inline(always)]
    pub(super) fn run_in(&mut self, slot: &Slot, task: Task, claimed: State) {
        let returned = if claimed.is_poisoned() {
            Returned(0, None)
        } else if !slot.kind().has(Kind::PLANNED | Kind::TRACED | Kind::GROUPED)
            || !slot.kind().has(Kind::PLANNED | Kind::TRACED) && !is_cancelled(slot)
        {
            call_body(self.local, task, slot)
        } else if let Some(returned) = self.start_and_call(task, slot) {
            returned
        } else {
            return;
        };
        if returned.0 != 0 || returned.1.is_some() || !self.end_if_simple(task, slot) {
            self.follow(task, returned);
        }
    }

    /// None if the planner does not let the task start.
    #[inline(never)]
    fn start_and_call(&mut self, task: Task, slot: &Slot) -> Option<Returned> {
        let (local, kind) = (self.local, slot.kind());
        if is_cancelled(slot) {
            skip_with_its_group(task);
            return Some(Returned(0, None));
        }
        let outer = local.working.get();
        if kind.has(Kind::PLANNED) {
            PLANNER.starting(slot, &mut self.orders).then_some(())?;
            if !self.orders.is_empty() {
                // In a batch of their own, so that nothing is held back behind the body.
                carry_out(std::mem::take(&mut self.orders));
            }
            local.working.set(Some(task));
        }
        let returned =
            if kind.has(Kind::TRACED) { call_traced(local, task) } else { call_body(local, task, slot) };
        local.working.set(outer);
        Some(returned)
    }

    /// A body has returned.
    #[inline(never)]
    pub fn follow(&mut self, task: Task, Returned(code, requests): Returned) {
        if code == 0 && requests.is_none() && !task.slot().kind().has(Kind::LINGERS) {
            return self.conclude(task, None);
        }
        let Requests { continuation, next_body, reason, mut payload, .. } =
            requests.map(|boxed| boxed.unpack(self.local)).unwrap_or_default();
        let failure = (code != 0).then(|| task.failure(code, reason.as_deref(), payload.take()));
        drop(payload);
        task.slot().set_body(next_body.or(task.slot().body()));
        self.proceed(task, NextStep { failure, continuation });
    }

    /// Leaves it to the planner to say when a task that has been run may conclude.
    fn linger(&mut self, task: Task, NextStep { failure, continuation }: NextStep) {
        let slot = task.slot();
        slot.set_kind(slot.kind().without(Kind::LINGERS));
        failure.iter().for_each(|cause| slot.poison(cause));
        let awaits_host = slot.kind().has(Kind::RECORDED) && slot.record().awaits_host();
        let done = continuation.is_none() && !awaits_host && !slot.gate.state().is_poisoned();
        if continuation.is_some() {
            slot.add_flags(Kind::RECORDED);
            slot.record().cold().continuation = continuation;
        }
        PLANNER.returned(task, done, &mut self.orders);
    }

    /// A claimed task has been run. Continues or concludes it, now or when it has stopped lingering.
    pub fn proceed(&mut self, task: Task, mut next_step: NextStep) {
        let slot = task.slot();
        if slot.kind().has(Kind::LINGERS) {
            return self.linger(task, next_step);
        }
        let has_probes = || slot.record().existing_cold().is_some_and(|cold| !cold.probes.is_empty());
        if slot.kind().has(Kind::RECORDED) && has_probes() {
            let Some(answered) = HOSTS.poll(task, next_step) else { return };
            next_step = answered;
        }
        match next_step {
            NextStep { failure: None, continuation: Some(after) } if !slot.gate.state().is_poisoned() => {
                self.continue_after(task, &after)
            }
            NextStep { failure, .. } => self.conclude(task, failure),
        }
    }

    /// Makes a claimed task wait for `dependencies`, and then run again.
    fn continue_after(&mut self, task: Task, dependencies: &[u64]) {
        let slot = task.slot();
        let edges = match Edges::new(dependencies, slot.gate.state().count() == 0, &self.local.slots) {
            Ok(edges) => edges,
            Err(refusal) => return self.conclude(task, Some(task.failure_from(&refusal))),
        };
        slot.add_flags(Kind::RECORDED);
        let (group, priority) = (slot.group(), task.priority());
        let (kind, mut record) = (slot.kind(), slot.record());
        record.instance = record.instance.wrapping_add(1);
        drop(record);
        if kind.has(Kind::PLANNED) {
            PLANNER.continuing(task, &edges, dependencies, &mut self.orders);
        }
        if !kind.has(Kind::LISTENS) {
            slot.gate.rearm(Phase::Waiting, edges.gate_count());
            match edges.gate_count() {
                0 => self.enqueue(task, kind, true),
                _ => edges.link((task, slot, kind), dependencies, |_| (), |index| self.count_down(index)),
            }
        }
        if edges.len() > 0 {
            suspect_if_awaited(task);
            if priority != 0 {
                pass_on(self.local, priority, dependencies);
            }
        }
        group.inspect(|&group| GROUPS.waiting(group, task));
    }
}

#[inline(always)]
fn is_cancelled(slot: &Slot) -> bool {
    slot.group().is_some_and(|group| GROUPS.is_cancelled(group))
}

#[inline(never)]
fn call_traced(local: &Local, task: Task) -> Returned {
    trace::run(task.raw(), || task.name(), || observe::call(task, || call_body(local, task, task.slot())))
}
