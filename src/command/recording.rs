//! Turning scopes and barriers into edges.
//!
//! A command comes after its scope's last barrier and nothing else. A barrier is a node of its own only
//! where it joins several.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::program::{Action, Extent, Node, Program};
use crate::error::{Result, ensure, error};
use crate::sync::Arc;
use crate::sys::memory::prefer_huge_pages_for;
use crate::tuning::{MAX_COMMAND_DEPTH, MAX_COMMANDS};

#[derive(Clone, Copy)]
pub enum Barrier<'a> {
    /// Later commands of these scopes wait for the earlier ones of them all.
    Among(&'a [u64]),
    /// Later commands of `from` wait for its earlier ones, and those of `to` for the earlier ones of both.
    OneWay { from: u64, to: u64 },
    /// The commands of `to`, which has none yet, wait for those so far of the `earlier` scopes.
    After { earlier: &'a [u64], to: u64 },
}

type Nodes = SmallVec<[u32; 2]>;

type Scopes = FxHashMap<u64, Scope>;

#[derive(Default)]
pub struct Scope {
    barrier: Option<u32>,
    /// The commands since then.
    open: Nodes,
}

#[derive(Default)]
pub struct Recording {
    nodes: Vec<Node>,
    scopes: Scopes,
    extent: Extent,
}

impl Recording {
    /// With room for a program like `last`.
    pub fn like(last: &Program) -> Self {
        let mut recording = Self::default();
        // Without the room, `admit` asks again.
        let _ = recording.nodes.try_reserve(last.nodes.len() + 3);
        prefer_huge_pages_for(&recording.nodes);
        recording
    }

    /// Counts `action`, which must then be [added](Self::add), unless it is too much.
    pub fn admit(&mut self, action: &Action) -> Result<()> {
        let extent = self.extent.and(action.extent());
        ensure!(
            extent.commands <= MAX_COMMANDS,
            OutOfResources,
            "with all that is nested in it, the command buffer would be over the limit of {MAX_COMMANDS} commands"
        );
        check_depth(extent.depth)?;
        // A conditional is a barrier, a test and its bodies.
        self.reserve(3)?;
        self.extent = extent;
        Ok(())
    }

    pub fn add(&mut self, scope: u64, action: Action) {
        if matches!(action, Action::Test(_)) {
            self.close(scope);
            self.append(scope, action);
            self.close(scope);
            self.append(scope, Action::Bodies);
        } else {
            self.append(scope, action);
        }
    }

    pub fn barrier(&mut self, barrier: Barrier) -> Result<()> {
        match barrier {
            Barrier::Among(&[scope]) => self.reserve(1).map(|()| _ = self.close(scope)),
            Barrier::Among(scopes) => self.order(scopes, scopes),
            Barrier::OneWay { from, to } => self.order(&[from, to], &[to]),
            Barrier::After { earlier, to } => self.order(earlier, &[to]),
        }
    }

    pub fn snapshot(&self) -> Arc<Program> {
        Program::new(self.nodes.clone(), self.scopes.len(), self.extent).0
    }

    pub fn finish(self) -> Arc<Program> {
        self.suspend().0
    }

    /// The program, and what else it takes to [go on](Self::resume) if that turns out to be refused.
    pub fn suspend(self) -> (Arc<Program>, Scopes) {
        let (program, places) = Program::new(self.nodes, self.scopes.len(), self.extent);
        let mut scopes = self.scopes;
        if let Some(places) = places {
            let nodes = scopes.values_mut().flat_map(|scope| scope.open.iter_mut().chain(&mut scope.barrier));
            nodes.for_each(|node| *node = places[*node as usize]);
        }
        (program, scopes)
    }

    pub fn resume(program: &Program, scopes: Scopes) -> Self {
        Self { nodes: program.nodes.clone(), scopes, extent: program.extent }
    }

    fn reserve(&mut self, nodes: usize) -> Result<()> {
        let before = self.nodes.capacity();
        let has_room = self.nodes.len() + nodes < u32::MAX as usize && self.nodes.try_reserve(nodes).is_ok();
        if self.nodes.capacity() != before {
            prefer_huge_pages_for(&self.nodes);
        }
        has_room.then_some(()).ok_or_else(|| error!(OutOfResources, "the host has no room for more commands"))
    }

    fn append(&mut self, scope: u64, action: Action) {
        let state = self.scopes.entry(scope).or_default();
        state.open.push(self.nodes.len() as u32);
        self.nodes.push(Node { action, scope, after: state.barrier.into_iter().collect() });
    }

    /// Puts a barrier in one scope, and returns the node that stands for all its commands so far.
    fn close(&mut self, scope: u64) -> Option<u32> {
        let state = self.scopes.get_mut(&scope)?;
        state.barrier = join(&mut self.nodes, scope, std::mem::take(&mut state.open)).or(state.barrier);
        state.barrier
    }

    fn order(&mut self, earlier: &[u64], later: &[u64]) -> Result<()> {
        let Some(&owner) = later.iter().min() else { return Ok(()) };
        self.reserve(earlier.len() + 1)?;
        let mut ends: Nodes = earlier.iter().filter_map(|&scope| self.close(scope)).collect();
        ends.sort_unstable();
        ends.dedup();
        let barrier = join(&mut self.nodes, owner, ends);
        later.iter().for_each(|&scope| self.scopes.entry(scope).or_default().barrier = barrier);
        Ok(())
    }
}

fn join(nodes: &mut Vec<Node>, scope: u64, after: Nodes) -> Option<u32> {
    if after.len() <= 1 {
        return after.first().copied();
    }
    nodes.push(Node { action: Action::Join, scope, after });
    Some(nodes.len() as u32 - 1)
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(
        depth <= MAX_COMMAND_DEPTH,
        InvalidArgument,
        "buffers, branches and loops would be nested over the limit of {MAX_COMMAND_DEPTH} deep"
    );
    Ok(())
}
