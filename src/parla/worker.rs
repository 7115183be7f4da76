//! The counterpart of an `InnerWorker`: how it gets a task.
//!
//! The host reads `ready` and `task` without a call, so they are set when the task is assigned. For that,
//! every Parla scheduler has [`launched`] as its executor's launch callback.

use std::ffi::c_void;
use std::sync::Weak;
use std::task::Waker;

use super::dispatcher::Dispatcher;
use super::field::Field;
use super::report::{report, report_deleted};
use super::task::Node;
use crate::error::{HostPointer, Result, ensure};
use crate::executor::{self, Awaited, Deadline, Signal, Wakers};
use crate::host::HostWorker;
use crate::shield;
use crate::sync::{Arc, AtomicBool, AtomicPtr, Lock, MutexGuard, Ordering::*};
use crate::sys::fork::PerProcess;
use crate::task::{Kind, Task};
use crate::tsan::{self, Key};

pub struct WorkerFields {
    pub py_worker: Field<AtomicPtr<c_void>>,
    pub task: Field<AtomicPtr<c_void>>,
    pub ready: Field<AtomicBool>,
}

pub struct Worker {
    /// It shows a task or has been stopped. Lets a wait spin without the lock.
    called: AtomicBool,
    inner: Lock<Inner>,
}

/// A worker's place in one scheduler.
pub(super) struct Membership {
    pub dispatcher: Arc<Dispatcher>,
    pub core: Arc<HostWorker>,
}

#[derive(Default)]
pub(super) struct Inner {
    fields: Option<WorkerFields>,
    pub membership: Option<Arc<Membership>>,
    pub stopped: bool,
    pub assignment: Option<Assignment>,
    /// From the scheduler, while the host has assigned another by hand.
    pub next: Option<Assignment>,
    /// The task that it cleaned up last, until it waits again.
    pub finished: Option<Arc<Node>>,
    waiters: Wakers,
}

/// A task from its assignment to its clean-up.
pub(super) struct Assignment {
    pub node: Arc<Node>,
    /// What the host will call it, even after deleting it.
    pub host: HostPointer,
    pub source: Source,
    pub progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Scheduler,
    Host,
    /// The scheduler has stopped, and has ended the task without waiting for its clean-up.
    Stopped,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Shown,
    /// A wait has returned with it.
    Woken,
    Taken,
    /// The host has cleared the fields.
    Removed,
}

impl Assignment {
    fn new(node: Arc<Node>, source: Source) -> Self {
        Self { host: node.host(), node, source, progress: Progress::Shown }
    }
}

impl Inner {
    fn shown(&mut self) -> Option<&mut Assignment> {
        self.assignment.as_mut().filter(|assignment| assignment.progress < Progress::Removed)
    }

    fn serves(&self, dispatcher: &Arc<Dispatcher>) -> bool {
        self.membership.as_ref().is_some_and(|membership| Arc::ptr_eq(&membership.dispatcher, dispatcher))
    }

    pub fn settle_finished(&mut self) {
        self.finished.take().into_iter().for_each(|node| node.settle());
    }

    /// The task that the scheduler has given it.
    fn scheduled(&mut self) -> Option<&mut Assignment> {
        self.assignment
            .iter_mut()
            .chain(&mut self.next)
            .find(|assignment| assignment.source == Source::Scheduler)
    }
}

static WORKERS: PerProcess<Lock<Vec<Weak<Worker>>>> = PerProcess::new();

impl Worker {
    pub fn new(fields: WorkerFields) -> Arc<Self> {
        let inner = Inner { fields: Some(fields), ..Inner::default() };
        let worker = Arc::new(Self { called: AtomicBool::new(false), inner: Lock::new(inner) });
        let mut all = WORKERS.get().lock();
        if all.len() == all.capacity() {
            all.retain(|other| other.strong_count() > 0);
        }
        all.push(Arc::downgrade(&worker));
        worker
    }

    /// For the slow side: a task does not know its worker.
    pub(super) fn all() -> Vec<Arc<Self>> {
        WORKERS.get().lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    /// Brings the fields and the waits up to date.
    pub(super) fn publish(&self, inner: &mut Inner) {
        if inner.next.is_some() && inner.shown().is_none() {
            inner.assignment = inner.next.take();
        }
        let shown = inner.shown().map(|assignment| assignment.host);
        if let Some(fields) = &inner.fields {
            fields.task.get().store(shown.unwrap_or_default().get(), Release);
            fields.ready.get().store(shown.is_some(), Release);
        }
        let called = shown.is_some() || inner.stopped;
        self.called.store(called, Release);
        if called {
            inner.waiters.wake_all();
        }
    }

    /// Gives the worker a place in a scheduler, and returns its half there. None if it has that place already.
    pub(super) fn join(self: &Arc<Self>, dispatcher: &Arc<Dispatcher>) -> Result<Option<Arc<HostWorker>>> {
        let mut inner = self.lock();
        if inner.serves(dispatcher) {
            return Ok(None);
        } else if let Some(membership) = &inner.membership {
            ensure!(
                membership.dispatcher.is_stopping(),
                InvalidState,
                "the worker belongs to another scheduler that is running"
            );
            (inner.stopped, inner.assignment, inner.next) = (false, None, None);
            self.publish(&mut inner);
        }
        let core = HostWorker::new(
            dispatcher.executor.clone(),
            HostPointer::new(Arc::as_ptr(self).cast_mut().cast()),
        );
        inner.membership = Some(Arc::new(Membership { dispatcher: dispatcher.clone(), core: core.clone() }));
        Ok(Some(core))
    }

    pub(super) fn serves(&self, dispatcher: &Arc<Dispatcher>) -> bool {
        self.lock().serves(dispatcher)
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.lock().fields.is_none()
    }

    /// Offers the worker for tasks, unless it has been offered or stopped.
    pub fn enqueue(&self) {
        let inner = self.lock();
        let membership = inner.membership.clone().filter(|_| !inner.stopped);
        drop(inner);
        membership.iter().for_each(|membership| _ = membership.core.enqueue());
    }

    pub fn wait(&self) -> Result<()> {
        executor::set_pulled(None);
        let mut inner = self.lock();
        inner.settle_finished();
        while !inner.stopped && inner.shown().is_none() {
            drop(inner);
            executor::sleep(self, Awaited::Other, &mut Deadline::Never)?;
            inner = self.lock();
        }
        let Some(assignment) = inner.shown() else {
            let membership = inner.membership.clone();
            drop(inner);
            return membership.map_or(Ok(()), |membership| membership.dispatcher.stop.await_cleared_flag());
        };
        assignment.progress = assignment.progress.max(Progress::Woken);
        let awaited = assignment.node.awaited();
        drop(inner);
        Node::await_results(&awaited)
    }

    /// Null if there is none, or the host has deleted it meanwhile.
    pub fn get_task(&self) -> HostPointer {
        let mut inner = self.lock();
        let is_pulling = inner
            .membership
            .as_ref()
            .is_some_and(|membership| membership.dispatcher.launch_callback().is_none());
        let Some(assignment) = inner.shown() else { return HostPointer::default() };
        if assignment.node.host().is_null() && assignment.progress < Progress::Taken {
            self.discard(inner);
            return HostPointer::default();
        }
        assignment.progress = Progress::Taken;
        let host = assignment.node.host();
        if is_pulling && assignment.source == Source::Scheduler {
            executor::set_pulled(Some(assignment.node.task));
        }
        host
    }

    /// Whether it is between a wait and `get_task`.
    pub(super) fn is_notified_by(&self, dispatcher: &Arc<Dispatcher>) -> bool {
        let mut inner = self.lock();
        inner.serves(dispatcher)
            && inner.shown().is_some_and(|assignment| assignment.progress == Progress::Woken)
    }

    pub fn assign_task(&self, node: &Arc<Node>) -> Result<()> {
        let mut inner = self.lock();
        let is_free = inner.shown().is_none() && inner.scheduled().is_none();
        ensure!(is_free, InvalidState, "cannot assign {} to a worker that has a task", node.task);
        inner.assignment = Some(Assignment::new(node.clone(), Source::Host));
        self.publish(&mut inner);
        Ok(())
    }

    pub fn remove_task(&self) {
        let mut inner = self.lock();
        inner.assignment.iter_mut().for_each(|assignment| assignment.progress = Progress::Removed);
        self.publish(&mut inner);
    }

    /// A task that it shows already is still the host's to run.
    pub fn stop(&self) {
        let mut inner = self.lock();
        inner.stopped = true;
        let membership = inner.membership.clone();
        drop(inner);
        // First, so that it takes no task once the host can see that it has stopped.
        membership.iter().for_each(|membership| membership.core.stop());
        let mut inner = self.lock();
        self.publish(&mut inner);
        inner.settle_finished();
    }

    /// The scheduler has stopped, and ends the worker's task without waiting for its clean-up.
    pub(super) fn abort_task(&self) {
        let mut inner = self.lock();
        let had_task = inner.scheduled().map(|assignment| assignment.source = Source::Stopped).is_some();
        let membership = inner.membership.clone().filter(|_| had_task);
        drop(inner);
        membership.iter().for_each(|membership| membership.fail("the scheduler stopped"));
    }

    /// The host has deleted its object.
    pub fn delete(&self) {
        self.lock().fields = None;
        self.stop();
        let mut inner = self.lock();
        let (assignments, membership) =
            ([inner.assignment.take(), inner.next.take()], inner.membership.clone());
        drop(inner);
        let Some(membership) = membership else { return };
        for Assignment { node, source, progress, .. } in assignments.into_iter().flatten() {
            if progress < Progress::Taken {
                membership.dispatcher.take_back(&node);
            }
            if source == Source::Scheduler && progress < Progress::Taken {
                membership.give_back();
            } else if source == Source::Scheduler {
                report(&format!(
                    "the worker of {} was deleted before the clean-up, so it has failed",
                    node.task
                ));
                membership.fail("its worker was deleted");
            }
        }
    }

    fn discard(&self, mut inner: MutexGuard<Inner>) {
        let (assignment, membership) = (inner.assignment.take(), inner.membership.clone());
        self.publish(&mut inner);
        drop(inner);
        if let (Some(Assignment { node, source: Source::Scheduler, .. }), Some(membership)) =
            (assignment, membership)
        {
            membership.fail_deleted(node.task);
        }
    }

    /// The executor has given it a task.
    fn receive(&self) {
        let mut inner = self.lock();
        let Some(membership) = &inner.membership else { return };
        let Some(task) = membership.core.task() else { return };
        let node = if !task.slot().kind().has(Kind::TRANSFER) {
            Node::of(task)
        } else {
            let dispatcher = membership.dispatcher.clone();
            drop(inner);
            let node = (!dispatcher.is_stopping()).then(|| dispatcher.make_data_task(task)).flatten();
            inner = self.lock();
            node
        };
        node.iter().for_each(|node| node.note_launch());

        // What follows is decided under the lock, against a stop and against the deletion of the task.
        let assignment =
            node.map(|node| Assignment::new(node, Source::Scheduler)).filter(|it| !it.host.is_null());
        let Some(membership) = &inner.membership else { return };
        let is_stopping = membership.dispatcher.is_stopping();
        let (unshown, membership) = match assignment {
            Some(assignment) if !is_stopping && !inner.stopped => return self.show(inner, assignment),
            unshown => (unshown, membership.clone()),
        };
        drop(inner);
        unshown.iter().for_each(|assignment| membership.dispatcher.take_back(&assignment.node));
        if is_stopping {
            membership.fail("the scheduler stopped");
        } else if unshown.is_some() {
            membership.give_back();
        } else {
            membership.fail_deleted(task);
        }
    }

    fn show(&self, mut inner: MutexGuard<Inner>, mut assignment: Assignment) {
        let launch = inner.membership.as_ref().and_then(|membership| {
            let callback = membership.dispatcher.launch_callback()?;
            assignment.progress = Progress::Taken;
            let py_worker = inner.fields.as_ref().map(|fields| fields.py_worker.get().load(Relaxed));
            Some((
                callback,
                membership.dispatcher.stop.py_scheduler(),
                assignment.node.py_task(),
                py_worker.unwrap_or_default(),
            ))
        });
        inner.next = Some(assignment);
        // A thread that wakes needs the lock at once, and may take this one's core.
        let mut waiters = (!inner.waiters.is_empty()).then(|| std::mem::take(&mut inner.waiters));
        self.publish(&mut inner);
        drop(inner);
        waiters.iter_mut().for_each(Wakers::wake_all);
        if let Some((callback, py_scheduler, py_task, py_worker)) = launch {
            Key::EVERYTHING.acquire();
            // SAFETY: the host gave this callback for these pointers.
            tsan::call_host(|| unsafe { shield::call(callback, (py_scheduler, py_task.get(), py_worker)) });
        }
    }

    /// The host has deleted `node`. If that is its task and it has not looked yet, it never sees it.
    pub(super) fn withdraw(&self, node: &Node) {
        let mut inner = self.lock();
        let unseen = inner.shown().filter(|it| it.progress == Progress::Shown && it.source != Source::Host);
        if unseen.is_some_and(|unseen| std::ptr::eq(&*unseen.node, node)) {
            self.discard(inner);
        }
    }
}

impl Membership {
    /// Ends the worker's task, which its caller has taken over.
    pub fn fail(&self, reason: &str) {
        // It has a task, so this is not refused.
        let _ = self.core.clean_up(-1, Some(reason));
    }

    pub fn fail_deleted(&self, task: Task) {
        report_deleted(task);
        self.fail("it was deleted");
    }

    /// Lets another worker have it.
    fn give_back(&self) {
        let task = self.core.task();
        self.core.stop();
        let _ = self.core.continue_after(&[]);
        task.into_iter().for_each(|task| self.dispatcher.cancel_if_stopping(task));
    }
}

/// The executor has assigned a task to a worker.
pub(super) unsafe extern "C" fn launched(_scheduler: *mut c_void, _task: *mut c_void, worker: *mut c_void) {
    let _library = tsan::enter();
    let worker = worker.cast_const().cast::<Worker>();
    // SAFETY: `join` gave this pointer, and its scheduler keeps the worker for as long as it has a task.
    let worker = unsafe {
        Arc::increment_strong_count(worker);
        Arc::from_raw(worker)
    };
    worker.receive();
}

impl Signal for Worker {
    fn is_set(&self) -> bool {
        self.called.load(Acquire)
    }

    fn watch(&self, waker: &Waker) {
        self.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.lock().waiters.remove(waker);
    }
}
