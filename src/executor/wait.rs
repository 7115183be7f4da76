//! Waiting for one task.
//!
//! A waiting body runs the task that it waits for on its own stack if it can. It never runs any other:
//! that one might wait for the body buried under it, or keep it long after its own wait was over.

use std::task::Waker;

use super::batch::Batch;
use super::local::{Local, Role};
use super::sleep::{Awaited, Deadline, Signal, sleep_holding};
use super::{observe, plan, stall};
use crate::error::{Result, ensure};
use crate::sys::thread::PerThread;
use crate::task::{Kind, Seen, Task};

/// Waits for a task and gives its outcome.
#[inline(always)]
pub fn wait(task: Task, mut deadline: Deadline) -> Result<()> {
    if crate::trace::is_on() {
        return wait_observed(task, deadline);
    }
    wait_until_ended(task, || Awaited::Task(task), &mut deadline)?;
    task.outcome().unwrap_or(Ok(()))
}

#[cold]
#[inline(never)]
fn wait_observed(task: Task, mut deadline: Deadline) -> Result<()> {
    let _library = crate::tsan::enter();
    wait_until_ended(task, || Awaited::Task(task), &mut deadline)?;
    observe::awaited(task);
    task.outcome().unwrap_or(Ok(()))
}

/// Waits for a task, as part of a wait for `awaited`. Success means only that the task has ended.
#[inline(always)]
pub fn wait_until_ended(
    task: Task,
    awaited: impl FnOnce() -> Awaited,
    deadline: &mut Deadline,
) -> Result<()> {
    let local = Local::get();
    if local.working.get().is_some() && task.is_unfinished() && !deadline.only_polls() {
        return wait_paused(local, task, awaited(), deadline);
    }
    // A body cannot be stopped when a timeout expires, so only waits without one run any.
    while matches!(deadline, Deadline::Never) && task.is_ready() && run_inline(local, task) {}
    if !task.is_unfinished() {
        Ok(())
    } else if task.slot().kind().has(Kind::PLANNED) && !deadline.only_polls() {
        // Being awaited may win it its reservation, and then it can run here after all.
        wait_paused(local, task, awaited(), deadline)
    } else {
        block_on(local, task, awaited(), deadline)
    }
}

#[cold]
fn wait_paused(local: &Local, task: Task, awaited: Awaited, deadline: &mut Deadline) -> Result<()> {
    plan::paused(local, Some(task), || {
        while *deadline == Deadline::Never && task.is_ready() && run_inline(local, task) {}
        if task.is_unfinished() { block_on(local, task, awaited, deadline) } else { Ok(()) }
    })
}

#[inline(always)]
fn run_inline(local: &Local, task: Task) -> bool {
    let slot = task.slot();
    let kind = slot.kind();
    let Some(frame) = local.frames().next() else { return false };
    if !matches!(frame.role, Role::Body(_))
        || frame.executor != kind.executor()
        || !local.has_stack_to_spare()
    {
        return false;
    }
    let seat = local.worker().filter(|seat| seat.id == frame.executor);
    if kind.has(Kind::HOSTED) && (seat.is_some() || !is_only_a_body(task)) {
        return false;
    }
    let on_top = seat.filter(|seat| seat.has_on_top(task));
    let claimed = match on_top {
        Some(seat) => seat.claim_top(task),
        None if seat.is_some() || kind.has(Kind::HOSTED) => slot.gate.claim(task.generation()),
        None => None,
    };
    let Some(claimed) = claimed else { return false };
    let mut batch = Batch::new(local, seat);
    batch.run(task, claimed);
    batch.finish();
    if let (Some(seat), None) = (seat, on_top) {
        seat.trim();
    }
    // A task that has yielded wants others to run first.
    !task.is_ready()
}

/// Whether a host worker would do nothing with the task but call its body.
#[cold]
fn is_only_a_body(task: Task) -> bool {
    task.record().is_some_and(|record| record.host.is_null())
}

#[inline(never)]
fn block_on(local: &Local, task: Task, awaited: Awaited, deadline: &mut Deadline) -> Result<()> {
    ensure!(local.current() != Some(task), Deadlock, "{task} cannot wait for itself");
    let polls = deadline.only_polls();
    let mut sleep = || sleep_holding(&Ended(task), awaited.clone(), deadline);
    let ended = if polls { sleep() } else { plan::paused(local, Some(task), sleep) }?;
    if ended { Ok(()) } else { Err(stall::timed_out(awaited)) }
}

struct Ended(Task);

impl Signal for Ended {
    fn is_set(&self) -> bool {
        !self.0.is_unfinished()
    }

    fn watch(&self, waker: &Waker) {
        // The finisher takes the same lock after it has seen the mark, so it finds the waker.
        let slot = self.0.slot();
        let mut record = slot.record();
        if slot.links.mark_waited(self.0.generation()) == Seen::Unfinished {
            record.waiters.push(waker.clone());
        }
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.slot().record().waiters.retain(|other| other.data() != waker.data());
    }
}
