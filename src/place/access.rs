//! What a running task has of its managed arrays.

use super::flight;
use super::node::{Node, Stage};
use super::replayed::Replayed;
use super::staging::find_users;
use crate::array::{Array, Location};
use crate::device::{Loans, Memory};
use crate::error::{Error, Result, ensure, error};
use crate::executor::{Context, Deadline, Executor};
use crate::sync::Arc;
use crate::task::{Kind, Phase, Task};

#[cold]
fn no_such_array(task: Task, index: usize) -> Error {
    error!(
        InvalidArgument,
        "{task} has no managed array at index {index}; its arrays count from 0, in the order given"
    )
}

impl Node {
    #[inline(always)]
    fn locate(&mut self, index: usize) -> Result<Location<'_>> {
        if self.extras.is_some() {
            self.bind_on_host(index)?;
        }
        self.uses.locate(index).ok_or_else(|| no_such_array(self.task, index))
    }

    #[inline(never)]
    fn bind_on_host(&mut self, index: usize) -> Result<()> {
        self.extras.as_mut().map_or(Ok(()), |extras| extras.bind_on_host(&mut self.uses, index))
    }
}

/// Looks at where a running task has the array of one of its accesses, under its node's lock.
#[inline(always)]
pub fn locate_in_body<T>(
    context: &Context,
    index: usize,
    look: impl FnOnce(Location) -> Result<T>,
) -> Result<T> {
    if let Some(replayed) = Replayed::of(context) {
        return look(replayed.locate(index)?);
    }
    let task = context.task();
    look(Node::last_of(task).ok_or_else(|| no_such_array(task, index))?.locate(index)?)
}

/// The same for a task that a host worker runs.
pub fn locate<T>(task: Task, index: usize, look: impl FnOnce(Location) -> Result<T>) -> Result<T> {
    let node = Node::of(task);
    let has_started = match &node {
        Some(node) if task.slot().kind().has(Kind::PLANNED) => node.stage >= Stage::Running,
        _ => matches!(task.phase(), Some(Phase::Running | Phase::Ending | Phase::Parked)),
    };
    ensure!(has_started, InvalidState, "{task} has its arrays only while it runs");
    look(node.ok_or_else(|| no_such_array(task, index))?.locate(index)?)
}

/// The same bytes as memory, which is good until the body returns.
pub fn lend_memory(context: &Context, index: usize) -> Result<Arc<Memory>> {
    let bytes = locate_in_body(context, index, |location| Ok(location.memory()))?;
    Ok(context.with_loans(|loans: &mut Loans| loans.lend(index, bytes, context.task())))
}

/// The same elements as an array with an order of its own, which the task outlasts.
pub fn delegate(context: &Context, index: usize) -> Result<Arc<Array>> {
    let (task, slot) = (context.task(), locate_in_body(context, index, |location| Ok(location.slot()))?);
    if task.slot().kind().has(Kind::RUNS_AHEAD | Kind::LINGERS)
        || Node::of(task).is_some_and(|it| it.is_on_device(slot))
    {
        // The children know nothing of the work on that stream, or of the work that it waits for.
        flight::stream(context, slot)?.synchronize(Deadline::Never)?;
    }
    let executor = Executor::of_task(task)?;
    let array = locate_in_body(context, index, |location| location.delegate(&executor))?;
    let own = array.clone();
    context.poll(Box::new(move |_| own.end_delegation(find_users)));
    Ok(array)
}
