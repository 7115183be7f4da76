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

use super::field::Field;
use crate::error::Result;
use crate::executor::{self, Awaited, Deadline, Signal, Wakers};
use crate::shield;
use crate::sync::{AtomicBool, AtomicPtr, Lock, Ordering::*};
use crate::sys::thread::this_thread;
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
    CallingBack,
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
                tsan::call_host(|| shield::call(callback, (host,)));
            }
        }
    }

    /// Tells the host, or has `run` do it.
    pub fn notify_host(&self) -> Result<()> {
        let mut inner = self.inner.lock();
        if this_thread() != self.creator {
            inner.enter(Phase::Due);
            if inner.runners > 0 {
                return Ok(());
            } else if !inner.is_polled {
                drop(inner);
                self.await_phase(Phase::CallingBack, PARLA_RUN_GRACE)?;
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

    pub fn has_begun(&self) -> bool {
        self.begun.load(Acquire)
    }

    /// True for the first caller.
    pub fn begin(&self) -> bool {
        !self.begun.swap(true, SeqCst)
    }

    /// The host has deleted its object.
    pub fn forget_host(&self) {
        let mut inner = self.inner.lock();
        inner.fields = None;
        inner.enter(Phase::Cleared);
    }

    /// Sleeps until the stop, and tells the host of it. Meanwhile it calls `periodic` now and then.
    pub fn run(&self, periodic: impl Fn()) -> Result<()> {
        let mut inner = self.inner.lock();
        inner.runners += 1;
        let mut slept = Ok(());
        while inner.phase == Phase::Running && inner.should_run() && slept.is_ok() {
            drop(inner);
            slept = self.await_phase(Phase::Due, PARLA_WATCH_PERIOD);
            periodic();
            inner = self.inner.lock();
        }
        inner.runners -= 1;
        if inner.phase == Phase::Due {
            inner.enter(Phase::CallingBack);
            drop(inner);
            self.call_back();
            self.inner.lock().enter(Phase::Cleared);
            self.call_back();
        }
        slept
    }

    /// For a host that has no `run`.
    pub fn poll(&self) -> Result<()> {
        self.inner.lock().is_polled = true;
        // Even a wait with no time looks for deadlocks.
        self.await_phase(Phase::Due, Duration::ZERO)
    }

    /// A worker that the first callback has stopped waits here, so that it finds `should_run` false.
    pub fn await_cleared_flag(&self) -> Result<()> {
        let is_calling_back = self.inner.lock().phase == Phase::CallingBack;
        if is_calling_back { self.await_phase(Phase::Cleared, PARLA_RUN_GRACE) } else { Ok(()) }
    }

    pub fn py_scheduler(&self) -> *mut c_void {
        self.inner
            .lock()
            .fields
            .as_ref()
            .map(|fields| fields.py_scheduler.get().load(Relaxed))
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
