//! What the planner keeps for each of its tasks.

use std::cmp::Reverse;
use std::ops::{Index, IndexMut};
use std::task::Waker;

use smallvec::SmallVec;

use super::flight::Flight;
use super::late::Crowd;
use super::ledger::{AccountId, ClaimId, Class, Rank};
use super::moves::Transfer;
use super::placement::{Amounts, Placement, Synchronization};
use super::staging::{Data, Staged};
use crate::array::{Access, Demand};
use crate::device::Device;
use crate::sync::Arc;
use crate::sys::memory::prefetch;
use crate::task::Task;
use crate::tuning::SUCCESSOR_PREFETCH;

/// A scheduler's devices.
pub type Fleet = Arc<[Arc<Device>]>;

/// How far one run of a task has come. A continuation starts again from `Spawned`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Created,
    Spawned,
    Mapped,
    /// It has had its memory, which may since have been taken back.
    Reserved,
    Started,
    /// Its body has returned.
    Returned,
}

/// What a task's dependents wait for, in the order in which it happens. None is ever undone.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    #[default]
    Nothing,
    Mapped,
    Reserved,
    /// The dependent may start.
    Released,
    Ended,
}

/// Leads to a dependent, which may have ended.
#[derive(Clone, Copy)]
pub struct Edge {
    pub task: Task,
    /// The last milestone that the dependent has been told of.
    pub told: Milestone,
}

/// One of a mapped task's devices.
pub struct Site {
    pub device: Arc<Device>,
    pub amounts: Amounts,
    /// What its managed arrays take there.
    pub array_bytes: u64,
    /// What the task adds to the device's load.
    pub load: u64,
    /// Set by the mapping.
    pub account: AccountId,
}

impl Site {
    pub fn new(device: Arc<Device>, amounts: Amounts) -> Self {
        Self { device, amounts, array_bytes: 0, load: 1, account: AccountId::default() }
    }
}

/// What the host asked for. It is dropped with no lock held.
#[derive(Default)]
pub struct Request {
    pub placement: Option<Arc<Placement>>,
    pub accesses: Vec<Access>,
    pub fleet: Option<Fleet>,
    /// Set by the spawn, if any of its arrays is managed.
    pub data: Option<Box<Data>>,
    /// Set for a data task.
    pub transfer: Option<Box<Transfer>>,
}

impl Request {
    pub fn demand(&self) -> Option<&Demand> {
        self.data.as_ref().map(|data| &*data.demand)
    }
}

/// What a dependency's progress touches comes first, in one cache line.
#[derive(Default)]
#[repr(C)]
pub struct Node {
    task: u64,
    pub synchronization: Option<Synchronization>,
    pub priority: i32,
    pub arrival: u64,
    /// The library calls its body, so it can wait for the events of work that has run ahead.
    pub has_context: bool,

    pub stage: Stage,
    pub reached: Milestone,
    /// The executor has edges for it, from tasks that are not planned, that have yet to fire.
    pub has_plain_edges: bool,
    /// Its gate is open.
    pub launched: bool,
    /// It was continued with nothing to wait for.
    pub yields: bool,
    /// A task that has started waits for it.
    pub urgent: bool,
    /// It may start beyond the bound on work in flight, since that work is waiting for it.
    pub unbounded: bool,
    pub paused: bool,
    /// The host has released its dependents.
    pub presynced: bool,
    /// Its body has returned, and the planner has yet to say that it may end.
    pub lingers: bool,
    /// Its devices count its own bytes as promised.
    pub has_promise: bool,

    /// By milestone, how many of its dependencies have yet to reach it.
    pub short_of: [u32; 5],
    /// How many of its data tasks have yet to release it.
    pub moves: u32,
    /// The planned tasks that it depends on, its data tasks too. Some may have ended.
    pub dependencies: SmallVec<[Task; 4]>,
    pub dependents: SmallVec<[Edge; 3]>,

    pub request: Request,
    pub sites: SmallVec<[Site; 1]>,
    pub memory: Option<ClaimId>,
    /// Compute units and copy engines.
    pub runtime: Option<ClaimId>,
    pub flight: Option<Box<Flight>>,
    pub staged: Option<Box<Staged>>,
    pub resumer: Option<Waker>,
}

impl Node {
    pub fn rank(&self, class: Class) -> Rank {
        Rank { class, priority: Reverse(self.priority), arrival: self.arrival }
    }

    #[inline]
    fn prefetch(&self) {
        let start = std::ptr::from_ref(self).cast::<u8>();
        (0..size_of::<Self>()).step_by(64).for_each(|offset| prefetch(start.wrapping_add(offset)));
    }

    pub fn short_of(&self, milestone: Milestone) -> bool {
        self.has_plain_edges || self.short_of[milestone as usize] > 0
    }
}

#[derive(Default)]
pub struct Nodes {
    /// By slot index.
    all: Vec<Option<Box<Node>>>,
    /// The one used last, which is likely in the cache, is at the end.
    #[expect(clippy::vec_box, reason = "the boxes go back into `all`")]
    spare: Vec<Box<Node>>,
    crowd: Crowd,
}

impl Nodes {
    /// Starts the node of `task`.
    #[inline]
    pub fn insert(&mut self, task: Task) -> &mut Node {
        let index = task.index() as usize;
        if index >= self.all.len() {
            self.all.resize_with(index + 1, || None);
        }
        self.crowd.enter();
        let mut node = self.spare.pop().unwrap_or_default();
        self.spare.last().into_iter().for_each(|next| next.prefetch());
        *node = Node { task: task.raw(), ..Node::default() };
        self.all[index].insert(node)
    }

    /// Ends the node of `task`, and returns what must be dropped with no lock held.
    #[must_use]
    pub fn remove(&mut self, task: Task) -> impl Sized + use<> {
        let index = task.index() as usize;
        // Tasks mostly end in the order of their slots.
        self.all.get(index + 2 * SUCCESSOR_PREFETCH).into_iter().flatten().for_each(|later| later.prefetch());
        self.crowd.leave();
        let mut node = self.all[index].take().expect("the task is planned and has not ended");
        node.dependencies = SmallVec::new();
        let leftovers = (node.flight.take(), std::mem::take(&mut node.request));
        self.spare.push(node);
        leftovers
    }

    /// This reads the whole table.
    pub fn iter(&self) -> impl Iterator<Item = (Task, &Node)> {
        self.all.iter().flatten().map(|node| (Task::from_raw(node.task), &**node))
    }

    /// The node of a planned task that has not ended.
    #[inline]
    pub fn get(&self, task: Task) -> Option<&Node> {
        let node = self.all.get(task.index() as usize)?.as_deref();
        node.filter(|node| node.task == task.raw())
    }

    #[inline]
    pub fn get_mut(&mut self, task: Task) -> Option<&mut Node> {
        let node = self.all.get_mut(task.index() as usize)?.as_deref_mut();
        node.filter(|node| node.task == task.raw())
    }
}

impl Index<Task> for Nodes {
    type Output = Node;

    #[inline]
    fn index(&self, task: Task) -> &Node {
        self.get(task).expect("the task is planned and has not ended")
    }
}

impl IndexMut<Task> for Nodes {
    #[inline]
    fn index_mut(&mut self, task: Task) -> &mut Node {
        self.get_mut(task).expect("the task is planned and has not ended")
    }
}
