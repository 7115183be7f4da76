//! The turns of a task that commutes on arrays, or shares a private copy on its device.
//!
//! Its place among the others is settled when it becomes ready, and not at its spawn. It then gets an ordinary edge
//! from each task that is ahead of it, so it can run ahead of that, inherits its failure, and shows in a cycle.

use super::node::Node;
use super::staging::fail;
use crate::error::Result;
use crate::executor::{Local, observe};
use crate::sys::thread::PerThread;
use crate::task::Edges;

impl Node {
    #[inline(always)]
    pub fn awaits_turns(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.awaits_turns())
    }

    /// For a task that is mapped and ready. The caller then has it advance.
    pub fn take_turns(&mut self) {
        self.link_to_those_ahead().err().inspect(|why| fail(self.task, why));
    }

    fn link_to_those_ahead(&mut self) -> Result<()> {
        let (task, awaited) = (self.task, std::mem::take(&mut self.dependencies));
        let ahead =
            self.with_extras(|extras, uses, device| extras.take_turns((task, &awaited), uses, device));
        self.dependencies = awaited;
        let ahead = ahead.transpose()?.unwrap_or_default().0;
        let edges = Edges::new(&ahead, false, &Local::get().slots)?;
        observe::depends(task, &ahead);
        task.slot().gate.add_edges(edges.gate_count());
        self.link(task.slot().kind(), &edges, &ahead);
        Ok(())
    }
}
