//! What a running body can ask for: to be run again, to end later, or to explain its failure.

use std::any::Any;
use std::cell::Cell;

use super::batch::Batch;
use super::local::{Frame, Local, Role};
use super::plan::planner;
use super::{observe, stall};
use crate::error::{Cause, HostPointer, Payload, Result, ensure};
use crate::sync::Arc;
use crate::sys::thread::PerThread;
use crate::task::{Body, Edges, Kind, Outside, Phase, Seen, Task};

/// Lives on the stack for one call of a body.
pub struct Context {
    frame: Frame,
    task: Task,
    requests: Cell<Option<Box<Requests>>>,
}

/// Carried out when the body returns.
#[derive(Default)]
pub(super) struct Requests {
    continuation: Option<Edges>,
    next_body: Option<Body>,
    reason: Option<String>,
    payload: Option<Payload>,
    /// The planner's notes on the device work that the body has started.
    work: Option<Box<dyn Any>>,
    /// What the body has been lent.
    loans: Option<Box<dyn Any>>,
}

/// Calls the body of a claimed task, if it has one. Returns its code and what it asked for.
#[inline(always)]
pub(super) fn call_body(local: &Local, task: Task) -> (i32, Option<Box<Requests>>) {
    let slot = task.slot();
    let Some(body) = slot.body() else { return (0, None) };
    let frame = local.frame(Role::Body(task), slot.kind().executor());
    let context = Context { frame, task, requests: Cell::new(None) };
    let raw = std::ptr::from_ref(&context).cast_mut().cast();
    // SAFETY: the host gave this body for this argument.
    let code = local.enter(&context.frame, || unsafe { body(slot.arg(), raw) });
    (code, context.requests.into_inner())
}

impl Context {
    /// Checks that `raw` is the context of a body on the calling thread's stack.
    pub fn of_this_thread<'a>(raw: *const Self) -> Result<&'a Self> {
        let frame = raw.wrapping_byte_add(std::mem::offset_of!(Self, frame)).cast();
        let found = Local::get()
            .frames()
            .any(|other| std::ptr::eq(other, frame) && matches!(other.role, Role::Body(_)));
        ensure!(found, InvalidState, "a context can be changed only by its own body, on that body's thread");
        // SAFETY: a body's frame is always part of a context, which outlives the body.
        Ok(unsafe { &*raw })
    }

    /// Checks, as far as another thread can, that `raw` is a context: it names an unfinished task.
    ///
    /// # Safety
    /// `raw` is a context whose body has not returned, or other memory that can be read.
    #[inline]
    pub unsafe fn of_any_thread<'a>(raw: *const Self) -> Result<&'a Self> {
        // SAFETY: the caller's contract.
        let is_context = raw.is_aligned() && Task::glance(unsafe { (*raw).task }.raw()) == Seen::Unfinished;
        ensure!(is_context, InvalidHandle, "{:#x} is not a context, or its body has returned", raw.addr());
        // SAFETY: as above.
        Ok(unsafe { &*raw })
    }

    pub fn task(&self) -> Task {
        self.task
    }

    /// The pointer by which the host knows the task's scheduler.
    pub fn scheduler(&self) -> HostPointer {
        let seat = Local::get().seat(self.frame.executor);
        seat.and_then(|seat| seat.executor.handle.get().copied()).unwrap_or_default()
    }

    /// How many times the task has been continued.
    pub fn instance(&self) -> u32 {
        if self.task.slot().kind().has(Kind::RECORDED) { self.task.slot().record().instance } else { 0 }
    }

    fn request<T>(&self, change: impl FnOnce(&mut Requests) -> T) -> T {
        let mut requests = self.requests.take().unwrap_or_default();
        let result = change(&mut requests);
        self.requests.set(Some(requests));
        result
    }

    /// When the body returns, run `body`, or the same one, after `dependencies`.
    pub fn continue_after(&self, body: Option<Body>, dependencies: &[u64]) -> Result<()> {
        let task = self.task;
        ensure!(!dependencies.contains(&task.raw()), InvalidArgument, "{task} cannot continue after itself");
        self.request(|requests| {
            ensure!(
                requests.continuation.is_none(),
                InvalidState,
                "{task} has already asked to continue; name all its dependencies in one call"
            );
            let mut edges = Edges::default();
            edges.add(dependencies)?;
            edges.reserve(&Local::get().slots)?;
            observe::depends(task, dependencies);
            (requests.continuation, requests.next_body) = (Some(edges), body);
            Ok(())
        })
    }

    /// The task ends only once the host has completed it.
    pub fn defer(&self) {
        let slot = self.task.slot();
        slot.set_kind(slot.kind().with(Kind::RECORDED));
        let mut record = slot.record();
        if matches!(record.outside, Outside::No) {
            record.outside = Outside::Expected;
        }
    }

    /// Changes the planner's notes. A planned task that has any lingers after its body.
    pub fn with_work<W: Any + Default, T>(&self, change: impl FnOnce(&mut W) -> T) -> T {
        self.request(|requests| change(notes(&mut requests.work)))
    }

    /// Changes a value that is dropped when the body returns.
    pub fn with_loans<L: Any + Default, T>(&self, change: impl FnOnce(&mut L) -> T) -> T {
        self.request(|requests| change(notes(&mut requests.loans)))
    }

    pub fn set_reason(&self, reason: String) {
        self.request(|requests| requests.reason = Some(reason));
    }

    pub fn set_payload(&self, payload: Payload) {
        drop(self.request(|requests| requests.payload.replace(payload)));
    }
}

fn notes<N: Any + Default>(place: &mut Option<Box<dyn Any>>) -> &mut N {
    place.get_or_insert_with(|| Box::<N>::default()).downcast_mut().expect("a place has one type of notes")
}

impl Batch<'_> {
    /// A body has returned `code`, and may have asked for something.
    #[inline(never)]
    pub(super) fn follow_requests(&mut self, task: Task, code: i32, requests: Option<Box<Requests>>) {
        let Requests { continuation, next_body, reason, mut payload, work, loans } =
            requests.map(|boxed| *boxed).unwrap_or_default();
        drop(loans);
        let failure = (code != 0).then(|| task.failure(code, reason.as_deref(), payload.take()));
        drop(payload);
        task.slot().set_body(next_body.or(task.slot().body()));
        if work.is_some() {
            self.linger(task, failure, continuation, work);
        } else {
            self.proceed(task, failure, continuation);
        }
    }

    /// Leaves it to the planner to say when a task that has been run may conclude.
    fn linger(
        &mut self,
        task: Task,
        failure: Option<Arc<Cause>>,
        continuation: Option<Edges>,
        work: Option<Box<dyn Any>>,
    ) {
        let slot = task.slot();
        slot.set_kind(slot.kind().without(Kind::LINGERS));
        failure.iter().for_each(|cause| slot.poison(cause));
        let awaits_host = slot.existing_record().is_some_and(|record| record.awaits_host());
        let done = continuation.is_none() && !awaits_host && !slot.gate.state().is_poisoned();
        if let Some(edges) = continuation {
            slot.record().continuation = Some(Box::new(edges));
        }
        self.obey(&planner().returned(task, done, work));
    }

    /// A claimed task has been run. Continues or concludes it, now or when it has stopped lingering.
    pub(super) fn proceed(&mut self, task: Task, failure: Option<Arc<Cause>>, continuation: Option<Edges>) {
        let slot = task.slot();
        if slot.kind().has(Kind::LINGERS) {
            return self.linger(task, failure, continuation, None);
        }
        if slot.kind().has(Kind::RECORDED) && !slot.record().probes.is_empty() {
            return self.poll(task, failure, continuation);
        }
        match continuation {
            Some(edges) if failure.is_none() && !slot.gate.state().is_poisoned() => {
                self.continue_after(task, &edges)
            }
            mut unused => {
                unused.iter_mut().for_each(|edges| edges.abandon(&self.local.slots));
                self.conclude(task, failure);
            }
        }
    }

    /// Makes a claimed task wait for `edges`, and then run again.
    fn continue_after(&mut self, task: Task, edges: &Edges) {
        let slot = task.slot();
        let kind = slot.kind().with(Kind::RECORDED);
        slot.set_kind(kind);
        let mut record = slot.record();
        record.instance = record.instance.wrapping_add(1);
        drop(record);
        edges.poison.iter().for_each(|cause| slot.poison(cause));
        let (planned, has_edges) = (kind.has(Kind::PLANNED), edges.count() > 0);
        slot.gate.rearm(if planned { Phase::Parked } else { Phase::Waiting }, edges.count());
        if planned {
            self.obey(&planner().continuing(task, has_edges));
        } else if !has_edges && edges.poison.is_none() {
            return self.enqueue(task, kind, true);
        }
        if has_edges || !planned {
            self.link(task, kind, edges);
        }
        stall::suspect_if_awaited(task);
    }
}
