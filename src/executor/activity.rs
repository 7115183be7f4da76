//! Knowing when every task has ended, and stopping when the host has let go as well.
//!
//! No counter is shared between spawning and ending. Each lane counts for itself, and the lanes are
//! summed only while somebody cares: by the last worker to go idle, and by any other thread that ends a
//! task. Both fence before they look at `attention`, and a watcher raises it before it sums, so one of
//! the two sees the final counts.

use std::task::Waker;

use super::handover::executor_key;
use super::local::Local;
use super::queue::Seat;
use super::sleep::{Awaited, Deadline, Signal, Wakers, sleep};
use super::{Executor, stall};
use crate::error::{Result, ensure, error};
use crate::sync::{AtomicBool, Lock, Ordering::*, fence, heavy_fence, light_fence};
use crate::sys::thread::PerThread;
use crate::tsan::Key;

#[derive(Default)]
pub struct Activity {
    /// Somebody waits, or there are no holds.
    attention: AtomicBool,
    /// There are no holds, so a spawn has to ask under the lock.
    draining: AtomicBool,
    stopped: AtomicBool,
    state: Lock<State>,
}

struct State {
    /// The active count that the host holds.
    holds: u64,
    /// The stop callback has returned.
    notified: bool,
    watchers: Wakers,
}

impl Default for State {
    fn default() -> Self {
        Self { holds: 1, notified: false, watchers: Wakers::default() }
    }
}

impl Activity {
    pub fn is_watched(&self) -> bool {
        self.attention.load(Relaxed)
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Acquire)
    }

    fn publish(&self, state: &State) {
        self.draining.store(state.holds == 0, SeqCst);
        self.attention.store(state.holds == 0 || !state.watchers.is_empty(), SeqCst);
    }
}

impl Executor {
    /// Counts a task that is being spawned, unless the executor has stopped.
    #[inline(always)]
    pub(super) fn count_in(&self, seat: &Seat) -> Result<()> {
        seat.count_spawned();
        // Pairs with `let_go`: either the stop sees this task, or this thread sees that it must ask.
        light_fence();
        if self.activity.draining.load(Relaxed) { self.count_in_while_draining(seat) } else { Ok(()) }
    }

    #[cold]
    fn count_in_while_draining(&self, seat: &Seat) -> Result<()> {
        let mut state = self.activity.state.lock();
        if !self.activity.has_stopped() {
            return Ok(());
        }
        seat.count_ended(|| ());
        state.watchers.wake_all();
        Err(error!(InvalidState, "the scheduler has stopped and takes no more tasks; create a new one"))
    }

    fn unfinished(&self) -> u64 {
        let (spawned, ended) = self.lanes.totals();
        spawned - ended
    }

    pub fn num_ended(&self) -> u64 {
        self.lanes.totals().1
    }

    /// Unfinished tasks and the host's holds.
    pub fn num_active(&self) -> u64 {
        let (holds, unfinished) = (self.activity.state.lock().holds, self.unfinished());
        if unfinished == 0 {
            executor_key(self.id).acquire();
        }
        holds + unfinished
    }

    pub fn hold(&self) -> Result<()> {
        let mut state = self.activity.state.lock();
        ensure!(!self.activity.has_stopped(), InvalidState, "the scheduler has stopped; create a new one");
        state.holds += 1;
        self.activity.publish(&state);
        Ok(())
    }

    /// Drops one of the host's holds, or `all` of them.
    pub fn let_go(&self, all: bool) -> Result<()> {
        let mut state = self.activity.state.lock();
        ensure!(all || state.holds > 0, InvalidState, "the host holds no active count of this scheduler");
        let held = state.holds > 0;
        state.holds = if all { 0 } else { state.holds - 1 };
        self.activity.publish(&state);
        if held && state.holds == 0 {
            heavy_fence();
        }
        drop(state);
        self.check_activity();
        Ok(())
    }

    /// Wakes the watchers if every task has ended, and stops if there is no hold either.
    #[inline]
    pub(super) fn check_activity(&self) {
        fence(SeqCst);
        if self.activity.is_watched() {
            self.act_if_quiet();
        }
    }

    fn act_if_quiet(&self) {
        let mut state = self.activity.state.lock();
        if self.unfinished() > 0 {
            return;
        }
        let stopping = state.holds == 0 && !self.activity.stopped.swap(true, AcqRel);
        let mut watchers = std::mem::take(&mut state.watchers);
        self.activity.publish(&state);
        drop(state);
        watchers.wake_all();
        if stopping {
            self.stop_hosts();
            let mut state = self.activity.state.lock();
            state.notified = true;
            state.watchers.wake_all();
        }
    }

    /// Waits until every spawned task has ended, and reports the failures since the last report.
    pub fn wait(&self, mut deadline: Deadline) -> Result<()> {
        self.refuse_from_inside("wait for")?;
        let id = self.id;
        if !sleep(&Quiet { executor: self, stopped: false }, Awaited::Executor(id), &mut deadline)? {
            return Err(stall::timed_out(Awaited::Executor(id)));
        }
        executor_key(id).acquire();
        self.failures.report()
    }

    /// Whether the executor stopped, and its stop callback returned, before the deadline.
    pub(super) fn wait_until_stopped(&self, mut deadline: Deadline) -> Result<bool> {
        sleep(&Quiet { executor: self, stopped: true }, Awaited::Executor(self.id), &mut deadline)
            .inspect(|_| Key::EVERYTHING.acquire())
    }

    pub(super) fn refuse_from_inside(&self, action: &str) -> Result<()> {
        ensure!(
            !Local::get().is_inside(self.id),
            InvalidState,
            "cannot {action} a scheduler from one of its own tasks or callbacks, which it would wait for"
        );
        Ok(())
    }
}

/// No task is unfinished; with `stopped`, none ever will be again.
struct Quiet<'a> {
    executor: &'a Executor,
    stopped: bool,
}

impl Signal for Quiet<'_> {
    fn is_awaited_for_good(&self) -> bool {
        self.stopped
    }

    fn is_set(&self) -> bool {
        if self.stopped {
            self.executor.activity.state.lock().notified
        } else {
            self.executor.unfinished() == 0
        }
    }

    fn watch(&self, waker: &Waker) {
        let mut state = self.executor.activity.state.lock();
        state.watchers.add(waker);
        self.executor.activity.publish(&state);
    }

    fn unwatch(&self, waker: &Waker) {
        let mut state = self.executor.activity.state.lock();
        state.watchers.remove(waker);
        self.executor.activity.publish(&state);
    }
}
