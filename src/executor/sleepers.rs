//! The threads that are asleep in a wait, and the tasks from which they should look for a cycle.
//!
//! A task spawned in one call has no dependents yet, so it cannot close a cycle. Only these can: a task
//! spawned step by step that something already waits for, a continuation, a wait inside a task, and a
//! wait for memory. Each leaves its task here as a *suspect*. Sleepers take turns to search behind the suspects,
//! so there is no timer while there are none, and no need for workers to go idle.

use std::collections::{BTreeMap, HashSet};
use std::task::Wake;
use std::time::{Duration, Instant};

use super::instance::Executor;
use super::local::{Local, StreamJob};
use super::signal::Awaited;
use crate::error::{Error, Result, Status, error};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Lock, MutexGuard, Ordering::*, Parker};
use crate::sys::fork::PerProcess;
use crate::sys::thread::PerThread;
use crate::task::{Kind, Task};
use crate::tuning::RECHECK_PERIOD;

pub enum Interruption {
    Deadlock { members: Arc<HashSet<Task>>, message: Arc<str> },
    Shutdown,
}

/// One thread during one sleep.
pub struct Sleeper {
    pub awaited: Awaited,
    /// The tasks on its stack, innermost first.
    pub tasks: Vec<Task>,
    /// Some of them, each with a task that it waits for and that is not on the stack.
    pub buried_waits: Vec<(Task, Task)>,
    /// The executors whose callbacks are on its stack. A launch callback may be running a host worker's task.
    pub callbacks: Vec<u16>,
    /// The one of them that a stream is waiting for.
    pub stream_job: Option<StreamJob>,
    /// A wait that will end by itself proves no deadlock.
    pub is_timed: bool,
    pub interruption: Lock<Option<Interruption>>,
    pub parker: Parker,
    pub(super) woken: AtomicBool,
    /// The executor that counts this thread as blocked.
    pub(super) blocked_in: Option<Arc<Executor>>,
}

impl Sleeper {
    /// Whether this is asleep for good in the wait that `earlier` was in, or in one just like it.
    pub fn continues(&self, earlier: &Self) -> bool {
        !self.is_timed
            && !self.woken.load(Acquire)
            && self.tasks == earlier.tasks
            && self.awaited.is(&earlier.awaited)
    }

    /// If this gives the lock, the sleeper reads what is left under it.
    pub fn lock_interruption_if_asleep(&self) -> Option<MutexGuard<'_, Option<Interruption>>> {
        self.interruption.try_lock().filter(|_| !self.woken.load(Acquire))
    }

    /// Those of its tasks that each take up a host worker.
    pub fn hosted_tasks(&self) -> impl Iterator<Item = Task> {
        self.tasks.iter().copied().filter(|task| task.slot().kind().has(Kind::HOSTED))
    }

    fn blocked_task(&self) -> Option<Task> {
        self.tasks.first().copied().filter(|_| !self.is_timed)
    }

    /// The waker does the counting, so that it finds itself surplus before it starts another task.
    pub(super) fn mark_woken(&self) {
        if !self.woken.swap(true, AcqRel) {
            self.blocked_in.iter().for_each(|executor| executor.idle.resume());
        }
    }

    pub(super) fn interrupted(&self) -> Result<()> {
        let interruption = self.interruption.lock().take();
        match interruption {
            None => check_for_panic(),
            Some(Interruption::Shutdown) => Err(error!(
                Cancelled,
                "the wait was cancelled: its scheduler is being destroyed, and what it awaits has not come"
            )),
            Some(Interruption::Deadlock { members, message }) => {
                for task in Local::get().running().filter(|task| members.contains(task)) {
                    task.slot().poison(&Arc::new(task.cause(Status::Deadlock, 0, message.clone())));
                }
                Err(Error::new(Status::Deadlock, &*message))
            }
        }
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.mark_woken();
        self.parker.unpark();
    }
}

static SLEEPERS: PerProcess<Sleepers> = PerProcess::new();

#[derive(Default)]
struct Sleepers {
    /// How many have a task on their stack and no timeout.
    blocked_tasks: AtomicUsize,
    has_panics: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    suspects: Vec<Task>,
    sleepers: BTreeMap<usize, Arc<Sleeper>>,
    searching: bool,
    rests_until: Option<Instant>,
    /// By executor, the panic that has cost it a thread or a job.
    panics: BTreeMap<u16, String>,
}

impl State {
    fn suspect(&mut self, task: Task) {
        if self.suspects.len() == self.suspects.capacity() {
            self.suspects.retain(|task| task.is_unfinished());
            self.suspects.sort_unstable();
            self.suspects.dedup();
            self.suspects.reserve(self.suspects.len());
        }
        self.suspects.push(task);
        if self.suspects.len() == 1 {
            self.wake_one();
        }
    }

    /// Makes sure that some sleeper knows that there are suspects.
    fn wake_one(&self) {
        if !self.suspects.is_empty() {
            self.sleepers.values().take(1).for_each(|sleeper| sleeper.parker.unpark());
        }
    }
}

/// Call when `task` has begun to wait for something, or to be waited for, other than by a spawn in one call.
#[inline]
pub fn suspect_if_awaited(task: Task) {
    // A barrier's waiter marks only one member at a time, so any blocked task may be waiting for this one.
    if task.slot().links.head(task.generation()).is_some_and(|head| head != 0 || has_blocked_tasks()) {
        suspect(task);
    }
}

fn has_blocked_tasks() -> bool {
    SLEEPERS.get().blocked_tasks.load(SeqCst) > 0
}

/// Has a sleeper look for a cycle through `task`.
pub fn suspect(task: Task) {
    SLEEPERS.get().state.lock().suspect(task);
}

/// Every thread that is asleep in a wait.
pub fn sleepers() -> Vec<Arc<Sleeper>> {
    SLEEPERS.get().state.lock().sleepers.values().cloned().collect()
}

/// A sleeper's entry in the list of sleepers.
pub(super) struct Listed<'a>(&'a Arc<Sleeper>);

impl<'a> Listed<'a> {
    pub fn new(sleeper: &'a Arc<Sleeper>) -> Self {
        let all = SLEEPERS.get();
        let mut state = all.state.lock();
        state.sleepers.insert(Arc::as_ptr(sleeper).addr(), sleeper.clone());
        if let Some(task) = sleeper.blocked_task() {
            all.blocked_tasks.fetch_add(1, SeqCst);
            state.suspect(task);
        }
        if !state.panics.is_empty() {
            sleeper.mark_woken();
        }
        Self(sleeper)
    }

    /// When the sleeper should search, if at all.
    pub fn next_search(&self) -> Option<Instant> {
        let state = SLEEPERS.get().state.lock();
        let now = Instant::now();
        let due = if state.searching { now + RECHECK_PERIOD } else { state.rests_until.unwrap_or(now) };
        (!state.suspects.is_empty()).then_some(due)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let all = SLEEPERS.get();
        let mut state = all.state.lock();
        state.sleepers.remove(&Arc::as_ptr(self.0).addr());
        if self.0.blocked_task().is_some() {
            all.blocked_tasks.fetch_sub(1, SeqCst);
        }
        state.wake_one();
    }
}

/// The right to search for cycles, which one thread has at a time.
pub struct Search {
    pub suspects: Vec<Task>,
    /// Those with no timeout.
    pub sleepers: Vec<Arc<Sleeper>>,
}

impl Search {
    /// None if there are no suspects, or it is not yet time.
    pub fn begin() -> Option<Self> {
        let mut state = SLEEPERS.get().state.lock();
        let rests = || state.rests_until.is_some_and(|until| Instant::now() < until);
        if state.suspects.is_empty() || state.searching || rests() {
            return None;
        }
        state.searching = true;
        let sleepers = state.sleepers.values().filter(|sleeper| !sleeper.is_timed).cloned().collect();
        Some(Self { suspects: std::mem::take(&mut state.suspects), sleepers })
    }

    /// The next may begin after `rest`.
    pub fn end(rest: Duration) {
        let mut state = SLEEPERS.get().state.lock();
        (state.searching, state.rests_until) = (false, Some(Instant::now() + rest));
    }
}

impl Executor {
    /// The library has panicked while it worked for this executor. Some task may now never end, and any other may
    /// depend on that one. So until the executor is destroyed, every wait that would sleep fails instead.
    #[cold]
    pub fn note_panic(&self, panic: &(dyn std::any::Any + Send)) {
        self.note_loss(format!("a worker has met an {}", Error::from_panic(panic).message()));
    }

    /// The same, for any cause of tasks that never end.
    pub fn note_loss(&self, cause: String) {
        let all = SLEEPERS.get();
        let mut state = all.state.lock();
        state.panics.entry(self.id).or_insert(cause);
        all.has_panics.store(true, Release);
        state.sleepers.values().cloned().for_each(Wake::wake);
    }

    pub fn has_panicked(&self) -> bool {
        SLEEPERS.get().state.lock().panics.contains_key(&self.id)
    }

    /// Call once its threads are gone.
    pub fn forget_panic(&self) {
        let all = SLEEPERS.get();
        let mut state = all.state.lock();
        state.panics.remove(&self.id);
        all.has_panics.store(!state.panics.is_empty(), Release);
    }
}

pub(super) fn check_for_panic() -> Result<()> {
    let all = SLEEPERS.get();
    let first = || all.state.lock().panics.values().next().cloned();
    match all.has_panics.load(Acquire).then(first).flatten() {
        Some(cause) => Err(error!(Internal, "the wait may never end, because {cause}")),
        None => Ok(()),
    }
}
