//! Holding a GPU stream's steps on the host, and letting them go.

use std::task::Waker;

use super::{Queue, State, Step};
use crate::device::cuda::Point;
use crate::device::fault::{AsyncWork, on_worker};
use crate::device::{Completion, Outcome};
use crate::error::Result;
use crate::executor::{Awaited, Deadline, Promise, Signal, sleep};
use crate::sync::{Arc, MutexGuard};
use crate::task::Task;
use crate::tsan::Key;

impl Queue {
    /// Puts a step behind the gate, which is shut if it is open.
    pub(super) fn hold(self: &Arc<Self>, mut state: MutexGuard<State>, step: Step) -> Result<()> {
        let was_open = state.gate.is_none();
        if was_open {
            match self.executor.promise(&format!("stream of cuda:{}", self.context.gpu.device.ordinal())) {
                Ok(promise) => state.gate = Some(promise),
                Err(refusal) => {
                    drop(state);
                    return Err(refusal);
                }
            }
        }
        state.held.push_back(step);
        state.advance();
        drop(state);
        if was_open {
            self.release(Ok(()));
        }
        Ok(())
    }

    /// Submits held steps up to the next that has to wait. `outcome` is that of the last such step.
    fn release(self: &Arc<Self>, outcome: Outcome) {
        let mut spent = Vec::new();
        let mut state = self.state.lock();
        state.absorb(outcome);
        while let Some(mut step) = state.held.pop_front() {
            match step {
                Step::Native(ref mut work) => {
                    let result = self.submit_now(&state, work);
                    state.absorb(result);
                }
                Step::Record { ref point, timed } => self.record(&mut state, point, timed),
                Step::Wait(ref mark) => match self.wait_in_driver(&mut state, mark) {
                    Some(result) => state.absorb(result),
                    None => {
                        drop(state);
                        let queue = self.clone();
                        self.runner.set_awaited(Some(mark.clone()));
                        return mark.when_done(move |outcome| {
                            queue.runner.set_awaited(None);
                            queue.release_on_worker(outcome);
                        });
                    }
                },
                Step::Async(work) => {
                    // Apart from the stream's other points, which were numbered before it existed.
                    let point = Point::new(&self.context, &Arc::default(), 0);
                    self.record(&mut state, &point, false);
                    let gate = state.gate.as_ref().map(Promise::task);
                    drop(state);
                    return self.run_after(&point, work, gate);
                }
            }
            spent.push(step);
        }
        let gate = state.gate.take();
        state.waiters.wake_all();
        drop(state);
        drop(spent);
        gate.into_iter().for_each(|promise| promise.keep(Ok(())));
    }

    /// Not on the caller's thread: a copy of pageable memory blocks, and the stack must not grow.
    fn release_on_worker(self: Arc<Self>, outcome: Outcome) {
        on_worker(&self.executor.clone(), move || self.release(outcome));
    }

    fn run_after(self: &Arc<Self>, point: &Arc<Point>, work: AsyncWork, gate: Option<Task>) {
        let queue = self.clone();
        let start = move |so_far: Outcome| {
            on_worker(&queue.executor.clone(), move || {
                let (runner, failed) = (queue.runner.clone(), so_far.clone());
                let completion = Completion::new(runner.id(), move |outcome| {
                    queue.runner.leave();
                    queue.release_on_worker(failed.and(outcome));
                });
                runner.enter(gate);
                Key::EVERYTHING.acquire();
                work(so_far, completion);
                runner.leave();
            });
        };
        match point.poll() {
            Some(outcome) => start(outcome),
            None => point.when_done(Box::new(start)),
        }
    }

    /// Locks the stream once nothing is held. In its own callback, what is held comes later anyway.
    pub(super) fn when_open(&self) -> Result<MutexGuard<'_, State>> {
        loop {
            let state = self.state.lock();
            if state.gate.is_none() || self.runner.is_this_thread() {
                Key::EVERYTHING.acquire();
                return Ok(state);
            }
            drop(state);
            sleep(self, Awaited::work(|| self.runner.clone()), &mut Deadline::Never)?;
        }
    }
}

/// The gate is open.
impl Signal for Queue {
    fn is_set(&self) -> bool {
        self.state.lock().gate.is_none()
    }

    fn watch(&self, waker: &Waker) {
        self.state.lock().waiters.add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.state.lock().waiters.remove(waker);
    }
}
