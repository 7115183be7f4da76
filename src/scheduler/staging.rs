//! Having a task's managed arrays on its devices.
//!
//! A task that is ready and has its memory keeps that for good, and pins its arrays. If they are all there, it
//! is launched at once. Otherwise jobs do the rest, outside the planner's lock, and it holds no worker and no
//! compute units meanwhile. Before that, from its reservation, the inputs that are final are fetched ahead.

use std::borrow::Cow;
use std::task::{Poll, Wake, Waker};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ledger::{ClaimId, Class, Need, Needs, Resource};
use super::node::{Milestone, Node, Stage};
use super::ordering::fail;
use super::{Plan, lock};
use crate::array::{self, Demand, Devices, Location, Staging};
use crate::device::{Loan, Memory};
use crate::error::{Error, Result, ensure, error};
use crate::executor::plan::carry_out;
use crate::executor::{Context, Executor};
use crate::sync::Arc;
use crate::task::{Kind, Task};

/// A request's managed arrays.
pub struct Data {
    pub demand: Arc<Demand>,
    /// The tasks that write its inputs, by access and in that order.
    pub writers: SmallVec<[(usize, Task); 3]>,
}

/// It is dropped with no lock held.
pub struct Staged {
    pub staging: Arc<Staging>,
    is_done: bool,
    /// For what its buffers take beyond its needs.
    pub excess: SmallVec<[ClaimId; 2]>,
}

impl Node {
    fn devices(&self) -> Devices {
        self.sites.iter().map(|site| site.device.clone()).collect()
    }

    pub(super) fn is_staging(&self) -> bool {
        self.staged.as_ref().is_some_and(|staged| !staged.is_done)
    }

    /// Tells the cache to leave free what the task has reserved for itself. False if it has not done so yet.
    fn promise_room(&mut self) -> bool {
        let mut is_free = true;
        if !std::mem::replace(&mut self.has_promise, true) {
            for site in self.sites.iter().filter(|site| site.amounts.memory_bytes > 0) {
                is_free &= site.device.room.promise(site.amounts.memory_bytes);
            }
        }
        is_free
    }
}

fn spawn_job(owner: Task, job: impl FnOnce(&Arc<Executor>) + Send + 'static) -> Result<()> {
    let executor = Executor::find(owner.slot().kind().executor());
    let executor = executor.ok_or_else(|| error!(Internal, "its scheduler is gone"))?;
    executor.clone().spawn_job(&[], move || job(&executor)).map(drop)
}

impl Plan {
    /// Whether a task that is ready and has its memory has its arrays too.
    #[inline]
    pub(super) fn has_arrays(&mut self, task: Task) -> bool {
        let node = &self.nodes[task];
        if node.request.data.is_some() && node.staged.is_none() {
            self.stage(task);
        }
        !self.nodes[task].is_staging()
    }

    #[inline(never)]
    fn stage(&mut self, task: Task) {
        let (node, ledger) = (&mut self.nodes[task], &mut self.ledger);
        let Some(data) = &node.request.data else { return };
        let staging = Arc::new(Staging::new(data.demand.clone(), node.devices()));
        node.memory.iter().for_each(|&claim| ledger.make_firm(claim));
        node.promise_room();
        let mut excess = SmallVec::new();
        let is_done = staging.begin(|slot, bytes| {
            let needs = Needs::from_slice(&[Need::new(node.sites[slot].account, Resource::Memory, bytes)]);
            let claim = ledger.request(task, node.rank(Class::Ready), needs, true);
            let is_held = ledger.claim(claim).is_held();
            if is_held {
                // It is no overtaker, which rule 4 of the ledger would have to excuse later.
                ledger.excuse(claim);
                excess.push(claim);
            } else {
                ledger.release(claim);
            }
            is_held
        });
        node.staged = Some(Box::new(Staged { staging, is_done, excess }));
        if !is_done && let Err(refusal) = spawn_job(task, move |executor| go_on(task, executor)) {
            fail(task, &refusal);
            self.stirred.push_back(task);
        }
    }

    /// Whether idle copies are out of the way of what a task that has its memory for good may allocate.
    #[inline]
    pub(super) fn has_room(&mut self, task: Task) -> bool {
        let node = &mut self.nodes[task];
        // Without a job the task starts regardless, and its own allocation says what is lacking.
        if node.memory.is_none()
            || node.promise_room()
            || spawn_job(task, move |executor| go_on(task, executor)).is_err()
        {
            return true;
        }
        let staging = Arc::new(Staging::new(Arc::default(), node.devices()));
        node.staged = Some(Box::new(Staged { staging, is_done: false, excess: SmallVec::new() }));
        false
    }

    /// Gives back what staging has added to a task's reservation.
    #[inline]
    pub(super) fn release_room(&mut self, task: Task) {
        let node = &mut self.nodes[task];
        if std::mem::take(&mut node.has_promise) {
            for site in node.sites.iter().filter(|site| site.amounts.memory_bytes > 0) {
                site.device.room.withdraw(site.amounts.memory_bytes);
            }
        }
        if let Some(staged) = &mut node.staged {
            staged.excess.drain(..).for_each(|claim| self.ledger.release(claim));
        }
    }

    /// Fetches the inputs of a task that waits, if their writers have ended: all, or those of `writer`.
    pub(super) fn fetch_ahead(&self, task: Task, writer: Option<Task>) {
        let waits = |node: &&Node| node.stage == Stage::Reserved && node.short_of(Milestone::Released);
        let Some(node) = self.nodes.get(task).filter(waits) else { return };
        let Some(Data { demand, writers }) = node.request.data.as_deref() else { return };
        let is_final = |access| {
            let later = &writers[writers.partition_point(|&(at, _)| at < access)..];
            let mut own = later.iter().take_while(|&&(at, _)| at == access).map(|&(_, writer)| writer);
            own.clone().all(|writer| self.nodes.get(writer).is_none())
                && writer.is_none_or(|writer| own.any(|one| one == writer))
        };
        if let Some(staging) = Staging::ahead(demand, node.devices(), is_final) {
            // Whatever is not fetched now is fetched, or reported, when the task is ready.
            let _ = spawn_job(task, move |executor| {
                if lock().nodes.get(task).is_some_and(|node| node.staged.is_none()) {
                    let _ = staging.advance(Some(executor), None);
                }
            });
        }
    }
}

/// The job that takes a task's staging further.
fn go_on(task: Task, executor: &Arc<Executor>) {
    let Some(staging) = staging_of(task) else { return };
    let poll = staging.advance(Some(executor), Some(&Waker::from(Arc::new(Resume(task)))));
    drop(staging);
    if let Poll::Ready(outcome) = poll {
        conclude(task, outcome.err());
    }
}

fn staging_of(task: Task) -> Option<Arc<Staging>> {
    Some(lock().nodes.get(task)?.staged.as_ref()?.staging.clone())
}

fn conclude(task: Task, failure: Option<Error>) {
    let mut plan = lock();
    let Some(staged) = plan.nodes.get_mut(task).and_then(|node| node.staged.as_mut()) else { return };
    match &failure {
        Some(why) => fail(task, why),
        None => staged.is_done = true,
    }
    let orders = plan.settle_from(task);
    drop(plan);
    carry_out(orders);
}

struct Resume(Task);

impl Wake for Resume {
    fn wake(self: Arc<Self>) {
        let task = self.0;
        if task.is_unfinished()
            && let Err(refusal) = spawn_job(task, move |executor| go_on(task, executor))
        {
            conclude(task, Some(refusal));
        }
    }
}

#[cold]
fn no_such_array(task: Task, index: usize) -> Error {
    error!(
        InvalidArgument,
        "{task} has no managed array at index {index}; its arrays count from 0, in the order given"
    )
}

/// Where a planned task has an array. None if the planner knows of no arrays of the task.
fn planned_location(task: Task, index: usize) -> Result<Option<Location<'static>>> {
    let plan = lock();
    let Some(node) = plan.nodes.get(task).filter(|node| !node.request.accesses.is_empty()) else {
        return Ok(None);
    };
    let host = node.request.accesses.get(index).and_then(|access| access.array.host_location());
    let host = host.ok_or_else(|| no_such_array(task, index))?;
    let staging = node.staged.as_ref().filter(|_| node.stage >= Stage::Started).map(|staged| &staged.staging);
    let staging = staging.ok_or_else(|| error!(InvalidState, "{task} has its arrays only while it runs"))?;
    let (memory, offset) = staging.location(index).unwrap_or(host);
    let size = node.request.accesses[index].array.size() as usize;
    Ok(Some(Location { memory: Cow::Owned(memory), offset, size }))
}

/// Where the running task has the array of one of its accesses.
#[inline]
pub fn location(context: &Context, index: usize) -> Result<Location<'_>> {
    let task = context.task();
    if task.slot().kind().has(Kind::PLANNED)
        && let Some(found) = planned_location(task, index)?
    {
        return Ok(found);
    }
    array::order::plain_location(context, index).ok_or_else(|| no_such_array(task, index))
}

/// The same bytes as memory, which is good until the body returns.
pub fn lend_memory(context: &Context, index: usize) -> Result<Arc<Memory>> {
    let Location { memory, offset, size } = location(context, index)?;
    let lend = || Loan::new(memory.into_owned(), offset, size, context.task());
    Ok(context.with_loans(|loans: &mut FxHashMap<usize, Loan>| {
        loans.entry(index).or_insert_with(lend).part.clone()
    }))
}

/// The same address, for a task that a host worker runs.
pub fn address(task: Task, index: usize) -> Result<usize> {
    if let Some(found) = planned_location(task, index)? {
        return Ok(found.address());
    }
    let has_started = matches!(super::state(task), super::State::Running | super::State::RunAhead);
    ensure!(has_started, InvalidState, "{task} has its arrays only while it runs");
    let address = array::order::lock().address(task, index);
    address.ok_or_else(|| no_such_array(task, index))
}
