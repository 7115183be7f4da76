//! Runs of one buffer take turns, whatever their streams, as the launches of one CUDA graph do.

use std::collections::VecDeque;

use crate::device::{Completion, Outcome, StreamId};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};

type Start = Box<dyn FnOnce(Turn) + Send>;

struct Waiting {
    executor: Arc<Executor>,
    completion: Completion,
    start: Start,
}

/// The runs that wait, while one has its turn.
#[derive(Default)]
pub struct Turns(Lock<Option<VecDeque<Waiting>>>);

/// The right to run, and the duty to let a stream go on. Dropping it fails the stream.
pub struct Turn {
    pub executor: Arc<Executor>,
    pass: Pass,
    completion: Completion,
}

/// Starts the next run when it is dropped.
struct Pass(Arc<Turns>);

impl Turns {
    /// Calls `start` now or, if another run has its turn, later on one of the executor's workers.
    #[inline]
    pub fn take(
        self: &Arc<Self>,
        executor: &Arc<Executor>,
        completion: Completion,
        start: impl FnOnce(Turn) + Send + 'static,
    ) {
        let (executor, mut waiting) = (executor.clone(), self.0.lock());
        if let Some(waiting) = &mut *waiting {
            return waiting.push_back(Waiting { executor, completion, start: Box::new(start) });
        }
        *waiting = Some(VecDeque::new());
        drop(waiting);
        start(Turn { executor, pass: Pass(self.clone()), completion });
    }
}

impl Turn {
    pub fn stream(&self) -> StreamId {
        self.completion.stream()
    }

    pub fn finish(self, outcome: Outcome) {
        drop(self.pass);
        self.completion.finish(outcome);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut waiting = self.0.0.lock();
        let Some(Waiting { executor, completion, start }) = waiting.as_mut().and_then(VecDeque::pop_front)
        else {
            return *waiting = None;
        };
        drop(waiting);
        let turn = Turn { executor: executor.clone(), pass: Self(self.0.clone()), completion };
        // A job that is refused drops its turn.
        let _ = executor.spawn_job(&[], move || start(turn));
    }
}
