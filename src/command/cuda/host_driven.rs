//! Replaying a plan that needs the host: for its functions, or to read the values of conditionals.
//!
//! The work goes to a stream of the run's own, while the stream that it was submitted to is held up. Between
//! steps no thread waits: a new job goes on when the GPU has caught up.

use super::Executable;
use super::plan::Step;
use crate::command::turns::Turn;
use crate::device::{Completion, Fault, Memory, Outcome, Region, Replay, Stream};
use crate::executor::Executor;
use crate::sync::Arc;
use crate::tsan::Key;

struct Run {
    executable: Arc<Executable>,
    stream: Arc<Stream>,
    /// Pinned room for a conditional's value.
    value: Arc<Memory>,
    /// The number of the step.
    next: usize,
    /// Why no more may be enqueued.
    refusal: Outcome,
}

impl Replay for Executable {
    fn start(self: Arc<Self>, executor: &Arc<Executor>, completion: Completion) {
        self.shared.turns.clone().take(executor, completion, move |turn| {
            match Run::new(self, &turn.executor) {
                Ok(run) => run.advance(turn),
                Err(fault) => turn.finish(Err(fault)),
            }
        });
    }
}

impl Run {
    fn new(executable: Arc<Executable>, executor: &Arc<Executor>) -> Result<Self, Fault> {
        let device = &executable.shared.gpu.device;
        let (stream, value) =
            (Stream::new(device, executor)?, Memory::allocate(device, size_of::<i32>(), true)?);
        Ok(Self { executable, stream, value, next: 0, refusal: Ok(()) })
    }

    /// Enqueues work up to the next step that the host must take.
    fn advance(mut self, turn: Turn) {
        self.refusal = self.refusal.clone().and_then(|()| self.enqueue());
        let mark = match self.stream.mark() {
            Ok(mark) => mark,
            Err(why) => return turn.finish(Err(why.into())),
        };
        mark.when_done(move |outcome| {
            // A job that is refused drops its turn, which fails the stream.
            let _ = turn.executor.clone().spawn_job(&[], move || self.resume(turn, outcome));
        });
    }

    fn enqueue(&mut self) -> Outcome {
        loop {
            match self.executable.steps.get(self.next) {
                Some(Step::Launch(_) | Step::Standalone(_)) => {
                    let (executable, at) = (self.executable.clone(), self.next);
                    self.stream
                        .enqueue_native(move |raw| executable.launch(&executable.steps[at..=at], raw))?;
                    self.next += 1;
                }
                Some(&Step::Jump(target)) => self.next = target,
                Some(Step::Test { memory, offset, rule, .. }) => {
                    let (to, from) = (Region::Memory(&self.value, 0), Region::Memory(memory, *offset));
                    return Ok(self.stream.copy(to, from, rule.size())?);
                }
                Some(Step::Call(_)) | None => return Ok(()),
            }
        }
    }

    /// Takes the host's step, now that the work before it is over.
    fn resume(mut self, turn: Turn, so_far: Outcome) {
        let outcome = so_far.and(self.refusal.clone());
        match self.executable.steps.get(self.next).filter(|_| outcome.is_ok()) {
            Some(Step::Call(function)) => {
                Key::EVERYTHING.acquire();
                self.refusal = turn.stream().help(|| function.call());
                self.next += 1;
            }
            Some(Step::Test { memory, offset, rule, targets }) => {
                // SAFETY: the value has arrived in pinned memory, which nothing else uses.
                self.next = targets[unsafe { rule.choose(self.value.address()) } as usize];
                if rule.writes() {
                    let (to, from) = (Region::Memory(memory, *offset), Region::Memory(&self.value, 0));
                    self.refusal = self.stream.copy(to, from, rule.size()).map_err(Fault::from);
                }
            }
            _ => {
                // First, so that an update right after the run finds the graphs free to patch.
                drop(self);
                return turn.finish(outcome);
            }
        }
        self.advance(turn);
    }
}
