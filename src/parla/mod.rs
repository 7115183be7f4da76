//! What stands behind the Parla headers. `docs/parla.md` describes it as a host sees it.
//!
//! Each C++ object has a counterpart here, which is counted and so outlives it where it must. The host reads
//! some fields of its objects directly. A counterpart reaches those through a [`Field`], under its own lock,
//! and forgets them when the host deletes the object.
//!
//! A task goes through `spawn`, `worker` and `cleanup`. Nothing here decides where or when it runs.
//!
//! Locks are taken in this order: a scheduler's list of workers, a worker, one task, and then the planner's and
//! the executor's. Nothing that can launch a task is called under any of them.

mod array;
mod barrier;
mod cleanup;
mod delete;
mod devices;
mod dispatcher;
mod events;
mod field;
mod links;
mod pauses;
mod report;
mod request;
mod scheduler;
mod spawn;
mod state;
mod stop;
mod task;
mod watch;
mod worker;

pub use self::array::Array;
pub use self::barrier::Barrier;
pub use self::devices::{Manager, declare_device, free_amount};
pub use self::dispatcher::DataTasks;
pub use self::events::{event_synchronize, event_wait, gpu_busy_sleep, stream_synchronize};
pub use self::field::Field;
pub use self::pauses::{busy_sleep, spawn_wait};
pub use self::report::report;
pub use self::request::Token;
pub use self::scheduler::Scheduler;
pub use self::spawn::Spawned;
pub use self::state::{state_from_number, status_from_number};
pub use self::stop::SchedulerFields;
pub use self::task::{Node, TaskFields};
pub use self::worker::{Worker, WorkerFields};
