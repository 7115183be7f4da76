//! The one way in which a thread blocks inside the library.
//!
//! Going through here gives every wait the same guarantees: a worker that blocks is replaced, a planned task
//! gives back its compute units, cycles are looked for, and a deadlock, a shutdown or a panic can interrupt it.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::batch::carry_out;
use super::hooks::Orders;
use super::idle_poll;
use super::local::Local;
use super::observe;
use super::pool::{SleepWithoutSpare, StandIn};
use super::priority::put_first;
use super::signal::{AtLimit, Awaited, Deadline, Signal};
use super::sleepers::{Listed, Sleeper, check_for_panic};
use super::thread_queue::ThreadQueue;
use crate::error::{Result, Status};
use crate::sync::{Arc, AtomicBool, Lock, Ordering::*, Parker};
use crate::sys::thread::PerThread;
use crate::task::{Kind, Task};
use crate::tuning::{PATROL_DELAY, RECHECK_PERIOD, UNREPLACED_SLEEP, WAIT_SPIN};
use crate::{HOSTS, PLANNER, STALLS};

/// Blocks until `signal` is set. False if the deadline came first.
pub fn sleep(signal: &dyn Signal, awaited: Awaited, deadline: &mut Deadline) -> Result<bool> {
    if signal.is_set() {
        Ok(true)
    } else if deadline.only_polls() {
        sleep_holding(signal, awaited, deadline)
    } else {
        paused(Local::get(), None, || sleep_holding(signal, awaited, deadline))
    }
}

/// The same, but a planned task keeps its compute units meanwhile.
pub fn sleep_holding(signal: &dyn Signal, awaited: Awaited, deadline: &mut Deadline) -> Result<bool> {
    if signal.is_set() {
        return Ok(true);
    }
    let local = Local::get();
    let limit = *deadline;
    HOSTS.launch_before_sleeping(limit);
    let start = Instant::now();
    let deadline = deadline.fix(start);
    let has_passed = |now| deadline.is_some_and(|deadline| now >= deadline);

    // A worker with tasks to hand over does that at once, and looks again if it polls for long.
    let has_work = || local.worker().is_some_and(|queue| queue.executor.has_work());
    let spin = if has_work() { Duration::ZERO } else { WAIT_SPIN };
    let mut polls = 0_u32;
    while !signal.is_set() {
        let now = Instant::now();
        if has_passed(now) {
            carry_out(STALLS.search());
            return if signal.is_set() { Ok(true) } else { check_for_panic().map(|()| false) };
        } else if now >= start + spin && (spin.is_zero() || now >= start + signal.spin() || has_work()) {
            // Asking for compute units, or hurrying what is awaited, may pair a task with a host worker.
            let must_launch = || HOSTS.must_launch(limit);
            block(local, signal, &awaited, deadline, now >= start + UNREPLACED_SLEEP, must_launch)?;
            HOSTS.launch_before_sleeping(limit);
        } else if polls % 16 == 15 {
            std::thread::yield_now();
        } else {
            deadline.is_none().then(|| signal.hasten());
            (0..4).for_each(|_| std::hint::spin_loop());
        }
        polls += 1;
    }
    Ok(true)
}

/// What becomes of a worker's place while it sleeps.
fn cover<'a>(
    queue: &'a ThreadQueue,
    signal: &dyn Signal,
    has_slept: bool,
) -> Result<(Option<StandIn<'a>>, Option<SleepWithoutSpare<'a>>)> {
    let refusal = match StandIn::reserve(queue, false) {
        Ok(stand_in) => return Ok((Some(stand_in), None)),
        Err(refusal) => refusal,
    };
    let at_limit = signal.at_limit();
    let unreplaced = match at_limit {
        AtLimit::Refuse => return Err(refusal),
        AtLimit::Exceed => return Ok((Some(StandIn::reserve(queue, true)?), None)),
        AtLimit::Sleep | AtLimit::SleepUnlessLast => SleepWithoutSpare::new(&queue.executor),
    };
    let exceeds = at_limit == AtLimit::SleepUnlessLast && has_slept && unreplaced.holds_up_work();
    Ok(if exceeds { (Some(StandIn::reserve(queue, true)?), None) } else { (None, Some(unreplaced)) })
}

/// Sleeps until woken, interrupted or out of time, or until the thread `must_launch` a task.
fn block(
    local: &Local,
    signal: &dyn Signal,
    awaited: &Awaited,
    deadline: Option<Instant>,
    has_slept: bool,
    must_launch: impl Fn() -> bool,
) -> Result<()> {
    let worker = local.worker();
    idle_poll::stop_polling();
    let (stand_in, unreplaced) =
        worker.map(|queue| cover(queue, signal, has_slept)).transpose()?.unwrap_or_default();
    let mut urgent = put_first(local, || signal.urgent_tasks());
    let _blocked = observe::blocked(local);
    let sleeper = Arc::new(Sleeper {
        awaited: awaited.clone(),
        tasks: local.held_up().collect(),
        buried_waits: local.buried_waits(),
        callbacks: local.callbacks().collect(),
        stream_job: local.running_stream_job(),
        is_timed: deadline.is_some() && !signal.is_awaited_for_good() || !signal.needs_all_members(),
        interruption: Lock::default(),
        parker: Parker::default(),
        woken: AtomicBool::new(false),
        blocked_in: worker.filter(|_| stand_in.is_some()).map(|queue| queue.executor.clone()),
    });
    if let (Some(stand_in), Some(queue)) = (&stand_in, worker) {
        urgent.retain(|task| task.slot().kind().is_for_any_worker_of(queue.id));
        stand_in.replace_worker(urgent);
    }

    let now = Instant::now();
    // Spawning in one call is too cheap to report that it has closed a cycle through a whole scheduler,
    // so such a sleeper gets up now and then and is suspected anew. So does one that tasks may queue up
    // behind in a stream, and a host worker, for which tasks may queue up with their reservations.
    let recheck = matches!(awaited, Awaited::Executor(_)) && !sleeper.tasks.is_empty()
        || sleeper.stream_job.is_some() && !matches!(awaited, Awaited::Other)
        || (sleeper.hosted_tasks().next().is_some() || !sleeper.callbacks.is_empty()) && PLANNER.is_in_use();
    let pauses = [recheck.then_some(RECHECK_PERIOD), unreplaced.as_ref().map(|_| UNREPLACED_SLEEP)];
    let deadline = deadline.into_iter().chain(pauses.into_iter().flatten().map(|pause| now + pause)).min();
    let waker = Waker::from(sleeper.clone());
    let listed = Listed::new(&sleeper);
    signal.watch(&waker);
    let mut orders = Orders::default();
    while orders.is_empty() && !sleeper.woken.load(Acquire) && !signal.is_set() && !must_launch() {
        let search = listed.next_search().map(|due| due.max(now + PATROL_DELAY));
        let now = Instant::now();
        if deadline.is_some_and(|deadline| now >= deadline) {
            break;
        } else if search.is_some_and(|due| now >= due) {
            orders = STALLS.search();
        } else {
            sleeper.parker.park_until(deadline.into_iter().chain(search).min());
        }
    }
    signal.unwatch(&waker);
    drop(listed);
    sleeper.mark_woken();
    drop((stand_in, unreplaced));
    // Ending tasks runs the host's code, which must not find this thread counted as blocked.
    carry_out(orders);
    sleeper.interrupted()
}

/// Calls `wait`. Meanwhile the innermost planned task on this thread, if any, gives back its compute units, and
/// what it waits for goes first.
#[inline(never)]
pub fn paused<T>(local: &Local, awaited: Option<Task>, wait: impl FnOnce() -> T) -> T {
    let is_planned = |task: &Task| task.slot().kind().has(Kind::PLANNED);
    let waiter = local.running().find(is_planned);
    // A plain task has nothing to give back, but what it waits for goes first all the same.
    let awaited = awaited.filter(|task| is_planned(task) && local.running().next().is_some());
    if waiter.is_none() && awaited.is_none() {
        return wait();
    }
    let mut orders = Orders::default();
    awaited.into_iter().for_each(|task| PLANNER.note_awaited(task, &mut orders));
    let waiter = waiter.filter(|&task| PLANNER.pause(task, &mut orders));
    carry_out(orders);
    let working = local.working.take();
    let result = wait();
    local.working.set(working);
    // Whoever has the units is working, so this needs no deadline and cannot be part of a cycle.
    while let Some(task) = waiter
        && sleep_holding(&Resumed(task), Awaited::Other, &mut Deadline::Never)
            .is_err_and(|refusal| refusal.status() != Status::Internal)
    {
        std::thread::sleep(PATROL_DELAY);
    }
    result
}

struct Resumed(Task);

impl Resumed {
    fn ask(&self, waker: Option<&Waker>) -> bool {
        let mut orders = Orders::default();
        let resumed = PLANNER.resume(self.0, waker, &mut orders);
        carry_out(orders);
        resumed
    }
}

impl Signal for Resumed {
    fn is_set(&self) -> bool {
        self.ask(None)
    }

    fn watch(&self, waker: &Waker) {
        self.ask(Some(waker));
    }

    fn unwatch(&self, _: &Waker) {}

    /// Whoever has the units may need a worker to give them back.
    fn at_limit(&self) -> AtLimit {
        AtLimit::Exceed
    }
}
