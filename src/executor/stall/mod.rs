//! Why nothing moves: finding cycles, and explaining timeouts. None of it is on the fast path.

mod graph;
mod patrol;
mod report;

pub(super) use graph::WaitGraph;
pub use patrol::suspect_if_awaited;
pub(super) use patrol::{Post, patrol, sleepers};
pub(super) use report::Obstacle;
pub use report::timed_out;
