//! What a waiting body may run on its own stack: only tasks without which its wait cannot end.
//!
//! Any other might wait for the body buried under it, or keep it long after its own wait was over. So might an ancestor of
//! the awaited task, once that is cancelled. Ancestors therefore run there only where sleeping is no way out: with no
//! thread left to stand in, and in a recursion through join points, which would change threads at every call.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::batch::Batch;
use super::local::{Local, Role};
use super::thread_queue::ThreadQueue;
use crate::sync::Ordering::Relaxed;
use crate::task::{Kind, State, Task, dependencies, dependents};
use crate::tuning::{BURIED_ENTRIES, FRUITLESS_LOOKS, HELPED_ENTRIES};

/// The right of a waiting body to run tasks of its own executor.
#[derive(Clone, Copy)]
pub struct Helper<'a> {
    local: &'a Local,
    executor: u16,
    /// None on a host worker.
    queue: Option<&'a ThreadQueue>,
}

impl<'a> Helper<'a> {
    #[inline(always)]
    pub fn new(local: &'a Local) -> Option<Self> {
        let frame = local.frames().next()?;
        let queue = local.worker().filter(|queue| queue.id == frame.executor);
        let is_own = |task: Task| task.slot().kind().executor() == frame.executor;
        let runs_tasks = match frame.role {
            Role::Body(_) => true,
            // Any thread may call a loop.
            Role::Loop(..) => queue.is_some() || local.running().next().is_some_and(is_own),
            _ => false,
        };
        (runs_tasks && local.has_stack_to_spare()).then_some(Self { local, executor: frame.executor, queue })
    }

    #[inline(always)]
    fn run(&self, task: Task, claimed: State) {
        let mut batch = Batch::new(self.local, self.queue);
        batch.run(task, claimed);
        batch.finish();
    }

    /// Runs a task that has been seen to be ready. False if it could not, or if the task has yielded to let others run.
    #[inline(always)]
    pub(super) fn run_ready(&self, task: Task) -> bool {
        let (slot, queue) = (task.slot(), self.queue);
        let kind = slot.kind();
        if kind.executor() != self.executor
            || kind.has(Kind::HOSTED) && (queue.is_some() || !is_only_a_body(task))
        {
            return false;
        }
        let on_top = queue.filter(|queue| queue.has_on_top(task));
        let claimed = match on_top {
            Some(queue) => queue.claim_top(task),
            None if queue.is_some() || kind.has(Kind::HOSTED) => slot.gate.claim(task.generation()),
            None => None,
        };
        let Some(claimed) = claimed else { return false };
        self.run(task, claimed);
        if let (Some(queue), None) = (queue, on_top) {
            queue.trim();
        }
        !task.is_ready()
    }

    /// Whether the thread is the host's, whose place no other takes while it sleeps.
    pub fn is_host_worker(&self) -> bool {
        self.queue.is_none()
    }

    /// Whether the wait would be refused if it went to sleep.
    fn is_at_thread_cap(&self) -> bool {
        let pool = self.queue.map(|queue| &queue.executor.pool);
        pool.is_some_and(|pool| pool.blocked_hint.load(Relaxed) >= pool.max_spares)
    }

    /// Whether the waiting body is itself a dependency of a join point that another body waits for.
    fn is_behind_awaited_join(&self) -> bool {
        let mut roles = self.local.frames().map(|frame| frame.role);
        match (roles.next(), roles.next()) {
            (Some(Role::Body(_)), Some(Role::Wait(task))) if is_join(task) => true,
            (Some(Role::Body(own)), _) => dependents(own).into_iter().any(Task::is_awaited_join),
            _ => false,
        }
    }

    /// Runs `task`, and first those of its ready ancestors that the rules above allow. True if it ran any. A wait
    /// `has_no_stand_in` if nothing but this thread may ever run them.
    ///
    /// Each task that it finds it cannot run costs one of `looks`, and each that it runs gives them back.
    #[inline(never)]
    pub fn run_with_ancestors(&self, task: Task, has_no_stand_in: bool, looks: &mut usize) -> bool {
        let (mut stack, mut has_run) = (SmallVec::<[_; 16]>::from_slice(&[(task, false)]), false);
        let (mut passed, wait) = (FxHashSet::default(), self.local.frame(Role::Wait(task), self.executor));
        let behind_any = has_no_stand_in || self.is_at_thread_cap();
        let behind_joins = self.queue.is_some() && is_join(task) && self.is_behind_awaited_join();
        // On top of a stream's job, a task would be taken for the stream's own code.
        let may_look_behind =
            |task| (behind_any || behind_joins && is_join(task)) && self.local.running_stream_job().is_none();
        while let Some((next, has_looked_behind)) = stack.pop() {
            if !task.is_unfinished() || *looks == 0 {
                break;
            } else if next.is_ready() && self.local.enter(&wait, || self.run_ready(next)) {
                (*looks, has_run) = (FRUITLESS_LOOKS, true);
                // It may have asked to continue.
                stack.extend(next.is_unfinished().then_some((next, false)));
            } else if has_looked_behind {
                passed.extend((next.is_unfinished() && next != task).then_some(next));
            } else if next.is_unfinished() && !passed.contains(&next) {
                *looks -= 1;
                if may_look_behind(next) {
                    stack.push((next, true));
                    dependencies(next, |dependency| stack.push((dependency, false)));
                }
            }
        }
        if is_join(task) {
            task.note_awaited_join();
        }
        has_run
    }

    /// Runs the newest task in the worker's queue, if that is a member of this group. False if it is not.
    #[inline(always)]
    pub fn run_newest(&self, group: u32) -> bool {
        let Some(queue) = self.queue else { return false };
        let Some(task) = queue.newest() else { return false };
        // If the slot has moved on to another task, the claim fails.
        if task.slot().group() != Some(group) {
            return false;
        }
        if let Some(claimed) = queue.claim_top(task) {
            Self { queue: Some(queue), ..*self }.run(task, claimed);
        }
        true
    }

    /// Runs the members of the wanted groups that lie under other tasks in the worker's queue. True if it ran any.
    pub fn run_buried(&self, is_wanted: impl Fn(u32) -> bool, is_over: impl Fn() -> bool) -> bool {
        let Some(queue) = self.queue else { return false };
        let (mut others, mut has_run) = (0, false);
        for task in queue.newest_first() {
            if others == BURIED_ENTRIES || is_over() {
                break;
            } else if task.is_ready() && task.slot().group().is_some_and(&is_wanted) && self.run_ready(task) {
                (others, has_run) = (0, true);
            } else {
                others += 1;
            }
        }
        has_run
    }

    /// Runs one from among the oldest tasks in another thread's queue. False if there is none.
    pub fn run_stolen(&self, is_wanted: impl Fn(u32) -> bool) -> bool {
        let Some(queue) = self.queue else { return false };
        let is_member = |task: Task| task.slot().group().is_some_and(&is_wanted);
        let is_wanted = |task: &Task| task.is_ready() && is_member(*task);
        for lane in queue.executor.lanes.iter().filter(|lane| !queue.owns(lane)) {
            let mut entries = [0; HELPED_ENTRIES];
            queue.searches().count_attempts(1);
            if let Some(task) = queue.ask_for_lazy(lane, is_member) {
                queue.push(task);
                self.run_ready(task);
                return true;
            }
            let count = lane.peek_oldest(&mut entries);
            let oldest = entries[..count].iter().map(|&entry| Task::from_raw(entry));
            // Those that are done with go, or they would soon be all that is to be seen.
            let useless = oldest.clone().take_while(|task| !task.is_ready()).count();
            let found = oldest.clone().find(is_wanted);
            let taken = useless + usize::from(found.is_some() && found == oldest.clone().nth(useless));
            if taken > 0 {
                queue.searches().count_steal();
                let count = lane.steal(&mut entries[..taken]);
                let stolen = entries[..count].iter().map(|&entry| Task::from_raw(entry));
                stolen
                    .filter(|&task| Some(task) != found && task.is_ready())
                    .for_each(|task| queue.push(task));
            }
            if let Some((task, claimed)) =
                found.and_then(|task| Some((task, task.slot().gate.claim(task.generation())?)))
            {
                // A steal can make a queue look empty for a moment, and this worker is not counted as searching.
                queue.executor.idle.announce_work_if(|| !lane.is_empty());
                self.run(task, claimed);
                return true;
            } else if taken > 0 {
                queue.executor.idle.announce_work_if(|| !lane.is_empty());
            }
        }
        false
    }

    pub fn has_busy_peer(&self) -> bool {
        self.queue.is_some_and(|queue| queue.executor.idle.num_busy() > 1)
    }

    /// Whether the worker keeps some task waiting by staying in its wait.
    pub fn has_others(&self) -> bool {
        self.queue.is_none_or(|queue| queue.executor.has_work())
    }
}

/// Whether a host worker would do nothing with the task but call its body.
#[cold]
fn is_only_a_body(task: Task) -> bool {
    task.record().is_some_and(|record| record.host.is_null())
}

fn is_join(task: Task) -> bool {
    task.slot().kind().has(Kind::JOIN)
}
