//! Calls of the launch callback. A thread that pairs a task with a worker under a lock owes one, and makes it later.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;

use crate::error::HostPointer;
use crate::executor::{Deadline, Local, Role};
use crate::shield;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::Task;
use crate::tsan;
use crate::tuning::LAUNCH_DEPTH;

pub type LaunchFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void);

pub struct Launch {
    pub callback: LaunchFn,
    pub executor: u16,
    pub task: Task,
    pub arguments: [HostPointer; 3],
}

/// The calls that one thread owes.
#[derive(Default)]
pub struct Launches {
    owed: RefCell<VecDeque<Launch>>,
    /// How many callbacks are on its stack.
    depth: Cell<u32>,
}

per_thread!(Launches; after_fork = forget);

impl Launches {
    pub fn owe(&self, launch: Launch) {
        self.owed.borrow_mut().push_back(launch);
    }

    /// Takes back the launch of `task`, if this thread has yet to make it.
    pub fn withdraw(&self, task: Task) -> bool {
        let mut owed = self.owed.borrow_mut();
        let place = owed.iter().rposition(|launch| launch.task == task);
        place.and_then(|place| owed.remove(place)).is_some()
    }

    /// Makes the calls, unless a callback further up the stack will.
    pub fn make(&self) {
        if self.depth.get() < LAUNCH_DEPTH {
            self.make_all();
        }
    }

    /// Whether there are calls to make before a sleep. A wait that ends by itself leaves them once the stack is
    /// deep, or callbacks that poll would overflow it.
    pub fn are_due(&self, deadline: Deadline) -> bool {
        !self.owed.borrow().is_empty()
            && (deadline == Deadline::Never
                || self.depth.get() < LAUNCH_DEPTH
                || Local::get().has_stack_to_spare())
    }

    pub fn make_before_sleeping(&self, deadline: Deadline) {
        if self.are_due(deadline) {
            self.make_all();
        }
    }

    /// Makes the calls that `work` leads to after it or, inside a callback, after that has returned.
    pub fn postponed_during(&self, work: impl FnOnce()) {
        let depth = self.depth.replace(LAUNCH_DEPTH);
        work();
        self.depth.set(depth);
        if depth == 0 {
            self.make_all();
        }
    }

    fn make_all(&self) {
        let (local, next) = (Local::get(), || self.owed.borrow_mut().pop_front());
        let depth = self.depth.replace(self.depth.get() + 1);
        while let Some(Launch { callback, executor, arguments, .. }) = next() {
            let [scheduler, task, worker] = arguments.map(HostPointer::get);
            // SAFETY: the host gave this callback for these pointers.
            let call = || tsan::call_host(|| unsafe { shield::call(callback, (scheduler, task, worker)) });
            local.enter(&local.frame(Role::Callback, executor), call);
        }
        self.depth.set(depth);
    }
}
