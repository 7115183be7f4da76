//! The executor's own threads: its workers, and spares that stand in for workers that block.

use std::thread::JoinHandle;

use super::idle::Bed;
use super::queue::Seat;
use super::{Executor, worker};
use crate::error::{Result, ensure};
use crate::sync::{Arc, Lock};
use crate::sys::{cpus, thread};
use crate::task::Task;

pub struct Pool {
    workers: usize,
    max_spares: usize,
    pinned: bool,
    /// The creating thread's CPU set.
    cpus: Vec<usize>,
    threads: Lock<Threads>,
}

#[derive(Default)]
struct Threads {
    started: Vec<JoinHandle<()>>,
    blocked: usize,
}

impl Pool {
    pub fn new(workers: usize, max_spares: usize, pinned: bool) -> Self {
        Self { workers, max_spares, pinned, cpus: cpus::allowed(), threads: Lock::default() }
    }

    /// How many workers may search at once. More than there are CPUs would only slow the busy ones.
    pub fn max_searchers(&self) -> u32 {
        self.cpus.len().max(1) as u32
    }

    /// The CPUs for thread `number`. A spare must not inherit the pin of the worker that starts it.
    fn cpus_for(&self, number: usize) -> Vec<usize> {
        match self.pinned && number < self.workers {
            true => self.cpus.iter().copied().cycle().skip(number).take(1).collect(),
            false => self.cpus.clone(),
        }
    }
}

impl Executor {
    pub fn num_workers(&self) -> usize {
        self.pool.workers
    }

    /// Starts the workers that have not been started.
    pub(super) fn start_workers(self: &Arc<Self>) -> Result<()> {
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
        let bed = Bed::new(number);
        let (executor, own_bed, cpus) = (self.clone(), bed.clone(), self.pool.cpus_for(number));
        threads.started.push(thread::spawn(format!("tutti-{role}-{number}"), move || {
            // The set may have shrunk since it was read. The thread then stays where the kernel put it.
            let _ = cpus::confine(&cpus);
            worker::run(executor, own_bed);
        })?);
        self.idle.add(&bed, || self.has_work());
        Ok(())
    }

    pub(super) fn join_workers(&self) {
        self.idle.close();
        let started = std::mem::take(&mut self.pool.threads.lock().started);
        for thread in started {
            // A worker's panic has no caller to be reported to.
            let _ = thread.join();
        }
    }
}

/// A thread kept ready to take a worker's place, for as long as that worker may block.
pub struct StandIn<'a>(&'a Seat);

impl<'a> StandIn<'a> {
    pub fn engage(seat: &'a Seat, past_limit: bool) -> Result<Self> {
        let executor = &seat.executor;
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
        Ok(Self(seat))
    }

    /// Hands the worker's queue over, with `awaited` on top, and counts the worker as blocked.
    pub fn take_over(&self, awaited: Option<Task>) {
        let executor = &self.0.executor;
        executor.orphans.adopt(self.0.drain().into_iter().chain(awaited));
        executor.idle.block(|| executor.has_work());
        executor.check_activity();
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        self.0.executor.pool.threads.lock().blocked -= 1;
    }
}
