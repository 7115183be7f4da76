//! What the executor keeps for each thread that calls into it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::Executor;
use super::host::Launch;
use super::job::StreamJob;
use super::queue::Seat;
use crate::sync::Arc;
use crate::sys::fork::ChildHandler;
use crate::sys::thread::{PerThread, per_thread, stack_position, upper_stack_half};
use crate::task::{Phase, SlotCache, Task};

/// What kind of the host's code a frame stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Body(Task),
    Drop(Task),
    Callback,
}

/// The host's code, called by an executor and still on this thread's stack.
pub struct Frame {
    pub role: Role,
    pub executor: u16,
    outer: *const Frame,
}

pub struct Local {
    pub slots: SlotCache,
    innermost: Cell<*const Frame>,
    /// Set on an executor's own threads.
    worker: OnceCell<Rc<Seat>>,
    /// Seats in executors to which this thread only submits, the one used last in front.
    seats: RefCell<Vec<Rc<Seat>>>,
    /// The worker's seat, or else the one in front, or NULL.
    usual: Cell<*const Seat>,
    stack: OnceCell<Range<usize>>,
    /// The task that this thread has pulled as a host worker.
    pub pulled: Cell<Option<Task>>,
    /// The planned task whose body is on this thread's stack, unless that has paused.
    pub working: Cell<Option<Task>>,
    /// The job on this thread that last ran the host's code for a stream. It may have ended.
    pub stream_job: Cell<Option<StreamJob>>,
    /// Launch callbacks that this thread owes, and how many are on its stack.
    pub launches: RefCell<VecDeque<Launch>>,
    pub launch_depth: Cell<u32>,
}

per_thread!(Local);

impl Default for Local {
    fn default() -> Self {
        extern "C" fn forget() {
            Local::forget();
        }
        static FORGET: ChildHandler = ChildHandler::new(forget);
        FORGET.install();
        Self {
            slots: SlotCache::default(),
            innermost: Cell::new(std::ptr::null()),
            worker: OnceCell::new(),
            seats: RefCell::default(),
            usual: Cell::new(std::ptr::null()),
            stack: OnceCell::new(),
            pulled: Cell::new(None),
            working: Cell::new(None),
            stream_job: Cell::new(None),
            launches: RefCell::default(),
            launch_depth: Cell::new(0),
        }
    }
}

impl Local {
    pub fn become_worker(&self, executor: Arc<Executor>) -> Rc<Seat> {
        let seat = self.worker.get_or_init(|| Rc::new(Seat::new(executor, true)));
        self.usual.set(Rc::as_ptr(seat));
        seat.clone()
    }

    fn note_usual(&self, seats: &[Rc<Seat>]) {
        self.usual.set(self.worker.get().or(seats.first()).map_or(std::ptr::null(), Rc::as_ptr));
    }

    /// This thread's seat in an executor, if that is the one which it mostly uses.
    ///
    /// # Safety
    /// The result is not used after a call of [`Local::seat`] or [`Local::leave`].
    #[inline(always)]
    pub unsafe fn usual_seat(&self, executor: u16) -> Option<&Seat> {
        // SAFETY: only those two give seats up, and both then mend the pointer.
        unsafe { self.usual.get().as_ref() }.filter(|seat| seat.id == executor)
    }

    /// This thread's seat in the executor that owns it, if one does.
    #[inline(always)]
    pub fn worker(&self) -> Option<&Seat> {
        self.worker.get().map(|seat| &**seat)
    }

    /// This thread's seat in an executor, if that still exists.
    #[inline(always)]
    pub fn seat(&self, executor: u16) -> Option<Rc<Seat>> {
        if let Some(seat) = self.worker.get().filter(|seat| seat.id == executor) {
            return Some(seat.clone());
        }
        if let Some(seat) = self.seats.borrow().first().filter(|seat| seat.id == executor) {
            return Some(seat.clone());
        }
        self.find_seat(executor)
    }

    #[cold]
    fn find_seat(&self, executor: u16) -> Option<Rc<Seat>> {
        let mut seats = self.seats.borrow_mut();
        let known = seats.iter().position(|seat| seat.id == executor).map(|at| seats.remove(at));
        let seat = known.or_else(|| Some(Rc::new(Seat::new(Executor::find(executor)?, false))))?;
        seats.retain(|seat| !seat.executor.activity.has_stopped());
        seats.insert(0, seat.clone());
        self.note_usual(&seats);
        Some(seat)
    }

    pub fn leave(&self, executor: u16) {
        self.seats.borrow_mut().retain(|seat| seat.id != executor);
        self.note_usual(&self.seats.borrow());
    }

    /// A frame to be [entered](Self::enter) next.
    #[inline(always)]
    pub fn frame(&self, role: Role, executor: u16) -> Frame {
        Frame { role, executor, outer: self.innermost.get() }
    }

    /// Calls the host's code.
    #[inline(always)]
    pub fn enter<T>(&self, frame: &Frame, call: impl FnOnce() -> T) -> T {
        self.innermost.set(frame);
        let result = call();
        self.innermost.set(frame.outer);
        result
    }

    /// The frames on this thread's stack, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        // SAFETY: a frame is linked only while `enter` borrows it, further up this thread's stack.
        std::iter::successors(unsafe { self.innermost.get().as_ref() }, |frame| unsafe {
            frame.outer.as_ref()
        })
    }

    fn pulled_task(&self) -> Option<Task> {
        // Another thread may have cleaned it up.
        self.pulled.get().filter(|task| task.phase() == Some(Phase::Running))
    }

    /// The tasks that cannot end while this thread waits, innermost first.
    pub fn held_up(&self) -> impl Iterator<Item = Task> {
        let on_stack = self.frames().filter_map(|frame| match frame.role {
            Role::Body(task) | Role::Drop(task) => Some(task),
            Role::Callback => None,
        });
        on_stack.chain(self.pulled_task())
    }

    /// Those of them whose outcome is still open.
    pub fn running(&self) -> impl Iterator<Item = Task> {
        let bodies = self.frames().filter_map(|frame| match frame.role {
            Role::Body(task) => Some(task),
            Role::Drop(_) | Role::Callback => None,
        });
        bodies.chain(self.pulled_task())
    }

    /// The task on whose behalf the calling code runs.
    pub fn current(&self) -> Option<Task> {
        match self.frames().next().map(|frame| frame.role) {
            Some(Role::Body(task) | Role::Drop(task)) => Some(task),
            Some(Role::Callback) | None => self.pulled_task(),
        }
    }

    /// Whether the caller is one of the executor's own tasks or callbacks.
    pub fn is_inside(&self, executor: u16) -> bool {
        self.frames().any(|frame| frame.executor == executor)
            || self.worker().is_some_and(|seat| seat.id == executor)
            || self.pulled_task().is_some_and(|task| task.slot().kind().executor() == executor)
    }

    /// Whether a task run on top of the caller would still have half of the stack.
    #[inline]
    pub fn has_stack_to_spare(&self) -> bool {
        self.stack.get_or_init(upper_stack_half).contains(&stack_position())
    }
}
