//! Spawning. Every task is first *accepted*, which is the last step that can fail, and then *linked* to its
//! dependencies. The planner does its part for a task with arrays or a placement between the two.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use super::batch::Batch;
use super::instance::Executor;
use super::local::Local;
use super::observe;
use super::priority::pass_on;
use super::thread_queue::ThreadQueue;
use crate::error::{HostPointer, Result};
use crate::sys::thread::PerThread;
use crate::task::{Body, DropFn, Edges, EndCondition, Kind, Phase, Slot, Task};

/// All that a task can be given, but for arrays and a placement.
#[derive(Clone, Copy, Default)]
pub struct Spawn<'a> {
    pub body: Option<Body>,
    pub arg: *mut c_void,
    /// If not empty, the argument is a copy of these bytes.
    pub arg_bytes: &'a [MaybeUninit<u8>],
    pub drop: Option<DropFn>,
    pub dependencies: &'a [u64],
    pub name: &'a [u8],
    pub priority: i32,
    pub host: HostPointer,
    /// The task ends only once the host has completed it.
    pub deferred: bool,
    /// The library's own work, which goes to the executor's own workers even if the host's tasks do not.
    pub is_job: bool,
}

/// For [`Spawn::arg_bytes`].
#[inline(always)]
pub fn bytes_of<T>(value: &T) -> &[MaybeUninit<u8>] {
    // SAFETY: any value may be viewed as bytes that may be uninitialised.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) }
}

impl Spawn<'_> {
    /// Fills a slot that the caller has just taken, and makes its handle valid. Returns the whole kind.
    #[inline(always)]
    fn open(&self, (task, slot): (Task, &Slot), mut kind: Kind, edges: &Edges) -> Kind {
        let listens = kind.has(Kind::LISTENS);
        slot.set_body(self.body);
        if self.arg_bytes.is_empty() {
            slot.set_arg(self.arg)
        } else {
            slot.copy_arg(self.arg_bytes)
        }
        if self.drop.is_some() {
            slot.set_drop(self.drop);
            kind = kind.with(Kind::DROPS);
        }
        if self.priority != 0 {
            kind = slot.set_priority(self.priority, kind);
        }
        if !self.name.is_empty() | !self.host.is_null() | self.deferred {
            let mut record = slot.record();
            record.set_name(self.name);
            record.host = self.host;
            if self.deferred {
                record.defer();
                kind = kind.with(Kind::RECORDED);
            }
        }
        let kind = observe::spawned(task, kind, self.is_job, self.name, self.dependencies);
        slot.set_kind(kind);
        if listens {
            slot.gate.start_listening(task.generation(), edges.gate_count(), None);
        } else {
            slot.gate.start(task.generation(), Phase::Waiting, edges.gate_count());
        }
        slot.links.open();
        kind
    }
}

/// A task that has been accepted. It cannot run until its edges are linked.
#[must_use]
pub struct NewTask {
    pub task: Task,
    pub(super) slot: &'static Slot,
    pub kind: Kind,
    pub priority: i32,
    pub edges: Edges,
    pub(super) queue: Rc<ThreadQueue>,
}

impl NewTask {
    /// For a task that does not listen. That can run the host's code, so hold no lock.
    #[inline(always)]
    pub fn link(self, local: &Local, dependencies: &[u64]) {
        let Self { task, slot, kind, priority, edges, queue } = self;
        if edges.gate_count() > 0 {
            edges.link((task, slot, kind), dependencies, |_| (), |index| count_down(local, index));
            if priority != 0 {
                pass_on(local, priority, dependencies);
            }
        } else if kind.is_for_any_worker_of(queue.id) {
            queue.push(task);
        } else {
            route(local, Some(&queue), task, kind);
        }
    }

    /// A batch for what follows from the spawn.
    #[inline]
    pub fn batch<'a>(&'a self, local: &'a Local) -> Batch<'a> {
        Batch::new(local, Some(&self.queue))
    }
}

/// A dependency has ended since it was looked at.
#[cold]
fn count_down(local: &Local, index: u32) {
    let mut batch = Batch::new(local, None);
    batch.count_down(index);
    batch.finish();
}

/// The same for a task that listens, whose node the caller has locked. Only its relays can be done with.
#[cold]
pub fn count_down_listener(index: u32) {
    count_down(Local::get(), index);
}

#[inline(never)]
fn route(local: &Local, queue: Option<&ThreadQueue>, task: Task, kind: Kind) {
    let mut batch = Batch::new(local, queue);
    batch.route(task, kind, false);
    batch.finish();
}

impl Executor {
    /// Spawns a task. `accepted` gets its handle before the task can run.
    #[inline(always)]
    pub fn spawn(&self, spawn: &Spawn, accepted: impl FnOnce(Task)) -> Result<()> {
        let local = Local::get();
        let (task, slot) = local.slots.take_for(self.id)?;
        let new = self.accept(local, (task, slot), spawn, 0).inspect_err(|_| local.slots.put(task))?;
        accepted(task);
        new.link(local, spawn.dependencies);
        Ok(())
    }

    /// Accepts a task into a slot that the caller has taken, with `flags` for its kind.
    #[inline(always)]
    pub fn accept(
        &self,
        local: &Local,
        (task, slot): (Task, &'static Slot),
        spawn: &Spawn,
        flags: u32,
    ) -> Result<NewTask> {
        let queue = self.queue(local);
        let edges = admit(local, &queue, spawn.dependencies)?;
        let runner = if spawn.is_job { 0 } else { self.runner(spawn.body, spawn.host, flags) };
        let kind = spawn.open((task, slot), Kind::new(self.id, runner | flags), &edges);
        Ok(NewTask { task, slot, kind, priority: spawn.priority, edges, queue })
    }

    /// Whether the task needs nothing but its dependencies and any of the executor's own workers.
    #[inline(always)]
    pub fn needs_only_a_worker(&self, spawn: &Spawn) -> bool {
        self.runner(spawn.body, spawn.host, 0) == 0 && !spawn.deferred
    }

    #[inline(always)]
    pub(super) fn queue(&self, local: &Local) -> Rc<ThreadQueue> {
        local.queue(self.id).expect("a borrowed executor is registered")
    }

    /// The flag that says who runs a task. A data task is never a mere join.
    #[inline(always)]
    pub(super) fn runner(&self, body: Option<Body>, host: HostPointer, flags: u32) -> u32 {
        match (body, host.is_null()) {
            (Some(_), true) => u32::from(self.hosted) * Kind::HOSTED,
            (None, true) if flags & Kind::TRANSFER == 0 => Kind::JOIN,
            _ => Kind::HOSTED,
        }
    }
}

/// The steps of a spawn that can fail. After them the task is counted as active.
#[inline(always)]
pub(super) fn admit(local: &Local, queue: &ThreadQueue, dependencies: &[u64]) -> Result<Edges> {
    let edges = Edges::new(dependencies, true, &local.slots)?;
    match queue.count_spawned() {
        Ok(()) => Ok(edges),
        Err(refusal) => {
            edges.abandon(&local.slots);
            Err(refusal)
        }
    }
}

/// Spawns a join point that belongs to no scheduler, so no wait counts it and no report lists its failure.
///
/// Nothing can depend on it before this returns, so this runs none of the host's code.
pub fn spawn_join(name: &str, dependencies: &[u64]) -> Result<Task> {
    join(name, dependencies, false)
}

/// The same for one that succeeds whatever becomes of its dependencies.
pub fn spawn_forgiving_join(name: &str, dependencies: &[u64]) -> Result<Task> {
    join(name, dependencies, true)
}

fn join(name: &str, dependencies: &[u64], forgives: bool) -> Result<Task> {
    let local = Local::get();
    let (task, slot) = local.slots.take_with_slot()?;
    let edges = Edges::new(dependencies, true, &local.slots).inspect_err(|_| local.slots.put(task))?;
    let spawn = Spawn { name: name.as_bytes(), dependencies, is_job: true, ..Spawn::default() };
    let kind = spawn.open(
        (task, slot),
        Kind::new(0, Kind::JOIN | if forgives { Kind::RECORDED } else { 0 }),
        &edges,
    );
    if forgives {
        slot.record().cold().end_condition = EndCondition::IgnoresPoison;
    }
    if edges.gate_count() > 0 {
        edges.link((task, slot, kind), dependencies, |_| (), |index| count_down(local, index));
    } else {
        route(local, None, task, kind);
    }
    Ok(task)
}
