//! An executor: its parts, the registry that finds it by id, and its count of active tasks.

use std::ffi::c_void;
use std::sync::{OnceLock, Weak};

use crossbeam_utils::CachePadded;
use slab::Slab;

use super::activity::Activity;
use super::failures::Failures;
use super::idle::Idle;
use super::queue::{ANY_RANK, HandedOver, Intake, Lanes, Ranked, Searches};
use crate::HOSTS;
use crate::error::{Cause, HostPointer, Result, ensure, error};
use crate::sync::{Arc, AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Attachment, Lock, Ordering::Relaxed};
use crate::sys::fork::PerProcess;
use crate::sys::thread::{Thread, ThreadSettings};
use crate::sys::{cpus, signals};
use crate::task::{Task, rank, sanitizer};
use crate::tuning::{DEFAULT_SPARE_THREADS, MAX_SPARE_THREADS, MAX_STACK_BYTES, MAX_WORKERS};

#[derive(Default)]
pub struct Options {
    /// 0 means as many as there are usable CPUs.
    pub workers: usize,
    /// 0 means the default.
    pub max_spare_threads: usize,
    /// Less than the default means the default.
    pub stack_bytes: usize,
    /// Every task goes to the host's workers.
    pub hosted: bool,
    pub pinned: bool,
    pub hooks: ThreadHooks,
}

/// The host's functions for the start and the end of each of the executor's threads. They get its worker index.
#[derive(Clone, Copy, Default)]
pub struct ThreadHooks {
    pub start: Option<unsafe extern "C" fn(*mut c_void, u32)>,
    pub end: Option<unsafe extern "C" fn(*mut c_void, u32)>,
    pub arg: HostPointer,
    /// Called once the threads are gone.
    pub drop: Option<unsafe extern "C" fn(*mut c_void)>,
}

/// What idle workers have done since the executor was made.
pub struct IdleCounts {
    pub searching: u32,
    pub searches: u64,
    pub steal_attempts: u64,
    pub steals: u64,
    pub wakeups: u64,
    pub heavy_fences: u64,
}

pub struct Executor {
    /// Names the executor in a slot. Unique among those that exist, and never 0.
    pub(super) id: u16,
    /// The id, and above it a number that no other executor gets.
    key: u64,
    pub(super) hosted: bool,
    /// Some task is being polled. Workers read this after every task.
    pub has_polls: AtomicBool,
    /// Some thread is destroying it, or has been started to.
    pub has_destroyer: AtomicBool,
    /// The pointer by which the host knows the scheduler.
    pub handle: OnceLock<HostPointer>,
    /// What the [hooks](super::hooks) keep for it.
    pub hosts: Attachment,
    pub polls: Attachment,
    pub planner: Attachment,
    pub(super) lanes: CachePadded<Lanes>,
    pub(super) intake: CachePadded<Lock<Intake>>,
    /// A submitter has begun to wait with tasks in its queue, so a searcher need not wait for its turn at that.
    pub(super) submitter_waits: CachePadded<AtomicBool>,
    pub(super) ranked: CachePadded<Ranked>,
    pub(super) handed_over: CachePadded<HandedOver>,
    pub idle: Idle,
    pub(super) activity: CachePadded<Activity>,
    pub(super) pool: Pool,
    pub failures: Failures,
}

pub(super) struct Pool {
    pub workers: usize,
    pub max_spares: usize,
    pub pinned: bool,
    /// The creating thread's.
    pub settings: ThreadSettings,
    pub hooks: ThreadHooks,
    /// How many threads other than the workers have been given a worker index.
    pub guests: AtomicU32,
    pub threads: Lock<Threads>,
    /// `Threads::blocked`, for those who take no lock.
    pub blocked_hint: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Threads {
    pub started: Vec<Thread>,
    pub blocked: usize,
    /// Workers that sleep in a wait with no stand-in, and so count as awake.
    pub unreplaced: u32,
}

/// By id, less 1.
static REGISTRY: PerProcess<Lock<Slab<Weak<Executor>>>> = PerProcess::new();

impl Executor {
    /// Makes an executor with no threads yet.
    pub fn new(options: &Options) -> Result<Arc<Self>> {
        let Options { workers, max_spare_threads: spares, stack_bytes, hosted, pinned, hooks } = *options;
        ensure!(
            workers <= MAX_WORKERS,
            InvalidArgument,
            "{workers} workers are over the limit of {MAX_WORKERS}"
        );
        ensure!(
            spares <= MAX_SPARE_THREADS,
            InvalidArgument,
            "{spares} spare threads are over the limit of {MAX_SPARE_THREADS}"
        );
        ensure!(
            stack_bytes <= MAX_STACK_BYTES,
            InvalidArgument,
            "a stack of {stack_bytes} bytes is over the limit of {MAX_STACK_BYTES}"
        );
        let mut settings = ThreadSettings::current();
        settings.stack_bytes = settings.stack_bytes.max(stack_bytes);
        let workers = if workers == 0 { cpus::usable(&settings.cpus).min(MAX_WORKERS) } else { workers };
        let max_spares = if spares == 0 { DEFAULT_SPARE_THREADS } else { spares };
        let (guests, threads, blocked_hint) = Default::default();
        let pool = Pool { workers, max_spares, pinned, settings, hooks, guests, threads, blocked_hint };

        crate::trace::start_from_environment()?;
        crate::sync::prepare_fences();
        let mut registry = REGISTRY.get().lock();
        let id = u16::try_from(registry.vacant_key() + 1)
            .map_err(|_| error!(OutOfResources, "{} schedulers exist; destroy some", u16::MAX))?;
        static MADE: AtomicU64 = AtomicU64::new(0);
        let executor = Arc::new(Self {
            id,
            key: MADE.fetch_add(1, Relaxed) << u16::BITS | u64::from(id),
            intake: CachePadded::default(),
            submitter_waits: CachePadded::default(),
            hosted,
            handle: OnceLock::new(),
            lanes: CachePadded::default(),
            ranked: CachePadded::default(),
            handed_over: CachePadded::default(),
            idle: Idle::new(workers, signals::note_waker),
            activity: CachePadded::default(),
            pool,
            has_polls: AtomicBool::new(false),
            has_destroyer: AtomicBool::new(false),
            hosts: Attachment::default(),
            polls: Attachment::default(),
            planner: Attachment::default(),
            failures: Failures::default(),
        });
        registry.insert(Arc::downgrade(&executor));
        Ok(executor)
    }

    pub fn id(&self) -> u16 {
        self.id
    }

    pub fn is_hosted(&self) -> bool {
        self.hosted
    }

    #[inline(always)]
    pub fn key(&self) -> u64 {
        self.key
    }

    pub fn num_workers(&self) -> usize {
        self.pool.workers
    }

    /// The executor of a task that has been spawned and has not ended.
    pub fn find(id: u16) -> Option<Arc<Self>> {
        REGISTRY.get().lock().get(usize::from(id).checked_sub(1)?)?.upgrade()
    }

    pub fn all() -> Vec<Arc<Self>> {
        REGISTRY.get().lock().iter().filter_map(|(_, executor)| executor.upgrade()).collect()
    }

    /// Whether a worker could find something to run.
    pub fn has_work(&self) -> bool {
        !self.ranked.is_empty() || self.has_unranked_work()
    }

    /// Whether a ready task has a higher priority than this, and than 0.
    #[inline]
    pub fn has_work_above(&self, priority: i32) -> bool {
        self.ranked.reaches(rank(priority.max(0), true) + 1)
    }

    /// Whether somebody sleeps until all tasks have ended, or the host has let go.
    pub fn is_awaited(&self) -> bool {
        self.activity.is_watched()
    }

    /// Whether each of its threads is parked or asleep in a wait.
    pub fn all_asleep(&self) -> bool {
        self.pool.threads.lock().unreplaced >= self.idle.num_awake()
    }

    pub fn idle_counts(&self) -> IdleCounts {
        let sum = |count: fn(&Searches) -> &AtomicU64| {
            self.lanes.iter().map(|it| count(&it.searches).load(Relaxed)).sum()
        };
        IdleCounts {
            searching: self.idle.num_searching(),
            searches: sum(|it| &it.searches),
            steal_attempts: sum(|it| &it.attempts),
            steals: sum(|it| &it.steals),
            wakeups: self.idle.wakeups.load(Relaxed),
            heavy_fences: self.idle.heavy_fences.load(Relaxed),
        }
    }

    fn has_unranked_work(&self) -> bool {
        !self.handed_over.is_empty() || self.lanes.any_queued()
    }

    /// The best task with a priority, however low that is, if no task without one is queued.
    pub fn pop_if_only_ranked(&self) -> Option<Task> {
        (!self.ranked.is_empty() && !self.has_unranked_work()).then(|| self.ranked.pop(ANY_RANK))?
    }

    /// Lists the failure of a task that has ended, which its group has not reported.
    pub fn take_over_failure(&self, task: Task, cause: &Arc<Cause>) {
        self.failures.add(task, cause, true, &self.activity);
    }

    /// This reads all unfinished tasks of the process.
    pub fn unfinished_tasks(&self) -> impl Iterator<Item = Task> {
        crate::task::unfinished().filter(|task| task.slot().kind().executor() == self.id)
    }

    /// How many of its tasks are lazy, and so in no open slot.
    pub fn num_lazy(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.lazy.len() as u64).sum()
    }

    /// How many tasks have been spawned and how many have ended.
    pub fn totals(&self) -> (u64, u64) {
        self.lanes.totals()
    }

    pub(super) fn unfinished(&self) -> u64 {
        let (spawned, ended) = self.totals();
        spawned - ended
    }

    pub fn num_ended(&self) -> u64 {
        self.totals().1
    }

    /// Unfinished tasks and the host's holds.
    pub fn num_active(&self) -> u64 {
        let (holds, unfinished) = (self.activity.holds(), self.unfinished());
        if unfinished == 0 {
            sanitizer::executor_key(self.id).acquire();
        }
        holds + unfinished
    }

    /// Whether the executor takes no more tasks. Work that is done on the spot asks, so that it is refused
    /// whenever a job would be.
    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.activity.has_stopped()
    }

    pub fn hold(&self) -> Result<()> {
        ensure!(self.activity.hold(), InvalidState, "the scheduler has stopped; create a new one");
        Ok(())
    }

    /// Drops one of the host's holds, or `all` of them.
    pub fn let_go(&self, all: bool) -> Result<()> {
        ensure!(
            self.activity.let_go(all) || all,
            InvalidState,
            "the host holds no active count of this scheduler"
        );
        self.check_activity();
        Ok(())
    }

    #[inline]
    pub(super) fn check_activity(&self) {
        self.activity.check(|| self.unfinished(), || HOSTS.stopped(self));
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let (mut registry, key) = (REGISTRY.get().lock(), usize::from(self.id) - 1);
        // A forked child has a registry of its own.
        if registry.get(key).is_some_and(|entry| std::ptr::eq(entry.as_ptr(), self)) {
            registry.remove(key);
        }
    }
}
