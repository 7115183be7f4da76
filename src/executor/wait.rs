//! Waiting for one task, or for all of an executor's.

use std::task::Waker;

use super::help::Helper;
use super::idle_poll;
use super::instance::Executor;
use super::local::Local;
use super::observe;
use super::offer::{is_offered, run_if_offered};
use super::signal::{AtLimit, Awaited, Deadline, Signal};
use super::sleep::{paused, sleep, sleep_holding};
use super::sleepers::sleepers;
use crate::error::{Error, Result, Status, ensure};
use crate::sync::Ordering::Relaxed;
use crate::sys::thread::PerThread;
use crate::task::{Kind, Phase, Task, sanitizer};
use crate::tsan::Key;
use crate::tuning::{FRUITLESS_LOOKS, PATROL_DELAY};
use crate::{PLANNER, STALLS};

/// The error of a wait that ran out of time. Its message takes a pass over all tasks, and most polls
/// never read it, so it is worked out on demand.
pub fn timed_out(awaited: Awaited) -> Error {
    Error::deferred(Status::Timeout, move || STALLS.explain(&awaited))
}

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
    while matches!(deadline, Deadline::Never)
        && task.is_ready()
        && let Some(helper) = Helper::new(local)
        && helper.run_ready(task)
    {}
    if task.is_unfinished() { wait_paused(local, task, awaited(), deadline) } else { Ok(()) }
}

/// Being awaited may win a planned task its reservation, and then it can run here after all.
#[inline(never)]
fn wait_paused(local: &Local, task: Task, awaited: Awaited, deadline: &mut Deadline) -> Result<()> {
    if deadline.only_polls() {
        return block_on(local, task, awaited, deadline);
    }
    paused(local, Some(task), || {
        if *deadline == Deadline::Never {
            run_if_offered(local, task);
        }
        if let Some(helper) = Helper::new(local).filter(|_| *deadline == Deadline::Never) {
            helper.run_with_ancestors(task, false, &mut { FRUITLESS_LOOKS });
        }
        if task.is_unfinished() { block_on(local, task, awaited, deadline) } else { Ok(()) }
    })
}

#[inline(never)]
fn block_on(local: &Local, task: Task, awaited: Awaited, deadline: &mut Deadline) -> Result<()> {
    ensure!(local.current() != Some(task), Deadlock, "{task} cannot wait for itself");
    ask_for_a_look(local, task.slot().kind().executor(), *deadline);
    let ended = sleep_holding(&Ended { task, is_unavoidable: false }, awaited.clone(), deadline)?;
    if ended { Ok(()) } else { Err(timed_out(awaited)) }
}

/// Searchers stay away from a submitter's queue while it may be adding to it. One that waits is not.
fn ask_for_a_look(local: &Local, executor: u16, deadline: Deadline) {
    if !deadline.only_polls()
        && let Some(queue) =
            local.usual_queue(executor).filter(|queue| !queue.is_worker() && !queue.lane.is_empty())
    {
        queue.executor.submitter_waits.store(true, Relaxed);
    }
}

/// Waits for a task when the caller has no way to report a lack of threads. Only a cycle or a shutdown ends it early.
pub fn wait_unavoidably(task: Task) -> Result<()> {
    let mut outcome = wait_until_ended(task, || Awaited::Task(task), &mut Deadline::Never);
    while outcome.as_ref().is_err_and(|refusal| refusal.status() == Status::OutOfResources) {
        std::thread::sleep(PATROL_DELAY);
        let (ended, awaited) = (Ended { task, is_unavoidable: true }, Awaited::Task(task));
        outcome = paused(Local::get(), Some(task), || sleep_holding(&ended, awaited, &mut Deadline::Never))
            .map(drop);
    }
    outcome
}

struct Ended {
    task: Task,
    is_unavoidable: bool,
}

impl Signal for Ended {
    fn is_set(&self) -> bool {
        !self.task.is_unfinished()
    }

    fn watch(&self, waker: &Waker) {
        // The finisher takes the same lock after it has seen the mark, so it finds the waker.
        let slot = self.task.slot();
        let mut record = slot.record();
        if slot.links.mark_waited(self.task.generation()) {
            record.cold().waiters.push(waker.clone());
        }
    }

    fn unwatch(&self, waker: &Waker) {
        self.task.slot().record().cold().waiters.retain(|other| other.data() != waker.data());
    }

    /// Ending any other task could end its dependents too, and so call the host's code on top of this wait.
    fn hasten(&self) {
        if let Some(queue) = Local::get().worker().filter(|_| is_offered(self.task)) {
            idle_poll::poll(&queue.executor, Some(self.task));
        }
    }

    fn urgent_tasks(&self) -> Vec<Task> {
        vec![self.task]
    }

    fn at_limit(&self) -> AtLimit {
        let sleeper = || sleepers().into_iter().find(|sleeper| sleeper.tasks.contains(&self.task));
        match self.task.phase() {
            _ if self.is_unavoidable => AtLimit::Exceed,
            Some(Phase::Created | Phase::Parked | Phase::Waiting) => AtLimit::Refuse,
            // Like a body, it is the host's code and needs a worker.
            _ if PLANNER.awaits_callback(self.task) => AtLimit::Refuse,
            _ => match sleeper() {
                Some(sleeper) if !matches!(sleeper.awaited, Awaited::Work(_)) => AtLimit::Refuse,
                None if !self.task.slot().kind().has(Kind::PLANNED | Kind::RECORDED | Kind::HOSTED) => {
                    AtLimit::Sleep
                }
                // It takes a job to notice the end of work elsewhere, and a host's task may be in a wait unseen.
                _ => AtLimit::SleepUnlessLast,
            },
        }
    }
}

impl Executor {
    /// Waits until every spawned task has ended, and reports the failures since the last report.
    pub fn wait(&self, mut deadline: Deadline) -> Result<()> {
        self.refuse_from_inside("wait for")?;
        let id = self.id;
        ask_for_a_look(Local::get(), id, deadline);
        if !sleep(&AllEnded { executor: self, stopped: false }, Awaited::Executor(id), &mut deadline)? {
            return Err(timed_out(Awaited::Executor(id)));
        }
        sanitizer::executor_key(id).acquire();
        self.failures.report()
    }

    /// Whether the executor stopped, and its stop callback returned, before the deadline.
    pub fn wait_until_stopped(&self, mut deadline: Deadline) -> Result<bool> {
        sleep(&AllEnded { executor: self, stopped: true }, Awaited::Executor(self.id), &mut deadline)
            .inspect(|_| Key::EVERYTHING.acquire())
    }

    pub fn refuse_from_inside(&self, action: &str) -> Result<()> {
        ensure!(
            !Local::get().is_inside(self.id),
            InvalidState,
            "cannot {action} a scheduler from one of its own tasks or callbacks, which it would wait for"
        );
        Ok(())
    }
}

/// No task is unfinished; with `stopped`, none ever will be again.
struct AllEnded<'a> {
    executor: &'a Executor,
    stopped: bool,
}

impl Signal for AllEnded<'_> {
    fn is_awaited_for_good(&self) -> bool {
        self.stopped
    }

    fn is_set(&self) -> bool {
        if self.stopped { self.executor.activity.is_over() } else { self.executor.unfinished() == 0 }
    }

    fn watch(&self, waker: &Waker) {
        self.executor.activity.watch(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.executor.activity.unwatch(waker);
    }
}
