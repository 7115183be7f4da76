//! Barriers.
//!
//! A barrier is a list of handles and a count. It adds no edge to its tasks, and they do not know of it:
//! a wait goes down the list, waiting for each in turn. So a barrier can be dropped at any time, and a
//! body that waits for one runs its members inline.

use std::sync::OnceLock;
use std::task::Waker;

use super::unfinished::Unfinished;
use crate::error::{Result, ensure, error};
use crate::executor::{self, Awaited, Deadline, Group, Signal, Wakers};
use crate::sync::{Arc, Lock};
use crate::task::{Task, severity};
use crate::tsan::Key;
use crate::tuning::REPORT_ENDS_AFTER;

pub struct Barrier {
    label: String,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// Some may have ended.
    members: Vec<Task>,
    /// How many members the counts have gone over, and what takes their place once that is too many.
    counted: usize,
    unfinished: Option<Unfinished>,
    /// Notifications that the host owes.
    count: u64,
    /// How often `count` has reached 0, so that a waiter that is slow to wake does not miss it.
    countdowns: u64,
    watchers: Wakers,
    /// The most severe outcome among the members that have been removed.
    failure: Option<(u8, Task)>,
    /// A wait has seen this round through, so what is added next begins another.
    round_over: bool,
    waiting: usize,
    /// Shared by this round's waiters. The first to see it through leaves its failure here for the rest,
    /// which may wake only after the barrier has been refilled.
    verdict: Arc<OnceLock<Option<Task>>>,
}

impl State {
    /// Whether `task` has ended. If it did not succeed, that is noted.
    fn note_if_ended(failure: &mut Option<(u8, Task)>, task: Task) -> bool {
        let Some(outcome) = task.outcome() else { return false };
        task.acquire_key();
        Key::of(failure).release();
        if let Err(error) = outcome {
            // Members are mostly removed last first, so a tie goes to the one added earlier.
            let rank = severity(error.status());
            if failure.is_none_or(|(worst, _)| rank >= worst) {
                *failure = Some((rank, task));
            }
        }
        true
    }

    fn last_unfinished(&mut self) -> Option<Task> {
        while self.members.pop_if(|task| Self::note_if_ended(&mut self.failure, *task)).is_some() {}
        self.members.last().copied()
    }

    fn prune(&mut self) {
        self.members.retain(|&task| !Self::note_if_ended(&mut self.failure, task));
    }

    fn num_unfinished(&mut self) -> usize {
        let [members, passes] = REPORT_ENDS_AFTER;
        if self.members.len() > members && self.counted > passes * self.members.len() {
            self.unfinished.get_or_insert_with(|| Unfinished::of(&self.members));
        }
        if let Some(count @ 1..) = self.unfinished.as_mut().map(Unfinished::count) {
            return count;
        }
        self.prune();
        self.counted = if self.members.is_empty() { 0 } else { self.counted + self.members.len() };
        self.unfinished = None;
        self.members.len()
    }

    /// Released by each notification, and for each member that is removed.
    fn key(&self) -> Key {
        Key::of(&self.failure)
    }

    fn begin_adding(&mut self) {
        if std::mem::take(&mut self.round_over) {
            self.failure = None;
        }
    }

    /// A waiter has nothing left to wait for. Returns the task whose outcome it reports.
    fn conclude(&mut self) -> Option<Task> {
        let failure = self.failure.map(|(_, task)| task);
        // Otherwise the count has been raised again, and there may be waiters for that.
        if self.count == 0 {
            self.round_over = true;
            if self.waiting > 1 {
                std::mem::take(&mut self.verdict).get_or_init(|| failure);
            }
        }
        failure
    }
}

impl Barrier {
    /// `label` is what messages call it.
    pub fn new(label: String) -> Arc<Self> {
        Arc::new(Self { label, state: Lock::default() })
    }

    pub fn add_tasks(&self, tasks: &[Task]) -> Result<()> {
        let mut state = self.state.lock();
        state.begin_adding();
        if state.members.capacity() - state.members.len() < tasks.len() {
            state.prune();
            let room = state.members.len() + tasks.len();
            state
                .members
                .try_reserve(room)
                .map_err(|_| error!(OutOfResources, "out of memory for the tasks of {}", self.label))?;
        }
        state.members.extend_from_slice(tasks);
        // Nobody has counted for a long time.
        if state.unfinished.as_mut().map(|unfinished| unfinished.add(tasks)) > Some(2 * state.members.len()) {
            (state.unfinished, state.counted) = (None, 0);
        }
        let awaited = state.waiting > 0;
        drop(state);
        if awaited {
            tasks.iter().copied().for_each(executor::suspect_if_awaited);
        }
        Ok(())
    }

    pub fn add_count(&self, count: u64) -> Result<()> {
        let mut state = self.state.lock();
        let total = state.count.checked_add(count);
        state.count = total
            .ok_or_else(|| error!(InvalidArgument, "a count of {count} overflows that of {}", self.label))?;
        state.begin_adding();
        Ok(())
    }

    pub fn notify(&self) -> Result<()> {
        let mut state = self.state.lock();
        ensure!(
            state.count > 0,
            InvalidState,
            "{} expects no notification; add to its count first",
            self.label
        );
        state.key().release();
        state.count -= 1;
        if state.count == 0 {
            state.countdowns += 1;
            state.watchers.wake_all();
        }
        Ok(())
    }

    /// Unfinished tasks and notifications that are due.
    pub fn num_incomplete(&self) -> u64 {
        let mut state = self.state.lock();
        let incomplete = (state.num_unfinished() as u64).saturating_add(state.count);
        if incomplete == 0 {
            state.key().acquire();
        }
        incomplete
    }

    /// Waits until nothing is incomplete, and gives the most severe outcome of the round.
    pub fn wait(self: &Arc<Self>, mut deadline: Deadline) -> Result<()> {
        let awaited = || Awaited::Group(self.clone());
        let mut state = self.state.lock();
        let countdown = Countdown { barrier: self, seen: state.countdowns };
        state.waiting += 1;
        let verdict = state.verdict.clone();
        let failure = loop {
            if let Some(&failure) = verdict.get() {
                break Ok(failure);
            }
            let member = state.last_unfinished();
            if member.is_none() && countdown.is_over(&state) {
                break Ok(state.conclude());
            }
            drop(state);
            let waited = match member {
                Some(task) => executor::wait_until_ended(task, awaited, &mut deadline),
                None => executor::sleep(&countdown, awaited(), &mut deadline)
                    .and_then(|over| if over { Ok(()) } else { Err(executor::timed_out(awaited())) }),
            };
            state = self.state.lock();
            if let Err(error) = waited {
                break Err(error);
            }
        };
        state.waiting -= 1;
        if failure.is_ok() {
            state.key().acquire();
        }
        drop(state);
        failure?.and_then(Task::outcome).unwrap_or(Ok(()))
    }
}

impl Group for Barrier {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn members(&self) -> Vec<Task> {
        self.state.lock().members.clone()
    }

    fn notifications_owed(&self) -> u64 {
        self.state.lock().count
    }
}

/// The count is 0, or has been since the wait began.
struct Countdown<'a> {
    barrier: &'a Barrier,
    seen: u64,
}

impl Countdown<'_> {
    fn is_over(&self, state: &State) -> bool {
        state.count == 0 || state.countdowns != self.seen
    }
}

impl Signal for Countdown<'_> {
    fn is_set(&self) -> bool {
        self.is_over(&self.barrier.state.lock())
    }

    fn watch(&self, waker: &Waker) {
        self.barrier.state.lock().watchers.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.barrier.state.lock().watchers.remove(waker);
    }
}
