//! Lazy tasks: members of a group that cost little more than a call, while all workers are busy.
//!
//! Such a task has no dependencies, and the host gets no handle for it. Its slot is filled but not opened, and it lies on
//! its worker's lazy stack, so nobody else can claim it. Most often the wait for its group finds it there, runs it, and
//! ends it with a plain store, since nobody else can have linked to it either.
//!
//! In every other case it first becomes an ordinary task in the worker's queue: when another worker is idle or asks for
//! it, and when its own goes to sleep, runs out of tasks, or waits for something that is not on top.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::context::{Returned, call_body};
use super::local::Local;
use super::queue::Lane;
use super::thread_queue::{ThreadQueue, make_ready};
use crate::GROUPS;
use crate::sync::{Ordering::Relaxed, light_fence};
use crate::task::{Body, DropFn, Kind, Phase, Task};
use crate::tuning::{EAGER_SPAWNS, LAZY_PATIENCE};

/// All that a lazy task can be given.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub body: Body,
    pub arg: *mut c_void,
    /// If not empty, the argument is a copy of these.
    pub arg_words: &'a [MaybeUninit<usize>],
    pub drop: Option<DropFn>,
}

impl ThreadQueue {
    /// Spawns a member of a group in the executor with this key. False if it must be spawned in full instead.
    /// `accepted` is called before it can run, and gives the index of the group.
    #[inline(always)]
    pub fn spawn_lazy(
        &self,
        local: &Local,
        executor: u64,
        call: Call,
        accepted: impl FnOnce() -> u32,
    ) -> bool {
        let may_be_lazy = self.lazy_key.get() == executor && !crate::trace::is_on();
        let Some(push) = may_be_lazy.then(|| self.lane.lazy.room()).flatten() else { return false };
        self.lane.counts.count_spawned();
        let task = if self.executor.activity.admits_at_once() { local.slots.take_at_hand() } else { None };
        let Some(task) = task else {
            self.lane.counts.uncount_spawned();
            return false;
        };
        let (slot, mut kind) = (task.slot(), Kind::new(self.id, 0));
        slot.set_body(Some(call.body));
        if call.arg_words.is_empty() {
            slot.set_arg(call.arg)
        } else {
            slot.copy_arg_words(call.arg_words)
        }
        if call.drop.is_some() {
            slot.set_drop(call.drop);
            kind = kind.with(Kind::DROPS);
        }
        slot.set_group(accepted(), kind);
        push(task.raw());
        light_fence();
        if !self.executor.idle.are_all_busy() {
            self.share_and_spawn_eagerly(EAGER_SPAWNS[0]);
        }
        true
    }

    /// Runs the newest lazy task, if that is a member of `group`. `count_ended` does the work of the hook of that name.
    #[inline(always)]
    pub fn run_lazy(&self, local: &Local, group: u32, count_ended: impl FnOnce() -> bool) -> bool {
        let choose = |entry| {
            let (task, slot) = (Task::from_raw(entry), Task::from_raw(entry).slot());
            slot.is_in_group(group).then_some((task, slot))
        };
        let Some((task, slot)) = self.lane.lazy.pop_with(choose) else { return false };
        slot.gate.start(task.generation(), Phase::Running, 0);
        slot.links.open();
        let returned = call_body(local, task, slot);
        // A body that asks for its handle leaves the gate noted.
        let is_simple = slot.kind().flags() == Kind::GROUPED && slot.gate.state().is_clean();
        if returned.0 != 0 || returned.1.is_some() || !is_simple {
            self.end_in_full(local, task, returned);
            return true;
        }
        let is_watched = self.count_ended(|| {
            slot.links.recycle();
            count_ended()
        });
        local.slots.put(task);
        if is_watched {
            GROUPS.wake(group);
        }
        true
    }

    #[inline(never)]
    fn end_in_full(&self, local: &Local, task: Task, returned: Returned) {
        let mut batch = Batch::new(local, Some(self));
        batch.follow(task, returned);
        batch.finish();
    }

    /// Has another worker, whose queue is empty, share its lazy tasks if the oldest `is_wanted`. If it does not answer,
    /// this gives that one, which is ready and in no queue.
    #[inline]
    pub(super) fn ask_for_lazy(&self, lane: &Lane, is_wanted: impl Fn(Task) -> bool) -> Option<Task> {
        let (stack, is_wanted) = (&lane.lazy, |entry| is_wanted(Task::from_raw(entry)));
        let oldest =
            stack.oldest().filter(|&entry| is_wanted(entry) && lane.is_empty() && !self.owns(lane))?;
        // The owner gets its time to answer however many ask, or else the second of two thieves would interrupt everybody.
        let (asked, patience) = (Instant::now(), if stack.ask() { LAZY_PATIENCE } else { Duration::ZERO });
        let is_unanswered = || stack.is_asked() && stack.oldest() == Some(oldest);
        while is_unanswered() && asked.elapsed() < patience {
            std::hint::spin_loop();
        }
        let fencing = || _ = self.executor.idle.heavy_fences.fetch_add(1, Relaxed);
        let stolen = is_unanswered().then(|| stack.steal(is_wanted, fencing))??;
        self.searches().count_steal();
        Some(make_ready(stolen))
    }
}
