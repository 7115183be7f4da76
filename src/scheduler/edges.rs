//! Edges between planned tasks. Unlike the executor's, which fire once, these tell of each milestone.
//!
//! A dependency that is not planned keeps its edge in the executor, and reaches all milestones by ending.

use super::Plan;
use super::node::{Edge, Milestone, Node, Nodes, Stage};
use super::placement::Synchronization;
use crate::error::Cause;
use crate::sync::Arc;
use crate::task::Task;

/// How far a dependency's progress counts for one dependent.
fn as_seen_by(dependent: &Node, dependency: &Node) -> Milestone {
    match (dependency.reached, dependent.synchronization) {
        // The host has released it and waits for its work itself, so nothing is left to tell.
        (Milestone::Released, Some(Synchronization::User)) if dependency.presynced => Milestone::Ended,
        (Milestone::Released, Some(Synchronization::User | Synchronization::NonBlocking))
            if !dependency.presynced && dependent.has_context =>
        {
            Milestone::Released
        }
        (Milestone::Released, _) => Milestone::Reserved,
        (reached, _) => reached,
    }
}

/// The count in which `dependent` waits for a milestone of `dependency`.
fn counter(dependent: &mut Node, is_own_move: bool, milestone: usize) -> &mut u32 {
    if is_own_move && milestone == Milestone::Released as usize {
        &mut dependent.moves
    } else {
        &mut dependent.short_of[milestone]
    }
}

fn moves_for(nodes: &Nodes, dependency: Task) -> Option<Task> {
    nodes[dependency].request.transfer.as_ref().map(|transfer| transfer.owner)
}

impl Plan {
    pub(super) fn add_edge(&mut self, dependency: Task, task: Task) {
        let told = as_seen_by(&self.nodes[task], &self.nodes[dependency]);
        let is_own_move = moves_for(&self.nodes, dependency) == Some(task);
        self.nodes[dependency].dependents.push(Edge { task, told });
        let node = &mut self.nodes[task];
        node.dependencies.push(dependency);
        for milestone in told as usize + 1..=Milestone::Ended as usize {
            *counter(node, is_own_move, milestone) += 1;
        }
    }

    /// Tells the dependents of `task` that it has reached a milestone, and of `cause` if it has failed.
    pub(super) fn announce(&mut self, task: Task, milestone: Milestone, cause: Option<&Arc<Cause>>) {
        let node = &mut self.nodes[task];
        if milestone <= node.reached {
            return;
        }
        node.reached = milestone;
        if node.dependents.is_empty() {
            return;
        }
        let mut edges = std::mem::take(&mut node.dependents);
        let owner = moves_for(&self.nodes, task);
        for edge in &mut edges {
            let Some(dependent) = self.nodes.get(edge.task) else { continue };
            let now = as_seen_by(dependent, &self.nodes[task]).max(edge.told);
            let dependent = &mut self.nodes[edge.task];
            let mut stirred = cause.is_some();
            for passed in edge.told as usize + 1..=now as usize {
                let count = counter(dependent, owner == Some(edge.task), passed);
                *count -= 1;
                stirred |= *count == 0;
            }
            if let Some(cause) =
                cause.filter(|_| edge.told < Milestone::Ended || dependent.stage < Stage::Started)
            {
                edge.task.slot().poison(cause);
            }
            edge.told = now;
            if stirred {
                self.stirred.push_back(edge.task);
            }
        }
        self.nodes[task].dependents = edges;
    }

    /// Puts `task`, and all that it depends on, first in line for memory.
    pub(super) fn urge(&mut self, task: Task) {
        let mut rest = smallvec::SmallVec::<[Task; 8]>::from_slice(&[task]);
        while let Some(task) = rest.pop() {
            if let Some(node) = self.nodes.get_mut(task).filter(|node| !node.urgent) {
                node.urgent = true;
                rest.extend_from_slice(&node.dependencies);
                self.stirred.push_back(task);
            }
        }
    }
}
