//! What the executor keeps for each thread that calls into it.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use super::instance::Executor;
use super::thread_queue::ThreadQueue;
use crate::error::{Result, error};
use crate::sync::Arc;
use crate::sys::float;
use crate::sys::thread::{PerThread, nesting_stack, per_thread, stack_position};
use crate::task::{Kind, Phase, SlotCache, Task};

/// What kind of the host's code a frame stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Body(Task),
    Drop(Task),
    Callback,
    /// A piece of the loop that has the group with this index, and this priority.
    Loop(u32, i32),
    /// Not the host's code, but its wait for this task, which runs that task's ancestors.
    Wait(Task),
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
    worker: OnceCell<Rc<ThreadQueue>>,
    /// Queues in executors to which this thread only submits, the one used last in front.
    queues: RefCell<Vec<Rc<ThreadQueue>>>,
    /// The worker's queue, or else the one in front, or NULL.
    usual: Cell<*const ThreadQueue>,
    stack: OnceCell<Range<usize>>,
    /// On an executor's own threads, the mode in which bodies start.
    pub float_mode: Cell<Option<float::Mode>>,
    /// A [`float::reading`] with which a body may start as it is.
    pub good_float_reading: Cell<u32>,
    /// The key of the executor that started this thread, and the thread's worker index there.
    pub own_index: Cell<Option<(u64, u32)>>,
    /// The task that this thread has pulled as a host worker.
    pub pulled: Cell<Option<Task>>,
    /// The planned task whose body is on this thread's stack, unless that has paused.
    pub working: Cell<Option<Task>>,
    /// How many tasks with arrays it has spawned.
    pub array_spawns: Cell<u32>,
    /// The job on this thread that last ran the host's code for a stream. It may have ended.
    pub stream_job: Cell<Option<StreamJob>>,
    /// The box that the last body's requests were in.
    pub spare_requests: Cell<Option<Box<dyn Any>>>,
}

per_thread!(Local, "thread_local_executor"; after_fork = forget);

impl Default for Local {
    fn default() -> Self {
        Self {
            slots: SlotCache::default(),
            innermost: Cell::new(std::ptr::null()),
            worker: OnceCell::new(),
            queues: RefCell::default(),
            usual: Cell::new(std::ptr::null()),
            stack: OnceCell::new(),
            float_mode: Cell::new(None),
            good_float_reading: Cell::new(u32::MAX),
            own_index: Cell::new(None),
            pulled: Cell::new(None),
            working: Cell::new(None),
            array_spawns: Cell::new(0),
            stream_job: Cell::new(None),
            spare_requests: Cell::new(None),
        }
    }
}

impl Local {
    pub fn become_worker(&self, executor: Arc<Executor>) -> Rc<ThreadQueue> {
        let queue = self.worker.get_or_init(|| Rc::new(ThreadQueue::new(executor, true)));
        self.note_usual(&[]);
        queue.clone()
    }

    fn note_usual(&self, queues: &[Rc<ThreadQueue>]) {
        let usual = self.worker.get().or(queues.first());
        self.usual.set(usual.map_or(std::ptr::null(), Rc::as_ptr));
        usual.inspect(|queue| self.slots.serve(queue.id));
    }

    /// This thread's queue in the executor that owns it, if one does.
    #[inline(always)]
    pub fn worker(&self) -> Option<&ThreadQueue> {
        self.worker.get().map(|queue| &**queue)
    }

    /// This thread's queue in an executor, if that still exists.
    #[inline(always)]
    pub fn queue(&self, executor: u16) -> Option<Rc<ThreadQueue>> {
        self.usual_queue(executor).or_else(|| self.find_queue(executor))
    }

    /// The same if that is the one that it has used last. It makes none.
    #[inline(always)]
    pub fn usual_queue(&self, executor: u16) -> Option<Rc<ThreadQueue>> {
        let usual = self.usual.get();
        // SAFETY: the pointer is null or that of an `Rc` in `worker` or `queues`, since all who change those mend it.
        unsafe {
            if usual.as_ref().is_some_and(|queue| queue.id == executor) {
                Rc::increment_strong_count(usual);
                return Some(Rc::from_raw(usual));
            }
        }
        None
    }

    #[inline(never)]
    fn find_queue(&self, executor: u16) -> Option<Rc<ThreadQueue>> {
        let mut queues = self.queues.borrow_mut();
        if let Some(queue) = queues.first().filter(|queue| queue.id == executor) {
            return Some(queue.clone());
        }
        let known = queues.iter().position(|queue| queue.id == executor).map(|at| queues.remove(at));
        let queue = known.or_else(|| Some(Rc::new(ThreadQueue::new(Executor::find(executor)?, false))))?;
        queues.retain(|queue| !queue.executor.activity.has_stopped());
        queues.insert(0, queue.clone());
        self.note_usual(&queues);
        Some(queue)
    }

    pub fn leave(&self, executor: u16) {
        self.queues.borrow_mut().retain(|queue| queue.id != executor);
        self.note_usual(&self.queues.borrow());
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
            Role::Callback | Role::Loop(..) | Role::Wait(_) => None,
        });
        on_stack.chain(self.pulled_task())
    }

    /// The executors whose callbacks are on this thread's stack.
    pub fn callbacks(&self) -> impl Iterator<Item = u16> {
        self.frames().filter(|frame| matches!(frame.role, Role::Callback)).map(|frame| frame.executor)
    }

    /// Those of the tasks that are held up that have tasks running on top of a wait, each with the task that it waits for.
    pub fn buried_waits(&self) -> Vec<(Task, Task)> {
        let (mut waits, mut awaited) = (Vec::new(), None);
        for frame in self.frames() {
            match frame.role {
                Role::Wait(task) => awaited = Some(task),
                Role::Body(waiter) => waits.extend(awaited.take().map(|task| (waiter, task))),
                _ => {}
            }
        }
        waits
    }

    /// The job on this thread's stack that a stream is waiting for.
    pub fn running_stream_job(&self) -> Option<StreamJob> {
        self.stream_job.get().filter(|job| self.held_up().any(|task| task == job.task))
    }

    /// The tasks held up whose outcome is still open.
    pub fn running(&self) -> impl Iterator<Item = Task> {
        let bodies = self.frames().filter_map(|frame| match frame.role {
            Role::Body(task) => Some(task),
            Role::Drop(_) | Role::Callback | Role::Loop(..) | Role::Wait(_) => None,
        });
        bodies.chain(self.pulled_task())
    }

    /// The task on whose behalf the calling code runs.
    pub fn current(&self) -> Option<Task> {
        match self
            .frames()
            .map(|frame| frame.role)
            .find(|role| !matches!(role, Role::Loop(..) | Role::Wait(_)))
        {
            Some(Role::Body(task) | Role::Drop(task)) => Some(task),
            _ => self.pulled_task(),
        }
    }

    /// The priority at which the calling code runs.
    #[inline]
    pub fn priority(&self) -> i32 {
        let own = self.frames().find_map(|frame| match frame.role {
            Role::Body(task) => Some(task.priority()),
            Role::Loop(_, priority) => Some(priority),
            Role::Drop(_) | Role::Callback | Role::Wait(_) => None,
        });
        own.unwrap_or_else(|| self.pulled_task().map_or(0, Task::priority))
    }

    /// The [group](Self::group), if a glance shows that the calling code has no priority.
    #[inline(always)]
    pub fn group_if_unranked(&self) -> Option<Option<u32>> {
        match self.frames().next()?.role {
            Role::Body(task) => {
                let slot = task.slot();
                (!slot.kind().has(Kind::RANKED) && !slot.gate.state().is_noted()).then(|| slot.group())
            }
            Role::Loop(group, 0) => Some(Some(group)),
            _ => None,
        }
    }

    /// The index of the group that the calling code runs in.
    #[inline(always)]
    pub fn group(&self) -> Option<u32> {
        match self.frames().next()?.role {
            Role::Body(task) => task.slot().group(),
            Role::Loop(group, _) => Some(group),
            Role::Drop(_) | Role::Callback | Role::Wait(_) => None,
        }
    }

    /// Whether the caller is one of the executor's own tasks or callbacks.
    pub fn is_inside(&self, executor: u16) -> bool {
        self.frames().any(|frame| frame.executor == executor)
            || self.worker().is_some_and(|queue| queue.id == executor)
            || self.pulled_task().is_some_and(|task| task.slot().kind().executor() == executor)
    }

    /// Whether a task run on top of the caller would still have the stack that it is promised.
    #[inline(always)]
    pub fn has_stack_to_spare(&self) -> bool {
        self.stack.get_or_init(nesting_stack).contains(&stack_position())
    }

    /// Whether this thread of the host's has a stack of about that size. The main thread's lacks what the environment takes.
    pub fn has_stack_of(&self, bytes: usize) -> bool {
        // Tasks may nest in half of it.
        2 * self.stack.get_or_init(nesting_stack).len() >= bytes - bytes / 16
    }
}

/// A job without which a stream cannot go on, since it runs the host's code there.
#[derive(Clone, Copy)]
pub struct StreamJob {
    pub task: Task,
    /// The promise that stands for the stream meanwhile.
    pub promise: Option<Task>,
}

impl StreamJob {
    /// Says that the running job is one, so that its waits count as the stream's. Returns that job.
    pub fn declare(promise: Option<Task>) -> Option<Task> {
        let local = Local::get();
        let task = local.current();
        local.stream_job.set(task.map(|task| Self { task, promise }));
        task
    }
}

/// Says which task, if any, the calling thread runs for a host worker.
pub fn set_pulled(task: Option<Task>) {
    Local::get().pulled.set(task);
}

impl Executor {
    /// The executor of which the caller is a worker or a spare.
    pub fn of_this_thread() -> Option<Arc<Self>> {
        Local::get().worker().map(|queue| queue.executor.clone())
    }

    pub fn owns_this_thread() -> bool {
        Local::get().worker().is_some()
    }

    /// The executor of a task that the caller pins. Unlike [`Self::find`], this seldom takes a lock.
    pub fn of_task(task: Task) -> Result<Arc<Self>> {
        let queue = Local::get().queue(task.slot().kind().executor());
        queue.map(|queue| queue.executor.clone()).ok_or_else(|| error!(Internal, "its scheduler is gone"))
    }
}
