//! Making planned tasks, and the devices that a scheduler places them on.

use std::ffi::c_void;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::hooks::Hooks;
use super::mapper::slots_named;
use super::node::{Fleet, Milestone, Node, Request, Stage};
use super::ordering::Turn;
use super::phases::{Sites, whole_memory};
use super::placement::{Amounts, Placement, Requirement};
use super::staging::Data;
use super::{Plan, late, lock};
use crate::array::Access;
use crate::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::executor::plan::{self, Accepted};
use crate::executor::{self, Executor, Spawn};
use crate::sync::{Arc, MutexGuard};
use crate::sys::fork::PerProcess;
use crate::task::{Body, Kind, Task};
use crate::tuning::MAX_TASK_ARRAYS;

impl Request {
    pub fn fleet(&self) -> &[Arc<Device>] {
        self.fleet.as_deref().unwrap_or_default()
    }

    /// With no alternative of its own, a task runs on the CPU and reserves nothing.
    pub fn placement(&self) -> &Placement {
        static ON_CPU: PerProcess<OnceLock<Placement>> = PerProcess::new();
        self.placement.as_deref().filter(|placement| !placement.alternatives.is_empty()).unwrap_or_else(
            || {
                ON_CPU.get().get_or_init(|| {
                    let cpu = Requirement::OneOf(vec![(Device::cpu().clone(), Amounts::default())]);
                    Placement { alternatives: vec![vec![cpu]], synchronization: None }
                })
            },
        )
    }

    /// Why no devices could ever do for the request.
    #[cold]
    fn misfit(&self, task: &str) -> Error {
        let bytes = |slot, device: &Device| self.demand().map_or(0, |demand| demand.bytes(slot, device));
        let why = self.placement().explain_misfit(self.fleet(), slots_named(&self.accesses), &bytes);
        error!(InvalidArgument, "{task} can never run: {why}")
    }
}

/// Makes a device one of those that requirements for an architecture choose from.
pub fn add_device(executor: &Executor, device: &Arc<Device>) {
    let mut plan = lock();
    let fleet = plan.fleets.entry(executor.id()).or_default();
    if !fleet.iter().any(|other| Arc::ptr_eq(other, device)) {
        *fleet = fleet.iter().chain([device]).cloned().collect();
        late::outdate_terms();
    }
}

pub fn fleet(executor: &Executor) -> Fleet {
    lock().fleets.get(&executor.id()).cloned().unwrap_or_default()
}

/// Shuts an executor down and lets go of its devices and streams.
pub fn shut_down(executor: &Executor) -> Result<()> {
    executor.shut_down()?;
    let mut plan = lock();
    let fleet = plan.fleets.remove(&executor.id());
    late::outdate_terms();
    let keys = plan.stream_pools.keys().copied().filter(|&(id, _)| id == executor.id()).collect::<Vec<_>>();
    let pools: Vec<_> = keys.iter().map(|key| plan.stream_pools.remove(key)).collect();
    drop(plan);
    drop((pools, fleet));
    Ok(())
}

/// Changes the request of a task that has not been spawned, which is planned from then on.
fn edit<T>(task: Task, action: &str, change: impl FnOnce(&mut Request) -> T) -> Result<T> {
    plan::install(&Hooks);
    let mut plan = lock();
    executor::edit(task, action, |slot, _| slot.set_kind(slot.kind().with(Kind::PLANNED)))?;
    if plan.nodes.get(task).is_none() {
        plan.nodes.insert(task);
    }
    Ok(change(&mut plan.nodes[task].request))
}

pub fn set_placement(task: Task, placement: Option<Arc<Placement>>) -> Result<()> {
    edit(task, "place", |request| std::mem::replace(&mut request.placement, placement)).map(drop)
}

pub fn add_array(task: Task, access: &Access) -> Result<()> {
    let added = edit(task, "add an array to", |request| {
        (request.accesses.len() < MAX_TASK_ARRAYS).then(|| request.accesses.push(access.clone()))
    })?;
    added.ok_or_else(|| error!(InvalidArgument, "{task} is at the limit of {MAX_TASK_ARRAYS} arrays"))
}

type Inferred = SmallVec<[u64; 8]>;
type Dependencies = SmallVec<[Task; 8]>;

/// Spawns a planned task in one call. `accepted` gets its handle before the task can run.
pub fn spawn(
    executor: &Executor,
    (body, arg): (Option<Body>, *mut c_void),
    dependencies: &[u64],
    options: &Spawn,
    (placement, accesses): (Option<Arc<Placement>>, Vec<Access>),
    accepted: impl FnOnce(Task),
) -> Result<()> {
    let label = || match options.name {
        [] => "the task".into(),
        name => Task::from_raw(0).label(name),
    };
    ensure!(
        accesses.len() <= MAX_TASK_ARRAYS,
        InvalidArgument,
        "{} has {} arrays, over the limit of {MAX_TASK_ARRAYS}",
        label(),
        accesses.len()
    );
    plan::install(&Hooks);
    let (turn, data) = Turn::take(&accesses)?.unzip();
    let all = turn
        .as_ref()
        .map(|turn| Inferred::from_iter(dependencies.iter().chain(turn.dependencies()).copied()));
    let dependencies = all.as_deref().unwrap_or(dependencies);
    let mut request = Request { placement, accesses, data, ..Request::default() };
    let mut plan = lock();
    request.fleet = plan.fleets.get(&executor.id()).cloned();
    let sites = plan.choose(&request, whole_memory).ok_or_else(|| request.misfit(&label()))?;
    let mut planned = Dependencies::new();
    let spawned =
        executor.accept(body, arg, dependencies, options, |task| plan.divert(task, &mut planned))?;
    turn.into_iter()
        .for_each(|turn| turn.enter(spawned.task, &request.accesses, request.placement.is_some()));
    plan.nodes.insert(spawned.task).request = request;
    accepted(spawned.task);
    admit(plan, spawned, &planned, sites);
    Ok(())
}

/// Spawns a task from `executor::create`, planned or not.
pub fn spawn_task(executor: &Executor, task: Task) -> Result<()> {
    if !task.slot().kind().has(Kind::PLANNED) {
        return executor.spawn_task(task);
    }
    let mut plan = lock();
    let is_managed = |node: &&Node| node.request.accesses.iter().any(|access| access.array.is_managed());
    let accesses = plan.nodes.get(task).filter(|node| node.stage == Stage::Created).filter(is_managed);
    let accesses = accesses.map(|node| node.request.accesses.clone());
    let (mut turn, mut data) = (None, None);
    if let Some(accesses) = &accesses {
        drop(plan);
        (turn, data) = Turn::take(accesses)?.unzip();
        plan = lock();
    }
    spawn_in_turn(executor, task, plan, (turn, data), accesses.as_ref().map(Vec::len))
}

/// `count` is how many accesses the task had when it took its turn.
fn spawn_in_turn(
    executor: &Executor,
    task: Task,
    mut plan: MutexGuard<'static, Plan>,
    (turn, data): (Option<Turn>, Option<Box<Data>>),
    count: Option<usize>,
) -> Result<()> {
    let fleet = plan.fleets.get(&executor.id()).cloned();
    let Some(Node { request, dependents, .. }) =
        plan.nodes.get_mut(task).filter(|node| node.stage == Stage::Created)
    else {
        drop((plan, turn));
        // It has been spawned or has ended, and this says which.
        return executor.spawn_task(task);
    };
    let is_awaited = !dependents.is_empty();
    ensure!(
        count.is_none_or(|count| count == request.accesses.len()),
        InvalidState,
        "cannot spawn {task} while another thread is adding arrays to it"
    );
    (request.fleet, request.data) = (fleet, data);
    let request = &plan.nodes[task].request;
    let sites = plan.choose(request, whole_memory).ok_or_else(|| request.misfit(&task.to_string()))?;
    let mut planned = Dependencies::new();
    let inferred = turn.as_ref().map_or(&[][..], Turn::dependencies);
    let spawned = executor.accept_task(task, inferred, |task| plan.divert(task, &mut planned))?;
    turn.into_iter().for_each(|turn| turn.enter(task, &request.accesses, request.placement.is_some()));
    let waits = spawned.has_edges() || !planned.is_empty();
    admit(plan, spawned, &planned, sites);
    match (waits, is_awaited) {
        (true, true) => executor::suspect(task),
        (true, false) => executor::suspect_if_awaited(task),
        (false, _) => {}
    }
    Ok(())
}

/// `sites` is the best choice of devices at present.
fn admit(mut plan: MutexGuard<Plan>, spawned: Accepted, dependencies: &[Task], sites: Sites) {
    let (task, arrival) = (spawned.task, plan.next_arrival());
    let node = &mut plan.nodes[task];
    let set = node.request.placement.as_ref().and_then(|placement| placement.synchronization);
    node.synchronization =
        set.or_else(|| Some(node.request.placement().synchronization(node.request.fleet())));
    node.has_context = task.slot().body().is_some() && !spawned.has_host_payload;
    (node.priority, node.arrival) = (spawned.priority, arrival);
    (node.stage, node.has_plain_edges) = (Stage::Spawned, spawned.has_edges());
    let urgent = node.urgent;
    for &dependency in dependencies {
        plan.add_edge(dependency, task);
        if urgent {
            plan.urge(dependency);
        }
    }
    if !plan.nodes[task].short_of(Milestone::Mapped) && !task.slot().gate.state().is_poisoned() {
        plan.map(task, sites);
    }
    let orders = plan.settle_from(task);
    drop(plan);
    spawned.link(&orders);
}

impl Plan {
    /// Takes over the edge from a dependency if that is planned.
    fn divert(&self, dependency: Task, planned: &mut Dependencies) -> bool {
        self.nodes.get(dependency).map(|_| planned.push(dependency)).is_some()
    }
}
