//! Workers that belong to the host. They pull their tasks, or are told of them by the launch callback.

use std::ffi::c_void;
use std::task::Waker;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashSet;

use super::launch::{Launch, LaunchFn, Launches};
use crate::PLANNER;
use crate::error::{HostPointer, Result, ensure, error};
use crate::executor::{
    Awaited, Batch, ByPriority, Deadline, Executor, Local, NextStep, Orders, Role, Signal, Wakers, call_body,
    carry_out, checked_continuation, observe, sleep,
};
use crate::shield;
use crate::sync::{Arc, AtomicU64, Lock, Ordering::*};
use crate::sys::memory::prefetch;
use crate::sys::thread::PerThread;
use crate::task::{Kind, Phase, Task, sanitizer};
use crate::trace::Assignment;
use crate::tsan::{self, Key};

pub type StopFn = unsafe extern "C" fn(*mut c_void);

/// An executor's host workers. Locked before any worker's own state, and before any task's.
#[derive(Default)]
pub struct Workers(CachePadded<Lock<State>>);

#[derive(Default)]
struct State {
    host: HostPointer,
    launch: Option<LaunchFn>,
    stop: Option<StopFn>,
    ready: ByPriority,
    /// Tasks that were ready for a worker, and now stand in line for compute units or a copy engine.
    in_line: FxHashSet<Task>,
    /// The executor's count of failures when cancelled tasks were last taken out of those two.
    failures_seen: u64,
    /// A task whose priority was raised may be in `ready` twice, or still be there after it has started.
    has_duplicates: bool,
    /// The last to come is the first to get a task: its thread is still awake and its cache warm.
    idle: Vec<Arc<HostWorker>>,
    /// Workers that are idle or have a task.
    num_enqueued: usize,
}

/// No handle has this value.
const DISMISSED: u64 = 1;

pub struct HostWorker {
    executor: Arc<Executor>,
    host: HostPointer,
    /// Its task, [`DISMISSED`] or 0. It follows the activity, to be read without the lock.
    call: AtomicU64,
    state: Lock<WorkerState>,
}

#[derive(Default)]
struct WorkerState {
    activity: Activity,
    /// `run_task` is calling the task's body, and alone may hand the task back.
    in_body: bool,
    /// The host has asked for the task.
    taken: bool,
    /// While it has a traced task.
    traced: Option<Assignment>,
    waiters: Wakers,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Activity {
    #[default]
    New,
    Idle,
    /// `told` once the host may have begun to run it. A worker that is `leaving` gets no more.
    Busy {
        task: Task,
        told: bool,
        leaving: bool,
    },
    Dismissed,
}

/// How a task comes back from its worker.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Return {
    AfterBody,
    ByHost,
}

impl Workers {
    #[inline]
    pub fn of(executor: &Executor) -> &Self {
        executor.hosts.get()
    }

    pub fn set_host(&self, host: HostPointer) {
        Key::of(self).release();
        self.0.lock().host = host;
    }

    pub fn set_launch_callback(&self, launch: Option<LaunchFn>) {
        Key::of(self).release();
        self.0.lock().launch = launch;
    }

    pub fn set_stop_callback(&self, stop: Option<StopFn>) {
        self.0.lock().stop = stop;
    }

    pub fn num_idle(&self) -> usize {
        self.0.lock().idle.len()
    }

    pub fn num_busy(&self) -> usize {
        let state = self.0.lock();
        state.num_enqueued - state.idle.len()
    }

    /// How many tasks lack only a worker, compute units or a copy engine.
    pub fn num_ready(&self, executor: &Executor) -> usize {
        let mut state = self.0.lock();
        state.forget_cancelled(executor);
        state.has_duplicates &= state.ready.len() > 0;
        let distinct = || state.ready.tasks().filter(|task| task.is_ready()).collect::<FxHashSet<_>>().len();
        state.in_line.len() + if state.has_duplicates { distinct() } else { state.ready.len() }
    }

    /// Whether no worker is idle or has a task.
    pub fn is_empty(&self) -> bool {
        self.0.lock().num_enqueued == 0
    }

    /// Whether `task` is ready and no worker is free to take it.
    pub fn has_none_for(&self, task: Task) -> bool {
        let state = self.0.lock();
        state.idle.is_empty() && task.is_ready()
    }

    pub(super) fn offer(&self, task: Task, priority: i32) -> bool {
        let mut state = self.0.lock();
        if !state.in_line.is_empty() {
            state.in_line.remove(&task);
        }
        state.has_duplicates |= priority != task.slot().priority() || priority != 0 && task.rank() % 2 != 0;
        state.ready.push(task, priority);
        !state.idle.is_empty()
    }

    pub(super) fn assign(&self, orders: &mut Orders) -> bool {
        self.0.lock().assign(orders)
    }

    /// The executor has stopped: dismisses the workers and calls the stop callback.
    pub(super) fn stop(&self, executor: u16) {
        let mut state = self.0.lock();
        for worker in std::mem::take(&mut state.idle) {
            state.num_enqueued -= 1;
            worker.set_activity(Activity::Dismissed);
        }
        let (stop, host) = (state.stop, state.host);
        drop(state);
        if let Some(stop) = stop {
            let local = Local::get();
            Key::EVERYTHING.acquire();
            // SAFETY: the host gave this callback for this pointer.
            let call = || tsan::call_host(|| unsafe { shield::call(stop, (host.get(),)) });
            local.enter(&local.frame(Role::Callback, executor), call);
        }
    }
}

impl State {
    fn forget_cancelled(&mut self, executor: &Executor) {
        let failures = executor.failures.count();
        if std::mem::replace(&mut self.failures_seen, failures) != failures {
            self.ready.retain(Task::is_ready);
            self.in_line.retain(|task| task.phase() == Some(Phase::Parked) || task.is_ready());
        }
    }

    /// Tasks in a backlog have left the cache. Each of these steps finds its addresses in what the one before fetched.
    #[inline]
    fn prefetch_next(&self) {
        self.ready.peek(1).inspect(|task| task.slot().prefetch());
        if let Some(task) = self.ready.peek(0) {
            PLANNER.prefetch(task, true);
            let host = host_pointer(task).get();
            [0, 64].into_iter().for_each(|offset| prefetch(host.wrapping_byte_add(offset)));
        }
    }

    /// The planner has parked a task instead of starting it.
    #[inline(never)]
    fn note_parked(&mut self, task: Task, executor: &Executor) {
        if PLANNER.is_in_line(task) {
            self.in_line.insert(task);
            if self.in_line.len() == self.in_line.capacity() {
                self.forget_cancelled(executor);
            }
        }
    }

    /// Pairs ready tasks with idle workers. True if this thread now owes launches.
    fn assign(&mut self, orders: &mut Orders) -> bool {
        let mut owed = false;
        while let Some(worker) = self.idle.last() {
            let Some(task) = self.ready.pop() else { break };
            self.prefetch_next();
            let Some(claimed) = task.slot().gate.claim(task.generation()) else { continue };
            if claimed.is_poisoned() {
                orders.conclude(task);
                continue;
            }
            if task.slot().kind().has(Kind::PLANNED) && !PLANNER.starting(task.slot(), orders) {
                let executor = worker.executor.clone();
                self.note_parked(task, &executor);
                continue;
            }
            worker.set_activity(Activity::Busy { task, told: self.launch.is_some(), leaving: false });
            if let Some(callback) = self.launch {
                Key::of(worker.workers()).acquire();
                worker.acquire_keys(task);
                let arguments = [self.host, host_pointer(task), worker.host];
                Launches::get().owe(Launch { callback, executor: worker.executor.id(), task, arguments });
                owed = true;
            }
            self.idle.pop();
        }
        owed
    }
}

fn host_pointer(task: Task) -> HostPointer {
    task.slot().record().host
}

impl HostWorker {
    pub fn new(executor: Arc<Executor>, host: HostPointer) -> Arc<Self> {
        Arc::new(Self { executor, host, call: AtomicU64::new(0), state: Lock::default() })
    }

    /// For ThreadSanitizer: the calling thread comes after the worker's last task, and all that `task` does.
    #[inline(always)]
    fn acquire_keys(&self, task: Task) {
        if tsan::is_on() {
            Key::of(self).acquire();
            sanitizer::catch_up(task);
        }
    }

    fn workers(&self) -> &Workers {
        Workers::of(&self.executor)
    }

    fn activity(&self) -> Activity {
        self.state.lock().activity
    }

    fn set_activity(&self, activity: Activity) {
        self.set_activity_in(&mut self.state.lock(), activity);
    }

    #[inline]
    fn set_activity_in(&self, state: &mut WorkerState, activity: Activity) {
        (state.activity, state.taken) = (activity, false);
        state.traced = None;
        if let Activity::Busy { task, .. } = activity
            && task.slot().kind().has(Kind::TRACED)
        {
            state.traced =
                Some(Assignment::begin(std::ptr::from_ref(self).addr(), task.raw(), || task.name()));
        }
        let call = match activity {
            Activity::New | Activity::Idle => 0,
            Activity::Busy { task, .. } => task.raw(),
            Activity::Dismissed => DISMISSED,
        };
        self.call.store(call, Release);
        if call != 0 && !state.waiters.is_empty() {
            state.waiters.wake_all();
        }
    }

    /// Offers a new worker for tasks.
    pub fn enqueue(self: &Arc<Self>) -> Result<()> {
        let (mut hosts, mut orders) = (self.workers().0.lock(), Orders::default());
        ensure!(
            self.activity() == Activity::New,
            InvalidState,
            "the worker has already been enqueued or stopped"
        );
        hosts.num_enqueued += 1;
        self.become_idle(&mut hosts, &mut self.state.lock(), false);
        hosts.assign(&mut orders);
        drop(hosts);
        carry_out(orders);
        Launches::get().make();
        Ok(())
    }

    fn become_idle(self: &Arc<Self>, hosts: &mut State, state: &mut WorkerState, leaving: bool) {
        Key::of(&**self).release();
        if leaving || self.executor.has_stopped() {
            hosts.num_enqueued -= 1;
            self.set_activity_in(state, Activity::Dismissed);
        } else {
            self.set_activity_in(state, Activity::Idle);
            hosts.idle.push(self.clone());
        }
    }

    /// Waits until the worker has a task.
    pub fn wait(&self, mut deadline: Deadline) -> Result<()> {
        // A thread that waits for work is no longer running what it pulled before.
        Local::get().pulled.set(None);
        ensure!(
            self.activity() != Activity::New,
            InvalidState,
            "the worker would never get a task: enqueue it first"
        );
        ensure!(
            sleep(self, Awaited::Other, &mut deadline)?,
            Timeout,
            "timed out waiting for a task for the worker"
        );
        if self.activity() == Activity::Dismissed {
            Key::EVERYTHING.acquire();
            return Err(error!(Cancelled, "the worker or its scheduler has stopped"));
        }
        Ok(())
    }

    /// The worker's task, without a word to the host.
    pub fn task(&self) -> Option<Task> {
        Some(self.call.load(Acquire)).filter(|&call| call > DISMISSED).map(Task::from_raw)
    }

    /// The worker's task and that task's host pointer.
    pub fn get_task(&self) -> Result<(Task, HostPointer)> {
        let mut state = self.state.lock();
        let Activity::Busy { task, told, .. } = &mut state.activity else { return Err(no_task()) };
        if !std::mem::replace(told, true) {
            Local::get().pulled.set(Some(*task));
        }
        let task = *task;
        state.taken = true;
        self.acquire_keys(task);
        drop(state);
        Ok((task, host_pointer(task)))
    }

    /// Calls the body of the worker's task, if it has one, and cleans up.
    pub fn run_task(self: &Arc<Self>) -> Result<()> {
        let (task, _) = self.get_task()?;
        if std::mem::replace(&mut self.state.lock().in_body, true) {
            return Err(in_body(task));
        }
        let local = Local::get();
        let outer = local.working.replace(Some(task).filter(|task| task.slot().kind().has(Kind::PLANNED)));
        let returned = observe::call(task, || call_body(local, task, task.slot()));
        local.working.set(outer);
        self.hand_back(Return::AfterBody, |batch, task| batch.follow(task, returned))
    }

    /// The host has run the worker's task, which has failed unless `code` is 0.
    pub fn clean_up(self: &Arc<Self>, code: i32, reason: Option<&str>) -> Result<()> {
        self.hand_back(Return::ByHost, |batch, task| {
            let failure = (code != 0).then(|| task.failure(code, reason, None));
            batch.proceed(task, NextStep { failure, continuation: None })
        })
    }

    /// The worker's task is to be handed to a worker again after `dependencies`.
    pub fn continue_after(self: &Arc<Self>, dependencies: &[u64]) -> Result<()> {
        let (task, _) = self.get_task()?;
        let continuation = Some(checked_continuation(task, dependencies)?);
        self.hand_back(Return::ByHost, |batch, task| {
            batch.proceed(task, NextStep { failure: None, continuation })
        })
    }

    /// Takes the task off the worker and has `settle` move it on.
    fn hand_back(self: &Arc<Self>, how: Return, settle: impl FnOnce(&mut Batch, Task)) -> Result<()> {
        let local = Local::get();
        // The worker goes idle first, so that the task's successor comes to it.
        let mut hosts = self.workers().0.lock();
        let mut state = self.state.lock();
        let Activity::Busy { task, leaving, .. } = state.activity else { return Err(no_task()) };
        if state.in_body && how != Return::AfterBody {
            drop((state, hosts));
            return Err(in_body(task));
        }
        state.in_body = false;
        task.release_key();
        self.become_idle(&mut hosts, &mut state, leaving);
        drop((state, hosts));
        local.pulled.set(local.pulled.get().filter(|&pulled| pulled != task));

        Launches::get().postponed_during(|| {
            let queue = local.queue(self.executor.id());
            let mut batch = Batch::new(local, queue.as_deref());
            settle(&mut batch, task);
            batch.assign_to_hosts(self.executor.id());
            batch.finish();
        });
        Ok(())
    }

    /// The worker gets no more tasks. One that the host has not been told of goes to another worker.
    pub fn stop(self: &Arc<Self>) {
        let mut hosts = self.workers().0.lock();
        let mut state = self.state.lock();
        let activity = state.activity;
        let taken = state.taken;
        if let Activity::Busy { task, told: true, leaving } = &mut state.activity
            && (taken || !Launches::get().withdraw(*task))
        {
            *leaving = true;
            return;
        }
        self.set_activity_in(&mut state, Activity::Dismissed);
        drop(state);
        hosts.num_enqueued -= usize::from(matches!(activity, Activity::Idle | Activity::Busy { .. }));
        hosts.idle.retain(|other| !Arc::ptr_eq(other, self));
        drop(hosts);
        if let Activity::Busy { task, .. } = activity {
            let kind = task.slot().kind();
            task.slot().gate.rearm(Phase::Waiting, 0);
            let mut batch = Batch::new(Local::get(), None);
            batch.enqueue(task, kind, false);
            batch.finish();
        }
    }

    /// The host is done with the worker. A task that it took and did not clean up fails.
    pub fn destroy(self: &Arc<Self>) {
        self.stop();
        // An error says that there was no such task, or that the thread in its body will clean it up.
        let _ = self.clean_up(-1, Some("its worker was destroyed before the task was cleaned up"));
    }
}

fn no_task() -> crate::error::Error {
    error!(InvalidState, "the worker has no task")
}

fn in_body(task: Task) -> crate::error::Error {
    error!(InvalidState, "the worker is running the body of {task}, and cleans up when that returns")
}

impl Signal for HostWorker {
    fn is_set(&self) -> bool {
        self.call.load(Acquire) != 0
    }

    fn watch(&self, waker: &Waker) {
        self.state.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.state.lock().waiters.remove(waker);
    }
}
