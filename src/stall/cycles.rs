//! Finding and breaking deadlocks, behind the suspects that the executor has collected.

use std::collections::{HashMap, HashSet};
use std::task::Wake;

use super::starvation;
use crate::error::Status;
use crate::executor::{self, Interruption, Orders, Search, Sleeper, suspect};
use crate::place;
use crate::sync::Arc;
use crate::sys::thread::time_worked;
use crate::task::{Phase, Task};
use crate::text::list;
use crate::tuning::PATROL_REST;

/// The members of the cycles that it finds are aborted, and end when the orders are carried out.
pub fn search() -> Orders {
    let mut orders = Orders::default();
    let Some(Search { suspects, sleepers }) = Search::begin() else { return orders };
    let worked = time_worked();
    starvation::make_way(&sleepers, &mut orders);
    let (graph, starved) = starvation::graph_behind(suspects, &sleepers, &mut orders);
    let components = graph.components();
    Search::end(time_worked().saturating_sub(worked) * PATROL_REST);
    let asleep_now: HashMap<_, _> = executor::sleepers()
        .into_iter()
        .filter_map(|sleeper| Some((*sleeper.tasks.first()?, sleeper)))
        .collect();

    // Every member is aborted before any ends, or the rest would end as mere dependents of the first.
    let mut interrupted = Vec::new();
    for component in components {
        let members = Arc::new(component.iter().copied().collect::<HashSet<_>>());
        // A wait may have ended during the search, and its barrier or scheduler have got new tasks since.
        let blocked: Option<Vec<_>> = sleepers
            .iter()
            .filter(|sleeper| sleeper.tasks.first().is_some_and(|task| members.contains(task)))
            .map(|then| asleep_now.get(&then.tasks[0]).filter(|now| now.continues(then)))
            .collect();
        let is_stuck = |blocked: &[&Arc<Sleeper>], task: &Task| match task.phase() {
            Some(Phase::Parked | Phase::Waiting | Phase::Running) => true,
            Some(Phase::Ending) => blocked.iter().any(|sleeper| sleeper.tasks.contains(task)),
            _ => false,
        };
        // A sleeper that has just timed out would never learn of its interruption.
        let locked = blocked.filter(|blocked| component.iter().all(|task| is_stuck(blocked, task))).and_then(
            |blocked| {
                blocked
                    .into_iter()
                    .map(|it| Some((it, it.lock_interruption_if_asleep()?)))
                    .collect::<Option<Vec<_>>>()
            },
        );
        let Some(locked) = locked else {
            component.into_iter().for_each(suspect);
            continue;
        };
        let cycle = graph.cycle(component[0], |task| members.contains(&task));
        let message = describe(&cycle, &sleepers, &starved);
        for (sleeper, mut interruption) in locked {
            *interruption =
                Some(Interruption::Deadlock { members: members.clone(), message: message.clone() });
            interrupted.push(sleeper.clone());
        }
        for task in component.into_iter().filter(|task| task.slot().gate.abort(task.generation()).is_ok()) {
            orders.fail(task, task.cause(Status::Deadlock, 0, message.clone()));
        }
    }
    interrupted.into_iter().for_each(Sleeper::wake);
    orders
}

fn describe(cycle: &[Task], sleepers: &[Arc<Sleeper>], starved: &HashMap<Task, String>) -> Arc<str> {
    // The host has never seen the handle of a stream's job.
    let is_stream = |task: Task| sleepers.iter().any(|it| it.stream_job.is_some_and(|job| job.task == task));
    let name = |&task: &Task| {
        if is_stream(task) { format!("a stream's callback or kernel ({task})") } else { task.to_string() }
    };
    if let [only] = cycle
        && is_stream(*only)
    {
        return format!("there is a deadlock: {} waits for work that comes after it", name(only)).into();
    }
    let chain = list(cycle.iter(), name, ", which waits for ");
    let need = cycle.iter().find_map(|task| Some(format!("; {task} {}", starved.get(task)?)));
    let remark = need.or_else(|| remedy_for_array(cycle)).unwrap_or_default();
    format!("there is a deadlock: {chain}, which waits for {}{remark}", name(&cycle[0])).into()
}

/// For a cycle in which a task comes after a running one that has its array.
fn remedy_for_array(cycle: &[Task]) -> Option<String> {
    let pairs = cycle.iter().zip(cycle.iter().cycle().skip(1));
    let is_running = |task: &Task| task.phase() == Some(Phase::Running);
    pairs.filter(|(later, holder)| is_running(holder) && !is_running(later)).find_map(|(&later, &holder)| {
        let array = place::conflict_between(holder, later)?;
        Some(format!("; {holder} has {array}, and can lend it to children with tutti_context_delegate_array"))
    })
}
