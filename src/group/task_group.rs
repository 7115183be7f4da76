//! Task groups: making one, spawning into it, waiting for it and closing it.
//!
//! A body that waits runs the members, and those of nested groups, wherever they are queued. It sleeps only when none
//! is left to take.

use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use super::state::TaskGroup;
use crate::error::{HostPointer, Result, Status, ensure, error};
use crate::executor::{
    self, AtLimit, Awaited, Call, Deadline, Executor, Group, Helper, Local, Signal, Spawn, ThreadQueue,
};
use crate::sync::{Arc, Ordering::*};
use crate::sys::thread::PerThread;
use crate::task::{self, Task};
use crate::tsan::Key;
use crate::tuning::{FRUITLESS_LOOKS, HELP_PAUSES, PATROL_DELAY, SEARCH_TIME, TIME_SLICE, WAIT_SPIN};

#[derive(Clone, Copy, Default)]
pub struct GroupOptions {
    /// A failure does not cancel the other members.
    pub keeps_going: bool,
    /// It is not nested in the group of the body that makes it.
    pub is_detached: bool,
}

#[inline(always)]
fn address(local: &Local) -> usize {
    std::ptr::from_ref(local).addr()
}

impl TaskGroup {
    /// It must be [closed](Self::close).
    #[inline]
    pub fn open(local: &Local, executor: &Executor, options: GroupOptions) -> Result<&'static Self> {
        let (group, outer) = (Self::take_spare()?, local.group().filter(|_| !options.is_detached));
        group.begin(local, executor, outer, local.priority().max(0), options.keeps_going);
        Ok(group)
    }

    /// The same with no options, in the usual case. Gives the [handle](Self::handle) of a state that has one.
    #[inline(always)]
    pub fn open_at_once(executor: &Executor) -> Option<HostPointer> {
        let local = Local::existing()?;
        let outer = local.group_if_unranked()?;
        let (group, handle) = Self::take_own_spare(|group| group.handle.get().copied())?;
        group.begin(local, executor, outer, 0, false);
        Some(handle)
    }

    #[inline(always)]
    fn begin(
        &self,
        local: &Local,
        executor: &Executor,
        outer: Option<u32>,
        priority: i32,
        keeps_going: bool,
    ) {
        self.executor.store(executor.key(), Relaxed);
        self.maker.store(address(local), Relaxed);
        self.priority.store(priority, Relaxed);
        self.keeps_going.store(keeps_going, Relaxed);
        self.nest_in(outer.map(Self::at));
    }

    #[inline(always)]
    pub(super) fn is_made_by(&self, local: &Local) -> bool {
        self.maker.load(Relaxed) == address(local)
    }

    /// The calling thread's queue in the group's executor.
    #[inline(always)]
    pub fn queue(&self, local: &Local) -> Result<Rc<ThreadQueue>> {
        let key = self.executor.load(Relaxed);
        let queue = local.queue(key as u16).filter(|queue| queue.executor.key() == key);
        queue.ok_or_else(|| error!(InvalidState, "the group's scheduler has been destroyed"))
    }

    /// Spawns a member as a lazy task. False if it must be [spawned](Self::spawn) in full.
    #[inline(always)]
    pub fn spawn_lazy(&self, call: Call) -> bool {
        let local =
            Local::existing().filter(|local| self.is_made_by(local) && self.priority.load(Relaxed) == 0);
        let Some((local, queue)) = local.and_then(|local| Some((local, local.worker()?))) else {
            return false;
        };
        queue.spawn_lazy(local, self.executor.load(Relaxed), call, || {
            self.count.count_spawned(true);
            self.index()
        })
    }

    /// What the member is spawned with.
    #[inline]
    pub fn as_member<'a>(&self, local: &Local, queue: &ThreadQueue, spawn: &Spawn<'a>) -> Spawn<'a> {
        Spawn {
            priority: if spawn.priority == 0 { self.priority.load(Relaxed) } else { spawn.priority },
            is_job: queue.executor.is_hosted() && self.stays_on_own_workers(local, queue, spawn),
            ..*spawn
        }
    }

    /// A loop's pieces run on the executor's own workers even if all tasks go to the host's. So must what they fork: the
    /// host's workers may all be waiting for the loop.
    #[cold]
    fn stays_on_own_workers(&self, local: &Local, queue: &ThreadQueue, spawn: &Spawn) -> bool {
        let is_from_inside = self.is_made_by(local) || local.group() == Some(self.index());
        queue.is_worker() && is_from_inside && spawn.body.is_some() && spawn.host.is_null()
    }

    /// Spawns a member with neither arrays nor a placement. `accepted` gets its handle before it can run.
    #[inline(always)]
    pub fn spawn(&self, local: &Local, spawn: &Spawn, accepted: impl FnOnce(Task)) -> Result<()> {
        let queue = self.queue(local)?;
        let (spawn, mut member) = (self.as_member(local, &queue, spawn), None);
        let is_ready = spawn.dependencies.is_empty() && queue.executor.needs_only_a_worker(&spawn);
        let is_plain = is_ready && spawn.priority == 0;
        queue.executor.spawn(&spawn, |task| {
            if is_plain {
                self.count_in(local, task)
            } else {
                self.admit(local, *member.insert(task))
            }
            accepted(task);
        })?;
        match member {
            Some(task) if is_ready && spawn.priority > 0 && queue.is_worker() && self.is_made_by(local) => {
                queue.push_copy(task)
            }
            Some(task) => self.linked(task),
            None => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn count_in(&self, local: &Local, task: Task) {
        task.slot().set_group(self.index(), task.slot().kind());
        self.count.count_spawned(self.is_made_by(local));
    }

    /// Makes a member of a task that has been accepted and is not yet linked.
    #[inline(never)]
    pub fn admit(&self, local: &Local, task: Task) {
        self.count_in(local, task);
        // A host worker may take it before it is listed.
        if self.is_cancelled() {
            executor::skip_with_its_group(task);
        }
    }

    /// Call once that task has been linked.
    #[inline(never)]
    pub fn linked(&self, task: Task) {
        self.list(task);
        // A member that waits for the group's waiter closes a cycle.
        if self.count.is_watched() {
            executor::suspect_if_awaited(task);
        }
    }

    pub fn num_unfinished(&self, local: &Local) -> u64 {
        // A member is counted here a moment after its outcome can be read, and the executor's sum waits that out.
        self.queue(local).inspect(|queue| _ = queue.executor.totals()).ok();
        let unfinished = self.count.unfinished();
        if unfinished == 0 {
            Key::of(self).acquire();
        }
        unfinished
    }

    /// Waits for all members, and gives the outcome of the round.
    #[inline(always)]
    pub fn wait(&'static self, local: &Local, deadline: Deadline) -> Result<()> {
        let key = self.key();
        if matches!(deadline, Deadline::Never)
            && let Some(queue) = local.worker()
            && local.working.get().is_none()
            && local.has_stack_to_spare()
        {
            // Only the maker has lazy members.
            while self.is_surely_going_on()
                && queue.run_lazy(local, self.index(), || self.count.count_ended(true))
            {
                if self.has_succeeded() {
                    return Ok(());
                }
            }
        }
        self.wait_for_tasks(local, key, deadline)
    }

    /// It may give false after another group has been cancelled.
    #[inline(always)]
    fn has_succeeded(&self) -> bool {
        self.count.unfinished() == 0 && !self.has_notes.load(Relaxed) && self.is_surely_going_on()
    }

    #[inline(never)]
    fn wait_for_tasks(&'static self, local: &Local, key: u64, deadline: Deadline) -> Result<()> {
        if matches!(deadline, Deadline::Never)
            && local.working.get().is_none()
            && let Some(helper) = Helper::new(local)
        {
            while self.key() == key && self.count.unfinished() != 0 && self.run_newest(local, &helper) {}
        }
        if self.has_succeeded() && !crate::tsan::is_on() {
            Ok(())
        } else {
            self.wait_slowly(local, key, deadline)
        }
    }

    /// Runs the member that the worker has spawned last, unless another task has come since.
    #[inline(always)]
    fn run_newest(&self, local: &Local, helper: &Helper) -> bool {
        let run_lazy =
            |queue: &ThreadQueue| queue.run_lazy(local, self.index(), || self.count.count_ended(true));
        helper.run_newest(self.index())
            || local
                .worker()
                .is_some_and(|queue| !self.is_cancelled() && run_lazy(queue) || queue.share_lazy())
    }

    #[inline(never)]
    fn wait_slowly(&'static self, local: &Local, key: u64, deadline: Deadline) -> Result<()> {
        let _library = crate::tsan::enter();
        let rounds = self.failed_rounds();
        CountBelow { group: self, key, limit: 1 }.wait(local, deadline)?;
        let has_outcome = self.has_notes.load(Relaxed) || self.is_cancelled();
        if has_outcome && self.key() == key { self.end_round(rounds) } else { Ok(()) }
    }

    /// Waits until fewer than `limit` members are unfinished.
    #[inline]
    pub fn wait_below(&'static self, local: &Local, limit: u64, deadline: Deadline) -> Result<()> {
        CountBelow { group: self, key: self.key(), limit }.wait(local, deadline)
    }

    /// Waits for all members, whatever interrupts that. It must then be [closed](Self::close).
    pub fn join(&'static self, local: &Local) -> Result<()> {
        let _library = crate::tsan::enter();
        ensure!(
            self.count.unfinished() == 0 || self.held_up(local) == 0,
            InvalidState,
            "cannot destroy a group from one of its own members, which it would wait for"
        );
        let none = CountBelow { group: self, key: self.key(), limit: 1 };
        loop {
            match none.wait(local, Deadline::Never) {
                // The members that were in the same cycle, or were stuck, are ending now.
                Err(why) if why.status() != Status::Internal => std::thread::sleep(PATROL_DELAY),
                outcome => return outcome,
            }
        }
    }

    /// [`Self::join`] and [`Self::close`] in the usual case, with nothing to wait for or to report. False in any other.
    #[inline(always)]
    pub fn close_at_once(&'static self) -> bool {
        self.count.unfinished() == 0
            && !self.has_notes.load(Relaxed)
            && !crate::tsan::is_on()
            && self.retire_at_once()
    }

    /// Ends a group that has no member. A failure that no wait has reported goes to the scheduler.
    #[inline]
    pub fn close(&'static self, local: &Local) {
        if self.has_notes.load(Relaxed) {
            self.hand_on_failure(local);
        }
        self.retire();
    }

    #[cold]
    fn hand_on_failure(&self, local: &Local) {
        let _library = crate::tsan::enter();
        if let (Some((task, cause)), Ok(queue)) = (self.clear_notes(), self.queue(local)) {
            queue.executor.take_over_failure(task, &cause);
        }
    }

    /// How many members cannot end while the calling thread waits.
    fn held_up(&self, local: &Local) -> u64 {
        local.held_up().filter(|task| task.slot().group() == Some(self.index())).count() as u64
    }
}

/// Fewer than `limit` members are unfinished.
#[derive(Clone, Copy)]
struct CountBelow {
    group: &'static TaskGroup,
    key: u64,
    limit: u64,
}

impl CountBelow {
    fn wait(&self, local: &Local, deadline: Deadline) -> Result<()> {
        let group = self.group;
        let own = if self.is_set() { 0 } else { group.held_up(local) };
        if own == 0 {
            return self.help_or_sleep(local, deadline);
        }
        let outcome = if group.waiting_members.fetch_add(own, Relaxed) + own < self.limit {
            self.help_or_sleep(local, deadline)
        } else {
            Err(error!(
                Deadlock,
                "a member of a group cannot wait for the end of members that wait for that group"
            ))
        };
        group.waiting_members.fetch_sub(own, Relaxed);
        outcome
    }

    fn help_or_sleep(&self, local: &Local, mut deadline: Deadline) -> Result<()> {
        let group = self.group;
        if !self.is_set() {
            local.worker().map(ThreadQueue::share_lazy);
            let awaited = || Awaited::Group(Arc::new(*self));
            let polls = deadline.only_polls();
            let mut wait = || {
                // With a higher limit no one member is needed, and the one that it ran might wait for the caller.
                let helper = Helper::new(local).filter(|helper| self.limit == 1 || helper.is_host_worker());
                helper.filter(|_| deadline == Deadline::Never).inspect(|helper| self.help(local, helper));
                Ok(self.is_set() || executor::sleep_holding(self, awaited(), &mut deadline)?)
            };
            let is_over: Result<bool> = if polls { wait() } else { executor::paused(local, None, wait) };
            if !is_over? && group.num_unfinished(local) >= self.limit {
                return Err(executor::timed_out(awaited()));
            }
        }
        Key::of(group).acquire();
        Ok(())
    }

    /// Runs what the wait is for, until it is over or nothing has turned up for a while.
    fn help(&self, local: &Local, helper: &Helper) {
        let (group, [shortest, longest]) = (self.group, HELP_PAUSES);
        let (mut idle_since, mut pause) = (None, shortest);
        while !self.is_set() {
            let is_wanted = |index| group.encloses(index);
            let is_first_look = idle_since.is_none();
            if group.run_newest(local, helper)
                || is_first_look
                    && (helper.run_buried(is_wanted, || self.is_set()) || self.run_listed(helper))
                || helper.run_stolen(is_wanted)
            {
                (idle_since, pause) = (None, shortest);
                continue;
            }
            let now = Instant::now();
            let idle = now - *idle_since.get_or_insert(now);
            // A member that runs on another worker may fork at any moment, and a stand-in would only go to sleep.
            let patience = if helper.has_busy_peer() { TIME_SLICE / 2 } else { SEARCH_TIME };
            if idle > patience || idle > WAIT_SPIN && helper.has_others() {
                return;
            }
            while !self.is_set() && now.elapsed() < pause {
                (0..4).for_each(|_| std::hint::spin_loop());
            }
            if pause == longest {
                std::thread::yield_now();
            }
            pause = longest.min(2 * pause);
        }
    }

    /// Runs the listed members that are ready, and what the others wait for. True if it ran any.
    fn run_listed(&self, helper: &Helper) -> bool {
        let (mut next, mut looks, mut has_run) = (0, FRUITLESS_LOOKS, false);
        while self.group.has_notes.load(Relaxed) && looks > 0 && !self.is_set() {
            let mut notes = self.group.notes.lock();
            while notes.listed.front().is_some_and(|task| !task.is_unfinished()) {
                notes.listed.pop_front();
                next = usize::saturating_sub(next, 1);
            }
            let Some(&task) = notes.listed.get(next) else { break };
            drop(notes);
            next += 1;
            has_run |= helper.run_with_ancestors(task, helper.is_host_worker(), &mut looks);
        }
        has_run
    }
}

impl Signal for CountBelow {
    fn is_set(&self) -> bool {
        self.group.count.unfinished() < self.limit || self.group.key() != self.key
    }

    fn watch(&self, waker: &Waker) {
        self.group.count.watch(waker, self.limit, self.group.is_made_by(Local::get()));
    }

    fn unwatch(&self, waker: &Waker) {
        self.group.count.unwatch(waker);
    }

    fn needs_all_members(&self) -> bool {
        self.limit == 1
    }

    fn at_limit(&self) -> AtLimit {
        AtLimit::SleepUnlessLast
    }

    fn urgent_tasks(&self) -> Vec<Task> {
        // Plain members are not listed. Only a priority is worth the search for them.
        if self.limit == 1 && Local::get().priority() > 0 {
            return self.members();
        }
        let notes = self.group.notes.lock();
        notes.listed.iter().copied().filter(|task| task.is_unfinished()).take(FRUITLESS_LOOKS).collect()
    }
}

impl Group for CountBelow {
    fn label(&self) -> String {
        "the group".into()
    }

    /// This reads all unfinished tasks of the process.
    fn members(&self) -> Vec<Task> {
        let is_member = |task: &Task| task.slot().group() == Some(self.group.index()) && task.is_unfinished();
        task::unfinished().filter(is_member).filter(|_| self.group.key() == self.key).collect()
    }

    fn notifications_owed(&self) -> u64 {
        0
    }
}
