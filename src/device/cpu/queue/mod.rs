//! A stream on the CPU.
//!
//! Callers append steps to one batch while a job on the executor works through the other, and the two
//! are swapped when that is used up. So a burst of steps costs one job, and allocates nothing once the
//! batches have grown. While the stream has steps it has a job or a promise, and so counts as active.

mod job;

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::Routine;
use super::progress::Progress;
use crate::device::arguments::Word;
use crate::device::completion::AsyncWork;
use crate::device::fault::on_worker;
use crate::device::mark::{Runner, Timeline, Watcher};
use crate::device::retire::{Backlog, Users};
use crate::device::{Callback, Device, Fault, Fill, Geometry, Mark, Outcome, Place, Replay, Transfer};
use crate::error::{Result, error};
use crate::executor::{Executor, Local};
use crate::sync::{Arc, Lock};
use crate::sys::memory::prefetch_for_write;
use crate::sys::thread::PerThread;
use crate::task::Task;
use crate::tsan::{self, Key};
use crate::tuning::STREAM_PREFETCH;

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
    /// Among the users on the CPU, and among those of its device.
    is_listed: [bool; 2],
    /// The last job that was spawned, and the highest priority of those who have added steps since the stream was idle.
    job: Option<Task>,
    priority: i32,
}

pub struct Queue {
    executor: Arc<Executor>,
    /// What stall reports call the stream while it waits.
    label: String,
    /// Those of its device, if that is simulated.
    device_users: Option<Arc<Users>>,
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
        Arc::new(Self {
            executor: executor.clone(),
            label: format!("stream of {}", device.name().to_string_lossy()),
            device_users: matches!(device.place(), Place::Simulated(_)).then(|| device.streams.clone()),
            fault: OnceLock::new(),
            intake: CachePadded::default(),
            current: CachePadded::default(),
            runner: Runner::default(),
            progress: CachePadded::new(Progress::new()),
        })
    }

    #[inline]
    pub fn push(self: &Arc<Self>, step: Step) -> Result<()> {
        self.append(step, 0, |_| {})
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
        self.append(step, words, write)
    }

    #[inline]
    fn append(self: &Arc<Self>, step: Step, words: usize, write: impl FnOnce(&mut [Word])) -> Result<()> {
        let mut intake = self.intake.lock();
        let Intake { batch, position, active, is_listed, job, priority } = &mut *intake;
        if batch.steps.try_reserve(1).is_err() || batch.words.try_reserve(words).is_err() {
            return Err(error!(OutOfResources, "the host has no room for more work in a {}", self.label));
        }
        let callers = Local::get().priority();
        if !*active {
            let started = self.spawn_job(callers, None);
            *job = Some(
                started.map_err(|why| why.context(format_args!("cannot add work to a {}", self.label)))?,
            );
            (*active, *priority) = (true, callers);
        } else if callers > *priority {
            *priority = callers;
            job.inspect(|&job| self.executor.raise_job(job, callers));
        }
        if *is_listed != [true; 2] {
            self.list(std::mem::replace(is_listed, [true; 2]));
        }
        let start = batch.words.len();
        // SAFETY: the room was reserved above, and a `Word` may be uninitialised.
        unsafe { batch.words.set_len(start + words) };
        write(&mut batch.words[start..]);
        batch.steps.push_back(step);
        self.enqueued(*position).release();
        // A worker read these lines last, and unlocking waits for the stores above.
        prefetch_for_write(batch.words.as_ptr().wrapping_add(start + words * STREAM_PREFETCH));
        batch
            .steps
            .back()
            .inspect(|&last| prefetch_for_write(std::ptr::from_ref(last).wrapping_add(STREAM_PREFETCH)));
        *position += 1;
        Ok(())
    }

    #[cold]
    fn list(self: &Arc<Self>, was_listed: [bool; 2]) {
        let lists = [Some(Users::on_cpu()), self.device_users.as_deref()].into_iter().zip(was_listed);
        for users in lists.filter_map(|(users, was_listed)| users.filter(|_| !was_listed)) {
            users.list(Arc::<Self>::downgrade(self));
        }
    }

    pub fn wait(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        let is_needless = |queue: &Self| {
            std::ptr::eq(queue, &**self)
                || matches!(queue.poll(mark.position), Some(Ok(()))) && !tsan::is_on()
        };
        if mark.on().is_some_and(is_needless) { Ok(()) } else { self.push(Step::Wait(mark.clone())) }
    }

    /// For ThreadSanitizer: released by whoever adds the step at `position`.
    #[inline(always)]
    fn enqueued(&self, position: u64) -> Key {
        Key::of(self).at(2 * position + 1)
    }

    /// Released once that many steps are over.
    #[inline(always)]
    fn reached(&self, position: u64) -> Key {
        Key::of(self).at(2 * position)
    }

    fn position(&self) -> u64 {
        self.intake.lock().position
    }

    /// Taking one enqueues nothing.
    pub fn mark(self: &Arc<Self>) -> Mark {
        Mark::new(self.clone(), self.position())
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
}

impl Backlog for Queue {
    fn unfinished(self: Arc<Self>, list: &Users) -> Option<Mark> {
        let mut intake = self.intake.lock();
        intake.is_listed[usize::from(!std::ptr::eq(list, Users::on_cpu()))] = false;
        let position = intake.position;
        drop(intake);
        (self.progress.done() < position).then(|| Mark::new(self, position))
    }
}

impl Timeline for Queue {
    fn poll(&self, position: u64) -> Option<Outcome> {
        (self.progress.done() >= position).then(|| self.outcome_at(position))
    }

    fn watch(&self, position: u64, watcher: Watcher) {
        if let Some(Watcher::Call(listener)) = self.progress.watch(position, watcher) {
            let outcome = self.outcome_at(position);
            on_worker(&self.executor, move || listener.call(outcome));
        }
    }

    fn unwatch(&self, waker: &Waker) {
        self.progress.unwatch(|watcher| watcher.is(waker));
    }

    fn held_by(&self, position: u64) -> Option<&Runner> {
        (self.progress.done() < position).then_some(&self.runner)
    }

    fn has_queued_callback(&self) -> bool {
        self.intake.lock().batch.steps.iter().any(|step| matches!(step, Step::Callback(_)))
    }

    fn key(&self, position: u64) -> Key {
        self.reached(position)
    }
}
