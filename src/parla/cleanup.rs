//! What follows a body: the two halves of the clean-up, and the wait for an awaited task's result.
//!
//! Parla stores a task's result only after its clean-up has returned, so a continuation that starts at once can
//! read none. The store has happened when that worker next waits. Until then the task has a *finisher*, and a
//! worker that gets one of its awaiters stays in `wait`.

use std::task::Waker;
use std::time::Instant;

use super::report::report;
use super::task::Node;
use super::worker::{Assignment, Inner, Membership, Source, Worker};
use crate::error::{HostPointer, Result, ensure, error};
use crate::executor::{self, Awaited, Deadline, Signal};
use crate::place;
use crate::place::State;
use crate::sync::{Arc, MutexGuard, Ordering::*};
use crate::sys::thread::this_thread;
use crate::tuning::PARLA_RESULT_GRACE;

/// Set in a task's `finisher` once an awaiter may be asleep. A thread's own number is even.
const WATCHED: usize = 1;

/// The worker's assignment, if `host` is its task. That pointer is only compared: the task may have been deleted.
fn assignment_of(inner: &Inner, host: HostPointer) -> Result<&Assignment> {
    let assignment = inner
        .assignment
        .as_ref()
        .ok_or_else(|| error!(InvalidState, "cannot clean up after a worker that has no task"))?;
    ensure!(
        assignment.host == host,
        InvalidArgument,
        "cannot clean up another task than the worker's, which is {}",
        assignment.node.task
    );
    Ok(assignment)
}

impl Worker {
    /// Lets the dependents start, if the body has ended.
    pub fn presync(&self, host: HostPointer, state: i32) -> Result<()> {
        let inner = self.lock();
        let is_due =
            assignment_of(&inner, host)?.source == Source::Scheduler && state == State::RunAhead as i32;
        if let Some(membership) = inner.membership.clone().filter(|_| is_due) {
            drop(inner);
            // It is refused only if a stop has ended the task meanwhile.
            let _ = place::presync(&membership.core);
        }
        Ok(())
    }

    /// Both halves. With no events between them, the second does the work of the first as well.
    pub fn clean_up(&self, host: HostPointer, state: i32) -> Result<()> {
        let inner = self.lock();
        let node = &assignment_of(&inner, host)?.node;
        if !node.has_handles.load(Relaxed) {
            return self.hand_back(inner, state);
        }
        let node = node.clone();
        drop(inner);
        self.presync(host, state)?;
        let synchronized = node.synchronize_events();
        self.postsync(host, state).and(synchronized)
    }

    /// Ends or continues the task, and offers the worker again.
    pub fn postsync(&self, host: HostPointer, state: i32) -> Result<()> {
        let inner = self.lock();
        assignment_of(&inner, host)?;
        self.hand_back(inner, state)
    }

    fn hand_back(&self, mut inner: MutexGuard<Inner>, state: i32) -> Result<()> {
        let Assignment { node, source, .. } = inner.assignment.take().expect("the caller has seen it");
        let membership = inner.membership.clone();
        let ends = state == State::RunAhead as i32 || state == State::Completed as i32;
        let will_wait = !inner.stopped
            && membership
                .as_ref()
                .is_some_and(|membership| membership.dispatcher.launch_callback().is_none());

        if node.has_handles.load(Relaxed) {
            node.lock().extras().streams.clear();
        }
        inner.settle_finished();
        if ends && will_wait {
            node.finisher.store(this_thread(), Release);
            inner.finished = Some(node.clone());
        }
        // Before the executor hears of it, since the next task may come at once.
        self.publish(&mut inner);
        drop(inner);

        match (source, membership) {
            (Source::Scheduler, Some(membership)) if ends => membership.core.clean_up(0, None),
            (Source::Scheduler, Some(membership)) if state == State::Running as i32 => {
                resume(&membership, &node)
            }
            (Source::Scheduler, Some(membership)) => {
                report(&format!(
                    "{} has failed: it was cleaned up in state {state}, not RUNNING or RUNAHEAD",
                    node.task
                ));
                membership.fail("it was cleaned up in a wrong state");
                Ok(())
            }
            (Source::Host, membership) if ends => {
                // Parla counts a task out at its clean-up, however it came to the worker.
                let was_spawned = node.lock().spawned;
                node.set_state(State::Completed);
                self.enqueue();
                membership
                    .filter(|_| !was_spawned)
                    .map_or(Ok(()), |membership| membership.dispatcher.decrease_active())
            }
            (Source::Host, _) => node.reset(),
            _ => Ok(()),
        }
    }
}

/// Has the worker's task go through every phase again, after its dependencies.
fn resume(membership: &Membership, node: &Arc<Node>) -> Result<()> {
    if node.host().is_null() {
        membership.fail_deleted(node.task);
        return Ok(());
    }
    let mut inner = node.lock();
    node.begin_instance(&mut inner);
    let dependencies = node.link_queued(inner);
    membership
        .core
        .continue_after(&dependencies)
        .inspect_err(|refusal| membership.fail(&refusal.message()))?;
    membership.dispatcher.cancel_if_stopping(node.task);
    Ok(())
}

impl Node {
    /// The tasks whose results this one is about to read.
    pub(super) fn awaited(&self) -> Vec<Arc<Self>> {
        if self.is_continued.load(Relaxed) {
            self.lock().links.dependencies().cloned().collect()
        } else {
            Vec::new()
        }
    }

    pub(super) fn await_results(awaited: &[Arc<Self>]) -> Result<()> {
        let mut deadline = None;
        for node in awaited {
            // A host that never waits again must not hold the continuation up for good.
            let deadline = deadline.get_or_insert_with(|| Deadline::At(Instant::now() + PARLA_RESULT_GRACE));
            if !executor::sleep(&Settled(node), Awaited::Other, deadline)? {
                node.settle();
            }
        }
        Ok(())
    }

    pub(super) fn settle(&self) {
        if self.finisher.swap(0, AcqRel) & WATCHED != 0 {
            self.lock().extras().awaiters.wake_all();
        }
    }
}

/// The task has no finisher, or that is the calling thread.
struct Settled<'a>(&'a Node);

impl Signal for Settled<'_> {
    fn is_set(&self) -> bool {
        [0, this_thread()].contains(&(self.0.finisher.load(Acquire) & !WATCHED))
    }

    fn watch(&self, waker: &Waker) {
        self.0.lock().extras().awaiters.add(waker);
        self.0.finisher.fetch_or(WATCHED, AcqRel);
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.lock().extras().awaiters.remove(waker);
    }
}
