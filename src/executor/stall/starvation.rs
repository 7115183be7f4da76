//! Tasks that wait for memory which is held by tasks that cannot move.

use std::collections::{HashMap, HashSet};

use super::graph::{WaitGraph, in_flight_behind};
use super::patrol::suspect;
use crate::executor::plan::{self, carry_out};
use crate::executor::sleep::Sleeper;
use crate::sync::Arc;
use crate::task::Task;

/// The graph behind `suspects`, with an arc for each wait for memory that can never be met, and what those
/// waiters need.
///
/// It starts from all that would starve if no blocked task ever woke, and strikes off those whose holders
/// do not wait for one of the rest. Any that remain hold one another up for good.
pub fn graph_behind(suspects: Vec<Task>, sleepers: &[Arc<Sleeper>]) -> (WaitGraph, HashMap<Task, String>) {
    let mut stuck: HashSet<_> = sleepers.iter().flat_map(|sleeper| sleeper.tasks.iter().copied()).collect();
    stuck.extend(in_flight_behind(sleepers).into_iter().map(|(task, _)| task));
    let planner = plan::installed().filter(|_| !stuck.is_empty());
    let mut starved =
        planner.map(|planner| planner.starved(&|task| stuck.contains(&task))).unwrap_or_default();
    let mut graph =
        WaitGraph::behind(suspects.into_iter().chain(starved.iter().map(|one| one.task)), sleepers);
    while let Some(planner) = planner.filter(|_| !starved.is_empty()) {
        let waiters: HashSet<_> = starved.iter().map(|one| one.task).collect();
        let behind: HashSet<_> = graph.downstream(waiters.iter().copied()).into_iter().collect();
        stuck.retain(|task| behind.contains(task));
        starved = planner.starved(&|task| stuck.contains(&task));
        starved.retain(|one| waiters.contains(&one.task));
        if starved.len() < waiters.len() {
            continue;
        }
        let mut moved = false;
        for one in &starved {
            if let Some(orders) = planner.relocate(one.task, &|task| stuck.contains(&task)) {
                carry_out(orders);
                moved = true;
            }
        }
        if moved {
            starved.drain(..).for_each(|one| suspect(one.task));
        }
        break;
    }
    for one in &starved {
        graph.add_starved(one);
        // The arcs are those of one device. Once that knot is cut, the task may prove starved on another.
        suspect(one.task);
    }
    (graph, starved.into_iter().map(|one| (one.task, one.need)).collect())
}

/// `roots`, and all that wait for them or for memory that they hold.
pub fn starved_behind(graph: &WaitGraph, mut roots: Vec<Task>) -> Vec<Task> {
    loop {
        let behind = graph.downstream(roots.iter().copied());
        let stuck: HashSet<_> = behind.iter().copied().collect();
        let known: HashSet<_> = roots.iter().copied().collect();
        let starved = plan::installed().map(|planner| planner.starved(&|task| stuck.contains(&task)));
        roots.extend(starved.into_iter().flatten().map(|one| one.task).filter(|task| !known.contains(task)));
        if roots.iter().all(|task| known.contains(task)) {
            return behind;
        }
    }
}
