//! Tasks that wait for memory which is held by tasks that cannot move.

use std::collections::{HashMap, HashSet};

use super::graph::{WaitGraph, in_flight_behind};
use crate::executor::{Executor, Orders, Sleeper, suspect};
use crate::host::Workers;
use crate::place;
use crate::sync::Arc;
use crate::task::{Kind, Task};

/// The graph behind `suspects`, with an arc for each wait for memory that can never be met, and what those
/// waiters need.
///
/// It starts from all that would starve if no blocked task ever woke, and strikes off those whose holders
/// do not wait for one of the rest. Any that remain hold one another up for good.
pub fn graph_behind(
    suspects: Vec<Task>,
    sleepers: &[Arc<Sleeper>],
    orders: &mut Orders,
) -> (WaitGraph, HashMap<Task, String>) {
    let mut stuck: HashSet<_> = sleepers.iter().flat_map(|sleeper| sleeper.tasks.iter().copied()).collect();
    stuck.extend(in_flight_behind(sleepers).into_iter().map(|(task, _)| task));
    let mut starved =
        if stuck.is_empty() { Vec::new() } else { place::starved(&|task| stuck.contains(&task)) };
    let mut graph =
        WaitGraph::behind(suspects.into_iter().chain(starved.iter().map(|one| one.task)), sleepers);
    while !starved.is_empty() {
        let waiters: HashSet<_> = starved.iter().map(|one| one.task).collect();
        let behind: HashSet<_> = graph.downstream(waiters.iter().copied()).into_iter().collect();
        stuck.retain(|task| behind.contains(task));
        starved = place::starved(&|task| stuck.contains(&task));
        starved.retain(|one| waiters.contains(&one.task));
        if starved.len() < waiters.len() {
            continue;
        }
        let mut moved = false;
        for one in &starved {
            moved |= place::unstarve(one.task, &|task| stuck.contains(&task), orders);
        }
        if moved {
            starved.drain(..).for_each(|one| suspect(one.task));
        }
        break;
    }
    for one in &starved {
        graph.add_starved(one);
        // The arcs are those of one device. Once that component is cut, the task may prove starved on another.
        suspect(one.task);
    }
    (graph, starved.into_iter().map(|one| (one.task, one.need)).collect())
}

/// Keeps tasks that stand in line for blocked host workers from holding what those workers wait for.
///
/// They lose their compute units, and their memory goes to any task that a blocked worker needs.
pub fn make_way(sleepers: &[Arc<Sleeper>], orders: &mut Orders) {
    let executor_of = |task: &Task| task.slot().kind().executor();
    let is_full = |id: &u16| Executor::find(*id).is_some_and(|it| Workers::of(&it).num_idle() == 0);
    let hosted = sleepers.iter().flat_map(|sleeper| sleeper.hosted_tasks());
    let blocked: HashSet<_> = hosted.filter(|task| is_full(&executor_of(task))).collect();
    let in_callbacks = sleepers.iter().flat_map(|sleeper| sleeper.callbacks.iter().copied()).filter(is_full);
    let full: HashSet<_> = blocked.iter().map(executor_of).chain(in_callbacks).collect();
    if full.is_empty() {
        return;
    }
    let is_idle = |task: Task| {
        task.slot().kind().has(Kind::HOSTED) && full.contains(&executor_of(&task)) && task.is_ready()
    };
    let starved = place::starved(&|task| is_idle(task) || blocked.contains(&task));
    let graph = WaitGraph::behind(starved.iter().map(|one| one.task), sleepers);
    place::make_way(&is_idle, &graph.sources_of(blocked), orders);
}

/// `roots`, and all that wait for them or for memory that they hold.
pub fn starved_behind(graph: &WaitGraph, mut roots: Vec<Task>) -> Vec<Task> {
    loop {
        let behind = graph.downstream(roots.iter().copied());
        let stuck: HashSet<_> = behind.iter().copied().collect();
        let known: HashSet<_> = roots.iter().copied().collect();
        let starved = place::starved(&|task| stuck.contains(&task));
        roots.extend(starved.into_iter().map(|one| one.task).filter(|task| !known.contains(task)));
        if roots.iter().all(|task| known.contains(task)) {
            return behind;
        }
    }
}
