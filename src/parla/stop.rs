//! Stopping a scheduler, and telling the host.
//!
//! Parla's waiter holds a lock while it tests `should_run`, and keeps it while it joins the workers. The stop
//! callback takes that lock, wakes the waiter and stops the workers. So one call cannot do:
//!
//! - If the flag is cleared first, the waiter may take the lock and join workers that the callback cannot stop.
//! - If it is cleared afterwards, the waiter may have been woken, have seen it set, and sleep for good.
//!
//! The thread in `run` therefore calls back, clears the flag and calls back again. Nobody joins that thread
//! under the lock. A stop on the thread that made the scheduler cannot race with the waiter, which is that same
//! thread, so there the flag is cleared and the callback is called once, as it is when there is no `run`.

use std::ffi::c_void;
use std::task::Waker;
use std::time::Duration;

use super::barrier::Census;
use super::worker::Source;
use super::{Field, Scheduler, this_thread};
use crate::error::{HostPointer, Result};
use crate::executor::{self, Awaited, Deadline, Signal, Wakers};
use crate::scheduler;
use crate::sync::{Arc, AtomicBool, AtomicPtr, Lock, Ordering::*, fence};
use crate::tsan::{self, Key};
use crate::tuning::{PARLA_RUN_GRACE, PARLA_WATCH_PERIOD};

pub struct SchedulerFields {
    pub should_run: Field<AtomicBool>,
    pub py_scheduler: Field<AtomicPtr<c_void>>,
    pub stop_callback: Field<AtomicPtr<c_void>>,
}

pub struct Stop {
    /// No task starts any more.
    begun: AtomicBool,
    creator: usize,
    inner: Lock<Inner>,
}

struct Inner {
    fields: Option<SchedulerFields>,
    phase: Phase,
    /// How many threads are in `run`.
    runners: usize,
    /// The host calls `activate`, so no `run` is on its way.
    is_polled: bool,
    watchers: Wakers,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Running,
    /// The host has yet to be told.
    Due,
    /// The first of two callbacks is under way.
    Telling,
    /// `should_run` is false.
    Cleared,
}

impl Inner {
    fn enter(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        if phase == Phase::Cleared {
            self.fields.iter().for_each(|fields| fields.should_run.get().store(false, SeqCst));
        }
        self.watchers.wake_all();
    }

    /// The host may clear the flag itself, to have `run` return.
    fn should_run(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.should_run.get().load(Relaxed))
    }
}

impl Stop {
    pub fn new(fields: SchedulerFields) -> Self {
        let inner = Inner {
            fields: Some(fields),
            phase: Phase::Running,
            runners: 0,
            is_polled: false,
            watchers: Wakers::default(),
        };
        Self { begun: AtomicBool::new(false), creator: this_thread(), inner: Lock::new(inner) }
    }

    fn await_phase(&self, phase: Phase, timeout: Duration) -> Result<()> {
        executor::sleep(&Reached(self, phase), Awaited::Other, &mut Deadline::After(timeout)).map(drop)
    }

    fn call_back(&self) {
        let inner = self.inner.lock();
        let Some(fields) = &inner.fields else { return };
        let (callback, host) =
            (fields.stop_callback.get().load(Relaxed), fields.py_scheduler.get().load(Relaxed));
        drop(inner);
        // SAFETY: the field holds null or a function of this type, which the host gave for this pointer.
        unsafe {
            if let Some(callback) =
                std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(*mut c_void)>>(callback)
            {
                Key::EVERYTHING.acquire();
                tsan::call_host(|| callback(host));
            }
        }
    }

    /// Tells the host, or has `run` do it.
    fn tell(&self) -> Result<()> {
        let mut inner = self.inner.lock();
        if this_thread() != self.creator {
            inner.enter(Phase::Due);
            if inner.runners > 0 {
                return Ok(());
            } else if !inner.is_polled {
                drop(inner);
                self.await_phase(Phase::Telling, PARLA_RUN_GRACE)?;
                inner = self.inner.lock();
            }
        }
        if inner.phase <= Phase::Due {
            inner.enter(Phase::Cleared);
            drop(inner);
            self.call_back();
        }
        Ok(())
    }
}

/// The executor has no task left and no hold.
pub(super) unsafe extern "C" fn drained(scheduler: *mut c_void) {
    let _library = tsan::enter();
    let scheduler = scheduler.cast_const().cast::<Scheduler>();
    // SAFETY: `Scheduler::new` gave this pointer, and `delete` keeps it alive until this callback has returned.
    let scheduler = unsafe {
        Arc::increment_strong_count(scheduler);
        Arc::from_raw(scheduler)
    };
    if scheduler.begin_stop() {
        Census::count_stop();
        scheduler.stop.tell().unwrap_or_else(|error| super::complain(&error.message()));
    }
}

impl Scheduler {
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.begun.load(Acquire)
    }

    /// True for the first caller.
    fn begin_stop(&self) -> bool {
        let is_first = !self.stop.begun.swap(true, SeqCst);
        if is_first {
            self.report_failures();
        }
        is_first
    }

    /// Ends every task. One that is running may never be cleaned up: that is how Parla treats an exception.
    fn end_tasks(&self) {
        let cores: Vec<_> = self.lock_workers().iter().map(|(_, core)| core.clone()).collect();
        cores.iter().for_each(|core| core.stop());
        // Pairs with the fence in `cancel_if_stopping`.
        fence(SeqCst);
        for task in self.executor.unfinished_tasks().collect::<Vec<_>>() {
            // It is refused if the task has a worker or has ended.
            let _ = executor::cancel(task);
        }
        for worker in self.workers() {
            let mut inner = worker.lock();
            let had_task = inner.scheduled().map(|job| job.source = Source::Stopped).is_some();
            let post = inner.post.clone().filter(|_| had_task);
            drop(inner);
            post.iter().for_each(|post| post.fail("the scheduler stopped"));
        }
        Census::count_stop();
    }

    pub fn stop(&self) -> Result<()> {
        if !self.begin_stop() {
            return Ok(());
        }
        self.end_tasks();
        self.stop.tell()
    }

    /// The host has deleted its object.
    pub fn delete(self: Arc<Self>) {
        let mut inner = self.stop.inner.lock();
        inner.fields = None;
        inner.enter(Phase::Cleared);
        drop(inner);
        if self.begin_stop() {
            self.end_tasks();
        }
        self.workers().iter().for_each(|worker| worker.stop());
        if scheduler::shut_down(&self.executor).is_ok() {
            self.lock_workers().clear();
        } else {
            // The caller is one of the executor's callbacks, and more of those may be on their way.
            std::mem::forget(self);
        }
        Census::count_deletion();
    }

    pub fn run(&self) -> Result<()> {
        let stop = &self.stop;
        let mut inner = stop.inner.lock();
        inner.runners += 1;
        let mut slept = Ok(());
        while inner.phase == Phase::Running && inner.should_run() && slept.is_ok() {
            drop(inner);
            slept = stop.await_phase(Phase::Due, PARLA_WATCH_PERIOD);
            self.look_round();
            inner = stop.inner.lock();
        }
        inner.runners -= 1;
        if inner.phase == Phase::Due {
            inner.enter(Phase::Telling);
            drop(inner);
            stop.call_back();
            stop.inner.lock().enter(Phase::Cleared);
            stop.call_back();
        }
        slept
    }

    /// One round of `run`, without the sleep.
    pub fn activate(&self) -> Result<()> {
        self.stop.inner.lock().is_polled = true;
        // Even a wait with no time looks for deadlocks.
        self.stop.await_phase(Phase::Due, Duration::ZERO)?;
        self.look_round();
        Ok(())
    }

    /// A worker that the first callback has stopped waits here, so that it finds `should_run` false.
    pub(super) fn await_cleared_flag(&self) -> Result<()> {
        let is_telling = self.stop.inner.lock().phase == Phase::Telling;
        if is_telling { self.stop.await_phase(Phase::Cleared, PARLA_RUN_GRACE) } else { Ok(()) }
    }

    pub(super) fn py_scheduler(&self) -> HostPointer {
        let inner = self.stop.inner.lock();
        inner
            .fields
            .as_ref()
            .map(|fields| HostPointer::new(fields.py_scheduler.get().load(Relaxed)))
            .unwrap_or_default()
    }
}

struct Reached<'a>(&'a Stop, Phase);

impl Signal for Reached<'_> {
    fn is_set(&self) -> bool {
        self.0.inner.lock().phase >= self.1
    }

    fn watch(&self, waker: &Waker) {
        self.0.inner.lock().watchers.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.inner.lock().watchers.remove(waker);
    }
}
