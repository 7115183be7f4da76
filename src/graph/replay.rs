//! The body of a run: spawning a plan's parts, round after round, and waiting for them.
//!
//! It waits instead of continuing, so the run cannot be cancelled, and let go of its arrays, while a part uses them.

use std::ffi::c_void;
use std::ops::Range;

use smallvec::SmallVec;

use super::captured::{Refusal, Source};
use super::host::{Failure, outlast};
use super::plan::{Part, Plan, Work};
use super::recorded::Repeat;
use crate::array::{Access, AccessRef, AccessRole, Array, AsAccess, Mode, Uses};
use crate::error::{Cause, Error, Result, Status};
use crate::executor::{Context, Executor, Slice, Spawn, bytes_of, offer};
use crate::place;
use crate::sync::{Arc, AtomicBool, AtomicU64, Lock, Ordering::*};
use crate::task::{Body, Task};
use crate::tsan;
use crate::tuning::GRAPH_PARTS_AHEAD;

/// An access of a part, for which its run has a place in the array's order.
#[repr(transparent)]
struct DataAccess(Access);

impl AsAccess for DataAccess {
    const ROLE: AccessRole = AccessRole::DataOnly;

    fn get(&self) -> AccessRef<'_> {
        self.0.get()
    }
}

fn for_data(accesses: &[Access]) -> &[DataAccess] {
    // SAFETY: the two types have one layout.
    unsafe { std::slice::from_raw_parts(accesses.as_ptr().cast(), accesses.len()) }
}

/// What the replays of one run share, nested ones included.
pub struct Run {
    pub executor: Arc<Executor>,
    /// Among its graph's, from 1.
    pub number: u64,
    /// The graph's runs up to this number are cancelled.
    pub cancelled: Arc<AtomicU64>,
    /// Of the graph and those nested in it, when the run was spawned.
    pub refreshes: u64,
    /// The raw handle of its task.
    pub task: AtomicU64,
}

/// The rounds of one plan.
pub struct Replay {
    pub run: Arc<Run>,
    pub plan: Arc<Plan>,
    pub repeat: Repeat,
    /// The replay that it is nested in, and the round of that.
    pub outer: Option<(Arc<Replay>, u64)>,
    pub rounds_done: AtomicU64,
    /// The byte that ends it has been seen to be set.
    pub is_stopped: AtomicBool,
}

/// The argument of a part's task.
#[derive(Clone, Copy)]
struct PartArgument {
    /// It is in an `Arc`, and waits for the task.
    replay: *const Replay,
    part: usize,
    /// The first round, from 0, and how many the task may do.
    round: u64,
    rounds: u64,
    /// How many a nested run had done when it made way for other tasks.
    inner_rounds: u64,
}

type Outcome<T = ()> = std::result::Result<T, Arc<Cause>>;

impl Run {
    fn task(&self) -> Task {
        Task::from_raw(self.task.load(Relaxed))
    }

    fn is_cancelled(&self) -> bool {
        self.number <= self.cancelled.load(Relaxed)
    }
}

impl Replay {
    pub fn new(run: Arc<Run>, plan: Arc<Plan>, repeat: Repeat, outer: Option<(Arc<Self>, u64)>) -> Arc<Self> {
        Arc::new(Self {
            run,
            plan,
            repeat,
            outer,
            rounds_done: AtomicU64::new(0),
            is_stopped: AtomicBool::new(false),
        })
    }

    /// The body of a run's task, whose argument is from `Arc::into_raw`.
    pub unsafe extern "C" fn run(replay: *mut c_void, context: *mut c_void) -> i32 {
        let _library = tsan::enter();
        // SAFETY: the task holds a reference, and every body gets a context.
        let (replay, context) = unsafe { (Self::clone_from_raw(replay.cast()), &*context.cast::<Context>()) };
        replay.run.task.store(context.task().raw(), Relaxed);
        loop {
            match replay.advance() {
                Ok(false) if context.continue_after(None, &[]).is_err() => continue,
                Err(cause) => context.task().slot().poison(&cause),
                Ok(_) => {}
            }
            return 0;
        }
    }

    /// The drop function of that task.
    pub unsafe extern "C" fn release(replay: *mut c_void) {
        let _library = tsan::enter();
        // SAFETY: this is the task's reference.
        drop(unsafe { Arc::from_raw(replay.cast::<Self>()) });
    }

    /// # Safety
    /// The pointer is that of an `Arc` that lives.
    unsafe fn clone_from_raw(replay: *const Self) -> Arc<Self> {
        // SAFETY: the caller's contract.
        unsafe {
            Arc::increment_strong_count(replay);
            Arc::from_raw(replay)
        }
    }

    /// Does the rounds that are left. False if it has stopped between two, to make way for other tasks.
    fn advance(self: &Arc<Self>) -> Outcome<bool> {
        let (parts, mut tasks, mut slice) =
            (&self.plan.parts, SmallVec::<[Task; 4]>::new(), Slice::default());
        loop {
            let round = self.rounds_done.load(Relaxed);
            let left = self.repeat.rounds - round;
            if left == 0 || parts.is_empty() || self.is_stopped.load(Relaxed) {
                return Ok(true);
            } else if self.run.is_cancelled() {
                let message = format!("{} was cancelled before round {}", self.subject(), round + 1);
                return Err(Arc::new(self.run.task().cause(Status::Cancelled, 0, message)));
            }
            let (done, is_due) = match &parts[..] {
                [only @ Part { work: Work::Host(_) | Work::Captured(_), .. }] => {
                    only.rounds_done.store(1, Relaxed);
                    self.do_rounds(&mut tasks, round..round + 1, left)?;
                    (only.rounds_done.load(Relaxed), matches!(only.work, Work::Host(_)))
                }
                _ => {
                    let ahead = if self.repeat.until.is_some() { 1 } else { GRAPH_PARTS_AHEAD / parts.len() };
                    let rounds = left.min(ahead.max(1) as u64);
                    self.do_rounds(&mut tasks, round..round + rounds, 1).map(|()| (rounds, false))?
                }
            };
            self.rounds_done.store(round + done, Relaxed);
            if done < left && !self.is_stopped.load(Relaxed) {
                self.read_flag(round + done - 1)?;
                let goes_on = !self.is_stopped.load(Relaxed);
                if goes_on && (is_due || slice.is_over()) && self.run.executor.has_work() {
                    return Ok(false);
                }
            }
        }
    }

    /// Spawns the parts for some rounds, each of which may do `most` from there, and waits for them.
    fn do_rounds(
        self: &Arc<Self>,
        tasks: &mut SmallVec<[Task; 4]>,
        rounds: Range<u64>,
        most: u64,
    ) -> Outcome {
        let (Plan { parts, ends, .. }, mut dependencies) = (&*self.plan, SmallVec::<[u64; 8]>::new());
        tasks.clear();
        let spawned = rounds.clone().try_for_each(|round| {
            let first = tasks.len();
            parts.iter().enumerate().try_for_each(|(index, part)| {
                let (start, earlier) = match first.checked_sub(parts.len()) {
                    Some(last_round) if part.after.is_empty() => (last_round, ends),
                    _ => (first, &part.after),
                };
                dependencies.clear();
                dependencies.extend(earlier.iter().map(|&earlier| tasks[start + earlier as usize].raw()));
                let argument = PartArgument {
                    replay: Arc::as_ptr(self),
                    part: index,
                    round,
                    rounds: most,
                    inner_rounds: 0,
                };
                self.spawn(part, &argument, &dependencies, |task| tasks.push(task))
                    .map_err(|why| self.refused(round, &why))
            })
        });
        // Only a run that has itself been offered is on a thread that is not a worker. A body of the host's can
        // give its task dependents.
        let is_exposed = |part: &Part| matches!(part.work, Work::Spawned(_)) && part.placement.is_some();
        tasks
            .last()
            .copied()
            .filter(|_| spawned.is_ok() && !parts.last().is_some_and(is_exposed))
            .into_iter()
            .for_each(offer);
        // The last first, so that it seldom has to wait again.
        tasks.iter().rev().try_for_each(|&task| self.outlast(task, rounds.start))?;
        let failed = tasks.iter().filter(|task| matches!(task.outcome(), Some(Err(_))));
        failed.for_each(|&task| self.run.executor.failures.demote(task));
        for (index, task) in tasks.iter().enumerate() {
            if let Some(Err(why)) = task.outcome() {
                let (part, round) =
                    (&parts[index % parts.len()], rounds.start + (index / parts.len()) as u64);
                let done = if most > 1 { part.rounds_done.load(Relaxed) } else { 1 };
                return Err(self.passed_on(round..round + done, &why));
            }
        }
        spawned
    }

    fn outlast(self: &Arc<Self>, task: Task, round: u64) -> Outcome {
        outlast(task).map_err(|panic| {
            // The task may still use it.
            std::mem::forget(self.clone());
            self.refused(round, &panic)
        })
    }

    fn spawn(
        &self,
        part: &Part,
        argument: &PartArgument,
        dependencies: &[u64],
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        let priority = if part.priority == 0 { self.run.task().priority() } else { part.priority };
        let mut spawn = Spawn { dependencies, name: part.name.as_bytes(), priority, ..Spawn::default() };
        if let Work::Spawned(task) = part.work {
            let closure = &self.plan.recording.tasks[task as usize].closure;
            (spawn.body, spawn.arg) = (closure.body, closure.arg());
        } else {
            (spawn.body, spawn.arg_bytes, spawn.is_job) =
                (Some(run_part as Body), bytes_of(argument), self.run.executor.is_hosted());
        }
        match (&part.placement, &part.accesses[..]) {
            (None, []) => self.run.executor.spawn(&spawn, accepted),
            (placement, accesses) => {
                place::spawn(&self.run.executor, &spawn, placement.as_ref(), for_data(accesses), accepted)
            }
        }
    }

    /// Has the byte that ends the run brought to the host, and looks at it.
    fn read_flag(self: &Arc<Self>, round: u64) -> Outcome {
        unsafe extern "C" fn read(replay: *mut c_void, _: *mut c_void) -> i32 {
            let _library = tsan::enter();
            // SAFETY: the replay waits for this task, which has the byte.
            unsafe {
                let replay = &*replay.cast::<Replay>();
                replay
                    .is_stopped
                    .store(replay.flag_on_host().is_some_and(|flag| flag.read_volatile() != 0), Relaxed);
            }
            0
        }
        let Some(flag) = &self.repeat.until else { return Ok(()) };
        let (executor, arg, mut task) =
            (&self.run.executor, Arc::as_ptr(self).cast_mut().cast(), Task::from_raw(0));
        let (name, is_job) = (b"the test of a graph's run", executor.is_hosted());
        let spawn = Spawn { body: Some(read), arg, name, is_job, ..Spawn::default() };
        place::spawn(executor, &spawn, None::<&_>, &[DataAccess(reading(flag))], |spawned| task = spawned)
            .map_err(|why| self.refused(round, &why))?;
        self.outlast(task, round)?;
        task.outcome().unwrap_or(Ok(())).map_err(|why| self.passed_on(round..round + 1, &why))
    }

    fn flag_on_host(&self) -> Option<*const u8> {
        let uses = Uses::on_host(&[reading(self.repeat.until.as_ref()?)]);
        Some(std::ptr::with_exposed_provenance(uses.locate(0)?.address))
    }

    /// The body of a part's task.
    fn work(self: &Arc<Self>, context: &Context, argument: &mut PartArgument) -> Outcome {
        let PartArgument { part, round, rounds, .. } = *argument;
        let (Run { executor, refreshes, .. }, Plan { recording, outline, parts, .. }) =
            (&*self.run, &*self.plan);
        let Part { work, name, rounds_done, .. } = &parts[part];
        match work {
            Work::Host(host) => {
                let (mut done, mut slice) = (0, Slice::default());
                let flag = (rounds > 1).then(|| self.flag_on_host()).flatten();
                let goes_on = || {
                    done += 1;
                    // SAFETY: only the one part of a plan does several rounds, and that writes the byte.
                    if flag.is_some_and(|flag| unsafe { flag.read_volatile() } != 0) {
                        self.is_stopped.store(true, Relaxed);
                        return false;
                    }
                    done < rounds && !self.run.is_cancelled() && !(slice.is_over() && executor.has_work())
                };
                let outcome = host.lead(executor, context.task(), goes_on);
                rounds_done.store(done, Relaxed);
                outcome.map_err(|failure| self.failed(round + done, failure))
            }
            Work::Captured(captured) => {
                let until = self.repeat.until.as_ref().filter(|_| rounds > 1);
                match captured.enqueue(
                    context,
                    Source { recording, outline, refreshes: *refreshes },
                    (rounds, until),
                ) {
                    Ok(done) => {
                        rounds_done.store(done, Relaxed);
                        Ok(())
                    }
                    Err(Refusal::Body(failure)) => Err(self.failed(round, failure)),
                    Err(Refusal::Library(why)) => {
                        Err(self.refused(round, &why.context(name.to_string_lossy())))
                    }
                }
            }
            Work::Nested(plan, repeat) => {
                let inner =
                    Self::new(self.run.clone(), plan.clone(), repeat.clone(), Some((self.clone(), round)));
                inner.rounds_done.store(argument.inner_rounds, Relaxed);
                while !inner.advance()? && context.continue_after(None, &[]).is_err() {}
                argument.inner_rounds = inner.rounds_done.load(Relaxed);
                Ok(())
            }
            Work::Spawned(_) => unreachable!("it has its own body"),
        }
    }

    fn subject(&self) -> String {
        let graph = &self.plan.recording;
        match &self.outer {
            None => format!("run {} of {graph}", self.run.number),
            Some((outer, round)) => format!("{graph}, in round {} of {},", round + 1, outer.subject()),
        }
    }

    /// The run's own cause. A part that ends with it counts as skipped, so there is one failure to report.
    fn cause(&self, rounds: Range<u64>, status: Status, code: i32, what: &str) -> Cause {
        let when = match (rounds.start + 1, rounds.end) {
            (first, last) if first >= last => format!("round {first}"),
            (first, last) => format!("one of rounds {first} to {last}"),
        };
        self.run.task().cause(status, code, format!("{} failed in {when}: {what}", self.subject()))
    }

    #[cold]
    fn failed(&self, round: u64, (task, failed): Failure) -> Arc<Cause> {
        let (task, code) = (self.plan.recording.label(task), failed.code);
        let with_code = if code == 0 { String::new() } else { format!(" with code {code}") };
        let reason = failed.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let cause = self.cause(
            round..round + 1,
            Status::TaskFailed,
            code,
            &format!("{task} failed{with_code}{reason}"),
        );
        Arc::new(Cause { payload: Lock::new(failed.payload.map(Arc::new)), ..cause })
    }

    #[cold]
    fn refused(&self, round: u64, why: &Error) -> Arc<Cause> {
        Arc::new(self.cause(round..round + 1, Status::TaskFailed, 0, &why.message()))
    }

    /// For a part that has not succeeded.
    #[cold]
    fn passed_on(&self, rounds: Range<u64>, why: &Error) -> Arc<Cause> {
        match why.cause() {
            Some(cause) if cause.task == self.run.task().raw() => cause.clone(),
            Some(cause) => {
                let payload = Lock::new(cause.payload.lock().clone());
                Arc::new(Cause { payload, ..self.cause(rounds, cause.status, cause.code, &cause.message) })
            }
            None => self.refused(rounds.start, why),
        }
    }
}

fn reading(array: &Arc<Array>) -> Access {
    Access { array: array.clone(), mode: Mode::In, slot: 0 }
}

unsafe extern "C" fn run_part(argument: *mut c_void, context: *mut c_void) -> i32 {
    let _library = tsan::enter();
    // SAFETY: the argument is a copy of one whose replay waits for this task, and every body gets a context.
    let (argument, context) = unsafe { (&mut *argument.cast::<PartArgument>(), &*context.cast::<Context>()) };
    // SAFETY: as above.
    if let Err(cause) = unsafe { Replay::clone_from_raw(argument.replay) }.work(context, argument) {
        context.task().slot().poison(&cause);
    }
    0
}
