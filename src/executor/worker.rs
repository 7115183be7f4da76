//! The loop of one of the executor's own threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::idle::WorkerParker;
use super::idle_poll;
use super::instance::Executor;
use super::local::{Local, Role};
use super::queue::URGENT;
use super::search::{Found, Searcher};
use super::slice::Slice;
use super::thread_queue::ThreadQueue;
use crate::HOSTS;
use crate::shield;
use crate::sync::{Arc, Ordering::Relaxed};
use crate::sys::float;
use crate::sys::signals::WorkerMasks;
use crate::sys::thread::{self, PerThread};
use crate::task::Task;
use crate::tsan::{self, Key};
use crate::tuning::{SEARCH_CREDIT, SEARCH_TIME};

/// `index` is the thread's [`Executor::worker_index`].
pub fn run(executor: Arc<Executor>, parker: Arc<WorkerParker>, index: u32) {
    let (local, hooks) = (Local::get(), &executor.pool.hooks);
    local.own_index.set(Some((executor.key(), index)));
    let call = |hook: Option<unsafe extern "C" fn(_, _)>| {
        let call = |hook: unsafe extern "C" fn(_, _)| {
            // SAFETY: the host gave the hook for this argument.
            tsan::call_host(|| unsafe { shield::call(hook, (hooks.arg.get(), index)) })
        };
        hook.inspect(|&hook| local.enter(&local.frame(Role::Callback, executor.id), || call(hook)));
    };
    shield::if_python_exits(park_forever);
    call(hooks.start);
    local.float_mode.set(Some(float::Mode::current()));
    local.good_float_reading.set(float::reading());
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| serve(local, &executor, &parker))) {
        executor.note_panic(&*panic);
    }
    Key::EVERYTHING.acquire();
    call(hooks.end);
}

/// The task that the calling worker is running will never end.
fn park_forever() -> ! {
    let executor = Local::get().own_index.get().and_then(|(key, _)| Executor::find(key as u16));
    executor.inspect(|executor| executor.note_loss("Python has ended a worker as it exits".into()));
    thread::park_forever()
}

fn serve(local: &Local, executor: &Arc<Executor>, parker: &Arc<WorkerParker>) {
    let _listed = crate::trace::ListedWorker::this_thread();
    if !executor.idle.sleep(parker) {
        return;
    }
    let masks = WorkerMasks::new(executor.pool.settings.blocked_signals);
    masks.set_awake();
    let queue = local.become_worker(executor.clone());
    let mut worker =
        Worker { executor, local, queue: &queue, parker, masks, searcher: Searcher::new(&queue) };
    // More searchers than there are CPUs would only slow the busy workers.
    let max_searchers =
        (executor.pool.workers / 2).max(2).min(executor.pool.settings.cpus.len().max(1)) as u32;
    let (mut now, mut patience) = (Instant::now(), SEARCH_TIME);
    while let Some(found) = worker.search_or_sleep(now, patience) {
        worker.work(found.task, Slice::since(found.time));
        queue.searches().count_search();
        let (other_searchers, any_busy) = executor.idle.start_searching();
        if !any_busy {
            executor.check_activity();
        }
        now = Instant::now();
        // One searcher is enough to notice work. Any other stays awake only for as long as its finds repay that.
        patience = match other_searchers {
            0 => SEARCH_TIME,
            others if others >= max_searchers => Duration::ZERO,
            _ => SEARCH_TIME.min(found.patience + (now - found.time).min(SEARCH_TIME) * SEARCH_CREDIT),
        };
    }
}

struct Worker<'a> {
    executor: &'a Arc<Executor>,
    local: &'a Local,
    queue: &'a ThreadQueue,
    parker: &'a Arc<WorkerParker>,
    masks: WorkerMasks,
    searcher: Searcher<'a>,
}

impl Worker<'_> {
    /// Runs `task` and whatever follows without a steal.
    fn work(&mut self, task: Task, mut slice: Slice) {
        let (executor, queue) = (&**self.executor, self.queue);
        let mut batch = Batch::for_worker(self.local, queue);
        let mut offered = Some(task);
        loop {
            let (task, slot, state) = if let Some((task, slot)) = offered.map(|task| (task, task.slot()))
                && let Some(state) = slot.gate.claim(task.generation())
            {
                (task, slot, state)
            } else if let Some((task, state)) = queue.claim_newest() {
                (task, task.slot(), state)
            } else {
                offered = executor.handed_over.pop();
                if offered.is_some() || queue.share_lazy() { continue } else { break }
            };
            batch.run_in(slot, task, state);
            batch.finish();
            if executor.has_polls.load(Relaxed) {
                batch.next = HOSTS.poll_between_tasks(queue, batch.next.take());
            }
            let is_over = slice.is_over();
            if is_over || executor.ranked.reaches(URGENT) || executor.idle.has_surplus() {
                let next = batch.next.take();
                if executor.idle.has_surplus() {
                    executor.handed_over.add(queue.drain().into_iter().chain(next));
                    break;
                }
                let mut other = executor.ranked.pop(URGENT);
                if is_over {
                    idle_poll::stop_polling();
                    other = other.or_else(|| self.searcher.steal_oldest());
                }
                if let (Some(_), Some(next)) = (other, next) {
                    queue.push(next);
                }
                batch.next = other.or(next);
            }
            offered = batch.next.take();
        }
    }

    /// Finds a task, sleeping for as long as there is none. Nothing means that the thread must exit.
    fn search_or_sleep(&mut self, mut now: Instant, mut patience: Duration) -> Option<Found> {
        let (executor, idle) = (self.executor, &self.executor.idle);
        loop {
            if let Some(found) = self.searcher.search(now, patience) {
                idle.stop_searching(|| executor.has_work());
                return Some(found);
            }
            idle_poll::stop_polling();
            idle.give_up(self.parker, || executor.has_work());
            self.masks.set_asleep();
            if !idle.sleep(self.parker) {
                return None;
            }
            self.masks.set_awake();
            (now, patience) = (Instant::now(), SEARCH_TIME);
        }
    }
}
