//! Passing a priority on to what an urgent task needs: its dependencies, what its body waits for, and its jobs.
//!
//! A task whose priority is *raised* goes before its equals. If it is ready, it gets a second entry, in the queue of
//! its new priority.

use smallvec::SmallVec;

use super::batch::{Batch, carry_out};
use super::hooks::Orders;
use super::local::Local;
use crate::PLANNER;
use crate::task::{Kind, Task, dependencies, rank};
use crate::tuning::FRUITLESS_LOOKS;

/// A task of this priority has been made to wait for `dependencies`. That can run the host's code, so hold no lock.
#[inline(always)]
pub fn pass_on(local: &Local, priority: i32, dependencies: &[u64]) {
    let all = dependencies.iter().map(|&raw| Task::from_raw(raw));
    if all.clone().any(|task| task.slot().priority() < priority && task.is_unfinished()) {
        raise(local, all, priority, rank(priority, false));
    }
}

/// Raises those among `tasks` and their ancestors whose rank is below `floor`.
#[inline(never)]
pub(super) fn raise(local: &Local, tasks: impl IntoIterator<Item = Task>, priority: i32, floor: i64) {
    let (mut rest, mut batch) = (SmallVec::<[Task; 8]>::from_iter(tasks), Batch::new(local, local.worker()));
    while let Some(task) = rest.pop() {
        let Some(before) = task.raise(priority, floor) else { continue };
        let kind = task.slot().kind();
        if before.is_claimable(task.generation()) {
            batch.enqueue(task, kind, false);
        } else if kind.has(Kind::PLANNED) {
            batch.orders.advance(task);
        }
        dependencies(task, |dependency| rest.push(dependency));
    }
    batch.finish();
}

/// The calling thread is about to sleep until `awaited` have ended. Gives those of them and of their near ancestors
/// that are ready and have no priority, which should run next.
pub(super) fn put_first(local: &Local, awaited: impl FnOnce() -> Vec<Task>) -> Vec<Task> {
    if local.running().next().is_none() {
        return Vec::new();
    }
    let (priority, awaited) = (local.priority(), awaited());
    let mut orders = Orders::default();
    let planned = awaited.iter().filter(|task| task.slot().kind().has(Kind::PLANNED));
    planned.for_each(|&task| PLANNER.note_awaited(task, &mut orders));
    carry_out(orders);
    if priority != 0 {
        raise(local, awaited.iter().copied(), priority, rank(priority, true));
    }
    let (mut seen, mut next) = (awaited, 0);
    while let Some(&task) = seen.get(next).filter(|_| next < FRUITLESS_LOOKS) {
        next += 1;
        dependencies(task, |it| {
            seen.extend((seen.len() < FRUITLESS_LOOKS && !seen.contains(&it)).then_some(it))
        });
    }
    if priority == 0 {
        raise(local, seen.iter().copied().filter(|task| task.rank() < 0), 0, 0);
    }
    seen.retain(|task| task.is_ready() && task.rank() == 0);
    seen
}
