//! Tasks that stand for work elsewhere whose end nothing signals, such as an MPI request.
//!
//! Such a task stays claimed until its [probes](Probe) have all answered, so it cannot be cancelled while that
//! work may use its memory. It holds no thread. One worker at a time makes a *round* of all probes: a busy one
//! between two tasks, when a round is due, and otherwise the one that runs the *poller*. That is a job which
//! exists only while something is pending, and steps aside for any other task.

use std::task::Poll;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use crate::PLANNER;
use crate::error::{Cause, Error, Result, Status};
use crate::executor::{Batch, Executor, Local, NextStep, Orders, Role, ThreadQueue, carry_out, observe};
use crate::sync::{Arc, AtomicBool, Lock, Ordering::Relaxed};
use crate::sys::thread::PerThread;
use crate::task::{Kind, Probe, Task};
use crate::tuning::{POLL_GRACE, POLL_PERIOD, POLL_REST, POLL_SPIN};

#[derive(Default)]
struct Polls {
    closing: AtomicBool,
    pending: CachePadded<Lock<Pending>>,
    /// Only ever tried, so a probe that calls back in cannot meet it.
    round: CachePadded<Lock<Round>>,
}

#[derive(Default)]
struct Pending {
    /// They join the next round.
    arrivals: Vec<Polled>,
    count: usize,
    has_poller: bool,
}

#[derive(Default)]
struct Round {
    tasks: Vec<Polled>,
    /// When a busy worker should make the next one.
    due: Option<Instant>,
}

struct Polled {
    task: Task,
    probes: Vec<Probe>,
    next_step: NextStep,
}

type Answered = SmallVec<[Polled; 1]>;

impl Polled {
    /// Calls the probes that have not answered. True if none is left.
    fn advance(&mut self, local: &Local, give_up: bool) -> bool {
        let Self { task, probes, next_step: NextStep { failure, .. } } = self;
        local.enter(&local.frame(Role::Callback, task.slot().kind().executor()), || {
            probes.retain_mut(|probe| {
                let Poll::Ready(outcome) = observe::call(*task, || probe(give_up)) else { return true };
                if let Err(error) = outcome {
                    failure.get_or_insert_with(|| cause(*task, &error));
                }
                false
            });
        });
        probes.is_empty()
    }
}

fn cause(task: Task, error: &Error) -> Arc<Cause> {
    match error.status() {
        Status::Cancelled => {
            Arc::new(task.cause(Status::Cancelled, 0, format!("{task} was cancelled: {}", error.message())))
        }
        _ => task.failure_from(error),
    }
}

/// Has the probes give up once nothing else is left to do. The executor is being destroyed.
pub fn close_polls(executor: &Executor) {
    polls(executor).closing.store(true, Relaxed);
}

fn polls(executor: &Executor) -> &Polls {
    executor.polls.get()
}

/// Calls a claimed task's probes. Gives `next_step` back if all answer, and otherwise keeps the task until they have.
#[cold]
pub(super) fn poll(task: Task, next_step: NextStep) -> Option<NextStep> {
    let probes = std::mem::take(&mut task.slot().record().cold().probes);
    let mut polled = Polled { task, probes, next_step };
    if polled.advance(Local::get(), false) {
        return Some(polled.next_step);
    }
    let mut orders = Orders::default();
    if task.slot().kind().has(Kind::PLANNED) {
        PLANNER.pause(task, &mut orders);
    }
    carry_out(orders);
    Executor::of_task(task).expect("an unfinished task keeps its executor").register(polled);
    None
}

impl Executor {
    /// Starts a task that runs until `probe` has answered. `accepted` gets its handle before the first call.
    pub fn spawn_poll(&self, name: &str, probe: Probe, accepted: impl FnOnce(Task)) -> Result<()> {
        let task = std::mem::ManuallyDrop::new(self.promise(name)?).task();
        let slot = task.slot();
        slot.set_kind(observe::spawned(task, slot.kind(), false, name.as_bytes(), &[]));
        accepted(task);
        slot.record().cold().probes.push(probe);
        let local = Local::get();
        let mut batch = Batch::new(local, local.worker());
        batch.proceed(task, NextStep::default());
        batch.finish();
        Ok(())
    }

    fn register(self: &Arc<Self>, polled: Polled) {
        let mut pending = polls(self).pending.lock();
        pending.arrivals.push(polled);
        pending.count += 1;
        self.has_polls.store(true, Relaxed);
        if std::mem::replace(&mut pending.has_poller, true) {
            return;
        }
        drop(pending);
        if !self.start_poller() {
            // With no slot or no thread for the job, it falls to the caller.
            while self.run_poller().is_pending() {
                std::thread::yield_now();
            }
        }
    }

    fn start_poller(self: &Arc<Self>) -> bool {
        let executor = self.clone();
        self.spawn_polled_job("polling", &[], move || executor.run_poller().map(Ok)).is_ok()
    }

    /// Ends the caller's poller, and starts another if more is pending than the `answered`. False if it cannot.
    fn replace_poller(self: &Arc<Self>, answered: usize) -> bool {
        let mut pending = polls(self).pending.lock();
        let is_needed = pending.count > answered;
        pending.has_poller = is_needed;
        drop(pending);
        !is_needed || self.start_poller()
    }

    /// Makes rounds until some probe answers, nothing is pending, or the worker has something else to do.
    fn run_poller(self: &Arc<Self>) -> Poll<()> {
        let start = Instant::now();
        let mut alone_since = start;
        loop {
            let now = Instant::now();
            if !polls(self).closing.load(Relaxed) || self.idle.num_busy() > 1 {
                alone_since = now;
            }
            if let Some(mut round) = polls(self).round.try_lock() {
                let answered = self.make_round(&mut round, now - alone_since >= POLL_GRACE);
                round.due = Some(now + POLL_PERIOD);
                drop(round);
                // Ending a task calls the host's code, which may wait for one that is still pending.
                let is_relieved = !answered.is_empty() && self.replace_poller(answered.len());
                self.move_on(answered);
                if is_relieved {
                    return Poll::Ready(());
                }
            }
            if !self.has_polls.load(Relaxed) {
                let mut pending = polls(self).pending.lock();
                if pending.count == 0 {
                    pending.has_poller = false;
                    return Poll::Ready(());
                }
            }
            if self.has_work() || self.idle.has_surplus() {
                self.run_low_priority_task();
                return Poll::Pending;
            }
            if now - start >= POLL_SPIN {
                std::thread::yield_now();
            }
        }
    }

    /// A job that yields still goes before tasks of negative priority, and the probes may be waiting for one.
    fn run_low_priority_task(&self) {
        if let Some(queue) = Local::get().worker().filter(|queue| queue.id == self.id())
            && let Some(task) = self.pop_if_only_ranked()
        {
            queue.push_quietly(task);
        }
    }

    /// For a busy worker, which has kept back `next` to run it. Returns that, unless it has been queued.
    #[cold]
    pub(super) fn poll_between_tasks(&self, queue: &ThreadQueue, next: Option<Task>) -> Option<Task> {
        let start = Instant::now();
        let Some(mut round) = polls(self).round.try_lock().filter(|round| round.due <= Some(start)) else {
            return next;
        };
        let answered = self.make_round(&mut round, false);
        round.due = Some(start + POLL_PERIOD.max(start.elapsed() * POLL_REST));
        drop(round);
        if answered.is_empty() {
            return next;
        }
        // Ending a task calls the host's code, which may wait for that one.
        next.into_iter().for_each(|next| queue.push(next));
        self.move_on(answered);
        None
    }

    fn make_round(&self, round: &mut Round, give_up: bool) -> Answered {
        round.tasks.append(&mut polls(self).pending.lock().arrivals);
        let local = Local::get();
        round.tasks.extract_if(.., |polled| polled.advance(local, give_up)).collect()
    }

    /// Hold no lock.
    fn move_on(&self, answered: Answered) {
        if answered.is_empty() {
            return;
        }
        let mut pending = polls(self).pending.lock();
        pending.count -= answered.len();
        self.has_polls.store(pending.count > 0, Relaxed);
        drop(pending);
        let local = Local::get();
        let mut batch = Batch::new(local, local.worker());
        for Polled { task, next_step, .. } in answered {
            batch.proceed(task, next_step);
        }
        batch.finish();
    }
}
