//! Task graphs that are recorded once and replayed many times.
//!
//! A `recorder` takes a thread's spawns, and gives `recorded` tasks. For each binding of their arrays, a `plan` has
//! their edges, and joins neighbours into *parts*: tasks on the `host`, or tasks that are `captured` for a device.
//!
//! A *run* is a task that has its place in the order of all the graph's arrays, and moves no data. Its body is a
//! `replay`, which spawns the parts and waits for them. They move data as any task does, but have no place in the order.

mod captured;
mod drawing;
mod handle;
mod host;
mod outline;
mod plan;
mod recorded;
mod recorder;
mod replay;
mod rounds;
mod segments;
mod sites;
mod stages;

pub use self::drawing::dot;
pub use self::handle::{Graph, RunOptions};
pub use self::outline::ReplayKind;
pub use self::recorder::{is_any_recording, is_recording, record_spawn, refuse};
