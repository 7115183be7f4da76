//! Workers that belong to the host. They pull their tasks, or are told of them by the launch callback.

use std::ffi::c_void;
use std::task::Waker;

use super::batch::Batch;
use super::local::{Local, Role};
use super::plan::planner;
use super::queue::ByPriority;
use super::sleep::{Awaited, Deadline, Signal, Wakers, sleep};
use super::{Executor, handover, observe};
use crate::error::{HostPointer, Result, ensure, error};
use crate::sync::{Arc, AtomicBool, Lock, Ordering::*};
use crate::sys::thread::PerThread;
use crate::task::{Edges, Kind, Phase, Task};
use crate::trace::Shift;
use crate::tsan::{self, Key};
use crate::tuning::LAUNCH_DEPTH;

pub type LaunchFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void);
pub type StopFn = unsafe extern "C" fn(*mut c_void);

/// Locked before any worker's own state.
#[derive(Default)]
pub struct Hosts(Lock<State>);

#[derive(Default)]
struct State {
    host: HostPointer,
    launch: Option<LaunchFn>,
    stop: Option<StopFn>,
    ready: ByPriority,
    /// The last to come is the first to get a task: its thread is still awake and its cache warm.
    idle: Vec<Arc<HostWorker>>,
    /// Workers that are idle or have a task.
    enlisted: usize,
}

pub struct HostWorker {
    executor: Arc<Executor>,
    host: HostPointer,
    /// It has a task or has been dismissed. Lets a wait spin without the lock.
    called: AtomicBool,
    state: Lock<WorkerState>,
}

#[derive(Default)]
struct WorkerState {
    duty: Duty,
    /// `run_task` is calling the task's body, and alone may hand the task back.
    in_body: bool,
    /// The host has asked for the task.
    taken: bool,
    /// While it has a traced task.
    shift: Option<Shift>,
    waiters: Wakers,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Duty {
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
    /// By the host, which will enqueue the worker again itself.
    Aside,
}

/// A call of the launch callback that some thread owes.
pub struct Launch {
    callback: LaunchFn,
    executor: u16,
    task: Task,
    arguments: [HostPointer; 3],
}

impl Executor {
    pub fn set_host(&self, host: HostPointer) {
        Key::of(&self.hosts).release();
        self.hosts.0.lock().host = host;
    }

    pub fn set_launch_callback(&self, launch: Option<LaunchFn>) {
        Key::of(&self.hosts).release();
        self.hosts.0.lock().launch = launch;
    }

    pub fn set_stop_callback(&self, stop: Option<StopFn>) {
        self.hosts.0.lock().stop = stop;
    }

    pub fn num_idle_host_workers(&self) -> usize {
        self.hosts.0.lock().idle.len()
    }

    pub(super) fn has_host_workers(&self) -> bool {
        self.hosts.0.lock().enlisted > 0
    }

    /// Whether `task` is ready and no host worker is free to take it.
    pub(super) fn has_no_worker_for(&self, task: Task) -> bool {
        let state = self.hosts.0.lock();
        state.idle.is_empty() && task.is_ready()
    }

    /// Queues a ready task for the host's workers. If one is idle, the caller must assign it a task.
    #[must_use]
    pub(super) fn offer_to_hosts(&self, task: Task, priority: i32) -> bool {
        let mut state = self.hosts.0.lock();
        state.ready.push(task, priority);
        !state.idle.is_empty()
    }

    /// Pairs ready tasks with idle host workers. True if this thread now owes launches.
    pub(super) fn assign_to_hosts(&self, local: &Local) -> bool {
        self.hosts.0.lock().assign(local)
    }

    /// The executor has stopped: dismisses the workers and calls the stop callback.
    pub(super) fn stop_hosts(&self) {
        let mut state = self.hosts.0.lock();
        for worker in std::mem::take(&mut state.idle) {
            state.enlisted -= 1;
            worker.set_duty(Duty::Dismissed);
        }
        let (stop, host) = (state.stop, state.host);
        drop(state);
        if let Some(stop) = stop {
            let local = Local::get();
            Key::EVERYTHING.acquire();
            // SAFETY: the host gave this callback for this pointer.
            let call = || tsan::call_host(|| unsafe { stop(host.get()) });
            local.enter(&local.frame(Role::Callback, self.id), call);
        }
    }
}

impl State {
    /// Pairs ready tasks with idle workers. True if this thread now owes launches.
    fn assign(&mut self, local: &Local) -> bool {
        let mut owed = false;
        while let Some(worker) = self.idle.last() {
            let Some(task) = self.ready.pop() else { break };
            if task.slot().gate.claim(task.generation()).is_none() {
                continue;
            }
            if task.slot().kind().has(Kind::PLANNED) && !planner().starting(task) {
                continue;
            }
            worker.set_duty(Duty::Busy { task, told: self.launch.is_some(), leaving: false });
            if let Some(callback) = self.launch {
                Key::of(&worker.executor.hosts).acquire();
                worker.take_over(task);
                let arguments = [self.host, host_pointer(task), worker.host];
                local.launches.borrow_mut().push_back(Launch {
                    callback,
                    executor: worker.executor.id,
                    task,
                    arguments,
                });
                owed = true;
            }
            self.idle.pop();
        }
        owed
    }
}

fn host_pointer(task: Task) -> HostPointer {
    task.slot().existing_record().map(|record| record.host).unwrap_or_default()
}

/// Calls the launch callbacks that this thread owes, unless one further up its stack will.
pub(super) fn launch_owed(local: &Local) {
    if local.launch_depth.get() < LAUNCH_DEPTH {
        launch_all(local);
    }
}

/// Calls them whatever the depth: the caller may be about to wait for one of those tasks.
/// A wait that ends by itself leaves them once the stack is deep, or callbacks that poll would overflow it.
pub(super) fn launch_before_sleeping(local: &Local, deadline: Deadline) {
    if deadline == Deadline::Never || local.launch_depth.get() < LAUNCH_DEPTH || local.has_stack_to_spare() {
        launch_all(local);
    }
}

/// Takes back the launch of `task`, if this thread has yet to make it.
fn withdraw_launch(task: Task) -> bool {
    let mut launches = Local::get().launches.borrow_mut();
    let place = launches.iter().rposition(|launch| launch.task == task);
    place.and_then(|place| launches.remove(place)).is_some()
}

fn launch_all(local: &Local) {
    let next = || local.launches.borrow_mut().pop_front();
    let depth = local.launch_depth.replace(local.launch_depth.get() + 1);
    while let Some(Launch { callback, executor, arguments, .. }) = next() {
        let [scheduler, task, worker] = arguments.map(HostPointer::get);
        // SAFETY: the host gave this callback for these pointers.
        let call = || tsan::call_host(|| unsafe { callback(scheduler, task, worker) });
        local.enter(&local.frame(Role::Callback, executor), call);
    }
    local.launch_depth.set(depth);
}

impl HostWorker {
    pub fn new(executor: Arc<Executor>, host: HostPointer) -> Arc<Self> {
        Arc::new(Self { executor, host, called: AtomicBool::new(false), state: Lock::default() })
    }

    /// For ThreadSanitizer: the calling thread comes after the worker's last task, and all that `task` does.
    #[inline(always)]
    fn take_over(&self, task: Task) {
        if tsan::is_on() {
            Key::of(self).acquire();
            handover::catch_up(task);
        }
    }

    fn duty(&self) -> Duty {
        self.state.lock().duty
    }

    fn set_duty(&self, duty: Duty) {
        let mut state = self.state.lock();
        (state.duty, state.taken) = (duty, false);
        state.shift = None;
        if let Duty::Busy { task, .. } = duty
            && task.slot().kind().has(Kind::TRACED)
        {
            state.shift = Some(Shift::begin(std::ptr::from_ref(self).addr(), task.raw(), || task.name()));
        }
        let called = matches!(duty, Duty::Busy { .. } | Duty::Dismissed);
        self.called.store(called, Release);
        if called {
            state.waiters.wake_all();
        }
    }

    /// Offers a new worker for tasks.
    pub fn enqueue(self: &Arc<Self>) -> Result<()> {
        let local = Local::get();
        let mut hosts = self.executor.hosts.0.lock();
        ensure!(self.duty() == Duty::New, InvalidState, "the worker has already been enqueued or stopped");
        hosts.enlisted += 1;
        self.become_idle(&mut hosts, false);
        hosts.assign(local);
        drop(hosts);
        launch_owed(local);
        Ok(())
    }

    /// Takes back the offer of a worker that is idle, until it is enqueued again. False if it is not idle.
    pub fn withdraw(self: &Arc<Self>) -> bool {
        let mut hosts = self.executor.hosts.0.lock();
        let Some(place) = hosts.idle.iter().rposition(|other| Arc::ptr_eq(other, self)) else { return false };
        hosts.idle.remove(place);
        hosts.enlisted -= 1;
        self.set_duty(Duty::New);
        true
    }

    fn become_idle(self: &Arc<Self>, hosts: &mut State, leaving: bool) {
        Key::of(&**self).release();
        if leaving || self.executor.activity.has_stopped() {
            hosts.enlisted -= 1;
            self.set_duty(Duty::Dismissed);
        } else {
            self.set_duty(Duty::Idle);
            hosts.idle.push(self.clone());
        }
    }

    /// Waits until the worker has a task.
    pub fn wait(&self, mut deadline: Deadline) -> Result<()> {
        // A thread that waits for work is no longer running what it pulled before.
        Local::get().pulled.set(None);
        ensure!(
            self.duty() != Duty::New,
            InvalidState,
            "the worker would never get a task: enqueue it first"
        );
        ensure!(
            sleep(self, Awaited::Other, &mut deadline)?,
            Timeout,
            "timed out waiting for a task for the worker"
        );
        if self.duty() == Duty::Dismissed {
            Key::EVERYTHING.acquire();
            return Err(error!(Cancelled, "the worker or its scheduler has stopped"));
        }
        Ok(())
    }

    /// The worker's task, without a word to the host.
    pub fn task(&self) -> Option<Task> {
        if let Duty::Busy { task, .. } = self.duty() { Some(task) } else { None }
    }

    /// The worker's task and that task's host pointer.
    pub fn get_task(&self) -> Result<(Task, HostPointer)> {
        let mut state = self.state.lock();
        let Duty::Busy { task, told, .. } = &mut state.duty else { return Err(no_task()) };
        if !std::mem::replace(told, true) {
            Local::get().pulled.set(Some(*task));
        }
        let task = *task;
        state.taken = true;
        self.take_over(task);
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
        let (code, requests) = observe::call(task, || super::context::call_body(local, task));
        local.working.set(outer);
        self.hand_back(Return::AfterBody, |batch, task| batch.follow_requests(task, code, requests))
    }

    /// The host has run the worker's task, which has failed unless `code` is 0.
    pub fn clean_up(self: &Arc<Self>, code: i32, reason: Option<&str>) -> Result<()> {
        self.hand_back(Return::ByHost, |batch, task| {
            batch.proceed(task, (code != 0).then(|| task.failure(code, reason, None)), None)
        })
    }

    /// The worker's task has succeeded, and the worker gets no other until it is enqueued again.
    pub fn clean_up_and_step_aside(self: &Arc<Self>) -> Result<()> {
        self.hand_back(Return::Aside, |batch, task| batch.proceed(task, None, None))
    }

    /// The worker's task is to be handed to a worker again after `dependencies`.
    pub fn continue_after(self: &Arc<Self>, dependencies: &[u64]) -> Result<()> {
        let (task, _) = self.get_task()?;
        ensure!(!dependencies.contains(&task.raw()), InvalidArgument, "{task} cannot continue after itself");
        let (mut edges, slots) = (Edges::default(), &Local::get().slots);
        edges.add(dependencies)?;
        edges.reserve(slots)?;
        observe::depends(task, dependencies);
        let mut edges = Some(edges);
        let handed_back =
            self.hand_back(Return::ByHost, |batch, task| batch.proceed(task, None, edges.take()));
        edges.iter_mut().for_each(|edges| edges.abandon(slots));
        handed_back
    }

    /// Takes the task off the worker and has `settle` move it on.
    fn hand_back(self: &Arc<Self>, how: Return, settle: impl FnOnce(&mut Batch, Task)) -> Result<()> {
        let local = Local::get();
        // The worker goes idle first, so that the task's successor comes to it.
        let mut hosts = self.executor.hosts.0.lock();
        let mut state = self.state.lock();
        let Duty::Busy { task, leaving, .. } = state.duty else { return Err(no_task()) };
        if state.in_body && how != Return::AfterBody {
            drop((state, hosts));
            return Err(in_body(task));
        }
        state.in_body = false;
        task.hand_over();
        drop(state);
        if how == Return::Aside && !leaving {
            hosts.enlisted -= 1;
            self.set_duty(Duty::New);
        } else {
            self.become_idle(&mut hosts, leaving);
        }
        drop(hosts);
        local.pulled.set(local.pulled.get().filter(|&pulled| pulled != task));

        // Inside a launch callback, the next launch waits for that one to return.
        let depth = local.launch_depth.replace(LAUNCH_DEPTH);
        let seat = local.seat(self.executor.id);
        let mut batch = Batch::new(local, seat.as_deref());
        settle(&mut batch, task);
        batch.finish();
        self.executor.hosts.0.lock().assign(local);
        local.launch_depth.set(depth);
        if depth == 0 {
            launch_owed(local);
        }
        Ok(())
    }

    /// The worker gets no more tasks. One that the host has not been told of goes to another worker.
    pub fn stop(self: &Arc<Self>) {
        let mut hosts = self.executor.hosts.0.lock();
        let mut state = self.state.lock();
        let duty = state.duty;
        let taken = state.taken;
        if let Duty::Busy { task, told: true, leaving } = &mut state.duty
            && (taken || !withdraw_launch(*task))
        {
            *leaving = true;
            return;
        }
        state.duty = Duty::Dismissed;
        drop(state);
        self.set_duty(Duty::Dismissed);
        hosts.enlisted -= usize::from(matches!(duty, Duty::Idle | Duty::Busy { .. }));
        hosts.idle.retain(|other| !Arc::ptr_eq(other, self));
        drop(hosts);
        if let Duty::Busy { task, .. } = duty {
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
        self.called.load(Acquire)
    }

    fn watch(&self, waker: &Waker) {
        self.state.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.state.lock().waiters.remove(waker);
    }
}
