//! Spawning a task in one call.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use super::batch::Batch;
use super::local::Local;
use super::plan::Accepted;
use super::queue::Seat;
use super::{Executor, observe};
use crate::error::{Cause, HostPointer, Result};
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Body, DropFn, Edges, Kind, LATE_ARG_BYTES, Outside, Phase, Slot, Task, Terms};

/// All that a task can be given besides its body and dependencies.
#[derive(Default)]
pub struct Spawn<'a> {
    pub name: &'a [u8],
    pub priority: i32,
    pub drop: Option<DropFn>,
    pub host: HostPointer,
    /// The task ends only once the host has completed it.
    pub deferred: bool,
    /// If not empty, the argument is a copy of these bytes.
    pub arg_bytes: &'a [MaybeUninit<u8>],
    /// The task goes to the executor's own workers even if the host's tasks do not.
    pub own_workers: bool,
}

impl Spawn<'_> {
    /// Stores the options in a slot that the caller has just taken, and returns the flags for its kind.
    #[inline]
    fn apply(&self, slot: &Slot) -> u32 {
        let mut flags = 0;
        if !self.arg_bytes.is_empty() {
            slot.copy_arg(self.arg_bytes);
        }
        if self.drop.is_some() {
            slot.set_drop(self.drop);
            flags |= Kind::DROPS;
        }
        if !self.name.is_empty() || self.priority != 0 || !self.host.is_null() || self.deferred {
            let mut record = slot.record();
            record.name.extend_from_slice(self.name);
            (record.priority, record.host) = (self.priority, self.host);
            record.outside = if self.deferred { Outside::Expected } else { Outside::No };
            flags |= Kind::RECORDED | if self.priority == 0 { 0 } else { Kind::RANKED };
        }
        flags
    }
}

impl Executor {
    /// Spawns a task. `accepted` gets its handle before the task can run.
    #[inline(always)]
    pub fn spawn(
        &self,
        body: Option<Body>,
        arg: *mut c_void,
        dependencies: &[u64],
        options: Option<&Spawn>,
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        self.spawn_marked((body, arg), dependencies, options, |_| 0, accepted)
    }

    /// `mark` gives further flags for the task's kind.
    #[inline(always)]
    fn spawn_marked(
        &self,
        (body, arg): (Option<Body>, *mut c_void),
        dependencies: &[u64],
        options: Option<&Spawn>,
        mark: impl FnOnce(&Slot) -> u32,
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        let local = Local::get();
        let mut edges = Edges::default();
        edges.add(dependencies)?;
        let task = local.slots.take()?;
        let seat = self.admit(local, &mut edges).inspect_err(|_| local.slots.put(task))?;
        let kind = self.fill(task, body, arg, options).with(mark(task.slot()));
        let (is_job, name) = options.map_or((false, &[][..]), |options| (options.own_workers, options.name));
        let kind = observe::spawned(task, kind, is_job, name, dependencies);
        open(task, kind, Phase::Waiting, &edges);
        accepted(task);

        let mut batch = Batch::new(local, Some(&seat));
        batch.link(task, kind, &edges);
        batch.finish();
        Ok(())
    }

    /// Spawns a task of kind [`Kind::LATE`], which has a body and is for the executor's own workers.
    pub fn spawn_late(
        &self,
        (body, arg): (Body, *mut c_void),
        dependencies: &[u64],
        options: &Spawn,
        terms: Arc<Terms>,
        accepted: impl FnOnce(Task),
    ) -> Result<()> {
        assert!(options.arg_bytes.len() <= LATE_ARG_BYTES);
        let late = |slot: &Slot| {
            slot.set_terms(terms);
            Kind::LATE
        };
        self.spawn_marked((Some(body), arg), dependencies, Some(options), late, accepted)
    }

    /// Accepts a planned task. `divert` is true for the dependencies that the planner watches itself.
    pub fn accept(
        &self,
        body: Option<Body>,
        arg: *mut c_void,
        dependencies: &[u64],
        options: &Spawn,
        divert: impl FnMut(Task) -> bool,
    ) -> Result<Accepted> {
        let local = Local::get();
        let mut edges = Edges::default();
        edges.add_unless(dependencies, divert)?;
        let task = local.slots.take()?;
        let seat = self.admit(local, &mut edges).inspect_err(|_| local.slots.put(task))?;
        let kind = self.fill(task, body, arg, Some(options)).with(Kind::PLANNED);
        let kind = observe::spawned(task, kind, options.own_workers, options.name, dependencies);
        open(task, kind, Phase::Parked, &edges);
        Ok(Accepted {
            task,
            priority: options.priority,
            has_host_payload: !options.host.is_null(),
            kind,
            edges,
            seat,
        })
    }

    /// Stores a new task's body and options in its slot, and returns its kind.
    #[inline(always)]
    fn fill(&self, task: Task, body: Option<Body>, arg: *mut c_void, options: Option<&Spawn>) -> Kind {
        let slot = task.slot();
        slot.set_body(body);
        slot.set_arg(arg);
        match options {
            None => self.kind(body.is_some(), false),
            Some(options) if options.own_workers => Kind::new(self.id, options.apply(slot)),
            Some(options) => self.kind(body.is_some(), !options.host.is_null()).with(options.apply(slot)),
        }
    }

    /// The last steps of a spawn that can fail. After them the task is counted as active.
    #[inline(always)]
    pub(super) fn admit(&self, local: &Local, edges: &mut Edges) -> Result<Rc<Seat>> {
        let seat = local.seat(self.id).expect("a borrowed executor is registered");
        edges.reserve(&local.slots)?;
        self.count_in(&seat).inspect_err(|_| edges.abandon(&local.slots))?;
        Ok(seat)
    }

    /// Who runs a task.
    #[inline(always)]
    pub(super) fn kind(&self, has_body: bool, has_host_payload: bool) -> Kind {
        let runner = match (has_body, has_host_payload) {
            (false, false) => Kind::JOIN,
            (true, false) if !self.hosted => 0,
            _ => Kind::HOSTED,
        };
        Kind::new(self.id, runner)
    }
}

/// Makes a new task's handle valid.
#[inline(always)]
fn open(task: Task, kind: Kind, phase: Phase, edges: &Edges) {
    let slot = task.slot();
    slot.set_kind(kind);
    slot.gate.start(task.generation(), phase, edges.count());
    if let Some(cause) = &edges.poison {
        slot.poison(cause);
    }
    slot.links.open();
}

impl Batch<'_> {
    /// Links the edges that a task's gate has been set to count, or routes the task if there are none.
    #[inline(always)]
    pub(super) fn link(&mut self, task: Task, kind: Kind, edges: &Edges) {
        if edges.count() == 0 {
            self.route(task, kind, edges.poison.is_some());
        } else {
            edges.link(task, |index, cause| self.fire_late(index, cause));
        }
    }

    #[cold]
    fn fire_late(&mut self, index: u32, cause: Option<Arc<Cause>>) {
        self.fire(index, cause.as_ref());
    }
}
