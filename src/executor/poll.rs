//! Tasks that stand for work elsewhere whose end nothing signals, such as an MPI request.
//!
//! Such a task stays claimed until its [probes](Probe) have all answered, so it cannot be cancelled while that
//! work may use its memory. It holds no thread. One worker at a time makes a *round* of all probes: a busy one
//! between two tasks, when a round is due, and otherwise the one that runs the *vigil*. That is a job which
//! exists only while something is pending, and steps aside for any other task.

use std::task::Poll;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::batch::Batch;
use super::local::{Local, Role};
use super::plan::planner;
use super::queue::Seat;
use super::{Context, Executor, observe};
use crate::error::{Cause, Error, Result, Status};
use crate::sync::{Arc, AtomicBool, Lock, Ordering::Relaxed};
use crate::sys::thread::PerThread;
use crate::task::{Edges, Kind, Probe, Task};
use crate::tuning::{POLL_GRACE, POLL_PERIOD, POLL_REST, POLL_SPIN};

#[derive(Default)]
pub struct Polls {
    /// Whether `census.pending` is above 0. Workers read it after every task.
    any: AtomicBool,
    closing: AtomicBool,
    census: CachePadded<Lock<Census>>,
    /// Only ever tried, so a probe that calls back in cannot meet it.
    round: CachePadded<Lock<Round>>,
}

#[derive(Default)]
struct Census {
    /// They join the next round.
    arrivals: Vec<Polled>,
    pending: usize,
    has_vigil: bool,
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
    failure: Option<Arc<Cause>>,
    continuation: Option<Edges>,
}

type Answered = SmallVec<[Polled; 1]>;

impl Polled {
    /// Calls the probes that have not answered. True if none is left.
    fn advance(&mut self, local: &Local, give_up: bool) -> bool {
        let Self { task, probes, failure, .. } = self;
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

impl Polls {
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// The executor is being destroyed.
    pub fn close(&self) {
        self.closing.store(true, Relaxed);
    }
}

impl Context {
    /// Once the body has returned, the task goes no further until `probe` has answered.
    pub fn poll(&self, probe: Probe) {
        let slot = self.task().slot();
        slot.set_kind(slot.kind().with(Kind::RECORDED));
        slot.record().probes.push(probe);
    }
}

impl Batch<'_> {
    /// Stands in for [`Batch::proceed`] until the task's probes have answered.
    #[cold]
    pub(super) fn poll(&mut self, task: Task, failure: Option<Arc<Cause>>, continuation: Option<Edges>) {
        let probes = std::mem::take(&mut task.slot().record().probes);
        let mut polled = Polled { task, probes, failure, continuation };
        if polled.advance(self.local, false) {
            return self.proceed(task, polled.failure, polled.continuation);
        }
        let kind = task.slot().kind();
        if kind.has(Kind::PLANNED) {
            self.obey(&planner().pause(task, None).1);
        }
        self.local
            .seat(kind.executor())
            .expect("an unfinished task keeps its executor")
            .executor
            .enlist(polled);
    }
}

impl Executor {
    /// Starts a task that runs until `probe` has answered. `accepted` gets its handle before the first call.
    pub fn spawn_poll(&self, name: &str, probe: Probe, accepted: impl FnOnce(Task)) -> Result<()> {
        let task = std::mem::ManuallyDrop::new(self.promise(name)?).task();
        let slot = task.slot();
        slot.set_kind(observe::spawned(task, slot.kind(), false, name.as_bytes(), &[]));
        accepted(task);
        slot.record().probes.push(probe);
        let local = Local::get();
        let mut batch = Batch::new(local, local.worker());
        batch.poll(task, None, None);
        batch.finish();
        Ok(())
    }

    fn enlist(self: &Arc<Self>, polled: Polled) {
        let mut census = self.polls.census.lock();
        census.arrivals.push(polled);
        census.pending += 1;
        self.polls.any.store(true, Relaxed);
        if std::mem::replace(&mut census.has_vigil, true) {
            return;
        }
        drop(census);
        if !self.start_vigil() {
            // With no slot or no thread for the job, it falls to the caller.
            while self.keep_vigil().is_pending() {
                std::thread::yield_now();
            }
        }
    }

    fn start_vigil(self: &Arc<Self>) -> bool {
        let executor = self.clone();
        self.spawn_polled_job("polling", &[], move || executor.keep_vigil().map(Ok)).is_ok()
    }

    /// Ends the caller's vigil, and starts another if more is pending than the `answered`. False if it cannot.
    fn hand_over_vigil(self: &Arc<Self>, answered: usize) -> bool {
        let mut census = self.polls.census.lock();
        let is_needed = census.pending > answered;
        census.has_vigil = is_needed;
        drop(census);
        !is_needed || self.start_vigil()
    }

    /// Makes rounds until some probe answers, nothing is pending, or the worker has something else to do.
    fn keep_vigil(self: &Arc<Self>) -> Poll<()> {
        let start = Instant::now();
        let mut alone_since = start;
        loop {
            let now = Instant::now();
            if !self.polls.closing.load(Relaxed) || self.idle.num_busy() > 1 {
                alone_since = now;
            }
            if let Some(mut round) = self.polls.round.try_lock() {
                let answered = self.make_round(&mut round, now - alone_since >= POLL_GRACE);
                round.due = Some(now + POLL_PERIOD);
                drop(round);
                // Ending a task calls the host's code, which may wait for one that is still pending.
                let is_relieved = !answered.is_empty() && self.hand_over_vigil(answered.len());
                self.move_on(answered);
                if is_relieved {
                    return Poll::Ready(());
                }
            }
            if !self.polls.any() {
                let mut census = self.polls.census.lock();
                if census.pending == 0 {
                    census.has_vigil = false;
                    return Poll::Ready(());
                }
            }
            if self.has_work() || self.idle.has_surplus() {
                self.favour_the_lowly();
                return Poll::Pending;
            }
            if now - start >= POLL_SPIN {
                std::thread::yield_now();
            }
        }
    }

    /// A job that yields still goes before tasks of negative priority, and the probes may be waiting for one.
    fn favour_the_lowly(&self) {
        if let Some(seat) = Local::get().worker().filter(|seat| seat.id == self.id)
            && !self.ranked.is_empty()
            && self.orphans.is_empty()
            && !self.lanes.any_queued()
            && let Some(task) = self.ranked.pop(i32::MIN)
        {
            seat.push_quietly(task);
        }
    }

    /// For a busy worker, which has kept back `next` to run it. Returns that, unless it has been queued.
    #[cold]
    pub(super) fn poll_between_tasks(&self, seat: &Seat, next: Option<Task>) -> Option<Task> {
        let start = Instant::now();
        let Some(mut round) = self.polls.round.try_lock().filter(|round| round.due <= Some(start)) else {
            return next;
        };
        let answered = self.make_round(&mut round, false);
        round.due = Some(start + POLL_PERIOD.max(start.elapsed() * POLL_REST));
        drop(round);
        if answered.is_empty() {
            return next;
        }
        // Ending a task calls the host's code, which may wait for that one.
        next.into_iter().for_each(|next| seat.push(next));
        self.move_on(answered);
        None
    }

    fn make_round(&self, round: &mut Round, give_up: bool) -> Answered {
        round.tasks.append(&mut self.polls.census.lock().arrivals);
        let local = Local::get();
        round.tasks.extract_if(.., |polled| polled.advance(local, give_up)).collect()
    }

    /// Hold no lock.
    fn move_on(&self, answered: Answered) {
        if answered.is_empty() {
            return;
        }
        let mut census = self.polls.census.lock();
        census.pending -= answered.len();
        self.polls.any.store(census.pending > 0, Relaxed);
        drop(census);
        let local = Local::get();
        let mut batch = Batch::new(local, local.worker());
        for Polled { task, failure, continuation, .. } in answered {
            batch.proceed(task, failure, continuation);
        }
        batch.finish();
    }
}
