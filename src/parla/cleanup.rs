//! What follows a body: the two halves of the clean-up, and the wait for an awaited task's result.
//!
//! Parla stores a task's result only after its clean-up has returned, so a continuation that starts at once can
//! read none. The store has happened when that worker next waits. Until then the task has a *finisher*, and a
//! worker that gets one of its awaiters stays in `wait`.

use std::task::Waker;
use std::time::Instant;

use super::worker::{Inner, Job, Post, Source};
use super::{Node, State, Worker, complain, this_thread};
use crate::error::{HostPointer, Result, ensure, error};
use crate::executor::{self, Awaited, Deadline, Signal};
use crate::scheduler;
use crate::sync::Arc;
use crate::tuning::PARLA_RESULT_GRACE;

/// The worker's job, if `host` is its task. That pointer is only compared: the task may have been deleted.
fn job_of(inner: &Inner, host: HostPointer) -> Result<&Job> {
    let job = inner
        .job
        .as_ref()
        .ok_or_else(|| error!(InvalidState, "cannot clean up after a worker that has no task"))?;
    ensure!(
        job.host == host,
        InvalidArgument,
        "cannot clean up another task than the worker's, which is {}",
        job.node.task
    );
    Ok(job)
}

impl Worker {
    /// Lets the dependents start, if the body has ended.
    pub fn presync(&self, host: HostPointer, state: i32) -> Result<()> {
        let inner = self.lock();
        let is_due = job_of(&inner, host)?.source == Source::Scheduler && state == State::RunAhead as i32;
        if let Some(post) = inner.post.clone().filter(|_| is_due) {
            drop(inner);
            // It is refused only if a stop has ended the task meanwhile.
            let _ = scheduler::presync(&post.core);
        }
        Ok(())
    }

    /// Both halves. With no events between them, the second does the work of the first as well.
    pub fn clean_up(&self, host: HostPointer, state: i32) -> Result<()> {
        let inner = self.lock();
        let node = &job_of(&inner, host)?.node;
        let has_events = node.lock().existing_extras().is_some_and(|extras| !extras.events.is_empty());
        let node = has_events.then(|| node.clone());
        drop(inner);
        let mut synchronized = Ok(());
        if let Some(node) = node {
            self.presync(host, state)?;
            synchronized = node.synchronize_events();
        }
        self.postsync(host, state).and(synchronized)
    }

    /// Ends or continues the task, and offers the worker again.
    pub fn postsync(&self, host: HostPointer, state: i32) -> Result<()> {
        let mut inner = self.lock();
        job_of(&inner, host)?;
        let Job { node, source, .. } = inner.job.take().expect("it has just been seen");
        let post = inner.post.clone();
        let ends = state == State::RunAhead as i32 || state == State::Completed as i32;
        let will_wait =
            !inner.stopped && post.as_ref().is_some_and(|post| post.scheduler.launch_callback().is_none());

        let mut task = node.lock();
        task.existing_extras().into_iter().for_each(|extras| extras.streams.clear());
        task.finisher = if ends && will_wait { this_thread() } else { 0 };
        drop(task);
        let earlier = std::mem::replace(&mut inner.finished, (ends && will_wait).then(|| node.clone()));
        // Before the executor hears of it, since the next task may come at once.
        self.publish(&mut inner);
        drop(inner);
        earlier.iter().for_each(|node| node.settle());

        match (source, post) {
            (Source::Scheduler, Some(post)) if ends => post.core.clean_up(0, None),
            (Source::Scheduler, Some(post)) if state == State::Running as i32 => resume(&post, &node),
            (Source::Scheduler, Some(post)) => {
                complain(&format!(
                    "{} has failed: it was cleaned up in state {state}, not RUNNING or RUNAHEAD",
                    node.task
                ));
                post.fail("it was cleaned up in a wrong state");
                Ok(())
            }
            (Source::Hand, post) if ends => {
                // Parla counts a task out at its clean-up, however it came to the worker.
                let was_spawned = node.lock().spawned;
                node.set_state(State::Completed);
                self.enqueue();
                post.filter(|_| !was_spawned).map_or(Ok(()), |post| post.scheduler.let_go())
            }
            (Source::Hand, _) => node.reset(),
            _ => Ok(()),
        }
    }

    pub(super) fn settle_finished(&self) {
        let finished = self.lock().finished.take();
        finished.iter().for_each(|node| node.settle());
    }
}

/// Has the worker's task go through every phase again, after its dependencies.
fn resume(post: &Post, node: &Arc<Node>) -> Result<()> {
    if node.host().is_null() {
        post.fail_deleted(node.task);
        return Ok(());
    }
    let dependencies = node.link_queued();
    node.lock().begin_instance();
    post.core.continue_after(&dependencies).inspect_err(|refusal| post.fail(&refusal.message()))?;
    post.scheduler.cancel_if_stopping(node.task);
    Ok(())
}

impl Node {
    /// The tasks whose results this one is about to read.
    pub(super) fn awaited(&self) -> Vec<Arc<Self>> {
        let inner = self.lock();
        if inner.is_continued { inner.links.dependencies().cloned().collect() } else { Vec::new() }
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

    fn settle(&self) {
        let mut inner = self.lock();
        inner.finisher = 0;
        inner.existing_extras().into_iter().for_each(|extras| extras.awaiters.wake_all());
    }
}

/// The task has no finisher, or that is the calling thread.
struct Settled<'a>(&'a Node);

impl Signal for Settled<'_> {
    fn is_set(&self) -> bool {
        [0, this_thread()].contains(&self.0.lock().finisher)
    }

    fn watch(&self, waker: &Waker) {
        self.0.lock().extras().awaiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.lock().extras().awaiters.remove(waker);
    }
}
