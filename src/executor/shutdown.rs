//! Destroying an executor: finish all that can run, cancel what cannot, join the threads.

use std::collections::HashSet;
use std::task::Wake;
use std::time::Duration;

use super::local::Local;
use super::sleep::{Awaited, Deadline, Interruption};
use super::stall::{self, Obstacle, WaitGraph};
use super::{Executor, manual};
use crate::error::Result;
use crate::sys::thread::{PerThread, time_worked};
use crate::task::{self, Task};
use crate::tuning::{PATROL_REST, RECHECK_PERIOD};

impl Executor {
    pub fn shut_down(&self) -> Result<()> {
        self.refuse_from_inside("destroy")?;
        self.polls.close();
        let mut pause = Duration::from_micros(200);
        loop {
            self.let_go(true)?;
            match self.wait_until_stopped(Deadline::After(pause)) {
                Ok(true) => break,
                Ok(false) => {}
                // The caller is another scheduler's task and got no stand-in. It has to wait regardless.
                Err(_) => std::thread::sleep(pause),
            }
            let worked = time_worked();
            let cancelled = self.idle.all_asleep() && self.cancel_if_stuck();
            if !cancelled {
                pause =
                    (2 * pause).min(RECHECK_PERIOD).max(time_worked().saturating_sub(worked) * PATROL_REST);
            }
        }
        self.join_workers();
        self.failures.clear(true);
        Local::get().leave(self.id);
        crate::trace::checkpoint();
        Ok(())
    }

    /// If every unfinished task waits for something that only the host can bring, cancels them all.
    ///
    /// As long as one of them can still run, it might spawn or complete what the others wait for.
    fn cancel_if_stuck(&self) -> bool {
        let before = self.lanes.totals();
        let is_own = |task: &Task| task.slot().kind().executor() == self.id;
        let sleepers = stall::sleepers();
        let graph = WaitGraph::behind(task::unfinished(), &sleepers);
        let needs_host = |task: &Task| match Obstacle::of(*task) {
            Some(Obstacle::Unspawned | Obstacle::OutsideCompletion) => true,
            Some(Obstacle::HostWorker) => {
                Self::find(task.slot().kind().executor()).is_some_and(|executor| !executor.has_host_workers())
            }
            Some(Obstacle::Reservation(_) | Obstacle::Running | Obstacle::Worker) | None => false,
        };
        let uncounted = sleepers.iter().filter(|sleeper| match &sleeper.awaited {
            Awaited::Group(group) => group.notifications_owed() > 0,
            _ => false,
        });
        let roots = graph
            .tasks()
            .filter(needs_host)
            .chain(uncounted.filter_map(|sleeper| sleeper.tasks.first().copied()));
        let roots: Vec<_> = roots.collect();
        let stuck: Vec<_> = graph.downstream(roots.iter().copied()).into_iter().filter(is_own).collect();
        // Tasks that only lack the memory of stuck ones run once those are cancelled.
        let behind =
            |roots| -> Vec<_> { stall::starved_behind(&graph, roots).into_iter().filter(is_own).collect() };
        // So do those that only lack a host worker, once the waits that occupy the workers have ended.
        let lacks_worker = |task: &Task| {
            is_own(task) && Obstacle::of(*task) == Some(Obstacle::HostWorker) && self.has_no_worker_for(*task)
        };
        let waiting = behind(graph.tasks().filter(lacks_worker).chain(roots.iter().copied()).collect());
        if waiting.len() as u64 != before.0 - before.1 || before != self.lanes.totals() {
            return false;
        }

        let stuck = if stuck.is_empty() { behind(roots) } else { stuck };
        let own: HashSet<_> = if stuck.is_empty() { &waiting } else { &stuck }.iter().copied().collect();
        let blocked =
            || sleepers.iter().filter(|sleeper| sleeper.tasks.iter().any(|task| own.contains(task)));
        // A wait with a timeout frees its worker by itself.
        if stuck.is_empty() && blocked().any(|sleeper| sleeper.is_timed) {
            return false;
        }
        blocked().for_each(|sleeper| *sleeper.interruption.lock() = Some(Interruption::Shutdown));
        for &task in &stuck {
            manual::try_cancel(task, " because its scheduler was destroyed while it waited");
        }
        blocked().cloned().for_each(Wake::wake);
        true
    }
}
