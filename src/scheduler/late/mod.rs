//! Planning a task only when a worker takes it.
//!
//! A task with no arrays that neither runs ahead nor lets others do so needs nothing before it starts. Once the
//! planner has many tasks, such a task is spawned *late*: as a plain one, without the planner's lock. It passes all
//! phases at its start, in one of two ways.
//!
//! - Where a device has room and no ready task waits for it, the task is only a [`Visitor`] there. It gets a node
//!   if it goes on to wait, take a stream, continue or fail.
//! - Otherwise it gets a node at once, and competes like any other planned task.

mod run;
mod spawn;

pub use self::run::{Visitor, end, enrol, start};
pub use self::spawn::{Crowd, Draft, outdate_terms, spawn_late};
