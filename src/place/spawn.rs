//! Spawning a task with arrays or a placement.
//!
//! The spawner locks the task's node and then its arrays, finds its edges, and has the executor accept it. If the task
//! may need a device or its data it is *planned*. Otherwise its node only keeps its arrays alive.

use std::ops::Deref;

use smallvec::SmallVec;

use super::combine::combine;
use super::milestones::note_awaited;
use super::node::{Node, NodeGuard, Stage, Timing, Urgency, prefetch};
use super::pacing::pace;
use super::phases::advance_linked;
use super::placement::{Devices, Placement};
use super::staging::fail;
use crate::array::{Access, AccessRole, Array, AsAccess, Extras, Inference, LockedArrays, Mode, Released};
use crate::device::Device;
use crate::error::{Error, Result, Status, ensure, error};
use crate::executor::{self, Executor, Local, NewTask, Orders, Spawn, carry_out, suspect_if_awaited};
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Kind, Task, expect_bytes};
use crate::tuning::{MAX_TASK_ARRAYS, NODE_PREFETCH};

/// About what a node takes for each access, and how many it takes no notice of when memory is short.
const BYTES_PER_ARRAY: usize = 128;
const FEW_ARRAYS: usize = 8;

type Dependencies = SmallVec<[u64; 8]>;

/// Spawns a task in one call. `accepted` gets its handle before it can run, and `placement` is let go of before that.
#[inline(always)]
pub fn spawn<A: AsAccess>(
    executor: &Executor,
    spawn: &Spawn,
    placement: Option<impl Deref<Target = Arc<Placement>>>,
    accesses: &[A],
    accepted: impl FnOnce(Task),
) -> Result<()> {
    let (local, name) = (Local::get(), spawn.name);
    if accesses.len() > FEW_ARRAYS {
        expect_arrays(name, accesses.len())?;
    }
    let (task, slot) = local.slots.take_for(executor.id())?;
    prefetch(local.slots.upcoming(NODE_PREFETCH), placement.is_some());
    let mut node = Node::in_slot(slot);
    let mut found = Inference::default();
    node.serve(task, Stage::Spawned);
    let runner = Runner { has_body: spawn.body.is_some(), has_host_payload: !spawn.host.is_null() };
    let admit = |flags, inferred: &mut Dependencies| {
        if !inferred.is_empty() && !spawn.dependencies.is_empty() {
            expect_bytes(size_of_val(spawn.dependencies))?;
            inferred.extend_from_slice(spawn.dependencies);
        }
        let dependencies = if inferred.is_empty() { spawn.dependencies } else { inferred };
        executor.accept(local, (task, slot), &Spawn { dependencies, ..*spawn }, flags)
    };
    let needs = (placement.as_deref().map(Arc::as_ref), accesses);
    let new = match enter(executor, &mut node, needs, runner, &mut found, move || label(name), admit) {
        Ok(new) => new,
        Err(refusal) => {
            undo(node, Stage::Ended);
            local.slots.put(task);
            let placement = placement.map(|locked| Arc::clone(&locked));
            let mut accepted = Some(accepted);
            let accepted = &mut |task| accepted.take().into_iter().for_each(|accepted| accepted(task));
            return spawn_again(
                executor,
                &{ *spawn },
                (placement, accesses),
                (found.extras.take(), refusal),
                accepted,
            );
        }
    };
    drop(placement);
    accepted(task);
    let inferred = &found.dependencies.0[..];
    link(node, new, local, if inferred.is_empty() { spawn.dependencies } else { inferred });
    if A::ROLE == AccessRole::Full && !accesses.is_empty() {
        pace(executor, local);
    }
    Ok(())
}

/// The same for the tasks that are not worth a copy of that code.
#[inline(never)]
pub fn spawn_out_of_line(
    executor: &Executor,
    given: &Spawn,
    placement: Option<Arc<Placement>>,
    accesses: &[Access],
    accepted: &mut dyn FnMut(Task),
) -> Result<()> {
    spawn(executor, given, placement.as_ref(), accesses, accepted)
}

/// For a spawn that has been refused, which may be only because a reduction is in its way.
#[cold]
#[inline(never)]
fn spawn_again<A: AsAccess>(
    executor: &Executor,
    given: &Spawn,
    (placement, accesses): (Option<Arc<Placement>>, &[A]),
    (extras, refusal): (Option<Box<Extras>>, Error),
    accepted: &mut dyn FnMut(Task),
) -> Result<()> {
    combine_first(executor, extras, refusal)?;
    if const { !matches!(A::ROLE, AccessRole::Full) } {
        return spawn(executor, given, placement.as_ref(), accesses, accepted);
    }
    // As accesses of another type, so that the usual spawn has one copy of its code, which stays inline.
    let accesses: Vec<_> = accesses.iter().map(|access| access.get().owned()).collect();
    spawn_out_of_line(executor, given, placement, &accesses, accepted)
}

/// Spawns the tasks that end the reductions for which a spawn has been refused. If there are none, gives the refusal.
#[cold]
fn combine_first(executor: &Executor, extras: Option<Box<Extras>>, refusal: Error) -> Result<()> {
    let uncombined = extras.map(|extras| extras.uncombined).unwrap_or_default();
    if uncombined.is_empty() || refusal.status() != Status::InvalidState {
        return Err(refusal);
    }
    uncombined.into_iter().try_for_each(|array| spawn_combination(executor, array))
}

fn spawn_combination(executor: &Executor, array: Arc<Array>) -> Result<()> {
    let (name, is_job) = (format!("combine {array}"), executor.is_hosted());
    if is_job {
        Executor::find(executor.id()).map_or(Ok(()), |executor| executor.start_workers())?;
    }
    let given = &Spawn { body: Some(combine), name: name.as_bytes(), is_job, ..Spawn::default() };
    let access = [Access { array, mode: Mode::Combine, slot: 0 }];
    // Another thread may have come first.
    spawn_out_of_line(executor, given, None, &access, &mut drop)
        .or_else(|why| if access[0].array.is_reduced() { Err(why) } else { Ok(()) })
}

/// What messages call a task that has no handle yet.
#[cold]
fn label(name: &[u8]) -> String {
    if name.is_empty() { "the task".into() } else { Task::from_raw(0).label(name) }
}

#[inline(never)]
fn expect_arrays(name: &[u8], count: usize) -> Result<()> {
    ensure!(
        count <= MAX_TASK_ARRAYS,
        InvalidArgument,
        "{} has {count} arrays, over the limit of {MAX_TASK_ARRAYS}",
        label(name)
    );
    expect_bytes(count * BYTES_PER_ARRAY)
}

#[derive(Clone, Copy)]
struct Runner {
    has_body: bool,
    has_host_payload: bool,
}

/// Fills the node and gives the task its place in the order of its arrays, if `admit` accepts it. That gets the flags
/// for its kind, and the dependencies that follow from the arrays.
#[inline(always)]
fn enter<A: AsAccess>(
    executor: &Executor,
    node: &mut Node,
    (placement, accesses): (Option<&Placement>, &[A]),
    runner: Runner,
    found: &mut Inference,
    label: impl FnOnce() -> String,
    admit: impl FnOnce(u32, &mut Dependencies) -> Result<NewTask>,
) -> Result<NewTask> {
    let mut arrays = LockedArrays::new(accesses);
    if !accesses.is_empty() {
        arrays.infer(&mut node.uses, &mut node.spare_extras, found)?;
    }
    let mut flags = Kind::EXTENDED;
    if A::ROLE != AccessRole::OrderOnly && (placement.is_some() || found.needs_planning) {
        let (choices, has_backlog) =
            placement.unwrap_or_else(|| &Devices::of(executor).unplaced).choices(executor);
        // Only data can be got ready ahead. Behind a backlog, a task that lacks none gains nothing from that.
        let mut is_late =
            has_backlog && (runner.has_body || runner.has_host_payload) && found.extras.is_none();
        if !accesses.is_empty() {
            is_late = plan_arrays(node, &mut arrays, accesses, choices.only_device().filter(|_| is_late))?;
        }
        let fits_alone = choices.array_room.is_some();
        let (synchronization, has_context) =
            (choices.synchronization, runner.has_body && !runner.has_host_payload);
        flags = synchronization.flags(has_context) | if is_late { 0 } else { Kind::LISTENS };
        node.plan(
            choices,
            synchronization,
            has_context,
            if is_late { Timing::AtStart } else { Timing::Early },
        );
        if !(accesses.is_empty() && fits_alone || node.can_ever_fit()) {
            return Err(too_large(node, &label()));
        }
    }
    let new = admit(flags, &mut found.dependencies.0)?;
    arrays.enter(new.task, placement.is_some(), found.extras.as_deref());
    if let Some(extras) = found.extras.take() {
        keep(node, extras);
    }
    Ok(new)
}

#[inline(never)]
fn keep(node: &mut Node, extras: Box<Extras>) {
    extras.flaw.iter().for_each(|why| fail(node.task, why));
    node.extras = Some(extras);
}

/// True if the task has just this device, and all its data is there.
#[inline(never)]
fn plan_arrays<A: AsAccess>(
    node: &mut Node,
    arrays: &mut LockedArrays<A>,
    accesses: &[A],
    device: Option<&Device>,
) -> Result<bool> {
    let is_resident = arrays.plan(&mut node.uses, device)?;
    for access in accesses.iter().map(A::get).filter(|access| !is_resident && !access.array.is_managed()) {
        node.cold().declared.push(access.owned());
    }
    Ok(is_resident)
}

#[cold]
fn too_large(node: &Node, label: &str) -> Error {
    let why = node.choices().explain_misfit(node.uses.slots_named(), &|slot| node.uses.bytes(slot));
    error!(InvalidArgument, "{label} can never run: {why}")
}

/// Empties the node of a task whose spawn was refused. The spawner still has the arrays.
#[cold]
fn undo(mut node: NodeGuard, stage: Stage) {
    node.uses.clear(&mut Released::default());
    (node.stage, node.choices) = (stage, None);
    node.cold.iter_mut().for_each(|cold| cold.declared.clear());
    if stage == Stage::Ended {
        (node.task, node.cold) = (Task::from_raw(0), None);
    }
}

/// Links the edges, and moves the task on. That can run the host's code, so hold no other lock.
#[inline(always)]
fn link(mut node: NodeGuard, new: NewTask, local: &Local, dependencies: &[u64]) {
    if new.kind.has(Kind::LISTENS) {
        return link_listener(node, new, local, dependencies);
    } else if new.kind.has(Kind::PLANNED) {
        node.note_dependencies(dependencies);
    }
    drop(node);
    new.link(local, dependencies);
}

#[inline(never)]
fn link_listener(mut node: NodeGuard, new: NewTask, local: &Local, dependencies: &[u64]) {
    let (mut batch, priority) = (new.batch(local), new.priority);
    node.link(new.kind, &new.edges, dependencies);
    advance_linked(node, &mut batch.orders);
    batch.finish();
    if priority != 0 {
        executor::pass_on(local, priority, dependencies);
    }
}

/// Locks the node of a task that has not been spawned, which is planned from then on.
fn edit(task: Task, action: &str) -> Result<NodeGuard> {
    let mut node = Node::of_slot(task);
    executor::edit(task, action, |slot, _| slot.add_flags(Kind::EXTENDED | Kind::PLANNED))?;
    node.serve(task, Stage::Created);
    Ok(node)
}

pub fn set_placement(task: Task, placement: Option<Arc<Placement>>) -> Result<()> {
    let earlier = std::mem::replace(&mut edit(task, "place")?.cold().placement, placement);
    drop(earlier);
    Ok(())
}

pub fn add_array(task: Task, access: &Access) -> Result<()> {
    let mut node = edit(task, "add an array to")?;
    let given = &mut node.cold().given;
    ensure!(
        given.len() < MAX_TASK_ARRAYS,
        InvalidArgument,
        "{task} is at the limit of {MAX_TASK_ARRAYS} arrays"
    );
    given.push(access.clone());
    Ok(())
}

/// Spawns a task from `executor::create`, with the `placement` if one is given and otherwise with its own.
#[inline]
pub fn spawn_created(executor: &Executor, task: Task, placement: Option<&Placement>) -> Result<()> {
    if placement.is_none() && !task.slot().kind().has(Kind::EXTENDED) {
        return executor.spawn_created(task);
    }
    let (local, mut node) = (Local::get(), Node::of_slot(task));
    let runner = executor::edit(task, "spawn", |slot, record| {
        slot.add_flags(Kind::EXTENDED | Kind::PLANNED);
        Runner { has_body: slot.body().is_some(), has_host_payload: !record.host.is_null() }
    })?;
    node.serve(task, Stage::Spawned);
    // It is dropped with no lock held, or put back if the spawn is refused.
    let cold = node.cold.take();
    let accesses = cold.as_ref().map_or(&[][..], |cold| &cold.given);
    let (given, placement) =
        (placement, placement.or(cold.as_ref().and_then(|cold| cold.placement.as_deref())));
    let mut found = Inference { needs_planning: true, ..Inference::default() };
    let admit =
        |flags, dependencies: &mut Dependencies| executor.accept_created(local, task, flags, dependencies);
    let new = match enter(
        executor,
        &mut node,
        (placement, accesses),
        runner,
        &mut found,
        || task.to_string(),
        admit,
    ) {
        Ok(new) => new,
        Err(refusal) => {
            node.cold = cold;
            undo(node, Stage::Created);
            combine_first(executor, found.extras.take(), refusal)?;
            return spawn_created(executor, task, given);
        }
    };
    let (waits, is_awaited) = (new.edges.len() > 0, node.urgency != Urgency::Normal);
    let is_late = !new.kind.has(Kind::LISTENS);
    link(node, new, local, &found.dependencies.0);
    if is_awaited && is_late {
        let mut orders = Orders::default();
        found.dependencies.0.iter().for_each(|&raw| note_awaited(&[Task::from_raw(raw)], &mut orders));
        carry_out(orders);
    }
    if waits {
        suspect_if_awaited(task);
    }
    Ok(())
}
