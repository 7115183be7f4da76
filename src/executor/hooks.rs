//! What the executor asks of the modules above it. `lib.rs` says which ones answer.
//!
//! None of them calls the host's code under a lock of its own. What follows from a decision comes back as
//! [`Orders`], which the executor carries out once the locks are released.

use std::any::Any;
use std::task::Waker;

use smallvec::SmallVec;

use super::instance::Executor;
use super::local::Local;
use super::signal::{Awaited, Deadline};
use super::thread_queue::ThreadQueue;
use crate::error::Cause;
use crate::sync::Arc;
use crate::task::{Continuation, Edges, Kind, Listeners, Slot, Task};

#[derive(Default)]
pub struct Orders {
    /// Whether there is anything to do. Plain tasks test only this.
    pub(super) any: bool,
    /// The last goes first.
    pub(super) advancing: SmallVec<[Task; 4]>,
    pub(super) launches: SmallVec<[Launch; 2]>,
    pub(super) concluding: SmallVec<[Task; 4]>,
}

#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub task: Task,
    pub kind: Kind,
    pub yields: bool,
}

impl Orders {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any
    }

    /// A planned task may be able to pass a phase. It may also have ended.
    #[inline]
    pub fn advance(&mut self, task: Task) {
        self.any = true;
        self.advancing.push(task);
    }

    /// A task's gate has been opened: send it to whoever runs it. One that `yields` goes behind its equals.
    #[inline]
    pub fn launch(&mut self, task: Task, kind: Kind, yields: bool) {
        self.any = true;
        self.launches.push(Launch { task, kind, yields });
    }

    /// A task that the caller has aborted is to end with `cause`, whatever else has happened to it.
    #[cold]
    pub fn fail(&mut self, task: Task, cause: Cause) {
        let earlier = task.slot().record().cold().replace_poison(Arc::new(cause), false);
        task.slot().gate.poison();
        drop(earlier);
        self.conclude(task);
    }

    /// A task that has been claimed or aborted has nothing more to run or to wait for.
    #[inline]
    pub fn conclude(&mut self, task: Task) {
        self.any = true;
        self.concluding.push(task);
    }
}

/// Looks after the tasks that have arrays or a placement.
pub trait Planner: Sync {
    /// A dependency of the slot at `index`, which listens, has ended. The edge has yet to fire.
    fn dependency_ended(
        &self,
        index: u32,
        listeners: Listeners,
        cause: Option<&Arc<Cause>>,
        orders: &mut Orders,
    );
    /// Takes a task through as many phases as it can pass.
    fn advance(&self, task: Task, orders: &mut Orders);
    /// The caller has claimed the slot's task. False if the planner has parked it instead.
    fn starting(&self, slot: &Slot, orders: &mut Orders) -> bool;
    /// The task will soon be started, and likely `is_planned`.
    fn prefetch(&self, task: Task, is_planned: bool);
    /// Whether the task waits for compute units or a copy engine.
    fn is_in_line(&self, task: Task) -> bool;
    /// Whether the task cannot end before a callback in one of its streams, which no worker has begun.
    fn awaits_callback(&self, task: Task) -> bool;
    /// The body of a task that has run ahead or has started device `work` has returned. It is `done` unless it has
    /// failed, is to continue, or awaits its completion from outside.
    fn returned(&self, task: Task, done: bool, orders: &mut Orders);
    /// A claimed task is to run again after `dependencies`. If it listens, the planner parks it and links `edges`.
    fn continuing(&self, task: Task, edges: &Edges, dependencies: &[u64], orders: &mut Orders);
    /// The task is about to be seen to have ended. The result is dropped once its dependents know.
    fn ending(&self, slot: &Slot, succeeded: bool, orders: &mut Orders) -> Option<Box<dyn Any>>;
    /// A task that has started stops working. True if it must resume before it goes on.
    fn pause(&self, task: Task, orders: &mut Orders) -> bool;
    /// True if a paused task may go on. Otherwise `waker` is woken when that may have changed.
    fn resume(&self, task: Task, waker: Option<&Waker>, orders: &mut Orders) -> bool;
    /// A running task waits for this one, which so goes first in line for memory.
    fn note_awaited(&self, task: Task, orders: &mut Orders);
    /// Whether any task may be holding a reservation.
    fn is_in_use(&self) -> bool;
}

/// How a claimed task goes on after its body.
#[derive(Default)]
pub struct NextStep {
    pub failure: Option<Arc<Cause>>,
    pub continuation: Option<Continuation>,
}

/// Looks after the host's own workers, and the tasks that are polled.
pub trait Hosts: Sync {
    /// Queues a ready task. If a worker is idle, the caller must [`Self::assign`].
    #[must_use]
    fn offer(&self, executor: &Executor, task: Task, priority: i32) -> bool;
    /// Pairs ready tasks with idle workers. True if this thread now owes calls of the launch callback.
    fn assign(&self, executor: &Executor, orders: &mut Orders) -> bool;
    /// Makes those calls, unless a callback further up this thread's stack will.
    fn launch_owed(&self);
    /// Makes them whatever the depth: the caller may be about to wait for one of those tasks.
    fn launch_before_sleeping(&self, deadline: Deadline);
    /// Whether that has any to make.
    fn must_launch(&self, deadline: Deadline) -> bool;
    /// No task is left and none can come.
    fn stopped(&self, executor: &Executor);
    /// Polls for a task that has probes. Gives `next_step` back if all answer at once, and otherwise sees to it later.
    fn poll(&self, task: Task, next_step: NextStep) -> Option<NextStep>;
    /// For a busy worker, which has kept back `next` to run it. Returns that, unless it has been queued.
    fn poll_between_tasks(&self, queue: &ThreadQueue, next: Option<Task>) -> Option<Task>;
}

/// Looks after the members of task groups. A group is named by the index in their slots.
pub trait Groups: Sync {
    fn is_cancelled(&self, group: u32) -> bool;
    /// A member has continued, and may have ended since.
    fn waiting(&self, group: u32, task: Task);
    /// A member is about to end the long way. This can end other tasks.
    fn ending(&self, group: u32, task: Task, cause: Option<&Arc<Cause>>);
    /// A member's outcome has just become readable. It does not block. If it gives true, call [`Self::wake`].
    #[must_use]
    fn count_ended(&self, group: u32, local: &Local) -> bool;
    fn wake(&self, group: u32);
}

/// Finds out why nothing moves.
pub trait Stalls: Sync {
    /// Searches behind the suspects, if there are any and it is time, and breaks the cycles that it finds.
    fn search(&self) -> Orders;
    /// What a wait that has timed out was waiting for.
    fn explain(&self, awaited: &Awaited) -> String;
}
