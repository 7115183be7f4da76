//! Tasks that the host builds step by step, and the ways in which it ends one: cancel, complete, release.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::batch::{Batch, end};
use super::instance::Executor;
use super::local::Local;
use super::observe;
use super::sleepers::suspect_if_awaited;
use super::spawn::{NewTask, admit};
use crate::error::{Cause, Error, Result, Status, ensure, error};
use crate::sync::{Arc, MutexGuard};
use crate::sys::thread::PerThread;
use crate::task::{Body, DropFn, EndCondition, Kind, Phase, Record, Slot, Task, expect_bytes};
use crate::tuning::{MAX_DEPENDENCIES, NODE_PREFETCH};

/// Makes a task that the host holds until it releases it.
pub fn create() -> Result<Task> {
    create_named(&[])
}

#[inline(always)]
pub fn create_named(name: &[u8]) -> Result<Task> {
    crate::trace::notice_sanitizer();
    let slots = &Local::get().slots;
    let (task, slot) = slots.take_with_slot()?;
    slots.upcoming(NODE_PREFETCH).prefetch();
    slot.set_body(None);
    slot.set_arg(std::ptr::null_mut());
    slot.set_kind(Kind::new(0, 0));
    if !name.is_empty() {
        slot.record().set_name(name);
    }
    slot.gate.create(task.generation());
    slot.links.open();
    Ok(task)
}

/// Locks the record of a task that has not been spawned. `action` finishes "cannot ...".
#[inline(always)]
fn unspawned(task: Task, action: &str) -> Result<MutexGuard<'static, Record>> {
    let slot = task.slot();
    let record = slot.record();
    if slot.gate.state().is_created(task.generation()) {
        return Ok(record);
    }
    drop(record);
    Err(too_late(task, action))
}

#[cold]
fn too_late(task: Task, action: &str) -> Error {
    let state = if task.is_unfinished() { "been spawned" } else { "ended" };
    error!(InvalidState, "cannot {action} {task}: it has already {state}")
}

/// Changes a task that has not been spawned.
#[inline(always)]
pub fn edit<T>(task: Task, action: &str, change: impl FnOnce(&Slot, &mut Record) -> T) -> Result<T> {
    let mut record = unspawned(task, action)?;
    task.release_key();
    Ok(change(task.slot(), &mut record))
}

fn give_drop(slot: &Slot, drop: Option<DropFn>) {
    slot.set_drop(drop);
    slot.add_flags(Kind::DROPS);
}

pub fn set_drop(task: Task, drop: Option<DropFn>) -> Result<()> {
    edit(task, "set the drop function of", |slot, _| give_drop(slot, drop))
}

/// Sets all that a task calls in one step. It holds a copy of `arg_bytes` in place of `arg`, if there are any.
pub fn set_closure(
    task: Task,
    (body, drop): (Option<Body>, Option<DropFn>),
    arg: *mut c_void,
    arg_bytes: &[MaybeUninit<u8>],
) -> Result<()> {
    let was_free = edit(task, "set the body of", |slot, _| {
        if slot.body().is_some() || slot.kind().has(Kind::DROPS) {
            return false;
        }
        slot.set_body(body);
        if arg_bytes.is_empty() {
            slot.set_arg(arg)
        } else {
            slot.copy_arg(arg_bytes)
        }
        if drop.is_some() {
            give_drop(slot, drop);
        }
        true
    })?;
    ensure!(was_free, InvalidState, "cannot set the body of {task}: it has a body or a drop function");
    Ok(())
}

/// Has a task that has not been spawned end only once the host has completed it.
pub fn defer(task: Task) -> Result<()> {
    edit(task, "defer", |slot, record| {
        slot.add_flags(Kind::RECORDED);
        record.defer();
    })
}

#[inline]
pub fn queue_dependency(task: Task, dependency: Task) -> Result<()> {
    ensure!(task != dependency, InvalidArgument, "{task} cannot depend on itself");
    let mut record = unspawned(task, "add a dependency to")?;
    ensure!(
        record.queued().len() < MAX_DEPENDENCIES,
        InvalidArgument,
        "{} is at the limit of {MAX_DEPENDENCIES} dependencies",
        task.label(record.name())
    );
    ensure!(record.queue(dependency.raw()), OutOfResources, "out of memory for a dependency");
    Ok(())
}

impl Executor {
    /// Spawns a task made by [`create`] that has neither arrays nor a placement.
    #[inline]
    pub fn spawn_created(&self, task: Task) -> Result<()> {
        let (local, mut dependencies) = (Local::get(), SmallVec::new());
        let new = self.accept_created(local, task, 0, &mut dependencies)?;
        let waits = new.edges.len() > 0;
        new.link(local, &dependencies);
        if waits {
            suspect_if_awaited(task);
        }
        Ok(())
    }

    /// [`Executor::accept`] for a task made by [`create`]. Its queued dependencies are added to `dependencies`.
    #[inline(always)]
    pub fn accept_created(
        &self,
        local: &Local,
        task: Task,
        flags: u32,
        dependencies: &mut SmallVec<[u64; 8]>,
    ) -> Result<NewTask> {
        let (slot, queue) = (task.slot(), self.queue(local));
        let mut record = unspawned(task, "spawn")?;
        ensure!(
            slot.kind().has(Kind::EXTENDED) <= (flags & Kind::EXTENDED != 0),
            InvalidState,
            "cannot spawn {} while another thread is placing it",
            task.label(record.name())
        );
        expect_bytes(2 * size_of_val(record.queued()))?;
        for &dependency in record.queued() {
            dependencies.push(dependency);
        }
        let edges = admit(local, &queue, dependencies)?;
        record.clear_queued();

        let kept = slot.kind().flags() | flags | self.runner(slot.body(), record.host, flags);
        let mut kind = observe::spawned(task, Kind::new(self.id, kept), false, record.name(), dependencies);
        // An urgent task has depended on it already. Its own priority may have been set since.
        if let Some(raised) = record.existing_notes().and_then(|notes| notes.raised.take()) {
            kind = slot.set_priority(raised.max(slot.priority()), kind);
        }
        slot.set_kind(kind);
        if kind.has(Kind::LISTENS) {
            slot.gate.start_listening(task.generation(), edges.gate_count(), Some(slot.gate.state()));
        } else {
            slot.gate.rearm(Phase::Waiting, edges.gate_count());
        }
        Ok(NewTask { task, slot, kind, priority: slot.priority(), edges, queue })
    }
}

const WITH_ITS_GROUP: &str = " with its group";

/// Makes a member whose slot the caller pins end as cancelled, instead of running.
#[cold]
pub fn skip_with_its_group(task: Task) {
    task.slot().poison(&cancellation(task, &task.name(), WITH_ITS_GROUP));
}

/// Ends a member as cancelled, unless it is running or has ended. Work that it has left to the host counts as running.
pub fn cancel_with_its_group(task: Task) {
    let Some(mut record) = task.record() else { return };
    if !record.existing_cold().is_some_and(|cold| matches!(cold.end_condition, EndCondition::AwaitsHost)) {
        cancel_locked(task, record, WITH_ITS_GROUP);
    }
}

#[cold]
fn cancellation(task: Task, name: &[u8], reason: &str) -> Arc<Cause> {
    Arc::new(task.cause(Status::Cancelled, 0, format!("{} was cancelled{reason}", task.label(name))))
}

/// Ends `task` as cancelled, unless it is running or has ended. `reason` follows "was cancelled".
pub fn try_cancel(task: Task, reason: &str) -> bool {
    task.record().is_some_and(|record| cancel_locked(task, record, reason))
}

/// Under the lock, so that a task is never cancelled in the middle of being edited or spawned.
fn cancel_locked(task: Task, record: MutexGuard<'_, Record>, reason: &str) -> bool {
    if task.slot().gate.abort(task.generation()).is_err() {
        return false;
    }
    let cause = cancellation(task, record.name(), reason);
    drop(record);
    end(task, Some(cause));
    true
}

/// Ends a task that has not been spawned: with success, or as cancelled for a reason that follows
/// "was cancelled". Does nothing to any other task.
pub fn end_unspawned(task: Task, cancelled: Option<&str>) {
    let Some(record) = task.record() else { return };
    if task.phase() == Some(Phase::Created) && task.slot().gate.abort(task.generation()).is_ok() {
        let cause = cancelled.map(|reason| cancellation(task, record.name(), reason));
        drop(record);
        end(task, cause);
    }
}

pub fn cancel(task: Task) -> Result<()> {
    if try_cancel(task, "") {
        return Ok(());
    }
    match task.outcome() {
        Some(Err(outcome)) if outcome.status() == Status::Cancelled => Ok(()),
        Some(_) => Err(error!(InvalidState, "cannot cancel {task}: it has already ended")),
        None => Err(error!(InvalidState, "cannot cancel {task}: it is already running or ending")),
    }
}

/// The host's part of a deferred task is done, and has failed unless `code` is 0.
pub fn complete(task: Task, code: i32, reason: Option<&str>) -> Result<()> {
    let failure = (code != 0).then(|| task.failure(code, reason, None));
    let refusal = |why: &str| -> Error { error!(InvalidState, "cannot complete {task}: {why}") };
    let record = task.record().filter(|_| task.is_unfinished());
    let mut record = record.ok_or_else(|| refusal("it has already ended"))?;
    task.release_key();
    let why = match record.cold().end_condition {
        EndCondition::Deferred => {
            record.cold().end_condition = EndCondition::Completed(failure);
            return Ok(());
        }
        EndCondition::AwaitsHost if task.slot().gate.abort(task.generation()).is_ok() => {
            drop(record);
            end(task, failure);
            return Ok(());
        }
        EndCondition::AwaitsHost => "it has already ended",
        EndCondition::Completed(_) => "it has already been completed",
        EndCondition::Usual | EndCondition::IgnoresPoison => "it was not deferred",
    };
    drop(record);
    Err(refusal(why))
}

/// The host lets go of a task made by [`create`].
pub fn release(task: Task) -> Result<()> {
    let gate = &task.slot().gate;
    let record = Some(task.slot().record())
        .filter(|_| gate.state().is_held() && gate.state().generation() == task.generation());
    let record = record.ok_or_else(|| {
        error!(
            InvalidHandle,
            "cannot release {task}: it has been released, or came from tutti_spawn and needs no release"
        )
    })?;
    let abandoned = gate.state().phase() == Phase::Created && gate.abort(task.generation()).is_ok();
    let message =
        abandoned.then(|| format!("{} was released without being spawned", task.label(record.name())));
    let unused = gate.release();
    drop(record);
    if let Some(message) = message {
        let cause =
            Cause { inherited: Status::DependencyFailed, ..task.cause(Status::Cancelled, 0, message) };
        end(task, Some(Arc::new(cause)));
    } else if unused {
        Batch::new(Local::get(), None).free(task);
    }
    Ok(())
}
