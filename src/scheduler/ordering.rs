//! Spawning tasks that use managed arrays, whose edges follow from the order of the spawns.

use std::ffi::c_void;

use super::staging::Data;
use crate::array::order::{self, Inference, Order};
use crate::array::{Access, Array, Demand, Mode};
use crate::error::{Error, Result, Status};
use crate::executor::{Call, Executor, Spawn};
use crate::sync::{Arc, MutexGuard};
use crate::task::{Body, Task};

/// Spawns a task whose arrays are all managed as a plain one, with the edges that follow from them.
/// False, with nothing changed, if it needs the planner.
#[inline]
pub fn spawn_unplaced(
    executor: &Executor,
    (body, arg): (Option<Body>, *mut c_void),
    dependencies: &[u64],
    options: &Spawn,
    uses: &[(&Array, Mode)],
    accepted: impl Fn(Task),
) -> Result<bool> {
    let (mut order, mut found) = (order::lock(), Inference::default());
    order.infer(uses.iter().copied(), &mut found)?;
    if found.roams || found.doom.is_some() {
        return Ok(false);
    }
    found.dependencies.extend_from_slice(dependencies);
    let mut order = Some(order);
    // The lock goes before the edges are linked, which can run the host's code.
    let mut enter = |task| {
        order.take().into_iter().for_each(|mut order| order.enter(task, uses.iter().copied(), false));
        accepted(task);
    };
    let is_bare =
        options.name.is_empty() && options.priority == 0 && options.host.is_null() && !options.deferred;
    let call = body.filter(|_| is_bare).map(|body| Call {
        body,
        arg,
        arg_bytes: options.arg_bytes,
        drop: options.drop,
    });
    if !call.is_some_and(|call| executor.spawn_quickly::<false>(call, &found.dependencies, &mut enter)) {
        executor.spawn(body, arg, &found.dependencies, Some(options), enter)?;
    }
    Ok(true)
}

/// A planned task's place in the order, from before it is accepted until it has been.
pub(super) struct Turn {
    order: MutexGuard<'static, Order>,
    found: Inference,
}

fn uses(accesses: &[Access]) -> impl Iterator<Item = (&Array, Mode)> + Clone {
    accesses.iter().map(|access| (&*access.array, access.mode))
}

impl Turn {
    /// None if no array is managed. The caller does not hold the planner's lock.
    pub fn take(accesses: &[Access]) -> Result<Option<(Self, Box<Data>)>> {
        let Some(demand) = Demand::of(accesses)? else { return Ok(None) };
        let (mut order, mut found) = (order::lock(), Inference::default());
        order.infer(uses(accesses), &mut found)?;
        let inputs = accesses.iter().enumerate().filter(|(_, access)| access.mode.reads());
        let writers =
            inputs.flat_map(|(at, access)| order.writers(&access.array).map(move |writer| (at, writer)));
        let data = Box::new(Data { demand: Arc::new(demand), writers: writers.collect() });
        Ok(Some((Self { order, found }, data)))
    }

    pub fn dependencies(&self) -> &[u64] {
        &self.found.dependencies
    }

    pub fn enter(mut self, task: Task, accesses: &[Access], is_placed: bool) {
        self.order.enter(task, uses(accesses), is_placed);
        self.found.doom.iter().for_each(|why| fail(task, why));
    }
}

/// Makes a planned task that has not started end with a failure of its own.
#[cold]
pub(super) fn fail(task: Task, why: &Error) {
    let message = format!("{task} failed: {}", why.message());
    task.slot().poison(&Arc::new(task.cause(Status::TaskFailed, 0, message)));
}
