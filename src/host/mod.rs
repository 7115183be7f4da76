//! Tasks that the host's side finishes: those for its own workers, and those that are polled.

mod launch;
mod poll;
mod worker;

pub use self::launch::LaunchFn;
use self::launch::Launches;
pub use self::poll::close_polls;
pub use self::worker::{HostWorker, Workers};
use crate::executor::{Deadline, Executor, Hosts, NextStep, Orders, ThreadQueue};
use crate::sys::thread::PerThread;
use crate::task::Task;

pub struct Hooks;

impl Hosts for Hooks {
    fn offer(&self, executor: &Executor, task: Task, priority: i32) -> bool {
        Workers::of(executor).offer(task, priority)
    }

    fn assign(&self, executor: &Executor, orders: &mut Orders) -> bool {
        Workers::of(executor).assign(orders)
    }

    fn launch_owed(&self) {
        Launches::get().make();
    }

    fn launch_before_sleeping(&self, deadline: Deadline) {
        Launches::get().make_before_sleeping(deadline);
    }

    fn must_launch(&self, deadline: Deadline) -> bool {
        Launches::get().are_due(deadline)
    }

    fn stopped(&self, executor: &Executor) {
        Workers::of(executor).stop(executor.id());
    }

    fn poll(&self, task: Task, next_step: NextStep) -> Option<NextStep> {
        poll::poll(task, next_step)
    }

    fn poll_between_tasks(&self, queue: &ThreadQueue, next: Option<Task>) -> Option<Task> {
        queue.executor.poll_between_tasks(queue, next)
    }
}
