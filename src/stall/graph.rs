//! A snapshot of who waits for whom, through edges, through waits inside tasks, and through streams.

use std::collections::{HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use crate::executor::{Awaited, Sleeper, StreamJob};
use crate::place::{self, Starved};
use crate::sync::Arc;
use crate::task::{self, Task};

/// If a stream is waiting for any of `sleepers`, all tasks in flight, each with those of them in its way.
pub fn in_flight_behind(sleepers: &[Arc<Sleeper>]) -> Vec<(Task, Vec<Task>)> {
    let asleep: HashSet<_> = sleepers.iter().filter_map(|sleeper| Some(sleeper.stream_job?.task)).collect();
    let mut flights = if asleep.is_empty() { Vec::new() } else { place::in_flight() };
    flights.iter_mut().for_each(|(_, jobs)| jobs.retain(|job| asleep.contains(job)));
    flights
}

/// An arc leads from a task to one that cannot end before it does.
///
/// Tasks move on while the snapshot is taken. Each arc was true when it was read, and stays true for as
/// long as both of its tasks are unfinished.
#[derive(Default)]
pub struct WaitGraph {
    graph: DiGraph<Task, ()>,
    nodes: HashMap<Task, NodeIndex>,
}

impl WaitGraph {
    /// The unfinished among `tasks` and all that wait for them, counting the waits of `sleepers`.
    pub fn behind(tasks: impl IntoIterator<Item = Task>, sleepers: &[Arc<Sleeper>]) -> Self {
        let mut blocked_on_task = HashMap::<Task, Vec<Task>>::new();
        let mut blocked_on_executor = HashMap::<u16, Vec<Task>>::new();
        for sleeper in sleepers {
            let Some(&waiter) = sleeper.tasks.first() else { continue };
            let mut blocks = |awaited, waiter| blocked_on_task.entry(awaited).or_default().push(waiter);
            sleeper
                .tasks
                .windows(2)
                .filter(|pair| pair[0] != pair[1])
                .for_each(|pair| blocks(pair[0], pair[1]));
            sleeper.buried_waits.iter().for_each(|&(waiter, awaited)| blocks(awaited, waiter));
            match &sleeper.awaited {
                Awaited::Task(task) => blocks(*task, waiter),
                Awaited::Group(group) => group.members().into_iter().for_each(|task| blocks(task, waiter)),
                Awaited::Work(work) => work.job().into_iter().for_each(|job| blocks(job, waiter)),
                Awaited::Executor(id) => blocked_on_executor.entry(*id).or_default().push(waiter),
                Awaited::Other => {}
            }
            if let Some(StreamJob { task, promise: Some(promise) }) = sleeper.stream_job {
                blocks(task, promise);
            }
        }
        for (task, jobs) in in_flight_behind(sleepers) {
            jobs.into_iter().for_each(|job| blocked_on_task.entry(job).or_default().push(task));
        }

        let mut this = Self::default();
        for task in tasks.into_iter().filter(|task| task.is_unfinished()) {
            this.node(task);
        }
        // Nodes are numbered as they are found, so this visits each once.
        let mut next = 0;
        while let Some(&task) = this.graph.node_weight(NodeIndex::new(next)) {
            let blocked =
                [blocked_on_task.get(&task), blocked_on_executor.get(&task.slot().kind().executor())];
            for waiter in
                task::dependents(task).into_iter().chain(blocked.into_iter().flatten().flatten().copied())
            {
                let waiter = this.node(waiter);
                this.graph.add_edge(NodeIndex::new(next), waiter, ());
            }
            next += 1;
        }
        this
    }

    /// Adds that a task waits for those that hold its memory.
    pub fn add_starved(&mut self, starved: &Starved) {
        let waiter = self.node(starved.task);
        for &holder in &starved.holders {
            let holder = self.node(holder);
            self.graph.add_edge(holder, waiter, ());
        }
    }

    fn node(&mut self, task: Task) -> NodeIndex {
        *self.nodes.entry(task).or_insert_with(|| self.graph.add_node(task))
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.graph.node_weights().copied()
    }

    /// The tasks that `task`, which is in the graph, waits for directly.
    pub fn awaited_by(&self, task: Task) -> impl Iterator<Item = Task> {
        self.graph.neighbors_directed(self.nodes[&task], petgraph::Incoming).map(|node| self.graph[node])
    }

    fn walk_from(
        &self,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Dfs<NodeIndex, <DiGraph<Task, ()> as petgraph::visit::Visitable>::Map> {
        let mut walk = Dfs::empty(&self.graph);
        walk.stack.extend(tasks.into_iter().filter_map(|task| self.nodes.get(&task)));
        walk
    }

    /// `tasks` and all that wait for them. Each but those comes after one that it waits for.
    pub fn downstream(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<Task> {
        self.walk_from(tasks).iter(&self.graph).map(|node| self.graph[node]).collect()
    }

    /// The tasks that `tasks` are in the end waiting for: those upstream that wait for no other.
    pub fn sources_of(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<Task> {
        let upstream = self.walk_from(tasks).iter(Reversed(&self.graph));
        let is_source = |&node: &NodeIndex| self.graph.first_edge(node, petgraph::Incoming).is_none();
        upstream.filter(is_source).map(|node| self.graph[node]).collect()
    }

    /// Each largest set of tasks that all wait for one another.
    pub fn components(&self) -> Vec<Vec<Task>> {
        let components = petgraph::algo::kosaraju_scc(&self.graph).into_iter();
        components
            .filter(|nodes| nodes.len() > 1 || self.graph.contains_edge(nodes[0], nodes[0]))
            .map(|nodes| nodes.into_iter().map(|node| self.graph[node]).collect())
            .collect()
    }

    /// One cycle through a component: each task waits for the next, and the last for the first.
    pub fn cycle(&self, start: Task, in_component: impl Fn(Task) -> bool) -> Vec<Task> {
        let (mut path, mut places) = (Vec::new(), HashMap::new());
        let mut task = Some(start);
        while let Some(current) = task {
            if let Some(place) = places.insert(current, path.len()) {
                return path.split_off(place);
            }
            path.push(current);
            task = self.awaited_by(current).find(|&task| in_component(task));
        }
        path
    }
}
