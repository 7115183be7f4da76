//! Why nothing moves: finding cycles, and explaining timeouts. None of it is on the fast path.

mod describe;
mod graph;
mod patrol;
mod report;
mod starvation;
mod watchdog;

pub use describe::describe_tasks;
pub(super) use graph::WaitGraph;
pub(super) use patrol::{Post, Seized, patrol, sleepers};
pub use patrol::{has_blocked_tasks, suspect, suspect_if_awaited};
pub use report::{Obstacle, timed_out};
pub(super) use starvation::starved_behind;
pub(super) use watchdog::watch_if_asked;
