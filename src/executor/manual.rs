//! Tasks that the host builds step by step, and the ways in which it ends one: cancel, complete, release.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::batch::Batch;
use super::local::Local;
use super::plan::Accepted;
use super::{Executor, observe, stall};
use crate::error::{Cause, Error, Result, Status, ensure, error};
use crate::sync::{Arc, MutexGuard};
use crate::sys::thread::PerThread;
use crate::task::{Body, DropFn, Edges, Kind, Outside, Phase, Record, Slot, Task, expect_bytes};
use crate::tuning::MAX_DEPENDENCIES;

/// Makes a task that the host holds until it releases it.
pub fn create() -> Result<Task> {
    crate::trace::notice_sanitizer();
    let task = Local::get().slots.take()?;
    let slot = task.slot();
    slot.set_body(None);
    slot.set_arg(std::ptr::null_mut());
    slot.set_kind(Kind::new(0, Kind::RECORDED));
    slot.gate.create(task.generation());
    slot.links.open();
    Ok(task)
}

/// Locks the record of a task that has not been spawned. `action` finishes "cannot ...".
fn unspawned(task: Task, action: &str) -> Result<MutexGuard<'static, Record>> {
    if let Some(record) = task.record()
        && task.phase() == Some(Phase::Created)
    {
        return Ok(record);
    }
    let state = if task.is_unfinished() { "been spawned" } else { "ended" };
    Err(error!(InvalidState, "cannot {action} {task}: it has already {state}"))
}

/// Changes a task that has not been spawned.
pub fn edit<T>(task: Task, action: &str, change: impl FnOnce(&Slot, &mut Record) -> T) -> Result<T> {
    let mut record = unspawned(task, action)?;
    task.hand_over();
    Ok(change(task.slot(), &mut record))
}

fn give_drop(slot: &Slot, drop: Option<DropFn>) {
    slot.set_drop(drop);
    slot.set_kind(slot.kind().with(Kind::DROPS));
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

pub fn expect_completion(task: Task) -> Result<()> {
    edit(task, "defer", |_, record| {
        if matches!(record.outside, Outside::No) {
            record.outside = Outside::Expected;
        }
    })
}

pub fn queue_dependency(task: Task, dependency: Task) -> Result<()> {
    ensure!(task != dependency, InvalidArgument, "{task} cannot depend on itself");
    let mut record = unspawned(task, "add a dependency to")?;
    let label = || task.label(&record.name);
    ensure!(
        record.queued.len() < MAX_DEPENDENCIES,
        InvalidArgument,
        "{} is at the limit of {MAX_DEPENDENCIES} dependencies",
        label()
    );
    record.queued.try_reserve(1).map_err(|_| error!(OutOfResources, "out of memory for a dependency"))?;
    record.queued.push(dependency.raw());
    Ok(())
}

impl Executor {
    /// Spawns a task made by [`create`].
    pub fn spawn_task(&self, task: Task) -> Result<()> {
        let Accepted { kind, edges, seat, .. } = self.arm(task, 0, &[], |_| false)?;
        let mut batch = Batch::new(Local::get(), Some(&seat));
        batch.link(task, kind, &edges);
        if edges.count() > 0 {
            stall::suspect_if_awaited(task);
        }
        batch.finish();
        Ok(())
    }

    /// [`Executor::accept`] for a planned task made by [`create`], with `more` dependencies than it has queued.
    pub fn accept_task(
        &self,
        task: Task,
        more: &[u64],
        divert: impl FnMut(Task) -> bool,
    ) -> Result<Accepted> {
        self.arm(task, Kind::PLANNED, more, divert)
    }

    /// Spawns a task as far as its gate. `planned` is the flag that the caller saw in its kind, or 0.
    #[inline]
    fn arm(
        &self,
        task: Task,
        planned: u32,
        more: &[u64],
        mut divert: impl FnMut(Task) -> bool,
    ) -> Result<Accepted> {
        let (local, slot) = (Local::get(), task.slot());
        let mut edges = Edges::default();
        edges.add_unless(more, &mut divert)?;
        // Dependencies are looked up with the lock released, since that may take theirs.
        let (mut queued, mut seen) = (smallvec::SmallVec::<[u64; 8]>::new(), 0);
        let mut record = loop {
            let record = unspawned(task, "spawn")?;
            if record.queued.len() == seen {
                break record;
            }
            expect_bytes(2 * size_of_val(&record.queued[seen..]))?;
            queued.clear();
            queued.extend_from_slice(&record.queued[seen..]);
            seen = record.queued.len();
            drop(record);
            edges.add_unless(&queued, &mut divert)?;
        };
        ensure!(
            slot.kind().has(Kind::PLANNED) == (planned != 0),
            InvalidState,
            "cannot spawn {} while another thread is placing it",
            task.label(&record.name)
        );
        let seat = self.admit(local, &mut edges)?;

        let kept = Kind::RECORDED | if slot.kind().has(Kind::DROPS) { Kind::DROPS } else { 0 };
        let ranked = if record.priority == 0 { 0 } else { Kind::RANKED };
        let kind = self.kind(slot.body().is_some(), !record.host.is_null()).with(kept | ranked | planned);
        let kind = observe::spawned(task, kind, false, &record.name, &record.queued);
        observe::depends(task, more);
        slot.set_kind(kind);
        record.queued.clear();
        record.queued.shrink_to(queued.inline_size());
        if let Some(cause) = &edges.poison {
            record.poison = Some(cause.clone());
            slot.gate.poison();
        }
        slot.gate.rearm(if planned == 0 { Phase::Waiting } else { Phase::Parked }, edges.count());
        Ok(Accepted {
            task,
            priority: record.priority,
            has_host_payload: !record.host.is_null(),
            kind,
            edges,
            seat,
        })
    }
}

/// Ends a task that the caller has aborted.
pub(super) fn end(task: Task, cause: Option<Arc<Cause>>) {
    let local = Local::get();
    let mut batch = Batch::new(local, local.worker());
    batch.end(task, cause);
    batch.finish();
}

/// Ends `task` as cancelled, unless it is running or has ended. `reason` follows "was cancelled".
pub(super) fn try_cancel(task: Task, reason: &str) -> bool {
    // Under the lock, so that a task is never cancelled in the middle of being edited or spawned.
    let Some(record) = task.record() else { return false };
    if task.slot().gate.abort(task.generation()).is_err() {
        return false;
    }
    let message = format!("{} was cancelled{reason}", task.label(&record.name));
    drop(record);
    end(task, Some(Arc::new(task.cause(Status::Cancelled, 0, message))));
    true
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
    task.hand_over();
    let why = match record.outside {
        Outside::Expected => {
            record.outside = Outside::Completed(failure);
            return Ok(());
        }
        Outside::Awaited if task.slot().gate.abort(task.generation()).is_ok() => {
            drop(record);
            end(task, failure);
            return Ok(());
        }
        Outside::Awaited => "it has already ended",
        Outside::Completed(_) => "it has already been completed",
        Outside::No => "it was not deferred",
    };
    drop(record);
    Err(refusal(why))
}

/// The host lets go of a task made by [`create`].
pub fn release(task: Task) -> Result<()> {
    let gate = &task.slot().gate;
    let record = task.record().filter(|_| gate.state().is_held());
    let record = record.ok_or_else(|| {
        error!(
            InvalidHandle,
            "cannot release {task}: it has been released, or came from tutti_spawn and needs no release"
        )
    })?;
    let abandoned = gate.state().phase() == Phase::Created && gate.abort(task.generation()).is_ok();
    let message =
        abandoned.then(|| format!("{} was released without being spawned", task.label(&record.name)));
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
