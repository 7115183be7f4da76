//! Run-ahead. A task whose body has enqueued device work is *in flight* until that work is over.
//!
//! When the body returns, its streams are marked and its dependents released. Theirs wait for those marks, or
//! are the very same streams. The task itself lingers until its marks are reached and its dependencies have
//! ended, so a fault still reaches every task that ran ahead of it.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::milestones::is_due;
use super::node::{Node, NodeGuard, Reservation, Stage, Timing};
use super::placement::Devices;
use super::replayed::Replayed;
use super::requirement::Synchronization;
use super::streams::{Flight, StreamWork};
use crate::device::{Device, Lease, Mark, Outcome, Pool, Purpose, Stream, cuda};
use crate::error::{Cause, Error, Result, Status, ensure, error};
use crate::executor::{Context, Executor, Orders, carry_out};
use crate::host::HostWorker;
use crate::sync::Arc;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::{HandleState, Kind, Milestone, Task};
use crate::text::counted;

type Marks = SmallVec<[Mark; 4]>;

/// A stream that a running body has taken.
struct Taken {
    task: Task,
    slot: u32,
    lease: Lease,
    /// Keeps the context of the body's first CUDA device current, for bodies that use the runtime API.
    current: Option<cuda::Current>,
}

/// Those of the bodies on this thread's stack, innermost last.
#[derive(Default)]
struct TakenStreams(RefCell<Vec<Taken>>);

per_thread!(TakenStreams);

/// The running task's stream on its device in `slot`.
pub fn stream(context: &Context, slot: u32) -> Result<Arc<Stream>> {
    if let Some(replayed) = Replayed::of(context) {
        return replayed.stream(context.task(), slot);
    }
    let (task, taken, mut has_gpu) = (context.task(), &TakenStreams::get().0, false);
    for own in taken.borrow().iter().filter(|own| own.task == task) {
        if own.slot == slot {
            return Ok(own.lease.stream.clone());
        }
        has_gpu |= own.current.is_some();
    }
    let node = planned(task)?;
    node.flight.prefetch();
    let count = node.slots.len();
    let device = node.devices().nth(slot as usize).cloned();
    let device = device.ok_or_else(|| {
        error!(InvalidArgument, "{task} has {}, so none in slot {slot}", counted(count, "device"))
    })?;
    // A dependency that has failed since the task was launched has poisoned it before its edge was counted down.
    let waits = node.synchronization == Synchronization::NonBlocking
        && (is_due(&node.waits().ended) || task.slot().gate.state().is_poisoned());
    let dependencies = SmallVec::<[_; 4]>::from_slice(if waits { &node.dependencies } else { &[] });
    let uploads =
        node.cold.iter().flat_map(|cold| &cold.uploads).filter(|(into, _)| u32::from(*into) == slot);
    let mut marks: Marks = uploads.map(|(_, upload)| upload.mark.clone()).collect();
    let pool = node.slots[slot as usize].candidate().streams.get().cloned();
    drop(node);

    let inherited = work_ahead(task, &device, &dependencies, &mut marks);
    task.acquire_dependencies();
    let lease = match inherited {
        Some(lease) => lease,
        None => pool
            .and_then(|pool| pool.upgrade())
            .map_or_else(|| stream_pool(task, slot, &device), Ok)?
            .lease()?,
    };
    let stream = lease.stream.clone();
    stream.set_purpose(if task.priority() > 0 { Purpose::Urgent } else { Purpose::Compute });
    // First, since a wait in a body's own context is one call of the driver.
    let current = if has_gpu { None } else { stream.enter()? };
    marks.iter().try_for_each(|mark| stream.wait(mark)).inspect_err(|_| drop(stream.end_use()))?;
    task.slot().add_flags(Kind::LINGERS);
    taken.borrow_mut().push(Taken { task, slot, lease, current });
    Ok(stream)
}

/// Locks the node of a running task. A plain one becomes planned, on the CPU.
fn planned(task: Task) -> Result<NodeGuard> {
    let (mut node, slot) = (Node::of_slot(task), task.slot());
    if !slot.kind().has(Kind::PLANNED) {
        let executor = Executor::of_task(task)?;
        let (choices, _) = Devices::of(&executor).unplaced.choices(&executor);
        node.serve(task, Stage::Spawned);
        node.plan(choices, Synchronization::None, true, Timing::AtStart);
        node.map();
        (node.stage, node.memory, node.runtime) =
            (Stage::Running, Reservation::Firm(None), Reservation::Firm(None));
        let recorded = if slot.kind().has(Kind::TRACED) { Kind::RECORDED } else { 0 };
        slot.add_flags(Kind::EXTENDED | Kind::PLANNED | recorded);
    }
    Ok(node)
}

/// Adds the work that a task's stream on `device` must wait for to `marks`. Gives the stream of one of its dependencies to go on with.
///
/// A dependency that has failed has no work left that a stream could wait for, so a failed mark stands for it.
/// Otherwise the task's work would run as if nothing had happened.
fn work_ahead(task: Task, device: &Arc<Device>, dependencies: &[Task], marks: &mut Marks) -> Option<Lease> {
    let mut inherited = None;
    for &dependency in dependencies {
        let mut node = Node::of(dependency);
        let Some(flight) = node.as_mut().and_then(|node| node.flight.as_mut()) else {
            drop(node);
            if let Some(cause) = failure_of(dependency) {
                task.slot().poison(&cause);
                marks.push(Mark::failed(Error::new(Status::DeviceError, &*cause.message).into()));
            }
            continue;
        };
        for work in &mut flight.streams {
            let stream = &work.lease.stream;
            let suits = Arc::ptr_eq(stream.device(), device)
                && stream.executor().id() == task.slot().kind().executor();
            if suits && inherited.is_none() && !std::mem::replace(&mut work.passed_on, true) {
                inherited = Some(work.lease.clone());
            } else {
                marks.push(work.mark.clone());
            }
        }
    }
    inherited
}

/// Why a task that has let go of its node did not succeed. That is known a moment before it is seen to have ended.
fn failure_of(task: Task) -> Option<Arc<Cause>> {
    (task.look() != HandleState::Succeeded).then(|| task.recall_cause())?
}

/// Finds or makes the pool, and leaves it where the later tasks of this placement look.
#[cold]
fn stream_pool(task: Task, slot: u32, device: &Arc<Device>) -> Result<Arc<Pool>> {
    let executor = Executor::of_task(task)?;
    let new = || Arc::new(Pool::new(device.clone(), executor.clone()));
    let pool = Devices::of(&executor).stream_pools.lock().entry(device.serial()).or_insert_with(new).clone();
    let node = Node::of_slot(task);
    node.slots[slot as usize].candidate().streams.get_or_init(|| Arc::downgrade(&pool));
    Ok(pool)
}

/// Makes later work on `stream` wait for the device work of `task`.
pub fn wait_in_stream(stream: &Stream, task: Task) -> Result<()> {
    let node = Node::last_of(task);
    let has_let_go = node.as_ref().is_some_and(|node| node.stage == Stage::Ended);
    let released = node.filter(|_| task.slot().links.reached() >= Milestone::Released);
    if let Some(marks) = released.and_then(|node| node.marks()) {
        return marks.iter().try_for_each(|mark| stream.wait(mark));
    }
    ensure!(
        has_let_go || !task.is_unfinished(),
        InvalidState,
        "{stream} cannot wait for {task}, which has neither run ahead nor ended"
    );
    task.acquire_key();
    failure_of(task).map_or(Ok(()), |cause| Err(task.error(cause)))
}

pub(super) fn awaits_callback(task: Task) -> bool {
    let marks = Node::of(task).filter(|node| node.stage == Stage::Lingering).and_then(|node| node.marks());
    marks.iter().flatten().any(Mark::awaits_callback)
}

/// The tasks that linger, each with the stream jobs in its way.
pub fn in_flight() -> Vec<(Task, Vec<Task>)> {
    let lingering = Node::all().filter(|node| node.stage == Stage::Lingering);
    let flights: Vec<_> = lingering.map(|node| (node.task, node.marks().unwrap_or_default())).collect();
    flights
        .into_iter()
        .map(|(task, marks)| (task, marks.iter().filter_map(Mark::held_up_by).collect()))
        .collect()
}

impl Node {
    fn marks(&self) -> Option<SmallVec<[Mark; 2]>> {
        Some(self.flight.as_ref()?.streams.iter().map(|work| work.mark.clone()).collect())
    }

    /// Lets a task that lingers end, if its own work and that of its dependencies is over.
    pub fn conclude_if_over(&mut self, orders: &mut Orders) {
        if !is_due(&self.waits().ended) && self.flight.as_ref().is_none_or(|flight| flight.pending == 0) {
            self.stage = Stage::Returned;
            // Only now, so that a fault which came from a dependency is reported as that one's.
            self.flight
                .as_ref()
                .into_iter()
                .flat_map(|flight| &flight.fault)
                .for_each(|fault| self.task.slot().poison(fault));
            orders.conclude(self.task);
        }
    }
}

/// The host has run the body of the worker's task, and has yet to wait for the work that it enqueued.
pub fn presync(worker: &HostWorker) -> Result<()> {
    let ((task, _), mut orders) = (worker.get_task()?, Orders::default());
    task.release_key();
    if let Some(mut node) = Node::of(task).filter(|node| node.stage == Stage::Running) {
        node.stage = Stage::Returned;
        node.announce(Milestone::ReleasedByHost, &mut orders);
    }
    carry_out(orders);
    Ok(())
}

fn fault(task: Task, error: &Error) -> Arc<Cause> {
    Arc::new(task.cause(Status::TaskFailed, 0, format!("{task} failed on its device: {}", error.message())))
}

/// The body of `task` has returned, on this thread.
pub fn returned(task: Task, done: bool, orders: &mut Orders) {
    let (mut flight, mut slots) = (Flight::default(), SmallVec::<[u32; 4]>::new());
    let take_own = || {
        let mut taken = TakenStreams::get().0.borrow_mut();
        taken.iter().rposition(|own| own.task == task).map(|at| taken.remove(at))
    };
    while let Some(Taken { slot, lease, current: _current, .. }) = take_own() {
        let stream = &lease.stream;
        let traced = stream
            .end_capture()
            .map(|_| error!(InvalidState, "its body returned while {stream} was being captured"));
        flight.streams.push(StreamWork { mark: stream.end_use(), lease, passed_on: false });
        flight.fault = flight.fault.or(traced.map(|misuse| fault(task, &misuse)));
        slots.push(slot);
    }
    let marks: Marks = flight.streams.iter().map(|work| work.mark.clone()).collect();

    let mut node = Node::of_slot(task);
    let uploads = node.cold.as_mut().map(|cold| std::mem::take(&mut cold.uploads)).unwrap_or_default();
    // A dependent learns of an upload only through a stream that has waited for it.
    let releases = done
        && !marks.is_empty()
        && flight.fault.is_none()
        && node.synchronization != Synchronization::None
        && uploads.iter().all(|&(slot, _)| slots.contains(&slot.into()));
    flight.pending = marks.len() + uploads.len();
    node.stage = Stage::Lingering;
    node.flight.set(flight);
    if releases {
        node.announce(Milestone::Released, orders);
    }
    node.conclude_if_over(orders);
    drop(node);

    marks.iter().for_each(|mark| mark.when_done_call(work_ended, task.raw()));
    for (_, upload) in uploads {
        upload.when_done(move |outcome| work_ended(task.raw(), outcome));
    }
}

fn work_ended(task: u64, outcome: Outcome) {
    let ended = WorkEnded(Task::from_raw(task), Some(outcome));
    // Ending a task calls the host's code, which must not hold up a GPU's monitor. A job that is refused is dropped,
    // so the task hears of it either way.
    if !Executor::owns_this_thread()
        && let Ok(executor) = Executor::of_task(ended.0)
    {
        let _ = executor.spawn_job_at(ended.0.priority(), &[], move || drop(ended));
    }
}

/// Some of the work that a task lingers for is over. Dropping this says so.
struct WorkEnded(Task, Option<Outcome>);

impl Drop for WorkEnded {
    fn drop(&mut self) {
        let (task, mut orders) = (self.0, Orders::default());
        task.release_key();
        let failure = self.1.take().and_then(Outcome::err).map(|failure| fault(task, &failure.into()));
        let mut node = Node::of_slot(task);
        let flight = node.flight.as_mut().expect("the task lingers for this work");
        flight.pending -= 1;
        if failure.is_some() {
            flight.streams.iter().for_each(|work| work.lease.spoil());
        }
        flight.fault = flight.fault.take().or(failure);
        node.conclude_if_over(&mut orders);
        drop(node);
        carry_out(orders);
    }
}
