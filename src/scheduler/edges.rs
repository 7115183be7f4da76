//! Edges between planned tasks. Unlike the executor's, which fire once, these tell of each milestone.
//!
//! A dependency that is not planned keeps its edge in the executor, and reaches all milestones by ending.

use super::Plan;
use super::node::{Edge, Milestone, Node, Stage};
use super::placement::Synchronization;
use crate::error::Cause;
use crate::sync::Arc;
use crate::task::Task;

/// What a task's dependents need to know of it.
#[derive(Clone, Copy)]
struct News {
    reached: Milestone,
    presynced: bool,
    /// The task that it moves data for.
    owner: Option<Task>,
}

impl News {
    fn of(node: &Node) -> Self {
        let owner = node.request.transfer.as_ref().map(|transfer| transfer.owner);
        Self { reached: node.reached, presynced: node.presynced, owner }
    }

    /// How far it counts for one dependent.
    #[inline]
    fn as_seen_by(self, dependent: &Node) -> Milestone {
        use Synchronization::{NonBlocking, User};
        match (self.reached, dependent.synchronization) {
            // The host has released it and waits for its work itself, so nothing is left to tell.
            (Milestone::Released, Some(User)) if self.presynced => Milestone::Ended,
            (Milestone::Released, Some(User | NonBlocking)) if !self.presynced && dependent.has_context => {
                Milestone::Released
            }
            (Milestone::Released, _) => Milestone::Reserved,
            (reached, _) => reached,
        }
    }

    /// Adds `change` to the counts in which `task` waits for the milestones after `from`, up to `to`. True
    /// if one of those is then 0.
    #[inline(always)]
    fn count(self, (task, node): (Task, &mut Node), from: Milestone, to: Milestone, change: i32) -> bool {
        let mut any_zero = false;
        for milestone in [Milestone::Mapped, Milestone::Reserved, Milestone::Released, Milestone::Ended] {
            if from < milestone && milestone <= to {
                let is_own_move = milestone == Milestone::Released && self.owner == Some(task);
                let count =
                    if is_own_move { &mut node.moves } else { &mut node.short_of[milestone as usize] };
                *count = count.wrapping_add_signed(change);
                any_zero |= *count == 0;
            }
        }
        any_zero
    }
}

impl Plan {
    pub(super) fn add_edge(&mut self, dependency: Task, task: Task) {
        let news = News::of(&self.nodes[dependency]);
        let node = &mut self.nodes[task];
        let told = news.as_seen_by(node);
        node.dependencies.push(dependency);
        news.count((task, node), told, Milestone::Ended, 1);
        self.nodes[dependency].dependents.push(Edge { task, told });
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
        let (news, mut edges) = (News::of(node), std::mem::take(&mut node.dependents));
        for edge in edges.iter_mut() {
            let Some(dependent) = self.nodes.get_mut(edge.task) else { continue };
            let now = news.as_seen_by(dependent).max(edge.told);
            if news.count((edge.task, dependent), edge.told, now, -1) || cause.is_some() {
                self.stirred.push_back(edge.task);
            }
            if let Some(cause) =
                cause.filter(|_| edge.told < Milestone::Ended || dependent.stage < Stage::Started)
            {
                edge.task.slot().poison(cause);
            }
            edge.told = now;
        }
        if milestone != Milestone::Ended {
            self.nodes[task].dependents = edges;
        }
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
