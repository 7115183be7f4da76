//! Finding and breaking deadlocks.
//!
//! A task spawned in one call has no dependents yet, so it cannot close a cycle. Only these can: a task
//! spawned step by step that something already waits for, a continuation, a wait inside a task, and a
//! wait for memory. Each leaves its task here as a *suspect*. Threads that are asleep in a wait anyway take turns to search
//! behind the suspects, so there is no timer while there are none, and no need for workers to go idle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::task::Wake;
use std::time::Instant;

use super::starvation;
use crate::error::{Cause, Status};
use crate::executor::manual;
use crate::executor::plan::{Orders, carry_out, planner};
use crate::executor::sleep::{Interruption, Sleeper};
use crate::sync::{Arc, AtomicUsize, Lock, Ordering::SeqCst};
use crate::sys::fork::PerProcess;
use crate::sys::thread::time_worked;
use crate::task::{Kind, Phase, Task};
use crate::text::list;
use crate::tuning::{PATROL_REST, RECHECK_PERIOD};

static PATROL: PerProcess<Patrol> = PerProcess::new();

#[derive(Default)]
struct Patrol {
    /// How many sleepers have a task on their stack and no timeout.
    blocked_tasks: AtomicUsize,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    suspects: Vec<Task>,
    sleepers: BTreeMap<usize, Arc<Sleeper>>,
    searching: bool,
    rests_until: Option<Instant>,
}

impl State {
    fn suspect(&mut self, task: Task) {
        if self.suspects.len() == self.suspects.capacity() {
            self.suspects.retain(|task| task.is_unfinished());
            self.suspects.sort_unstable();
            self.suspects.dedup();
            self.suspects.reserve(self.suspects.len());
        }
        self.suspects.push(task);
        if self.suspects.len() == 1 {
            self.rouse_one();
        }
    }

    /// Makes sure that some sleeper knows that there are suspects.
    fn rouse_one(&self) {
        if !self.suspects.is_empty() {
            self.sleepers.values().take(1).for_each(|sleeper| sleeper.parker.unpark());
        }
    }
}

/// Call when `task` has begun to wait for something, or to be waited for, other than by a spawn in one call.
pub fn suspect_if_awaited(task: Task) {
    let patrol = PATROL.get();
    // A barrier's waiter marks only one member at a time, so any blocked task may be waiting for this one.
    let is_awaited = |head| {
        head != 0
            || has_blocked_tasks()
            || task.slot().kind().has(Kind::PLANNED) && !planner().dependents(task).is_empty()
    };
    if task.slot().links.head(task.generation()).is_some_and(is_awaited) {
        patrol.state.lock().suspect(task);
    }
}

/// Whether any task is asleep in a wait.
pub fn has_blocked_tasks() -> bool {
    PATROL.get().blocked_tasks.load(SeqCst) > 0
}

/// Has a sleeper look for a cycle through `task`.
pub fn suspect(task: Task) {
    PATROL.get().state.lock().suspect(task);
}

/// Every thread that is asleep in a wait.
pub fn sleepers() -> Vec<Arc<Sleeper>> {
    PATROL.get().state.lock().sleepers.values().cloned().collect()
}

/// A sleeper's entry in the list of sleepers.
pub struct Post<'a>(&'a Arc<Sleeper>);

impl<'a> Post<'a> {
    pub fn take(sleeper: &'a Arc<Sleeper>) -> Self {
        let (post, patrol) = (Self(sleeper), PATROL.get());
        let mut state = patrol.state.lock();
        state.sleepers.insert(Arc::as_ptr(sleeper).addr(), sleeper.clone());
        if let Some(task) = post.blocked_task() {
            patrol.blocked_tasks.fetch_add(1, SeqCst);
            state.suspect(task);
        }
        post
    }

    fn blocked_task(&self) -> Option<Task> {
        self.0.tasks.first().copied().filter(|_| !self.0.is_timed)
    }

    /// When the sleeper should call [`patrol`], if at all.
    pub fn next_patrol(&self) -> Option<Instant> {
        let state = PATROL.get().state.lock();
        let now = Instant::now();
        let due = if state.searching { now + RECHECK_PERIOD } else { state.rests_until.unwrap_or(now) };
        (!state.suspects.is_empty()).then_some(due)
    }
}

impl Drop for Post<'_> {
    fn drop(&mut self) {
        let patrol = PATROL.get();
        let mut state = patrol.state.lock();
        state.sleepers.remove(&Arc::as_ptr(self.0).addr());
        if self.blocked_task().is_some() {
            patrol.blocked_tasks.fetch_sub(1, SeqCst);
        }
        state.rouse_one();
    }
}

/// Members of cycles, aborted and still to be ended, and the planner's orders. Both can call the host's code.
#[derive(Default)]
#[must_use]
pub struct Seized(Vec<(Task, Cause)>, Orders);

impl Seized {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty() && self.1.is_empty()
    }

    pub fn end(self) {
        self.0.into_iter().for_each(|(task, cause)| manual::end(task, Some(Arc::new(cause))));
        carry_out(self.1);
    }
}

/// Searches behind the suspects, if there are any and it is time, and breaks the cycles that it finds.
pub fn patrol() -> Seized {
    let (patrol, start) = (PATROL.get(), Instant::now());
    let mut state = patrol.state.lock();
    if state.suspects.is_empty() || state.searching || state.rests_until.is_some_and(|until| start < until) {
        return Seized::default();
    }
    state.searching = true;
    let suspects = std::mem::take(&mut state.suspects);
    let sleepers: Vec<_> = state.sleepers.values().filter(|sleeper| !sleeper.is_timed).cloned().collect();
    drop(state);

    let worked = time_worked();
    let mut orders = starvation::make_way(&sleepers);
    let (graph, starved) = starvation::graph_behind(suspects, &sleepers, &mut orders);
    let knots = graph.knots();
    let mut state = patrol.state.lock();
    state.searching = false;
    state.rests_until = Some(Instant::now() + time_worked().saturating_sub(worked) * PATROL_REST);
    let asleep_now: HashMap<_, _> = state
        .sleepers
        .values()
        .filter_map(|sleeper| Some((*sleeper.tasks.first()?, sleeper.clone())))
        .collect();
    drop(state);

    // Every member is seized before any ends, or the rest would end as mere dependents of the first.
    let (mut seized, mut interrupted) = (Vec::new(), Vec::new());
    for knot in knots {
        let members = Arc::new(knot.iter().copied().collect::<HashSet<_>>());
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
        let Some(blocked) = blocked.filter(|blocked| knot.iter().all(|task| is_stuck(blocked, task))) else {
            let mut state = patrol.state.lock();
            knot.into_iter().for_each(|task| state.suspect(task));
            continue;
        };
        let message = describe(&graph.cycle(knot[0], |task| members.contains(&task)), &starved);
        for sleeper in blocked {
            *sleeper.interruption.lock() =
                Some(Interruption::Deadlock { members: members.clone(), message: message.clone() });
            interrupted.push(sleeper.clone());
        }
        let aborted = knot.into_iter().filter(|task| task.slot().gate.abort(task.generation()).is_ok());
        seized.extend(aborted.map(|task| (task, task.cause(Status::Deadlock, 0, message.clone()))));
    }
    interrupted.into_iter().for_each(Sleeper::wake);
    Seized(seized, orders)
}

fn describe(cycle: &[Task], starved: &HashMap<Task, String>) -> Arc<str> {
    let chain = list(cycle.iter(), Task::to_string, ", which waits for ");
    let need = cycle.iter().find_map(|task| Some(format!("; {task} {}", starved.get(task)?)));
    format!("there is a deadlock: {chain}, which waits for {}{}", cycle[0], need.unwrap_or_default()).into()
}
