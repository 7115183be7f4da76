//! The executor's own threads: its workers, and spares that stand in for workers that block.

use std::cell::Cell;

use super::idle::WorkerParker;
use super::instance::{Executor, Pool, Threads};
use super::local::Local;
use super::thread_queue::ThreadQueue;
use super::worker;
use crate::error::{Result, ensure};
use crate::shield;
use crate::sync::{Arc, Ordering::Relaxed};
use crate::sys::cpus;
use crate::sys::thread::{self, PerThread};
use crate::task::Task;
use crate::tsan;

impl Pool {
    /// The one CPU of thread `number`, if it is pinned.
    fn pin_for(&self, number: usize) -> Option<usize> {
        self.settings
            .cpus
            .iter()
            .copied()
            .cycle()
            .nth(number)
            .filter(|_| self.pinned && number < self.workers)
    }

    fn new_index(&self) -> u32 {
        self.workers as u32 + self.guests.fetch_add(1, Relaxed)
    }
}

impl Executor {
    /// Starts the workers that have not been started.
    pub fn start_workers(self: &Arc<Self>) -> Result<()> {
        let mut threads = self.pool.threads.lock();
        // Nobody would join threads that started after the stop. The spawn that follows is refused.
        while threads.started.len() < self.pool.workers && !self.activity.has_stopped() {
            self.start_thread(&mut threads)?;
        }
        Ok(())
    }

    fn start_thread(self: &Arc<Self>, threads: &mut Threads) -> Result<()> {
        let number = threads.started.len();
        let role = if number < self.pool.workers { "worker" } else { "spare" };
        let parker = WorkerParker::new(number);
        let index = if number < self.pool.workers { number as u32 } else { self.pool.new_index() };
        let (executor, own_parker, settings) = (self.clone(), parker.clone(), self.pool.settings.clone());
        threads.started.push(thread::spawn_with(settings, format!("tutti-{role}-{number}"), move || {
            // If the CPU has been taken away, the thread keeps the others.
            let _ = executor.pool.pin_for(number).map(|cpu| cpus::confine(&[cpu]));
            worker::run(executor, own_parker, index);
        })?);
        self.idle.add(&parker, || self.has_work());
        Ok(())
    }

    pub fn join_workers(&self) {
        self.idle.close();
        let started = std::mem::take(&mut self.pool.threads.lock().started);
        for thread in started {
            // A worker reports its own panic.
            let _ = thread.join();
        }
    }

    /// Call once, after the threads have been joined.
    pub fn drop_hooks(&self) {
        let hooks = self.pool.hooks;
        // SAFETY: the host gave this function to be called once with this argument.
        hooks.drop.inspect(|drop| tsan::call_host(|| unsafe { shield::call(*drop, (hooks.arg.get(),)) }));
    }

    /// A small number that no other living thread has in this executor. The workers have the lowest.
    pub fn worker_index(&self) -> u32 {
        let local = Local::get();
        if let Some((_, index)) = local.own_index.get().filter(|&(key, _)| key == self.key()) {
            return index;
        }
        let queue = self.queue(local);
        let index = queue.worker_index.get().unwrap_or_else(|| self.pool.new_index());
        queue.worker_index.set(Some(index));
        index
    }
}

/// A thread kept ready to take a worker's place, for as long as that worker may block.
pub struct StandIn<'a>(&'a ThreadQueue);

impl<'a> StandIn<'a> {
    pub fn reserve(queue: &'a ThreadQueue, past_limit: bool) -> Result<Self> {
        let executor = &queue.executor;
        let Pool { workers, max_spares, .. } = executor.pool;
        let mut threads = executor.pool.threads.lock();
        ensure!(
            past_limit || threads.blocked < max_spares,
            OutOfResources,
            "{max_spares} tasks are already blocked in waits, each on a thread of its own; use a continuation \
             (tutti_context_continue_after), which needs no thread, or raise max_spare_threads"
        );
        if threads.started.len() <= workers + threads.blocked {
            executor.start_thread(&mut threads)?;
        }
        threads.blocked += 1;
        executor.pool.blocked_hint.store(threads.blocked, Relaxed);
        Ok(Self(queue))
    }

    /// Hands the worker's queue over, with `awaited` on top, and counts the worker as blocked.
    pub fn replace_worker(&self, awaited: Vec<Task>) {
        let executor = &self.0.executor;
        executor.handed_over.add(self.0.drain().into_iter().chain(awaited));
        executor.idle.block(|| executor.has_work());
        executor.check_activity();
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        let pool = &self.0.executor.pool;
        let mut threads = pool.threads.lock();
        threads.blocked -= 1;
        pool.blocked_hint.store(threads.blocked, Relaxed);
    }
}

/// A worker that sleeps in a wait and keeps its place.
pub struct SleepWithoutSpare<'a>(&'a Executor);

impl<'a> SleepWithoutSpare<'a> {
    pub fn new(executor: &'a Executor) -> Self {
        executor.pool.threads.lock().unreplaced += 1;
        Self(executor)
    }

    /// Whether no worker is left for the tasks that are queued.
    pub fn holds_up_work(&self) -> bool {
        self.0.pool.threads.lock().unreplaced as usize >= self.0.pool.workers && self.0.has_work()
    }
}

impl Drop for SleepWithoutSpare<'_> {
    fn drop(&mut self) {
        self.0.pool.threads.lock().unreplaced -= 1;
    }
}

/// Makes a call that may take any time. A worker is replaced meanwhile, as in a wait. Hold no lock.
pub fn blocking<T>(call: impl FnOnce() -> T) -> T {
    thread_local!(static IS_REPLACED: Cell<bool> = const { Cell::new(false) });
    let queue = Local::get().worker().filter(|_| !IS_REPLACED.get());
    // With no thread to be had, the call is still made.
    let Some((queue, stand_in)) = queue.and_then(|queue| Some((queue, StandIn::reserve(queue, true).ok()?)))
    else {
        return call();
    };
    stand_in.replace_worker(Vec::new());
    IS_REPLACED.set(true);
    let result = call();
    IS_REPLACED.set(false);
    queue.executor.idle.resume();
    result
}
