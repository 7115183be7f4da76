//! What a running body can ask for: to be run again, to end later, or to explain its failure.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;

use super::local::{Frame, Local, Role};
use super::observe;
use crate::error::{Error, HostPointer, Payload, Result, ensure, error};
use crate::shield;
use crate::sync::{AtomicUsize, Ordering::Relaxed};
use crate::sys::float;
use crate::sys::thread::PerThread;
use crate::task::{Body, Continuation, Kind, Probe, Slot, Task, check_dependencies, expect_bytes};

/// Lives on the stack for one call of a body.
pub struct Context {
    frame: Frame,
    task: Task,
    /// Its own address, until the body returns.
    this: AtomicUsize,
    requests: Cell<Option<Box<Requests>>>,
    /// If not NULL, this is no body of the task's own, and the planner finds here what it has.
    replayed: *const (),
}

/// Carried out when the body returns.
#[derive(Default)]
pub(super) struct Requests {
    pub continuation: Option<Continuation>,
    pub next_body: Option<Body>,
    pub reason: Option<String>,
    pub payload: Option<Payload>,
    /// What the body has been lent.
    loans: Option<Box<dyn Lent>>,
}

/// What bodies borrow until they return. One value serves body after body on a thread.
pub trait Lent: Any {
    fn recall(&mut self);
}

impl Requests {
    /// Recalls the loans, and leaves the box to the thread's next body.
    pub fn unpack(mut self: Box<Self>, local: &Local) -> Self {
        let mut requests = std::mem::take(&mut *self);
        self.loans = requests.loans.take();
        self.loans.iter_mut().for_each(|loans| loans.recall());
        local.spare_requests.set(Some(self));
        requests
    }
}

/// What a body gave, and what it asked for.
#[must_use]
pub struct Returned(pub(super) i32, pub(super) Option<Box<Requests>>);

/// Calls the body of a claimed task, if it has one.
#[inline(always)]
pub fn call_body(local: &Local, task: Task, slot: &Slot) -> Returned {
    let Some(body) = slot.body() else { return Returned(0, None) };
    // SAFETY: the host gave this body for this argument.
    unsafe { call(local, task, slot, (body, slot.arg()), std::ptr::null()) }
}

#[inline(always)]
unsafe fn call(
    local: &Local,
    task: Task,
    slot: &Slot,
    (body, arg): (Body, *mut c_void),
    replayed: *const (),
) -> Returned {
    let frame = local.frame(Role::Body(task), slot.kind().executor());
    let context = Context { frame, task, this: AtomicUsize::new(0), requests: Cell::new(None), replayed };
    let raw = std::ptr::from_ref(&context).cast_mut().cast();
    context.this.store(std::ptr::from_ref(&context).addr(), Relaxed);
    // SAFETY: the caller's contract.
    let code = local.enter(&context.frame, || unsafe {
        if float::reading() == local.good_float_reading.get() {
            shield::call(body, (arg, raw))
        } else {
            call_in_creators_mode(arg, raw, body, local)
        }
    });
    // SAFETY: it is a field of a local. The store must not be left out because that is about to go.
    unsafe { context.this.as_ptr().write_volatile(0) };
    Returned(code, context.requests.into_inner())
}

/// The last body has left another floating-point mode, or is waiting in one further up the stack. The host's own
/// threads keep theirs.
#[cold]
#[inline(never)]
unsafe fn call_in_creators_mode(arg: *mut c_void, raw: *mut c_void, body: Body, local: &Local) -> i32 {
    let found = float::Mode::current();
    let wanted = local.float_mode.get().filter(|&mode| mode != found);
    wanted.inspect(|mode| mode.set());
    local.good_float_reading.set(float::reading());
    // SAFETY: the contract of `call`.
    let code = unsafe { shield::call(body, (arg, raw)) };
    if wanted.is_some() && local.frames().nth(1).is_some() {
        found.set();
    }
    code
}

/// How a body that a graph has called did not succeed.
pub struct Failed {
    /// 0 if the body itself had succeeded.
    pub code: i32,
    pub reason: Option<String>,
    pub payload: Option<Payload>,
}

impl Failed {
    pub fn because(why: &Error) -> Box<Self> {
        Box::new(Self { code: 0, reason: Some(why.message()), payload: None })
    }
}

/// Calls the body of a recorded task inside a running one. It may ask for nothing that outlasts it.
///
/// # Safety
/// The host gave the body for the argument.
#[inline(always)]
pub unsafe fn call_replayed(
    local: &Local,
    task: Task,
    closure: (Body, *mut c_void),
    replayed: *const (),
) -> std::result::Result<(), Box<Failed>> {
    #[inline(never)]
    fn follow(local: &Local, Returned(code, requests): Returned) -> std::result::Result<(), Box<Failed>> {
        let Requests { reason, payload, .. } = requests.map(|boxed| boxed.unpack(local)).unwrap_or_default();
        let reason = reason.or_else(|| shield::reason(code).map(Into::into));
        if code == 0 { Ok(()) } else { Err(Box::new(Failed { code, reason, payload })) }
    }
    // SAFETY: the caller's contract.
    match unsafe { call(local, task, task.slot(), closure, replayed) } {
        Returned(0, None) => Ok(()),
        returned => follow(local, returned),
    }
}

/// Checks what a running task is to wait for before it runs again.
pub fn checked_continuation(task: Task, dependencies: &[u64]) -> Result<Continuation> {
    ensure!(!dependencies.contains(&task.raw()), InvalidArgument, "{task} cannot continue after itself");
    check_dependencies(dependencies)?;
    expect_bytes(3 * size_of_val(dependencies))?;
    observe::depends(task, dependencies);
    Ok(dependencies.into())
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

    /// Checks, as far as another thread can, that `raw` is a context.
    ///
    /// # Safety
    /// `raw` is a context whose body has not returned, or other memory that can be read.
    #[inline(always)]
    pub unsafe fn of_any_thread<'a>(raw: *const Self) -> Result<&'a Self> {
        // SAFETY: the caller's contract.
        let is_context = raw.is_aligned() && unsafe { (*raw).this.load(Relaxed) } == raw.addr();
        if !is_context {
            return Err(not_a_context(raw.addr()));
        }
        // SAFETY: as above.
        Ok(unsafe { &*raw })
    }

    pub fn task(&self) -> Task {
        self.task
    }

    /// The task, for the host, which may wait for it or depend on it. A lazy task must then end like any other.
    pub fn disclose_task(&self) -> Task {
        let slot = self.task.slot();
        if slot.kind().has(Kind::GROUPED) {
            slot.gate.note_running();
        }
        self.task
    }

    #[inline(always)]
    pub fn replayed(&self) -> *const () {
        self.replayed
    }

    /// Refuses a `call` that needs the body to be the task's own.
    pub fn refuse_if_replayed(&self, call: &str) -> Result<&Self> {
        ensure!(
            self.replayed.is_null(),
            Unsupported,
            "{call} cannot be used in a body that a graph calls or captures; give the task a placement, and do not \
             spawn it as capturable"
        );
        Ok(self)
    }

    /// The pointer by which the host knows the task's scheduler.
    pub fn scheduler(&self) -> HostPointer {
        let queue = Local::get().queue(self.frame.executor);
        queue.and_then(|queue| queue.executor.handle.get().copied()).unwrap_or_default()
    }

    /// How many times the task has been continued.
    pub fn instance(&self) -> u32 {
        if self.task.slot().kind().has(Kind::RECORDED) { self.task.slot().record().instance } else { 0 }
    }

    fn request<T>(&self, change: impl FnOnce(&mut Requests) -> T) -> T {
        let spare = || Local::get().spare_requests.take()?.downcast().ok();
        let mut requests = self.requests.take().or_else(spare).unwrap_or_default();
        let result = change(&mut requests);
        self.requests.set(Some(requests));
        result
    }

    /// When the body returns, run `body`, or the same one, after `dependencies`.
    pub fn continue_after(&self, body: Option<Body>, dependencies: &[u64]) -> Result<()> {
        let task = self.task;
        self.request(|requests| {
            ensure!(
                requests.continuation.is_none(),
                InvalidState,
                "{task} has already asked to continue; name all its dependencies in one call"
            );
            (requests.continuation, requests.next_body) =
                (Some(checked_continuation(task, dependencies)?), body);
            Ok(())
        })
    }

    /// The task ends only once the host has completed it.
    pub fn defer(&self) {
        let slot = self.task.slot();
        slot.add_flags(Kind::RECORDED);
        slot.record().defer();
    }

    /// Once the body has returned, the task goes no further until `probe` has answered.
    pub fn poll(&self, probe: Probe) {
        let slot = self.task.slot();
        slot.add_flags(Kind::RECORDED);
        slot.record().cold().probes.push(probe);
    }

    /// Changes what is recalled when the body returns.
    pub fn with_loans<L: Lent + Default, T>(&self, change: impl FnOnce(&mut L) -> T) -> T {
        self.request(|requests| {
            let loans: &mut dyn Any = &mut **requests.loans.get_or_insert_with(|| Box::<L>::default());
            change(loans.downcast_mut().expect("there is one type of loans"))
        })
    }

    pub fn set_reason(&self, reason: String) {
        self.request(|requests| requests.reason = Some(reason));
    }

    pub fn set_payload(&self, payload: Payload) {
        drop(self.request(|requests| requests.payload.replace(payload)));
    }
}

#[cold]
fn not_a_context(address: usize) -> Error {
    error!(InvalidHandle, "{address:#x} is not a context, or its body has returned")
}
