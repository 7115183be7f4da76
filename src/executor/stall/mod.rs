//! Why nothing moves: finding cycles, and explaining timeouts. None of it is on the fast path.

mod graph;
mod patrol;
mod report;
mod starvation;

pub(super) use graph::WaitGraph;
pub(super) use patrol::{Post, Seized, patrol, sleepers};
pub use patrol::{suspect, suspect_if_awaited};
pub use report::{Obstacle, list, timed_out};
pub(super) use starvation::starved_behind;
