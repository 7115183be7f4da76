//! For a host that steers tasks itself, where others leave that to the executor.

use super::local::Local;
use super::sleep::Awaited;
use super::stall::{self, Obstacle, WaitGraph};
use super::{Executor, manual};
use crate::sys::thread::PerThread;
use crate::task::{self, Phase, Task};
use crate::text::list;

/// Ends a task that has not been spawned: with success, or as cancelled for a reason that follows
/// "was cancelled". Does nothing to any other task.
pub fn end_unspawned(task: Task, cancelled: Option<&str>) {
    let Some(record) = task.record() else { return };
    if task.phase() == Some(Phase::Created) && task.slot().gate.abort(task.generation()).is_ok() {
        let message = cancelled.map(|reason| format!("{} was cancelled{reason}", task.label(&record.name)));
        drop(record);
        manual::end(task, message.map(|text| task.cause(crate::error::Status::Cancelled, 0, text).into()));
    }
}

/// Says which task, if any, the calling thread runs for a host worker.
pub fn set_pulled(task: Option<Task>) {
    Local::get().pulled.set(task);
}

impl Executor {
    /// This reads the whole slab.
    pub fn unfinished_tasks(&self) -> impl Iterator<Item = Task> {
        task::unfinished().filter(|task| task.slot().kind().executor() == self.id)
    }

    /// What the executor's tasks and all waits for groups are held up by, if none of it moves without the host.
    pub fn standstill(&self) -> Option<String> {
        let sleepers = stall::sleepers();
        let graph = WaitGraph::behind(task::unfinished(), &sleepers);
        let members = sleepers.iter().flat_map(|sleeper| match &sleeper.awaited {
            Awaited::Group(group) => group.members(),
            _ => Vec::new(),
        });
        let sources = graph.sources_of(self.unfinished_tasks().chain(members)).into_iter();
        let mut obstacles: Vec<_> = sources.filter_map(|task| Some((Obstacle::of(task)?, task))).collect();
        obstacles.sort_unstable();
        (obstacles.last()?.0 < Obstacle::Running)
            .then(|| list(obstacles.into_iter(), |(obstacle, task)| obstacle.describe(task), "; "))
    }
}
