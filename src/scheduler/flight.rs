//! Run-ahead. A task whose body has enqueued device work is *in flight* until that work is over.
//!
//! When the body returns, its streams are marked and its dependents released. Theirs wait for those marks, or
//! are the very same streams. The task itself lingers until its marks are reached and its dependencies have
//! ended, so a fault still reaches every task that ran ahead of it.

use std::any::Any;

use smallvec::{SmallVec, smallvec};

use super::hooks::Hooks;
use super::node::{Milestone, Site, Stage};
use super::placement::{Amounts, Synchronization};
use super::{Plan, lock};
use crate::device::{Device, Mark, Outcome, Pool, Stream, cuda};
use crate::error::{Cause, Error, Result, Status, error};
use crate::executor::plan::{self, Order, Orders, carry_out};
use crate::executor::{Context, Executor};
use crate::sync::{Arc, AtomicBool, Ordering::Relaxed};
use crate::task::{Kind, Task};
use crate::text::counted;

/// A stream that goes back to its pool when the last task that used it has ended.
struct Lease {
    stream: Arc<Stream>,
    pool: Arc<Pool>,
    /// A task's work on it has failed. The stream itself need not know, if the fault was another GPU's.
    spoiled: AtomicBool,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.spoiled.load(Relaxed) {
            self.pool.put(self.stream.clone());
        }
    }
}

/// The streams that a running body has taken.
#[derive(Default)]
struct Taken {
    leases: SmallVec<[(u32, Arc<Lease>); 2]>,
    /// Keeps the context of the first CUDA device current, for bodies that use the runtime API.
    current: Option<cuda::Current>,
}

struct Leg {
    lease: Arc<Lease>,
    mark: Mark,
    /// A dependent has taken the stream over.
    passed_on: bool,
}

/// It is dropped with no lock held.
#[derive(Default)]
pub struct Flight {
    legs: SmallVec<[Leg; 1]>,
    /// How many of the marks have yet to be reached.
    pending: usize,
    fault: Option<Arc<Cause>>,
}

/// The running task's stream on its device in `slot`.
pub fn stream(context: &Context, slot: u32) -> Result<Arc<Stream>> {
    let known = context.with_work(|taken: &mut Taken| {
        taken.leases.iter().find(|(other, _)| *other == slot).map(|(_, lease)| lease.stream.clone())
    });
    if let Some(stream) = known {
        return Ok(stream);
    }
    let task = context.task();
    let mut plan = plan_with(task);
    let (device, marks, inherited) = plan.boarding(task, slot)?;
    task.take_over_dependencies();
    let lease = match inherited {
        Some(lease) => {
            drop(plan);
            lease
        }
        None => {
            let pool = plan.stream_pool(task, &device)?;
            drop(plan);
            Arc::new(Lease { stream: pool.take()?, pool, spoiled: AtomicBool::new(false) })
        }
    };
    let stream = lease.stream.clone();
    marks.iter().try_for_each(|mark| stream.wait(mark))?;
    context.with_work(|taken: &mut Taken| {
        if taken.current.is_none() {
            taken.current = stream.enter()?;
        }
        taken.leases.push((slot, lease));
        Ok(stream)
    })
}

/// Locks the plan, with a node for a running task. A plain one becomes planned, on the CPU.
fn plan_with(task: Task) -> crate::sync::MutexGuard<'static, Plan> {
    plan::install(&Hooks);
    let (cpu, slot) = (Device::cpu(), task.slot());
    if slot.kind().has(Kind::LATE) {
        super::late::enrol(task);
    }
    let mut plan = lock();
    if !slot.kind().has(Kind::PLANNED) {
        let arrival = plan.next_arrival();
        let node = plan.nodes.insert(task);
        node.priority = slot.existing_record().map_or(0, |record| record.priority);
        (node.arrival, node.has_context, node.launched) = (arrival, true, true);
        node.synchronization = Some(Synchronization::None);
        plan.map(task, smallvec![Site::new(cpu.clone(), Amounts::default())]);
        (plan.nodes[task].stage, plan.nodes[task].reached) = (Stage::Started, Milestone::Reserved);
        slot.set_kind(slot.kind().with(Kind::PLANNED));
    }
    plan
}

/// Makes later work on `stream` wait for the device work of `task`.
pub fn wait_in_stream(stream: &Stream, task: Task) -> Result<()> {
    let plan = lock();
    let marks = plan.marks(task).map(|marks| marks.cloned().collect::<SmallVec<[_; 2]>>());
    drop(plan);
    match marks {
        Some(marks) => marks.iter().try_for_each(|mark| stream.wait(mark)),
        None => task.outcome().inspect(|_| task.take_over()).unwrap_or_else(|| {
            Err(error!(
                InvalidState,
                "{stream} cannot wait for {task}, which has neither run ahead nor ended"
            ))
        }),
    }
}

/// The tasks that linger, each with the stream jobs in its way.
pub(super) fn in_flight() -> Vec<(Task, Vec<Task>)> {
    let marks = |flight: &Flight| flight.legs.iter().map(|leg| leg.mark.clone()).collect::<Vec<_>>();
    let plan = lock();
    let lingering = plan.nodes.iter().filter(|(_, node)| node.lingers);
    let flights: Vec<_> =
        lingering.map(|(task, node)| (task, node.flight.as_deref().map(marks).unwrap_or_default())).collect();
    drop(plan);
    let jobs = |marks: Vec<Mark>| marks.iter().filter_map(Mark::held_up_by).collect();
    flights.into_iter().map(|(task, marks)| (task, jobs(marks))).collect()
}

/// The device, the work that its stream must wait for, and a dependency's stream to go on with.
type Boarding = (Arc<Device>, SmallVec<[Mark; 4]>, Option<Arc<Lease>>);

impl Plan {
    /// The device work of a task that has run ahead.
    fn marks(&self, task: Task) -> Option<impl Iterator<Item = &Mark>> {
        let node = self.nodes.get(task).filter(|node| node.reached == Milestone::Released)?;
        Some(node.flight.as_ref()?.legs.iter().map(|leg| &leg.mark))
    }

    fn boarding(&mut self, task: Task, slot: u32) -> Result<Boarding> {
        let node = &self.nodes[task];
        let site = node.sites.get(slot as usize).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{task} has {}, so none in slot {slot}",
                counted(node.sites.len(), "device")
            )
        })?;
        let (device, mut marks, mut inherited) = (site.device.clone(), SmallVec::new(), None);
        let waits =
            node.synchronization == Some(Synchronization::NonBlocking) && node.short_of(Milestone::Ended);
        for at in 0..if waits { node.dependencies.len() } else { 0 } {
            let dependency = self.nodes[task].dependencies[at];
            let flight = self.nodes.get_mut(dependency).and_then(|node| node.flight.as_mut());
            for leg in flight.into_iter().flat_map(|flight| &mut flight.legs) {
                let stream = &leg.lease.stream;
                let suits = Arc::ptr_eq(stream.device(), &device)
                    && stream.executor().id() == task.slot().kind().executor();
                if suits && inherited.is_none() && !std::mem::replace(&mut leg.passed_on, true) {
                    inherited = Some(leg.lease.clone());
                } else {
                    marks.push(leg.mark.clone());
                }
            }
        }
        Ok((device, marks, inherited))
    }

    fn stream_pool(&mut self, task: Task, device: &Arc<Device>) -> Result<Arc<Pool>> {
        let key = (task.slot().kind().executor(), device.serial());
        if let Some(pool) = self.stream_pools.get(&key) {
            return Ok(pool.clone());
        }
        let executor =
            Executor::find(key.0).ok_or_else(|| error!(Internal, "the scheduler of {task} is gone"))?;
        Ok(self.stream_pools.entry(key).or_insert(Arc::new(Pool::new(device.clone(), executor))).clone())
    }

    /// Lets a task that lingers end, if its own work and that of its dependencies is over.
    pub(super) fn conclude_if_over(&mut self, task: Task) {
        let node = &mut self.nodes[task];
        if node.lingers
            && !node.short_of(Milestone::Ended)
            && node.flight.as_ref().is_none_or(|flight| flight.pending == 0)
        {
            node.lingers = false;
            // Only now, so that a fault which came from a dependency is reported as that one's.
            node.flight.iter().flat_map(|flight| &flight.fault).for_each(|fault| task.slot().poison(fault));
            self.orders.push(Order::Conclude(task));
        }
    }
}

fn fault(task: Task, error: &Error) -> Arc<Cause> {
    Arc::new(task.cause(Status::TaskFailed, 0, format!("{task} failed on its device: {}", error.message())))
}

/// The body of `task` has returned, having taken the streams in `work`.
pub(super) fn take_off(task: Task, done: bool, work: Option<Box<dyn Any>>) -> Orders {
    let taken = work.and_then(|work| work.downcast::<Taken>().ok()).unwrap_or_default();
    let mut flight = Flight::default();
    for (_, lease) in taken.leases {
        let stream = &lease.stream;
        stream.forget_native();
        let traced = stream
            .end_capture()
            .map(|_| error!(InvalidState, "its body returned while {stream} was being captured"));
        match stream.mark() {
            Ok(mark) => flight.legs.push(Leg { lease, mark, passed_on: false }),
            Err(refusal) => flight.fault = Some(fault(task, &refusal)),
        }
        flight.fault = flight.fault.or(traced.map(|misuse| fault(task, &misuse)));
    }
    drop(taken.current);
    flight.pending = flight.legs.len();
    let watched: SmallVec<[_; 1]> =
        flight.legs.iter().map(|leg| (leg.mark.clone(), leg.lease.stream.executor().clone())).collect();

    let mut plan = lock();
    let node = &mut plan.nodes[task];
    let releases = done
        && flight.pending > 0
        && flight.fault.is_none()
        && node.synchronization != Some(Synchronization::None);
    (node.stage, node.lingers, node.flight) = (Stage::Returned, true, Some(Box::new(flight)));
    if releases {
        plan.announce(task, Milestone::Released, None);
    }
    let orders = plan.settle_from(task);
    drop(plan);

    for (mark, executor) in watched {
        mark.when_done(move |outcome| {
            let landing = Landing(task, Some(outcome));
            // Ending a task calls the host's code, which must not hold up a GPU's monitor. A job that is
            // refused is dropped, so it lands either way.
            if !Executor::owns_this_thread() {
                let _ = executor.spawn_job(&[], move || drop(landing));
            }
        });
    }
    orders
}

/// One of a task's marks has been reached. Dropping this says so.
struct Landing(Task, Option<Outcome>);

impl Drop for Landing {
    fn drop(&mut self) {
        let task = self.0;
        task.hand_over();
        let failure = self.1.take().and_then(Outcome::err).map(|failure| fault(task, &failure.into()));
        let mut plan = lock();
        let flight = plan.nodes[task].flight.as_mut().expect("the task lingers for this mark");
        flight.pending -= 1;
        if failure.is_some() {
            flight.legs.iter().for_each(|leg| leg.lease.spoiled.store(true, Relaxed));
        }
        flight.fault = flight.fault.take().or(failure);
        let orders = plan.settle_from(task);
        drop(plan);
        carry_out(orders);
    }
}
