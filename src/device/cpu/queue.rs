//! A stream on the CPU.
//!
//! Callers append steps to one batch while a job on the executor works through the other, and the two
//! are swapped when that is used up. So a burst of steps costs one job, and allocates nothing once the
//! batches have grown. While the stream has steps it has a job or a promise, and so counts as active.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::progress::Progress;
use super::{Routine, copy, fill, launch};
use crate::device::arguments::{self, Pointers, Word};
use crate::device::fault::{AsyncWork, Listener, on_worker};
use crate::device::mark::{Kind, Runner};
use crate::device::retire::{self, Backlog};
use crate::device::{Callback, Completion, Device, Fault, Fill, Geometry, Mark, Outcome, Replay, Transfer};
use crate::error::{Error, Result, error};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};
use crate::sys::memory::prefetch_for_write;
use crate::tuning::{KEPT_STREAM_STEPS, STREAM_BATCHES_PER_JOB, STREAM_PREFETCH, SUBMITTER_POLL};

pub enum Step {
    /// Its arguments are the batch's next `words`.
    Launch {
        routine: RoutinePointer,
        geometry: Geometry,
        words: u16,
    },
    Copy(Transfer),
    Fill(Fill),
    Callback(Callback),
    Stamp(Arc<OnceLock<Instant>>),
    Wait(Mark),
    Async(AsyncWork),
    Replay(Arc<dyn Replay>),
}

/// Work that ends elsewhere.
enum Suspension {
    Async(AsyncWork),
    Replay(Arc<dyn Replay>),
}

/// Uncounted: a kernel that is dropped retires its routine behind the steps that name it.
pub struct RoutinePointer(*const Routine);

// SAFETY: a `Routine` is `Sync`.
unsafe impl Send for RoutinePointer {}

#[derive(Default)]
struct Batch {
    steps: VecDeque<Step>,
    words: Vec<Word>,
    /// How many words belong to steps that have been taken.
    used: usize,
}

#[derive(Default)]
struct Intake {
    batch: Batch,
    /// How many steps there have ever been.
    position: u64,
    /// Some job will come for the batch.
    active: bool,
}

enum Watcher {
    Wake(Waker),
    Call(Listener),
}

/// Those that are due, each with its outcome.
type Listeners = SmallVec<[(Listener, Outcome); 2]>;

/// Why a job ends.
enum Stop {
    Idle,
    Paused,
    Suspended(Suspension),
}

pub struct Queue {
    executor: Arc<Executor>,
    /// What stall reports call the stream while it waits.
    label: String,
    /// The first fault, and the position just after its step.
    fault: OnceLock<(u64, Fault)>,
    intake: CachePadded<Lock<Intake>>,
    /// The batch being worked through. Only the job locks it.
    current: CachePadded<Lock<Batch>>,
    runner: Runner,
    progress: CachePadded<Progress<Watcher>>,
}

impl Queue {
    pub fn new(device: &Device, executor: &Arc<Executor>) -> Arc<Self> {
        let queue = Arc::new(Self {
            executor: executor.clone(),
            label: format!("stream of {}", device.name().to_string_lossy()),
            fault: OnceLock::new(),
            intake: CachePadded::default(),
            current: CachePadded::default(),
            runner: Runner::default(),
            progress: CachePadded::new(Progress::new()),
        });
        retire::register(device.place(), Arc::<Self>::downgrade(&queue));
        queue
    }

    #[inline]
    pub fn push(self: &Arc<Self>, step: Step) -> Result<()> {
        self.append(step, 0, |_| {}).map(drop)
    }

    /// `write` fills in the `words` of the arguments.
    #[inline]
    pub fn launch(
        self: &Arc<Self>,
        routine: &Routine,
        geometry: Geometry,
        words: usize,
        write: impl FnOnce(&mut [Word]),
    ) -> Result<()> {
        let step = Step::Launch { routine: RoutinePointer(routine), geometry, words: words as u16 };
        self.append(step, words, write).map(drop)
    }

    /// Returns the position after the step.
    #[inline]
    fn append(self: &Arc<Self>, step: Step, words: usize, write: impl FnOnce(&mut [Word])) -> Result<u64> {
        let mut intake = self.intake.lock();
        let Intake { batch, position, active } = &mut *intake;
        if batch.steps.try_reserve(1).is_err() || batch.words.try_reserve(words).is_err() {
            return Err(error!(OutOfResources, "the host has no room for more work in a {}", self.label));
        }
        if !*active {
            self.start_job(None).map_err(|why| self.refusal(&why))?;
            *active = true;
        }
        let start = batch.words.len();
        // SAFETY: the room was reserved above, and a `Word` may be uninitialised.
        unsafe { batch.words.set_len(start + words) };
        write(&mut batch.words[start..]);
        batch.steps.push_back(step);
        // A worker read these lines last, and unlocking waits for the stores above.
        prefetch_for_write(batch.words.as_ptr().wrapping_add(start + words * STREAM_PREFETCH));
        batch
            .steps
            .back()
            .inspect(|&last| prefetch_for_write(std::ptr::from_ref(last).wrapping_add(STREAM_PREFETCH)));
        *position += 1;
        Ok(*position)
    }

    #[cold]
    fn refusal(&self, why: &Error) -> Error {
        Error::new(why.status(), format!("cannot add work to a {}: {}", self.label, why.message()))
    }

    #[cold]
    fn failure(&self, fault: Fault) -> Fault {
        let why = Error::from(fault);
        Error::new(why.status(), format!("in a {}, {}", self.label, why.message())).into()
    }

    pub fn wait(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        match &mark.0 {
            Kind::Cpu(point) if Arc::ptr_eq(&point.queue, self) || matches!(point.poll(), Some(Ok(()))) => {
                Ok(())
            }
            _ => self.push(Step::Wait(mark.clone())),
        }
    }

    pub fn position(&self) -> u64 {
        self.intake.lock().position
    }

    pub fn point(self: &Arc<Self>) -> Point {
        Point { queue: self.clone(), position: self.position(), time: None }
    }

    pub fn timed_point(self: &Arc<Self>) -> Result<Point> {
        let time = Arc::new(OnceLock::new());
        let position = self.append(Step::Stamp(time.clone()), 0, |_| {})?;
        Ok(Point { queue: self.clone(), position, time: Some(time) })
    }

    pub fn fault(&self) -> Option<Fault> {
        self.outcome_at(u64::MAX).err()
    }

    #[inline]
    fn outcome_at(&self, position: u64) -> Outcome {
        match self.fault.get() {
            Some((first, fault)) if *first <= position => Err(fault.clone()),
            _ => Ok(()),
        }
    }

    fn start_job(self: &Arc<Self>, resumed: Option<Outcome>) -> Result<()> {
        let queue = self.clone();
        self.executor.spawn_job(&[], move || queue.run(resumed)).map(drop)
    }

    /// The job. `resumed` is the outcome of the step at which the last one stopped.
    fn run(self: &Arc<Self>, mut resumed: Option<Outcome>) {
        loop {
            let (mut batch, mut listeners) = (self.current.lock(), Listeners::new());
            if let Some(outcome) = resumed.take() {
                self.end_step(outcome, &mut listeners);
            }
            self.runner.enter();
            let stop = self.run_batches(&mut batch, &mut listeners);
            self.runner.leave();
            drop(batch);

            // The rest goes to a new job first, so that neither the listeners nor other tasks wait for it.
            let is_settled = match stop {
                Stop::Suspended(work) => return self.suspend(work),
                Stop::Idle => true,
                Stop::Paused => self.start_job(None).is_ok(),
            };
            listeners.into_iter().for_each(|(listener, outcome)| listener(outcome));
            if is_settled {
                return;
            }
        }
    }

    fn run_batches(&self, batch: &mut Batch, listeners: &mut Listeners) -> Stop {
        let mut next_take = None;
        for round in 0..STREAM_BATCHES_PER_JOB {
            if let Some(work) = self.run_steps(batch, listeners) {
                return Stop::Suspended(work);
            } else if !batch.steps.is_empty() {
                break;
            }
            batch.recycle();
            while listeners.is_empty() && next_take.is_some_and(|due| Instant::now() < due) {
                std::hint::spin_loop();
            }
            let mut intake = self.intake.lock();
            if intake.batch.steps.is_empty() {
                intake.active = false;
                return Stop::Idle;
            }
            std::mem::swap(batch, &mut intake.batch);
            drop(intake);
            // Several steps came while the last few ran. On the caller's heels, both would miss the cache.
            next_take = (round > 0 && batch.steps.len() > 1).then(|| Instant::now() + SUBMITTER_POLL);
        }
        Stop::Paused
    }

    /// Stops when the batch is used up, when listeners are due, or at work that ends elsewhere.
    #[inline]
    fn run_steps(&self, batch: &mut Batch, listeners: &mut Listeners) -> Option<Suspension> {
        let mut pointers = Pointers::new();
        while listeners.is_empty() {
            let (step, executor) = (batch.steps.pop_front()?, &self.executor);
            let outcome = match step {
                Step::Callback(callback) => callback.run(self.outcome_at(u64::MAX)),
                Step::Stamp(time) => {
                    time.get_or_init(Instant::now);
                    Ok(())
                }
                Step::Wait(mark) => match mark.poll() {
                    Some(outcome) => outcome,
                    None => {
                        let wait = move |_, done: Completion| mark.when_done(|ended| done.finish(ended));
                        return Some(Suspension::Async(Box::new(wait)));
                    }
                },
                Step::Async(work) => return Some(Suspension::Async(work)),
                _ if self.fault.get().is_some() => Ok(()),
                Step::Replay(work) => return Some(Suspension::Replay(work)),
                // SAFETY: these were checked when they were enqueued, and what they use retires behind them.
                Step::Launch { routine, geometry, words } => unsafe {
                    arguments::point_to(&batch.words[batch.used..], &mut pointers);
                    batch.used += usize::from(words);
                    launch(executor, &*routine.0, &geometry, &pointers).map_err(|fault| self.failure(fault))
                },
                // SAFETY: as above.
                Step::Copy(transfer) => unsafe { copy(executor, &transfer) },
                // SAFETY: as above.
                Step::Fill(target) => unsafe { fill(executor, &target) },
            };
            self.end_step(outcome, listeners);
        }
        None
    }

    #[inline(always)]
    fn end_step(&self, outcome: Outcome, listeners: &mut Listeners) {
        if let Err(fault) = outcome {
            self.fault.get_or_init(|| (self.progress.done() + 1, fault));
        }
        if self.progress.advance() {
            self.notify(listeners);
        }
    }

    #[inline(never)]
    fn notify(&self, listeners: &mut Listeners) {
        self.progress.take_due(|watcher| match watcher {
            Watcher::Wake(waker) => waker.wake(),
            Watcher::Call(listener) => listeners.push((listener, self.outcome_at(u64::MAX))),
        });
    }

    fn suspend(self: &Arc<Self>, work: Suspension) {
        // Without the promise the work still runs; only the scheduler's waits do not cover it.
        let completion = |name| Completion::of_cpu(self.clone(), self.executor.promise(name).ok());
        match work {
            Suspension::Async(work) => work(self.outcome_at(u64::MAX), completion(&self.label)),
            Suspension::Replay(work) => {
                self.runner.enter();
                // A name would be allocated.
                work.start(&self.executor, completion(""));
                self.runner.leave();
            }
        }
    }

    pub(in crate::device) fn resume(self: &Arc<Self>, outcome: Outcome) {
        self.runner.leave();
        if self.start_job(Some(outcome.clone())).is_err() {
            self.run(Some(outcome));
        }
    }
}

impl Batch {
    fn recycle(&mut self) {
        self.used = 0;
        self.steps.clear();
        self.words.clear();
        self.words.shrink_to(4 * KEPT_STREAM_STEPS);
        self.steps.shrink_to(KEPT_STREAM_STEPS);
    }
}

impl Backlog for Queue {
    fn unfinished(self: Arc<Self>) -> Option<Mark> {
        let position = self.position();
        (self.progress.done() < position)
            .then(|| Mark(Kind::Cpu(Point { queue: self, position, time: None })))
    }
}

/// The end of a stream's first `position` steps.
#[derive(Clone)]
pub struct Point {
    queue: Arc<Queue>,
    position: u64,
    time: Option<Arc<OnceLock<Instant>>>,
}

impl Point {
    pub fn poll(&self) -> Option<Outcome> {
        (self.queue.progress.done() >= self.position).then(|| self.queue.outcome_at(self.position))
    }

    pub fn when_done(&self, listener: Listener) {
        let Some(Watcher::Call(listener)) = self.queue.progress.watch(self.position, Watcher::Call(listener))
        else {
            return;
        };
        let outcome = self.queue.outcome_at(self.position);
        on_worker(&self.queue.executor, move || listener(outcome));
    }

    pub fn watch(&self, waker: &Waker) {
        self.queue.progress.watch(self.position, Watcher::Wake(waker.clone()));
    }

    pub fn unwatch(&self, waker: &Waker) {
        self.queue
            .progress
            .unwatch(|other| matches!(other, Watcher::Wake(other) if other.data() == waker.data()));
    }

    pub(in crate::device) fn runner(&self) -> &Runner {
        &self.queue.runner
    }

    /// In nanoseconds, if both are timed and over.
    pub fn elapsed_since(&self, start: &Self) -> Option<i64> {
        let (from, to) = (*start.time.as_ref()?.get()?, *self.time.as_ref()?.get()?);
        Some((to - from).as_nanos() as i64 - (from - to).as_nanos() as i64)
    }
}
