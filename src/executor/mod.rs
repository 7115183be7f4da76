//! Runs tasks: queues, workers and waits.
//!
//! There is no scheduler thread. Whoever fires a task's last edge moves it on, in a [`Batch`]. A task's life is in
//! `spawn`, `worker`, `run` and `batch`, in that order.

mod activity;
mod batch;
mod context;
mod failures;
mod help;
mod hooks;
mod idle;
mod idle_poll;
mod instance;
mod job;
mod lazy;
mod local;
mod manual;
pub mod observe;
mod offer;
mod pool;
mod priority;
mod queue;
mod run;
mod search;
mod signal;
mod sleep;
mod sleepers;
mod slice;
mod spawn;
mod thread_queue;
mod wait;
mod worker;

pub use self::batch::{Batch, carry_out};
pub use self::context::{Context, Failed, Lent, call_body, call_replayed, checked_continuation};
pub use self::help::Helper;
pub use self::hooks::{Groups, Hosts, NextStep, Orders, Planner, Stalls};
pub use self::idle_poll::{Polled, poll_when_idle};
pub use self::instance::{Executor, Options, ThreadHooks};
pub use self::job::Promise;
pub use self::lazy::Call;
pub use self::local::{Local, Role, StreamJob, set_pulled};
pub use self::manual::{
    cancel, cancel_with_its_group, complete, create, create_named, defer, edit, end_unspawned,
    queue_dependency, release, set_closure, set_drop, skip_with_its_group, try_cancel,
};
pub use self::offer::offer;
pub use self::pool::blocking;
pub use self::priority::pass_on;
pub use self::queue::ByPriority;
pub use self::signal::{AtLimit, Awaited, Deadline, Group, Signal, Work};
pub use self::sleep::{paused, sleep, sleep_holding};
pub use self::sleepers::{Interruption, Search, Sleeper, sleepers, suspect, suspect_if_awaited};
pub use self::slice::Slice;
pub use self::spawn::{NewTask, Spawn, bytes_of, count_down_listener, spawn_forgiving_join, spawn_join};
pub use self::thread_queue::ThreadQueue;
pub use self::wait::{timed_out, wait, wait_unavoidably, wait_until_ended};
pub use crate::sync::Wakers;
